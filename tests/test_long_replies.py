"""Replies that do not fit a result: parts, fields, streams that do not end, and the headers that come with them."""

import gzip
import json
import random

import pytest

from support.common import KEY, MARK, http_preset
from support.upstream import chunked, reply

ISSUES = [{"number": n, "title": f"Issue {n}", "user": {"login": "ann", "id": 7}, "labels": [{"name": "bug", "id": 1}], "body": "é" * 900} for n in range(100)]


def parts(agent, **arguments):
    results = [agent.http(**arguments)]
    while (offset := results[-1].data.get("next_offset")) is not None:
        assert f"`offset` {offset}" in results[-1]["notice"]
        results.append(agent.http(offset=offset, **arguments))
    assert all(len(result.text.encode()) <= 65536 for result in results)
    return results


def test_the_parts_of_a_text_join_to_all_of_it(agent, upstream):
    text = "".join(f'line {n} "é€😀" {KEY}\n' for n in range(5000))
    upstream.answer(text.encode(), content_type="text/plain")
    clean = text.replace(KEY, MARK)
    results = parts(agent)
    assert "".join(result["body"] for result in results) == clean and f"of {len(clean.encode())} bytes" in results[0]["notice"]
    for back in range(1, 45):
        assert agent.http(offset=-back)["body"] == clean.encode()[-back:].decode(errors="ignore")
    assert agent.http(offset="999999999")["body"] == "" and agent.http(offset=-5_000_000)["body"] == results[0]["body"]
    assert "whole number" in agent.http(offset=1.5).error and "reaches back" in agent.http(offset=-1 << 40).error


@pytest.mark.parametrize("send", [reply, lambda body: chunked([body]), lambda body: reply(gzip.compress(body, 1), content_encoding="gzip")], ids=["plain", "chunked", "gzip"])
def test_any_part_of_a_text_that_is_too_long_to_hold(agent, upstream, send):
    log = (b"." * 99 + b"\n") * 110_000 + f"é token={KEY} failed\n".encode() + b"\xff end\n"
    clean = log.replace(KEY.encode(), MARK.encode().ljust(len(KEY), b"*")).replace(b"\xff", b"?")
    upstream.respond = lambda request: send(log)
    assert "`offset` gives a part" in agent.http()["notice"]
    first, end = agent.http(offset=0), agent.http(offset=-27)
    assert first["body"].encode() == log[:first["next_offset"]] and f"of {len(log)} bytes" in first["notice"]
    assert end["body"].encode() == clean[-27:] and "next_offset" not in end.data and "redacted" in end["notice"]
    assert agent.http(offset=11_000_001)["body"].encode() == clean[11_000_002:] and agent.peak_memory_mib() < 80


def test_a_long_text_is_withheld_where_the_preset_looks_at_fields(warden, upstream):
    agent = warden.set_up(http_preset(upstream.url, hidden_fields=["token"])).serve()
    upstream.answer(b"x\n" * 6_000_000 + b"token=private")
    assert agent.http(offset=-10)["body"] is None
    upstream.answer({"token": "private"})
    assert "private" not in agent.http(offset=-12).text + agent.http(fields=["token"]).text


def test_the_next_page_is_named_only_with_a_lists_last_part(agent, upstream):
    upstream.answer(ISSUES, link='</ok?page=2>; rel="next"', x_next_cursor="abc", x_total_count="250")
    *cut, last = results = parts(agent)
    assert sum((result["body"] for result in results), []) == ISSUES and len(cut) >= 2
    assert all(result["headers"].keys() == {"content-type", "content-length", "x-total-count"} for result in cut)
    assert last["headers"]["link"] == '</ok?page=2>; rel="next"' and last["headers"]["x-next-cursor"] == "abc"

    upstream.answer({"total": 250, "data": {"pageInfo": {"endCursor": "abc", "hasNextPage": True}, "nodes": ISSUES}, "next": "/ok?page=2"})
    *cut, last = results = parts(agent)
    assert sum((result["body"]["data"]["nodes"] for result in results), []) == ISSUES
    assert all(result["body"]["total"] == 250 and "abc" not in result.text and "page=2" not in result.text for result in cut)
    assert (last["body"]["next"], last["body"]["data"]["pageInfo"]["endCursor"]) == ("/ok?page=2", "abc")


