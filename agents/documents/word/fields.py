"""Fields and content controls: links, and the entries of forms old and new."""

import re
from dataclasses import dataclass

from gavel.agents.documents.marks import Warn, box
from gavel.agents.documents.office import symbols
from gavel.agents.documents.office.parts import (
    Element,
    find,
    find_all,
    integer,
    is_on,
    qualified,
    setting,
    value_of,
)

EMPTY = "[not filled in]"
_ARGUMENT = re.compile(r'"([^"]*)"|(\S+)')
_SWITCHES_WITH_VALUE = ("\\l", "\\o", "\\t", "\\f", "\\s", "\\*")


@dataclass
class Field:
    """An instruction, and then the text that Word last made of it, if any."""

    form: Element = None
    instruction: str = ""
    is_at_result: bool = False
    has_result: bool = False
    address: str = ""

    def begin_result(self) -> None:
        self.is_at_result = True
        kind, argument, switches = self._parsed()
        if kind == "HYPERLINK" and argument:
            self.address = argument.replace("\\\\", "\\")
            self.address += f"#{switches['l']}" if switches.get("l") else ""

    def drawn(self, warn: Warn) -> str:
        """What Word draws for a field that stores no result."""
        kind, argument, switches = self._parsed()
        if (check := find(self.form, "w:checkBox")) is not None:
            state = setting(check, "w:checked")
            return box(is_on(setting(check, "w:default") if state is None else state))
        if (choices := find(self.form, "w:ddList")) is not None:
            entries = dict(enumerate(map(value_of, find_all(choices, "w:listEntry"))))
            chosen = integer(setting(choices, "w:result") or setting(choices, "w:default"))
            return entries.get(chosen, "").strip() or EMPTY
        if kind == "FORMTEXT":
            return EMPTY
        if kind == "SYMBOL" and re.fullmatch(r"\d{1,4}|0[xX][\da-fA-F]{1,4}", argument):
            font = switches.get("f", "")
            code = int(argument, 16 if "x" in argument.lower() else 10)
            return symbols.shown(chr(code), font, font, warn)
        if kind == "EQ":
            return f"[equation: {self.instruction.strip()[2:].strip()}]"
        if kind == "MACROBUTTON":
            return "".join(self.instruction.split(None, 2)[2:]).strip()
        return ""

    def _parsed(self) -> tuple[str, str, dict[str, str]]:
        words = (quoted or bare for quoted, bare in _ARGUMENT.findall(self.instruction))
        kind, argument, switches = next(words, "").upper(), "", {}
        for word in words:
            if word in _SWITCHES_WITH_VALUE:
                switches[word[1]] = next(words, "")
            elif not re.fullmatch(r"\\\w", word):
                argument = argument or word
        return kind, argument, switches


def write_entries(root: Element) -> None:
    """Make each content control's text say what was entered in it."""
    for control in reversed(find_all(root, ".//w:sdt")):
        properties, content = find(control, "w:sdtPr"), find(control, "w:sdtContent")
        if content is None:
            continue
        shown = list(content.iter(qualified("w:t"), qualified("w:sym")))
        if (check := find(properties, "w14:checkbox")) is not None:
            entry = box(is_on(setting(check, "w14:checked")))
            # Any words after the box are its label.
            shown = [each for each in shown[:1] if len((each.text or "").strip()) <= 1]
            if not shown and "".join(content.itertext()).strip():
                continue
        elif is_on(setting(properties, "w:showingPlcHdr")):
            entry = EMPTY
        else:
            continue
        if not shown:
            paragraph = find(content, ".//w:p")
            run = content.makeelement(qualified("w:r"))
            (content if paragraph is None else paragraph).append(run)
            run.append(content.makeelement(qualified("w:t")))
            shown = list(run)
        for each in shown:
            each.tag, each.text = qualified("w:t"), ""
        # The run's font may be one of symbols, which must not be applied to this text.
        shown[0].tag, shown[0].text = "entry", entry
