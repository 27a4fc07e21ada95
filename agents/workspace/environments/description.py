"""What a model is told that its commands will find."""

import os

from gavel.protocols.award import Brief
from gavel.protocols.config.sandbox import SandboxConfig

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
    return not (brief.repository or brief.setup or config.python)


def describe(brief: Brief, config: SandboxConfig) -> str:
    folder = brief.repository and brief.repository.folder
    has = [
        name
        for name, sign in (*((name, "pyvenv.cfg") for name in VENV_NAMES), ("node_modules", ""))
        if folder and os.access(f"{folder}/{name}/{sign}", os.F_OK)
        if not (sign and (config.python or config.backend == "docker"))
    ]
    if has_workbench(brief, config):
        said = f"Python has {', '.join(WORKBENCH)}."
    elif brief.setup:
        said = f"The environment was built by: {'; '.join(brief.setup)[:400]}. It is active."
    elif has:
        said = f"The project's own {' and '.join(has)} is active, and read-only."
    elif config.python:
        said = "Python has the packages that the user has installed. `pip list` may show them."
    else:
        said = "Python has pytest, but the project's dependencies have not been installed."
    if brief.repository or brief.setup:
        said += " Imports find your copy of the code, with no need to install it."
    return said + f" Also installed: {', '.join(brief.packages)}." * bool(brief.packages)
