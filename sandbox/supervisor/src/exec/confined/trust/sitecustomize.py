"""Makes Python trust the authority of this run of `mcp-warden exec --confine`. It exists only inside the sandbox.

Some libraries, such as Stripe's, load a bundle of their own and read no variable. So wherever a program loads
certificates, the run's authority is loaded too. That authority vouches only for the presets' hosts.

Every Python 3 runs this at its start. So it imports little, and its annotations are in quotes.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from ssl import SSLContext
    from types import ModuleType

AUTHORITY = "mcp-warden-authority.pem"
HERE = os.path.dirname(__file__)


def add_authority(ssl: "ModuleType") -> None:
    load = ssl.SSLContext.load_verify_locations

    def load_verify_locations(self: "SSLContext", *arguments: object, **named: object) -> None:
        load(self, *arguments, **named)
        load(self, os.path.join(HERE, AUTHORITY))

    ssl.SSLContext.load_verify_locations = load_verify_locations


class SslLoader(SourceFileLoader):
    def exec_module(self, module: "ModuleType") -> None:
        super().exec_module(module)
        add_authority(module)


class SslFinder:
    """Waits for a program to import `ssl`, which takes too long to do at every start."""

    def find_spec(self, name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        spec = PathFinder.find_spec(name) if name == "ssl" else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        is_standard = os.path.dirname(spec.loader.path) == os.path.dirname(os.__file__)
        if is_standard:
            spec.loader = SslLoader(name, spec.loader.path)
        return spec


def find_hidden_module() -> "str | None":
    """The file of the `sitecustomize` that Python would have run in the place of this one."""
    ours = os.path.dirname(HERE)
    for directory in sys.path[sys.path.index(ours) if ours in sys.path else 0 :]:
        package = os.path.join(directory, "sitecustomize")
        is_ours = os.path.exists(os.path.join(package, AUTHORITY))
        for file in [package + ".py"] if is_ours else [os.path.join(package, "__init__.py"), package + ".py"]:
            if os.path.isfile(file):
                return file
    return None


def run_hidden_module(file: str) -> None:
    loader = SourceFileLoader(__name__, file)
    module = type(sys)(__name__)
    module.__file__, module.__loader__ = file, loader
    if os.path.basename(file) == "__init__.py":
        module.__path__ = [os.path.dirname(file)]
    sys.modules[__name__] = module
    loader.exec_module(module)


if "ssl" in sys.modules:
    add_authority(sys.modules["ssl"])
else:
    sys.meta_path.insert(0, SslFinder())
hidden = find_hidden_module()
if hidden is not None:
    run_hidden_module(hidden)
