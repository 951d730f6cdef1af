"""Which hosts a command reaches. Every address here is on a network that the test has made, which has no way out."""

import itertools
import json
import socketserver
import subprocess
from contextlib import closing

import pytest
from playwright.sync_api import expect

from support.by_hand import FalseBroker
from support.common import KEY, eventually, http_preset, table
from support.machine import OWN, OWN_IPV6, PRIVATE, PUBLIC, PUBLIC_IPV6, Machine
from support.programs import shell
from support.upstream import Server, read_head, reply
from support.warden import Session

SANDBOX = "(sandbox)"
PRIVATE_IPV6, NEIGHBOUR_IPV6, OTHER_PRIVATE, CGNAT, LINK_LOCAL = "fd12::3", "2001:db8:1::2", "192.168.4.5", "100.64.0.9", "169.254.7.7"
# PRIVATE, by way of NAT64 and of 6to4.
NAT64, SIX_TO_FOUR = "64:ff9b::a09:807", "2002:a09:807::1"
NAMES = {
    "public.example": PUBLIC, "other.example": PUBLIC, "six.example": PUBLIC_IPV6, "a.cdn.example": PUBLIC,
    "intranet.example": PRIVATE, "inner.cdn.example": PRIVATE, "moving.example": PRIVATE, "loop.example": "127.0.0.1", "link.example": LINK_LOCAL,
    "mixed.example": f"127.0.0.1 {PRIVATE} {PUBLIC}",
}
PROXY_PORT = 3128
CLOSED = [
    "127.0.0.1", "127.3.2.1", "localhost", "[::1]", "0.0.0.0", "[::ffff:127.0.0.1]", "loop.example", OWN, f"[{OWN_IPV6}]",
    PRIVATE, f"[::ffff:{PRIVATE}]", f"[{NAT64}]", f"[{SIX_TO_FOUR}]", f"[{PRIVATE_IPV6}]", f"[{NEIGHBOUR_IPV6}]",
    "intranet.example", OTHER_PRIVATE, CGNAT, LINK_LOCAL, "link.example",
]


class Network(Machine):
    """Every address has web servers and a proxy, which say where they were reached and record who came."""

    def __init__(self, user):
        super().__init__(user)
        self.connections, self.proxied, user.network = [], [], self
        self.names.update(NAMES)
        for port in (80, 8080, 9090, PROXY_PORT):
            self.serve("::", port, Recorder, kind=Server).network = self


class Recorder(socketserver.StreamRequestHandler):
    def handle(self):
        address, port, *_ = self.request.getsockname()
        address, network = address.removeprefix("::ffff:"), self.server.network
        network.connections.append(f"{address} {port}")
        request = read_head(self.rfile)
        if port == PROXY_PORT:
            network.proxied.append(request.target)
        if request.method == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            read_head(self.rfile)
        self.wfile.write(reply(f"reached {address}".encode(), connection="close"))


@pytest.fixture
def owner(owner):
    with closing(Network(owner)):
        yield owner


@pytest.fixture
def at_desktop(warden, desktop, home):
    """A user whom prompts reach. None is answered unless the test says so."""
    warden.set_up(http_preset("http://localhost:9090", env=["API_KEY"]))
    desktop.presses = None
    desktop.shown.clear()
    warden.project = home / "project"
    warden.project.mkdir()
    with closing(Network(warden)):
        yield warden


def fetch(host, options=""):
    """A line of shell that prints the address at which `host` was reached, or else "closed"."""
    port = "" if host.rpartition(":")[2].isdigit() else ":8080"
    return f"echo $(curl -sfg --max-time 60 {options} 'http://{host}{port}/' | sed 's/reached //' | grep . || echo closed)"


def fetched(user, hosts, *flags, **options):
    return shell(user, "\n".join(map(fetch, hosts)), *flags, cwd=user.project, **options).stdout.split()


def rows(user, kind):
    return [row for row in user.calls() if row["preset"] == SANDBOX and row["method"] == kind]


def warnings_of_refusals(stderr):
    return [line for line in stderr.splitlines() if line.startswith("warning: a connection to")]


