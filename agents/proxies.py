"""Keeps requests to this machine away from a proxy, whose loopback is not ours.

Every HTTP library would send them there, with their keys, unless NO_PROXY happens to name the host.
"""

import ipaddress
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import httpx2

_NAMES = ("localhost", "localhost.localdomain", "ip6-localhost", "ip6-loopback")


def is_loopback(url: str) -> bool:
    host = (urlsplit(url).hostname or "").rstrip(".")
    with suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # spellings such as 127.1
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in _NAMES or host.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    """For aiohttp, whose own reading of the environment omits ALL_PROXY and adds .netrc."""
    parts = urlsplit(url)
    settings = {
        kind: value
        for kind in (parts.scheme, "all", "no")
        if (value := environ.get(f"{kind}_proxy") or environ.get(f"{kind.upper()}_PROXY"))
    }
    proxy = settings.get(parts.scheme) or settings.get("all")
    if proxy is None or is_loopback(url):
        return None
    import urllib.request

    if urllib.request.proxy_bypass_environment(parts.netloc, settings):  # type: ignore[attr-defined]
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def transport_for(url: str, connections: int | None = 100) -> "httpx2.AsyncHTTPTransport | None":
    """A client with a transport takes no proxy from the environment, but still its certificates."""
    import httpx2

    if is_loopback(url):
        return httpx2.AsyncHTTPTransport(limits=httpx2.Limits(max_connections=connections))
    return None


def exempt(url: str) -> None:
    """For a library that makes its own client: adds a loopback host to this process's NO_PROXY."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    host = urlsplit(url).hostname
    if is_loopback(url) and {host, "*"}.isdisjoint(listed.split(",")):
        os.environ["no_proxy"] = f"{listed},{host}".lstrip(",")
