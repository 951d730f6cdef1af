"""A private session bus with a real gnome-keyring, a scripted notification service, and a real X display."""

import os
import re
import subprocess
import threading
from types import SimpleNamespace

import jeepney
from jeepney.io.blocking import open_dbus_connection

from .common import eventually

SERVICE = "org.freedesktop.Notifications"
OBJECT = jeepney.DBusAddress("/org/freedesktop/Notifications", interface=SERVICE)
SILENT = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def stop(process):
    process.terminate()
    process.wait()


class Bus:
    def __init__(self, home):
        self.home, self.keyring, runtime = home, None, home / "runtime"
        runtime.mkdir(mode=0o700)
        self.address = f"unix:path={runtime}/bus"
        self.env = {"DBUS_SESSION_BUS_ADDRESS": self.address, "XDG_RUNTIME_DIR": str(runtime)}
        # The standard session config would start the machine's own services on demand.
        rules = "".join(f'<allow {rule}="*"/>' for rule in ("own", "send_destination", "receive_sender"))
        (runtime / "config").write_text(
            f'<busconfig><listen>{self.address}</listen><policy context="default">{rules}</policy></busconfig>')
        self.daemon = subprocess.Popen(["dbus-daemon", "--print-address", "--config-file", runtime / "config"],
                                       stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.daemon.stdout.readline()
        self.connection = open_dbus_connection(self.address)

    def has(self, name):
        return self.connection.send_and_get_reply(jeepney.message_bus.NameHasOwner(name)).body[0]

    def start(self, *command, name, env=None, input=b""):
        process = subprocess.Popen(command, stdin=subprocess.PIPE, **SILENT,
                                   env={"HOME": str(self.home), "PATH": "/usr/bin:/bin", **self.env, **(env or {})})
        process.stdin.write(input)
        process.stdin.close()
        eventually(lambda: self.has(name))
        return process

    def start_keyring(self, unlocked=True):
        command = ["gnome-keyring-daemon", "--foreground", "--components=secrets", *(["--unlock"] if unlocked else [])]
        self.keyring = self.start(*command, name="org.freedesktop.secrets", input=b"a login password")

    def stop_keyring(self):
        stop(self.keyring)
        eventually(lambda: not self.has("org.freedesktop.secrets"))

    def close(self):
        for process in filter(None, [self.keyring, self.daemon]):
            stop(process)


class Notifications:
    """Presses the button labelled `presses` on each prompt, or leaves it open if that is None.

    It reads a long prompt through first, unless `reads` is off. `shown` has each prompt whole, and `screens` has
    every single notification.
    """

    def __init__(self, bus):
        self.bus, self.presses, self.shown = bus, "Approve", []
        self.name, self.reads, self.screens, self.pages_read = "scripted", True, [], {}
        self.capabilities = ["actions", "body", "body-markup"]
        self.connection, self.sending = open_dbus_connection(bus.address), threading.Lock()
        self.connection.send_and_get_reply(jeepney.message_bus.RequestName(SERVICE))
        threading.Thread(target=self._listen, daemon=True).start()

    def next_open(self, count=1):
        """Waits until `count` prompts are open, and gives the newest."""
        return eventually(lambda: len(self.open) >= count and self.open[-1])

    @property
    def open(self):
        return [prompt for prompt in self.shown if not prompt.closed]

    def press(self, prompt, label):
        prompt.closed = True
        self.emit("ActionInvoked", "us", prompt.id, prompt.buttons[label])

    def emit(self, signal, signature, *values):
        self._send(jeepney.new_signal(OBJECT, signal, signature, values))

    def forge_press(self, prompt):
        """Another program on the bus claims a press, to everyone and to the asker in particular."""
        for destination in (None, prompt.asker):
            signal = jeepney.new_signal(OBJECT, "ActionInvoked", "us", (prompt.id, prompt.buttons["Approve"]))
            if destination:
                signal.header.fields[jeepney.HeaderFields.destination] = destination
            self.bus.connection.send(signal)

    def _send(self, message):
        with self.sending:
            self.connection.send(message)

    def _listen(self):
        try:
            while True:
                message = self.connection.receive()
                if message.header.message_type == jeepney.MessageType.method_call:
                    self._handle(message, message.header.fields[jeepney.HeaderFields.member])
        except (OSError, ValueError):
            pass

    def _handle(self, message, method):
        if method == "GetCapabilities":
            self._send(jeepney.new_method_return(message, "as", (self.capabilities,)))
        elif method == "GetServerInformation":
            self._send(jeepney.new_method_return(message, "ssss", (self.name, "tests", "1", "1.2")))
        elif method == "CloseNotification":
            self.screens[message.body[0] - 1].closed = True
            self._send(jeepney.new_method_return(message))
        elif method == "Notify":
            title, body, actions = message.body[3:6]
            screen = SimpleNamespace(id=len(self.screens) + 1, title=title, body=body, closed=False,
                                     buttons=dict(zip(actions[1::2], actions[::2])),
                                     asker=message.header.fields[jeepney.HeaderFields.sender])
            presses = self.presses
            self.screens.append(screen)
            reading = next((label for label in screen.buttons if label.startswith("Read ")), None) if self.reads else None
            if reading == "Read on to approve":
                self.pages_read[screen.asker] = self.pages_read.get(screen.asker, "") + body
            elif not reading:
                screen.title = re.sub(r"^\(\d+/\d+\) ", "", title)
                screen.last_page, screen.body = body, self.pages_read.pop(screen.asker, "") + body
                self.shown.append(screen)
            self._send(jeepney.new_method_return(message, "u", (screen.id,)))
            if reading or presses:
                self.press(screen, reading or presses)

    def leave(self):
        self.connection.sock.shutdown(2)
        eventually(lambda: not self.bus.has(SERVICE))


class Display:
    def __init__(self):
        reading, writing = os.pipe()
        self.server = subprocess.Popen(["Xvfb", "-displayfd", str(writing), "-screen", "0", "900x600x24", "-noreset"],
                                       pass_fds=[writing], **SILENT)
        os.close(writing)
        with open(reading) as number:
            self.env = {"DISPLAY": f":{number.readline().strip()}"}

    def xdotool(self, *arguments):
        return subprocess.run(["xdotool", *map(str, arguments)], env=self.env, capture_output=True, text=True).stdout

    def window(self, title):
        return self.xdotool("search", "--onlyvisible", "--name", title).strip()

    def close(self):
        stop(self.server)
