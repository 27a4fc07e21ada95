"""HTTP to one endpoint: the `openai` SDK over aiohttp. Slow to import and to construct.

The SDK's default pool stalls under a thousand calls, and its own aiohttp transport reports a
dropped connection as one never made, which would make a paid call look free.
"""

import urllib.request
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp
import httpx2
import openai

from gavel.agents.proxies import is_loopback
from gavel.protocols.config.models import ModelConfig

MAX_REPLY_BYTES = 16 * 1024 * 1024
_CONNECT_SECONDS = 10.0
# Common servers drop an idle connection after 5 s, and a call lost in that race stays charged.
_KEEPALIVE_SECONDS = 4.0
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class NoAnswerError(openai.OpenAIError):
    """The SDK lets its own kind of error through untouched."""

    def __init__(self, reason: str, *, sent: bool) -> None:
        super().__init__(reason)
        self.sent = sent


class Connection:
    def __init__(self, config: ModelConfig, key: str, environ: Mapping[str, str]) -> None:
        self._base = urlsplit(config.base_url)
        transport = _Transport(config, _headers(config, key, environ), _proxy(config, environ))
        self._client = _Sdk(
            api_key="set by the transport",
            base_url=config.base_url,
            max_retries=0,
            http_client=_Direct(transport),
        )

    async def request(self, path: str, body: bytes | None = None) -> Answer:
        """POST the body, or GET if there is none. Raises `NoAnswerError`."""
        url = self._base._replace(path=f"{self._base.path.rstrip('/')}/{path}").geturl()
        try:
            if body is None:
                response = await self._client.get(url, cast_to=httpx2.Response)
            else:
                response = await self._client.post(url, cast_to=httpx2.Response, content=body)
        except openai.APIStatusError as error:
            response = error.response
        return Answer(response.status_code, response.headers, response.content)

    async def close(self) -> None:
        await self._client.close()


class _Sdk(openai.AsyncOpenAI):
    """Should a later SDK rename this hook, calls are only slower."""

    def _build_request(self, options: Any, **_: Any) -> httpx2.Request:
        # The SDK's own spends a tenth of a task on headers, which the transport would drop.
        body = httpx2.ByteStream(options.content or b"")
        return httpx2.Request(options.method, _parsed_url(options.url), stream=body)


_parsed_url = lru_cache(httpx2.URL)


class _Direct(httpx2.AsyncClient):
    """Goes straight to the transport, with no cookies, redirects or hooks."""

    def __init__(self, transport: "_Transport") -> None:
        super().__init__(transport=transport, trust_env=False)
        self._handle = transport.handle_async_request

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        return await self._handle(request)


class _Transport(httpx2.AsyncBaseTransport):
    """Sends only the headers given here. The SDK's would carry whatever the environment holds."""

    def __init__(self, config: ModelConfig, headers: dict[str, str], proxy: str | None) -> None:
        self._headers = headers
        self._proxy = proxy
        self._timeout_seconds = config.timeout_seconds
        self._tls = httpx2.create_ssl_context() if config.base_url.startswith("https") else None
        self._session: aiohttp.ClientSession | None = None

    def _open(self) -> aiohttp.ClientSession:
        # The coordinator bounds the calls in flight, so the pool must not queue them again.
        connector = aiohttp.TCPConnector(
            limit=0, keepalive_timeout=_KEEPALIVE_SECONDS, ssl=self._tls or True
        )
        return aiohttp.ClientSession(
            connector=connector,
            headers=self._headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(self._timeout_seconds, connect=_CONNECT_SECONDS),
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if self._session is None:
            self._session = self._open()
        try:
            async with self._session.request(
                request.method,
                str(request.url),
                data=request.read() or None,
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                body = await _read(response)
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
        waits = [pair for pair in response.raw_headers if pair[0].lower().startswith(b"retry-")]
        return httpx2.Response(response.status, headers=waits, content=body, request=request)

    async def aclose(self) -> None:
        if self._session is not None:
            await self._session.close()


async def _read(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise NoAnswerError(f"sent a reply of over {MAX_REPLY_BYTES >> 20} MiB", sent=True)
    return bytes(body)


def _headers(config: ModelConfig, key: str, environ: Mapping[str, str]) -> dict[str, str]:
    json = "application/json"
    headers = {"Content-Type": json, "Accept": json, "User-Agent": "gavel"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    if config.api_key_env == "OPENAI_API_KEY":
        for header, variable in _OPENAI_HEADERS.items():
            if value := environ.get(variable, "").strip():
                headers[header] = value
    return headers


def _proxy(config: ModelConfig, environ: Mapping[str, str]) -> str | None:
    url = urlsplit(config.base_url)
    settings = {
        kind: value
        for kind in (url.scheme, "all", "no")
        if (value := environ.get(f"{kind}_proxy") or environ.get(f"{kind.upper()}_PROXY"))
    }
    proxy = settings.get(url.scheme) or settings.get("all")
    if proxy is None or is_loopback(config.base_url):
        return None
    if urllib.request.proxy_bypass_environment(url.netloc, settings):  # type: ignore[attr-defined]
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
