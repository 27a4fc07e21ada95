"""Checks a goal's JSON Schemas in a process of its own, since a small one can take very long."""

import json
import signal
import subprocess
import sys
from typing import Any

from gavel.agents.checks.matcher import schema_defect

_SECONDS = 5
_SECONDS_EACH = 0.01


def first_defect(schemas: list[dict[str, Any]]) -> str:
    """Why no answer could be checked against one of them. Empty if all are usable."""
    try:
        texts = [json.dumps(schema, ensure_ascii=False).encode() for schema in schemas]
    except (TypeError, ValueError) as error:
        return f"{error}. Write it as plain JSON."
    if list(map(json.loads, texts)) != schemas:
        return "it holds a tuple, a NaN or a name that is not text. Write it as plain JSON."
    argv = [sys.executable, "-P", "-m", __name__]
    done = subprocess.run(argv, input=b"\n".join(dict.fromkeys(texts)), capture_output=True)
    if done.returncode == -signal.SIGPROF:
        return f"checking it took over {_SECONDS} seconds. Make it smaller."
    done.check_returncode()
    return str(json.loads(done.stdout))


if __name__ == "__main__":
    lines = sys.stdin.buffer.readlines()
    # The signal's default action ends the process.
    signal.setitimer(signal.ITIMER_PROF, _SECONDS + _SECONDS_EACH * len(lines))
    print(json.dumps(next(filter(None, map(schema_defect, map(json.loads, lines))), "")))
