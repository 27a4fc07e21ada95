"""A warm stack's process that has Gavel imported, and forks to run each command relayed to it."""

import gc
import io
import json
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from gavel.cli.main import status_of
from gavel.cli.output import FAILED
from gavel.cli.relay import ADDRESS_FILE, STREAMS, Order, interpreter

# Nothing here may start a thread, read the environment or import a plugin.
_PRELOADED = (
    "gavel.cli.running",
    "gavel.cli.status",
    "gavel.cli.steering",
    "gavel.client.session",
    "gavel.agents.specialists.catalog",
    "gavel.agents.models.choice",
    "gavel.cluster.nats.connection",
    "genai_prices.data",
)


def _serve(line: socket.socket, own_interpreter: str) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    _, streams, _, _ = socket.recv_fds(line, 1, len(STREAMS))
    heard = line.makefile("rb")
    order = Order(*json.loads(heard.readline()))
    if order.interpreter != own_interpreter:
        return
    _become(order, streams)
    line.sendall(b"%d\n" % os.getpid())
    if not heard.readline():
        return

    def end_with_the_command() -> None:
        with suppress(OSError):
            heard.read()
        os._exit(FAILED)

    threading.Thread(target=end_with_the_command, daemon=True).start()
    line.sendall(b"%d\n" % status_of(order.words, may_relay=False))


def _become(order: Order, streams: list[int]) -> None:
    os.chdir(order.cwd)
    os.umask(order.umask)
    os.environ.clear()
    os.environ.update(order.environ)
    time.tzset()
    sys.path[:] = order.path
    for number, stream in zip(STREAMS, streams, strict=True):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = io.TextIOWrapper(io.FileIO(0), order.encoding)
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.BufferedWriter(io.FileIO(n, "w")), order.encoding, line_buffering=True)
        for n in STREAMS[1:]
    )


def main(home: str, folder: str) -> None:
    own_interpreter, address = interpreter(), str(Path(folder, "socket"))
    for module in _PRELOADED:
        import_module(module)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        Path(home, ADDRESS_FILE).write_text(address)
        while interpreter() == own_interpreter:
            with listener.accept()[0] as line:
                if os.fork() == 0:
                    try:
                        listener.close()
                        _serve(line, own_interpreter)
                    finally:
                        os._exit(0)
    Path(address).unlink()
    os.execv(sys.executable, sys.orig_argv)


if __name__ == "__main__":
    main(*sys.argv[1:])
