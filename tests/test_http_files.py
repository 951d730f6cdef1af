"""`proxy_http` with local files, and redirects to signed links."""

import email
import email.policy
import gzip
import hashlib
import os
import random
from contextlib import closing

import pytest

from support.common import KEY, MARK, eventually, http_preset, table
from support.upstream import Upstream, body_parts, chunked, reply

BYTES = random.Random(1).randbytes(700_000)


@pytest.fixture
def work(home):
    (home / "work").mkdir()
    (home / "work/a.bin").write_bytes(BYTES)
    return home / "work"


@pytest.fixture
def serve(warden, upstream, work):
    def serve(**keys):
        keys = {"allow_files": True, "allowed_local_paths": ["~/"], "allowed_methods": ["GET", "HEAD", "POST", "PUT"], **keys}
        return warden.set_up(http_preset(upstream.url, **keys)).serve()
    return serve


def names_in(directory):
    return sorted(path.name for path in directory.iterdir())


def form_of(request):
    message = email.message_from_bytes(f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode() + request.body, policy=email.policy.HTTP)
    return [(part.get_param("name", header="content-disposition"), part.get_filename(), part.get_content_type(), part.get_payload(decode=True))
            for part in message.iter_parts()]


def test_a_file_goes_up_and_comes_down(warden, serve, upstream, work):
    agent = serve()
    assert agent.http(method="PUT", body_file="~/work/a.bin")["body"] == {"ok": True}
    assert upstream.last.body == BYTES and upstream.last.headers["content-type"] == "application/octet-stream"
    upstream.answer(BYTES, content_type="application/zip")
    (work / "b.zip").write_text("older")
    saved = agent.http(save_to=str(work / "b.zip")).data
    assert saved.pop("headers")["content-length"] == "700000" and (work / "b.zip").read_bytes() == BYTES
    assert saved == {"status": 200, "saved_to": str(work / "b.zip"), "bytes": 700_000, "content_type": "application/zip", "sha256": hashlib.sha256(BYTES).hexdigest()}
    assert [row["summary"] for row in warden.calls()] == [f"PUT {upstream.url}/ok ← ~/work/a.bin", f"GET {upstream.url}/ok → {work}/b.zip"]
    (work / "empty").touch()
    assert agent.http(method="POST", body_file=str(work / "empty"), save_to=str(work / "answer"))["bytes"] == 700_000 and upstream.last.body == b""


def test_a_form_has_its_fields_first_and_no_text_can_start_a_part(serve, upstream, work):
    (work / "é b.txt").write_bytes(b'--\r\nContent-Disposition: form-data; name="_method"\r\n\r\nDELETE')
    files = {"asset": [str(work / "a.bin"), str(work / "é b.txt")], "logo": {"path": str(work / "a.bin"), "filename": "logo.png", "content_type": "image/png"}}
    serve(headers={"Content-Type": "application/json"}).http(method="POST", files=files, body={"title": "one\r\n--two", "tags": ["a"]})["status"]
    assert form_of(upstream.last) == [
        ("title", None, "text/plain", b"one\r\n--two"), ("tags[0]", None, "text/plain", b"a"), ("asset", "a.bin", "application/octet-stream", BYTES),
        ("asset", "é b.txt", "application/octet-stream", (work / "é b.txt").read_bytes()), ("logo", "logo.png", "image/png", BYTES)]


def test_what_cannot_be_checked_or_has_two_readings_is_refused(serve, upstream, work):
    agent, path = serve(auth={"type": "query", "name": "token", "secret": "key"}), str(work / "a.bin")
    for arguments, cause in [
        (dict(files={"_method": path}), "method override"),
        (dict(files={"a": {"file": path}}), "must be a path"),
        (dict(files={"a": []}), "is empty"),
        (dict(files={"a": [path] * 17}), "limit is 16"),
        (dict(body_file=str(work)), "not a regular file"),
        (dict(body_file=str(work / "missing")), "No such file"),
        (dict(file=path), "did you mean `body_file`"),
        (dict(method="GET", save_to=path, qeury={}), "did you mean `query`"),
    ]:
        assert cause in agent.http(**{"method": "POST", **arguments}).error, arguments
    (work / "form").write_bytes(b"a=" + b"x" * 600_000 + b"&%5Fmethod=DELETE")
    assert "method override" in agent.http(method="POST", body_file=str(work / "form"), headers={"Content-Type": "application/x-www-form-urlencoded"}).error
    assert upstream.requests == [] and (work / "a.bin").read_bytes() == BYTES


