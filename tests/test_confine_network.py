"""Under `exec --confine` every connection comes to the broker with no proxy variable, and the command has a loopback of its own."""

import base64
import json
import socketserver
import subprocess
from ipaddress import ip_address

import pytest

from support.common import KEY, eventually
from support.machine import PRIVATE, PUBLIC, PUBLIC_IPV6
from support.programs import program_preset
from support.upstream import Proxy, Server, read_head, reply

BEARER = '-H "Authorization: Bearer $API_KEY"'
# As WSL2 and Incus do: a filter that allows all, whose listener stays open.
HOLD_THE_LISTENER = """
import ctypes, platform, struct, subprocess, sys
libc, allow = ctypes.CDLL(None), ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7fff0000))
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.syscall({"x86_64": 317, "aarch64": 277}[platform.machine()], 1, 8, struct.pack("HP", 1, ctypes.addressof(allow))) > 0
sys.exit(subprocess.call(sys.argv[1:]))
"""
HELPERS = """
import errno, socket
def greeting(host, port):
    with socket.create_connection((host, port)) as connection:
        return connection.recv(99).decode()
def attempt(host, port):
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as client:
        return errno.errorcode.get(client.connect_ex((host, port)), "connected")
"""


class Greeter(Server):
    """It speaks first, as SSH and MySQL do, and then gives back what it got once the client has closed its side."""

    def __init__(self):
        super().__init__(Greeting)


