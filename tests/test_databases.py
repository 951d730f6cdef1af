"""db_query, against real PostgreSQL, MariaDB and Redis."""

import json

import pytest

from support.common import MARK, eventually
from support.servers import PASSWORD


@pytest.fixture(params=["postgres", "mariadb", "redis"])
def any_database(request):
    server = request.getfixturevalue(request.param)
    server.echo = {"postgres": "SELECT $1::text AS v", "mariadb": "SELECT ? AS v", "redis": "ECHO $1"}[request.param]
    return server


def test_values_stay_values_and_a_wrong_one_is_named(warden, connect, sql):
    query = connect(sql, {"find": {"template": sql.write("SELECT id FROM TBL WHERE id >= ? AND word = ?"), "param_types": ["int8", "text"]}})
    assert query("find", "3", "b").data == {"rows": [{"id": 3}], "rows_affected": 1}
    assert query("find", 0, "x' OR '1'='1")["rows"] == query("find", 0, None)["rows"] == []
    assert warden.calls()[0]["summary"] == f"db {sql.kind} 127.0.0.1 → find (2 param)"
    for params, problem in [(["x", "a"], "parameter 1 (int8)"), ([0] * 33, "32")]:
        assert problem in query("find", *params).error
    assert "It has: find" in query("SELECT 1").error


def test_postgres_binds_what_the_statement_needs(connect, postgres):
    postgres.sql("CREATE OR REPLACE PROCEDURE twice(INOUT n numeric) LANGUAGE sql AS 'SELECT 2 * n'")
    query = connect(postgres, {
        "uuid": {"template": "SELECT $1 = gen_random_uuid() AS v", "param_types": ["text"]},
        "bare": {"template": "SELECT $1 AS a, $2 AS b", "param_types": ["int8", "bool"]},
        "sum": {"template": "SELECT $1 + $2 AS v; -- done", "param_types": ["int", "int"]},
        "any": "SELECT E'\\'' <> '' AND 2 = ANY($1) AS v, $q$$2$q$ AS w", "call": "CALL twice($1)", "two": "SELECT 1; SELECT 2", "vacuum": "VACUUM pg_am"})
    assert query("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")["rows"] == [{"v": False}]
    assert "parameter 1 is not a valid uuid" in query("uuid", "nope").error
    assert query("bare", 5, True)["rows"] == [{"a": 5, "b": True}] and query("sum", 1, 2)["rows"] == [{"v": 3}]
    assert query("any", [1, 2])["rows"] == query("any", "[2]")["rows"] == [{"v": True, "w": "$2"}]
    assert query("call", 10**30 + 1)["rows"] == [{"n": str(2 * 10**30 + 2)}]
    assert query("two")["rows_affected"] == 2 and query("vacuum")["rows"] == []


def test_the_server_enforces_readonly_and_counts_writes(connect, sql):
    if sql.is_postgres:
        sql.sql(sql.write("CREATE FUNCTION TBL_f() RETURNS int LANGUAGE sql AS 'DELETE FROM TBL RETURNING 1'"))
        sly = "WITH gone AS (DELETE FROM TBL RETURNING id) SELECT * FROM gone"
    else:
        sql.sql(sql.write("DELIMITER //\nCREATE FUNCTION TBL_f() RETURNS int BEGIN DELETE FROM TBL; RETURN 1; END//"
                          "CREATE PROCEDURE TBL_p() BEGIN COMMIT; DELETE FROM TBL; END//"))
        sly = "CALL TBL_p()"
    writes = {f"w{n}": {"template": sql.write(text), "readonly": True} for n, text in enumerate(["DELETE FROM TBL", "SELECT TBL_f()", "DROP TABLE TBL", sly])}
    query = connect(sql, {**writes, "set": sql.write("UPDATE TBL SET word = 'c' WHERE word = ?")})
    assert all("25006" in query(name).error for name in writes)
    assert query("set", "b").data == {"rows": [], "rows_affected": 2}
    assert sql.sql(sql.write("SELECT word FROM TBL ORDER BY id")).split() == ["a", "c", "c"]


