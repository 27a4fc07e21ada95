"""The `[sandbox]` section."""

from gavel.protocols.codec import Written


class SandboxConfig(Written):
    pass
