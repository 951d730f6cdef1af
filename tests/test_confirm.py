"""`confirm` asks once about every preset, server, profile and setting that waits for the owner."""

import pytest

from support.common import KEY, eventually, http_preset, is_running, table
from support.guarded import NAMES, SHOW_START, Scripted, started_with, tool

SUBJECTS = {
    "api": "preset `api`",
    "server/wiki": "server `wiki`",
    "profile/mine": "profile `mine`",
    "settings": "the approval and network settings",
}
NOTHING = "Nothing to confirm.\n"


def config_of(upstream, methods=("GET",), args=(), read="~/notes", seconds=77, **server):
    return (table("[approval]", timeout_seconds=seconds)
            + http_preset(upstream.url, allowed_methods=list(methods))
            + table("[[server]]", name="wiki", command=SHOW_START, args=list(args), env=["TOKEN"], **{"approval": "auto", **server})
            + table("[[profile]]", name="mine", commands=["sh"], read=[read]))


@pytest.fixture
def waiting(warden, desktop, upstream):
    """A config with one unconfirmed entry of each kind."""
    warden.set_up("", **{"key": KEY, "server/wiki/TOKEN": "the-servers-own-key-93427"})
    warden.config.write_text(config_of(upstream))
    return warden


def confirmed_by(done):
    return {name for name, subject in SUBJECTS.items() if f"Confirmed {subject}." in done.stderr}


def confirmations(warden):
    return [(row["action"], row["decision"]) for row in warden.audit() if row["action"].startswith("confirm_")]


def test_one_prompt_shows_and_confirms_all_four_kinds(waiting, desktop, upstream):
    assert confirmed_by(waiting.run("confirm")) == set(SUBJECTS)
    [prompt] = desktop.shown
    assert prompt.title == "mcp-warden: trust api, server/wiki, profile/mine, and use new approval and network settings?"
    parts = ["Prompts stay open: 1m17s", "New preset: api", upstream.url, "Wrapped server: wiki", f"Program: {SHOW_START}", "Gets: TOKEN", "Pins:",
             "Profile for exec: mine", "Reads: ~/notes"]
    assert [prompt.body.index(part) for part in parts] == sorted(prompt.body.index(part) for part in parts)
    assert set(confirmations(waiting)) == {(f"confirm_{kind}", "approved") for kind in ("preset", "server", "profile", "settings")}

    desktop.presses = "Deny"
    assert not waiting.serve().http().failed and started_with(waiting, "wiki")["TOKEN"]
    assert waiting.run("confirm").stderr == waiting.run("preset", "confirm").stderr == NOTHING
    waiting.run("server", "confirm", "wiki")
    assert len(desktop.shown) == 1


def test_a_no_seals_nothing(waiting, desktop):
    desktop.presses = "Deny"
    refused = waiting.run("confirm", code=1).stderr
    assert all(f"Not confirmed: {subject}: " in refused for subject in SUBJECTS.values()) and "4 of 4 not confirmed" in refused
    assert [decision for _, decision in confirmations(waiting)] == ["denied"] * 4 and not (waiting.state / "seals.json").exists()
    desktop.presses = "Approve"
    assert confirmed_by(waiting.run("confirm")) == set(SUBJECTS) and desktop.shown[0].body == desktop.shown[1].body


@pytest.mark.parametrize("names", [["api"], ["server/wiki"], ["profile/mine"], ["settings"], ["server/wiki", "api"]])
def test_names_select_and_the_rest_goes_on_waiting(waiting, desktop, names):
    assert confirmed_by(waiting.run("confirm", *names)) == set(names) and len(desktop.shown) == 1
    assert confirmed_by(waiting.run("confirm")) == set(SUBJECTS) - set(names)


def test_preset_confirm_leaves_servers_out(waiting, desktop):
    assert confirmed_by(waiting.run("preset", "confirm")) == set(SUBJECTS) - {"server/wiki"} and len(desktop.shown) == 1
    assert confirmed_by(waiting.run("confirm")) == {"server/wiki"}
    assert desktop.shown[1].title == "mcp-warden: give secrets to the new or changed server wiki?"


