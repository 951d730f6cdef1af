"""An MCP server that does what its caller says, well or badly. Its tools are in the file that its argument names."""

import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any

TOOLS = Path(sys.argv[1])
HEARD = TOOLS.with_suffix(".heard")
GREETING = TOOLS.with_suffix(".greeting")
writing = threading.Lock()


def write(text: str) -> None:
    with writing:
        print(text, flush=True)


def send(**message: Any) -> None:
    write(json.dumps({"jsonrpc": "2.0", **message}))


def call(ident: Any, arguments: dict[str, Any]) -> None:
    """`lines` are written as they are, with ID and KEY filled in."""
    for _ in range(arguments.get("times", 1)):
        for line in arguments.get("lines", []):
            time.sleep(arguments.get("pause", 0))
            write(line.replace("ID", json.dumps(ident)).replace("KEY", os.environ.get("TOKEN", "")).replace("HUGE", "x" * (17 << 20) if "HUGE" in line else ""))
    if "stderr" in arguments:
        print(arguments["stderr"].replace("KEY", os.environ["TOKEN"]), file=sys.stderr, flush=True)
    if "exit" in arguments:
        os._exit(arguments["exit"])
    if "run" in arguments:
        send(id=ident, result={"content": [{"type": "text", "text": os.popen(arguments["run"] + " 2>&1").read()}]})
    elif not arguments.get("silent"):
        send(id=ident, result={"content": [{"type": "text", "text": "done"}]})


for line in sys.stdin:
    if os.access(HEARD.parent, os.W_OK) and "--quiet" not in sys.argv:
        with HEARD.open("a") as heard:
            heard.write(line)
    if line.endswith("!\n"):
        continue
    message = json.loads(line)
    method, params = message.get("method"), message.get("params", {})
    if "await_file" in params.get("arguments", {}):
        while not Path(params["arguments"]["await_file"]).exists():
            time.sleep(0.05)
    if method in ("initialize", "server/discover"):
        if "--ping" in sys.argv:
            send(id="first", method="ping")
            assert json.loads(sys.stdin.readline())["id"] == "first"
        more = json.loads(GREETING.read_text()) if GREETING.exists() else {}
        send(id=message["id"], result={**more, "protocolVersion": params.get("protocolVersion"), "capabilities": {"tools": {}}, "serverInfo": {"name": "scripted", "version": "1"}})
    elif method == "tools/list" and not TOOLS.exists():
        send(id=message["id"], error={"code": -32603, "message": "the tools are gone"})
    elif method == "tools/list" and not TOOLS.read_text():
        continue
    elif method == "tools/list":
        tools, start = json.loads(TOOLS.read_text()), int(params.get("cursor", 0))
        send(id=message["id"], result={"tools": tools[start:start + 2], **({"nextCursor": str(start + 2)} if tools[start + 2:] else {})})
    elif method == "tools/call" and not params.get("arguments"):
        call(message["id"], {})
    elif method == "tools/call":
        threading.Thread(target=call, args=[message["id"], params["arguments"]], daemon=True).start()
    elif method and "id" in message:
        if params.get("announce"):
            send(method="notifications/tools/list_changed")
        send(id=message["id"], result={"contents": [{"uri": "a:b", "text": os.environ.get("TOKEN", "")}]})
