"""A yes covers what the owner could read."""

import gzip
import html
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.common import KEY, eventually, table
from support.guarded import Scripted
from support.programs import Run, program_preset, shell
from test_ssh import serve

HARM = "DROP TABLE orders;"
PADDED = "SELECT 1; " * 100 + HARM + " SELECT 1;" * 100


def text_of(prompt):
    return html.unescape(prompt.body)


@pytest.fixture
def asking(warden, desktop, upstream):
    return warden.set_up(table("[approval]", wait_seconds=30) + program_preset(upstream, approval="prompt", allow_files=True))


def test_a_tools_whole_body_is_shown(asking, desktop):
    assert asking.serve().http(method="POST", body=PADDED, body_format="text")["status"] == 200
    assert f"Body: {PADDED}" in text_of(desktop.shown[-1])


def test_a_servers_whole_arguments_and_meta_are_shown(warden, desktop):
    client = Scripted(warden, approval="prompt").connect()
    client.tools()
    many = {f"a{number}": "x" * 20 for number in range(70)}
    assert client.use(z=PADDED) == client.use(**many, z=HARM) == "done"
    assert PADDED in text_of(desktop.shown[-2]) and HARM in text_of(desktop.shown[-1])
    client.request("tools/call", {"name": "search", "arguments": {"z": "a"}, "_meta": {"progressToken": 7, "also_run": HARM}})
    assert f'_meta = {{"also_run":"{HARM}"}}' in text_of(desktop.shown[-1])


@pytest.mark.parametrize("options, body", [
    ("-H 'Transfer-Encoding: chunked'", HARM.encode()),
    ("-H 'Expect: 100-continue'", HARM.encode()),
    ("", b"\xff " + HARM.encode()),
    ("-H 'Content-Encoding: gzip'", gzip.compress(HARM.encode())),
], ids=["chunked", "expect", "not UTF-8", "gzip"])
def test_a_programs_body_is_read_before_the_owner_is_asked(asking, desktop, upstream, options, body):
    (asking.home / "body").write_bytes(body)
    shell(asking, f'curl -sSf {options} -H "Content-Type: application/sql" --data-binary @body -H "Authorization: Bearer $API_KEY" {upstream.url}/ok')
    assert HARM in text_of(desktop.shown[-1]) and upstream.last.body == body


def test_a_lock_ends_a_call_whose_body_is_still_being_read(asking, desktop, upstream):
    run, asked = Run(asking), len(desktop.shown)
    with run.socket() as program:
        program.sendall(run.head(f"POST {upstream.url}/ok HTTP/1.1", "Expect: 100-continue", "Content-Length: 4"))
        assert b" 100 " in program.recv(1000)
        asking.run("lock")
        program.sendall(b"part")
        assert b" 403 " in program.recv(1000)
    assert upstream.requests == [] and len(desktop.shown) == asked


@pytest.mark.parametrize("way", ["stated", "chunked", "file"])
def test_of_an_upload_too_large_to_show_the_prompt_gives_what_is_known(asking, desktop, upstream, way):
    body = b"The start. " + b"." * 3_000_000
    if way == "file":
        (asking.home / "large").write_bytes(body)
        asking.serve().http(method="POST", body_file=str(asking.home / "large"))
    else:
        Run(asking).request(f"{upstream.url}/ok", "POST", body if way == "stated" else iter([body]), more={"Content-Type": "text/plain"})
    size = r"over 1\d{6}" if way == "chunked" else "3000011"
    assert re.search(rf"too large to show: {size} bytes. A yes sends all of it unread\) It starts: The start", text_of(desktop.shown[-1]))
    assert upstream.last.body == body


def test_a_long_body_is_abridged_and_a_command_prints_all_of_it(asking, desktop, upstream):
    desktop.presses, run = None, Run(asking)
    body = "first " + "a " * 100_000 + f"{HARM} {KEY} " + "a " * 100_000 + "last"
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(run.request, f"{upstream.url}/ok", "POST", body, more={"Content-Type": "text/plain"})
        prompt = desktop.next_open()
        shown = text_of(prompt)
        command = re.match(r"Not shown: \d+ bytes, .* mcp-warden (approve --show \w+)\n", shown)[1].split()
        whole = asking.run(*command).stdout
        assert "Body: first" in shown and shown.endswith("last") and HARM not in shown and len(shown) < 3000
        assert body.replace(KEY, "[redacted by mcp-warden]") in whole
        [file] = (asking.state / "abridged").iterdir()
        file.write_text(file.read_text().replace(HARM, "SELECT 1;"))
        assert "no waiting call" in asking.run(*command, code=1).stderr
        desktop.press(prompt, "Approve")
        assert answer.result().status == 200 and upstream.last.body == body.encode()
    eventually(lambda: not list((asking.state / "abridged").iterdir()))


@pytest.mark.parametrize("argument", ["body_file", "files"])
def test_a_file_is_shown_and_is_not_sent_if_it_changes_meanwhile(asking, desktop, upstream, argument):
    desktop.presses, agent, file = None, asking.serve(), asking.home / "query.sql"
    arguments = {argument: str(file) if argument == "body_file" else {"query": str(file)}}
    for later in (HARM, "SELECT 1 FROM ord;"):
        file.write_text("SELECT 1 FROM ord;")
        ident = agent.start_http(method="POST", **arguments)
        prompt = desktop.next_open()
        assert "Contents: SELECT 1 FROM ord;" in text_of(prompt)
        file.write_text(later)
        desktop.press(prompt, "Approve")
        result = agent.result(ident)
        assert "changed while the user was asked" in result.error if later == HARM else result["status"] == 200
    [request] = upstream.requests
    assert b"SELECT 1 FROM ord;" in request.body and len(asking.audit("--writes")) == 1


def test_a_late_yes_does_not_cover_a_file_with_other_contents(warden, desktop, upstream):
    agent = warden.set_up(table("[approval]", wait_seconds=1) + program_preset(upstream, approval="prompt", allow_files=True)).serve()
    desktop.presses, file = None, warden.home / "query.sql"
    file.write_text("SELECT 1 FROM ord;")
    assert "pending" in agent.http(method="POST", body_file=str(file)).error
    desktop.press(desktop.next_open(), "Approve")
    file.write_text(HARM)
    assert "pending" in agent.http(method="POST", body_file=str(file)).error and upstream.requests == []


def test_a_file_that_sftp_uploads_is_shown(warden, desktop, sshd):
    (warden.home / "remote").mkdir()
    (warden.home / "script").write_text(HARM)
    agent = serve(warden, sshd, approval="prompt", allow_sftp=True, sftp_allowed_paths=[str(warden.home / "remote")])
    agent.call("sftp_transfer", preset_name="box", direction="put", remote=f"{warden.home}/remote/script", local=f"{warden.home}/script")
    assert f"Contents: {HARM}" in text_of(desktop.shown[-1]) and (warden.home / "remote/script").read_text() == HARM
