"""What a newcomer does, with the official clients."""

import json

import pytest

from support.clients import OFFICIAL
from support.common import KEY, MARK, http_preset
from support.upstream import reply


@pytest.mark.parametrize("client", OFFICIAL)
@pytest.mark.parametrize("has_desktop", [True, False], ids=["keychain", "headless"])
def test_an_official_client_makes_an_https_call(warden, https, request, client, has_desktop):
    if has_desktop:
        request.getfixturevalue("desktop")
    assert ("the system keychain" in warden.run("init").stderr) == has_desktop
    warden.run("secret", "add", "key", input=KEY + "\n")
    warden.run("preset", "add", "api", "--type", "http", "--base-url", https.url, "--ca-file", https.ca_file, "--auth-bearer", "key",
               "--allowed-methods", "GET", "--allowed-paths", "/items/[0-9]{1,5}", "--approval", "auto", "--confirm-auto")
    https.respond = lambda seen: reply({"id": 7, "echo": seen.headers["authorization"]})

    calls = [("proxy_http", {"preset_name": "api", "method": "GET", "path": path}) for path in ("/items/7", "/admin")]
    tools, (allowed, refused, listed) = OFFICIAL[client](warden.command("mcp"), warden.env, [*calls, ("list_presets", {})])

    assert {"list_presets", "proxy_http"} <= set(tools)
    assert allowed["structuredContent"]["body"] == {"id": 7, "echo": f"Bearer {MARK}"} and not allowed["isError"]
    assert refused["isError"] and "/items/[0-9]{1,5}" in refused["content"][0]["text"]
    assert listed["structuredContent"]["presets"][0]["allowed_paths"] == ["/items/[0-9]{1,5}"]
    assert [(seen.target, seen.headers["authorization"]) for seen in https.requests] == [("/items/7", f"Bearer {KEY}")]
    rows = warden.calls()
    assert [(row["summary"], row["decision"]) for row in rows] == [(f"GET {https.url}/items/7", "auto"), (f"GET {https.url}/admin", "refused")]
    assert rows[0]["client"] != "unknown"
    assert warden.files_holding(KEY) == []


def test_demo_shows_the_story_and_leaves_nothing(warden):
    scratch = warden.home / "tmp"
    scratch.mkdir()
    shown = warden.run("demo", env={"TMPDIR": str(scratch)}).stdout
    for part in ("with the real key", "upstream gets: nothing", f"Bearer {MARK}", " auto ", " refused ",
                 'with the real key\n   curl gets:     {"id":7'):
        assert part in shown
    assert list(warden.home.rglob("*")) == [scratch]


def test_call_goes_through_the_pair(warden, agent, upstream):
    upstream.answer(b'{"n": 123456789012345678901234567890}')
    get = ["call", "proxy_http", "preset_name=api", "method=post"]
    printed = warden.run(*get, "path=/ok", 'query={"a": 1}', 'body={"b": [true]}').stdout
    assert json.loads(printed)["body"] == {"n": 123456789012345678901234567890}
    assert (upstream.last.target, upstream.last.body) == ("/ok?a=1", b'{"b":[true]}')
    assert "allowed_paths" in warden.run(*get, "path=/no", code=1).stderr
    assert "no such tool" in warden.run("call", "nothing", code=1).stderr
    assert warden.calls()[0]["client"].startswith("mcp-warden call")


def test_a_server_started_before_init_works_once_the_secret_is_there(warden, upstream):
    warden.dir.mkdir(parents=True)
    warden.config.write_text(http_preset(upstream.url))
    agent = warden.serve()
    assert "mcp-warden init" in agent.http().error
    warden.run("preset", "confirm")
    assert "mcp-warden secret add key" in agent.http().error
    warden.run("secret", "add", "key", input=KEY)
    assert agent.http()["status"] == 200
