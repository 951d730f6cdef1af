"""Real clients get their key under --confine, with no setting of their own, and still refuse a stranger's certificate."""

import json
import shlex
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from support.common import KEY, free_port, table
from support.libraries import QUIET_CHROMIUM, install_libraries
from support.programs import program_preset, shell
from support.upstream import Upstream, reply

BEARER = f"Bearer {KEY}"
PAGE = "<p id=page>from the preset's host</p>"
JDK = Path(shutil.which("java", path="/usr/bin")).resolve().parents[1]
VENV = "python3 -m venv --without-pip .venv; cp -rs $LIBRARIES/python/* .venv/lib/python3*/site-packages"

FILES = {
    "fetch.mjs": "await fetch(`${process.env.URL}/ok`, { headers: { authorization: `Bearer ${process.env.API_KEY}` } });",
    "stripe.mjs": """
import Stripe from 'stripe';
const { hostname: host, port } = new URL(process.env.URL);
await new Stripe(process.env.API_KEY, { host, port, telemetry: false, maxNetworkRetries: 0 }).customers.list();""",
    "slack.mjs": """
import { WebClient } from '@slack/web-api';
await new WebClient(process.env.API_KEY, { slackApiUrl: `${process.env.URL}/api/`, retryConfig: { retries: 0 } }).conversations.list();""",
    "aws.mjs": """
import { S3Client, PutObjectCommand } from '@aws-sdk/client-s3';
const client = new S3Client({ endpoint: process.env.URL, region: 'eu-west-1', forcePathStyle: true, maxAttempts: 1 });
await client.send(new PutObjectCommand({ Bucket: 'reports', Key: 'a.txt', Body: 'the report' }));""",
    "nock.test.mjs": """
import assert from 'node:assert';
import test from 'node:test';
import axios from 'axios';
import nock from 'nock';
nock.disableNetConnect();
test('a mocked host answers', async () => {
  nock('http://mocked.test').get('/a').reply(200, 'mocked');
  assert.equal((await axios.get('http://mocked.test/a')).data, 'mocked');
});""",
    "get.py": """
import os, ssl, sys, urllib.request
url, headers = os.environ["URL"] + "/ok", {"Authorization": "Bearer " + os.environ["API_KEY"]}
if sys.argv[1] == "ssl":
    urllib.request.urlopen(urllib.request.Request(url, headers=headers))
elif sys.argv[1] == "stripe":
    import stripe
    stripe.enable_telemetry = False
    stripe.StripeClient(os.environ["API_KEY"], base_addresses={"api": os.environ["URL"]}, max_network_retries=0).v1.customers.list()
else:
    __import__(sys.argv[1]).get(url, headers=headers)""",
    "Get.java": """
import java.net.URI;
import java.net.http.*;
class Get {
    public static void main(String[] arguments) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(System.getenv("URL") + "/ok")).header("Authorization", "Bearer " + System.getenv("API_KEY"));
        HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.discarding());
    }
}""",
    "browse.mjs": """
import { createServer } from 'node:http';
import { chromium } from 'playwright-core';
const { URL: api, API_KEY: key, DEV_PORT: port } = process.env;
const browser = await chromium.launch({ executablePath: '/usr/bin/chromium', args: FLAGS, chromiumSandbox: process.argv.includes('sandbox') });
try {
  const page = await browser.newPage({ extraHTTPHeaders: { authorization: `Bearer ${key}` } });
  await page.goto(`${api}/ok`);
  console.log(await page.textContent('#page'));
  if (port) {
    const html = `<button onclick="this.textContent = 'clicked'">new</button>`;
    createServer((_, response) => response.setHeader('content-type', 'text/html').end(html)).listen(port, '127.0.0.1').unref();
    await page.goto(`http://localhost:${port}/`);
    await page.click('button');
    console.log(await page.textContent('button'));
    await page.screenshot({ path: 'page.png' });
  }
} finally {
  await browser.close();
}""".replace("FLAGS", json.dumps(QUIET_CHROMIUM)),
}
CHROMIUM = f"chromium --headless {shlex.join(QUIET_CHROMIUM)} --dump-dom"
CURL = 'curl -fsS -H "Authorization: Bearer $API_KEY" $URL/ok'
# Node before 22.21 does not know this variable.
OLDER_NODE = "unset NODE_USE_ENV_PROXY"
NO_VARIABLES = "env -i URL=$URL API_KEY=$API_KEY"
# Each with what it says of a certificate that it does not trust.
CLIENTS = {
    "curl": (CURL, "certificate"),
    "curl with no variables": (f"env -i {CURL}", "certificate"),
    "curl with the hashed directory alone": (f"env -i {CURL} --cacert other.pem --capath /etc/ssl/certs", "certificate"),
    "wget": ('wget -nv -O- --header "Authorization: Bearer $API_KEY" $URL/ok', "not trusted"),
    "git": ('env -i git -c http.extraHeader="Authorization: Bearer $API_KEY" ls-remote $URL/ok', "certificate"),
    "Node's fetch": ("node fetch.mjs", "certificate"),
    "Stripe for Node": ("node stripe.mjs", "certificate"),
    "Slack for Node": ("node slack.mjs", "certificate"),
    "Python's ssl": (f"{NO_VARIABLES} python3 get.py ssl", "CERTIFICATE_VERIFY_FAILED"),
    "requests": (f"{VENV}; {NO_VARIABLES} .venv/bin/python get.py requests", "CERTIFICATE_VERIFY_FAILED"),
    "httpx": (f"{VENV}; .venv/bin/python get.py httpx", "CERTIFICATE_VERIFY_FAILED"),
    "Stripe for Python": (f"{VENV}; .venv/bin/python get.py stripe", "CERTIFICATE_VERIFY_FAILED"),
    "Stripe with another PYTHONPATH": (f"{VENV}; PYTHONPATH=src .venv/bin/python get.py stripe", "CERTIFICATE_VERIFY_FAILED"),
    "Java": ("java Get.java", "PKIX"),
    "Playwright": ("node browse.mjs", "ERR_CERT_AUTHORITY_INVALID"),
}


