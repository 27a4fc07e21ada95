"""The charset that HTTP or MIME states for a text. Nothing is guessed here."""

import webencodings


def as_unicode(content: bytes, label: str | None) -> bytes:
    """UTF-8 with a byte-order mark, which outranks any charset that a page names inside itself.

    Labels mean what they do in a browser, where Latin-1 has the euro sign. Content that its label
    does not fit stays as it is, and so does what is called ASCII, the default of many programs.
    """
    encoding = webencodings.lookup(label) if label and "ascii" not in label.lower() else None
    if encoding is None:
        return content
    try:
        text: str = content.decode(encoding.codec_info.name)
    except (LookupError, ValueError):
        return content
    return text.removeprefix("\ufeff").encode("utf-8-sig")
