"""A streamed reply that stops where a test wants to look at it."""

import asyncio
import threading

from support.endpoint import Raw
from support.streams import event_bytes


def dictated(*parts, breaks=False):
    """Each part is the next words, or a `threading.Event` to wait for."""

    def chunk(delta, finish=None):
        return event_bytes({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    async def body():
        for part in parts:
            if isinstance(part, threading.Event):
                while not part.is_set():
                    await asyncio.sleep(0.01)
            else:
                yield chunk({"content": part})
        if not breaks:
            yield chunk({}, "stop") + event_bytes("[DONE]")

    return Raw(200, body(), {"Content-Type": "text/event-stream"})
