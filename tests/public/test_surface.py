from public.surface import PINNED, surface


def test_the_public_interface_is_the_pinned_one():
    pinned, present = set(PINNED.read_text().splitlines()), set(surface())

    assert not pinned - present, "What is public stays: see docs/compatibility.md."
    assert not present - pinned, "To make these public for good, run tests/public/surface.py."
