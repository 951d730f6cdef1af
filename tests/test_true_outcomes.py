"""What a program gets and what the log says is what happened upstream."""

import gzip
import hashlib
import http.client
import json
import random
import time
import zlib

import pytest

from support.common import KEY, MARK, eventually, http_preset, table
from support.programs import Run, program_preset, shell
from support.upstream import chunked, reply

BLOCK = random.Random(23).randbytes(1 << 20)
STORED = {"content_encoding": "gzip", "etag": '"abc"', "last_modified": "Tue, 01 Jan 2030 00:00:00 GMT", "x_amz_request_id": "1",
          "x_amz_checksum_crc32": "AAAAAA=="}


@pytest.mark.parametrize("body, words", [
    ({"ok": False, "error": "channel_not_found"}, '`"ok": false` (channel_not_found)'),
    ({"data": {"issueCreate": None}, "errors": [{"message": "private words"}]}, "`errors`"),
    (b'<?xml version="1.0"?>\n<Error><Code>InternalError</Code></Error>', "`<Error>`"),
], ids=["slack", "graphql", "s3"])
def test_a_failure_beside_the_status_200_is_logged_as_a_failure(warden, upstream, body, words):
    run, agent = Run(warden.set_up(program_preset(upstream))), warden.serve()
    upstream.answer(body)
    assert agent.http(method="POST")["status"] == run.request(f"{upstream.url}/ok", "POST").status == 200
    upstream.respond = lambda seen: chunked([body if isinstance(body, bytes) else json.dumps(body).encode()])
    assert run.request(f"{upstream.url}/ok", "POST").status == 200
    upstream.answer({"ok": True})
    agent.http(method="POST")
    *failures, success = warden.calls()
    assert [(row["failed"], row["status"], words in row["outcome_data"]) for row in failures] == [(True, 200, True)] * 3
    assert not success["failed"] and len(warden.audit("--failed")) == 3 and "private words" not in json.dumps(failures)


@pytest.mark.parametrize("ending, words", [("Approve", "said yes later"), ("Deny", "said no"), ("close", "closed"), ("kill", "killed")])
def test_a_pending_row_gets_the_late_answer(warden, desktop, upstream, ending, words):
    agent = warden.set_up(table("[approval]", wait_seconds=1) + http_preset(upstream.url, approval="prompt", rate_limit="1/hour")).serve()
    desktop.presses = None
    assert "pending" in agent.http().error and "pending" in agent.http().error
    if ending == "close":
        agent.close()
    elif ending == "kill":
        agent.kill("vault")
    else:
        desktop.press(desktop.next_open(), ending)
    eventually(lambda: [words in (row["outcome_data"] or "") for row in warden.calls()] == [True, True])
    assert warden.decisions() == ["pending"] * 2 and warden.audit("--failed") == [] and upstream.requests == []
    assert [row["decision"] for row in warden.audit("--after", 0)].count("pending") == 2
    if ending == "Approve":
        assert agent.http()["status"] == 200
    warden.run("audit", "verify")


def put(warden, upstream, mib):
    (warden.home / "large").write_bytes(BLOCK * mib)
    script = f'curl -sS -w " %{{http_code}}" -H Expect: -X POST -T large -H "Authorization: Bearer $API_KEY" {upstream.url}/ok'
    return shell(warden.set_up(program_preset(upstream)), script, code=None)


@pytest.mark.parametrize("answer", [reply(b"stored"), reply(b""), b"".join(chunked([b"stored"])), reply(b"." * 100_000)], ids=["short", "empty", "chunks", "long"])
def test_an_upstream_that_answers_first_and_reads_later_gets_the_whole_body(warden, upstream, answer):
    received = []
    def read_body(request, stream):
        request.stream = stream
    def respond(request):
        yield answer
        time.sleep(0.5)
        received.append(request.stream.read(30 << 20))
    upstream.read_body, upstream.respond = read_body, respond
    assert put(warden, upstream, 30).stdout.endswith(" 200")
    assert hashlib.sha256(eventually(lambda: received)[0]).digest() == hashlib.sha256(BLOCK * 30).digest()
    assert [(row["failed"], row["bytes_sent"]) for row in warden.calls()] == [(False, 30 << 20)]


def test_a_success_before_the_whole_body_was_taken_is_a_failure(warden, upstream):
    def respond(request):
        yield reply(b"stored")
        time.sleep(0.5)
    upstream.read_body, upstream.respond = lambda request, stream: b"", respond
    assert not put(warden, upstream, 30).stdout.endswith(" 200")
    [row] = warden.calls()
    assert row["failed"] and "reports success, yet took at most" in row["outcome_data"]


@pytest.mark.parametrize("body", [gzip.compress(b"small"), gzip.compress(BLOCK.hex().encode()), b"mislabelled"], ids=["small", "large", "no gzip"])
def test_an_object_that_is_stored_in_gzip_arrives_as_it_is_stored(warden, upstream, body):
    run, agent = Run(warden.set_up(program_preset(upstream, allowed_methods=["GET", "HEAD"], allow_files=True))), warden.serve()
    upstream.respond = lambda seen: reply(b"" if seen.method == "HEAD" else body, **STORED, content_length=len(body))
    got, head = run.request(f"{upstream.url}/ok"), run.request(f"{upstream.url}/ok", "HEAD")
    assert got.body == body
    for answer in (got, head):
        assert [answer.headers[name] for name in ("content-encoding", "content-length", "x-amz-checksum-crc32")] == ["gzip", str(len(body)), "AAAAAA=="]
    saved = agent.http(save_to=str(warden.home / "object"))
    assert (warden.home / "object").read_bytes() == body and "notice" not in saved.data


@pytest.mark.parametrize("label", ["gzip", "br"])
def test_a_key_inside_a_stored_objects_gzip_stops_it_before_the_key(warden, upstream, label):
    run, agent = Run(warden.set_up(program_preset(upstream, allow_files=True))), warden.serve()
    upstream.answer(gzip.compress(BLOCK.hex().encode() + f"\n{KEY}\n".encode() + BLOCK.hex().encode()), **{**STORED, "content_encoding": label})
    with pytest.raises(http.client.IncompleteRead) as cut:
        run.request(f"{upstream.url}/ok")
    assert KEY[:4].encode() not in zlib.decompressobj(31).decompress(cut.value.partial)
    assert "key inside its gzip" in agent.http(save_to=str(warden.home / "object")).error and not (warden.home / "object").exists()


def test_replies_that_nobody_reads_hold_up_no_other(warden, upstream):
    run = Run(warden.set_up(program_preset(upstream, hidden_fields=["token"], timeout_seconds=20)))
    upstream.answer({"token": "theirs", "text": "x " * 4_500_000})
    unread = [run.open(f"{upstream.url}/ok") for _ in range(3)]
    expected = {"token": MARK, "text": "x " * 4_500_000}
    assert [response.status for response in unread] == [200] * 3 and json.loads(run.request(f"{upstream.url}/ok").body) == expected
    assert all(json.load(response) == expected for response in unread)
