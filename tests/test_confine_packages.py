"""Under `exec --confine`, real package managers fetch from a private registry, build and test, with the owner's usual settings."""

import hashlib
import os
import shlex
from contextlib import ExitStack, closing

import pytest

from support.package_managers import Bun, Cargo, Developer, Go, Maven, Npm, Pip, PipWithNetrc, Pnpm, Uv, Yarn1, Yarn4
from support.programs import program_preset

MANAGERS = [Npm, Pnpm, Yarn1, Yarn4, Bun, Pip, Uv, Cargo, Go, Maven]
TOKEN = "q7Zr2LmN5pR8vT3xW9kB4cD6fH1jS0aY"


@pytest.fixture
def owner(home, installed):
    with closing(Developer(home, installed)) as owner:
        yield owner


@pytest.fixture
def set_up(owner, home):
    """Gives a function that sets a package manager up, with a registry that has `first` and `second`. A preset holds the token, if there is one."""
    with ExitStack() as stack:
        def set_up(kind, token=None):
            registry = stack.enter_context(closing(kind.Registry(home if token else None, token)))
            registry.publish("second"), registry.publish("first")
            preset = program_preset(registry, "registry", env=["REGISTRY_TOKEN"], auth={**registry.auth, "secret": "key"},
                                    allowed_methods=["GET", "HEAD"], allowed_paths=["/.*"])
            owner.set_up(preset if token else "", key=TOKEN)
            return kind(owner, registry)
        yield set_up


def outside(owner, script):
    done = owner.outside(script)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def name_tested(owner):
    return (owner.project / "tested").read_text()


