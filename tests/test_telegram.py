"""Approvals in Telegram, against a stand-in for the Bot API."""

import base64
from contextlib import closing

import pytest

from support.common import KEY, eventually, http_preset, table
from support.telegram import GROUP, OWNER, STRANGER, TOKEN, Telegram, failure
from support.upstream import Proxy, reply


@pytest.fixture
def chatting(warden, telegram, upstream):
    def start(extra="", **settings):
        preset = http_preset(upstream.url, approval="prompt", approval_window_seconds=300)
        warden.set_up(extra + telegram.settings(**settings) + preset, key=KEY, bot=TOKEN)
        return warden.serve(env={"RUST_LOG": "trace"})
    yield start
    assert warden.files_holding(TOKEN.partition(":")[2]) == []


def outcome(message):
    eventually(lambda: not message["reply_markup"])
    return message["text"].rpartition("Outcome: ")[2]


def test_buttons_answer_and_the_message_shows_the_outcome(warden, chatting, telegram, upstream):
    agent = chatting()
    for label, shown in [("Deny", "Denied"), ("Approve", "Approved"), ("Approve for 5m", "Approved for the window")]:
        ident = agent.start_http(method="POST", body={"text": "<b>*x*</b>"})
        message = telegram.next_open()
        assert message["protect_content"] and message["link_preview_options"]["is_disabled"] and "parse_mode" not in message
        assert f'Request: POST {upstream.url}/ok\nBody: {{"text":"<b>*x*</b>"}}' in message["text"]
        telegram.press(message, label)
        assert agent.result(ident).failed == (label == "Deny") and outcome(message) == shown
    agent.http()
    assert warden.decisions() == ["denied", "approved", "approved", "windowed"]


def test_time_out_cancel_and_late_answer(warden, chatting, telegram, upstream):
    agent = chatting("[approval]\nwait_seconds = 1\n", timeout_seconds=4)
    ident = agent.start_http("/ok/cancelled")
    cancelled = telegram.next_open()
    agent.notify("notifications/cancelled", requestId=ident)
    assert outcome(cancelled) == "Cancelled"
    assert "pending" in agent.http("/ok/late").error
    late = telegram.next_open()
    telegram.press(late, "Approve")
    assert outcome(late) == "Approved" and upstream.requests == []
    assert agent.http("/ok/late")["status"] == 200
    assert "pending" in agent.http("/ok/ignored").error and outcome(telegram.next_open()) == "Timed out"
    assert [seen.target for seen in upstream.requests] == ["/ok/late"]


def test_only_listed_users_of_the_chat_count_and_a_button_works_once(chatting, telegram, upstream):
    agent = chatting(chat_id=GROUP, allowed_users=[OWNER])
    first = agent.start_http("/ok/first")
    message = telegram.next_open()
    data = telegram.button(message, "Approve")
    telegram.press(message, "Approve", by=STRANGER)
    telegram.press(message, "Approve", in_chat=OWNER)
    telegram.press({**message, "message_id": 999}, "Approve")
    telegram.press(message, data="../../x:approve")
    telegram.say("/lock", by=STRANGER, in_chat=GROUP)
    telegram.say("/lock", by=STRANGER, in_chat=STRANGER)
    telegram.wait_until_read()
    assert upstream.requests == []
    telegram.press(message, "Approve")
    assert agent.result(first)["status"] == 200 and outcome(message) == "Approved"

    second = agent.start_http("/ok/first")
    again = telegram.next_open()
    telegram.press(message, data=data)
    telegram.press(again, data=data)
    telegram.press(again, "Deny")
    assert "denied" in agent.result(second).error and len(upstream.requests) == 1
    assert "This prompt is closed." in telegram.toasts


def test_three_servers_share_the_bot_and_take_over(warden, chatting, telegram):
    agents = [chatting()]
    eventually(lambda: telegram.poller)
    agents += [warden.serve(), warden.serve()]
    while agents:
        idents = [agent.start_http(f"/ok/{n}") for n, agent in enumerate(agents)]
        telegram.next_open(len(agents))
        for message in telegram.open:
            telegram.press(message, "Deny" if "/ok/1" in message["text"] else "Approve")
        assert [agent.result(ident).failed for agent, ident in zip(agents, idents)] == [False, True, False][:len(agents)]
        eventually(lambda: not telegram.open)
        agents.pop(0).kill("desk")
    assert telegram.conflicts == 0


