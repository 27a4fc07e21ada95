"""What a task delivers, and how several tasks' products become one deliverable."""

import re
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Literal

from gavel.protocols import files
from gavel.protocols.codec import Codec, Wire

_NUMBERS = r"\[(\d{1,5}(?:\s*,\s*\d{1,5})*)\]"
# Code is matched first, so that `rows[1]` in backticks is never taken for a citation.
_CITATION = re.compile(rf"```.*?```|`[^`\n]*`|{_NUMBERS}(?!\()", re.DOTALL)


class Source(Wire):
    """A passage that was really read. Only code makes one, never a model."""

    origin: str
    """An input's path, a URL, or a tool call."""
    place: str = ""
    """Where in it: "page 3", "sheet Costs, rows 2-40"."""
    text: str
    recalled: str = ""
    """If it comes from memory, the ISO date on which it was read."""

    @property
    def id(self) -> str:
        return sha256(f"{self.origin}\0{self.place}\0{self.text}".encode()).hexdigest()[:24]

    @property
    def label(self) -> str:
        recalled = self.recalled and f"recalled, read on {self.recalled}"
        return ", ".join(part for part in (self.origin, self.place, recalled) if part)


class Finding(Wire):
    """A supported claim with its passage, as memory keeps it."""

    claim: str
    source: Source
    quote: str = ""


class Evidence(Wire):
    source: str
    """An input's path, a URL or a tool call."""
    place: str
    quote: str
    """Words that code has found there."""


class Claim(Wire):
    """A sentence or a table row, and what became of it."""

    text: str
    verdict: Literal["supported", "unsupported", "unjudged"]
    by: str
    """`code`, or the name of the model that judged it."""
    reason: str
    evidence: tuple[Evidence, ...] = ()
    """The words that support it. For any other verdict, those that come nearest."""
    dissent: tuple[Evidence, ...] = ()
    """The words of sources that say otherwise."""
    file: str = ""
    """The file in which it stands. Empty for the answer."""
    place: str = ""
    """Where in that file, if its format has pages or slides."""


class Coverage(Wire):
    """What became of the input documents."""

    used: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()
    unreadable: dict[str, str] = {}


class Passed(Wire):
    """What a `run` check passed on."""

    files: str
    """The `fingerprint` of the product."""
    answer: str


class Product(Wire):
    answer: str
    sources: tuple[Source, ...] = ()
    """`[n]` in the answer cites `sources[n - 1]`."""
    evidence: tuple[Source, ...] = ()
    """Tool results behind the answer that it does not cite; a later task may."""
    claims: tuple[Claim, ...] = ()
    findings: tuple[Finding, ...] = ()
    versions: dict[str, files.Version] = {}
    """The files that this task, or one before it, changed."""
    given: tuple[str, ...] = ()
    """In a deliverable that is being revised: the files that the user has changed or added."""
    coverage: Coverage | None = None
    warnings: tuple[str, ...] = ()
    passed: dict[str, Passed] = {}
    """By command, the `run` checks of this task and of those before it."""
    feedback: tuple[str, ...] = ()
    """All that the checks said, where that is too long to be a reason."""

    @property
    def fingerprint(self) -> str:
        contents = sorted((path, v.blob and v.blob.sha256) for path, v in self.versions.items())
        return sha256(repr(contents).encode()).hexdigest()[:24]

    @property
    def outdated(self) -> dict[str, Passed]:
        """The `run` checks that passed on other files than these."""
        now = self.fingerprint
        return {command: passed for command, passed in self.passed.items() if passed.files != now}

    @property
    def files(self) -> dict[str, files.Blob]:
        return {path: v.blob for path, v in sorted(self.versions.items()) if v.blob is not None}

    @property
    def text(self) -> str:
        """The answer as a reader gets it."""
        return with_source_list(self.answer, self.sources)


PRODUCT: Codec[Product] = Codec(Product)


def cited(text: str) -> list[int]:
    """The numbers that a text cites, in order of first mention."""
    groups = (match[1] for match in _CITATION.finditer(text) if match[1])
    return list(dict.fromkeys(int(number) for group in groups for number in group.split(",")))


def renumber(text: str, sources: Sequence[Source], number: Callable[[Source], int]) -> str:
    """Rewrite citations of `sources` to other numbers. Other bracketed numbers stay as they are."""

    def rewrite(match: re.Match[str]) -> str:
        old = [int(n) for n in match[1].split(",")] if match[1] else []
        if not old or not all(1 <= n <= len(sources) for n in old):
            return match[0]
        return "".join(f"[{new}]" for new in dict.fromkeys(number(sources[n - 1]) for n in old))

    return _CITATION.sub(rewrite, text) if sources else text


def with_source_list(text: str, sources: Sequence[Source]) -> str:
    is_json = text.lstrip().startswith(("{", "[{")) and text.rstrip().endswith(("}", "}]"))
    if not sources or is_json:
        return text
    lines = (f"[{n}] {source.label}" for n, source in enumerate(sources, 1))
    return "\n".join((text.rstrip(), "", "Sources:", *lines))


class Numbering:
    """Gives each source a number, in the order in which they are first shown."""

    def __init__(self) -> None:
        self.sources: list[Source] = []
        self._numbers: dict[str, int] = {}

    def __call__(self, source: Source) -> int:
        number = self._numbers.setdefault(source.id, len(self.sources) + 1)
        if number > len(self.sources):
            self.sources.append(source)
        return number


def join_coverage(parts: Sequence[Coverage | None]) -> Coverage | None:
    known = [part for part in parts if part is not None]
    if not known:
        return None
    used = {path for part in known for path in part.used}
    return Coverage(
        used=tuple(sorted(used)),
        unused=tuple(sorted({path for part in known for path in part.unused} - used)),
        unreadable={path: why for part in known for path, why in part.unreadable.items()},
    )


def join(products: Sequence[Product]) -> Product:
    """One deliverable, with one numbering of sources and no model call."""
    if len(products) == 1:
        return products[0]
    number = Numbering()
    answers = [renumber(product.answer, product.sources, number) for product in products]
    versions, conflicts = files.merge(product.versions for product in products)
    warnings = [warning for product in products for warning in product.warnings]
    return Product(
        answer="\n\n".join(answers),
        sources=tuple(number.sources),
        claims=tuple(claim for product in products for claim in product.claims),
        findings=tuple(finding for product in products for finding in product.findings),
        versions=versions,
        coverage=join_coverage([product.coverage for product in products]),
        warnings=tuple(dict.fromkeys(warnings + conflicts)),
        passed={command: on for product in products for command, on in product.passed.items()},
    )
