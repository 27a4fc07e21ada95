"""A machine on which libgomp cannot be loaded."""

import sys

import pytest


def break_libgomp(tmp_path, monkeypatch):
    """New processes find an empty file first. Returns their LD_LIBRARY_PATH."""
    if sys.platform != "linux":
        pytest.skip("Only the wheels for Linux use libgomp.")
    (tmp_path / "libgomp.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    return str(tmp_path)