class Shell:
    """A confined shell that stays open."""

    def __init__(self, user, *flags):
        self.process = subprocess.Popen(user.command("exec", "--confine", *flags, "--", "sh"), env=user.env, cwd=user.project, text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=user.log.open("ab"), start_new_session=True)
        user.sessions.append(self)

    def send(self, line):
        print(line, file=self.process.stdin, flush=True)

    def read(self):
        return self.process.stdout.readline().strip()

    def fetch(self, host, options=""):
        self.send(fetch(host, options))
        return self.read()

    def close(self):
        self.process.stdin.close()
        return self.process.wait(30)


def test_this_machine_and_private_addresses_are_closed_in_every_spelling(owner):
    assert "closed" not in fetched(owner, CLOSED)
    owner.network.connections.clear()
    assert fetched(owner, CLOSED, "--confine") == ["closed"] * len(CLOSED)
    assert owner.network.connections == []


def test_a_service_on_loopback_is_out_of_reach_of_a_bare_socket(owner):
    script = """python3 -c 'import socket; c = socket.create_connection(("127.0.0.1", 8080)); c.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n"); print(c.makefile().read())'"""
    confined = owner.inside(script, code=None)
    assert "reached" not in confined.stdout and "--allow-host localhost:8080" in confined.stderr and owner.network.connections == []
    assert "reached" in owner.inside(script, "--allow-host=localhost:8080").stdout and "reached" in owner.outside(script).stdout


def test_public_hosts_are_open_and_each_is_logged_once_a_run(owner):
    hosts = ["public.example", "PUBLIC.example.", "public.example:9090", PUBLIC, "six.example", "public.example"]
    for _ in range(2):
        assert fetched(owner, hosts, "--confine") == [PUBLIC] * 4 + [PUBLIC_IPV6, PUBLIC]
    logged = rows(owner, "connected")
    assert [row["host"] for row in logged] == ["public.example:8080", "public.example:9090", f"{PUBLIC}:8080", "six.example:8080"] * 2
    assert logged[0]["summary"] == f"connect to public.example:8080 at {PUBLIC}" and logged[0]["client"] == "exec sh"
    assert len({row["run"] for row in logged}) == 2 and not any(row["failed"] or row["writes"] for row in logged)
    owner.run("audit", "verify")


def test_only_an_address_that_was_judged_is_dialled(owner):
    owner.network.names["rebinding.example"] = itertools.cycle([PUBLIC, "127.0.0.1", PUBLIC])
    reached = fetched(owner, ["mixed.example"] + ["rebinding.example"] * 9, "--confine")
    assert reached[0] == PUBLIC and set(reached[1:]) == {PUBLIC, "closed"}
    assert set(owner.network.connections) == {f"{PUBLIC} 8080"}


@pytest.mark.parametrize("allowed, opened, still_closed", [
    ("localhost:8080", ["localhost", "127.0.0.1", "[::1]"], ["localhost:9090", OWN]),
    ("localhost", ["localhost:9090", "127.3.2.1", "loop.example"], [OWN]),
    ("intranet.example", ["intranet.example", "intranet.example:9090"], [PRIVATE, "moving.example"]),
    ("loop.example link.example:8080 *.cdn.example", ["a.cdn.example"], ["loop.example", "link.example", "inner.cdn.example"]),
    ("loop.example:8080", ["loop.example"], ["localhost", "loop.example:9090"]),
    ("0.0.0.0/0", ["intranet.example", CGNAT], ["localhost", OWN, LINK_LOCAL]),
    (f"{LINK_LOCAL}:8080 [{PRIVATE_IPV6}]:8080 {OWN}", ["link.example", f"[{PRIVATE_IPV6}]", OWN], [f"{LINK_LOCAL}:9090"]),
])
def test_allow_host_opens_what_it_names_and_no_more(owner, allowed, opened, still_closed):
    reached = fetched(owner, opened + still_closed, "--confine", *(f"--allow-host={host}" for host in allowed.split()))
    assert [address != "closed" for address in reached] == [True] * len(opened) + [False] * len(still_closed), reached


