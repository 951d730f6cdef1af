"""proxy_http: what is sent, and what comes back."""

import base64
import gzip
import json
import random
import time
import urllib.parse
from contextlib import closing

import pytest

from support.common import KEY, MARK, free_port, http_preset, table
from support.upstream import Proxy, Upstream, reply

ORDINARY = ["/ok/group%2Fproject", "/ok/a%20b", "/ok/caf%C3%A9", "/ok/main...topic", "/ok/.github", "/ok/v1:run", "/ok/a%2fb", "/ok/",
            "/ok/100%25", "/ok/file%2Ejson", "/ok/c%23", "/ok/a+b@c,d=e;f", "/ok/x[1]", "/ok/..x", "/ok?a=b%20c&d=../e"]
REFUSED = ["/ok/../admin", "/ok/%252e%252e/admin"]


def test_ordinary_paths_arrive_unchanged(agent, upstream):
    for path in ORDINARY:
        assert agent.http(path)["status"] == 200
    assert [seen.target for seen in upstream.requests] == ORDINARY
    agent.http("/ok/a b/é")
    assert upstream.last.target == "/ok/a%20b/%C3%A9"


def test_tricky_paths_never_arrive(agent, upstream):
    assert [path for path in REFUSED if not agent.http(path).failed] == []
    assert upstream.requests == []


def test_method_overrides_are_refused_everywhere(agent, upstream):
    parts = '--b\r\nContent-Disposition: form-data; name="_method"\r\n\r\nDELETE\r\n--b--'
    for arguments in [
        dict(query={"_method": "DELETE"}),
        dict(body=parts, body_format="text", headers={"Content-Type": "multipart/form-data; boundary=b"}),
    ]:
        assert "method override" in agent.http(method="POST", **arguments).error, arguments
    assert upstream.requests == []
    assert agent.http(method="POST", body={"payment_method": "card", "text": "a&_method=b", "in": {"_method": 1}})["status"] == 200


def test_queries_take_numbers_booleans_and_lists(agent, upstream):
    agent.http("/ok?z=1", query={"n": 12345678901234567890123, "b": True, "l": ["a b", 2], "s": "&=é", "none": None})
    assert upstream.last.target == "/ok?z=1&n=12345678901234567890123&b=true&l=a%20b&l=2&s=%26%3D%C3%A9"
    agent.http(query='{"page": 2}', headers='{"Accept": "text/csv"}')
    assert (upstream.last.target, upstream.last.headers["accept"]) == ("/ok?page=2", "text/csv")


@pytest.mark.parametrize("arguments, content_type, sent", [
    (dict(body={"z": 2**70, "a": [1.5, None]}), "application/json", b'{"z":1180591620717411303424,"a":[1.5,null]}'),
    (dict(body="é\n{ }", body_format="text", headers={"content-type": "text/markdown"}), "text/markdown", "é\n{ }".encode()),
    (dict(), None, b""),
])
def test_bodies_are_encoded_as_asked(agent, upstream, arguments, content_type, sent):
    agent.http(method="post", **arguments)
    assert (upstream.last.headers.get("content-type"), upstream.last.body) == (content_type, sent)
    assert upstream.last.headers["content-length"] == str(len(sent))


def test_headers_are_harmless_allowed_or_fixed(warden, upstream):
    auth = {"type": "header", "name": "X-Api-Key", "prefix": "Key ", "secret": "key"}
    agent = warden.set_up(http_preset(upstream.url, auth=auth, allowed_headers=["X-Team"], headers={"Api-Version": "2"})).serve()
    agent.http(headers={"If-Match": '"1"', "Idempotency-Key": 7, "x-team": "a", "Api-Version": "2"})
    assert upstream.last.headers == {
        "if-match": '"1"', "idempotency-key": "7", "x-team": "a", "api-version": "2", "x-api-key": f"Key {KEY}", "accept": "*/*",
        "accept-encoding": "identity", "host": f"127.0.0.1:{upstream.port}", "user-agent": "mcp-warden/" + warden.run("-V").stdout.split()[1]}
    for name in ["Host", "X_API_KEY"]:
        assert agent.http(headers={name: "1"}).failed, name
    assert agent.http(headers={"Accept": "a\r\nHost: b"}).failed and len(upstream.requests) == 1


def test_basic_auth_and_its_pair_are_redacted(warden, upstream):
    agent = warden.set_up(http_preset(upstream.url, auth={"type": "basic", "username": "bot", "secret": "key"})).serve()
    upstream.respond = lambda seen: reply({"got": seen.headers["authorization"]})
    assert agent.http()["body"] == {"got": f"Basic {MARK}"}
    assert upstream.last.headers["authorization"] == "Basic " + base64.b64encode(f"bot:{KEY}".encode()).decode()


