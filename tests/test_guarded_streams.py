"""A guarded server's streams when one side stops reading, says too much, or goes away."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager

from support.common import children, eventually, peak_memory_mib, table
from support.guarded import Scripted
from support.upstream import reply
from test_guarded_servers import rpc
from test_import_remote import stand_in

ANSWERS, ANSWER_BYTES = 100, 2 << 20
LARGE_ANSWERS = f"""
import json, sys
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(json.dumps({{"jsonrpc": "2.0", "id": message["id"], "result": {{"text": "x " * {ANSWER_BYTES // 2}}}}}), flush=True)
"""


@contextmanager
def unread(warden):
    """A session whose client has sent its requests, and reads nothing yet."""
    with warden.spawn("run", "wiki", stderr=subprocess.DEVNULL) as run:
        try:
            run.stdin.writelines(rpc(id=ident, method="resources/read", params={"uri": "a:b"}) + "\n" for ident in range(ANSWERS))
            run.stdin.flush()
            yield run
        finally:
            run.kill()


def assert_held_back_and_then_whole(warden, run, most_mib):
    def answered():
        return sum(row["outcome_kind"] is not None for row in warden.calls() if "resources/read" in row["summary"])

    def has_settled():
        before = answered()
        time.sleep(3)
        return 0 < before == answered()
    eventually(has_settled, 240)
    answers = [json.loads(run.stdout.readline()) for _ in range(ANSWERS)]
    assert max(peak_memory_mib([pid]) for pid in children(run.pid)) < most_mib
    assert sorted(answer["id"] for answer in answers) == list(range(ANSWERS)) and all(len(answer["result"]["text"]) == ANSWER_BYTES for answer in answers)


def test_a_client_that_does_not_read_holds_a_local_server_back(warden):
    warden.set_up(table("[[server]]", name="wiki", command="python3", args=["-c", LARGE_ANSWERS], approval="auto")).run("server", "confirm", "wiki")
    with unread(warden) as run:
        assert_held_back_and_then_whole(warden, run, 100)


def test_a_client_that_does_not_read_holds_a_remote_server_back(warden, upstream):
    warden.set_up(table("[[server]]", name="wiki", url=stand_in(upstream), approval="auto")).run("server", "confirm", "wiki")

    def respond(seen):
        answer = rpc(id=json.loads(seen.body)["id"], result={"text": "x " * (ANSWER_BYTES // 2)})
        return reply(f"data: {answer}\n\n".encode(), content_type="text/event-stream")
    upstream.respond = respond
    with unread(warden) as run:
        assert_held_back_and_then_whole(warden, run, 120)


def test_many_large_requests_all_get_their_answers(warden):
    client = Scripted(warden, args=["--quiet"]).connect()
    assert [client.said(ident) for ident in [client.start("search", z="x " * 2_500_000, pause=3, lines=[""]) for _ in range(6)]] == ["done"] * 6


def test_a_server_that_exits_is_noticed_although_its_helper_keeps_its_output_open(warden, home):
    started = f'sleep 300 & echo $! >{home}/helper; exec python3 "$@"'
    server = Scripted(warden, command="/bin/sh", wrapper=["-c", started, "sh"])
    client = server.connect()
    try:
        last_words = rpc(method="notifications/message", params={"data": "last words"})
        assert "has ended" in client.use(lines=[last_words], exit=3) and client.heard("notifications/message") and client.process.wait(30) == 3
    finally:
        os.kill(int((home / "helper").read_text()), signal.SIGKILL)


def test_an_overlong_message_fails_only_the_request_that_it_answers(warden):
    client = Scripted(warden).connect()
    other = client.start("search", silent=True)
    assert "over 16 MiB" in client.use(lines=['{"result":{"text":"HUGE"},"jsonrpc":"2.0","id":ID}'], silent=True)
    assert client.use(lines=[rpc(method="notifications/message", params={"data": "HUGE"})]) == "done"
    client.use(lines=[rpc(id=other, result={"content": [{"type": "text", "text": "its own answer"}]})])
    assert client.said(other) == "its own answer"
