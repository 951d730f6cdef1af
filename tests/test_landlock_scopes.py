"""A kernel that reports Landlock 6 and rejects the signal scope, as RHEL 9.7's does."""

import subprocess

SHIM = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <sys/syscall.h>
long syscall(long number, long a, long b, long c, long d, long e, long f) {
    static long (*real)(long, ...);
    if (!real) real = dlsym(RTLD_NEXT, "syscall");
    if (number == SYS_landlock_create_ruleset && (int)c == 1) return 6;
    /* The third field of the ruleset is its scopes, and the second bit is that of signals. */
    if (number == SYS_landlock_create_ruleset && b >= 24 && (((uint64_t *)a)[2] & 2)) return errno = EINVAL, -1;
    if (number == SYS_landlock_restrict_self && FAILS_TO_RESTRICT) return errno = E2BIG, -1;
    return real(number, a, b, c, d, e, f);
}
"""


def pretend(owner, fails_to_restrict=0):
    library = owner.project / "kernel.so"
    subprocess.run(["cc", "-shared", "-fPIC", f"-DFAILS_TO_RESTRICT={fails_to_restrict}", "-o", library, "-xc", "-"], input=SHIM, text=True, check=True)
    owner.env["LD_PRELOAD"] = str(library)


def test_calls_work_without_the_signal_scope_and_files_stay_walled_off(owner):
    pretend(owner)
    assert owner.serve().http()["status"] == 200
    secret = owner.write("notes", "private")
    for role in ("files", "vault"):
        owner.run("__probe", role, "read", secret, code=11)
    assert "`exec --confine` is available" in owner.run("doctor").stdout
    owner.assert_walled_off(f"cat {secret}", "private")
    owner.confine = "--confine=landlock"
    assert "refuses to guard signals" in owner.inside("touch ran", code=1).stderr and not (owner.project / "ran").exists()


def test_doctor_names_the_wall_that_failed(owner):
    pretend(owner, fails_to_restrict=1)
    report = owner.run("doctor", code=1).stdout
    assert "cannot apply Landlock" in report and "seccomp" not in report
