"""How much a model takes in and gives out, as configured and then as learnt from its endpoint."""

import re
from collections.abc import Sequence

from gavel.agents.models.apis.shapes import Usage
from gavel.agents.models.providers import maker_of, provider_at
from gavel.agents.models.window import size
from gavel.protocols.chat import Message, Request
from gavel.protocols.config.models import ModelConfig

ASSUMED_CONTEXT_TOKENS = 128_000
MIN_ROOM_BYTES = 512
USUAL_OUTPUT_TOKENS = 8192
USUAL_REASONING_OUTPUT_TOKENS = 16_384
MOST_OUTPUT_TOKENS = 128_000

# English takes about 4 bytes a token, and code, figures and other scripts take fewer.
_BYTES_PER_TOKEN = 3
# No tokenizer averages this many characters a token, once padding and rules are discounted.
_IMPOSSIBLE_CHARS_PER_TOKEN = 7
# A lower count is a gateway's placeholder or a cache's remainder, not a server's window.
_SMALLEST_REAL_WINDOW_TOKENS = 2000
_PADDING = re.compile(r"[\W_]{3,}")


class Capacity:
    def __init__(self, config: ModelConfig) -> None:
        maker = maker_of(config.model.rpartition("/")[2])
        assumed = maker.usual_context_tokens if maker else ASSUMED_CONTEXT_TOKENS
        self._context_tokens = config.context_tokens or assumed
        reasons = config.reasoning_effort not in (None, "none")
        usual = USUAL_REASONING_OUTPUT_TOKENS if reasons else USUAL_OUTPUT_TOKENS
        self._output_tokens = config.max_output_tokens or usual
        self._most_output_tokens = config.max_output_tokens or MOST_OUTPUT_TOKENS
        self._may_grow = config.max_output_tokens is None
        self._ceiling_bytes = self._context_tokens * _BYTES_PER_TOKEN
        self._may_truncate = provider_at(config.base_url) is None
        self._silent_tokens = 0

    @property
    def max_output_tokens(self) -> int:
        """A cap that would take over half of the window is cut to a quarter of it."""
        if self._output_tokens > self._context_tokens // 2:
            return self._context_tokens // 4
        return self._output_tokens

    @property
    def most_output_tokens(self) -> int:
        grown = min(self._most_output_tokens, self._context_tokens * 3 // 4)
        return max(self.max_output_tokens, grown if self._may_grow else 0)

    def cap_for(self, request: Request) -> int:
        """The cap that it asks for. Above the usual one, only what fits beside its prompt."""
        usual = self.max_output_tokens
        asked = request.max_output_tokens or usual
        if asked <= usual:
            return asked
        left = self._context_tokens - size(request.messages, request.tools) // _BYTES_PER_TOKEN
        return max(usual, min(asked, self.most_output_tokens, left))

    @property
    def room(self) -> int:
        beside_output = (self._context_tokens - self.max_output_tokens) * _BYTES_PER_TOKEN
        return min(beside_output, self._ceiling_bytes)

    def limit_output(self, tokens: int) -> None:
        self._output_tokens = min(self._output_tokens, tokens)
        self._most_output_tokens = min(self._most_output_tokens, tokens)

    def limit_silently(self, tokens: int) -> None:
        """The server leaves out old messages past this window, with no error."""
        self._silent_tokens = tokens
        self._context_tokens = min(self._context_tokens, tokens)

    def shrink(self, sent_bytes: int, sent_cap: int, stated_tokens: int | None) -> bool:
        """Learn from an overflow, and say whether a smaller request can follow.

        The new bounds come from the refused request alone, so simultaneous refusals count once.
        """
        is_known = stated_tokens is None or stated_tokens >= self._context_tokens
        if is_known and self.max_output_tokens < sent_cap <= self.most_output_tokens:
            # A cap that had grown gives way before the prompt does.
            self._most_output_tokens = max(self.max_output_tokens, sent_cap // 2)
            return True
        if stated_tokens is not None:
            self._context_tokens = min(self._context_tokens, stated_tokens)
            cap = self.max_output_tokens
            if cap < sent_cap and sent_bytes + cap <= stated_tokens:
                return True  # The prompt certainly fits, so the cap alone was at fault.
        elif sent_cap > max(sent_bytes, 1024):
            self.limit_output(sent_cap // 2)
        smaller = sent_bytes // 2 if stated_tokens is None else sent_bytes * 3 // 4
        if smaller >= MIN_ROOM_BYTES:
            self._ceiling_bytes = min(self._ceiling_bytes, smaller)
        return smaller >= MIN_ROOM_BYTES or self.max_output_tokens < sent_cap

    def cut_to(
        self, request: Request, sent: Sequence[Message], body_bytes: int, usage: Usage
    ) -> int | None:
        """The server's window in tokens, if it has silently cut the prompt to that."""
        if window := self._silent_tokens:
            sent_bytes = size(request.messages, request.tools)
            # A server that drops whole messages counts only the rest, which may be very little.
            may_exceed = usage.input_tokens >= window or sent_bytes > window * _BYTES_PER_TOKEN
            return window if may_exceed else None
        return usage.input_tokens if self._was_truncated(sent, body_bytes, usage) else None

    def _was_truncated(self, messages: Sequence[Message], body_bytes: int, usage: Usage) -> bool:
        """Whether the endpoint counted far fewer tokens than these messages must hold."""
        if usage.input_tokens < _SMALLEST_REAL_WINDOW_TOKENS:
            return False
        if usage.input_tokens > body_bytes:
            self._may_truncate = False  # Its counts are not real, so they tell nothing.
        most_chars = (usage.input_tokens + usage.cached_tokens) * _IMPOSSIBLE_CHARS_PER_TOKEN
        if not self._may_truncate or body_bytes <= most_chars:
            return False
        texts = [message.content for message in messages]
        texts += [call.arguments for message in messages for call in message.tool_calls]
        return sum(len(_PADDING.sub("  ", text)) for text in texts) > most_chars
