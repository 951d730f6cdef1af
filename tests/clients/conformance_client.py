"""The client that MCP's conformance suite starts: a user who follows the manual, and the official client behind `run`.

The suite gives the server's URL as the argument, and the scenario in variables.
"""

import asyncio
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import mcp
from mcp.types import ElicitResult

from support.common import table
from support.remote_server import SignIn, visit
from support.warden import Warden

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
# The document that the suite pretends a client has published. Nobody fetches it.
CLIENT_DOCUMENT = "https://conformance-test.local/client-metadata.json"


def configure(warden: Warden, url: str, auth: dict[str, Any] | None) -> None:
    warden.config.write_text(table("[[server]]", name="notes", url=url, auth=auth, approval="auto", allow_elicitation=True))
    warden.run("server", "confirm", "notes")


def sign_in(warden: Warden, url: str, auth: dict[str, Any]) -> None:
    configure(warden, url, auth)
    login = SignIn(warden)
    visit(login.agree())
    login.end()


async def accept_defaults(_context: Any, params: Any) -> ElicitResult:
    fields = params.requested_schema["properties"]
    return ElicitResult(action="accept", content={name: field["default"] for name, field in fields.items()})


async def call_each_tool(warden: Warden) -> str:
    """Gives the text of the errors."""
    command, *arguments = warden.command("run", "notes")
    server = mcp.StdioServerParameters(command=command, args=arguments, env=warden.env)
    async with mcp.Client(server, mode="legacy", elicitation_callback=accept_defaults) as client:
        results = [await client.call_tool(tool.name, {"a": 2, "b": 3}) for tool in (await client.list_tools()).tools]
    return "".join(result.content[0].text for result in results if result.is_error)


def main(warden: Warden, url: str) -> None:
    warden.run("init")
    auth: dict[str, Any] = {"type": "oauth"}
    if SCENARIO == "auth/basic-cimd":
        auth["client_id"] = CLIENT_DOCUMENT
    if "client_secret" in CONTEXT:
        warden.run("secret", "add", "app", input=CONTEXT["client_secret"])
        auth |= {"client_id": CONTEXT["client_id"], "client_secret": "app"}
    if SCENARIO.startswith("auth/"):
        sign_in(warden, url, auth)
    else:
        configure(warden, url, None)
    errors = asyncio.run(call_each_tool(warden))
    if wider := re.search(r'wider scope.*?scope="(.*?)"', errors):
        sign_in(warden, url, {**auth, "scopes": wider[1].split()})
        errors = asyncio.run(call_each_tool(warden))
    assert not errors, errors


with tempfile.TemporaryDirectory(prefix="warden-test-") as home:
    main(Warden(Path(home)), sys.argv[1])
