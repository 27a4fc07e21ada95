"""`gavel.connect()` and `gavel.run()`."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from gavel._events import Event, Narrator
from gavel._mistakes import validated
from gavel._result import Result, result_of
from gavel._session import Prepared, Session, open_session, prepare
from gavel._settings import PathLike, Settings
from gavel._submission import each
from gavel.coordinator.deliverable import deliverable
from gavel.coordinator.state import GoalState
from gavel.protocols.commands import Answer, Cancel, Pause
from gavel.protocols.errors import GavelError, InputError
from gavel.protocols.files import is_safe_path
from gavel.protocols.goal import Budget

_PAUSE_SECONDS = 3.0


class Goal:
    """A submitted goal. It lives in the journal, so any client can pick it up by its id."""

    def __init__(self, session: Session, id: str) -> None:
        self._session = session
        self._goals = session.goals
        self.id = id

    async def status(self) -> Result:
        """The goal as it stands now."""
        return result_of(*await self._goals.load(self.id))

    async def result(self) -> Result:
        """Wait until the goal ends or pauses."""
        await self._session.serve(self.id)
        return await self._at_rest()

    async def _at_rest(self) -> Result:
        state = GoalState(self.id)

        async def follow() -> None:
            async for _ in self._goals.follow(state):
                pass

        await self._session.watched(follow())
        return result_of(state)

    async def events(self) -> AsyncIterator[Event]:
        """Everything from the goal's start until it ends or pauses."""
        await self._session.serve(self.id)
        state = GoalState(self.id)
        narrate = Narrator(state)
        async for event in self._goals.follow(state):
            if told := narrate(event):
                yield told

    async def resume(
        self,
        *,
        budget_usd: float | None = None,
        budget_tokens: int | None = None,
        budget_minutes: float | None = None,
    ) -> None:
        """Go on with an unfinished goal. Each budget is a new total."""
        totals = {"usd": budget_usd, "tokens": budget_tokens, "minutes": budget_minutes}
        await self._session.resume(self.id, validated(Budget, totals, "budget"))

    async def cancel(self) -> None:
        state, _ = await self._goals.load(self.id)
        if state.status in ("running", "paused"):
            await self._goals.command(self.id, Cancel())

    async def approve(self, question: str | None = None) -> None:
        """Say yes to a question, by default the oldest."""
        await self._answer(question, approved=True)

    async def deny(self, question: str | None = None) -> None:
        await self._answer(question, approved=False)

    async def _answer(self, question: str | None, *, approved: bool) -> None:
        open_ids = [asked.id for asked in (await self.status()).questions]
        if not open_ids:
            raise InputError(f"Goal {self.id} has no question that waits for an answer.")
        if question and question not in open_ids:
            raise InputError(
                f"Goal {self.id} has no open question {question!r}. It has: {', '.join(open_ids)}."
            )
        await self._goals.command(
            self.id, Answer(question=question or open_ids[0], approved=approved)
        )

    async def save(self, out: PathLike | None = None) -> Path:
        """Write the delivered files to a folder, by default ./gavel-out/ID/, and return it."""
        folder = Path(out or Path("gavel-out", self.id)).expanduser()
        files = deliverable((await self._goals.load(self.id))[0]).files

        async def write(name: str) -> None:
            content = await self._goals.files.get(self.id, files[name])
            try:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            except OSError as error:
                raise InputError(
                    f"Cannot write {folder / name}: {error.strerror}. "
                    f"Nothing is lost: gavel result {self.id} --out DIR"
                ) from None

        await each(filter(is_safe_path, files), write)
        return folder

    async def fork(self, task: str, *, do: str | None = None, model: str | None = None) -> "Goal":
        """A new goal that reruns `task` and what follows from it, and reuses the rest."""
        changes = {name: value for name, value in {"do": do, "model": model}.items() if value}
        return Goal(self._session, await self._session.fork(self.id, task, changes, Budget()))

    async def delete(self) -> None:
        """Remove the goal's journal and files for good."""
        await self._goals.delete(self.id, agents_alive=self._session.stack.has_workers)

    async def _interrupt(self) -> None:
        """Stop the spending, and leave the goal resumable."""
        with suppress(GavelError, TimeoutError):
            async with asyncio.timeout(_PAUSE_SECONDS):
                await self._goals.command(self.id, Pause())
                await self._at_rest()


class Client:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def submit(self, goal: PathLike, *, from_goal: str | None = None, **fields: Any) -> Goal:
        """Start a goal: a sentence or a goal file, with any of a goal file's fields."""
        prepared = await asyncio.to_thread(prepare, self._session.settings, goal, fields)
        return await self._start(prepared, from_goal)

    async def _start(self, prepared: Prepared, parent: str | None) -> Goal:
        if parent:
            await self._session.goals.load(parent)
        await self._session.start_workers()
        return self.goal(await self._session.submit(prepared, parent))

    def goal(self, id: str) -> Goal:
        return Goal(self._session, id)


def _announce(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@asynccontextmanager
async def connect(
    *, config: PathLike | None = None, home: PathLike | None = None, model: str | None = None
) -> AsyncIterator[Client]:
    """Use the home's stack. If none is up, one runs for as long as the block does."""
    async with open_session(Settings(config, home, model), _announce) as session:
        yield Client(session)


def run(
    goal: str | os.PathLike[str],
    *,
    out: PathLike | None = None,
    from_goal: str | None = None,
    config: PathLike | None = None,
    home: PathLike | None = None,
    model: str | None = None,
    **fields: Any,
) -> Result:
    """Run a goal to its end or a pause, and save its files to `out` (default ./gavel-out/ID/).

    `goal` is a sentence or a goal file, and `fields` are a goal file's. Bad input raises
    `InputError`; a goal that fails or pauses returns.
    """
    settings = Settings(config, home, model)
    prepared = prepare(settings, goal, fields)

    async def work() -> Result:
        async with open_session(settings, _announce) as session:
            started = await Client(session)._start(prepared, from_goal)
            try:
                result = await started.result()
            except asyncio.CancelledError:
                await started._interrupt()
                _announce(f"Interrupted. To go on: gavel resume {started.id}")
                raise
            await started.save(out)
            return result

    # In a thread with a loop of its own, so that the caller's loop and signals are untouched.
    loop = asyncio.new_event_loop()
    task = loop.create_task(work())
    ended: Future[None] = Future()

    def drive() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))
        ended.set_result(None)

    threading.Thread(target=drive, name="gavel-run", daemon=True).start()
    try:
        ended.result()
    except BaseException:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(task.cancel)
        ended.result()
        raise
    return task.result()
