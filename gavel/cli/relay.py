"""Hands a command to a warm stack's launcher, which has Gavel imported already, and waits.

Importing takes longer than a quick goal does, so this module uses only light parts of Python.
"""

import json
import os
import signal
import site
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gavel.protocols.errors import UnavailableError

ADDRESS_FILE = "launcher"
STREAMS = (0, 1, 2)
_ANSWER_SECONDS = 2.0


class Order(NamedTuple):
    """All of a command but its standard streams, which travel as descriptors."""

    interpreter: str
    words: list[str]
    environ: dict[str, str]
    cwd: str
    path: list[str]
    umask: int
    encoding: str


def interpreter() -> str:
    """What a process cannot change once it has started, and so must share with the command."""
    # Installing any package changes its folder's time.
    places = (Path(__file__).resolve(), *map(Path, site.getsitepackages()))
    stamps = [(str(place), place.stat().st_mtime_ns) for place in places if place.exists()]
    return repr((sys.prefix, sys.getfilesystemencoding(), stamps))


def relay(words: list[str], home: str | None) -> int | None:
    """The command's exit status, or None if it has not begun and must run here."""
    with socket.socket(socket.AF_UNIX) as line, line.makefile("rb") as answers:
        try:
            if not _can_move(words):
                return None
            line.settimeout(_ANSWER_SECONDS)
            line.connect(_address(home))
            socket.send_fds(line, [b"\n"], STREAMS)
            line.sendall(json.dumps(_order(words)).encode() + b"\n")
            _forward_signals(int(answers.readline()))
        except (OSError, ValueError):
            return None
        with suppress(OSError, ValueError):
            line.settimeout(None)
            # Only this lets it begin, so a late answer cannot make the command run twice.
            line.sendall(b"\n")
            return int(answers.readline())
    raise UnavailableError("Gavel's stack was stopped. Nothing is lost: gavel resume")


def _can_move(words: list[str]) -> bool:
    """Not with a stream closed, a path that names a descriptor, or as a background job."""
    if None in (sys.stdin, sys.stdout, sys.stderr):
        return False
    if any(folder in word for word in words for folder in ("/dev/fd/", "/proc/")):
        return False
    return not sys.stdin.isatty() or os.tcgetpgrp(0) == os.getpgrp()


def _address(home: str | None) -> str:
    if not (home := home or os.environ.get("GAVEL_HOME")):
        from platformdirs import user_data_dir

        home = user_data_dir("gavel")
    address = Path(os.path.expanduser(home), ADDRESS_FILE).read_text()  # noqa: PTH111
    # The order holds keys, and after a stack has gone anyone could make a folder of that name.
    if Path(address).parent.lstat().st_uid != os.getuid():
        raise PermissionError(address)
    return address


def _order(words: list[str]) -> Order:
    os.umask(umask := os.umask(0o077))
    environ, cwd = dict(os.environ), str(Path.cwd())
    return Order(interpreter(), words, environ, cwd, sys.path, umask, sys.stdout.encoding)


def _forward_signals(pid: int) -> None:
    def forward(number: int, _: object = None) -> None:
        with suppress(ProcessLookupError):
            os.kill(pid, number)

    def stop(*_: object) -> None:
        forward(signal.SIGSTOP)
        os.kill(os.getpid(), signal.SIGSTOP)
        forward(signal.SIGCONT)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, forward)
    signal.signal(signal.SIGTSTP, stop)
