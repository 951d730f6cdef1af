"""The further kinds of authentication, each judged by an independent implementation."""

import base64
import hashlib
import os
import signal
import time
import urllib.parse
from contextlib import closing
from types import SimpleNamespace

import botocore.auth
import jwt
import oauthlib.oauth2
import pytest
import trustme
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from support.common import KEY, MARK, eventually, http_preset
from support.programs import Run
from support.servers import Daemon
from support.upstream import reply
from support.write_faults import unwritable_store
from test_faults import small_disk  # noqa: F401


def test_a_key_in_the_query_is_ours_alone_to_send(warden, desktop, upstream):
    agent = warden.set_up(http_preset(upstream.url, auth={"type": "query", "name": "api_key", "secret": "key"}, approval="prompt")).serve()
    upstream.respond = lambda seen: reply({"self": seen.target}, link=f"<{seen.target}>")
    assert agent.http(query={"a": 1})["body"] == {"self": f"/ok?a=1&api_key={MARK}"}
    assert urllib.parse.parse_qs(upstream.last.target.partition("?")[2]) == {"a": ["1"], "api_key": [KEY]}
    for arguments in [dict(query={"API_KEY": 1}), dict(path="/ok?api.key[]=1"), dict(body={"api_key": 1}, body_format="form")]:
        assert "carries the credential" in agent.http(**arguments).error
    upstream.respond = lambda seen: [b""]
    assert KEY[:8] not in agent.http().error + desktop.shown[-1].body and warden.files_holding(KEY[:8]) == []


class Authority(oauthlib.oauth2.RequestValidator):
    """oauthlib's server. A refresh token works once."""

    def __init__(self):
        self.access, self.refresh, self.issued, self.lifetime, self.delay = set(), "first refresh token", 0, 3600, 0.2
        self.server = oauthlib.oauth2.Server(self, token_expires_in=lambda request: self.lifetime)

    def authenticate_client(self, request):
        pair = [request.client_id, request.client_secret]
        if basic := request.headers.get("authorization"):
            pair = [urllib.parse.unquote_plus(part) for part in base64.b64decode(basic[6:]).decode().split(":")]
        request.client = SimpleNamespace(client_id=pair[0])
        return pair == ["my app", KEY]

    def validate_refresh_token(self, token, *_, **__):
        return token == self.refresh

    def save_bearer_token(self, token, *_, **__):
        self.access.add(token["access_token"])
        self.refresh, self.issued = token.get("refresh_token"), self.issued + 1

    validate_grant_type = validate_scopes = lambda *_, **__: True
    get_default_scopes = get_original_scopes = lambda *_, **__: ["read", "write"]

    def respond(self, seen):
        if seen.target != "/token":
            is_valid = seen.headers["authorization"].removeprefix("Bearer ") in self.access
            return reply({"got": seen.headers["authorization"], "refresh": self.refresh}, 200 if is_valid else 401)
        _, body, status = self.server.create_token_response("https://localhost/token", "POST", seen.body.decode(), seen.headers)
        time.sleep(self.delay)
        return reply(body.encode(), status)


@pytest.fixture
def oauth(warden, https):
    authority = Authority()
    https.respond = authority.respond

    def start(grant, env=None, **keys):
        auth = dict(type="oauth2", grant=grant, token_url=f"{https.url}/token", client_id="my app", client_secret="key", scopes=["read", "write"], **keys)
        warden.set_up(http_preset(https.url, auth=auth, ca_file=https.ca_file, env=env), key=KEY, refresh=authority.refresh)
        return authority, warden.serve()
    return start


@pytest.mark.parametrize("client_auth", ["basic", "body"])
def test_ten_calls_share_one_token_and_a_401_causes_one_refresh(warden, oauth, client_auth):
    authority, agent = oauth("client_credentials", client_auth=client_auth)
    for issued in (1, 2):
        results = [agent.result(ident) for ident in [agent.start_http() for _ in range(10)]]
        assert {result["body"]["got"] for result in results} == {f"Bearer {MARK}"} and {result["status"] for result in results} == {200}
        assert authority.issued == issued
        authority.access.clear()
    authority.save_bearer_token = lambda *_, **__: setattr(authority, "issued", authority.issued + 1)
    assert agent.http()["status"] == 401 and authority.issued == 3
    warden.run("secret", "add", "key", input="a wrong secret")
    assert "invalid_client" in agent.http().error


