"""The official MCP clients, each in its default mode. Each gives the tools' names and the calls' results."""

import asyncio
import json
import shutil
import subprocess

import mcp

from .common import PROJECT, TOOLS


def python(command, env, calls):
    async def drive():
        async with mcp.Client(mcp.StdioServerParameters(command=command[0], args=command[1:], env=env)) as client:
            tools = [tool.name for tool in (await client.list_tools()).tools]
            results = [await client.call_tool(name, arguments) for name, arguments in calls]
            return tools, [result.model_dump(by_alias=True) for result in results]
    return asyncio.run(drive())


def typescript(package):
    def drive(command, env, calls):
        script = (PROJECT / "tests/clients/drive.mjs").read_text()
        node = [shutil.which("node"), "--input-type=module", "--eval", script, "drive", package]
        done = subprocess.run([*node, json.dumps(command), json.dumps(calls)], cwd=TOOLS / "node", env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        printed = json.loads(done.stdout)
        return printed["tools"], printed["results"]
    return drive


OFFICIAL = {"python": python, "typescript-sdk": typescript("sdk"), "typescript-client": typescript("client")}
