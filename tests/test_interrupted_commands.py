"""Each of the owner's commands is killed, or its disk fails, at a write, while a server runs.

Afterwards no key is lost, no removed key is sent, every call that was sent has an outcome, and running the command again
finishes the job. A seeded sample of the writes is tried. With MCP_WARDEN_TEST_ALL_WRITES=1 all are.
"""

import json
import os
import random
import shutil
import tomllib
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

import pytest

from support import write_faults
from support.common import KEY, http_preset
from support.guarded import SHOW_START, Client, Scripted, started_with, tool
from support.warden import PrivateKeyring
from support.write_faults import Write, faults_at
from test_import_dotenv import OPENAI
from test_scan import GITHUB, write
from test_store import NEW_STORE, PASSPHRASE, PROVE

ALL_WRITES = bool(os.environ.get("MCP_WARDEN_TEST_ALL_WRITES"))
SAMPLE = 2
NEW, OTHER = "the-new-value-5812734", "the-other-presets-key-99120"


class World:
    """Preset `api` is what most commands change. Preset `other` must never suffer."""

    def __init__(self, warden, upstream):
        self.warden, self.upstream, self.run, self.home = warden, upstream, warden.run, warden.home
        self.agent = self.scripted = self.keyring = self.was_killed = self.last_said = None

    def sent(self, path="/ok", preset="api", agent=None):
        """The key that a call of the running server sends, if any."""
        before = len(self.upstream.requests)
        (agent or self.agent).http(path, preset=preset)
        return self.upstream.last.headers["authorization"].removeprefix("Bearer ") if self.upstream.requests[before:] else None

    def sent_by_a_new_server(self, *arguments, **named):
        with closing(self.warden.serve()) as agent:
            return self.sent(*arguments, **named, agent=agent)

    def sent_by_all(self, *arguments, **named):
        return {self.sent(*arguments, **named), self.sent_by_a_new_server(*arguments, **named)}

    def secrets(self):
        return self.run("secret", "list").stdout.split()

    def entries(self, kind="preset"):
        return {entry["name"]: entry for entry in tomllib.loads(self.warden.config.read_text()).get(kind, [])}

    def guarded(self):
        self.warden.sessions.append(Client(self.warden.command("run", "wiki"), self.warden.env, self.warden.log))
        return self.warden.sessions[-1]

    def tools(self):
        """Those that a new session of the server is offered. None if it does not start."""
        if self.run("run", "wiki", code=None).returncode == 0:
            with closing(self.guarded()) as client:
                return client.tools()


def presets(world, **keys):
    url = world.upstream.url
    return http_preset(url, **keys) + http_preset(url, "other", auth={"type": "bearer", "secret": "other"})


def usual(world):
    # A prompt fails at once here, so a call that has lost its seal shows as not sent.
    world.warden.set_up("[approval]\nwait_seconds = 1\n" + presets(world), key=KEY, other=OTHER)


def with_passphrase(world):
    world.keyring = PrivateKeyring()
    world.warden.prefix = world.keyring.prefix
    world.warden.on_terminal("init", dialogue=NEW_STORE)
    world.run("secret", "add", "key", input=KEY), world.run("secret", "add", "other", input=OTHER)
    world.warden.config.write_text(presets(world))
    world.warden.on_terminal("preset", "confirm", dialogue=[("Approve?", "y"), *PROVE])


def with_server(world):
    world.scripted = Scripted(world.warden, presets(world))
    world.run("secret", "add", "key", input=KEY), world.run("secret", "add", "other", input=OTHER)
    world.tools()


def opens_with(world, passphrase):
    return write_faults.run(world.warden, ["store", "open"], typed=f"{passphrase}\n").returncode == 0


def then(first, *steps):
    return lambda world: [step(world) for step in (first, *steps)]


def with_backup(world):
    world.run("secret", "add", "spare", input=NEW)
    assert write_faults.run(world.warden, ["backup", "old.age"], typed=f"y\n{PASSPHRASE}\n{PASSPHRASE}\n").returncode == 0
    world.run("secret", "remove", "spare", "--yes")


def servers_follow_the_store(world):
    stored = world.sent_by_a_new_server()
    return stored in (KEY, NEW) and world.sent() == stored


