"""The tests' Node and Python packages, where an ordinary user can read them, and Chromium's flags."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

from .common import TOOLS

PYTHON_PACKAGES = "stripe requests httpx httpcore h11 anyio certifi charset_normalizer idna urllib3 typing_extensions.py".split()
# With these, Chromium looks up no host but the tests' own.
QUIET_CHROMIUM = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
                  "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE api.shop.test"]


def install_libraries(directory):
    directory.chmod(0o755)
    (directory / "python").mkdir()
    packages = [Path(sysconfig.get_path("purelib"), name) for name in PYTHON_PACKAGES]
    subprocess.run(["cp", "-r", *packages, directory / "python"], check=True)
    modules = [TOOLS / "node/node_modules", directory]
    # A hard link costs nothing, but cannot cross file systems.
    if subprocess.run(["cp", "-rl", *modules], stderr=subprocess.DEVNULL).returncode != 0:
        shutil.rmtree(directory / "node_modules", ignore_errors=True)
        subprocess.run(["cp", "-r", *modules], check=True)
    return directory
