"""Money, time, tables and claims as people read them."""

import time
from collections.abc import Sequence
from shutil import get_terminal_size
from textwrap import TextWrapper
from typing import TYPE_CHECKING

from gavel.cli.output import one_line
from gavel.protocols.product import Claim
from gavel.views.claims import joined, quotations

if TYPE_CHECKING:
    from gavel.views.goals import Allowed
    from gavel.views.items import RowCounts
    from gavel.views.steps import Spent


def dollars(usd: float) -> str:
    if 0 < usd < 0.0001:
        return f"${usd:.6f}"
    return f"${usd:,.2f}" if usd >= 1 or round(usd, 2) == usd else f"${usd:.4f}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if rest else f"{minutes} min"


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spending(cost: "Spent") -> str:
    return counted(cost.tokens, "token") + (f", {dollars(cost.usd)}" if cost.priced else "")


def standing(rows: "RowCounts") -> str:
    said = f"{rows.done:,} of {rows.total:,} done" + f", {rows.failed:,} failed" * bool(rows.failed)
    if not (cost := rows.to_come) or not cost.tokens:
        return said
    amount = dollars(cost.usd) if cost.priced and cost.usd else counted(cost.tokens, "token")
    return f"{said}, about {amount} to come"


def allowed(caps: "Allowed") -> str:
    totals = (f"{caps.tokens:,} tokens, " if caps.tokens else "") + duration(60 * caps.minutes)
    if caps.usd is not None:
        return f"{dollars(caps.usd)}, {totals}"
    why = f" (no known price for {some(caps.unpriced)}, so dollars do not cap its calls)"
    return totals + (why if caps.unpriced else "")


def some(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(one_line(name, 200) for name in names[:most]) + more


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def claim_list(claims: Sequence[Claim]) -> str:
    """The unsupported ones come last, where they stay on the screen."""
    shown, order = [], ("supported", "unjudged", "unsupported")
    width = max(get_terminal_size((10_000, 0)).columns, 40)  # a pipe has no edge
    for claim in sorted(claims, key=lambda claim: order.index(claim.verdict)):
        where = joined(claim.file, claim.place)
        by = "" if (claim.verdict, claim.by) == ("unjudged", "code") else f"By {claim.by}: "
        lines = [(claim.verdict, claim.text + (where and f" ({where})")), ("", by + claim.reason)]
        lines += [
            ("", f'{role}: "{words.quote}" ({joined(words.source, words.place)})')
            for role, words in quotations(claim)
        ]
        for word, text in lines:
            shown += TextWrapper(width, f"{word:13}", " " * 13).wrap(one_line(text, 2000))
        shown.append("")
    return "\n".join(shown)
