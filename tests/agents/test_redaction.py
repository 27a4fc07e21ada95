import json
import subprocess
import sys
from base64 import b64encode
from itertools import pairwise
from random import Random

import pytest

from gavel.agents.credentials import MARK
from gavel.agents.redaction import Redactor, StreamRedactor
from gavel.protocols.errors import InputError
from support.keys import BODY, GITHUB, HARMLESS, PRIVATE_KEYS, TOKENS, noise

ORDINARY = {
    "PATH": "/usr/local/bin:/usr/bin",
    "PWD": f"/home/ann/{noise(24)}",
    "OLDPWD": "/home/ann/projects",
    "TOKENIZERS_PARALLELISM": "false",
    "MAX_TOKENS": "100000",
    "PAD_TOKEN": "<|endoftext|>",
    "SSH_AUTH_SOCK": "/tmp/ssh-abc/agent.1234",
    "GOOGLE_APPLICATION_CREDENTIALS": "/etc/google/account.json",
    "TOKEN_URL": "https://login.example.org/oauth2/token",
    "KEYBOARD_LAYOUT": "us-international-2",
    "SORT_KEY": "created_at_descending",
    "AUTH_MODE": "production",
    "GIT_AUTHOR_NAME": "Annabel Featherstone",
    "GITHUB_SHA": "3f786850e387550fdab836ed7e6dc881de23001b",
    "TENANT": "9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d",
    "PGPASSWORD": "postgres",
    "SHOP_URL": "mysql://shop:shop@db/shop",
    "DATABASE_URL": "postgresql://postgres:postgres@localhost:5432/app",
}


def test_ordinary_variables_and_texts_are_left_alone():
    redact = Redactor((), ORDINARY)
    for text in (*map("=".join, ORDINARY.items()), *ORDINARY.values(), *HARMLESS.values()):
        assert redact(text) == text


@pytest.mark.parametrize(
    ("name", "value", "printed"),
    [
        ("CRM_TOKEN", "plain-words-only", None),
        ("stripe_key", "live-4471-0098", None),
        ("SECRET_KEY_BASE", "a long and quiet phrase", None),
        ("CRM_TOKEN", "opensesame", None),
        ("SMTP_PASS", "swordfish", None),
        ("PGPASSWORD", 'hü"nter2', 'h\\u00fc\\"nter2'),
        ("AWS_SECRET_ACCESS_KEY", "/" + noise(39), None),
        ("WAREHOUSE", noise(32), None),
        ("SHOP", "postgres://ann:Tr0ub%40dor@db/shop", "Tr0ub@dor"),
        ("CACHE", "redis://:swordfish@cache", "swordfish"),
        ("ODBC", "Server=db;Uid=ann;Pwd=Tr0ub4dor;", "Tr0ub4dor"),
        ("ALERT_WEBHOOK", f"https://chat.example.org/in/{noise(24)}", noise(24)),
    ],
)
def test_a_secret_is_found_in_a_variable_that_nobody_declared(name, value, printed):
    environ = {}
    redact = Redactor((), environ)
    environ[name] = value
    assert redact(f"refused {printed or value} twice") == "refused [redacted] twice"


def test_a_secret_is_known_in_base64():
    redact = Redactor(["crm-live-0042-opal"], {})
    for user in (b"ann", b"anna", b"annie"):
        assert "[redacted]" in redact(b64encode(user + b":crm-live-0042-opal").decode())


def test_credentials_are_recognised_in_what_a_program_says():
    redact = Redactor((), {})
    for token in TOKENS:
        assert redact(f"401 for '{token}'.") == "401 for '[redacted]'."
    for text in PRIVATE_KEYS.values():
        for spelling in (text, json.dumps(text), repr(text)):
            assert not any(line[:16] in redact(spelling) for line in BODY.splitlines())
    for text in (
        "amqp://ann:%s@queue/",
        "{'Authorization': 'Bearer %s'}",
        "Authorization: Basic %s",
        "GET /v1?api_key=%s&page=2",
        '{"client_secret": "%s"}',
        "host=db password=%s user=ann",
    ):
        assert redact(text % "Tr0ub4dor") == text % "[redacted]"


