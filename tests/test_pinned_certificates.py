"""A server's own certificate as a preset's `ca_file`."""

import datetime
import shutil
import ssl
import subprocess
from contextlib import closing

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support import servers
from support.common import KEY, eventually, http_preset, table
from support.programs import Run, program_preset

CURVE = "-newkey ec -pkeyopt ec_paramgen_curve:P-256"


def self_signed(home, name="own", options=CURVE):
    """Its key is beside it, with the ending .key."""
    subprocess.run(f"openssl req -x509 {options} -nodes -subj /CN=nas -keyout {name}.key -out {name}.pem", shell=True, cwd=home, check=True, capture_output=True)
    return home / f"{name}.pem"


def present(https, certificate, version=ssl.TLSVersion.TLSv1_3):
    https.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    https.tls.maximum_version = version
    https.tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
    return certificate


@pytest.mark.parametrize("options, version", [
    ("-newkey rsa:2048", ssl.TLSVersion.TLSv1_3), ("-newkey rsa:2048", ssl.TLSVersion.TLSv1_2), ("-newkey ed25519", ssl.TLSVersion.TLSv1_3),
    (f"{CURVE} -addext subjectAltName=DNS:nas.lan", ssl.TLSVersion.TLSv1_3),
])
def test_the_cure_trusts_that_certificate_for_one_preset(warden, https, options, version):
    own = present(https, self_signed(warden.home, options=options), version)
    agent = warden.set_up(http_preset(https.url) + http_preset(https.url, "other")).serve()
    assert "mcp-warden preset set NAME ca_file FILE" in agent.http().error and https.requests == []
    warden.run("preset", "set", "api", "ca_file", own)
    assert agent.http()["status"] == 200 and https.last.headers["authorization"] == f"Bearer {KEY}"
    assert "not trusted" in agent.http(preset="other").error


def test_a_renewed_certificate_needs_the_owner_again(warden, https):
    own = present(https, self_signed(warden.home))
    assert warden.set_up(http_preset(https.url, ca_file=own)).serve().http()["status"] == 200
    # The same name and the same key.
    shutil.copy(own.with_suffix(".key"), warden.home / "new.key")
    subprocess.run("openssl req -x509 -key new.key -subj /CN=nas -out new.pem", shell=True, cwd=warden.home, check=True)
    new = present(https, warden.home / "new.pem")
    assert "preset confirm" in warden.serve().http().error
    shutil.copy(new, own)
    assert warden.serve().http().failed and len(https.requests) == 1
    warden.run("preset", "confirm")
    assert warden.serve().http()["status"] == 200


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_the_server_must_hold_the_certificates_key(warden, https, version):
    """OpenSSL serves no certificate with another's key, but it does if only the public half was swapped in the key's file."""
    own, other = self_signed(warden.home), self_signed(warden.home, "other")
    keys = [serialization.load_pem_private_key(path.with_suffix(".key").read_bytes(), None) for path in (own, other)]
    right, wrong = (key.public_key().public_bytes(serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint) for key in keys)
    mixed = keys[1].private_bytes(serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).replace(wrong, right)
    own.with_suffix(".key").write_text(ssl.DER_cert_to_PEM_cert(mixed).replace("CERTIFICATE", "PRIVATE KEY"))
    present(https, own, version)
    assert "BadSignature" in warden.set_up(http_preset(https.url, ca_file=own)).serve().http().error and https.requests == []


@pytest.mark.parametrize("first_day", [-60, 30])
def test_its_dates_still_count(warden, https, first_day):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=nas")
    start = datetime.datetime.now(datetime.UTC) + datetime.timedelta(first_day)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, start.replace(tzinfo=None), start.replace(tzinfo=None) + datetime.timedelta(30))
    own = warden.home / "own.pem"
    own.write_bytes(builder.add_extension(x509.BasicConstraints(True, None), True).sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    own.with_suffix(".key").write_bytes(key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    assert "outside its dates" in warden.set_up(http_preset(https.url, ca_file=present(https, own))).serve().http().error and https.requests == []


def test_version_1_is_refused_with_a_cure(warden, https):
    subprocess.run(f"openssl req -new {CURVE} -nodes -subj /CN=nas -keyout old.key | openssl x509 -req -signkey old.key -out old.pem",
                   shell=True, cwd=warden.home, check=True, capture_output=True)
    old = present(https, warden.home / "old.pem")
    answer = warden.set_up(http_preset(https.url, ca_file=old)).serve().http()
    # From 3.2 on, OpenSSL makes version 3 here too.
    if x509.load_pem_x509_certificate(old.read_bytes()).version == x509.Version.v1:
        assert "version 1" in answer.error and "openssl req -x509" in answer.error and https.requests == []
    else:
        assert answer["status"] == 200


def test_programs_reach_it_with_and_without_the_key(warden, https):
    own = present(https, self_signed(warden.home))
    run = Run(warden.set_up(program_preset(https, ca_file=own)))
    assert run.request(f"{https.url}/ok").status == 200 and https.last.headers["authorization"] == f"Bearer {KEY}"
    assert run.request(f"{https.url}/public", headers={}).status == 200 and "authorization" not in https.last.headers
    present(https, self_signed(warden.home, "other"))
    assert run.request(f"{https.url}/public", headers={}).status == 502 and len(https.requests) == 2


def test_the_networks_file_pins_nothing(warden, https):
    warden.set_up(table("[network]", ca_file=present(https, self_signed(warden.home))) + program_preset(https, ca_file=None))
    assert "not trusted" in warden.serve().http().error and Run(warden).request(f"{https.url}/ok", headers={}).status == 502 and https.requests == []


def test_postgres(connect, home):
    own = self_signed(home)
    with closing(servers.Postgres()) as server:
        (server.dir / "cert.pem").write_text(own.read_text()), (server.dir / "key.pem").write_text(own.with_suffix(".key").read_text())
        server.sql("SELECT pg_reload_conf()", "admin")
        queries = {"q": "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"}
        query = connect(server, queries, server.preset(queries, "other", ca_file=self_signed(home, "other")), ca_file=own)
        assert eventually(lambda: query("q").data.get("rows")) == [{"ssl": True}] and "ca_file FILE" in query("q", preset="other").error


def test_redis(connect, home):
    own, queries = self_signed(home), {"q": "ECHO $1"}
    with closing(servers.Redis("--tls-cert-file", own, "--tls-key-file", own.with_suffix(".key"))) as server:
        other = server.preset(queries, "other", port=server.tls_port, ca_file=self_signed(home, "other"))
        query = connect(server, queries, other, port=server.tls_port, ca_file=own)
        assert query("q", "x")["rows"] == ["x"] and "ca_file FILE" in query("q", "x", preset="other").error


def test_mysql(connect, home):
    own, queries = self_signed(home), {"q": "SHOW SESSION STATUS LIKE 'Ssl_version'"}
    with closing(servers.MariaDb(f"--ssl-cert={own}", f"--ssl-key={own.with_suffix('.key')}")) as server:
        query = connect(server, queries, server.preset(queries, "other", ca_file=self_signed(home, "other")), ca_file=own)
        assert query("q")["rows"][0]["Value"].startswith("TLS") and "ca_file FILE" in query("q", preset="other").error


def with_system_authority(warden, authority):
    """Makes `authority` the only one of the system, as `warden` sees it."""
    (directory := warden.home / "certs").mkdir()
    shutil.copy(authority, directory / "ca-certificates.crt")
    warden.prefix = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-ec", f'mount --bind {directory} /etc/ssl/certs; exec "$@"', "sh"]


@pytest.mark.parametrize("name", ["postgres", "mariadb", "redis"])
def test_a_database_with_a_ca_file_trusts_no_system_authority(warden, connect, request, name):
    server = request.getfixturevalue(name)
    with_system_authority(warden, server.dir / "ca.pem")
    queries, secure = {"q": "PING" if name == "redis" else "SELECT 1"}, dict(host="localhost", port=getattr(server, "tls_port", server.port), tls=True)
    query = connect(server, queries, server.preset(queries, "own", ca_file=self_signed(warden.home), **secure), **secure)
    assert not query("q").failed and "not trusted" in query("q", preset="own").error


def test_a_host_with_a_ca_file_trusts_no_system_authority_even_without_the_key(warden, https):
    with_system_authority(warden, https.ca_file)
    assert Run(warden.set_up(program_preset(https, ca_file=None))).request(f"{https.url}/public", headers={}).status == 200
    warden.run("preset", "set", "api", "ca_file", self_signed(warden.home))
    assert Run(warden).request(f"{https.url}/public", headers={}).status == 502 and "not trusted" in warden.serve().http().error
