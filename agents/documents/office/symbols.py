"""Characters of fonts such as Symbol and Wingdings, which draw a sign in each letter's place."""

import re

from gavel.agents.documents.marks import Warn

_MAPPED = ("symbol", "webdings", "wingdings", "wingdings 2", "wingdings 3")
_UNMAPPED = ("mt extra", "marlett", "monotype sorts", "zapfdingbats", "zapf dingbats")
_PRIVATE = re.compile("[\ue000-\uf8ff]")
_SHIFT = 0xF000
# Unicode's exact matches for these are rare characters, which few fonts and models know.
_COMMON = str.maketrans("🗹🗵🗷⮽🗸🗶🗴◻🞏🞐🞎❑❒🡨🡪🡩🡫🡰🡲🡱🡳🡸🡺🡹🡻", "☑☒☒☒✓✗✗☐☐☐☐☐☐←→↑↓←→↑↓←→↑↓")
_STATES = frozenset("☐□☑☒✓✔✗✘")


def is_symbolic(font: str) -> bool:
    return font.lower() in _MAPPED or font.lower() in _UNMAPPED


def shown(text: str, font: str, symbol_font: str, warn: Warn) -> str:
    """A sign is stored as its letter in `font`, or as a private character of `symbol_font`."""
    if is_symbolic(font):
        return "".join(_sign(character, font, warn) for character in text)
    return _PRIVATE.sub(lambda private: _sign(private[0], symbol_font, warn), text)


def bullet(text: str, font: str) -> str:
    """A tick, cross or box before an item says something about it. Other bullets do not."""
    sign = shown(text, font, font, lambda unknown: None)
    return sign if sign in _STATES else "•"


def _sign(character: str, font: str, warn: Warn) -> str:
    from mammoth.docx.dingbats import dingbats  # slow to import

    if _PRIVATE.match(character):
        code = ord(character) - _SHIFT
    elif character.isspace():
        return character
    elif ord(character) <= 0xFF:
        code = ord(character)
    elif byte := character.encode("cp1252", "ignore"):
        code = byte[0]
    else:
        return character  # the font has no such place, so another font draws it
    if point := dingbats.get((font.capitalize(), code)):
        return chr(point).translate(_COMMON)
    warn("some of its symbols are not known, and are shown as [unknown symbol]")
    return "[unknown symbol]"
