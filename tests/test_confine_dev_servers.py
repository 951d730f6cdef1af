"""A server that a confined command starts opens on the owner's loopback, unless a key could be sent to its port."""

import socket
import subprocess

import pytest

from support.common import KEY, eventually, free_port, http_preset, table
from support.machine import OWN
from test_service import users  # noqa: F401

# Each line of input is `listen ADDRESS PORT` or `close PORT`. At its end, it prints all that its servers have received.
SERVERS = """
import socket, sys, threading
servers, received = {}, []
def serve(server):
    while True:
        try: visitor = server.accept()[0]
        except OSError: return
        received.append(visitor.recv(9999)), visitor.sendall(b"got " + received[-1]), visitor.close()
for verb, *address, port in map(str.split, sys.stdin):
    if verb == "listen":
        servers[port] = socket.create_server((*address, int(port)), family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
        threading.Thread(target=serve, args=[servers[port]], daemon=True).start()
    else:
        servers[port].shutdown(socket.SHUT_RD), servers.pop(port).close()
    print(flush=True)
print(received)
"""
WEBSOCKET = """
const server = http.createServer((_, reply) => reply.end("page")).listen(5173, "localhost", () => console.log("ready"));
server.on("upgrade", (_, socket) => socket.write("HTTP/1.1 101 Switching\\r\\nUpgrade: websocket\\r\\nConnection: upgrade\\r\\n\\r\\n", () => socket.pipe(socket)));
"""


