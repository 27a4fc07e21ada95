"""Recognises credentials that nobody declared: by their format, or by the name that holds them."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import unquote

MARK = "[redacted]"

Span = tuple[int, int]
_Rule = tuple[re.Pattern[str], Callable[[re.Match[str]], object]]

# What may lie between the lines of a key that is held in JSON, YAML, a comment or source code.
_GAP = r"""(?:[\s"'`,+#>*]|\\+[nr"]?|&\#1[03];|//\s)"""
_ARMOUR = r"----[ ]?BEGIN[ ][A-Z0-9 ]{0,30}PRIVATE[ ]KEY(?:[ ]BLOCK)?[ ]?-----?"
_PRIVATE_KEY = re.compile(
    rf"""{_ARMOUR}{_GAP}*+ (?:[A-Z][\w-]{{3,20}}:[ ][^\n\\]{{0,200}}+{_GAP}++){{0,8}}+
    (?P<secret> (?P<line>[\w+/=]{{6,}}+) (?:{_GAP}++[A-Za-z0-9+/=]{{16,}}+)*+
    (?P<end>(?:{_GAP}++[\w+/=]{{4,}}+){{0,2}}(?={_GAP}*+----))? )""",
    re.VERBOSE,
)
_ENCODED_ARMOUR = re.compile(r"(?P<secret>LS0tLS1CRUdJTi[A-Za-z0-9+/]{60,}=*)")
_PUTTY = re.compile(rf"Private-Lines: \d+(?P<secret>(?:{_GAP}++[A-Za-z0-9+/=]{{8,}}+)++)")
_JWK = re.compile(r'"(?:d|p|q|dp|dq|qi|k)\\?"\s*:\s*\\?"(?P<secret>[\w-]{22,})')
_TOKEN = re.compile(
    r"""(?P<secret>
      gh[pousr]_[A-Za-z0-9]{20,} | github_pat_\w{22,} | glpat-[\w-]{20,}
    | sk-(?:proj|ant|svcacct|admin|or|live)-[\w-]{20,} | sk-[\w-]{0,30}?[A-Za-z0-9]{20}[\w-]*
    | sk_(?:live|test)_\w{16,} | rk_live_\w{16,} | whsec_[A-Za-z0-9+/]{24,}
    | xox[abeprs]-\d[\w-]{14,} | xapp-\d[\w-]{20,} | hooks\.slack\.com/services/T[\w/]{30,}
    | AKIA[A-Z0-9]{16}\b | ASIA(?=[A-Z]{0,15}\d)[A-Z0-9]{16}\b | AGE-SECRET-KEY-1[A-Z0-9]{50,}
    | AIza[\w-]{35,} | ya29\.[\w-]{30,} | GOCSPX-[\w-]{24,} | SG\.[\w-]{20,}\.[\w-]{20,}
    | hf_[A-Za-z0-9]{30,} | gsk_[A-Za-z0-9]{40,} | xai-[A-Za-z0-9]{40,} | hvs\.[\w-]{24,}
    | npm_[A-Za-z0-9]{30,} | pypi-AgE[\w-]{30,} | dckr_pat_[\w-]{20,} | dop_v1_[0-9a-f]{40,}
    | shp(?:at|ca|ss)_[0-9a-f]{32} | eyJ[\w-]{10,600}+\.eyJ[\w-]{10,}+\.[\w-]{16,}
    )""",
    re.VERBOSE | re.ASCII,
)
# Each of those is a run of at least 16 of these characters.
_TOKEN_MARKS = re.sub(rb"[\w+/.-]", b"x", bytes(range(256)))
_TOKEN_RUN = re.compile(b"x" * 16 + b"x*")
_URL_PASSWORD = re.compile(
    r"://(?P<user>[^\s/:@\"']{0,200}+):(?P<secret>[^\s/]{1,200})@(?=[\w\[/])"
)
# It starts with a set of letters, and leaves the whole name for later, to search ten times as fast.
_ASSIGNED = re.compile(
    r"""(?P<name>[PpSsTtKk](?i:ass(?:word|wd|phrase)?|wd|ecret|oken|ey(?:_base)?))
    \\?["']?[ ]{0,20}(?::=|=>|[:=])[ ]{0,20}\\?["']?
    (?P<secret>[^\s"'`\\,;&<>(){}\[\]]{4,}+)(?![(\[])""",
    re.VERBOSE,
)
# Not every "token" or "key": a tool's `next_page_token` is for the model to use.
_CREDENTIAL_NAME = re.compile(
    r"""(?: pass(?:word|wd|phrase) | pwd | secret | (?<![\w-])token | (?-i:_TOKEN) | [?&]key
    | (?:api|access|secret|account|private|subscription)[_ -]?key(?:_base)?
    | (?:api|access|auth|bot|private|refresh|session)[_-]?token )$""",
    re.VERBOSE | re.IGNORECASE,
)
_CONSTANT = re.compile(r"[A-Z\d_]+_(?:KEY|PASS)$")
_AUTHORIZATION = re.compile(
    r"""[BbAa](?:earer|uthorization\\?["']?[:=,] ?b?\\?["']?(?P<scheme>Basic|[Tt]oken))"""
    r" (?P<secret>[\w.~+/-]{8,}=*)"
)
_PLACEHOLDER = re.compile(
    r"^[$%<{\[/~]\{?[A-Za-z_|(]+\W*$|^[<{]|^\$\{|\.\.\.|\*\*\*|xxxxx|0{12}|example|your|placeholder"
    # The sample that every page about JSON web tokens shows.
    r"|redacted|\.eyJzdWIiOiIxMjM0NTY3ODkw",
    re.IGNORECASE,
)
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])")
_WORD = re.compile(r"[A-Za-z][a-z]{0,11}|[A-Z]{1,12}|.{0,5}")
# What images and tutorials ship with. To hide these would hide nothing, and spoil much.
_STOCK_PASSWORDS = re.compile(
    r"pass(word|wd)?|secret|admin(istrator)?|root|user|guest|test(ing)?|example|default|changeme"
    r"|postgres(ql)?|mysql|mariadb|mongo(db)?|redis|rabbitmq|minio(admin)?|elastic|neo4j|docker"
    r"|production|development|localhost|true|false|none|null|.{0,3}",
    re.IGNORECASE,
)

