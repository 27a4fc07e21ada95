"""All that commands and clients need of a Gavel, whether it is this home's or behind a URL."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from gavel.cluster.goals.client import Loaded
from gavel.coordinator.deliverable import deliverable
from gavel.coordinator.state import GoalState
from gavel.intake.inputs import Gathered, roots_of
from gavel.intake.preparation import Prepared
from gavel.intake.revision import named_as_before
from gavel.intake.settings import Settings
from gavel.intake.submission import Fork
from gavel.protocols import steps
from gavel.protocols.errors import InputError
from gavel.protocols.events import Event, Record, Summary
from gavel.protocols.files import Blob
from gavel.protocols.goal import Budget
from gavel.protocols.messages import Activity
from gavel.views.result import Question, result_of

if TYPE_CHECKING:
    from gavel.views.findings import Findings, Forget, Forgotten
    from gavel.views.standings import Market

_MAX_LISTED = 20


class Archive(Protocol):
    """Reading goals. An unknown id raises `InputError`."""

    async def load(self, id: str) -> Loaded: ...

    async def history(self, id: str) -> list[Record]: ...

    async def step_logs(self, id: str) -> dict[str, list[steps.Entry]]: ...

    def summaries(self) -> AsyncGenerator[Summary]:
        """Newest first."""


class Service(Protocol):
    user: str
    project: str
    goals: Archive

    @property
    def settings(self) -> Settings: ...

    @property
    def has_workers(self) -> bool: ...

    def workers_of(self, project: str) -> Literal["none", "held", "pinned"]:
        """Pinned ones outlive the commands that hold them, and take up all the project's goals."""

    def is_own(self, goal: Summary) -> bool:
        """Whether it is this user's, in this project."""
        return (goal.owner, goal.project) == (self.user, self.project)

    async def changes_since(self, id: str) -> list[str]:
        """The variables that a goal would now go on with other values of."""

    async def current_settings(self) -> Settings:
        return self.settings

    async def submit(self, prepared: Prepared, parent: str | None, *, start: bool) -> str:
        """With `start`, workers are running by the time that the goal is accepted."""

    async def fork(self, parent: str, asked: Fork) -> str: ...

    async def resume(self, id: str, budget: Budget) -> None:
        """Run the goal if it is unfinished. The totals in `budget` replace the goal's own."""

    async def serve(self, id: str) -> None:
        """See that a goal which should be running has a coordinator. A paused one stays paused."""

    async def is_served(self, id: str) -> bool: ...

    async def pause(self, id: str) -> None:
        """Stop the spending on a goal that this client runs, and leave it resumable."""

    async def cancel(self, id: str) -> bool:
        """With workers, returns once the goal has stopped. False if it had ended before."""

    async def answer(self, id: str, questions: Sequence[str], *, approved: bool) -> None:
        """With workers, returns once the goal is under way again."""

    async def delete(self, ids: Sequence[str]) -> None:
        """All of them, or none if one is unknown or running."""

    async def follow(
        self,
        state: GoalState,
        hear: Callable[[Event], None],
        show: Callable[[Activity], None] = ...,
    ) -> None:
        """Fold a goal's events into a new `state`, from its start until it ends or pauses."""

    async def file(self, state: GoalState, name: str, blob: Blob) -> bytes:
        """A delivered file's content."""

    async def inputs(self, state: GoalState) -> dict[str, Blob]: ...

    async def market(self) -> "Market": ...

    async def findings(self, space: str | None, query: str, limit: int) -> "Findings": ...

    async def forget(self, space: str | None, which: "Forget") -> "Forgotten": ...

    async def named_like(self, parent: GoalState, prepared: Prepared) -> Gathered:
        """A revision's inputs, under the names by which the goal that it revises knew them."""
        earlier = [await self.inputs(parent), deliverable(parent).files]

        def rename() -> dict[str, Path]:
            roots = roots_of(prepared.spec.inputs, self.settings.cwd)
            return named_as_before(prepared.gathered.files, roots, earlier)

        return prepared.gathered._replace(files=await asyncio.to_thread(rename))

    async def at_rest(self, id: str) -> GoalState:
        state = GoalState(id)
        await self.follow(state, lambda event: None)
        return state

    async def questions(self, id: str, only: str | None = None) -> list[Question]:
        return open_questions(await self.goals.load(id), only)


def open_questions(goal: Loaded, only: str | None) -> list[Question]:
    """Oldest first. It is a mistake to look for one where there is none."""
    id, asked = goal.state.id, result_of(*goal).questions
    if not asked:
        raise InputError(f"Goal {id} has no question that waits for an answer.")
    if found := [question for question in asked if only in (None, question.id)]:
        return found
    ids = ", ".join(question.id for question in asked[:_MAX_LISTED])
    raise InputError(f"Goal {id} has no open question {only!r}. It has: {ids}.")
