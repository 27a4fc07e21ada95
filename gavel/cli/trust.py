"""`gavel trust`."""

from gavel.cli.invocation import Invocation
from gavel.intake.trust import trust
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