@pytest.fixture(scope="session")
def libraries():
    with tempfile.TemporaryDirectory(prefix="warden-libraries-") as directory:
        yield install_libraries(Path(directory))


def answer(request):
    if "/info/refs" in request.target:
        return reply(b"", content_type="text/plain")
    if request.target.startswith("/ok"):
        return reply(PAGE.encode(), content_type="text/html")
    return reply({"ok": True, "object": "list", "data": []})


@pytest.fixture
def inside(owner, https, libraries):
    """Runs a script confined, in a project that has the clients. URL is the host of the preset `api`."""
    https.respond = answer
    owner.set_up(program_preset(https, allowed_paths=["/.*"]))
    for name, text in FILES.items():
        owner.write(f"project/{name}", text)
    (owner.project / "node_modules").symlink_to(libraries / "node_modules")
    owner.env.update(URL=https.url, LIBRARIES=str(libraries))
    return lambda script, *flags, **options: owner.inside(script, "--allow-read", libraries, "--other-hosts", "refuse", *flags, **options)


@pytest.fixture
def stranger(home):
    """A server that no preset names, with an authority that nobody trusts."""
    (home / "stranger").mkdir()
    with closing(Upstream(home / "stranger")) as stranger:
        stranger.respond = answer
        stranger.flags = ["--allow-host", f"localhost:{stranger.port}"]
        yield stranger


def keys_seen(server):
    return {request.headers.get("authorization") for request in server.requests}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_gets_its_key_and_still_checks_certificates(owner, inside, https, stranger, client):
    script, refusal = CLIENTS[client]
    shutil.copy("/etc/ssl/certs/ISRG_Root_X1.pem", owner.project / "other.pem")
    done = inside(script)
    assert keys_seen(https) == {BEARER} and KEY not in done.stdout + done.stderr
    refused = inside(f"rm -rf .venv; {script}", *stranger.flags, env={"URL": stranger.url}, code=None)
    assert refusal in refused.stderr and stranger.connections > 0 and stranger.requests == [], refused


