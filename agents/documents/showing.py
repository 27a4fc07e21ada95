"""A picture, a page or a document's picture, at the size at which a model is shown it."""

import io
import zipfile

from PIL import Image

from gavel.agents.documents import pictures
from gavel.agents.documents.passages import MAX_UNPACKED_BYTES
from gavel.agents.documents.text import UnreadableError

# Providers scale down or bill more past about these, and what is reserved rests on them.
_MAX_SIDE, _MAX_PIXELS = 1568, 1_250_000
_MAX_PNG_BYTES = 400_000


def to_show(content: bytes, number: int) -> tuple[str, bytes]:
    """The media type and the data. Saving it anew leaves out a photo's place and time."""
    try:
        image = pictures.flattened(_chosen(content, number))
    except (UnreadableError, ImportError, MemoryError):
        raise
    except Exception as error:
        raise UnreadableError(f"it is damaged ({type(error).__name__}); save it again") from error
    scale = min(_MAX_SIDE / max(image.size), (_MAX_PIXELS / (image.width * image.height)) ** 0.5)
    image.thumbnail((max(int(image.width * scale), 1), max(int(image.height * scale), 1)))
    image.info.clear()
    image.save(saved := io.BytesIO(), "PNG")
    if saved.tell() <= _MAX_PNG_BYTES:
        return "image/png", saved.getvalue()
    image.save(saved := io.BytesIO(), "JPEG", quality=85)
    return "image/jpeg", saved.getvalue()


def _chosen(content: bytes, number: int) -> Image.Image:
    if content.startswith(b"%PDF-"):
        from gavel.agents.documents.pdf import page_picture

        return page_picture(content, number)
    if not content.startswith(b"PK\x03\x04"):
        return pictures.opened(content)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = pictures.members(archive)
        if not 1 <= number <= len(names):
            raise UnreadableError(f"it has no picture {number}, but {len(names)} in all")
        with archive.open(names[number - 1]) as member:
            return pictures.opened(member.read(MAX_UNPACKED_BYTES))
