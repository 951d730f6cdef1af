"""import, server, run, install and secret adopt."""

import hashlib
import json
import shutil
import subprocess
import sys
import tomllib

import pexpect
import pytest

from support.clients import OFFICIAL
from support.common import KEY, PROJECT, http_preset
from support.guarded import SHOW_START, started_with
from test_scan import GITHUB, OPAQUE, findings, write

GUARD = 'approval = "auto"\nallow_sampling = true\nallow_elicitation = true\n'
JSONC = f"""// My servers
{{
  "mcpServers": {{
    "my wiki": {{
      "command": "{SHOW_START}", // the script
      "args": ["-c", "env"],
      "env": {{
        // From the settings page
        "TOKEN": "{GITHUB}", // expires in May
        "LOG_LEVEL": "debug",
        "API_KEY": "{OPAQUE}"
      }}
    }}
  }}
}}
"""
TOML = f"""# My servers
[mcp_servers.wiki]
command = "{SHOW_START}" # the script
args = ["-c", "env"]

[mcp_servers.wiki.env]
# From the settings page
TOKEN = "{GITHUB}"
LOG_LEVEL = "debug"

[mcp_servers.inline]
command = "env"
env = {{ TOKEN = "{GITHUB}", A = "b" }}
"""


def test_an_imported_server_answers_a_real_client_with_its_key_in_no_file(warden, desktop):
    entry = {"command": sys.executable, "args": [str(PROJECT / "tests/clients/wrapped_server.py")], "env": {"WIKI_TOKEN": GITHUB, "LOG_LEVEL": "debug"}}
    path = write(warden, ".mcp.json", {"mcpServers": {"wiki": entry}})
    warden.run("import", "--yes")
    entry = json.loads(path.read_text())["mcpServers"]["wiki"]
    assert entry == {"command": str(warden.binary), "args": ["run", "wiki"], "env": {"LOG_LEVEL": "debug"}}
    for client in OFFICIAL.values():
        _, [result] = client([entry["command"], *entry["args"]], {**warden.env, **entry["env"]}, [("whoami", {})])
        assert result["content"][0]["text"] == hashlib.sha256(GITHUB.encode()).hexdigest() + " debug"
    assert len(desktop.shown) == 1 and warden.files_holding(GITHUB) == []
    assert warden.config.read_text().endswith(GUARD) and "allowed_tools" not in tomllib.loads(warden.config.read_text())["server"][0]
    assert [row["decision"] for row in warden.calls() if "whoami" in row["summary"]] == ["auto"] * len(OFFICIAL)


def test_a_server_that_an_earlier_release_imported_is_the_same_one(warden):
    write_server(warden, ".mcp.json")
    warden.run("import", "--yes")
    warden.config.write_text(warden.config.read_text().replace(GUARD, ""))
    config, path = warden.config.read_text(), write_server(warden, ".cursor/mcp.json")
    warden.run("import", "--yes")
    assert json.loads(path.read_text())["mcpServers"]["s"]["args"] == ["run", "s"] and warden.config.read_text() == config


