"""What one tool call can ask of the client and tell it: roots, the user's consent, and progress.

Before the protocol of 2026-07-28 a server sends such a request itself. Since then it returns the
request, and the client repeats the call with the response. So ask before changing anything.
"""

import asyncio
import time
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any, NoReturn, TypeVar
from urllib.parse import unquote

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from gavel.protocols.errors import ForbiddenError, UnavailableError

R = TypeVar("R", types.ListRootsResult, types.ElicitResult)

_LOOK_SECONDS, _REPEAT_SECONDS = 0.25, 5.0
_ROOTS_SECONDS = 10.0
# A form with no field is one that some clients accept unseen.
_YES_OR_NO = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Allow this", "default": False}},
    "required": ["approve"],
}


class InputNeeded(Exception):
    """Ends the call, which the client then makes again."""

    def __init__(self, requests: types.InputRequests) -> None:
        self.result = types.InputRequiredResult(input_requests=requests)


class Caller:
    def __init__(
        self, context: ServerRequestContext[Any], responses: types.InputResponses | None
    ) -> None:
        self._session, self._responses = context.session, responses or {}
        self._can = context.session.client_capabilities or types.ClientCapabilities()
        self._asked: types.InputRequests = {}
        self._began = time.monotonic()
        self._news = ""

    def seconds_left(self, of: float) -> float:
        return self._began + of - time.monotonic()

    def tell(self, news: str) -> None:
        """From any thread. Only the latest is sent."""
        self._news = news

    async def report_progress(self) -> NoReturn:
        """Repeats itself, since some clients wait for longer as long as they hear something."""
        numbers, sent, due = count(1), "", time.monotonic() + _REPEAT_SECONDS
        while True:
            if self._news != sent or time.monotonic() > due:
                sent, due = self._news, time.monotonic() + _REPEAT_SECONDS
                await self._session.report_progress(next(numbers), message=sent or "Working.")
            await asyncio.sleep(_LOOK_SECONDS)

    async def roots(self) -> list[Path]:
        if self._can.roots is None:
            return []
        request = types.ListRootsRequest()
        found = await self._ask("roots", request, types.ListRootsResult, _ROOTS_SECONDS)
        here = [Path(unquote(r.uri.path)) for r in found.roots if r.uri.path and not r.uri.host]
        if found.roots and not here:
            raise UnavailableError(
                "None of the client's roots is on this machine. Send the files' content instead."
            )
        return here

    async def require_consent(self, question: str, otherwise: str) -> None:
        """Raises unless the person says yes. `otherwise` is how they can do it without the model.

        The answer comes from the client's own form, which no argument of a call can fill in.
        """
        forms = self._can.elicitation
        if forms is None or (forms.form is None and forms.url is not None):
            raise ForbiddenError(
                f"Only the user can allow this, and this client cannot ask them.\n{question}\n"
                f"Tell the user, and do not do it for them: {otherwise}"
            )
        params = types.ElicitRequestFormParams(message=question, requested_schema=_YES_OR_NO)
        # A yes holds only for these very words.
        key = sha256(question.encode(errors="backslashreplace")).hexdigest()
        answer = await self._ask(key, types.ElicitRequest(params=params), types.ElicitResult, None)
        if answer.action != "accept" or (answer.content or {}).get("approve") is not True:
            raise ForbiddenError(
                f"The user did not allow it, so nothing was changed. If they want to: {otherwise}"
            )

    async def _ask(
        self,
        key: str,
        request: types.ListRootsRequest | types.ElicitRequest,
        shape: type[R],
        seconds: float | None,
    ) -> R:
        if self._session.protocol_version in MODERN_PROTOCOL_VERSIONS:
            # A repeat carries only the last round's responses, so each round asks for them all.
            self._asked[key] = request
            if not isinstance(response := self._responses.get(key), shape):
                raise InputNeeded(self._asked)
            return response
        try:
            return await self._session.send_request(request, shape, seconds)
        except (MCPError, ValidationError) as error:
            raise UnavailableError(
                f"The client gave no usable answer to {request.method}, so nothing was done: "
                f"{error if isinstance(error, MCPError) else 'it is malformed'}"
            ) from None
