"""doctor, and the generated help."""

import json
import re
import subprocess

from support.common import KEY, free_port, http_preset
from support.servers import PASSWORD
from support.upstream import reply
from test_audit import sql
from test_import_remote import listed_by, stand_in


def broken(warden):
    return [line for line in warden.run("doctor", code=1).stdout.splitlines() if line.startswith("BROKEN")]


def test_each_fault_has_its_cure(warden, desktop, upstream):
    assert "mcp-warden init" in broken(warden)[0]
    shown = warden.set_up(http_preset(upstream.url)).run("doctor").stdout
    assert shown.count("was killed") == 3 and "the chain is whole" in shown and upstream.requests == []
    warden.serve().http("/refused")
    call = warden.calls()[-1]["id"]
    warden.config.write_text(http_preset(upstream.url, auth={"type": "bearer", "secret": "gone"}) + http_preset(upstream.url, "bad", typo=1))
    warden.run("lock"), warden.state.chmod(0o755), desktop.leave(), sql(warden, f"UPDATE records SET summary = '' WHERE seq = {call}")
    cures = ["`typo`", "chmod 700", "secret add gone", "zenity", "mcp-warden unlock", f"record {call} was edited"]
    assert [cure in line for cure, line in zip(cures, broken(warden), strict=True)] == [True] * 6
    assert "preset confirm" in warden.run("doctor", code=1).stdout
    warden.config.write_text("[[")
    assert json.loads(warden.run("doctor", "--deep", "--format", "json", code=1).stdout) == []


def test_withheld_tools_are_named(warden, upstream):
    def about_servers():
        return [line for line in warden.run("doctor").stdout.splitlines() if line.split()[:2] == ["warning", "servers"]]
    warden.run("init"), warden.run("server", "add", "old", "--env", "A", "--", "env", input=KEY)
    warden.run("server", "add", "far", "--url", stand_in(upstream, {"same": "a", "edited": "b"}), "--approval", "auto")
    listed_by(warden, "far")
    assert about_servers() == []
    stand_in(upstream, {"same": "a", "edited": "c", "added": "d"})
    assert listed_by(warden, "far") == ["same"]
    [line] = about_servers()
    assert "withheld: added, edited. Run `mcp-warden server confirm far`" in line
    warden.run("server", "confirm", "far")
    assert about_servers() == []


def test_a_guarded_server_is_not_taken_for_a_preset(warden, upstream):
    def views():
        status = json.dumps(warden.status())
        commands = [warden.run("preset", command) for command in ("confirm", "list")]
        return [done.stdout + done.stderr for done in commands], warden.serve().call("list_presets").data, "server/" in status
    warden.set_up(http_preset(upstream.url))
    before = views()
    warden.run("server", "add", "api", "--url", stand_in(upstream), "--bearer", "--approval", "auto", input=KEY)
    assert views() == before and "Nothing to confirm" in before[0][0]
    assert listed_by(warden, "api") == ["headers"] and warden.serve().http()["status"] == 405


def test_deep_probes_through_the_vault(warden, desktop, upstream, https, sshd, postgres, mariadb, redis):
    upstream.respond = lambda seen: reply({"echo": KEY}, int(seen.target.strip("/ok") or 200))
    presets = [http_preset(upstream.url, status, allowed_paths=[f"/{status}"]) for status in ("200", "401", "404")]
    presets += [http_preset(https.url, "untrusted"), http_preset(f"http://127.0.0.1:{free_port()}", "dead"), http_preset(upstream.url, "asks", approval="prompt"),
                sshd.preset(), sshd.preset("box-wrong", secret="other_key")]
    for server in (postgres, mariadb, redis):
        presets += [server.preset({}, server.kind), server.preset({}, f"{server.kind}-wrong", secret="key")]
    warden.set_up("".join(presets), key=KEY, ssh_key=sshd.key, other_key=(sshd.dir / "other").read_text(), db_password=PASSWORD)
    printed = warden.run("doctor", "--deep", "--format", "json", code=1).stdout
    expected = {"200": "ok", "401": "auth_failed", "404": "auth_ok_endpoint_missing", "untrusted": "tls_error", "dead": "network_error", "asks": "skipped"}
    for name in ("box", "postgres", "mysql", "redis"):
        expected |= {name: "ok", f"{name}-wrong": "auth_failed"}
    assert {probe["preset"]: probe["status"] for probe in json.loads(printed)} == expected and KEY not in printed
    assert [row["action"] for row in warden.calls()] == ["doctor_probe"] * 13
    assert re.search(r"^ok +asks", warden.run("doctor", "--deep", "--include-prompt", code=1).stdout, re.M) and "status only" in desktop.shown[-1].body


