"""Holds each claim against the passages that it cites. Pure."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gavel.agents.claims import URL, Claim, words
from gavel.agents.figures import Figure, Values, computed, figures
from gavel.protocols.product import Finding, Source

_REPORTS = r"says?|said|states?|stated|reads|reports?|shows?|confirms?|notes?|lists|according to"
_REPORTING = re.compile(rf"\b(?:{_REPORTS}|fetched|visited)\b", re.IGNORECASE)
_INTRODUCES = re.compile(rf"\b(?:{_REPORTS})(?: that)?[:,]? *\Z", re.IGNORECASE)
_PAGE_SAYS = re.compile(rf"\bthe (?:web ?)?(?:page|site) (?:{_REPORTS})\b", re.IGNORECASE)
_COMPARING = re.compile(
    r"\b(?:than|vs|versus|compared?|against|whereas|while|but|unlike|above|below|beats?|only"
    r"|\w{3,}est|best|most|least|wins?|recommend\w*)\b",
    re.IGNORECASE,
)
_CALCULATING = re.compile(
    r"[=×+]|\b(?:total\w*|sum\w*|together|combined|overall|altogether|average|mean|differ\w*|gap"
    r"|more|less|fewer|than|cheaper|dearer|higher|lower|longer|shorter|sav(?:e|es|ing|ings)|extra"
    r"|times|per|each|annual\w*|yearly|a year|including|with|after|over|comes? to|works? out"
    r"|increas\w+|decreas\w+|rose|fell|grew|growth|drop\w*|up|down|by|share|margin|ratio)\b|% of",
    re.IGNORECASE,
)
# Fewer words in quotation marks are as often a term or a title as a quotation.
_MIN_QUOTED_WORDS = 5
_MAX_SHOWN_CHARS = 160


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    unsourced: list[str] = field(default_factory=list)
    """Figures with no source or computation."""


def _squeezed(text: str) -> str:
    """Only the letters and digits, since extraction breaks lines, words and punctuation."""
    return "".join(words(unicodedata.normalize("NFKC", text)))


def _address(url: str) -> str:
    return url.partition("://")[2].partition("#")[0].removeprefix("www.").rstrip("/").casefold()


def _values_in(source: Source) -> Values:
    cells = source.origin.endswith((".csv", ".json", ".jsonl", ")"))
    return Values.of(f"{source.label}\n{source.text}", cells=cells)


class Verifier:
    """`sources` can be cited. What is in `evidence` or `given`, such as the goal, need not be."""

    def __init__(
        self,
        claims: Sequence[Claim],
        sources: Sequence[Source],
        evidence: Sequence[Source],
        given: str,
    ) -> None:
        self._sources = sources
        self._read = (*sources, *evidence)
        self._given = "\n".join((given, *(source.text for source in evidence)))
        self._given_values = Values.of(self._given, cells=True)
        self._claims = claims
        cited = {n for claim in claims for n in claim.numbers if 1 <= n <= len(sources)}
        self._values = {n: _values_in(sources[n - 1]) for n in sorted(cited)}
        origins = {sources[n - 1].origin for n in cited}
        self._counts = Values([len(origins), len({source.origin for source in sources})])
        self._stated = [
            figure.value
            for claim in claims
            for figure in self._figures(claim)
            if self._holders(figure, claim.numbers)
        ]
        self._report = Report()

    def run(self) -> Report:
        for claim in self._claims:
            numbers = [n for n in claim.numbers if n in self._values]
            problems = [*self._invented(claim), *self._unread_pages(claim, numbers)]
            quotes = self._quotes(claim, numbers, problems) if numbers else {}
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

    def _quotes(self, claim: Claim, numbers: list[int], problems: list[str]) -> dict[int, str]:
        """The quotation that each cited passage holds."""
        found: dict[int, str] = {}
        for match in claim.quotations:
            quote = match[0][1:-1]
            parts = [_squeezed(part) for part in re.split(r"\.\.\.|…|\[[^\]]*\]", quote)]
            texts = {n: _squeezed(self._sources[n - 1].text) for n in numbers}
            holders = [n for n in numbers if all(part in texts[n] for part in parts)]
            found |= dict.fromkeys(holders, quote)
            introduced = _INTRODUCES.search(claim.prose[: match.start()])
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
        own = [figure for figure in stated if self._holders(figure, numbers)]
        confirmed = True
        for figure in stated:
            if figure in own or self._follows(figure, claim, numbers, stated):
                continue
            confirmed = False
            misplaced = self._holders(figure, self._values)
            if not numbers or (not misplaced and figure in computed(self._stated)):
                self._report.unsourced.append(figure.text)
            else:
                problems.append(
                    f"The figure {figure.text} is not in {self._named(numbers)}. "
                    "Correct it, cite the passage that has it, or show the calculation."
                )
        return confirmed

    def _follows(
        self, figure: Figure, claim: Claim, numbers: list[int], near: list[Figure]
    ) -> bool:
        """Whether a figure that the claim's own passages lack stands on something else."""
        if figure in self._given_values or figure in self._counts:
            return True
        origins = {self._sources[n - 1].origin for n in numbers}
        holders = self._holders(figure, self._values)
        if any(self._sources[n - 1].origin in origins for n in holders):
            return True
        # A comparison may repeat a figure that has its citation elsewhere.
        if holders and (not numbers or _COMPARING.search(claim.prose)):
            return True
        known = [
            other.value
            for other in near
            if other is not figure
            and (self._holders(other, self._values) or other in self._given_values)
        ]
        pools = [known]
        if not numbers or _CALCULATING.search(claim.prose):
            passages = [f.value for n in numbers for f in figures(self._sources[n - 1].text)]
            pools += [self._stated, list(dict.fromkeys(known + self._stated))]
            # Among very many numbers, some sum gives almost any figure.
            pools += [passages + known] if len(passages) <= 12 else []
        follows = any(figure in computed(pool) for pool in pools)
        if follows:
            self._stated.append(figure.value)
        return follows

    def _figures(self, claim: Claim) -> list[Figure]:
        return figures(URL.sub("", claim.prose))

    def _holders(self, figure: Figure, numbers: Iterable[int]) -> list[int]:
        return [n for n in numbers if n in self._values and figure in self._values[n]]

    def _named(self, numbers: list[int]) -> str:
        """By label, since the next attempt numbers its sources anew."""
        return " or ".join(
            f"the cited passage of {self._sources[n - 1].label}" for n in numbers[:3]
        )
