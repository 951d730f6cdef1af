"""Another name for a hidden field, or another address of a denied repository, gets no further than the usual one."""

import gzip
import json

import pytest

from support.common import MARK
from support.programs import Run, program_preset

JSON = {"Content-Type": "application/json"}


def scaffold(warden, upstream, name):
    warden.set_up("")
    warden.run("preset", "scaffold", name, "--base-url", upstream.url, "--secret-name", "key")
    warden.run("approval", name, "auto", "--confirm-auto")
    return warden


@pytest.mark.parametrize("name, field", [("github-graphql", "tempCloneToken")])
def test_an_alias_reads_no_hidden_field(warden, upstream, name, field):
    agent = scaffold(warden, upstream, name).serve()
    aliased, plain = {"query": f"{{ node {{ a: {field} }} }}"}, {"query": f"{{ node {{ b: id {field} }} }}"}
    in_fragment = {"query": f"{{ node {{ ...F }} }} fragment F on T {{ a: {field} }}"}
    for arguments in [dict(body=aliased), dict(body=in_fragment), dict(body=[plain, aliased]), dict(body=plain, query=aliased)]:
        assert "`hidden_fields`" in agent.http("/graphql", "POST", name, **arguments).error
    assert upstream.requests == []
    upstream.answer({"data": {"node": {"b": 1, field: "private"}}})
    assert agent.http("/graphql", "POST", name, body=plain)["body"]["data"]["node"] == {"b": 1, field: MARK}


def test_an_alias_is_refused_in_any_body_of_any_preset(warden, upstream):
    warden.set_up(program_preset(upstream, hidden_fields=["secret"], allow_files=True))
    agent, run, document = warden.serve(), Run(warden), "{ a: secret }"
    body = json.dumps({"query": document}).encode()
    (warden.home / "query.json").write_bytes(body)
    for arguments in [dict(query={"query": document}), dict(body={"query": document}, body_format="form"), dict(body=document, body_format="text"),
                      dict(body=body.decode() + "}", body_format="text", headers=JSON), dict(body_file="~/query.json"), dict(files={"operations": "~/query.json"})]:
        assert "`hidden_fields`" in agent.http(method="POST", **arguments).error
    for sent, headers in [(body, JSON), (body, {}), (gzip.compress(body), {**JSON, "Content-Encoding": "gzip"}), (body.decode().encode("utf-16"), JSON),
                          (iter([body[:14], body[14:]]), JSON), (b" " * (2 << 20) + body, JSON)]:
        assert "`hidden_fields`" in run.request(f"{upstream.url}/ok", "POST", sent, more=headers).text
    assert run.request(f"{upstream.url}/ok?query=%7Ba:secret%7D").status == 403 and upstream.requests == []
    assert run.request(f"{upstream.url}/ok", "POST", b'{"query": "{ a: id secret }"}', more=JSON).status == 200


@pytest.mark.parametrize("body, headers", [
    ("name\ncafé\n".encode("latin-1"), {"Content-Type": "text/csv; charset=iso-8859-1"}),
    (b"\x05\x10bytes", {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}),
    (b"# Notes\nUse {x}\ntype: secret\n", {"Content-Type": "text/markdown"}),
    (b'{"message": "failed: secret not found"}\n' * 2, {"Content-Type": "application/x-ndjson"}),
], ids=["CSV", "protobuf", "Markdown", "NDJSON"])
def test_an_upload_that_is_not_graphql_is_sent_as_it_is(warden, upstream, body, headers):
    run = Run(warden.set_up(program_preset(upstream, hidden_fields=["secret"])))
    upstream.answer({})
    for sent in (body, body * ((5 << 20) // len(body))):
        assert run.request(f"{upstream.url}/ok", "POST", sent, more=headers).status == 200 and upstream.last.body == sent


def test_a_search_or_an_issue_may_mention_a_hidden_field(warden, upstream):
    warden.set_up(program_preset(upstream, hidden_fields=["secret"], allow_files=True))
    agent, run = warden.serve(), Run(warden)
    upstream.answer({})
    (warden.home / "notes.md").write_text("Use {x}\ntype: secret")
    issue, search = {"body": "Use { a: secret }"}, {"query": "status:secret AND name:'{x}'"}
    for arguments in [dict(body=issue), dict(body={"query": {"match": {"text": "failed: secret"}}}), dict(body=search, body_format="form"),
                      dict(query=search), dict(body_file="~/notes.md"), dict(body=search, files={"file": "~/notes.md"})]:
        assert agent.http(method="POST", **arguments)["status"] == 200
    assert "`hidden_fields`" in agent.http(method="POST", body={"query": "{ a: secret }"}, files={"file": "~/notes.md"}).error
    assert run.request(f"{upstream.url}/ok", "POST", json.dumps([issue] * 60_000).encode(), more=JSON).status == 200


def test_a_column_is_hidden_by_where_it_comes_from(connect, sql):
    sql.sql(sql.write("UPDATE TBL SET word = concat('private', id)"))
    queries = {"alias": "SELECT id AS n, word AS w FROM TBL ORDER BY id"}
    if sql.is_postgres:
        sql.sql(sql.write("CREATE TABLE TBL_outer AS SELECT id AS n, ARRAY[t] AS rows FROM TBL t"))
        queries |= {"row": "SELECT id AS n, t AS w FROM TBL t ORDER BY id", "record": "SELECT id AS n, (id, word) AS w FROM TBL ORDER BY id",
                    "deep": "SELECT n, o AS w FROM TBL_outer o ORDER BY n", "with": "WITH t (n, w) AS (SELECT * FROM TBL) SELECT * FROM t ORDER BY n",
                    "nested": "SELECT n, w FROM (SELECT id AS n, word AS w FROM TBL) t ORDER BY n",
                    "later": "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; UPDATE TBL SET id = id RETURNING id AS n, word AS w"}
    query = connect(sql, {name: sql.write(text) for name, text in queries.items()}, hidden_fields=["Word"])
    assert {name: query(name)["rows"][0] for name in queries} == dict.fromkeys(queries, {"n": 1, "w": MARK})


@pytest.mark.parametrize("name, denied, refused, allowed", [
    ("github-read", "/repos/acme/payroll(/.*)?", ["/repositories/42/contents/a", "/search/code?q=salary", "/search/issues?q=repo:ACME/payroll", "/issues"],
     ["/repos/acme/shop/issues?page=2", "/search/code?q=cart+repo:acme/shop"]),
])
def test_a_denied_repository_has_no_other_address(warden, upstream, name, denied, refused, allowed):
    agent, run = scaffold(warden, upstream, name).serve(), Run(warden)
    placeholder = next(run.env[variable] for variable in ("GH_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN") if variable in run.env)
    assert not any(agent.http(path, preset=name).failed for path in refused)
    warden.run("preset", "deny", name, denied), upstream.requests.clear()
    for path in refused:
        assert denied in agent.http(path, preset=name).error
        assert denied in run.request(upstream.url + path, headers={"Authorization": f"token {placeholder}"}).text
    assert upstream.requests == [] and all(agent.http(path, preset=name)["status"] == 200 for path in allowed)


def test_a_repository_that_the_api_denies_is_not_fetched(warden):
    warden.run("preset", "scaffold", "gitea-write"), warden.run("preset", "deny", "gitea-write", "/api/v1/repos/acme/payroll(/.*)?")
    for repository, code in [("acme/payroll", 1), ("acme/shop", 0)]:
        warden.run("preset", "test", "gitea-write", "--fetch", repository, code=code)
