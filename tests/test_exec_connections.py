"""exec: connections that are many, hung, or closed at the wrong moment."""

import resource
import socket
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from support.common import eventually, table
from support.programs import Run, program_preset
from support.upstream import reply


def descriptors(run):
    processes = run.processes()
    return sum(len(list(Path(f"/proc/{processes[role]}/fd").iterdir())) for role in ("exec", "broker"))


def ask_for_tunnel(run, host):
    connection = run.socket()
    connection.sendall(run.head(f"CONNECT 127.0.0.1:{host.getsockname()[1]} HTTP/1.1"))
    return connection


def status_on(connection):
    return int(connection.recv(4096).split()[1])


@pytest.fixture
def hung():
    """A host that takes connections and never reads or closes one."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as host:
        yield host


def close_at_the_second_request(upstream):
    """As a host does whose idle connection times out just then."""
    answered = []

    def respond(request):
        if request.connection in answered:
            return []
        answered.append(request.connection)
        return reply(b"fine")
    upstream.respond = respond


@pytest.mark.parametrize("keyed", [False, True], ids=["keyless", "keyed"])
def test_a_read_that_meets_a_closing_connection_is_sent_again_and_a_write_is_not(warden, upstream, keyed):
    run = Run(warden.set_up(program_preset(upstream)))
    close_at_the_second_request(upstream)
    with closing(run.connection(upstream.url)) as connection:
        def status(method, body=None):
            connection.request(method, "/ok", body, run.bearer if keyed else {})
            response = connection.getresponse()
            response.read()
            return response.status
        assert [status("GET"), status("GET"), status("GET"), status("POST", b"once")] == [200, 200, 200, 502]
    assert [seen.method for seen in upstream.requests].count("POST") == 1


def test_a_tool_call_that_meets_a_closing_connection_is_sent_again(agent, upstream):
    close_at_the_second_request(upstream)
    assert [agent.http()["status"] for _ in range(3)] == [200, 200, 200]


def test_more_tunnels_than_descriptors_leave_the_proxy_working(warden, upstream, hung):
    warden.set_up(program_preset(upstream))
    warden.prefix = ["prlimit", "--nofile=1024:1024"]
    run = Run(warden)
    with ExitStack() as tunnels:
        statuses = [status_on(tunnels.enter_context(ask_for_tunnel(run, hung))) for _ in range(600)]
        assert set(statuses) == {200, 503} and statuses.count(200) > 400
        assert run.request(f"{upstream.url}/ok").status == 200
    eventually(lambda: run.request(f"{upstream.url}/public", headers={}).status == 200)


def test_a_low_soft_limit_binds_the_command_and_not_its_tunnels(warden, upstream, hung):
    warden.set_up(program_preset(upstream))
    warden.prefix = ["prlimit", "--nofile=1024:4096"]
    run = Run(warden)
    with ExitStack() as tunnels:
        burst = [tunnels.enter_context(ask_for_tunnel(run, hung)) for _ in range(700)]
        assert {status_on(connection) for connection in burst} == {200}
    assert resource.prlimit(run.processes()["command"], resource.RLIMIT_NOFILE) == (1024, 4096)


def test_closed_tunnels_to_a_hung_host_are_freed_when_descriptors_run_short(warden, upstream, hung):
    warden.set_up(program_preset(upstream))
    warden.prefix = ["prlimit", "--nofile=512:512"]
    run = Run(warden)
    before = descriptors(run)
    # There is room for 160, so the last round finds none.
    for _ in range(9):
        with ExitStack() as tunnels:
            opened = [tunnels.enter_context(ask_for_tunnel(run, hung)) for _ in range(20)]
            assert {status_on(connection) for connection in opened} == {200}
    eventually(lambda: descriptors(run) <= before + 2 * 40)


def test_tunnels_that_are_still_connecting_are_freed_when_the_program_closes_them(warden, upstream, hung):
    hung.listen(0)
    run = Run(warden.set_up(program_preset(upstream)))
    before = descriptors(run)
    with ExitStack() as tunnels:
        for _ in range(20):
            tunnels.enter_context(ask_for_tunnel(run, hung))
        eventually(lambda: descriptors(run) >= before + 40)
    eventually(lambda: descriptors(run) <= before)


@pytest.mark.parametrize("seconds", [0, 7], ids=["at once", "after a silence"])
def test_a_program_that_closes_only_its_own_side_still_gets_the_answer(warden, upstream, hung, seconds):
    def answer_at_the_end():
        with hung.accept()[0] as connection, connection.makefile("rb") as stream:
            question = stream.read()
            time.sleep(seconds)
            connection.sendall(question * 100_000)
    threading.Thread(target=answer_at_the_end, daemon=True).start()
    with ask_for_tunnel(Run(warden.set_up(program_preset(upstream))), hung) as connection:
        assert status_on(connection) == 200
        connection.sendall(b"question"), connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read() == b"question" * 100_000


def test_a_keyless_request_to_a_presets_host_takes_the_configs_proxy(warden, https, proxy):
    run = Run(warden.set_up(table("[network]", proxy=proxy.url) + program_preset(https)))
    assert run.request(f"{https.url}/public", headers={}).status == 200
    assert [seen.target for seen in proxy.requests] == [f"localhost:{https.port}"]


@pytest.mark.parametrize("version, headers, status, why", [
    ("1.1", ["Host: {host}", "Connection: Upgrade", "Upgrade: websocket"], 501, "WebSockets"),
    ("1.0", ["Host: {host}"], 505, "HTTP/1.1"),
    ("1.1", ["Host: elsewhere.test"], 400, "one host"),
    ("1.1", ["Host: {host}", "Transfer-Encoding: gzip, chunked"], 400, "transfer encoding"),
], ids=["upgrade", "HTTP/1.0", "wrong Host", "framing"])
def test_a_request_that_is_turned_away_before_its_rules_has_a_row(warden, upstream, version, headers, status, why):
    run = Run(warden.set_up(program_preset(upstream)))
    with run.socket() as connection:
        connection.sendall(run.head(f"GET {upstream.url}/ok?q=1 HTTP/{version}", *(line.format(host=f"127.0.0.1:{upstream.port}") for line in headers)))
        assert status_on(connection) == status
    [row] = warden.calls()
    assert (row["preset"], row["decision"], row["summary"]) == ("api", "refused", f"GET {upstream.url}/ok") and why in str(row)
    assert upstream.requests == []
