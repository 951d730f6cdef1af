"""What the log says of each way in, and what `audit` makes of it."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from support import servers
from support.common import KEY, MARK, PROJECT, eventually, http_preset
from support.guarded import Scripted, tool
from support.programs import program_preset, shell
from support.upstream import reply


def facts(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_writes_and_failures_can_be_listed(warden, upstream):
    config = http_preset(upstream.url + "/v1", allowed_methods=["GET", "POST", "DELETE"]) + http_preset(upstream.url, "graph", graphql="queries")
    agent = warden.set_up(config).serve()
    upstream.respond = lambda request: [b"broken"] if "drop" in request.target else reply(b"12345", 500 if "bad" in request.target else 200)
    for method, path in [("GET", "/ok"), ("GET", "/ok/bad"), ("POST", "/ok/made"), ("DELETE", "/ok/bad"), ("POST", "/ok/drop"), ("POST", "/no")]:
        agent.http(path, method)
    agent.http(method="POST", preset="graph", body={"query": "{a}"})
    assert facts(warden.audit("--writes"), "method", "path") == [("POST", "/v1/ok/drop"), ("DELETE", "/v1/ok/bad"), ("POST", "/v1/ok/made")]
    assert facts(warden.audit("--failed"), "path", "status") == [("/v1/ok/drop", None), ("/v1/ok/bad", 500), ("/v1/ok/bad", 500)]
    assert facts(warden.audit("--failed", "--writes"), "method") == [("POST",), ("DELETE",)]
    assert facts(warden.audit("--decision", "refused"), "writes", "failed", "cure") == [(True, False, "mcp-warden preset allow api POST /no")]
    lines = warden.run("audit", "--format", "jsonl").stdout.splitlines()
    assert [json.loads(line) for line in lines] == warden.audit() and warden.run("audit", "--preset", "none", "--format", "jsonl").stdout == ""
    with closing(sqlite3.connect(warden.state / "audit.db")) as log:
        assert log.execute("SELECT count(*), sum(bytes_received) FROM events WHERE failed").fetchone() == (3, 10)


def test_ssh_and_databases_fill_the_fields(warden, sshd, postgres):
    queries = {"read": {"template": "SELECT $1::text", "readonly": True}, "write": {"template": "SELECT 1", "readonly": False}}
    config = sshd.preset(allowed_commands=["true", "false", "echo hi"]) + postgres.preset(queries, audit_detail="full")
    agent = warden.set_up(config, ssh_key=sshd.key, db_password=servers.PASSWORD).serve()
    for command in ["echo hi", "false"]:
        agent.call("ssh_exec", preset_name="box", command=command)
    agent.call("db_query", preset_name="db", query_name="read", params=["it's"]), agent.call("db_query", preset_name="db", query_name="write")
    rows = warden.calls()
    assert facts(rows, "method", "path", "status", "writes", "failed") == [
        ("exec", None, 0, True, False), ("exec", None, 1, True, True), ("query", "read", 200, False, False), ("query", "write", 200, True, False)]
    assert facts(rows[:1], "host", "bytes_sent", "bytes_received", "sent") == [("127.0.0.1", 7, 3, None)] and rows[2]["bytes_received"] > 0
    assert rows[2]["sent"] == 'statement: SELECT $1::text\nparameter 1: "it\'s"'


def test_programs_fill_the_fields_of_streams_too(warden, upstream):
    warden.set_up(program_preset(upstream, audit_detail="full"))
    upstream.answer(b"x" * 300_000)
    curl = f'curl -sS -o /dev/null -H "Authorization: Bearer $API_KEY" {upstream.url}/ok'
    shell(warden, f"{curl}?a=1 -d name=x; head -c 2000000 /dev/zero | {curl} -H 'Content-Type: a/b' --data-binary @-")
    small, large = warden.calls()
    assert facts([small, large], "method", "bytes_sent", "bytes_received", "client") == [("POST", 6, 300_000, "exec sh"), ("POST", 2_000_000, 300_000, "exec sh")]
    assert small["program"].startswith("curl/") and "query: a=1\n" in small["sent"] and small["sent"].endswith("body: name=x") and "it streams" in large["sent"]
    assert "Bearer" not in small["sent"]


def test_a_guarded_server_fills_the_fields(warden):
    server = Scripted(warden, audit_detail="full", denied_tools=["drop"])
    server.offer({**tool("search"), "annotations": {"readOnlyHint": True}}, tool("edit"), tool("drop"))
    client = server.connect()
    client.use("search", z=KEY), client.use("edit", lines=['{"jsonrpc":"2.0","id":ID,"result":{"content":[{"text":""}],"isError":true}}'], silent=True), client.use("drop")
    rows = [row for row in warden.calls() if row["action"] == "server_tool"]
    assert facts(rows, "method", "path", "writes", "failed", "cure") == [
        ("tools/call", "search", False, False, None), ("tools/call", "edit", True, True, None), ("tools/call", "drop", True, False, "mcp-warden server allow wiki drop")]
    assert rows[0]["sent"] == f'arguments: {{"z":"{MARK}"}}' and rows[0]["bytes_sent"] > 50 and rows[0]["bytes_received"] > 20


AGENT = """
import subprocess, sys
sys.path.insert(0, sys.argv[1])
from pathlib import Path
from support.guarded import Client
warden, log = sys.argv[2], Path(sys.argv[3])
tools, wiki = Client([warden, "mcp"], None, log), Client([warden, "run", "wiki"], None, log)
tools.http(), wiki.use()
subprocess.run(f"true; {warden} exec -- {warden} call proxy_http preset_name=api method=GET path=/ok/inside; true", shell=True, check=True)
tools.close(), wiki.close()
"""


def test_all_of_one_agents_ways_in_belong_to_one_run(warden, upstream):
    Scripted(warden, program_preset(upstream))
    agent = [sys.executable, "-B", "-c", AGENT, PROJECT / "tests", warden.binary, warden.log]
    subprocess.run(agent, env=warden.env, check=True, capture_output=True), warden.run("exec", "--", *agent)
    runs = {row["run"]: None for row in warden.calls()}
    assert len(runs) == 2
    for run in runs:
        rows = warden.audit("--run", run)
        assert len({row["session"] for row in rows}) == 4 and {row["action"] for row in rows} == {"run", "proxy_http", "server_message", "server_tool"}


def test_what_was_sent_is_kept_only_on_request_and_is_redacted_and_bounded(warden, upstream):
    config = http_preset(upstream.url) + http_preset(upstream.url, "full", audit_detail="full", hidden_fields=["password"])
    agent = warden.set_up(config).serve()
    for preset in ["api", "full"]:
        agent.http(method="POST", preset=preset, query={"k": KEY}, headers={"If-Match": "7"}, body={"note": KEY, "password": "hunter-two"})
    agent.http(method="POST", preset="full", body={"password": "hunter-two"}, body_format="form")
    for padding in range(16_340, 16_380, 8):
        agent.http(method="POST", preset="full", body="x" * padding + f" {KEY} " + "y" * 500_000, body_format="text")
    plain, full, form, *long = [row["sent"] for row in warden.calls()]
    assert plain is None and full == f'query: k={MARK}\nheader if-match: 7\nbody: {{"note":"{MARK}","password":"{MARK}"}}' and "not kept" in form
    assert all(len(text) < 16_500 and text.endswith("more bytes]") and KEY[:6] not in text for text in long)
    assert warden.files_holding(KEY) == warden.files_holding("hunter-two") == []


@pytest.mark.parametrize("path", [f"/no/{KEY}", "/no/" + KEY.replace("/", "%2F").replace("+", "%2B")])
def test_no_field_of_a_refusal_spells_a_secret(warden, agent, path):
    agent.http(path), agent.http(method=KEY[:16])
    assert warden.calls()[0]["cure"] is None and "k2LmN5pR8" not in json.dumps(warden.calls())


def test_show_gives_one_call_whole_and_says_who_approved_it(warden, upstream, desktop):
    rules = [f"GET /ok/{'long' * 10}/{number}" for number in range(20)] + ["POST /ok"]
    config = http_preset(upstream.url, approval="prompt", approval_window_seconds=60, allowed_methods=[], allowed_paths=[], rules=rules, audit_detail="full")
    agent = warden.set_up(config).serve()
    desktop.presses = "Approve for 1m"
    agent.http(method="POST", body="a\nStatus: 0\x1b[2J", body_format="text"), agent.http(method="POST")
    reason = agent.http("/no").error.split(". To allow it")[0]
    approved, windowed, refused = (warden.run("audit", "show", row["id"]).stdout for row in warden.calls())
    assert "the owner (desktop)" in approved and approved.endswith("body: a\n" + " " * 24 + "Status: 0\\u{1b}[2J\n")
    assert f"the window that call {warden.calls()[0]['id']} opened" in windowed
    assert len(reason) > 1000 and reason in refused and reason in warden.run("audit").stdout and "mcp-warden preset allow api GET /no\n" in refused
    assert json.loads(warden.run("audit", "show", warden.calls()[0]["id"], "--format", "json").stdout) == warden.calls()[0]
    assert "there is no row" in warden.run("audit", "show", 9999, code=1).stderr


def test_a_search_takes_words_in_any_letter_case(warden, agent):
    agent.http("/ok/Ärger/[x]^-y"), agent.http("/ok/payroll/May"), agent.http("/ok/örger")
    for words, count in [("payroll ", 1), ("may  PAYROLL", 1), ("ärger", 1), ("ÄRGER/[X]^-Y", 1), ("proxy_http", 3), ("payroll june", 0), ("ä*", 0)]:
        assert len(warden.audit("--search", words)) == count, words


def test_follow_gives_each_row_once_it_has_ended(warden, agent, upstream):
    agent.http("/ok/old"), agent.http("/ok/last")
    follower = warden.spawn("audit", "--follow", "--last", 1, "--format", "jsonl")
    assert json.loads(follower.stdout.readline())["path"] == "/ok/last"
    upstream.respond = lambda request: b"" if "slow" in request.target else reply({})
    agent.start_http("/ok/slow")
    eventually(lambda: len(upstream.requests) == 3), agent.http("/ok/fast")
    fast = json.loads(follower.stdout.readline())
    agent.kill("vault")
    slow = json.loads(follower.stdout.readline())
    assert (fast["path"], slow["path"], slow["failed"]) == ("/ok/fast", "/ok/slow", True) and slow["id"] < fast["id"]
    assert warden.audit("--after", fast["id"]) == [slow] and warden.audit("--after", slow["id"]) == [] and len(warden.audit("--after", 0, "--preset", "api")) == 4
    assert "--after 0" in warden.run("audit", "--after", 10**6, code=1).stderr and "jsonl" in warden.run("audit", "--follow", "--format", "json", code=1).stderr
    (warden.state / "audit.db").rename(warden.home / "moved.db")
    assert follower.wait(20) == 1 and "replaced" in follower.stderr.read()


def test_resuming_in_another_log_is_an_error_and_in_a_pruned_one_is_not(desktop, warden, agent):
    agent.http(), agent.http()
    row = warden.calls()[0]
    resume = ["audit", "--after", row["id"], "--created-at", row["created_at"]]
    assert "/ok" in warden.run(*resume).stdout
    assert "replaced" in warden.run(*resume[:-1], "2020-01-01T00:00:00.000Z", code=1).stderr
    assert "replaced" in warden.run("audit", "--after", row["id"] + 1, *resume[3:], code=1).stderr
    warden.run("audit", "prune", "--before", "0s")
    assert "pruned" in warden.run(*resume).stderr


@pytest.mark.parametrize("body", ["user[password]=hunter-two", "user%5Bpassword%5D=hunter-two"])
def test_a_hidden_field_in_a_form_given_as_text_is_not_kept(warden, upstream, body):
    agent = warden.set_up(http_preset(upstream.url, audit_detail="full", hidden_fields=["password"])).serve()
    assert agent.http(method="POST", body=body, headers={"content-type": "application/x-www-form-urlencoded"})["status"] == 200
    assert "not kept" in warden.calls()[0]["sent"] and warden.files_holding("hunter-two") == []


def test_a_remote_servers_query_is_not_logged(desktop, warden, upstream):
    warden.set_up(f'[[server]]\nname = "far"\nurl = "{upstream.url}/mcp?key=pasted-here"\napproval = "auto"\n')
    warden.run("server", "confirm", "far"), warden.run("run", "far")
    log = json.dumps(warden.audit("--all"))
    assert "/mcp?(not shown)" in log and "pasted-here" not in log
