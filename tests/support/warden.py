"""The binary in a home of its own, and an MCP session with it at the level of lines."""

import json
import subprocess
import threading
from pathlib import Path

import pexpect

from .common import BINARY, KEY, children, eventually, is_running, peak_memory_mib


class Result:
    def __init__(self, message):
        self.message, result = message, message["result"]
        self.failed, self.data = result["isError"], result["structuredContent"]
        self.text = result["content"][0]["text"]
        assert json.loads(self.text) == self.data

    @property
    def error(self):
        assert self.failed, self.text
        return self.data["error"]

    def __getitem__(self, key):
        assert not self.failed, self.text
        return self.data[key]


class Session:
    def __init__(self, command, env, log, handshake=True, client="tester", **popen):
        self.process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        stderr=log.open("ab"), start_new_session=True, **popen)
        self.notifications, self.answers, self.strays, self.last_id, self.ended = [], {}, [], 0, False
        self.changed = threading.Condition()
        threading.Thread(target=self._listen, daemon=True).start()
        if handshake:
            self.initialize(client=client)

    def _listen(self):
        for line in self.process.stdout:
            message = json.loads(line)
            with self.changed:
                if isinstance(message, list) or ("method" not in message and message.get("id") is None):
                    self.strays.append(message)
                elif "method" in message:
                    self.notifications.append(message)
                else:
                    self.answers[message["id"]] = message
                self.changed.notify_all()
        with self.changed:
            self.ended = True
            self.changed.notify_all()

    def initialize(self, version="2025-11-25", client="tester"):
        hello = {"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": client, "version": "1.2"}}
        result = self.request("initialize", hello)["result"]
        self.notify("notifications/initialized")
        return result

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def notify(self, method, **params):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).encode())

    def send(self, method, params=None):
        self.last_id += 1
        message = {"jsonrpc": "2.0", "id": self.last_id, "method": method}
        self.write(json.dumps(message if params is None else {**message, "params": params}).encode())
        return self.last_id

    def answer(self, ident):
        with self.changed:
            self.changed.wait_for(lambda: ident in self.answers or self.ended, 90)
            return self.answers.pop(ident)

    def request(self, method, params=None):
        return self.answer(self.send(method, params))

    def start(self, tool, /, **arguments):
        return self.send("tools/call", {"name": tool, "arguments": arguments, "_meta": {"progressToken": self.last_id + 1}})

    def result(self, ident):
        return Result(self.answer(ident))

    def call(self, tool, /, **arguments):
        return self.result(self.start(tool, **arguments))

    def start_http(self, path="/ok", method="GET", preset="api", **arguments):
        return self.start("proxy_http", preset_name=preset, method=method, path=path, **arguments)

    def http(self, *arguments, **named):
        return self.result(self.start_http(*arguments, **named))

    def processes(self):
        """The pids of the broker, the vault and the desk."""
        def child(pid):
            return eventually(lambda: children(pid))[0]
        vault = child(self.process.pid)
        return {"broker": self.process.pid, "vault": vault, "desk": child(vault)}

    def peak_memory_mib(self):
        return peak_memory_mib(self.processes().values())

    def close(self):
        vaults = children(self.process.pid) if self.process.poll() is None else []
        try:
            self.process.stdin.close()
            code = self.process.wait(15)
        except (OSError, subprocess.TimeoutExpired):
            self.process.kill()
            return self.process.wait()
        # A vault outlives its broker while it moves the log's last pages from the -wal file into the main one.
        eventually(lambda: not any(map(is_running, vaults)))
        return code

    def kill(self, role):
        pids = self.processes()
        subprocess.run(["kill", "-KILL", str(pids[role])], check=True)
        eventually(lambda: not any(is_running(pid) for pid in pids.values()))


class Warden:
    def __init__(self, home):
        self.home, self.sessions, self.prefix, self.binary = home, [], [], BINARY
        self.dir = home / ".config/mcp-warden"
        self.config, self.state, self.log = self.dir / "config.toml", self.dir / "state", home / "stderr.log"
        # With no address, the binary would look for the bus of whoever runs the tests.
        self.env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "DBUS_SESSION_BUS_ADDRESS": f"unix:path={home}/no/bus"}

    def command(self, *arguments):
        return [*self.prefix, str(self.binary), *map(str, arguments)]

    def run(self, *arguments, input="", code=0, env=None, cwd=None):
        done = subprocess.run(self.command(*arguments), input=input.encode() if isinstance(input, str) else input,
                              env={**self.env, **(env or {})}, cwd=cwd or self.home, capture_output=True,
                              start_new_session=True, timeout=90)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert code is None or done.returncode == code, f"{arguments}: {done.returncode}\n{done.stdout}{done.stderr}"
        return done

    def spawn(self, *arguments, **popen):
        streams = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        return subprocess.Popen(self.command(*arguments), env=self.env, cwd=self.home, text=True, start_new_session=True,
                                **{**streams, **popen})

    def on_terminal(self, *arguments, dialogue=(), code=0, env=None):
        """Runs on a pseudo-terminal, typing each reply once its question shows. Gives all that the terminal showed."""
        program, *rest = self.command(*arguments)
        child, shown = pexpect.spawn(program, rest, env={**self.env, **(env or {})}, cwd=self.home, encoding="utf-8"), ""
        for question, reply in dialogue:
            child.expect_exact(question)
            shown += child.before + child.after
            child.sendline(reply)
        shown += child.read()
        child.close()
        assert child.exitstatus == code, shown
        return shown

    def set_up(self, config, **secrets):
        self.run("init")
        for name, value in (secrets or {"key": KEY}).items():
            self.run("secret", "add", name, input=value + "\n")
        self.config.write_text(config)
        self.run("preset", "confirm")
        return self

    def serve(self, *arguments, env=None, **options):
        self.sessions.append(Session(self.command("mcp", *arguments), {**self.env, **(env or {})}, self.log, **options))
        return self.sessions[-1]

    def audit(self, *arguments):
        return json.loads(self.run("audit", "--format", "json", *arguments).stdout)

    def calls(self):
        """The audit rows of tool calls, oldest first."""
        return [row for row in reversed(self.audit("--last", 100_000)) if row["session"]]

    def decisions(self):
        return [row["decision"] for row in self.calls()]

    def status(self):
        return json.loads(self.run("status", "--format", "json").stdout)

    def files_holding(self, text):
        return [path for path in self.home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]

    def close(self):
        for session in self.sessions:
            session.close()


class PrivateKeyring:
    """A user namespace, which has a kernel keyring of its own. Commands join it through `prefix`."""

    def __init__(self):
        self.holder = subprocess.Popen(["unshare", "--user", "--map-root-user", "sleep", "600"])
        eventually(lambda: Path(f"/proc/{self.holder.pid}/comm").read_text() == "sleep\n")
        self.prefix = ["/usr/bin/nsenter", "--user", "--preserve-credentials", f"--target={self.holder.pid}"]

    def close(self):
        self.holder.kill()
        self.holder.wait()
