"""Real package managers, installed and set up as their manuals say, for an ordinary user and a private registry."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

from .common import TOOLS, table
from .confined import UID, Owner
from .registries import USER, CargoRegistry, GoProxy, MavenRepository, NpmRegistry, PythonIndex


class Developer(Owner):
    """An owner with programs in the home directory. They are hard links, since the user may not be able to enter where the originals are."""

    def __init__(self, home, binary):
        super().__init__(home, binary)
        self.env["PATH"] = f"{home}/.local/bin:{home}/.cargo/bin:{home}/.bun/bin:{self.env['PATH']}"

    def install(self, original, path):
        def link(source, target):
            try:
                os.link(os.path.realpath(source), target)
            except OSError:
                shutil.copy(source, target)
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        if Path(original).is_dir():
            shutil.copytree(original, self.home / path, copy_function=link)
        else:
            link(original, self.home / path)

    def own_everything(self):
        """But for hard links, whose originals would change hands too."""
        if self.prefix:
            subprocess.run(["find", self.home, "!", "-uid", str(UID), "(", "-type", "d", "-o", "-links", "1", ")",
                            "-exec", "chown", "-h", f"{UID}:{UID}", "{}", "+"], check=False)


class Manager:
    """`fetch`, `fetch_offline` and `check` are shell commands, in which `{name}` is the package. `check` builds the project and runs its test."""

    # The first of `settings()` names the registry, and this file holds the token.
    token_file: str
    caches: list[str]

    def __init__(self, owner, registry):
        self.owner, self.registry = owner, registry
        self.install()
        for path, text in self.settings().items():
            owner.write(path, text)

    def install(self):
        """Nothing, for a program that is Debian's."""

    def trust(self):
        """Variables for a run outside, in which the registry's authority stands for a public one."""
        return dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "npm_config_cafile", "PIP_CERT", "CARGO_HTTP_CAINFO"], self.registry.ca_file)

    def new_project(self, name):
        shutil.rmtree(self.owner.project)
        for path, text in self.project(name).items():
            self.owner.write(self.owner.project / path, text, 0o644)

    def script(self, commands, name):
        """A program that found no settings would turn to its public registry, so it is then not started."""
        return f"grep -q {self.registry.host} ~/{next(iter(self.settings()))}; " + commands.format(name=name, url=self.registry.url)

    def job(self, name, offline=False):
        """Makes a new project that needs the package, and gives the script that fetches it, builds and tests. The test writes its name to `tested`."""
        self.new_project(name)
        return self.script(f"{self.fetch_offline if offline else self.fetch}; {self.check}", name)


class Npm(Manager):
    Registry, token_file, caches = NpmRegistry, ".npmrc", [".npm"]
    fetch, fetch_offline, check = "npm install @corp/{name}", "npm install --offline @corp/{name}", "npm run build; npm test"

    def install_from_npm(self, package, command, script):
        self.owner.install(TOOLS / "node/node_modules" / package, f".local/lib/node_modules/{package}")
        (self.owner.home / ".local/bin").mkdir(exist_ok=True)
        (self.owner.home / ".local/bin" / command).symlink_to(f"../lib/node_modules/{package}/{script}")

    def settings(self):
        login = f"//{self.registry.host}/:_authToken={self.registry.token}\n" if self.registry.token else ""
        return {".npmrc": f"registry={self.registry.url}/\n{login}update-notifier=false\naudit=false\nfund=false\nfetch-retries=0\n"}

    def project(self, name):
        return {"package.json": json.dumps({"name": "shop", "version": "1.0.0", "license": "MIT", "scripts": {"build": "node build.js", "test": "node test.js"}}),
                "build.js": f"require('fs').writeFileSync('built.json', JSON.stringify(require('@corp/{name}')));\n",
                "test.js": "require('fs').writeFileSync('tested', require('./built.json'));\n"}


class Pnpm(Npm):
    caches = [".local/share/pnpm", ".cache/pnpm"]
    fetch, fetch_offline, check = "pnpm add @corp/{name}", "pnpm add --offline @corp/{name}", "pnpm run build; pnpm test"

    def install(self):
        self.install_from_npm("pnpm", "pnpm", "bin/pnpm.cjs")


class Yarn1(Npm):
    caches = [".cache/yarn"]
    fetch, fetch_offline, check = "yarn add @corp/{name}", "yarn add --offline @corp/{name}", "yarn run build; yarn test"

    def install(self):
        self.install_from_npm("yarn", "yarn", "bin/yarn.js")

    def settings(self):
        return {".yarnrc": f'registry "{self.registry.url}/"\ndisable-self-update-check true\n', **super().settings()}


