"""The reference MCP servers through `run`, beside the same servers used directly, with the official clients."""

import asyncio
import json
import shutil
import sys

import mcp
import pytest

from support.clients import OFFICIAL
from support.common import KEY, MARK, PROJECT, TOOLS, table

NODE = shutil.which("node")
PACKAGES = TOOLS / "node/node_modules/@modelcontextprotocol"
EVERYTHING = [NODE, str(PACKAGES / "server-everything/dist/index.js")]


def guard(warden, words, **keys):
    warden.set_up(table("[[server]]", name="it", command=words[0], args=words[1:], env=["WIKI_TOKEN"], approval="auto", **keys), **{"server/it/WIKI_TOKEN": KEY})
    warden.run("server", "confirm", "it")
    return warden.command("run", "it")


@pytest.mark.parametrize("client", OFFICIAL)
def test_everything_answers_as_it_does_directly_but_for_its_key(warden, client):
    calls = [("echo", {"message": "é\n😀"}), ("get-sum", {"a": 1.5, "b": 2}), ("get-tiny-image", {}), ("get-structured-content", {"location": "Chicago"}),
             ("get-annotated-message", {"messageType": "error", "includeImage": True}), ("get-resource-links", {"count": 3}), ("get-sum", {"a": "no"}),
             ("trigger-long-running-operation", {"duration": 0.2, "steps": 2})]
    tools, [*results, environment] = OFFICIAL[client](guard(warden, EVERYTHING), warden.env, [*calls, ("get-env", {})])
    assert (tools, results) == OFFICIAL[client](EVERYTHING, warden.env, calls) and len(tools) > 10
    assert json.loads(environment["content"][0]["text"])["WIKI_TOKEN"] == MARK


@pytest.mark.parametrize("client", OFFICIAL)
def test_the_filesystem_server_answers_as_it_does_directly(warden, home, client):
    (home / "files").mkdir()
    words, file = [NODE, str(PACKAGES / "server-filesystem/dist/index.js"), str(home / "files")], str(home / "files/a.txt")
    calls = [("write_file", {"path": file, "content": "one\ntwo é\n" * 5000}), ("read_text_file", {"path": file}), ("list_directory", {"path": str(home / "files")}),
             ("read_text_file", {"path": "/etc/hostname"})]
    assert OFFICIAL[client](guard(warden, words), warden.env, calls) == OFFICIAL[client](words, warden.env, calls)


def test_a_server_with_no_handshake_answers_as_it_does_directly(warden):
    words, env = [sys.executable, str(PROJECT / "tests/clients/wrapped_server.py")], {**warden.env, "LOG_LEVEL": "debug"}
    calls = [("whoami", {})]
    assert OFFICIAL["python"](guard(warden, words), env, calls) == OFFICIAL["python"](words, {**env, "WIKI_TOKEN": KEY}, calls)
    warden.run("server", "deny", "it", "whoami")
    tools, [refused] = OFFICIAL["python"](warden.command("run", "it"), env, calls)
    assert tools == [] and refused["isError"] and "`denied_tools`" in refused["content"][0]["text"]


@pytest.mark.parametrize("client", OFFICIAL)
def test_a_call_that_asks_runs_after_the_new_list(warden, desktop, client):
    command = guard(warden, [sys.executable, str(PROJECT / "tests/clients/wrapped_server.py")])
    warden.run("server", "approval", "it", "prompt")
    _, [result] = OFFICIAL[client](command, {**warden.env, "LOG_LEVEL": "debug"}, [("whoami", {})])
    assert result["content"][0]["text"].endswith(" debug") and warden.decisions()[-1] == "approved"


def test_all_else_of_everything_passes_and_lock_stops_the_next_call(warden):
    async def sample(context, params):
        return mcp.types.CreateMessageResult(role="assistant", content=mcp.types.TextContent(type="text", text="sampled"), model="none")

    async def elicit(context, params):
        return mcp.types.ElicitResult(action="decline")

    async def drive(command, then=None):
        steps = []

        async def note(progress, total, message):
            steps.append(progress)
        server = mcp.StdioServerParameters(command=command[0], args=command[1:], env=warden.env)
        async with mcp.Client(server, sampling_callback=sample, elicitation_callback=elicit) as client:
            resources, prompts = await client.list_resources(), await client.list_prompts()
            answers = [await client.list_tools(), resources, prompts, await client.list_resource_templates(), await client.read_resource(resources.resources[0].uri),
                       await client.get_prompt(prompts.prompts[0].name), await client.call_tool("trigger-sampling-request", {"prompt": "hello"}),
                       await client.call_tool("trigger-elicitation-request", {}),
                       await client.call_tool("trigger-long-running-operation", {"duration": 0.3, "steps": 3}, progress_callback=note)]
            if then:
                warden.run(then)
                assert "locked" in (await client.call_tool("echo", {"message": "a"})).content[0].text
            return [answer.model_dump() for answer in answers], steps[:2]
    guarded = asyncio.run(drive(guard(warden, EVERYTHING, allow_sampling=True, allow_elicitation=True), "lock"))
    assert guarded == asyncio.run(drive(EVERYTHING)) and "sampled" in str(guarded) and guarded[1] == [1, 2]
