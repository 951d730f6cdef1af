"""Kills a command, or fills its disk, at one of its writes. strace does both, so the binary needs no switch."""

import os
import re
import subprocess
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

# These fail once the disk is full. Renaming, unlinking and making an empty file mostly still work then.
NEED_SPACE = ["write", "pwrite64", "ftruncate", "fsync", "fdatasync", "?mkdir", "mkdirat"]
WRITES = [*NEED_SPACE, "openat", "?open", "?rename", "?renameat", "renameat2", "?unlink", "unlinkat", "linkat"]
CALL = re.compile(r"(\w+)\((.*)")


@dataclass(frozen=True)
class Write:
    call: str
    file: str
    # How often each system call was made before this one.
    before: Counter

    def __str__(self):
        return f"{self.call} number {self.before[self.call] + 1}, on {self.file}"

    def kill(self):
        return [f"--inject={self.call}:signal=KILL:when={self.before[self.call] + 1}"]

    def fail_once(self):
        return [f"--inject={self.call}:error=EIO:when={self.before[self.call] + 1}"]

    def fill_the_disk(self):
        from_here_on = [f"--inject={call}:error=ENOSPC:when={self.before[call.lstrip('?')] + 1}+" for call in NEED_SPACE]
        is_covered = self.call in [call.lstrip("?") for call in NEED_SPACE]
        return from_here_on + ([] if is_covered else [f"--inject={self.call}:error=ENOSPC:when={self.before[self.call] + 1}"])


def faults_at(write, chance):
    """A kill, and one of the disk's two faults. A kill at a sync leaves the same files as one at the next write."""
    of_the_disk = chance.choice([Write.fail_once, Write.fill_the_disk])
    return [of_the_disk] if write.call.endswith("sync") else [Write.kill, of_the_disk]


def run(warden, arguments, piped="", typed=None, strace=None):
    """`typed` waits on a terminal, so a command may die before any of its questions. `strace` has that program's options."""
    command = warden.command(*arguments)
    if strace is not None:
        command[len(warden.prefix):len(warden.prefix)] = ["strace", *strace]
    options = dict(env=warden.env, cwd=warden.home, capture_output=True, text=True, start_new_session=True, timeout=90)
    if typed is None:
        return subprocess.run(command, input=piped, **options)
    keyboard, terminal = os.openpty()
    try:
        os.write(keyboard, typed.encode())
        return subprocess.run(command, stdin=terminal, **options)
    finally:
        os.close(keyboard), os.close(terminal)


@contextmanager
def unwritable_store(warden):
    """The file store can still be read, and the log written. A writer cannot open the store's lock."""
    lock = warden.state / "store.lock"
    lock.unlink(), lock.mkdir()
    yield
    lock.rmdir()


def tracing(trace):
    return ["--output", str(trace), "--decode-fds=path", "--string-limit=0", f"--trace={','.join(WRITES)}"]


def writes_in(trace, home):
    """Those to files under `home`. Of several in a row to one file, as of SQLite's pages, the first and the last stand for all."""
    writes, counts = [], Counter()
    for call, rest in (found.groups() for line in trace.read_text().splitlines() if (found := CALL.match(line))):
        files = re.findall(rf"{re.escape(str(home))}/([^\">]*)", rest)
        changes_nothing = " = -1 " in rest or (call.startswith("open") and "O_EXCL" not in rest)
        if files and not changes_nothing:
            if [(write.call, write.file) for write in writes[-2:]] == [(call, files[-1])] * 2:
                writes.pop()
            writes.append(Write(call, files[-1], counts.copy()))
        counts[call] += 1
    return writes
