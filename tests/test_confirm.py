"""`confirm` asks once about every preset, server, profile and setting that waits for the owner."""

import pytest

from support.common import KEY, http_preset, table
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
