"""What a search and a fetch return."""

from dataclasses import dataclass

from gavel.protocols.product import Source


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str


@dataclass(frozen=True)
class Page:
    url: str
    """After redirects. It is also each passage's origin."""
    passages: list[Source]
