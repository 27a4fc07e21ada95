"""Money, time and tables as people read them."""

from collections.abc import Sequence

from gavel.cli.output import one_line
from gavel.protocols.cost import Cost
from gavel.protocols.goal import Budget


def dollars(usd: float) -> str:
    if 0 < usd < 0.0001:
        return f"${usd:.6f}"
    return f"${usd:,.2f}" if usd >= 1 or round(usd, 2) == usd else f"${usd:.4f}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if rest else f"{minutes} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spending(cost: Cost, *, priced: bool = True) -> str:
    return counted(cost.tokens, "token") + (f", {dollars(cost.usd)}" if priced else "")


def allowed(budget: Budget) -> str:
    return f"{dollars(budget.cost.usd)}, {budget.cost.tokens:,} tokens, {duration(budget.seconds)}"


def some(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(one_line(name, 200) for name in names[:most]) + more


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
