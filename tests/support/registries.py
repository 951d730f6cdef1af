"""Small private registries on loopback. A package that they publish has one function or constant, which gives its own name."""

import base64
import hashlib
import io
import json
import tarfile
import urllib.parse
import zipfile
from email.utils import formatdate
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from .upstream import Upstream, reply

USER = "someone"
PUBLISHED = "2020-01-01T00:00:00Z"


def base64_of(data):
    return base64.b64encode(data).decode()


def tar_of(folder, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"{folder}/{name}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def zip_of(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


class Registry(Upstream):
    """With a token, it speaks HTTPS and answers 401 to every request without that token."""

    # How a preset sends the token.
    auth = {"type": "basic", "username": USER}

    def __init__(self, tls_directory=None, token=None):
        super().__init__(tls_directory)
        self.token, self.files, self.served, self.respond = token, {}, [], self.serve
        self.host = self.url.partition("//")[2]

    def authorization(self):
        return "Basic " + base64_of(f"{USER}:{self.token}".encode())

    def find(self, path):
        return self.files.get(path)

    def serve(self, request):
        if self.token and request.headers.get("authorization") != self.authorization():
            return reply(status=401, www_authenticate='Basic realm="registry"')
        path = urllib.parse.unquote(request.target.partition("?")[0])
        if (body := self.find(path)) is None:
            return reply(status=404)
        self.served.append(path)
        kind = {"content_type": "text/html"} if path.endswith("/") else {}
        answer = reply(body, cache_control="max-age=3600", date=formatdate(usegmt=True), **kind)
        return answer.partition(b"\r\n\r\n")[0] + b"\r\n\r\n" if request.method == "HEAD" else answer

    def has_served(self, name):
        return any(name in path for path in self.served)


class NpmRegistry(Registry):
    auth = {"type": "bearer"}

    def authorization(self):
        return f"Bearer {self.token}"

    def publish(self, name, more_files={}):
        manifest, path = {"name": f"@corp/{name}", "version": "1.0.0"}, f"/@corp/{name}/-/{name}-1.0.0.tgz"
        packed = tar_of("package", {"package.json": json.dumps(manifest), "index.js": f"module.exports = '{name}';\n", **more_files})
        dist = {"tarball": self.url + path, "shasum": hashlib.sha1(packed).hexdigest(), "integrity": "sha512-" + base64_of(hashlib.sha512(packed).digest())}
        self.files[path] = packed
        self.files[f"/@corp/{name}"] = {"name": manifest["name"], "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": PUBLISHED, "modified": PUBLISHED},
                                        "versions": {"1.0.0": {**manifest, "dist": dist}}}


class PythonIndex(Registry):
    def publish(self, name):
        info, file = f"{name}-1.0.0.dist-info", f"{name}-1.0.0-py3-none-any.whl"
        files = {f"{name}.py": f"NAME = '{name}'\n", f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0.0\n",
                 f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"}
        wheel = zip_of({**files, f"{info}/RECORD": "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])})
        self.files[f"/files/{file}"] = wheel
        self.files[f"/simple/{name}/"] = f'<!DOCTYPE html><a href="/files/{file}#sha256={hashlib.sha256(wheel).hexdigest()}">{file}</a>'.encode()


class CargoRegistry(Registry):
    auth = {"type": "header", "name": "Authorization"}

    def authorization(self):
        return self.token

    def publish(self, name, more_code=""):
        crate = tar_of(f"{name}-1.0.0", {"Cargo.toml": f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n', "build.rs": "fn main() {}\n",
                                         "src/lib.rs": f'pub const NAME: &str = "{name}";\n{more_code}'})
        self.files["/index/config.json"] = {"dl": f"{self.url}/crates", "auth-required": bool(self.token)}
        self.files[f"/index/{name[:2]}/{name[2:4]}/{name}"] = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
        self.files[f"/crates/{name}/1.0.0/download"] = crate


class GoProxy(Registry):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.signer = Ed25519PrivateKey.generate()
        public = b"\x01" + self.signer.public_key().public_bytes_raw()
        self.key_id = hashlib.sha256(b"sums.test\n" + public).digest()[:4]
        # For GOSUMDB.
        self.checksum_database = f"sums.test+{self.key_id.hex()}+{base64_of(public)} {self.url}/sums"

    def publish(self, name):
        """The checksum database has one record, that of the module published last."""
        def checksum(files):
            listing = "".join(f"{hashlib.sha256(text.encode()).hexdigest()}  {path}\n" for path, text in sorted(files.items()))
            return "h1:" + base64_of(hashlib.sha256(listing.encode()).digest())

        module = f"corp.test/{name}"
        manifest = f"module {module}\n\ngo 1.18\n"
        files = {f"{module}@v1.0.0/go.mod": manifest, f"{module}@v1.0.0/name.go": f'package {name}\n\nconst Name = "{name}"\n'}
        for path, body in {"list": b"v1.0.0\n", "v1.0.0.info": {"Version": "v1.0.0", "Time": PUBLISHED}, "v1.0.0.mod": manifest.encode(), "v1.0.0.zip": zip_of(files)}.items():
            self.files[f"/{module}/@v/{path}"] = body

        record = f"{module} v1.0.0 {checksum(files)}\n{module} v1.0.0/go.mod {checksum({'go.mod': manifest})}\n"
        root = hashlib.sha256(b"\0" + record.encode()).digest()
        tree = f"go.sum database tree\n1\n{base64_of(root)}\n"
        signature = base64_of(self.key_id + self.signer.sign(tree.encode()))
        self.files[f"/sums/lookup/{module}@v1.0.0"] = f"0\n{record}\n{tree}\n\N{EM DASH} sums.test {signature}\n".encode()
        self.files["/sums/tile/8/0/000.p/1"] = root


class MavenRepository(Registry):
    """As a company's repository does, it also mirrors Maven's plugins. They are Debian's."""

    def publish(self, name):
        stem = f"/test/corp/{name}/1.0.0/{name}-1.0.0"
        self.files[f"{stem}.jar"] = zip_of({"name.txt": name})
        self.files[f"{stem}.pom"] = (f"<project><modelVersion>4.0.0</modelVersion><groupId>test.corp</groupId><artifactId>{name}</artifactId>"
                                     "<version>1.0.0</version></project>").encode()

    def find(self, path):
        if path.endswith(".sha1"):
            body = self.find(path.removesuffix(".sha1"))
            return body and hashlib.sha1(body).hexdigest().encode()
        mirrored = Path("/usr/share/maven-repo" + path)
        return mirrored.read_bytes() if mirrored.is_file() else super().find(path)
