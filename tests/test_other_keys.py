"""A reply loses the keys inside a secret, and the keys of other presets."""

import json
import random

import pytest

from support.common import KEY, MARK, http_preset
from support.guarded import Scripted
from support.programs import Run, program_preset
from test_ssh import run, serve

OTHER = "sk_live_0aB1cD2eF3gH4iJ5kL6mN7oP8qR9sTuV"
PASSWORD = "Zq7xW2LmN5pR8"


@pytest.mark.parametrize("secret", [f"postgres://app:{PASSWORD}@db.example.com/shop", json.dumps({"Authorization": PASSWORD, "Version": "2030"})], ids=["url", "json"])
def test_a_key_inside_a_servers_secret_is_redacted(warden, secret):
    server = Scripted(warden)
    warden.run("secret", "add", "server/wiki/TOKEN", "--yes", input=secret)
    client = server.connect()
    client.tools()
    assert client.use(run=f"echo app {PASSWORD} 2030") == f"app {MARK} 2030\n"


@pytest.mark.parametrize("store", ["file", "keychain"])
def test_another_presets_key_is_redacted_for_tools_and_programs(request, warden, upstream, store):
    if store == "keychain":
        request.getfixturevalue("desktop")
    presets = program_preset(upstream) + http_preset(upstream.url, "other", auth={"type": "bearer", "secret": "other"})
    warden.set_up(presets, key=KEY, other=OTHER, unused=f"mysql://app:{PASSWORD}@db/shop", short="postgres")
    program, agent = Run(warden), warden.serve()
    upstream.answer({"env": [OTHER, PASSWORD, "postgres"]})
    assert agent.http()["body"] == json.loads(program.request(f"{upstream.url}/ok").body) == {"env": [MARK, MARK, "postgres"]}
    warden.run("secret", "add", "later", input="ghp_9zY8xW7vU6tS5rQ4pO3n")
    upstream.answer(b"ghp_9zY8xW7vU6tS5rQ4pO3n")
    assert agent.http()["body"] == MARK


def test_another_presets_key_is_redacted_from_a_local_server(warden):
    server = Scripted(warden)
    warden.run("secret", "add", "other", input=OTHER)
    client = server.connect()
    client.tools()
    assert client.use(run=f"echo {OTHER}", stderr=OTHER) == f"{MARK}\n"
    client.close()
    assert OTHER not in warden.log.read_text()


def test_another_presets_key_is_redacted_from_a_command_and_from_a_file_that_sftp_fetches(warden, sshd):
    remote, block = warden.home / "remote", random.Random(23).randbytes(300_000)
    remote.mkdir()
    (remote / "env").write_text(f"STRIPE_KEY={OTHER}\n")
    (remote / "archive").write_bytes(block + f" {OTHER} ".encode() + block)
    agent = serve(warden, sshd, allow_sftp=True, sftp_allowed_paths=[str(remote)])
    warden.run("secret", "add", "other", input=OTHER)
    assert run(agent, f"cat {remote}/env")["stdout"] == f"STRIPE_KEY={MARK}\n"
    result = agent.call("sftp_transfer", preset_name="box", direction="get", remote=f"{remote}/archive", local=f"{warden.home}/copy")
    assert (warden.home / "copy").read_bytes() == block + f" {MARK.ljust(len(OTHER), '*')} ".encode() + block and "redacted" in result["notice"]