def test_a_press_while_nobody_polls_is_not_lost(warden, chatting, telegram):
    polling = chatting()
    eventually(lambda: telegram.poller)
    waiting = warden.serve()
    ident = waiting.start_http()
    message = telegram.next_open()
    with telegram.lock:
        polling.kill("desk")
        telegram.press(message, "Approve")
    assert waiting.result(ident)["status"] == 200


def test_lock_and_status_from_the_chat(warden, chatting, telegram):
    agent = chatting()
    telegram.say("/status")
    eventually(lambda: "Lock: not locked\nServers: 1" in telegram.messages[-1]["text"])
    ident = agent.start_http()
    message = telegram.next_open()
    telegram.say("/lock@warden_bot lost my laptop")
    assert "lost my laptop" in agent.result(ident).error
    outcome(message)
    unlock = warden.spawn("unlock")
    telegram.press(telegram.next_open(), "Approve")
    assert unlock.wait() == 0
    agent.close()
    fresh = warden.serve()
    telegram.say("/status")
    eventually(lambda: "Lock: not locked" in telegram.messages[-1]["text"])
    assert fresh.call("list_presets")["presets"] and telegram.conflicts == 0


def test_an_update_that_cannot_be_read_holds_up_no_later_one(chatting, telegram):
    agent = chatting()
    ident = agent.start_http()
    message = telegram.next_open()
    with telegram.lock:
        telegram.add_update(kind_from_a_later_api={"id": 1})
        telegram.add_update(message={"message_id": "not a number"})
        telegram.press(message, "Approve")
        telegram.add_update(callback_query={})
    assert agent.result(ident)["status"] == 200
    telegram.wait_until_read()


def test_a_lock_with_unknown_formatting_is_not_ignored_in_silence(chatting, telegram):
    chatting()
    telegram.say("/lock at noon", entities=[{"type": "kind_from_a_later_api", "offset": 9, "length": 4}])
    eventually(lambda: "nothing was done. To lock, send /lock alone" in telegram.messages[-1]["text"])


def test_the_bot_is_reached_through_the_proxy_with_the_configured_authority(warden, home, upstream):
    with closing(Telegram(home, prefix="/gateway")) as telegram, closing(Proxy()) as proxy:
        network = table("[network]", proxy=proxy.url, proxy_auth={"username": "me", "secret": "gate"}, ca_file=telegram.ca_file)
        config = network + telegram.settings(api_url=f"{telegram.url}/gateway/") + http_preset(upstream.url, approval="prompt")
        agent = warden.set_up(config, key=KEY, bot=TOKEN, gate="open sesame").serve(env={"RUST_LOG": "trace"})
        ident = agent.start_http()
        telegram.press(telegram.next_open(), "Approve")
        assert agent.result(ident)["status"] == 200
        login = "Basic " + base64.b64encode(b"me:open sesame").decode()
        assert {(seen.target, seen.headers["proxy-authorization"]) for seen in proxy.requests} == {(f"localhost:{telegram.port}", login)}
        assert warden.files_holding(TOKEN.partition(":")[2]) == []


def test_a_long_prompt_arrives_whole(chatting, telegram):
    agent = chatting()
    before = len(telegram.messages)
    ident = agent.start_http("/ok/" + "p" * 2000, query={"q": "é" * 2000})
    telegram.press(telegram.next_open(), "Approve")
    assert agent.result(ident)["status"] == 200
    text = "".join(message["text"].removeprefix("(continued) ") for message in telegram.messages[before:])
    assert "p" * 2000 + "?q=" + "%C3%A9" * 2000 in text


def test_errors_name_the_cause_and_never_the_token(warden, chatting, telegram):
    agent = chatting()
    telegram.planned = [lambda request: reply(f"<h1>No {request.target}</h1>".encode(), 404), lambda request: [b""],
                        lambda request: failure(400, f"Bad Request: {request.target}"),
                        lambda request: failure(429, "Too Many Requests: retry after 1", retry_after=1)]
    errors = [agent.http().error for _ in range(3)]
    assert all("Telegram: " in error and TOKEN[10:] not in error for error in errors) and warden.decisions() == ["failed"] * 3
    ident = agent.start_http()
    telegram.press(telegram.next_open(), "Approve")
    assert agent.result(ident)["status"] == 200


