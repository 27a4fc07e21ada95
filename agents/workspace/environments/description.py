"""What a model is told that its commands will find."""

import os
import sys

from gavel.protocols.award import Brief
from gavel.protocols.config.sandbox import DEFAULT_IMAGE, SandboxConfig

WORKBENCH = {
    "pandas": "pandas>=2.2",
    "duckdb": "duckdb>=1.1",
    "pyarrow": "pyarrow>=17",
    "numpy": "numpy>=2",
    "scipy": "scipy>=1.14",
    "matplotlib": "matplotlib>=3.9",
    "seaborn": "seaborn>=0.13",
    "openpyxl": "openpyxl>=3.1",
    "xlrd": "xlrd>=2",
    "tabulate": "tabulate>=0.9",
    "pytest": "pytest>=8",
}
"""Each requirement by the name under which it is imported."""
VENV_NAMES = (".venv", "venv")


def has_workbench(brief: Brief, config: SandboxConfig) -> bool:
    return not (brief.repository or brief.setup or config.python or config.image != DEFAULT_IMAGE)


def describe(brief: Brief, config: SandboxConfig) -> str:
    has = _in_users_folder(brief, config)
    if has_workbench(brief, config):
        said = f"Python has {', '.join(WORKBENCH)}."
    elif brief.setup:
        said = f"The environment was built by: {'; '.join(brief.setup)[:400]}. It is active."
    elif has:
        said = f"The project's own packages are installed, read-only, in {' and '.join(has)}."
    elif config.python or not brief.repository:
        said = "Python has the packages that the user has installed. `pip list` may show them."
    else:
        said = "Python has pytest, but the project's dependencies have not been installed."
    if brief.repository or brief.setup:
        said += " Imports find your copy of the code, with no need to install it."
    return said + f" Also installed: {', '.join(brief.packages)}." * bool(brief.packages)


def _in_users_folder(brief: Brief, config: SandboxConfig) -> list[str]:
    folder = brief.repository and brief.repository.folder
    if not folder or sys.platform != "linux" or config.backend == "docker":
        return []
    signs = [] if config.python else [f"{name}/pyvenv.cfg" for name in VENV_NAMES]
    found = (s for s in (*signs, "node_modules") if os.access(f"{folder}/{s}", os.F_OK))
    return [sign.partition("/")[0] for sign in found]
