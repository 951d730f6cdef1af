"""Taking a server away: what the owner is asked, what becomes of clients' entries, and of a server that runs."""

import json

import pytest

from support.common import eventually, is_running
from support.guarded import SHOW_START, Scripted
from test_scan import GITHUB, write


def test_remove_asks_before_it_destroys_a_key_and_takes_the_clients_entries_out(warden):
    entry, other = {"command": SHOW_START, "env": {"TOKEN": GITHUB}}, {"command": "docker", "args": ["run", "wiki"]}
    project = write(warden, "project/.mcp.json", {"mcpServers": {"wiki": entry, "other": other}})
    codex = write(warden, ".codex/config.toml", f'# mine\nmodel = "o"\n\n[mcp_servers.wiki]\ncommand = "{SHOW_START}"\n\n[mcp_servers.wiki.env]\nTOKEN = "{GITHUB}"\nA = "b"\n')
    warden.run("import", "--yes", cwd=project.parent)
    before = [file.read_text() for file in (project, codex, warden.config)]
    said = warden.run("server", "remove", "wiki", code=1).stderr
    assert all(str(part) in said for part in ["`server/wiki/TOKEN` will be destroyed", project, codex, "--yes"])
    warden.on_terminal("server", "remove", "wiki", dialogue=[("Go ahead?", "n")], code=1)
    assert [file.read_text() for file in (project, codex, warden.config)] == before and "server/wiki/TOKEN" in warden.run("secret", "list").stdout
    warden.on_terminal("server", "remove", "wiki", dialogue=[("Go ahead?", "y")])
    assert json.loads(project.read_text()) == {"mcpServers": {"other": other}} and codex.read_text().strip() == '# mine\nmodel = "o"'
    assert "server/" not in warden.run("secret", "list").stdout and "no servers" in warden.run("server", "list").stdout


def test_remove_does_not_ask_where_nothing_is_lost(warden):
    warden.run("init"), warden.run("server", "add", "wiki", "--", SHOW_START), (warden.home / "second").mkdir()
    path = write(warden, ".mcp.json", {"mcpServers": {"wiki": {"command": "mcp-warden", "args": ["--config-dir", str(warden.home / "second"), "run", "wiki"]}}})
    warden.run("server", "remove", "wiki")
    assert "wiki" in path.read_text() and "no server `wiki`" in warden.run("server", "remove", "wiki", code=1).stderr


def test_an_entry_that_cannot_be_edited_is_named(warden):
    warden.run("init"), warden.run("server", "add", "wiki", "--", SHOW_START)
    path = write(warden, ".continue/config.yaml", "mcpServers:\n  - name: wiki\n    command: mcp-warden\n    args: [run, wiki]\n")
    assert f"{path} will stop working. Delete it by hand" in warden.run("server", "remove", "wiki", code=1).stderr


@pytest.mark.parametrize("act, refusal", [
    (("server", "remove", "wiki", "--yes"), "removed server `wiki`"), (("server", "approval", "wiki", "deny"), "deny|denied"), (("secret", "remove", "server/wiki/TOKEN", "--yes"), None),
])
def test_a_server_that_is_taken_away_ends_with_its_helpers(warden, act, refusal):
    client = Scripted(warden).connect()
    stubborn = "(trap '' TERM; exec setsid sleep 120) >/dev/null 2>&1 </dev/null & echo $PPID $!"
    processes = [int(pid) for pid in client.use(run=stubborn).split()]
    warden.run("server", "deny", "wiki", "delete_page")
    assert client.use() == "done" and len(processes) == 2 and all(map(is_running, processes))
    warden.run(*act)
    eventually(lambda: not any(map(is_running, processes)))
    if refusal:
        said = client.use()
        assert any(words in said for words in refusal.split("|"))
