"""Formulas on one line, from MathML and from what KaTeX, MathJax and MediaWiki make of it."""

from collections.abc import Iterator
from typing import Any

from gavel.agents.documents.marks import struck
from gavel.agents.documents.office import notation
from gavel.agents.documents.office.spans import APART

_CLASSES = {"katex", "mwe-math-element", "MathJax", "MathJax_CHTML", "MathJax_SVG"}
_CLASSES |= {"MathJax_Preview", "MathJax_Display"}
_UNSHOWN = ("annotation", "annotation-xml", "mphantom", "none")
_WRAPPERS = ("mrow", "mstyle", "mpadded", "semantics")
# Function application, times, a separator and plus, none of which is drawn.
_INVISIBLE = str.maketrans("\u2061\u2062\u2063\u2064", "  , ")


def is_formula(element: Any) -> bool:
    return (
        _name(element) in ("math", "mjx-container")
        or _is_source(element)
        or not _CLASSES.isdisjoint(element.get("class", "").split())
    )


def formula(element: Any) -> str | None:
    """None if it is only drawn, by glyphs whose order and places say nothing here."""
    if (math := _math_in(element)) is not None:
        return " ".join(_row(math).split())
    if _is_source(element):
        drawn = element.getprevious()
        is_read = drawn is not None and is_formula(drawn) and _math_in(drawn) is not None
        return "" if is_read else element.text or ""
    after = element.getnext()
    if "MathJax_Preview" in element.get("class", "") or (after is not None and _is_source(after)):
        return ""
    labels = element.xpath("(.//@data-latex | .//@aria-label | .//@alt)[1]")
    return str(labels[0]) if labels else None


def _is_source(element: Any) -> bool:
    return bool(element.tag == "script" and element.get("type", "").startswith("math/tex"))


def _math_in(element: Any) -> Any:
    return next((each for each in element.iter() if _name(each) == "math"), None)


def _name(element: Any) -> str:
    return str(element.tag).rpartition(":")[2]


def _row(elements: Any) -> str:
    return notation.row((_term(each), _name(each) == "mfrac") for each in _unwrapped(elements))


def _unwrapped(elements: Any) -> Iterator[Any]:
    for element in elements:
        if _name(element) in _WRAPPERS:
            yield from _unwrapped(element)
        elif _name(element) not in _UNSHOWN:
            yield element


def _term(element: Any) -> str:
    name = _name(element)
    if name in ("mi", "mn", "mo", "mtext", "ms"):
        text = "".join(element.itertext()).strip(" \n\t").translate(_INVISIBLE)
        is_word = name != "mn" and len(text) > 1 and text[0].isalpha()
        return f"{APART}{text}{APART}" if is_word else text
    if name == "msqrt":
        return notation.root("", _row(element))
    if name == "menclose" and "strike" in element.get("notation", ""):
        return struck(_row(element))
    if name in ("mtd", "menclose"):
        return _row(element)
    match name, parts := [_row([child]) for child in element]:
        case "mfrac", [top, bottom]:
            has_bar = element.get("linethickness", "").rstrip("ptxem") != "0"
            return notation.fraction(top, bottom, has_bar=has_bar)
        case "mroot", [base, degree]:
            return notation.root(degree, base)
        case "mover", [base, sign] if len(sign) == 1 and not sign.isalnum():
            return notation.accented(base, sign)
        case (("msup" | "mover"), [base, above]):
            return notation.scripted(base, "", above)
        case (("msub" | "munder"), [base, below]):
            return notation.scripted(base, below, "")
        case (("msubsup" | "munderover"), [base, below, above]):
            return notation.scripted(base, below, above)
        case "mmultiscripts", [base, *rest]:
            end = [*map(_name, element), "mprescripts"].index("mprescripts") - 1
            after, before = (
                notation.scripted("", " ".join(scripts[::2]), " ".join(scripts[1::2]))
                for scripts in (rest[:end], rest[end + 1 :])
            )
            return f" {before}{base}{after}"
        case "mfenced", _:
            inner = element.get("separators", ",")[:1].join(parts)
            return f"{element.get('open', '(')}{inner}{element.get('close', ')')}"
        case "mtable", _:
            return f"[{'; '.join(parts)}]"
        case (("mtr" | "mlabeledtr"), _):
            return ", ".join(filter(None, parts))
        case "mspace", []:
            return " "
    return " ".join(parts)
