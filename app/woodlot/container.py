"""The processors and memory that this process may use, which in a container are fewer than the machine has."""

import math
import os
import re
import resource
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIPS = Path("/proc/self/cgroup")
_UNUSED_ADDRESS_SPACE = 900 << 20  # bytes of libraries and of threads' stacks


def available_threads(cgroups: Path = _CGROUPS, memberships: Path = _MEMBERSHIPS) -> int:
    counts = [os.process_cpu_count() or 1]
    for group in _groups("cpu", cgroups, memberships):
        share = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if share:
            counts.append(math.ceil(share[0] / share[1]))
    return min(counts)


def available_memory(cgroups: Path = _CGROUPS, memberships: Path = _MEMBERSHIPS) -> int:
    """In bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _groups("memory", cgroups, memberships):
        limits += _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes")
        with suppress(OSError):  # a container can't see the groups above its own, but version 1 reports their limit
            limits += map(int, re.findall(r"hierarchical_memory_limit (\d+)", (group / "memory.stat").read_text()))
    if cap := address_space_cap():
        limits.append(max(cap - _UNUSED_ADDRESS_SPACE, cap // 4))
    return min(limits)


def address_space_cap() -> int | None:
    """In bytes, as `ulimit -v` or `-d` sets it. It also counts memory that is reserved and never used."""
    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min((cap for cap in caps if cap != resource.RLIM_INFINITY), default=None)


def _groups(controller: str, cgroups: Path, memberships: Path) -> list[Path]:
    """This process's control groups and all above them. Version 1 has a tree per controller, version 2 a single one."""
    groups = []
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, own = cgroups / controller if controllers else cgroups, Path(path.lstrip("/"))
            groups += [root / group for group in (own, *own.parents)]
    return groups


def _numbers(*files: Path) -> list[int]:
    """The numbers in the files. None at all if a file is absent or says that there is no limit ("max", -1)."""
    try:
        words = [word for file in files for word in file.read_text().split()]
    except OSError:
        return []
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []
