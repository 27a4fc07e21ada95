"""Tries a goal's schemas and patterns in a child process, since a small one can take long."""

import json
import signal
import subprocess
import sys
from typing import Any

from gavel.agents.checks.matcher import pattern_defect, schema_defect

_SECONDS = 5
_SECONDS_EACH = 0.01
# Patterns of this many characters in all compile sooner than a process starts.
_QUICK_CHARS = 300
_UNUSABLE = "A schema check is not a usable JSON Schema: "


def output_defect(schema: dict[str, Any]) -> str:
    """Any object is a JSON Schema, but an example of the answer is one that allows everything."""
    unusable = "output is not a usable JSON Schema: "
    if defect := first_defect([schema], []):
        return defect.replace(_UNUSABLE, unusable)
    if schema.keys().isdisjoint(("type", "$ref", "enum", "const", "anyOf", "oneOf", "allOf")):
        return (
            f"{unusable}it has no `type`. Write one like "
            "{type: object, properties: {total: {type: number}}, required: [total]}."
        )
    return ""


def first_defect(schemas: list[dict[str, Any]], patterns: list[str]) -> str:
    """Why no answer could be checked against one of them. Empty if all are usable."""
    if not schemas and sum(map(len, set(patterns))) <= _QUICK_CHARS:
        return next(filter(None, map(pattern_defect, patterns)), "")
    try:
        texts = [json.dumps(rule, ensure_ascii=False).encode() for rule in (*schemas, *patterns)]
    except (TypeError, ValueError) as error:
        return f"{_UNUSABLE}{error}. Write it as plain JSON."
    if list(map(json.loads, texts)) != [*schemas, *patterns]:
        return f"{_UNUSABLE}it holds a tuple, a NaN or a name that is not text. Write plain JSON."
    argv = [sys.executable, "-P", "-m", __name__, str(_SECONDS)]
    done = subprocess.run(argv, input=b"\n".join(dict.fromkeys(texts)), capture_output=True)
    if done.returncode == -signal.SIGPROF:
        return f"Checking its schemas and patterns took over {_SECONDS} seconds. Make them smaller."
    done.check_returncode()
    return str(json.loads(done.stdout))


def _defect(rule: dict[str, Any] | str) -> str | None:
    if isinstance(rule, str):
        return pattern_defect(rule)
    return (defect := schema_defect(rule)) and f"{_UNUSABLE}{defect}"


if __name__ == "__main__":
    lines = sys.stdin.buffer.readlines()
    # The signal's default action ends the process.
    signal.setitimer(signal.ITIMER_PROF, float(sys.argv[1]) + _SECONDS_EACH * len(lines))
    print(json.dumps(next(filter(None, map(_defect, map(json.loads, lines))), "")))