def test_a_program_gets_a_fresh_token_after_a_401(warden, https, oauth):
    authority, _ = oauth("client_credentials", env=["API_KEY"])
    run, url = Run(warden), f"{https.url}/ok"
    for body, statuses in [(b"small", [200]), (b"small", [200]), (b"streamed" * 200_000, [401, 200])]:
        answers = [run.request(url, "POST", body) for _ in statuses]
        assert [answer.status for answer in answers] == statuses and f"Bearer {MARK}" in answers[-1].text and https.last.body == body
        authority.access.clear()


@pytest.mark.parametrize("has_keychain", [False, True])
def test_a_rotated_refresh_token_is_stored_for_all_servers(warden, request, oauth, has_keychain):
    if has_keychain:
        request.getfixturevalue("desktop")
    authority, first = oauth("refresh_token", refresh_token="refresh")
    agents, authority.lifetime = [first, warden.serve(), warden.serve()], 0
    for _ in range(2):
        assert all(agent.result(ident)["status"] == 200 for agent, ident in [(agent, agent.start_http()) for agent in agents])
    ident = first.start_http()
    eventually(lambda: authority.issued == 7)
    first.notify("notifications/cancelled", requestId=ident)
    assert warden.serve().http()["body"]["refresh"] == MARK and warden.files_holding(authority.refresh) == []


def test_a_server_that_ends_during_a_refresh_stores_the_new_token_first(warden, oauth):
    authority, agent = oauth("refresh_token", refresh_token="refresh")
    authority.delay = 1.5
    agent.start_http()
    eventually(lambda: authority.issued)
    os.kill(agent.processes()["vault"], signal.SIGTERM)
    assert warden.serve().http()["status"] == 200


def test_a_refresh_token_is_not_spent_while_the_store_cannot_be_written(warden, oauth):
    authority, agent = oauth("refresh_token", refresh_token="refresh")
    with unwritable_store(warden):
        assert "store cannot be written" in agent.http().error and authority.issued == 0
    assert agent.http()["status"] == 200


@pytest.mark.parametrize("ends_first", [False, True], ids=["server goes on", "server ends"])
def test_a_refresh_token_that_meets_a_full_disk_is_stored_once_there_is_room(warden, https, small_disk, oauth, ends_first):  # noqa: F811
    authority, agent = oauth("refresh_token", refresh_token="refresh")
    https.respond = lambda seen: small_disk.fill() and authority.respond(seen)
    agent.http()
    https.respond = authority.respond
    if ends_first:
        os.kill(agent.processes()["vault"], signal.SIGTERM)
    time.sleep(1.5)
    small_disk.free()
    assert warden.serve().http()["status"] == 200 and authority.issued == 2


def test_odd_token_replies_lose_nothing_and_name_their_cure(https, oauth):
    authority, agent = oauth("refresh_token", refresh_token="refresh")
    for answer, cure in [(reply(b"<html>", 404), "`token_url`"), (reply(b"", 503), "later"), (reply(b'<a href="/?a=1&access_token=x">'), "not JSON"), (reply({"access_token": ""}), "not JSON")]:
        https.respond = lambda seen: answer
        assert cure in agent.http().error
    https.answer({"access_token": "an access token", "token": "the same", "refresh_token": "", "expires_in": 0.0})
    assert agent.http()["status"] == 200
    https.respond = authority.respond
    authority.access.add("an access token")
    assert agent.http()["status"] == 200 and authority.issued == 1


def test_extra_parameters_reach_the_issuer(warden, https, oauth):
    _, agent = oauth("client_credentials", env=["API_KEY"], audience="https://api.test/v2/", resource="urn:a b&c", token_params={"organization": "org_1"})
    assert agent.http()["status"] == Run(warden).request(f"{https.url}/ok").status == 200
    expected = dict(grant_type="client_credentials", scope="read write", audience="https://api.test/v2/", resource="urn:a b&c", organization="org_1")
    assert [dict(urllib.parse.parse_qsl(seen.body.decode())) for seen in https.requests if seen.target == "/token"] == [expected] * 2
    assert "cannot hold `client_secret`" in warden.run("preset", "set", "api", "auth.token_params", '{client_secret = "x"}', code=1).stderr


