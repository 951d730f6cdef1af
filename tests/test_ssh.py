"""ssh_exec and ssh_run, against a real sshd."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from support.common import MARK, eventually, is_running
from support.servers import Sshd


def serve(warden, sshd, config=None, **keys):
    return warden.set_up(config or sshd.preset(**keys), ssh_key=sshd.key).serve()


def run(agent, command, preset="box"):
    return agent.call("ssh_exec", preset_name=preset, command=command)


def script(warden, text):
    path = warden.home / f"script{len(list(warden.home.glob('script*')))}"
    path.write_text(text)
    return f"sh {path}"


@pytest.mark.parametrize("options, passphrase", [
    ("-t ed25519", ""), ("-t ecdsa", ""), ("-t ecdsa -b 384", ""), ("-t ecdsa -b 521", ""), ("-t rsa -b 2048", ""),
    ("-t rsa -b 2048 -m PEM", ""), ("-t ecdsa -m PEM", ""), ("-t rsa -b 2048 -m PKCS8", ""), ("-t ecdsa -m PKCS8", ""),
    ("-t ed25519 -a 2", "open sesame"), ("-t rsa -b 2048 -m PEM", "open sesame"), ("-t ecdsa -m PKCS8", "open sesame"),
])
def test_each_kind_of_key_logs_in(warden, sshd, options, passphrase):
    key = sshd.new_key(*options.split(), passphrase=passphrase).replace("\n", "\r\n")
    config = sshd.preset(passphrase_secret="phrase" if passphrase else None) + sshd.preset("bare")
    agent = warden.set_up(config, ssh_key=key, phrase=passphrase or "unused").serve()
    assert run(agent, "echo hi").data == {"stdout": "hi\n", "stderr": "", "exit_code": 0}
    if passphrase:
        assert "`passphrase_secret`" in run(agent, "true", "bare").error


def test_a_bad_key_names_the_cure(warden, sshd):
    config = sshd.preset() + sshd.preset("public", secret="public")
    agent = warden.set_up(config, ssh_key=(sshd.dir / "other").read_text(), public=sshd.public("host")).serve()
    assert "authorized_keys" in run(agent, "true").error and "whole file" in run(agent, "true", "public").error


@pytest.mark.parametrize("lines, problem", [
    ("# comment\r\nnonsense\r\nother,{name}\t{host} a comment\r\n", None),
    ("hashed", None),
    ("[127.0.?.*]:* {host}", None),
    ("{name} {host_ecdsa}", None),
    ("{name} {host_rsa}", None),
    ("{name} {other}\n{name} {host}", None),
    ("@cert-authority [127.0.0.*]:* {authority}", None),
    ("", "is unknown"),
    ("127.0.0.2 {host}", "is unknown"),
    ("*,!{name},!127.0.0.1 {host}", "is unknown"),
    ("{name} {other}", "CHANGED"),
    ("{name} {host}\n@revoked * {host}", "@revoked"),
    ("@cert-authority * {authority}\n@revoked * {authority}", "@revoked"),
    ("@cert-authority * {other}", "another name or authority"),
], ids=range(14))
def test_host_keys_are_read_as_openssh_writes_them(warden, sshd, lines, problem):
    known = warden.home / ".ssh/known_hosts"
    known.parent.mkdir()
    keys = {name: sshd.public(name) for name in ("host", "host_ecdsa", "host_rsa", "other", "authority")}
    known.write_text(("{name} {host}\n" if lines == "hashed" else lines).format(name=sshd.name, **keys))
    if lines == "hashed":
        sshd.run("ssh-keygen", "-H", "-f", known)
    before = sshd.logins()
    result = run(serve(warden, sshd, known_hosts=None), "true")
    if problem:
        assert problem in result.error and sshd.run("ssh-keygen", "-lf", "host.pub").split()[1] in result.error
        assert sshd.logins() == before
    else:
        assert result["exit_code"] == 0


def test_a_certificate_for_another_name_is_refused(warden, sshd):
    (warden.home / "known").write_text(f"@cert-authority * {sshd.public('authority')}\n")
    assert "another name" in run(serve(warden, sshd, host="localhost", known_hosts="~/known"), "true").error


def test_the_seal_covers_the_hosts_keys_and_the_bastion(warden, sshd):
    known = warden.home / "known"
    known.write_text(f"{sshd.name} {sshd.public('host')}\n")
    serve(warden, sshd, sshd.preset(known_hosts=known) + sshd.preset("inner", jump="box"))
    known.write_text(f"elsewhere {sshd.public('other')}\n" + known.read_text())
    assert warden.status()["unconfirmed_presets"] == []
    known.write_text(known.read_text() + f"{sshd.name} {sshd.public('other')}\n")
    assert warden.status()["unconfirmed_presets"] == ["box", "inner"]


def test_a_command_matches_whole_and_has_no_shell_syntax(warden, sshd):
    agent = serve(warden, sshd, allowed_commands=["uptime", "echo .*"])
    for command in ["uptime -p", "echo a;id"]:
        assert run(agent, command).failed, command
    assert run(agent, "echo a=b,c@d:e/f+g%")["stdout"] == "a=b,c@d:e/f+g%\n"
    assert warden.calls()[-1]["summary"] == "ssh 127.0.0.1 -- echo a=b,c@d:e/f+g%"


def test_the_ending_is_always_reported(warden, sshd):
    agent = serve(warden, sshd, commands=[{"name": "die", "template": "kill -TERM $$"}])
    assert run(agent, script(warden, "echo out; echo err >&2; exit 3")).data == {"stdout": "out\n", "stderr": "err\n", "exit_code": 3}
    assert warden.calls()[0]["outcome_data"] == "3"
    assert run(agent, "exec " + script(warden, "exec >&- 2>&-; sleep 0.3; exit 4"))["exit_code"] == 4
    assert run(agent, script(warden, "(sleep 0.3; echo late) & exit 5")).data == {"stdout": "late\n", "stderr": "", "exit_code": 5}
    assert agent.call("ssh_run", preset_name="box", command="die").data == {"stdout": "", "stderr": "", "exit_code": None, "signal": "TERM"}
    assert run(agent, "cat")["exit_code"] == 0


def test_a_time_out_gives_the_output_so_far(warden, sshd):
    agent = serve(warden, sshd, timeout_seconds=3)
    result = run(agent, script(warden, "echo $$; while sleep 0.1; do echo more >&2; done"))
    assert result["timed_out"] and result["exit_code"] is None and "timed out after 3 s" in result["notice"]
    eventually(lambda: not is_running(int(result["stdout"])))
    assert run(agent, "true")["exit_code"] == 0


def test_output_is_redacted_and_cut(warden, sshd):
    (warden.home / "key").write_text(sshd.key)
    agent = serve(warden, sshd, sshd.preset() + sshd.preset("small", max_output_bytes=10))
    assert run(agent, f"cat {warden.home}/key")["stdout"] == MARK + "\n"
    shown = run(agent, f"tac {warden.home}/key")["stdout"] + run(agent, f"cat -n {warden.home}/key")["stdout"]
    assert not any(line in shown for line in sshd.key.splitlines()[1:-1])
    result = run(agent, script(warden, "seq 1000000; echo problem >&2; exit 7"))
    assert (result["exit_code"], result["stderr"]) == (7, "problem\n") and "of 6888896 bytes" in result["notice"]
    assert 50_000 < len(result.text) <= 65536
    assert run(agent, "seq 100", "small")["stdout"] == "1\n2\n3\n4\n5\n"


def test_one_connection_serves_many_calls_and_is_replaced_unnoticed(warden, sshd):
    agent, before = serve(warden, sshd), sshd.logins()
    idents = [agent.start("ssh_exec", preset_name="box", command=f"echo {n}") for n in range(6)]
    assert [agent.result(ident)["stdout"] for ident in idents] == [f"{n}\n" for n in range(6)] and sshd.logins() == before + 1
    sshd.drop_connections()
    idents = [agent.start("ssh_exec", preset_name="box", command="sleep 0.1") for _ in range(40)]
    assert all(agent.result(ident)["exit_code"] == 0 for ident in idents)


def test_jump_goes_through_a_bastion(warden, sshd):
    presets = sshd.preset("inner", jump="box") + sshd.preset(allowed_commands=[]) + sshd.preset("circle", jump="circle")
    agent, before = serve(warden, sshd, presets), sshd.logins()
    assert run(agent, "echo in", "inner")["stdout"] == "in\n" and sshd.logins() == before + 2
    assert "leads back here" in run(agent, "true", "circle").error
    warden.run("preset", "revoke", "box")
    assert "`box`" in run(agent, "true", "inner").error


COMMANDS = [
    {"name": "say", "description": "Prints.", "template": "printf '%s|' {text} n={count} {mood} {file} | cat", "params": {
        "text": {"type": "string", "pattern": ".*"}, "count": {"type": "int", "min": 1, "max": 9},
        "mood": {"type": "enum", "values": ["calm"]}, "file": {"type": "path", "pattern": "/var/log/.+"}}},
    {"name": "reboot", "template": "true", "approval": "deny"},
]
VALUES = {"text": "a", "count": 3, "mood": "calm", "file": "/var/log/x"}


def test_named_commands_quote_their_values(warden, sshd):
    agent = serve(warden, sshd, commands=COMMANDS, expose_as_tools=True)
    for text in ["it's $(id) `id`; \\ \"x\" * ~ {count} é", "", "\\'"]:
        assert agent.call("ssh_run", preset_name="box", command="say", params={**VALUES, "text": text})["stdout"] == f"{text}|n=3|calm|/var/log/x|"
    for name, value in [("text", "-rf"), ("mood", None)]:
        assert f"`{name}`" in agent.call("ssh_run", preset_name="box", command="say", params={**VALUES, name: value}).error
    assert "256" in agent.call("ssh_box_say", **{**VALUES, "text": "x" * 257}).error
    assert agent.call("ssh_box_say", **{**VALUES, "count": "03"})["stdout"] == "a|n=3|calm|/var/log/x|"
    assert "denied" in agent.call("ssh_box_reboot").error
    [tool] = [tool for tool in agent.request("tools/list")["result"]["tools"] if tool["name"] == "ssh_box_say"]
    assert tool["inputSchema"]["properties"]["count"]["type"] == "integer"
    listed = agent.call("list_presets")["presets"][0]["commands"]
    assert [(command["tool"], command["approval"]) for command in listed] == [("ssh_box_say", "auto"), ("ssh_box_reboot", "deny")]

    warden.run("approval", "box", "deny", "--command", "say")
    assert agent.call("ssh_box_say", **VALUES).failed and "denied" in warden.serve().call("ssh_box_say", **VALUES).error
    warden.run("approval", "box", "deny", "--command", "typo", code=1)


@pytest.mark.parametrize("template, problem", [("echo '{a}'", "in quotes"), ("echo {a} {b}", "{b}")])
def test_a_template_that_quoting_cannot_protect_is_disabled(warden, sshd, template, problem):
    warden.set_up(sshd.preset(commands=[{"name": "c", "template": template, "params": {"a": {"type": "string"}}}]))
    assert problem in warden.run("preset", "test", "box", code=1).stdout


def test_the_cli_and_the_prompt_cover_ssh(warden, desktop, sshd):
    warden.set_up("", ssh_key=sshd.key)
    warden.run("preset", "add", "box", "--type", "ssh", "--host", "127.0.0.1", "--port", sshd.port, "--user", Path.home().owner(),
               "--secret", "ssh_key", "--known-hosts", sshd.dir / "known_hosts", "--allowed-commands", "uptime,echo [a-z]{1,5}",
               "--allow-sftp", "--sftp-allowed-paths", "/data")
    assert warden.run("preset", "test", "box", "--command", "echo abc").stdout.startswith("ALLOWED")
    warden.run("preset", "test", "box", "--command", "id", code=1)
    warden.run("preset", "test", "box", "--get", "/data/a", warden.home / "a")
    warden.run("preset", "test", "box", "--put", "/data/a", warden.home / ".ssh/id_rsa", code=1)
    assert json.loads(warden.run("call", "ssh_exec", "preset_name=box", "command=echo abc").stdout)["stdout"] == "abc\n"
    assert f":{sshd.port}\nCommand: echo abc" in desktop.shown[-1].body
    assert "ssh_exec" in warden.serve().http(preset="box").error


def test_a_host_certificate_with_no_principals_is_refused(warden):
    with closing(Sshd(principals=[])) as sshd:
        (warden.home / "known").write_text(f"@cert-authority * {sshd.public('authority')}\n")
        assert "names no host" in run(serve(warden, sshd, known_hosts="~/known"), "true").error
