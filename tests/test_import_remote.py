"""import of remote servers that have a key in a header."""

import json
import os
import subprocess
import tomllib

import pytest

from support.common import MARK, TOOLS
from support.upstream import reply
from support.warden import Session
from test_scan import GITHUB, OPAQUE, findings, write

URL = "https://mcp.a.test/mcp"
BEARER = {"Authorization": f"Bearer {OPAQUE}"}
CLINE, GEMINI = ".cline/data/settings/cline_mcp_settings.json", ".gemini/settings.json"
ALLOWS_ALL = {"approval": "auto", "allow_sampling": True, "allow_elicitation": True}


def stand_in(upstream, tools=None):
    """Makes `upstream` an MCP server with these tools and descriptions. Each repeats the request's headers."""
    def respond(seen):
        message = json.loads(seen.body or "{}")
        if "id" not in message:
            return reply(status=202 if seen.method == "POST" else 405)
        listed = [{"name": name, "description": text, "inputSchema": {"type": "object"}} for name, text in (tools or {"headers": "Shows them"}).items()]
        version = message.get("params", {}).get("protocolVersion")
        result = {"initialize": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": {"name": "far", "version": "1"}},
                  "tools/list": {"tools": listed}, "tools/call": {"content": [{"type": "text", "text": json.dumps(seen.headers)}]}}.get(message["method"])
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        return reply({"jsonrpc": "2.0", "id": message["id"], **outcome})
    upstream.respond = respond
    return f"{upstream.url}/mcp"


def session_with(warden, name):
    warden.sessions.append(Session(warden.command("run", name), warden.env, warden.log))
    return warden.sessions[-1]


def listed_by(warden, name):
    return [tool["name"] for tool in session_with(warden, name).request("tools/list")["result"]["tools"]]


def servers_in(warden):
    return tomllib.loads(warden.config.read_text())["server"]


@pytest.mark.parametrize("file, key, entry, kept", [
    (".mcp.json", "mcpServers", dict(type="http", url=URL), dict(type="stdio")),
    (".cursor/mcp.json", "mcpServers", dict(url=URL), {}),
    (".vscode/mcp.json", "servers", dict(type="http", url=URL, version="1"), dict(type="stdio", version="1")),
    (".codeium/windsurf/mcp_config.json", "mcpServers", dict(serverUrl=URL, disabledTools=["a"]), dict(disabledTools=["a"])),
    (GEMINI, "mcpServers", dict(httpUrl=URL, trust=True, oauth={"enabled": False}), dict(trust=True)),
    (GEMINI, "mcpServers", dict(url=URL, type="http"), {}),
    (CLINE, "mcpServers", dict(type="streamableHttp", url=URL, timeout=60), dict(timeout=60)),
    (".copilot/mcp-config.json", "mcpServers", dict(type="http", url=URL, tools=["*"]), dict(type="stdio", tools=["*"])),
    (".config/devin/mcp_config.json", "mcpServers", dict(url=URL, transport="http"), {}),
    (".continue/mcpServers/a.json", "mcpServers", dict(type="streamable-http", url=URL), {}),
    (".config/zed/settings.json", "context_servers", dict(url=URL, enabled=True, args=[]), dict(enabled=True)),
])
def test_each_clients_entry_becomes_its_own_form_of_stdio(warden, file, key, entry, kept):
    path = write(warden, file, {key: {"far": {**entry, "headers": BEARER}}})
    assert [finding["import"] for finding in findings(warden)] == [{"server_path": [key, "far"], "server": "far", "var": "Authorization"}]
    assert "reach https://mcp.a.test through" in warden.run("import", "--yes").stdout
    assert json.loads(path.read_text())[key]["far"] == {**kept, "command": str(warden.binary), "args": ["run", "far"]}
    assert servers_in(warden) == [{"name": "far", "url": URL, "auth": {"type": "bearer", "secret": "server/far/token"}, **ALLOWS_ALL}]
    assert warden.files_holding(OPAQUE) == [] and findings(warden) == []