def test_rows_stream_up_to_the_cap(connect, sql):
    many = "SELECT generate_series(1, 2000000000) AS n" if sql.is_postgres else "SELECT seq AS n FROM seq_1_to_2000000000"
    queries = {"many": many, "wide": "SELECT repeat('é', 100000) AS v", "all": sql.write("SELECT * FROM TBL"),
               "write": sql.write(f"INSERT INTO TBL (id) {many.replace('2000000000', '20000')} RETURNING id")}
    query = connect(sql, queries, sql.preset(queries, "small", max_response_bytes=40, response_fields=["[].id", "[].n"]))
    result = query("many")
    assert result["rows"] == [{"n": n + 1} for n in range(result["rows_affected"])] and "was stopped" in result["notice"]
    assert 60_000 < len(result.text) <= 65536 and query.agent.peak_memory_mib() < 100
    eventually(lambda: not sql.sessions("state = 'active'" if sql.is_postgres else "command = 'Execute'"))
    assert "of 200000 bytes" in query("wide")["notice"]
    assert query("all", preset="small")["rows"] == [{"id": 1}, {"id": 2}, {"id": 3}]
    assert "`max_response_bytes` (40)" in query("many", preset="small")["notice"]
    assert query("write")["rows_affected"] == 20000 and sql.sql(sql.write("SELECT count(*) FROM TBL")) == "20003"


def test_a_time_out_cancels_the_query_on_the_server(connect, sql):
    query = connect(sql, {"slow": sql.write("UPDATE TBL SET word = concat('late', SLEEP(50))"), "quick": "SELECT 1"}, timeout_seconds=2)
    assert "timed out after 2 s" in query("slow").error
    eventually(lambda: not sql.sessions("state = 'active'" if sql.is_postgres else "command = 'Execute'"), 10)
    assert "late" not in sql.sql(sql.write("SELECT word FROM TBL")) and not query("quick").failed


def test_a_connection_is_kept_and_carries_no_state(connect, sql):
    if sql.is_postgres:
        dirtying = ["SELECT set_config('my.mark', 'left', false), pg_advisory_lock(77)", "SET my.mark = 'left'"]
        queries = {"id": "SELECT pg_backend_pid()", "mark": "SELECT coalesce(current_setting('my.mark', true), '') AS v, (SELECT count(*) FROM pg_locks WHERE objid = 77) AS l"}
    else:
        setting = "SELECT 'left' INTO @mark" if "MariaDB" in sql.sql("SELECT VERSION()") else "SET @mark = 'left'"
        sql.sql(sql.write(f"DELIMITER //\nCREATE FUNCTION TBL_f() RETURNS int BEGIN {setting}; RETURN 1; END//"))
        dirtying = ["SELECT @mark := 'left'", "SET @mark = 'left'", sql.write("SELECT TBL_f()"), "SELECT GET_LOCK('l', 0)"]
        queries = {"id": "SELECT CONNECTION_ID()", "mark": "SELECT CONVERT(coalesce(@mark, '') USING utf8mb4) AS v, 1 - IS_FREE_LOCK('l') AS l"}
    query = connect(sql, queries | {str(n): text for n, text in enumerate(dirtying)})
    assert query("id")["rows"] == query("id")["rows"]
    for n in range(len(dirtying)):
        assert not query(str(n)).failed and query("mark")["rows"] == [{"v": "", "l": 0}]


def test_a_write_that_may_have_been_sent_is_not_sent_again(connect, sql):
    query = connect(sql, {"warm": "SELECT 1", "slow": sql.write("UPDATE TBL SET word = concat('late', SLEEP(3))")})
    query("warm")
    ident = query.agent.start("db_query", preset_name="db", query_name="slow")
    eventually(lambda: sql.sessions("wait_event = 'PgSleep'" if sql.is_postgres else "state = 'User sleep'"))
    sql.drop_connections()
    assert query.agent.result(ident).failed and "late" not in sql.sql(sql.write("SELECT word FROM TBL"))


