"""Real programs under exec, against stand-ins for their services."""

import base64
import hashlib
import io
import json
import queue
import shlex
import sys
import tarfile
import zipfile
from contextlib import closing

import pytest

from support.common import KEY, TOOLS, table
from support.programs import program_preset, shell
from support.registries import NpmRegistry
from support.upstream import Upstream, chunked, reply


def needs_key(answers, value=f"Bearer {KEY}"):
    def respond(seen):
        if seen.headers.get("authorization") != value:
            return reply(status=401, www_authenticate='Basic realm="r"')
        return answers.get(seen.target.partition("?")[0], reply({"message": "Not Found"}, 404))
    return respond


def scaffold(warden, template, url):
    warden.run("preset", "scaffold", template, "--base-url", url, "--secret-name", "key")
    warden.run("approval", template, "auto", "--confirm-auto")


def test_gh_uses_the_github_templates(warden, proxy):
    # Go sends nothing for localhost to a proxy, and gh takes a port for no part of a host.
    with closing(Upstream(warden.home, "api.github.com")) as github:
        proxy.ports[443] = github.port
        issues = {"data": {"repository": {"hasIssuesEnabled": True, "issues": {"totalCount": 1, "nodes": [{"number": 7, "title": "Cart"}]}}}}
        github.respond = needs_key({"/user": reply({"login": "octocat"}), "/graphql": reply(issues)})
        warden.set_up(table("[network]", proxy=proxy.url, ca_file=github.ca_file))
        for template in ["github-read", "github-graphql"]:
            scaffold(warden, template, "https://api.github.com")
        def gh(arguments, **options):
            return shell(warden, f"gh {arguments}", "--only-presets", env={"GH_NO_UPDATE_NOTIFIER": "1"}, **options)
        assert gh("api user --jq .login").stdout == "octocat\n"
        assert json.loads(gh("issue list -R acme/shop --json number,title").stdout) == [{"number": 7, "title": "Cart"}]
        assert "preset allow github-read DELETE /repos/acme/shop" in gh("api -X DELETE repos/acme/shop", code=1).stdout
        assert "queries only" in gh("api graphql -f query='mutation { a }'", code=1).stdout
        assert [row["preset"] for row in warden.calls()] == ["github-read", "github-graphql"] * 2


def test_npm_installs_from_a_private_registry(warden, https):
    packed, manifest = io.BytesIO(), json.dumps({"name": "inhouse", "version": "1.0.0"}).encode()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(manifest)
        archive.addfile(entry, io.BytesIO(manifest))
    dist = {"tarball": f"{https.url}/inhouse.tgz", "integrity": "sha512-" + base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()}
    listing = {"name": "inhouse", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {**json.loads(manifest), "dist": dist}}}
    https.respond = needs_key({"/inhouse": reply(listing), "/inhouse.tgz": reply(packed.getvalue())})
    (warden.home / ".npmrc").write_text(f"registry={https.url}/\n//localhost:{https.port}/:_authToken=${{NPM_TOKEN}}\n")
    warden.set_up(program_preset(https, env=["NPM_TOKEN"], allowed_paths=["/.*"]))
    shell(warden, "npm install --no-audit --no-fund --no-update-notifier inhouse", "--only-presets")
    assert (warden.home / "node_modules/inhouse/package.json").read_bytes() == manifest


def test_yarn_4_installs_from_a_private_registry(warden, home):
    with closing(NpmRegistry(home, KEY)) as registry:
        registry.publish("inhouse")
        settings = dict(npmRegistryServer=registry.url, npmAuthToken="${NPM_TOKEN}", nodeLinker="node-modules", enableTelemetry=False, httpRetry=0)
        (home / ".yarnrc.yml").write_text(json.dumps(settings))
        (home / "package.json").write_text("{}")
        warden.set_up(program_preset(registry, env=["NPM_TOKEN"], allowed_paths=["/.*"]))
        add = f"node {TOOLS}/node/node_modules/@yarnpkg/cli-dist/bin/yarn.js add @corp/inhouse"
        assert "certificate" in shell(warden, f"unset YARN_HTTPS_PROXY YARN_HTTP_PROXY; {add}", code=1).stdout
        shell(warden, add, "--only-presets")
        assert (home / "node_modules/@corp/inhouse/index.js").exists()


WGET = 'wget -nv -O- --header "Authorization: Bearer $API_KEY"'


@pytest.mark.parametrize("flags", [[], ["--confine=landlock"]], ids=["plain", "landlock"])
def test_wget_trusts_the_runs_authority(owner, https, flags):
    owner.set_up(program_preset(https))
    shell(owner, f"{WGET} {https.url}/ok", *flags, cwd=owner.project)
    assert https.last.headers["authorization"] == f"Bearer {KEY}"
    assert "not trusted" in shell(owner, f"unset WGETRC; {WGET} {https.url}/ok", *flags, cwd=owner.project, code=5).stderr