def test_a_token_reply_may_be_a_form(https, oauth):
    _, agent = oauth("refresh_token", refresh_token="refresh")
    form = reply(b"access_token=an%2Faccess%2Btoken&expires_in=0&refresh_token=the+next+refresh+token\n", content_type="text/plain")
    https.respond = lambda seen: form if seen.target == "/token" else reply([seen.headers["authorization"], "the next refresh token"])
    assert [agent.http()["body"] for _ in range(2)] == [[f"Bearer {MARK}", MARK]] * 2 and https.last.headers["authorization"] == "Bearer an/access+token"
    assert urllib.parse.parse_qs(https.requests[2].body.decode())["refresh_token"] == ["the next refresh token"]


def test_an_issuers_error_is_quoted_in_any_shape_and_nothing_else_is(https, oauth):
    _, agent = oauth("client_credentials")
    for body, said in [({"error": {"message": f"Bad secret {KEY}", "type": "OAuthException", "code": 1, "token": "unquoted"}}, f"OAuthException: Bad secret {MARK}"),
                       ({"errors": [{"message": "No such client"}], "id_token": "unquoted"}, "No such client"),
                       (b"error=bad_client&error_description=No+such+client&id_token=unquoted", "bad_client: No such client"), (b'"unquoted"', "status 400")]:
        https.answer(body, 400)
        assert said in (error := agent.http().error) and "unquoted" not in error


@pytest.mark.parametrize("service", ["execute-api", "aoss", "s3", "s3-object-lambda", "s3-outposts", "s3express"])
def test_sigv4_equals_botocores(warden, upstream, service):
    auth = dict(type="aws_sigv4", region="eu-west-1", service=service, access_key_id="id", secret_access_key="key", session_token="session")
    preset = http_preset(upstream.url, auth=auth, allowed_parameters=["a", "A", "a-b", "acl", "b", "x"] if service.startswith("s3") else None)
    agent = warden.set_up(preset, id="AKIDTESTTESTTEST", key=KEY, session="a/session+token=").serve()
    upstream.respond = lambda seen: reply(seen.headers)
    for path, query in [("/ok", {}), ("/ok/a b+c/é(1)/x:y=z~*", {"b": "1 2+3/é", "a": ["2", "10"], "a-b": "", "A": "*"}), ("/ok/a%2Fb/?acl&x=a+b", {})]:
        shown = agent.http(path, "POST", query=query, body={"a": "é"}, headers={"Prefer": "a   b"})["body"]
        seen = upstream.last
        names = seen.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
        signer = (botocore.auth.S3SigV4Auth if service.startswith("s3") else botocore.auth.SigV4Auth)(Credentials("AKIDTESTTESTTEST", KEY), service, "eu-west-1")
        same = AWSRequest("POST", upstream.url + seen.target, {name: seen.headers[name] for name in names}, seen.body)
        same.context["timestamp"] = seen.headers["x-amz-date"]
        assert seen.headers["authorization"].endswith("=" + signer.signature(signer.string_to_sign(same, signer.canonical_request(same)), same))
        assert {"host", "x-amz-security-token"} <= set(names) and shown["x-amz-security-token"] == MARK and shown["authorization"].endswith(MARK)
        assert "accept-encoding" not in names and ("content-length" in names) == (service != "aoss")
        if service.startswith("s3"):
            assert seen.target.partition("?")[0] == urllib.parse.quote(urllib.parse.unquote(path.partition("?")[0]), safe="/~")
        if service != "execute-api":
            assert seen.headers["x-amz-content-sha256"] == hashlib.sha256(seen.body).hexdigest() and "x-amz-content-sha256" in names


def s3_error(code, status):
    return reply(f"<Error><Code>{code}</Code></Error>".encode(), status, content_type="application/xml")


@pytest.mark.parametrize("service, refusal, other_error", [
    ("s3", s3_error("ExpiredToken", 400), s3_error("AccessDenied", 403)),
    ("s3", reply(b"", 400), reply(b"", 403)),
    ("sts", s3_error("ExpiredToken", 403), reply(b"", 404)),
    ("dynamodb", reply({"__type": "com.amazon.coral.service#ExpiredTokenException"}, 400), reply({}, 400, x_amzn_errortype="ValidationException")),
    ("lambda", reply({}, 403, x_amzn_errortype="ExpiredTokenException"), reply({}, 403, x_amzn_errortype="AccessDeniedException")),
], ids=["s3", "no body", "sts", "dynamodb", "lambda"])
def test_an_expired_session_is_fetched_afresh(warden, upstream, service, refusal, other_error):
    value = warden.home / "value"
    value.write_text("the first session")
    auth = dict(type="aws_sigv4", region="eu-west-1", service=service, access_key_id="id", secret_access_key="key", session_token="session")
    warden.set_up(http_preset(upstream.url, auth=auth, env=["API_KEY"]), id="AKIDTESTTESTTEST", key=KEY, session="to be replaced")
    warden.run("secret", "add", "session", "--from-command", "--", "cat", value)
    agent, run = warden.serve(), Run(warden)
    for send in (agent.http, lambda: run.request(f"{upstream.url}/ok")):
        old, sent = value.read_text(), []
        for answer in (reply({}), other_error, refusal, reply({})):
            upstream.respond = lambda seen: answer
            send(), sent.append(upstream.last.headers["x-amz-security-token"]), value.write_text(f"after {old}")
        assert sent == [old, old, old, f"after {old}"]


