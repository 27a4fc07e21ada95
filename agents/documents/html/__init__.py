"""Saved HTML. All visible text is kept: a file's main content is for its owner to judge."""

from collections.abc import Iterator

from gavel.agents.documents.cutting import Passage, by_sections
from gavel.agents.documents.html.pages import Pages
from gavel.agents.documents.marks import Warn
from gavel.agents.documents.text import decode


def read_html(content: bytes, warn: Warn) -> Iterator[Passage]:
    return by_sections(Pages(warn).lines(decode(content, is_page=True), lambda address: None))
