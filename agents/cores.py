"""How many cores this process can keep busy."""

import math
import os
from contextlib import suppress
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """A container's CPU limit is a quota of time, and leaves all the machine's cores in sight."""
    counts = [os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        counts.append(len(os.sched_getaffinity(0)))
    for group in _cgroups(root):
        for names in (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")):
            # With no limit the quota is "max" in cgroup v2, and -1 in v1.
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
                counts += [math.ceil(quota / period)] if quota > 0 else []
    return min(counts)


def _cgroups(root: Path) -> list[Path]:
    """Our own and all above it. A container may see its own at the top."""
    found = []
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                top, own = root / "sys/fs/cgroup" / controllers, Path(name.lstrip("/"))
                found += [top / each for each in (own, *own.parents)]
    return found