_PASSWORD_NAME = re.compile(r"(PASS(WORD|WD|PHRASE)|_PASS|_PWD?|(^|_)PIN)_?\d*$")
_SECRET_NAME = re.compile(r"(TOKEN|SECRET|(API|ACCESS|SECRET|PRIVATE)_?KEY|_PAT)_?\d*$")
_LIKELY_NAME = re.compile(
    r"(KEY|TOKEN|SECRETS?|PASSWORD|CREDENTIALS?|CREDS?|AUTH|AUTHORIZATION|BEARER|COOKIE)(_|$)"
)
_PLAIN_NAME = re.compile(
    r"(PATH|FILE|DIR|HOME|SOCK|HOST|NAME|USER|EMAIL|REGION|BUCKET|MODEL|VERSION|TAG|REF|BRANCH"
    r"|(^|_)U?U?ID|SHA\d*|COMMIT|HASH|DIGEST|FINGERPRINT|PREFIX|TYPE|PROVIDER|BACKEND)$|PUBLI[CS]"
    r"|(SORT|CACHE|PARTITION|PRIMARY|OBJECT|ROUTING|IDEMPOTENCY|PROJECT)_KEY$"
)
_PATH = re.compile(r"(~|\.{0,2})/[\w.@ /:-]*")


def is_word(value: str) -> bool:
    """Whether other text may hold the value by chance."""
    return bool(_WORD.fullmatch(value))


def is_stock(password: str) -> bool:
    return bool(_STOCK_PASSWORDS.fullmatch(password))


def _is_random(value: str) -> bool:
    """Words change between letters, capitals and digits far less often than generated keys do."""
    return len(value) >= 16 and 4 * len(_CHANGE_OF_KIND.findall(value)) >= len(value)


def _is_path(value: str) -> bool:
    """One in 64 of AWS's keys, which have 40 characters, starts with a slash too."""
    return bool(_PATH.fullmatch(value)) and not (len(value) == 40 and _is_random(value))


def _is_private_key(found: re.Match[str]) -> bool:
    """Code that parses keys has the header with no body, and a manual has a body that is cut."""
    return found["end"] is not None or (len(found["secret"]) >= 60 and _is_random(found["line"]))


def _is_encoded_key(found: re.Match[str]) -> bool:
    return b"PRIVATE KEY" in b64decode(found["secret"][:72])


def _is_jwk(found: re.Match[str]) -> bool:
    return "kty" in found.string[max(found.start() - 4000, 0) : found.end() + 4000]


def _starts_a_word(found: re.Match[str]) -> bool:
    before = found.string[max(found.start() - 3, 0) : found.start()]
    return not before[-1:].isalnum() or bool(re.search(r"\\[nrt]$|%..$", before))


def _is_generated(found: re.Match[str]) -> bool:
    return _is_random(found["secret"]) and not _is_path(found["secret"])


def _is_named(found: re.Match[str]) -> bool:
    return bool(_CREDENTIAL_NAME.search(found.string, found.start() - 20, found.end("name")))


def _is_secret_constant(found: re.Match[str]) -> bool:
    """A name in capitals, as in `SHOP_KEY=`, is judged as a variable's is."""
    name = _CONSTANT.search(found.string, found.start() - 60, found.end("name"))
    return bool(name and _is_generated(found) and is_secret_variable(name[0], found["secret"]))


def _is_url_password(found: re.Match[str]) -> bool:
    return found["secret"] != found["user"] and not is_stock(found["secret"])


