"""What the owner reads before a yes."""

import time

import pytest

from support.common import eventually, http_preset

LONG_BODY = {"text": "word " * 100}


def test_confirm_asks_once_and_shows_what_widens_first(warden, desktop, upstream):
    warden.set_up(http_preset(upstream.url) + http_preset(upstream.url, "same"))
    changed = http_preset(upstream.url, allowed_methods=["GET"], rules=["PUT /new"])
    warden.config.write_text("[approval]\nwait_seconds = 9\n" + changed + http_preset(upstream.url, "same") + http_preset(upstream.url, "added"))
    warden.run("preset", "confirm")
    [prompt] = desktop.shown[1:]
    places = [prompt.body.index(text) for text in ["Widens: in api, rules gains PUT /new", "New preset: added", "Narrows: in api, allowed_methods loses POST"]]
    assert places == sorted(places) and "same" not in prompt.body and prompt.body.count("/ok.*") == 1
    assert "Nothing to confirm" in warden.run("preset", "confirm").stderr


@pytest.fixture
def long_call(warden, desktop, upstream):
    """Starts a call whose prompt fits no notification. Gives its first notification, and a way to its result."""
    def start(env=None):
        agent = warden.set_up(http_preset(upstream.url, approval="prompt", approval_window_seconds=60)).serve(env=env)
        desktop.presses, desktop.reads = None, False
        ident = agent.start_http(method="POST", body=LONG_BODY)
        return desktop.next_open(), lambda: agent.result(ident)
    return start


def test_a_long_text_cannot_be_approved_from_its_notification(long_call, desktop, upstream):
    gist, result = long_call()
    assert "api" in gist.title and gist.body.startswith(f"Request: POST {upstream.url}/ok\n")
    assert list(gist.buttons) == ["Read all to approve", "Deny"]
    desktop.emit("ActionInvoked", "us", gist.id, "approve")
    assert "denied" in result().error and upstream.requests == []


@pytest.mark.parametrize("service, most_characters", [("gnome-shell", 5 * 45), ("mako", 3 * 31)])
def test_with_no_dialog_only_the_last_page_approves(long_call, desktop, service, most_characters):
    desktop.name = service
    screen, result = long_call()
    pages = []
    while "Approve" not in screen.buttons:
        desktop.press(screen, next(iter(screen.buttons)))
        screen = desktop.next_open()
        pages.append(screen.body)
    assert LONG_BODY["text"] in "".join(pages) and max(map(len, pages)) <= most_characters
    desktop.press(screen, "Approve")
    assert result()["status"] == 200


@pytest.mark.parametrize("keys, decision", [(["Return", "Escape"], "denied"), (["Tab", "space", "Tab", "Tab", "Tab", "space"], "approved")])
def test_the_notification_opens_a_dialog_that_scrolls(warden, long_call, desktop, display, keys, decision):
    gist, result = long_call(display.env)
    desktop.press(gist, "Read all to approve")
    window = eventually(lambda: display.window("mcp-warden"))
    display.xdotool("windowfocus", "--sync", window)
    time.sleep(0.5)
    display.xdotool("key", *keys)
    result()
    assert warden.decisions() == [decision]


def test_a_lock_closes_the_dialog(warden, long_call, desktop, display):
    gist, result = long_call(display.env)
    desktop.press(gist, "Read all to approve")
    eventually(lambda: display.window("mcp-warden"))
    warden.run("lock")
    assert "locked" in result().error
    eventually(lambda: not display.window("mcp-warden"))
