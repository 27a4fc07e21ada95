"""How rendered files look."""

INK = "1F2933"
MUTED = "616E7C"
RULE = "D3DAE2"
TINT = "F3F6F9"
NAVY = "16365C"
ACCENT = "1F6FB2"
SERIES = (ACCENT, "E08A1E", "2E9E83", "8A5FB0", "C8504F", "7B8794")

OFFICE_FONT = "Arial"
"""Every system has it, or a font with the same widths, so a slide that fits here fits there."""
OFFICE_CODE_FONT = "Courier New"

MAX_SOURCES_AT_FOOT = 10
"""So many are listed under the last slide's text, and more on a slide of their own."""
