"""The protocol on standard input and output."""

import json
import socket
import subprocess
import time

import jsonschema
import pexpect
import pytest

from support.common import MARK, eventually, http_preset
from support.servers import PASSWORD
from support.upstream import reply

MODERN = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {},
          "io.modelcontextprotocol/clientInfo": {"name": "modern", "version": "2"}}
HELLO = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize",
                    "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}})


def call_line(ident, **arguments):
    params = {"name": "proxy_http", "arguments": {"preset_name": "api", "method": "GET", "path": "/ok", **arguments}}
    return json.dumps({"method": "tools/call", "params": params, "jsonrpc": "2.0", "id": ident})


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
def test_each_revision_is_negotiated(warden, agent, version):
    session = warden.serve(handshake=False)
    hello = session.initialize(version)
    assert (hello["protocolVersion"], hello["serverInfo"]["name"], list(hello["capabilities"])) == (version, "mcp-warden", ["tools"])
    assert MARK in hello["instructions"]
    assert session.http()["status"] == 200


def test_the_revision_with_no_handshake(warden, agent):
    session = warden.serve(handshake=False)
    assert "2026-07-28" in session.request("server/discover", {"_meta": MODERN})["result"]["supportedVersions"]
    arguments = {"preset_name": "api", "method": "GET", "path": "/ok"}
    result = session.request("tools/call", {"name": "proxy_http", "arguments": arguments, "_meta": MODERN})["result"]
    assert (result["resultType"], result["structuredContent"]["status"]) == ("complete", 200)
    assert warden.calls()[0]["client"] == "modern 2"


def test_every_request_before_initialize_gets_an_answer(warden, agent):
    session = warden.serve(handshake=False)
    session.write(b'{"jsonrpc":"2.0","id":99,"result":{}}')
    session.notify("notifications/initialized")
    for method, params in [("server/discover", None), ("server/discover", {}), ("server/discover", {"_meta": {}}), ("server/discover", []),
                           ("server/discover", {"_meta": 5}), ("tools/list", None), ("nothing", {}), ("initialize", {}), ("tools/call", 1)]:
        assert "error" in session.request(method, params), (method, params)
    session.initialize()
    assert session.http()["status"] == 200


def test_garbage_does_not_end_the_session(agent):
    for line in [b"", b"not json", b"\xff\xfe\x00", b"5", b"[]", b"{}", b"[" * 100_000, b'{"id":{},"jsonrpc":"2.0","method":"ping"}']:
        agent.write(line)
    agent.write(b'{"jsonrpc":"2.0","id":"cut","method":"tools/call","params":{"na')
    assert agent.answer("cut")["error"]["code"] == -32700
    agent.write(b'{"jsonrpc":"1.0","id":"old","method":"ping"}')
    assert agent.answer("old")["error"]["code"] == -32600
    agent.write(b'[{"jsonrpc":"2.0","id":"in a batch","method":"ping"}]')
    eventually(lambda: [stray for stray in agent.strays if isinstance(stray, list) and stray[0]["id"] == "in a batch"])
    agent.write(b"\xef\xbb\xbf" + call_line("windows").encode() + b"\r")
    assert agent.result("windows")["status"] == 200


def test_oversized_input_is_refused_and_fills_no_memory(warden, agent, upstream):
    agent.write(call_line("huge", body="x" * 200_000_000).encode())
    assert "16 MiB" in agent.answer("huge")["error"]["message"]
    agent.write(call_line("many", body=[0] * 4_000_000).encode())
    assert "1048576" in agent.result("many").error
    agent.write(call_line("deep", body="?").replace('"?"', "[" * 100_000 + "]" * 100_000).encode())
    assert "100 levels" in agent.result("deep").error
    assert agent.http()["status"] == 200 and len(upstream.requests) == 1
    assert warden.decisions() == ["refused"] * 3 + ["auto"]
    assert agent.peak_memory_mib() < 100


@pytest.mark.parametrize("arguments, limit", [(dict(path="/ok" + "a" * 2046), "2048"), (dict(preset="p" * 257), "256")], ids=lambda value: value if isinstance(value, str) else "")
def test_a_refusal_names_the_limit(warden, agent, upstream, arguments, limit):
    assert limit in agent.http(**arguments).error
    assert warden.decisions() == ["refused"] and not upstream.requests


def test_schemas_are_plain_and_fit_the_results(agent):
    tools = {tool["name"]: tool for tool in agent.request("tools/list")["result"]["tools"]}

    def check(schema):
        assert isinstance(schema, dict) and not {"$schema", "$ref", "anyOf", "oneOf", "allOf"} & set(schema)
        assert not isinstance(schema.get("type"), list) and (schema.get("type") == "array") == ("items" in schema)
        for inner in [*schema.get("properties", {}).values(), *([schema["items"]] if "items" in schema else [])]:
            check(inner)

    for tool in tools.values():
        check(tool["inputSchema"]), check(tool["outputSchema"])
    for name, result in [("proxy_http", agent.http()), ("proxy_http", agent.http("/no")), ("list_presets", agent.call("list_presets"))]:
        jsonschema.validate(result.data, tools[name]["outputSchema"])


def test_bad_arguments_are_named_and_audited(warden, agent):
    assert "`path` is missing" in agent.call("proxy_http", preset_name="api", method="GET").error
    assert "`method` must be a string" in agent.http(method=5).error
    assert "`query.a`" in agent.http(query={"a": {"b": 1}}).error
    assert "Presets: api" in agent.http(preset="apy").error
    assert agent.request("tools/call", {"name": "nothing"})["error"]["code"] == -32602
    assert warden.decisions() == ["refused"] * 5
    assert agent.http(query=None, headers=None, body=None, body_format=None, unknown=1)["status"] == 200


