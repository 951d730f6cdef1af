"""Every built-in column type, out of the database and back in."""

from support.servers import PASSWORD

SAME = object()

# The type, a literal, and the JSON that it must become.
POSTGRES = [
    ("bool", "t", True), ("int2", "-32768", -32768), ("int4", "2147483647", 2147483647), ("int8", "9007199254740992", 2**53),
    ("int8", "9007199254740993", SAME), ("int8", "-9223372036854775808", SAME), ("oid", "4294967295", 4294967295),
    ("numeric", "12345678901234567890.1234567890123456789000", SAME), ("numeric", "NaN", SAME), ("money", "$1,234.50", SAME),
    ("float4", "0.1", 0.1), ("float8", "0.30000000000000004", 0.30000000000000004), ("float8", "1e+300", 1e300), ("float8", "-Infinity", SAME),
    ("text", 'é "🔑" \\', SAME), ("text", "", SAME), ("text", "null", SAME), ("varchar", "123", SAME), ("char(4)", "ab  ", SAME), ('"char"', "a", SAME),
    ("name", "n", SAME), ("bytea", "\\x00ff10", "AP8Q"), ("bit(4)", "0101", SAME), ("varbit", "10", SAME),
    ("date", "2024-02-29", SAME), ("date", "infinity", SAME), ("date", "0044-03-15 BC", SAME), ("time", "23:59:59.000001", SAME),
    ("timetz", "10:00:00+02", "10:00:00+02:00"), ("timetz", "10:00:00-03:30", SAME), ("timestamp", "2024-01-02 03:04:05.678901", "2024-01-02T03:04:05.678901"),
    ("timestamptz", "2024-01-02 03:04:05+02", "2024-01-02T01:04:05+00:00"), ("timestamptz", "-infinity", SAME), ("interval", "1 year 2 mons 3 days 04:05:06.7", SAME),
    ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", SAME), ("json", '{"b": [1, 123456789012345678901234567890]}', {"b": [1, 123456789012345678901234567890]}),
    ("jsonb", '{"a": null}', {"a": None}), ("jsonb", '"text"', "text"), ("jsonpath", '$."a"[*]', SAME), ("xml", "<a>b</a>", SAME),
    ("inet", "192.0.2.1", SAME), ("cidr", "2001:db8::/32", SAME), ("macaddr", "08:00:2b:01:02:03", SAME), ("macaddr8", "08:00:2b:01:02:03:04:05", SAME),
    ("point", "(1,2)", SAME), ("line", "{1,2,3}", SAME), ("lseg", "[(1,2),(3,4)]", SAME), ("box", "(3,4),(1,2)", SAME), ("path", "[(1,2),(3,4)]", SAME),
    ("polygon", "((1,2),(3,4),(5,0))", SAME), ("circle", "<(1,2),3>", SAME), ("tsvector", "'cat':1", SAME), ("tsquery", "'a' & 'b'", SAME),
    ("int4range", "[1,5)", SAME), ("int8range", "empty", SAME), ("numrange", "(1.5,)", SAME), ("daterange", "[2024-01-01,2024-02-01)", SAME),
    ("tsrange", '["2024-01-01 00:00:00",)', SAME), ("tstzrange", '["2024-01-01 00:00:00+00",)', SAME), ("int4multirange", "{[1,2),[4,5)}", SAME),
    ("pg_lsn", "16/B374D848", SAME), ("pg_snapshot", "10:20:10,14", SAME), ("txid_snapshot", "10:20:", SAME), ("tid", "(1,2)", SAME), ("xid", "7", SAME),
    ("xid8", "7", SAME), ("cid", "7", SAME), ("regclass", "pg_class", SAME), ("regtype", "integer", SAME), ("int2vector", "1 2", SAME),
    ("mood", "so so", SAME), ("pair", '(1,"a b")', SAME), ("positive", "5", 5),
    ("int4[]", "{{1,2},{3,NULL}}", [[1, 2], [3, None]]), ("int4[]", "{}", []), ("int4[]", "[0:1]={7,8}", SAME),
    ("text[]", '{"a,b","NULL",NULL,"","q\\"\\\\"}', ["a,b", "NULL", None, "", 'q"\\']), ("numeric[]", "{1.10}", ["1.10"]), ("bool[]", "{t,f}", [True, False]),
    ("mood[]", '{"so so",fine}', ["so so", "fine"]), ("positive[]", "{1}", [1]), ("bytea[]", '{"\\\\x00"}', ["AA=="]), ("jsonb[]", '{"[1]","{}"}', [[1], {}]),
    ("timestamptz[]", '{"2024-01-01 00:00+00"}', ["2024-01-01T00:00:00+00:00"]), ("box[]", "{(1,1),(0,0);(2,2),(0,0)}", ["(1,1),(0,0)", "(2,2),(0,0)"]),
]

MARIADB = [
    ("TINYINT", "-128", -128), ("TINYINT UNSIGNED", "255", 255), ("BOOLEAN", "2", 2), ("SMALLINT", "-32768", -32768), ("MEDIUMINT", "-8388608", -8388608),
    ("INT", "-1", -1), ("INT UNSIGNED", "4294967295", 4294967295), ("BIGINT", "-9223372036854775808", "-9223372036854775808"),
    ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"), ("BIGINT", "9007199254740992", 2**53),
    ("DECIMAL(40,20)", "12345678901234567890.12345678901234567890", "12345678901234567890.12345678901234567890"),
    ("FLOAT", "0.1", 0.1), ("DOUBLE", "0.30000000000000004", 0.30000000000000004), ("BIT(10)", "b'1000000001'", 513), ("YEAR", "2024", 2024),
    ("DATE", "'2024-02-29'", "2024-02-29"), ("DATE", "'0000-00-00'", "0000-00-00"), ("DATETIME", "'2024-01-02'", "2024-01-02T00:00:00"),
    ("DATETIME(6)", "'2024-01-02 03:04:05.000060'", "2024-01-02T03:04:05.00006"), ("TIMESTAMP(3) NULL", "'2024-01-02 03:04:05.5'", "2024-01-02T03:04:05.5+00:00"),
    ("TIME(1)", "'-838:59:58.5'", "-838:59:58.5"), ("TIME", "'00:00:00'", "00:00:00"),
    ("CHAR(3)", "'é'", "é"), ("VARCHAR(9)", "'🔑'", "🔑"), ("VARCHAR(9) COLLATE utf8mb4_bin", "'[1]'", "[1]"), ("VARCHAR(9) CHARSET latin1", "'é'", "é"),
    ("TINYTEXT", "''", ""), ("TEXT", "'[1]'", "[1]"), ("MEDIUMTEXT", "'m'", "m"), ("LONGTEXT", "'l'", "l"),
    ("BINARY(2)", "'a'", "YQA="), ("VARBINARY(9)", "'abc'", "YWJj"), ("TINYBLOB", "x'00ff'", "AP8="), ("BLOB", "'abc'", "YWJj"),
    ("MEDIUMBLOB", "''", ""), ("LONGBLOB", "'[1]'", "WzFd"), ("ENUM('a','b')", "'b'", "b"), ("SET('a','b')", "'a,b'", "a,b"),
    ("JSON", "'{\"a\": [123456789012345678901234567890]}'", {"a": [123456789012345678901234567890]}),
    ("UUID", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"), ("INET6", "'2001:db8::1'", "2001:db8::1"),
    ("POINT", "POINT(1, 2)", "AAAAAAEBAAAAAAAAAAAA8D8AAAAAAAAAQA=="),
]


def rows(agent, name, *params):
    return agent.call("db_query", preset_name="db", query_name=name, params=params)["rows"]


def test_postgres(warden, postgres):
    columns = ", ".join(f"$q${literal}$q$::{kind} AS c{n}" for n, (kind, literal, _) in enumerate(POSTGRES))
    postgres.sql("CREATE TYPE mood AS ENUM ('fine', 'so so'); CREATE TYPE pair AS (a int, b text); CREATE DOMAIN positive AS int CHECK (VALUE > 0);"
                 f"CREATE TABLE every_type AS SELECT {columns}; INSERT INTO every_type DEFAULT VALUES;")
    queries = {f"in{n}": f"INSERT INTO every_type (c{n}) VALUES ($1) RETURNING c{n} AS v" for n in range(len(POSTGRES))}
    queries |= {"all": "SELECT * FROM every_type", "odd": "SELECT ROW(1, 'a') AS r, pg_sleep(0) AS v, 1 AS a, 2 AS a, 3 AS a_2"}
    agent = warden.set_up(postgres.preset(queries), db_password=PASSWORD).serve()
    expected = [literal if value is SAME else value for _, literal, value in POSTGRES]
    values, nulls = rows(agent, "all")
    assert list(values.values()) == expected and set(nulls.values()) == {None}
    assert [rows(agent, f"in{n}", value)[0]["v"] for n, value in enumerate(expected)] == expected
    assert rows(agent, "in0", None) == [{"v": None}]
    assert rows(agent, "odd") == [{"r": "(1,a)", "v": "", "a": 1, "a_3": 2, "a_2": 3}]


def test_mariadb(warden, mariadb):
    mariadb.sql(f"SET time_zone = '+00:00'; CREATE TABLE every_type ({', '.join(f'c{n} {kind}' for n, (kind, _, _) in enumerate(MARIADB))});"
                f"INSERT INTO every_type VALUES ({', '.join(literal for _, literal, _ in MARIADB)}); INSERT INTO every_type () VALUES ();")

    def declared(kind):
        return "bytes" if any(word in kind for word in ("BINARY", "BLOB", "POINT")) else "timestamp" if "TIMESTAMP" in kind else "any"

    queries = {f"in{n}": {"template": f"INSERT INTO every_type (c{n}) VALUES (?) RETURNING c{n} AS v", "param_types": [declared(kind)]}
               for n, (kind, _, _) in enumerate(MARIADB)}
    agent = warden.set_up(mariadb.preset(queries | {"all": "SELECT * FROM every_type", "odd": "SELECT 1 AS a, NULL AS a"}), db_password=PASSWORD).serve()
    expected = [value for _, _, value in MARIADB]
    values, nulls = rows(agent, "all")
    assert list(values.values()) == expected and set(nulls.values()) == {None}
    assert [rows(agent, f"in{n}", value)[0]["v"] for n, value in enumerate(expected)] == expected
    assert rows(agent, "odd") == [{"a": 1, "a_2": None}]
