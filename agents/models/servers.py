"""What llama.cpp and Ollama drop without an error, and will only tell when asked."""

from typing import Any, NamedTuple

from gavel.agents.models.connection import Connection, NoAnswerError
from gavel.agents.models.parsing import object_of, objects_of, parsed

_MIN_WINDOW_TOKENS = 256


class Quirks(NamedTuple):
    drops_tools: bool = False
    """The model's chat template has no place for them."""
    silent_window_tokens: int | None = None
    """Past this, old messages are left out."""


async def quirks_of(reply: dict[str, Any], model: str, connection: Connection) -> Quirks:
    """One free request, and only to a server that its reply gives away."""
    if reply.get("system_fingerprint") == "fp_ollama":
        loaded = objects_of((await _get(connection, "../api/ps")).get("models"))
        names = (model.lower(), f"{model.lower()}:latest")
        own = next((entry for entry in loaded if str(entry.get("name")).lower() in names), {})
        tokens = own.get("context_length")
        if isinstance(tokens, int) and tokens >= _MIN_WINDOW_TOKENS:
            return Quirks(silent_window_tokens=tokens)
    elif "predicted_n" in object_of(reply.get("timings")):
        template = object_of((await _get(connection, "../props")).get("chat_template_caps"))
        return Quirks(drops_tools=template.get("supports_tools") is False)
    return Quirks()


async def _get(connection: Connection, path: str) -> dict[str, Any]:
    try:
        return object_of(parsed((await connection.request(path)).body))
    except NoAnswerError:
        return {}