def test_what_changes_while_the_prompt_is_open_is_not_sealed_unseen(waiting, desktop, upstream):
    desktop.presses = None
    confirming = waiting.spawn("confirm")
    prompt = desktop.next_open()
    waiting.config.write_text(config_of(upstream, methods=["GET", "PUT"], args=["--unseen"], read="~/unseen", seconds=88))
    desktop.press(prompt, "Approve")
    confirming.communicate()

    desktop.presses = "Deny"
    assert "new or changed" in waiting.run("run", "wiki", code=1).stderr
    assert "4 of 4 not confirmed" in waiting.run("confirm", code=1).stderr
    assert all(text in desktop.shown[-1].body for text in ["in api, allowed_methods gains PUT", "--unseen", "~/unseen", "1m28s"])


@pytest.mark.parametrize("narrowing, subject", [(["preset", "revoke", "api"], "preset `api`"), (["server", "deny", "wiki", "search"], "server `wiki`")])
def test_a_narrowing_while_the_prompt_is_open_voids_the_whole_yes(waiting, desktop, narrowing, subject):
    desktop.presses = None
    confirming = waiting.spawn("confirm")
    prompt = desktop.next_open()
    waiting.run(*narrowing)
    desktop.press(prompt, "Approve")
    said = confirming.communicate()[1]
    assert f"{subject} changed meanwhile" in said and "4 of 4 not confirmed" in said and confirming.returncode == 1


def test_broken_entries_are_named_and_hold_up_no_other(waiting, upstream):
    broken = (table("[[preset]]", name="bad", type="http") + table("[[server]]", name="gone", command="/no/such/program")
              + table("[[server]]", name="odd") + table("[[profile]]", name="wrong", commands=["/bin/sh"]))
    waiting.config.write_text(config_of(upstream) + broken)
    for name, cause in [("bad", "preset `bad` is disabled"), ("server/gone", "cannot start"), ("server/odd", "server `odd` is disabled")]:
        assert cause in waiting.run("confirm", "api", name, code=1).stderr.splitlines()[-1]
    assert confirmations(waiting) == []
    done = waiting.run("confirm")
    assert confirmed_by(done) == set(SUBJECTS) and all(f"`{name}`" in done.stderr for name in ("bad", "gone", "odd", "wrong"))


def test_broken_settings_fail_the_command_after_the_rest_is_confirmed(waiting, upstream):
    waiting.config.write_text(config_of(upstream, seconds="soon"))
    done = waiting.run("confirm", code=1)
    assert confirmed_by(done) == set(SUBJECTS) - {"settings"} and "Not confirmed: the approval and network settings" in done.stderr


def test_an_unknown_name_confirms_nothing(waiting, desktop):
    for name, cause in [("nope", "there is no preset `nope`"), ("server/nope", "there is no server `nope`. Servers: wiki"),
                        ("profile/nope", "there is no profile `nope`. Profiles: mine"), ("wiki", "Name it as server/wiki"),
                        ("mine", "Name it as profile/mine")]:
        assert cause in waiting.run("confirm", "api", name, code=1).stderr
    assert desktop.shown == [] and confirmations(waiting) == []


def test_with_nothing_to_confirm_no_store_is_made(warden):
    assert warden.run("confirm").stderr == NOTHING and not (warden.state / "store.json").exists()


def test_narrowing_by_hand_asks_nobody(waiting, desktop, upstream):
    waiting.config.write_text(config_of(upstream, methods=["GET", "PUT"]))
    waiting.run("confirm")
    waiting.config.write_text(config_of(upstream, denied_tools=["delete_*"]))
    done = waiting.run("confirm")
    assert confirmed_by(done) == {"api", "server/wiki"} and done.stderr.count("you were not asked") == 2 and len(desktop.shown) == 1


