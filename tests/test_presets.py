"""config.toml, the commands that edit it, and seals."""

import fcntl
import json
import signal
import tomllib

import pytest

from support.common import KEY, eventually, http_preset, table

URL = "https://api.example"


def add(warden, name, *flags, code=0):
    return warden.run("preset", "add", name, "--type", "http", "--base-url", URL, "--allowed-methods", "get,POST", *flags, code=code)


def test_add_has_flags_for_each_kind_of_auth(warden):
    warden.set_up("")
    add(warden, "a", "--auth-bearer", "key", "--allowed-paths", "/a/[0-9]{1,5},/b/[a,b]", "--allowed-paths", "/c", "--header", "X-V: 2")
    assert "no `allowed_paths`" in add(warden, "b", "--auth-header", "key", "--header-name", "X-Key", "--header-prefix", "Key ").stderr
    add(warden, "c", "--auth-basic", "key", "--username", "bot", "--response-fields", "items[].id,[].name", "--description", 'a "b"\n[c]')
    a, b, c = tomllib.loads(warden.config.read_text())["preset"]
    assert (a["allowed_paths"], a["allowed_methods"], a["headers"]) == (["/a/[0-9]{1,5}", "/b/[a,b]", "/c"], ["GET", "POST"], {"X-V": "2"})
    assert b["auth"] == {"type": "header", "name": "X-Key", "prefix": "Key ", "secret": "key"}
    assert (c["auth"]["username"], c["response_fields"], c["description"]) == ("bot", ["items[].id", "[].name"], 'a "b"\n[c]')
    assert warden.run("preset", "list").stdout.splitlines()[0] == f"{'a':24} {'http':8} Prompt"


def test_a_bad_add_changes_nothing(warden):
    before = warden.set_up(http_preset(URL)).config.read_text()
    for name, flags, problem in [
        ("api", ["--auth-bearer", "key"], "already"), ("new", [], "--auth-bearer"), ("new", ["--auth-bearer", "typo"], "`typo`"),
        ("new", ["--auth-bearer", "key", "--allowed-paths", "/a("], "/a("), ("new", ["--auth-bearer", "key", "--approval", "auto"], "--confirm-auto"),
        ("new", ["--auth-bearer", "key", "--ca-file", "none.pem"], "ca_file"), ("new", ["--auth-bearer", "internal/root"], "reserved"),
    ]:
        assert problem in add(warden, name, *flags, code=1).stderr
    assert warden.config.read_text() == before


COMMENTED = f"""# Top of the file

# About the first
[[preset]]
name = "first"   # its name
type = "http"
approval = "prompt"  # keep asking
base_url = "{URL}"
[preset.auth]
type = "bearer"
secret = "key"

# About the second
{http_preset(URL, "second")}# The end
"""


