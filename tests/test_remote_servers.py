"""Remote MCP servers through `run`, and signing in to them with `server login`."""

import base64
import json
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from starlette.responses import JSONResponse, Response

from support.clients import OFFICIAL
from support.common import KEY, MARK, TOOLS, children, eventually, free_port, table
from support.remote_server import Events, RemoteServer, SignIn, directly, visit
from support.upstream import reply
from support.warden import Session
from support.write_faults import unwritable_store

OAUTH = {"type": "oauth"}
BEARER = {"type": "bearer", "secret": "key"}
ABOUT_SERVER = "/.well-known/oauth-protected-resource/mcp"
ABOUT_ISSUER = "/.well-known/oauth-authorization-server"
WITHOUT_HANDSHAKE = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
LOGIN = "mcp-warden server login notes"


@pytest.fixture
def start(warden):
    with ExitStack() as servers:
        yield lambda *arguments, **options: servers.enter_context(closing(RemoteServer(*arguments, **options)))
        warden.close()


@pytest.fixture
def remote(start):
    return start()


def configure(warden, url, auth=OAUTH, before="", secrets={}, **keys):
    warden.set_up(before + table("[[server]]", name="notes", url=url, auth=auth, approval="auto", **keys), **secrets)
    warden.run("server", "confirm", "notes")


def sign_in(warden, *arguments, **browser):
    login = SignIn(warden, *arguments)
    return login.end(login.agree(**browser) + "\n")


def connect(warden, **options):
    warden.sessions.append(Session(warden.command("run", "notes"), warden.env, warden.log, **options))
    return warden.sessions[-1]


def signed_in(warden, remote):
    configure(warden, remote.url)
    sign_in(warden)
    return connect(warden)


def with_key(warden, remote):
    remote.issuer.accept(KEY, remote.url)
    configure(warden, remote.url, BEARER)
    return connect(warden)


def text_of(agent, ident, fails=False):
    result = agent.answer(ident)["result"]
    assert result.get("isError", False) == fails, result
    return result["content"][0]["text"]


def call(agent, tool, /, fails=False, **arguments):
    return text_of(agent, agent.start(tool, **arguments), fails)


def greeting_error(warden):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "tester", "version": "1"}}
    return connect(warden, handshake=False).request("initialize", hello)["error"]["message"]


def heard(agent, method):
    return [message["params"] for message in agent.notifications if message["method"] == f"notifications/{method}"]


def form_of(request):
    return {name: value for name, [value] in parse_qs(request.body.decode()).items()}


def change_metadata(remote, path, served_at=None, **changes):
    remote.canned[served_at or path] = JSONResponse({**visit(remote.origin + path).json(), **changes})


def gist(results):
    """The clients differ in the defaults that they fill in."""
    return [([part.get("text") for part in r["content"]], r.get("structuredContent"), bool(r.get("isError"))) for r in results]


@pytest.mark.parametrize("json_response", [False, True], ids=["events", "json"])
def test_official_clients_get_what_the_server_answers_directly(warden, start, json_response):
    remote = start(json_response=json_response)
    configure(warden, remote.url)
    sign_in(warden)
    calls = [("add", {"a": 2, "b": 3}), ("fail", {}), ("count", {}), ("locate", {"region": "Zürich"})]
    tools, results = directly(remote.url, calls, remote.issuer.issued[0])
    assert [result["isError"] for result in results] == [False, True, False, False]
    for name, client in OFFICIAL.items():
        remote.requests.clear()
        listed, answered = client(warden.command("run", "notes"), warden.env, calls)
        assert (listed, gist(answered)) == (tools, gist(results)), name
        last = remote.got("POST")[-1]
        if name == "python":
            assert answered == results
            assert (last.headers["mcp-protocol-version"], last.headers["mcp-name"]) == ("2026-07-28", "locate")
            assert last.headers["mcp-param-region"] == f"=?base64?{base64.b64encode('Zürich'.encode()).decode()}?="
        else:
            assert last.headers["mcp-protocol-version"] == "2025-11-25"
            assert ("json" if json_response else "event-stream") in last.content_type
    assert [row["decision"] for row in warden.calls() if "locate" in row["summary"]] == ["auto"] * len(OFFICIAL)


