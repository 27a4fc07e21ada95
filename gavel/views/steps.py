"""A step log as a reader wants it: one item for each model call, tool call and notice."""

from collections.abc import Iterable
from typing import Literal

from gavel.protocols import steps
from gavel.protocols.cost import Cost
from gavel.views.shape import Shape

_SHOWN_CHARS = 20_000


class Step(Shape):
    kind: Literal["model", "tool", "notice"]
    name: str = ""
    """The tool's."""
    input: str = ""
    """What is new in the prompt, or the tool's arguments. Long texts lose their middle."""
    output: str = ""
    failed: bool = False
    open: bool = False
    """It began, and no end is recorded."""
    spent_usd: float | None = None
    tokens: int = 0


def steps_of(log: Iterable[steps.Entry], *, priced: bool) -> list[Step]:
    shown: list[Step] = []
    begun: dict[tuple[str, str], Step] = {}

    def charge(step: Step, cost: Cost) -> None:
        step.spent_usd, step.tokens = cost.usd if priced else None, cost.tokens

    for entry in log:
        match entry:
            case steps.Reserved():
                prompt = "\n\n".join(f"{m.role}: {m.content}" for m in entry.messages if m.content)
                step = begun["model", entry.step] = Step(
                    kind="model", input=_cut(prompt), open=True
                )
                charge(step, entry.worst)
                shown.append(step)
            case steps.Replied(reply=reply):
                step = begun.pop(("model", entry.step))
                calls = [f"{call.name}({call.arguments})" for call in reply.message.tool_calls]
                step.output = _cut("\n".join(filter(None, (reply.message.content, *calls))))
                step.open = False
                charge(step, reply.cost)
            case steps.Settled():
                step = begun.pop(("model", entry.step))
                step.output, step.failed, step.open = entry.fault, bool(entry.fault), False
                if entry.cost is not None:
                    charge(step, entry.cost)
            case steps.ToolBegan() | steps.ToolEnded():
                new = Step(kind="tool", name=entry.tool, input=_cut(entry.arguments), open=True)
                if (step := begun.setdefault(("tool", entry.step), new)) is new:
                    shown.append(step)
                if isinstance(entry, steps.ToolEnded):
                    result = entry.result
                    passages = [f"{source.label}: {source.text}" for source in result.sources]
                    step.output = _cut("\n\n".join(filter(None, (result.text, *passages))))
                    step.failed, step.open = result.failed, False
            case steps.Noted():
                shown.append(Step(kind="notice", output=entry.text))
    return shown


def _cut(text: str) -> str:
    if len(text) <= _SHOWN_CHARS:
        return text
    half = _SHOWN_CHARS // 2
    return f"{text[:half]}\n[{len(text) - _SHOWN_CHARS:,} characters left out]\n{text[-half:]}"
