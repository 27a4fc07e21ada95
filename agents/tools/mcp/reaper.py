"""Runs an MCP server's command, and ends all that it started when it or the agent ends.

Closing its stdin only asks a server to go, and a killed agent cannot insist. This script leads
the server's process group, and runs without site-packages.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress


def main() -> None:
    agent_pid, command = int(sys.argv[1]), sys.argv[2:]
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]} in {os.path.realpath('.')}: {error.strerror}.")
    # The pipes are the server's alone, so that the agent sees them close with it.
    os.close(0)
    os.close(1)
    try:
        while server.returncode is None and os.getppid() == agent_pid:
            with suppress(subprocess.TimeoutExpired):
                server.wait(0.25)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
