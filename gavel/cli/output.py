"""Everything that a command prints goes through here, so that text stays text on a terminal."""

import io
import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

FAILED = 1
BAD_INPUT = 2
PAUSED = 3
INTERRUPTED = 130

# Control characters, the marks that reorder a line, and bytes that were never text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_VERDICT = re.compile("^(supported|unsupported|unjudged)(?=  )", re.MULTILINE)
_COLOURS = {"supported": "32", "unsupported": "1;31", "unjudged": "33"}


def harmless(text: str) -> str:
    """With whatever a terminal would obey spelled out."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, chars: int = 300) -> str:
    line = " ".join(text[: chars * 4].split())
    cut = len(line) > chars or len(text) > chars * 4
    return harmless(line[: chars - 3] + "..." if cut else line)


def _ready(stream: TextIO | None) -> TextIO:
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    return stream or io.StringIO()


class Output:
    """The answer goes to stdout, and everything else to stderr."""

    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.stdout = _ready(sys.stdout)
        self.stderr = _ready(sys.stderr)
        self.lost = False
        """Whether the answer could not be written, though its reader was still there."""
        self.above_view: Callable[[str], None] | None = None
        """Takes the notes while a live view holds the screen."""
        self._reported = False

    @property
    def is_terminal(self) -> bool:
        return self.stderr.isatty() and os.environ.get("TERM") != "dumb"

    @property
    def can_ask(self) -> bool:
        return self.stderr.isatty() and sys.stdin is not None and sys.stdin.isatty()

    def report(self, data: object, text: str, *, verdicts: bool = False) -> None:
        """The command's one answer: `data` with --json, else `text`."""
        self._reported = True
        if self.as_json:
            self._write(self.stdout, json.dumps(data) + "\n")
        elif text:
            text = harmless(text).removesuffix("\n") + "\n"
            if verdicts and self.stdout.isatty() and self.is_terminal and not os.getenv("NO_COLOR"):
                text = _VERDICT.sub(lambda word: f"\x1b[{_COLOURS[word[0]]}m{word[0]}\x1b[0m", text)
            self._write(self.stdout, text)

    def report_exactly(self, content: bytes) -> None:
        """An answer that a program gets byte for byte, and a terminal as harmless text."""
        if self.stdout.isatty():
            self.report(None, content.decode(errors="surrogateescape"))
        elif isinstance(self.stdout, io.TextIOWrapper):
            self._reported = True
            self.stdout.reconfigure(encoding="latin-1", newline="")
            self._write(self.stdout, content.decode("latin-1"))

    def note(self, text: str, end: str = "\n") -> None:
        if self.above_view:
            self.above_view(harmless(text))
        else:
            self._write(self.stderr, harmless(text) + end)

    def error(self, message: str, **more: object) -> None:
        self.note(f"gavel: {message}")
        if not self._reported:
            self.report({"error": message, **more}, "")

    def flush(self) -> None:
        for stream in (self.stdout, self.stderr):
            self._write(stream, "")

    def _write(self, stream: TextIO, text: str) -> None:
        try:
            stream.write(text)
            stream.flush()
        except OSError as error:
            # The work goes on, and what is still to be said goes nowhere.
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            if stream is self.stdout and not isinstance(error, BrokenPipeError):
                self.lost = True
                self.note(f"gavel: cannot write the answer: {error.strerror}.")