@pytest.mark.parametrize("form", [serialization.PrivateFormat.TraditionalOpenSSL, serialization.PrivateFormat.PKCS8])
def test_a_github_app_trades_its_key_for_a_token(warden, upstream, form):
    key, claims = rsa.generate_private_key(65537, 2048), []

    def respond(seen):
        bearer = seen.headers["authorization"].removeprefix("Bearer ")
        if seen.target == "/api/v3/app/installations/99/access_tokens":
            claims.append((bearer, jwt.decode(bearer, key.public_key(), ["RS256"], issuer="12")))
            return reply({"token": "ghs_installation_token", "expires_at": "2999-01-01T00:00:00Z"}, 201)
        return reply([bearer, claims[0][0]], 200 if bearer == "ghs_installation_token" else 401)

    upstream.respond = respond
    pem = key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()
    agent = warden.set_up(http_preset(upstream.url + "/api/v3", auth=dict(type="github_app", app_id=12, installation_id=99, private_key="key")), key=pem).serve()
    assert [agent.http().data["body"], agent.http()["status"]] == [[MARK, MARK], 200]
    assert len(claims) == 1 and claims[0][1]["exp"] - claims[0][1]["iat"] <= 600


def test_git_gets_a_github_apps_token_as_a_password(warden, upstream):
    pem = rsa.generate_private_key(65537, 2048).private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    upstream.answer({"token": "ghs_installation_token"})
    auth = dict(type="github_app", app_id=12, installation_id=99, private_key="key")
    run = Run(warden.set_up(http_preset(upstream.url, auth=auth, env=["API_KEY"], git={"fetch": ["a/b"]}), key=pem.decode()))
    assert "ghs_" not in run.request(f"{upstream.url}/a/b.git/info/refs?service=git-upload-pack").text
    assert base64.b64decode(upstream.last.headers["authorization"].removeprefix("Basic ")) == b"x-access-token:ghs_installation_token"


def test_nginx_accepts_the_client_certificate(warden):
    clients = trustme.CA()
    mine = clients.issue_cert("me.test", common_name="me")
    with closing(Daemon()) as nginx:
        clients.cert_pem.write_to_path(nginx.dir / "clients.pem")
        temporary = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (nginx.dir / "conf").write_text(f"""daemon off; pid pid; events {{}} http {{ access_log off; {temporary} server {{
            listen 127.0.0.1:{nginx.port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem; ssl_client_certificate clients.pem;
            ssl_verify_client on; location / {{ return 200 "$ssl_client_s_dn|$http_authorization"; }} }} }}""")
        nginx.start("/usr/sbin/nginx", "-p", nginx.dir, "-c", "conf", "-e", "stderr")
        url, trust = f"https://localhost:{nginx.port}", dict(ca_file=nginx.dir / "ca.pem")
        presets = [http_preset(url, client_cert_secret="cert", client_key_secret="cert_key", **trust), http_preset(url, "none", **trust),
                   http_preset(url, "alone", auth=None, client_cert_secret="both", **trust), http_preset(url, "keyless", client_cert_secret="cert", **trust)]
        agent = warden.set_up("".join(presets), key=KEY, cert=mine.cert_chain_pems[0].bytes().decode(), cert_key=mine.private_key_pem.bytes().decode(),
                              both=mine.private_key_and_cert_chain_pem.bytes().decode()).serve()
        assert "CN=me" in agent.http()["body"] and agent.http()["body"].endswith(f"|Bearer {MARK}") and agent.http(preset="alone")["body"].endswith("|")
        assert agent.http(preset="none")["status"] == 400 and "`client_key_secret`" in agent.http(preset="keyless").error
