import subprocess
import sys
from pathlib import Path


def test_python_started_in_a_clone_finds_the_library_folders():
    """With -S, no editable install helps, as after `pip install .`."""
    command = [sys.executable, "-S", "-c", "import gavel; print(gavel.InputError.__name__)"]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    assert ran.stdout == "InputError\n", ran.stderr