@pytest.mark.parametrize("encode", [
    lambda text: text.encode(), lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), lambda text: text.encode("utf-16"),
], ids=["plain", "windows", "powershell"])
def test_edits_keep_comments_order_and_encoding(warden, encode):
    warden.set_up("")
    real = warden.home / "dotfiles.toml"
    real.write_bytes(encode(COMMENTED))
    real.chmod(0o640)
    warden.config.unlink(), warden.config.symlink_to(real)
    add(warden, "third", "--auth-bearer", "key")
    warden.run("approval", "first", "prompt", "--window", 60)
    warden.run("preset", "grant", "first", "--for", "1h")
    warden.run("approval", "first", "deny")
    warden.run("preset", "grant", "first", "--permanent")
    warden.run("preset", "remove", "third")
    assert real.read_bytes() == encode(COMMENTED.replace('"prompt"', '"deny"'))
    warden.run("preset", "remove", "first")
    assert real.read_bytes() == encode("# Top of the file\n\n# About the first\n" + COMMENTED[COMMENTED.index("\n# About the second"):])
    assert warden.config.is_symlink() and real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("keys, named", [
    (dict(headers={"Authorization": KEY}), "`headers` cannot hold `authorization`"),
    (dict(ca_file="config.toml"), "`ca_file` holds no certificate"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_fault_disables_that_preset_alone(warden, upstream, keys, named):
    agent = warden.set_up(http_preset(URL, "bad", **keys) + http_preset(upstream.url)).serve()
    error = agent.http(preset="bad").error
    assert named in error and KEY[:8] not in error + warden.log.read_text()
    assert agent.http()["status"] == 200
    listing = agent.call("list_presets")
    assert [preset["name"] for preset in listing["presets"]] == ["api"] and named in listing["disabled"][0]["problem"]
    assert named in warden.run("preset", "test", "bad", code=1).stdout


def test_broken_toml_names_the_line_and_not_its_text(warden):
    warden.set_up("").config.write_text(f"# one\nsecret = {KEY}\n")
    for command in (["mcp"], ["preset", "list"]):
        problem = warden.run(*command, code=1).stderr
        assert "line 2" in problem and KEY[:8] not in problem


def test_preset_test_says_why(warden):
    warden.set_up(http_preset(URL, approval="prompt", approval_window_seconds=60) + http_preset(URL, "off", approval="deny"))
    assert warden.run("preset", "test", "api", "get", "/ok/1").stdout == "ALLOWED (approval: prompt): GET is allowed, and the path matches `/ok.*`\n"
    assert warden.run("preset", "test", "api", "GET", "/ok/../x", code=1).stdout.startswith("REFUSED: the path has a dot segment")
    assert json.loads(warden.run("preset", "test", "api", "PUT", "/ok", "--format", "json", code=1).stdout) == {
        "preset": "api", "tool": "proxy_http", "allowed": False, "approval": "prompt", "approval_window_seconds": 60,
        "reason": "PUT is not in the preset's `allowed_methods`. Allowed: GET, POST"}
    assert "`deny`" in warden.run("preset", "test", "off", "GET", "/ok", code=1).stdout
    assert warden.run("preset", "test", "api").stdout.startswith("ALLOWED")


def test_list_presets_says_what_is_allowed(warden):
    presets = http_preset(URL, expires_at="2999-01-01T00:00:00Z") + http_preset(URL, "old", expires_at="2001-01-01T00:00:00Z")
    agent = warden.set_up(presets).serve()
    assert agent.call("list_presets").data == {"presets": [{
        "name": "api", "description": "A test API", "kind": "http", "approval": "auto", "expires_at": "2999-01-01T00:00:00Z",
        "allowed_methods": ["GET", "POST"], "allowed_paths": ["/ok.*"], "body_format": "json"}]}
    assert "preset grant old" in agent.http(preset="old").error


def test_auto_holds_only_while_the_seal_does(warden, desktop, https):
    config = http_preset(https.url, ca_file=https.ca_file)
    warden.set_up(config)
    assert f"sends the secret key to {https.url}" in desktop.shown[0].body and "/ok.*" in desktop.shown[0].body
    assert "Nothing to confirm" in warden.run("preset", "confirm").stderr

    def decision():
        warden.serve().http()
        return warden.decisions()[-1]

    warden.config.write_text("# only a comment\n" + config)
    assert decision() == "auto" and len(desktop.shown) == 1
    warden.config.write_text(config.replace("/ok.*", "/.*"))
    assert decision() == decision() == "approved"
    assert f"new or changed. It sends the secret key to {https.url}" in desktop.shown[-1].body
    assert warden.status()["unconfirmed_presets"] == ["api"]
    assert warden.serve().call("list_presets")["presets"][0]["approval"] == "prompt"
    warden.config.write_text(config)
    https.ca_file.write_text(https.ca_file.read_text() * 2)
    assert decision() == "approved"

    running = warden.serve()
    desktop.presses = "Deny"
    warden.run("preset", "confirm", "api", code=1)
    assert "denied" in running.http().error
    desktop.presses = "Approve"
    warden.run("preset", "confirm", "api")
    assert running.http()["status"] == 200 and warden.decisions()[-1] == "auto"


def test_an_unapproved_add_is_saved_and_prompts(warden, desktop):
    warden.set_up("")
    desktop.presses = "Deny"
    assert "each call will ask you" in add(warden, "api", "--auth-bearer", "key", "--approval", "auto", "--confirm-auto", code=1).stderr
    assert "denied" in warden.serve().http().error


@pytest.mark.parametrize("command", [["preset", "revoke", "api"], ["preset", "remove", "api"], ["approval", "api", "deny"]], ids=" ".join)
def test_narrowing_needs_nobody_reaches_servers_and_is_not_undone(warden, desktop, upstream, command):
    running = warden.set_up(http_preset(upstream.url)).serve()
    assert running.http()["status"] == 200
    backup = {path: path.read_bytes() for path in (warden.config, warden.state / "seals.json")}
    desktop.presses = "Deny"
    warden.run(*command)
    assert len(desktop.shown) == 1
    assert "revoked, denied or removed" in running.http().error and running.call("list_presets")["presets"] == []
    assert warden.serve().http().failed and len(desktop.shown) == 1
    for path, contents in backup.items():
        path.write_bytes(contents)
    assert "approval denied" in warden.serve().http().error and "new or changed" in desktop.shown[1].body
    assert len(upstream.requests) == 1


def test_narrowing_seals_only_what_was_sealed(warden, desktop, upstream):
    config = http_preset(upstream.url, expires_at="2999-01-01T00:00:00Z")
    warden.set_up(config + http_preset(upstream.url, "edited", expires_at="2999-01-01T00:00:00Z"))
    warden.config.write_text(config + http_preset("https://elsewhere.example", "edited", expires_at="2999-01-01T00:00:00Z"))
    desktop.presses, asked = "Deny", len(desktop.shown)
    for name in ("api", "edited"):
        warden.run("preset", "grant", name, "--for", "1h")
    assert warden.status()["unconfirmed_presets"] == ["edited"] and len(desktop.shown) == asked
    warden.run("preset", "grant", "api", "--for", "2h", code=1)
    assert warden.status()["unconfirmed_presets"] == ["api", "edited"]


def test_revoke_reaches_servers_even_with_a_broken_config(warden, agent):
    warden.config.write_text("[[broken")
    assert "no running server will use" in warden.run("preset", "revoke", "api", code=1).stderr
    assert "revoked" in agent.http().error


def test_an_unconfirmed_setting_is_ignored(warden, desktop, upstream):
    warden.set_up(http_preset(upstream.url, approval="prompt"))
    warden.config.write_text(table("[approval]", allow_terminal=True) + warden.config.read_text())
    assert warden.serve(env={"MCP_WARDEN_APPROVAL_TRANSPORT": "tui"}).http()["status"] == 200
    assert "tui is ignored" in warden.log.read_text() and "Request: GET" in desktop.shown[-1].body


def test_a_seal_that_was_hidden_during_the_revoke_is_destroyed_too(warden, desktop, upstream):
    config, seals = warden.set_up(http_preset(upstream.url)).config.read_text(), warden.state / "seals.json"
    hidden = seals.rename(warden.home / "hidden")
    warden.run("preset", "revoke", "api")
    hidden.rename(seals), warden.config.write_text(config)
    assert warden.status()["unconfirmed_presets"] == ["api"]


def test_a_key_pasted_as_its_name_is_not_repeated(warden, desktop, upstream):
    pasted = "GOCSPX-a1B2c3D4e5F6g7H8"
    agent = warden.set_up(http_preset(upstream.url, auth={"type": "bearer", "secret": pasted})).serve()
    add = ["preset", "add", "b", "--type", "http", "--base-url", upstream.url, "--auth-bearer", pasted, "--allowed-methods", "GET"]
    for said in [agent.http().error, agent.call("list_presets").text, warden.run("audit", "--format", "json").stdout, warden.run("doctor", code=1).stdout, warden.run(*add, code=1).stderr]:
        assert "looks like a key" in said and pasted not in said
    assert desktop.shown and not any(pasted in prompt.body for prompt in desktop.shown)


def test_a_missing_secret_is_named_though_its_name_has_a_digit(warden, upstream):
    agent = warden.set_up(http_preset(upstream.url, auth={"type": "bearer", "secret": "oauth2clientsecret"})).serve()
    assert "mcp-warden secret add oauth2clientsecret" in agent.http().error


@pytest.mark.parametrize("command", [["preset", "grant", "box", "--for", "1h"], ["approval", "box", "prompt"], ["approval", "box", "deny"]])
def test_narrowing_does_not_seal_a_file_that_changed_between_two_reads(warden, desktop, sshd, command):
    known, real = warden.home / "known", (sshd.dir / "known_hosts").read_text()
    known.write_text(real)
    warden.set_up(sshd.preset(known_hosts=known), ssh_key=sshd.key)
    desktop.presses = "Deny"
    # A lease holds up the first read's open, so the swap falls exactly between it and the second.
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    with known.open() as leased:
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        narrowing = warden.spawn(*command)
        eventually(lambda: fcntl.fcntl(leased, fcntl.F_GETLEASE) != fcntl.F_WRLCK)
        known.unlink(), known.write_text(f"{sshd.name} {sshd.public('other')}\n")
    narrowing.wait()
    assert "preset/box" not in (warden.state / "seals.json").read_text() or warden.status()["unconfirmed_presets"] == ["box"]


def test_a_pasted_keys_mask_cannot_hide_the_host(warden, desktop):
    host = "a1b2c3d4e5f6g7h8i9j0k1"
    warden.set_up(http_preset(f"https://{host}.test", auth={"type": "bearer", "secret": host}))
    assert f"(one that is not stored) to https://{host}.test" in desktop.shown[-1].body