@pytest.mark.parametrize("client", ["Node's fetch", "Stripe for Node", "Slack for Node", "Stripe for Python", "Java", "Playwright"])
def test_under_plain_exec_these_clients_get_no_key(owner, inside, https, client):
    """The manual lists them as working only under --confine."""
    done = shell(owner, f"{OLDER_NODE}; {CLIENTS[client][0]}", cwd=owner.project, env={"NODE_EXTRA_CA_CERTS": str(https.ca_file)}, code=None)
    went_directly = https.connections > 0 and BEARER not in keys_seen(https)
    assert went_directly or "CERTIFICATE_VERIFY_FAILED" in done.stderr or "net::ERR_" in done.stderr, done
    assert owner.calls() == []


def test_the_sdk_of_aws_for_node_is_signed_for(owner, inside, https):
    https.answer()
    owner.set_up(table("[network]", ca_file=https.ca_file), aws_access_key_id="AKIAREALREALREALREAL", aws_secret_access_key=KEY)
    owner.run("preset", "scaffold", "s3", "--base-url", f"{https.url}/reports", "--region", "eu-west-1")
    owner.run("approval", "s3", "auto", "--confirm-auto")
    inside("node aws.mjs")
    assert "Credential=AKIAREALREALREALREAL/" in https.last.headers["authorization"] and https.last.body == b"the report"
    shell(owner, "node aws.mjs", cwd=owner.project, env={"NODE_EXTRA_CA_CERTS": str(https.ca_file)})
    assert len(https.requests) == 2 and "AKIAREAL" not in https.last.headers["authorization"]


def test_a_test_that_uses_nock_passes(owner, inside):
    assert "pass 1" in inside("node --test nock.test.mjs").stdout
    assert "pass 1" in owner.outside("node --test nock.test.mjs").stdout
    assert "fail 1" in shell(owner, f"{OLDER_NODE}; node --test nock.test.mjs", "--only-presets", cwd=owner.project, code=1).stdout


def test_the_machines_stores_keep_their_authorities_and_do_not_change(owner, inside):
    script = "grep -c BEGIN /etc/ssl/certs/ca-certificates.crt; ls /etc/ssl/certs | wc -l; keytool -list -cacerts -storepass changeit | grep -c trustedCert"
    before = owner.outside(script).stdout
    assert [int(count) - 1 for count in inside(script).stdout.split()] == [int(count) for count in before.split()]
    assert owner.outside(script).stdout == before
    assert "Read-only" in inside("touch /etc/ssl/certs/new", code=1).stderr


def test_the_owners_own_authority_is_still_trusted(owner, inside, stranger):
    inside(f"{CURL}; node fetch.mjs", *stranger.flags, env={"URL": stranger.url, "NODE_EXTRA_CA_CERTS": str(stranger.ca_file)})
    assert len(stranger.requests) == 2 and BEARER not in keys_seen(stranger)


def test_node_gets_only_the_authorities_that_it_lacks(owner, inside, stranger):
    """It parses that file at every start."""
    count = "grep -c BEGIN $NODE_EXTRA_CA_CERTS"
    assert [inside(count, env=env).stdout for env in ({}, {"NODE_EXTRA_CA_CERTS": str(stranger.ca_file)})] == ["1\n", "2\n"]


def test_with_no_authority_of_ours_the_one_in_the_owners_settings_counts(owner, stranger):
    shutil.copy(stranger.ca_file, owner.project / "company.pem")
    script = f"git ls-remote {stranger.url}/ok"
    assert "certificate" in owner.inside(script, *stranger.flags, code=128).stderr
    owner.write(".gitconfig", f"[http]\nsslCAInfo = {owner.project}/company.pem\n")
    owner.inside(script, *stranger.flags)
    assert stranger.requests


