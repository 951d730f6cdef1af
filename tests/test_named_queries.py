"""Parameters with names and defaults, and writes of several statements."""

import json

import pytest

from support.servers import PASSWORD

PARAMS = [{"name": "word", "type": "text", "description": "What to find"}, {"name": "least", "type": "int", "default": 3},
          {"name": "note", "type": "text", "required": False}]


def test_parameters_have_names_and_defaults_and_keep_their_places(connect, sql):
    template = "SELECT id, concat(%s, '') AS note FROM TBL WHERE word = %s AND id >= %s" % ("$3::text", "$1", "$2") if sql.is_postgres else \
        "SELECT id, note FROM (SELECT id FROM TBL WHERE word = ? AND id >= ?) t, (SELECT CONVERT(coalesce(?, '') USING utf8mb4) AS note) n"
    query = connect(sql, {"find": {"template": template.replace("TBL", sql.table), "params": PARAMS, "readonly": True}}, expose_as_tools=True)
    agent, third, both = query.agent, [{"id": 3, "note": ""}], [{"id": 2, "note": "n"}, {"id": 3, "note": "n"}]
    assert query("find", "b")["rows"] == agent.call("db_db_find", word="b")["rows"] == agent.call("db_db_find", p1="b", least=None)["rows"] == third
    assert query("find", "b", 0, "n")["rows"] == agent.call("db_db_find", note="n", least="0", word="b")["rows"] == both
    assert agent.call("db_query", preset_name="db", query_name="find", params={"note": "n", "least": 0, "word": "b"})["rows"] == both
    for arguments, problem in [
        ({}, "parameter `word` is missing"),
        (dict(word="b", lest=1), "there is no parameter `lest`: query `find` takes 3 (word text, least int"),
    ]:
        assert problem in agent.call("db_db_find", **arguments).error
    schema = next(tool for tool in agent.request("tools/list")["result"]["tools"] if tool["name"] == "db_db_find")["inputSchema"]
    assert schema == {"type": "object", "required": ["word"], "properties": {
        "word": {"type": "string", "description": "What to find Type: text."}, "least": {"type": "integer", "description": "Type: int.", "default": 3},
        "note": {"type": "string", "description": "Type: text."}}}
    listed = agent.call("list_presets")["presets"][0]["queries"][0]
    assert listed["param_types"] == ["text", "int", "text"] and listed["params"][1] == {"name": "least", "type": "int", "description": "", "default": 3}


def test_several_statements_run_in_one_transaction(connect, sql):
    move = sql.write("UPDATE TBL SET word = 'a;b' WHERE id = ?; -- first;\nINSERT INTO TBL (id) VALUES (?); SELECT count(*) AS n FROM TBL;")
    query = connect(sql, {"move": move, "grow": sql.write("ALTER TABLE TBL ADD extra int; CREATE INDEX TBL_i ON TBL (extra); UPDATE TBL SET extra = ?")})
    failed = query("move", 1, 2**40).error
    assert "statement 2 failed, and all were rolled back" in failed and sql.sql(sql.write("SELECT word FROM TBL WHERE id = 1")) == "a"
    assert query("move", 1, 4).data == {"rows": [{"n": 4}], "rows_affected": 2} and sql.sql(sql.write("SELECT word FROM TBL WHERE id = 1")) == "a;b"
    assert not query("grow", 7).failed and sql.sql(sql.write("SELECT sum(extra) FROM TBL")) == "28"


def test_a_statement_may_follow_a_body(connect, sql):
    body = "CREATE PROCEDURE TBL_p() BEGIN %s DELETE FROM TBL WHERE id = 1; DELETE FROM TBL WHERE id = 2; END; CALL TBL_p()" % ("ATOMIC" * sql.is_postgres)
    assert not connect(sql, {"q": sql.write(body)})("q").failed and sql.sql(sql.write("SELECT id FROM TBL")) == "3"


def test_what_postgres_cannot_hold_in_a_transaction_runs_without_one(connect, postgres):
    query = connect(postgres, {"q": "CREATE TABLE built (n int); CREATE INDEX CONCURRENTLY ON built (n); CLUSTER; SELECT 1 / $1::int"})
    assert "statement 4 failed, and those before it stay" in query("q", 0).error
    assert postgres.sql("SELECT count(*) FROM pg_indexes WHERE tablename = 'built'") == "1"


@pytest.mark.parametrize("template, flags, problem", [
    ("SELECT 1; SELECT 2", ["--readonly"], "is one statement"),
    ("SELECT $1, $2", ["--param-types", "int"], "has 2 parameters, and 1 are declared"),
])
def test_add_query_and_preset_test_refuse_what_a_call_would(warden, connect, postgres, template, flags, problem):
    types = flags[1:] or None
    query = connect(postgres, {"good": "SELECT 1", "bad": {"template": template, "readonly": "--readonly" in flags, **({"param_types": types} if types else {})}})
    before = warden.config.read_text()
    assert problem in warden.run("preset", "add-query", "db", "new", "--template", template, *flags, code=1).stderr and warden.config.read_text() == before
    assert problem in warden.run("preset", "test", "db", "--query", "bad", "--params", len(types or []), code=1).stdout
    assert problem in query("bad").error and not query("good").failed


def test_add_query_takes_named_parameters(warden, postgres):
    warden.set_up(postgres.preset({}), db_password=PASSWORD)
    add = ["preset", "add-query", "db", "q", "--template", "SELECT $1 AS a, $2 AS b, $3::time AS c, $4 AS d"]
    assert "must be a whole number" in warden.run(*add, "--param", "a:int=x", code=1).stderr
    warden.run(*add, "--param", "a:int:First: the id", "--param", "b:text=007", "--param", 'c:time="10:30":When', "--param", "d:bool=true")
    assert json.loads(warden.run("call", "db_query", "preset_name=db", "query_name=q", 'params={"a": 1}').stdout)["rows"] == [dict(a=1, b="007", c="10:30:00", d=True)]
    assert [it["description"] for it in warden.serve().call("list_presets")["presets"][0]["queries"][0]["params"]] == ["First: the id", "", "When", ""]
