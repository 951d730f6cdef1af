"""exec: what a request must pass, and where the key goes."""

import base64
import json
import re
import shlex
import socket
from contextlib import closing

import pytest

from support.common import KEY, MARK, eventually, http_preset
from support.programs import Run, program_preset, shell
from support.upstream import Upstream, reply

CURL = 'curl -sS -H "Authorization: Bearer $API_KEY"'


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


@pytest.fixture
def run(warden, https):
    return Run(warden.set_up(program_preset(https)))


@pytest.mark.parametrize("server", ["upstream", "https"])
def test_curl_gets_its_answer_and_never_holds_the_key(warden, request, server):
    upstream = request.getfixturevalue(server)
    upstream.respond = lambda seen: reply({"you_sent": seen.headers["authorization"]}, x_echo=seen.headers["authorization"], set_cookie="s=1")
    done = shell(warden.set_up(program_preset(upstream)), f"env; {CURL} -i {upstream.url}/ok?a=b", env={"API_KEY": KEY})
    assert (upstream.last.target, upstream.last.headers["authorization"]) == ("/ok?a=b", f"Bearer {KEY}")
    assert done.stdout.endswith(json.dumps({"you_sent": f"Bearer {MARK}"}, separators=(",", ":"))) and f"x-echo: Bearer {MARK}" in done.stdout
    assert KEY not in done.stdout and "cookie" not in done.stdout and done.stderr == "" and "proxy-authorization" not in upstream.last.headers
    [row] = warden.calls()
    assert (row["action"], row["client"], row["summary"], row["decision"]) == ("exec", "exec sh", f"GET {upstream.url}/ok", "auto")
    assert "200" in json.dumps(row) and warden.files_holding(KEY) == []


def test_placeholders_are_new_for_each_run_and_shaped_as_keys(warden, https):
    shapes = {"GH_TOKEN": "ghp_[0-9a-z]{36}", "ANTHROPIC_API_KEY": r"sk-ant-api03-\w{95}", "AWS_ACCESS_KEY_ID": "AKIA[0-9A-Z]{16}", "OTHER": r"\w{40}"}
    warden.set_up(program_preset(https, env=list(shapes)))
    first, second = Run(warden), Run(warden)
    for name, shape in shapes.items():
        assert re.fullmatch(shape, first.env[name]) and first.env[name] != second.env[name]
    second.request(f"{https.url}/ok", headers={"Authorization": f"Bearer {first.env['OTHER']}"})
    assert https.last.headers["authorization"] == f"Bearer {first.env['OTHER']}"


def test_a_placeholder_counts_wherever_programs_put_a_key(run, https):
    mine = run.env["API_KEY"]
    for headers in [{"Authorization": f"token {mine}"}, {"authorization": basic(f"{mine}:")}, {"Authorization": basic(f"me:{mine}")}, {"X-Api-Key": mine}]:
        assert run.request(f"{https.url}/ok", headers=headers).status == 200
        assert https.last.headers["authorization"] == f"Bearer {KEY}" and mine not in str(https.last.headers)


def test_a_placeholder_anywhere_else_stays_one(run, https, upstream):
    mine = run.env["API_KEY"]
    run.request(f"{https.url}/ok/{mine}?key={mine}", "POST", mine, more={"X-Note": mine})
    assert (https.last.target, https.last.body, https.last.headers["x-note"]) == (f"/ok/{mine}?key={mine}", mine.encode(), mine)
    run.request(f"{https.url}/ok", headers={"X-Note": mine})
    run.request(f"{upstream.url}/ok")
    assert "authorization" not in https.last.headers and upstream.last.headers["authorization"] == f"Bearer {mine}"


@pytest.mark.parametrize("auth, send, expected", [
    ({"type": "header", "name": "X-Own", "secret": "key"}, '-H "X-Own: $API_KEY" URL/ok', lambda seen: seen.headers["x-own"] == KEY),
    ({"type": "basic", "username": "me", "secret": "key"}, '-u "other:$API_KEY" URL/ok', lambda seen: seen.headers["authorization"] == basic(f"me:{KEY}")),
    ({"type": "query", "name": "k", "secret": "key"}, '"URL/ok?k=$API_KEY&a=1"', lambda seen: seen.target.startswith("/ok?a=1&k=tok_T3st%2F")),
], ids=["header", "basic", "query"])
def test_the_key_goes_where_auth_puts_it(warden, https, auth, send, expected):
    https.respond = lambda seen: reply([seen.target, seen.headers])
    shown = shell(warden.set_up(program_preset(https, auth=auth)), "curl -fsS " + send.replace("URL", https.url)).stdout
    assert expected(https.last) and MARK in shown and "T3st" not in shown


