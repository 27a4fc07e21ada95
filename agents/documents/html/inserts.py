"""What a page shows that is not its running text: fields, pictures, addresses and list numbers."""

import re
from itertools import islice
from typing import Any
from urllib.parse import urljoin, urlsplit

from gavel.agents.documents.marks import box
from gavel.agents.documents.office.numerals import spelt

_MAX_ADDRESS_CHARS = 300
_FEW_LINKS = 3
_TRACKING = re.compile(r"utm_\w+=|(?:fbclid|gclid|msclkid|mc_[ce]id|mkt_tok|_hsenc|_hsmi)=")
_SCHEMES = ("", "http", "https", "ftp", "mailto", "tel")
_TYPES = {"a": "lower-alpha", "A": "upper-alpha", "i": "lower-roman", "I": "upper-roman"}


def is_box(element: Any) -> bool:
    return element.tag == "input" and element.get("type", "").lower() in ("checkbox", "radio")


def stand_in(element: Any) -> str | None:
    """The text for an element that is drawn as one thing. None for any other."""
    kind = element.get("type", "").lower()
    match element.tag:
        case "input" if is_box(element):
            return box(element.get("checked") is not None)
        case "input" if kind in ("hidden", "password"):
            return ""
        case "input" | "progress" | "meter":
            value, most = element.get("value", ""), element.get("max")
            return f"[{value} of {most}]" if most and element.tag != "input" else f"[{value}]"
        case "textarea":
            return f"[{(element.text or '').strip()}]"
        case "select":
            options = element.findall(".//option")
            chosen = [option for option in options if option.get("selected") is not None]
            if element.get("multiple") is None:
                chosen = chosen[-1:] or options[:1]
            return f"[{', '.join(each.get('label') or _words(each) for each in chosen)}]"
        case "img" if element.get("alt") is None:
            # Amid a sentence it may be a formula or a figure, so the gap must show.
            return "[picture]" if (element.tail or "").strip() else ""
        case "img":
            return _picture(element.get("alt", ""))
        case "svg":
            texts = map(_words, element.iter("title", "text"))
            return _picture(", ".join(filter(None, (element.get("aria-label"), *texts))))
    return None


def _words(element: Any) -> str:
    return " ".join(" ".join(element.itertext()).split())


def _picture(words: str) -> str:
    return f"[picture: {words.strip()}]" if any(map(str.isalnum, words)) else words


def address_of(link: Any, base: str | None) -> str:
    """Where a link leads, or nothing if that would only be clutter.

    `base` is the page's own address, if it gives one. In a book it is None, since links between
    chapters lead nowhere that a reader could go.
    """
    written = "".join(link.get("href", "").strip().split("\n"))
    try:
        parts = urlsplit(urljoin(base or "", written))
        is_own = (
            parts.scheme not in ("mailto", "tel") and parts.netloc == urlsplit(base or "").netloc
        )
    except ValueError:
        return ""
    if written[:1] in ("", "#") or parts.scheme not in _SCHEMES:
        return ""
    # A menu, or prose in which every term leads to another page of the site.
    is_crowded = any(True for _ in islice(link.getparent().iterchildren("a"), _FEW_LINKS, None))
    if is_own and (base is None or is_crowded):
        return ""
    query = "&".join(each for each in parts.query.split("&") if not _TRACKING.match(each))
    address = parts._replace(query=query).geturl()
    return address if len(address) <= _MAX_ADDRESS_CHARS else f"{parts.netloc[:100]}/…"


class Numbers:
    """Counts the items of an ordered list."""

    def __init__(self, element: Any) -> None:
        self._step = 1 if element.get("reversed") is None else -1
        first = 1 if self._step > 0 else len(element.findall("li"))
        self._next = _integer(element.get("start"), first)
        self._type = element.get("type")

    def label(self, item: Any, numbering: str) -> str:
        number = _integer(item.get("value"), self._next)
        self._next = number + self._step
        numbering = numbering or _TYPES.get(item.get("type", self._type), "")
        if re.search("none|disc|circle|square", numbering):
            return ""
        case = "upper" if "upper" in numbering else "lower"
        form = "Letter" if re.search("alpha|latin", numbering) else ""
        form = "Roman" if "roman" in numbering else form
        return f"{spelt(number, case + form)}. "


def _integer(value: str | None, default: int) -> int:
    found = re.match(r"\s*(-?\d{1,9})", value or "")
    return int(found[1]) if found else default