def test_no_key_file_goes_up_and_no_start_up_file_comes_down(warden, serve, upstream, work, home):
    agent = serve()
    (home / ".ssh").mkdir(), (home / ".ssh/id").write_text("private"), (home / ".bashrc").write_text("mine")
    (work / "link").symlink_to(home / ".ssh/id"), (work / "rc").symlink_to(home / ".bashrc"), os.link(home / ".ssh/id", work / "hard")
    for path in [home / ".ssh/id", work / "link", work / "hard", warden.state / "store.json", "/etc/passwd"]:
        assert agent.http(method="PUT", body_file=str(path)).failed and agent.http(method="POST", files={"a": [str(work / "a.bin"), str(path)]}).failed
    for path in [home / ".bashrc", work / "rc", work / ".ENV", warden.config]:
        assert "start-up files" in agent.http(save_to=str(path)).error
    assert upstream.requests == [] and (home / ".bashrc").read_text() == "mine"


def test_files_need_the_owners_leave(warden, upstream, work, desktop):
    agent = warden.set_up(http_preset(upstream.url, rules=[{"rule": "POST /ok", "approval": "prompt"}]) + http_preset(upstream.url, "graph", graphql="queries")).serve()

    def offered():
        return next(tool for tool in agent.request("tools/list")["result"]["tools"] if tool["name"] == "proxy_http")["inputSchema"]["properties"]
    assert agent.http(save_to=str(work / "b")).error.endswith("mcp-warden preset set api allow_files true") and "save_to" not in offered()
    desktop.presses = None
    for name in ["api", "graph"]:
        change = warden.spawn("preset", "set", name, "allow_files", "true")
        prompt = desktop.next_open()
        assert "allow_files was not set, and is true" in prompt.body
        desktop.press(prompt, "Approve")
        assert change.wait() == 0
    assert "save_to" in offered() and "GraphQL queries only" in agent.http(method="POST", preset="graph", body_file=str(work / "a.bin")).error
    ident = agent.start_http(method="POST", files={"asset": str(work / "a.bin")}, save_to=str(work / "b"))
    prompt = desktop.next_open()
    assert f'Sends the file: {work}/a.bin, as "a.bin" in "asset"\nSaves to: {work}/b, replacing' in prompt.body
    warden.run("preset", "set", "api", "allow_files", "false")
    desktop.press(prompt, "Approve")
    assert agent.result(ident).failed and upstream.requests == [] and names_in(work) == ["a.bin"]


def test_a_saved_reply_is_redacted(warden, serve, upstream, work):
    agent, body = serve(), BYTES + b" " + KEY.encode() + b" " + BYTES
    upstream.respond = lambda request: chunked([body[:700_010], body[700_010:]])
    result = agent.http(save_to=str(work / "b"))
    saved = (work / "b").read_bytes()
    assert saved == body.replace(KEY.encode(), MARK.encode().ljust(len(KEY), b"*")) and result["sha256"] == hashlib.sha256(saved).hexdigest()
    assert "differs from the upstream's" in result["notice"]
    upstream.answer(KEY.encode("utf-16le"), content_type="text/plain; charset=utf-16le")
    assert "charset" in agent.http(save_to=str(work / "c")).error and warden.files_holding(KEY) == [] and not (work / "c").exists()


def test_a_presets_limits_hold_for_a_saved_reply(serve, upstream, work):
    agent = serve(hidden_fields=["token"], max_response_bytes=100)
    upstream.answer({"id": 1, "token": "private"})
    assert "differs" in agent.http(save_to=str(work / "b"))["notice"] and (work / "b").read_text() == f'{{"id":1,"token":"{MARK}"}}'
    for body in [b"token: private", b"x" * 101, gzip.compress(b'{"token": "private"}')]:
        upstream.answer(body)
        assert "nothing was saved" in agent.http(save_to=str(work / "c")).error
    # The desk removes a temporary file beside the call's answer, not before it.
    eventually(lambda: names_in(work) == ["a.bin", "b"])


def test_a_failed_download_leaves_nothing_and_overwrites_nothing(warden, serve, upstream, work):
    agent, target = serve(timeout_seconds=3), str(work / "a.bin")
    upstream.answer({"message": "Not Found"}, 404)
    result = agent.http(save_to=target)
    assert result["body"] == {"message": "Not Found"} and "Nothing was saved" in result["notice"] and "sha256" not in result.data
    for cause, answer in [("ended early", [reply(BYTES)[:-1]]), ("ended early", chunked([b"start"], ends=False)), ("timed out", reply(BYTES)[:-1])]:
        upstream.respond = lambda request: answer
        assert cause in agent.http(save_to=target).error
    ident = agent.start_http(save_to=target)
    eventually(lambda: len(upstream.requests) == 5), warden.run("lock")
    assert agent.result(ident).failed
    eventually(lambda: names_in(work) == ["a.bin"])
    assert (work / "a.bin").read_bytes() == BYTES