@pytest.mark.parametrize("nested", ["", "mcp-warden exec --"], ids=["alone", "inside another run"])
def test_wget_keeps_the_users_settings_and_none_of_them_is_copied(owner, https, nested):
    (owner.home / "other").mkdir()
    with closing(Upstream(owner.home / "other")) as other:
        owner.set_up(program_preset(https))
        owner.write(".wgetrc", f"user_agent = mine\nuser = me\npassword = hunter2\nauth_no_challenge = on\nca_certificate = {other.ca_file}\n")
        system = owner.write("system-wgetrc", "user_agent = the system's\nreferer = https://system.test/\n")
        script = f'{WGET} {https.url}/ok; wget -nv -O- {other.url}/; cat "$WGETRC"'
        done = shell(owner, f"{nested} sh -ec {shlex.quote(script)}", env={"SYSTEM_WGETRC": str(system)})
        assert https.last.headers["authorization"] == f"Bearer {KEY}" and "ca_certificate" in done.stdout and "hunter2" not in done.stdout
        owner.outside(f"SYSTEM_WGETRC={system} wget -O- {other.url}/", check=True)
        assert other.last.headers.items() <= other.requests[0].headers.items()
        assert [other.last.headers[name] for name in ["user-agent", "referer"]] == ["mine", "https://system.test/"]


def test_pip_installs_from_a_private_index(warden, https):
    wheel, name = io.BytesIO(), "inhouse-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("inhouse.py", "")
        archive.writestr("inhouse-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: inhouse\nVersion: 1.0\n")
        archive.writestr("inhouse-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("inhouse-1.0.dist-info/RECORD", "")
    link = f'<a href="/{name}#sha256={hashlib.sha256(wheel.getvalue()).hexdigest()}">{name}</a>'
    answers = {"/simple/inhouse/": reply(link.encode(), content_type="text/html"), f"/{name}": reply(wheel.getvalue())}
    https.respond = needs_key(answers, value="Basic " + base64.b64encode(f"me:{KEY}".encode()).decode())
    warden.set_up(program_preset(https, auth={"type": "basic", "username": "me", "secret": "key"}, allowed_paths=["/.*"]))
    index = https.url.replace("//", "//me:$API_KEY@")
    shell(warden, f"{sys.executable} -m pip --isolated install --disable-pip-version-check --target site --index-url {index}/simple inhouse", "--only-presets")
    assert (warden.home / "site/inhouse.py").exists()


def event(kind, **data):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode()


OPENAI = dict(
    template="openai-chat", start=[], end=[b"data: [DONE]\n\n"],
    word=lambda text: b"data: %s\n\n" % json.dumps({"choices": [{"index": 0, "delta": {"content": text}}]}).encode(),
    code="""import openai, sys
for chunk in openai.OpenAI(base_url=sys.argv[1] + "/v1").chat.completions.create(model="m", messages=[], stream=True):
    print(chunk.choices[0].delta.content, flush=True)""")
ANTHROPIC = dict(
    template="anthropic-messages", end=[event("message_stop")],
    start=[event("message_start", message={"id": "m", "role": "assistant", "content": [], "usage": {}}),
           event("content_block_start", index=0, content_block={"type": "text", "text": ""})],
    word=lambda text: event("content_block_delta", index=0, delta={"type": "text_delta", "text": text}),
    code="""import anthropic, sys
with anthropic.Anthropic(base_url=sys.argv[1]).messages.stream(model="m", max_tokens=9, messages=[]) as stream:
    for text in stream.text_stream:
        print(text, flush=True)""")


@pytest.mark.parametrize("sdk", [OPENAI, ANTHROPIC], ids=["openai", "anthropic"])
def test_an_official_sdk_streams(warden, https, sdk):
    events = queue.Queue()
    https.respond = lambda seen: chunked(iter(events.get, None), content_type="text/event-stream")
    scaffold(warden.set_up(table("[network]", ca_file=https.ca_file)), sdk["template"], https.url)
    program = warden.spawn("exec", "--only-presets", sys.executable, "-c", sdk["code"], https.url)
    list(map(events.put, sdk["start"]))
    for word in ["one", "two"]:
        events.put(sdk["word"](word))
        assert program.stdout.readline() == f"{word}\n", program.stderr.read()
    list(map(events.put, [*sdk["end"], None]))
    assert program.wait(60) == 0 and https.last.headers["authorization"] == f"Bearer {KEY}" and "sk-" not in str(https.last.headers)
