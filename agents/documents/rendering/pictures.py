"""The pictures that a document shows."""

import io
from collections.abc import Callable
from typing import NamedTuple

from gavel.agents.documents.pdf import page_picture
from gavel.agents.documents.pictures import flattened, opened
from gavel.agents.documents.rendering import look
from gavel.agents.documents.rendering.programs import Programs
from gavel.agents.documents.rendering.typst import typeset
from gavel.agents.documents.text import UnreadableError
from gavel.protocols.errors import InputError

Read = Callable[[str], bytes]
"""A file of the task's, by the path that the text gives. Raises `InputError` for any other."""

_MAX_SIDE_PIXELS = 2400
_MAX_SVG_BYTES = 5_000_000
_DRAWING = f"""
#set page(width: auto, height: auto, margin: 0pt)
#set text(font: ("Noto Sans", "{look.OFFICE_FONT}", "Liberation Sans", "DejaVu Sans"))
#context {{
  let size = measure(drawing)
  scale(900pt / calc.max(size.width, size.height) * 100%, reflow: true, drawing)
}}
"""


class Picture(NamedTuple):
    content: bytes
    kind: str
    """png, jpeg or svg."""
    pixels: tuple[int, int] = (0, 0)
    """Not known of an SVG."""
    code: str = ""
    """What draws a chart in typst."""

    def in_pixels(self, programs: Programs) -> "Picture":
        """For Office files. Typst draws an SVG without its scripts and without what it links to."""
        if self.kind != "svg":
            return self
        source = "#let drawing = " + (self.code or 'image("drawing.svg")') + _DRAWING
        # Typst's own PNG has boxes for the characters of some variable fonts.
        image = page_picture(typeset(source, {"drawing.svg": self.content}, programs), 1)
        image.save(saved := io.BytesIO(), "png")
        return Picture(saved.getvalue(), "png", image.size)


def picture_of(path: str, content: bytes) -> Picture:
    """Saved anew, which leaves out where a photo was taken and whatever else the file holds."""
    if path.lower().endswith(".svg"):
        if len(content) > _MAX_SVG_BYTES or b"<svg" not in content:
            raise InputError(f"{path} is no SVG, or is over {_MAX_SVG_BYTES // 10**6} MB.")
        return Picture(content, "svg")
    try:
        original = opened(content)
        image = flattened(original)
    except (UnreadableError, OSError, SyntaxError, ValueError) as error:
        raise InputError(f"The picture {path} cannot be shown: {error}.") from None
    image.thumbnail((_MAX_SIDE_PIXELS, _MAX_SIDE_PIXELS))
    image.info.clear()
    kind, saved = "jpeg" if original.format in ("JPEG", "MPO") else "png", io.BytesIO()
    image.save(saved, kind, quality=90)
    return Picture(saved.getvalue(), kind, image.size)
