"""Runs typst in a folder that holds only what it is given, with fonts for every character."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from gavel.agents.documents.rendering.programs import ProgramError, Programs
from gavel.protocols.errors import InputError

_NO_GLYPH = re.compile(r'the text `"(.*)"` could not be displayed')
_EAST_ASIAN = re.compile(
    "[\u1100-\u11ff\u2e80-\ud7ff\uf900-\ufaff\ufe30-\uffef\U00020000-\U0003ffff]"
)
_EMOJI = re.compile("[\u2190-\u2bff\U0001f000-\U0001faff]")


def quoted(text: str) -> str:
    """As a string in typst's code."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def typeset(source: str, files: Mapping[str, bytes], programs: Programs) -> bytes:
    """A PDF. The machine's own fonts go first, so that most documents need no download."""
    with tempfile.TemporaryDirectory(prefix="gavel-typst-") as scratch:
        root = Path(scratch)
        for name, content in {**files, "main.typ": source.encode()}.items():
            (root / name).write_bytes(content)
        # In an ordinary PDF, a character that no font has is a box. PDF/A refuses it.
        options = ("--format=pdf", "--pdf-standard=a-2b", "--diagnostic-format=short")
        places = (f"--root={root}", str(root / "main.typ"), "-")
        packages: list[str] = []
        while True:
            fonts = [f"--font-path={folder}" for folder in programs.fonts(packages)]
            try:
                return programs.run("typst", "compile", *fonts, *options, *places)
            except ProgramError as error:
                if not (missing := _NO_GLYPH.findall(error.complaint)):
                    said = " ".join(re.findall(r"error: (.*)", error.complaint))
                    raise ProgramError("typst", said or error.complaint) from None
                packages += _more_fonts(missing, packages)


def _more_fonts(missing: list[str], tried: list[str]) -> list[str]:
    # Typst shows some characters by their number.
    text = re.sub(r"\\u\{(\w+)\}", lambda code: chr(int(code[1], 16)), "".join(missing))
    wanted = {
        "font-ttf-noto": True,
        "font-ttf-noto-cjk": _EAST_ASIAN.search(text),
        "font-ttf-noto-emoji": _EMOJI.search(text),
    }
    if more := [name for name, is_wanted in wanted.items() if is_wanted and name not in tried]:
        return more
    named = ", ".join(f"{char} (U+{ord(char):04X})" for char in list(dict.fromkeys(text))[:10])
    raise InputError(f"No font has these characters, so write them another way: {named}.")
