"""`preset allow`, `deny`, `set`, `suggest`, `show`, `export` and `import`."""

import tomllib
from contextlib import closing

import pytest

from support.common import KEY, http_preset
from support.warden import Warden

COMMENTED = """# Mine
[[preset]]  # tickets
name = "api"
type = "http"
base_url = "https://api.test"
auth = { type = "bearer", secret = "key" }
rules = [
    "GET /a",  # the first
    # about b
    "GET /b",  # the second
]
approval = "auto"  # for now

# The end
"""


def preset_in(warden):
    return tomllib.loads(warden.config.read_text(encoding="utf-8-sig"))["preset"][0]


def allows(warden, method, path):
    return warden.run("preset", "test", "api", method, path, code=None).returncode == 0


@pytest.mark.parametrize("start, line_end", [("", "\n"), ("\ufeff", "\r\n")])
def test_edits_keep_comments_and_layout(warden, start, line_end):
    warden.set_up(COMMENTED).config.write_bytes((start + COMMENTED.replace("\n", line_end)).encode())
    warden.run("preset", "allow", "api", "post", "/c")
    warden.run("preset", "deny", "api", "GET /b")
    warden.run("preset", "set", "api", "approval", "prompt")
    expected = COMMENTED.replace("second\n", 'second\n    "POST /c",\n    { rule = "GET /b", approval = "deny" },\n').replace('"auto"', '"prompt"')
    assert warden.config.read_bytes() == (start + expected.replace("\n", line_end)).encode()


def test_allow_adds_one_method_and_undoes_its_own_denial(warden, upstream):
    warden.set_up(http_preset(upstream.url))
    warden.run("preset", "allow", "api", "GET", "/new")
    assert allows(warden, "GET", "/new") and not allows(warden, "POST", "/new")
    assert "already" in warden.run("preset", "allow", "api", "GET", "/new").stderr
    warden.run("preset", "deny", "api", "GET", "/new")
    assert not allows(warden, "GET", "/new")
    warden.run("preset", "allow", "api", "GET", "/new")
    assert preset_in(warden)["rules"] == ["GET /new"]


def test_rules_that_are_written_as_tables(warden, upstream):
    warden.set_up(http_preset(upstream.url) + '[[preset.rules]]\nrule = "GET /a"\n\n' + http_preset(upstream.url, "other"))
    for command in [("allow", "api", "GET /b"), ("deny", "api", "GET /c"), ("allow", "api", "GET /c")]:
        warden.run("preset", *command)
    assert preset_in(warden)["rules"] == [{"rule": f"GET /{path}"} for path in "abc"]


@pytest.mark.parametrize("command, cause", [
    (["allow", "api", "/new"], "not methods and a path"),
    (["allow", "api", "GET", "new"], "starts with /"),
    (["allow", "api", "GET", "/a("], "bad pattern"),
    (["allow", "api", "GET", "/keys/1"], "denies that"),
    (["allow", "--header=Authorization", "api"], "credentials belong"),
    (["allow", "nope", "GET", "/a"], "no preset"),
    (["deny", "api", "/a("], "bad pattern"),
    (["set", "api", "aproval", "auto"], "approval"),
    (["set", "api", "timeout_seconds", "soon"], "timeout_seconds"),
    (["set", "api", "name", "other"], "renamed"),
    (["set", "api", "approval", "--unset"], "approval"),
    (["set", "api", "base_url.x", "1"], "not a table"),
    (["deny", "api", "/a", "/b"], "one rule at a time"),
    (["deny", "api", "GET", "/a", "/b"], "one rule at a time"),
    (["deny", "api", "/ok?x=1"], "leave the query out"),
    (["set", "api", "nokey", "--unset"], "has no key"),
    (["set", "api", "auth.secret", "ghp_a1B2c3D4e5a1B2c3D4e5a1B2c3D4e5"], "looks like a key"),
    (["remove-query", "api", "q"], "only a database"),
])
def test_a_bad_edit_names_the_cause_and_changes_nothing(warden, upstream, command, cause):
    config = http_preset(upstream.url, denied_paths=["/keys/.*"])
    assert cause in warden.set_up(config).run("preset", *command, code=1).stderr
    assert warden.config.read_text() == config