@pytest.mark.parametrize("pointer", [{"next_page": {"offset": "CUR"}}, {"links": {"next": {"href": "CUR"}}}, {"links": [{"rel": "next", "href": "CUR"}]},
                                     {"offset": "CUR"}, {"LastEvaluatedKey": {"id": "CUR"}}])
def test_a_cursor_of_any_shape_comes_last_even_after_a_huge_element(agent, upstream, pointer):
    upstream.answer({**pointer, "markers": ["x" * 1000] * 100 + ["y" * 100_000]})
    *cut, last = parts(agent)
    assert not any("CUR" in result.text for result in cut) and last["body"] == {**pointer, "markers": []} and len(cut[0]["body"]["markers"]) > 50


def test_a_stray_control_byte_does_not_make_a_log_binary(agent, upstream):
    upstream.answer(b"line\n" * 50 + b"\x0f\0error\n", content_type="text/plain")
    assert agent.http(offset=-6)["body"] == "error\n"


def test_a_list_that_has_shifted_by_a_few_bytes_loses_no_element(agent, upstream):
    for took in [1, 100_000]:
        upstream.answer({"took": 100, "hits": ISSUES})
        first = agent.http()
        upstream.answer({"took": took, "hits": ISSUES})
        assert agent.http(offset=first["next_offset"])["body"]["hits"][0]["number"] <= len(first["body"]["hits"])


def test_following_the_notice_skips_nothing_of_any_json(agent, upstream):
    chance = random.Random(5)
    for _ in range(12):
        items = [f"{n}:" + "x" * chance.choice([10, 3000, 3000, 90_000]) + f":{n}" for n in range(chance.randint(1, 12))]
        body = chance.choice([items, {"a": items, "z": 1}, {"a": items, "b": items}, {"content": "".join(items)}])
        upstream.answer(body)
        results = parts(agent)
        seen = "".join(part if isinstance(part := result["body"], str) else json.dumps(part) for result in results)
        assert all(item in seen for item in items)


@pytest.mark.parametrize("arguments", [{}, dict(method="POST", body={"amount": 5})], ids=["read", "write"])
def test_all_parts_come_from_one_request(agent, upstream, arguments):
    upstream.respond = lambda request: reply(ISSUES[len(upstream.requests) - 1:])
    results = parts(agent, **arguments)
    assert len(results) > 2 and sum((result["body"] for result in results), []) == ISSUES and len(upstream.requests) == 1
    assert agent.http(offset=results[0]["next_offset"], **arguments).text == results[1].text
    assert sum((result["body"] for result in parts(agent, **arguments)), []) == ISSUES[1:]


def test_a_write_is_not_sent_again_for_a_part_that_is_no_longer_kept(warden, agent, upstream):
    upstream.answer(ISSUES)
    offset = agent.http(method="POST", body={"amount": 5})["next_offset"]
    assert "not sent again" in agent.http(method="POST", body={"amount": 6}, offset=offset).error
    assert agent.http(method="POST", body={"amount": 5}, offset=offset)["status"] == 200 and len(warden.audit("--writes")) == 1
    later = warden.serve()
    assert "not sent again" in later.http(method="POST", body={"amount": 5}, offset=offset).error and len(upstream.requests) == 1
    for result in (later.http(offset=offset), later.http(method="POST", body={"query": "{ issues { title } }"}, offset=offset)):
        assert "a new request" in result["notice"] and result["body"][0] in ISSUES[1:]