class Servers:
    def __init__(self, user, project, *flags):
        command = user.command("exec", "--confine", *flags, "--", "python3", "-c", SERVERS)
        self.run = subprocess.Popen(command, env=user.env, cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def do(self, *words):
        print(*words, file=self.run.stdin, flush=True)
        assert self.run.stdout.readline(), self.run.stderr.read()

    def end(self):
        """What the servers received, and the warnings."""
        received, warnings = self.run.communicate("", 60)
        return received.strip(), warnings.splitlines()


def visit(connection):
    with connection:
        connection.sendall(b"hello")
        return connection.recv(99)


def test_a_server_is_open_on_the_loopback_alone_for_as_long_as_it_listens(owner, machine):
    servers = Servers(owner, owner.project)
    for port, inside in enumerate(["127.0.0.1", "0.0.0.0", "::1", "::", "127.0.0.5"], 3000):
        servers.do("listen", inside, port)
        assert [visit(machine.connect(address, port)) for address in ("127.0.0.1", "::1")] == [b"got hello"] * 2, inside
        assert not machine.is_listening(OWN, port)
    servers.do("close", 3000)
    eventually(lambda: not machine.is_listening("127.0.0.1", 3000))
    servers.do("listen", "127.0.0.1", 3000)
    assert visit(machine.connect("127.0.0.1", 3000)) == b"got hello"
    assert servers.end()[1] == [] and not machine.is_listening("127.0.0.1", 3001)
    assert [row["method"] for row in owner.audit("--preset", "(sandbox)")] == ["dev_server_opened"] * 6


def test_pages_and_websockets_of_a_node_server_pass(owner, machine):
    run = owner.start(owner.binary, "exec", "--confine", "--only-presets", "--", "node", "-e", WEBSOCKET, stdout=subprocess.PIPE)
    assert run.stdout.readline() == b"ready\n"
    assert owner.outside("curl -sS -Z --parallel-immediate 'localhost:5173/[1-100]'").stdout == "page" * 100
    with machine.connect("127.0.0.1", 5173) as browser:
        browser.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n")
        assert browser.recv(999).startswith(b"HTTP/1.1 101")
        for frame in (b"\x81\x02hi", b"\x81\x05again"):
            browser.sendall(frame)
            assert browser.recv(99) == frame


def test_a_port_that_is_taken_stays_the_owners_and_is_named_once(owner, machine):
    owners, servers = machine.serve("::1", 3000), Servers(owner, owner.project)
    servers.do("listen", "127.0.0.1", 3000)
    assert not machine.is_listening("127.0.0.1", 3000)
    owners.close()
    servers.do("listen", "127.0.0.1", 3001)
    assert not machine.is_listening("127.0.0.1", 3000)
    _, (warning,) = servers.end()
    assert "port 3000" in warning and "another program has that port" in warning


def test_a_test_suites_brief_servers_fill_neither_the_log_nor_the_terminal(owner, machine):
    machine.serve("127.0.0.1", 40000), machine.serve("127.0.0.1", 40001)
    servers = Servers(owner, owner.project)
    for port in [40000, *range(41000, 41100)]:
        servers.do("listen", "127.0.0.1", port), servers.do("close", port)
    servers.do("listen", "127.0.0.1", 40001), servers.do("listen", "127.0.0.1", 40002)
    assert [visit(machine.connect("127.0.0.1", 40002)) for _ in range(2)] == [b"got hello"] * 2
    assert "port 40001" in servers.run.stderr.readline() and servers.end()[1] == []
    assert [row["host"] for row in owner.audit("--preset", "(sandbox)")] == ["localhost:40002"]


def test_only_so_many_servers_are_opened(owner, machine):
    servers = Servers(owner, owner.project)
    for port in range(3000, 3065):
        servers.do("listen", "127.0.0.1", port)
    assert machine.is_listening("127.0.0.1", 3063) and not machine.is_listening("127.0.0.1", 3064)
    _, (warning,) = servers.end()
    assert "port 3064" in warning and "64 of its servers are open" in warning


def test_no_port_that_the_config_names_is_opened_whatever_the_runs_scope(owner, machine):
    issuer = {"type": "oauth2", "token_url": "http://localhost:4003/token", "client_id": "id", "client_secret": "key", "grant": "client_credentials"}
    login = dict(user="me", approval="auto", description="A host")
    config = table("[network]", proxy="http://127.0.0.1:4000") + http_preset("http://127.0.0.1:4001", env=["API_KEY"])
    config += http_preset("http://localhost:4002", "other", auth=issuer)
    config += table("[[preset]]", name="shell", type="ssh", host="localhost", port=4004, secret="key", known_hosts=owner.write("known_hosts", ""), allowed_commands=["true"], **login)
    config += table("[[preset]]", name="db", type="postgres", host="alias.test", database="app", secret="key", queries=[{"name": "one", "template": "SELECT 1"}], **login)
    config += table("[[server]]", name="wiki", url="http://127.0.0.1:4005/mcp", auth={"type": "bearer", "secret": "key"})
    owner.config.write_text(config)
    assert "disabled" not in owner.run("preset", "confirm").stderr
    owner.env["HTTPS_PROXY"] = "http://me:password@localhost:4006"
    owner.env.update(https_proxy="localhost:4008", npm_config_proxy="http://localhost:4009", NO_PROXY="localhost:4007")
    servers, named = Servers(owner, owner.project, "--preset", "api"), [*range(4000, 4007), 4008, 4009, 5432]
    for port in [*named, 4007]:
        servers.do("listen", "127.0.0.1", port)
        assert machine.is_listening("127.0.0.1", port) == (port == 4007), port
    assert sum("a key could be sent there" in warning for warning in servers.end()[1]) == len(named)


def test_a_preset_that_is_confirmed_during_the_run_closes_its_port(owner, machine):
    servers = Servers(owner, owner.project)
    servers.do("listen", "127.0.0.1", 3000)
    assert visit(machine.connect("127.0.0.1", 3000)) == b"got hello"
    owner.config.write_text(http_preset("http://127.0.0.1:3000", "late") + http_preset("http://127.0.0.1:3001", "later"))
    owner.run("preset", "confirm")
    owner.run("call", "proxy_http", "preset_name=late", "method=GET", "path=/ok", code=None)
    servers.do("listen", "127.0.0.1", 3001)
    assert not machine.is_listening("127.0.0.1", 3000) and not machine.is_listening("127.0.0.1", 3001)
    received, warnings = servers.end()
    assert received == "[b'hello']" and len(warnings) == 2


def test_a_preset_that_is_only_written_during_the_run_closes_its_port_too(owner, machine):
    servers = Servers(owner, owner.project)
    servers.do("listen", "127.0.0.1", 3000), servers.do("listen", "127.0.0.1", 3001)
    owner.config.write_text(http_preset("http://127.0.0.1:3000", "unconfirmed"))
    with machine.connect("127.0.0.1", 3000) as vault:
        assert vault.recv(9) == b""
    assert visit(machine.connect("127.0.0.1", 3001)) == b"got hello"
    owner.config.write_text("[[preset")
    with machine.connect("127.0.0.1", 3001) as vault:
        assert vault.recv(9) == b""
    received, warnings = servers.end()
    assert received == "[b'hello']" and "a key could be sent there" in warnings[0] and any("it is not known whether" in warning for warning in warnings)


def test_with_a_service_its_ports_and_the_users_own_stay_closed(users):  # noqa: F811
    project, (of_service, own, free) = users.agent.home / "project", [free_port() for _ in range(3)]
    users.agent.shell(f"mkdir {project}")
    users.owner.shell(f"cat >>{users.owner.config}", input=http_preset(f"http://127.0.0.1:{of_service}", "down")), users.owner.run("preset", "confirm")
    servers = Servers(users.agent, project, "--connect", users.socket)
    servers.do("listen", "127.0.0.1", of_service), servers.do("listen", "127.0.0.1", free)
    users.agent.run("secret", "add", "key", input=KEY)
    users.agent.shell(f"cat >{users.agent.config}", input=http_preset(f"http://127.0.0.1:{own}")), users.agent.run("preset", "confirm")
    servers.do("listen", "127.0.0.1", own)
    assert visit(socket.create_connection(("127.0.0.1", free))) == b"got hello"
    for port in (of_service, own):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))
    assert all("a key could be sent there" in servers.run.stderr.readline() for _ in range(2))
    servers.end()
