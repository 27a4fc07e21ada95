"""Keeps secrets out of prompts, the journal and logs."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus, unquote

from gavel.protocols.chat import Message
from gavel.protocols.goal import GoalSpec, TaskSpec
from gavel.protocols.product import Finding, Product, Source

_URL_PASSWORD = re.compile(r"://[^/:@]*:([^/@]{4,})@")
_SURROGATE = re.compile("[\ud800-\udfff]")


def spellings(secrets: Iterable[str]) -> set[str]:
    """The secrets and the passwords inside them, as they are and as programs escape them."""
    values = {secret.strip() for secret in secrets}
    passwords = [password for value in values for password in _URL_PASSWORD.findall(value)]
    forms = set()
    for value in filter(None, (*values, *passwords, *map(unquote, passwords))):
        quoted = (repr(value), json.dumps(value), json.dumps(value, ensure_ascii=False))
        raw = value.encode(errors="replace")
        forms |= {value, quote(raw), quote(raw, safe=""), quote_plus(raw)}
        forms |= {text[1:-1] for text in quoted}
    return forms


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        forms = sorted(spellings(secrets), key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, forms))) if forms else None

    def __call__(self, text: str) -> str:
        """The text without secrets, and without half characters, which cannot be stored."""
        if not text.isascii():
            text = _SURROGATE.sub("\ufffd", text)
        return self._pattern.sub("[redacted]", text) if self._pattern else text

    def message(self, message: Message) -> Message:
        if not (message.tool_calls or message.extra) and self(message.content) == message.content:
            return message
        calls = tuple(
            call.model_copy(update={"name": self(call.name), "arguments": self(call.arguments)})
            for call in message.tool_calls
        )
        texts = {"content": self(message.content), "extra": self(message.extra)}
        return message.model_copy(update={**texts, "tool_calls": calls})

    def goal(self, spec: GoalSpec) -> GoalSpec:
        """A secret pasted into a goal would otherwise be journalled with it."""

        def task(spec: TaskSpec) -> TaskSpec:
            criteria = tuple(map(self, spec.criteria))
            return spec.model_copy(update={"do": self(spec.do), "criteria": criteria})

        if self._pattern is None:
            return spec
        words = {"goal": self(spec.goal), "constraints": tuple(map(self, spec.constraints))}
        return spec.model_copy(
            update={**words, "tasks": spec.tasks and tuple(map(task, spec.tasks))}
        )

    def source(self, source: Source) -> Source:
        return source.model_copy(update={name: self(text) for name, text in source})

    def product(self, product: Product) -> Product:
        """Passages of the inputs reach a product without passing through a prompt or a tool."""
        if self._pattern is None:
            return product
        findings = (
            Finding(claim=self(f.claim), source=self.source(f.source), quote=self(f.quote))
            for f in product.findings
        )
        return product.model_copy(
            update={
                "sources": tuple(map(self.source, product.sources)),
                "evidence": tuple(map(self.source, product.evidence)),
                "findings": tuple(findings),
                "warnings": tuple(map(self, product.warnings)),
            }
        )
