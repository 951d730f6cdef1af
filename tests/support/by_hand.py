"""A vault that is started by hand, with a broker that checks nothing."""

import itertools
import json
import socket
import struct
import subprocess


def frame(message):
    text = (message if isinstance(message, str) else json.dumps(message)).encode()
    return struct.pack(">I", len(text)) + text


def read_frame(connection):
    return json.loads(connection.recv(struct.unpack(">I", connection.recv(4, socket.MSG_WAITALL))[0], socket.MSG_WAITALL))


class FalseBroker:
    def __init__(self, warden, front_end="Tools", only=None):
        (supervisor, its_supervisor), (self.socket, its_session) = socket.socketpair(), socket.socketpair()
        self.vault = subprocess.Popen(warden.command("__vault"), env=warden.env, stdin=its_supervisor, stderr=subprocess.DEVNULL)
        supervisor.sendall(frame({"serves_other_users": False, "detaches_from_terminal": False}))
        socket.send_fds(supervisor, [b"\0"], [its_session.fileno()])
        supervisor.sendall(frame({"client": {"Broker": front_end}, "only": only, "has_own_desk": False, "keys": [], "writable": [], "is_confined": False}))
        for end in (supervisor, its_supervisor, its_session):
            end.close()
        self.ids, self.within = itertools.count(1), None
        self.hello = read_frame(self.socket)

    def send(self, kind, **fields):
        self.last_id = next(self.ids)
        self.socket.sendall(frame({kind: {"id": self.last_id, "client": "false", **fields}}))

    def reply(self):
        while (reply := read_frame(self.socket).get("Reply", {})).get("id") != self.last_id:
            pass
        failure = reply["reply"].get("Err")
        return {"is_error": bool(failure), "code": failure and failure["code"], "result": {"error": failure["reason"]} if failure else reply["reply"]["Ok"]}

    def connect(self, entry):
        self.send("Connect", entry=entry)
        self.within = self.last_id

    def call(self, operation):
        self.send("Call", operation=operation, within=self.within)
        return self.reply()

    def note(self, path, reason="the broker refused this call"):
        summary = {"Http": {"method": "GET", "path": path}}
        self.send("Refused", tool="proxy_http", preset="api", summary=summary, refusal={"cause": "NotAllowed", "reason": reason})

    def http(self, refused_early=False, preset="api", **call):
        call = {"method": "GET", "path": "/ok", "query": [], "headers": [], "files": [], "wanted": {"fields": []}, **call}
        if refused_early:
            self.note(call["path"])
            return self.reply()
        return self.call({"Use": {"preset": preset, "action": {"Http": call}}})
