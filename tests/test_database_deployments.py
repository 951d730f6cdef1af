"""Databases as people run them: a statement means what it means in the database's own client."""

import subprocess
from contextlib import closing

import pg8000.native
import pytest

from support import servers
from support.common import eventually
from support.servers import PASSWORD


@pytest.fixture
def pooler(postgres):
    with closing(servers.PgBouncer(postgres)) as pooler:
        yield pooler


def test_pgbouncer_in_transaction_mode_takes_concurrent_calls(connect, pooler, postgres):
    postgres.sql("CREATE TABLE pooled (n int, at date)")
    queries = {"read": {"template": "SELECT $1::int + 1 AS n, pg_sleep(0.002)", "readonly": True}, "text": "SELECT upper($1) AS n",
               "write": "INSERT INTO pooled VALUES ($1, $2) RETURNING n", "two": "INSERT INTO pooled VALUES ($1); SELECT $2::int AS n",
               "fail": "SELECT 1 / $1::int", "vacuum": "VACUUM pooled", "dirty": "SELECT set_config('my.mark', 'left', false), pg_advisory_lock(78)"}
    query = connect(pooler, queries, sql="readonly")
    calls = [call for n in range(20) for call in [("read", [n], n + 1), ("text", [f"a{n}"], f"A{n}"), ("write", [n, "2026-01-02"], n), ("two", [n, 7], 7), ("fail", [0], None)]]
    idents = [query.agent.start("db_query", preset_name="db", query_name=name, params=params) for name, params, _ in calls]
    for ident, (_, _, expected) in zip(idents, calls):
        result = query.agent.result(ident)
        assert "division by zero" in result.error if expected is None else result["rows"][0]["n"] == expected
    assert not query("vacuum").failed and not query("dirty").failed
    assert query.sql("SELECT count(*) AS n FROM pooled")["rows"] == [{"n": 40}] and query.schema("pooled")["rows_affected"] == 1
    # The pooler's other clients find its connections as they left them.
    others = [pg8000.native.Connection("app", port=pooler.port, host="127.0.0.1", database="shop", password=PASSWORD, ssl_context=False) for _ in range(2)]
    for other in others:
        other.run("BEGIN")
        assert other.run("SELECT current_setting('statement_timeout'), coalesce(current_setting('my.mark', true), ''), pg_try_advisory_xact_lock_shared(78)") == [["0", "", True]]
    [other.close() for other in others]


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("style", ["ISO", "SQL", "German"])
def test_postgres_own_zone_date_style_and_time_out_stand(connect, postgres, request, style, pooled):
    name = f"own_{style}_{pooled}".lower()
    settings = {"TimeZone": "America/Los_Angeles", "DateStyle": f"{style}, DMY", "statement_timeout": "900ms", "bytea_output": "escape"}
    postgres.sql(f"CREATE DATABASE {name} OWNER app ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0;"
                 + "".join(f"ALTER DATABASE {name} SET {key} = '{value}';" for key, value in settings.items()), "admin")
    as_text = "SELECT '2026-03-04 02:00+00'::timestamptz::text || current_setting('statement_timeout') || '\\x00'::bytea::text AS v"
    values = "SELECT '2026-03-04 02:00+00'::timestamptz::date AS a, $1::date AS b, '03/04/2026 10:00:00.5'::timestamp AS c, 'infinity'::date AS d, '\\x005c41'::bytea AS e, $2::text AS f, length($2) AS g"
    query = connect(request.getfixturevalue("pooler") if pooled else postgres,
                    {"text": as_text, "values": values, "zoned": "SELECT '2026-03-04 02:00+00'::timestamptz AS v", "slow": "SELECT pg_sleep(5)"}, database=name)
    for _ in range(2):
        assert query("text")["rows"] == [{"v": postgres.sql(as_text, database=name)}]
        assert query("values", "03/04/2026", "é")["rows"] == [dict(a="2026-03-03", b="2026-04-03", c="2026-04-03T10:00:00.5", d="infinity", e="AFxB", f="é", g=1)]
    assert query("zoned")["rows"] == [{"v": "2026-03-03T18:00:00-08:00" if style == "ISO" else "2026-03-04T02:00:00+00:00"}]
    assert "statement timeout" in query("slow").error


