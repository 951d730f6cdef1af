"""A network that the test makes itself: "this machine", and one more that has every other address. Neither has a way out."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from .common import PROJECT

OWN, GATEWAY, OWN_V6, NEIGHBOUR_V6 = "203.0.113.1", "203.0.113.2", "2001:db8:1::1", "2001:db8:1::2"
PUBLIC, PUBLIC_V6, PRIVATE, PRIVATE_V6 = "198.51.100.10", "2001:db8:2::10", "10.1.2.3", "fd12::3"
OTHER_PRIVATE, CGNAT, LINK_LOCAL = "192.168.4.5", "100.64.0.9", "169.254.7.7"
# PRIVATE, by way of NAT64 and of 6to4.
NAT64, SIX_TO_FOUR = "64:ff9b::a01:203", "2002:a01:203::1"
ELSEWHERE = [PUBLIC, PUBLIC_V6, PRIVATE, PRIVATE_V6, OTHER_PRIVATE, CGNAT, LINK_LOCAL, NAT64, SIX_TO_FOUR]
NAMES = {
    "public.example": [[PUBLIC]], "other.example": [[PUBLIC]], "six.example": [[PUBLIC_V6]], "*.cdn.example": [[PUBLIC]],
    "intranet.example": [[PRIVATE]], "inner.cdn.example": [[PRIVATE]], "loop.example": [["127.0.0.1"]], "link.example": [[LINK_LOCAL]],
    "mixed.example": [["127.0.0.1", PRIVATE, PUBLIC]],
    "rebinding.example": [[PUBLIC], ["127.0.0.1"], [PUBLIC]],
    "moving.example": [[PRIVATE]],
}
SETTINGS = {"resolv.conf": f"nameserver {GATEWAY}\nsearch .\n", "hosts": "127.0.0.1 localhost\n::1 localhost\n", "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n"}
WITH_SETTINGS = """for file in "$0"/etc/*; do mount --bind "$file" "/etc/${file##*/}"; done
[ ! -d /run/nscd ] || mount -t tmpfs none /run/nscd; exec "$@"
"""


class Network:
    def __init__(self):
        self.directory, self.servers = tempfile.TemporaryDirectory(prefix="warden-net-"), []
        self.dir, self.is_root = Path(self.directory.name), os.geteuid() == 0
        (self.dir / "etc").mkdir()
        for name, text in SETTINGS.items():
            (self.dir / "etc" / name).write_text(text)
        self.machine = self._serve(["unshare", "--net", *([] if self.is_root else ["--user", "--map-root-user"])])
        world = self._serve([*self.machine, "unshare", "--net"], json.dumps(NAMES))
        self._configure(self.machine, f"link add near type veth peer name far netns {self.servers[1].pid}", f"address add {OWN}/24 dev near",
                        f"address add {OWN_V6}/64 dev near nodad", "link set near up")
        self._configure(world, f"address add {GATEWAY}/24 dev far", f"address add {NEIGHBOUR_V6}/64 dev far nodad", "link set far up",
                        *(f"address add {address} dev lo" for address in ELSEWHERE))
        self._configure(self.machine, f"route add default via {GATEWAY}", f"route add ::/0 via {NEIGHBOUR_V6}")

    def _serve(self, in_new_network, *names):
        """Gives the command that enters the server's network."""
        command = [*in_new_network, "python3", PROJECT / "tests/clients/recording_hosts.py", self.dir / "log", *names]
        self.servers.append(server := subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert server.stdout.readline() == b"ready\n"
        return ["/usr/bin/nsenter", f"--target={server.pid}", "--net", *([] if self.is_root else ["--user", "--preserve-credentials"])]

    def _configure(self, enter, *lines):
        subprocess.run([*enter, "/sbin/ip", "-batch", "-"], input="\n".join(["link set lo up", *lines, ""]), text=True, check=True)

    def take_in(self, user):
        """From now on, all of this user's commands run on the network's "this machine"."""
        as_before = user.prefix
        if not self.is_root:
            as_before = ["/usr/bin/unshare", f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}"]
            user.own_everything = lambda: None
        user.prefix = [*self.machine, "/usr/bin/unshare", "--mount", "sh", "-ec", WITH_SETTINGS, str(self.dir), *as_before]
        user.network = self
        self.forget()
        return user

    def name_here(self, name, address):
        """Adds a line to /etc/hosts, which comes before the resolver."""
        with (self.dir / "etc/hosts").open("a") as hosts:
            hosts.write(f"{address} {name}\n")

    def seen(self, kind):
        """Each "connection", "lookup" or "proxied" request that the servers have had."""
        lines = (line.partition(" ") for line in (self.dir / "log").read_text().splitlines())
        return [what for its_kind, _, what in lines if its_kind == kind]

    def forget(self):
        (self.dir / "log").write_text("")

    def close(self):
        for server in self.servers:
            server.kill()
            server.wait()
        self.directory.cleanup()
