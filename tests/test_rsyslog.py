"""The manual's recipe for collecting logs, as it is written there, with real rsyslog at both ends."""

import json
import re
import signal
import subprocess

import pytest

from support.common import PROJECT, eventually, free_port, http_preset

COLLECTOR = """global(workDirectory="{dir}" maxMessageSize="256k")
module(load="imrelp")
template(name="bare" type="string" string="%msg%\\n")
input(type="imrelp" address="127.0.0.1" port="{port}" ruleset="keep")
ruleset(name="keep") {{ action(type="omfile" file="{dir}/collected" template="bare") }}
"""


class Daemon:
    def __init__(self, command, env=None):
        self.command, self.env = list(map(str, command)), env
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, env=self.env)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.wait(60)


def whole(lines):
    return [line for line in lines if not line.endswith("(cut short)")]


def rsyslog(directory, config):
    (directory / "rsyslog.conf").write_text(config)
    return Daemon(["/usr/sbin/rsyslogd", "-n", "-f", directory / "rsyslog.conf", "-i", directory / "pid"])


@pytest.fixture
def shipping(warden, upstream, home):
    warden.set_up(http_preset(upstream.url, audit_detail="full"))
    script, config = re.findall(r"```\w+\n(.*?)```", (PROJECT / "docs/audit.md").read_text().split("## Collecting logs")[1], re.S)[:2]
    port = free_port()
    for name in ["logs", "spool", "collector"]:
        (home / name).mkdir()
    for written, here in [("/var/log/mcp-warden", home / "logs"), ("/var/spool/rsyslog", home / "spool"), ("logs.example.com", "127.0.0.1"), ('"2514"', f'"{port}"')]:
        script, config = script.replace(written, str(here)), config.replace(written, str(here))
    daemons = {"script": Daemon(["sh", "-c", script], {**warden.env, "PATH": f"{warden.binary.parent}:/usr/bin:/bin"}),
               "collector": rsyslog(home / "collector", COLLECTOR.format(dir=home / "collector", port=port)), "shipper": rsyslog(home / "spool", config)}
    yield daemons
    for daemon in daemons.values():
        daemon.stop(signal.SIGKILL)


def test_no_row_is_lost_across_a_restart_of_any_part(warden, shipping, home):
    agent, collected = warden.serve(), home / "collector/collected"

    def work():
        for ident in [agent.start_http(method="POST", body={"text": 'é"\n' * (number * 200)}) for number in range(20)]:
            assert agent.result(ident)["status"] == 200

    def has_arrived():
        lines = collected.read_text().split("\n")[:-1] if collected.exists() else []
        return {row["id"]: row for row in map(json.loads, whole(lines))} == {row["id"]: row for row in warden.audit("--all", "--last", 10**5)}

    for name, how in [("script", signal.SIGKILL), ("shipper", signal.SIGTERM), ("collector", signal.SIGTERM)]:
        work(), shipping[name].stop(how), work(), shipping[name].start()
        work(), eventually(has_arrived, 90)

    for name in ["collector", "shipper", "script"]:
        shipping[name].stop(), work()
    [state] = (home / "spool").glob("imfile-state:*")
    state.unlink()
    for name in ["script", "shipper", "collector"]:
        shipping[name].start()
    work(), eventually(has_arrived, 90)

    shipping["script"].stop(), work()
    with (home / "logs/audit.jsonl").open("a") as file:
        file.write(warden.run("audit", "--last", 1, "--format", "jsonl").stdout[:100])
    shipping["script"].start(), eventually(has_arrived, 90)

    shipping["script"].stop(), work()
    (home / "logs/audit.jsonl").rename(home / "logs/audit.jsonl.1"), shipping["script"].start()
    eventually(has_arrived, 90)
    exported = [json.loads(line)["id"] for file in (home / "logs").iterdir() for line in whole(file.read_text().splitlines())]
    assert len(exported) == len(set(exported))
