"""The secrets in a repository's tracked files. Its tests may need them, and no model does."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from gavel.agents import credentials
from gavel.agents.workspace.screening import against_name

_SETTING = re.compile(r"""\W*(?:export\s+)?([\w.-]+)["']?\s*(?:=|:\s|(?<=["']):)\s*(.*)""")
_QUOTED = re.compile(r"""(["'])(.*?)\1""")
_MIN_PIECE_CHARS, _MIN_LINE_CHARS = 16, 8


def secrets_in(path: str, text: str) -> Iterator[str]:
    """A key comes line by line, since a search or a diff may show a part of it."""
    for start, end in credentials.credentials_in(text):
        lines = text[start:end].split()
        yield from (line for line in lines if len(lines) == 1 or len(line) >= _MIN_PIECE_CHARS)
    if against_name(PurePosixPath(path).name, is_folder=False):
        for line in map(str.strip, text.splitlines()):
            yield from _secrets_of_line(line)


def _secrets_of_line(line: str) -> Iterator[str]:
    """In a file that is made for secrets, all is one that is not plainly something else."""
    if setting := _SETTING.fullmatch(line):
        name, rest = setting.groups()
        value = quoted[2] if (quoted := _QUOTED.match(rest)) else rest.partition(" #")[0].strip()
        yield from credentials.passwords_inside(name, value)
        if credentials.is_secret_variable(name, value):
            yield value
    elif len(line) >= _MIN_LINE_CHARS and not line.startswith(("#", "[", "-")) and line[-1] != ":":
        yield line