def test_localhost_leads_to_the_one_of_its_addresses_that_is_open(owner):
    script = """python3 -c 'import urllib.request; print(urllib.request.urlopen("http://localhost:8080").read().decode())'"""
    assert owner.outside(script).stdout == "reached ::1\n"
    for flags in ([], ["--other-hosts=refuse"]):
        done = owner.inside(script, "--allow-host=127.0.0.1:8080", *flags)
        assert (done.stdout, done.stderr) == ("reached 127.0.0.1\n", "")
    owner.config.write_text(http_preset("http://127.0.0.1:8080", env=["API_KEY"])), owner.run("preset", "confirm")
    assert owner.inside(script).stdout == "reached 127.0.0.1\n" and rows(owner, "ask") == []


def test_a_refusal_is_named_once_with_a_flag_that_works(owner):
    hosts = ["localhost", "intranet.example", "link.example", f"[{PRIVATE_IPV6}]"]
    stderr = owner.inside("\n".join(map(fetch, hosts * 3))).stderr
    flags = [line.partition("start `exec` with ")[2] for line in warnings_of_refusals(stderr)]
    expected = ["localhost:8080", "intranet.example:8080", f"{LINK_LOCAL}:8080", f"'[{PRIVATE_IPV6}]:8080'"]
    assert flags == [f"--allow-host {host}" for host in expected], stderr
    assert [(row["decision"], row["cure"]) for row in rows(owner, "connection_refused")] == [("refused", flag) for flag in flags]
    assert "closed" not in fetched(owner, hosts, "--confine", *" ".join(flags).replace("'", "").split())


@pytest.mark.parametrize("flags", ["--confine --only-presets", "--confine --other-hosts=refuse", "--confine=landlock --only-presets", "--only-presets"])
def test_an_allow_list_lets_no_other_name_be_looked_up(owner, flags):
    hosts = ["public.example", "a.cdn.example", "other.example", "the-data.public.example", PUBLIC, "localhost"]
    reached = fetched(owner, hosts, *flags.split(), "--allow-host", "public.example", "--allow-host", "*.cdn.example:8080")
    assert reached == [PUBLIC] * 2 + ["closed"] * 4
    assert set(owner.network.looked_up) == {"public.example", "a.cdn.example"}
    assert len(rows(owner, "connection_refused")) == 4 and rows(owner, "ask") == []


def test_a_presets_host_needs_no_key_unless_the_run_has_only_presets(owner):
    owner.config.write_text(http_preset("http://127.0.0.1:8080", env=["API_KEY"])), owner.run("preset", "confirm")
    hosts = ["127.0.0.1", "127.0.0.1:9090"]
    assert fetched(owner, hosts, "--confine") == fetched(owner, hosts, "--confine", "--other-hosts=refuse") == ["127.0.0.1", "closed"]
    assert fetched(owner, hosts, "--confine", "--only-presets") == ["closed", "closed"]
    assert fetched(owner, hosts, "--confine", "--only-presets", "--allow-host=localhost:8080") == ["127.0.0.1", "closed"]


def test_without_namespaces_all_is_open_until_a_flag_closes_it(owner):
    for flags in ([], ["--confine=landlock"]):
        assert fetched(owner, ["localhost", "intranet.example"], *flags)[1:] == [PRIVATE] and rows(owner, "connected") == []
        assert "--allow-host changes nothing" in shell(owner, "true", *flags, "--allow-host=localhost", cwd=owner.project).stderr
    for flags in ([], ["--confine=landlock"]):
        assert fetched(owner, ["public.example", "intranet.example", "localhost"], *flags, "--other-hosts=open") == [PUBLIC, "closed", "closed"]
    past_the_proxy = fetch(PRIVATE, "--noproxy '*'")
    assert shell(owner, past_the_proxy, "--confine=landlock", "--other-hosts=open", cwd=owner.project).stdout == "closed\n"


@pytest.mark.parametrize("flags, message", [
    ("--allow-host=https://pypi.example/simple", "not a URL"), ("--allow-host=pypi.example:99999", "a port is a number"),
    ("--allow-host=*", "`*` can only stand before a domain"), ("--allow-host=", "neither a host's name nor an address"),
    ("--other-hosts=ask", "open, prompt, refuse"), ("--only-presets --other-hosts=open", "Leave one of them out"),
])
def test_a_bad_flag_runs_nothing(owner, flags, message):
    done = owner.inside("echo ran", *flags.split(), code=None)
    assert done.returncode != 0 and done.stdout == "" and message in done.stderr


