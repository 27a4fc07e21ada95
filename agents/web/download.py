"""HTTP GET under the config's rules: where it may connect, how much it reads, where it follows."""

import errno
import socket
from dataclasses import dataclass

import aiohttp
from yarl import URL

from gavel.agents.web.addresses import in_domains, may_connect
from gavel.protocols.config.web import WebConfig
from gavel.protocols.errors import InputError, UnavailableError

MAX_URL_CHARS = 4000
_REDIRECTS = (301, 302, 303, 307, 308)
_NOT_PUBLIC = "not a public address"


class StatusError(UnavailableError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Download:
    url: URL
    media_type: str
    charset: str | None
    body: bytes


def parse_url(text: str, base: URL | None = None) -> URL:
    if len(text) > MAX_URL_CHARS:
        raise InputError(f"The URL is over the limit of {MAX_URL_CHARS:,} characters.")
    try:
        url = URL(text.strip())
        url = base.join(url) if base else url
        valid = url.scheme in ("http", "https") and url.host and url.port
    except ValueError:
        valid = False
    if not valid:
        raise InputError(f"{text[:200]!r} is not a whole http:// or https:// URL.")
    if url.user is not None or url.password is not None:
        raise InputError("A URL with a user name or password is not fetched.")
    return url.with_fragment(None)


class Downloader:
    def __init__(self, config: WebConfig, headers: dict[str, str] | None = None) -> None:
        self._config = config
        # No proxy from the environment: it would connect for us, to addresses that we never see.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(socket_factory=self._socket, limit_per_host=8),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "Mozilla/5.0 (compatible; Gavel)", **(headers or {})},
            timeout=aiohttp.ClientTimeout(),
            trust_env=False,
        )

    def _socket(self, target: aiohttp.AddrInfoType) -> socket.socket:
        """Every connection starts here, so no spelling or second DNS answer gets around this."""
        family, kind, protocol, _, address = target
        if not may_connect(str(address[0]), self._config.allowed_networks):
            raise PermissionError(errno.EACCES, _NOT_PUBLIC)
        return socket.socket(family, kind, protocol)

    async def close(self) -> None:
        await self._session.close()

    async def get(self, url: URL) -> Download:
        domains, limit = self._config.allowed_domains, self._config.max_redirects
        first = url
        for _ in range(limit + 1):
            if not in_domains(url, domains):
                raise InputError(
                    f"{url.host} is outside web.allowed_domains: {', '.join(domains or ())}."
                )
            try:
                async with self._session.get(url, allow_redirects=False) as response:
                    location = response.headers.get("Location")
                    if response.status not in _REDIRECTS or not location:
                        return await self._read(url, response)
            except (aiohttp.ClientError, OSError, UnicodeError) as error:
                raise _explained(url, error) from None
            url = parse_url(location, base=url)
        raise StatusError(f"{first} redirects more than web.max_redirects = {limit} times.", 302)

    async def _read(self, url: URL, response: aiohttp.ClientResponse) -> Download:
        if response.status >= 300:
            raise StatusError(f"{url} answered HTTP {response.status}.", response.status)
        limit = self._config.max_page_bytes
        too_large = InputError(f"{url} is larger than web.max_page_bytes = {limit:,}.")
        if (response.content_length or 0) > limit:
            raise too_large
        body = bytearray()
        async for chunk in response.content.iter_chunked(65_536):  # decompressed
            body += chunk
            if len(body) > limit:
                raise too_large
        return Download(url, response.content_type, response.charset, bytes(body))


def _explained(url: URL, error: Exception) -> InputError | UnavailableError:
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return UnavailableError(f"The host {url.host} was not found.")
    if isinstance(error, aiohttp.ClientConnectorError) and _NOT_PUBLIC in str(error.os_error):
        return InputError(
            f"{url.host} is {_NOT_PUBLIC}, and is not in web.allowed_networks. Use another source."
        )
    if isinstance(error, aiohttp.InvalidURL | UnicodeError):
        return InputError(f"{url.raw_host} is not a valid host.")
    return UnavailableError(f"Cannot fetch {url}: {str(error)[:200] or type(error).__name__}")
