"""`gavel trace`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gavel.cli.ending import verdict
from gavel.cli.figures import allowed, dollars, duration, some, spending, table
from gavel.cli.invocation import Invocation
from gavel.cli.output import one_line
from gavel.views.awards import Award
from gavel.views.steps import Step
from gavel.views.trace import Attempt, GoalTrace, Task

_BRIEF_CHARS = 160
_MAX_TIME_ROWS = 10


async def trace(call: Invocation) -> int:
    id, only = call.args.id, call.args.task
    async with call.session(id) as session:
        story = await session.trace(id, only, prompts=call.args.full or call.output.as_json)
    if call.output.as_json:
        call.output.report(story.model_dump(mode="json"), "")
        return 0
    telling = _Telling(story, full=call.args.full)
    lines = [*(telling.overview(story.tasks) if only is None else ())]
    for task in story.tasks:
        lines += [*telling.task(task), ""]
    lines += [*_happenings(story), *_time_taken(story), verdict(story)]
    call.output.report(None, "\n".join(lines))
    return 0


def _under(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def _when(goal: GoalTrace, at: float | None) -> str:
    return f"+{max(at - goal.submitted_at, 0):.1f}s " if at else ""


def _happenings(goal: GoalTrace) -> list[str]:
    """What befell the goal as a whole: plans, pauses, take-overs and repairs."""
    told = [event for event in goal.events if event.task is None]
    lines = [f"  {_when(goal, event.at)}{one_line(event.text, 1000)}" for event in told]
    return ["Events", *lines, ""] if lines else []


def _time_taken(goal: GoalTrace) -> list[str]:
    """By what it went on, and then by model and by tool, the longest first."""
    taken: dict[str, list[float]] = {}
    for award in (a for task in goal.tasks for tried in task.attempts for a in tried.awards):
        for step in award.steps:
            if step.seconds is not None:
                name = award.model if step.kind == "model" else step.name
                taken.setdefault(f"{step.kind} {name}", []).append(step.seconds)
    longest = sorted(taken.items(), key=lambda item: -sum(item[1]))[:_MAX_TIME_ROWS]
    rows = [(name, f"{len(s):,}", duration(sum(s)), duration(max(s))) for name, s in longest]
    uses = sorted(goal.time.items(), key=lambda item: -item[1])
    whole = ", ".join(f"{use} {duration(seconds)}" for use, seconds in uses if seconds >= 0.05)
    calls = table([("", "CALLS", "TOTAL", "LONGEST"), *rows])
    return [f"Time: {whole or 'under 0.1 s'}", *_under(calls), ""] if rows else []


@dataclass
class _Telling:
    goal: GoalTrace
    full: bool

    def _quote(self, label: str, *texts: str) -> Iterator[str]:
        for text in texts:
            if self.full and "\n" in text:
                yield f"{label}:"
                yield from (f"  | {line}" for line in text.split("\n"))
            else:
                yield f"{label}: {text if self.full else one_line(text, _BRIEF_CHARS)}"

    def overview(self, tasks: list[Task]) -> Iterator[str]:
        yield from self._quote("Goal", self.goal.goal)
        yield f"Budget: {allowed(self.goal.budget)}"
        if parent := self.goal.parent:
            yield f"Made from goal {parent}"
        work = [task for task in tasks if task.role == "work"]
        if rows := [(t.id, t.skill, some(t.needs, 4), one_line(t.do, 80)) for t in work]:
            yield from ("", "Plan", *_under(table([("TASK", "SKILL", "NEEDS", "DO"), *rows])))
        yield ""

    def task(self, task: Task) -> Iterator[str]:
        what = f"review of {task.reviews}" if task.reviews else task.skill
        how = f", {task.strategy}" if task.role == "work" and task.attempts else ""
        yield f"Task {task.id} ({what}{how}): {task.status}, {spending(task.spent)}"
        if task.answer is not None and not task.attempts:
            yield f"  reused from goal {self.goal.parent}"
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
        took = f", {duration(award.ended_at - award.at)}" if award.ended_at else ""
        when = _when(self.goal, award.at)
        yield f"{when}Award {award.award} to {winner} ({award.agent}{took}): {award.why}"
        terms = dict.fromkeys(term for bid in award.bids for term in bid.terms)
        rows = [
            (
                "won" if bid.won else "bid",
                f"{bid.specialist}/{bid.model}",
                f"{bid.score:.3f}",
                *(f"{bid.terms.get(term, 0):.3f}" for term in terms),
                "?" if bid.expected_usd is None else dollars(bid.expected_usd),
                bid.passed_over and f"passed over: {bid.passed_over}",
            )
            for bid in award.bids
        ]
        yield from _under(table([("", "bidder", "score", *terms, "expected", ""), *rows]))
        for step in award.steps:
            yield from _under(self._step(step))
        for said in award.end:
            yield from _under(self._quote(said.label, said.text) if said.text else [said.label])
        if not award.outcome:
            yield "  still open"

    def _step(self, step: Step) -> Iterator[str]:
        when = _when(self.goal, step.at)
        took = "" if step.seconds is None else duration(step.seconds)
        if step.kind == "model" and step.spent:
            if self.full:
                tools = f", tools: {', '.join(step.tools)}" if step.tools else ""
                yield f"prompt {step.name}{tools}"
                for message in step.prompt:
                    yield from _under(self._quote(message.label, message.text))
            about = ", ".join(filter(None, (took, spending(step.spent), *step.marks)))
            yield from self._quote(f"{when}model call {step.name} ({about})", step.output)
        elif step.kind == "tool":
            yield from self._quote(f"{when}tool {step.name}{took and f' ({took})'}", step.input)
            yield from _under(self._quote(", ".join(step.marks) or "gave", step.output))
            for passage in step.passages if self.full else ():
                yield from _under(self._quote(passage.label, passage.text))
            if step.changed:
                yield f"  changed: {some(step.changed)}"
        elif step.kind == "board":
            yield f"wrote to the board: {some(step.changed, 4)}"
        else:
            yield from self._quote("note" if step.kind == "notice" else step.kind, step.output)
