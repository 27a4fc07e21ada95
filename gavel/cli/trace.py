"""`gavel trace`."""

from collections.abc import Iterable, Iterator

from gavel.cli.ending import verdict
from gavel.cli.figures import allowed, dollars, some, spending, table
from gavel.cli.invocation import Invocation
from gavel.cli.output import one_line
from gavel.coordinator.deliverable import shown_status, work_tasks
from gavel.coordinator.tasks import Attempt, Task
from gavel.intake.dollar_caps import goal_caps
from gavel.protocols import award, steps
from gavel.protocols.chat import Message
from gavel.protocols.cost import NANO
from gavel.protocols.errors import InputError
from gavel.views.story import TERMS, Spell, Story, read_story
from gavel.views.trace import trace_fields

_BRIEF_CHARS = 160


async def trace(call: Invocation) -> int:
    id, only = call.args.id, call.args.task
    async with call.session(id) as session:
        story, result = await read_story(session.goals, id)
    state = story.state
    if only is not None and only not in state.tasks:
        raise InputError(f"Goal {id} has no task {only!r}. It has: {some(list(state.tasks), 20)}.")
    tasks = [
        task
        for task in state.tasks.values()
        if only in (None, task.id, task.subject.task.id if task.subject else None)
    ]
    if call.output.as_json:
        call.output.report(trace_fields(story, result, tasks), "")
        return 0
    telling = _Telling(story, full=call.args.full)
    lines = [*(telling.overview() if only is None else ())]
    for task in tasks:
        lines += [*telling.task(task), ""]
    call.output.report(None, "\n".join([*lines, *telling.happenings(), verdict(result)]))
    return 0


