"""An HTTP server that records what reaches it, and a proxy that tunnels to it."""

import json
import select
import socket
import socketserver
import ssl
import threading
from types import SimpleNamespace

import trustme


def reply(body=b"", status=200, **headers):
    if not isinstance(body, bytes):
        body, headers = json.dumps(body).encode(), {"content_type": "application/json", **headers}
    lines = [f"{name.replace('_', '-')}: {value}" for name, value in {"content_length": len(body), **headers}.items()]
    return "\r\n".join([f"HTTP/1.1 {status} Status", *lines, "", ""]).encode() + body


class Server(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size, block_on_close = True, 256, False

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *_):
        """Clients hang up on purpose in many tests."""

    def close(self):
        self.shutdown()
        self.server_close()


class Upstream(Server):
    """`respond(request)` gives the reply's bytes, or else pieces of them, after which the connection closes."""

    def __init__(self, tls_directory=None, hostname="localhost"):
        self.requests, self.connections, self.tls = [], 0, None
        self.respond = lambda request: reply({"ok": True})
        if tls_directory:
            self.authority, self.ca_file = trustme.CA(), tls_directory / f"ca-{hostname}.pem"
            self.authority.cert_pem.write_to_path(self.ca_file)
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.authority.issue_cert(hostname).configure_cert(self.tls)
        super().__init__(Exchange)
        self.url = f"https://localhost:{self.port}" if self.tls else f"http://127.0.0.1:{self.port}"

    def answer(self, *arguments, **headers):
        self.respond = lambda request: reply(*arguments, **headers)

    def read_body(self, request, stream):
        return b"".join(body_parts(request, stream))

    @property
    def last(self):
        return self.requests[-1]


def read_head(stream):
    lines = []
    while (line := stream.readline().decode("latin-1").rstrip("\r\n")):
        lines.append(line)
    if lines:
        method, target, _ = lines[0].split(" ")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines[1:])}
        return SimpleNamespace(method=method, target=target, headers=headers)


def body_parts(request, stream):
    """Fails on a body that ends early, so that its request is never recorded."""
    def exactly(length):
        while length:
            if not (part := stream.read(min(length, 1 << 20))):
                raise EOFError
            length -= len(part)
            yield part
    if request.headers.get("transfer-encoding") != "chunked":
        yield from exactly(int(request.headers.get("content-length", 0)))
        return
    while length := int(stream.readline(), 16):
        yield from exactly(length)
        stream.readline()
    stream.readline()


def chunked(parts, status=200, ends=True, **headers):
    """A reply whose parts are sent as they are made."""
    yield reply(status=status, transfer_encoding="chunked", connection="close", **headers).replace(b"content-length: 0\r\n", b"")
    for part in parts:
        yield b"%x\r\n%s\r\n" % (len(part), part)
    if ends:
        yield b"0\r\n\r\n"


class Exchange(socketserver.BaseRequestHandler):
    def handle(self):
        server, connection = self.server, self.request
        server.connections += 1
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if server.tls:
            connection = server.tls.wrap_socket(connection, server_side=True)
        with connection, connection.makefile("rb") as stream:
            while request := read_head(stream):
                request.body = server.read_body(request, stream)
                request.connection = connection
                server.requests.append(request)
                answer = server.respond(request)
                if not isinstance(answer, bytes):
                    return [connection.sendall(piece) for piece in answer]
                connection.sendall(answer)


class Proxy(Server):
    """Every host is this machine to it, and `ports` says which ports stand for others."""

    def __init__(self):
        self.requests, self.ports = [], {}
        super().__init__(Tunnel)
        self.url = f"http://127.0.0.1:{self.port}"


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        request = read_head(self.rfile)
        self.server.requests.append(request)
        if request.method != "CONNECT":
            return self.wfile.write(reply(b"from the proxy", connection="close"))
        port = int(request.target.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", self.server.ports.get(port, port))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                source = select.select([far, self.request], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                (far if source is self.request else self.request).sendall(data)


class Relay(Server):
    """Passes connections on to a port, as a NAT does, and can forget those that it has without a word to either end."""

    def __init__(self, to):
        self.to, self.silences = to, 0
        super().__init__(Relayed)

    def fall_silent(self):
        self.silences += 1


class Relayed(socketserver.BaseRequestHandler):
    def handle(self):
        silences = self.server.silences
        with socket.create_connection(("127.0.0.1", self.server.to)) as far:
            while data := (source := select.select([far, self.request], [], [])[0][0]).recv(65536):
                if self.server.silences == silences:
                    (far if source is self.request else self.request).sendall(data)
