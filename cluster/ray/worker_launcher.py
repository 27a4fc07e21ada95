"""What the raylet runs for a worker. It has the fork server start it, or else starts it itself.

It runs without site-packages, and imports little, since every worker waits for it.
"""

import marshal
import os
import socket
import sys

FORKED = b"y"


def token() -> bytes:
    """Only Ray's own processes have it. Whoever else reaches the socket may run nothing."""
    return os.environb[b"RAY_AUTH_TOKEN"]


def _is_forked(address: str, command: list[str]) -> bool:
    try:
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(address)
            server.sendall(token() + marshal.dumps((command, dict(os.environ))))
            server.shutdown(socket.SHUT_WR)
            return server.recv(1) == FORKED
    except OSError:
        return False


if __name__ == "__main__":
    address, *command = sys.argv[1:]
    if not _is_forked(address, command):
        os.execv(command[0], command)