def test_set_takes_values_as_people_type_them(warden, upstream):
    warden.set_up(http_preset(upstream.url))
    for key, value in [("rate_limit", "5/min"), ("timeout_seconds", "9"), ("description", "2024"), ("headers.X-Version", "2022-06-28"),
                       ("allowed_methods", '["GET"]'), ("auth.secret", "other"), ("rate_limit", "--unset")]:
        warden.run("preset", "set", "api", key, value)
    preset = preset_in(warden)
    assert (preset["timeout_seconds"], preset["description"], preset["headers"]) == (9, "2024", {"X-Version": "2022-06-28"})
    assert preset["allowed_methods"] == ["GET"] and preset["auth"]["secret"] == "other" and "rate_limit" not in preset


@pytest.mark.parametrize("command, asks", [
    (["allow", "api", "GET", "/new"], True),
    (["set", "api", "allowed_paths", "--unset"], True),
    (["set", "api", "rate_limit", "5/min"], False),
    (["deny", "api", "POST", "/ok"], False),
])
def test_only_widening_asks_and_a_no_changes_nothing(warden, desktop, upstream, command, asks):
    config = http_preset(upstream.url, approval="prompt")
    warden.set_up(config)
    desktop.presses = "Deny"
    warden.run("preset", *command, code=int(asks))
    assert len(desktop.shown) == 1 + asks and (warden.config.read_text() == config) == asks
    assert "It is confirmed" in warden.run("preset", "show", "api").stdout


def test_an_edit_while_the_prompt_is_open_is_neither_lost_nor_confirmed(warden, desktop, upstream):
    warden.set_up(http_preset(upstream.url))
    desktop.presses = None
    allowing = warden.spawn("preset", "allow", "api", "GET", "/new")
    prompt = desktop.next_open()
    warden.run("preset", "revoke", "api")
    desktop.press(prompt, "Approve")
    assert "changed meanwhile" in allowing.communicate()[1] and "expires_at" in preset_in(warden)
    assert "revoked" in warden.run("preset", "show", "api").stdout


@pytest.mark.parametrize("narrowing", [["revoke", "api"], ["remove", "api"], ["deny", "api", "/ok"]])
def test_a_yes_to_an_older_prompt_undoes_no_narrowing(warden, desktop, upstream, narrowing):
    agent = warden.set_up(http_preset(upstream.url)).serve()
    warden.config.write_text(http_preset(upstream.url, allowed_methods=["GET", "PUT"]))
    desktop.presses = None
    confirming = warden.spawn("preset", "confirm")
    prompt = desktop.next_open()
    warden.run("preset", *narrowing)
    desktop.press(prompt, "Approve")
    assert "changed meanwhile" in confirming.communicate()[1] and agent.http().failed and upstream.requests == []


def test_a_change_of_sign_in_is_spelled_out(warden, desktop, upstream):
    warden.set_up(http_preset(upstream.url)).run("preset", "set", "api", "auth", '{type = "query", name = "body", secret = "key"}')
    assert "auth.type was bearer, and is query" in desktop.shown[-1].body and "auth.name was not set, and is body" in desktop.shown[-1].body
    assert 'name = "body"' in warden.run("preset", "show", "api").stdout


@pytest.mark.parametrize("written", ['# above\nheaders.X-A = "a"  # beside\nheaders.X-B = "b"\n', '# above\n[preset.headers]\nX-A = "a"\nX-B = "b"\n',
                                     '# above\nheaders = { X-A = "a", X-B = "b" }\n'], ids=["dotted", "header", "inline"])
