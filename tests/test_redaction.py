"""Redaction answers no guess, finds near echoes, and leaves JSON as JSON. Hidden fields stay hidden."""

import csv
import io
import time

import pytest

from support.common import KEY, MARK, http_preset
from support.servers import PASSWORD
from support.upstream import reply
from test_ssh import run, script, serve

LONG_KEY = "sk_live_0aB1cD2eF3gH4iJ5kL6mN7oP8qR9sTuV"


def test_cut_ssh_output_answers_no_guess(warden, sshd):
    agent, lines, file = serve(warden, sshd), sshd.key.splitlines(), warden.home / "probe"
    for end in (64_512, 80_896, 64_512 + (128 << 10)):
        results = set()
        for guess in (lines[4][:12], "A1b2C3d4E5f6"):
            start = (lines[1] + "\n") * 600
            file.write_text(start + "." * (end - len(start) - len(guess)) + guess + "\nmore")
            results.add(run(agent, f"cat {file}").text.replace(guess, "GUESS"))
        assert len(results) == 1


def test_timed_out_ssh_output_answers_no_guess(warden, sshd):
    agent = serve(warden, sshd, timeout_seconds=2)
    idents = [agent.start("ssh_exec", preset_name="box", command=script(warden, f"echo line; printf {guess}; sleep 9"))
              for guess in (sshd.key.splitlines()[4][:12], "A1b2C3d4E5f6")]
    assert [agent.result(ident)["stdout"] for ident in idents] == ["line\n"] * 2


def test_near_echoes_are_redacted_and_the_result_says_so(warden, upstream):
    quoted = 'pa"ss\'word-Xy7"Q'
    presets = http_preset(upstream.url) + http_preset(upstream.url, "quoted", auth={"type": "bearer", "secret": "quoted"})
    agent = warden.set_up(presets, key=LONG_KEY, quoted=quoted).serve()
    upstream.answer({"start": f"bad key {LONG_KEY[:-4]}****", "end": f"...{LONG_KEY[4:]} is bad", "little": LONG_KEY[:12]})
    result = agent.http()
    assert result["body"] == {"start": f"bad key {MARK}", "end": f"{MARK} is bad", "little": LONG_KEY[:12]}
    assert "redacted" in result["notice"]
    sheet = io.StringIO()
    csv.writer(sheet).writerow([quoted])
    upstream.answer((sheet.getvalue() + "'" + quoted.replace("'", "''") + "'").encode())
    assert agent.http(preset="quoted")["body"] == f"\"{MARK}\"\r\n'{MARK}'"
    upstream.answer({"nothing": "secret"})
    assert "notice" not in agent.http().data


@pytest.mark.parametrize("start, charset", [(b"", "utf-16le"), (b"", "utf-16be"), (b"\xff\xfe", "utf-8"), (b"\x88", "shift_jis")])
def test_a_wrong_charset_does_not_disguise_an_echo(agent, upstream, start, charset):
    upstream.answer(start + KEY.encode(), content_type=f"text/plain; charset={charset}")
    result = agent.http()
    assert result["body"] is None and "charset" in result["notice"]


def test_utf16_in_a_commands_output_is_redacted(warden, sshd):
    (warden.home / "key").write_bytes(sshd.key.splitlines()[4].encode("utf-16-le"))
    assert run(serve(warden, sshd), f"cat {warden.home}/key")["stdout"].strip("\0") == MARK


@pytest.mark.parametrize("password", ["password", "1234"])
def test_a_short_secret_breaks_no_result(warden, postgres, password):
    user = f"short_{password}"
    postgres.sql(f"CREATE USER {user} PASSWORD '{password}'", "admin")
    warden.set_up(postgres.preset({"q": "SELECT 1234 AS n, 'private' AS password, 7 AS id"}, user=user, hidden_fields=["password"]))
    assert "guessed" in warden.run("secret", "add", "db_password", input=password).stderr
    assert "`db_password` is short or common" in warden.run("doctor").stdout
    result = warden.serve().call("db_query", preset_name="db", query_name="q")
    [row] = result["rows"]
    assert row["id"] == 7 and "private" not in result.text and "redacted" in result["notice"]


