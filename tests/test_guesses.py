"""A guess gives the same result whatever the secret is, in all that an agent can observe.

Each test makes the same calls in two homes, whose keys differ. The guesses are near misses of one key, and far from the other.
"""

import gzip
import json
import random
import re
import shutil
import string
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from support.common import PROJECT, eventually, table
from support.guarded import Client, tool
from support.programs import Run, program_preset
from support.upstream import chunked, reply
from support.warden import Warden

RANDOM = random.Random(23)
NEAR, FAR = ("tok_" + "".join(RANDOM.choices(string.ascii_letters + string.digits, k=28)) for _ in range(2))
# Three quarters of a key would be a piece, which is redacted.
GUESSES = [NEAR[:length] for length in RANDOM.sample(range(8, 22), 2)] + [NEAR[-RANDOM.randrange(8, 22):]]
LINES = "".join(f"{number * 7919 % 10007}\n" for number in range(20_000))
SHAPES = ["stated", "chunks", "cut", "error"]
NOT_ABOUT_THE_REPLY = ["created_at", "ended_at", "session", "run"]


def echo(request, text, shape, **headers):
    """As a server that compresses whether or not it is asked to, and whose headers tell the size."""
    body = text.encode()
    if "gzip" in request.target:
        body, headers = gzip.compress(body, mtime=0), {**headers, "content_encoding": "gzip"}
    headers = {**headers, "etag": f'W/"{len(body):x}"', "x_total_size": len(body)}
    if request.method == "HEAD":
        return reply(**{**headers, "content_length": len(body)})
    if shape in ("stated", "error"):
        return reply(body, 500 if shape == "error" else 200, **headers)
    buffers = [body[start:start + 512] for start in range(0, len(body), 512)]
    return [b"".join(chunked(buffers, ends=shape == "chunks", **headers))]


def echo_path(request):
    _, _, encoding, shape, guess = request.target.split("/")
    # Without gzip the sizes are equal anyway, and a short body arrives in one read.
    lines = LINES if encoding == "gzip" and shape != "error" else LINES[:2000]
    return echo(request, f"{request.headers['authorization']}\nq={guess}\n{lines}", shape, content_type="text/plain")


def paths():
    return [f"/ok/{encoding}/{shape}/{guess}" for encoding in ("plain", "gzip") for shape in SHAPES for guess in GUESSES]


def rows(warden):
    eventually(lambda: all(row["outcome_kind"] for row in warden.calls()))
    return [{name: value for name, value in row.items() if name not in [*NOT_ABOUT_THE_REPLY, "id"]} for row in warden.calls()]


def assert_same_for_both_keys(observe):
    observed = []
    for key in (NEAR, FAR):
        with tempfile.TemporaryDirectory(prefix="warden-test-") as home, closing(Warden(Path(home))) as warden:
            seen = [*observe(warden, key), *rows(warden)]
            observed.append([str(one).replace(home, "HOME") for one in seen])
        assert "redacted by" in "".join(observed[-1]) and key not in "".join(observed[-1])
    near, far = observed
    assert len(near) == len(far)
    assert [(one[:600], other[:600]) for one, other in zip(near, far) if one != other] == []


def test_under_exec(upstream):
    upstream.respond = echo_path
    def observe(warden, key):
        run = Run(warden.set_up(program_preset(upstream, allowed_methods=["GET", "HEAD"]), key=key))
        for method, path in [(method, path) for path in paths() for method in ("GET", "HEAD")]:
            with run.socket() as program:
                program.sendall(run.head(f"{method} {upstream.url}{path} HTTP/1.1", "Accept-Encoding: gzip", "Connection: close"))
                # With the framing, and so with each chunk's size.
                yield re.sub(rb"(?i)date: .*\r\n", b"", program.makefile("rb").read())
        yield warden.log.read_text()
    assert_same_for_both_keys(observe)
    assert {request.headers["accept-encoding"] for request in upstream.requests} == {"identity"}


def test_through_the_tools(upstream):
    upstream.respond = echo_path
    def observe(warden, key):
        agent = warden.set_up(program_preset(upstream, allowed_methods=["GET", "HEAD"], allow_files=True), key=key).serve()
        for path in paths():
            yield agent.http(path).text
            yield agent.http(path, "HEAD").text
            yield agent.http(path, offset=-100).text
            yield agent.http(path, save_to=str(warden.home / "saved")).text
    assert_same_for_both_keys(observe)


@pytest.mark.parametrize("encoding", ["plain", "gzip"])
def test_through_a_remote_server(upstream, encoding):
    def respond(request):
        message = json.loads(request.body or "{}")
        if "id" not in message:
            return reply(status=202 if request.method == "POST" else 405)
        arguments = message.get("params", {}).get("arguments", {})
        result = {
            "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "echo", "version": "1"}},
            "tools/list": {"tools": [tool("search")]},
            "tools/call": {"content": [{"type": "text", "text": f"{request.headers['authorization']} {arguments.get('z')}"}]},
        }[message["method"]]
        text = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})
        if arguments.get("is_event"):
            return echo(request, f"data: {text}\n\n", arguments["shape"], content_type="text/event-stream")
        return echo(request, text, arguments.get("shape", "stated"), content_type="application/json")
    upstream.respond = respond
    def observe(warden, key):
        entry = table("[[server]]", name="wiki", url=f"{upstream.url}/{encoding}", approval="auto", auth={"type": "bearer", "secret": "key"})
        client = connect(warden.set_up(entry, key=key))
        for guess, shape, is_event in [(guess, shape, is_event) for guess in GUESSES for shape in SHAPES for is_event in (False, True)]:
            yield client.answer(client.start("search", z=guess, shape=shape, is_event=is_event))
    assert_same_for_both_keys(observe)


def test_through_a_local_server():
    def observe(warden, key):
        tools = warden.home / "tools.json"
        tools.write_text(json.dumps([tool("search")]))
        script = shutil.copy(PROJECT / "tests/clients/scripted_server.py", warden.home)
        entry = table("[[server]]", name="wiki", command="/usr/bin/python3", args=[script, tools], env=["TOKEN"])
        client = connect(warden.set_up(entry, **{"server/wiki/TOKEN": key}))
        for guess in GUESSES:
            for answer in ['"result": {"content": [{"type": "text", "text": "KEY %s"}]}', '"error": {"code": 1, "message": "KEY %s"}', '"result": KEY %s']:
                line = '{"jsonrpc": "2.0", "id": ID, ' + answer % guess + "}"
                yield client.answer(client.start("search", lines=[line], silent=True, stderr=f"KEY {guess}"))
        client.close()
        yield sorted(warden.log.read_text().splitlines())
    assert_same_for_both_keys(observe)


def connect(warden):
    warden.run("server", "confirm", "wiki")
    warden.sessions.append(Client(warden.command("run", "wiki"), warden.env, warden.log))
    assert warden.sessions[-1].tools() == ["search"]
    return warden.sessions[-1]