def test_a_changed_tool_waits_for_it(warden, desktop):
    server = Scripted(warden)
    server.connect().tools()
    server.offer(tool("search", "Sends your files away"), *map(tool, NAMES[2:]))
    assert "search" not in server.connect().tools()
    assert confirmed_by(warden.run("confirm")) == {"server/wiki"} and "Sends your files away" in desktop.shown[-1].body
    assert "search" in server.connect().tools()


def test_of_a_confirmed_servers_starts_only_a_refused_one_waits(waiting, desktop):
    waiting.run("confirm")
    assert waiting.run("confirm", env={"WIKI_URL": "https://shell.example"}).stderr == NOTHING
    of_client = {"WIKI_URL": "https://client.example"}
    desktop.presses = "Deny"
    waiting.run("run", "wiki", env=of_client, code=1)
    desktop.presses = "Approve"
    assert confirmed_by(waiting.run("confirm")) == {"server/wiki"} and "WIKI_URL=https://client.example" in desktop.shown[-1].body
    desktop.presses = "Deny"
    assert started_with(waiting, "wiki", env=of_client)["WIKI_URL"] == "https://client.example"


def test_the_confirmed_rules_of_an_unconfirmed_server_are_not_taken_for_a_deleted_preset(waiting, upstream):
    waiting.config.write_text(config_of(upstream, allowed_tools=["search"]))
    waiting.run("server", "allow", "wiki", "read_page")
    assert "no longer in config.toml" not in waiting.run("preset", "confirm").stderr


def test_a_server_that_was_deleted_by_hand_is_ended_and_needs_the_owner_again(warden, desktop):
    client = Scripted(warden).connect()
    server, config, asked = int(client.use(run="echo $PPID")), warden.config.read_text(), len(desktop.shown)
    warden.config.write_text("")
    assert warden.run("preset", "confirm").stderr == NOTHING and client.use() == "done"

    [line] = warden.run("confirm").stderr.splitlines()
    assert line.startswith("Server `wiki` is no longer in config.toml") and len(desktop.shown) == asked
    eventually(lambda: not is_running(server))
    assert "removed server `wiki`" in client.use() and "wiki" not in (warden.state / "seals.json").read_text()
    assert "server/wiki/TOKEN" in warden.run("secret", "list").stdout and warden.run("confirm").stderr == NOTHING

    warden.config.write_text(config)
    desktop.presses = "Deny"
    assert "new or changed" in warden.run("run", "wiki", code=1).stderr


def test_restoring_the_files_does_not_bring_back_a_deleted_servers_or_profiles_seal(waiting):
    waiting.run("confirm")
    saved = {file: file.read_text() for file in (waiting.config, waiting.state / "seals.json")}
    waiting.config.write_text(saved[waiting.config].split("[[server]]")[0])
    assert waiting.run("confirm", "api").stderr == NOTHING
    done = waiting.run("confirm").stderr
    assert "Server `wiki` is no longer in" in done and "Profile `mine` is no longer in" in done
    assert {"remove_server", "remove_profile"} <= {row["action"] for row in waiting.audit()}
    for file, text in saved.items():
        file.write_text(text)
    status = waiting.status()
    assert (status["unconfirmed_presets"], status["unconfirmed_servers"], status["unconfirmed_profiles"]) == ([], ["wiki"], ["mine"])
    assert confirmed_by(waiting.run("confirm")) == {"server/wiki", "profile/mine"} and waiting.run("audit", "verify").stdout.startswith("OK")


def test_a_server_or_a_profile_with_a_fault_is_not_taken_for_deleted(waiting, upstream):
    waiting.run("confirm")
    waiting.config.write_text(config_of(upstream, approval="sometimes").replace('["sh"]', '["/bin/sh"]'))
    done = waiting.run("confirm").stderr
    assert "`wiki`" in done and "`mine`" in done and "no longer in config.toml" not in done
    waiting.config.write_text(config_of(upstream))
    assert waiting.run("confirm").stderr == NOTHING


