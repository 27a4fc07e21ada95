"""What ties footnotes, endnotes and comments to their places in the text."""

from collections import Counter

from gavel.agents.documents.office.numerals import spelt
from gavel.agents.documents.office.parts import Element, find, integer, setting
from gavel.agents.documents.office.spans import Span, marked

_USUAL_FORMS = {"footnote": "decimal", "endnote": "lowerRoman"}
_QUOTED_CHARS = 200


class NoteMarks:
    """A note is stored under an id, and shown under its number in the order of the text."""

    def __init__(self, body: Element) -> None:
        self._section = find(body, ".//w:sectPr")
        self._counts = Counter[str]()
        self._marks: dict[tuple[str, str], str] = {}

    def add(self, kind: str, key: str) -> str:
        if (kind, key) not in self._marks:
            start = integer(setting(self._section, f"w:{kind}Pr/w:numStart"), 1)
            number = spelt(start + self._counts[kind], self._form(kind))
            is_alike = kind == "endnote" and self._form(kind) == self._form("footnote")
            self._marks[kind, key] = f"[^end-{number}]" if is_alike else f"[^{number}]"
            self._counts[kind] += 1
        return self._marks[kind, key]

    def get(self, kind: str, key: str) -> str | None:
        return self._marks.get((kind, key))

    def _form(self, kind: str) -> str:
        form = setting(self._section, f"w:{kind}Pr/w:numFmt") or _USUAL_FORMS[kind]
        return form if form.endswith(("Letter", "Roman")) else "decimal"


class CommentedWords:
    def __init__(self) -> None:
        self._spans: list[Span] = []
        self._starts: dict[str, int] = {}
        self._paragraph_start = 0
        self.quotes: dict[str, str] = {}

    def add(self, span: Span) -> None:
        self._spans.append(span._replace(text=span.text[: _QUOTED_CHARS + 1], address=""))

    def begin_paragraph(self) -> None:
        self._spans.append(Span(" "))
        self._paragraph_start = len(self._spans)

    def begin(self, key: str) -> None:
        self._starts[key] = len(self._spans)

    def end(self, key: str) -> None:
        """A comment on no words is tied to those before it in its paragraph."""
        if key in self.quotes:
            return
        start = self._starts.get(key, len(self._spans))
        start = self._paragraph_start if start == len(self._spans) else start
        spans, room = [], _QUOTED_CHARS
        for span in self._spans[start : start + _QUOTED_CHARS]:
            if len(span.text) > room:
                spans.append(span._replace(text=span.text[:room].rpartition(" ")[0] + "…"))
                break
            spans.append(span)
            room -= len(span.text)
        self.quotes[key] = " ".join(marked(spans).split())