@pytest.mark.parametrize("encode", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")], ids=["plain", "powershell"])
def test_import_changes_nothing_but_the_entry(warden, encode):
    real, codex = write(warden, "dotfiles/mcp.json", encode(JSONC)), write(warden, ".codex/config.toml", encode(TOML))
    real.chmod(0o640), (warden.home / ".mcp.json").symlink_to(real)
    assert "move API_KEY, TOKEN" in warden.run("import", "--dry-run").stdout and "--yes" in warden.run("import", code=1).stderr
    assert real.read_bytes() == encode(JSONC)
    for _ in range(2):
        warden.run("import", "--yes")
        assert real.read_bytes() == encode(JSONC.replace(f'"{SHOW_START}"', f'"{warden.binary}"').replace('["-c", "env"]', '["run", "my-wiki"]')
                                           .replace(f'"TOKEN": "{GITHUB}",', "").replace(f',\n        "API_KEY": "{OPAQUE}"', ""))
        assert codex.read_bytes() == encode(
            TOML.replace(f'"{SHOW_START}"', f'"{warden.binary}"').replace('["-c", "env"]', '["run", "wiki"]').replace(f'TOKEN = "{GITHUB}"\n', "")
            .replace('"env"\n', f'"{warden.binary}"\n').replace(f' TOKEN = "{GITHUB}",', "") + 'args = ["run", "inline"]\n')
    assert real.stat().st_mode & 0o777 == 0o640 and (warden.home / ".mcp.json").is_symlink()
    assert len(warden.run("server", "list").stdout.splitlines()) == 3 and warden.files_holding(GITHUB) == []
    env = {"LOG_LEVEL": "debug"}
    assert started_with(warden, "my-wiki", env=env)["API_KEY"] == OPAQUE and OPAQUE not in started_with(warden, "wiki", env=env).values()


def test_one_name_with_two_keys_becomes_two_servers(warden):
    for name, key in [(".mcp.json", GITHUB), (".cursor/mcp.json", OPAQUE), (".gemini/settings.json", GITHUB)]:
        write(warden, name, {"mcpServers": {"a": {"command": SHOW_START, "env": {"TOKEN": key, "NODE_OPTIONS": "--x"}}}})
    write(warden, "opencode.json", {"mcp": {"o": {"command": ["env", "-0"], "environment": {"TOKEN": GITHUB}}}})
    warden.run("import", "--yes")
    assert warden.run("secret", "list").stdout.split() == ["server/a-2/TOKEN", "server/a/TOKEN", "server/o/TOKEN"]
    assert {"TOKEN": OPAQUE, "NODE_OPTIONS": "--x"}.items() <= started_with(warden, "a-2", env={"NODE_OPTIONS": "--x"}).items()
    assert json.loads((warden.home / "opencode.json").read_text())["mcp"]["o"]["command"][1:] == ["run", "o"]


def test_variables_that_codex_passes_on_still_arrive(warden):
    write(warden, ".codex/config.toml", f'[mcp_servers.s]\ncommand = "{SHOW_START}"\nenv_vars = ["WIKI_TOKEN"]\nenv = {{ TOKEN = "{GITHUB}" }}\n')
    warden.run("import", "--yes")
    shown = started_with(warden, "s", env={"WIKI_TOKEN": OPAQUE, "OTHER_TOKEN": OPAQUE})
    assert shown["WIKI_TOKEN"] == OPAQUE and "OTHER_TOKEN" not in shown


GEMINI, VSCODE = ".gemini/settings.json", ".vscode/mcp.json"


def write_server(warden, file, env=(), **entry):
    entry = {"command": SHOW_START, "env": {"TOKEN": GITHUB, **dict(env)}, **entry}
    return write(warden, file, {"servers" if file == VSCODE else "mcpServers": {"s": entry}})


@pytest.mark.parametrize("file, entry, hint", [
    (GEMINI, dict(args=["$HOME/server.js"]), "part of this command"),
    (VSCODE, dict(envFile="${workspaceFolder}/.secrets"), "delete `envFile`"),
])
def test_an_entry_that_the_client_completes_is_left_alone(warden, file, entry, hint):
    path = write_server(warden, file, **entry)
    before = path.read_text()
    assert "cannot be imported" in warden.run("import", "--yes").stderr and path.read_text() == before
    assert all(hint in finding["hint"] and "mcp-warden import" in finding["hint"] for finding in findings(warden))


@pytest.mark.parametrize("reference", ["$my_other_token", "$myOtherToken2", "Bearer $myOtherToken2", "postgres://me:$dbPassword@db/x"])
def test_a_reference_stays_with_the_client_and_its_value_arrives(warden, reference):
    path = write_server(warden, GEMINI, env={"OTHER_TOKEN": reference})
    warden.run("import", "--yes")
    assert json.loads(path.read_text())["mcpServers"]["s"]["env"] == {"OTHER_TOKEN": reference}
    assert started_with(warden, "s", env={"OTHER_TOKEN": OPAQUE})["OTHER_TOKEN"] == OPAQUE


def test_a_dollar_that_the_client_passes_on_is_no_obstacle(warden):
    write_server(warden, ".mcp.json", command="sh", args=["-c", f"COPY=$PASSWORD {SHOW_START}"], env={"PASSWORD": "pa$$w0rd-1234567"})
    warden.run("import", "--yes")
    assert started_with(warden, "s")["COPY"] == "pa$$w0rd-1234567"


def test_vs_codes_path_is_added_to_the_inherited_one(warden):
    write_server(warden, VSCODE, env={"PATH": "/opt/tools"})
    warden.run("import", "--yes")
    assert started_with(warden, "s")["PATH"] == "/usr/bin:/bin:/opt/tools"


def test_import_names_the_variables_that_run_will_withhold(warden):
    write_server(warden, ".mcp.json", env={"NODE_OPTIONS": "--x"})
    assert "withh" not in warden.run("import", "--dry-run").stdout
    present = {"AWS_SECRET_ACCESS_KEY": OPAQUE, "HTTPS_PROXY": "http://proxy.test", "NODE_OPTIONS": "--y", "TOKEN": GITHUB, "PLAIN": "1"}
    shown = warden.run("import", "--yes", env=present).stdout
    assert "environment: AWS_SECRET_ACCESS_KEY, HTTPS_PROXY\n" in shown and "`pass_env`" in shown and OPAQUE not in shown


def test_a_file_that_changed_meanwhile_is_left_alone(warden):
    path = write(warden, ".mcp.json", JSONC)
    warden.run("init")
    child = pexpect.spawn(str(warden.binary), ["import"], env=warden.env, cwd=warden.home, encoding="utf-8")
    child.expect_exact("Go ahead?")
    path.write_text(JSONC + "// more\n")
    child.sendline("y")
    assert "changed meanwhile" in child.read() and path.read_text() == JSONC + "// more\n"


def test_run_gives_its_own_secrets_and_no_others(warden):
    warden.run("server", "add", "other", "--env", "OTHER", "--", "true", input=OPAQUE)
    warden.run("server", "add", "s", "--env", "A", "--env", "B", "--", SHOW_START, input=f"{KEY}\r\nsecond\n")
    shown = started_with(warden, "s", env={"LANG": "de_DE.UTF-8", "LD_PRELOAD": "", "STRAY_TOKEN": GITHUB, "NODE_OPTIONS": "-r x"})
    assert {"A": KEY, "B": "second", "LANG": "de_DE.UTF-8"}.items() <= shown.items()
    assert not {"OTHER", "LD_PRELOAD", "STRAY_TOKEN", "NODE_OPTIONS"} & set(shown) and warden.calls()[-1]["action"] == "run"
    warden.run("lock")
    assert "locked" in warden.run("run", "s", code=1).stderr
    warden.run("server", "remove", "s", "--yes")
    assert warden.run("secret", "list").stdout == "server/other/OTHER\n"
    for arguments in (["other", "--", "true"], ["a/b", "--", "true"], ["x", "--env", f"A={KEY}", "--", "true"], ["x", "--", "true", GITHUB]):
        assert KEY not in warden.run("server", "add", *arguments, code=1).stderr


@pytest.mark.parametrize("has_desktop", [True, False])
def test_after_an_edit_run_gives_no_key_without_a_yes(warden, request, has_desktop):
    desktop = request.getfixturevalue("desktop") if has_desktop else None
    program = warden.home / "program"
    program.symlink_to(SHOW_START)
    warden.run("server", "add", "s", "--env", "A", "--", program, input=KEY)
    assert started_with(warden, "s")["A"] == KEY
    config = warden.config.read_text()
    if desktop:
        desktop.presses = "Deny"
    warden.config.write_text(config + 'args = ["-0"]\n')
    assert "server confirm s" in warden.run("run", "s", code=1).stderr
    warden.config.write_text(config)
    assert started_with(warden, "s")["A"] == KEY
    program.unlink(), program.symlink_to(shutil.copy(SHOW_START, warden.home / "other-program"))
    assert started_with(warden, "s", code=1) == {}
    if desktop:
        assert "other-program" in desktop.shown[-1].body
        desktop.presses = "Approve"
        assert warden.serve().call("get_secret_for_env", name="server/s/A")["value"] == KEY
    warden.run("server", "confirm", "s")
    assert started_with(warden, "s")["A"] == KEY


@pytest.mark.parametrize("client, file, key", [
    ("claude-code", ".claude.json", "mcpServers"), ("claude-desktop", ".config/Claude/claude_desktop_config.json", "mcpServers"),
    ("cursor", ".cursor/mcp.json", "mcpServers"), ("codex", ".codex/config.toml", "mcp_servers"), ("vscode", ".config/Code/User/mcp.json", "servers"),
    ("cline", ".cline/data/settings/cline_mcp_settings.json", "mcpServers"), ("vscode-insiders", ".config/Code - Insiders/User/mcp.json", "servers"),
    ("copilot", ".copilot/mcp-config.json", "mcpServers"), ("devin", ".config/devin/mcp_config.json", "mcpServers"),
    ("continue", ".continue/mcpServers/mcp-warden.json", "mcpServers"), ("windsurf", ".codeium/windsurf/mcp_config.json", "mcpServers"),
    ("zed", ".config/zed/settings.json", "context_servers"), ("gemini", ".gemini/settings.json", "mcpServers"),
])
def test_install_adds_and_removes_our_entry(warden, client, file, key):
    path, is_toml = warden.home / file, client == "codex"
    assert str(path) in warden.run("install", client, "--dry-run").stdout and not path.exists()
    warden.run("install", client)
    entry = (tomllib if is_toml else json).loads(path.read_text())[key]["mcp-warden"]
    assert (entry["command"], entry["args"]) == (str(warden.binary), ["mcp"])
    mine = TOML if is_toml else JSONC.replace("mcpServers", key)
    path.write_text(mine)
    assert GITHUB not in warden.run("install", client).stdout and "no change" in warden.run("install", client).stderr
    warden.run("install", client, "--remove")
    assert path.read_text() == mine
    path.write_text("{ broken = ")
    warden.run("install", client, code=1)


def test_install_in_a_project_names_an_unusual_config_directory(warden):
    warden.run("--config-dir", warden.home / "mine", "install", "claude-code", "--project")
    assert json.loads((warden.home / ".mcp.json").read_text())["mcpServers"]["mcp-warden"]["args"] == ["--config-dir", f"{warden.home}/mine", "mcp"]
    assert "no config for a project" in warden.run("install", "windsurf", "--project", code=1).stderr


def test_adopt_copies_the_originals_secrets_and_deletes_nothing(warden, kernel_keyring, upstream):
    def keyctl(script, input=b""):
        command = [*kernel_keyring.prefix, "keyctl", "session", "-", "sh", "-c", f"ring=$(keyctl get_persistent @s); {script}"]
        return subprocess.run(command, input=input, capture_output=True, check=True).stdout

    entries = {"key": KEY, "server/wiki/T": OPAQUE, "mine": "theirs", "stamp/key": "00" * 32}
    for name, value in {**entries, "__mcp_warden_index__": "\x1f".join(entries)}.items():
        keyctl(f"keyctl padd user keyring:{name}@mcp-warden $ring", value.encode())
    warden.prefix = [*kernel_keyring.prefix, "/usr/bin/keyctl", "session", "-"]
    assert "secret adopt" in warden.run("init").stderr
    warden.set_up(http_preset(upstream.url), mine="my own value")
    assert warden.run("secret", "adopt").stdout == "key: copied\nserver/wiki/T: copied\nmine: the store has another value, which is kept\n"
    assert "key: already" in warden.run("secret", "adopt").stdout and len(keyctl("keyctl rlist $ring").split()) == 5
    warden.serve().http()
    assert upstream.last.headers["authorization"] == f"Bearer {KEY}"


def test_the_plugins_manifests_agree_with_the_binary(warden):
    [listed] = json.loads((PROJECT / ".claude-plugin/marketplace.json").read_text())["plugins"]
    plugin = PROJECT / listed["source"]
    manifest = json.loads((plugin / ".claude-plugin/plugin.json").read_text())
    assert warden.run("--version").stdout.split() == [manifest["name"], manifest["version"]]
    assert json.loads((plugin / ".mcp.json").read_text())["mcpServers"]["mcp-warden"]["args"] == ["mcp"]
