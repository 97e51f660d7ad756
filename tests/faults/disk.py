"""A broker's disk, which can lose its power or its content, and the boot id of its machine.

The disk is a tmpfs of its own, which never uses an inode's number twice. undo.c keeps the log of
what is not yet synced.
"""

import os
import shutil
import struct
import subprocess
import uuid
from collections import defaultdict
from pathlib import Path

_ENTRY = struct.Struct("5q")
_ALL_FILES = 0
_BOOT = 'mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"'


def build_library(directory):
    library = directory / "undo.so"
    source = Path(__file__).with_name("undo.c")
    command = ["cc", "-D_GNU_SOURCE", "-O1", "-shared", "-fPIC", "-o", library, source]
    subprocess.run(command, check=True)
    return library


def mount_tmpfs(directory):
    directory.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2g", "tmpfs", directory], check=True)
    return directory


class Disk:
    """`wrapper` is the prefix of the command that uses it. The methods are for when none runs."""

    def __init__(self, directory, library):
        self.store = mount_tmpfs(directory) / "store"
        self._log = directory / "undo"
        self._backup = directory / "backup"
        self._boot_id = directory / "boot_id"
        self.wrapper = [
            *("unshare", "--mount", "sh", "-c", _BOOT, str(self._boot_id)),
            *("env", f"LD_PRELOAD={library}", f"RAMJET_UNDO_LOG={self._log}"),
        ]
        self._reboot()

    def trim_log(self):
        """Call it after each kill, which can leave the last entry unfinished."""
        os.truncate(self._log, self._read_log()[1])

    def wipe(self):
        shutil.rmtree(self.store)
        self._log.write_bytes(b"")

    def back_up(self):
        shutil.copytree(self.store, self._backup)

    def restore(self):
        self.wipe()
        self._backup.rename(self.store)

    def cut_power(self):
        """Undo all that was not synced. Returns how many bytes of the CommitLog that changed."""
        paths = {path.stat().st_ino: path for path in self.store.rglob("*")}
        lost = 0
        for inode, offset, file_bytes, old in reversed(self._read_log()[0]):
            if inode not in paths:
                continue
            with paths[inode].open("r+b", buffering=0) as file:
                if paths[inode].parent.name == "commitlog":
                    new = os.pread(file.fileno(), len(old), offset)
                    lost += len(new.strip(b"\0")) if new != old else 0
                os.pwrite(file.fileno(), old, offset)
                file.truncate(file_bytes)
        self._reboot()
        return lost

    def _reboot(self):
        self._log.write_bytes(b"")
        self._boot_id.write_text(f"{uuid.uuid4()}\n")

    def _read_log(self):
        """The changes that no sync covers, oldest first, and the end of the last whole entry."""
        log = memoryview(self._log.read_bytes())
        changes, covered, at = [], defaultdict(int), 0
        while (start := at + _ENTRY.size) <= len(log):
            is_sync, inode, offset, file_bytes, old_bytes = _ENTRY.unpack_from(log, at)
            if start + old_bytes > len(log):
                break
            if is_sync:
                covered[inode] = max(covered[inode], offset)
            else:
                changes.append((at, inode, offset, file_bytes, log[start : start + old_bytes]))
            at = start + old_bytes
        unsynced = [
            (inode, *change)
            for position, inode, *change in changes
            if position >= max(covered[inode], covered[_ALL_FILES])
        ]
        return unsynced, at
