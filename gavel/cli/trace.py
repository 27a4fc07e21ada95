"""`gavel trace`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gavel.cli.ending import verdict
from gavel.cli.figures import allowed, dollars, some, spending, table
from gavel.cli.invocation import Invocation
from gavel.cli.output import one_line
from gavel.coordinator.state import GoalState
from gavel.intake.dollar_caps import goal_caps
from gavel.protocols import award as ends
from gavel.protocols.errors import InputError
from gavel.views.awards import TERMS, Award
from gavel.views.events import Event
from gavel.views.result import result_of
from gavel.views.steps import Step
from gavel.views.trace import Attempt, Task, trace_of

_BRIEF_CHARS = 160


async def trace(call: Invocation) -> int:
    id, only = call.args.id, call.args.task
    async with call.session(id) as session:
        story = trace_of(id, await session.transcript(id))
    state = story.state
    if only is not None and only not in state.tasks:
        raise InputError(f"Goal {id} has no task {only!r}. It has: {some(list(state.tasks), 20)}.")
    if call.output.as_json:
        call.output.report(story.as_json(only), "")
        return 0
    telling, tasks = _Telling(state, full=call.args.full), story.tasks(only)
    lines = [*(telling.overview(tasks) if only is None else ())]
    for task in tasks:
        lines += [*telling.task(task), ""]
    lines += [*_happenings(story.events), verdict(result_of(*story.goal))]
    call.output.report(None, "\n".join(lines))
    return 0


def _under(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def _happenings(events: list[Event]) -> list[str]:
    """What befell the goal as a whole: plans, pauses, take-overs and repairs."""
    told = [event for event in events if event.task is None]
    lines = [f"  +{event.at - told[0].at:.1f}s {one_line(event.text, 1000)}" for event in told]
    return ["Events", *lines, ""] if lines else []


@dataclass
class _Telling:
    state: GoalState
    full: bool

    def _quote(self, label: str, *texts: str) -> Iterator[str]:
        for text in texts:
            if self.full and "\n" in text:
                yield f"{label}:"
                yield from (f"  | {line}" for line in text.split("\n"))
            else:
                yield f"{label}: {text if self.full else one_line(text, _BRIEF_CHARS)}"

    def overview(self, tasks: list[Task]) -> Iterator[str]:
        yield from self._quote("Goal", self.state.spec.goal)
        yield f"Budget: {allowed(goal_caps(self.state))}"
        if parent := self.state.submit.parent:
            yield f"Made from goal {parent}"
        work = [task for task in tasks if task.role == "work"]
        if rows := [(t.id, t.skill, some(t.needs, 4), one_line(t.do, 80)) for t in work]:
            yield from ("", "Plan", *_under(table([("TASK", "SKILL", "NEEDS", "DO"), *rows])))
        yield ""

    def task(self, task: Task) -> Iterator[str]:
        what = f"review of {task.reviews}" if task.reviews else task.skill
        how = f", {task.strategy}" if task.role == "work" and task.attempts else ""
        cost = spending(task.spent, priced=task.spent.priced)
        yield f"Task {task.id} ({what}{how}): {task.status}, {cost}"
        if task.answer is not None and not task.attempts:
            yield f"  reused from goal {self.state.submit.parent}"
        if task.do and task.role != "review":
            yield from _under(self._quote("do", task.do))
        yield from _under(self._quote("check", *task.checks))
        swarms = {attempt.number for attempt in task.attempts if attempt.candidate}
        for attempt in task.attempts:
            yield from _under(self._attempt(attempt, attempt.number in swarms))
        yield from _under(self._quote("reason", task.reason) if task.reason else ())
        yield from _under(self._quote("objection", *task.objections))

    def _attempt(self, attempt: Attempt, is_swarm: bool) -> Iterator[str]:
        candidate = f", candidate {attempt.candidate + 1}" if is_swarm else ""
        yield f"Attempt {attempt.number}{candidate}: {attempt.phase}"
        for award in attempt.awards:
            yield from _under(self._award(award))
        if judged := attempt.verdict:
            yield f"  verdict: {judged.verdict} by the {judged.by}"
            for reason in judged.reasons:
                yield f"    {reason if self.full else one_line(reason, 600)}"

    def _award(self, award: Award) -> Iterator[str]:
        winner = " on ".join(filter(None, (award.specialist, award.model)))
        yield f"Award {award.award} to {winner} ({award.agent}): {award.why}"
        rows = [
            (
                "won" if bid.won else "bid",
                f"{bid.specialist}/{bid.model}",
                *(f"{value:.3f}" for value in (bid.score, *bid.terms.values())),
                "?" if bid.expected_usd is None else dollars(bid.expected_usd),
                bid.passed_over and f"passed over: {bid.passed_over}",
            )
            for bid in award.bids
        ]
        yield from _under(table([("", "bidder", "score", *TERMS, "expected", ""), *rows]))
        for step in award.steps:
            yield from _under(self._step(step))
        yield from _under(self._end(award.end.outcome) if award.end else ["still open"])

    def _step(self, step: Step) -> Iterator[str]:
        if step.spent:
            if self.full:
                tools = f", tools: {', '.join(step.tools)}" if step.tools else ""
                yield f"prompt {step.name}{tools}"
                for message in step.prompt:
                    yield from _under(self._quote(message.label, message.text))
            about = ", ".join([spending(step.spent, priced=step.spent.priced), *step.marks])
            yield from self._quote(f"model call {step.name} ({about})", step.output)
        elif step.kind == "tool":
            yield from self._quote(f"tool {step.name}", step.input)
            yield from _under(self._quote(", ".join(step.marks) or "gave", step.output))
            for passage in step.passages if self.full else ():
                yield from _under(self._quote(passage.label, passage.text))
            if step.changed:
                yield f"  changed: {some(step.changed)}"
        elif step.kind == "board":
            yield f"wrote to the board: {some(step.changed, 4)}"
        else:
            yield from self._quote("note", step.output)

    def _end(self, outcome: ends.Outcome) -> Iterator[str]:
        match outcome:
            case ends.Delivered(product=product):
                yield from self._quote("delivered", product.text)
                if product.files:
                    yield f"files: {some(list(product.files))}"
                yield from self._quote("check failed", *outcome.failures)
                if outcome.checked and not outcome.failures:
                    yield "checks passed"
            case ends.Split():
                yield f"split into {some([task.id for task in outcome.tasks])}"
            case ends.Delegating():
                yield from self._quote("delegated", *(f"{j.skill}: {j.do}" for j in outcome.jobs))
            case ends.Failed():
                yield from self._quote("failed", outcome.reason)
            case ends.Short():
                yield f"stopped for budget: the next call may take {spending(outcome.needs)}"
            case ends.Asking():
                yield from self._quote("asked", outcome.question.text)
            case ends.Deferred():
                yield from self._quote(f"put off ({outcome.why})", outcome.reason)
            case ends.Sealed():
                yield "sealed for a hand-over: the next holder continues from the last step"
