"""Holds each claim against the passages that it cites. Pure."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

from gavel.agents.checks.claims import URL, Claim, words
from gavel.agents.checks.figures import Figure, Values, figures, is_computed, worded_figures
from gavel.agents.documents.marks import ASIDE, NOTE_MARK
from gavel.protocols.product import Finding, Source

_REPORTS = r"says?|said|states?|stated|reads|reports?|shows?|confirms?|notes?|lists|according to"
_REPORTING = re.compile(rf"\b(?:{_REPORTS}|fetched|visited)\b", re.IGNORECASE)
_INTRODUCES = re.compile(rf"\b(?:{_REPORTS})(?: that)?[:,]? *\Z", re.IGNORECASE)
_PAGE_SAYS = re.compile(rf"\bthe (?:web ?)?(?:page|site) (?:{_REPORTS})\b", re.IGNORECASE)
_DOCUMENT = r"[\w-]+\.(?:pdf|docx|xlsx)\b"
_DOCUMENT_SAYS = re.compile(
    rf"\baccording to [`*]*({_DOCUMENT})|(?<![\w-])({_DOCUMENT})[`*]* (?:{_REPORTS})\b",
    re.IGNORECASE,
)
_PAGE = re.compile(r"\b(?:page|p\.) ?(\d{1,4})\b(?![.,–-]\d)", re.IGNORECASE)
_COMPARING = re.compile(r"\b(?:than|vs|versus|compared?|against|unlike|beats?)\b", re.IGNORECASE)
_CONTRASTING = re.compile(r"\b(?:whereas|while|but|above|below|not|rather|instead)\b|;")
_CALCULATING = re.compile(
    r"[=×+]|\b(?:total\w*|sum\w*|together|combined|overall|altogether|average|mean|differ\w*|gap"
    r"|more|less|fewer|than|cheaper|dearer|higher|lower|longer|shorter|sav(?:e|es|ing|ings)|extra"
    r"|times|per|each|annual\w*|yearly|a year|including|after|over|comes? to|works? out|faster"
    r"|sooner|later|earlier|increas\w+|decreas\w+|rose|fell|grew|growth|drop\w*|margin|ratio)\b"
    r"| (?:by|up|down) (?:\w{3} |\W)?\d|% of",
    re.IGNORECASE,
)
_COUNTING = re.compile(r"\b(?:all|the|these|those|of|from|across|are|compar\w+) \Z|\A\Z", re.I)
_REFERENCE = re.compile(
    rf"{URL.pattern}|(?<![\w./-])[\w./-]+\.[a-z]{{2,4}}\b"
    r"|\b(?:pages?|pp?\.|lines?|rows?|paragraphs?|sections?|slides?) ?\d+(?:[.–-]\d+)*",
    re.IGNORECASE,
)
_MAX_PASSAGE_OPERANDS = 12
_NEAR = 8
_MAX_CLAIM_CHARS = 2000
# Fewer words in quotation marks are as often a term or a title as a quotation.
_MIN_QUOTED_WORDS = 5
_MAX_SHOWN_CHARS = 160
# The search for an explanation is slow, and past so many vain ones it changes no verdict.
_MAX_UNEXPLAINED = 200
_MAX_PROBLEMS = 8


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    unsourced: list[str] = field(default_factory=list)
    """Figures with no source or computation."""
    unfound: list[str] = field(default_factory=list)
    """Quotations that cite nothing, and are in nothing that was read."""


def _squeezed(text: str) -> str:
    """Only the letters and digits, since extraction breaks lines, words and punctuation."""
    return "".join(words(unicodedata.normalize("NFKC", text)))


def _quotable(passage: str) -> str:
    """A quotation may keep or leave out footnote marks and the addresses behind words."""
    as_seen = ASIDE.sub("", passage)
    return " ".join(map(_squeezed, {passage, as_seen, NOTE_MARK.sub("", as_seen)}))


def _parts(quote: str) -> list[str]:
    return [_squeezed(part) for part in re.split(r"\.\.\.|…|\[[^\]]*\]", quote)]


def _address(url: str) -> str:
    return url.partition("://")[2].partition("#")[0].removeprefix("www.").rstrip("/").casefold()


def _values_in(source: Source) -> Values:
    cells = source.origin.endswith((".csv", ".json", ".jsonl", ")"))
    return Values.of(f"{source.text}\n{source.recalled}", cells=cells)


class Verifier:
    """`sources` can be cited. What is in `evidence` or `given`, such as the goal, need not be."""

    def __init__(
        self,
        claims: Sequence[Claim],
        sources: Sequence[Source],
        evidence: Sequence[Source],
        given: str,
        files: Collection[str],
    ) -> None:
        self._sources = sources
        self._files = files
        self._read = (*sources, *evidence)
        self._given = "\n".join((given, *(source.text for source in evidence)))
        self._given_values = Values.of(self._given, cells=True, worded=False)
        self._claims = claims
        cited = {n for claim in claims for n in claim.numbers if 1 <= n <= len(sources)}
        self._values = {n: _values_in(sources[n - 1]) for n in sorted(cited)}
        origins = {sources[n - 1].origin for n in cited}
        self._counts = Values([len(origins), len({source.origin for source in sources})])
        self._stated = [
            figure
            for claim in claims
            for figure in self._figures(claim)
            if self._holders(figure, claim.numbers)
        ]
        self._has_totals = any(
            "|" in claim.prose and not claim.numbers and _CALCULATING.search(claim.prose)
            for claim in claims
        )
        self._derived: set[float] = set()
        self._unexplained = 0
        self._report = Report()

    def run(self) -> Report:
        for claim in self._claims:
            numbers = [n for n in claim.numbers if n in self._values]
            problems = [*self._invented(claim), *self._unread_pages(claim, numbers)]
            problems += [*self._unread_documents(claim), *self._wrong_pages(claim, numbers)]
            quotes = self._quotes(claim, numbers, problems) if numbers else {}
            if not claim.numbers:
                self._report.unfound += self._unfound(claim)
            confirmed = self._check_figures(claim, numbers, problems)
            shown = claim.text[:_MAX_SHOWN_CHARS]
            self._report.failures += [f"{problem} In: {shown!r}" for problem in problems]
            if confirmed and not problems and claim.text:
                self._report.findings += [
                    Finding(claim=claim.text, source=self._sources[n - 1], quote=quotes.get(n, ""))
                    for n in numbers
                ]
        return self._report

    def _invented(self, claim: Claim) -> Iterable[str]:
        for n in claim.numbers:
            if n not in self._values:
                fix = "Cite a passage that you were shown" if self._sources else "Cite nothing"
                yield f"The citation [{n or '?'}] is of no source that was read. {fix}."

    def _unread_pages(self, claim: Claim, numbers: list[int]) -> Iterable[str]:
        urls = URL.findall(claim.prose)
        if not urls and not self._read and _PAGE_SAYS.search(claim.prose):
            yield "No page was fetched, so do not report what one says."
        if not urls or not _REPORTING.search(URL.sub("", claim.prose)):
            return
        # A cited passage may itself name an address.
        named = [self._sources[n - 1].text for n in numbers]
        read = " ".join(named + [source.label for source in self._read]).casefold()
        for url in urls:
            if _address(url) not in read:
                yield f"The page {url} was never fetched, so do not report what it says."

    def _unread_documents(self, claim: Claim) -> Iterable[str]:
        for match in _DOCUMENT_SAYS.finditer(claim.prose):
            name = match[1] or match[2]
            is_a_file = any(path.casefold().endswith(name.casefold()) for path in self._files)
            if not is_a_file and _squeezed(name) not in self._everything:
                yield f"No document {name} was read, so do not report what it says."

    def _wrong_pages(self, claim: Claim, numbers: list[int]) -> Iterable[str]:
        cited = [self._sources[n - 1] for n in numbers]
        if not cited or not all(_PAGE.match(source.place) for source in cited):
            return
        # A passage may itself refer to a page, or bear a printed number.
        known = {n for s in cited for n in re.findall(r"\d+", f"{s.place} {s.text}")}
        named = _PAGE.findall(claim.prose)
        if named and known.isdisjoint(named):
            yield f"Page {named[0]} is not the page of {self._named(numbers)}. Correct it."

    @cached_property
    def _everything(self) -> str:
        return _squeezed("".join((self._given, *(s.label + s.text for s in self._read))))

    def _unfound(self, claim: Claim) -> Iterable[str]:
        if not self._sources or not _REPORTING.search(claim.prose):
            return
        for quote in (match[0][1:-1] for match in claim.quotations):
            is_long = len(words(quote)) >= _MIN_QUOTED_WORDS
            if is_long and not all(part in self._everything for part in _parts(quote)):
                yield quote[:_MAX_SHOWN_CHARS]

    def _quotes(self, claim: Claim, numbers: list[int], problems: list[str]) -> dict[int, str]:
        """The quotation that each cited passage holds."""
        found: dict[int, str] = {}
        texts: dict[int, str] = {}
        for match in claim.quotations:
            quote = match[0][1:-1]
            parts = _parts(quote)
            texts = texts or {n: _quotable(self._sources[n - 1].text) for n in numbers}
            holders = [n for n in numbers if all(part in texts[n] for part in parts)]
            found |= dict.fromkeys(holders, quote)
            introduced = _INTRODUCES.search(claim.prose[max(match.start() - 40, 0) : match.start()])
            if holders or (len(words(quote)) < _MIN_QUOTED_WORDS and not introduced):
                continue
            elsewhere = _squeezed(
                self._given + "".join(self._sources[n - 1].label for n in numbers)
            )
            if not all(part in elsewhere + "".join(texts.values()) for part in parts):
                problems.append(
                    f"The quotation {quote[:_MAX_SHOWN_CHARS]!r} is not in {self._named(numbers)}. "
                    "Copy it exactly, or use your own words."
                )
        return found

    def _check_figures(self, claim: Claim, numbers: list[int], problems: list[str]) -> bool:
        """Whether every figure is accounted for."""
        stated = self._figures(claim)
        has_own = any(self._holders(figure, numbers) for figure in stated)
        confirmed = True
        for place, figure in enumerate(stated):
            if self._holders(figure, numbers):
                continue
            if not numbers and self._unexplained > _MAX_UNEXPLAINED:
                confirmed = False
                self._report.unsourced += [] if self._is_read(figure) else [figure.text]
                continue
            if self._is_known(figure, claim, numbers, has_own=has_own):
                continue
            if self._follows(figure, claim, numbers, stated[max(place - _NEAR, 0) : place + _NEAR]):
                self._stated.append(figure)
                self._derived.add(figure.value)
                continue
            confirmed = False
            self._unexplained += 1
            # Drawn from several passages, it may be a calculation that is not in English.
            if not numbers or (len(numbers) > 1 and is_computed(figure, self._stated)):
                self._report.unsourced.append(figure.text)
            else:
                problems.append(
                    f"The figure {figure.measured} is not in {self._named(numbers)}. "
                    "Correct it, cite the passage that has it, or show the calculation."
                )
                if len(problems) > _MAX_PROBLEMS:
                    break
        return confirmed

    def _is_read(self, figure: Figure) -> bool:
        return figure in self._given_values or bool(self._holders(figure, self._values))

    def _is_known(self, figure: Figure, claim: Claim, numbers: list[int], *, has_own: bool) -> bool:
        """Whether a figure that the claim's own passages lack may stand there all the same."""
        if figure in self._given_values or figure.value in self._derived:
            return True
        # "Site 12" may be what the model calls site12.pdf.
        named = (re.findall(r"\d+", self._sources[n - 1].origin) for n in numbers or self._values)
        if any(figure.text.lstrip("0") == digits.lstrip("0") for each in named for digits in each):
            return True
        if figure in self._counts and _COUNTING.search(
            _REFERENCE.sub("", claim.prose)[: figure.start]
        ):
            return True
        holders = self._holders(figure, self._values)
        repeats = bool(holders) and figure in Values(other.value for other in self._stated)
        # Another part of the same document may give a figure's context, but not the figure.
        for own, other in product(numbers, holders):
            cited, holder = self._sources[own - 1], self._sources[other - 1]
            if cited.origin == holder.origin and (
                has_own or repeats or cited.place == holder.place
            ):
                return True
        # A comparison may repeat a figure that has its citation elsewhere.
        if not holders or not numbers or _COMPARING.search(claim.prose):
            return bool(holders)
        return bool(has_own and repeats and _CONTRASTING.search(claim.prose))

    def _follows(
        self, figure: Figure, claim: Claim, numbers: list[int], around: list[Figure]
    ) -> bool:
        near = [
            other
            for other in around
            if other != figure
            and (self._holders(other, self._values) or other in self._given_values)
        ]
        pools = [near]
        # A table's heading, not its row, says that a column is a total.
        in_a_total = "|" in claim.prose and self._has_totals
        if not numbers or in_a_total or _CALCULATING.search(claim.prose[:_MAX_CLAIM_CHARS]):
            read = [f for n in numbers for f in figures(self._sources[n - 1].text)]
            once = {other.value: other for other in (*self._stated, *near)}
            pools += [self._stated, list(once.values())]
            # Among very many numbers, some sum gives almost any figure.
            pools += [read + near] if len(read) <= _MAX_PASSAGE_OPERANDS else []
        return any(is_computed(figure, pool) for pool in pools)

    def _figures(self, claim: Claim) -> list[Figure]:
        prose = _REFERENCE.sub("", claim.prose)
        # Words are held only against a passage that speaks of the same unit, so in English.
        units = {unit for n in claim.numbers if n in self._values for unit in self._values[n].units}
        worded = [f for f in worded_figures(prose) if f.readings[0].unit in units]
        return sorted(figures(prose) + worded, key=lambda figure: figure.start)

    def _holders(self, figure: Figure, numbers: Iterable[int]) -> list[int]:
        return [n for n in numbers if n in self._values and figure in self._values[n]]

    def _named(self, numbers: list[int]) -> str:
        """By label, since the next attempt numbers its sources anew."""
        return " or ".join(
            f"the cited passage of {self._sources[n - 1].label}" for n in numbers[:3]
        )
