"""exec: bodies of any size, redacted as they pass."""

import base64
import gzip
import hashlib
import http.client
import json
import queue
import random
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.common import KEY, MARK, eventually, peak_memory_mib
from support.programs import Run, program_preset, shell
from support.upstream import body_parts, chunked, reply

BLOCK = random.Random(14).randbytes(1 << 20)


@pytest.fixture
def run(warden, https):
    return Run(warden.set_up(program_preset(https)))


def slowly(parts, pause=0.01):
    for part in parts:
        time.sleep(pause)
        yield part


def gzipped(parts):
    packer = zlib.compressobj(wbits=31)
    for part in parts:
        yield packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH)
    yield packer.flush()


def as_events(parts, packed):
    return chunked(gzipped(parts), content_encoding="gzip") if packed else chunked(parts, content_type="text/event-stream")


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "gzip"])
def test_each_event_arrives_before_the_next_is_sent(run, https, packed):
    events = queue.Queue()
    https.respond = lambda seen: as_events(iter(events.get, None), packed)
    events.put(b"\n")
    response = run.open(f"{https.url}/ok")
    for number in range(3):
        events.put(b"data: %d %s\n\n" % (number, KEY.encode()))
        assert (response.readline(), response.readline()) == (b"\n", b"data: %d %s\n" % (number, MARK.encode()))
    events.put(None)
    assert response.read() == b"\n"


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "gzip"])
def test_a_key_is_found_across_chunks(run, https, packed):
    text = b"a " + KEY.encode() + b" b " + base64.b64encode(b"me:" + KEY.encode()) + b" c"
    https.respond = lambda seen: as_events(slowly(text[at:at + 3] for at in range(0, len(text), 3)), packed)
    answer = run.request(f"{https.url}/ok", more={"Accept-Encoding": "br, gzip"})
    assert answer.text == f"a {MARK} b {MARK} c" and "content-encoding" not in answer.headers and https.last.headers["accept-encoding"] == "identity"


def test_a_large_body_keeps_its_length_and_all_but_the_key(run, https):
    https.answer(BLOCK + b" " + KEY.encode() + b" " + BLOCK)
    answer = run.request(f"{https.url}/ok")
    assert answer.body == BLOCK + b" " + MARK.encode().ljust(len(KEY), b"*") + b" " + BLOCK
    assert int(answer.headers["content-length"]) == len(answer.body)


def test_head_and_replies_with_no_body_keep_their_heads(warden, https):
    run = Run(warden.set_up(program_preset(https, allowed_methods=["GET", "HEAD"])))
    connection = run.connection(https.url)
    for method, status, length in [("HEAD", 200, 5_000_000), ("GET", 204, 0), ("GET", 304, 0), ("GET", 200, 0)]:
        https.answer(status=status, content_length=length, etag="a")
        connection.request(method, "/ok", headers=run.bearer)
        response = connection.getresponse()
        assert (response.status, response.read(), response.headers["etag"]) == (status, b"", "a")
        assert int(response.headers.get("content-length", 0)) == length
    assert https.connections == 1 and not any("interrupted" in json.dumps(row) for row in warden.calls())


@pytest.mark.parametrize("body, headers", [
    (zlib.compress(KEY.encode()), {"content_encoding": "deflate"}),
    (gzip.compress(gzip.compress(KEY.encode())), {"content_encoding": "gzip, gzip"}),
    (KEY.encode("utf-16"), {"content_type": "text/plain; charset=UTF-16"}),
], ids=["deflate", "gzip twice", "utf-16"])
def test_a_body_that_cannot_be_searched_is_withheld(run, https, body, headers):
    https.answer(body, **headers)
    answer = run.request(f"{https.url}/ok")
    assert answer.status == 502 and "status 200" in answer.text and body not in answer.body


def test_hidden_fields_stay_hidden(warden, https):
    run = Run(warden.set_up(program_preset(https, hidden_fields=["token"])))
    https.respond = lambda seen: chunked([b'{"id": 1, "tok', b'en": "theirs"}'], content_type="application/json")
    assert json.loads(run.request(f"{https.url}/ok").body) == {"id": 1, "token": MARK}
    https.answer(b" " * (11 << 20))
    assert "must be read whole" in run.request(f"{https.url}/ok").text


@pytest.mark.parametrize("respond", [
    lambda seen: chunked([b"line\n", KEY[:15].encode()], ends=False),
    lambda seen: chunked(list(gzipped([b"line\n", KEY[:15].encode()]))[:-1], content_encoding="gzip"),
    lambda seen: [reply(b"line\n" + KEY[:15].encode(), content_length=1 << 20)],
], ids=["chunks", "gzip", "length"])
def test_a_reply_that_breaks_off_never_looks_complete(warden, run, https, respond):
    https.respond = respond
    with pytest.raises(http.client.IncompleteRead) as cut:
        run.request(f"{https.url}/ok")
    assert cut.value.partial == b"line\n" and "ended early" in json.dumps(warden.calls()) and "a reply was cut" in warden.log.read_text()


