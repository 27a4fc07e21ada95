"""A `Model` at an OpenAI-compatible endpoint, which learns what that endpoint accepts."""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

from gavel.agents.models import parsing, refusals, window
from gavel.agents.models.apis import chat, responses
from gavel.agents.models.apis.dialect import Incoming, Outgoing, Usage, first_dialect, usage_of
from gavel.agents.models.capacity import Capacity
from gavel.agents.models.connection import Connection, NoAnswerError
from gavel.agents.models.model import Prepared
from gavel.agents.models.parsing import clean, compact, object_of, objects_of, parsed
from gavel.agents.models.refusals import Refusal
from gavel.agents.models.translation import message_of, outgoing_of
from gavel.protocols.chat import FaultKind, Message, ModelFaultError, Reply, Request
from gavel.protocols.config.models import ModelConfig
from gavel.protocols.cost import FREE, Cost, Price, cost_of

_MAX_QUOTED_BYTES = 500
_MIN_WINDOW_TOKENS = 256


def quote(text: str, key: str) -> str:
    """An endpoint's words, fit to show: short, on one line, and without the key."""
    text = clean(text).replace(key, "[key]") if key else clean(text)
    return " ".join(window.excerpt(text, _MAX_QUOTED_BYTES).split()).rstrip(".")