def test_a_probe_takes_a_path_that_the_preset_allows_and_names_it(warden, upstream):
    warden.set_up(http_preset(upstream.url, allowed_paths=["/users/[^/]+", r"/v1\.0/(me|you)(/.+)?"], rate_limit="1/min")
                  + http_preset(upstream.url, "guarded", allowed_paths=["/[a-z]+"], denied_paths=["/"]))
    for statuses in (["ok", "skipped"], ["skipped", "skipped"]):
        assert [probe["status"] for probe in json.loads(warden.run("doctor", "--deep", "--format", "json").stdout)] == statuses
    assert [seen.target for seen in upstream.requests] == ["/v1.0/me"] and warden.calls()[0]["summary"] == f"GET {upstream.url}/v1.0/me"


def test_a_success_that_says_it_is_not_ok_is_not_ok(warden, desktop, upstream):
    warden.run("preset", "scaffold", "slack-read", "--base-url", upstream.url, "--secret-name", "key"), warden.run("secret", "add", "key", input=KEY)
    desktop.presses = "Approve"
    for error, status, code in [(None, "ok", 0), ("invalid_auth", "auth_failed", 1), ("token_revoked", "auth_failed", 1),
                                ("unknown_method", "auth_ok_endpoint_missing", 0), ("fatal_error", "network_error", 1)]:
        upstream.answer({"ok": not error, "error": error, "team": "not for doctor"})
        [probe] = json.loads(warden.run("doctor", "--deep", "--include-prompt", "--format", "json", code=code).stdout)
        assert (probe["status"], '"ok": false' in probe["detail"]) == (status, bool(error)) and "not for doctor" not in probe["detail"]
    assert upstream.last.target == "/api/auth.test"


def test_every_command_has_an_example_a_man_page_and_completions(warden):
    warden.run("man", warden.home / "man")
    commands = [[]]
    for command in commands:
        text = warden.run(*command, "--help").stdout
        assert "Example" in text and (warden.home / "man" / ("-".join(["mcp-warden", *command]) + ".1")).exists(), command
        listed = [line.split() for line in text.partition("Commands:\n")[2].partition("\n\n")[0].splitlines()]
        assert [name for name, *summary in listed if not summary] == []
        commands += [[*command, name] for name, *_ in listed if name != "help"]
    assert len(commands) > 35
    assert "--allowed-paths" in subprocess.check_output(["man", "-l", warden.home / "man/mcp-warden-preset-add.1"], text=True)
    script = warden.run("completions", "bash").stdout
    assert "__vault" not in script
    for line, completed in [("preset fr", "from-openapi"), ("help preset fr", "from-openapi"), ("exec --only", "--only-presets")]:
        words = ["mcp-warden", *line.split()]
        press_tab = f"""COMP_WORDS=({" ".join(words)}) COMP_CWORD={len(words) - 1}
            $(complete -p mcp-warden | grep -o "_mcp[^ ]*") mcp-warden {words[-1]} {words[-2]}; echo $COMPREPLY"""
        assert subprocess.check_output(["bash"], input=script + press_tab, text=True) == completed + "\n"


def test_a_secret_that_is_missing_or_unusable_is_no_network_error(warden, upstream):
    presets = [http_preset(upstream.url, name, auth={"type": "bearer", "secret": name}) for name in ("missing", "two_lines")]
    warden.set_up("".join(presets), two_lines=f"{KEY}\nand a note")
    probes = json.loads(warden.run("doctor", "--deep", "--format", "json", code=1).stdout)
    assert [probe["status"] for probe in probes] == ["auth_failed", "auth_failed"]
    assert "not in the store" in probes[0]["detail"] and "line break" in probes[1]["detail"]
