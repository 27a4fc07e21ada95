"""A model that gives the replies that it was handed, in order."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from gavel.agents.models.model import Prepared
from gavel.protocols.chat import Message, ModelFaultError, Reply, Request, ToolCall
from gavel.protocols.cost import FREE, Price
from gavel.protocols.errors import InputError


class Call:
    """A scripted reply that calls a tool: `Call("send_invoice", euros=5)`."""

    def __init__(self, tool: str, /, **arguments: Any) -> None:
        if not isinstance(tool, str):
            raise InputError('Call takes the name of a tool, as in Call("send_invoice", euros=5).')
        self.tool = tool
        self.arguments = arguments


Scripted = str | Call | dict[str, Any] | BaseModel


class ScriptedModel:
    name = "scripted"
    price: Price | None = None
    max_output_tokens = 4096
    guided = False
    room = 1_000_000

    def __init__(self, replies: Sequence[Scripted]) -> None:
        if not isinstance(replies, list | tuple):
            raise InputError("replies must be a list; put it in square brackets.")
        self._replies = deque(replies)
        self.requests: list[Request] = []
        self.calls: list[tuple[str, Call]] = []
        """Those given so far, with their ids."""
        self.ran_out = False

    async def prepare(self, request: Request) -> Prepared:
        return Prepared(request, None, FREE)

    async def send(self, prepared: Prepared) -> Reply:
        self.requests.append(prepared.request)
        if not self._replies:
            self.ran_out = True
            raise ModelFaultError("rejected", "The script has run out.", FREE)
        return Reply(message=self._message(self._replies.popleft()), cost=FREE)

    def _message(self, reply: Scripted) -> Message:
        if not isinstance(reply, Call):
            text = reply if isinstance(reply, str) else to_json(reply).decode()
            return Message(role="assistant", content=text)
        id = f"call{len(self.calls)}"
        self.calls.append((id, reply))
        call = ToolCall(id=id, name=reply.tool, arguments=to_json(reply.arguments).decode())
        return Message(role="assistant", tool_calls=(call,))
