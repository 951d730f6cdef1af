"""Rules at work in the real binary. Their tables are in protocol/config/tests/rules/."""

import re
import shlex
import time

from support.common import KEY, MARK, http_preset
from support.programs import Run


def ruled(url, **keys):
    return http_preset(url, **{"allowed_methods": None, "allowed_paths": None, **keys})


def test_a_rule_has_its_own_approval_and_the_strictest_holds(warden, desktop, upstream):
    rules = ["GET /.*", {"rule": "POST /notes", "approval": "prompt"}, {"rule": "GET /private", "approval": "prompt"}]
    agent = warden.set_up(ruled(upstream.url, rules=rules)).serve()
    for method, path in [("GET", "/notes"), ("POST", "/notes"), ("GET", "/private"), ("GET", "/Private/"), ("POST", "/Notes")]:
        agent.http(path, method)
    assert warden.decisions() == ["auto", "approved", "approved", "approved", "refused"]
    warden.config.write_text(ruled(upstream.url, rules=[{"rule": "GET /x", "approval": "auto"}], approval="prompt"))
    warden.serve().http("/x")
    assert warden.decisions()[-1] == "approved"


def test_a_rate_limit_holds_across_servers(warden, upstream):
    warden.set_up(http_preset(upstream.url, rate_limit="5/hour") + http_preset(upstream.url, "quick", rate_limit="1/s"))
    agents = [warden.serve() for _ in range(3)]
    agents[0].http("/no")
    results = [agent.result(ident) for agent, ident in [(agent, agent.start_http()) for _ in range(6) for agent in agents]]
    waits = [int(re.search(r"Retry in (\d+) seconds", result.error)[1]) for result in results if result.failed]
    assert len(upstream.requests) == 5 and len(waits) == 13 and all(3400 < wait <= 3601 for wait in waits)
    agents[0].http(preset="quick"), time.sleep(1.05)
    assert agents[1].http(preset="quick")["status"] == 200


def test_hidden_fields_are_hidden_at_any_depth(warden, upstream):
    upstream.answer({"data": [{"id": 1, "client_secret": "pi_1"}, {"client_secret": None}]})
    body = warden.set_up(http_preset(upstream.url, hidden_fields=["client_secret"])).serve().http()["body"]
    assert body == {"data": [{"id": 1, "client_secret": MARK}, {"client_secret": None}]}


def test_patterns_that_miss_their_aim_get_a_warning(warden):
    warden.run("init")
    warden.config.write_text(http_preset("https://a.test", denied_paths=["/admin/*", "secret"], rules=["GET, POST /repos/*"]) + http_preset("https://a.test", "b", rules=["GET /pets/{id}"]))
    said = warden.run("preset", "confirm").stderr
    assert all(f"`{path}` will not match" in said for path in ("/admin/*", "secret", "/repos/*")) and "write [^/]+" in said and "secret add key" in said


def test_s3_passes_only_known_headers_and_parameters(warden, upstream):
    warden.set_up("", aws_access_key_id="AKIAREALKEYID7654321", aws_secret_access_key=KEY)
    warden.run("preset", "scaffold", "s3", "--base-url", upstream.url), warden.run("approval", "s3", "auto", "--confirm-auto")
    agent, run = warden.serve(), Run(warden)
    signed = {"Authorization": f"AWS4-HMAC-SHA256 Credential={run.env['AWS_ACCESS_KEY_ID']}/20260101/us-east-1/s3/aws4_request, Signature=0"}

    def put(target, **headers):
        return run.request(upstream.url + target, "PUT", b"x", signed, {name.replace("_", "-"): value for name, value in headers.items()})
    for header, value in dict(x_amz_acl="public-read", x_invented_later="1").items():
        assert f"preset allow --header={header.replace('_', '-')} s3" in put("/a", **{header: value}).text
    for query in ["acl", "%6Cegal-hold"]:
        assert put(f"/a?{query}").status == 403 and "`allowed_parameters`" in agent.http(f"/a?{query}", "PUT", "s3").error
    assert upstream.requests == [] and put("/a?partNumber=1&uploadId=2", x_amz_meta_team="shop", x_amz_acl="private").status == 200
    fix = shlex.split(agent.http("/a", "PUT", "s3", query={"tagging": ""}).error.rpartition("mcp-warden ")[2])
    warden.run(*fix)
    assert put("/a?tagging").status == 200 and put("/a?acl").status == 403


def test_redirect_hosts_take_no_wildcard_over_a_public_suffix(warden, upstream):
    warden.set_up(http_preset(upstream.url))
    for entry in ["*.co.uk", "logs*.blob.core.windows.net"]:
        assert "public suffix" in warden.run("preset", "set", "api", "redirect_hosts", f'["{entry}"]', code=1).stderr
    warden.run("preset", "set", "api", "redirect_hosts", '["*.githubusercontent.com", "productionresultssa*.blob.core.windows.net"]')
    assert "productionresultssa*" not in warden.run("preset", "scaffold", "github-read", "--dry-run").stdout
