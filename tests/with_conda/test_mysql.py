"""The tests of MariaDB that are not about its own features, against MySQL."""

from contextlib import closing

import pytest
from conda_servers import Mysql

import test_column_types
import test_database_deployments
import test_databases
import test_free_sql
import test_named_queries
import test_other_names
from support.servers import PASSWORD, with_table

SHARED = {
    test_databases: """values_stay_values_and_a_wrong_one_is_named the_server_enforces_readonly_and_counts_writes a_time_out_cancels_the_query_on_the_server
        a_connection_is_kept_and_carries_no_state a_write_that_may_have_been_sent_is_not_sent_again
        mysql_matches_no_word_with_a_number_however_they_meet""",
    test_database_deployments: """mysql_own_mode_and_zone_stand mysql_blames_a_parameter_only_for_its_own_mismatch mysql_says_what_a_rollback_left
        text_with_a_binary_collation_stays_text""",
    test_named_queries: "parameters_have_names_and_defaults_and_keep_their_places several_statements_run_in_one_transaction a_statement_may_follow_a_body",
    test_other_names: "a_column_is_hidden_by_where_it_comes_from",
    test_free_sql: """reads_of_every_shape_give_what_the_own_client_gives the_limits_hold no_attempt_to_write_changes_anything
        each_write_is_shown_whole_and_no_window_covers_it a_login_that_no_transaction_binds_is_refused a_tables_columns_keys_and_indexes
        the_overview_of_two_thousand_tables_fits_and_leads_to_each""",
}
globals().update({f"test_{name}": getattr(module, f"test_{name}") for module, names in SHARED.items() for name in names.split()})


@pytest.fixture(scope="module")
def mariadb():
    with closing(Mysql()) as server:
        yield server


@pytest.fixture
def sql(mariadb):
    return with_table(mariadb)


def test_every_column_type(connect, mariadb):
    types = [entry for entry in test_column_types.MARIADB if entry[0] not in ("UUID", "INET6", "JSON")] + [("JSON", "'{\"a\": [1]}'", {"a": [1]})]
    mariadb.sql(f"SET time_zone = '+00:00', sql_mode = ''; CREATE TABLE every_type ({', '.join(f'c{n} {kind}' for n, (kind, _, _) in enumerate(types))});"
                f"INSERT INTO every_type VALUES ({', '.join(literal for _, literal, _ in types)})")
    assert list(connect(mariadb, {"all": "SELECT * FROM every_type"})("all")["rows"][0].values()) == [value for _, _, value in types]


def test_a_number_matches_no_word(connect, mariadb):
    mariadb.sql("CREATE TABLE words (id int, a text, b varchar(9), flag bit(1)); INSERT INTO words VALUES (0, 'a', 'b', 1)")
    queries = {column: f"SELECT id + ? AS n FROM words WHERE {column} = ? LIMIT ?" for column in ("id", "a", "b", "flag")}
    query = connect(mariadb, queries | {"listed": "SELECT id FROM words WHERE `a` IN (?, ?) OR ? = a", "numbers": "SELECT greatest(?, ?) AS a, json_object('n', ?) AS b"})
    assert query("listed", 0, 0, 0)["rows"] == [] and query("numbers", 9, 10, 1)["rows"] == [{"a": 10, "b": {"n": 1}}]
    assert [query(column, 1, value, 5)["rows"] for column in ("a", "b") for value in (0, False)] == [[]] * 4
    assert query("id", 1, 0, 5)["rows"] == query("flag", 1, True, 5)["rows"] == [{"n": 1}] and "column's type" in query("id", 1, "abc", 5).error


def test_its_own_certificate_has_a_cure_that_works(connect, mariadb, sshd):
    queries = {"q": "SELECT 1 AS n"}
    query = connect(mariadb, queries, mariadb.preset(queries, "tunnelled", via="box", tls=False) + sshd.preset(), {"ssh_key": sshd.key}, ca_file=mariadb.dir / "data/ca.pem")
    assert "names no host" in (error := query("q").error) and "`via`" in error and PASSWORD not in error
    assert query("q", preset="tunnelled")["rows"] == [{"n": 1}]


def test_each_kind_of_login_works_under_tls_with_its_own_certificate(connect, mariadb):
    quoted, queries = PASSWORD.replace("'", "''"), {"q": "SELECT 1 AS n"}
    plugins = ["caching_sha2_password", "sha256_password"]
    for plugin in plugins:
        mariadb.sql(f"CREATE USER {plugin} IDENTIFIED WITH {plugin} BY '{quoted}' REQUIRE SSL; GRANT SELECT ON shop.* TO {plugin}")
    own = dict(ca_file=mariadb.dir / "data/server-cert.pem")
    presets = [mariadb.preset(queries, f"{plugin}{again}", user=plugin, **own) for plugin in plugins for again in ("", "2")]
    query = connect(mariadb, queries, "".join(presets), {"wrong": "not-the-password"}, secret="wrong", **own)
    assert all(query("q", preset=f"{plugin}{again}")["rows"] == [{"n": 1}] for plugin in plugins for again in ("", "2"))
    assert "Access denied" in query("q").error


def test_a_number_whose_place_has_no_type_needs_one_declared(connect, mariadb):
    mariadb.sql("CREATE TABLE counts (id int); INSERT INTO counts VALUES (1)")
    template = "SELECT json_object('n', ?) AS j FROM counts"
    query = connect(mariadb, {"open": template, "typed": {"template": template, "param_types": ["int"]},
                              "made": "CREATE TEMPORARY TABLE made (word text); INSERT INTO made VALUES ('a'); SELECT * FROM made WHERE word = (?)"})
    assert "give it a `type`" in query("open", 1).error and query("open", "1")["rows"] == [{"j": {"n": "1"}}]
    assert query("typed", 1)["rows"] == [{"j": {"n": 1}}] and query("made", 0)["rows"] == []
