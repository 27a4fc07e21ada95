"""Saves a Word, PowerPoint or Excel file so that the same content gives the same bytes."""

import io
import re
import time
import zipfile
from typing import Any

from gavel.agents.documents.rendering.programs import EPOCH

_DATE = re.compile(rb"(<dcterms:(?:created|modified)\b[^>]*>)[^<]*")


def saved(file: Any) -> bytes:
    file.save(written := io.BytesIO())
    return _undated(written.getvalue())


def _undated(content: bytes) -> bytes:
    when, packed = time.gmtime(EPOCH), io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(packed, "w") as new:
        for name in old.namelist():
            member = old.read(name)
            if name == "docProps/core.xml":
                stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", when).encode()
                member = _DATE.sub(rb"\g<1>" + stamp, member)
            elif name.endswith(".xlsx"):  # the figures behind a chart
                member = _undated(member)
            new.writestr(zipfile.ZipInfo(name, when[:6]), member, zipfile.ZIP_DEFLATED)
    return packed.getvalue()