def test_fields_make_a_long_list_fit(agent, upstream):
    upstream.answer(ISSUES)
    kept = [{"number": n, "user": {"login": "ann"}, "labels": [{"name": "bug"}]} for n in range(100)]
    for fields in [["number", "user.login", "labels.name"], ["[].number", "[].user.login", "[].labels[].name"], "number, user.login,labels.name"]:
        result = agent.http(fields=fields)
        assert result["body"] == kept and "notice" not in result.data
    assert "Not in the body: user.nme. It has: number, title, user, labels, body" in agent.http(fields=["number", "user.nme"])["notice"] and "not a path" in agent.http(fields=["a..b"]).error
    upstream.answer({"@odata.nextLink": "n", "value": [{"id": 1, "a": 2, "b": 3}], "other": 4})
    assert agent.http(fields=["@odata.nextLink", "value[].id", "value.a"]).data["body"] == {"@odata.nextLink": "n", "value": [{"id": 1, "a": 2}]}
    upstream.answer({"message": "Not Found"}, 404)
    assert agent.http(fields=["number"], offset=60_000)["body"] == {"message": "Not Found"}
    upstream.answer(b"plain")
    assert "`fields` was ignored" in agent.http(fields=["number"])["notice"]


def test_fields_reach_nothing_that_the_preset_leaves_out(warden, upstream):
    agent = warden.set_up(http_preset(upstream.url, response_fields=["id"])).serve()
    upstream.answer({"id": 1, "salary": 9})
    assert agent.http(fields=["id", "salary"])["body"] == {"id": 1} and "salary" not in agent.http(fields=["other"]).text


def test_an_event_stream_that_does_not_end_gives_what_came(warden, upstream):
    agent = warden.set_up(http_preset(upstream.url, timeout_seconds=1)).serve()

    def stalls(content_type):
        return lambda request: b"".join(chunked([f"data: {KEY}\n\ndata: 2\n\ndata: {KEY[:12]}".encode()], ends=False, content_type=content_type))
    upstream.respond = stalls("text/event-stream")
    result = agent.http()
    assert result["body"] == f"data: {MARK}\n\ndata: 2\n\n" and result["unfinished"] and result["notice"].startswith("Unfinished")
    upstream.respond = lambda request: b"".join(chunked([b"data: 0123456\n\n" * 9000], ends=False, content_type="text/event-stream"))
    result = agent.http()
    assert result["body"].endswith("\n") and "next_offset" not in result.data and "The rest is dropped" in result["notice"]
    upstream.respond = stalls("text/plain")
    assert "timed out" in agent.http().error
    upstream.answer(b"data: 1\n\n", content_type="text/event-stream")
    assert agent.http().data.keys() == {"status", "headers", "body"}


def test_the_headers_that_explain_a_reply_are_kept(agent, upstream):
    kept = ["www_authenticate", "x_github_request_id", "x_amz_request_id", "x_amzn_errortype", "x_amzn_requestid", "x_next_cursor", "x_ms_continuation", "content_disposition"]
    upstream.answer(b"no", 401, set_cookie="a=b", x_page_cookie="a", x_internal="a", **{name: "v" for name in kept})
    assert agent.http()["headers"] == {"content-length": "2", **{name.replace("_", "-"): "v" for name in kept}}
    # How well a guess compresses beside the key would tell how near it is.
    upstream.answer(gzip.compress(KEY.encode()), content_encoding="gzip")
    assert agent.http()["headers"] == {}


def test_all_the_tools_take_under_8_kb(warden, upstream, postgres):
    agent = warden.set_up(http_preset(upstream.url, allow_files=True) + postgres.preset({}, sql="readonly"), key=KEY, db_password="not-used-here").serve()
    listed = agent.request("tools/list")["result"]
    assert len(listed["tools"]) == 9 and len(json.dumps(listed, separators=(",", ":"))) < 8000
    warden.run("approval", "db", "deny")
    assert len(agent.request("tools/list")["result"]["tools"]) == 7