def test_the_real_server_everything_answers_as_it_does_directly(warden):
    port, script = free_port(), TOOLS / "node/node_modules/@modelcontextprotocol/server-everything/dist/index.js"
    url = f"http://127.0.0.1:{port}/mcp"
    calls = [("echo", {"message": "héllo"}), ("get-sum", {"a": 2, "b": 3}), ("get-structured-content", {"location": "Chicago"}),
             ("trigger-long-running-operation", {"duration": 0.2, "steps": 2})]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0
    with subprocess.Popen([shutil.which("node"), script, "streamableHttp"], env={"PORT": str(port)}, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(is_listening)
            configure(warden, url, auth=None)
            tools, results = directly(url, calls)
            assert not any(result["isError"] for result in results)
            for name, client in OFFICIAL.items():
                listed, answered = client(warden.command("run", "notes"), warden.env, calls)
                assert (listed, gist(answered)) == (tools, gist(results)), name
            agent = connect(warden)
            call(agent, "toggle-simulated-logging")
            eventually(lambda: heard(agent, "message"))
        finally:
            server.kill()


def test_a_login_ends_at_the_loopback_callback(warden, remote):
    warden.run("init")
    warden.run("server", "add", "notes", "--url", remote.url, "--oauth", "--approval", "auto")
    assert LOGIN in greeting_error(warden)
    login = SignIn(warden, "--no-browser")
    asked = parse_qs(urlsplit(login.link).query)
    assert (asked["resource"], asked["scope"], asked["code_challenge_method"]) == ([remote.url], ["notes"], ["S256"])

    stranger = visit(asked["redirect_uri"][0] + "?state=other&error=<script>")
    assert stranger.status_code == 400 and "script" not in stranger.text
    page = visit(login.agree())
    assert page.status_code == 200 and page.headers["content-type"].startswith("text/plain")
    # Its input is still open, as a terminal would be.
    assert login.process.wait(30) == 0 and "Signed in" in login.end()
    assert form_of(remote.got("POST", "/token")[0])["resource"] == remote.url
    assert call(connect(warden), "add", a=1, b=2) == "3"


def test_a_login_ends_with_a_pasted_address_after_wrong_ones(warden, remote):
    configure(warden, remote.url)
    login = SignIn(warden)
    address = login.agree()
    errors = login.end("\n".join(["a code", login.link, address.replace("state=", "state=x"), "", f" {address} \n"]))
    assert errors.count("That is not the answer") == 3
    assert call(connect(warden), "add", a=1, b=2) == "3"
    assert [token for token in remote.issuer.issued if token in errors] == []


def test_the_link_is_opened_on_a_desktop_unless_that_is_declined(warden, remote):
    configure(warden, remote.url)
    opener, opened = warden.home / "xdg-open", warden.home / "opened"
    opener.write_text(f'#!/bin/sh\necho "$1" >> {opened}\n')
    opener.chmod(0o755)
    warden.env["PATH"] = str(warden.home)
    sign_in(warden)
    warden.env["WAYLAND_DISPLAY"] = "none"
    sign_in(warden, "--no-browser")
    login = SignIn(warden)
    login.end(login.agree())
    assert eventually(lambda: opened.exists() and opened.read_text().split()) == [login.link]


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_a_registered_client_signs_in_and_refreshes_with_its_secret(warden, remote, method):
    port = free_port()
    remote.issuer.add_client("our app", KEY, method, port)
    change_metadata(remote, ABOUT_ISSUER, token_endpoint_auth_methods_supported=[method], registration_endpoint=None)
    configure(warden, remote.url, {**OAUTH, "client_id": "our app", "client_secret": "key", "scopes": ["notes"]})
    sign_in(warden, "--port", port)
    remote.issuer.access.clear()
    assert call(connect(warden), "every_token") == " ".join([MARK] * 5)
    assert remote.issuer.refreshes == 1 and warden.files_holding(KEY) == []


def test_server_add_asks_for_a_clients_secret(warden, remote):
    port = free_port()
    remote.issuer.add_client("app", KEY, "client_secret_basic", port)
    warden.run("init")
    warden.run("server", "add", "notes", "--url", remote.url, "--oauth", "--approval", "auto", "--client-id", "app", "--client-secret",
               "--issuer", remote.origin, "--scope", "notes", input=KEY + "\n")
    sign_in(warden, "--port", port)
    assert call(connect(warden), "add", a=1, b=2) == "3" and warden.files_holding(KEY) == []


def test_a_clients_secret_goes_only_to_a_server_that_the_owner_confirmed(warden, desktop, remote):
    warden.run("init")
    warden.run("secret", "add", "other_key", input=KEY)
    auth = {**OAUTH, "client_id": "app", "client_secret": "other_key"}
    warden.config.write_text(table("[[server]]", name="notes", url=remote.url, auth=auth, approval="auto"))
    desktop.presses = "Deny"
    warden.run("server", "login", "notes", code=1)
    assert remote.requests == [] and "other_key" in desktop.shown[-1].body and remote.url in desktop.shown[-1].body


def test_a_login_is_on_record_and_only_a_confined_vault_has_the_clients_secret(warden, remote):
    port = free_port()
    remote.issuer.add_client("app", KEY, "client_secret_basic", port)
    configure(warden, remote.url, {**OAUTH, "client_id": "app", "client_secret": "key"})
    login = SignIn(warden, "--port", port)
    [row] = warden.calls()
    assert (row["preset"], row["summary"], row["decision"]) == ("server/notes", "sign in", "auto")
    [vault] = children(login.process.pid)
    assert "Seccomp:\t2" in Path(f"/proc/{vault}/status").read_text()
    login.end(login.agree())
    assert [row["outcome_kind"] for row in warden.calls()] == ["ok"]

    remote.requests.clear()
    warden.run("lock")
    warden.run("server", "login", "notes", code=1)
    assert warden.decisions() == ["auto", "refused"] and remote.requests == []


def test_a_login_that_waits_gets_no_token_once_the_server_is_denied(warden, remote):
    configure(warden, remote.url)
    login = SignIn(warden)
    warden.run("server", "approval", "notes", "deny")
    assert "server confirm notes" in login.end(login.agree(), code=1) and remote.got("POST", "/token") == []


def test_logout_revokes_the_tokens_and_deletes_them_even_where_it_cannot(warden, remote):
    port = free_port()
    remote.issuer.add_client("app", KEY, "client_secret_post", port)
    change_metadata(remote, ABOUT_ISSUER, token_endpoint_auth_methods_supported=["client_secret_post"])
    configure(warden, remote.url, {**OAUTH, "client_id": "app", "client_secret": "key"})
    sign_in(warden, "--port", port)
    assert "Revoked" in warden.run("server", "logout", "notes").stderr
    assert (remote.issuer.access, remote.issuer.refresh) == ({}, {}) and warden.calls()[-1]["summary"] == "revoke the login"

    sign_in(warden, "--port", port)
    token = remote.issuer.issued[-1]
    remote.canned["/revoke"] = JSONResponse({"error": "invalid_request", "error_description": f"not {token}"}, 400)
    said = warden.run("server", "logout", "notes").stderr
    assert "not revoked" in said and "invalid_request" in said and token not in said

    sign_in(warden, "--port", port)
    warden.run("lock")
    remote.requests.clear()
    assert "not revoked" in warden.run("server", "logout", "notes").stderr and remote.requests == []
    assert "oauth" not in warden.run("secret", "list").stdout


def test_removing_a_server_revokes_its_tokens(warden, remote):
    change_metadata(remote, ABOUT_ISSUER, token_endpoint_auth_methods_supported=["client_secret_post"])
    configure(warden, remote.url)
    sign_in(warden)
    assert "Revoked" in warden.run("server", "remove", "notes", "--yes").stderr
    assert (remote.issuer.access, remote.issuer.refresh) == ({}, {})


def test_an_issuer_like_entra_id_works_once_the_owner_names_it(warden, remote):
    issuer = f"{remote.origin}/organizations/v2.0"
    change_metadata(remote, ABOUT_ISSUER, "/organizations/v2.0/.well-known/openid-configuration",
                    issuer=remote.origin + "/{tenantid}/v2.0", code_challenge_methods_supported=None)
    change_metadata(remote, ABOUT_SERVER, authorization_servers=[issuer])
    configure(warden, remote.url)
    assert f'issuer = "{issuer}"' in warden.run("server", "login", "notes", code=1).stderr

    # The owner's choice holds, whomever the server names.
    change_metadata(remote, ABOUT_SERVER, authorization_servers=[f"{remote.origin}/other"])
    remote.issuer.url = None
    configure(warden, remote.url, {**OAUTH, "issuer": issuer})
    sign_in(warden)
    assert call(connect(warden), "add", a=1, b=2) == "3" and form_of(remote.got("POST", "/token")[0])["code_verifier"]


def test_a_named_issuer_that_lists_other_kinds_of_pkce_is_refused(warden, remote):
    change_metadata(remote, ABOUT_ISSUER, code_challenge_methods_supported=["plain"])
    configure(warden, remote.url, {**OAUTH, "issuer": remote.origin})
    assert "S256" in warden.run("server", "login", "notes", code=1).stderr


def test_an_issuer_that_refuses_the_resource_parameter_is_sent_none(warden, remote):
    configure(warden, remote.url, {**OAUTH, "resource": "", "scopes": ["notes"]})
    login = SignIn(warden)
    login.end(login.agree())
    remote.issuer.access.clear()
    greeting_error(warden)
    assert len(remote.got("POST", "/token")) >= 2 and "resource" not in login.link
    assert not any(b"resource" in request.body for request in remote.got("POST", "/token"))
    warden.config.write_text(table("[[server]]", name="notes", url=remote.url, auth={**OAUTH, "resource": ""}, approval="auto"))
    assert "only with `scopes`" in warden.run("server", "login", "notes", code=1).stderr


def test_an_issuers_error_does_not_show_the_clients_secret(warden, remote):
    port = free_port()
    remote.issuer.add_client("app", KEY, "client_secret_basic", port)
    remote.canned["/token"] = JSONResponse({"error": "invalid_client", "error_description": f"{KEY} is wrong"}, 401)
    configure(warden, remote.url, {**OAUTH, "client_id": "app", "client_secret": "key"})
    login = SignIn(warden, "--port", port)
    errors = login.end(login.agree(), code=1)
    assert "invalid_client" in errors and KEY not in errors


@pytest.mark.parametrize("about_server, issuer_path, about_issuer", [
    ("/named/in/the/challenge", "/tenant", ABOUT_ISSUER + "/tenant"),
    (ABOUT_SERVER, "/tenant", "/.well-known/openid-configuration/tenant"),
    (ABOUT_SERVER, "/tenant", "/tenant/.well-known/openid-configuration"),
    ("/.well-known/oauth-protected-resource", "", "/.well-known/openid-configuration"),
    (None, "", ABOUT_ISSUER),
])
def test_metadata_is_found_at_each_of_its_places(warden, remote, about_server, issuer_path, about_issuer):
    issuer = remote.issuer.url = remote.origin + issuer_path
    change_metadata(remote, ABOUT_ISSUER, about_issuer, issuer=issuer, scopes_supported=["notes", "offline_access", "admin"])
    change_metadata(remote, ABOUT_SERVER, about_server or "/nowhere", authorization_servers=[issuer])
    named = f', resource_metadata="{remote.origin}{about_server}"' if "named" in str(about_server) else ""
    remote.canned["/mcp"] = Response(status_code=401, headers={"www-authenticate": f'Bearer realm="scope=admin", scope="notes write"{named}'})
    for usual in (ABOUT_SERVER, ABOUT_ISSUER):
        remote.canned.setdefault(usual, Response(status_code=404))
    configure(warden, remote.url)
    login = SignIn(warden)
    assert parse_qs(urlsplit(login.link).query)["scope"] == ["notes write offline_access"]
    assert "Signed in" in login.end(login.agree())


@pytest.mark.parametrize("document, changes, cause", [
    (ABOUT_SERVER, lambda origin: {"resource": f"{origin}/mc"}, "another resource"),
    (ABOUT_SERVER, lambda origin: {"resource": origin.replace("127.0.0.1", "localhost") + "/mcp"}, "another resource"),
    (ABOUT_SERVER, lambda origin: {"resource": origin}, "another resource"),
    (ABOUT_SERVER, lambda origin: {"authorization_servers": []}, "names nobody"),
    (ABOUT_ISSUER, lambda origin: {"issuer": f"{origin}/\x1b[2J"}, "another issuer"),
    (ABOUT_ISSUER, lambda origin: {"code_challenge_methods_supported": ["plain"]}, "S256"),
    (ABOUT_ISSUER, lambda origin: {"code_challenge_methods_supported": None}, "S256"),
    (ABOUT_ISSUER, lambda origin: {"authorization_endpoint": "http://issuer.invalid/authorize"}, "https://"),
    (ABOUT_ISSUER, lambda origin: {"token_endpoint": origin.replace("http", "ftp")}, "must be a URL"),
    (ABOUT_ISSUER, lambda origin: {"registration_endpoint": None}, "auth.client_id"),
])
def test_metadata_that_does_not_fit_ends_the_login_before_any_link(warden, remote, document, changes, cause):
    change_metadata(remote, document, **changes(remote.origin))
    configure(warden, remote.url)
    done = warden.run("server", "login", "notes", code=1)
    assert cause in done.stderr and "\x1b" not in done.stderr
    assert done.stdout == "" and remote.issuer.clients == {}


def test_an_answer_that_is_an_error_or_not_the_issuers_gets_no_token(warden, remote):
    change_metadata(remote, ABOUT_ISSUER, authorization_response_iss_parameter_supported=True)
    configure(warden, remote.url)
    for old, new, cause in [("iss=", "iss=x", "as its issuer"), ("iss=", "other=", "as its issuer"),
                            ("code=", "error=access_denied&error_description=%1B[2J", "access_denied: \\u{1b}[2J")]:
        login = SignIn(warden)
        assert visit(login.agree().replace(old, new)).status_code == 200
        assert cause in login.end(code=1)
    assert remote.got("POST", "/token") == []


def test_login_says_what_a_server_lacks(warden, remote):
    configure(warden, remote.url, auth=None, before=table("[[server]]", name="local", command="cat"))
    assert LOGIN in greeting_error(warden)
    assert 'auth = { type = "oauth" }' in warden.run("server", "login", "notes", code=1).stderr
    assert "has no `url`" in warden.run("server", "login", "local", code=1).stderr


def through(proxy, **keys):
    return table("[network]", proxy=proxy.url, proxy_auth={"username": "me", "secret": "proxy"}, **keys)


def test_only_the_issuer_is_behind_the_proxy_and_both_have_a_private_authority(warden, start, proxy, upstream):
    remote = start(warden.home, "localhost")
    # Plain HTTP never goes through the proxy.
    upstream.answer(status=401, www_authenticate="Bearer")
    about = {"resource": f"{upstream.url}/mcp", "authorization_servers": [remote.origin], "scopes_supported": ["notes"]}
    refuse, upstream.respond = upstream.respond, lambda request: reply(about) if request.target == ABOUT_SERVER else refuse(request)
    configure(warden, f"{upstream.url}/mcp", before=through(proxy), secrets={"proxy": KEY}, ca_file=remote.ca_file)
    sign_in(warden, verify=ssl.create_default_context(cafile=remote.ca_file))
    proxy.requests.clear()
    assert "status 401" in greeting_error(warden) and remote.issuer.refreshes == 1
    assert [r.headers["proxy-authorization"] for r in proxy.requests] == ["Basic " + base64.b64encode(f"me:{KEY}".encode()).decode()]


def test_a_server_elsewhere_cannot_send_the_login_to_this_machine(warden, start, proxy, upstream):
    remote = start(warden.home, "notes.test")
    remote.canned[ABOUT_SERVER] = JSONResponse({"resource": remote.url, "authorization_servers": [upstream.url]})
    configure(warden, remote.url, before=through(proxy, ca_file=remote.ca_file), secrets={"proxy": KEY})
    assert "is on this machine" in warden.run("server", "login", "notes", code=1).stderr
    assert upstream.requests == [] and all("proxy-authorization" in request.headers for request in proxy.requests)


def test_a_login_trusts_no_unknown_authority_but_takes_a_pinned_certificate(warden, start):
    remote = start(warden.home, "localhost")
    configure(warden, remote.url)
    assert "UnknownIssuer" in warden.run("server", "login", "notes", code=1).stderr and remote.requests == []
    pinned = warden.home / "pinned.pem"
    pinned.write_text(ssl.get_server_certificate(("127.0.0.1", urlsplit(remote.url).port)))
    configure(warden, remote.url, ca_file=pinned)
    sign_in(warden, verify=ssl.create_default_context(cafile=remote.ca_file))
    assert call(connect(warden), "add", a=1, b=2) == "3"


def test_a_refused_token_is_refreshed_and_no_token_shows_or_is_written(warden, remote):
    agent = signed_in(warden, remote)
    assert call(agent, "header", name="authorization") == f"Bearer {MARK}" and remote.issuer.refreshes == 0
    for refreshes in (1, 2, 3):
        remote.issuer.access.clear()
        assert call(agent, "every_token") == " ".join([MARK] * (2 + 2 * refreshes))
        assert remote.issuer.refreshes == refreshes
    assert form_of(remote.got("POST", "/token")[-1])["resource"] == remote.url
    agent.close()
    assert call(connect(warden), "add", a=1, b=2) == "3" and remote.issuer.refreshes == 3
    assert [path for token in remote.issuer.issued for path in warden.files_holding(token)] == []


def test_an_expired_token_is_refreshed_before_it_is_sent(warden, remote):
    remote.issuer.lifetime = 0
    configure(warden, remote.url)
    sign_in(warden)
    remote.issuer.lifetime = 3600
    assert call(connect(warden), "add", a=1, b=2) == "3" and remote.issuer.refreshes == 1
    assert f"Bearer {remote.issuer.issued[0]}" not in [request.headers.get("authorization") for request in remote.requests]


def test_two_sessions_that_need_a_token_at_once_share_one_refresh(warden, remote):
    agents = [signed_in(warden, remote), connect(warden)]
    assert [call(agent, "add", a=1, b=2) for agent in agents] == ["3", "3"]
    remote.issuer.refresh_takes = 0.3
    for refreshes in (1, 2):
        remote.issuer.access.clear()
        started = [(agent, agent.start("add", a=1, b=2)) for agent in agents * 3]
        assert [text_of(*one) for one in started] == ["3"] * 6 and remote.issuer.refreshes == refreshes


def test_a_login_is_not_refreshed_while_the_store_cannot_be_written(warden, remote):
    agent = signed_in(warden, remote)
    call(agent, "add", a=1, b=2)
    remote.issuer.access.clear()
    with unwritable_store(warden):
        error = call(agent, "add", a=1, b=2, fails=True)
    assert "store cannot be written" in error and LOGIN not in error and remote.issuer.refreshes == 0
    assert call(agent, "add", a=1, b=2) == "3"


def test_a_new_refresh_token_is_kept_although_its_reply_has_no_access_token(warden, remote):
    agent = signed_in(warden, remote)
    remote.issuer.access.clear()
    remote.issuer.gives_access_tokens = False
    call(agent, "add", a=1, b=2, fails=True)
    remote.issuer.gives_access_tokens = True
    assert call(agent, "add", a=1, b=2) == "3"


def test_a_refresh_is_stored_although_its_call_is_cancelled(warden, remote):
    agent = signed_in(warden, remote)
    call(agent, "add", a=1, b=2)
    remote.issuer.refresh_takes = 0.5
    remote.issuer.access.clear()
    ident = agent.start("add", a=1, b=2)
    eventually(lambda: remote.issuer.refreshes)
    agent.notify("notifications/cancelled", requestId=ident)
    agent.close()
    assert call(connect(warden), "add", a=1, b=2) == "3" and remote.issuer.refreshes == 1


@pytest.mark.parametrize("gives_refresh_tokens, cause", [(True, "invalid_grant"), (False, "gave none to refresh")])
def test_a_login_that_has_ended_is_renewed_while_the_session_runs(warden, remote, gives_refresh_tokens, cause):
    remote.issuer.gives_refresh_tokens = gives_refresh_tokens
    agent = signed_in(warden, remote)
    remote.issuer.access.clear()
    remote.issuer.refresh.clear()
    error = call(agent, "add", a=1, b=2, fails=True)
    assert cause in error and LOGIN in error
    sign_in(warden)
    # The SDK ties a session to its client, and each login registers a new one.
    assert call(agent, "add", a=1, b=2) == "3"
    warden.run("server", "logout", "notes")
    assert LOGIN in call(agent, "add", a=1, b=2, fails=True)


def test_a_login_is_sent_to_no_other_url_and_a_damaged_one_nowhere(warden, remote, upstream):
    configure(warden, remote.url)
    sign_in(warden)
    warden.config.write_text(warden.config.read_text().replace(remote.url, upstream.url))
    warden.run("server", "confirm", "notes")
    assert "another `url`" in greeting_error(warden)
    warden.run("secret", "add", "server/notes/oauth", input=json.dumps({"format": KEY}))
    error = greeting_error(warden)
    assert "cannot be read" in error and LOGIN in error and upstream.requests == []


def test_a_bearer_key_shows_only_as_the_mark_and_the_session_is_closed(warden, remote):
    agent = with_key(warden, remote)
    assert call(agent, "header", name="authorization") == f"Bearer {MARK}"
    assert agent.close() == 0 and len(remote.got("DELETE", status=200)) == 1
    assert warden.files_holding(KEY) == [] and warden.log.read_text() == ""
    assert {row["outcome_kind"] for row in warden.calls()} == {"ok"}


@pytest.mark.parametrize("breaks_off", [False, True])
def test_progress_and_the_answer_arrive_once_even_if_the_stream_breaks_off(warden, start, breaks_off):
    remote = start(event_store=Events(), retry_interval=50)
    agent = with_key(warden, remote)
    assert call(agent, "count", breaks_off=breaks_off) == "counted"
    assert [params["progress"] for params in heard(agent, "progress")] == [1, 2, 3]
    assert any("last-event-id" in request.headers for request in remote.got("GET")) == breaks_off


def test_the_get_stream_is_redacted_of_a_token_that_is_newer_than_it(warden, start):
    remote = start(json_response=True)
    agent = signed_in(warden, remote)
    call(agent, "add", a=1, b=2)
    eventually(lambda: remote.got("GET", status=200))
    remote.issuer.access.clear()
    call(agent, "announce")
    [told] = eventually(lambda: heard(agent, "resources/updated"))
    assert MARK in told["uri"] and remote.issuer.issued[-2] not in told["uri"]


def test_the_get_stream_is_opened_again_after_a_gateway_error(warden, remote):
    remote.issuer.accept(KEY, remote.url)
    configure(warden, remote.url, BEARER)
    remote.canned["GET"] = Response(status_code=503)
    agent = connect(warden)
    eventually(lambda: remote.got("GET", status=503))
    remote.canned.clear()
    eventually(lambda: agent.request("ping") and remote.got("GET", status=200))
    call(agent, "announce")
    assert eventually(lambda: heard(agent, "resources/updated"))


def test_the_client_answers_a_request_of_the_servers(warden, remote):
    agent = with_key(warden, remote)
    eventually(lambda: remote.got("GET", status=200))
    ident = agent.start("ping_back")
    [ping] = eventually(lambda: [message for message in agent.notifications if message["method"] == "ping"])
    agent.write(json.dumps({"jsonrpc": "2.0", "id": ping["id"], "result": {}}).encode())
    assert text_of(agent, ident) == "answered"


@pytest.mark.parametrize("has_handshake", [True, False])
def test_a_cancelled_call_is_cancelled_at_the_server(warden, remote, has_handshake):
    remote.issuer.accept(KEY, remote.url)
    configure(warden, remote.url, BEARER)
    agent = connect(warden, handshake=has_handshake)
    ident = agent.send("tools/call", {"name": "hang", "_meta": {} if has_handshake else WITHOUT_HANDSHAKE})
    eventually(lambda: remote.hanging)
    agent.notify("notifications/cancelled", requestId=ident)
    eventually(lambda: not remote.hanging)
    assert agent.close() == 0 and ident not in agent.answers and warden.log.read_text() == ""


@pytest.mark.parametrize("method, params, name", [
    ("tasks/get", {"taskId": "task-7"}, "task-7"), ("tasks/update", {"taskId": "task-7"}, "task-7"), ("tasks/cancel", {"taskId": "task-7"}, "task-7"),
    ("skills/list", {}, None), ("skills/get", {"uri": "skill://a/SKILL.md"}, None), ("resources/directory/read", {"uri": "skill://a"}, None),
])
def test_the_requests_of_extensions_reach_the_server_with_their_headers(warden, upstream, method, params, name):
    upstream.answer({"jsonrpc": "2.0", "id": 1, "result": {"from": "the server"}})
    configure(warden, f"{upstream.url}/mcp", auth=None)
    assert connect(warden, handshake=False).request(method, {**params, "_meta": WITHOUT_HANDSHAKE})["result"] == {"from": "the server"}
    assert (upstream.last.headers["mcp-method"], upstream.last.headers.get("mcp-name")) == (method, name)


def test_an_unknown_method_is_not_found_and_reaches_no_server(warden, remote):
    agent = with_key(warden, remote)
    assert agent.request("admin/wipe")["error"]["code"] == -32601 and not any(b"wipe" in request.body for request in remote.requests)
    assert warden.serve().request("admin/wipe")["error"]["code"] == -32601


def test_a_session_that_the_server_forgets_is_begun_anew(warden, remote):
    agent = with_key(warden, remote)
    first = call(agent, "header", name="mcp-session-id")
    remote.forget_sessions()
    assert call(agent, "add", a=1, b=2) == "3"
    assert call(agent, "header", name="mcp-session-id") not in (first, "absent")
    eventually(lambda: len(remote.got("GET", status=200)) == 2)
    call(agent, "announce")
    assert len(eventually(lambda: heard(agent, "resources/updated"))) == 1


@pytest.mark.parametrize("status, cure", [(401, "store a fresh key"), (500, "may have run"), (307, "final address")])
def test_an_error_status_is_explained_and_the_session_goes_on(warden, remote, status, cure):
    agent = with_key(warden, remote)
    call(agent, "add", a=1, b=2)
    remote.canned["/mcp"] = Response(f"no luck with {KEY}", status, {"location": "/elsewhere"})
    error = call(agent, "add", a=1, b=2, fails=True)
    assert f"status {status}" in error and f"no luck with {MARK}" in error and cure in error
    remote.canned.clear()
    assert call(agent, "add", a=1, b=2) == "3" and remote.got("POST", "/elsewhere") == []


def test_a_missing_scope_is_named(warden, remote):
    agent = signed_in(warden, remote)
    remote.canned["/mcp"] = Response(status_code=403, headers={"www-authenticate": 'Bearer error="insufficient_scope", scope="admin"'})
    error = call(agent, "add", a=1, b=2, fails=True)
    assert 'scope="admin"' in error and "auth.scopes" in error and LOGIN in error


def test_a_server_that_is_down_gives_an_error(warden, remote):
    agent = signed_in(warden, remote)
    call(agent, "add", a=1, b=2)
    remote.close()
    assert "cannot connect" in call(agent, "add", a=1, b=2, fails=True)
    assert "cannot connect" in greeting_error(warden)
    assert "no answer from 127.0.0.1" in warden.run("server", "login", "notes", code=1).stderr


@pytest.mark.parametrize("json_response", [False, True], ids=["events", "json"])
@pytest.mark.parametrize("command", [["lock"], ["server", "deny", "notes", "hang"]], ids=["lock", "deny"])
def test_a_call_that_the_owner_ends_is_cancelled_at_the_server(warden, start, command, json_response):
    remote = start(json_response=json_response)
    agent = signed_in(warden, remote)
    running = agent.start("hang")
    eventually(lambda: remote.hanging)
    warden.run(*command)
    assert "this call was ended" in text_of(agent, running, fails=True)
    eventually(lambda: not remote.hanging, 10)
    assert json.loads(remote.got("POST")[-1].body)["params"] == {"requestId": running}


def test_the_lock_stops_calls_and_logins_until_it_is_lifted(warden, desktop, remote):
    agent = signed_in(warden, remote)
    call(agent, "add", a=1, b=2)
    eventually(lambda: remote.got("GET", status=200))
    waiting = SignIn(warden)
    address = waiting.agree()
    running = agent.start("hang")
    eventually(lambda: remote.hanging)
    warden.run("lock")
    assert "locked" in text_of(agent, running, fails=True)
    remote.requests.clear()
    assert "locked" in call(agent, "add", a=1, b=2, fails=True)
    assert "locked" in warden.run("server", "login", "notes", code=1).stderr and "locked" in waiting.end(address, code=1)
    assert remote.requests == []

    warden.run("unlock")
    assert call(connect(warden), "add", a=1, b=2) == "3"
