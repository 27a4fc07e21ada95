"""What the tools tell of a goal: how it stands, what to do next, and the parts of its result."""

from collections import Counter
from collections.abc import Iterable, Mapping

from mcp import types
from pydantic import BaseModel, JsonValue
from pydantic_core import to_jsonable_python

from gavel.mcp.arguments import MAX_WAIT_SECONDS, Part
from gavel.mcp.consent import how_to_approve
from gavel.mcp.host import Command, Host
from gavel.mcp.paging import Page, as_json, page_of
from gavel.protocols.product import Claim
from gavel.views.claims import Report, summary
from gavel.views.goals import Goal
from gavel.views.items import Item
from gavel.views.progress import Progress
from gavel.views.result import ENDED, Documents

_ROOM: dict[Part, int] = {"answer": 12_000, "output": 12_000, "claims": 5_000}
_OTHER_ROOM = 2_500
_URGENCY = {"unsupported": 0, "unjudged": 1, "supported": 2}
_MAX_DOING, _DOING_CHARS = 3, 100


class Reply:
    """One JSON object. What is empty is left out, unless it was asked for."""

    def __init__(self, **fields: JsonValue) -> None:
        self.fields: dict[str, JsonValue] = {n: v for n, v in fields.items() if v not in (None, {})}
        self.attached: list[types.ContentBlock] = []
        self._more: list[JsonValue] = []

    def add(self, name: str, page: Page, tool: str, **arguments: JsonValue) -> None:
        """The `tool` and its `arguments` get the rest, from an offset."""
        self.fields[name] = page.shown
        if page.next is not None:
            call = f"{tool} {as_json(arguments | {'offset': page.next})}"
            self._more.append(f"{name}: {page.extent}. For the rest: {call}")

    def add_beginnings(self, id: str, parts: Mapping[Part, JsonValue]) -> None:
        for name, value in parts.items():
            if value not in (None, "", [], {}) or (name == "output" and value is not None):
                page = page_of(value, room=_ROOM.get(name, _OTHER_ROOM))
                self.add(name, page, "goal_result", id=id, part=name)

    def result(self) -> types.CallToolResult:
        fields = self.fields | ({"more": self._more} if self._more else {})
        # Some clients show a model only the text, and some only the structured content.
        content = [types.TextContent(text=as_json(fields)), *self.attached]
        return types.CallToolResult(content=content, structured_content=fields)


def standing(goal: Goal, command: Command) -> Reply:
    reply = Reply(
        id=goal.id,
        # A goal that has just been resumed must not end a caller's polling.
        status="running" if goal.is_due else goal.status,
        reason=None if goal.is_due and goal.pending else goal.reason,
        tasks=None if goal.rows else dict(Counter(task.status for task in goal.tasks)),
        rows=goal.rows.model_dump(exclude_none=True) if goal.rows else None,
        spent_usd=goal.spent_usd,
        tokens=goal.tokens,
        seconds=round(goal.seconds),
        budget=goal.budget.model_dump(exclude={"unpriced"}, exclude_none=True),
        next=_next_step(goal, command),
    )
    reply.add_beginnings(goal.id, {"questions": entries(goal.questions)})
    return reply


def _next_step(goal: Goal, command: Command) -> str:
    if goal.status in ENDED:
        return "Call goal_result for the result."
    if goal.questions and "answer" not in goal.pending:
        first = goal.questions[0]
        if first.kind == "ask":
            return "Call answer_question with `answer`. Unless you know it, ask the user first."
        if first.approvers:
            return f"It waits for {' or '.join(first.approvers)} to answer. Tell the user."
        return (
            "Show the user the question. answer_question denies it, or with approve: true has "
            f"this client ask the user. Or {how_to_approve(goal.id, first.id, command)}"
        )
    if goal.is_due:
        return f"It goes on. Call goal_status with wait: {MAX_WAIT_SECONDS} until it has ended."
    return (
        "Tell the user the reason. To go on, call answer_question with a larger `budget`, or with "
        "approve: true if the cause is mended. The user is asked. goal_result has the work so far."
    )