def _under(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


class _Telling:
    def __init__(self, story: Story, *, full: bool) -> None:
        self._story = story
        self._state = story.state
        self._full = full

    def _quote(self, label: str, text: str) -> Iterator[str]:
        if self._full and "\n" in text:
            yield f"{label}:"
            yield from (f"  | {line}" for line in text.split("\n"))
        else:
            yield f"{label}: {text if self._full else one_line(text, _BRIEF_CHARS)}"

    def overview(self) -> Iterator[str]:
        state = self._state
        yield from self._quote("Goal", state.spec.goal)
        yield f"Budget: {allowed(goal_caps(state))}"
        if state.submit.parent:
            yield f"Made from goal {state.submit.parent}"
        rows = [
            (t.id, t.skill, some([n.id for n in t.needs], 4), one_line(t.do, 80))
            for t in work_tasks(state)
        ]
        if rows:
            yield from ("", "Plan")
            yield from _under(table([("TASK", "SKILL", "NEEDS", "DO"), *rows]))
        yield ""

    def happenings(self) -> Iterator[str]:
        """What befell the goal as a whole: plans, pauses, take-overs and repairs."""
        told = [event for event in self._story.timeline if event.task is None]
        if told:
            yield "Events"
            for event in told:
                yield f"  +{event.at - told[0].at:.1f}s {one_line(event.text, 1000)}"
            yield ""

    def task(self, task: Task) -> Iterator[str]:
        state = self._state
        what = f"review of {task.subject.task.id}" if task.subject else task.skill
        how = f", {task.arm}" if task.role == "work" and task.attempts else ""
        cost = spending(task.spent, priced=state.priced)
        yield f"Task {task.id} ({what}{how}): {shown_status(state, task)}, {cost}"
        if task.kept and not task.attempts:
            yield f"  reused from goal {state.submit.parent}"
        if task.do and task.role != "review":
            yield from _under(self._quote("do", task.do))
        for check in state.checks(task):
            yield from _under(self._quote("check", str(check)))
        for attempt in task.attempts:
            yield from _under(self._attempt(attempt))
        for label, text in (("reason", task.reason), *(("objection", o) for o in task.objections)):
            yield from _under(self._quote(label, text) if text else ())

    def _attempt(self, attempt: Attempt) -> Iterator[str]:
        is_swarm = any(a.candidate for a in attempt.task.attempts if a.number == attempt.number)
        candidate = f", candidate {attempt.candidate + 1}" if is_swarm else ""
        yield f"Attempt {attempt.number}{candidate}: {attempt.phase}"
        for spell in self._story.spells.get(attempt, ()):
            yield from _under(self._spell(spell))
        if judged := attempt.judged:
            yield f"  verdict: {judged.verdict} by the {judged.by}"
            for reason in judged.reasons:
                yield f"    {reason if self._full else one_line(reason, 600)}"

    def _spell(self, spell: Spell) -> Iterator[str]:
        awarded = spell.awarded
        winner = " on ".join(filter(None, (awarded.specialist, awarded.model)))
        yield f"Award {awarded.award} to {winner} ({awarded.agent}): {spell.why}"
        rows = [
            (
                "won" if bid is spell.winning_bid else "bid",
                f"{bid.specialist}/{bid.model}",
                *(f"{getattr(bid, term):.3f}" for term in ("score", *TERMS)),
                "?" if bid.expected_nano_usd is None else dollars(bid.expected_nano_usd / NANO),
                bid.passed_over and f"passed over: {bid.passed_over}",
            )
            for bid in sorted(awarded.bids, key=lambda bid: -bid.score)
        ]
        yield from _under(table([("", "bidder", "score", *TERMS, "expected", ""), *rows]))
        for entry in spell.entries():
            yield from _under(self._step(entry, priced=awarded.priced))
        yield from _under(self._end(spell.tally.outcome) if spell.tally else ["still open"])

    def _step(self, entry: steps.Entry, *, priced: bool) -> Iterator[str]:
        match entry:
            case steps.Reserved() if self._full:
                tools = f", tools: {', '.join(entry.tools)}" if entry.tools else ""
                yield f"prompt {entry.step}{tools}"
                for message in entry.messages:
                    yield from _under(self._quote(message.role, _said(message)))
            case steps.Replied(reply=reply):
                marks = ", estimated" * reply.estimated + ", cut off" * reply.cut_off
                label = f"model call {entry.step} ({spending(reply.cost, priced=priced)}{marks})"
                yield from self._quote(label, _said(reply.message))
            case steps.Settled():
                cost = "its worst case" if entry.cost is None else spending(entry.cost)
                yield from self._quote(f"call {entry.step} ({cost})", entry.fault or "settled")
            case steps.ToolBegan():
                yield from self._quote(f"tool {entry.tool} began", entry.arguments)
            case steps.ToolEnded(result=result):
                yield from self._quote(f"tool {entry.tool}", entry.arguments)
                yield from _under(self._quote("failed" if result.failed else "gave", result.text))
                for source in result.sources if self._full else ():
                    yield from _under(self._quote(source.label, source.text))
                if entry.changes:
                    yield f"  changed: {some(list(entry.changes))}"
            case steps.Posted(delta=delta):
                yield f"wrote to the board: {some([e.key for e in delta.entries], 4)}"
            case steps.Noted():
                yield from self._quote("note", entry.text)

    def _end(self, outcome: award.Outcome) -> Iterator[str]:
        match outcome:
            case award.Delivered(product=product):
                yield from self._quote("delivered", product.text)
                if product.files:
                    yield f"files: {some(list(product.files))}"
                for failure in outcome.failures:
                    yield from self._quote("check failed", failure)
                if outcome.checked and not outcome.failures:
                    yield "checks passed"
            case award.Split():
                yield f"split into {some([task.id for task in outcome.tasks])}"
            case award.Failed():
                yield from self._quote("failed", outcome.reason)
            case award.Short():
                yield f"stopped for budget: the next call may take {spending(outcome.needs)}"
            case award.Asking():
                yield from self._quote("asked", outcome.question.text)
            case award.Deferred():
                yield from self._quote(f"put off ({outcome.why})", outcome.reason)
            case award.Sealed():
                yield "sealed for a hand-over: the next holder continues from the last step"


def _said(message: Message) -> str:
    calls = (f"calls {call.name}({call.arguments})" for call in message.tool_calls)
    return "\n".join(filter(None, (message.content, *calls)))
