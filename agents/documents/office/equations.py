"""Office Math, read into the notation of `notation`."""

import re
import unicodedata
from collections.abc import Callable, Iterator

from gavel.agents.documents.marks import struck
from gavel.agents.documents.office import notation
from gavel.agents.documents.office.parts import (
    DELETED,
    Element,
    find,
    is_on,
    nearest,
    qualified,
    setting,
    tag,
)
from gavel.agents.documents.office.spans import APART

_STYLED_LETTER = re.compile("[\U0001d400-\U0001d7ffℎ]")
_INVISIBLE = re.compile("[\u200b\u2061-\u2064]")


def equation(math: Element, run_text: Callable[[Element], str]) -> str:
    """`run_text` reads an `m:r`, whose look is set in Word's way or in PowerPoint's."""
    lines = (_Writer(run_text).row(each) for each in math.iter(qualified("m:oMath")))
    return APART + "\n".join(lines) + APART


class _Writer:
    def __init__(self, run_text: Callable[[Element], str]) -> None:
        self._run_text = run_text
        self._runs_shown = 0

    def row(self, parent: Element) -> str:
        terms = [(self._shown(child), tag(child) == "m:f") for child in _children(parent)]
        return notation.row(terms)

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
            case "m:f":
                has_bar = option("type", "bar") != "noBar"
                return notation.fraction(part("num"), part("den"), has_bar=has_bar)
            case "m:sSup" | "m:sSub" | "m:sSubSup":
                return notation.scripted(part("e"), part("sub"), part("sup"))
            case "m:sPre":
                return f" {notation.scripted('', part('sub'), part('sup'))}{part('e')}"
            case "m:limLow":
                return notation.scripted(part("e"), part("lim"), "")
            case "m:limUpp":
                return notation.scripted(part("e"), "", part("lim"))
            case "m:rad":
                return notation.root(part("deg"), part("e"))
            case "m:nary":
                sign = notation.scripted(option("chr", "∫"), part("sub"), part("sup"))
                return f"{sign} {notation.operand(part('e'))}"
            case "m:func":
                return notation.applied(part("fName"), part("e"))
            case "m:d":
                inside = option("sepChr", "|").join(parts())
                return f"{option('begChr', '(')}{inside}{option('endChr', ')')}"
            case "m:m":
                return f"[{'; '.join(', '.join(parts(row)) for row in nearest(element, 'm:mr'))}]"
            case "m:eqArr":
                return "; ".join(parts()).replace("&", "")
            case "m:acc":
                return notation.accented(part("e"), option("chr", "\u0302"))
            case "m:bar":
                line = "overline" if option("pos", "bot") == "top" else "underline"
                return notation.applied(line, part("e"))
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
        elif name not in DELETED and not name.endswith("Pr"):
            yield child