def keeps_its_seal(world):
    """A narrowing that the disk has failed still holds, and so may leave the preset to be confirmed again."""
    if not world.was_killed:
        world.run("preset", "confirm")
    return world.sent_by_all() == {KEY}


def is_denied(world):
    if not world.was_killed:
        world.run("server", "confirm", "wiki")
    tools = world.tools()
    return tools and "search" not in tools


def is_pruned(world):
    archive = world.home / "old.jsonl"
    return (archive.exists() and "/ok/old" in [json.loads(line)["path"] for line in archive.read_text().splitlines()]
            and not any(row["path"] == "/ok/old" for row in world.warden.calls()))


def has_lost_no_row(world):
    return any(row["path"] == "/ok/old" for row in world.warden.calls()) or is_pruned(world)


def is_imported(world):
    return world.warden.files_holding(GITHUB) == [] and started_with(world.warden, "s").get("TOKEN") == GITHUB


def has_server(world):
    """A server whose key was in the store before the command is never confirmed by itself, and the command says so."""
    if "server confirm s" in world.last_said:
        world.run("server", "confirm", "s")
    return started_with(world.warden, "s")["TOKEN"] == NEW


def has_moved_openai(world):
    return (world.warden.files_holding(OPENAI) == [] and "openai-chat" in world.entries() and len(world.secrets()) == 3
            and world.warden.status()["unconfirmed_presets"] == [])


@dataclass
class Case:
    command: str
    is_done: Callable
    # What must hold right after the fault.
    is_safe: Callable = lambda world: True
    set_up: Callable = usual
    piped: str = ""
    typed: str | None = None
    # Whether calls are refused before or after it.
    stops_calls: bool = False
    more: list = field(default_factory=list)