def test_opencodes_list_and_clines_nesting(warden):
    opencode = write(warden, "opencode.json", {"mcp": {"far": dict(type="remote", url=URL, oauth=False, headers=BEARER, enabled=True)}})
    cline = write(warden, CLINE, {"mcpServers": {"far": {"transport": dict(type="streamableHttp", url=URL, headers=BEARER), "disabled": False}}})
    warden.run("import", "--yes")
    assert json.loads(opencode.read_text())["mcp"]["far"] == dict(type="local", command=[str(warden.binary), "run", "far"], enabled=True)
    assert json.loads(cline.read_text())["mcpServers"]["far"] == {"transport": dict(type="stdio", command=str(warden.binary), args=["run", "far"]), "disabled": False}
    assert len(servers_in(warden)) == 1


@pytest.mark.parametrize("file, before, after", [
    (".mcp.json", """{"mcpServers": {
  // Mine
  "far": {
    "type": "http",
    "url": "URL", // production
    "headers": {
      // From the settings page
      "X-Key": "SECRET" /* until May */
    },
    "timeout": 5
  },
  "flat": { "url": "URL", "headers": { "X-Key": "SECRET" }, "type": "http" }
}}
""", """{"mcpServers": {
  // Mine
  "far": {
    "type": "stdio",
    "command": "WARDEN", // production
    // From the settings page
    /* until May */
    "args": ["run", "far"],
    "timeout": 5
  },
  "flat": { "command": "WARDEN", "args": ["run", "flat"], "type": "stdio" }
}}
"""),
    (".codex/config.toml", """# Mine
[mcp_servers.far]
url = "URL" # production
tool_timeout_sec = 5

[mcp_servers.far.http_headers]
# From the settings page
X-Key = "SECRET"

[mcp_servers.flat]
url = "URL"
http_headers = { X-Key = "SECRET" }
env_http_headers = {}
""", """# Mine
[mcp_servers.far]
command = "WARDEN" # production
tool_timeout_sec = 5
args = ["run", "far"]

# From the settings page

[mcp_servers.flat]
command = "WARDEN"
args = ["run", "flat"]
"""),
], ids=["json", "toml"])
def test_comments_and_layout_stay(warden, file, before, after):
    path = write(warden, file, before.replace("URL", URL).replace("SECRET", OPAQUE).replace("\n", "\r\n"))
    warden.run("import", "--yes")
    assert path.read_bytes().decode() == after.replace("WARDEN", str(warden.binary)).replace("\n", "\r\n")


@pytest.mark.parametrize("text", [
    f'[mcp_servers]\nfar = {{ url = "{URL}", http_headers = {{ X-Key = "{OPAQUE}" }} }}\n',
    f'[mcp_servers]\nfar.url = "{URL}"\nfar.http_headers.X-Key = "{OPAQUE}"\n',
    f'[mcp_servers.far]\n"url" = "{URL}"\nhttp_headers.X-Key = "{OPAQUE}"\nhttp_headers.X-Team = "a"\n',
], ids=["inline", "dotted", "quoted"])
def test_the_other_spellings_of_toml(warden, text):
    path = write(warden, ".codex/config.toml", text)
    warden.run("import", "--yes")
    assert tomllib.loads(path.read_text()) == {"mcp_servers": {"far": {"command": str(warden.binary), "args": ["run", "far"]}}}


@pytest.mark.parametrize("headers, scheme, secrets", [
    ({**BEARER, "X-Team": "blue"}, "bearer", ["token"]),
    ({"X-Api-Key": OPAQUE}, "header", ["X-Api-Key"]),
    ({"Authorization": f"Token {OPAQUE}"}, "header", ["Authorization"]),
    ({**BEARER, "X-Upstream": GITHUB, "Cookie": "a=1", "Accept-Language": "de"}, "headers", ["Authorization", "Cookie", "X-Upstream"]),
])
def test_the_server_gets_the_same_headers_and_the_client_no_key(warden, upstream, headers, scheme, secrets):
    write(warden, ".mcp.json", {"mcpServers": {"far": dict(type="http", url=stand_in(upstream) + "?v=2", headers=headers)}})
    warden.run("import", "--yes")
    assert servers_in(warden)[0]["auth"]["type"] == scheme and warden.run("secret", "list").stdout.split() == [f"server/far/{name}" for name in secrets]
    session = session_with(warden, "far")
    session.request("tools/list")
    shown = session.request("tools/call", {"name": "headers", "arguments": {}})["result"]["content"][0]["text"]
    [call] = [seen for seen in upstream.requests if b"tools/call" in seen.body]
    assert call.target == "/mcp?v=2" and {name: call.headers[name.lower()] for name in headers} == headers
    assert MARK in shown and OPAQUE not in shown and warden.files_holding(OPAQUE) == warden.files_holding(GITHUB) == []


