"""Watches a port while its server is replaced."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def always_listening(host, port):
    """Raises at the end of the block if a connection was refused during it."""
    ended = threading.Event()

    def knock():
        while not ended.wait(0.02):
            socket.create_connection((host, port), timeout=60).close()

    with ThreadPoolExecutor(1) as pool:
        knocking = pool.submit(knock)
        try:
            yield
        finally:
            ended.set()
    knocking.result()
