"""An upgrade puts a new file in the binary's place, and what is running goes on working."""

import os
import shutil
import subprocess

import pytest

from support.common import PROJECT, eventually, table
from support.confined import install_binary
from support.warden import Session

WAIT_THEN_RUN = 'echo ready >&2; until [ -e upgraded ]; do sleep 0.05; done; exec "$@"'


def upgrade(binary):
    os.replace(shutil.copy(binary, binary.with_suffix(".new")), binary)


@pytest.mark.parametrize("is_in_path", [True, False])
def test_run_call_and_mcp_work_inside_a_confined_command_after_an_upgrade(owner, is_in_path):
    (owner.home / "tools/bin").mkdir(parents=True)
    owner.binary = install_binary(owner.home / "tools/bin")
    owner.env["PATH"] = f"{owner.binary.parent}:/usr/bin:/bin" if is_in_path else "/usr/bin:/bin"
    script = owner.write("server.py", (PROJECT / "tests/clients/scripted_server.py").read_text())
    tools = owner.write("tools.json", '[{"name": "search", "inputSchema": {"type": "object"}}]')
    server = table("[[server]]", name="wiki", command="/usr/bin/python3", args=[script, tools], approval="auto")
    owner.config.write_text(owner.config.read_text() + "allow_files = true\n" + server)
    owner.run("preset", "confirm")
    owner.run("server", "confirm", "wiki")

    def confined(*words):
        return owner.command("exec", "--confine", "--", "sh", "-c", WAIT_THEN_RUN, "sh", owner.binary, *words)
    mcp, wiki = (Session(confined(*words), owner.env, owner.log, handshake=False, cwd=owner.project) for words in (["mcp"], ["run", "wiki"]))
    owner.sessions += [mcp, wiki]
    with owner.log.open("ab") as log:
        call = subprocess.Popen(confined("call", "proxy_http", "preset_name=api", "method=GET", "path=/ok"), env=owner.env, cwd=owner.project,
                                stdout=subprocess.PIPE, stderr=log, text=True)
    owner.started.append(call)
    eventually(lambda: owner.log.read_text().count("ready\n") == 3)
    upgrade(owner.binary)
    (owner.project / "upgraded").touch()

    assert '"status": 200' in call.communicate(timeout=60)[0], owner.log.read_text()
    mcp.initialize()
    assert mcp.http()["status"] == 200
    wiki.initialize()
    assert [tool["name"] for tool in wiki.request("tools/list")["result"]["tools"]] == ["search"]
