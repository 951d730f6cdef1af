"""Many calls, and peers that misbehave."""

import json
import subprocess
import time
from pathlib import Path

from support.common import eventually, http_preset
from support.upstream import reply
from test_mcp import HELLO, call_line


def private_mib(session):
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in session.processes().values()]
    return sum(int(status.split("RssAnon:")[1].split()[0]) for status in statuses) / 1024


def in_waves(sessions, waves):
    for _ in range(waves):
        started = [(session, session.start_http()) for _ in range(20) for session in sessions]
        assert all(session.result(ident)["status"] == 200 for session, ident in started)


def test_eight_servers_with_twenty_calls_in_flight_each(warden, agent, upstream):
    in_waves([warden.serve() for _ in range(8)], 6)
    assert len(upstream.requests) == len(warden.calls()) == 960
    warden.run("audit", "verify")


def test_memory_stays_flat_over_ten_thousand_calls(agent):
    in_waves([agent], 50)
    early = private_mib(agent)
    in_waves([agent], 450)
    assert private_mib(agent) < early + 2


def test_upstreams_that_hang_do_not_hold_up_others(warden, upstream):
    agent = warden.set_up(http_preset(upstream.url, timeout_seconds=3)).serve()
    upstream.respond = lambda seen: time.sleep(60) if seen.target == "/ok/hang" else reply({})
    hanging = [agent.start_http("/ok/hang") for _ in range(100)]
    assert agent.http()["status"] == 200
    assert all("timed out" in agent.result(ident).error for ident in hanging) and agent.peak_memory_mib() < 100


def test_large_and_endless_replies_stay_within_memory(agent, upstream):
    dense = reply(b"[" + b"0," * 4_900_000 + b"0]")

    def endless(seen):
        yield b"HTTP/1.1 200 OK\r\n\r\n"
        while True:
            yield b"x" * 65536

    for respond, count, notice in [(lambda seen: dense, 2, "of 4900001 elements"), (endless, 12, "withheld"), (lambda seen: reply(b"[" * 100_000), 1, "cut")]:
        upstream.respond = respond
        assert all(notice in agent.result(ident)["notice"] for ident in [agent.start_http() for _ in range(count)])
    assert agent.peak_memory_mib() < 100


def test_a_client_that_stops_reading_fills_no_memory(warden, agent, upstream):
    upstream.answer(["x" * 100] * 5000)
    server = subprocess.Popen(warden.command("mcp"), env=warden.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    print(HELLO, *map(call_line, range(2, 302)), sep="\n", file=server.stdin, flush=True)
    eventually(lambda: len(upstream.requests) >= 128, 60)
    time.sleep(1)
    agent.process, usual = server, agent.process
    assert len(upstream.requests) < 140 and agent.peak_memory_mib() < 100
    agent.process = usual
    server.stdin.close()
    assert sorted(json.loads(line)["id"] for line in server.stdout) == list(range(1, 302)) and server.wait() == 0
