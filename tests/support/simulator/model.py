"""A model that follows the script in a task's text, bills by its own count, and fails.

A script is a label and then words. The name of a tool, `note`, `split`, `replan`, `ask` or
`quit` is a call; `vary` sends something else in each attempt. `flaky` fails its check once and
`doomed` always, `stuck` fails with no check at all, and the critic rejects `weak` once.
"""

import asyncio
import json
import re
from contextvars import ContextVar
from typing import get_args

from gavel.agents.models.model import Prepared
from gavel.protocols.chat import FaultKind, Message, ModelFaultError, Reply, ToolCall
from gavel.protocols.cost import FREE, Price, cost_of
from support.simulator.loop import PROCESS

AWARD = ContextVar("award")
PRICES = {"small": Price(1, 4), "large": Price(5, 20)}
GOOD = "RIGHT"
_FAULTS = (*get_args(FaultKind), "nonsense", "cut")


class Model:
    guided = False

    def __init__(self, world, name, max_output_tokens=200, room=100_000):
        self.max_output_tokens, self.room = max_output_tokens, room
        self.most_output_tokens = max_output_tokens * (2 if name == "large" else 1)
        self._world = world
        self.name, self.price = name, PRICES[name]

    async def prepare(self, request):
        size_bytes = 100 * len(request.tools) + sum(len(m.content) + 30 for m in request.messages)
        return Prepared(request, size_bytes, cost_of(self.price, size_bytes, self._cap(request)))

    def _cap(self, request):
        return min(request.max_output_tokens or self.max_output_tokens, self.most_output_tokens)

    async def send(self, prepared, on_text):
        world, award, request = self._world, AWARD.get(), prepared.request
        PROCESS.get().must_live()
        fault = world.random.choice(_FAULTS) if world.strikes("model_fault") else None
        if fault:
            world.note(f"model {fault}", f"{award.goal} {award.id}")
        if fault in ("rejected", "nonsense", "cut", "unusable"):
            world.referee.goals[award.goal].spoilt += 1
        calls = [sum(message.role == "assistant" for message in request.messages)]
        if award.brief.skill == "read":
            # Each page is paid for once, however they are grouped, unless the reply is cut off.
            calls = re.findall(r"page-\d", request.messages[-1].content) * (fault != "cut")
        elif award.brief.skill == "juggle":
            calls = [request.messages[-1].content.split()[0]]
        elif claims := _claims(request):
            calls = [f"claim {text}" for text in claims] * (fault != "cut")
        # Often the very worst case, so that no slack hides an overspend.
        share = min(world.random.uniform(0.3, 1.5), 1.0)
        cost = cost_of(self.price, int(prepared.body * share), int(self._cap(request) * share))
        if fault in ("adapted", "rate_limited", "unreachable", "denied", "rejected"):
            cost = FREE
        world.referee.model_called(award, request, calls, cost, fault == "cut")
        await asyncio.sleep(world.work_seconds())
        await world.model_gate.wait()
        if fault in ("nonsense", "cut"):
            said = Message(role="assistant", content="{")
            return Reply(message=said, cost=cost, cut_off=fault == "cut")
        if fault:
            known = None if fault == "outage" else cost
            raise ModelFaultError(fault, f"{self.name}: {fault}", known, world.random.random())
        return Reply(message=self._say(award, request), cost=cost)

    def _say(self, award, request):
        brief = award.brief
        if brief.role == "plan":
            tasks = _next_plan(brief) if brief.do else self._world.plans[award.goal]
            return Message(role="assistant", content=json.dumps({"tasks": tasks}))
        if claims := _claims(request):
            rulings = [{"claim": n + 1, "verdict": "no_fact"} for n in range(len(claims))]
            return Message(role="assistant", content=json.dumps({"rulings": rulings}))
        is_row = brief.row and not brief.row.is_job
        script = self._world.rows[award.goal][brief.row.number - 1] if is_row else brief.do
        if brief.role == "review":
            approved = "weak" not in script or not brief.task.endswith("#1")
            return Message(role="assistant", content=json.dumps({"approved": approved}))
        label, *words = script.split()
        made = sum(message.role == "tool" for message in request.messages)
        calls = [call for n, word in enumerate(words) if (call := _call(brief, label, n, word))]
        if "stuck" in words:
            calls += [("no_such_tool", {})] * 3
        if made < len(calls) and request.tools:
            name, arguments = calls[made]
            call = ToolCall(id=f"{request.step}-0", name=name, arguments=json.dumps(arguments))
            return Message(role="assistant", tool_calls=(call,))
        wrong = "doomed" in words or ("flaky" in words and brief.attempt == 1)
        return Message(role="assistant", content=f"{label} is {'wrong' if wrong else GOOD}.")


def _claims(request):
    """Those that it is asked to judge."""
    return re.findall(r"(?m)^Claim \d+, .*?: (.*)", request.messages[-1].content)


def _call(brief, label, place, word):
    match word:
        case "look" | "save" | "share" | "send" | "pay" | "explode":
            return word, {"what": f"{label}-{place}"}
        case "ask" if brief.ask:
            return "ask_user", {"question": f"{label}-{place}?"}
        case "quit":
            return "give_up", {"reason": "It cannot be done."}
        case "vary":
            return "send", {"what": f"{label}-{place}-{brief.attempt}"}
        case "note" if brief.has_siblings:
            return "post_note", {"text": f"<{label}>", "topic": "news" * (place % 2)}
        case "replan" if brief.may_replan:
            return "change_plan", {"reason": "the ground has shifted"}
        case "split" if brief.may_split:
            parts = [{"id": p, "skill": brief.skill, "do": f"{label}{p} note"} for p in "xy"]
            return "split_task", {"tasks": parts}
    return None


def _next_plan(brief):
    """Tries a failed task's script again, side effects and all."""
    failed = re.findall(r"^- \S+ \((\w+): ([^)]*)\) failed", brief.do, re.MULTILINE)
    skill, do = failed[-1] if failed else ("think", f"{brief.task[1:]} look")
    return [{"id": "again", "skill": skill, "do": do}]
