"""HTTP to one endpoint: nothing is retried, and a failure says whether the request was sent.

aiohttp is imported at the first request, since most commands load this module and make none.
"""

import asyncio
import ssl
import time
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol
from urllib.parse import SplitResult, urlsplit

from gavel.agents.models.apis.shapes import bearer
from gavel.agents.proxies import proxy_for

if TYPE_CHECKING:
    import aiohttp

MAX_REPLY_BYTES = 16 * 1024 * 1024
_CONNECT_SECONDS = 10.0
# Common servers drop an idle connection after 5 s, and a call lost in that race stays charged.
_KEEPALIVE_SECONDS = 4.0
_JSON = "application/json"
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class NoAnswerError(Exception):
    def __init__(self, reason: str, kind: Literal["outage", "unreachable", "denied"]) -> None:
        super().__init__(reason)
        self.kind = kind
        self.sent = kind == "outage"

    @classmethod
    def too_long(cls) -> "NoAnswerError":
        return cls(f"sent a reply of over {MAX_REPLY_BYTES >> 20} MiB", "outage")


class Reader(Protocol):
    def start(self, head: Answer) -> None: ...
    def add(self, chunk: bytes) -> None: ...
    def patience(self) -> tuple[float, str]:
        """How many seconds the next bytes may take, and what to say if they do not come."""


class _Whole:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self.body = bytearray()

    def start(self, head: Answer) -> None:
        self.head = head

    def add(self, chunk: bytes) -> None:
        self.body += chunk
        if len(self.body) > MAX_REPLY_BYTES:
            raise NoAnswerError.too_long()

    def patience(self) -> tuple[float, str]:
        return self._deadline - time.monotonic(), f"did not answer within {self._seconds:g} s"


class Connection:
    def __init__(
        self,
        url: str,
        key_name: str | None,
        environ: Mapping[str, str],
        headers_for: Callable[[str], dict[str, str]] = bearer,
    ) -> None:
        self.key = environ.get(key_name or "", "").strip()
        self._base = urlsplit(url)
        self._headers = {"Content-Type": _JSON, "User-Agent": "gavel", **headers_for(self.key)}
        if key_name == "OPENAI_API_KEY":
            for header, variable in _OPENAI_HEADERS.items():
                if value := environ.get(variable, "").strip():
                    self._headers[header] = value
        self._proxy = proxy_for(url, environ)
        self._session: aiohttp.ClientSession | None = None
        self._opening = asyncio.Lock()

    async def request(self, path: str, seconds: float, body: bytes | None = None) -> Answer:
        """A whole answer within these seconds. Raises `NoAnswerError`."""
        await self.exchange(path, body, whole := _Whole(seconds))
        return whole.head._replace(body=bytes(whole.body))

    async def exchange(self, path: str, body: bytes | None, reader: Reader) -> None:
        """POST the body, or GET if there is none. Raises `NoAnswerError`."""
        import aiohttp

        session = self._session or await self._opened()
        seconds, late = reader.patience()
        try:
            async with (
                asyncio.timeout(seconds) as timer,
                session.request(
                    "GET" if body is None else "POST",
                    _url(self._base, path),
                    data=body,
                    # A session's own headers would also go to the proxy, in the clear.
                    headers=self._headers,
                    proxy=self._proxy,
                    allow_redirects=False,
                ) as response,
            ):
                # llama.cpp hangs up just after a stream, unannounced, which loses the next call.
                protocol = response.connection and response.connection.protocol
                if protocol is not None and response.headers.get("Server") == "llama.cpp":
                    protocol.force_close()
                reader.start(Answer(response.status, response.headers, b""))
                while chunk := await response.content.readany():
                    reader.add(chunk)
                    if response.content.at_eof():
                        break
                    seconds, late = reader.patience()
                    if seconds <= 0:
                        raise TimeoutError
                    timer.reschedule(asyncio.get_running_loop().time() + seconds)
        except aiohttp.ClientConnectorCertificateError as error:
            why = getattr(error.certificate_error, "verify_message", error.certificate_error)
            reason = (
                f"has a certificate that is not trusted ({why}): if your company's own authority "
                "signed it, set SSL_CERT_FILE to a file with that authority's certificate"
            )
            raise NoAnswerError(reason, "denied") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NoAnswerError(f"cannot be reached ({error})", "unreachable") from None
        except aiohttp.ClientHttpProxyError as error:
            reason = f"cannot be reached (the proxy answered {error.status})"
            raise NoAnswerError(reason, "unreachable") from None
        except aiohttp.InvalidURL:
            reason = "cannot be reached (its address or the proxy's is not valid)"
            raise NoAnswerError(reason, "unreachable") from None
        except TimeoutError:
            raise NoAnswerError(late, "outage") from None
        except (aiohttp.ClientError, OSError) as error:
            reason = f"broke off the connection ({type(error).__name__})"
            raise NoAnswerError(reason, "outage") from None

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    async def _opened(self) -> "aiohttp.ClientSession":
        import aiohttp

        async with self._opening:
            if self._session is None:
                tls = await asyncio.to_thread(_trusted) if self._base.scheme == "https" else None
                self._session = aiohttp.ClientSession(
                    # The coordinator bounds the calls in flight, so the pool must not queue them.
                    connector=aiohttp.TCPConnector(
                        limit=0, keepalive_timeout=_KEEPALIVE_SECONDS, ssl=tls or True
                    ),
                    cookie_jar=aiohttp.DummyCookieJar(),
                    timeout=aiohttp.ClientTimeout(None, connect=_CONNECT_SECONDS),
                )
            return self._session


@lru_cache(maxsize=64)
def _url(base: SplitResult, path: str) -> str:
    path, _, query = path.partition("?")
    query = "&".join(filter(None, (base.query, query)))
    return base._replace(path=f"{base.path.rstrip('/')}/{path}", query=query).geturl()


def _trusted() -> ssl.SSLContext:
    """The authorities that Gavel's other clients trust. aiohttp's own omit a Mac's keychain."""
    import httpx2

    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        reason = f"cannot be checked: set SSL_CERT_FILE to a file of certificates ({error})"
        raise NoAnswerError(reason, "denied") from None