def test_pythons_own_sitecustomize_still_runs_once(owner, inside, https):
    script = "python3 -c 'import sitecustomize, sys; print(sitecustomize.__file__, \"ssl\" in sys.modules)'"
    assert inside(script).stdout == owner.outside(script).stdout != ""
    owner.write("project/tracing/sitecustomize.py", "print('traced')")
    done = inside(f"{VENV}; .venv/bin/python get.py stripe", env={"PYTHONPATH": "tracing"})
    assert done.stdout.split() == ["traced"] * 2 and keys_seen(https) == {BEARER}


def install_python(prefix):
    """A script that makes a Python of its own from the system's."""
    library = "$(python3 -c 'import os; print(os.path.dirname(os.__file__))')"
    return f"mkdir -p {prefix}/bin {prefix}/lib; cp /usr/bin/python3 {prefix}/bin; cp -rs {library} {prefix}/lib; rm -rf {prefix}/lib/python3*/sitecustomize"


def test_a_python_that_is_installed_during_the_run_is_served_too(inside, https):
    inside(f"{install_python('new')}; PYTHONPATH=$PYTHONPATH:$LIBRARIES/python new/bin/python3 get.py stripe")
    assert keys_seen(https) == {BEARER}
    assert "CERTIFICATE_VERIFY_FAILED" in inside("PYTHONPATH=$LIBRARIES/python new/bin/python3 get.py stripe", code=1).stderr


def test_a_python_of_pyenvs_is_served_and_can_still_be_changed(owner, inside, https, upstream):
    prefix = "~/.pyenv/versions/own"
    owner.outside(install_python(prefix), check=True)
    inside(f"cp -rs $LIBRARIES/python/* {prefix}/lib/python3*/; {prefix}/bin/python3 -I get.py stripe")
    assert keys_seen(https) == {BEARER} and list(owner.home.glob(".pyenv/versions/own/lib/*/sitecustomize")) == []
    # This run has no authority, and finds the link that the first has left.
    owner.set_up(program_preset(upstream))
    assert inside(f"{prefix}/bin/python3 -c 'import ssl, sitecustomize'").stderr == ""


def install_jdk(owner, authority, *options, place=".sdkman/candidates/java/own"):
    """A JDK whose `cacerts` is in PKCS #12 and has only `authority`."""
    jdk = owner.home / place
    jdk.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-rs", JDK, jdk], check=True)
    # Java finds its home from the real paths of these.
    for file in ["bin/java", "lib/libjli.so", "lib/server/libjvm.so"]:
        (jdk / file).unlink()
        shutil.copy(JDK / file, jdk / file)
    store = jdk / "lib/security/cacerts"
    store.unlink()
    subprocess.run(["keytool", *options, "-importcert", "-noprompt", "-alias", "own", "-file", authority, "-keystore", store,
                    "-storetype", "PKCS12", "-storepass", "changeit"], check=True, capture_output=True)
    return jdk / "bin/java"


def test_a_newer_jdk_in_the_home_directory_keeps_its_own_authorities(owner, inside, https, stranger):
    java = install_jdk(owner, stranger.ca_file, "-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE", "-J-Dkeystore.pkcs12.macAlgorithm=NONE")
    done = inside(f"{java} Get.java; URL={stranger.url} {java} Get.java", *stranger.flags)
    assert keys_seen(https) == {BEARER} and len(stranger.requests) == 1 and done.stderr == ""


def test_a_java_store_that_cannot_be_read_is_named_and_left_alone(owner, inside, https, stranger):
    java = install_jdk(owner, stranger.ca_file)
    done = inside("java Get.java")
    assert str(java.parents[1] / "lib/security/cacerts") in done.stderr and "keytool" in done.stderr and keys_seen(https) == {BEARER}