def test_an_echoed_secret_is_redacted_in_every_form(agent, upstream):
    forms = [KEY, urllib.parse.quote(KEY, safe=""), KEY.encode().hex(), KEY.encode().hex().upper(), base64.b64encode(KEY.encode()).decode()]
    escaped = "".join(f"\\u{ord(character):04x}" for character in KEY)
    body = json.dumps({"forms": forms, KEY: 1, "escaped": "?", "near": KEY[:19]}).replace("?", escaped).replace("/", "\\/")
    upstream.answer(gzip.compress(body.encode()), 401, content_encoding="gzip", location=f"/in?key={forms[1]}")
    result = agent.http()
    assert result["body"] == {"forms": [MARK] * 5, MARK: 1, "escaped": MARK, "near": KEY[:19]}
    assert (result["status"], result["headers"]["location"]) == (401, f"/in?key={MARK}")
    for padding in range(3):
        upstream.answer({"blob": base64.b64encode(b"x" * (30 + padding) + KEY.encode() + b"y" * 30).decode()})
        assert agent.http()["body"]["blob"].count(MARK) == 1
    upstream.answer(f"key: {KEY}".encode("utf-16"), content_type="text/plain")
    assert agent.http()["body"] == f"key: {MARK}"


def test_replies_keep_their_meaning(agent, upstream):
    upstream.answer(b'{"id": 123456789012345678901234567890, "price": 1.10}')
    assert '{"id":123456789012345678901234567890,"price":1.10}' in agent.http().text
    upstream.answer("café".encode("latin-1"), content_type="text/plain; charset=ISO-8859-1")
    assert agent.http()["body"] == "café"
    upstream.answer(b'"\\ud800"')
    assert agent.http()["body"] == '"\\ud800"'
    upstream.answer(b"\x89PNG\r\n\x1a\n\0\0", content_type="image/png")
    assert agent.http().data == {"status": 200, "headers": {"content-type": "image/png", "content-length": "10"}, "body": None,
                                 "notice": "The body is not shown: it is 10 bytes of binary data. A preset with `allow_files` can write it to a file, with `save_to`."}
    upstream.answer(b"", 302, Location="/ok/next", Link="<a>; rel=next", ETag='"1"', Retry_After=3, X_RateLimit_Remaining=0,
                    Set_Cookie="session=1", Server="x")
    assert agent.http().data == {"status": 302, "body": None, "headers": {
        "content-length": "0", "location": "/ok/next", "link": "<a>; rel=next", "etag": '"1"', "retry-after": "3", "x-ratelimit-remaining": "0"}}
    assert len(upstream.requests) == 5 and upstream.connections == 1