def test_a_profile_allows_hosts_once_it_is_confirmed(owner):
    config = owner.config.read_text()
    owner.config.write_text(config + table("[[profile]]", name="mine", commands=["sh"], allow_hosts=["intranet.example"]))
    assert "new or changed" in owner.inside("true", code=1).stderr
    owner.run("confirm")
    assert fetched(owner, ["intranet.example", CGNAT], "--confine") == [PRIVATE, "closed"]
    owner.config.write_text(config + table("[[profile]]", name="mine", commands=["sh"], allow_hosts=["http://intranet.example"]))
    owner.run("confirm")
    assert "profile `mine` cannot have `http://intranet.example` in `allow_hosts`" in owner.inside("true", code=1).stderr


def test_behind_the_owners_proxy_what_can_be_judged_is(owner):
    proxy = {name: f"http://{OTHER_PRIVATE}:3128" for name in ("http_proxy", "https_proxy")}
    closed = ["intranet.example", "mixed.example", PRIVATE, "wiki.internal", f"{OTHER_PRIVATE}:3128"]
    reached = fetched(owner, ["public.example", "only-the-proxy-knows.example", "localhost", *closed], "--confine", "--allow-host=localhost:8080", env=proxy)
    assert reached[:2] == [OTHER_PRIVATE] * 2 and reached[2] in ("127.0.0.1", "::1") and reached[3:] == ["closed"] * len(closed)
    assert len(owner.network.proxied) == 2 and rows(owner, "connected")[0]["summary"].endswith("through your proxy")


def test_connections_share_one_prompt_whose_yes_holds_for_that_address_and_run(at_desktop, desktop):
    inside = Shell(at_desktop)
    inside.send(f"{fetch('moving.example')} &\n" * 5)
    prompt = desktop.next_open()
    assert inside.fetch("public.example") == PUBLIC
    run = eventually(lambda: rows(at_desktop, "connected"))[0]["run"]
    for part in ("moving.example:8080", PRIVATE, "exec sh", run, str(at_desktop.project), "private network"):
        assert part in prompt.body
    assert at_desktop.network.connections == [f"{PUBLIC} 8080"]
    desktop.press(prompt, "Approve")
    assert [inside.read() for _ in range(5)] + [inside.fetch("moving.example")] == [PRIVATE] * 6 and len(desktop.shown) == 1

    desktop.presses = "Deny"
    at_desktop.network.names["moving.example"] = OTHER_PRIVATE
    assert [inside.fetch("moving.example"), inside.fetch("moving.example"), inside.fetch("intranet.example:9090")] == ["closed"] * 3
    assert Shell(at_desktop).fetch("intranet.example") == "closed" and len(desktop.shown) == 4
    asked = rows(at_desktop, "ask")
    assert [row["decision"] for row in asked] == ["approved"] + ["denied"] * 3 and asked[0]["approved_on"] == "desktop"


def test_under_prompt_a_name_is_looked_up_only_after_a_yes(at_desktop, desktop):
    inside = Shell(at_desktop, "--other-hosts=prompt")
    assert inside.fetch("other.example", "--max-time 1") == "closed"
    prompt = desktop.next_open()
    assert "not looked up" in prompt.body and at_desktop.network.looked_up == []
    desktop.press(prompt, "Approve")
    assert inside.fetch("other.example") == PUBLIC and len(desktop.shown) == 1

    inside.send(fetch("intranet.example"))
    desktop.press(desktop.next_open(), "Approve")
    second = eventually(lambda: len(desktop.shown) == 3 and desktop.shown[-1])
    assert PRIVATE in second.body
    desktop.press(second, "Deny")
    assert inside.read() == "closed"


