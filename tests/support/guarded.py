"""A scripted MCP server behind `run`."""

import codecs
import json
import shutil

from .common import KEY, PROJECT, table
from .warden import Session

NAMES = ["read_page", "search", "write_page", "delete_page", "read_secret"]
# As a server's command, it shows what it was started with.
SHOW_START = str(PROJECT / "tests/clients/show_start")


def started_with(warden, name, *arguments, **options):
    """The variables that a server of SHOW_START gets. PWD is its directory."""
    lines = codecs.decode(warden.run("run", name, *arguments, **options).stderr, "rot13").splitlines()
    return dict(line.removeprefix("> ").split("=", 1) for line in lines if line.startswith("> ") and "=" in line)


def tool(name, description="Does it"):
    return {"name": name, "description": description, "inputSchema": {"type": "object", "properties": {"z": {"type": "string"}, "a": {"type": "integer"}}}}


class Client(Session):
    def tools(self):
        return [tool["name"] for tool in self.request("tools/list")["result"]["tools"]]

    def said(self, ident):
        result = self.answer(ident)["result"]
        return ("failed: " if result.get("isError") else "") + result["content"][0]["text"]

    def use(self, name="search", /, **arguments):
        return self.said(self.start(name, **arguments))

    def heard(self, method):
        return [message for message in self.notifications if message["method"] == method]


class Scripted:
    def __init__(self, warden, more_config="", args=(), wrapper=(), **keys):
        self.warden, self.dir = warden, warden.home / "scripted"
        self.dir.mkdir()
        self.file = self.dir / "tools.json"
        self.offer(*map(tool, NAMES))
        script = shutil.copy(PROJECT / "tests/clients/scripted_server.py", self.dir)
        keys = {"command": "/usr/bin/python3", "args": [*wrapper, script, self.file, *args], "env": ["TOKEN"], "approval": "auto", **keys}
        warden.set_up(table("[[server]]", name="wiki", **keys) + more_config, **{"server/wiki/TOKEN": KEY, "key": "the-presets-own-key-93427"})
        warden.run("server", "confirm", "wiki")

    def offer(self, *tools):
        self.file.write_text(json.dumps(tools))

    def greet_with(self, **members):
        self.file.with_suffix(".greeting").write_text(json.dumps(members))

    def connect(self, **options):
        self.warden.sessions.append(Client(self.warden.command("run", "wiki"), self.warden.env, self.warden.log, **options))
        return self.warden.sessions[-1]

    def heard(self, method=None):
        messages = [json.loads(line) for line in self.file.with_suffix(".heard").read_text().splitlines()]
        return [message for message in messages if message.get("method") == method]

    def states(self):
        rows = json.loads(self.warden.run("server", "tools", "wiki", "--format", "json").stdout)
        return {row["name"]: (row["approval"], row["state"]) for row in rows}