@pytest.mark.parametrize("body, is_withheld", [
    ('{"id":1,"client_secret":"pi_123"', True),
    ('{"url":"https://a.test/?payment_intent_client_secret=pi_123"}', False),
], ids=range(2))
def test_hidden_fields_hide_or_withhold(warden, upstream, body, is_withheld):
    upstream.answer(body.encode(), location="/next?client_secret=pi_123")
    agent = warden.set_up(http_preset(upstream.url, hidden_fields=["client_secret"])).serve()
    result = agent.http()
    assert "pi_123" not in result.text and (result["body"] is None) == is_withheld
    assert ("hidden_fields" if is_withheld else "hidden field") in result["notice"]
    upstream.answer(b"Bad gateway", 502)
    assert agent.http()["body"] == "Bad gateway"


def test_hidden_columns_stay_hidden_in_joins_deep_rows_and_errors(connect, sql):
    sql.sql(sql.write("UPDATE TBL SET word = concat('private', id); CREATE UNIQUE INDEX TBL_i ON TBL (id)"))
    deep = "'" + "[" * 100 + "]" * 100 + "'" + ("::json" if sql.is_postgres else "")
    failing = "SELECT word::int FROM TBL" if sql.is_postgres else "UPDATE TBL SET id = word"
    queries = {"join": "SELECT a.word, b.word, a.word AS WORD FROM TBL a JOIN TBL b USING (id)", "deep": f"SELECT {deep} AS d, word FROM TBL", "error": failing}
    query = connect(sql, {name: sql.write(text) for name, text in queries.items()}, hidden_fields=["word"])
    assert set(query("join")["rows"][0].values()) == {MARK} and query("deep")["rows"][0]["word"] == MARK
    assert "private" not in query("error").error and "hidden_fields" in query("error").error


def test_redis_hash_fields_are_hidden(connect, redis):
    redis.command("HSET", "account", "name", "Ada", "token", "private")
    redis.command("XADD", "logins", "*", "token", "private")
    templates = {"all": "HGETALL account", "get": "HGET account $1", "some": "HMGET account name token", "scan": "HSCAN account 0",
                 "stream": "XRANGE logins - +", "values": "HVALS account"}
    query = connect(redis, templates, hidden_fields=["token"])
    assert query("all")["rows"] == [["name", "Ada", "token", MARK]] and query("some")["rows"] == [["Ada", MARK]]
    assert query("get", "token")["rows"] == [MARK] and query("get", "name")["rows"] == ["Ada"]
    assert all(MARK in query(name).text and "private" not in query(name).text for name in ("scan", "stream"))
    assert query("values")["rows"] == [] and "withheld" in query("values")["notice"]


def test_a_huge_value_is_not_converted_whole_and_its_cut_splits_no_secret(connect, postgres):
    query = connect(postgres, {"huge": "SELECT repeat('x', 200000000) AS v, 1 AS n", "edge": "SELECT repeat('. ', 16380) || $1 || repeat(' .', 6000000) AS v"})
    result = query("huge")
    assert result["rows"][0]["n"] == 1 and "start of 200000000 bytes" in result["notice"] and query.agent.peak_memory_mib() < 450
    assert query("edge", PASSWORD)["rows"][0]["v"].endswith(f". {MARK}")


def test_a_deeply_nested_reply_holds_up_no_other_call(warden, upstream):
    deep = ('{"a":' * 98 + "[" + "1," * 5_000_000 + "1]" + "}" * 98).encode()

    def respond(request):
        if request.target == "/ok/small":
            time.sleep(0.3)
        return reply(deep if request.target == "/ok/deep" else b"{}")

    upstream.respond = respond
    agent = warden.set_up(http_preset(upstream.url, hidden_fields=["x"], timeout_seconds=100)).serve()
    slow, small = agent.start_http("/ok/deep"), agent.start_http("/ok/small")
    assert agent.result(small)["status"] == 200 and slow not in agent.answers
    assert "of 5000001 elements" in agent.result(slow)["notice"]