def test_two_presets_share_a_host_or_a_variable(warden, https):
    config = [program_preset(https), program_preset(https, "admin", env=["ADMIN_KEY"], auth={"type": "bearer", "secret": "other"}),
              program_preset(https, "more", allowed_paths=["/more"])]
    run = Run(warden.set_up("".join(config), key=KEY, other="another-key-9f8e7d6c"))
    for variable, path, key in [("API_KEY", "/ok", KEY), ("ADMIN_KEY", "/ok", "another-key-9f8e7d6c"), ("API_KEY", "/more", KEY)]:
        run.request(https.url + path, headers={"Authorization": f"Bearer {run.env[variable]}"})
        assert https.last.headers["authorization"] == f"Bearer {key}"
    assert run.request(f"{https.url}/more", headers={"Authorization": f"Bearer {run.env['ADMIN_KEY']}"}).status == 403
    assert [row["preset"] for row in warden.calls()] == ["api", "admin", "more", "admin"]
    assert "API_KEY" not in Run(warden, "--preset", "admin").env

    warden.run("preset", "set", "admin", "env", '["API_KEY"]')
    assert "Choose with --preset" in shell(warden, 'test -z "$API_KEY"', env={"API_KEY": KEY}).stderr


def test_a_run_with_nothing_to_serve_says_how_to_get_something(warden, https):
    warden.set_up(http_preset(https.url))
    assert "no preset has `env` or `git`" in shell(warden, "touch ran", code=1).stderr
    assert "there is no preset `nope`" in shell(warden, "touch ran", "--preset", "nope", code=1).stderr
    assert not (warden.home / "ran").exists()


def test_a_refusal_gives_the_line_that_allows_it_in_the_same_run(warden, run, https):
    for path, more in [("/new", {}), ("/ok", {"Range": "bytes=0-9"})]:
        refused = run.request(https.url + path, more=more)
        assert refused.status == 403 and refused.headers["content-type"].startswith("text/plain")
        warden.run(*shlex.split(refused.text.partition("can run: mcp-warden ")[2]))
        assert run.request(https.url + path, more=more).status == 200
    assert len(https.requests) == 2 and warden.decisions() == ["refused", "auto"] * 2


def test_a_path_outside_the_base_url_gets_no_key(warden, https):
    run = Run(warden.set_up(program_preset(https, base_url=f"{https.url}/v1")))
    for path in ["/ok", "/v1ok", "/v1/ok/../../admin", "/v1/ok/%2e%2e/%2e%2e/admin", "//v1/ok"]:
        assert run.request(https.url + path).status == 403
    assert https.requests == [] and run.request(f"{https.url}/v1/ok").status == 200 and https.last.target == "/v1/ok"


def test_headers_pass_unless_they_route_override_or_sign_in(run, https):
    dropped = ["Cookie", "X-Forwarded-Host", "X_Original_URL", "Forwarded", "Proxy-Connection", "Private-Token", "Sudo"]
    run.request(f"{https.url}/ok", more={"X-Stainless-Lang": "python", "If-Match": "a", **dict.fromkeys(dropped, "x")})
    assert set(https.last.headers) == {"x-stainless-lang", "if-match", "authorization", "host", "accept", "accept-encoding", "user-agent"}
    for name in ["X-HTTP-Method-Override", "x_method_override", "Range", "X-Amz-Copy-Source"]:
        assert run.request(f"{https.url}/ok", more={name: "x"}).status == 403
    assert len(https.requests) == 1


@pytest.mark.parametrize("padding", [0, 3 << 20], ids=["read whole", "streamed"])
def test_a_method_override_in_a_body_never_arrives(run, https, padding):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    refused = run.request(f"{https.url}/ok", "POST", b"a=" + b"x" * padding + b"&_method=DELETE", more=form)
    assert refused.status in (403, 502) and "method override" in refused.text and https.requests == []
    assert run.request(f"{https.url}/ok", "POST", b"a=" + b"x" * padding + b"&payment_method=card", more=form).status == 200


def test_a_check_that_needs_the_whole_body_reads_it_up_to_its_limit(warden, https):
    run, as_json = Run(warden.set_up(program_preset(https, graphql="queries"))), {"Content-Type": "application/json"}
    def post(*parts):
        return run.request(f"{https.url}/ok", "POST", iter(parts), more=as_json)
    assert post(b'{"query": "{ a', b' }"}').status == 200 and https.last.body == b'{"query": "{ a }"}'
    assert post(b'{"query": "muta', b'tion { a }"}').status == 403
    assert "limit of 4194304 bytes" in post(b'{"query": "{ a }"', b" " * (5 << 20), b"}").text and len(https.requests) == 1


