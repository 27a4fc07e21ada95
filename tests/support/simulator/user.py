"""A user who sees one goal to its end, and may interrupt, cancel or delete it."""

import asyncio

from gavel.cluster.goals.client import Goals
from gavel.protocols import commands
from gavel.protocols.goal import Budget
from support.simulator.referee import require

_HOPELESS = ("doomed", "stuck", "explode", "quit")
_SLOW_SECONDS = 25


class User:
    def __init__(self, world, goal, spec):
        self._world, self._goal, self._spec = world, goal, spec
        self._gave_up = False
        self._messages = world.random.choice([0, 0, 1, 3])
        self._deletes, self._holder_back_at = world.random.random() < 0.03, 0.0

    async def attend(self):
        world, random = self._world, self._world.random
        await asyncio.sleep(random.uniform(0, 1.5))
        if rows := self._spec.pop("rows", None):
            self._spec["batch"] = await world.store_rows(self._goal, rows)
        state = world.submit(self._goal, **self._spec)
        if random.random() < 0.03:
            await self._cancel_under_a_slow_holder(state)
        elif random.random() < 0.25:
            await asyncio.sleep(random.uniform(0, 4))
            self._interrupt()
        answered = set()
        while not (world.at_rest(self._goal) and state.status != "paused"):
            await asyncio.sleep(random.uniform(0.05, 0.5))
            if state.status == "running" and self._messages and random.random() < 0.3:
                self._messages -= 1
                world.note("message", self._goal)
                world.command(self._goal, commands.Tell(text=f"Mind this, {self._messages}."))
            if world.at_rest(self._goal):
                # A bug may have cost an answer.
                answered.clear()
            questions = [id for id in state.questions if id not in answered]
            if questions:
                answered.add(questions[0])
                self._answer(questions[0], *state.questions[questions[0]])
            elif state.status == "paused" and world.at_rest(self._goal):
                self._resume(state.reason)
        self._judge(state)
        if self._deletes:
            world.note("deletion", self._goal)
            world.referee.goals[self._goal].deleted = True
            await Goals(world.journal, world.files, world.clock).delete(
                self._goal, agents_alive=True
            )
            await asyncio.sleep(max(self._holder_back_at - world.loop.now, 0))

    async def _cancel_under_a_slow_holder(self, state):
        """The holder's first write comes only after its award has expired."""
        world = self._world
        while not state.holdings and not world.at_rest(self._goal):
            await asyncio.sleep(0.001)
        holders = {holding.awarded.agent for holding in state.holdings.values()}
        for process in [each for each in world.nodes if each.name in holders][:1]:
            world.cut_off(process, _SLOW_SECONDS, ["off_journal"])
            world.later(0.01, world.cut_off, process, _SLOW_SECONDS + 1, ["off_bus"])
            world.note("long absence", process.name)
            self._holder_back_at = world.loop.now + _SLOW_SECONDS + 2
        self._gave_up = self._deletes = True
        world.command(self._goal, commands.Cancel())

    def _interrupt(self):
        self._gave_up = self._world.random.random() < 0.3
        self._world.note("user cancel" if self._gave_up else "user pause", self._goal)
        self._world.command(self._goal, commands.Cancel() if self._gave_up else commands.Pause())

    def _answer(self, id, question, attempt):
        approved = self._world.random.random() < 0.75
        self._world.faults[f"question: {question.why}"] += 1
        if approved:
            self._world.referee.approved(self._goal, question, attempt and attempt.asker)
        if approved and attempt and self._world.random.random() < 0.05:
            self._world.banish(attempt.asker)
        self._gave_up |= question.why == "plan" and not approved
        text = "As you like." * (approved and question.why == "ask")
        self._world.command(self._goal, commands.Answer(question=id, approved=approved, text=text))

    def _resume(self, reason):
        """Raises only what the goal's reason for pausing says to raise."""
        require(reason, "a pause has a reason", self._goal)
        books = self._world.referee.goals[self._goal]
        more = {
            name: value * 3
            for name, value in books.budget.model_dump(exclude_none=True).items()
            if f"--budget-{name}" in reason
        }
        self._world.faults["budget used up"] += bool(more)
        books.budget = books.budget.updated(Budget(**more))
        self._world.command(self._goal, commands.Resume(budget=Budget(**more)))

    def _judge(self, state):
        if state.status == "cancelled":
            require(self._gave_up, "only the user cancels", self._goal)
        elif state.status != "done":
            failed = [task for task in state.tasks.values() if task.status == "failed"]
            failed += state.ends.values()
            scripts = [*(t.do for t in state.tasks.values()), *self._world.rows.get(self._goal, ())]
            scripted = any(word in script for script in scripts for word in _HOPELESS)
            spoilt = self._world.referee.goals[self._goal].spoilt and state.reason
            died = any("agent died" in task.reason for task in failed)
            # The scripted planner insists on a skill, also when nobody has offered it for long.
            absent = self._world.faults["long absence"] and "unknown skill" in state.reason
            detail = f"{self._goal} is {state.status}: {state.reason}"
            require(scripted or spoilt or died or absent, "a goal that can be done is done", detail)
