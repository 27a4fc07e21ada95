"""One response taken in, whole or as a stream, and timed by its silences."""

import re
from collections.abc import Callable
from time import monotonic
from typing import Any, NamedTuple

from gavel.agents.models.apis.events import BOM, EventSplitter
from gavel.agents.models.apis.formats import APIS
from gavel.agents.models.apis.shapes import Json, Outgoing
from gavel.agents.models.connection import MAX_REPLY_BYTES, Answer, Connection, NoAnswerError
from gavel.agents.models.parsing import object_of, objects_of, parsed

OPENING_SECONDS = 120.0
"""Until the first event, where that comes before any thinking."""
THINKING_SECONDS = 600.0
"""While a model may be reading its prompt or thinking."""
WRITING_SECONDS = 60.0
"""In the middle of its words."""
CALLING_SECONDS = 300.0
"""After words, where the server may be holding a call back until it is whole."""
MOST_PINGING_SECONDS = 1800.0
_PINGING_TIMEOUTS = 10
_CLOSING_SECONDS = 1.0
# An event takes a few hundred bytes to carry one token.
_STREAM_BYTES_PER_TOKEN = 2048
_FIRST_FIELD = re.compile(rb"\s*(data|event|id|retry)?:")
_SNIFFED_BYTES = 16


class Received(NamedTuple):
    answer: Answer
    """Its body is empty if it was a stream."""
    value: Any
    """The JSON of the whole reply, or what the stream came to."""
    is_stream: bool = False
    has_output: bool = False
    """Whether a stream had brought any."""
    broke: str = ""
    """How a stream ended early, if it did."""
    says_done: bool = False


class Receiver:
    def __init__(
        self, sent: Outgoing, timeout_seconds: float | None, on_words: Callable[[str], None]
    ) -> None:
        self._sent, self._timeout_seconds, self._on_words = sent, timeout_seconds, on_words
        self._stream = APIS[sent.dialect.api].stream()
        self._splitter: EventSplitter | None = None
        self._body = bytearray()
        self._head = Answer(200, {}, b"")
        self._is_whole = self._says_done = False
        self._error: Json = {}
        self._left_bytes = MAX_REPLY_BYTES + sent.max_output_tokens * _STREAM_BYTES_PER_TOKEN
        self._output_at = monotonic()

    async def receive(self, connection: Connection, data: bytes) -> Received:
        """Raises `NoAnswerError`, unless a stream had begun."""
        path, broke = APIS[self._sent.dialect.api].path(self._sent), ""
        try:
            await connection.exchange(path, data, self)
            if self._splitter is None and not self._body and self._is_labelled_stream:
                self._splitter = EventSplitter()
            for event in self._splitter.end() if self._splitter else ():
                self._add_event(event)
        except NoAnswerError as error:
            if self._splitter is None:
                raise
            broke = str(error)
        answer = self._head._replace(body=bytes(self._body))
        if self._splitter is None:
            value = parsed(answer.body.decode("utf-8-sig", errors="replace"))
            is_chunks = self._sent.dialect.api == "gemini" and isinstance(value, list)
            if answer.status != 200 or not is_chunks:
                return Received(answer, value)
            for chunk in objects_of(value):
                self._fold(chunk)
        stream = self._stream
        broke = "" if stream.is_complete else broke or "ended its stream before the reply's end"
        whole = stream.whole() | self._error
        return Received(answer, whole, True, stream.outputs > 0, broke, self._says_done)

    def start(self, head: Answer) -> None:
        self._head = head
        self._is_whole = head.status != 200

    @property
    def _is_labelled_stream(self) -> bool:
        head = self._head
        return head.status == 200 and "event-stream" in head.headers.get("content-type", "")

    def add(self, chunk: bytes) -> None:
        if self._splitter is None:
            self._body += chunk
            if len(self._body) > MAX_REPLY_BYTES:
                raise NoAnswerError.too_long()
            if not self._is_stream():
                return
            chunk, self._body, self._splitter = bytes(self._body), bytearray(), EventSplitter()
        self._left_bytes -= len(chunk)
        if self._left_bytes < 0 or self._splitter.held_bytes > MAX_REPLY_BYTES:
            raise NoAnswerError.too_long()
        for event in self._splitter.add(chunk):
            self._add_event(event)

    def _is_stream(self) -> bool:
        """Judged by how the body starts, since servers label both kinds wrongly."""
        if self._is_whole:
            return False
        start = self._body.removeprefix(BOM).lstrip()
        is_stream = _FIRST_FIELD.match(start) is not None
        self._is_whole = not is_stream and len(start) >= _SNIFFED_BYTES
        return is_stream

    def _add_event(self, data: str) -> None:
        event = parsed(data)
        if isinstance(event, dict):
            self._fold(event)
        elif data.strip() == "[DONE]":
            self._says_done = True
        elif data.lstrip().startswith("{"):
            raise NoAnswerError("broke off in the middle of its stream", "outage")

    def _fold(self, event: Json) -> None:
        if self._error:
            # OpenRouter's usage can follow its error.
            self._error |= {"usage": event["usage"]} if object_of(event.get("usage")) else {}
            return
        if event.get("error") or "error" in (event.get("type"), event.get("object")):
            self._error = {"error": event.get("error") or event}
        stream = self._stream
        before = (stream.outputs, stream.is_complete)
        words = stream.add(event)
        if (stream.outputs, stream.is_complete) != before:
            self._output_at = monotonic()
        if words:
            self._on_words(words)

    def patience(self) -> tuple[float, str]:
        """How long the next bytes may take, and what to say if they do not come."""
        stream, sent, stated = self._stream, self._sent, self._timeout_seconds
        seconds = stated or THINKING_SECONDS
        waited = monotonic() - self._output_at
        if not sent.dialect.stream and not stream.outputs:
            return seconds - waited, f"did not answer within timeout_seconds ({seconds:g})"
        # Chat and Gemini can send their usage after the reply's end.
        has_trailer = sent.dialect.api in ("chat", "gemini")
        if self._error or self._says_done or (stream.is_complete and not has_trailer):
            return min(_CLOSING_SECONDS, seconds - waited), "left its stream open"
        pinging = min(seconds * _PINGING_TIMEOUTS, max(seconds, MOST_PINGING_SECONDS))
        if stream.is_complete:
            seconds = pinging = min(seconds, WRITING_SECONDS)
        elif stream.is_writing and not stated:
            seconds = CALLING_SECONDS if sent.tools and has_trailer else WRITING_SECONDS
        elif sent.dialect.opens_at_once and self._splitter is None and not stated:
            seconds = OPENING_SECONDS
        if pinging - waited < seconds < pinging:
            return pinging - waited, f"sent only keep-alives for {pinging:g} s"
        silent = f"was silent for {seconds:g} s. If it is only slow, raise timeout_seconds"
        return min(seconds, pinging - waited), silent
