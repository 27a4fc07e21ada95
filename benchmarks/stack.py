"""The whole product in a fresh home, with one plain specialist and a loopback endpoint."""

import json
import os
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import gavel
from gavel.agents.specialists.built_in import BUILT_IN

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.endpoint import Endpoint, Says

__all__ = ["Endpoint", "Says", "load_line", "product"]


@asynccontextmanager
async def product(endpoint, models, worker, market=()):
    """A client. `models`, `worker` and `market` are the fields of gavel.toml's sections."""
    sections = {f"specialists.{specialist.name}": {"replicas": 0} for specialist in BUILT_IN}
    sections["specialists.worker"] = {"instructions": "Do the task.", **worker}
    sections["market"] = dict(market)
    for name, fields in models.items():
        sections[f'models."{name}"'] = {"base_url": endpoint.url, "model": name, **fields}
    lines = []
    for section, fields in sections.items():
        lines += [f"[{section}]", *(f"{key} = {json.dumps(v)}" for key, v in fields.items())]
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "gavel.toml")
        config.write_text("\n".join(lines))
        async with gavel.connect(config=config, home=Path(folder, "home")) as client:
            yield client


def load_line():
    return f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}"
