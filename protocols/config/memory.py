"""The `[memory]` section."""

from gavel.protocols.codec import Written


class MemoryConfig(Written):
    pass
