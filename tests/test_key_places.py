"""Keys in several headers, and a key in the path."""

import json
import re
import tomllib

import pytest

from support.common import KEY, MARK, free_port, http_preset
from support.programs import Run
from support.upstream import reply

APP_KEY, BOT_TOKEN = "7c1e5b90aa34d6f28e0b47c3d915f6a2b8e4c071", "8123456789:AAHk3-Zq7xW_k2LmN5pR8vT1yB4cD6eF9gJ"
IN_PATH = {"type": "path", "prefix": "/bot", "secret": "key"}


def add(warden, url, *flags, code=0):
    return warden.run("preset", "add", "api", "--type", "http", "--base-url", url, "--rule", "GET /ok", "--approval", "auto", "--confirm-auto", *flags, code=code)


def test_several_secret_headers_are_ours_alone_to_send(warden, upstream):
    flags = ["--auth-header", "key", "--header-name", "Authorization", "--header-prefix", "Bearer ", "--auth-header", "app", "--header-name", "X-App"]
    assert "--header-prefix for all" in add(warden.set_up("", key=KEY, app=APP_KEY), upstream.url, *flags, code=1).stderr
    add(warden, upstream.url, *flags, "--header-prefix", "", "--auth-header", "app", "--header-name", "X-Third", "--header-prefix", "")
    agent, upstream.respond = warden.serve(), lambda seen: reply(seen.headers)
    shown, names = agent.http()["body"], ("authorization", "x-app", "x-third")
    assert [upstream.last.headers[name] for name in names] == [f"Bearer {KEY}", APP_KEY, APP_KEY]
    assert [shown[name] for name in names] == [f"Bearer {MARK}", MARK, MARK]
    for name in ("X-App", "x_app", "X-Third", "Authorization"):
        assert "never taken from an agent" in agent.http(headers={name: "mine"}).error
    assert "credentials belong in `auth`" in warden.run("preset", "set", "api", "allowed_headers", '["X-Third"]', code=1).stderr
    assert len(upstream.requests) == 1 and warden.files_holding(APP_KEY) == []


def test_datadogs_template_serves_agents_and_programs(warden, desktop, https):
    warden.set_up("", dd_api_key=KEY, mine=APP_KEY)
    desktop.presses, https.respond = "Approve", lambda seen: reply(seen.headers)
    warden.run("preset", "scaffold", "datadog-read", "--base-url", https.url, "--secret-name", "mine")
    warden.run("preset", "set", "datadog-read", "ca_file", https.ca_file)
    assert warden.serve().http("/api/v1/monitor", preset="datadog-read")["body"]["dd-application-key"] == MARK
    run = Run(warden)
    for headers in [{"DD-API-KEY": run.env["DD_API_KEY"], "DD-APPLICATION-KEY": run.env["DD_APP_KEY"]},
                    {"DD-API-KEY": "another's", "dd_api_key": "another's", "DD-APPLICATION-KEY": run.env["DD_APP_KEY"]}]:
        shown = json.loads(run.request(f"{https.url}/api/v1/monitor", headers=headers).body)
        assert shown["dd-api-key"] == shown["dd-application-key"] == MARK and "dd_api_key" not in shown
    assert [(seen.headers["dd-api-key"], seen.headers["dd-application-key"]) for seen in https.requests] == [(KEY, APP_KEY)] * 3


def test_a_key_that_is_pasted_for_a_name_is_not_repeated(warden, upstream):
    auth = {"type": "headers", "secrets": {"X-A": "key", "X-B": "key"}}
    warden.set_up(http_preset(upstream.url, auth=auth))
    warden.config.write_text(http_preset(upstream.url, auth={**auth, "secrets": {"X-A": "key", "X-B": APP_KEY}}))
    said = "".join((done := warden.run("preset", *command, code=None)).stdout + done.stderr for command in [("show", "api"), ("confirm",)])
    assert "X-A, X-B" in said and APP_KEY not in said + json.dumps(warden.audit()), said


@pytest.mark.parametrize("auth, problem", [
    (dict(type="headers", secrets={}), "`auth.secrets` must be like"),
    (dict(type="headers", secrets={"X-A": "internal/root"}), "reserved"),
])
def test_a_bad_place_for_a_key_disables_the_preset(warden, upstream, auth, problem):
    warden.set_up("").config.write_text(http_preset(upstream.url, auth=auth))
    assert problem in warden.run("preset", "test", "api", "GET", "/ok", code=1).stderr


def test_a_key_in_the_path_is_seen_by_the_upstream_alone(warden, desktop, upstream):
    presets = [http_preset(f"{upstream.url}/v1", auth=IN_PATH, approval="prompt"), http_preset(f"http://127.0.0.1:{free_port()}", "dead", auth=IN_PATH)]
    agent = warden.set_up("".join(presets), key=BOT_TOKEN).serve(env={"RUST_LOG": "trace"})
    upstream.respond = lambda seen: reply({"self": seen.target}, 302, location=seen.target.replace(":", "%3A"))
    answer = agent.http(query={"a": 1})
    assert upstream.last.target == f"/v1/bot{BOT_TOKEN}/ok?a=1" and answer["body"] == {"self": f"/v1/{MARK}/ok?a=1"}
    upstream.respond = lambda seen: [b""]
    said = [answer.text, agent.http().error, agent.http(preset="dead").error, agent.http("/../ok").error, agent.call("list_presets").text,
            warden.run("doctor", "--deep", "--include-prompt", code=1).stdout, *(prompt.body for prompt in desktop.shown)]
    assert BOT_TOKEN[11:19] not in "".join(said) and warden.files_holding(BOT_TOKEN[11:19]) == []
    warden.run("secret", "add", "key", input="not?a path#9Zq7xW")
    sent = len(upstream.requests)
    assert "cannot go in a path" in (error := agent.http().error) and "9Zq7xW" not in error and len(upstream.requests) == sent


def test_a_webhooks_url_ends_with_its_key(warden, upstream):
    add(warden.set_up(""), f"{upstream.url}/services", "--auth-path", "key", "--rule", "POST /")
    assert tomllib.loads(warden.config.read_text())["preset"][0]["auth"] == {"type": "path", "secret": "key"}
    assert warden.serve().http("/", "POST")["status"] == 200 and upstream.last.target == f"/services/{KEY}"


def test_a_program_puts_its_placeholder_in_the_path(warden, https):
    add(warden.set_up("", key=BOT_TOKEN), https.url, "--auth-path", "key", "--path-prefix", "/bot", "--env", "TELEGRAM_BOT_TOKEN", "--ca-file", https.ca_file)
    run, https.respond = Run(warden), lambda seen: reply(seen.target)
    token = run.env["TELEGRAM_BOT_TOKEN"]
    assert re.fullmatch(r"\d+:\w{35}", token)
    for spelled in (token, token.replace(":", "%3A")):
        assert json.loads(run.request(f"{https.url}/bot{spelled}/ok?a=1", headers={}).body) == f"/{MARK}/ok?a=1" and https.last.target == f"/bot{BOT_TOKEN}/ok?a=1"
    assert run.request(f"{https.url}/bot{token}/logOut", headers={}).status == 403 and len(https.requests) == 2
    # Anywhere else it is no key, and the request goes on as it is.
    for path in (f"/bot{token}x/ok", f"/file/bot{token}/ok", f"/ok/{token}"):
        assert run.request(https.url + path, headers={}).status == 200 and https.last.target == path
    assert warden.files_holding(BOT_TOKEN[11:19]) == []
