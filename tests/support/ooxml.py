"""Word and PowerPoint files from XML, for what python-docx and python-pptx cannot write."""

import io
import zipfile

from PIL import Image

OPEN = "http://schemas.openxmlformats.org"
NAMESPACES = " ".join(
    f'xmlns:{prefix}="{address}"'
    for prefix, address in {
        "a": f"{OPEN}/drawingml/2006/main",
        "a14": "http://schemas.microsoft.com/office/drawing/2010/main",
        "c": f"{OPEN}/drawingml/2006/chart",
        "dgm": f"{OPEN}/drawingml/2006/diagram",
        "m": f"{OPEN}/officeDocument/2006/math",
        "mc": f"{OPEN}/markup-compatibility/2006",
        "o": "urn:schemas-microsoft-com:office:office",
        "p": f"{OPEN}/presentationml/2006/main",
        "pic": f"{OPEN}/drawingml/2006/picture",
        "r": f"{OPEN}/officeDocument/2006/relationships",
        "v": "urn:schemas-microsoft-com:vml",
        "w": f"{OPEN}/wordprocessingml/2006/main",
        "w14": "http://schemas.microsoft.com/office/word/2010/wordml",
        "wp": f"{OPEN}/drawingml/2006/wordprocessingDrawing",
    }.items()
)


def xml(root, content):
    return f"<{root} {NAMESPACES}>{content}</{root}>"


def relations(**targets):
    """Each keyword is both a relation's id and its kind."""
    entries = "".join(
        f'<Relationship Id="{kind}" Type="{OPEN}/officeDocument/2006/relationships/{kind}" '
        f'Target="{target}" TargetMode="{"External" if ":" in target else "Internal"}"/>'
        for kind, target in targets.items()
    )
    return f'<Relationships xmlns="{OPEN}/package/2006/relationships">{entries}</Relationships>'


def packed(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in {"[Content_Types].xml": "<Types/>", **members}.items():
            archive.writestr(name, member)
    return content.getvalue()


def unpacked(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def blank_picture(width, height):
    content = io.BytesIO()
    Image.new("L", (width, height), "white").save(content, "PNG")
    content.seek(0)
    return content