@pytest.mark.parametrize("command", [["lock"], ["preset", "revoke", "api"]], ids=["lock", "revoke"])
def test_the_owner_cuts_a_stream_that_nobody_reads(warden, run, https, command):
    https.respond = lambda seen: chunked(iter(lambda: BLOCK, None))
    response = run.open(f"{https.url}/ok")
    response.read(10), warden.run(*command)
    assert "this call was ended" in json.dumps(warden.calls())
    with pytest.raises(http.client.IncompleteRead):
        response.read()


def test_an_upload_that_is_cut_never_looks_complete(warden, upstream):
    run, line = Run(warden.set_up(program_preset(upstream))), f"POST {upstream.url}/ok HTTP/1.1"
    for number, cut in enumerate([lambda program: program.close(), lambda program: (warden.run("lock"), program.sendall(b"0\r\n\r\n"))], 1):
        with run.socket() as program:
            program.sendall(run.head(line, "Transfer-Encoding: chunked") + b"4\r\npart\r\n")
            eventually(lambda: upstream.connections == number), cut(program)
    eventually(lambda: all(row["outcome_kind"] for row in warden.calls()))
    assert upstream.requests == [] and len(warden.calls()) == 2


def test_the_time_limit_counts_only_silence(warden, https):
    run, url = Run(warden.set_up(program_preset(https, timeout_seconds=2))), f"{https.url}/ok"
    https.respond = lambda seen: chunked(slowly([b"tick\n"] * 10, 0.3))
    assert run.request(url, "POST", slowly([b"tock"] * 10, 0.3)).text == "tick\n" * 10 and https.last.body == b"tock" * 10

    https.answer(BLOCK * 30)
    response = run.open(url)
    time.sleep(3)
    assert len(response.read()) == 30 << 20

    https.respond = lambda seen: threading.Event().wait(30)
    assert "2 s of silence" in run.request(url).text


def test_an_answer_before_the_upload_has_ended_reaches_the_program(warden, https):
    https.read_body = lambda request, stream: b""
    def refuse_early(seen):
        yield reply(b"too large", 413, connection="close")
        time.sleep(5)
    https.respond = refuse_early
    (warden.home / "large").write_bytes(BLOCK * 50)
    script = f'curl -sS -X POST -T large -H "Authorization: Bearer $API_KEY" {https.url}/ok'
    assert shell(warden.set_up(program_preset(https)), script).stdout == "too large"


def test_memory_stays_flat_and_a_stalled_stream_holds_up_no_other(warden, upstream):
    run, url, mib = Run(warden.set_up(program_preset(upstream))), f"{upstream.url}/ok", 100
    def digest(parts):
        total = hashlib.sha256()
        for part in parts:
            total.update(part)
        return total.digest()
    upstream.read_body = lambda request, stream: digest(body_parts(request, stream))
    upstream.respond = lambda seen: chunked([BLOCK] * mib) if seen.method == "GET" else reply(b"stored")
    stalled = run.open(url)
    assert run.request(url, "POST", iter([BLOCK] * mib), more={"Content-Type": "application/octet-stream"}).text == "stored"
    assert upstream.last.body == digest(iter(lambda: stalled.read(1 << 20), b"")) == digest([BLOCK] * mib)
    assert peak_memory_mib(pid for role, pid in run.processes().items() if role != "command") < 40


def test_many_large_requests_with_long_replies_hold_up_no_other(warden, upstream):
    run, url, done = Run(warden.set_up(program_preset(upstream))), f"{upstream.url}/ok", threading.Event()
    upstream.respond = lambda seen: chunked(b"%d" % done.wait(60) for _ in seen.body[:1])
    body = json.dumps({"text": "x" * 900_000})
    open_replies = [run.open(url, "POST", body, more={"Content-Type": "application/json"}) for _ in range(16)]
    assert run.request(url).status == 200
    done.set()
    assert {response.read() for response in open_replies} == {b"1"} and upstream.requests[-2].body == body.encode()


def test_more_requests_than_the_vault_takes_at_once_wait_their_turn(warden, upstream):
    run = Run(warden.set_up(program_preset(upstream)))
    upstream.respond = lambda seen: time.sleep(1) or reply(seen.body)
    bodies = [b"%d" % number + BLOCK[:200_000 * (number % 2)] for number in range(200)]
    def post(body):
        return run.request(f"{upstream.url}/ok", "POST", body, more={"Content-Type": "application/octet-stream"}).body
    with ThreadPoolExecutor(len(bodies)) as pool:
        assert list(pool.map(post, bodies)) == bodies
