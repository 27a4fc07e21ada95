"""What every request passes before a route reads any of it: the token and the size limit."""

import asyncio
from collections import defaultdict

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gavel.intake.mistakes import MAX_FILE_BYTES
from gavel.web.errors import RefusedError, failure
from gavel.web.users import Tokens

MCP_PATH = "/mcp"

_PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; "
        "font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "cache-control": "no-cache",
}
_API_HEADERS = {
    "content-security-policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "cache-control": "no-store",
}
_ALWAYS = {"x-content-type-options": "nosniff", "referrer-policy": "no-referrer"}
_NO_TOKEN = (
    "The token is missing or wrong. Send the header `Authorization: Bearer TOKEN`; "
    "Gavel's own commands read it from GAVEL_TOKEN."
)
_ASK_FOR_TOKEN = {"www-authenticate": "Bearer"}


class Authentication:
    def __init__(self, app: ASGIApp, tokens: Tokens, max_body_mb: float) -> None:
        self._app = app
        self._tokens = tokens
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._max_body_bytes = int(max_body_mb * 2**20)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_api = scope["path"].startswith("/v1/") or scope["path"] == MCP_PATH
        headers, app = Headers(scope=scope), self._app
        scheme, _, token = headers.get("authorization", "").partition(" ")
        is_shown = is_api and scheme.lower() == "bearer"
        user = self._tokens.holder(token.strip().encode("latin-1")) if is_shown else None
        scope["user"] = user

        async def receive_guarded() -> Message:
            message = await receive()
            # A request may have been begun long before it is finished.
            if message["type"] == "http.request" and user and not self._tokens.admits(user):
                raise RefusedError(401, _NO_TOKEN, _ASK_FOR_TOKEN)
            return message

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                added = _ALWAYS | (_API_HEADERS if is_api else _PAGE_HEADERS)
                MutableHeaders(scope=message).update(added)
            await send(message)

        if is_api and user is None:
            app = failure(401, _NO_TOKEN, _ASK_FOR_TOKEN)
        elif user:
            # A user's burst comes in one request at a time, so that it keeps no other user waiting.
            async with self._turns[user.name]:
                await asyncio.sleep(0)
        await app(scope, self._bounded(scope, headers, receive_guarded), send_guarded)

    def _bounded(self, scope: Scope, headers: Headers, receive: Receive) -> Receive:
        limit, fix = self._max_body_bytes, "Send less, or have max_body_mb raised in [server]."
        if limit > MAX_FILE_BYTES and not (scope["path"] == "/v1/goals" and is_multipart(headers)):
            limit, fix = MAX_FILE_BYTES, "Send long texts as files."
            fix = "Upload larger files to /v1/goals." if scope["path"] == MCP_PATH else fix
        declared, received = int(headers.get("content-length", 0)), 0

        async def counted() -> Message:
            nonlocal received
            if declared <= limit:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            raise RefusedError(
                413, f"The request is over the limit of {limit / 2**20:.4g} MiB. {fix}"
            )

        return counted


def is_multipart(headers: Headers) -> bool:
    return headers.get("content-type", "").lower().startswith("multipart/form-data")