def test_a_dropped_connection_is_replaced_and_the_password_redacted(connect, any_database):
    query = connect(any_database, {"echo": any_database.echo}, any_database.preset({"echo": any_database.echo}, "wrong", secret="wrong"), {"wrong": "not-the-password"})
    assert MARK in query("echo", PASSWORD).text
    any_database.drop_connections()
    idents = [query.agent.start("db_query", preset_name="db", query_name="echo", params=[f"n{n}"]) for n in range(30)]
    assert all(f'"n{n}"' in query.agent.result(ident).text for n, ident in enumerate(idents))
    assert "cannot connect" in query("echo", "x", preset="wrong").error


def test_tls_is_verified_and_via_tunnels(warden, connect, any_database, sshd):
    server, queries = any_database, {"echo": any_database.echo}
    secure = dict(port=getattr(server, "tls_port", server.port), host="localhost", ca_file=server.dir / "ca.pem")
    # The resolver reads this name as 127.0.0.1, and to mcp-warden it is not loopback.
    away = {**secure, "host": "127.1", "ca_file": None}
    presets = [server.preset(queries, "untrusted", **away), server.preset(queries, "misnamed", **{**secure, "host": "127.0.0.1"}),
               server.preset(queries, "bare", **away, tls=False), server.preset(queries, "tunnelled", via="box"),
               server.preset(queries, "both", via="box", **secure), sshd.preset()]
    query, before = connect(server, queries, "".join(presets), {"ssh_key": sshd.key}, **secure), sshd.logins()
    assert [query("echo", "x", preset=name).failed for name in ("db", "tunnelled", "both")] == [False] * 3
    assert sshd.logins() == before + 1 and not list(warden.state.glob("tunnel-*"))
    assert query("echo", "x", preset="untrusted").failed and "certificate" in query("echo", "x", preset="misnamed").error
    assert "`tls` can be false only" in query("echo", "x", preset="bare").error


def test_postgres_by_socket_and_whatever_the_environment_says(warden, postgres):
    warden.set_up(postgres.preset({"q": "SELECT 1"}) + postgres.preset({"q": "SELECT 1"}, "socket", host=postgres.dir), db_password=PASSWORD)
    agent = warden.serve(env={"PGHOSTADDR": "127.0.0.9", "PGOPTIONS": "-c nonsense=1"})
    assert not any(agent.call("db_query", preset_name=name, query_name="q").failed for name in ("db", "socket"))


def test_redis_templates(connect, redis):
    query = connect(redis, {
        "set": "HSET user:$1 name $2", "get": {"template": "HGET user:$1 name", "readonly": True}, "all": "HGETALL user:$1",
        "old": {"template": "HGET", "param_types": ["text", "text"]}, "add": "INCRBY $1 $2", "select": "SELECT 5",
        "bytes": "EVAL \"return {'\\255', false, {1}}\" 0", "big": "EVAL \"return string.rep('x', 20000000)\" 0", "block": "BLPOP nothing 0",
        "encoding": {"template": "OBJECT ENCODING user:$1", "readonly": True}, "id": "CLIENT ID",
        **{name: {"template": name, "readonly": True} for name in ("FLUSHDB", "GETDEL x", "EVAL 'return 1' 0", "CONFIG SET hz 10")},
    }, timeout_seconds=3)
    value = "two words\r\nFLUSHALL $1"
    assert query("set", 7, value).data == {"rows": [1], "rows_affected": 1} and redis.command("HEXISTS", "user:7", "name") == "1"
    assert query("get", 7)["rows"] == query("old", "user:7", "name")["rows"] == [value] and query("get", "7 name")["rows"] == [None]
    assert query("all", 7)["rows"] == [["name", value]] and query("bytes")["rows"] == [["/w==", None, [1]]]
    assert query("add", "counter", 2**53 + 1)["rows"] == [str(2**53 + 1)] and "WRONGTYPE" in query("add", "user:7", True).error
    assert "parameter 2 is missing" in query("old", "a").error and "parameter 1" in query("get", ["a", "b"]).error
    assert not query("encoding", 7).failed
    assert all("read-only" in query(name).error for name in ("FLUSHDB", "GETDEL x", "EVAL 'return 1' 0", "CONFIG SET hz 10"))
    assert "over the limit" in query("big").error and "timed out" in query("block").error
    eventually(lambda: "blocked_clients:0" in redis.command("INFO", "clients"))
    query("select")
    assert query("get", 7)["rows"] == [value]