def test_a_jdk_in_the_project_works_with_the_manuals_option(owner, inside, https, stranger):
    java = install_jdk(owner, stranger.ca_file, "-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE", place="project/jdk")
    assert "PKIX" in inside(f"{java} Get.java", env={"JAVA_HOME": str(java.parents[1])}, code=1).stderr
    inside(f"JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=/etc/ssl/certs/java/cacerts {java} Get.java")
    assert keys_seen(https) == {BEARER}


@pytest.mark.parametrize("sandbox", ["", "sandbox"], ids=["as Playwright starts it", "with Chromium's own sandbox"])
def test_playwright_drives_the_installed_browser_to_a_dev_server(owner, inside, https, sandbox):
    done = inside(f"node browse.mjs {sandbox}", env={"DEV_PORT": str(free_port())})
    assert done.stdout == "from the preset's host\nclicked\n" and (owner.project / "page.png").read_bytes().startswith(b"\x89PNG")


def test_chromium_by_itself_opens_a_presets_host_by_its_name(owner, inside, proxy):
    with closing(Upstream(owner.home, "api.shop.test")) as shop:
        shop.respond, shop.url, proxy.ports[443] = answer, "https://api.shop.test", shop.port
        owner.set_up(table("[network]", proxy=proxy.url) + program_preset(shop, auth={"type": "query", "name": "key", "secret": "key"}))
        # A later run has another authority, and the same home.
        for _ in range(2):
            assert "from the preset's host" in inside(f"{CHROMIUM} {shop.url}/ok?key=$API_KEY").stdout
    keys = [parse_qs(urlsplit(request.target).query)["key"] for request in shop.requests if request.target.startswith("/ok")]
    assert keys == [[KEY]] * 2 and not (owner.home / ".pki").exists()


def test_runs_that_overlap_each_have_their_own_authority_in_chromium(owner, inside, https, libraries):
    script = "echo started; read go; node browse.mjs & first=$!; node browse.mjs; wait $first"
    command = [owner.binary, "exec", "--confine", "--allow-read", libraries, "--other-hosts", "refuse", "--", "sh", "-ec", script]
    earlier = owner.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert earlier.stdout.readline() == "started\n"
    assert inside("node browse.mjs").stdout == "from the preset's host\n"
    assert earlier.communicate("\n", timeout=90)[0] == "from the preset's host\n" * 2


def test_chromium_keeps_the_owners_authorities_and_gets_none_of_their_keys(owner, inside, https, stranger):
    owner.outside(f"""mkdir -p ~/.pki/nssdb; cd ~/.pki/nssdb; certutil -d sql:. -N --empty-password
                      certutil -d sql:. -A -n company -t C,, -i {stranger.ca_file}
                      certutil -d sql:. -S -x -n client -s CN=client -t ,, -k ec -q nistp256 -z /etc/passwd""", check=True)
    database = owner.home / ".pki/nssdb/cert9.db"
    before, list_keys = database.read_bytes(), "certutil -d sql:$HOME/.pki/nssdb -K || true"
    done = inside(f"node browse.mjs; URL={stranger.url} node browse.mjs; {list_keys}", *stranger.flags)
    assert done.stdout.count("from the preset's host") == 2 and database.read_bytes() == before
    assert "client" in owner.outside(list_keys).stdout and "client" not in done.stdout

    database.write_bytes(b"damaged" * 1000)
    assert inside("node browse.mjs").stdout == "from the preset's host\n"


def test_playwrights_own_browsers_are_visible(owner, inside):
    owner.write(".cache/ms-playwright/chromium-1/chrome-linux/chrome", "#!/bin/sh\necho started", 0o755)
    assert inside("~/.cache/ms-playwright/chromium-1/chrome-linux/chrome").stdout == "started\n"


def test_what_a_run_leaves_at_chromiums_directory_stops_no_later_run(owner, inside, upstream, https):
    # A run with no https preset has nothing mounted there.
    owner.set_up(program_preset(upstream))
    inside("ln -s /etc ~/.pki")
    owner.set_up(program_preset(https))
    assert inside("ls ~/.pki/nssdb").stdout == "cert9.db\n"