def test_explain_shows_the_plan_of_the_real_query(connect, postgres):
    postgres.sql("CREATE TABLE jobs AS SELECT n, CASE WHEN n < 5 THEN 'open' ELSE 'done' END AS state FROM generate_series(1, 20000) n;"
                 "CREATE INDEX open_jobs ON jobs (n) WHERE state = 'open'; ANALYZE jobs")
    explain = "EXPLAIN (COSTS OFF) SELECT n FROM jobs WHERE state = $1"
    query = connect(postgres, {"plan": explain, "ran": {"template": explain.replace("COSTS OFF", "ANALYZE"), "readonly": True}})
    plan = "\n".join(row["QUERY PLAN"] for row in query("plan", "open")["rows"])
    assert plan == postgres.sql(explain.replace("$1", "'open'")) and "open_jobs" in plan and "open_jobs" in query("ran", "open").text


@pytest.mark.parametrize("password, hashing", [("pässword-🔑-9Zq7xW", "scram-sha-256"), ("soft\u00adhyphen ª 9Zq7xW", "scram-sha-256"), ("md5-🔑-9Zq7xWk2", "md5")])
def test_a_password_that_psql_takes(connect, password, hashing):
    with closing(servers.Postgres()) as postgres:
        rules = postgres.dir / "data/pg_hba.conf"
        rules.write_text(rules.read_text().replace("scram-sha-256", "md5"))
        postgres.sql(f"SELECT pg_reload_conf(); SET password_encryption = '{hashing}'; ALTER USER app PASSWORD $${password}$$", "admin")
        assert connect(postgres, {"q": "SELECT 1 AS n"}, more_secrets={"odd": password}, secret="odd")("q")["rows"] == [{"n": 1}]


def test_a_statement_outside_a_transaction_is_cancelled_too(connect, postgres):
    query = connect(postgres, {"slow": "DO $$BEGIN COMMIT; PERFORM pg_sleep(50); END$$"}, timeout_seconds=1)
    assert "timed out after 1 s" in query("slow").error
    eventually(lambda: not postgres.sessions("state = 'active'"), 10)


def test_mysql_own_mode_and_zone_stand(connect, mariadb):
    mariadb.sql("CREATE TABLE stamped (id int, at datetime, instant timestamp NULL); INSERT INTO stamped (id) VALUES (1), (2), (3)")
    mariadb.sql("SET GLOBAL time_zone = '-08:00'")
    try:
        query = connect(mariadb, {"or": "SELECT id FROM stamped WHERE id = 1 || id = 2", "mode": "SELECT @@sql_mode AS v", "read": "SELECT instant FROM stamped WHERE id = 1",
                                  "write": {"template": "UPDATE stamped SET at = NOW(), instant = ?", "param_types": ["timestamp"]}})
        assert query("or")["rows"] == [{"id": 1}, {"id": 2}] and query("mode")["rows"] == [{"v": mariadb.sql("SELECT @@sql_mode")}]
        assert query("write", "2026-03-04T04:00:00+02:00")["rows_affected"] == 3
        assert mariadb.sql("SELECT DISTINCT TIMESTAMPDIFF(HOUR, at, NOW()), instant FROM stamped") == "0\t2026-03-03 18:00:00"
        assert query("read")["rows"] == [{"instant": "2026-03-03T18:00:00-08:00"}]
    finally:
        mariadb.sql("SET GLOBAL time_zone = 'SYSTEM'")


def test_mysql_blames_a_parameter_only_for_its_own_mismatch(connect, mariadb):
    mariadb.sql("CREATE TABLE sizes (id int, size varchar(9)); INSERT INTO sizes VALUES (1, '12cm'), (2, 'big')")
    query = connect(mariadb, {"accent": "SELECT CAST(size AS SIGNED) AS n FROM sizes WHERE id = 1 AND length(?)", "cast": "SELECT CAST(size AS SIGNED) AS n FROM sizes WHERE id = ?", "sum": "SELECT size + 0 AS n FROM sizes WHERE id = ? LIMIT ?",
                              "both": {"template": "SELECT size + 0 FROM sizes WHERE (size) = ?", "param_types": ["int"]},
                              "write": "UPDATE sizes SET id = CAST(size AS SIGNED) WHERE id = ?"})
    for result in (query("cast", 1), query("cast", "1"), query("sum", 1, 5), query("accent", "é")):
        assert result["rows"] == [{"n": 12}] and "The server warned" in result["notice"] and "12cm" not in result.text
    # MySQL says that it needs text there, and so gets text.
    assert "a parameter does not" in query("both", 0).error if "MariaDB" in mariadb.sql("SELECT VERSION()") else query("both", 0)["rows"] == []
    assert all("a parameter does not" in result.error for result in (query("cast", "1x"), query("cast", "é"), query("cast", "x" * 300)))
    assert "parameter" not in query("write", 2).error and "big" not in query("write", 2).error


