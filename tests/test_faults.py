"""Kills at random moments, and parts that break and are mended."""

import json
import random
import subprocess
import time
import tomllib
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import jeepney
import pytest

from support import write_faults
from support.common import KEY, eventually, http_preset
from support.programs import Run, program_preset
from support.servers import PASSWORD
from support.upstream import Relay, reply
from support.guarded import SHOW_START, started_with
from test_scan import GITHUB, write


def kill_at_random_moments(warden, arguments, input="", before=lambda: None):
    """Yields after each kill. The moments are spread over the time that the whole command takes."""
    chance, start = random.Random(1), time.monotonic()
    before(), warden.run(*arguments, input=input)
    whole = time.monotonic() - start
    for _ in range(20):
        before()
        process = warden.spawn(*arguments)
        process.stdin.write(input), process.stdin.close()
        time.sleep(chance.uniform(0, whole))
        process.kill(), process.wait()
        yield
    warden.run("audit", "verify")


def test_a_request_that_was_sent_is_on_record_whenever_a_process_is_killed(warden, agent, upstream):
    chance = random.Random(2)
    for number in range(12):
        session = warden.serve()
        session.http(f"/ok/{number}")
        for n in range(30):
            session.start_http(f"/ok/{number}/{n}")
        time.sleep(chance.uniform(0, 0.03))
        session.kill(["broker", "vault", "desk"][number % 3])
    rows = warden.calls()
    assert {upstream.url + seen.target for seen in upstream.requests} <= {row["summary"][4:] for row in rows if row["decision"] == "auto"}
    assert all(row["outcome_kind"] for row in rows)
    warden.run("audit", "verify")


@pytest.mark.parametrize("has_keychain", [False, True])
def test_a_killed_secret_add_leaves_the_old_value_or_the_new(warden, request, upstream, has_keychain):
    if has_keychain:
        request.getfixturevalue("desktop")
    warden.set_up(http_preset(upstream.url), key=KEY, other=GITHUB)
    for _ in kill_at_random_moments(warden, ["secret", "add", "key"], "the new value", lambda: warden.run("secret", "add", "key", input=KEY)):
        warden.run("call", "proxy_http", "preset_name=api", "method=GET", "path=/ok")
        assert upstream.last.headers["authorization"] in (f"Bearer {KEY}", "Bearer the new value")
    assert warden.run("secret", "list").stdout == "key\nother\n"


def test_a_killed_import_loses_no_key(warden):
    warden.run("init")

    def reset():
        warden.run("server", "remove", "s", "--yes", code=None)
        write(warden, ".mcp.json", {"mcpServers": {"s": {"command": SHOW_START, "env": {"TOKEN": GITHUB}}}})

    for _ in kill_at_random_moments(warden, ["import", "--yes"], before=reset):
        warden.run("import", "--yes")
        assert json.loads((warden.home / ".mcp.json").read_text())["mcpServers"]["s"]["args"] == ["run", "s"]
        assert started_with(warden, "s")["TOKEN"] == GITHUB and warden.files_holding(GITHUB) == []


def test_an_import_that_was_killed_before_it_sealed_is_finished_by_the_next(warden, tmp_path):
    warden.run("init")
    entries = write(warden, ".mcp.json", {"mcpServers": {"s": {"command": SHOW_START, "env": {"TOKEN": GITHUB}}}})
    at_the_seals = ["-o", tmp_path / "trace", f"--trace-path={warden.state / 'seals.lock'}", "--inject=openat:signal=KILL"]
    assert write_faults.run(warden, ["import", "--yes"], strace=at_the_seals).returncode != 0 and GITHUB not in entries.read_text()
    warden.run("import", "--yes")
    assert started_with(warden, "s")["TOKEN"] == GITHUB


def test_a_killed_edit_loses_no_config(warden):
    config = "# mine\n" + "".join(http_preset("https://a.test", f"p{n}") for n in range(20))
    warden.set_up(config)
    for _ in kill_at_random_moments(warden, ["preset", "revoke", "p7"], before=lambda: warden.config.write_text(config)):
        text = warden.config.read_text()
        assert text.startswith("# mine\n") and len(tomllib.loads(text)["preset"]) == 20


