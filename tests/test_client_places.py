"""install, scan and import find each client where that client looks."""

import json
import os
import subprocess

import pytest

from support.common import TOOLS
from support.guarded import SHOW_START, started_with
from test_scan import ENTRY, GITHUB, OPAQUE, findings, write

CLINE_3 = ".config/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"
CLINE_4 = ".cline/data/settings/cline_mcp_settings.json"


def with_a_key(name):
    if name.endswith(".toml"):
        return f'[mcp_servers.a]\ncommand = "x"\nenv = {{ T = "{GITHUB}" }}\n'
    return {"servers" if "/User/" in name and "cline" not in name else "context_servers" if "zed" in name else "mcp" if "opencode" in name else "mcpServers": ENTRY}


@pytest.mark.parametrize("client, variable, below", [
    ("claude-code", "CLAUDE_CONFIG_DIR", "/.claude.json"), ("codex", "CODEX_HOME", "/config.toml"), ("gemini", "GEMINI_CLI_HOME", "/.gemini/settings.json"),
    ("cline", "CLINE_MCP_SETTINGS_PATH", ""), ("cline", "CLINE_DATA_DIR", "/settings/cline_mcp_settings.json"),
    ("cline", "CLINE_DIR", "/data/settings/cline_mcp_settings.json"), ("continue", "CONTINUE_GLOBAL_DIR", "/mcpServers/mcp-warden.json"),
    ("copilot", "COPILOT_HOME", "/mcp-config.json"), ("devin", "XDG_CONFIG_HOME", "/devin/mcp_config.json"),
    ("vscode", "VSCODE_PORTABLE", "/user-data/User/mcp.json"), ("vscode", "VSCODE_APPDATA", "/Code/User/mcp.json"),
    ("vscode-insiders", "VSCODE_APPDATA", "/Code - Insiders/User/mcp.json"), ("zed", "FLATPAK_XDG_CONFIG_HOME", "/zed/settings.json"),
])
def test_a_clients_variable_moves_its_file(warden, client, variable, below):
    warden.run("install", client, env={variable: ""})
    [usual] = warden.files_holding("mcp-warden")
    before = usual.read_text()
    warden.env[variable] = str(warden.home / "moved")
    moved = write(warden, f"moved{below}", with_a_key(below))
    warden.run("install", client)
    assert "mcp-warden" in moved.read_text() and usual.read_text() == before and usual != moved
    assert str(moved) in warden.run("scan", "--fail-on-findings", code=1).stdout
    warden.run("init"), warden.run("import", "--yes")
    assert warden.files_holding(GITHUB) == [] and '"run"' in moved.read_text()


def test_a_file_that_a_variable_has_put_out_of_use_is_still_scanned(warden):
    usual = write(warden, ".claude.json", with_a_key(""))
    warden.env["CLAUDE_CONFIG_DIR"] = "relative"
    moved = write(warden, "relative/.claude.json", with_a_key(""))
    assert [finding["file"] for finding in findings(warden)] == [str(moved), str(usual)]


