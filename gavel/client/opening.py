"""Opens the Gavel that the settings name: the one behind a URL, or else the home's."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from gavel.client.service import Service
from gavel.intake.settings import Settings


def open_service(
    settings: Settings, announce: Callable[[str], None]
) -> AbstractAsyncContextManager[Service]:
    # Each is slow to import, and only one is needed.
    if settings.url:
        from gavel.client.remote import open_remote

        return open_remote(settings, announce)
    from gavel.client.session import open_session

    return open_session(settings, announce)
