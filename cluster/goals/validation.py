"""A Python type's validators run only in the program that has the type. Agents ask it on the bus.

That program may be gone, and the goal must go on, so an agent that hears nothing passes the answer.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from gavel.protocols import messages as msg
from gavel.protocols import subjects
from gavel.protocols.errors import BadMessageError, NewerFormatError
from gavel.protocols.ports import Bus

PATIENCE_SECONDS = 10.0
_WAIT_SECONDS, _GATHER_SECONDS = 1.0, 0.005
_Waiting = tuple[bytes, asyncio.Future[str], asyncio.Timeout]


async def exchange(bus: Bus, goal: str, problems: Mapping[str, str]) -> dict[str, str]:
    """The program's side: gives its verdicts, and returns the answers that wait, by award."""
    answers, heard = dict[str, str](), asyncio.Event()

    def hear(body: bytes) -> None:
        with suppress(BadMessageError, NewerFormatError):
            if (waiting := msg.UNVALIDATED.decode(body)).award not in problems:
                answers[waiting.award] = waiting.answer
                heard.set()

    stop = await bus.subscribe(subjects.unvalidated(goal), hear)
    try:
        said = msg.Validated(goal=goal, problems=dict(problems))
        bus.publish(subjects.ALL_AGENTS, msg.TO_AGENT.encode([said]))
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                await heard.wait()
            await asyncio.sleep(_GATHER_SECONDS)
    finally:
        await stop()
    return answers


class Validations:
    """An agent's side."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._waiting: dict[tuple[str, str], _Waiting] = {}
        self.unheard: set[str] = set()
        """The goals whose program did not answer, and has not spoken since."""

    async def ask(self, goal: str, award: str, answer: str) -> str | None:
        """What is wrong with the answer, if anything. None if the program is silent."""
        if goal in self.unheard:
            return None
        body = msg.UNVALIDATED.encode(msg.Unvalidated(award=award, answer=answer))
        verdict: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(PATIENCE_SECONDS) as patience:
                self._waiting[goal, award] = body, verdict, patience
                self._bus.publish(subjects.unvalidated(goal), body)
                return await verdict
        except TimeoutError:
            self.unheard.add(goal)
            return None
        finally:
            del self._waiting[goal, award]

    def hear(self, said: msg.Validated) -> None:
        self.unheard.discard(said.goal)
        for (goal, award), (body, verdict, patience) in self._waiting.items():
            if goal != said.goal or verdict.done():
                continue
            if award in said.problems:
                verdict.set_result(said.problems[award])
            else:
                # Only verdicts count, so a program that merely listens holds up nothing.
                if said.problems:
                    patience.reschedule(asyncio.get_running_loop().time() + PATIENCE_SECONDS)
                self._bus.publish(subjects.unvalidated(goal), body)