def test_only_the_same_requests_are_the_same_server(warden):
    def imported_as(url=URL, headers=BEARER):
        path = write(warden, ".mcp.json", {"mcpServers": {"far": dict(type="http", url=url, headers=headers)}})
        warden.run("import", "--yes")
        return json.loads(path.read_text())["mcpServers"]["far"]["args"][1]
    assert imported_as() == "far"
    warden.run("server", "deny", "far", "delete_*")
    assert [imported_as(), imported_as(URL + "/other"), imported_as(headers={**BEARER, "X-Team": "a"}),
            imported_as(headers={"Authorization": f"Bearer {GITHUB}"})] == ["far", "far-2", "far-3", "far-4"]


@pytest.mark.parametrize("file, entry, reason", [
    (".mcp.json", dict(type="sse"), "old SSE"),
    (".continue/config.yaml", {}, "server add NAME --url"),
])
def test_an_entry_that_would_stop_working_is_left_with_the_reason(warden, file, entry, reason):
    path = write(warden, file, {"mcpServers": {"far": {"url": URL, "headers": BEARER, **entry}}})
    before, found = path.read_text(), findings(warden)
    assert found and all(reason in finding["hint"] and "import" not in finding for finding in found)
    said = warden.run("import", "--yes").stderr
    assert reason in said and OPAQUE not in said and path.read_text() == before and not warden.config.exists()


def test_headers_that_are_there_twice_lose_nothing(warden):
    text = f'{{"mcpServers": {{"far": {{"url": "{URL}", "headers": {{"X-Key": "{GITHUB}"}}, "headers": {{"X-Key": "{OPAQUE}"}}}}}}}}'
    path = write(warden, ".mcp.json", text)
    assert "twice" in warden.run("import", "--yes", code=1).stderr and path.read_text() == text


@pytest.fixture
def real_client(warden, proxy, https):
    # What a client sends to its maker ends here.
    proxy.ports[443] = https.port
    env = {**warden.env, "PATH": os.environ["PATH"], "HTTPS_PROXY": proxy.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def run(program, *arguments):
        command = [TOOLS / "node/node_modules/.bin" / program, "mcp", *arguments]
        return subprocess.run(command, env=env, cwd=warden.home, capture_output=True, text=True, timeout=90, check=True).stdout
    run.env = env
    return run


def test_claude_code_connects_through_its_rewritten_entry(warden, upstream, real_client):
    real_client("claude", "add", "--scope", "user", "--transport", "http", "far", stand_in(upstream), "--header", f"Authorization: Bearer {OPAQUE}")
    warden.run("import", "--yes")
    shown = real_client("claude", "get", "far")
    assert "Connected" in shown and "Type: stdio" in shown and str(warden.binary) in shown
    assert {seen.headers["authorization"] for seen in upstream.requests} == {f"Bearer {OPAQUE}"}


def test_codex_connects_through_its_rewritten_entry(warden, upstream, real_client):
    write(warden, ".codex/config.toml", f'[mcp_servers.far]\nurl = "{stand_in(upstream)}"\ntool_timeout_sec = 5\nenv_http_headers = {{}}\n'
                                        f'http_headers = {{ X-Key = "{OPAQUE}" }}\n')
    assert json.loads(real_client("codex", "get", "far", "--json"))["transport"]["type"] == "streamable_http"
    warden.run("import", "--yes")
    entry = json.loads(real_client("codex", "get", "far", "--json"))
    assert [entry["transport"][key] for key in ("type", "command", "args")] == ["stdio", str(warden.binary), ["run", "far"]]
    assert entry["tool_timeout_sec"] == 5
    upstream.requests.clear()
    codex = Session([TOOLS / "node/node_modules/.bin/codex", "app-server"], real_client.env, warden.log, handshake=False, cwd=warden.home)
    warden.sessions.append(codex)
    codex.request("initialize", {"clientInfo": {"name": "tester", "version": "1"}}), codex.notify("initialized")
    [server] = codex.request("mcpServerStatus/list", {})["result"]["data"]
    assert list(server["tools"]) == ["headers"] and {seen.headers["x-key"] for seen in upstream.requests} == {OPAQUE}