def test_the_owner_is_asked_for_as_long_as_the_prompt_is_open(warden, desktop, https):
    run = Run(warden.set_up("[approval]\nwait_seconds = 1\n" + program_preset(https, approval="prompt")))
    desktop.presses = None
    connection = run.connection(https.url)
    connection.request("POST", "/ok", "the text", run.bearer)
    prompt = desktop.next_open()
    assert f"POST {https.url}/ok" in prompt.body and "the text" in prompt.body and "exec python3" in prompt.body
    connection.sock.settimeout(2)
    with pytest.raises(TimeoutError):
        connection.sock.recv(1)
    connection.sock.settimeout(60), desktop.press(prompt, "Approve")
    assert connection.getresponse().status == 200

    connection = run.connection(https.url)
    connection.request("GET", "/ok/abandoned", headers=run.bearer)
    desktop.next_open(), connection.close(), eventually(lambda: not desktop.open)
    desktop.presses = "Deny"
    assert "the user said no" in run.request(f"{https.url}/ok").text
    assert len(https.requests) == 1 and warden.decisions() == ["approved", "cancelled", "denied"]


def test_a_body_is_asked_for_only_once_the_rules_allow_its_call(warden, upstream):
    run = Run(warden.set_up(program_preset(upstream)))
    for path, first in [("/other", b"HTTP/1.1 403"), ("/ok", b"HTTP/1.1 100")]:
        with run.socket() as program:
            program.sendall(run.head(f"POST {upstream.url}{path} HTTP/1.1", "Content-Length: 4", "Expect: 100-continue"))
            assert program.recv(4096).startswith(first)
            if path == "/ok":
                program.sendall(b"body")
                assert program.recv(4096).startswith(b"HTTP/1.1 200") and upstream.last.body == b"body"


def test_the_rate_limit_and_the_lock_hold(warden, https):
    run = Run(warden.set_up(program_preset(https, rate_limit="2/hour")))
    assert warden.serve().http()["status"] == 200
    assert [run.request(f"{https.url}/ok").status for _ in range(2)] == [200, 403]
    warden.run("lock")
    assert "is locked" in run.request(f"{https.url}/ok").text and len(https.requests) == 2


def test_a_run_does_not_follow_its_preset_to_another_host(warden, run, https, upstream):
    warden.run("preset", "set", "api", "base_url", upstream.url)
    assert "Start `exec` again" in run.request(f"{https.url}/ok").text and https.requests == upstream.requests == []
    warden.run("preset", "remove", "api")
    assert "removed preset" in run.request(f"{https.url}/ok").text


def test_a_redirect_goes_back_to_the_program(run, https, upstream):
    https.answer(status=302, location=f"{upstream.url}/there")
    assert run.request(f"{https.url}/ok").headers["location"] == f"{upstream.url}/there" and upstream.requests == []


def test_requests_with_no_placeholder_go_on_without_the_vault(warden, run, https):
    assert run.request(f"{https.url}/public", "PUT", b"x" * 300_000, {"Authorization": "Bearer their own"}).status == 200
    assert https.last.headers["authorization"] == "Bearer their own" and len(https.last.body) == 300_000
    with closing(Upstream(warden.home, "127.0.0.1")) as other:
        # Only its own certificate is trusted, so the tunnel was not opened.
        shell(warden, f"curl -fsS --noproxy '' --cacert {other.ca_file} https://127.0.0.1:{other.port}/")
        shell(warden, f"curl -fsS --noproxy '' https://127.0.0.1:{other.port}/", env={"REQUESTS_CA_BUNDLE": str(other.ca_file)})
        assert len(other.requests) == 2
    assert warden.calls() == []


def test_a_request_with_no_key_still_verifies_its_host(warden, https):
    run = Run(warden.set_up(program_preset(https, ca_file=None)))
    for headers in [None, {}]:
        answer = run.request(f"{https.url}/ok", headers=headers)
        assert answer.status == 502 and "certificate" in answer.text and https.requests == []


def test_only_presets_refuses_both(warden, https, upstream):
    run = Run(warden.set_up(program_preset(https)), "--only-presets", env={"NO_PROXY": "*"})
    assert run.request(f"{https.url}/ok").status == 200 and run.env["no_proxy"] == run.env["NO_PROXY"] == ""
    assert "--only-presets" in run.request(f"{https.url}/ok", headers={}).text
    with pytest.raises(OSError, match="403"):
        run.request(f"{upstream.url}/")
    assert "--only-presets" in shell(warden, f"curl -sS {upstream.url}", "--only-presets").stdout
    assert len(https.requests) == 1 and upstream.connections == 0


