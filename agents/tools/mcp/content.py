"""A server's result as text for a model."""

import json
from base64 import b64decode
from contextlib import suppress
from typing import Any

from mcp import types

from gavel.agents.tools.results import plain


def text_of(result: types.CallToolResult) -> str:
    texts = [text for text in map(_block_text, result.content) if text.strip()]
    data = result.structured_content
    if data is not None and not _holds(texts, data):
        texts.append(json.dumps(data, ensure_ascii=False))
    return ("\n\n---\n\n" if any("\n" in text for text in texts) else "\n").join(texts)


def _holds(texts: list[str], data: Any) -> bool:
    parsed = list(map(_parsed, texts))
    # Servers wrap what is not an object, and send each item of a list as a block.
    inner = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    if texts and (data in parsed or inner in (*texts, *parsed, texts, parsed)):
        return True
    return "".join(json.dumps(data, ensure_ascii=False).split()) in "".join("".join(texts).split())


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"{resource.uri}:\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            with suppress(ValueError):
                return f"{blob.uri}:\n{plain(b64decode(blob.blob))}"
        case types.ResourceLink():
            return f"{block.name}: {block.uri} {block.description or ''}".strip()
    return f"(The tool also returned {block.type} data, which cannot be shown as text.)"
