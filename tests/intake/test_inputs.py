import os

import pytest

from gavel.intake.inputs import gather
from gavel.protocols import limits
from gavel.protocols.errors import InputError
from gavel.protocols.files import is_safe_path


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("text")


def test_one_folder_lies_at_the_root_and_several_inputs_keep_their_names(tmp_path):
    write(tmp_path, "repo/tests/test_a.py", "docs/a b.md", "2025/report.pdf", "2026/report.pdf")
    assert list(gather(["repo/", "./repo"], tmp_path).files) == ["tests/test_a.py"]
    several = gather([".", "../2025/report.pdf", "../2026/report.pdf"], tmp_path / "repo")
    assert list(several.files) == ["2025/report.pdf", "2026/report.pdf", "repo/tests/test_a.py"]


def test_odd_and_clashing_names_lose_no_file(tmp_path):
    names = ["caf\xe9.txt", "cafe\u0301.txt", os.fsdecode(b"caf\xe9.txt"), "a\\b", "a\nb/c", "a_b"]
    try:
        write(tmp_path, *names)
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    files = gather(["."], tmp_path).files
    assert sorted(files.values()) == sorted(tmp_path / name for name in names)
    assert list(files) == ["a_b", "a_b-2", "a_b-3/c", "café-2.txt", "café.txt", "caf\ufffd.txt"]
    assert all(map(is_safe_path, files))


def test_what_is_skipped_is_named(tmp_path):
    kept = [".env.example", ".gitignore", "keys.py", "secrets.py", "trade secrets.txt"]
    secret = [".env", ".env.local", "aws_credentials.json", "id_rsa", "tls/server.key"]
    folders = [".git/config", "env/pyvenv.cfg", "node_modules/a", "gavel-out/a", "home/journal"]
    root = tmp_path / "in"
    write(root, *kept, *secret, *folders, "../outside.txt")
    links = {"out": "../outside.txt", "sly": ".git/config", "up": ".", "dead": "x", "loop": "loop"}
    for name, target in {**links, "z.py": "keys.py"}.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")

    files, skipped = gather(["in"], tmp_path, exclude=[root / "home"])
    assert list(files) == [*kept, "z.py"]
    named = {*secret, *links, "pipe", *(folder.partition("/")[0] for folder in folders)}
    assert {name.rstrip("/") for name in skipped} == named
    assert skipped["out"] == "a link that leaves the folder"
    assert list(gather(["in/.env"], tmp_path).files) == [".env"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("missing", "missing does not exist"),
        ("a\0b", "does not exist"),
        ("https://example.org/a", "--web"),
        ("many\\a", "not a backslash"),
        ("cafe\u0301", "encoded in two ways"),
        ("", "path is empty"),
        ("empty.txt", "is empty"),
        ("hidden", r"empty but what is skipped: \.env"),
        ("pipe", "not a file or a folder"),
        ("huge", "limit of 256 MiB"),
        ("many", "limit of 2 files"),
    ],
)
def test_bad_inputs_are_refused(tmp_path, monkeypatch, given, message):
    monkeypatch.setattr(limits, "MAX_FILES", 2)
    write(tmp_path, "hidden/.env", "many/a", "many/b", "many/c", "huge")
    (tmp_path / "empty.txt").touch()
    os.mkfifo(tmp_path / "pipe")
    os.truncate(tmp_path / "huge", limits.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match=message):
        gather([given], tmp_path)
