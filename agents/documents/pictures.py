"""Pictures, opened within bounds, for OCR and for models that can see."""

import io
import zipfile

from PIL import Image, ImageOps

from gavel.agents.documents.text import UnreadableError

MAX_PIXELS = 80_000_000
# Pillow would hand some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "GIF", "TIFF", "WEBP", "BMP")
_TOO_LARGE = f"it has over {MAX_PIXELS // 10**6} million pixels, the limit; scale it down"


def opened(content: bytes) -> Image.Image:
    """Only its header is read so far."""
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise UnreadableError(_TOO_LARGE) from None
    except OSError:
        raise UnreadableError("it is a damaged or unusual picture; save it as PNG") from None
    return _bounded(image)


def flattened(image: Image.Image) -> Image.Image:
    """The current frame as it is shown: upright, in RGB and on white."""
    image = ImageOps.exif_transpose(_bounded(image))
    if image.mode.startswith("I"):
        image = image.convert("I").point(lambda level: level * (1 / 257)).convert("L")
    if not image.has_transparency_data:
        return image.convert("RGB")
    paper = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")


def members(archive: zipfile.ZipFile) -> list[str]:
    """An Office file's pictures, in the order in which passages number them."""
    names = (name for name in archive.namelist() if "media/" in name and not name.endswith("/"))
    return sorted(names, key=lambda name: (len(name), name))


def _bounded(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableError(_TOO_LARGE)
    return image
