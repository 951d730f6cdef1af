"""A run of `exec` that stays open, so that a test can be its programs."""

import base64
import http.client
import json
import socket
import ssl
import subprocess
import urllib.parse
from types import SimpleNamespace

from .common import children, http_preset

TELL_ENVIRONMENT = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"


def program_preset(upstream, name="api", **keys):
    return http_preset(upstream.url, name, **{"env": ["API_KEY"], "ca_file": getattr(upstream, "ca_file", None), **keys})


def shell(warden, script, *flags, **options):
    return warden.run("exec", *flags, "--", "sh", "-ec", script, **options)


class Run:
    def __init__(self, warden, *flags, env=None):
        self.log = warden.log
        self.process = subprocess.Popen(warden.command("exec", *flags, "--", "python3", "-c", TELL_ENVIRONMENT), env={**warden.env, **(env or {})},
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=warden.log.open("ab"), start_new_session=True)
        warden.sessions.append(self)
        self.env = json.loads(self.process.stdout.readline() or self.log.read_text())
        proxy = urllib.parse.urlsplit(self.env["HTTPS_PROXY"])
        self.port, self.login = proxy.port, "Basic " + base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
        self.bearer = {"Authorization": f"Bearer {self.env.get('API_KEY')}"}

    def connection(self, url):
        """Through a tunnel, whatever the scheme."""
        url = urllib.parse.urlsplit(url)
        if url.scheme == "https":
            context = ssl.create_default_context(cafile=self.env["SSL_CERT_FILE"])
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=60)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.set_tunnel(url.hostname, url.port, {"Proxy-Authorization": self.login})
        return connection

    def open(self, url, method="GET", body=None, headers=None, more={}):
        """With the placeholder as a bearer token, unless `headers` are given."""
        connection = self.connection(url)
        connection.request(method, "/" + url.split("/", 3)[3], body, {**(self.bearer if headers is None else headers), **more})
        return connection.getresponse()

    def request(self, *arguments, **named):
        response = self.open(*arguments, **named)
        body = response.read()
        return SimpleNamespace(status=response.status, headers=response.headers, body=body, text=body.decode(errors="replace"))

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def head(self, line, *headers):
        """Of a request in plain HTTP, with the login and the placeholder."""
        return "\r\n".join([line, f"Proxy-Authorization: {self.login}", f"Authorization: {self.bearer['Authorization']}", *headers, "", ""]).encode()

    def processes(self):
        vault, broker, command = children(self.process.pid)
        return {"exec": self.process.pid, "vault": vault, "desk": children(vault)[0], "broker": broker, "command": command}

    def close(self):
        self.process.stdin.close()
        return self.process.wait(30)
