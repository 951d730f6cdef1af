"""An MCP server, written with the official SDK, that needs a key."""

import hashlib
import os

from mcp.server import MCPServer

server = MCPServer("wiki")


@server.tool()
def whoami() -> str:
    return hashlib.sha256(os.environ["WIKI_TOKEN"].encode()).hexdigest() + " " + os.environ["LOG_LEVEL"]


server.run()
