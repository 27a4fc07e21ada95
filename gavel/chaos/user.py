"""A careful user, who keeps goals in flight on tight budgets and answers their questions."""

import asyncio
from contextlib import suppress

from gavel.chaos.endpoint import USD_PER_MTOK
from gavel.chaos.ledger import NEEDS, ROUTINE_TASK, Ledger
from gavel.cluster.goals.client import DamagedError, Goals
from gavel.coordinator.market.auctions import LOSSES_TO_RUN_ALONE
from gavel.coordinator.state import GoalState
from gavel.intake.submission import Submission, new_id
from gavel.protocols.commands import Answer, Resume
from gavel.protocols.errors import InputError
from gavel.protocols.events import Awarded
from gavel.protocols.goal import Budget, GoalSpec, TaskSpec

GOALS_IN_FLIGHT = 10
# A goal needs about three of these, so its tasks compete for the last of each.
_GRANT_TOKENS = 7000
_LAST_EFFECT_SECONDS = 1.5


class User:
    def __init__(self, goals: Goals, ledger: Ledger) -> None:
        self.submitting = True
        self.frozen: set[str] = set()
        """The processes that are known to be stopped, and may yet wake."""
        self._goals = goals
        self._ledger = ledger
        self._open: dict[str, GoalState] = {}

    @property
    def busy_agents(self) -> set[str]:
        return {h.awarded.agent for state in self._open.values() for h in state.holdings.values()}

    @property
    def spared_agents(self) -> set[str]:
        """Those with a task that more strikes would make Gavel give up as a killer of agents."""
        return {
            holding.awarded.agent
            for state in self._open.values()
            for holding in state.holdings.values()
            if holding.attempt.losses >= LOSSES_TO_RUN_ALONE
        }

    async def run(self) -> None:
        """Returns when `submitting` is off and every goal has ended."""

        async def one_after_another() -> None:
            while self.submitting:
                # A goal that has vanished, or whose events do not add up, is for the audit.
                with suppress(InputError, DamagedError):
                    await self._see_through(new_id(), in_usd=len(self._ledger.grants) % 2 == 0)

        async with asyncio.TaskGroup() as tasks:
            for _ in range(GOALS_IN_FLIGHT):
                tasks.create_task(one_after_another())

    async def _see_through(self, id: str, *, in_usd: bool) -> None:
        tasks = tuple(
            TaskSpec(
                id=task,
                skill="routine" if task == ROUTINE_TASK else "drill",
                do=f"Do {task} of {id}.",
                needs=needs,
            )
            for task, needs in NEEDS.items()
        )
        budget = self._grant(id, in_usd)
        spec = GoalSpec(goal="A drill", tasks=tasks, budget=budget, strategy="solo", attempts=1)
        await Submission(self._goals, id, "chaos").send(spec, {})
        while True:
            state = self._open[id] = GoalState(id)
            awards = [e async for e in self._goals.follow(state) if isinstance(e, Awarded)]
            if state.status != "paused":
                del self._open[id]
                return
            if state.questions:
                await self._answer(state, awards)
            else:
                await self._goals.command(id, Resume(budget=self._grant(id, in_usd)))

    def _grant(self, id: str, in_usd: bool) -> Budget:
        tokens = _GRANT_TOKENS * (len(self._ledger.grants[id]) + 1)
        if in_usd:
            self._ledger.grant(id, round(tokens * USD_PER_MTOK * 1000), "nano_usd")
            return Budget(usd=tokens * USD_PER_MTOK / 1e6)
        self._ledger.grant(id, tokens, "tokens")
        return Budget(tokens=tokens)

    async def _answer(self, state: GoalState, awards: list[Awarded]) -> None:
        """Run a call of unknown outcome again only if it has had no effect, and now cannot."""
        while self.frozen & {award.agent for award in awards}:
            await asyncio.sleep(0.1)
        await asyncio.sleep(_LAST_EFFECT_SECONDS)
        for question, (_, attempt) in state.questions.items():
            approved = attempt is not None and not self._ledger.was_sent(state.id, attempt.task.id)
            await self._goals.command(state.id, Answer(question=question, approved=approved))
