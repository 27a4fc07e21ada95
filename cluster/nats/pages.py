"""The pages in which one version of a chunk differs from another. Part of the stored format."""

from collections.abc import Iterable

_PAGE_BYTES = 4096
_MASK_BYTES = 8
"""A patch begins with a bit for each of a chunk's 64 pages, and goes on with those that are set."""


def patch(old: bytes, new: bytes) -> bytes:
    before = _pages(old)
    changed = {n: page for n, page in _pages(new).items() if page != before.get(n)}
    mask = sum(1 << n for n in changed)
    return b"".join((mask.to_bytes(_MASK_BYTES), *changed.values()))


def patched(chunk: bytes, patches: Iterable[bytes]) -> bytes:
    """A patch does not say that a chunk became shorter, so the caller cuts it to its length."""
    pages = _pages(chunk)
    for each in patches:
        mask = int.from_bytes(each[:_MASK_BYTES])
        numbers = (n for n in range(mask.bit_length()) if mask >> n & 1)
        pages.update(zip(numbers, _pages(each[_MASK_BYTES:]).values(), strict=False))
    return b"".join(pages[n] for n in sorted(pages))


def _pages(chunk: bytes) -> dict[int, bytes]:
    return dict(enumerate(chunk[at : at + _PAGE_BYTES] for at in range(0, len(chunk), _PAGE_BYTES)))