class Yarn4(Yarn1):
    token_file, caches = ".yarnrc.yml", [".yarn"]
    fetch_offline = "YARN_ENABLE_OFFLINE_MODE=1 YARN_ENABLE_NETWORK=0 yarn add @corp/{name}@1.0.0"

    def install(self):
        self.install_from_npm("@yarnpkg/cli-dist", "yarn", "bin/yarn.js")

    def settings(self):
        login = f'npmAuthToken: "{self.registry.token}"\n' if self.registry.token else "unsafeHttpWhitelist:\n  - 127.0.0.1\n"
        return {".yarnrc.yml": f'npmRegistryServer: "{self.registry.url}"\n{login}enableTelemetry: false\nhttpRetry: 0\n'}


class Bun(Npm):
    token_file, caches = ".bunfig.toml", [".bun/install/cache"]
    fetch, fetch_offline, check = "bun add @corp/{name}", "bun add --prefer-offline @corp/{name}@1.0.0", "bun build.js; bun test.js"

    def install(self):
        self.owner.install(TOOLS / "node/node_modules/.bin/bun", ".bun/bin/bun")

    def settings(self):
        login = {"token": self.registry.token} if self.registry.token else {}
        return {".bunfig.toml": "telemetry = false\n\n" + table("[install]", registry={"url": f"{self.registry.url}/", **login})}


class Pip(Manager):
    Registry, token_file, caches = PythonIndex, ".config/pip/pip.conf", [".cache/pip"]
    # Debian's pip serves the environment, since putting another into it takes seconds.
    PIP = "python3 -m venv --without-pip --system-site-packages .venv; .venv/bin/python -m pip"
    # pip asks an index anew each time, and caches only what it downloads.
    fetch, fetch_offline = PIP + " install {name}", PIP + " install {url}/files/{name}-1.0.0-py3-none-any.whl"
    check = ".venv/bin/python -m pip wheel --no-build-isolation --no-deps .; .venv/bin/python -m unittest"

    def index(self):
        login = f"{USER}:{self.registry.token}@" if self.registry.token else ""
        return self.registry.url.replace("//", f"//{login}") + "/simple/"

    def settings(self):
        return {".config/pip/pip.conf": f"[global]\nindex-url = {self.index()}\ntrusted-host = 127.0.0.1\ndisable-pip-version-check = true\nretries = 0\n"}

    def project(self, name):
        return {"pyproject.toml": table("[project]", name="shop", version="1.0.0"), "src/shop/__init__.py": "",
                "test_shop.py": f"import pathlib, unittest, {name}\n\nclass Shop(unittest.TestCase):\n"
                                f"    def test_name(self):\n        pathlib.Path('tested').write_text({name}.NAME)\n"}


def netrc(registry):
    return {".netrc": f"machine localhost\nlogin {USER}\npassword {registry.token}\n"} if registry.token else {}


class PipWithNetrc(Pip):
    token_file = ".netrc"

    def index(self):
        return f"{self.registry.url}/simple/"

    def settings(self):
        return {**super().settings(), **netrc(self.registry)}


class Uv(Pip):
    token_file, caches = ".config/uv/uv.toml", [".cache/uv"]
    fetch, fetch_offline, check = "uv add {name}", "uv add --offline {name}", "uv build; uv run --no-sync python -m unittest"

    def install(self):
        self.owner.install(TOOLS / "python/bin/uv", ".local/bin/uv")
        self.owner.env["UV_HTTP_RETRIES"] = "0"

    def settings(self):
        return {".config/uv/uv.toml": 'python-downloads = "never"\n\n' + table("[[index]]", url=self.index(), default=True)}

    def project(self, name):
        files = super().project(name)
        files["pyproject.toml"] += table("[build-system]", requires=["uv_build"], **{"build-backend": "uv_build"})
        return files


@functools.cache
def rust_toolchain():
    return Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip())


