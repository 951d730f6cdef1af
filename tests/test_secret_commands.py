"""Secrets that a command fetches."""

import subprocess

from support.common import KEY, MARK, eventually, http_preset, is_running
from support.guarded import SHOW_START, started_with
from support.upstream import reply
from test_walls import DUMP, as_root


def test_the_real_pass_supplies_the_key_to_the_vault_alone(warden, desktop, upstream):
    def shell(script, input=None):
        subprocess.run(script, shell=True, env=warden.env, input=input, text=True, check=True, capture_output=True)

    shell("gpg --batch --passphrase '' --quick-generate-key me@me.test future-default default && pass init me@me.test && pass insert -m api", KEY + "\n")
    try:
        warden.set_up(http_preset(upstream.url), other="unrelated value")
        desktop.presses = "Deny"
        warden.run("secret", "add", "key", "--from-command", "--", "pass", "show", "api", code=1)
        assert "/usr/bin/pass show api" in desktop.shown[-1].body and warden.run("secret", "list").stdout == "other\n"
        desktop.presses = "Approve"
        warden.run("secret", "add", "key", "--from-command", "--", "pass", "show", "api")
        agent = warden.serve(env={"PASSWORD_STORE_DIR": "/elsewhere", "PATH": "/elsewhere"})
        upstream.answer([KEY])
        assert agent.http()["body"] == [MARK] and upstream.last.headers["authorization"] == f"Bearer {KEY}"
        assert KEY.encode() not in as_root("python3", "-c", DUMP, agent.processes()["desk"])
        assert warden.files_holding(KEY) == warden.files_holding("show api") == []
        shell("pass rm -f api")
        assert "exit status: 1" in warden.serve().http().error
        warden.run("secret", "remove", "key", "--yes")
        assert "secret add key" in agent.http().error
    finally:
        shell("gpgconf --kill all")


def test_a_byte_order_mark_is_no_part_of_what_a_command_prints(warden, upstream):
    file = warden.home / "saved-on-windows"
    file.write_bytes(f"{KEY}\r\n".encode("utf-8-sig"))
    warden.set_up(http_preset(upstream.url)).run("secret", "add", "key", "--from-command", "--", "cat", file)
    assert warden.serve().http()["status"] == 200 and upstream.last.headers["authorization"] == f"Bearer {KEY}"


def test_a_command_that_fails_or_hangs_names_the_cause(warden, upstream):
    script, pid = warden.home / "script", warden.home / "pid"
    script.write_text(f"echo '{KEY}'")
    warden.run("secret", "add", "server/s/A", "--from-command", "--", "sh", script)
    warden.run("server", "add", "s", "--env", "A", "--", SHOW_START), warden.run("server", "confirm", "s")
    assert started_with(warden, "s")["A"] == KEY
    warden.set_up(http_preset(upstream.url)).run("secret", "add", "key", "--from-command", "--timeout-seconds", 2, "--", "sh", script)
    agent = warden.serve()
    for text, cause in [(f"echo '{KEY}' | tee /dev/stderr; exit 3", "exit status: 3"), ("true", "printed no text"),
                        (f"sleep 99 & echo $! >{pid}; wait", "more than 2 s")]:
        script.write_text(text)
        assert cause in agent.http().error
    script.write_text(f"echo '{KEY}' | tee /dev/stderr; exit 3")
    assert f"exit status: 3. {MARK}" in warden.run("secret", "add", "x", "--from-command", "--", "sh", script, code=1).stderr
    eventually(lambda: not is_running(int(pid.read_text())))
    assert "no program" in warden.run("secret", "add", "x", "--from-command", "--", "nothing-by-this-name", code=1).stderr
    assert "Export `UNSET`" in warden.run("secret", "add", "x", "--from-command", "--env", "UNSET", "--", "pwd", code=1).stderr


def test_neither_the_agent_nor_the_log_gets_what_a_command_holds(warden, upstream):
    script = warden.home / "script"
    script.write_text("echo the-fetched-value-3471")
    warden.set_up(http_preset(upstream.url)).run("secret", "add", "key", "--from-command", "--", "sh", script)
    script.write_text("set -x; session=the-password-managers-session; false")
    agent = warden.serve()
    assert "password-managers" not in agent.http().error
    agent.http("/no/the-fetched-value-3471"), agent.close()
    assert warden.files_holding("password-managers") == [script] and warden.files_holding("fetched-value") == []


def test_a_value_that_the_upstream_refuses_is_fetched_afresh(warden, upstream):
    value = warden.home / "value"
    value.write_text("the old value")
    warden.set_up(http_preset(upstream.url)).run("secret", "add", "key", "--from-command", "--", "cat", value)
    upstream.respond = lambda seen: reply({}, 200 if seen.headers["authorization"] == f"Bearer {value.read_text()}" else 401)
    agent = warden.serve()
    assert agent.http()["status"] == 200
    value.write_text("the new value")
    assert [agent.http()["status"] for _ in range(2)] == [401, 200]
