"""Which addresses and domains may be fetched."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

_NAT64 = ip_network("64:ff9b::/96")
_IPV6_UNICAST = ip_network("2000::/3")
# Not public, though `is_global` says so in some or all versions of Python: protocol assignments,
# tunnels to IPv4, documentation, and the address of Azure's host agent.
_SPECIAL = tuple(
    map(
        ip_network,
        ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16", "2001::/23", "2002::/16", "3fff::/20"),
    )
)


def may_connect(address: str, allowed_networks: Sequence[str]) -> bool:
    """Whether a numeric address is public, or else among those that the user allows."""
    try:
        target = _unwrapped(ip_address(address))
    except ValueError:
        return False
    return _is_public(target) or any(target in ip_network(net) for net in allowed_networks)


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address) and address not in _IPV6_UNICAST:
        return False
    special = any(address in network for network in _SPECIAL)
    return address.is_global and not address.is_multicast and not special


def in_domains(url: URL, domains: Sequence[str] | None) -> bool:
    """Whether the URL's host is one of the domains or below one. None stands for all."""
    if domains is None:
        return True
    host = "." + (url.raw_host or "").lower().rstrip(".")
    return any(host.endswith(f".{URL.build(host=domain).raw_host}") for domain in domains)
