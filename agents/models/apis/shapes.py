"""The shapes that every wire format translates from and to."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any, NamedTuple, Protocol

from gavel.agents.models.apis.dialect import Dialect
from gavel.agents.models.parsing import TextCall, clean, clean_json, compact, object_of, parsed
from gavel.protocols.chat import Message, Picture, ToolCall, ToolSchema
from gavel.protocols.config.models import Effort

Json = dict[str, Any]

EMPTY = "(empty)"
"""Several providers refuse empty text."""
SKIP_SIGNATURE = "skip_thought_signature_validator"
"""What Gemini takes in place of a signature, on a call that it did not write."""
THINKING_TOKENS = {"none": 0, "minimal": 1024, "low": 2048, "medium": 8192}
MOST_THINKING_TOKENS = 24_576
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


class Outgoing(NamedTuple):
    """A request as it will be sent, after JSON mode has had its say."""

    model: str
    dialect: Dialect
    messages: tuple[Message, ...]
    tools: tuple[ToolSchema, ...]
    schema: Json | None
    max_output_tokens: int
    temperature: float | None
    effort: Effort | None
    goes_on: bool
    """Whether a longer request may follow that starts with this one."""
    author: str
    """Provider fields go back only if their `extra_for` is this."""
    is_strict: bool = False
    """Whether `schema` keeps the rules of OpenAI's strict mode."""

    def extra_of(self, message: Message) -> Json:
        """Nothing if redaction has changed them, since their signatures would no longer hold."""
        if not (self.dialect.provider_fields and message.extra_for == self.author):
            return {}
        extra = object_of(parsed(message.extra))
        seal = extra.pop("seal", None)
        return extra if seal is None or seal == digest(extra) else {}

    @property
    def pictures(self) -> list[Picture]:
        return [picture for message in self.messages for picture in message.pictures]

    @property
    def system(self) -> str:
        return "\n\n".join(clean(m.content) for m in self.messages if m.role == "system").strip()

    @property
    def thinking_tokens(self) -> int:
        """The effort as a budget, which leaves a quarter of the cap for the answer."""
        wanted = THINKING_TOKENS.get(self.effort or "none", MOST_THINKING_TOKENS)
        return min(wanted, self.max_output_tokens * 3 // 4)

    @property
    def cache_key(self) -> str:
        """The same for all the requests that can share a cached start."""
        task = next((m.content for m in self.messages if m.role == "user"), "")
        return digest([self.system, task if self.goes_on else ""])

    def pasts(self) -> Iterator[str]:
        """For each message, and last for the reply, a digest of all that precedes it."""
        past = digest([self.system, [tool.model_dump() for tool in self.tools]])
        yield past
        for m in self.messages:
            calls = [dict(call) for call in m.tool_calls]
            shown = [picture.base64 for picture in m.pictures]
            past = digest([past, m.role, m.content, calls, m.tool_call_id, m.extra, *shown])
            yield past


class Usage(NamedTuple):
    """Zero means that the endpoint did not say."""

    input_tokens: int = 0
    """All of them, with those that were read from a cache or written to it."""
    output_tokens: int = 0
    """With the reasoning."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    """A part of `cache_write_tokens`."""
    billed_usd: float | None = None
    service_tier: str = ""


class Incoming(NamedTuple):
    text: str
    calls: list[TextCall]
    extra: Json
    usage: Usage
    cut_off: bool = False
    declined: str = ""
    """Why the model or a content filter would not answer, if so."""
    slip: str = ""


class Stream(ABC):
    """Folds events into the shape of a whole reply."""

    def __init__(self) -> None:
        self.outputs = 0
        """How many events have brought output of any kind, reasoning included."""
        self.is_writing = False
        """Whether more is due at once. If not, the model may be thinking in silence."""
        self.is_complete = False

    @abstractmethod
    def add(self, event: Json) -> str:
        """Take an event in, and return the words that it adds to the answer."""

    @abstractmethod
    def whole(self) -> Json:
        """The reply so far. It has usage only if that is final."""


class Api(Protocol):
    """What each format's module has."""

    def headers(self, key: str) -> dict[str, str]: ...
    def path(self, outgoing: Outgoing) -> str: ...
    def write(self, outgoing: Outgoing) -> Json: ...
    def read(self, body: Json) -> Incoming: ...
    def stream(self) -> Stream: ...


def digest(value: object) -> str:
    return blake2b(compact(value).encode(errors="surrogatepass"), digest_size=8).hexdigest()


def sealed(extra: Json) -> str:
    return clean(compact({**extra, "seal": digest(extra)}))


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def function_of(call: ToolCall) -> dict[str, str]:
    """A past call in a form that servers accept, however badly the model wrote it."""
    is_object = isinstance(parsed(call.arguments), dict)
    return {
        "name": _NOT_IN_A_NAME.sub("_", call.name)[:64] or "unnamed",
        "arguments": clean_json(call.arguments) if is_object else "{}",
    }


def text_in(fields: Json, name: str) -> str:
    value = fields.get(name)
    return value if isinstance(value, str) else ""


def count(fields: Json, name: str) -> int:
    value = fields.get(name)
    if isinstance(value, str) and value.isdecimal() and len(value) < 10:
        return int(value)
    return int(value) if isinstance(value, int | float) and 0 < value < 1e9 else 0


def extend(fields: Json, name: str, piece: str) -> None:
    """Python appends in place to a string that nothing else refers to, so it is taken out first."""
    text = fields.pop(name, "")
    if not isinstance(text, str):
        text = ""
    text += piece
    fields[name] = text