@pytest.mark.parametrize("answer, problem", [
    (reply(b"short", content_length=100), "ended early"),
    (b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\nhello\r\n", "ended early"),
    (reply(gzip.compress(b"x" * 1000)[:-9], content_encoding="gzip"), "ended early"),
    (reply(b"\x0b\x01\x80hi\x03", content_encoding="br"), "content encoding"),
    (f"{KEY} is no status line\r\n\r\n".encode(), "no reply"),
    (b"", "no reply"),
], ids=range(6))
def test_a_broken_reply_is_an_error(warden, agent, upstream, answer, problem):
    upstream.respond = lambda request: [answer]
    error = agent.http().error
    assert problem in error and KEY not in error
    assert len(upstream.requests) == 1 and warden.calls()[0]["outcome_kind"] == "err"


def test_a_long_result_is_cut_at_a_whole_element(agent, upstream):
    items = [{"id": n, "text": "é" * 40} for n in range(5000)]
    upstream.answer({"items": items, "total": 5000})
    result = agent.http()
    kept = result["body"]["items"]
    assert kept == items[:len(kept)] and result["body"]["total"] == 5000
    assert f"`items` has {len(kept)} of 5000 elements" in result["notice"] and 60_000 < len(result.text.encode()) <= 65536
    upstream.answer(("é\n" * 100_000).encode())
    result = agent.http()
    assert set(result["body"]) == {"é", "\n"} and "of 300000 bytes" in result["notice"] and len(result.text.encode()) <= 65536


def test_fields_and_the_size_limit(warden, upstream):
    presets = [http_preset(upstream.url, "few", response_fields=["items[].id", "page.next"]),
               http_preset(upstream.url, "small", max_response_bytes=50), http_preset(upstream.url, "large", max_response_bytes=500_000)]
    agent = warden.set_up("".join(presets)).serve()
    upstream.answer({"items": [{"id": 1, "private": "x"}, {"id": 2}], "page": {"next": None, "other": 1}, "more": 1})
    assert agent.http(preset="few")["body"] == {"items": [{"id": 1}, {"id": 2}], "page": {"next": None}}
    result = agent.http(preset="small")
    assert (result["status"], result["body"]) == (200, None) and "`max_response_bytes` (50)" in result["notice"]
    upstream.answer(b"private words")
    assert agent.http(preset="few")["body"] is None
    upstream.answer(list(range(50_000)))
    assert agent.http(preset="large").data.keys() == {"status", "headers", "body"}


def test_a_gzip_bomb_is_withheld(agent, upstream):
    upstream.answer(gzip.compress(b" " * 2**20) * 1000, content_encoding="gzip")
    assert "10485760" in agent.http()["notice"] and agent.peak_memory_mib() < 100


def test_time_outs_and_dead_hosts_name_the_cause(warden, upstream):
    agent = warden.set_up(http_preset(upstream.url, timeout_seconds=1) + http_preset(f"http://127.0.0.1:{free_port()}", "dead")).serve()

    def drip(request):
        yield reply(b"", content_length=1000)
        while not time.sleep(0.1):
            yield b"x"

    upstream.respond = drip
    assert "`timeout_seconds`" in agent.http().error
    assert "refused" in agent.http(preset="dead").error


def test_certificates_are_verified_whatever_the_environment_says(warden, https):
    with closing(Upstream(warden.home, "other.example")) as misnamed, closing(Proxy()) as proxy:
        presets = [http_preset(https.url), http_preset(misnamed.url, "misnamed", ca_file=misnamed.ca_file),
                   http_preset(https.url, "wrong", ca_file=misnamed.ca_file), http_preset(https.url, "right", ca_file="~/ca-localhost.pem")]
        env = {"SSL_CERT_FILE": str(https.ca_file), "SSL_CERT_DIR": str(warden.home), "HTTPS_PROXY": proxy.url, "all_proxy": proxy.url}
        agent = warden.set_up("".join(presets)).serve(env=env)
        assert "`ca_file`" in agent.http().error
        assert "certificate" in agent.http(preset="misnamed").error and "certificate" in agent.http(preset="wrong").error
        assert https.requests == misnamed.requests == []
        assert agent.http(preset="right")["status"] == 200 and proxy.requests == []


def test_the_configured_proxy_tunnels_https_only(warden, https, upstream):
    with closing(Proxy()) as proxy:
        network = dict(proxy=proxy.url, proxy_auth={"username": "me", "secret": "gate"}, ca_file=https.ca_file)
        presets = http_preset(https.url) + http_preset(upstream.url, "plain")
        agent = warden.set_up(table("[network]", **network) + presets, key=KEY, gate="open sesame").serve()
        assert agent.http()["status"] == agent.http(preset="plain")["status"] == 200
        [tunnel] = proxy.requests
        assert (tunnel.method, tunnel.target) == ("CONNECT", f"localhost:{https.port}")
        assert tunnel.headers["proxy-authorization"] == "Basic " + base64.b64encode(b"me:open sesame").decode()
        assert "proxy-authorization" not in https.last.headers

        warden.config.write_text(table("[network]", **network, no_proxy=["localhost"]) + presets)
        assert warden.serve().http()["status"] == 200 and len(proxy.requests) == 2
        assert "ignored until `mcp-warden preset confirm`" in warden.log.read_text()
        warden.run("preset", "confirm")
        assert warden.serve().http()["status"] == 200 and len(proxy.requests) == 2


def test_trace_logs_hold_no_secret(warden, https):
    https.answer({"echo": KEY})
    assert warden.set_up(http_preset(https.url, ca_file=https.ca_file)).serve(env={"RUST_LOG": "trace"}).http()["status"] == 200
    assert "broker is confined" in warden.log.read_text() and warden.files_holding(KEY) == []


def test_a_reply_that_redaction_inflates_is_withheld(warden, upstream):
    agent = warden.set_up(http_preset(upstream.url, max_response_bytes=10 << 20), key="x").serve()
    upstream.answer(b"x " * 1_000_000)
    assert "withheld" in agent.http()["notice"]


def test_no_way_of_splitting_a_reply_lets_the_secret_through(agent, upstream):
    chance, body = random.Random(4), f"a {KEY} {KEY.encode().hex()} z".encode()
    for _ in range(40):
        cuts = [0, *sorted(chance.sample(range(1, len(body)), chance.randint(1, 9))), len(body)]
        pieces, zipped = [body[start:end] for start, end in zip(cuts, cuts[1:])], chance.random() < 0.5
        chunks = [b"%x\r\n%s\r\n" % (len(piece), piece) for piece in (map(gzip.compress, pieces) if zipped else pieces)]
        head = b"HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: chunked\r\n" + b"content-encoding: gzip\r\n" * zipped + b"\r\n"
        upstream.respond = lambda seen: [head, *chunks, b"0\r\n\r\n"]
        assert agent.http()["body"] == f"a {MARK} {MARK} z"
