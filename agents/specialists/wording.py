"""What code can tell from a task's English wording."""

import re

_EVERY = re.compile(
    r"\b(?:all|each|every|both|compar\w+|list|rank\w*|summar\w+|overview|across|table|which of"
    r"|(?:dis)?agree\w*|differ\w*)\b",
    re.IGNORECASE,
)


def asks_for_all(text: str) -> bool:
    # A capital in mid-sentence belongs to a title, such as All Saints.
    return any(
        match[0].islower() or not re.search(r"\w,? \Z", text[: match.start()][-3:])
        for match in _EVERY.finditer(text)
    )
