"""Server-sent events, from bytes that may be cut anywhere.

httpx2's reader is bound to its own responses, and drops a last event that no blank line follows.
"""

BOM = b"\xef\xbb\xbf"


class EventSplitter:
    """Gives the data of each event. Every format repeats the event's name in its data."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._after_return = False
        self.held_bytes = 0
        """Since the last event ended."""

    def add(self, chunk: bytes) -> list[str]:
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        events = []
        for piece in chunk.splitlines(keepends=True):
            self._line += piece
            self.held_bytes += len(piece)
            if not piece.endswith((b"\n", b"\r")):
                break
            line, self._line = bytes(self._line).rstrip(b"\r\n").removeprefix(BOM), bytearray()
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line:
                events += [b"\n".join(self._data).decode(errors="replace")] if self._data else []
                self._data, self.held_bytes = [], 0
        return events

    def end(self) -> list[str]:
        return self.add(b"\n\n\n")
