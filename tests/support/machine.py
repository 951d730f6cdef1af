"""A machine of the owner's own, with a network, an `/etc` and a name server that nothing else uses."""

import shutil
import socket
import struct
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import Path

from .upstream import Upstream

# Every address is served there, and nothing leads out. No interface has these, so they stand for other machines.
PUBLIC, PUBLIC_IPV6, PRIVATE, NAME_SERVER = "203.0.113.7", "2001:db8::7", "10.9.8.7", "203.0.113.53"
OWN, OWN_IPV6 = "203.0.113.1", "2001:db8:1::1"
A, AAAA = 1, 28
SET_UP = f"""
ip link set lo up; ip address add {OWN}/32 dev lo; ip address add {OWN_IPV6}/64 dev lo noprefixroute
for range in 0.0.0.0/0 ::/0; do ip route add local $range dev lo; done
cp -R /etc "$1" 2>/dev/null || true; chmod -R u+w "$1/etc"; mount --bind "$1/etc" /etc
exec python3 -c "$2"
"""
MAKE_SOCKETS = """
import socket
test = socket.socket(fileno=0)
while request := test.recv(99):
    kind, address, port = request.decode().split()
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, int(kind)) as made:
        made.setsockopt(socket.SOL_IP, 15, 1)  # IP_FREEBIND
        made.bind((address, int(port)))
        socket.send_fds(test, [b"."], [made.fileno()])
"""


class Machine:
    """From its start on, all of `owner`'s commands run there.

    `names` are what its name server knows: for each its addresses with spaces between them, or None for a server's
    failure, or an iterator of such answers for IPv4.
    """

    def __init__(self, owner):
        self.directory, self.servers, self.names, self.looked_up = Path(tempfile.mkdtemp(prefix="warden-machine-")), [], {}, []
        self.directory.chmod(0o777)
        self.channel, theirs = socket.socketpair()
        namespaces = ["unshare", "--map-current-user", "--keep-caps", "--net", "--mount"]
        with theirs:
            self.holder = subprocess.Popen([*owner.prefix, *namespaces, "sh", "-ec", SET_UP, "sh", self.directory, MAKE_SOCKETS],
                                           stdin=theirs, env={"PATH": "/usr/sbin:/usr/bin"}, cwd="/")
        threading.Thread(target=self._answer_queries, args=[self.socket(NAME_SERVER, 53, socket.SOCK_DGRAM)], daemon=True).start()
        self.etc = self.directory / "etc"
        self.replace("resolv.conf", f"nameserver {NAME_SERVER}\nsearch .\n")
        self.replace("hosts", f"127.0.0.1 localhost {socket.gethostname()}\n::1 localhost\n")
        self.replace("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
        owner.prefix = [*owner.prefix, "/usr/bin/nsenter", f"--target={self.holder.pid}", "--user", "--net", "--mount", "--preserve-credentials", "--wd=."]

    def replace(self, name, text):
        (self.etc / "new").write_text(text)
        (self.etc / "new").rename(self.etc / name)

    def socket(self, address, port=0, kind=socket.SOCK_STREAM):
        self.channel.sendall(f"{int(kind)} {address} {port}".encode())
        return socket.socket(fileno=socket.recv_fds(self.channel, 1, 1)[1][0])

    def connect(self, address, port):
        client = self.socket(address)
        client.settimeout(30)
        client.connect((address, port))
        return client

    def is_listening(self, address, port):
        with self.socket(address) as client:
            return client.connect_ex((address, port)) == 0

    def serve(self, address, port, *arguments, kind=Upstream):
        """Starts one of the tests' servers there."""
        bound = self.socket(address, port)

        class There(kind):
            def server_bind(self):
                self.socket.close()
                self.socket, self.server_address = bound, bound.getsockname()
        self.servers.append(There(*arguments))
        return self.servers[-1]

    def _answer_queries(self, server):
        while True:
            query, asker = server.recvfrom(512)
            labels, at = [], 12
            while length := query[at]:
                labels.append(query[at + 1:at + 1 + length].decode())
                at += 1 + length
            name, kind = ".".join(labels).lower(), query[at + 2]
            self.looked_up.append(name)
            known = self.names.get(name, "")
            if isinstance(known, Iterator):
                known = next(known) if kind == A else ""
            addresses = [ip_address(address).packed for address in (known or "").split() if kind == (AAAA if ":" in address else A)]
            records = b"".join(struct.pack(">HHHIH", 0xC00C, kind, 1, 0, len(address)) + address for address in addresses)
            code = 3 if name not in self.names else 2 if known is None else 0
            server.sendto(query[:2] + struct.pack(">5H", 0x8180 | code, 1, len(addresses), 0, 0) + query[12:at + 5] + records, asker)

    def close(self):
        for server in self.servers:
            server.close()
        self.channel.close()
        self.holder.wait()
        shutil.rmtree(self.directory, ignore_errors=True)
