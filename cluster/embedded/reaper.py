"""The stack's first process and its last: it forks the daemon, and cleans up after it.

It does nothing else, so it is still there when the daemon has crashed or been killed. If it is
killed itself, the daemon notices and shuts down. Both hold the home's lock, which they inherit.
"""

import ctypes
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

# Now, since by the time that `kill_tree` needs it, an upgrade may have taken it away.
import psutil  # noqa: F401

from gavel.cluster.embedded.home import Home
from gavel.cluster.nodes.processes import kill_tree

_PR_SET_CHILD_SUBREAPER = 36


def main(home_path: str, cache: str, nats_binary: str) -> None:
    home = Home(Path(home_path))
    # The command may have blocked or ignored signals, and children inherit that.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if sys.platform == "linux":
        # Orphans become ours, even those that left the session, such as sandboxes.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    lifeline, held_end = os.pipe()
    daemon_pid = os.fork()
    if daemon_pid == 0:
        os.close(held_end)
        from gavel.cluster.embedded import daemon

        daemon.main(home, Path(cache), Path(nats_binary), lifeline)
    else:
        # The standard input is the first holder's connection, which must close with the daemon.
        os.close(0)
        _outlive(daemon_pid, home)
    os._exit(0)


def _outlive(daemon_pid: int, home: Home) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: os.kill(daemon_pid, signal.SIGTERM))
    while os.wait()[0] != daemon_pid:
        pass
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    home.withdraw_address()
    kill_tree(os.getpid())
    home.clear_scratch()
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    main(*sys.argv[1:])
