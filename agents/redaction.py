"""Keeps secrets out of prompts, the journal and logs."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

_URL_PASSWORD = re.compile(r"://[^/:@]*:([^/@]{4,})@")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        forms = set()
        for secret in filter(None, secrets):
            forms |= {secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], quote(secret, safe="")}
            forms.update(_URL_PASSWORD.findall(secret))
        longest_first = sorted(forms, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first))) if forms else None

    def __call__(self, text: str) -> str:
        """The text without secrets, and without half characters, which cannot be stored."""
        if not text.isascii():
            text = _SURROGATE.sub("\ufffd", text)
        return self._pattern.sub("[redacted]", text) if self._pattern else text
