"""A chat endpoint in a process of its own that costs as little as it can.

The tests' endpoint checks and keeps every request, which would be a good part of what is measured.
"""

import asyncio
import json
import re
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager

import uvloop

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def _completion(answer):
    message = {"role": "assistant", "content": answer}
    return {
        "id": "instant",
        "object": "chat.completion",
        "created": 0,
        "model": "m",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 30, "completion_tokens": 2, "total_tokens": 32},
    }


def _response(value):
    body = json.dumps(value)
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


class _Connection(asyncio.Protocol):
    def __init__(self, seen, seconds, body):
        self._seen, self._seconds, self._body, self._buffer = seen, seconds, body, b""

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._buffer += data
        head, whole, body = self._buffer.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if not whole or (length and len(body) < int(length[1])):
            return
        self._buffer = b""
        if not length:
            self._transport.write(_response(self._seen))
            self._seen.update(calls=0, largest_bytes=0)
            return
        self._seen["calls"] += 1
        self._seen["largest_bytes"] = max(self._seen["largest_bytes"], len(body))
        if self._seconds:
            asyncio.get_running_loop().call_later(self._seconds, self._reply)
        else:
            self._reply()

    def _reply(self):
        if not self._transport.is_closing():
            self._transport.write(self._body)


class Instant:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/v1"

    def take_counts(self):
        """The calls, and the largest request, since this was last asked."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.url) as response:
            return json.load(response)


@contextmanager
def instant(seconds=0.0, answer="Done."):
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        command = [sys.executable, __file__, str(listener.fileno()), str(seconds), answer]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], stdin=subprocess.PIPE):
            yield Instant(listener.getsockname()[1])


async def _serve(descriptor, seconds, answer):
    """Until its standard input closes, so that it never outlives the benchmark."""
    seen, body = {"calls": 0, "largest_bytes": 0}, _response(_completion(answer))
    await asyncio.get_running_loop().create_server(
        lambda: _Connection(seen, seconds, body),
        sock=socket.socket(fileno=descriptor),
        backlog=4096,
    )
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3]))
