"""Paths, waiting and TOML, for every test."""

import json
import os
import socket
import time
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
# Another build can be tried in its place: a release's, to see that a new test fails there.
BINARY = Path(os.environ.get("MCP_WARDEN_TEST_BINARY", PROJECT / "target/debug/mcp-warden"))
TOOLS = PROJECT / "target/test-tools"
KEY = "tok_T3st/9Zq+7xW=k2LmN5pR8"
MARK = "[redacted by mcp-warden]"


def eventually(probe, seconds=20):
    """The first true value of `probe()`. The limit only ends a test that would otherwise hang."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def children(pid):
    try:
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    except OSError:
        return []


def peak_memory_mib(pids):
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    def kib(status, field):
        return int(status.split(f"{field}:")[1].split()[0])
    # The binary's own pages are shared, and far larger in a debug build.
    return sum(kib(status, "VmHWM") - kib(status, "RssFile") for status in statuses) / 1024


def toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml_value(v)}" for k, v in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(toml_value(item) for item in value) + "]"
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)


def table(header, /, **keys):
    """A TOML table. Keys that are None are left out."""
    return f"{header}\n" + "".join(f"{k} = {toml_value(v)}\n" for k, v in keys.items() if v is not None) + "\n"


def http_preset(url, name="api", **keys):
    defaults = dict(type="http", description="A test API", base_url=url, auth={"type": "bearer", "secret": "key"},
                    allowed_methods=["GET", "POST"], allowed_paths=["/ok.*"], approval="auto")
    return table("[[preset]]", name=name, **{**defaults, **keys})