def test_other_hosts_go_through_the_users_own_proxy(warden, https, proxy):
    warden.set_up(program_preset(https))
    own = proxy.url.replace("//", "//me:pw@")
    with closing(Upstream(warden.home, "other.test")) as other:
        env = {"HTTPS_PROXY": own, "http_proxy": own, "SSL_CERT_FILE": str(other.ca_file), "no_proxy": "corp.test,localhost,.host"}
        script = f"curl -fsS https://other.test:{other.port}/; curl -fsS http://other.test/a; {CURL} -f {https.url}/ok; echo $no_proxy"
        assert shell(warden, script, env=env).stdout == '{"ok": true}from the proxy{"ok": true}corp.test,127.0.0.1,::1\n'
        assert [seen.target for seen in proxy.requests] == [f"other.test:{other.port}", "http://other.test/a"]
    assert {seen.headers["proxy-authorization"] for seen in proxy.requests} == {basic("me:pw")}


def test_only_this_run_can_use_its_proxy(warden, upstream):
    run, other = Run(warden.set_up(program_preset(upstream))), Run(warden)
    good = run.head(f"GET {upstream.url}/ok HTTP/1.1")
    with run.socket() as program:
        for request in [good.replace(run.login.encode(), other.login.encode()), good.replace(b"Proxy-Auth", b"No-Auth"),
                        f"CONNECT 127.0.0.1:{upstream.port} HTTP/1.1\r\n\r\n".encode()]:
            program.sendall(request)
            assert program.recv(4096).startswith(b"HTTP/1.1 407") and upstream.connections == 0
        program.sendall(good)
        assert program.recv(4096).startswith(b"HTTP/1.1 200")


def test_a_whole_https_url_with_no_tunnel_works(run, https):
    with run.socket() as program:
        program.sendall(run.head(f"GET {https.url}/ok HTTP/1.1"))
        assert program.recv(4096).startswith(b"HTTP/1.1 200") and https.last.headers["authorization"] == f"Bearer {KEY}"


def test_malformed_smuggled_and_endless_requests_are_refused(warden, upstream):
    run, url = Run(warden.set_up(program_preset(upstream))), f"{upstream.url}/ok"
    post, inner = f"POST {url} HTTP/1.1", b"0\r\n\r\n" + run.head(f"GET {url}/inner HTTP/1.1")
    for status, request in [
        (400, b"\x16\x03\x01 not HTTP\r\n\r\n"),
        (400, run.head(post, f"Content-Length: {len(inner)}", "Transfer-Encoding: chunked") + inner),
        (400, run.head(post, "Transfer-Encoding: chunked", "content-LENGTH: 5") + inner),
        (400, run.head(post, "Content-Length: 1", "Content-Length: 2")),
        (400, run.head(post, "Content-Length: +1")),
        (400, run.head(post, "Transfer-Encoding: gzip, chunked") + inner),
        (400, run.head(post, "Transfer-Encoding : chunked") + inner),
        (400, run.head(post, "X-Folded: a", " b")),
        (400, run.head(post, "X-Nul: a\0b")),
        (400, run.head(post, "Host: other.test")),
        (400, run.head(post, f"Host: 127.0.0.1:{upstream.port}", "Host: other.test")),
        (400, run.head(f"GET {url.replace('//', '//other.test@')} HTTP/1.1")),
        (400, run.head("GET /ok HTTP/1.1")),
        (400, run.head("CONNECT 127.0.0.1 HTTP/1.1")),
        (403, run.head(f"get {url} HTTP/1.1")),
        (403, run.head(f"TRACE {url} HTTP/1.1")),
        (403, run.head(post, "Content-Type: text/plain", "Content-Type: application/json")),
        (403, run.head(f"PUT {url} HTTP/1.1", f"Content-Length: {1 << 50}")),
        (431, run.head(post, *["X-Many: a"] * 200)),
        (431, run.head(post)[:-2] + b"X-Endless: " + b"a" * 70_000),
        (501, run.head(f"GET {url} HTTP/1.1", "Connection: Upgrade", "Upgrade: websocket")),
        (502, run.head(post, "Transfer-Encoding: chunked") + b"1\r\na\r\nzz\r\n"),
        (505, run.head(f"GET {url} HTTP/1.0")),
    ]:
        with run.socket() as program:
            program.sendall(request)
            assert program.recv(4096)[9:12] == b"%d" % status, request[:300]
    assert upstream.requests == [] and run.request(url).status == 200


def test_a_head_that_never_ends_is_dropped(warden, upstream):
    with Run(warden.set_up(program_preset(upstream))).socket() as program:
        program.sendall(b"GET http://")
        assert program.recv(4096, socket.MSG_WAITALL)[:12] in (b"", b"HTTP/1.1 408")


def test_a_tunnel_does_not_lend_its_key_to_another_host(run, https, upstream):
    assert run.request(f"{https.url}/ok", more={"Host": "other.test"}).status == 400
    connection = run.connection(https.url)
    connection.request("GET", f"{upstream.url}/ok", headers=run.bearer)
    assert connection.getresponse().status == 400 and https.requests == upstream.requests == []
