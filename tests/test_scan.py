"""scan."""

import json

import pytest

GITHUB = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
OPAQUE = "q7Wm2Zp9Lk4Vt8Bn"
ENTRY = {"a": {"command": "x", "env": {"T": GITHUB}}}
FILES = {
    ".claude.json": {"projects": {"/p": {"mcpServers": ENTRY}}}, ".cursor/mcp.json": {"mcpServers": ENTRY},
    ".codeium/windsurf/mcp_config.json": {"mcpServers": ENTRY}, ".config/Claude/claude_desktop_config.json": {"mcpServers": ENTRY},
    ".config/Code/User/mcp.json": {"servers": ENTRY}, ".config/zed/settings.json": {"context_servers": ENTRY},
    ".config/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json": {"mcpServers": ENTRY},
    ".cline/data/settings/cline_mcp_settings.json": {"mcpServers": ENTRY}, ".gemini/settings.json": {"mcpServers": ENTRY},
    ".continue/config.yaml": f"mcpServers:\n  - name: a\n    command: x\n    env:\n      T: {GITHUB}\n",
    ".config/opencode/opencode.jsonc": {"mcp": {"a": {"command": ["x"], "environment": {"T": GITHUB}}}},
    ".codex/config.toml": f'[mcp_servers.a]\nurl = "https://a.test"\nbearer_token_env_var = "SOME_LONG_NAME"\nhttp_headers = {{ X-Key = "{OPAQUE}" }}\n',
    "p/.mcp.json": {"mcpServers": ENTRY}, "p/.cursor/mcp.json": {"mcpServers": ENTRY}, "p/.vscode/mcp.json": {"servers": ENTRY},
    "p/.zed/settings.json": {"context_servers": ENTRY}, "p/.continue/mcpServers/a.json": {"mcpServers": ENTRY},
    "p/opencode.json": {"mcp": {"servers": ENTRY}}, "p/.env": f"T={GITHUB}", "p/.env.local": f"T={GITHUB}",
}


def write(warden, name, contents):
    path = warden.home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    text = contents if isinstance(contents, (str, bytes)) else json.dumps(contents, indent=2)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def findings(warden, *arguments):
    return json.loads(warden.run("scan", "--format", "json", *arguments).stdout)["findings"]


def test_every_clients_file_is_read(warden):
    paths = [str(write(warden, name, contents)) for name, contents in FILES.items()]
    write(warden, "p/.env.example", f"T={GITHUB}")
    assert sorted(finding["file"] for finding in findings(warden, "--path", "p")) == sorted(paths)
    shown = warden.run("scan", "--path", "p", "--fail-on-findings", code=1).stdout + json.dumps(findings(warden, "--path", "p"))
    assert not any(value[n:n + 4] in shown for value in (GITHUB, OPAQUE) for n in range(len(value) - 3))
    (warden.home / "empty").mkdir()
    warden.run("scan", "--no-home", "--fail-on-findings", cwd=warden.home / "empty")


def test_every_place_in_an_entry_is_looked_at(warden):
    write(warden, ".mcp.json", {"mcpServers": {
        "a": {"command": "x", "env": {"DB": "postgres://me:hunter2@db.example.com/x", "EXAMPLE_KEY": OPAQUE, "T": "${T}", "PATH": "/usr/local/bin:/bin"}},
        "b": {"command": "x", "args": ["--api-key", OPAQUE, f"--token={OPAQUE}", "-e", f"T={GITHUB}", "--header", f"Authorization: Bearer {OPAQUE}", "@scope/keyboard-server"]},
        "c": {"url": f"https://a.test/?api_key={OPAQUE}", "headers": {"Authorization": f"Bearer {GITHUB}"}}}})
    found = {finding["location"].removeprefix("mcpServers."): finding for finding in findings(warden)}
    assert sorted(found) == ["a.env.DB", "a.env.EXAMPLE_KEY", "b.args[1]", "b.args[2]", "b.args[4]", "b.args[6]", "c.headers.Authorization", "c.url"]
    assert found["a.env.DB"]["import"] == {"server_path": ["mcpServers", "a"], "server": "a", "var": "DB"}
    assert [found["c.headers.Authorization"][key] for key in ("kind", "confidence", "redacted")] == ["GitHub token", "high", "40 chars"]
    assert all("hint" in finding for place, finding in found.items() if not place.startswith("a."))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_read_as_people_save_them(warden, encoding):
    texts = {".mcp.json": f'// mine\n{{"mcpServers": {{"a": {{"command": "x", /* why */ "env": {{"T": "{GITHUB}",}},}},}},}}\n',
             ".env": f"# mine\nexport A_KEY=\"{OPAQUE}\" # why\nNAME=My App\nNOTE=it's\nPASSED_ON\nDIR=C:\\Users\\me\nB_KEY = '{OPAQUE}'\nC_KEY=$a{OPAQUE[2:]} # example\nD_KEY=${{HOME}}/abcdefghijk\nE=bob's\n"}
    for name, text in texts.items():
        write(warden, name, text.replace("\n", "\r\n").encode(encoding))
    assert [(finding["location"], finding["redacted"]) for finding in findings(warden)] == [
        ("mcpServers.a.env.T", "40 chars"), ("A_KEY", "16 chars"), ("B_KEY", "16 chars"), ("C_KEY", "16 chars")]


@pytest.mark.parametrize("name, contents", [
    (".mcp.json", f'{{"mcpServers": {GITHUB}'), (".codex/config.toml", f"a = {GITHUB}"), (".env", f'A="{GITHUB}\nB=1\n'), (".env", b"\xff\x00"),
], ids=range(4))
def test_a_file_that_cannot_be_read_is_never_called_clean(warden, name, contents):
    write(warden, name, contents)
    shown = warden.run("scan", "--fail-on-findings", code=1).stdout
    assert "could NOT be checked" in shown and GITHUB[4:12] not in shown


@pytest.mark.parametrize("line, cause", [
    (f'b =\u00a0"{GITHUB}"', "no-break space (U+00A0). Replace it with a plain space"),
    (f'b = "{GITHUB}"\rc = 1', "carriage return"),
], ids=range(2))
def test_a_stray_character_in_toml_is_named(warden, line, cause):
    for name in (warden.config, ".codex/config.toml"):
        write(warden, name, f"a = 1\r\n{line}\r\n")
    for shown in (warden.run("preset", "list", code=1).stderr, warden.run("scan").stdout):
        assert f"line 2 is not valid TOML: it has a {cause}" in shown and GITHUB[4:12] not in shown


@pytest.mark.parametrize("name, contents, cause", [
    (".mcp.json", f'{{\n"a": \u201c{GITHUB}\u201d}}', "typographic quote"),
    (".env", f"A=1\nB\u200b={GITHUB}\n", "zero-width"),
], ids=range(2))
def test_a_stray_character_in_a_clients_file_is_named(warden, name, contents, cause):
    write(warden, name, contents)
    shown = warden.run("scan").stdout
    assert "line 2 is not" in shown and f"it has a {cause}" in shown and GITHUB[4:12] not in shown
