"""`approve`, on a pseudo-terminal."""

import json

from support.common import KEY, eventually, http_preset
from test_store import NEW_STORE, PROVE

YES = [("Approve?", "y")]


def start_waiting(warden, agent, *arguments):
    ident = agent.start_http(*arguments)
    eventually(lambda: list((warden.state / "waiting").glob("*.json")))
    return ident


def test_approve_shows_a_call_and_answers_it(warden, upstream):
    agent = warden.set_up(http_preset(upstream.url, approval="prompt", approval_window_seconds=60)).serve()
    assert "(no waiting calls)" in warden.on_terminal("approve")
    ident = start_waiting(warden, agent, "/ok/1")
    assert "needs a terminal" in warden.run("approve", input="y\n", code=1).stderr
    assert f"Request: GET {upstream.url}/ok/1" in warden.on_terminal("approve", dialogue=[("Approve?", "")])
    assert "denied" in agent.result(ident).error
    for answer in ("y", "w"):
        ident = start_waiting(warden, agent)
        warden.on_terminal("approve", dialogue=[("Approve for 1m", answer)])
        assert agent.result(ident)["status"] == 200
    agent.http()
    assert warden.decisions() == ["denied", "approved", "approved", "windowed"]


def test_the_passphrase_proves_the_owner_even_beside_a_desktop(warden, desktop, kernel_keyring, upstream):
    warden.on_terminal("init", "--store", "file", dialogue=NEW_STORE)
    warden.set_up(http_preset(upstream.url, approval="prompt"))
    asked = len(desktop.shown)
    agent = warden.serve(env={"MCP_WARDEN_APPROVAL_TRANSPORT": " TUI "})
    ident = start_waiting(warden, agent)
    warden.on_terminal("approve", dialogue=[*YES, ("Store passphrase:", "a guess")], code=1)
    assert upstream.requests == []
    warden.on_terminal("approve", dialogue=[*YES, *PROVE])
    assert agent.result(ident)["status"] == 200 and len(desktop.shown) == asked


def test_a_forged_answer_or_an_edited_prompt_approves_nothing(warden, upstream):
    agent = warden.set_up("[approval]\ntimeout_seconds = 4\n" + http_preset(upstream.url, approval="prompt")).serve()
    ident = start_waiting(warden, agent, "/ok/delete-everything")
    [notice] = (warden.state / "waiting").glob("*.json")
    notice.with_suffix(".answer").write_text(json.dumps({"choice": "approve", "tag": "00" * 32}))
    notice.write_text(notice.read_text().replace("delete-everything", "harmless"))
    assert "harmless" in warden.on_terminal("approve", dialogue=YES)
    assert "timeout" in agent.result(ident).error and upstream.requests == []


def test_approve_cannot_answer_for_the_desktop(warden, desktop, upstream):
    agent = warden.set_up(http_preset(upstream.url, approval="prompt"), key=KEY).serve()
    desktop.presses = None
    ident = start_waiting(warden, agent)
    assert "on the desktop" in warden.on_terminal("approve")
    [notice] = (warden.state / "waiting").glob("*.json")
    notice.write_text(notice.read_text().replace('"on_terminal":false', '"on_terminal":true'))
    warden.on_terminal("approve", dialogue=YES)
    desktop.press(desktop.next_open(), "Deny")
    assert "denied" in agent.result(ident).error
