"""Prompts on the desktop: answers, slow answers, windows and floods."""

import subprocess
import time

import pytest

from support.common import KEY, MARK, eventually, http_preset, table
from support.desktop import SERVICE, stop


@pytest.fixture
def asking(warden, desktop, upstream):
    """Gives a session whose preset prompts. The prompts then stay open."""
    def start(approval=None, **keys):
        warden.set_up(table("[approval]", **(approval or {})) + http_preset(upstream.url, approval="prompt", **keys))
        desktop.presses = None
        return warden.serve()
    return start


def test_the_prompt_shows_the_call_and_approve_sends_it(warden, asking, desktop, upstream):
    agent = asking()
    ident = agent.start_http("/ok/1?a=1", "POST", query={"b": "2"}, headers={"If-Match": "7"}, body={"title": "Hello"})
    prompt = desktop.next_open()
    assert list(prompt.buttons) == ["Approve", "Deny"] and "api" in prompt.title
    assert prompt.body.split("\n") == [
        'Client: "tester 1.2"', f"Request: POST {upstream.url}/ok/1?a=1&amp;b=2", 'Header: if-match: "7"', 'Body: {"title":"Hello"}']
    assert upstream.requests == [] and len(warden.status()["waiting_calls"]) == 1
    desktop.press(prompt, "Approve")
    assert agent.result(ident)["status"] == 200 and warden.decisions() == ["approved"]
    assert agent.notifications[0]["params"]["progressToken"] == ident


def test_agent_text_cannot_forge_hide_or_pad(warden, asking, desktop):
    asking()
    agent = warden.serve(client="Safe\nRequest: GET /harmless\u202e")
    body = f"<span size='1'>a</span>\nClient: root\u200b{' ' * 200}{KEY} " + "x" * 5000
    agent.start_http(method="POST", query={"k": KEY}, body=body, body_format="text")
    client, request, shown = desktop.next_open().body.split("\n")
    assert client == r'Client: "Safe\nRequest\u{3a} GET /harmless\u{202e} 1.2"' and request.endswith(f"?k={MARK}")
    assert shown == rf"Body: &lt;span size='1'&gt;a&lt;/span&gt;\nClient\u{{3a}} root\u{{200b}} [200 spaces] {MARK} " + "x" * 5000
    assert warden.files_holding(KEY) == []


@pytest.mark.parametrize("act", [
    lambda desktop, prompt: desktop.press(prompt, "Deny"),
    lambda desktop, prompt: desktop.emit("NotificationClosed", "uu", prompt.id, 2),
    lambda desktop, prompt: desktop.emit("ActionInvoked", "us", prompt.id, "default"),
    lambda desktop, prompt: desktop.emit("ActionInvoked", "us", prompt.id, "window"),
], ids=["deny", "dismiss", "click", "button that was not offered"])
def test_anything_but_yes_is_no(warden, asking, desktop, upstream, act):
    agent = asking()
    ident = agent.start_http()
    act(desktop, desktop.next_open())
    assert "approval denied" in agent.result(ident).error
    assert upstream.requests == [] and warden.decisions() == ["denied"]


def test_only_the_services_own_signal_counts_and_time_runs_out(warden, asking, desktop, upstream):
    agent = asking({"timeout_seconds": 2})
    ident = agent.start_http()
    prompt = desktop.next_open()
    desktop.forge_press(prompt)
    desktop.emit("ActionInvoked", "us", prompt.id + 1, prompt.buttons["Approve"])
    assert "approval timeout" in agent.result(ident).error
    eventually(lambda: prompt.closed)
    assert upstream.requests == [] and warden.decisions() == ["timeout"]


def test_a_prompt_that_cannot_be_shown_fails_with_the_cure(warden, asking, desktop, upstream):
    agent = asking()
    ident = agent.start_http()
    desktop.next_open()
    desktop.leave()
    assert "notification service ended" in agent.result(ident).error
    assert "install zenity" in agent.http().error
    assert upstream.requests == [] and warden.decisions() == ["failed"] * 2


