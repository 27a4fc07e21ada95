"""Gives each claim the verdict that code can: copied, calculated, false, or left open. Pure."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

from gavel.agents.checks import claims, rivals, vote
from gavel.agents.checks.calculations import Calculation, calculations
from gavel.agents.checks.claims import URL, Sentence
from gavel.agents.checks.corpus import Corpus, Passage, Statement, stems, terms, wording
from gavel.agents.checks.figures import (
    NUMBER,
    Figure,
    Values,
    figures,
    heading_scales,
    worded_figures,
)
from gavel.protocols.product import Claim, Doubt, Evidence, Finding, Numbering, Product, Source

Demand = Literal["all", "related", "none"]
"""Which of its figures that cite nothing must be in a source: "related" are those of sentences
that speak of what a source speaks of. A text may also propose, plan or make up an example."""

_ADDRESS = re.compile(rf"{URL.pattern}|(?<![\w./-])[\w./-]+\.[a-z]{{2,4}}\b")
_LABELLED = re.compile(r"\S [A-ZÀ-Þ][^\W\d]+\.? \Z")
_NEAR = 4
_MAX_MINOR = 12
_MIN_WORDS = 3
# Fewer words in quotation marks are as often a term or a title as a quotation.
_MIN_CITED_QUOTE, _MIN_UNCITED_QUOTE = 3, 5
_MAX_SHOWN_CHARS = 160
_MAX_PROBLEMS = 4
_CORRECT = "Correct it, cite the passage that has it, or write out its calculation."
_UNSETTLED = "Code cannot tell whether its passages mean this, and no judge did."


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
class _Case:
    said: Said
    cited: list[Passage]
    near: list[Passage]
    figures: list[Figure]
    problems: list[str]
    gaps: list[str] = field(default_factory=list)
    """Figures and quotations with no source, for which the claim does not fail."""
    minor_gaps: list[str] = field(default_factory=list)
    """Counts and dates, which a judge may find to follow from the passages."""
    statements: list[Statement] = field(default_factory=list)
    """Those that hold its figures."""
    quotes: list[Evidence] = field(default_factory=list)
    is_calculated: bool = False
    is_assumed: bool = False


def is_claim(sentence: Sentence) -> bool:
    """Not a question, a bare heading, or the words that lead into a list."""
    prose = sentence.prose
    if sentence.numbers or "=" in prose:
        return bool(sentence.text)
    if prose.endswith("?") or not stems(prose):
        return False
    is_frame = sentence.is_heading or prose.endswith(":") or len(terms(prose)) < _MIN_WORDS
    return not is_frame or any(not _is_minor(prose, figure) for figure in figures(prose))


def _is_minor(prose: str, figure: Figure) -> bool:
    """As likely a count, a rank, a date or a part of a name as a fact from a source."""
    if figure.unit or figure.scale:
        return False
    is_whole, before = figure.text.isdecimal(), prose[max(figure.start - 30, 0) : figure.start]
    is_dated = re.match(r"(?:\.|st|nd|rd|th)? [A-ZÀ-Þ]", prose[figure.end :]) and figure.value <= 31
    is_labelled = _LABELLED.search(before) and figure.value < 100
    is_dated = is_dated or (re.search(r"\b\d{4}[-–/](?:\d\d-)?\Z", before) and figure.value < 100)
    is_small = is_whole and (figure.value <= _MAX_MINOR or is_dated)
    return bool(is_small or is_labelled or rivals.is_year(figure))


def _is_a_label(sentence: Sentence, figure: Figure) -> bool:
    """The 2 of "see Table 2", the number of a row, or one in the name of a column."""
    values = " ; ".join(list(sentence.cells.values())[1:])
    if values and figure.text not in (other.text for other in figures(values)):
        return True
    return bool(_LABELLED.search(sentence.prose[: figure.start])) and figure.value < 100


class Verifier:
    """`[n]` cites `shown[n - 1]`. A figure of `given`, such as the goal, needs no other source."""

    def __init__(
        self,
        corpus: Corpus,
        weights: Mapping[str, float],
        shown: Sequence[Source] = (),
        given: Sequence[Source] = (),
        hearsay: str = "",
        secondhand: Collection[str] = (),
    ) -> None:
        self._corpus, self._weights, self._shown = corpus, weights, shown
        self._given = Corpus(given)
        self._hearsay = Values.of(hearsay, worded=False)
        """What earlier tasks said was checked there, so it fails nothing, and proves nothing."""
        self._secondhand = secondhand
        """Likewise the files that they wrote."""
        echoes = (echo for source in given for echo in source.typed if NUMBER.fullmatch(echo))
        self._echoes = Values.of(" ; ".join(echoes), worded=False)
        self._results: dict[str, list[tuple[Values, Passage]]] = defaultdict(list)
        self._stated: dict[str, list[Passage]] = defaultdict(list)
        """By the digits of a figure, the passages that some sentence cites for it."""

    def work_out(self, working: str) -> list[str]:
        """Lets later claims use the result of a calculation. Returns what is wrong with it."""
        case = self._case(Said(Sentence(working, working), "all"))
        self._calculate(case)
        return case.problems

    def run(self, text: Sequence[Said]) -> tuple[Product, list[str]]:
        """A product with no answer, and the figures and quotations that pass with no source."""
        text = [said for said in text if said.problems or is_claim(said.sentence)]
        for working in _totals(said.sentence for said in text):
            self.work_out(working)
        cases = [self._case(said) for said in text]
        for at, case in enumerate(cases):
            self._calculate(case)
            for figure in case.figures:
                self._stated[_digits(figure)] += [p for p in case.cited if figure in p.values]
            if case.problems and "=" in case.said.sentence.prose:
                cases[at] = self._case(case.said)  # an operand may be worked out further down
        tables = {
            (case.said.file, case.said.sentence.table)
            for case in cases
            if case.said.sentence.table and self._is_related(case)
        }
        for case in cases:
            self._calculate(case)
            self._trace_figures(case, (case.said.file, case.said.sentence.table) in tables)
            self._trace_quotations(case)
        return self._product(cases), list(dict.fromkeys(gap for c in cases for gap in c.gaps))

    def _case(self, said: Said) -> _Case:
        sentence, shown = said.sentence, self._shown
        sources = [shown[n - 1] for n in sentence.numbers if 1 <= n <= len(shown)]
        fix = "Cite a passage that you were shown" if shown else "Cite nothing"
        problems = [
            f"The citation [{n or '?'}] is of no source that was read. {fix}."
            for n in sentence.numbers
            if not 1 <= n <= len(shown)
        ]
        cited = self._corpus.ranked(sentence.prose, "", self._corpus.of(sources))
        near = cited or self._corpus.search(sentence.prose, sentence.context, said.within)
        prose = _ADDRESS.sub(lambda address: "_" * len(address[0]), sentence.prose)
        # Words are held only against a passage that speaks of the same unit, so in English.
        worded = (f for f in worded_figures(prose) if any(f.unit in p.values.units for p in cited))
        stated = sorted((*figures(prose), *worded), key=lambda figure: figure.start)
        return _Case(said, cited, near, stated, [*said.problems, *problems])

    def _calculate(self, case: _Case) -> None:
        """Takes each calculation's figures out of the case."""
        prose = case.said.sentence.prose
        for calculation in list(calculations(prose, case.figures)):
            own = calculation.figures
            case.figures = [figure for figure in case.figures if figure not in own]
            before, was_assumed = (len(case.problems), len(case.gaps)), case.is_assumed
            holders = self._trace_operands(case, calculation)
            scales = {scale for passage in holders for scale in heading_scales(passage.seen)}
            if not calculation.is_right(scales, _source_scale(calculation, holders)):
                start, end = min(f.start for f in own), max(f.end for f in own)
                said, right = prose[start:end][:_MAX_SHOWN_CHARS], calculation.correct
                case.problems.append(f"The calculation {said} is wrong: it comes to {right}.")
            elif before == (len(case.problems), len(case.gaps)):
                case.is_calculated = True
                doubt = "a factor is in no source" if case.is_assumed > was_assumed else "right"
                result = Passage(Source(origin=f"a calculation ({doubt})", text=prose))
                for figure in calculation.result.figures:
                    values = Values(figure.readings)
                    self._results[_digits(figure)[:1]].append((values, result))

    def _trace_operands(self, case: _Case, calculation: Calculation) -> list[Passage]:
        holders, missing = [], []
        for operand, is_usual in calculation.expression.operands():
            for figure in _forms(operand.unrounded):
                if holder := self._holder(figure, case.near) or self._result(figure):
                    holders.append(holder)
                    _note(case, figure, holder)
                    break
            else:
                case.is_assumed = True
                missing += [] if is_usual or operand in self._hearsay else [operand]
        is_held = case.cited or case.said.demand == "all"
        is_held = is_held or (case.said.demand == "related" and holders and self._corpus.passages)
        for operand in missing:
            if operand in self._echoes or (is_held and not operand.is_rough):
                fix = "Correct it. If it is your own assumption, put ~ before it."
                case.problems.append(self._unsourced(operand, "is in no source. " + fix, "operand"))
            else:
                case.gaps.append(operand.text)
        return holders

    def _holder(self, figure: Figure, near: Iterable[Passage]) -> Passage | None:
        return self._corpus.holder(figure, near) or self._given.holder(figure)

    def _result(self, figure: Figure) -> Passage | None:
        worked = self._results[_digits(figure)[:1]]
        return next(
            (passage for values, passage in reversed(worked[-200:]) if figure in values), None
        )

    def _unsourced(self, figure: Figure, otherwise: str, kind: str = "figure") -> str:
        echo = "is only what the author's own code or file has written in it. Compute it."
        return f"The {kind} {figure.measured} {echo if figure in self._echoes else otherwise}"

    def _trace_figures(self, case: _Case, in_related_table: bool) -> None:
        said, sentence = case.said, case.said.sentence
        for figure in (figure for figure in case.figures if figure.text not in said.computed):
            if len(case.problems) > _MAX_PROBLEMS:
                return
            if result := self._result(figure.rounded):
                _note(case, figure.rounded, result)
            elif said.demand != "none" and (
                other := rivals.correction(sentence, figure, case.near[:_NEAR])
            ):
                self._contradict(case, figure, other)
            elif holder := self._find(case, figure):
                _note(case, figure.rounded, holder)
            elif figure not in self._hearsay and not self._is_a_name(case, figure):
                self._miss(case, figure, in_related_table)

    def _find(self, case: _Case, figure: Figure) -> Passage | None:
        """A cited figure must be in its passage, unless the sentence only repeats it beside one."""
        for form in (figure, figure.rounded):
            holder = next((passage for passage in case.near if form in passage.values), None)
            if holder := holder or self._given.holder(form, self._given.passages[:_NEAR]):
                return holder
        if not case.cited:
            holder = self._corpus.holder(figure)
            is_elsewhere = (
                holder and case.said.within and holder.source.origin not in case.said.within
            )
            return None if is_elsewhere else holder
        has_own = any(other in passage.values for other in case.figures for passage in case.cited)
        others = list(self._stated[_digits(figure)]) if has_own else []
        for source in (passage.source for passage in case.cited):
            parts = self._corpus.documents[source.origin][:200]
            others += [part for part in parts if has_own or part.source.place == source.place]
        return next((passage for passage in others if figure in passage.values), None)

    def _is_a_name(self, case: _Case, figure: Figure) -> bool:
        """The number of its page, the 12 of site12.pdf, or how many documents it cites."""
        sources = [p.source for p in case.near[:_NEAR] if p.name]
        word = re.search(r"([^\W\d]+)\.? ?(?:\d+[-–])?\Z", case.said.sentence.prose[: figure.start])
        places = [s.place for s in sources if word and f" {word[1].lower()}" in f" {s.place}"]
        labels = " ".join((*places, *(source.origin for source in sources)))
        count = len({passage.source.origin for passage in case.cited})
        numbers = {*map(int, re.findall(r"\d{1,9}", labels)), *[count] * (count > 1)}
        return not figure.unit and figure.text.isdecimal() and figure.value in numbers

    def _miss(self, case: _Case, figure: Figure, in_related_table: bool) -> None:
        said, sentence = case.said, case.said.sentence
        is_minor = _is_minor(sentence.prose, figure)
        if case.cited and not (is_minor and _is_a_label(sentence, figure)):
            where = " or ".join(f"the cited passage of {p.source.label}" for p in case.cited[:3])
            case.problems.append(self._unsourced(figure, f"is not in {where}. {_CORRECT}"))
        elif is_minor:
            if said.demand != "none" and (other := rivals.recount(sentence, figure, case.near)):
                self._contradict(case, figure, other)
            case.minor_gaps.append(figure.text)
        elif figure in self._echoes or (
            not figure.is_rough
            and said.demand != "none"
            and (said.demand == "all" or in_related_table or self._is_related(case))
        ):
            where = f"not in {', '.join(said.within)}" if said.within else "in no source"
            fix = f" {_CORRECT} If it is your own estimate, put ~ before it." * (
                said.demand != "all"
            )
            case.problems.append(self._unsourced(figure, f"is {where}.{fix}"))
        else:
            case.gaps.append(figure.text)

    def _contradict(self, case: _Case, figure: Figure, other: Statement) -> None:
        case.quotes.append(other.evidence)
        said = f"{other.passage.source.label} says {other.evidence.quote[:_MAX_SHOWN_CHARS]!r}"
        case.problems.append(
            f"The figure {figure.measured} does not agree with its source: {said}."
        )

    def _is_related(self, case: _Case) -> bool:
        """Whether a passage has half of its words, leaving aside the names of columns."""
        sentence = case.said.sentence
        own = stems(" ".join(sentence.cells.values()) or sentence.prose)
        own = {stem for stem in own if len(stem) > 3}
        return any(2 * len(own & p.terms) >= (len(own) or 1) for p in case.near[:_NEAR])

    def _trace_quotations(self, case: _Case) -> None:
        for quote in case.said.sentence.quotations:
            places = case.near or self._corpus.search(quote)
            places = [
                *places,
                *([] if case.cited else self._corpus.search(quote)),
                *self._given.search(quote),
            ]
            if found := next(filter(None, (passage.quoted(quote) for passage in places)), None):
                case.quotes.append(found)
                continue
            count, shown = len(claims.words(quote)), quote[:_MAX_SHOWN_CHARS]
            if not case.cited and not re.search(r"\b[a-zà-ÿ]{4}", quote) and quote.lower() != quote:
                continue  # a title
            labels = wording(" ".join(passage.source.label for passage in case.cited))
            if case.cited and count >= _MIN_CITED_QUOTE and wording(quote) not in labels:
                case.problems.append(
                    f"The quotation {shown!r} is not in the cited passage of "
                    f"{case.cited[0].source.label}. Copy it exactly, or use your own words."
                )
            elif count >= _MIN_UNCITED_QUOTE and case.said.demand == "all":
                case.problems.append(f"The quotation {shown!r} is in no source.")
            elif count >= _MIN_UNCITED_QUOTE and case.said.demand == "related" and self._shown:
                case.gaps.append(repr(shown))

    def _product(self, cases: Sequence[_Case]) -> Product:
        found, doubts, findings, number = [], [], [], Numbering()
        for at, case in enumerate(cases):
            claim, copied, passages = self._verdict(case)
            found.append(claim)
            if copied and claim.verdict == "supported" and not claim.dissent:
                findings.append(
                    Finding(claim=claim.text, source=copied, quote=claim.evidence[0].quote)
                )
            if passages and claim.verdict != "unsupported" and not claim.dissent:
                said = case.said
                doubts.append(
                    Doubt(
                        claim=at,
                        passages=tuple(dict.fromkeys(number(p.source) - 1 for p in passages)),
                        context=said.sentence.context[-2 * _MAX_SHOWN_CHARS :],
                        is_held=bool(case.cited or case.gaps) or said.demand == "all",
                        has_gap=bool(case.gaps),
                    )
                )
        return Product(
            answer="",
            claims=tuple(vote.with_dissent_allowed(found)),
            doubts=tuple(doubts),
            consulted=tuple(number.sources),
            findings=tuple(dict.fromkeys(findings)),
        )

    def _verdict(self, case: _Case) -> tuple[Claim, Source | None, list[Passage]]:
        """Also the source that it is copied from, and the passages that a judge should see."""
        said, sentence = case.said, case.said.sentence
        nearest = _nearest(sentence, case.near[:_NEAR])
        evidence = (*case.quotes, *(s.evidence for s in case.statements or nearest))
        claim = Claim(
            text=sentence.text,
            verdict="unjudged",
            by="code",
            reason=_UNSETTLED if case.near else "No source speaks of it.",
            evidence=tuple(dict.fromkeys(evidence)),
            file=said.file,
            place=said.place,
        )
        if case.problems:
            return _as(claim, "unsupported", " ".join(dict.fromkeys(case.problems))), None, []
        passages = [
            *(s.passage for s in case.statements),
            *case.near[: _NEAR + len(sentence.numbers)],
        ]
        passages = [p for p in passages if p.source.origin not in self._secondhand]
        source = None
        for passage in passages if sentence.text == sentence.prose else ():
            if copy := passage.copied(sentence):
                claim = _as(claim, "supported", "Its source has it word for word.")
                claim, source, passages = (
                    claim.model_copy(update={"evidence": (copy,)}),
                    passage.source,
                    [],
                )
                break
        else:
            is_settled = case.is_calculated and not case.is_assumed and not case.gaps
            if is_settled and not _has_calculation(nearest):
                claim = _as(
                    claim,
                    "supported",
                    "The calculation is right, and its operands are in the sources.",
                )
            elif gaps := [*case.gaps, *case.minor_gaps]:
                claim = _as(claim, "unjudged", f"No source has {', '.join(gaps[:5])}.")
        if said.demand == "none" or said.computed:
            return claim, source, []
        for statement in dict.fromkeys(case.statements) if not case.is_calculated else ():
            ayes, noes, alike = rivals.dispute(sentence, statement, self._corpus)
            if noes:
                yes, no = ([(s.passage.source, s.evidence) for s in side] for side in (ayes, noes))
                return vote.voted(claim, yes, no, self._weights), source, []
            passages += [statement.passage, *alike[:_NEAR]] if alike else []
        return claim, source, passages


