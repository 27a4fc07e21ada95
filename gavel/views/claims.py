"""The verdicts on a document's claims: in a sentence, and as a page that needs nothing else."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from string import Template

from gavel.intake.checking import REPORT_MARK, is_report
from gavel.intake.mistakes import expanded
from gavel.protocols.codec import Wire
from gavel.protocols.errors import InputError
from gavel.protocols.events import GoalStatus
from gavel.protocols.product import Claim, Evidence
from gavel.views.result import Documents

_TITLES = {"unsupported": "Unsupported", "unjudged": "Not checked", "supported": "Supported"}


class Report(Wire):
    """What `gavel.check` returns, and `gavel check --json` prints."""

    document: str
    claims: list[Claim]
    warnings: list[str]
    documents: Documents
    id: str | None = None
    """The goal in which a model judged, if there was one."""
    status: GoalStatus | str = "done"
    """Any other means that the judge did not finish, and that the verdicts are code's alone."""

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write each claim beside its evidence. No file is replaced but an earlier report."""
        target = place_for_report(path)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(_page(self), "utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {target}: {error.strerror}.") from None


def place_for_report(path: str | os.PathLike[str]) -> Path:
    target = expanded(path)
    if os.access(target, os.F_OK) and target.stat().st_size and not is_report(target):
        raise InputError(f"{target} exists, and is not an earlier report. Name a new file for it.")
    return target


def summary(claims: Sequence[Claim]) -> str:
    count = Counter(claim.verdict for claim in claims)
    judges = Counter(claim.by for claim in claims if claim.verdict == "supported")
    by = ", ".join(f"{number:,} by {name}" for name, number in judges.items())
    return (
        f"{len(claims):,} claim{'s' * (len(claims) != 1)}: {count['supported']:,} supported"
        f"{by and f' ({by})'}, {count['unsupported']:,} unsupported, "
        f"{count['unjudged']:,} not checked."
    )


def quotations(claim: Claim) -> Iterator[tuple[str, Evidence]]:
    """Each with the word for what it is to the claim."""
    role = "Evidence" if claim.verdict == "supported" else "Nearest"
    yield from ((role, words) for words in claim.evidence if words not in claim.dissent)
    yield from (("Dissent", words) for words in claim.dissent)


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _page(report: Report) -> str:
    numbered, documents = list(enumerate(report.claims, 1)), report.documents
    totals, sections = [], []
    for verdict, title in _TITLES.items():
        rows = [_row(number, claim) for number, claim in numbered if claim.verdict == verdict]
        link = f'class="{verdict}" href="#{verdict}"' if rows else ""
        totals.append(f"<a {link}><b>{len(rows):,}</b> {title}</a>")
        sections += [f'<h2 id="{verdict}">{title}</h2>', *rows] if rows else []
    sources = dict.fromkeys(documents.used, "quoted") | dict.fromkeys(documents.unused, "read")
    sources |= documents.unreadable | documents.skipped
    return Template(Path(__file__).with_name("report.html").read_text("utf-8")).substitute(
        mark=REPORT_MARK,
        style=Path(__file__).with_name("report.css").read_text("utf-8"),
        document=escape(report.document),
        summary=escape(summary(report.claims)),
        totals="".join(totals),
        cells="".join(f'<a class="{c.verdict}" href="#c{n}" title="{n}"></a>' for n, c in numbered),
        warnings="".join(f"<li>{escape(warning)}</li>" for warning in report.warnings),
        sections="\n".join(sections),
        sources="".join(f"<li>{escape(f'{name}: {fate}')}</li>" for name, fate in sources.items()),
    )


def _row(number: int, claim: Claim) -> str:
    quotes = "".join(
        f'<figure class="{role}"><blockquote dir="auto">{escape(words.quote)}</blockquote>'
        f"<small><b>{role}</b> {escape(joined(words.source, words.place))}</small></figure>"
        for role, words in quotations(claim)
    )
    return (
        f'<article id="c{number}" class="{claim.verdict}"><div><small><b>{claim.verdict}</b> by '
        f"{escape(claim.by)}<span>{escape(joined(f'Claim {number}', claim.place))}</span></small>"
        f'<p dir="auto">{escape(claim.text)}</p><small>{escape(claim.reason)}</small></div>'
        f"<div>{quotes or '<small>No passage to show.</small>'}</div></article>"
    )