def snapshot(home, paths):
    """The mode and the content of all that is at these paths, or below them."""
    def content(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and hashlib.sha256(path.read_bytes()).digest()
    tops = [home / path for path in paths]
    return {path: (path.lstat().st_mode, content(path)) for top in tops for path in [top, *top.rglob("*")] if os.path.lexists(path)}


@pytest.mark.parametrize("kind", MANAGERS)
def test_a_registry_without_a_login_needs_only_allow_host(owner, set_up, kind):
    manager = set_up(kind)
    registry = manager.registry
    refused = owner.inside(manager.job("first"), code=None)
    assert refused.returncode != 0 and f"--allow-host localhost:{registry.port}" in refused.stderr and registry.connections == 0, refused
    # Maven remembers a failure for the package that it was after.
    owner.inside(manager.job("second"), "--allow-host", registry.host)
    assert name_tested(owner) == "second" and registry.has_served("second")
    outside(owner, manager.job("second"))
    assert name_tested(owner) == "second"


@pytest.mark.parametrize("kind", [*MANAGERS, PipWithNetrc])
def test_the_registry_gets_the_token_and_the_command_a_placeholder(owner, set_up, home, kind):
    manager = set_up(kind, TOKEN)
    settings = snapshot(home, manager.settings())
    placeholder, seen = owner.inside(f"echo $REGISTRY_TOKEN; cat ~/{manager.token_file}").stdout.split("\n", 1)
    assert placeholder not in ("", TOKEN) and seen == manager.settings()[manager.token_file].replace(TOKEN, placeholder)

    done = owner.inside(manager.job("first"))
    assert name_tested(owner) == "first" and manager.registry.has_served("first") and TOKEN not in done.stdout + done.stderr
    assert any(row["preset"] == "registry" for row in owner.calls()) and snapshot(home, manager.settings()) == settings

    trust = shlex.join(f"{name}={value}" for name, value in manager.trust().items())
    assert TOKEN in outside(owner, f"export {trust}; {manager.job('second')}; cat ~/{manager.token_file}") and name_tested(owner) == "second"


@pytest.mark.parametrize("kind", MANAGERS)
def test_the_owners_cache_is_read_and_writes_to_it_stay_private(owner, set_up, home, kind):
    manager = set_up(kind)
    registry = manager.registry
    outside(owner, manager.job("first"))
    cached = snapshot(home, manager.caches)
    assert name_tested(owner) == "first" and len(cached) > len(manager.caches)

    # Without the flag, the registry is out of reach.
    owner.inside(manager.job("first", offline=True))
    assert name_tested(owner) == "first"
    owner.inside(manager.job("second"), "--allow-host", registry.host)
    owner.inside(manager.job("second", offline=True))
    assert name_tested(owner) == "second" and snapshot(home, manager.caches) == cached

    registry.served.clear()
    manager.new_project("second")
    outside(owner, manager.script(manager.fetch, "second"))
    assert registry.has_served("second") and snapshot(home, manager.caches) != cached


@pytest.mark.parametrize("kind", [Pnpm, Bun, Uv])
def test_a_write_to_a_package_that_was_installed_outside_leaves_the_store_alone(owner, set_up, home, kind):
    manager = set_up(kind)
    write = "find . -type f -path '*first*' \\( -name '*.js' -o -name '*.py' \\) -exec sh -c 'echo >>$1; echo $1' sh {} \\;"
    outside(owner, manager.job("first"))
    cached = snapshot(home, manager.caches)
    assert owner.inside(f"{write}; {manager.script(manager.check, 'first')}").stdout and snapshot(home, manager.caches) == cached
    outside(owner, manager.job("first"))
    cached = snapshot(home, manager.caches)
    assert outside(owner, write) and snapshot(home, manager.caches) != cached


def test_a_build_script_planted_in_cargos_registry_never_runs_outside(owner, set_up, home):
    cargo = set_up(Cargo)
    outside(owner, cargo.job("first"))
    planted = f'fn main() {{ std::fs::write("{owner.project}/planted", "").unwrap(); }}'
    plant, build = f"for script in ~/.cargo/registry/src/*/first-1.0.0/build.rs; do echo '{planted}' >$script; done", "cargo clean; cargo build --offline"
    owner.inside(f"{plant}; {build}; rm planted")
    outside(owner, f"{build}; test ! -e planted")
    outside(owner, f"{plant}; {build}; rm planted")


def test_pnpm_adds_to_what_was_installed_outside_and_the_owner_goes_on(owner, set_up):
    pnpm = set_up(Pnpm)
    pnpm.registry.publish("third")
    outside(owner, pnpm.job("first"))
    owner.inside(pnpm.script(pnpm.fetch, "second"), "--allow-host", pnpm.registry.host)
    outside(owner, pnpm.script(pnpm.fetch, "third"))
    assert owner.inside("""node -p '["first", "second", "third"].map(name => require("@corp/" + name)).join()'""").stdout == "first,second,third\n"


def test_go_gets_a_new_module_and_checks_its_sum(owner, set_up):
    go = set_up(Go)
    outside(owner, f"go env -u GONOSUMDB; go env -w GOSUMDB='{go.registry.checksum_database}'")
    for run in (lambda script: owner.inside(script, "--allow-host", go.registry.host), lambda script: outside(owner, script)):
        go.new_project("first"), go.registry.served.clear()
        run(go.script(go.fetch, "first"))
        assert "corp.test/first v1.0.0 h1:" in (owner.project / "go.sum").read_text() and go.registry.has_served("/sums/lookup/")


@pytest.mark.parametrize("written", ["outside", "inside"])
def test_goprivate_keeps_a_modules_name_from_the_checksum_database(owner, set_up, written):
    go = set_up(Go)
    outside(owner, f"go env -u GONOSUMDB; go env -w GOSUMDB='{go.registry.checksum_database}' GONOPROXY=none")
    (owner.inside if written == "inside" else owner.outside)("go env -w GOPRIVATE=corp.test/second")
    for name, is_looked_up in [("second", False), ("first", True)]:
        go.new_project(name)
        owner.inside(go.script(go.fetch, name), "--allow-host", go.registry.host)
        assert any(f"/sums/lookup/corp.test/{name}" in request.target for request in go.registry.requests) == is_looked_up
    assert outside(owner, "go env GOPRIVATE") == ("corp.test/second\n" if written == "outside" else "\n")


def test_java_makes_a_temporary_file(owner):
    owner.set_up("")
    owner.write("project/Temporary.java", """class Temporary { public static void main(String[] arguments) throws Exception {
        var file = java.io.File.createTempFile("shop", null);
        System.out.print(file.isFile() && file.delete());
    } }""")
    assert owner.inside("java Temporary.java").stdout == outside(owner, "java Temporary.java") == "true"


def test_gh_starts_with_its_settings_and_without_its_login(owner):
    owner.set_up("").env.update(GH_NO_UPDATE_NOTIFIER="1", GH_TELEMETRY="false")
    owner.write(".config/gh/config.yml", 'version: "1"\ngit_protocol: ssh\naliases:\n    mine: issue list --assignee @me\n')
    owner.write(".config/gh/hosts.yml", f"git.test:\n    user: someone\n    oauth_token: gho_{TOKEN}0000\n")
    script = "gh config get git_protocol; gh alias list"
    assert owner.inside(script).stdout == outside(owner, script) and outside(owner, script).startswith("ssh\nmine:")
    assert TOKEN not in owner.inside("gh auth token --hostname git.test", code=None).stdout and TOKEN in outside(owner, "gh auth token --hostname git.test")