CASES = {
    "init": Case("init", lambda w: not w.warden.status()["locked"] and w.warden.status()["store_open"], set_up=None),
    "init with a key file": Case("init --key-file keys/key", lambda w: not w.warden.status()["locked"] and w.warden.status()["store_open"], set_up=None),
    "first secret add": Case("secret add key", lambda w: w.secrets() == ["key"] and not w.warden.status()["locked"], set_up=None, piped=KEY),
    "secret add": Case("secret add key", lambda w: w.sent_by_all() == {NEW}, servers_follow_the_store, piped=NEW),
    "secret add from a command": Case(f"secret add key --from-command -- echo {NEW}", lambda w: w.sent_by_all() == {NEW}, servers_follow_the_store),
    "secret remove": Case("secret remove key --yes", lambda w: w.secrets() == ["other"] and w.sent_by_all() == {None},
                          lambda w: w.sent() == (KEY if "key" in w.secrets() else None)),
    "store close": Case("store close", lambda w: not w.warden.status()["store_open"] and w.sent() is None,
                        lambda w: "NOT told" in w.last_said or w.sent() == (KEY if w.warden.status()["store_open"] else None), with_passphrase, stops_calls=True),
    "store open": Case("store open", lambda w: w.sent_by_all() == {KEY}, set_up=with_passphrase, typed=f"{PASSPHRASE}\n", stops_calls=True),
    "store passphrase": Case("store passphrase", lambda w: opens_with(w, NEW), lambda w: opens_with(w, PASSPHRASE) or opens_with(w, NEW),
                             with_passphrase, typed=f"{PASSPHRASE}\n{NEW}\n{NEW}\n"),
    "lock": Case("lock", lambda w: w.sent_by_all() == {None} and w.warden.status()["locked"], stops_calls=True),
    "unlock": Case("unlock", lambda w: w.sent_by_a_new_server() == KEY, set_up=then(usual, lambda w: w.run("lock")), typed="y\n", stops_calls=True),
    "preset add": Case("preset add new --type http --auth-bearer key --allowed-methods GET --approval auto --confirm-auto --base-url URL",
                       lambda w: w.sent_by_all(preset="new") == {KEY}),
    "preset scaffold": Case("preset scaffold slack-read --secret-name key --base-url URL",
                            lambda w: "slack-read" in w.entries() and w.warden.status()["unconfirmed_presets"] == []),
    "preset import": Case("preset import team.toml", lambda w: "team" in w.entries(),
                          set_up=then(usual, lambda w: write(w.warden, "team.toml", http_preset(w.upstream.url, "team")))),
    "preset allow": Case("preset allow api GET /new", lambda w: w.sent_by_all("/new") == {KEY}, lambda w: w.sent() == KEY),
    "preset deny": Case("preset deny api /ok/private", lambda w: w.sent_by_all("/ok/private") == {None} and keeps_its_seal(w),
                        lambda w: w.sent() == KEY or not w.was_killed),
    "preset set": Case("preset set api auth.secret other", lambda w: w.sent_by_all() == {OTHER}, lambda w: w.sent() in (KEY, OTHER)),
    "preset confirm": Case("preset confirm", lambda w: w.sent_by_all("/new") == {KEY}, lambda w: w.sent() == KEY),
    "preset confirm of settings": Case("preset confirm", lambda w: "Nothing to confirm" in w.run("preset", "confirm").stderr),
    "preset grant": Case("preset grant api --permanent", lambda w: w.sent_by_all() == {KEY}, set_up=then(usual, lambda w: w.run("preset", "revoke", "api"))),
    "preset revoke": Case("preset revoke api", lambda w: w.sent_by_all() == {None} and "expires_at" in w.entries()["api"]),
    "preset remove": Case("preset remove api", lambda w: w.sent_by_all() == {None} and "api" not in w.entries()),
    "approval deny": Case("approval api deny", lambda w: w.sent_by_all() == {None} and w.entries()["api"]["approval"] == "deny"),
    "audit prune": Case("audit prune --before 0s --archive old.jsonl", is_pruned, has_lost_no_row, typed="y\n"),
    "backup": Case("backup new.age", lambda w: w.run("restore", "new.age", input=PASSPHRASE, code=None).returncode == 0,
                   typed=f"y\n{PASSPHRASE}\n{PASSPHRASE}\n"),
    "restore": Case("restore old.age", lambda w: "spare" in w.secrets(), set_up=then(usual, with_backup), piped=PASSPHRASE),
    "install": Case("install cursor", lambda w: set(json.loads((w.home / ".cursor/mcp.json").read_text())["mcpServers"]) == {"s", "mcp-warden"},
                    lambda w: GITHUB in (w.home / ".cursor/mcp.json").read_text(),
                    then(usual, lambda w: write(w.warden, ".cursor/mcp.json", {"mcpServers": {"s": {"command": "env", "env": {"TOKEN": GITHUB}}}}))),
    "import": Case("import --yes", is_imported, lambda w: GITHUB in (w.home / ".mcp.json").read_text() or "server/s/TOKEN" in w.secrets(),
                   then(usual, lambda w: write(w.warden, ".mcp.json", {"mcpServers": {"s": {"command": SHOW_START, "env": {"TOKEN": GITHUB}}}}))),
    "import of .env": Case("import --yes --dotenv", has_moved_openai, lambda w: OPENAI in (w.home / ".env").read_text() or has_moved_openai(w),
                           then(usual, lambda w: write(w.warden, ".env", f"OPENAI_API_KEY={OPENAI}\n"))),
    "server add": Case("server add s --env TOKEN --", has_server, piped=NEW, more=[SHOW_START]),
    "server confirm": Case("server confirm wiki", lambda w: w.tools() == ["fresh"],
                           set_up=then(with_server, lambda w: w.scripted.offer(tool("fresh")), World.tools)),
    "server deny": Case("server deny wiki search", is_denied, set_up=with_server),
    "server allow": Case("server allow wiki search", lambda w: "search" in (w.tools() or []),
                         set_up=then(with_server, lambda w: w.run("server", "deny", "wiki", "search"))),
    "server remove": Case("server remove wiki --yes", lambda w: w.entries("server") == {} and w.secrets() == ["key", "other"], set_up=with_server),
}
# What happens while the server runs, just before the command.
JUST_BEFORE = {
    "preset confirm": lambda w: w.warden.config.write_text(w.warden.config.read_text().replace("/ok.*", "/.*", 1)),
    "preset confirm of settings": lambda w: w.warden.config.write_text(w.warden.config.read_text().replace("wait_seconds = 1", "wait_seconds = 2")),
    "store open": lambda w: w.run("store", "close"),
    "audit prune": lambda w: w.sent("/ok/old"),
}


