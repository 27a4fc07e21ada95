"""Makes flask/, a git repository of Flask 3.1.0 in which one test fails.

That release signs sessions with the wrong key. The test that shows it is from Flask 3.1.1.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

TEST = "tests/test_basic.py"


def source(version, folder):
    wanted = ("--no-deps", "--no-binary", "flask", f"flask=={version}")
    subprocess.run([sys.executable, "-m", "pip", "download", "-qd", folder, *wanted], check=True)
    with tarfile.open(Path(folder, f"flask-{version}.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return Path(folder, f"flask-{version}")


def commit(message):
    author = ("-c", "user.name=Scenario", "-c", "user.email=scenario@example.org")
    for words in (("init", "-q"), ("add", "-A"), (*author, "commit", "-qm", message)):
        subprocess.run(["git", "-C", "flask", *words], check=True)


if Path("flask").exists():
    sys.exit("There is a folder flask already.")
with tempfile.TemporaryDirectory() as downloads:
    old, new = source("3.1.0", downloads), source("3.1.1", downloads)
    shutil.copytree(old, "flask")
    Path("flask/.gitignore").write_text(".venv/\n__pycache__/\n")
    commit("Flask 3.1.0")
    shutil.copyfile(new / TEST, Path("flask", TEST))
    commit("Test a rotation through several keys")
