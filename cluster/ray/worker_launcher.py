"""What the raylet runs for a worker. It has the fork server start it, or else starts it itself.

It runs without site-packages and imports next to nothing, since every worker waits for it.
"""

import marshal
import os
import socket
import sys

FORKED = b"y"


def _is_forked(address: str, command: list[str]) -> bool:
    try:
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(address)
            server.sendall(marshal.dumps((command, dict(os.environ))))
            server.shutdown(socket.SHUT_WR)
            return server.recv(1) == FORKED
    except OSError:
        return False


if __name__ == "__main__":
    address, *command = sys.argv[1:]
    if not _is_forked(address, command):
        os.execv(command[0], command)