def test_in_a_models_words_only_a_whole_secret_is_touched():
    url = "postgresql://ann:Tr0ub4dor@db/app"
    redact = Redactor([url, "postgres", "123456", "swordfish"], {"CRM_TOKEN": noise(30)})
    kept = f"postgres:16, Tr0ub4dor, {GITHUB}, password=s3cr3t-pw, 91234567"
    assert redact.written(f"{url} {noise(30)} 123456 swordfish {kept}") == "[redacted] " * 4 + kept
    assert redact("postgres, not postgresql") == "[redacted], not postgresql"


def test_each_hidden_secret_goes_back_to_its_own_line():
    redact = Redactor(["first-secret", "second\nsecret"], {})
    old = "a: first-secret\nb: second\nsecret\nnote: [redacted]\n"
    assert redact.known(old) == "a: [redacted]\nb: [redacted]\nnote: [redacted]\n"
    new = redact.restored(old, "note: [redacted]\n  b: [redacted]\na: [redacted]\n")
    assert new == "note: [redacted]\n  b: second\nsecret\na: first-secret\n"
    with pytest.raises(InputError, match=r"for which: c: \[redacted\]"):
        redact.restored(old, "c: [redacted]")


def test_log_lines_lose_their_secrets_and_stay_json():
    script = f"""
import logging, os, structlog
from gavel.cluster.telemetry import logs
logs.log_to_stderr()
logs.hide(["hunter2"])
try:
    raise OSError("{GITHUB}")
except OSError:
    structlog.get_logger().exception("hunter2", password="Tr0ub4dor", of={{"a": [b"swordfish"]}})
    logging.exception("in %s: %s", os.environ["KEY_DIR"], os.environ["DB"])
"""
    environ = {"DB": "redis://:swordfish@cache", "KEY_DIR": "/srv/keys"}
    ran = subprocess.run([sys.executable, "-P", "-c", script], env=environ, capture_output=True)
    ours, theirs = map(json.loads, ran.stderr.splitlines())
    assert ours["event"] == ours["password"] == "[redacted]"
    assert ours["of"] == {"a": ["b'[redacted]'"]}
    assert theirs["event"].startswith("in /srv/keys: redis://:[redacted]@cache")
    assert GITHUB.encode() not in ran.stderr


def test_a_text_cut_at_random_is_redacted_as_the_whole_is():
    # Secrets that overlap each other and themselves, hide only as whole numbers, or get escaped.
    secrets = ["sk-abab-abab-abab", "abab-abab-9zzz9", "Hunter", "20261230", 'pa"ss wörd/1', GITHUB]
    redact = Redactor(secrets, {})
    forms = [*secrets, *map(json.dumps, secrets), b64encode(GITHUB.encode()).decode()]
    glue = ["", "", " ", "x", "7", "-abab", "\\n", "%20", "é", "\ud83d", "\n"]
    hidden = 0
    for seed in range(3000):
        chance = Random(seed)
        parts = [chance.choice(forms) for _ in range(chance.randint(0, 6))]
        parts = [chance.choice([p, p, p[: chance.randrange(len(p))], p[3:]]) for p in parts]
        text = "".join(chance.choice(glue) + part for part in parts) + chance.choice(glue)
        cuts = sorted(chance.choices(range(len(text) + 1), k=chance.choice([1, 3, len(text)])))
        stream = StreamRedactor(redact)
        shown = "".join(stream(text[a:b]) for a, b in pairwise([0, *cuts, len(text)]))
        assert shown + stream("", is_last=True) == redact.written(text), seed
        hidden += redact.written(text).count(MARK)
    assert hidden > 3000


def test_a_stream_holds_back_only_what_may_start_a_secret():
    stream = StreamRedactor(Redactor(["sk-12345678"], {}))
    pieces = ["Use sk-1", "2 or ", "sk-1234", "5678", " now"]
    assert [stream(piece) for piece in pieces] == ["Use ", "sk-12 or ", "", MARK, " now"]