def parts_of(goal: Goal) -> dict[Part, JsonValue]:
    return {
        "answer": goal.answer,
        "output": goal.output,
        "files": list(goal.files),
        "deleted": list(goal.deleted),
        "checks": [f"{check.command}: {check.summary}" for check in goal.checks],
        "claims": claims_of(goal.claims),
        "sources": entries(goal.sources, "passage"),
        "questions": entries(goal.questions),
        "effects": entries(goal.effects, "at"),
        "skipped": skipped_of(goal.documents),
        "warnings": list(goal.warnings),
    }


def about_files(goal: Goal, host: Host) -> dict[str, JsonValue]:
    """The next step for a goal that has ended, if it leaves one."""
    if goal.in_repository and (goal.files or goal.deleted):
        apply = host.command(f"apply {goal.id}")
        said = f'goal_result with part: "diff" gives the patch, and `{apply}` applies it.'
        return {"next": f"The repository itself is unchanged. {said}"}
    if goal.files:
        return {"next": f"goal_result with `file` reads a file. {how_to_save(goal.id, host)}"}
    return {}


def how_to_save(id: str, host: Host) -> str:
    if host.shared is None:
        return f"The user saves the files with `{host.command(f'result {id}')}`."
    return "goal_result with `out` saves the files in a folder."


def report(found: Report, offset: int) -> Reply:
    """Of a check that began on this machine. It has an id only if a judge was asked."""
    reply = Reply(id=found.id, status=found.status, verdicts=summary(found.claims))
    if found.status == "running":
        reply.fields["next"] = "The judge goes on. Call goal_result for the final verdicts."
    claims = page_of(claims_of(found.claims), offset)
    if found.id and found.status == "done":
        reply.add("claims", claims, "goal_result", id=found.id, part="claims")
    else:
        reply.add("claims", claims, "check_document again, adding", judge=False)
    others: dict[str, JsonValue] = {"skipped": skipped_of(found.documents)}
    others["warnings"] = list(found.warnings)
    reply.fields |= {name: value for name, value in others.items() if value}
    return reply


def claims_of(claims: Iterable[Claim]) -> list[JsonValue]:
    return entries(sorted(claims, key=lambda claim: _URGENCY[claim.verdict]))


def skipped_of(documents: Documents) -> list[JsonValue]:
    return [f"{name}: {why}" for name, why in (documents.skipped | documents.unreadable).items()]


def items_of(items: Iterable[Item]) -> list[JsonValue]:
    """Without each row's input, which the caller gave."""
    extras = ("reason", "files", "warnings")
    return [
        {name: fields[name] for name in ("key", "status", "output")}
        | {name: fields[name] for name in extras if fields[name]}
        for fields in map(to_jsonable_python, items)
    ]


def entries(models: Iterable[BaseModel], *without: str) -> list[JsonValue]:
    dumped = (entry.model_dump(mode="json", exclude={*without}) for entry in models)
    return [{k: v for k, v in fields.items() if v not in (None, "", [])} for fields in dumped]


def progress_line(id: str, progress: Progress) -> str:
    """With the id, which a caller that gives up waiting would not learn otherwise."""
    done, total = progress.counts.get("done", 0), sum(progress.counts.values())
    unit = "rows" if progress.rows else "tasks"
    said = [f"Goal {id}: {done} of {total} {unit} done" if total else f"Goal {id}: planning"]
    if progress.spent.usd is not None:
        said.append(f"${progress.spent.usd:.4f} spent")
    busy = [task for task in progress.tasks if task.text and task.status == "running"]
    said += [f"{task.id}: {task.text[:_DOING_CHARS]}" for task in busy[:_MAX_DOING]]
    return "; ".join(said)