def _is_value(found: re.Match[str]) -> bool:
    """As against a word of a sentence, a path, or the name of a variable."""
    value = found["secret"]
    is_name = re.fullmatch(r"[A-Za-z_.:-]+|[\d.:-]+", value)
    return _is_generated(found) or not (is_name or is_word(value) or _is_path(value))


_KEYS: tuple[_Rule, ...] = (
    (_PRIVATE_KEY, _is_private_key),
    (_ENCODED_ARMOUR, _is_encoded_key),
    (_PUTTY, bool),
    (_JWK, _is_jwk),
    (_TOKEN, _starts_a_word),
)
_SURE: tuple[_Rule, ...] = (
    *_KEYS,
    (_URL_PASSWORD, _is_generated),
    (_ASSIGNED, lambda f: _is_generated(f) if _is_named(f) else _is_secret_constant(f)),
    (_AUTHORIZATION, _is_generated),
)
_LIKELY: tuple[_Rule, ...] = (
    *_KEYS,
    (_URL_PASSWORD, _is_url_password),
    (_ASSIGNED, lambda f: _is_value(f) if _is_named(f) else _is_secret_constant(f)),
    (_AUTHORIZATION, lambda found: found["scheme"] or _is_value(found)),
)


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Two patterns start with common letters, so they are tried only where they can match."""
    if pattern is _TOKEN:
        marked = text.encode("ascii", "replace").translate(_TOKEN_MARKS)
        for run in _TOKEN_RUN.finditer(marked):
            yield from pattern.finditer(text, *run.span())
    elif pattern is not _AUTHORIZATION or "earer " in text or "uthorization" in text:
        yield from pattern.finditer(text)


def _spans(text: str, rules: Iterable[_Rule]) -> Iterator[Span]:
    for pattern, is_real in rules:
        for found in _matches(pattern, text):
            # Only its start, since a long key may spell anything by chance.
            if is_real(found) and not _PLACEHOLDER.search(found["secret"][:80]):
                yield found.span("secret")


def keys_in(text: str) -> Iterator[Span]:
    """Private keys and generated tokens: what ordinary source and documents do not hold."""
    return _spans(text, _SURE)


def credentials_in(text: str) -> Iterator[Span]:
    """Keys, and also the passwords that people choose, where a URL or a name says what they are."""
    return _spans(text, _LIKELY)


def is_key_file(text: str) -> bool:
    return bool(re.match(rf"\s*(-?{_ARMOUR}|PuTTY-User-Key-File-\d)", text[:200]))


def merged(spans: Iterable[Span]) -> list[Span]:
    apart: list[Span] = []
    for start, end in sorted(spans):
        if apart and start < apart[-1][1]:
            apart[-1] = (apart[-1][0], max(end, apart[-1][1]))
        else:
            apart.append((start, end))
    return apart


def masked(text: str, spans: Iterable[Span]) -> str:
    if not (spans := list(spans)):
        return text
    edges = [0, *(edge for span in merged(spans) for edge in span), len(text)]
    return MARK.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def without_keys(text: str) -> str:
    return masked(text, keys_in(text))


def is_plain_variable(name: str, value: str) -> bool:
    """A place or a name, which may have a secret inside it but is not one."""
    return bool(_PLAIN_NAME.search(name.upper()) or _is_path(value) or "://" in value)


def is_secret_variable(name: str, value: str) -> bool:
    name = name.upper()
    if is_plain_variable(name, value) or is_stock(value) or value.startswith(("<", "${")):
        return False
    if _PASSWORD_NAME.search(name):
        return len(value) >= 6
    if _SECRET_NAME.search(name):
        return len(value) >= (9 if is_word(value) or value.isdigit() else 6)
    if _LIKELY_NAME.search(name):
        return len(value) >= (12 if re.search(r"\d", value) else 16)
    is_digest = re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", value)
    is_one_piece = re.fullmatch(r"[\w.+/=-]+", value)
    return bool(is_one_piece and not is_digest and _generated_parts(value))


def _generated_parts(value: str) -> list[str]:
    return list(filter(_is_random, re.findall(r"[A-Za-z0-9]{16,}", value)))


def passwords_inside(name: str, value: str) -> set[str]:
    """The secret parts of a URL, a connection string or a header, which programs print alone."""
    parts = {value[start:end] for start, end in credentials_in(value)}
    parts |= {found["secret"] for found in _ASSIGNED.finditer(value) if _is_named(found)}
    parts |= {found["secret"] for found in _URL_PASSWORD.finditer(value) if _is_url_password(found)}
    parts |= set(filter(_is_random, re.findall(r"://([^/:@]+):?@", value)))
    if "://" in value and "HOOK" in name.upper():
        parts |= set(_generated_parts(value))
    # A word that is also the name of the user, the host or the database is on show anyway.
    own = {part for part in parts if not (is_word(part) and value.count(part) > 1)}
    return {form for part in own for form in (part, unquote(part)) if not is_stock(form)}
