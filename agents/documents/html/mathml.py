"""Formulas on one line, from MathML and from what KaTeX, MathJax and MediaWiki make of it."""

import re
from itertools import pairwise
from typing import Any

from gavel.agents.documents.marks import lowered, raised, struck

_CLASSES = {"katex", "mwe-math-element", "MathJax", "MathJax_CHTML", "MathJax_SVG"}
_CLASSES |= {"MathJax_Preview", "MathJax_Display"}
_UNSHOWN = ("annotation", "annotation-xml", "mphantom", "none")
_ATOM = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]+|\([^()]*\)|.?")
_APART = re.compile(r"[_^]\w\0\w|\d\0\(\d")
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
        return " ".join(_linear(math).split())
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


def _linear(element: Any) -> str:
    name = _name(element)
    if name in _UNSHOWN:
        return ""
    parts = list(map(_linear, element))
    match name, parts:
        case "mfrac", [top, bottom] if element.get("linethickness", "").rstrip("ptxem") == "0":
            return f"{top}; {bottom}"
        case "mfrac", [top, bottom]:
            return f"({_whole(top)}/{_whole(bottom)})"
        case "msqrt", _:
            return f"√({_joined(parts)})"
        case "mroot", [base, degree]:
            return f"({_whole(base)}^(1/{_whole(degree)}))"
        case (("msup" | "mover"), [base, above]):
            return _base(element, base) + _script(above, is_above=True)
        case (("msub" | "munder"), [base, below]):
            return _base(element, base) + _script(below, is_above=False)
        case (("msubsup" | "munderover"), [base, below, above]):
            scripts = _script(below, is_above=False) + _script(above, is_above=True)
            return _base(element, base) + scripts
        case "mmultiscripts", [base, *rest]:
            end = [*map(_name, element), "mprescripts"].index("mprescripts") - 1
            after, before = (
                "".join(_script(text, is_above=n % 2 == 1) for n, text in enumerate(scripts))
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
        case "menclose", _ if "strike" in element.get("notation", ""):
            return struck(_joined(parts))
        case "mspace", []:
            return " "
        case (("mi" | "mn" | "mo" | "mtext" | "ms"), _):
            text = "".join(element.itertext()).strip(" \n\t").translate(_INVISIBLE)
            is_word = name != "mn" and len(text) > 1 and text[0].isalpha()
            return f" {text} " if is_word else text
    return _joined(parts)


def _joined(parts: list[str]) -> str:
    """The b of `x^a b` is no part of the script, and two and a half is not two halves."""
    pairs = pairwise([*filter(None, parts), ""])
    return "".join(
        part + " " * bool(_APART.search(f"{part[-2:]}\0{after[:2]}")) for part, after in pairs
    )


def _whole(text: str) -> str:
    text = text.strip()
    return text if _ATOM.fullmatch(text) else f"({text})"


def _base(element: Any, text: str) -> str:
    return _whole(text) if len(element[0]) > 1 else text.rstrip()


def _script(text: str, *, is_above: bool) -> str:
    text = text.strip()
    marked = raised(text) if is_above else lowered(text)
    # An exponent that spells an ordinal's ending, such as st, is still an exponent.
    return f"^({text})" if marked == text and text.isalpha() else marked