def _estimate_tokens(size_bytes: int, most_tokens: int) -> int:
    """About twice what English text takes."""
    return min(size_bytes // 2 + 1, most_tokens)


class _Body(NamedTuple):
    outgoing: Outgoing
    data: bytes
    most_input_tokens: int


class EndpointModel:
    def __init__(self, name: str, config: ModelConfig, environ: Mapping[str, str]) -> None:
        self.name = name
        self.price: Price | None = config.price
        self._config = config
        self._dialect = first_dialect(config)
        self._capacity = Capacity(config)
        self._connection = Connection(
            config.base_url, config.api_key_env, config.timeout_seconds, environ
        )
        self._key = self._connection.key
        self._has_asked = self._drops_tools = False
        self._asking = asyncio.Lock()

    @property
    def max_output_tokens(self) -> int:
        return self._capacity.max_output_tokens

    @property
    def guided(self) -> bool:
        return self._config.guided

    @property
    def room(self) -> int:
        return self._capacity.room

    async def prepare(self, request: Request) -> Prepared:
        model, cap = self._config.model, self.max_output_tokens
        outgoing = outgoing_of(request, self._dialect, model, cap, f"{self.name}:{model}")
        api = responses if self._dialect.responses_api else chat
        data = compact(api.write(outgoing)).encode(errors="replace")
        input_tokens = min(len(data), self._config.context_tokens or len(data))
        worst = cost_of(self.price, input_tokens, outgoing.max_output_tokens)
        return Prepared(request, _Body(outgoing, data, input_tokens), worst)

    async def send(self, prepared: Prepared) -> Reply:
        body: _Body = prepared.body
        api = responses if body.outgoing.dialect.responses_api else chat
        try:
            answer = await self._connection.request(api.PATH, body.data)
        except NoAnswerError as error:
            reason = f"{quote(str(error), self._key)}."
            raise self._fault("outage", reason, None if error.sent else FREE) from None
        text = answer.body.decode("utf-8-sig", errors="replace")
        value = parsed(text)
        usage = usage_of(object_of(value))
        if refusal := refusals.refusal_in(answer.status, value, text):
            cost = FREE if 300 <= refusal.status < 500 else None
            if usage.input_tokens:
                cost = cost_of(self.price, usage.input_tokens, usage.output_tokens)
            kind, reason = self._learn_from(refusal, prepared)
            said = f"answered HTTP {answer.status}: {quote(refusal.message, self._key)}."
            wait = refusals.wait_seconds(refusal, answer.headers)
            raise self._fault(kind, f"{said} {reason}".rstrip(), cost, wait)
        if not isinstance(value, dict):
            reason = f"sent something that is not a reply: {quote(text, self._key) or 'nothing'}."
            raise self._fault("outage", f"{reason} Check base_url.", None)
        async with self._asking:
            if not self._has_asked:
                await self._ask_what_it_drops(value)
                self._has_asked = True
        return self._reply(prepared, api.read(value), usage)

    async def _ask_what_it_drops(self, reply: dict[str, Any]) -> None:
        """Ollama and llama.cpp tell only when asked. It is free, and a reply gives them away."""
        if reply.get("system_fingerprint") == "fp_ollama":
            loaded = objects_of((await self._get("../api/ps")).get("models"))
            names = (model := self._config.model.lower(), f"{model}:latest")
            own = next((entry for entry in loaded if str(entry.get("name")).lower() in names), {})
            tokens = own.get("context_length")
            if isinstance(tokens, int) and tokens >= _MIN_WINDOW_TOKENS:
                self._capacity.limit_silently(tokens)
        elif "predicted_n" in object_of(reply.get("timings")):
            template = object_of((await self._get("../props")).get("chat_template_caps"))
            self._drops_tools = template.get("supports_tools") is False

    async def _get(self, path: str) -> dict[str, Any]:
        try:
            return object_of(parsed((await self._connection.request(path)).body))
        except NoAnswerError:
            return {}

    async def close(self) -> None:
        await self._connection.close()

    def _fault(
        self, kind: FaultKind, what: str, cost: Cost | None, wait_seconds: float = 0.0
    ) -> ModelFaultError:
        address = self._config.base_url.partition("?")[0]
        return ModelFaultError(kind, f"Model {self.name} at {address} {what}", cost, wait_seconds)

    def _learn_from(self, refusal: Refusal, prepared: Prepared) -> tuple[FaultKind, str]:
        """Change whatever the refusal calls for, and say what kind it is and what happens next."""
        sent: Outgoing = prepared.body.outgoing
        if refusal.is_overflow and refusal.status != 402:
            return self._shrink(prepared, refusal.stated_window_tokens)
        if cap := refusal.lower_cap(sent.max_output_tokens):
            self._capacity.limit_output(cap)
            return "adapted", f"Gavel now caps its output at {cap} tokens."
        if step := refusals.step_down(refusal, sent, self._config):
            self._dialect = self._dialect._replace(**step.change)
            return "adapted", f"Gavel {step.notice}."
        if fix := refusals.fix_for_denial(refusal, self._config):
            return "denied", fix
        if refusal.is_rate_limit:
            return "rate_limited", ""
        if not 400 <= refusal.status < 500 or refusal.status in (408, 409, 425, 499):
            return "outage", ""
        if refusals.refuses_tools(refusal, sent):
            return "rejected", 'Set tool_mode = "json" for this model.'
        return "rejected", ""

    def _shrink(self, prepared: Prepared, stated_tokens: int | None) -> tuple[FaultKind, str]:
        sent_bytes = window.size(prepared.request.messages, prepared.request.tools)
        sent_cap = prepared.body.outgoing.max_output_tokens
        if self._capacity.shrink(sent_bytes, sent_cap, stated_tokens):
            return "overflow", "Gavel now sends less; set context_tokens to the real window."
        return "rejected", "The request cannot be made smaller: give the model a larger window."

    def _reply(self, prepared: Prepared, incoming: Incoming, usage: Usage) -> Reply:
        body: _Body = prepared.body
        cost = self._charge(body, incoming, usage)
        request, sent = prepared.request, body.outgoing
        if window_tokens := self._capacity.cut_to(request, sent.messages, len(body.data), usage):
            kind, next_step = self._shrink(prepared, window_tokens)
            reason = (
                f"read only {window_tokens} tokens of a longer prompt. Raise the server's "
                "window (Ollama: OLLAMA_CONTEXT_LENGTH or num_ctx; llama.cpp: --ctx-size)."
            )
            raise self._fault(kind, f"{reason} {next_step}", cost)
        unseen_tools = self._drops_tools and sent.tools and not incoming.calls
        if unseen_tools and self._config.tool_mode == "auto":
            self._dialect = self._dialect._replace(native_tools=False)
            reason = "has a chat template that drops tools. Gavel now offers tools in JSON mode."
            raise self._fault("adapted", reason, cost)
        if incoming.declined:
            reason = f"declined to answer: {quote(incoming.declined, self._key)}."
            raise self._fault("rejected", reason, cost)
        message = message_of(incoming, request, sent)
        if not incoming.cut_off and not message.tool_calls:
            if not message.content.strip():
                raise self._fault("outage", "sent an empty reply.", cost)
            if not self._heeds_format(prepared, incoming, message):
                reason = "ignores response_format. Gavel now puts schemas in the prompt too."
                raise self._fault("adapted", reason, cost)
        estimated = not (usage.input_tokens and usage.output_tokens)
        return Reply(message=message, cost=cost, estimated=estimated, cut_off=incoming.cut_off)

    def _charge(self, body: _Body, incoming: Incoming, usage: Usage) -> Cost:
        read = usage.input_tokens or _estimate_tokens(len(body.data), body.most_input_tokens)
        written, cap = usage.output_tokens, body.outgoing.max_output_tokens
        if not written:
            output = compact([incoming.text, incoming.calls, incoming.extra])
            output_bytes = len(output.encode(errors="replace"))
            written = cap if incoming.cut_off else _estimate_tokens(output_bytes, cap)
        return cost_of(self.price, read, written)

    def _heeds_format(self, prepared: Prepared, incoming: Incoming, message: Message) -> bool:
        """False if the model answered in prose because it never saw the schema."""
        request, sent = prepared.request, prepared.body.outgoing
        if request.answer_schema is None or request.tools or sent.dialect.schema_in_prompt:
            return True
        answer = parsed(message.content)
        is_whole = set(request.answer_schema.get("required", ())) <= object_of(answer).keys()
        is_bare = message.content == parsing.without_reasoning(incoming.text).strip()
        if answer is None or not (is_whole and is_bare):
            self._dialect = self._dialect._replace(schema_in_prompt=True)
        return answer is not None
