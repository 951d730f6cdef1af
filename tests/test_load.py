"""Many calls, and peers that misbehave."""

import gzip
import json
import subprocess
import time
from pathlib import Path

import pytest

from support.common import eventually, http_preset
from support.upstream import reply
from support.warden import Session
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


def test_large_replies_that_stall_fill_no_memory_and_hold_up_no_small_one(warden, upstream):
    agent = warden.set_up(http_preset(upstream.url, timeout_seconds=6)).serve()
    whole = reply(b"x" * 5_000_000)

    def stall(seen):
        yield memoryview(whole)[:-1]
        time.sleep(60)

    upstream.respond = lambda seen: stall(seen) if seen.target == "/ok/stall" else reply({})
    stalled = [agent.start_http("/ok/stall") for _ in range(100)]
    eventually(lambda: len(upstream.requests) == 100)
    assert agent.http()["status"] == 200
    assert all("timed out" in agent.result(ident).error for ident in stalled) and agent.peak_memory_mib() < 100


def deaf_client(warden, calls):
    """A session that has been sent `calls`, none of whose answers is read."""
    session = Session.__new__(Session)
    session.process = subprocess.Popen(warden.command("mcp"), env=warden.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    print(HELLO, *map(call_line, range(2, calls + 2)), sep="\n", file=session.process.stdin, flush=True)
    return session


@pytest.mark.parametrize("calls, limit, encoding", [(300, None, "identity"), (100, 2_000_000, "identity"), (100, 2_000_000, "gzip")])
def test_a_client_that_stops_reading_fills_no_memory(warden, upstream, calls, limit, encoding):
    warden.set_up(http_preset(upstream.url, max_response_bytes=limit, timeout_seconds=120))
    body = json.dumps(["x" * 1000] * (1000 if limit else 300)).encode()
    answer = reply(gzip.compress(body) if encoding == "gzip" else body, content_encoding=encoding)
    upstream.respond = lambda seen: answer
    session = deaf_client(warden, calls)
    eventually(lambda: len(upstream.requests) >= min(calls, 128), 60)
    time.sleep(3)
    assert len(upstream.requests) < 140 and session.peak_memory_mib() < 100
    session.process.stdin.close()
    answers = {answer["id"]: answer["result"].get("isError") for answer in map(json.loads, session.process.stdout)}
    assert sorted(answers) == list(range(1, calls + 2)) and not any(answers.values()) and session.process.wait() == 0


def test_a_broker_whose_client_stopped_reading_still_ends_with_its_vault(warden, upstream):
    warden.set_up(http_preset(upstream.url, max_response_bytes=2_000_000))
    upstream.answer(["x" * 1000] * 1000)
    session = deaf_client(warden, 20)
    eventually(lambda: len(upstream.requests) == 20)
    time.sleep(1)
    session.kill("vault")
    assert session.process.wait() == 1
