"""The `[web]` section."""

from gavel.protocols.codec import Written


class WebConfig(Written):
    pass
