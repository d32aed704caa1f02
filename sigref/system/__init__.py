"""Operating-system services. `posix` and `windows` implement the same interface for what differs between them."""

import ctypes
import math
import os
import shlex
import shutil
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

if sys.platform == "win32":
    from sigref.system.windows import (
        COMMAND_ESCAPE,
        PROGRAM_SUFFIX,
        ProcessTree,
        enlarge_pipe,
        join_process_tree,
        make_fenv_switch,
    )
else:
    from sigref.system.posix import (
        COMMAND_ESCAPE,
        PROGRAM_SUFFIX,
        ProcessTree,
        enlarge_pipe,
        join_process_tree,
        make_fenv_switch,
    )

__all__ = [
    "CAN_FORK",
    "ProcessTree",
    "count_cpus",
    "enlarge_pipe",
    "find_program",
    "join_process_tree",
    "make_fenv_switch",
    "release_memory",
    "split_command",
]

CAN_FORK = sys.platform == "linux"  # on macOS, the system's libraries do not survive a fork
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def split_command(line: str) -> list[str]:
    """Split the command `line` into arguments, with shell quoting and no expansion."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    lexer.escape = COMMAND_ESCAPE
    return list(lexer)


def find_program(name: str, directory: Path) -> Path | None:
    """Return the absolute path of the program `name`, or None. A bare name is on PATH; a path is from `directory`."""
    if Path(name).name == name:
        location = shutil.which(name)
        return Path(location).absolute() if location else None
    candidates = directory / f"{name}{PROGRAM_SUFFIX}", directory / name
    return next((path.absolute() for path in candidates if path.exists()), None)


def release_memory() -> None:
    """Return freed heap memory to the system. Otherwise glibc keeps it in the arena of the thread that freed it."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # musl has none, and needs none
            ctypes.CDLL(None).malloc_trim(0)


def count_cpus() -> int:
    """Return the number of CPUs that the affinity mask and the cgroup's CPU quota, rounded up, both allow."""
    cpu_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cpu_count, read_cpu_quota(CGROUP_MEMBERSHIP, CGROUP_ROOT)))


@cache
def read_cpu_quota(membership_file: Path, cgroup_root: Path) -> float:
    """Return the smallest quota, in CPUs, of this process's cgroups and their ancestors, or inf if none has one.

    `membership_file` has the format of /proc/self/cgroup. A container may mount its own cgroup at `cgroup_root`
    and still list the host's path; the root is an ancestor of that path, so it is read too.
    """
    try:
        lines = os.fsdecode(membership_file.read_bytes()).splitlines()
    except OSError:
        return math.inf
    quota = math.inf
    for line in lines:
        controllers, _, group_name = line.partition(":")[2].partition(":")
        if not controllers:  # cgroup v2
            file_names = ["cpu.max"]
        elif "cpu" in controllers.split(","):  # cgroup v1
            file_names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = PurePosixPath(group_name.lstrip("/"))
        for ancestor in (group, *group.parents):
            directory = cgroup_root / controllers / ancestor
            with suppress(OSError, ValueError):  # no such file, or "max" for no quota
                fields = [field for name in file_names for field in (directory / name).read_text().split()]
                runtime, period = map(int, fields)
                if runtime > 0 and period > 0:  # -1 is no quota
                    quota = min(quota, runtime / period)
    return quota
