"""Follows each operand, figure and quotation of a sentence back to where it comes from."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from gavel.agents.checks.claims import cases, rivals
from gavel.agents.checks.claims.calculations import Calculation, calculations
from gavel.agents.checks.claims.cases import NEAR, Case, Said
from gavel.agents.checks.claims.corpus import Corpus, Passage, Statement, digits_of, wording
from gavel.agents.checks.claims.figures import NUMBER, Figure, Values, figures, worded_figures
from gavel.agents.checks.claims.sentences import URL, Sentence, words
from gavel.protocols.product import Source

CALCULATION = "a calculation"
"""The origin of a figure that has been worked out."""

_ADDRESS = re.compile(rf"{URL.pattern}|(?<![\w./-])[\w./-]+\.[a-z]{{2,4}}\b")
# A rounded figure has other digits than its source, so only so many are searched for one.
_LATEST = 60
_COMPARED = re.compile(r"(?:[<>]=?|==) *(\d+(?:\.\d+)?)")
_FORMAT = re.compile(r"(?<=\S):.?[<>^][+,_.\d]+[a-z%]?\}")
_FRACTION = re.compile(r"(?<![\d.])0?\.(\d\d)(?!\d)")
_SIZE = re.compile(r"\d[\d.,]* ?(?:[kKMG]i?B\b|bytes\b|[x×] ?\d[\d.,]*)")
_MAX_PARTS = 200
# Fewer words in quotation marks are as often a term or a title as a quotation.
_MIN_CITED_QUOTE, _MIN_UNCITED_QUOTE = 3, 5
_MAX_SHOWN_CHARS = 160
_MAX_PROBLEMS = 4
_CORRECT = "Correct it, cite the passage that has it, or write out its calculation."
_PRINT = "Use what the code printed, have code print it, or write out its calculation."
_OWN = "If it is your own estimate, put ~ before it."
_MEANT = "If it is meant to be, put it in backticks."
_ECHO = "is only what the author's own code has written in it. Compute it from the sources."


class _Result(NamedTuple):
    values: Values
    working: Passage
    is_assumed: bool
    """Whether a factor or another operand is in no source."""
    is_made_up: bool = False
    """Whether it rests on an estimate, or on no source at all."""


class Tracer:
    """`[n]` cites `shown[n - 1]`. A figure of `given`, such as the goal, needs no citation.

    `hearsay` is what earlier tasks said. It was checked there, so it fails nothing here, and
    proves nothing. `code` is what has run, if the text reports on data: it may then state no
    figure without a source, but for the thresholds and other settings that stand in that code.
    """

    def __init__(
        self,
        corpus: Corpus,
        shown: Sequence[Source] = (),
        given: Sequence[Source] = (),
        hearsay: str = "",
        code: str | None = None,
    ) -> None:
        self.corpus, self._shown, self._given = corpus, shown, Corpus(given)
        self._hearsay = Values.of(hearsay, worded=False)
        code = code and _FORMAT.sub("}", code)
        # A quantile of 0.95 is the 95th percentile.
        settings = _FRACTION.sub(r"\g<0> ; \1", code or "")
        self._settings = None if code is None else Values.of(settings, cells=True, worded=False)
        self._thresholds = Values.of(" ; ".join(_COMPARED.findall(code or "")), worded=False)
        echoes = (echo for source in given for echo in source.typed if NUMBER.fullmatch(echo))
        self._echoes = Values.of(" ; ".join(echoes), worded=False)
        self._results: list[_Result] = []
        self._results_by_digits: dict[str, list[_Result]] = defaultdict(list)
        self._cited_for: dict[str, list[Passage]] = defaultdict(list)
        """By the digits of a figure, the passages that some sentence cites for it."""

    def open(self, said: Said) -> Case:
        """Finds its passages, and works out its calculations."""
        sentence, shown, corpus = said.sentence, self._shown, self.corpus
        sources = [shown[n - 1] for n in sentence.numbers if 1 <= n <= len(shown)]
        fix = "Cite a passage that you were shown" if shown else "Cite nothing"
        problems = [
            f"The citation [{n or '?'}] is of no source that was read. {fix}."
            for n in sentence.numbers
            if not 1 <= n <= len(shown)
        ]
        cited = corpus.ranked(sentence.prose, "", corpus.of(sources))
        near = cited or corpus.search(sentence.prose, sentence.context, said.within)
        prose = _ADDRESS.sub(lambda address: "_" * len(address[0]), sentence.prose)
        # Words are held only against a passage that speaks of the same unit, so in English.
        worded = (f for f in worded_figures(prose) if any(f.unit in p.values.units for p in cited))
        stated = sorted((*figures(prose), *worded), key=lambda figure: figure.start)
        case = Case(said, cited, near, stated, [*said.problems, *problems])
        for calculation in calculations(sentence.prose, stated):
            self._calculate(case, calculation)
        for figure in case.figures if cited else ():
            self._cited_for[digits_of(figure)] += [p for p in cited if figure in p.values]
        return case

    def work_out(self, working: str) -> list[str]:
        """Lets claims use the result of a calculation. Returns what is wrong with it."""
        return self.open(Said(Sentence(working, working), "all")).problems

    def _calculate(self, case: Case, calculation: Calculation) -> None:
        prose, own, before = case.sentence.prose, calculation.figures, len(case.problems)
        case.figures = [figure for figure in case.figures if figure not in own]
        holders, is_assumed, is_made_up = self._trace_operands(case, calculation)
        scales = {scale for passage in holders for scale in passage.scales}
        known = _source_scale(calculation, holders)
        said = calculation.written_in(prose)
        if not calculation.is_right(scales, known):
            shown, right = said[:_MAX_SHOWN_CHARS], calculation.correct
            case.problems.append(f"The calculation {shown} is wrong: it comes to {right}.")
            case.problems += [_MEANT] * (case.said.demand != "all" and not holders)
        if len(case.problems) > before:
            return
        case.is_calculated, case.is_assumed = True, case.is_assumed or is_assumed
        figure = calculation.result.figures[-1]
        self._keep(figure, said, [known] if known else scales, is_assumed, is_made_up)

    def add_total(self, figure: Figure, working: str) -> None:
        """The sum of a table's column, whose cells are claims of their own."""
        self._keep(figure, working, (), False, False)

    def _keep(self, figure: Figure, working: str, scales: Collection[float], *doubts: bool) -> None:
        values = Values((*figure.readings, *(figure.value * scale for scale in scales)))
        result = _Result(values, Passage(Source(origin=CALCULATION, text=working)), *doubts)
        self._results.append(result)
        self._results_by_digits[digits_of(figure)].append(result)

    def _trace_operands(
        self, case: Case, calculation: Calculation
    ) -> tuple[list[Passage], bool, bool]:
        """The passages that hold them, and the two doubts of a `_Result`."""
        holders, missing, is_assumed, is_made_up = [], [], False, False
        for operand, is_usual in calculation.expression.operands():
            for figure in _forms(operand.unrounded):
                if holder := self.corpus.holder(figure, case.near) or self._given_holder(figure):
                    holders.append(holder)
                    case.note(figure, holder)
                    break
            else:
                if result := self._result(operand.unrounded):
                    holders.append(result.working)
                    is_made_up |= result.is_made_up
                    case.statements += result.working.statements[:1]
                elif not is_usual and operand not in self._hearsay:
                    missing.append(operand)
                is_assumed |= result is None or result.is_assumed
        demand = case.said.demand
        is_held = case.cited or demand == "all" or (demand == "related" and holders)
        for operand in missing:
            if operand in self._echoes or (
                is_held and self.corpus.passages and not operand.is_rough
            ):
                self._refuse(case, operand, f"is in no source. {_OWN}", "operand")
            elif not operand.is_rough or demand == "all":
                case.gaps.append(operand.text)
        return holders, is_assumed or not holders, is_made_up or bool(missing) or not holders

    def _given_holder(self, figure: Figure) -> Passage | None:
        latest = (passage for passage in self._given.passages[:_LATEST] if figure in passage.values)
        return next(latest, None) or self._given.holder(figure)

    def _result(self, figure: Figure) -> _Result | None:
        results = (*self._results_by_digits[digits_of(figure)][:_LATEST], *self._results[-_LATEST:])
        return next((result for result in results if figure in result.values), None)

    def _refuse(self, case: Case, figure: Figure, why: str, kind: str = "figure") -> None:
        why = why.removesuffix(f" {_OWN}") if case.said.demand == "all" and case.said.file else why
        case.problems.append(
            f"The {kind} {figure.measured} {_ECHO if figure in self._echoes else why}"
        )

    def trace_figures(self, case: Case) -> None:
        said = case.said
        for figure in (figure for figure in case.figures if figure.text not in said.computed):
            if len(case.problems) > _MAX_PROBLEMS:
                return
            result = self._result(figure.rounded)
            is_worked_out = result and not result.is_made_up
            near = () if is_worked_out or said.demand == "none" else case.near[:NEAR]
            if other := rivals.correction(case.sentence, figure, near):
                _contradict(case, figure, other)
                case.unsourced += figure._replace(is_rough=True).rounded in other.values
            elif holder := self._holder(case, figure):
                case.note(figure.rounded, holder)
            elif result:
                case.statements += result.working.statements[:1]
                case.gaps += [figure.text] * result.is_made_up
            elif figure not in self._hearsay and not cases.is_a_place(case, figure):
                self._miss(case, figure)

    def _holder(self, case: Case, figure: Figure) -> Passage | None:
        """A cited figure must be in its passage, unless the sentence only repeats it beside one."""
        for form in (figure, figure.rounded):
            own = (p for p in case.cited or case.near[:NEAR] if form in p.values)
            if holder := next(own, None) or self._given_holder(form):
                return holder
        if not case.cited:
            holder, within = self.corpus.holder(figure, case.near), case.said.within
            return holder if holder and (not within or holder.source.origin in within) else None
        has_own = any(other in passage.values for other in case.figures for passage in case.cited)
        others = list(self._cited_for[digits_of(figure)]) if has_own else []
        for source in (passage.source for passage in case.cited):
            parts = self.corpus.documents[source.origin][:_MAX_PARTS]
            others += [part for part in parts if has_own or part.source.place == source.place]
        return next((passage for passage in others if figure in passage.values), None)

    def _miss(self, case: Case, figure: Figure) -> None:
        sentence, demand, within = case.sentence, case.said.demand, case.said.within
        is_minor = cases.is_minor(sentence.prose, figure)
        is_data = self.corpus.has_documents and (
            sentence.table or (case.said.file and figure.is_money)
        )
        is_held = demand == "all" or (demand == "related" and bool(is_data or case.is_related))
        if self._settings is not None and (case.said.file or not _is_a_size(sentence, figure)):
            # The code of a chart is full of small numbers, of which one would pass for any share.
            is_setting = figure.unit != "%" and _is_plain(abs(figure.value))
            is_held |= not (is_setting and figure.unrounded in self._settings)
            is_held &= figure.unrounded not in self._thresholds
        if case.cited and not (is_minor and cases.is_a_label(sentence, figure)):
            where = " or ".join(f"the cited passage of {p.source.label}" for p in case.cited[:3])
            self._refuse(case, figure, f"is not in {where}. {_CORRECT}")
            rough = figure._replace(is_rough=True).rounded
            case.unsourced += any(rough in passage.values for passage in case.cited)
        elif is_minor:
            if demand != "none" and (other := rivals.recount(sentence, figure, case.near)):
                _contradict(case, figure, other)
            case.minor_gaps.append(figure.text)
        elif figure in self._echoes or (is_held and not figure.is_rough):
            where = f"is not in {', '.join(within)}." if within else "is in no source."
            case.unsourced += figure not in self._echoes
            fix = _CORRECT if self._settings is None else _PRINT
            self._refuse(case, figure, where if demand == "all" else f"{where} {fix} {_OWN}")
        else:
            case.gaps.append(figure.text)

    def trace_quotations(self, case: Case) -> None:
        demand = case.said.demand
        for quote in case.sentence.quotations:
            others = () if case.cited else self.corpus.search(quote, within=case.said.within)
            places = (*case.near, *others, *self._given.search(quote))
            if found := next(filter(None, (passage.quoted(quote) for passage in places)), None):
                case.quotes.append(found)
                continue
            count, shown = len(words(quote)), repr(quote[:_MAX_SHOWN_CHARS])
            labels = wording(" ".join(passage.source.label for passage in case.cited))
            is_a_title = quote.lower() != quote and not re.search(r"\b[a-zà-ÿ]{4}", quote)
            if case.cited and count >= _MIN_CITED_QUOTE and wording(quote) not in labels:
                case.problems.append(
                    f"The quotation {shown} is not in the cited passage of "
                    f"{case.cited[0].source.label}. Copy it exactly, or use your own words."
                )
            elif count >= _MIN_UNCITED_QUOTE and not is_a_title:
                case.problems += [f"The quotation {shown} is in no source."] * (demand == "all")
                case.gaps += [shown] * (demand == "related" and bool(self._shown))


def _is_plain(value: float) -> bool:
    """As a window, a factor or a bin's edge is. Any other number in the code is typed-in data."""
    return value < 10 or value % (1 if value <= 366 else 50) == 0


def _is_a_size(sentence: Sentence, figure: Figure) -> bool:
    """Of a file or a picture, which an account of the work may well mention."""
    return any(size.start() <= figure.start < size.end() for size in _SIZE.finditer(sentence.prose))


def _contradict(case: Case, figure: Figure, other: Statement) -> None:
    case.quotes.append(other.evidence)
    said = f"{other.passage.source.label} says “{other.evidence.quote[:_MAX_SHOWN_CHARS]}”"
    case.problems.append(f"The figure {figure.measured} does not agree with its source: {said}")


def _forms(operand: Figure) -> Iterator[Figure]:
    """1.19 and 0.81 come from 19%, and 7,500 in a table of thousands from 7.5 million."""
    yield operand
    if operand.unit != "%" and not operand.scale:
        if operand.value < 2 and not operand.text.isdecimal():
            yield figures(f"{abs(operand.value - 1) * 100:f}%")[0].unrounded
        if operand.value >= 100:
            yield from figures(f"{operand.value * 1000:f}")


def _source_scale(calculation: Calculation, holders: Collection[Passage]) -> float:
    """That which its source gives the first operand, where the text leaves it out."""
    operands = calculation.expression.figures
    scales = {r.scale for passage in holders for r in passage.values.matches(operands[0])}
    return scales.pop() if len(scales) == 1 and not any(f.scale for f in operands) else 0
