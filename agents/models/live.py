"""Which of a reply's words may be shown while it is still being written."""

import re
from collections.abc import Callable

from gavel.agents.models.parsing import clean, without_reasoning

_TAG_CHARS = len("</reasoning>")
_UNDECIDED = re.compile(r"\s*(</?[a-z_]{0,10})?\Z", re.IGNORECASE)
_MAYBE_A_CALL = re.compile(r"\s*(`{1,3}\w*\s*)?(\[\s*|<[a-z_]{0,10})?\Z")
_A_CALL = re.compile(r"\s*(```\w*\s+)?(\[?\s*\{|<tool_call>)")


class LiveWords:
    """Holds the start back until it is clear that it is neither reasoning nor a call."""

    def __init__(
        self, on_text: Callable[[str], None], *, may_call: bool, starts_in_thought: bool
    ) -> None:
        self._on_text = on_text
        self._may_call = may_call
        self._held = ["<think>"] if starts_in_thought else []
        self._is_thinking = self._is_call = False
        self._given: list[str] = []

    def add(self, words: str) -> None:
        if self._given:
            self._give(words)
            return
        if self._is_call or not words:
            return
        self._held.append(words)
        if self._is_thinking and not (">" in words and "</" in "".join(self._held[-_TAG_CHARS:])):
            return
        held = "".join(self._held)
        text = without_reasoning(held)
        self._is_thinking = not text and not held.rstrip().endswith(">") and "<" in held
        self._is_call = self._may_call and _A_CALL.match(text) is not None
        may_be_call = self._is_call or (self._may_call and _MAYBE_A_CALL.match(text))
        if not may_be_call and not _UNDECIDED.match(text):
            self._give(text)

    def end(self, content: str) -> None:
        """Give what is still missing of the message as it was finally read."""
        given = "".join(self._given)
        if content.startswith(given):
            self._give(content[len(given) :])

    def _give(self, words: str) -> None:
        if words := clean(words):
            self._given.append(words)
            self._on_text(words)
