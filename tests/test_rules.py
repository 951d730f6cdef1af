"""Rules, denied paths, rate limits and GraphQL."""

import re
import shlex
import time

import pytest

from support.common import KEY, MARK, http_preset
from support.programs import Run


def ruled(url, **keys):
    return http_preset(url, **{"allowed_methods": None, "allowed_paths": None, **keys})


def test_a_rule_pairs_methods_with_a_path(warden, upstream):
    agent = warden.set_up(ruled(upstream.url, rules=["GET /pets/[^/]+", "delete,PUT /cache"], allowed_methods=["POST"], allowed_paths=["/old"])).serve()
    allowed = {(method, path) for method in ("GET", "DELETE", "POST") for path in ("/pets/1", "/cache", "/old") if not agent.http(path, method).failed}
    assert allowed == {("GET", "/pets/1"), ("DELETE", "/cache"), ("POST", "/old")}
    assert "GET /pets/[^/]+" in agent.http("/pets").error and agent.call("list_presets")["presets"][0]["rules"][1] == "DELETE,PUT /cache"


def test_a_rule_has_its_own_approval_and_the_strictest_holds(warden, desktop, upstream):
    rules = ["GET /.*", {"rule": "POST /notes", "approval": "prompt"}, {"rule": "GET /private", "approval": "prompt"}]
    agent = warden.set_up(ruled(upstream.url, rules=rules)).serve()
    for method, path in [("GET", "/notes"), ("POST", "/notes"), ("GET", "/private"), ("GET", "/Private/"), ("POST", "/Notes")]:
        agent.http(path, method)
    assert warden.decisions() == ["auto", "approved", "approved", "approved", "refused"]
    warden.config.write_text(ruled(upstream.url, rules=[{"rule": "GET /x", "approval": "auto"}], approval="prompt"))
    warden.serve().http("/x")
    assert warden.decisions()[-1] == "approved"


def test_denied_paths_win_in_any_spelling(warden, upstream):
    agent = warden.set_up(ruled(upstream.url, rules=["GET /.*"], denied_paths=["/admin(/.*)?", "/keys"])).serve()
    for path in ["/admin", "/admin/x", "/ADMIN", "/%61dmin", "/%2561dmin", "/keys/", "/keys;x", "/ｋeys", "/admin%2Fx", "/keys?a=1"]:
        assert "denied_paths" in agent.http(path).error, path
    assert agent.http("/administrator")["status"] == 200


def test_a_rate_limit_holds_across_servers(warden, upstream):
    warden.set_up(http_preset(upstream.url, rate_limit="5/hour") + http_preset(upstream.url, "quick", rate_limit="1/s"))
    agents = [warden.serve() for _ in range(3)]
    agents[0].http("/no")
    results = [agent.result(ident) for agent, ident in [(agent, agent.start_http()) for _ in range(6) for agent in agents]]
    waits = [int(re.search(r"Retry in (\d+) seconds", result.error)[1]) for result in results if result.failed]
    assert len(upstream.requests) == 5 and len(waits) == 13 and all(3400 < wait <= 3601 for wait in waits)
    agents[0].http(preset="quick"), time.sleep(1.05)
    assert agents[1].http(preset="quick")["status"] == 200


def test_graphql_is_limited_to_queries_by_parsing(warden, upstream):
    agent = warden.set_up(http_preset(upstream.url, graphql="queries")).serve()
    for document in ["{ a }", 'query mutation { mutation(x: "mutation { a }") } # mutation', "query Q { ...F } fragment F on T { a }"]:
        assert agent.http(method="POST", body={"query": document, "variables": {}})["status"] == 200
    assert agent.http(query={"query": "{ a }"})["status"] == 200
    write = "mutation { a }"
    for arguments in [dict(body={"query": document}) for document in (write, f"# x\r{write}", f"query Q {{ a }} {write}", "subscription { a }", "{" * 9999, 5)] + [
            dict(body=[{"query": "{ a }"}, {"query": write}]), dict(body=f'{{"query": "{write}", "query": "{{ a }}"}}'), dict(body={"id": "stored"}),
            dict(body={"query": "{ a }", "Query": write}), dict(body={"query": "{ a }"}, query={"query": write}), dict(body={"query": write}, body_format="form"),
            dict(body=write, body_format="text", headers={"Content-Type": "application/graphql"})]:
        assert "queries only" in agent.http(method="POST", **arguments).error, arguments
    assert len(upstream.requests) == 4


def test_hidden_fields_are_hidden_at_any_depth(warden, upstream):
    upstream.answer({"data": [{"id": 1, "client_secret": "pi_1"}, {"client_secret": None}]})
    body = warden.set_up(http_preset(upstream.url, hidden_fields=["client_secret"])).serve().http()["body"]
    assert body == {"data": [{"id": 1, "client_secret": MARK}, {"client_secret": None}]}


def test_patterns_that_miss_their_aim_get_a_warning(warden):
    warden.run("init")
    warden.config.write_text(http_preset("https://a.test", denied_paths=["/admin/*", "secret"], rules=["GET, POST /repos/*"]) + http_preset("https://a.test", "b", rules=["GET /pets/{id}"]))
    said = warden.run("preset", "confirm").stderr
    assert all(f"`{path}` will not match" in said for path in ("/admin/*", "secret", "/repos/*")) and "write [^/]+" in said and "secret add key" in said


