"""Has `matcher` match a value. In a thread, a runaway regex would still stop the loop."""

import asyncio
import atexit
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from gavel.agents.checks import matcher

_Child = subprocess.Popen[bytes]

_AT_ONCE = ThreadPoolExecutor(2, "matching")
# A start takes a hundred times as long as a match, and a batch has a match for each row.
_idle: list[_Child] = []


async def faults_of(kind: str, rule: object, value: object, seconds: float) -> list[str] | None:
    """None if the time ran out."""
    question = json.dumps([[path for path in sys.path if path], seconds, kind, rule, value])
    return await asyncio.get_running_loop().run_in_executor(_AT_ONCE, _ask, question.encode())


def _ask(question: bytes) -> list[str] | None:
    try:
        child, is_new = _idle.pop(), False
    except IndexError:
        # Without `site`, Python starts several times sooner.
        argv, pipe = [sys.executable, "-I", "-S", matcher.__file__], subprocess.PIPE
        child, is_new = subprocess.Popen(argv, stdin=pipe, stdout=pipe), True
    assert child.stdin and child.stdout
    with suppress(BrokenPipeError):
        child.stdin.write(question + b"\n")
        child.stdin.flush()
    if (said := child.stdout.readline()).endswith(b"\n"):
        _idle.append(child)
        return list(json.loads(said))
    _end(child)
    return None if is_new or child.returncode == -signal.SIGPROF else _ask(question)


def _end(child: _Child) -> None:
    """It exits when its input does."""
    with suppress(BrokenPipeError), child:
        pass


@atexit.register
def _end_all() -> None:
    while _idle:
        _end(_idle.pop())