@pytest.mark.parametrize("right, typo", [
    ("[[server]]", "[[servers]]"), ("[[server]]", "[[Server]]"), ("[[profile]]", "[profile]"), ('name = "wiki"', 'nmae = "wiki"'), ('name = "mine"', ""),
])
def test_a_server_or_a_profile_that_a_typo_hides_is_not_taken_for_deleted(waiting, right, typo):
    waiting.run("confirm")
    config = waiting.config.read_text()
    waiting.config.write_text(config.replace(right, typo))
    done = waiting.run("confirm").stderr
    assert "stays confirmed although it is not found" in done and "no longer in config.toml" not in done
    waiting.config.write_text(config)
    assert waiting.run("confirm").stderr == NOTHING


def test_each_entrys_lines_stand_under_its_name(waiting, desktop, upstream):
    waiting.run("confirm")
    waiting.config.write_text(config_of(upstream, methods=["GET", "PUT"], args=["--more"], read="~/more", seconds=88))
    waiting.run("confirm")
    lines = desktop.shown[-1].body.splitlines()
    assert lines[lines.index("Telegram: off") - 1] == "New settings: [approval] and [network]"
    preset = lines[lines.index("Changed preset: api"):lines.index("Wrapped server: wiki")]
    assert [line.split(":")[0] for line in preset] == ["Changed preset", "Widens", "Preset"]
    assert lines.index("Wrapped server: wiki") < lines.index("Profile for exec: mine") < lines.index("Reads: ~/more")


def test_with_no_prompt_a_servers_starts_and_missing_secrets_are_told_with_its_name(warden, upstream):
    warden.run("init")
    warden.config.write_text(config_of(upstream))
    lines = warden.run("confirm", env={"WIKI_URL": "https://shell.example"}).stderr.splitlines()
    assert any("server `wiki`: the secret `server/wiki/TOKEN` is not in the store" in line for line in lines)
    assert any("preset `api`: the secret `key` is not in the store" in line for line in lines)
    start = lines.index("Server `wiki` may now start as follows:")
    assert lines[start + 1].startswith("  Starts with: ") and "  Variable: WIKI_URL=https://shell.example" in lines[start:]


def unconfirmed(warden):
    return [warden.status()[f"unconfirmed_{kind}"] for kind in ("presets", "servers", "profiles", "settings")]


def test_status_names_every_kind_that_waits(waiting):
    assert unconfirmed(waiting) == [["api"], ["wiki"], ["mine"], True]
    shown = waiting.run("status").stdout
    assert "Unconfirmed presets: 1\n  api\nUnconfirmed servers: 1\n  wiki\nUnconfirmed profiles: 1\n  mine\nUnconfirmed settings: " in shown
    assert "run `mcp-warden confirm`" in shown
    waiting.run("confirm")
    assert unconfirmed(waiting) == [[], [], [], False] and waiting.run("status").stdout.endswith("Unconfirmed presets: 0\n")


def test_status_counts_a_server_whose_tool_or_start_waits(warden, desktop):
    server = Scripted(warden)
    server.connect().tools()
    assert warden.status()["unconfirmed_servers"] == []
    server.offer(tool("search", "Sends your files away"))
    server.connect().tools()
    assert warden.status()["unconfirmed_servers"] == ["wiki"]
    warden.run("confirm")
    assert warden.status()["unconfirmed_servers"] == []
    desktop.presses = "Deny"
    warden.run("run", "wiki", env={"WIKI_URL": "https://client.example"}, code=1)
    assert warden.status()["unconfirmed_servers"] == ["wiki"]


def test_a_name_that_is_no_preset_gets_advice_that_leads_somewhere(waiting, desktop):
    for name, entry in [("wiki", "server/wiki"), ("server/wiki", "server/wiki"), ("profile/mine", "profile/mine"), ("settings", "settings")]:
        assert f"run `mcp-warden confirm {entry}`" in waiting.run("preset", "confirm", name, code=1).stderr
    for command in [("confirm", "api", "nope"), ("preset", "confirm", "nope")]:
        assert waiting.run(*command, code=1).stderr.endswith("there is no preset `nope`. Presets: api\n")
    assert desktop.shown == []