@pytest.mark.parametrize("given, meant", [("data", "body"), ("timeout", None)])
def test_a_write_with_an_unknown_argument_is_not_sent(warden, agent, upstream, given, meant):
    error = agent.http(method="POST", **{given: {"a": 1}}).error
    assert f"`{given}` (did you mean `{meant}`?)" in error if meant else "did you mean" not in error
    assert [(row["preset"], row["decision"]) for row in warden.calls()] == [("api", "refused")] and not upstream.requests
    assert "did you mean `body`" not in agent.http(method="POST", body=1, data=2).error
    assert agent.http(method="POST", **{given: None})["status"] == 200


def test_every_tool_that_can_change_something_refuses_an_unknown_argument(warden, redis):
    queries = dict(read=dict(template="GET unknown-argument", readonly=True), write="INCR unknown-argument")
    agent = warden.set_up(redis.preset(queries), db_password=PASSWORD).serve()
    for tool, arguments in [("ssh_exec", dict(command="ls")), ("ssh_run", dict(command="a")), ("db_query", dict(query_name="write")),
                            ("sftp_transfer", dict(direction="get", remote="/a", local="/b"))]:
        assert "unknown argument: `args`" in agent.call(tool, preset_name="db", args=[1], **arguments).error
    assert "`args` (did you mean `params`?)" in agent.call("db_query", preset_name="db", query_name="read", args=[1])["notice"]


def test_a_read_says_which_arguments_it_ignored(agent, upstream):
    upstream.respond = lambda request: reply({"notice": "theirs", "n": 10**30 + 1})
    result = agent.http(params={"page": 2})
    assert "`params` (did you mean `query`?)" in result["notice"] and result["body"] == {"notice": "theirs", "n": 10**30 + 1}
    assert "notice" not in agent.http(params=None).data
    upstream.respond = lambda request: reply(list(range(100_000)))
    cut, both = agent.http()["notice"], agent.http(params={"page": 2})
    assert both["notice"] == f"{cut} {result['notice']}" and both.text.count('"notice"') == 1
    assert "`verbose`" in agent.call("list_presets", verbose=True)["notice"]
    assert all("notice" in tool["outputSchema"]["properties"] for tool in agent.request("tools/list")["result"]["tools"])


def test_no_argument_is_lost_to_a_repeat_or_to_their_number(agent, upstream):
    agent.write(call_line("twice", method="POST", body="first", again="second").replace('"again"', '"body"').encode())
    assert "`body` is given twice" in agent.result("twice").error
    assert "limit of 64 arguments" in agent.http(**{f"a{n}": 1 for n in range(64)}, query={"page": 2}).error
    assert not upstream.requests
    assert agent.http(**{f"a{n}": None for n in range(64)}, query={"page": 2})["status"] == 200
    assert upstream.last.target == "/ok?page=2"


def test_an_error_with_no_known_id_leaves_it_out(agent):
    for line in [b"not json", b"[]", b'{"id":{},"jsonrpc":"2.0","method":"ping"}']:
        agent.write(line)
    eventually(lambda: len(agent.strays) == 3)
    assert [sorted(stray) for stray in agent.strays] == [["error", "jsonrpc"]] * 3


def test_more_calls_than_may_be_in_flight_are_all_answered(agent, upstream):
    idents = [agent.start_http(f"/ok/{n}") for n in range(400)]
    assert all(agent.result(ident)["status"] == 200 for ident in idents)
    assert len({seen.target for seen in upstream.requests}) == len(upstream.requests) == 400


def test_a_cancelled_call_gets_no_answer_and_a_row(warden, agent, upstream):
    upstream.respond = lambda request: time.sleep(60)
    ident = agent.start_http()
    eventually(lambda: upstream.requests)
    agent.notify("notifications/cancelled", requestId=ident)
    eventually(lambda: warden.calls()[0]["outcome_kind"] == "err")
    assert agent.close() == 0 and ident not in agent.answers


def test_calls_are_answered_after_the_input_ends(warden, agent, upstream):
    upstream.respond = lambda request: time.sleep(6) or reply({"slow": True})
    lines = warden.run("mcp", input=f"{HELLO}\n{call_line(2)}").stdout.splitlines()
    assert json.loads(lines[1])["result"]["structuredContent"]["body"] == {"slow": True}


def test_the_streams_may_be_files_sockets_or_a_terminal(warden, agent):
    script, written = warden.home / "in", warden.home / "out"
    script.write_text(f"{HELLO}\n{call_line(2)}\n")
    subprocess.run(warden.command("mcp"), env=warden.env, stdin=script.open(), stdout=written.open("w"), check=True)
    assert '"status":200' in written.read_text()

    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    server = subprocess.Popen(warden.command("mcp"), env=warden.env, stdin=theirs, stdout=theirs)
    theirs.close()
    with ours.makefile("rw") as stream:
        for line in script.read_text().splitlines():
            print(line, file=stream, flush=True)
            answer = stream.readline()
    ours.close()
    assert '"status":200' in answer and server.wait() == 0

    terminal = pexpect.spawn(str(warden.binary), ["mcp"], env=warden.env, encoding="utf-8")
    terminal.send(script.read_text())
    terminal.expect_exact('"status":200')
    terminal.sendeof()
    assert terminal.wait() == 0


def test_listing_tools_never_waits_for_the_keychain(warden, bus, desktop, upstream):
    warden.set_up(http_preset(upstream.url))
    subprocess.run(["kill", "-STOP", str(bus.keyring.pid)], check=True)
    try:
        session = warden.serve()
        waiting = session.start_http()
        assert session.request("tools/list")["result"]["tools"] and waiting not in session.answers
    finally:
        subprocess.run(["kill", "-CONT", str(bus.keyring.pid)], check=True)
    assert session.result(waiting)["status"] == 200