@pytest.mark.parametrize("usual", ["auto", "prompt"])
def test_the_strictest_rule_holds_in_every_spelling(warden, desktop, upstream, usual):
    rules = [{"rule": "GET,HEAD /.*", "approval": "auto"}, {"rule": "GET /private", "approval": "prompt"}]
    agent = warden.set_up(ruled(upstream.url, rules=rules, approval=usual)).serve()
    calls = [("/private/", "GET"), ("/Private", "GET"), ("/%70rivate", "GET"), ("/private;x", "GET"), ("/private", "HEAD")]
    upstream.answer(b"")
    for path, method in [("/public", "GET"), *calls]:
        agent.http(path, method)
    assert warden.decisions() == ["auto"] + ["approved"] * len(calls)


def test_a_body_has_one_reading(warden, upstream):
    agent = warden.set_up(http_preset(upstream.url, graphql="queries") + http_preset(upstream.url, "plain")).serve()
    body = {"query": '{ a(x: "+ACI-) } mutation { b(x: +ACI-") }'}
    for label in ["charset=utf-7", 'CHARSET="UTF-7"', "charset=utf-8; charset=utf-16le", "charset*=utf-8\'\'utf-7", "charset=ibm037"]:
        for preset in ("api", "plain"):
            assert "charset=utf-8" in agent.http(method="POST", preset=preset, body=body, headers={"Content-Type": f"application/json; {label}"}).error
    assert agent.http(method="POST", body=body, headers={"Content-Type": "application/json; a=b, application/graphql"}).failed
    as_utf16 = '{"_method":"DELETE"}'.encode("utf-16-le").decode()
    assert "override" in agent.http(method="POST", preset="plain", body=as_utf16, body_format="text", headers={"Content-Type": "application/json"}).error
    assert upstream.requests == []
    for label in ("UTF-8", "iso-8859-1"):
        assert agent.http(method="POST", body=body, headers={"Content-Type": f"application/json; charset={label}"})["status"] == 200


def test_a_denial_holds_where_a_server_trims_segments_or_folds_case(warden, upstream):
    agent = warden.set_up(http_preset(upstream.url, allowed_paths=["/.*"], denied_paths=["/adm/.*", "/private"])).serve()
    assert all(agent.http(path).failed for path in ["/adm./y", "/adm%20/y", "/%20adm/y", "/pr\u0131vate"])
    assert agent.http("/admin/y")["status"] == 200


def test_s3_passes_only_known_headers_and_parameters(warden, upstream):
    warden.set_up("", aws_access_key_id="AKIAREALKEYID7654321", aws_secret_access_key=KEY)
    warden.run("preset", "scaffold", "s3", "--base-url", upstream.url), warden.run("approval", "s3", "auto", "--confirm-auto")
    agent, run = warden.serve(), Run(warden)
    signed = {"Authorization": f"AWS4-HMAC-SHA256 Credential={run.env['AWS_ACCESS_KEY_ID']}/20260101/us-east-1/s3/aws4_request, Signature=0"}

    def put(target, **headers):
        return run.request(upstream.url + target, "PUT", b"x", signed, {name.replace("_", "-"): value for name, value in headers.items()})
    for header, value in dict(x_amz_acl="public-read", x_goog_copy_source="b/k", x_amz_rename_source="k", x_amz_grant_read="id=1", x_amz_object_lock_mode="COMPLIANCE",
                              x_amz_trailer="x-amz-acl", x_amz_meta_snowball_auto_extract="true", x_invented_later="1").items():
        assert f"preset allow --header={header.replace('_', '-')} s3" in put("/a", **{header: value}).text
    for query in ["renameObject", "retention", "acl", "tagging", "%6Cegal-hold", "partNumber=1&x-amz-acl=public-read", "uploads;acl", "UploadId=1"]:
        assert put(f"/a?{query}").status == 403 and "`allowed_parameters`" in agent.http(f"/a?{query}", "PUT", "s3").error
    assert upstream.requests == [] and put("/a?partNumber=1&uploadId=2", x_amz_meta_team="shop", x_amz_acl="private").status == 200
    fix = shlex.split(agent.http("/a", "PUT", "s3", query={"tagging": ""}).error.rpartition("mcp-warden ")[2])
    warden.run(*fix)
    assert put("/a?tagging").status == 200 and put("/a?acl").status == 403


def test_redirect_hosts_take_no_wildcard_over_a_public_suffix(warden, upstream):
    warden.set_up(http_preset(upstream.url))
    for entry in ["*.co.uk", "*.github.io", "logs*.blob.core.windows.net"]:
        assert "public suffix" in warden.run("preset", "set", "api", "redirect_hosts", f'["{entry}"]', code=1).stderr
    warden.run("preset", "set", "api", "redirect_hosts", '["*.githubusercontent.com", "productionresultssa*.blob.core.windows.net"]')
    assert "productionresultssa*" not in warden.run("preset", "scaffold", "github-read", "--dry-run").stdout
