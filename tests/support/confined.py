"""An ordinary user with a project, who runs the same script with `--confine` and without."""

import os
import shutil
import subprocess
from pathlib import Path

from .common import BINARY
from .warden import Warden

# nobody: the bus and ssh want a user that has a name.
UID = 65534
# Answers for a kernel whose Landlock is older, or absent.
OLDER_LANDLOCK = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <sys/syscall.h>
long syscall(long number, long a, long b, long c, long d, long e, long f) {
    static long (*real)(long, ...);
    if (!real) real = dlsym(RTLD_NEXT, "syscall");
    if (number == SYS_landlock_create_ruleset && (int)c == 1) return VERSION ? VERSION : (errno = ENOSYS, -1);
    return real(number, a, b, c, d, e, f);
}
"""


def install_binary(directory, binary=BINARY):
    """Where any user can run it, and no test's project is."""
    directory.chmod(0o755)
    return Path(shutil.copy(binary, directory))


class Owner(Warden):
    def __init__(self, home, binary):
        super().__init__(home)
        self.binary, self.project, self.started = binary, home / "project", []
        self.project.mkdir()
        self.confine = "--confine"
        self.env["PATH"] = f"{binary.parent}:/usr/bin:/bin"
        if os.geteuid() == 0:
            self.prefix = ["/usr/bin/setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]

    def own_everything(self):
        if self.prefix:
            subprocess.run(["find", self.home, "!", "-uid", str(UID), "-exec", "chown", "-h", f"{UID}:{UID}", "{}", "+"], check=False)

    def command(self, *arguments):
        self.own_everything()
        return super().command(*arguments)

    def write(self, path, text, mode=0o600):
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        file.chmod(mode)
        return file

    def outside(self, script, cwd=None, **options):
        self.own_everything()
        return subprocess.run([*self.prefix, "sh", "-ec", script], env=self.env, cwd=cwd or self.project, capture_output=True, text=True,
                              stdin=subprocess.DEVNULL, timeout=90, **options)

    def inside(self, script, *flags, cwd=None, **options):
        return self.run("exec", self.confine, *flags, "--", "sh", "-ec", script, cwd=cwd or self.project, **options)

    def start(self, *command, env=None, **popen):
        """A process of this user, outside."""
        self.own_everything()
        self.started.append(subprocess.Popen([*self.prefix, *map(str, command)], env={**self.env, **(env or {})}, cwd=self.project, **popen))
        return self.started[-1]

    def assert_walled_off(self, script, prize, *flags):
        """The script gets the prize under plain `exec`, and fails when it is confined."""
        confined = self.inside(f"echo started; {script}", *flags, code=None)
        assert confined.stdout.startswith("started") and confined.returncode != 0, confined
        assert prize not in confined.stdout + confined.stderr
        assert prize in self.run("exec", "--", "sh", "-ec", script, cwd=self.project).stdout

    def pretend_landlock(self, version):
        library = self.project / f"landlock-{version}.so"
        subprocess.run(["cc", "-shared", "-fPIC", f"-DVERSION={version}", "-o", library, "-xc", "-"], input=OLDER_LANDLOCK, text=True, check=True)
        self.env["LD_PRELOAD"] = str(library)

    def close(self):
        super().close()
        for process in self.started:
            process.kill()
            process.wait()
