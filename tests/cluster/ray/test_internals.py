"""A later Ray is played by the installed one with a name changed. None of them is ever started."""

import os
import sys

import pytest

from gavel.cluster.embedded.control import StartWorkers
from gavel.cluster.nodes.jobs import Surroundings
from gavel.protocols.config import Config
from gavel.protocols.errors import UnavailableError
from support.stack import attached

LATER_RAY = """
import os, pathlib, ray
from ray._private import node, ray_constants, services

def start_ray_process(*_, **__):
    pathlib.Path(os.environ["STARTED"]).touch()
    os._exit(1)

services.start_ray_process = start_ray_process
first_process = "gcs_server"
ray.init = lambda **_: services.start_ray_process(["program"], first_process, fate_share=False)
"""
CHANGES = {
    "del node.Node.start_api_server": "has no ray._private.node.Node.start_api_server",
    "del ray_constants.ENABLE_RAY_CLUSTER": "has no ray._private.ray_constants.ENABLE_RAY_CLUSTER",
    "ray_constants.ENABLE_RAY_CLUSTER = True": "does not keep to loopback",
    "first_process = 'dashboard'": "insists on starting its dashboard",
    "first_process = 'raylet'": "starts its raylet without --dashboard_agent_command",
}


@pytest.mark.parametrize("change", CHANGES)
async def test_a_ray_that_cannot_be_kept_private_is_refused(tmp_path, change):
    (tmp_path / "sitecustomize.py").write_text(LATER_RAY + change)
    started = tmp_path / "started"
    environ = os.environ | {"PYTHONPATH": str(tmp_path), "STARTED": str(started)}
    request = StartWorkers(
        config=Config(models={"m": {"model": "never-called"}}),
        specialists=(),
        surroundings=Surroundings(environ=environ, cwd=str(tmp_path), path=()),
        python=sys.executable,
        fingerprint="",
    )
    async with attached(tmp_path / "home") as stack:
        with pytest.raises(UnavailableError) as refusal:
            async with stack.workers(request):
                pass
    assert not started.exists()
    assert CHANGES[change] in str(refusal.value)
    assert "pip install" in str(refusal.value)
