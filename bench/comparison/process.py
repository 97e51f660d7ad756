"""What Linux tells of a process under measurement."""

import mmap
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def pinned(core: int) -> list[str]:
    """A command prefix. The program also dies with us, even while it is stopped."""
    return ["setpriv", "--pdeathsig", "KILL", "taskset", "--cpu-list", str(core)]


def touch_free_memory(size_bytes: int) -> None:
    """The pages that the kernel hands out next have then been used, as on a busy server.

    A hypervisor may take back memory that has been free for seconds, and touching it again costs
    more than the sends that fill it.
    """
    with mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)  # Whole blocks, which the page cache can use.
        memory[:: mmap.PAGESIZE] = bytes(len(range(0, size_bytes, mmap.PAGESIZE)))


def cpu_s(pid: int) -> float:
    """User and system time of all threads, living or not, to the nanosecond."""
    return time.clock_gettime(~pid << 3 | 2)  # The id that clock_getcpuclockid(3) gives.


def anonymous_mib(pid: int) -> float:
    return int(field_of(f"/proc/{pid}/status", "RssAnon").split()[0]) / 1024


def field_of(path: str, name: str) -> str:
    """The first `name: value` of a file under /proc, or an empty string."""
    pairs = (line.partition(":") for line in Path(path).read_text().splitlines())
    return next((value.strip() for key, _, value in pairs if key.strip() == name), "")


def has_work(pid: int) -> bool:
    """Whether a thread runs, or waits for the core or the disk."""
    return any(stat.rpartition(") ")[2][0] in "RD" for _, stat in _each_thread(pid, "stat"))


def compiler_threads(pid: int) -> list[int]:
    """The threads of a JVM's just-in-time compilers; none in another program."""
    return [tid for tid, name in _each_thread(pid, "comm") if "CompilerThre" in name]


def compiler_cpu_s(pid: int) -> float:
    paths = (Path(f"/proc/{pid}/task/{tid}/schedstat") for tid in compiler_threads(pid))
    return sum(int(path.read_text().split()[0]) for path in paths) / 1e9


def move_compilers(pid: int, core: int) -> None:
    for tid in compiler_threads(pid):
        os.sched_setaffinity(tid, {core})


def move(pid: int, cores: set[int]) -> None:
    for tid, _ in _each_thread(pid, "comm"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(tid, cores)


def _each_thread(pid: int, name: str) -> Iterator[tuple[int, str]]:
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # The thread has just ended.
            yield int(task.name), (task / name).read_text()
