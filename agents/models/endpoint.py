"""A `Model` at an endpoint, which learns what that endpoint accepts."""

import asyncio
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from gavel.agents.models import parsing, refusals, window
from gavel.agents.models.apis.anthropic import HIDDEN_PROMPT_TOKENS
from gavel.agents.models.apis.dialect import first_dialect, most_picture_tokens
from gavel.agents.models.apis.formats import APIS
from gavel.agents.models.apis.shapes import Incoming, Json, Outgoing, Usage
from gavel.agents.models.capacity import Capacity
from gavel.agents.models.connection import Connection, NoAnswerError
from gavel.agents.models.live import LiveWords
from gavel.agents.models.model import Prepared
from gavel.agents.models.parsing import compact, object_of, objects_of, parsed
from gavel.agents.models.prices import Tariff
from gavel.agents.models.receiving import Received, Receiver
from gavel.agents.models.refusals import Refusal, quote
from gavel.agents.models.translation import message_of, outgoing_of, shows_schema
from gavel.protocols.chat import FaultKind, Message, ModelFaultError, Reply, Request
from gavel.protocols.config.models import ModelConfig
from gavel.protocols.cost import FREE, Cost, Price

_MIN_WINDOW_TOKENS = 256
_ASKING_SECONDS = 30.0


def _estimate_tokens(size_bytes: int, most_tokens: int) -> int:
    """About twice what English text takes."""
    return min(size_bytes // 2 + 1, most_tokens)


class _Body(NamedTuple):
    outgoing: Outgoing
    data: bytes
    most_input_tokens: int
    at: datetime


class EndpointModel:
    def __init__(self, name: str, config: ModelConfig, environ: Mapping[str, str]) -> None:
        self.name = name
        self._config = config
        self._dialect = first_dialect(config)
        self._capacity = Capacity(config)
        headers = APIS[self._dialect.api].headers
        self._connection = Connection(config.base_url, config.api_key_env, environ, headers)
        self._key = self._connection.key
        self._has_asked = self._drops_tools = self._starts_in_thought = False
        self._asking = asyncio.Lock()

    @cached_property
    def _tariff(self) -> Tariff:
        return Tariff(self._config)

    @cached_property
    def price(self) -> Price | None:
        return self._tariff.price

    @property
    def max_output_tokens(self) -> int:
        return self._capacity.max_output_tokens

    @property
    def most_output_tokens(self) -> int:
        return self._capacity.most_output_tokens

    @property
    def guided(self) -> bool:
        return self._config.guided

    @property
    def sees(self) -> bool:
        return self._dialect.sees

    @property
    def room(self) -> int:
        return self._capacity.room

    async def prepare(self, request: Request) -> Prepared:
        config, dialect, now = self._config, self._dialect, datetime.now(UTC)
        cap = self._capacity.cap_for(request)
        outgoing = outgoing_of(request, dialect, config, cap, f"{self.name}:{config.model}")
        data = compact(APIS[dialect.api].write(outgoing)).encode(errors="replace")
        input_tokens = len(data) + sum(
            most_picture_tokens(config.model) - len(picture.base64) for picture in outgoing.pictures
        )
        is_claude = dialect.api == "anthropic" or dialect.caching == "marks"
        if is_claude and (outgoing.tools or outgoing.schema):
            input_tokens += HIDDEN_PROMPT_TOKENS
        input_tokens = min(input_tokens, config.context_tokens or input_tokens)
        worst = self._tariff.worst(input_tokens, cap, now)
        return Prepared(request, _Body(outgoing, data, input_tokens, now), worst)

    async def send(
        self, prepared: Prepared, on_text: Callable[[str], None] = lambda _: None
    ) -> Reply:
        request, sent = prepared.request, prepared.body.outgoing
        is_json = request.answer_schema is not None or (request.tools and not sent.tools)
        live = LiveWords(
            (lambda _: None) if is_json else on_text,
            may_call=bool(request.tools),
            starts_in_thought=self._starts_in_thought,
        )
        receiver = Receiver(sent, self._config.timeout_seconds, live.add)
        try:
            received = await receiver.receive(self._connection, prepared.body.data)
        except NoAnswerError as error:
            reason = f"{quote(str(error), self._key)}."
            raise self._fault(error.kind, reason, None if error.sent else FREE) from None
        incoming = self._read(prepared, received)
        if not self._has_asked:
            async with self._asking:
                if not self._has_asked:
                    await self._ask_what_it_drops(object_of(received.value))
                    self._has_asked = True
        reply = self._reply(prepared, incoming)
        self._starts_in_thought = parsing.closes_unopened_thought(incoming.text)
        live.end(reply.message.content)
        return reply

    def _read(self, prepared: Prepared, received: Received) -> Incoming:
        """Raises the fault, if this is no reply."""
        body: _Body = prepared.body
        answer, value = received.answer, received.value
        text = answer.body.decode("utf-8-sig", errors="replace")
        incoming = APIS[body.outgoing.dialect.api].read(object_of(value))
        usage = incoming.usage
        refusal = refusals.refusal_in(answer.status, value, text)
        if refusal and refusal.is_slip:
            wrote = quote(refusal.generation, self._key)
            slip = quote(refusal.message, self._key) + (f". You wrote: {wrote}" if wrote else "")
            return incoming._replace(
                slip=slip, extra={**incoming.extra, "wrote": refusal.generation}
            )
        if refusal:
            kind, reason = self._learn_from(refusal, prepared, received)
            is_explicit = refusal.is_explicit or (refusal.status == 200 and kind != "unusable")
            cost = FREE if is_explicit and not received.has_output else None
            cost = self._tariff.settle(usage, body.at) if usage.input_tokens else cost
            how = "sent an error" if received.is_stream else f"answered HTTP {answer.status}"
            said = f"{how}: {quote(refusal.message, self._key)}. {reason}".rstrip()
            raise self._fault(kind, said, cost, refusals.wait_seconds(refusal, answer.headers))
        if received.broke:
            if received.says_done and received.has_output and not self._has_asked:
                # This server may never name a finish reason, which only a whole reply can lack.
                self._dialect = self._dialect._replace(stream=False)
            cost = self._tariff.settle(usage, body.at) if usage.input_tokens else None
            raise self._fault("outage", f"{received.broke}.", cost)
        if not isinstance(value, dict):
            reason = f"sent something that is not a reply: {quote(text, self._key) or 'nothing'}."
            raise self._fault("unusable", f"{reason} Check base_url.", None)
        return incoming._replace(slip=quote(incoming.slip, self._key))

    async def _ask_what_it_drops(self, reply: Json) -> None:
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

    async def _get(self, path: str) -> Json:
        try:
            return object_of(parsed((await self._connection.request(path, _ASKING_SECONDS)).body))
        except NoAnswerError:
            return {}

    async def close(self) -> None:
        await self._connection.close()

    def _fault(
        self, kind: FaultKind, what: str, cost: Cost | None, wait_seconds: float = 0.0
    ) -> ModelFaultError:
        address = self._config.base_url.partition("?")[0]
        return ModelFaultError(kind, f"Model {self.name} at {address} {what}", cost, wait_seconds)

    def _learn_from(
        self, refusal: Refusal, prepared: Prepared, received: Received
    ) -> tuple[FaultKind, str]:
        """Change whatever the refusal calls for, and say what kind it is and what happens next."""
        sent: Outgoing = prepared.body.outgoing
        config, status = self._config, refusal.status
        if refusal.is_about_content:
            return "rejected", ""
        if refusal.is_overflow and status != 402:
            return self._shrink(prepared, refusal.stated_window_tokens)
        if cap := refusal.lower_cap(sent.max_output_tokens):
            self._capacity.limit_output(cap)
            return "adapted", f"Gavel now caps its output at {cap} tokens."
        step = refusals.step_down(refusal, sent, config, in_stream=received.is_stream)
        if step and not received.has_output:
            self._dialect = self._dialect._replace(**step.change)
            return "adapted", f"Gavel {step.notice}."
        if fix := refusals.fix_for_effort(refusal, sent) or refusals.fix_for_denial(
            refusal, config
        ):
            return "denied", fix
        if status == 429:
            return "rate_limited", ""
        if status < 300 and not received.has_output:
            return "unusable", ""
        if not 400 <= status < 500 or status in (408, 409, 425, 498, 499):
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

    def _reply(self, prepared: Prepared, incoming: Incoming) -> Reply:
        body: _Body = prepared.body
        request, sent, usage = prepared.request, body.outgoing, incoming.usage
        counted = _with_estimates(body, incoming)
        cost = self._tariff.settle(counted, body.at)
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
        if not (incoming.cut_off or incoming.slip or message.tool_calls):
            if not message.content.strip():
                raise self._fault("unusable", "sent an empty reply.", cost)
            if not self._heeds_format(prepared, incoming, message):
                reason = "ignores response_format. Gavel now puts schemas in the prompt too."
                raise self._fault("adapted", reason, cost)
        return Reply(
            message=message,
            cost=cost,
            estimated=counted != usage,
            cut_off=incoming.cut_off,
            output_cap=sent.max_output_tokens,
            slip=incoming.slip,
            output_tokens=counted.output_tokens,
            cached_tokens=min(usage.cached_tokens, counted.input_tokens),
        )

    def _heeds_format(self, prepared: Prepared, incoming: Incoming, message: Message) -> bool:
        """False if the model answered in prose because it never saw the schema."""
        request, sent = prepared.request, prepared.body.outgoing
        is_in_prompt = request.tools or sent.schema is None or sent.dialect.schema_in_prompt
        if request.answer_schema is None or is_in_prompt or shows_schema(request):
            return True
        answer = parsed(message.content)
        is_whole = set(request.answer_schema.get("required", ())) <= object_of(answer).keys()
        is_bare = message.content == parsing.without_reasoning(incoming.text).strip()
        if answer is None or not (is_whole and is_bare):
            self._dialect = self._dialect._replace(schema_in_prompt=True)
        return answer is not None


def _with_estimates(body: _Body, incoming: Incoming) -> Usage:
    """The usage, with a cautious estimate for each count that the endpoint left out."""
    usage, cap = incoming.usage, body.outgoing.max_output_tokens
    has_output = incoming.text or incoming.calls or incoming.extra or incoming.slip
    if not has_output and (incoming.declined or usage.input_tokens):
        return usage
    read = usage.input_tokens or _estimate_tokens(len(body.data), body.most_input_tokens)
    written = usage.output_tokens
    if not written:
        output = compact([incoming.text, incoming.calls, incoming.extra])
        output_bytes = len(output.encode(errors="replace"))
        written = cap if incoming.cut_off else _estimate_tokens(output_bytes, cap)
    return usage._replace(input_tokens=read, output_tokens=written)