class Cargo(Manager):
    Registry, token_file, caches = CargoRegistry, ".cargo/credentials.toml", [".cargo/registry", ".cargo/.global-cache"]
    fetch, fetch_offline = "cargo add --registry corp {name}; cargo fetch", "cargo add --offline --registry corp {name}; cargo fetch --offline"
    check = "cargo build --offline; cargo test --offline --lib"

    def install(self):
        toolchain = rust_toolchain()
        for part in ("bin", "lib"):
            self.owner.install(toolchain / part, f".rustup/toolchains/{toolchain.name}/{part}")
        self.owner.write(".rustup/settings.toml", f'version = "12"\ndefault_toolchain = "{toolchain.name}"\n')
        self.owner.install(shutil.which("rustup"), ".cargo/bin/rustup")
        for proxy in ("cargo", "rustc"):
            (self.owner.home / ".cargo/bin" / proxy).symlink_to("rustup")
        self.owner.env["RUSTUP_AUTO_INSTALL"] = "0"

    def settings(self):
        registry = table("[registries.corp]", index=f"sparse+{self.registry.url}/index/", **{"credential-provider": "cargo:token"})
        login = {".cargo/credentials.toml": table("[registries.corp]", token=self.registry.token)} if self.registry.token else {}
        return {".cargo/config.toml": registry + table("[net]", retry=0), **login}

    def project(self, name):
        return {"Cargo.toml": table("[package]", name="shop", version="1.0.0", edition="2021"),
                "src/lib.rs": f'#[test]\nfn name() {{\n    std::fs::write("tested", {name}::NAME).unwrap();\n}}\n'}


class Go(Manager):
    Registry, token_file, caches = GoProxy, ".netrc", ["go", ".cache/go-build"]
    fetch, fetch_offline, check = "go get corp.test/{name}", "GOPROXY=off go get corp.test/{name}@v1.0.0", "go build; go test -vet=off"

    def settings(self):
        return {".config/go/env": f"GOPROXY={self.registry.url}\nGONOSUMDB=corp.test\nGOFLAGS=-modcacherw\n", **netrc(self.registry)}

    def project(self, name):
        return {"go.mod": "module shop\n\ngo 1.18\n", "shop.go": f'package shop\n\nimport "corp.test/{name}"\n\nconst Name = {name}.Name\n',
                "shop_test.go": 'package shop\n\nimport (\n"os"\n"testing"\n)\n\nfunc TestName(*testing.T) { os.WriteFile("tested", []byte(Name), 0o644) }\n'}


class Maven(Manager):
    Registry, token_file, caches = MavenRepository, ".m2/settings.xml", [".m2/repository"]
    fetch, fetch_offline, check = "mvn --batch-mode --quiet package", "mvn --batch-mode --quiet --offline package", "test -f target/shop-1.0.0.jar"

    def install(self):
        # Java takes the home directory from the user's account, and the tests' user has none there. The other options shorten the start.
        self.owner.env["MAVEN_OPTS"] = f"-Duser.home={self.owner.home} -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

    def trust(self):
        store = self.owner.home / "authorities.p12"
        subprocess.run(["keytool", "-importcert", "-noprompt", "-file", self.registry.ca_file, "-keystore", store, "-storepass", "changeit"], check=True, capture_output=True)
        return {"JAVA_TOOL_OPTIONS": f"-Djavax.net.ssl.trustStore={store} -Djavax.net.ssl.trustStorePassword=changeit"}

    def settings(self):
        login = f"""<servers>
    <server>
      <id>corp</id>
      <username>{USER}</username>
      <password>{self.registry.token}</password>
    </server>
  </servers>""" if self.registry.token else ""
        return {".m2/settings.xml": f"""<settings>
  <mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>{self.registry.url}</url></mirror></mirrors>
  {login}
</settings>
"""}

    def project(self, name):
        def plugin(kind):
            folder = Path(f"/usr/share/maven-repo/org/apache/maven/plugins/maven-{kind}-plugin")
            # Debian's other versions only point to the one that has a jar.
            version = next(folder.glob("*/*.jar")).parent.name
            return f"<plugin><artifactId>{folder.name}</artifactId><version>{version}</version></plugin>"

        return {"pom.xml": f"""<project>
  <modelVersion>4.0.0</modelVersion><groupId>test.corp</groupId><artifactId>shop</artifactId><version>1.0.0</version>
  <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
  <dependencies>
    <dependency><groupId>test.corp</groupId><artifactId>{name}</artifactId><version>1.0.0</version></dependency>
    <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version><scope>test</scope></dependency>
  </dependencies>
  <build><plugins>{"".join(map(plugin, ["resources", "compiler", "surefire", "jar"]))}</plugins></build>
</project>
""", "src/test/java/ShopTest.java": """public class ShopTest {
    @org.junit.Test public void name() throws Exception {
        java.nio.file.Files.copy(getClass().getResourceAsStream("/name.txt"), java.nio.file.Path.of("tested"));
    }
}
"""}
