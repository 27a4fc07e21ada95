"""Whether a delivered picture is one, shows something, and runs nothing."""

import re

from lxml import etree

from gavel.agents.documents.pictures import flattened, opened
from gavel.agents.documents.text import UnreadableError

_SVG = "{http://www.w3.org/2000/svg}svg"
_ACTIVE = {"script", "foreignobject", "iframe", "frame", "embed", "object", "handler", "listener"}
_SHOWN = {"path", "rect", "circle", "ellipse", "line", "polyline", "polygon", "text", "image"}
_HARMLESS_ADDRESS = re.compile(r"\s*(?:#|data:image/(?:png|jpeg|gif|webp)[;,])")
_BLANK = "it is blank. Save the figure before it is shown or closed"


def defect_of(suffix: str, content: bytes) -> str:
    if suffix == ".svg":
        return _svg_defect(content)
    kind = "PNG" if suffix == ".png" else "JPEG"
    try:
        image = opened(content)
        if image.format != kind:
            return f"it is a {image.format} picture, and no {kind}"
        darkest, lightest = flattened(image).convert("L").getextrema()
    except (UnreadableError, OSError, SyntaxError, ValueError):
        return f"it is no {kind} picture, or is cut short or too large. Draw it by running code"
    return _BLANK if darkest == lightest else ""


def _svg_defect(content: bytes) -> str:
    try:
        root = etree.fromstring(content, etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        return f"it is no SVG: {error.msg}"
    if root.tag != _SVG:
        return 'it is no SVG: its root must be <svg xmlns="http://www.w3.org/2000/svg">'
    encoding = (root.getroottree().docinfo.encoding or "utf-8").lower()
    if b"\0" in content or encoding not in ("utf-8", "us-ascii", "iso-8859-1"):
        return "it must be saved as UTF-8"
    # With these a browser would see other elements and attributes than the parser here does.
    rewriting = re.search(rb"<!ENTITY|<!ATTLIST|<\?xml-stylesheet", content)
    elements = list(root.iter(etree.Element))
    active = rewriting[0].decode() if rewriting else next(filter(None, map(_active, elements)), "")
    if active:
        return f"it has {active}, and a delivered picture runs and fetches nothing"
    return "" if any(_local(each.tag) in _SHOWN for each in elements) else _BLANK


def _active(element: etree._Element) -> str:
    tag = _local(element.tag)
    if tag in _ACTIVE:
        return f"<{tag}>"
    for name, value in ((_local(name), value) for name, value in element.items()):
        is_a_link = tag == "a" and value.startswith(("http://", "https://"))
        leads_out = name in ("href", "src", "base") and not _HARMLESS_ADDRESS.match(value)
        # An animation can set any other attribute.
        sets = value.strip().rpartition(":")[2].lower() if name == "attributename" else ""
        if (leads_out and not is_a_link) or name.startswith("on") or re.match("on|href", sets):
            return f"{name}={value[:40]!r}"
    return ""


def _local(name: str) -> str:
    return name.rpartition("}")[2].lower()
