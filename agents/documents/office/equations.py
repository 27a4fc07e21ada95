"""Equations (Office Math) on one line, bracketed so that none reads as another number."""

import re
import unicodedata
from collections.abc import Callable, Iterator

from gavel.agents.documents.marks import STRUCK, struck
from gavel.agents.documents.office.parts import (
    Element,
    find,
    is_on,
    nearest,
    qualified,
    setting,
    tag,
)
from gavel.agents.documents.office.spans import APART, spaced

_ATOM = re.compile(r"\d+(?:[.,]\d+)*|.[\u0300-\u036f\u20d0-\u20ff]*")
_SIMPLE_FRACTION = re.compile(r"\d+/\d+")
_STYLED_LETTER = re.compile("[\U0001d400-\U0001d7ffℎ]")
_INVISIBLE = re.compile("[\u200b\u2061-\u2064]")
_LOOSE = "+-−±∓=≠≈<>≤≥→;"
"""Signs that bind less tightly than a fraction's stroke."""
_ROOTS = {"": "√", "2": "√", "3": "∛", "4": "∜"}
_ALREADY_RAISED = "′″‴'*∗°∘†"


def equation(math: Element, run_text: Callable[[Element], str]) -> str:
    """`run_text` reads an `m:r`, whose look is set in Word's way or in PowerPoint's."""
    lines = (_Writer(run_text).row(each) for each in math.iter(qualified("m:oMath")))
    return APART + "\n".join(lines) + APART


class _Writer:
    def __init__(self, run_text: Callable[[Element], str]) -> None:
        self._run_text = run_text
        self._runs_shown = 0

    def row(self, parent: Element) -> str:
        terms = [(tag(child), text) for child in _children(parent) if (text := self._shown(child))]
        texts = [text for _, text in terms]
        solid = [n for n, text in enumerate(texts) if text.strip()]
        for place, n in enumerate(solid):
            if terms[n][0] == "m:f":
                before = texts[solid[place - 1]].strip(f" {APART}") if place else ""
                after = texts[solid[place + 1]].strip(f" {APART}") if n < solid[-1] else ""
                texts[n] = _fraction_between(before, texts[n], after)
        return spaced("".join(texts)).replace(STRUCK * 2, "").strip()

    def _shown(self, element: Element) -> str:
        """A fraction or a root whose runs are all deleted or hidden is gone with them."""
        before = self._runs_shown
        text = self._term(element)
        return text if self._runs_shown > before else ""

    def _term(self, element: Element) -> str:
        name = tag(element)

        def part(child: str) -> str:
            is_hidden = is_on(setting(element, f"{name}Pr/m:{child}Hide"))
            return "" if is_hidden else self.row(find(element, f"m:{child}"))

        def option(key: str, default: str) -> str:
            value = setting(element, f"{name}Pr/m:{key}")
            return default if value is None else value

        def parts(parent: Element = element) -> list[str]:
            return [self.row(each) for each in nearest(parent, "m:e")]

        match name:
            case "m:r" | "w:r":
                text = _INVISIBLE.sub("", self._run_text(element))
                self._runs_shown += bool(text)
                if setting(element, "m:rPr/m:sty") == "p" and text.isalpha() and len(text) > 1:
                    return f"{APART}{text}{APART}"  # upright, as a function's name or a unit is
                return _STYLED_LETTER.sub(lambda it: unicodedata.normalize("NFKC", it[0]), text)
            case "m:f" if option("type", "bar") == "noBar":
                return f"{_grouped(part('num'))} choose {_grouped(part('den'))}"
            case "m:f":
                return f"{_grouped(part('num'))}/{_grouped(part('den'))}"
            case "m:sSup" | "m:sSub" | "m:sSubSup":
                base = part("e")
                base = _grouped(base) if re.search("[/^√∛∜]", base) else base
                return base + _scripts(part("sub"), part("sup"))
            case "m:sPre":
                return f" {_scripts(part('sub'), part('sup'))}{part('e')}"
            case "m:limLow":
                return part("e") + _scripts(part("lim"), "")
            case "m:limUpp":
                return part("e") + _scripts("", part("lim"))
            case "m:rad":
                if (degree := part("deg")) in _ROOTS:
                    return f"{_ROOTS[degree]}{_grouped(part('e'))}{APART}"
                return f"{APART}root({degree}, {part('e')})"
            case "m:nary":
                limits, body = _scripts(part("sub"), part("sup")), part("e")
                body = _grouped(body) if any(sign in body for sign in _LOOSE) else body
                return f"{option('chr', '∫')}{limits} {body}"
            case "m:func":
                argument = part("e")
                argument = argument if _is_bracketed(argument) else f"({argument})"
                return f"{APART}{part('fName')}{argument}"
            case "m:d":
                inside = option("sepChr", "|").join(parts())
                return f"{option('begChr', '(')}{inside}{option('endChr', ')')}"
            case "m:m":
                return f"[{'; '.join(', '.join(parts(row)) for row in nearest(element, 'm:mr'))}]"
            case "m:eqArr":
                return "; ".join(parts()).replace("&", "")
            case "m:acc":
                base = part("e")
                return (base if len(base) == 1 else f"({base})") + option("chr", "\u0302")
            case "m:bar":
                line = "overline" if option("pos", "bot") == "top" else "underline"
                return f"{APART}{line}({part('e')})"
            case "m:borderBox":
                lines = ("strikeH", "strikeBLTR", "strikeTLBR")
                is_struck = any(is_on(option(line, "0")) for line in lines)
                return struck(part("e")) if is_struck else part("e")
            case "m:phant" if not is_on(option("show", "1")):
                return ""
        return self.row(element)


def _children(parent: Element) -> Iterator[Element]:
    """What an unseen wrapper holds stands beside the wrapper's neighbours."""
    for child in () if parent is None else parent:
        if (name := tag(child)) in ("m:box", "m:e", "w:ins", "w:moveTo"):
            yield from _children(child)
        elif name not in ("w:del", "w:moveFrom") and not name.endswith("Pr"):
            yield child


def _fraction_between(before: str, fraction: str, after: str) -> str:
    is_mixed_number = before[-1:].isdigit() and _SIMPLE_FRACTION.fullmatch(fraction)
    is_free_before = is_mixed_number or before[-1:] in f"{_LOOSE}([{{,×·⋅"
    is_free_after = after[:1] in f"{_LOOSE})]}},×·⋅" or after == "."
    if is_mixed_number:
        return f"{APART}{fraction}{'' if is_free_after else ' '}"
    return fraction if is_free_before and is_free_after else f"({fraction})"


def _scripts(below: str, above: str) -> str:
    above = f"^{_grouped(above)}" if above.strip(_ALREADY_RAISED) else above
    return f"{f'_{_grouped(below)}' if below else ''}{above}{APART}"


def _grouped(text: str) -> str:
    return text if _ATOM.fullmatch(text) or _is_bracketed(text) else f"({text})"


def _is_bracketed(text: str) -> bool:
    """True of (a+b), and not of (a)+(b)."""
    depth = 0
    for n, character in enumerate(text, 1):
        depth += (character in "([") - (character in ")]")
        if depth <= 0:
            return n == len(text) > 1
    return False
