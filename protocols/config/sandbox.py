"""The `[sandbox]` section."""

from typing import Literal

from pydantic import Field

from gavel.protocols.codec import Written

DEFAULT_IMAGE = "python:3.12-slim"


class SandboxConfig(Written):
    backend: Literal["auto", "bubblewrap", "landlock", "docker"] = "auto"
    python: str | None = Field(default=None, min_length=1)
    """The interpreter, by path or by name, or a virtual environment. By default Gavel's own."""
    image: str = Field(default=DEFAULT_IMAGE, pattern=r"^\w\S*$")
    """For Docker, where it takes the place of `python`."""
    timeout_seconds: float = Field(default=120, gt=0, le=3600)
    memory_mb: int = Field(default=2048, ge=64)
    processes: int = Field(default=256, ge=16)
    """Threads count too."""
    file_mb: int = Field(default=256, ge=1)
    disk_mb: int = Field(default=2048, ge=1)
    output_kb: int = Field(default=4096, ge=1, le=65536)
    allow_setup: bool = False
    """Whether a server takes goals with `setup`, whose commands have its nodes' network."""
    setup_seconds: float = Field(default=1200, gt=0, le=86400)
    setup_mb: int = Field(default=8192, ge=1)
    """While an environment is built, these two replace the caps on time, files and disk."""
    environments_mb: int = Field(default=16384, ge=1)
    """All that a node keeps of them."""
