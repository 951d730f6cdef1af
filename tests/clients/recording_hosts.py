"""Stands for every host of a test's own network: HTTP at each address, a proxy and a resolver. It records who came.

Usage: recording_hosts.py LOG [NAMES]. NAMES is JSON, and gives each name its answers, which are used in turn.
"""

import itertools
import json
import socket
import struct
import sys
import threading
from collections.abc import Callable, Iterator

PORTS = (80, 8080, 9090, 3128)
A, AAAA = 1, 28


def record(line: str) -> None:
    with open(sys.argv[1], "a") as log:
        log.write(line + "\n")


def read_request(connection: socket.socket) -> str:
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head.decode().partition("\r\n")[0]


def answer(connection: socket.socket) -> None:
    with connection:
        address, port = connection.getsockname()[:2]
        address = address.removeprefix("::ffff:")
        record(f"connection {address} {port}")
        request = read_request(connection)
        if port == 3128:
            record(f"proxied {request.split()[1]}")
        if request.startswith("CONNECT"):
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            read_request(connection)
        connection.sendall(f"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nreached {address}".encode())


def accept(listener: socket.socket) -> None:
    while True:
        start(answer, listener.accept()[0])


def resolve(server: socket.socket, names: dict[str, tuple[Iterator[list[str]], ...]]) -> None:
    while True:
        query, client = server.recvfrom(512)
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, kind = ".".join(labels).lower(), int.from_bytes(query[at + 1:at + 3], "big")
        record(f"lookup {name}")
        known = names.get(name) or names.get("*." + name.partition(".")[2])
        family = socket.AF_INET if kind == A else socket.AF_INET6
        # Queries for IPv4 and for IPv6 each have their own turn.
        addresses = next(known[kind == A]) if known and kind in (A, AAAA) else []
        packed = [socket.inet_pton(family, address) for address in addresses if (":" in address) == (kind == AAAA)]
        records = b"".join(struct.pack(">HHHIH", 0xC00C, kind, 1, 0, len(data)) + data for data in packed)
        flags = 0x8180 if known else 0x8183
        server.sendto(query[:2] + struct.pack(">HHHHH", flags, 1, len(packed), 0, 0) + query[12:at + 5] + records, client)


def start(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


for listening_port in PORTS:
    start(accept, socket.create_server(("::", listening_port), family=socket.AF_INET6, dualstack_ipv6=True))
if len(sys.argv) > 2:
    resolver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    resolver.bind(("0.0.0.0", 53))
    start(resolve, resolver, {name: (itertools.cycle(answers), itertools.cycle(answers)) for name, answers in json.loads(sys.argv[2]).items()})
print("ready", flush=True)
sys.stdin.read()