@pytest.mark.parametrize("client, program, variable, earlier", [
    ("claude-code", "claude", "CLAUDE_CONFIG_DIR", None), ("claude-code", "claude", "CLAUDE_CONFIG_DIR", ".config.json"), ("codex", "codex", "CODEX_HOME", None),
])
def test_the_real_client_sees_an_install_under_its_variable(warden, proxy, client, program, variable, earlier):
    if earlier:
        write(warden, f"moved/{earlier}", {})
    warden.run("init"), warden.run("install", client, env={variable: str(warden.home / "moved")})

    def entry(**env):
        env = {**warden.env, "PATH": os.environ["PATH"], "HTTPS_PROXY": proxy.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", **env}
        command = [TOOLS / "node/node_modules/.bin" / program, "mcp", "get", "mcp-warden"]
        return subprocess.run(command, env=env, cwd=warden.home, capture_output=True, text=True, timeout=90).stdout
    assert str(warden.binary) in entry(**{variable: str(warden.home / "moved")}) and str(warden.binary) not in entry()


def test_further_files_are_scanned(warden):
    names = [".config/devin/mcp_config.json", ".config/devin/config.json", "p/.devin/mcp_config.json", "p/.devin/mcp_config.local.json",
             "p/.devin/config.local.json", ".copilot/mcp-config.json", "p/.github/mcp.json", ".config/Code/User/profiles/-5a1f/mcp.json",
             ".config/Code - Insiders/User/mcp.json", ".config/Code - Insiders/User/profiles/7c/mcp.json", ".vscode-server/data/User/mcp.json",
             CLINE_3.replace("Code", "Cursor"), ".claude/.config.json", ".config/opencode/config.json", "my-opencode", "more/opencode.jsonc"]
    paths = [write(warden, name, with_a_key(name)) for name in names]
    paths.append(write(warden, ".config/Code/User/settings.json", {"mcp": {"servers": ENTRY}}))
    paths.append(write(warden, "p/.devcontainer/devcontainer.json", {"customizations": {"vscode": {"mcp": {"servers": ENTRY}}}}))
    paths.append(write(warden, "p/.mcp.json", ENTRY))
    write(warden, ".config/Code/User/profiles/.DS_Store", "")
    warden.env.update(OPENCODE_CONFIG=str(warden.home / "my-opencode"), OPENCODE_CONFIG_DIR=str(warden.home / "more"))
    assert sorted(finding["file"] for finding in findings(warden, "--path", "p")) == sorted(map(str, paths))
    warden.run("init"), warden.run("import", "--yes", "--path", "p"), warden.run("scan", "--path", "p", "--fail-on-findings")
    assert warden.files_holding(GITHUB) == []


@pytest.mark.parametrize("present, used", [([], CLINE_4), ([CLINE_3], CLINE_3), ([CLINE_3, CLINE_4], CLINE_4)])
def test_install_prefers_the_file_of_cline_4(warden, present, used):
    for name in present:
        write(warden, name, {"mcpServers": {}})
    warden.run("install", "cline")
    assert warden.files_holding("mcp-warden") == [warden.home / used]


def test_entries_that_are_nested_under_transport(warden):
    path = write(warden, CLINE_4, {"mcpServers": {
        "wiki": {"transport": {"type": "stdio", "command": SHOW_START, "env": {"T": GITHUB, "LEVEL": "debug"}}, "disabled": False},
        "flags": {"transport": {"type": "stdio", "command": "x", "args": [f"--token={OPAQUE}"]}},
        "remote": {"transport": {"type": "sse", "url": "https://a.test", "headers": {"X-Key": OPAQUE}}},
        "mcp-warden": {"transport": {"type": "stdio", "command": "/old/mcp-warden", "args": ["mcp"]}}}})
    write(warden, ".continue/config.json", {"experimental": {"modelContextProtocolServers": [{"transport": {"command": "x", "env": {"KEY": OPAQUE}}}]}})
    hints = {finding["location"].removeprefix("mcpServers."): finding.get("hint") for finding in findings(warden)}
    assert hints["wiki.transport.env.T"] is None and "arguments" in hints["flags.transport.args[0]"] and "remote" in hints["remote.transport.headers.X-Key"]
    assert "a list is not edited" in hints["experimental.modelContextProtocolServers[0].transport.env.KEY"]
    warden.run("init"), warden.run("import", "--yes"), warden.run("install", "cline")
    servers, ours = json.loads(path.read_text())["mcpServers"], {"type": "stdio", "command": str(warden.binary)}
    assert servers["wiki"] == {"transport": {**ours, "args": ["run", "wiki"], "env": {"LEVEL": "debug"}}, "disabled": False}
    assert servers["mcp-warden"] == {"transport": {**ours, "args": ["mcp"]}}
    assert started_with(warden, "wiki", env={"LEVEL": "debug"})["T"] == GITHUB
    warden.run("install", "cline", "--remove")
    assert "mcp-warden" not in json.loads(path.read_text())["mcpServers"]


def test_install_in_a_profile_of_vs_code(warden):
    user = ".config/Code/User"
    write(warden, f"{user}/globalStorage/storage.json", {"userDataProfiles": [
        {"name": "Work", "location": "-5a1f"}, {"name": "Shared", "location": "7c", "useDefaultFlags": {"mcp": True}}]})
    warden.run("install", "vscode", "--profile", "Work")
    assert warden.files_holding("mcp-warden") == [warden.home / user / "profiles/-5a1f/mcp.json"]
    said = warden.run("install", "vscode").stderr
    assert "`Work` has servers of its own" in said and "Shared" not in said
    assert "no change" in warden.run("install", "vscode", "--profile", "Shared").stderr
    assert "Profiles: Work, Shared, Default" in warden.run("install", "vscode", "--profile", "work", code=1).stderr
    assert "only for vscode" in warden.run("install", "zed", "--profile", "Work", code=1).stderr


def test_install_does_not_hide_copilots_servers(warden):
    warden.run("install", "copilot", "--project")
    assert "mcp-warden" in json.loads((warden.home / ".github/mcp.json").read_text())["mcpServers"]
    bare = write(warden, ".mcp.json", {"a": {"command": "x"}})
    warden.run("install", "copilot", "--project")
    assert list(json.loads(bare.read_text())) == ["a", "mcp-warden"]


def test_a_variable_that_copilot_fills_in_is_not_imported(warden):
    entry = {"a": {"command": "x", "args": ["$DIR"], "env": {"T": GITHUB}}}
    write(warden, ".mcp.json", entry), write(warden, ".copilot/mcp-config.json", {"mcpServers": entry})
    assert ["fills in part of this command" in finding["hint"] for finding in findings(warden)] == [True, True]


def test_a_confined_gemini_gets_the_directory_that_its_variable_names(owner, home):
    moved = {"GEMINI_CLI_HOME": str(home / "moved")}
    owner.write("moved/.gemini/GEMINI.md", "moved\n"), owner.write(".gemini/GEMINI.md", "usual\n")
    assert owner.inside("cat $GEMINI_CLI_HOME/.gemini/GEMINI.md; test ! -e ~/.gemini/GEMINI.md", "--profile", "gemini", env=moved).stdout == "moved\n"
    owner.confine = "--confine=landlock"
    shown = owner.inside("", "--dry-run", "--profile", "gemini", env=moved).stdout
    assert f"  {home}/moved/.gemini\n" in shown and f"  {home}/.gemini\n" not in shown