def _as(claim: Claim, verdict: str, reason: str) -> Claim:
    return claim.model_copy(update={"verdict": verdict, "reason": reason})


def _digits(figure: Figure) -> str:
    return "".join(terms(figure.text))


def _note(case: _Case, figure: Figure, holder: Passage) -> None:
    """Of the sentences that have the figure, the one that is most like the claim."""
    own = terms(case.said.sentence.prose)
    ranked = sorted(holder.statements, key=lambda statement: -len(own & statement.terms))
    case.statements += (
        [next(s for s in ranked if figure in s.values)]
        if any(figure in s.values for s in ranked)
        else []
    )


def _nearest(sentence: Sentence, passages: Iterable[Passage]) -> list[Statement]:
    own = {term for term in terms(sentence.prose) if len(term) > 3 or not term.isascii()}
    statements = (s for passage in passages for s in passage.statements if own & s.terms)
    return sorted(statements, key=lambda statement: -len(own & statement.terms))[:1]


def _has_calculation(statements: Iterable[Statement]) -> bool:
    """Then the claim is that sentence with other words, which may reverse it."""
    return any(any(calculations(each.text, each.figures)) for each in statements)


def _forms(operand: Figure) -> list[Figure]:
    """1.19 and 0.81 come from 19%."""
    if operand.unit or operand.value >= 2 or operand.text.isdecimal():
        return [operand]
    rate = figures(f"{abs(operand.value - 1) * 100:.6g}%")[0]
    return [operand, rate.unrounded]


def _source_scale(calculation: Calculation, holders: Sequence[Passage]) -> float:
    """That which its source gives the first operand, where the text leaves it out."""
    operands = calculation.expression.figures
    scales = {r.scale for passage in holders for r in passage.values.matches(operands[0])}
    return scales.pop() if len(scales) == 1 and not any(f.scale for f in operands) else 0


def _totals(sentences: Iterable[Sentence]) -> Iterator[str]:
    """A table's last row may be the sum of each column, which is a calculation written out too."""
    for table, group in groupby(sentences, lambda sentence: sentence.table):
        *rows, last = [sentence.cells for sentence in group]
        for name, total in last.items() if table and len(rows) > 1 else ():
            column = [row[name] for row in rows if len(figures(row.get(name, ""))) == 1]
            if len(column) > 1 and figures(total):
                yield f"{' + '.join(column)} = {total}"