def test_the_cli_and_the_prompt_cover_databases(warden, desktop, postgres):
    warden.set_up("# mine\n", db_password=PASSWORD)
    for name in ("db", "later"):
        warden.run("preset", "add", name, "--type", "postgres", "--host", "127.0.0.1", "--port", postgres.port, "--user", "app",
                   "--secret", "db_password", "--database", "shop")
    add = ["preset", "add-query", "db", "next", "--template", "SELECT $1 + 1 AS n", "--param-types", "int8", "--readonly", "--description", "Adds"]
    warden.run(*add), warden.run(*add, code=1), warden.run("preset", "add-query", "db", "one", "--template", "SELECT 1")
    warden.run("preset", "test", "db", "--query", "next", "--params", 1), warden.run("preset", "test", "db", "--query", "next", code=1)
    assert json.loads(warden.run("call", "db_query", "preset_name=db", "query_name=next", "params=[41]").stdout)["rows"] == [{"n": 42}]
    assert "Query: next (read-only) SELECT $1 + 1 AS n\nValue: 1 = 41" in desktop.shown[-1].body
    first, later = warden.serve().call("list_presets")["presets"]
    assert first["queries"][0] == {"name": "next", "description": "Adds", "param_types": ["int8"], "readonly": True} and later["queries"] == []


def test_a_select_that_writes_is_not_undone_by_a_full_result(connect, postgres):
    postgres.sql("CREATE TABLE claimed (n int); CREATE FUNCTION claim(n int) RETURNS text LANGUAGE sql AS $$INSERT INTO claimed VALUES (n) RETURNING repeat('x', 1000)$$")
    assert connect(postgres, {"q": "SELECT claim(n) FROM generate_series(1, 200) n"})("q")["rows_affected"] == 200
    assert postgres.sql("SELECT count(*) FROM claimed") == "200"


def test_mysql_does_not_match_a_number_with_every_word(connect, mariadb):
    mariadb.sql("CREATE TABLE words (id int, word text); INSERT INTO words VALUES (0, 'a')")
    query = connect(mariadb, {"word": "SELECT * FROM words WHERE word = ?", "id": "SELECT * FROM words WHERE id = ?"})
    assert "column's type" in query("word", 0).error and "column's type" in query("id", "abc").error and query("id", 0)["rows_affected"] == 1


def test_mysql_checks_its_warnings_before_any_row_comes_back(connect, mariadb):
    mariadb.sql("CREATE TABLE tokens (id int, token text); INSERT INTO tokens SELECT seq, concat('private', seq, repeat('x', 99)) FROM seq_1_to_5000")
    find = "SELECT * FROM tokens WHERE token = ?"
    query = connect(mariadb, {"full": {"template": find, "readonly": True}, "one": find + " LIMIT 1", "write": "UPDATE tokens SET id = 0 WHERE token = ?",
                              "many": {"template": "SELECT seq FROM seq_1_to_2000000000 WHERE seq > ?", "readonly": True}})
    for name in ("full", "one", "write"):
        for value in (0, False):
            assert "column's type" in query(name, value).error and "private" not in query(name, value).error
    assert query("many", 5)["rows"][0] == {"seq": 6} and mariadb.sql("SELECT count(*) FROM tokens WHERE id = 0") == "0"