def start_over(world, name, saved):
    world.warden.close(), world.warden.sessions.clear(), world.upstream.requests.clear()
    shutil.rmtree(world.home), shutil.copytree(saved, world.home)
    if world.keyring:
        assert opens_with(world, PASSPHRASE)
    if CASES[name].set_up:
        world.agent = world.warden.serve()
        # The server now has both keys in its memory.
        world.sent(), world.sent(preset="other")
    JUST_BEFORE.get(name, lambda world: None)(world)


def check_the_rest(world, case):
    if not case.set_up:
        world.run("audit", "verify")
        return
    if world.keyring and case.stops_calls:
        assert opens_with(world, PASSPHRASE)
    assert "other" in world.secrets() and (case.stops_calls or world.sent(preset="other") == OTHER)
    rows = [row for row in world.warden.calls() if row["action"] == "proxy_http" and row["decision"] == "auto"]
    assert all(row["outcome_kind"] for row in rows) and (sum(row["status"] == 200 for row in rows) == len(world.upstream.requests) or "prune" in case.command)
    world.run("audit", "verify")


@pytest.mark.timeout(0 if ALL_WRITES else 150)
@pytest.mark.parametrize("name", CASES)
def test_a_fault_at_any_write_loses_nothing_and_a_second_run_finishes(warden, upstream, tmp_path, request, name):
    case, world, trace, saved = CASES[name], World(warden, upstream), tmp_path / "trace", tmp_path / "saved"
    request.addfinalizer(lambda: world.keyring and world.keyring.close())
    arguments = [*case.command.replace("URL", upstream.url).split(), *case.more]

    def run(strace=None):
        done = write_faults.run(warden, arguments, case.piped, case.typed, strace)
        world.last_said = done.stderr
        return done

    if case.set_up:
        case.set_up(world)
    shutil.copytree(warden.home, saved)
    start_over(world, name, saved)
    unharmed = run(write_faults.tracing(trace))
    assert unharmed.returncode == 0 and case.is_done(world), unharmed.stderr
    chance = random.Random(name)
    trials = [(point, fault) for point in write_faults.writes_in(trace, warden.home) for fault in faults_at(point, chance)]
    struck = 0
    for point, fault in trials if ALL_WRITES else chance.sample(trials, SAMPLE):
        print(f"{fault.__name__} at {point}")
        start_over(world, name, saved)
        world.was_killed = fault is Write.kill
        first = run([*write_faults.tracing(trace), *fault(point)])
        struck += "(INJECTED)" in trace.read_text() or "killed by SIGKILL" in trace.read_text()
        assert "panicked" not in first.stderr and case.is_safe(world), first.stderr
        if first.returncode == 0:
            assert case.is_done(world), first.stderr
        else:
            # It may refuse only because the first run had already done all.
            second = run()
            assert case.is_done(world), first.stderr + second.stderr
        check_the_rest(world, case)
    # SQLite's writes vary a little with what the running server has done.
    assert struck >= (len(trials) if ALL_WRITES else SAMPLE) / 2


@pytest.mark.timeout(0 if ALL_WRITES else 150)
@pytest.mark.parametrize("fault", ["signal=KILL:when={}", "error=ENOSPC:when={}+", "error=EIO:when={}"])
def test_a_call_that_was_sent_has_an_outcome_whichever_write_of_the_vault_fails(warden, upstream, tmp_path, fault):
    warden.set_up(http_preset(upstream.url))
    trace = tmp_path / "trace"

    def call(path, *inject):
        tracing = ["--follow-forks", "--output", str(trace), "--trace=pwrite64", *inject]
        write_faults.run(warden, ["call", "proxy_http", "preset_name=api", "method=POST", f"path={path}"], strace=tracing)

    call("/ok/0")
    numbers = range(1, trace.read_text().count("pwrite64(") + 1)
    for number in numbers if ALL_WRITES else random.Random(fault).sample(numbers, 8):
        call(f"/ok/{number}", f"--inject=pwrite64:{fault.format(number)}")
        rows = warden.calls()
        assert {seen.target for seen in upstream.requests} <= {row["path"] for row in rows if row["decision"] == "auto"}, number
        assert all(row["outcome_kind"] for row in rows), number
    assert len(upstream.requests) > 1
    warden.run("audit", "verify")
