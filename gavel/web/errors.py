"""Every error as one JSON shape: a code for programs, and the cause and the fix for people."""

from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from gavel.intake.keys import UsedKeyError
from gavel.protocols.errors import ForbiddenError, GavelError, InputError, StorageFullError

_CODES = {
    400: "bad_input",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "wrong_method",
    409: "conflict",
    413: "too_large",
    415: "wrong_content_type",
    429: "too_many",
    503: "unavailable",
    507: "storage_full",
}
_MAX_SHOWN = 5


class Problem(BaseModel):
    code: str
    message: str


class Failure(BaseModel):
    error: Problem


class RefusedError(HTTPException):
    """A refusal for which 400 would say too little."""


def failure(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    # A message may quote the request, which may hold half of a surrogate pair.
    message = message.encode(errors="backslashreplace").decode()
    body = Failure(error=Problem(code=_CODES.get(status, "internal"), message=message))
    return Response(body.model_dump_json(), status, headers, "application/json")


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case RefusedError():
            return failure(error.status_code, error.detail, error.headers)
        case HTTPException(status_code=404 | 405):
            message = f"There is no {request.method} {request.url.path}. See /openapi.json."
            return failure(error.status_code, message, error.headers)
        case HTTPException():
            return failure(error.status_code, f"The request cannot be read: {error.detail}")
        case RequestValidationError():
            found = error.errors()[:_MAX_SHOWN]
            lines = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in found)
            return failure(400, "\n".join(lines))
        case ClientDisconnect():
            return failure(400, "The request ended before its body did. Send it again.")
        case UsedKeyError():
            return failure(409, str(error))
        case InputError():
            return failure(403 if isinstance(error, ForbiddenError) else 400, str(error))
        case GavelError():
            return failure(507 if isinstance(error, StorageFullError) else 503, str(error))
    return failure(500, "This is a bug in Gavel. The server's log has the details.")


def explain_errors(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, ClientDisconnect, GavelError, Exception):
        app.add_exception_handler(kind, _explain)