def test_readonly_leaves_no_trace_in_postgres(connect, postgres):
    large = postgres.sql("SELECT lo_from_bytea(0, 'kept')")
    templates = {"unlink": "SELECT lo_unlink($1)", "explain": "EXPLAIN ANALYZE CREATE TABLE smuggled AS SELECT 1", "read": "SELECT 1"}
    query = connect(postgres, {name: {"template": text, "readonly": True} for name, text in templates.items()})
    unlinked, _ = query("unlink", large), query("explain")
    assert unlinked.failed or "rolled back" in unlinked["notice"]
    assert postgres.sql(f"SELECT length(lo_get({large})), to_regclass('smuggled') IS NULL") == "4|t" and "notice" not in query("read").data


def test_readonly_leaves_no_trace_in_mariadb(connect, mariadb):
    bodies = ["COMMIT; SET SESSION TRANSACTION READ WRITE; DELETE FROM guarded; COMMIT", "START TRANSACTION READ WRITE; DELETE FROM guarded; COMMIT",
              "SET SESSION tx_read_only = 0; DELETE FROM guarded", "SET STATEMENT tx_read_only = 0 FOR DELETE FROM guarded",
              "SET SESSION tx_read_only = 0; TRUNCATE guarded"]
    mariadb.sql("CREATE TABLE guarded (n int) ENGINE MyISAM; INSERT INTO guarded VALUES (1);\nDELIMITER //\nCREATE PROCEDURE look() SELECT n FROM guarded//"
                + "".join(f"CREATE PROCEDURE sly{n}() BEGIN {body}; END//" for n, body in enumerate(bodies)))
    names = ["look", *(f"sly{n}" for n in range(len(bodies)))]
    query = connect(mariadb, {name: {"template": f"CALL {name}()", "readonly": True} for name in names})
    assert [name for name in names if not query(name).failed] == ["look"] and query("look")["rows"] == [{"n": 1}]


def test_a_sequences_last_value_reaches_no_later_call(connect, mariadb):
    mariadb.sql("CREATE SEQUENCE numbers; CREATE TABLE numbered (n int DEFAULT nextval(numbers))")
    query = connect(mariadb, {"next": "SELECT NEXTVAL(numbers)", "insert": "INSERT INTO numbered VALUES ()",
                              "last": {"template": "SELECT LASTVAL(numbers) AS n", "readonly": True}})
    for name in ("next", "next", "insert"):
        assert not query(name).failed and query("last")["rows"] == [{"n": None}]


def test_mysql_matches_no_word_with_a_number_however_they_meet(connect, mariadb):
    mariadb.sql("CREATE TABLE keys_of (id int, token text, short varchar(9)); INSERT INTO keys_of VALUES (1, 'private', 'private')")
    conditions = ["COL = (?)", "(COL, 1) = (?, 1)", "(?) <=> lower(COL)", "? IN (SELECT COL FROM keys_of)", "CASE COL WHEN ? THEN 1 END",
                  "COL = coalesce(?, COL)", "field(COL, ?)", "COL IN (SELECT ?)", "? IN ('x', COL)"]
    queries = {f"{column} {n}": f"SELECT token FROM keys_of WHERE {condition.replace('COL', column)}" for n, condition in enumerate(conditions) for column in ("token", "short")}
    query = connect(mariadb, queries | {"typed": {"template": queries["token 1"], "param_types": ["int"]}, "write": "DELETE FROM keys_of WHERE token = (?)"})
    assert [name for name in [*queries, "typed", "write"] for value in (0, False) if "private" in query(name, value).text] == []
    assert all(query(name, "private")["rows"] == [{"token": "private"}] for name in queries)


def test_a_large_array_takes_little_memory(connect, postgres):
    query = connect(postgres, {"q": "SELECT array_agg(1) AS a FROM generate_series(1, 4000000)"}, timeout_seconds=80)
    result = query("q")
    assert set(result["rows"][0]["a"]) == {1} and "of 4000000 elements" in result["notice"] and query.agent.peak_memory_mib() < 120


def test_many_columns_of_one_name_each_get_a_key(connect, sql):
    [row] = connect(sql, {"q": "SELECT " + ", ".join(f"{n} AS c" for n in range(1, 1601))})("q")["rows"]
    assert row == {"c": 1} | {f"c_{n}": n for n in range(2, 1601)}
