import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.simulator.storm import simulate

_SIMULATE = Path(__file__).parents[2] / "benchmarks" / "simulate.py"


@pytest.mark.parametrize("first", range(0, 200, 100))
def test_every_promise_is_kept(first):
    worlds = (simulate(seed) for seed in range(first, first + 100))
    assert sum(world.compared for world in worlds), "no replicas were ever compared"


def test_a_seed_gives_the_same_run_in_another_process():
    def trace(hash_seed):
        command = [sys.executable, _SIMULATE, "--seed", *map(str, range(12))]
        environ = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.run(command, env=environ, capture_output=True, check=True).stdout

    first = trace("1")
    assert b"crash" in first
    assert first == trace("2")
