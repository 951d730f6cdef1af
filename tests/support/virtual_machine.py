"""The distribution's own kernel under qemu, with busybox, our binary and no network."""

import re
import shutil
import subprocess
from pathlib import Path

from .common import BINARY, TOOLS

KERNEL = TOOLS / "kernel"
# The kernel loads these when they are first needed, as it does on an installed system.
MODULES = ("overlay", "inet_diag", "tcp_diag")
# The initial file system cannot be left by pivot_root, so a mount of our own takes its place.
FIRST_PROCESS = """#!/system/bin/busybox sh
export PATH=/bin
/system/bin/busybox mount --bind /system /system
cd /system
bin/busybox mount --move . /
exec bin/busybox chroot . /bin/busybox sh /start
"""
START = """
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; mount -t tmpfs tmp /tmp
ln -s /bin /sbin; depmod; ip link set lo up; chown -R 1000:1000 /home/owner
sh /script >/dev/ttyS1 2>&1
poweroff -f
"""


def run_as_root(directory, script, files):
    """What `script` prints there. `files` are for the home of the user `owner`."""
    system = directory / "initramfs/system"

    def write(path, text):
        file = system / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text), file.chmod(0o755)

    def copy(source, path):
        (system / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, system / path)

    write("../init", FIRST_PROCESS), write("start", START), write("script", script)
    write("etc/passwd", "root:x:0:0::/:/bin/sh\nowner:x:1000:1000::/home/owner:/bin/sh\n")
    write("etc/group", "root:x:0:\nowner:x:1000:\n"), write("etc/hosts", "127.0.0.1 localhost\n"), write("etc/resolv.conf", "")
    for name, text in files.items():
        write(f"home/owner/{name}", text)
    for name in ("proc", "sys", "dev", "tmp", "run"):
        (system / name).mkdir()
    copy(shutil.which("busybox"), "bin/busybox")
    subprocess.run(["strip", "-o", system / "bin/mcp-warden", BINARY], check=True)
    for library in re.findall(r"/\S+", subprocess.check_output(["ldd", BINARY], text=True)):
        copy(library, library[1:])
    for module in KERNEL.rglob("*.ko*"):
        if module.name.split(".")[0] in MODULES:
            copy(module, "lib/" + str(module).rsplit("/lib/", 1)[1])
    subprocess.run("find . | cpio --quiet --create --format=newc --owner=0:0 >../image", shell=True, cwd=system.parent, check=True)

    kernel, = (KERNEL / "boot").glob("vmlinuz-*")
    output, console = directory / "output", directory / "console"
    subprocess.run(["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", "1024", "-nic", "none", "-display", "none", "-no-reboot",
                    "-serial", f"file:{console}", "-serial", f"file:{output}", "-kernel", kernel, "-initrd", directory / "image",
                    "-append", "console=ttyS0 quiet panic=-1 mitigations=off"], stdin=subprocess.DEVNULL, check=True)
    assert output.read_text(), console.read_text()
    return output.read_text()


def is_debian_12():
    return "bookworm" in Path("/etc/os-release").read_text()