def test_hiding_the_desktop_downgrades_nothing(warden, desktop, upstream):
    warden.run("init", "--store", "file")
    warden.set_up("").config.write_text(http_preset(upstream.url))
    hidden = {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={warden.home}/none", "MCP_WARDEN_APPROVAL_TRANSPORT": "tui"}
    warden.run("init", env=hidden)
    assert "no desktop" in warden.on_terminal("preset", "confirm", env=hidden, code=1)


def test_the_standard_bus_is_found_with_no_address(warden, asking, desktop):
    asking()
    desktop.presses = "Approve"
    # A private /run/user, so that the standard place is this test's bus and not the user's.
    mount = f'mount -t tmpfs none /run && mkdir -p /run/user/0 && mount --bind {warden.env["XDG_RUNTIME_DIR"]} /run/user/0 && exec "$@"'
    warden.prefix = ["/usr/bin/unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    warden.env = {name: warden.env[name] for name in ("HOME", "PATH")}
    assert warden.serve().http()["status"] == 200


def test_a_late_yes_lets_the_identical_call_run_once(warden, asking, desktop, upstream):
    agent = asking({"wait_seconds": 1})
    assert "pending" in agent.http("/ok/1").error and "pending" in agent.http("/ok/1").error
    [prompt] = desktop.open
    desktop.press(prompt, "Approve")
    eventually(lambda: not warden.status()["waiting_calls"])
    assert "pending" in agent.http("/ok/1", query={"other": 1}).error
    assert "pending" in warden.serve().http("/ok/1").error
    assert upstream.requests == []
    asked = len(desktop.shown)
    assert agent.http("/ok/1")["status"] == 200 and len(desktop.shown) == asked
    assert "pending" in agent.http("/ok/1").error and len(upstream.requests) == 1
    desktop.press(desktop.open[-1], "Deny")
    assert "denied" in agent.http("/ok/1").error
    assert warden.decisions() == ["pending"] * 4 + ["approved", "pending", "denied"]


def test_by_default_a_call_is_told_to_come_back_after_45_seconds(asking, desktop):
    agent = asking()
    assert "pending" in agent.http().error and len(desktop.open) == 1
    progress = [message["params"]["progress"] for message in agent.notifications]
    assert progress == sorted(set(progress)) and 35 < progress[-1] <= 45


@pytest.mark.parametrize("how", ["cancel", "end of input", "kill"])
def test_a_call_that_nobody_waits_for_never_runs(warden, asking, desktop, upstream, how):
    agent = asking()
    ident = agent.start_http()
    prompt = desktop.next_open()
    {"cancel": lambda: agent.notify("notifications/cancelled", requestId=ident), "end of input": agent.close,
     "kill": lambda: agent.kill("broker")}[how]()
    eventually(lambda: prompt.closed)
    desktop.press(prompt, "Approve")
    agent.close()
    assert upstream.requests == [] and warden.decisions() == ["cancelled"]


def test_a_window_covers_later_calls_and_names_its_approval(warden, asking, desktop):
    agent = asking(approval_window_seconds=300)
    desktop.presses = "Approve"
    agent.http(), agent.http()
    desktop.presses = None
    waiting = agent.start_http("/ok/waiting")
    other_prompt = desktop.next_open()
    opener = agent.start_http("/ok/opener")
    desktop.press(desktop.next_open(2), "Approve for 5m")
    assert agent.result(opener)["status"] == agent.result(waiting)["status"] == agent.http("/ok/later")["status"] == 200
    eventually(lambda: other_prompt.closed)
    assert warden.decisions() == ["approved"] * 3 + ["windowed"] * 2
    opened = warden.calls()[2]["id"]
    rows = warden.audit("--window", opened)
    assert [(row["summary"].rpartition("/")[2], row["via_event"]) for row in rows] == [("opener", None), ("waiting", opened), ("later", opened)]
    desktop.presses = "Deny"
    assert "denied" in warden.serve().http().error
    warden.run("approval", "api", "prompt", "--window", 0)
    assert "denied" in agent.http().error and list(desktop.shown[-1].buttons) == ["Approve", "Deny"]


def test_a_window_ends(warden, asking, desktop):
    agent = asking(approval_window_seconds=1)
    desktop.presses = "Approve for 1s"
    agent.http()
    time.sleep(1.1)
    agent.http()
    assert warden.decisions() == ["approved"] * 2


def test_a_preset_that_ends_during_the_prompt_is_refused(warden, asking, desktop, upstream):
    agent = asking()
    ident = agent.start_http()
    prompt = desktop.next_open()
    warden.run("preset", "revoke", "api")
    desktop.press(prompt, "Approve")
    assert "revoked" in agent.result(ident).error
    warden.run("preset", "grant", "api", "--for", "3s")
    assert "expired" in warden.serve().http().error and upstream.requests == []


def test_a_flood_cannot_bury_the_owner(warden, asking, desktop):
    agent = asking()
    idents = [agent.start_http(f"/ok/{n}") for n in range(40)]
    eventually(lambda: len(agent.answers) == 35)
    desktop.next_open(5)
    assert "already waiting" in warden.serve().http().error and len(desktop.open) == 5
    desktop.presses = "Deny"
    for prompt in desktop.open:
        desktop.press(prompt, "Deny")
    assert all(agent.result(ident).failed for ident in idents)
    errors = [agent.http().error for _ in range(8)]
    assert ["denied" in error for error in errors] == [True] * 5 + [False] * 3 and "Wait a minute" in errors[-1]


def test_get_secret_for_env_asks_every_time(warden, desktop, upstream):
    agent = warden.set_up(http_preset(upstream.url, approval_window_seconds=300), key=KEY, unused="not in any preset").serve()
    asked = len(desktop.shown)
    assert agent.call("get_secret_for_env", name="key")["value"] == KEY
    assert "enter the agent's context" in desktop.shown[-1].body and list(desktop.shown[-1].buttons) == ["Approve", "Deny"]
    desktop.presses = "Deny"
    assert "denied" in agent.call("get_secret_for_env", name="key").error
    for name in ("unused", "internal/root"):
        assert agent.call("get_secret_for_env", name=name).failed
    assert len(desktop.shown) == asked + 2 and warden.calls()[0]["preset"] == "__secret__/key" and warden.files_holding(KEY) == []


def test_a_real_notification_daemon(warden, bus, display, upstream):
    (warden.home / "dunstrc").write_text("[global]\nmarkup = full\n")
    dunst = bus.start("dunst", "-config", warden.home / "dunstrc", name=SERVICE, env=display.env)
    try:
        assert "on the desktop" in warden.run("init").stderr
        warden.run("secret", "add", "key", input=KEY)
        warden.config.write_text(http_preset(upstream.url, approval="prompt"))
        agent = warden.serve()
        ident = agent.start_http()
        eventually(lambda: display.window("Dunst"))
        subprocess.run(["dunstctl", "close"], env=warden.env, check=True)
        assert "denied" in agent.result(ident).error
    finally:
        stop(dunst)


@pytest.mark.parametrize("keys, decision", [(["Return"], "denied"), (["Escape"], "denied"), (["Right", "space"], "approved")])
def test_a_dialog_stands_in_where_notifications_have_no_buttons(warden, asking, desktop, display, keys, decision):
    asking()
    desktop.capabilities = ["body"]
    agent = warden.serve(env={**display.env, "ZENITY_CANCEL": "0", "ZENITY_ESC": "0"})
    ident = agent.start_http()
    window = eventually(lambda: display.window("mcp-warden"))
    display.xdotool("windowfocus", "--sync", window)
    time.sleep(0.5)
    display.xdotool("key", *keys)
    agent.result(ident)
    assert warden.decisions() == [decision]


def test_a_cancellation_gets_through_when_the_server_is_full(warden, desktop, upstream):
    agent = warden.set_up(http_preset(upstream.url, approval="prompt") + http_preset(upstream.url, "slow")).serve()
    desktop.presses, upstream.respond = None, lambda request: time.sleep(60)
    ident = agent.start_http()
    prompt = desktop.next_open()
    for _ in range(140):
        agent.start_http(preset="slow")
    eventually(lambda: len(upstream.requests) == 127)
    agent.notify("notifications/cancelled", requestId=ident)
    eventually(lambda: prompt.closed)
    agent.kill("broker")
