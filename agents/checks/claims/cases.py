"""A sentence under examination, and which of its parts state a fact at all."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gavel.agents.checks.claims.corpus import Passage, Statement, stems, terms
from gavel.agents.checks.claims.figures import Figure, figures
from gavel.agents.checks.claims.sentences import Sentence
from gavel.protocols.product import Evidence

Demand = Literal["all", "related", "none"]
"""Which of its figures that cite nothing must be in a source. A text may also propose or plan,
so "related" are only those in tables, amounts in files, and those on what a source speaks of."""

NEAR = 4
"""How many of the passages that a search finds are read closely."""
_LABELLED = re.compile(r"\S [A-ZÀ-Þ][^\W\d]+\.? \Z")
_MAX_COUNT = 12
_MIN_WORDS = 3


class Said(NamedTuple):
    """A sentence to check."""

    sentence: Sentence
    demand: Demand
    file: str = ""
    place: str = ""
    within: tuple[str, ...] = ()
    """The documents that it cites, where it names no passage."""
    computed: frozenset[str] = frozenset()
    """Those of its figures that the author's code wrote, and not the author."""
    problems: tuple[str, ...] = ()


@dataclass
class Case:
    said: Said
    cited: list[Passage]
    near: list[Passage]
    """The cited passages, or else those that a search finds. The best come first."""
    figures: list[Figure]
    """Those that are not yet known to be part of a calculation."""
    problems: list[str]
    gaps: list[str] = field(default_factory=list)
    """Figures and quotations with no source, for which the claim does not fail."""
    minor_gaps: list[str] = field(default_factory=list)
    """Counts and dates, which a judge may find to follow from the passages."""
    statements: list[Statement] = field(default_factory=list)
    """Those that hold its figures."""
    quotes: list[Evidence] = field(default_factory=list)
    unsourced: int = 0
    """How many of its problems are a figure that may be rounded, calculated or proposed."""
    is_calculated: bool = False
    is_assumed: bool = False
    """Whether an operand is in no source."""

    @property
    def sentence(self) -> Sentence:
        return self.said.sentence

    @property
    def is_sound(self) -> bool:
        """Whether all that it cites or reports was read."""
        return not self.said.problems and len(self.cited) >= len(self.sentence.numbers)

    @property
    def is_related(self) -> bool:
        """Whether a passage has half of its words, leaving aside the names of columns."""
        own = {stem for stem in stems(self.sentence.own_words) if len(stem) > 3}
        return any(2 * len(own & p.terms) >= (len(own) or 1) for p in self.near[:NEAR])

    def note(self, figure: Figure, holder: Passage) -> None:
        """Keeps, of the sentences that have the figure, the one that is most like the claim."""
        own = terms(self.sentence.prose)
        ranked = sorted(holder.statements, key=lambda statement: -len(own & statement.terms))
        if best := next((statement for statement in ranked if figure in statement.values), None):
            self.statements.append(best)


def is_claim(sentence: Sentence) -> bool:
    """Not a question, a bare heading, or the words that lead into a list."""
    prose = sentence.prose
    if sentence.numbers or "=" in prose:
        return bool(sentence.text)
    if prose.endswith("?") or not stems(prose):
        return False
    is_short = len(terms(prose)) + prose.endswith(".") < _MIN_WORDS
    is_frame = sentence.is_heading or prose.endswith(":") or is_short
    return not is_frame or any(not is_minor(prose, figure) for figure in figures(prose))


def is_minor(prose: str, figure: Figure) -> bool:
    """As likely a count, a rank, a date or a part of a name as a fact from a source."""
    if figure.unit or figure.scale:
        return False
    before, after = prose[max(figure.start - 30, 0) : figure.start], prose[figure.end :][:5]
    is_a_day = figure.value <= 31 and re.match(r"(?:\.|st|nd|rd|th)? [A-ZÀ-Þ]", after)
    is_small = figure.text.isdecimal() and (figure.value <= _MAX_COUNT or is_a_day)
    is_a_tail = _LABELLED.search(before) or re.search(r"\b\d{4}[-–/](?:\d\d-)?\Z", before)
    return bool(is_small or figure.is_year or (is_a_tail and figure.value < 100))


def is_a_label(sentence: Sentence, figure: Figure) -> bool:
    """The 2 of "see Table 2", the number of a row, or one in the name of a column."""
    values = " ; ".join(list(sentence.cells.values())[1:])
    if values and figure.text not in (other.text for other in figures(values)):
        return True
    return bool(_LABELLED.search(sentence.prose[: figure.start])) and figure.value < 100


def is_a_place(case: Case, figure: Figure) -> bool:
    """The number of its page, the 12 of site12.pdf, or how many documents it cites."""
    sources = [passage.source for passage in case.near[:NEAR] if passage.name]
    before = case.sentence.prose[max(figure.start - 30, 0) : figure.start]
    word = re.search(r"([^\W\d]+)\.? ?(?:\d+[-–])?\Z", before)
    places = [s.place for s in sources if word and f" {word[1].lower()}" in f" {s.place}"]
    labels = " ".join((*places, *(source.origin for source in sources)))
    count = len({passage.source.origin for passage in case.cited})
    numbers = {*map(int, re.findall(r"\d{1,9}", labels)), *[count] * (count > 1)}
    return not figure.unit and figure.text.isdecimal() and figure.value in numbers
