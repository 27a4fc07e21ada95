"""A small model cannot cite, so code finds the sentences that bear out what it says."""

import re
from functools import lru_cache
from typing import NamedTuple

from gavel.agents.checks.claims import sentences
from gavel.agents.checks.claims.figures import Values, figures
from gavel.protocols.product import Numbering, Source

_STEM_CHARS, _MAX_QUOTES, _MIN_WORDS = 5, 3, 4
_UNQUOTED = str.maketrans('[]"“”', "()'''")


class Quote(NamedTuple):
    text: str
    source: Source
    values: Values
    words: set[str]

    def line(self, number: Numbering) -> str:
        # A source's own footnote marks would pass for citations.
        return f'- "{self.text.translate(_UNQUOTED)}" [{number(self.source)}]'


def stems(text: str) -> set[str]:
    return {
        word.removesuffix("s")[:_STEM_CHARS] for word in sentences.words(text) if word.isalpha()
    }


def _weight(words: set[str]) -> int:
    """In any language, short words say the least."""
    return sum(len(word) ** 2 for word in words)


@lru_cache(maxsize=1024)
def _quotes(source: Source) -> list[Quote]:
    return [Quote(s, source, Values.of(s), stems(s)) for s in sentences.sentences(source.text)]


def support(said: str, sources: list[Source], asked: str = "") -> list[Quote]:
    """Sentences that hold all its figures and most of its words, apart from those of `asked`."""
    topic, given = stems(asked), Values.of(asked)
    stated = [figure for figure in figures(said) if figure not in given]
    wanted = stems(said) - topic
    if not wanted and not stated:
        wanted, stated = stems(said), figures(said)
    quotes = [quote for source in sources for quote in _quotes(source)]
    found: list[Quote] = []
    enough = 0 if stated else _weight(wanted) / 2

    def merit(quote: Quote) -> tuple[int, int, int]:
        held = sum(figure in quote.values for figure in stated)
        return held, _weight(quote.words & wanted), _weight(quote.words & topic)

    while quotes and len(found) < _MAX_QUOTES + len(stated):
        found.append(best := max(quotes, key=merit))
        stated = [figure for figure in stated if figure not in best.values]
        enough, wanted = enough - _weight(wanted & best.words), wanted - best.words
        if not stated and enough <= 0:
            return found if sentences.words(said) else []
    # Some scripts have no spaces between their words.
    return [quote for quote in quotes if not said.isascii() and said in quote.text][:1]


def marked(number: Numbering, sentence: str, quotes: list[Quote]) -> str:
    body = sentence.rstrip(".!\n ")
    marks = "".join(dict.fromkeys(f"[{number(quote.source)}]" for quote in quotes))
    return f"{body} {marks}{sentence[len(body) :]}" if quotes else sentence


def with_citations(number: Numbering, text: str, sources: list[Source]) -> str:
    """Only a sentence that one of the sources' sentences bears out gets a citation."""
    for start, end in reversed(list(sentences.spans(sentences.prose_of(text)))):
        sentence = re.sub(r" ?(?<!\w)\[\d+\]", "", text[start:end])
        said = " ".join(sentences.sentences(sentence))
        quotes = [] if sentence.lstrip().startswith(("#", "|")) else support(said, sources)
        is_borne_out = bool(figures(said)) or (len(quotes) == 1 and len(stems(said)) >= _MIN_WORDS)
        text = text[:start] + marked(number, sentence, quotes * is_borne_out) + text[end:]
    return text