@pytest.fixture
def small_disk(warden):
    """Puts `state/` on a disk of its own. Gives functions that fill and free it."""
    warden.state.mkdir(parents=True)
    script = f"mount -t tmpfs -o size=2m,mode=700 none {warden.state} && exec sleep 600"
    holder = subprocess.Popen(["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script])
    eventually(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n")
    warden.prefix = ["/usr/bin/nsenter", "--user", "--mount", "--preserve-credentials", f"--target={holder.pid}"]
    yield SimpleNamespace(fill=lambda: subprocess.run([*warden.prefix, "sh", "-c", f"cat /dev/zero >{warden.state}/filler"], capture_output=True),
                          free=lambda: subprocess.run([*warden.prefix, "rm", warden.state / "filler"], check=True))
    warden.close(), holder.kill(), holder.wait()


def test_a_full_disk_fails_closed_until_there_is_room(warden, upstream, small_disk):
    agent = warden.set_up(http_preset(upstream.url)).serve()
    assert agent.http()["status"] == 200
    small_disk.fill()
    results = [agent.http() for _ in range(200)]
    assert "Free disk space" in results[-1].error and "No space" in warden.run("secret", "add", "key", input="another value", code=1).stderr
    small_disk.free()
    assert agent.http()["status"] == 200 and upstream.last.headers["authorization"] == f"Bearer {KEY}"
    assert len(upstream.requests) == warden.decisions().count("auto")
    warden.run("audit", "verify")


def test_a_secret_that_is_removed_as_the_disk_fills_is_sent_no_more(warden, upstream, tmp_path):
    run = Run(warden.set_up(program_preset(upstream)))
    assert run.request(f"{upstream.url}/ok").status == 200
    # The store's small file still fits, and the log's pages do not.
    removal = write_faults.run(warden, ["secret", "remove", "key"], typed="y\n", strace=["-o", tmp_path / "trace", "--inject=pwrite64:error=ENOSPC"])
    assert warden.run("secret", "list").stdout == "(no secrets)\n"
    assert run.request(f"{upstream.url}/ok").status != 200 and len(upstream.requests) == 1 and "not yet on record" in removal.stderr
    assert "secret_remove" in [row["action"] for row in warden.audit("--all")]
    warden.run("audit", "verify")


@pytest.mark.parametrize("ends_first", [False, True], ids=["server goes on", "server ends"])
def test_an_outcome_that_meets_a_full_disk_is_recorded_once_there_is_room(warden, upstream, small_disk, ends_first):
    agent = warden.set_up(http_preset(upstream.url, allowed_methods=["DELETE"])).serve()
    # The last server to close the log would make room by deleting its -wal file.
    warden.serve().call("list_presets")
    upstream.respond = lambda request: small_disk.fill() and reply(status=204)
    assert agent.http(method="DELETE")["status"] == 204
    if ends_first:
        agent.close()
    small_disk.free()
    [line] = eventually(lambda: [line for line in warden.run("audit", "--after", 0, "--format", "jsonl").stdout.splitlines() if "DELETE" in line])
    row = json.loads(line)
    assert row["outcome_data"].endswith("status 204") if ends_first else row["status"] == 204, row
    warden.run("audit", "verify")


def test_a_write_is_on_the_disk_before_it_is_sent(warden, upstream, tmp_path):
    warden.set_up(http_preset(upstream.url))
    # This keeps the -wal file in use, since a new one is synced in any case.
    assert warden.serve().http()["status"] == 200
    warden.prefix = ["strace", "-f", "-y", "-o", tmp_path / "trace", "-e", "trace=fsync,fdatasync,connect"]
    warden.run("call", "proxy_http", "preset_name=api", "method=POST", "path=/ok")
    before_sending, _ = (tmp_path / "trace").read_text().split(f"htons({upstream.port})")
    assert "audit.db-wal" in before_sending


@pytest.mark.parametrize("fault", ["write:error=ENOSPC:when=2+", "pwrite64:error=ENOSPC"], ids=["archive", "log"])
def test_a_prune_that_meets_a_full_disk_can_be_run_again(warden, agent, tmp_path, fault):
    for number in range(40):
        agent.http(f"/ok/{number}")
    archive, prune = warden.home / "old.jsonl", ["audit", "prune", "--before", "0s", "--archive", "old.jsonl"]
    only_these = [f"--trace-path={path}" for path in (archive, warden.home / ".old.jsonl.partial", warden.state / "audit.db-wal")]
    warden.prefix = ["/usr/bin/strace", "-o", str(tmp_path / "trace"), *only_these, "-e", f"inject={fault}"]
    warden.on_terminal(*prune, dialogue=[("Approve?", "y")], code=1)
    warden.prefix = []
    assert len(warden.calls()) == 40 and (not archive.exists() or archive.read_text().count('"proxy_http"') == 40)
    warden.on_terminal(*prune, dialogue=[("Approve?", "y")])
    assert warden.calls() == [] and archive.read_text().count('"proxy_http"') == 40


def test_a_lock_holds_on_a_full_disk(warden, upstream, small_disk):
    warden.set_up(http_preset(upstream.url))
    small_disk.fill()
    assert "not yet on record" in warden.run("lock").stderr and warden.status()["locked"]
    small_disk.free()
    assert "is locked" in warden.serve().http().error
    warden.run("audit", "verify")


@pytest.mark.parametrize("fault", ["read-only", "damaged"])
def test_an_unusable_log_fails_closed_until_it_is_mended(warden, upstream, fault):
    # File modes do not bind root.
    warden.prefix = ["/usr/bin/unshare", "--user", "--map-user=1000", "--map-group=1000"]
    log = warden.set_up(http_preset(upstream.url)).state / "audit.db"
    good = log.read_bytes()
    log.chmod(0o400) if fault == "read-only" else log.write_bytes(b"damaged" * 999)
    agent = warden.serve()
    assert "audit log" in agent.http().error and upstream.requests == []
    for path in warden.state.glob("audit.db*"):
        path.chmod(0o600)
    log.write_bytes(good)
    assert agent.http()["status"] == 200


def test_a_damaged_store_fails_closed_until_it_is_restored(warden, upstream):
    store = warden.set_up(http_preset(upstream.url)).state / "store.json"
    good = store.read_text()
    store.write_text(good[:-30])
    agent = warden.serve()
    assert "Restore it from a backup" in agent.http().error
    store.write_text(good)
    assert agent.http()["status"] == 200


def test_a_locked_keychain_fails_closed_until_it_is_unlocked(warden, bus, desktop, upstream):
    warden.set_up(http_preset(upstream.url))
    service = jeepney.DBusAddress("/org/freedesktop/secrets", "org.freedesktop.secrets", "org.freedesktop.Secret.Service")
    bus.connection.send_and_get_reply(jeepney.new_method_call(service, "Lock", "ao", (["/org/freedesktop/secrets/collection/login"],)))
    agent = warden.serve()
    assert "Unlock it" in agent.http().error and upstream.requests == []
    bus.stop_keyring(), bus.start_keyring()
    assert agent.http()["status"] == 200


def false_clock(warden):
    """A file that holds the clock's offset, and the variables with which a server follows it."""
    # In the state directory, since the vault can read no other.
    clock = warden.state / "clock"
    clock.write_text("+0")
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    return clock, {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(clock), "FAKETIME_NO_CACHE": "1",
                   "FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_FORCE_MONOTONIC_FIX": "0"}


def test_a_clock_that_jumps_widens_nothing(warden, desktop, upstream):
    warden.set_up(http_preset(upstream.url, approval="prompt", approval_window_seconds=2) + http_preset(upstream.url, "granted"))
    warden.run("preset", "grant", "granted", "--for", "1h")
    clock, env = false_clock(warden)
    agent = warden.serve(env=env)
    desktop.presses = "Approve for 2s"
    agent.http()
    clock.write_text("-1d"), time.sleep(2.1)
    agent.http()
    clock.write_text("+1d")
    assert "expired" in agent.http(preset="granted").error
    clock.write_text("+0")
    assert "expired" in agent.http(preset="granted").error and "expired" in warden.serve().http(preset="granted").error
    desktop.presses = "Approve"
    warden.run("preset", "grant", "granted", "--for", "2h")
    agent.http(preset="granted")
    assert warden.decisions() == ["approved", "approved", "refused", "refused", "refused", "auto"]
    warden.run("audit", "verify")


def test_a_clock_that_is_set_back_empties_no_limit_and_undoes_no_revocation(warden, upstream):
    warden.set_up(http_preset(upstream.url, rate_limit="2/hour") + http_preset(upstream.url, "revoked"))
    clock, env = false_clock(warden)
    clock.write_text("+1h"), warden.run("preset", "revoke", "revoked", env=env), clock.write_text("+0")
    agent = warden.serve(env=env)
    agent.http(), agent.http()
    for offset in ("-30", "-10d"):
        clock.write_text(offset)
        assert "rate limit" in agent.http().error and "revoked" in agent.http(preset="revoked").error
    clock.write_text("-9d")
    assert agent.http()["status"] == 200


def test_half_open_ssh_and_database_connections_are_replaced_within_the_call(warden, sshd, postgres):
    with closing(Relay(sshd.port)) as to_sshd, closing(Relay(postgres.port)) as to_postgres:
        (warden.home / "known").write_text(f"* {sshd.public('host')}\n")
        presets = sshd.preset(port=to_sshd.port, known_hosts="~/known", timeout_seconds=3) + postgres.preset({"q": "SELECT 1"}, port=to_postgres.port, timeout_seconds=3)
        agent = warden.set_up(presets, ssh_key=sshd.key, db_password=PASSWORD).serve()
        for _ in range(2):
            assert agent.call("ssh_exec", preset_name="box", command="true")["exit_code"] == 0
            assert agent.call("db_query", preset_name="db", query_name="q")["rows_affected"] == 1
            to_sshd.fall_silent(), to_postgres.fall_silent()


def test_half_open_http_connections_cost_one_time_out(warden, upstream):
    with closing(Relay(upstream.port)) as relay:
        agent = warden.set_up(http_preset(f"http://127.0.0.1:{relay.port}", timeout_seconds=2)).serve()
        upstream.respond = lambda request: eventually(lambda: len(upstream.requests) >= 4) and reply({})
        for ident in [agent.start_http() for _ in range(4)]:
            agent.result(ident)
        relay.fall_silent()
        assert [agent.http().failed for _ in range(3)] == [True, False, False]
