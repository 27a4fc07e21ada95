"""Which parts of a fetched page are its main text. They are then read as a saved page is."""

import re
from copy import deepcopy
from typing import Any

import trafilatura
from lxml import etree

_CONTAINERS = {"div", "section", "article", "header", "footer", "nav", "aside", "ul", "ol", "form"}
_MARGINS = (
    "self::nav or @role='navigation' or self::footer[parent::body]"
    " or contains(@id, 'comments') or contains(@class, 'comments')"
    " or count(.//a) > 2 * count(.//text()[normalize-space()][not(ancestor::a)]) + 2"
)


def hide_margins(root: Any) -> None:
    """Hides menus, comments and footers. Removing them would change what the style rules match."""
    elements = list(root.iter())
    if not (chosen := _chosen(root)):
        return  # in a very short page all that is visible is the point
    chosen += [n for n, element in enumerate(elements) if element.tag == "h1"][:1]
    kept = set()
    for element in map(elements.__getitem__, chosen):
        while element is not None and element not in kept:
            kept.add(element)
            element = element.getparent()
    first, last = min(chosen), max(chosen)
    for number, element in enumerate(elements):
        if element in kept or element.getparent() not in kept or element.tag not in _CONTAINERS:
            continue
        # trafilatura passes over prices, fields and formulas, so amid the text they are kept.
        is_amid = first < number < last or element.xpath("ancestor::main | ancestor::article")
        if element.xpath(_MARGINS) or not (is_amid or element.find(".//table") is not None):
            element.set("style", "display: none !important")
            element.set("inert", "")


def _chosen(root: Any) -> list[int]:
    """trafilatura returns only words, so those of each element are tagged with its number."""
    tagged = deepcopy(root)
    elements = list(tagged.iter())
    for number, element in enumerate(elements):
        if element.tag not in ("script", "style", "title") and (element.text or "").strip():
            element.text = f"⟦{number}⟧{_without_controls(element.text)}"
    main = trafilatura.extract(
        etree.tostring(tagged, method="html", encoding="unicode"),
        include_comments=False,
        favor_recall=True,
        # On a short page it would fall back to all the text, menus included.
        prune_xpath=["//nav", "//body/footer"],
    )
    numbers = map(int, re.findall(r"⟦(\d{1,9})⟧", main or ""))
    return [number for number in numbers if number < len(elements)]


def _without_controls(text: str) -> str:
    """lxml parses them, but refuses to be given them."""
    return re.sub("[\x00-\x08\x0b-\x1f\ufffe\uffff]", " ", text)
