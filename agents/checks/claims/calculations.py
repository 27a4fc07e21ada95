"""Calculations that a text writes out: where they stand, and whether they are right."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, product
from math import isclose, isfinite, log10
from typing import Any, NamedTuple

from gavel.agents.checks.claims.figures import Figure, figures, spelling

_SIGNS = str.maketrans("−–×·∗÷[]{}≈", "--***/()()=")
# A sentence is parsed as an outline, in which each figure is a # and each word a w.
_TOKEN = re.compile(r"[A-Za-z]{1,4}\(|(?<=[%t]) of\b|\*\*|[^\W\d_]+(?:['’]s)?|\S")
_UNSAID = re.compile(r"[€$£¥%~]|US|USD|EUR|GBP|JPY|CHF|[kKmMB]|bn")
_LABELS = re.compile(
    r"(?<=#)(?:w{0,3}/w+(?![w#])|w{1,4}|w{0,3}\([w#]{1,4}\))(?=[-+*/^=)])"
    r"|(?:(?<=[#)w][-+*/=])|(?<=[#)w][-+*/=]\())w{1,2}(?=#)"
)
_RUN = re.compile(r"[-+*/^()#=]+")
_IN_BRACKETS = re.compile(r"(-?#)w{0,3}\(([-+*/^()#]{3,})\)")
_RESULT = re.compile(r"\(-?#\)|[-+]?#")
_OPERATORS: dict[type, Callable[[float, float], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_MAX_TOKENS = 300
_USUAL_FACTORS = (*range(13), 24, 30, 52, 60, 100, 360, 365, 1000, 10**6)


class _Token(NamedTuple):
    sign: str
    figure: Figure | None = None
    is_sign: bool = False
    """A minus that clings to what follows it, and so may start the calculation."""


class Expression(NamedTuple):
    tokens: Sequence[_Token]
    tree: ast.expr
    """Its names are `n` and the place of a token."""

    @property
    def figures(self) -> list[Figure]:
        return [token.figure for token in self.tokens if token.figure]

    def value(self, point: str = "", *, scaled: bool = True, brackets: bool = False) -> float:
        """NaN if it has none. With `brackets`, (5) is -5, as in accounts."""

        def of(node: ast.expr) -> float:
            if isinstance(node, ast.UnaryOp):
                return -of(node.operand) if isinstance(node.op, ast.USub) else of(node.operand)
            if isinstance(node, ast.BinOp):
                left, right = of(node.left), of(node.right)
                right *= left if self._adds_a_share(node) else 1
                return float(_OPERATORS[type(node.op)](left, right))
            at = _place(node)
            around = "".join(token.sign for token in self.tokens[max(at - 1, 0) : at + 2])
            figure = self._figure(node)
            number = float(spelling(figure.text, point)) if point else _bare(figure)
            number *= 0.01 if figure.unit == "%" else (scaled and figure.scale) or 1
            return -number if brackets and around == "(#)" else number

        with suppress(ArithmeticError, TypeError, ValueError):
            return of(self.tree)
        return float("nan")

    def _figure(self, node: ast.expr) -> Figure:
        figure = self.tokens[_place(node)].figure
        assert figure
        return figure

    def _adds_a_share(self, node: ast.BinOp) -> bool:
        """As in 100 + 19%, but not in 34% + 11%, or 126 / 67 - 100%."""
        if not isinstance(node.op, ast.Add | ast.Sub) or not isinstance(node.right, ast.Name):
            return False
        if self._figure(node.right).unit != "%":
            return False
        is_ratio = any(isinstance(each, ast.Div) for each in ast.walk(node.left))
        units = {self._figure(name).unit for name in _names(node.left)}
        return "%" not in units and not is_ratio

    def constants(self) -> list[Figure]:
        """The divisor of a mean, and the 100 that makes a ratio a percentage."""
        found = []
        for node in (node for node in ast.walk(self.tree) if isinstance(node, ast.BinOp)):
            if isinstance(node.op, ast.Div) and isinstance(node.right, ast.Name):
                divisor = self._figure(node.right)
                found += [divisor] * (divisor.value == _terms(node.left))
            elif isinstance(node.op, ast.Mult) and "/" in _outline(self.tokens):
                sides = (
                    self._figure(s) for s in (node.left, node.right) if isinstance(s, ast.Name)
                )
                found += [figure for figure in sides if figure.value == 100]
        return found

    def operands(self) -> Iterator[tuple[Figure, bool]]:
        """Those that need a source, each with whether it may be a count or convert a unit."""
        factors: set[ast.expr] = set()
        for node in (node for node in ast.walk(self.tree) if isinstance(node, ast.BinOp)):
            if not isinstance(node.op, ast.Add | ast.Sub):
                factors |= {node.right, node.left if isinstance(node.op, ast.Mult) else node.right}
        constants = self.constants()
        for name in sorted(_names(self.tree), key=_place):
            figure = self._figure(name)
            is_neutral = figure.text in ("0", "100" if figure.unit == "%" else "1")
            if not is_neutral and figure not in constants:
                is_usual = (
                    figure.value in _USUAL_FACTORS and figure.unit != "%" and not figure.is_money
                )
                yield figure, name in factors and is_usual


class Calculation(NamedTuple):
    expression: Expression
    result: Expression
    steps: tuple[Figure, ...] = ()
    """Figures that stand between the two, and have been found right."""

    @property
    def figures(self) -> list[Figure]:
        return [*self.expression.figures, *self.steps, *self.result.figures]

    def written_in(self, text: str) -> str:
        start, end = min(f.start for f in self.figures), max(f.end for f in self.figures)
        tail = re.match(r"(?: ?(?:%|\w{0,3}illion|thousand|[kmMB]\b))?\)*", text[end:])
        return text[len(text[:start].rstrip("(-−~€$£")) : end + (tail.end() if tail else 0)]

    def is_right(self, scales: Collection[float] = (), known_scale: float = 0) -> bool:
        """The operands may be in one of `scales`, which headings name. They are in a known one."""
        last, scales = self.result.figures[-1], [known_scale] if known_scale else scales
        one_scale = len({known_scale, *(figure.scale for figure in self.figures)} - {0}) <= 1
        money = {figure.unit if figure.is_money else "" for figure in self.expression.figures}
        if last.is_money and len(money) == 1 and money.isdisjoint(("", last.unit)):
            return False  # euros do not add up to dollars
        is_amount = known_scale or any(money)
        if last.unit == "%" and is_amount and "/" not in _outline(self.expression.tokens):
            return False
        points = [p for p in ".," if all(spelling(f.text, p) for f in self.figures)] or [""]
        ways = product(points, (True, False)[: 1 + one_scale], (False, True), (False, True))
        for point, scaled, left, right in ways:
            value = self.expression.value(point, scaled=scaled, brackets=left)
            stated = self.result.value(point, scaled=scaled, brackets=right)
            slack = abs(stated) * 0.001
            if len(self.result.figures) == 1:
                decimals = (spelling(last.text, point or ".") or ".").partition(".")[2]
                slack = 0.500001 * 10.0 ** -len(decimals)
                slack *= 0.01 if last.unit == "%" else (scaled and last.scale) or 1
                if last.is_rough:
                    slack *= last.rounded.readings[0].slack / last.readings[0].slack
            if any(isclose(value * f, stated, abs_tol=slack) for f in self._factors(scales)):
                return True
        return False

    def _factors(self, scales: Collection[float]) -> list[float]:
        """What the expression may leave unsaid about its result."""
        operands, last = self.expression.figures, self.result.figures[-1]
        if last.unit == "%":
            divides = any(token.sign == "/" for token in self.expression.tokens)
            return [1, 0.01] if not divides or self.expression.constants() else [1]
        in_points = all(figure.unit == "%" for figure in operands)
        return [1, *[100] * in_points, *(scales if last.scale else ())]

    @property
    def correct(self) -> str:
        """What the result should be."""
        last, operands = self.result.figures[-1], self.expression.figures
        is_scaled = any(figure.scale for figure in operands)
        value = self.expression.value() / ((is_scaled and last.scale) or 1)
        is_rate = last.unit == "%" and all(c.value != 100 for c in self.expression.constants())
        return f"{written(value * 100)}%" if is_rate else written(value)


def written(value: float) -> str:
    if not isfinite(value):
        return "no number"
    decimals = max(6, 5 - int(log10(abs(value)))) if value else 1
    return f"{value:,.{decimals}f}".rstrip("0").removesuffix(".")


def _bare(figure: Figure) -> float:
    return figure.value / (figure.scale or 1)


def _place(node: ast.expr) -> int:
    assert isinstance(node, ast.Name)
    return int(node.id[1:])


def _names(node: ast.expr) -> list[ast.Name]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Name)]


def _terms(node: ast.expr) -> int:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        return _terms(node.left) + _terms(node.right)
    return _terms(node.operand) if isinstance(node, ast.UnaryOp) else 1


def _tokens(text: str, stated: Sequence[Figure]) -> list[_Token]:
    tokens, start, plain = list[_Token](), 0, text.translate(_SIGNS)
    for figure in (*stated, None):
        for match in _TOKEN.finditer(plain, start, figure.start if figure else len(plain)):
            said, at = match[0], match.start()
            is_times = said == " of" and plain.endswith(("%", "cent"), 0, at)
            if is_times or (said == "x" and re.match(r" ?[\d(€$£]", plain[at + 1 : at + 3])):
                tokens.append(_Token("*"))
            elif len(said) == 1 and not _UNSAID.fullmatch(said) and said not in "aw#":
                clings = said == "-" and plain[at - 1 : at] == " " != plain[at + 1 : at + 2]
                tokens.append(_Token("?" if said.isalpha() else said, is_sign=clings))
            elif not _UNSAID.fullmatch(said):
                # A function is an unknown factor, so that its argument is not taken for the whole.
                tokens += map(_Token, "?*(" if said.endswith("(") else "^" if said == "**" else "w")
        if figure:
            tokens.append(_Token("#", figure))
            start = figure.end
    labels = {at for label in _LABELS.finditer(_outline(tokens)) for at in range(*label.span())}
    return [token for at, token in enumerate(tokens) if at not in labels]


def _outline(tokens: Sequence[_Token]) -> str:
    return "".join(token.sign for token in tokens)


def _parsed(tokens: Sequence[_Token]) -> Expression | None:
    signs = (f"n{at}" if t.figure else t.sign.replace("^", "**") for at, t in enumerate(tokens))
    allowed = (ast.Name, ast.Load, ast.BinOp, ast.UnaryOp, ast.USub, ast.UAdd, *_OPERATORS)
    with suppress(SyntaxError, RecursionError, MemoryError):
        tree = ast.parse(" ".join(signs), mode="eval").body
        if all(isinstance(node, allowed) for node in ast.walk(tree)):
            return Expression(tokens, tree)
    return None


def expression(text: str) -> Expression | None:
    """The text as a whole, if it is one."""
    tokens = _tokens(f"{text} =", figures(text))[:-1]
    fits = _RUN.fullmatch(_outline(tokens)) and len(tokens) <= _MAX_TOKENS
    return _parsed(tokens) if fits else None


def _ending(tokens: Sequence[_Token]) -> list[Expression]:
    """The ways to read what stands before an equals sign, the longest first."""
    for start in (at for at, token in enumerate(tokens) if token.sign in "#(-+"):
        if found := _parsed(tokens[start:]):
            if tokens[0].sign in "+*/^":
                return []  # something that is no figure belongs to it
            signed = (at for at in range(start + 1, len(tokens)) if tokens[at].is_sign)
            shorter = (_parsed(tokens[at:]) for at in signed)
            # A dash before it may be punctuation.
            unsigned = [_parsed(tokens[1:])] if tokens[0] == _Token("-") else []
            return [found, *filter(None, (*shorter, *unsigned))]
    return []


def _beginning(tokens: Sequence[_Token]) -> list[Expression]:
    ends = (n for n in range(len(tokens), 0, -1) if tokens[n - 1].sign in "#)")
    longest = next(filter(None, (_parsed(tokens[:n]) for n in ends)), None)
    first = _RESULT.match(_outline(tokens))
    return list(filter(None, (longest, first and _parsed(tokens[: first.end()]))))


def _equation(left: Sequence[_Token], right: Sequence[_Token]) -> Calculation | None:
    """The reading that is right, or else the likeliest."""
    readings = [
        Calculation(one, other) if len(one.figures) > 1 else Calculation(other, one)
        for one, other in product(_ending(left), _beginning(right))
        if len(one.figures) + len(other.figures) > 2
    ]
    return next((each for each in readings if each.is_right()), readings[0] if readings else None)


def calculations(text: str, stated: Sequence[Figure]) -> Iterator[Calculation]:
    """`stated` are the figures of the text, which is one sentence."""
    if len(stated) < 3 or not re.search(r"[=≈(]", text):
        return
    outline = _outline(tokens := _tokens(text, stated))
    for run in (run for run in _RUN.finditer(outline) if len(run[0]) <= _MAX_TOKENS):
        signs = [run.start() + at for at, sign in enumerate(run[0]) if sign == "="]
        sides = [tokens[a + 1 : b] for a, b in pairwise((run.start() - 1, *signs, run.end()))]
        chain = list(filter(None, (_equation(*pair) for pair in pairwise(sides))))
        if len(chain) > 1 and all(len(c.result.figures) > 1 and c.is_right() for c in chain[:-1]):
            # Only the first side has operands, and the rest are steps on the way.
            steps = tuple(figure for each in chain[1:] for figure in each.expression.figures)
            whole = Calculation(chain[0].expression, chain[-1].result, steps)
            chain = [whole] if chain[-1].is_right() else chain[-1:]
        yield from chain
    for match in _IN_BRACKETS.finditer(outline):
        # Without an equals sign, brackets may as well hold a range, so a wrong one is none.
        inside, result = (tokens[slice(*match.span(group))][:_MAX_TOKENS] for group in (2, 1))
        if (found := _equation(inside, result)) and found.is_right():
            yield found
