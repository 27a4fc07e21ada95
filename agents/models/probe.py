"""Trying an endpoint for nothing, through its list of models."""

import re
from collections.abc import Mapping
from urllib.parse import quote as escaped
from urllib.parse import urlencode

from gavel.agents.models.apis.dialect import first_dialect
from gavel.agents.models.apis.formats import APIS
from gavel.agents.models.apis.shapes import Json
from gavel.agents.models.connection import Connection, NoAnswerError
from gavel.agents.models.parsing import object_of, objects_of, parsed
from gavel.agents.models.refusals import fix_for_denial, quote, refusal_in
from gavel.protocols.config.models import ModelConfig

_SECONDS = 10.0
_MAX_PAGES = 50
_PAGE_SIZES = {"anthropic": {"limit": 1000}, "gemini": {"pageSize": 1000}}
# Gemini adds a prefix to a name, Ollama a tag, and Anthropic a date to an alias.
_DECORATION = re.compile(r"^models/|[:-]latest$|-\d{8}$")


class _ProblemError(Exception):
    pass


async def probe(config: ModelConfig, environ: Mapping[str, str]) -> str | None:
    """What is wrong with this endpoint, if anything."""
    api = first_dialect(config).api
    connection = Connection(config.base_url, config.api_key_env, environ, APIS[api].headers)
    address, key = config.base_url.partition("?")[0], connection.key
    seconds = min(config.timeout_seconds or _SECONDS, _SECONDS)
    try:
        listed = await _listed(connection, config, _PAGE_SIZES.get(api, {}), seconds)
        names = [str(model.get("id") or model.get("name")) for model in listed]
        if not names or _serves(config.model, listed, names):
            return None
        if api in _PAGE_SIZES:
            # These APIs resolve an alias that their lists leave out.
            own = f"models/{escaped(config.model.removeprefix('models/'))}"
            if (await connection.request(own, seconds)).status == 200:
                return None
    except NoAnswerError as error:
        fix = "" if error.kind == "denied" else " Check base_url, and that the server is up."
        return f"{address} {quote(str(error), key)}.{fix}"
    except _ProblemError as problem:
        return f"{address}/models {problem}".rstrip()
    finally:
        await connection.close()
    return f"{address} does not list {config.model!r}. It lists {quote(', '.join(names), key)}."


async def _listed(
    connection: Connection, config: ModelConfig, query: Json, seconds: float
) -> list[Json]:
    listed: list[Json] = []
    for _ in range(_MAX_PAGES):
        answer = await connection.request(f"models?{urlencode(query)}", seconds)
        text = answer.body.decode(errors="replace")
        body = parsed(text)
        if refusal := refusal_in(answer.status, body, text):
            said = f"answered HTTP {answer.status}: {quote(refusal.message, connection.key)}."
            raise _ProblemError(f"{said} {fix_for_denial(refusal, config) or ''}")
        if body is None:
            raise _ProblemError("did not answer with JSON. Check base_url.")
        page = object_of(body)
        listed += objects_of(page.get("data") or page.get("models") or body)
        if page.get("nextPageToken"):
            query = {**query, "pageToken": page["nextPageToken"]}
        elif page.get("has_more") and page.get("last_id"):
            query = {**query, "after_id": page["last_id"]}
        else:
            break
    return listed


def _serves(model: str, listed: list[Json], names: list[str]) -> bool:
    # llama.cpp serves its one model under any name.
    if len(listed) == 1 and listed[0].get("owned_by") == "llamacpp":
        return True
    plain = {_DECORATION.sub("", name) for name in names}
    return model in names or re.sub("^models/|-latest$|-0$", "", model) in plain
