"""HTTP to one endpoint: nothing is retried, and a failure says whether the request was sent.

aiohttp is imported at the first request, since most commands load this module and make none.
"""

import asyncio
import ssl
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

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
    def __init__(self, reason: str, *, sent: bool) -> None:
        super().__init__(reason)
        self.sent = sent


class Connection:
    def __init__(
        self, url: str, key_name: str | None, timeout_seconds: float, environ: Mapping[str, str]
    ) -> None:
        self.key = environ.get(key_name or "", "").strip()
        self._base = urlsplit(url)
        self._headers = {"Content-Type": _JSON, "Accept": _JSON, "User-Agent": "gavel"}
        if self.key:
            self._headers["Authorization"] = f"Bearer {self.key}"
        if key_name == "OPENAI_API_KEY":
            for header, variable in _OPENAI_HEADERS.items():
                if value := environ.get(variable, "").strip():
                    self._headers[header] = value
        self._proxy = proxy_for(url, environ)
        self._timeout_seconds = timeout_seconds
        self._session: aiohttp.ClientSession | None = None
        self._opening = asyncio.Lock()

    async def request(self, path: str, body: bytes | None = None) -> Answer:
        """POST the body, or GET if there is none. Raises `NoAnswerError`."""
        import aiohttp

        session = await self._opened()
        try:
            async with session.request(
                "GET" if body is None else "POST",
                self._base._replace(path=f"{self._base.path.rstrip('/')}/{path}").geturl(),
                data=body,
                # A session's own headers would also go to the proxy, in the clear.
                headers=self._headers,
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                return Answer(response.status, response.headers, await _read(response))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NoAnswerError(f"cannot be reached ({error})", sent=False) from None
        except aiohttp.ClientHttpProxyError as error:
            reason = f"cannot be reached (the proxy answered {error.status})"
            raise NoAnswerError(reason, sent=False) from None
        except aiohttp.InvalidURL:
            reason = "cannot be reached (its address or the proxy's is not valid)"
            raise NoAnswerError(reason, sent=False) from None
        except TimeoutError:
            reason = f"did not answer within timeout_seconds ({self._timeout_seconds:g})"
            raise NoAnswerError(reason, sent=True) from None
        except (aiohttp.ClientError, OSError) as error:
            reason = f"broke off the connection ({type(error).__name__})"
            raise NoAnswerError(reason, sent=True) from None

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
                    timeout=aiohttp.ClientTimeout(self._timeout_seconds, connect=_CONNECT_SECONDS),
                )
            return self._session


def _trusted() -> ssl.SSLContext:
    """The authorities that Gavel's other clients trust. aiohttp's own omit a Mac's keychain."""
    import httpx2

    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        reason = f"cannot be reached (the certificates in SSL_CERT_FILE are unreadable: {error})"
        raise NoAnswerError(reason, sent=False) from None


async def _read(response: "aiohttp.ClientResponse") -> bytes:
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise NoAnswerError(f"sent a reply of over {MAX_REPLY_BYTES >> 20} MiB", sent=True)
    return bytes(body)