def test_the_desktop_confirms_first_and_stands_in_only_if_asked(warden, desktop, chatting, telegram):
    agent = chatting(desktop_fallback=True)
    assert f"chat {OWNER} approves" in desktop.shown[-1].body
    telegram.token = "revoked"
    assert agent.http()["status"] == 200 and "Request: GET" in desktop.shown[-1].body


def test_leaving_telegram_is_confirmed_in_telegram(warden, desktop, chatting, telegram):
    chatting().close()
    assert "cannot choose another channel" in warden.run("mcp", env={"MCP_WARDEN_APPROVAL_TRANSPORT": "tui"}, code=1).stderr
    asked, text = len(desktop.shown), warden.config.read_text()
    warden.config.write_text(text[text.index("[[preset]]"):])
    agent = warden.serve()
    ident = agent.start_http()
    message = telegram.next_open()
    telegram.press(message, "Deny")
    assert agent.result(ident).failed and outcome(message)
    confirm = warden.spawn("preset", "confirm")
    telegram.press(telegram.next_open(), "Approve")
    assert confirm.wait() == 0 and len(desktop.shown) == asked
    assert agent.http()["status"] == 200 and len(desktop.shown) == asked + 1


def test_settings_that_cannot_work_do_not_come_into_force(warden, telegram):
    warden.set_up("", bot=TOKEN)
    for settings, problem in [(dict(chat_id=7), "chat not found"), (dict(chat_id=GROUP), "allowed_users"),
                              (dict(api_url="http://bots.example"), "https"), (dict(bot_token_secret="none"), "`none`")]:
        warden.config.write_text(telegram.settings(**settings))
        assert problem in warden.run("preset", "confirm", code=1).stderr
    assert "terminal" in warden.status()["channel"]


def test_the_token_is_the_owners_alone(warden, chatting, telegram, upstream):
    chatting().close()
    warden.config.write_text(http_preset(upstream.url, auth={"type": "bearer", "secret": "bot"}))
    warden.run("secret", "remove", "bot", "--yes", code=1)
    for command, typed, label, code in [(["secret", "add", "bot"], "1:another", "Deny", 1), (["preset", "confirm", "api"], "", "Approve", 0)]:
        process = warden.spawn(*command)
        process.stdin.write(typed), process.stdin.close()
        message = telegram.next_open()
        telegram.press(message, label)
        assert process.wait() == code and outcome(message)
    assert "bot token" in warden.serve().http().error and upstream.requests == []
    warden.close()

    telegram.token = TOKEN.partition(":")[0] + ":reissued"
    replace = warden.spawn("secret", "add", "bot")
    replace.stdin.write(telegram.token), replace.stdin.close()
    telegram.press(telegram.next_open(), "Approve")
    assert replace.wait() == 0


def test_telegram_test_goes_end_to_end(warden, chatting, telegram):
    assert "[approval.telegram]" in warden.set_up("").run("approval", "telegram-test", code=1).stderr
    chatting()
    check = warden.spawn("approval", "telegram-test")
    telegram.press(telegram.next_open(), "Approve")
    assert check.wait() == 0 and "Telegram works" in check.stderr.read()


def test_a_bot_with_a_webhook_does_not_come_into_force(warden, telegram):
    warden.set_up("", bot=TOKEN)
    warden.config.write_text(telegram.settings())
    telegram.webhook = "https://a.test/hook"
    assert "webhook" in warden.run("preset", "confirm", code=1).stderr and "Telegram" not in warden.status()["channel"]


def test_a_webhook_that_comes_later_does_not_lock_the_owner_out(warden, desktop, telegram, upstream):
    preset = http_preset(upstream.url, approval="prompt")
    warden.set_up(telegram.settings() + preset, key=KEY, bot=TOKEN)
    telegram.webhook = "https://a.test/hook"
    assert "deleteWebhook" in warden.serve().http().error and "webhook" in warden.run("doctor", code=1).stdout
    warden.config.write_text(preset)
    desktop.presses = "Deny"
    warden.run("preset", "confirm", code=1)
    desktop.presses = "Approve"
    warden.run("preset", "confirm")
    assert warden.serve().http()["status"] == 200


def test_the_poller_waits_as_long_as_telegram_asks(warden, telegram):
    warden.set_up(telegram.settings(), bot=TOKEN)
    telegram.retry_after, telegram.polls = 3, []
    warden.serve()
    eventually(lambda: len(telegram.polls) >= 2)
    assert telegram.polls[1] - telegram.polls[0] >= 3
