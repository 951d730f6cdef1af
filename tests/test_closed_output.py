"""A command whose output nobody reads, or that cannot be written, ends as other programs do."""

import os
import signal
import subprocess

import pytest

OUTSIDE = ["scan", "status", "audit", "doctor", "preset list", "server list", "call list_presets", "web --port 0",
           "service install --allow-user root", "completions bash"]
INSIDE = ["call list_presets", "status"]


def run_into(owner, words, stdout):
    return subprocess.run(owner.command(*words), env=owner.env, cwd=owner.project, stdin=subprocess.DEVNULL, stdout=stdout,
                          stderr=subprocess.PIPE, text=True, timeout=60)


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.fixture
def commands(owner):
    owner.write("project/.env", "API_TOKEN=q7Lm2XvB9nKp4Zr8Tc1W\n")
    return [line.split() for line in OUTSIDE + [f"exec --confine -- mcp-warden {line}" for line in INSIDE]]


def test_a_closed_pipe_ends_each_command_quietly(owner, commands, closed_pipe):
    for words in commands:
        done = run_into(owner, words, closed_pipe)
        assert done.returncode in (-signal.SIGPIPE, 128 + signal.SIGPIPE) and "panic" not in done.stderr, done


def test_a_full_disk_under_the_output_is_named(owner, commands):
    with open("/dev/full", "w") as full:
        for words in commands:
            done = run_into(owner, words, full)
            assert done.returncode == 1 and "No space left" in done.stderr and "panic" not in done.stderr, done