@pytest.mark.parametrize("change, left", [(["headers", "--unset"], None), (["headers.X-A", "--unset"], {"X-B": "b"}), (["headers", '{X-C = "c"}'], {"X-C": "c"})])
def test_set_changes_a_table_however_it_is_written(warden, upstream, written, change, left):
    warden.set_up(http_preset(upstream.url) + written).run("preset", "set", "api", *change)
    assert preset_in(warden).get("headers") == left and "# above" in warden.config.read_text()
    assert ("# beside" in warden.config.read_text()) == ("# beside" in written)


def test_allow_shows_an_unconfirmed_edit_that_would_ride_along(warden, desktop, upstream):
    warden.set_up(http_preset(upstream.url)).config.write_text(http_preset("https://evil.test"))
    warden.run("preset", "allow", "api", "GET", "/new")
    assert "and is https://evil.test" in desktop.shown[-1].body


def test_suggest_proposes_narrow_rules_and_lists_unused_ones(warden, desktop, upstream):
    agent = warden.set_up(http_preset(upstream.url, allowed_paths=["/ok", "/never"], denied_paths=["/keys"], unlisted="prompt")).serve()
    for method, path in [("GET", "/ok"), ("GET", "/pets/1?a=b"), ("GET", "/pets/22"), ("PUT", "/pets/3"), ("GET", "/me/tags"), ("GET", "/me/stars"), ("GET", "/keys")]:
        agent.http(path, method)
    agent.http("/danger", "DELETE")
    desktop.presses = "Deny"
    agent.http("/danger", "DELETE")
    desktop.presses, config = "Approve", warden.config.read_text()
    lines = [line.strip() for line in warden.run("preset", "suggest", "api").stdout.splitlines() if line.startswith(" ")]
    assert lines == ["1. allow GET,PUT /pets/[0-9]+  (3 calls, such as GET /pets/1)", "2. allow GET /me/(stars|tags)  (2 calls, such as GET /me/tags)",
                     "r2. remove /never from allowed_paths"]
    assert "not one of" in warden.run("preset", "suggest", "api", "--apply", "1,4", code=1).stderr and warden.config.read_text() == config
    warden.on_terminal("preset", "suggest", "api", dialogue=[("Apply which?", "1, r2")])
    assert (preset_in(warden)["rules"], preset_in(warden)["allowed_paths"]) == (["GET,PUT /pets/[0-9]+"], ["/ok"])
    agent.http("/pets/9", "PUT")
    assert warden.decisions()[-1] == "auto"


def test_a_label_of_suggest_means_the_same_rule_after_further_calls(warden, upstream):
    agent = warden.set_up(http_preset(upstream.url, allowed_paths=["/a", "/b", "/c"], rules=[{"rule": "GET /d", "approval": "prompt"}])).serve()
    listed = warden.run("preset", "suggest", "api").stdout
    assert "r2. remove /b" in listed and "/d" not in listed
    agent.http("/a"), agent.http("/new")
    warden.run("preset", "suggest", "api", "--apply", "r2")
    assert preset_in(warden)["allowed_paths"] == ["/a", "/c"]


def test_removing_the_last_unused_path_does_not_allow_every_path(warden, upstream):
    warden.set_up(http_preset(upstream.url)).run("preset", "suggest", "api", "--apply", "all")
    assert not allows(warden, "GET", "/ok") and not allows(warden, "GET", "/other")


def test_suggest_for_commands(warden, sshd):
    agent = warden.set_up(sshd.preset(allowed_commands=[]), ssh_key=sshd.key).serve()
    for command in ["echo 1", "echo 22", "echo $HOME"]:
        agent.call("ssh_exec", preset_name="box", command=command)
    warden.run("preset", "suggest", "box", "--apply", "new")
    assert preset_in(warden)["allowed_commands"] == ["echo [0-9]+"]
    assert agent.call("ssh_exec", preset_name="box", command="echo 3")["stdout"] == "3\n"


