"""Chooses the first back end that really works here."""

import sys

from gavel.agents.sandbox.bubblewrap import Bubblewrap
from gavel.agents.sandbox.docker import Docker
from gavel.agents.sandbox.interpreter import find_interpreter
from gavel.agents.sandbox.landlock import Landlock
from gavel.agents.sandbox.sandbox import Sandbox
from gavel.protocols.config.sandbox import SandboxConfig
from gavel.protocols.errors import UnavailableError

_FIXES = {
    "bubblewrap": "Install the bubblewrap package, on a Linux that allows user namespaces.",
    "landlock": "Use Linux 5.13 or later, with landlock among its security modules.",
    "docker": "Install and start Docker, then run: docker pull {image}",
}


def find_sandbox(config: SandboxConfig) -> Sandbox:
    """Blocks for a trial run. Raises `UnavailableError` with each back end's reason and fix."""
    usual = ["bubblewrap", "landlock"] if sys.platform == "linux" else ["docker"]
    names = usual if config.backend == "auto" else [config.backend]
    is_native = sys.platform == "linux" and names != ["docker"]
    interpreter = find_interpreter(config.python) if is_native else None
    reasons = []
    for name in names:
        try:
            if name == "docker":
                sandbox: Sandbox = Docker(config)
            elif interpreter is None:
                raise UnavailableError("this is not Linux")
            else:
                sandbox = (Bubblewrap if name == "bubblewrap" else Landlock)(config, interpreter)
            sandbox.probe()
        except UnavailableError as error:
            fix = _FIXES[name].format(image=config.image)
            reasons.append(f"{name}: {str(error).rstrip('.')}. {fix}")
        else:
            return sandbox
    raise UnavailableError("\n".join(["There is no sandbox to run code in.", *reasons]))
