"""What the drill's tasks do, and what was seen of them from outside Gavel."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

STEPS = ("model", "look", "model", "store", "model", "send", "model")
"""Every task takes these steps: a `read`, an `idempotent` and a `once` tool, and an answer."""
STORE, SEND = STEPS.index("store"), STEPS.index("send")
NEEDS = {"a": (), "b": (), "c": ("a", "b")}
ROUTINE_TASK, JOB = "b", "b.drill1"
"""A routine takes its steps side by side, and meanwhile delegates a job."""
TASKS = (*NEEDS, JOB)
FINAL_TASK = "c"
URL_VARIABLE = "GAVEL_CHAOS_URL"

_RECEIPT = re.compile(r"receipt (\d+)")


class PaidRequest(NamedTuple):
    """One request that reached the endpoint. Its place in the ledger is its receipt."""

    goal: str
    task: str
    step: int
    tokens: int = 0
    key: str = ""
    """A tool's idempotency key."""
    nano_usd: int = 0
    broke_off: bool = False
    """Its stream ended early. It is billed in full, though Gavel was never told the usage."""


Unit = Literal["tokens", "nano_usd"]


class Grant(NamedTuple):
    """A goal's total budget, from a place in the ledger on."""

    first_call: int
    total: int
    unit: Unit = "tokens"


class Strike(NamedTuple):
    kind: str
    victim: str
    at: float


@dataclass
class Ledger:
    calls: list[PaidRequest] = field(default_factory=list)
    grants: dict[str, list[Grant]] = field(default_factory=lambda: defaultdict(list))
    """Its keys are the goals that were submitted."""
    strikes: list[Strike] = field(default_factory=list)
    boards_damaged: int = 0

    def enter(self, call: PaidRequest) -> str:
        """Returns the words by which the call's answer can be found in a step log."""
        self.calls.append(call)
        return f"receipt {len(self.calls) - 1}"

    def grant(self, goal: str, total: int, unit: Unit) -> None:
        self.grants[goal].append(Grant(len(self.calls), total, unit))

    def was_sent(self, goal: str, task: str) -> bool:
        return any(call[:3] == (goal, task, SEND) for call in self.calls)


def receipt_in(text: str) -> int:
    """-1 if it holds none."""
    found = _RECEIPT.search(text)
    return int(found[1]) if found else -1


def file_of(task: str) -> str:
    return f"{task}.txt"
