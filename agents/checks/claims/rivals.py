"""Finds sentences of the sources that say the same as a claim, but with another figure."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gavel.agents.checks.claims.corpus import Corpus, Passage, Statement, stems, terms
from gavel.agents.checks.claims.figures import Figure, Values
from gavel.agents.checks.claims.sentences import Sentence

_RELATED, _ALIKE, _SAME = 0.4, 0.6, 0.75
_MIN_STEMS = 2
_NAME = re.compile(r"\b(?![A-Z]{3}\b)[A-ZÀ-Þ]\w+")


class Dispute(NamedTuple):
    ayes: list[Statement]
    noes: list[Statement]
    """Those in the same words."""
    alike: list[Passage]
    """Those whose words are only similar, which is for a judge to weigh."""


def _share(own: set[str], theirs: set[str]) -> float:
    """Of the letters in `own`, since in any language short words say the least."""
    return sum(map(len, own & theirs)) / (sum(map(len, own)) or 1)


def _others(statement: Statement, figure: Figure, stated: Values) -> list[Figure]:
    """Its figures that could stand in this one's place."""
    return [
        other
        for other in statement.figures
        if other.unit == figure.unit and other.is_year == figure.is_year and other not in stated
    ]


def correction(sentence: Sentence, figure: Figure, near: Iterable[Passage]) -> Statement | None:
    """A sentence that has the claim's words and its other figures, but another for this one."""
    own, stated = stems(sentence.prose), Values.of(sentence.prose)
    digits = terms(sentence.prose) - own - terms(figure.text)
    best, least = None, _SAME
    alike = (passage for passage in near if _share(own, passage.terms) >= _RELATED)
    for statement in (statement for passage in alike for statement in passage.statements):
        if len(own & statement.stems) < _MIN_STEMS:
            continue
        share = _share(own, statement.stems)
        if share >= _RELATED and figure.rounded in statement.values:
            return None
        is_same = share >= least and _share(statement.stems, own) >= _ALIKE
        if is_same and digits <= statement.terms and _others(statement, figure, stated):
            best, least = statement, share
    return best


def recount(sentence: Sentence, figure: Figure, near: Iterable[Passage]) -> Statement | None:
    """A sentence with another number of the same things: "6 vans", against "9 vans"."""
    after = re.match(r" ([^\W\d]{4,})", sentence.prose[figure.end :])
    word = after[1] if after else next(iter(sentence.cells.values()), "")
    if len(word) < 4 or any(map(str.isdecimal, word)):
        return None
    counted = re.compile(rf"(?<![\d.,])\d{{1,3}} {re.escape(word)}\b", re.IGNORECASE)
    return next((s for p in near for s in p.statements if counted.search(s.text)), None)


def dispute(sentence: Sentence, said: Statement, corpus: Corpus, *, is_weighed: bool) -> Dispute:
    """What the other sources have to say on `said`, from which the claim takes its figures."""
    found, values = Dispute([said], [], []), Values.of(sentence.prose)
    taken = [figure for figure in said.figures if figure in values]
    rivals = set[float]()
    for passage in corpus.search(said.text) if taken and len(said.stems) >= _MIN_STEMS else ():
        is_own = passage.source.origin == said.passage.source.origin
        # A later run of code corrects an earlier one, and is no second opinion.
        is_own |= passage.is_computed and said.passage.is_computed
        if is_own or _share(said.stems, passage.terms) < _ALIKE:
            continue
        for other in passage.statements:
            if min(_share(said.stems, other.stems), _share(other.stems, said.stems)) < _ALIKE:
                continue
            differing = [figure for figure in said.figures if figure not in other.values]
            if not differing:
                found.ayes.extend([other] * (_long(other) == _long(said)))
            elif (
                len(differing) == 1
                and differing[0] in taken
                and _is_about(sentence, said, other, corpus)
            ):
                instead = _others(other, differing[0], Values.of(f"{sentence.prose} {said.text}"))
                if (
                    instead
                    and _long(other) == _long(said)
                    and differing[0].rounded not in other.values
                ):
                    found.noes.append(other)
                    rivals.add(instead[0].value)
                elif instead:
                    found.alike.append(passage)
    # With many values, or no name to say what it is about, each document may speak of its own
    # matter, as offers do of a price. Weights tell that the sources are on the same one.
    if not is_weighed and (len(rivals) > 1 or not _names(said.text[1:])):
        return Dispute([said], [], [*(other.passage for other in found.noes), *found.alike])
    return found


def _long(statement: Statement) -> set[str]:
    return {stem for stem in statement.stems if len(stem) > 3}


def _names(text: str) -> set[str]:
    return stems(" ".join(_NAME.findall(text)))


def _known(passage: Passage, corpus: Corpus) -> set[str]:
    """With the words that open its document."""
    return passage.terms | corpus.documents.get(passage.source.origin, [passage])[0].terms


def _is_about(sentence: Sentence, said: Statement, other: Statement, corpus: Corpus) -> bool:
    """Whether the other document knows the names that tell what the claim is about."""
    ours, theirs = _known(said.passage, corpus), _known(other.passage, corpus)
    # The first word has a capital letter, whatever it is.
    around = _names(f"{sentence.context} {sentence.prose}") & ours
    own = _names(f"{sentence.prose[1:]} {said.text[1:]}")
    return around | own <= theirs and _names(other.text[1:]) <= ours


def is_misplaced(
    sentence: Sentence, original: Passage, near: Iterable[Passage], corpus: Corpus
) -> bool:
    """Whether a copy stands under the title of another document, which speaks of the same."""
    foreign = _names(sentence.context.partition("\n")[0]) - _known(original, corpus)
    own = stems(sentence.prose)
    for other in near if foreign else ():
        first = corpus.documents.get(other.source.origin, [other])[0]
        title = stems(f"{first.name} {first.seen.partition(chr(10))[0]}")
        is_alike = any(_share(own, each.stems) >= _RELATED for each in other.statements)
        if foreign & title and is_alike and not other.copied(sentence):
            return True
    return False