class Greeting(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write("{} {}".format(*self.request.getsockname()).encode())
        self.wfile.write(self.rfile.read())


class HastyProxy(socketserver.StreamRequestHandler):
    """It speaks SOCKS 5 and HTTP, and plays the host too, whose greeting leaves in one packet with the proxy's reply."""

    def handle(self):
        answer, greeting = self.socks() if self.rfile.peek(1)[0] == 5 else self.tunnel()
        self.wfile.write(answer + greeting.encode())

    def socks(self):
        def field():
            return self.rfile.read(self.rfile.read(1)[0]).decode()
        self.rfile.read(1), field(), self.wfile.write(b"\5\2"), self.rfile.read(1)
        login = f"{field()}:{field()}"
        self.wfile.write(b"\1\0")
        kind = self.rfile.read(4)[3]
        host = field() if kind == 3 else ip_address(self.rfile.read(4 * kind))
        return b"\5\0\0\1" + bytes(6), f"{login} {host} {int.from_bytes(self.rfile.read(2), 'big')}"

    def tunnel(self):
        request = read_head(self.rfile)
        login = base64.b64decode(request.headers["proxy-authorization"].split()[1]).decode()
        host, _, port = request.target.rpartition(":")
        return reply(status=403) if port == "5432" else b"HTTP/1.1 200 OK\r\n\r\n", f"{login} {host.strip('[]')} {port}"


def python(owner, source, *flags, **options):
    owner.write("project/script.py", HELPERS + source)
    return owner.inside("python3 script.py", *flags, **options)


def use_presets(owner, config):
    owner.config.write_text(config), owner.run("preset", "confirm")


def named_api(owner, machine, port=443, address=PUBLIC, **keys):
    api = machine.serve(address, port, owner.home, "api.test")
    api.url, machine.names["api.test"] = "https://api.test" + f":{port}" * (port != 443), address
    use_presets(owner, program_preset(api, **keys))
    return api


JAVA = """
public class Get { public static void main(String[] words) throws Exception {
    var request = java.net.http.HttpRequest.newBuilder(java.net.URI.create(words[0])).header("Authorization", "Bearer " + System.getenv("API_KEY"));
    java.net.http.HttpClient.newHttpClient().send(request.build(), java.net.http.HttpResponse.BodyHandlers.discarding());
} }
"""
CLIENTS = {
    "curl": f"curl -sSf {BEARER} $URL",
    "python": """python3 -c 'import http.client, os; c = http.client.HTTPSConnection(os.environ["URL"].split("/")[2])
c.request("GET", "/ok", headers={"Authorization": "Bearer " + os.environ["API_KEY"]}); c.getresponse()'""",
    "node": """node -e 'require("https").get(process.env.URL, {headers: {authorization: "Bearer " + process.env.API_KEY}}, reply => reply.resume())'""",
    "go": f"GH_TOKEN=none GH_NO_UPDATE_NOTIFIER=1 GH_TELEMETRY=0 GODEBUG=netdns=go gh api {BEARER} $URL",
    "java": "java Get.java $URL",
}


@pytest.mark.parametrize("client, port", [("curl", 443), *((client, 8443) for client in CLIENTS)])
def test_a_client_gets_its_key_added_with_no_proxy_variable(owner, machine, client, port):
    api = named_api(owner, machine, port)
    owner.write("project/Get.java", JAVA)
    done = owner.inside(f"! env | grep -i proxy= >&2; {CLIENTS[client]}", env={"URL": f"{api.url}/ok"})
    assert api.last.headers["authorization"] == f"Bearer {KEY}" and not done.stderr


def test_git_keeps_its_rewrites_and_its_helper_and_takes_no_proxy(owner, machine):
    forge = named_api(owner, machine, git={"fetch": ["acme/.*"]}, auth={"type": "bearer", "secret": "key"})
    refs = b"001e# service=git-upload-pack\n0000003e" + b"1" * 40 + b" refs/heads/main\0\n0000"
    answer = reply(refs, content_type="application/x-git-upload-pack-advertisement")
    forge.respond = lambda request: answer if "authorization" in request.headers else reply(status=401, www_authenticate='Basic realm="forge"')
    owner.write(".gitconfig", f"[http]\nproxy = http://{PRIVATE}:3128\n")
    assert "refs/heads/main" in owner.inside("git ls-remote git@api.test:acme/app.git").stdout
    assert KEY in forge.last.headers["authorization"]


def test_musl_c_ares_and_glibc_find_one_address_for_a_name(owner, machine):
    machine.names.update({"one.test": PUBLIC, "two.test": PUBLIC})
    source = """#include <arpa/inet.h>\n#include <netdb.h>\n#include <stdio.h>
    int main(void) { struct addrinfo hints = {.ai_flags = AI_ADDRCONFIG}, *found;
        return getaddrinfo("one.test", 0, &hints, &found) || puts(inet_ntoa(((struct sockaddr_in *)found->ai_addr)->sin_addr)) < 0; }"""
    subprocess.run(["musl-gcc", "-static", "-o", owner.project / "musl", "-xc", "-"], input=source, text=True, check=True)
    script = """./musl; node -e 'dns.resolve4("ONE.test", (_, found) => console.log(found[0]))'
        for name in one.test. two.test; do getent ahosts $name | awk 'NR == 1 {print $1}'; done
        node -e 'dns.resolve6("one.test", error => console.log(error.code)); dns.resolveTxt("one.test", error => console.log(error.code))'"""
    assert owner.inside(script).stdout.split() == [*["198.18.0.2"] * 3, "198.18.0.3", "ENODATA", "ENODATA"]


def test_any_port_and_any_spelling_of_an_address_reaches_its_server(owner, machine):
    machine.names["db.test"] = PUBLIC
    for address, port in [(PUBLIC, 5432), (PUBLIC, 1), (PUBLIC, 443), (PUBLIC_IPV6, 22)]:
        machine.serve(address, port, kind=Greeter)
    source = f"""
for to in [("db.test", 5432), ("db.test", 1), ("db.test", 443), ("{PUBLIC}", 5432), ("::ffff:{PUBLIC}", 5432), ("{PUBLIC_IPV6}", 22)]:
    print(greeting(*to))
with socket.create_server(("", 5432)):
    print(greeting("db.test", 5432))
"""
    expected = [f"{PUBLIC} {port}" for port in (5432, 1, 443, 5432, 5432)] + [f"{PUBLIC_IPV6} 22", f"{PUBLIC} 5432"]
    assert python(owner, source).stdout.splitlines() == expected
    script = "head -c 3000000 /dev/urandom >sent; busybox nc db.test 5432 <sent | tail -c 3000000 | cmp - sent"
    owner.inside(script)


def test_hundreds_of_connections_at_once_each_reach_their_own_port(owner, machine):
    ports = [7001, 7002, 7003]
    for port in ports:
        machine.serve(PUBLIC, port, kind=Greeter)
    machine.names.update({f"host{number}.test": PUBLIC for number in range(100)})
    source = f"""
import concurrent.futures, ctypes
ctypes.CDLL(None).prctl(4, 0)  # It forbids debuggers, as Codex does.
ports = {ports} * 100
with concurrent.futures.ThreadPoolExecutor(300) as pool:
    opened = list(pool.map(lambda n: socket.create_connection((f"host{{n % 100}}.test", ports[n])), range(300)))
print(sum(connection.recv(99) == b"{PUBLIC} %d" % port for connection, port in zip(opened, ports)))
"""
    assert python(owner, source).stdout == "300\n"
    node = f"""let right = 0; process.on("exit", () => console.log(right));
        for (let n = 0; n < 300; n++) {{ const port = 7001 + n % 3, client = net.connect(port, "{PUBLIC}");
            client.on("data", text => {{ right += text == "{PUBLIC} " + port; client.end() }}) }}"""
    assert owner.inside(f"node -e '{node}'").stdout == "300\n"


def test_a_socket_keeps_its_options_and_survives_signals(owner, machine):
    machine.serve(PUBLIC, 7001, kind=Greeter)
    source = f"""
import os, select, signal
client, events = socket.socket(), select.epoll()
client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), events.register(client, select.EPOLLIN), client.connect(("{PUBLIC}", 7001))
print(bool(events.poll(30)), client.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE), os.get_blocking(client.fileno()), client.getpeername()[0])
signal.signal(signal.SIGALRM, lambda *_: None), signal.siginterrupt(signal.SIGALRM, False), signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
print(set(greeting("{PUBLIC}", 7001) for _ in range(100)))
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    assert python(owner, source).stdout.splitlines() == [f"True 1 True {PUBLIC}", f"{{'{PUBLIC} 7001'}}"]


def test_the_loopback_is_the_commands_own_until_the_owner_allows_a_port(owner, machine):
    for port in (5432, 6379):
        machine.serve("127.0.0.1", port, kind=Greeter)
    machine.serve(PRIVATE, 5432, kind=Greeter)
    attempts = f'print(*(attempt(*to) for to in [("127.0.0.1", 5432), ("0.0.0.0", 5432), ("::ffff:127.0.0.1", 5432), ("{PRIVATE}", 5432)]))'
    refused = python(owner, attempts, "--other-hosts", "refuse")
    assert refused.stdout.split() == ["ECONNREFUSED"] * 4 and refused.stderr.count("--allow-host localhost:5432") == 1
    assert owner.outside("python3 script.py").stdout.split() == ["connected"] * 4

    source = """
print(greeting("localhost", 5432), greeting("0.0.0.0", 5432), sep=",")
print(*(attempt(host, port) for host in ("127.0.0.1", "::1") for port in (1, 80, 443, 3000)))
with socket.create_server(("127.0.0.1", 6379)) as own, socket.create_connection(("localhost", 6379)) as client:
    print(own.accept()[1] == client.getsockname())
"""
    allowed = python(owner, source, "--allow-host", "localhost")
    assert allowed.stdout.splitlines() == ["127.0.0.1 5432,127.0.0.1 5432", " ".join(["ECONNREFUSED"] * 8), "True"]
    assert "refused" not in allowed.stderr


def test_presets_on_the_loopback_get_their_keys_and_the_commands_own_server_gets_none(owner, machine):
    api = machine.serve("127.0.0.1", 8080)
    use_presets(owner, program_preset(api))
    owner.inside(f"curl -sSf {BEARER} localhost:8080/ok; ! curl -sf {BEARER} -H 'Host: other.test' localhost:8080/ok")
    assert KEY not in api.requests.pop().headers["authorization"] and not api.requests
    by_name = program_preset(api, "named", base_url="http://localhost:8080", env=["OTHER_KEY"])
    use_presets(owner, program_preset(api) + by_name)
    owner.inside(f'curl -sSf {BEARER} 127.0.0.1:8080/ok; curl -sSf -H "Authorization: Bearer $OTHER_KEY" localhost:8080/ok', "--only-presets")
    assert [(request.headers["host"], request.headers["authorization"]) for request in api.requests] == [
        (host, f"Bearer {KEY}") for host in ("127.0.0.1:8080", "localhost:8080")]

    api.close()
    source = """
import subprocess
with socket.create_server(("127.0.0.1", 8080)) as own:
    subprocess.run("mcp-warden call proxy_http preset_name=api method=GET path=/ok", shell=True)
    subprocess.run('curl -s -m 0.5 -H "Authorization: Bearer $API_KEY" 127.0.0.1:8080/ok', shell=True)
    print(own.accept()[0].recv(999))
"""
    done = python(owner, source)
    assert "User-Agent: curl" in done.stdout and KEY not in done.stdout and "a key could be sent there" in done.stderr


def test_plain_http_is_told_why_it_goes_no_further(owner, machine):
    machine.names.update({"down.test": PUBLIC, "intranet.test": PRIVATE})
    intranet = machine.serve(PRIVATE, 8080)
    status = "curl -s -w '%{http_code}\\n'"
    script = f"head -c 900000 /dev/zero | {status} --data-binary @- intranet.test:8080; {status} down.test; {status} 198.19.0.9; ! curl -s https://down.test"
    refusal, forbidden, failure, bad_gateway, unknown, _ = owner.inside(script, "--other-hosts", "refuse", "--allow-host", "down.test").stdout.splitlines()
    assert forbidden == "403" and "--allow-host intranet.test:8080" in refusal and not intranet.connections
    assert bad_gateway == "502" and "cannot reach down.test" in failure and "stands for no name" in unknown


def test_a_lookup_leaves_the_machine_only_for_a_name_that_is_open(owner, machine):
    named_api(owner, machine)
    machine.names.update({"real.test": PUBLIC, "broken.test": None})
    source = """
for name in ("real.test", "absent.test", "broken.test", "api.test", "a;b.test"):
    try: print(socket.getaddrinfo(name, 80)[0][4][0][:6])
    except socket.gaierror as error: print({socket.EAI_NONAME: "none", socket.EAI_AGAIN: "again"}[error.errno])
"""
    for flags, found, looked_up in [
        ([], "198.18 none again 198.18 none", {"real.test", "absent.test", "broken.test"}),
        (["--other-hosts", "prompt"], "198.18 198.18 198.18 198.18 none", set()),
        (["--only-presets", "--allow-host", "absent.test"], "198.18 none 198.18 198.18 none", {"absent.test"}),
    ]:
        machine.looked_up.clear()
        assert python(owner, source, *flags).stdout.split() == found.split() and set(machine.looked_up) == looked_up

    machine.looked_up.clear()
    direct = """node -e 'dns.setServers(["203.0.113.53"]); dns.resolve4("real.test", (error, found) => console.log(error?.code ?? found[0]))'"""
    assert owner.inside(direct).stdout == "ECONNREFUSED\n" and not machine.looked_up and owner.outside(direct).stdout == f"{PUBLIC}\n"


def test_the_resolver_outlasts_what_it_cannot_read(owner, machine):
    source = """
import os
client = socket.socket(type=socket.SOCK_DGRAM)
header = b"id\\1\\0\\0\\1" + bytes(6)
for datagram in [b"", header, header + b"\\xc0\\x0c\\0\\1\\0\\1", header + b"\\x3f" * 60000, *(header + os.urandom(n) for n in range(99))]:
    client.sendto(datagram, ("127.0.0.1", 53))
print(socket.gethostbyname("after.test")[:6], socket.gethostbyname("app.localhost"), socket.gethostbyname(socket.gethostname()))
"""
    assert python(owner, source, "--only-presets").stdout == "198.18 127.0.0.1 127.0.0.1\n"


@pytest.mark.parametrize("resolv_conf", ["link", "missing", "replaced"])
def test_the_machines_own_name_service_files_do_not_lead_past_the_broker(owner, machine, resolv_conf):
    api = named_api(owner, machine, 8443, "127.0.0.1")
    machine.serve(PRIVATE, 5432, kind=Greeter), machine.serve("127.0.0.1", 6379, kind=Greeter)
    machine.replace("hosts", f"127.0.0.1 localhost API.test app.test cache.test\r\n{PRIVATE} db # the database\n")
    machine.replace("nsswitch.conf", "passwd: files\nhosts: files resolve\n")
    file = machine.etc / "resolv.conf"
    if resolv_conf != "replaced":
        file.unlink()
    if resolv_conf == "link":
        file.symlink_to("/run/systemd/resolve/stub-resolv.conf")
    owner.write("project/script.py", HELPERS + 'print(greeting("db", 5432), greeting("cache.test", 6379), socket.gethostbyname("app.test"))')
    script = f"echo; read go; until ! grep -qs 192.0.2 /etc/resolv.conf; do :; done; python3 script.py; curl -sSfo /dev/null {BEARER} {api.url}/ok"
    run = owner.start(owner.binary, "exec", "--confine", "--allow-host", "db", "--allow-host", "cache.test:6379", "--", "sh", "-ec", script,
                      stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    run.stdout.readline()
    if resolv_conf == "replaced":
        machine.replace("resolv.conf", "nameserver 192.0.2.1\n")
    assert run.communicate("\n", 60) == (f"{PRIVATE} 5432 127.0.0.1 6379 127.0.0.1\n", "")
    assert api.last.headers["authorization"] == f"Bearer {KEY}"


def test_the_owners_proxy_is_used_from_outside_and_unknown_inside(owner, machine, upstream):
    proxy = machine.serve(PRIVATE, 3128, kind=Proxy)
    proxy.ports[8080], url = upstream.port, f"http://{PRIVATE}:3128"
    variables = {name: url for name in ("http_proxy", "HTTPS_PROXY", "ALL_PROXY", "npm_config_proxy", "YARN_HTTPS_PROXY")}
    script = "env | grep -i proxy=; curl -sS far.example/page; echo; curl -sS far.example:8080/ok"
    shown = owner.inside(script, env={**variables, "GOPROXY": "off"}).stdout
    assert shown.splitlines() == ["GOPROXY=off", "from the proxy", '{"ok": true}']
    assert [(request.method, request.target) for request in proxy.requests if request] == [("GET", "http://far.example/page"), ("CONNECT", "far.example:8080")]


@pytest.mark.parametrize("url, named", [("socks5://{}", PUBLIC), ("socks5h://{}:1080", "git.test"), ("http://{}:1080", "git.test")])
def test_a_server_that_speaks_first_is_heard_through_each_kind_of_proxy(owner, machine, url, named):
    machine.serve("127.0.0.1", 1080, HastyProxy, kind=Server)
    machine.names.update({"git.test": PUBLIC, "intranet.test": PRIVATE})
    source = f'for host in ("git.test", "{PUBLIC_IPV6}", "intranet.test"): print(greeting(host, 22))'
    done = python(owner, source, env={"ALL_PROXY": url.format("me:password@127.0.0.1")})
    assert done.stdout.splitlines() == [f"me:password {named} 22", f"me:password {PUBLIC_IPV6} 22", ""]
    assert "--allow-host intranet.test:22" in done.stderr


def test_a_host_that_the_owners_proxy_refuses_is_named_once_with_the_way_round(owner, machine):
    machine.serve(PRIVATE, 3128, HastyProxy, kind=Server), machine.serve(PUBLIC, 5432, kind=Greeter)
    machine.names["db.test"] = PUBLIC
    source, proxy = 'print(greeting("db.test", 5432) + greeting("db.test", 5432))', {"HTTPS_PROXY": f"http://me:password@{PRIVATE}:3128"}
    refused = python(owner, source, env=proxy)
    warning, = refused.stderr.splitlines()
    assert refused.stdout == "\n" and "db.test:5432" in warning and "NO_PROXY" in warning and "password" not in warning
    assert python(owner, source, env={**proxy, "NO_PROXY": "db.test"}).stdout == f"{PUBLIC} 5432" * 2 + "\n"


def test_the_owners_proxy_gets_no_request_whose_reply_would_repeat_its_login(owner, machine):
    proxy = machine.serve(PRIVATE, 3128, kind=Proxy)
    script = "for method in TRACE trace GET; do curl -sS -X $method -H 'Max-Forwards: 0' far.example; done"
    assert owner.inside(script, env={"http_proxy": f"http://me:password@{PRIVATE}:3128"}).stdout.count("could repeat the login") == 2
    assert [(request.method, "proxy-authorization" in request.headers) for request in proxy.requests if request] == [("GET", True)]


def test_a_prompt_holds_the_bytes_and_not_the_event_loop(warden, desktop, upstream, home):
    warden.run("init")
    desktop.presses = None
    (home / "project").mkdir()
    node = f"""http.get("{upstream.url}/ok", reply => console.log(reply.resume().statusCode)).on("finish", () => setTimeout(console.log, 50, "running"))"""
    with subprocess.Popen(warden.command("exec", "--confine", "--", "node", "-e", node), env=warden.env, cwd=home / "project", stdout=subprocess.PIPE, text=True) as run:
        prompt = desktop.next_open()
        assert run.stdout.readline() == "running\n" and not upstream.connections
        desktop.press(prompt, "Approve")
        assert run.stdout.read() == "200\n"


def test_a_network_that_the_command_makes_itself_is_left_alone(owner, machine):
    machine.serve(PUBLIC, 7001, kind=Greeter)
    owner.write("project/script.py", HELPERS + f'print(attempt("{PUBLIC}", 7001))')
    assert owner.inside("python3 script.py; unshare --map-current-user --net python3 script.py").stdout.split() == ["connected", "ENETUNREACH"]


def test_where_the_seccomp_listener_is_taken_the_named_ports_still_work(owner, machine):
    api = named_api(owner, machine, 8443)
    machine.names["web.test"] = PUBLIC
    for address, port in [(PUBLIC, 443), (PUBLIC, 7001), ("127.0.0.1", 5432)]:
        machine.serve(address, port, kind=Greeter)
    owner.prefix += ["/usr/bin/python3", "-c", HOLD_THE_LISTENER]
    owner.write("project/script.py", HELPERS + """
import json, sys
server = socket.create_server(("127.0.0.1", 3000))
print(json.dumps([greeting("web.test", 443), greeting("localhost", 5432), attempt("web.test", 7001)]), flush=True)
while not sys.stdin.readline().startswith("end"):
    server.accept()[0].sendall(b"mine")
""")
    script = f"curl -sSfo /dev/null {BEARER} {api.url}/ok; exec python3 script.py"
    run = owner.start(owner.binary, "exec", "--confine", "--allow-host", "localhost:5432", "--", "sh", "-ec", script,
                      stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert json.loads(run.stdout.readline()) == [f"{PUBLIC} 443", "127.0.0.1 5432", "ECONNREFUSED"]
    visitor = machine.socket("127.0.0.1")
    eventually(lambda: visitor.connect_ex(("127.0.0.1", 3000)) == 0)
    run.stdin.write("\n"), run.stdin.flush()
    assert visitor.recv(9) == b"mine" and api.last.headers["authorization"] == f"Bearer {KEY}"
    note, = run.communicate("end\n", 60)[1].splitlines()
    assert "seccomp's one listener" in note and "--allow-host HOST:PORT" in note
