"""The API's socket. Whoever replaces the API keeps it open, so that clients wait meanwhile."""

import socket

from gavel.protocols.errors import UnavailableError


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes a free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UnavailableError(
            f"The API cannot listen on {host}, port {port}: {error.strerror}. "
            "Choose another host or port in [server]."
        ) from None
    # Connections inherit this. Without it each small response waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
