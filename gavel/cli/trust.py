"""`gavel trust`, and the question that a terminal asks in its place."""

import os

from gavel.cli.invocation import Invocation
from gavel.intake.trust import UntrustedError, trust
from gavel.protocols.errors import InputError


async def command(call: Invocation) -> int:
    settings = call.settings
    if settings.config_file is None or not settings.config_file.is_file():
        missing = settings.config_file or "gavel.toml in this folder"
        raise InputError(f"There is no {missing} to trust.")
    trust(settings.home, settings.folder)
    said = f"The gavel.toml in {settings.folder} may now run its plugins and use your keys."
    call.output.report({"trusted": str(settings.folder)}, said)
    return 0


def require_trust(call: Invocation) -> None:
    settings, output = call.settings, call.output
    try:
        _ = settings.written
    except UntrustedError as error:
        if not output.can_ask:
            raise
        output.note(f"{error.facts}\nTrust this folder from now on? [y/N] ", end="")
        if os.read(0, 4096).strip().lower() not in (b"y", b"yes"):
            raise InputError("Nothing was done. To allow that config later: gavel trust") from None
        trust(settings.home, settings.folder)
    except InputError:
        # Each command reports any other mistake in its own way.
        return
