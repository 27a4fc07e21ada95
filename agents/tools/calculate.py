"""The tool that works out a calculation, and traces it as the checks will."""

import asyncio
from math import isfinite

from gavel.agents.checks.claims import calculations
from gavel.agents.checks.grounds import has_grounds, tracer
from gavel.agents.runtime.work import Work
from gavel.agents.tools.files import READING_SECONDS
from gavel.agents.tools.tool import tool
from gavel.protocols.errors import InputError


@tool(effect="read", timeout_seconds=READING_SECONDS)
async def calculate(work: Work, expression: str) -> str:
    """Work out + - * / ^ on the sources' figures. Every figure that no source has must come from
    this, or be written out once in your text as a - b = c, or have a ~ before it as your own
    estimate. A table may sum its columns."""
    parsed = calculations.expression(expression)
    if parsed is None:
        raise InputError("Give only figures, brackets and + - * / ^, with no name or equals sign.")
    if not isfinite(value := parsed.value()):
        raise InputError("It has no value: it divides by zero, or is too large.")
    working = f"{' '.join(expression.split())} = {calculations.written(value)}"
    problems = await asyncio.to_thread(lambda: tracer(work).work_out(working))
    if problems and has_grounds(work):
        raise InputError(" ".join(problems))
    return working