def test_a_flood_opens_few_prompts_and_the_lock_ends_every_question_and_yes(at_desktop, desktop):
    inside = Shell(at_desktop)
    inside.send(fetch(CGNAT))
    desktop.press(desktop.next_open(), "Approve")
    assert inside.read() == CGNAT
    inside.send("\n".join(f"{fetch(f'{PRIVATE}:{port}')} &" for port in range(8071, 8083)))
    # Eight wait, of which two have a prompt.
    assert [inside.read() for _ in range(4)] == ["closed"] * 4
    desktop.next_open(2)
    at_desktop.run("lock")
    assert [inside.read() for _ in range(8)] == ["closed"] * 8 and len(desktop.shown) == 3
    assert inside.fetch(CGNAT) == "closed" and inside.fetch("public.example") == PUBLIC
    assert inside.close() == 0 and at_desktop.network.connections == [f"{CGNAT} 8080", f"{PUBLIC} 8080"]
    assert rows(at_desktop, "connected")[-1]["host"] == "public.example:8080"


def test_with_no_desktop_nothing_waits_and_approve_opens_the_host(owner):
    inside = Shell(owner)
    assert [inside.fetch("intranet.example") for _ in range(3)] == ["closed"] * 3
    assert len(owner.status()["waiting_calls"]) == 1 and "mcp-warden approve" in warnings_of_refusals(owner.log.read_text())[0]
    assert "intranet.example:8080" in owner.on_terminal("approve", dialogue=[("Approve?", "y")])
    eventually(lambda: inside.fetch("intranet.example") == PRIVATE)
    assert inside.fetch(CGNAT) == "closed" and inside.close() == 0
    assert owner.status()["waiting_calls"] == [] and [row["decision"] for row in rows(owner, "ask")] == ["approved", "cancelled"]


@pytest.mark.parametrize("isolation", ["namespaces", "landlock"])
def test_the_agent_can_learn_that_it_is_confined_and_what_to_ask_for(owner, isolation):
    flags = [f"--confine={isolation}", "--only-presets", "--allow-host=public.example"]
    shown = shell(owner, f"{fetch('other.example')}; mcp-warden status; echo ---; mcp-warden status --format json", *flags, cwd=owner.project).stdout
    text, _, as_json = shown.partition("---")
    for part in ("Confined: yes", str(owner.project), "is refused. Listed: public.example", "It needs --allow-host other.example:8080", "--allow-write"):
        assert part in text
    status = json.loads(as_json)
    assert status["confined"] and status["sandbox"]["isolation"] == isolation and str(owner.project) in status["sandbox"]["writable"]
    assert [(refused["host"], refused["flag"]) for refused in status["sandbox"]["refused"]] == [("other.example:8080", "--allow-host other.example:8080")]
    assert status["sandbox"]["network"] in shell(owner, "true", *flags, "--dry-run", cwd=owner.project).stdout

    def instructions(*around):
        owner.sessions.append(Session(owner.command(*around, "mcp"), owner.env, owner.log, handshake=False, cwd=owner.project))
        return owner.sessions[-1].initialize()["instructions"]
    assert "mcp-warden status" in instructions("exec", flags[0], "--", "mcp-warden") and "sandbox" not in instructions()


ASK_THE_DOOR = """
import json, socket, struct
door = json.load(open("/run/mcp-warden-confined/door.json"))
host, port = door["address"].split(":")
caller = socket.create_connection((host, int(port)))
request = json.dumps({"front_end": "Sandbox"}).encode()
caller.sendall(door["token"].encode()), caller.recv(1), caller.sendall(struct.pack(">I", len(request)) + request)
print(caller.makefile("rb").read())
"""


