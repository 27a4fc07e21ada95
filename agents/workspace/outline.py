"""The files under a folder, and an outline of many files in little room."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

_MAX_ENTRIES_UNASKED = 60


def under(paths: Iterable[str], folder: str) -> list[str]:
    """The file of that name, or all in the folder. An empty name is the top."""
    return sorted(p for p in paths if not folder or p == folder or p.startswith(f"{folder}/"))


def outline(paths: list[str], room: int, line: Callable[[str], str] = str) -> list[str]:
    """A line for each file if those fit. Otherwise the longest branches are closed.

    The top is always listed, and a closed folder says how many files it holds.
    """
    if sum(len(path) + 1 for path in paths) <= room:
        return [line(path) for path in paths]
    entries: defaultdict[str, set[str]] = defaultdict(set)
    counts: Counter[str] = Counter()
    for path in paths:
        parent = ""
        for name in path.split("/")[:-1]:
            entries[parent].add(parent := f"{parent}{name}/")
            counts[parent] += 1
        entries[parent].add(path)
    top = ""
    while len(entries[top]) == 1 and min(entries[top]) in counts:
        top = min(entries[top])

    def shown(entry: str) -> str:
        return f"{entry} ({counts[entry]:,} files)" if entry in counts else line(entry)

    def size(folder: str) -> int:
        return sum(len(shown(entry)) + 1 for entry in entries[folder])

    listed, closed = {top}, [(0, top)]
    while closed:
        branch, folder = heapq.heappop(closed)
        if folder == top or (size(folder) <= room and len(entries[folder]) <= _MAX_ENTRIES_UNASKED):
            room -= size(folder)
            listed.remove(folder)
            listed |= entries[folder]
            for inner in entries[folder] & counts.keys():
                heapq.heappush(closed, (branch + size(inner), inner))
    return [shown(entry) for entry in sorted(listed)]