def test_mysql_answers_a_right_guess_at_a_hidden_value_as_it_does_a_wrong_one(connect, mariadb):
    mariadb.sql("CREATE TABLE pins (id int, note text, pin varchar(9)); INSERT INTO pins VALUES (1, 'a', '12xy')")
    query = connect(mariadb, {"read": "SELECT id FROM pins WHERE CAST(pin AS SIGNED) > 0 AND note <> ?",
                              "write": "UPDATE pins SET id = CAST(pin AS SIGNED) WHERE note <> ?",
                              "plain": "SELECT id FROM pins WHERE note <> ?"}, hidden_fields=["pin"])
    for name in ("read", "write"):
        right, near, far = (query(name, guess) for guess in ("12xy", "12xz", "other"))
        assert right.text == near.text == far.text and "hidden_fields" in right.error
    assert query("plain", "12xy")["rows"] == [{"id": 1}]


def test_mysql_says_what_a_rollback_left(connect, mariadb):
    for engine in ("MyISAM", "InnoDB"):
        mariadb.sql(f"CREATE TABLE in_{engine} (n int PRIMARY KEY) ENGINE {engine}")
    query = connect(mariadb, {engine: f"INSERT INTO in_{engine} VALUES (1), (2), (?)" for engine in ("MyISAM", "InnoDB")}
                    | {"bent": "INSERT IGNORE INTO in_MyISAM VALUES (?)", "defined": "CREATE TABLE made (n int); INSERT INTO in_InnoDB VALUES (5); SELECT nothing"})
    for result in (query("MyISAM", 1), query("bent", "abc")):
        assert "MyISAM's, stays" in result.error and "rolled back" not in result.error
    assert "it was rolled back" in query("InnoDB", 1).error and "statement 3 failed, and what a procedure or a change to a definition" in query("defined").error
    assert mariadb.sql("SELECT count(*) FROM in_MyISAM; SELECT count(*) FROM in_InnoDB; SELECT count(*) FROM made").split() == ["3", "0", "0"]


def test_text_with_a_binary_collation_stays_text(connect, mariadb):
    mariadb.sql("CREATE TABLE notes (a text COLLATE utf8mb4_bin, b longtext COLLATE utf8mb4_bin, c json); INSERT INTO notes VALUES ('[1]', '[2]', '[3]');"
                "CREATE VIEW some_notes AS SELECT a, c FROM notes")
    query = connect(mariadb, {"table": "SELECT a, b AS c, c AS d FROM notes n", "view": "SELECT * FROM some_notes", "derived": "SELECT a FROM (SELECT DISTINCT a FROM notes) d"})
    assert query("table")["rows"] == [{"a": "[1]", "c": "[2]", "d": [3]}] and query("view")["rows"] == [{"a": "[1]", "c": [3]}]
    assert query("derived")["rows"] == [{"a": "[1]"}]


def test_a_certificate_with_no_name_has_a_cure(connect, home):
    subprocess.run("""key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"; openssl req -x509 $key -subj /CN=ca -keyout ca.key -out ca.pem
        openssl req -x509 $key -subj /CN=Auto_Generated -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -keyout both.pem -out both.pem""",
                   shell=True, cwd=home, check=True, capture_output=True)
    with closing(servers.MariaDb(f"--ssl-cert={home}/both.pem", f"--ssl-key={home}/both.pem")) as server:
        error = connect(server, {"q": "SELECT 1"}, ca_file=home / "ca.pem")("q").error
    assert "names no host" in error and "subjectAltName" in error and "`via`" in error


def test_redis_cluster_is_explained(connect):
    with closing(servers.Redis("--cluster-enabled", "yes", "--cluster-port", servers.free_port())) as one, \
            closing(servers.Redis("--cluster-enabled", "yes", "--cluster-port", bus := servers.free_port())) as other:
        one.database = other.database = "0"
        one.command("CLUSTER", "ADDSLOTSRANGE", 0, 8000), other.command("CLUSTER", "ADDSLOTSRANGE", 8001, 16383)
        one.command("CLUSTER", "MEET", "127.0.0.1", other.port, bus)
        eventually(lambda: "cluster_state:ok" in one.command("CLUSTER", "INFO"))
        query = connect(one, {"get": "GET $1"})
        assert query("get", "b")["rows"] == [None]
        assert f"Redis Cluster, and the key is on its node 127.0.0.1:{other.port}" in query("get", "a").error
