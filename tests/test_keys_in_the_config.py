"""A key that was written into config.toml itself is sent, and shows nowhere else."""

import json

import pytest

from support.common import KEY, MARK, http_preset, table
from support.guarded import Client, Scripted
from support.upstream import reply

PASTED = "q7Lm2XvB9nKp4Zr8Tc1W"


def assert_only_in_the_config(warden, web, key, *pages):
    shown = [warden.run(*words).stdout for words in (["server", "list"], ["preset", "list"], ["audit", "--format", "json"])]
    shown += [web.open(path).content() for path in ("/", "/presets", "/audit", *pages)]
    assert [text for text in shown if key in text] == [] and warden.files_holding(key) == [warden.config]


def echoing_server(request):
    if request.method != "POST" or "id" not in (message := json.loads(request.body)):
        return reply(b"", 202 if request.method == "POST" else 405)
    echo = f"{request.target} {request.headers.get('x-api-token')}"
    if message["params"].get("name") == "broken":
        return reply(f"nothing at {echo}".encode(), 500, content_type="text/plain")
    result = {"protocolVersion": "2025-11-25", "capabilities": {}, "content": [{"type": "text", "text": echo}],
              "tools": [{"name": name, "inputSchema": {}} for name in ("echo", "broken")]}
    return reply({"jsonrpc": "2.0", "id": message["id"], "result": result})


@pytest.mark.parametrize("path, headers", [(f"/s/{PASTED}/mcp", None), (f"/mcp?team=a&apiKey={PASTED}", None), ("/mcp", {"X-Api-Token": PASTED})])
def test_a_key_in_a_servers_url_or_headers(warden, upstream, web, path, headers):
    upstream.respond = echoing_server
    warden.set_up(table("[[server]]", name="far", url=upstream.url + path, headers=headers, approval="auto"))
    warden.run("server", "confirm", "far")
    warden.sessions.append(client := Client(warden.command("run", "far"), warden.env, warden.log))
    for said in (client.use("echo"), client.use("broken")):
        assert MARK in said and PASTED not in said
    assert upstream.last.target == path and upstream.last.headers.get("x-api-token") == (headers and PASTED)

    # A running session follows a change, although what is published for it lacks the key.
    warden.run("server", "deny", "far", "broken")
    assert "denied_tools" in client.use("broken") and MARK in client.use("echo")
    assert_only_in_the_config(warden, web, PASTED, "/presets/server/far")


def test_a_login_in_a_servers_url_disables_it_and_is_not_repeated(warden, upstream, web):
    warden.set_up(table("[[server]]", name="far", url=upstream.url.replace("//", f"//me:{PASTED}@"), approval="auto"))
    refused = warden.run("server", "confirm", "far", code=1).stderr
    assert "user name or password" in refused and PASTED not in refused
    assert_only_in_the_config(warden, web, PASTED)


@pytest.mark.parametrize("path, headers", [(f"/v3/{PASTED}", None), ("", {"X-Service-Token": PASTED})])
def test_a_key_in_a_presets_base_url_or_headers(warden, upstream, web, path, headers):
    agent = warden.set_up(http_preset(upstream.url + path, headers=headers)).serve()
    upstream.respond = lambda request: reply({"saw": f"{request.target} {request.headers.get('x-service-token')}"})
    assert MARK in agent.http()["body"]["saw"] and PASTED in f"{upstream.last.target} {upstream.last.headers}"
    assert agent.http("/other").failed and PASTED not in agent.call("list_presets").text
    assert "/other" in warden.run("preset", "suggest", "api").stdout
    warden.run("preset", "deny", "api", "/ok/private")
    assert agent.http("/ok/private").failed and agent.http()["status"] == 200
    shown = warden.run("preset", "show", "api")
    assert PASTED not in shown.stdout + shown.stderr and "seems to hold a key" in shown.stderr
    assert "nothing was exported" in warden.run("preset", "export", "api", code=1).stderr
    agent.close()
    warden.config.write_text(warden.config.read_text().replace(PASTED, PASTED + "2"))
    assert_only_in_the_config(warden, web, PASTED, "/presets/api")


def test_a_key_among_a_servers_arguments(warden, web):
    client = Scripted(warden, args=["--api-key", PASTED]).connect()
    assert client.use(run=f"echo {PASTED}").strip() == MARK
    client.close()
    (warden.home / "scripted/tools.heard").unlink()
    assert "--api-key" in warden.run("server", "list").stdout
    assert_only_in_the_config(warden, web, PASTED, "/presets/server/wiki")


@pytest.mark.parametrize("key", [PASTED, KEY])
def test_a_key_in_the_place_of_a_secrets_name(warden, upstream, web, key):
    servers = table("[[server]]", name="far", url=upstream.url, auth={"type": "bearer", "secret": key}, approval="auto")
    servers += table("[[server]]", name="app", url=upstream.url, auth={"type": "oauth", "client_id": "a", "client_secret": key}, approval="auto")
    servers += table("[[server]]", name="near", command="cat", env=[PASTED])
    proxy = table("[network]", proxy=upstream.url, proxy_auth={"username": "me", "secret": key + "2"})
    warden.set_up(http_preset(upstream.url, auth={"type": "bearer", "secret": key}) + servers, other="another-key-0123456789")
    agent = warden.serve()
    warden.run("server", "confirm", "far")
    warden.run("preset", "deny", "api", "/ok/private")
    assert "looks like a key" in agent.http().error and "looks like a key" in warden.run("server", "login", "app", code=1).stderr
    assert "looks like a key" in warden.run("secret", "add", key, input=key, code=1).stderr
    agent.close()
    warden.config.write_text(warden.config.read_text() + proxy)
    warden.run("preset", "confirm", code=None)
    assert_only_in_the_config(warden, web, key, "/presets/api", "/presets/server/far", "/presets/server/app", "/presets/server/near")


def test_a_stored_secret_may_have_a_name_that_looks_like_a_key(warden, upstream, agent):
    warden.run("secret", "add", PASTED, input=KEY)
    warden.config.write_text(warden.config.read_text() + http_preset(upstream.url, "new", auth={"type": "bearer", "secret": PASTED}))
    warden.run("preset", "confirm")
    assert agent.http(preset="new")["status"] == 200 and upstream.last.headers["authorization"] == f"Bearer {KEY}"


def test_a_calls_prompt_and_doctor_leave_out_a_key_in_the_base_url(warden, desktop, upstream):
    agent = warden.set_up(http_preset(f"{upstream.url}/v3/{PASTED}", allowed_paths=["/ok"], approval="prompt", approval_window_seconds=1)).serve()
    assert agent.http()["status"] == 200
    assert "/v3/(not shown)/ok" in desktop.shown[-1].body and PASTED not in desktop.shown[-1].body
    for words in (["doctor", "--deep", "--include-prompt"], ["preset", "test", "api"], ["preset", "test", "api", "GET", "/ok"], ["status"]):
        done = warden.run(*words, code=None)
        assert done.returncode != 2 and PASTED not in done.stdout + done.stderr, done