def test_an_upstream_that_answers_early_still_gets_the_whole_file(serve, upstream, work):
    agent, size, got = serve(), 30 << 20, []
    with open(work / "large", "wb") as file:
        file.truncate(size)
    upstream.read_body = lambda request, stream: stream

    def answers_first(request):
        yield from chunked([b"started\n"], ends=False)
        got.append(sum(map(len, body_parts(request, request.body))))
        yield b"0\r\n\r\n"
    upstream.respond = answers_first
    assert agent.http(method="PUT", body_file=str(work / "large"))["body"] == "started\n" and got == [size]
    upstream.respond = lambda request: [reply(b"ok", connection="close")]
    assert agent.http(method="PUT", body_file=str(work / "large")).failed


def test_large_files_pass_in_flat_memory(serve, upstream, work):
    agent, size, block = serve(), 200 << 20, bytes(1 << 20)
    with open(work / "large", "wb") as file:
        file.truncate(size)
    upstream.read_body = lambda request, stream: sum(map(len, body_parts(request, stream)))
    assert agent.http(method="PUT", body_file=str(work / "large"))["status"] == 200 and upstream.last.body == size
    upstream.respond = lambda request: chunked([block] * 200)
    assert agent.http(save_to=str(work / "large"))["bytes"] == size and agent.peak_memory_mib() < 50
    assert any(note["params"].get("total") == size for note in agent.notifications)


@pytest.fixture
def storage():
    with closing(Upstream()) as storage:
        yield storage


def test_a_redirect_to_a_named_host_is_followed_without_the_key(serve, upstream, storage, work):
    agent = serve(redirect_hosts=[storage.url], headers={"X-Tenant": "acme"})
    upstream.answer(status=302, location=f"//127.0.0.1:{storage.port}/é first?sig=1")
    storage.respond = lambda request: reply(b"the log") if request.target == "/second?sig=2" else reply(status=307, location="second?sig=2#end")
    assert agent.http(headers={"Accept": "text/plain"})["body"] == "the log" and agent.http(save_to=str(work / "log"))["bytes"] == 7
    assert set(storage.requests[0].headers) == {"host", "accept", "accept-encoding", "user-agent"} and storage.requests[0].headers["accept"] == "text/plain"
    upstream.answer(status=303, location=f"{storage.url}/second?sig=2")
    assert agent.http(method="POST", body={"a": 1})["body"] == "the log" and (storage.last.method, storage.last.body) == ("GET", b"")


def test_no_other_redirect_is_followed(serve, upstream, storage):
    agent = serve(redirect_hosts=[storage.url])
    port = storage.port
    for location in [f"http://localhost:{port}/", f"https://127.0.0.1:{port}/", f"http://127.0.0.1:{port}@localhost:{port}/", f"{upstream.url}/private",
                     f"{storage.url}/?echo={KEY}", "not a link"]:
        upstream.answer(status=302, location=location)
        assert agent.http()["status"] == 302
    upstream.answer(status=307, location=storage.url + "/")
    assert agent.http(method="POST", body={})["status"] == 307 and storage.connections == 0 and len(upstream.requests) == 7
    storage.answer(status=302, location=f"http://localhost:{port}/")
    assert "`redirect_hosts`" in agent.http()["notice"] and len(storage.requests) == 1
    storage.answer(status=302, location="/again")
    assert "5 before it" in agent.http()["notice"]


def test_a_wildcard_names_hosts_behind_a_proxy(warden, home, upstream, proxy):
    with closing(Upstream(home, "a1.files.test")) as storage:
        proxy.ports[443] = storage.port
        network = table("[network]", proxy=proxy.url, ca_file=storage.ca_file)
        bad = [http_preset(upstream.url, f"bad{n}", redirect_hosts=[host]) for n, host in enumerate(["*.test", "*files.test", "files.test/a", "http://files.test"])]
        agent = warden.set_up(network + http_preset(upstream.url, redirect_hosts=["*.files.test"])).serve()
        for host, status in [("A1.files.test", 200), ("a1.files.test.other.test", 302), ("otherfiles.test", 302)]:
            upstream.answer(status=302, location=f"https://{host}/x")
            assert agent.http()["status"] == status
        assert len(proxy.requests) == 1
    warden.config.write_text(network + "".join(bad))
    assert ["`redirect_hosts`" in preset["problem"] for preset in warden.serve().call("list_presets")["disabled"]] == [True] * 4