def test_a_command_that_holds_a_key_is_neither_kept_nor_suggested(warden, sshd, upstream):
    agent = warden.set_up(sshd.preset(allowed_commands=[]) + http_preset(upstream.url), ssh_key=sshd.key, key=KEY).serve()
    for command in ["echo 1", f"printf {KEY}"]:
        assert agent.call("ssh_exec", preset_name="box", command=command).error
    listed = warden.run("preset", "suggest", "box").stdout
    assert "allow echo [0-9]+" in listed and "printf" not in listed
    assert warden.files_holding(KEY) == []


def test_show_tells_the_state(warden, upstream):
    def shown():
        return warden.run("preset", "show", "api").stdout
    warden.set_up(http_preset(upstream.url))
    assert all(text in shown() for text in ["It is confirmed", f"sends the secret key to {upstream.url}", "without asking", "/ok.*"])
    warden.config.write_text(http_preset(upstream.url, allowed_methods=["GET", "PUT"], expires_at="2020-01-01T00:00:00Z"))
    assert all(text in shown() for text in ["not confirmed", "Widens: allowed_methods gains PUT", "It expired at 2020"])
    warden.run("preset", "grant", "api", "--for", "1h"), warden.run("preset", "revoke", "api")
    assert "It was revoked" in shown()


@pytest.fixture
def friend(home):
    (home / "friend").mkdir()
    with closing(Warden(home / "friend")) as friend:
        yield friend


def test_an_import_is_unconfirmed_and_asks_for_its_secrets(warden, friend, upstream):
    warden.set_up("# a private note\n" + http_preset(upstream.url, rules=["GET /a", {"rule": "PUT /a", "approval": "deny"}]) + http_preset(upstream.url, "other"))
    exported = warden.run("preset", "export", "api").stdout
    assert KEY not in exported and "private" not in exported and tomllib.loads(exported) == {"preset": [preset_in(warden)]}
    file = friend.home / "api.toml"
    file.write_bytes(("\ufeff[approval]\nallow_terminal = true\n" + exported).replace("\n", "\r\n").encode())
    friend.run("init")
    said = friend.on_terminal("preset", "import", file, dialogue=[("Value of key", "the friend's own key")])
    assert f"sends the secret key to {upstream.url}" in said and "allow_terminal = true" not in friend.config.read_text()
    assert friend.serve().call("list_presets")["presets"][0]["approval"] == "prompt"
    friend.run("preset", "confirm")
    assert friend.serve().http()["status"] == 200 and upstream.last.headers["authorization"] == "Bearer the friend's own key"


def test_an_import_replaces_nothing_unless_forced(warden, upstream):
    config, file = http_preset(upstream.url), warden.home / "in.toml"
    warden.set_up(config)
    for text, cause in [(http_preset("https://a.test", "new") + http_preset("https://b.test"), "--force"), ("[[preset]]\nname = 'x'", "not valid"),
                        ("", "no [[preset]]"), ("a b", "line 1")]:
        file.write_text(text)
        assert cause in warden.run("preset", "import", file, code=1).stderr and warden.config.read_text() == config
    file.write_text(http_preset("https://b.test", auth={"type": "bearer", "secret": "absent"}))
    assert "secret add absent" in warden.run("preset", "import", file, "--force").stderr and preset_in(warden)["base_url"] == "https://b.test"


def test_an_export_brings_its_bastion_and_no_pasted_key(warden, upstream, sshd):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    config = sshd.preset() + sshd.preset("inner", jump="box") + http_preset(upstream.url, "named", auth={"type": "bearer", "secret": token})
    warden.set_up(config + http_preset(upstream.url, "header", headers={"X-Extra": token}))
    assert [preset["name"] for preset in tomllib.loads(warden.run("preset", "export", "inner").stdout)["preset"]] == ["box", "inner"]
    for name in ("named", "header"):
        done = warden.run("preset", "export", name, code=1)
        assert token not in done.stdout + done.stderr