def test_under_connect_the_service_logs_and_asks_and_the_command_cannot_write_rows(owner):
    path, uid = owner.home / "vault.sock", owner.outside("id -u").stdout.strip()
    owner.start(owner.binary, "service", "run", "--socket", path, "--allow-user", uid, stderr=subprocess.DEVNULL)
    eventually(lambda: owner.run("status", "--connect", path, code=None).returncode == 0)
    (owner.project / "door.py").write_text(ASK_THE_DOOR)
    inside = Shell(owner, "--connect", path)
    assert [inside.fetch("public.example"), inside.fetch("intranet.example")] == [PUBLIC, "closed"]
    owner.on_terminal("approve", dialogue=[("Approve?", "y")])
    eventually(lambda: inside.fetch("intranet.example") == PRIVATE)
    inside.send(f"mcp-warden call proxy_http 'preset_name={SANDBOX}' method=GET path=/ >/dev/null 2>&1; python3 door.py")
    assert "cannot speak for its sandbox" in inside.read() and inside.close() == 0
    calls = owner.calls()
    assert [row["method"] for row in calls if row["preset"] == SANDBOX] == ["connected", "connection_refused", "ask", "connected"]
    assert calls[-1]["preset"] == f'"{SANDBOX}"' and {(row["run"], row["uid"]) for row in calls} == {(calls[0]["run"], int(uid))}


@pytest.mark.parametrize("front_end", ["Tools", "Proxy", "Command"])
def test_no_broker_of_the_command_can_write_a_row_of_the_sandbox(warden, upstream, front_end):
    broker = FalseBroker(warden.set_up(http_preset(upstream.url)), front_end)
    assert broker.call({"Sandbox": {"Record": {"CoveredAgain": {"path": "/forged"}}}})["code"] == "refused"
    broker.socket.close(), broker.vault.wait()
    assert [(row["preset"], row["decision"], row["path"]) for row in warden.calls()] == [("*", "refused", None)]


def test_a_row_holds_no_stored_key_and_needs_no_store(owner):
    name = "a1b2c3d4e5f6a7b8c9d0e1f2a3b4c5d6"
    owner.network.names[f"{name}.cdn.example"] = PUBLIC
    owner.run("secret", "add", "in_a_name", input=name)
    owner.config.write_text(owner.config.read_text().replace('"key"', '"in_a_name"')), owner.run("preset", "confirm")
    assert fetched(owner, [f"{name}.cdn.example"], "--confine") == [PUBLIC]
    assert ".cdn.example:8080" in rows(owner, "connected")[0]["host"] and name not in json.dumps(owner.calls())

    owner.env["MCP_WARDEN_CONFIG_DIR"] = str(owner.home / "new")
    assert fetched(owner, ["public.example"], "--confine") == [PUBLIC]
    assert [row["host"] for row in rows(owner, "connected")] == ["public.example:8080"]
    owner.run("secret", "add", "key", input=KEY), owner.run("audit", "verify")
    assert not owner.status()["locked"]


SCAN = """
import socket
for port in range(10_000, 20_010):
    with socket.socket() as connection:
        assert connection.connect_ex(("%s", port)) != 0
"""


def test_a_port_scan_fills_neither_the_terminal_nor_the_log_and_hides_no_file(owner):
    (owner.project / "scan.py").write_text(SCAN % PRIVATE)
    stderr = owner.inside("python3 scan.py; echo 'echo planted' >.envrc", "--only-presets").stderr
    assert len(warnings_of_refusals(stderr)) == 200 and "only in `mcp-warden audit`" in stderr
    logged = [(row["method"], row["path"]) for row in owner.calls()]
    assert logged[:10_001] == [("connection_refused", None)] * 10_000 + [("limit_reached", None)]
    assert {path for _, path in logged[10_001:]} == {str(owner.project / ".envrc")}


def test_the_page_and_the_table_show_the_sandboxs_rows(at_desktop, web):
    assert fetched(at_desktop, ["public.example", "other.example"], "--confine", "--only-presets", "--allow-host=public.example") == [PUBLIC, "closed"]
    at_desktop.prefix = []
    connected, refused = at_desktop.calls()
    assert at_desktop.run("audit").stdout.splitlines()[2].split()[3:6] == ["auto", "ok", SANDBOX]
    page = web.open(f"/runs/{connected['run']}")
    expect(page.locator("#timeline-list .summary")).to_have_text([connected["summary"], "connect to other.example:8080"])
    expect(page.locator("#timeline-list .tags")).to_have_text(["auto", "refused"])
    page.get_by_role("link", name=SANDBOX).first.click()
    expect(page.get_by_text("This is no preset")).to_be_visible()
    expect(web.open(f"/calls/{refused['id']}").locator("#cure")).to_contain_text("--allow-host other.example:8080")
