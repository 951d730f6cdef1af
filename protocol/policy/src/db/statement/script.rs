//! Splitting a text of SQL into its statements.

use super::sql::Statement;
use super::tokens::{Kind, Token, tokens};
use crate::db::engine::Engine;

/// MySQL's statements that hold others. Each closes with END and its own name.
const COMPOUND_VERBS: [&str; 6] = ["if", "case", "for", "loop", "while", "repeat"];
const ROUTINES: [&str; 5] = ["procedure", "function", "trigger", "event", "package"];

pub(crate) struct Script {
    pub statements: Vec<Statement>,
    /// A quote in the text does not end as we read it, so the text is left whole and its placeholders are a guess.
    pub is_uncertain: bool,
}

impl Script {
    pub fn read(engine: Engine, sql: &str) -> Self {
        let all = tokens(engine, sql);
        let is_uncertain = all.last().is_some_and(|token| token.kind == Kind::Unclosed);
        let mut statements = Vec::new();
        let mut rest = all.as_slice();
        let mut start = 0;
        let mut earlier_placeholders = 0;
        while !rest.is_empty() {
            let length = if is_uncertain { rest.len() } else { length_of_first(engine, rest) };
            let end = rest.get(length).map_or(sql.len(), |semicolon| semicolon.start);
            if length > 0 {
                let statement = Statement::new(&sql[start..end], &rest[..length], earlier_placeholders);
                earlier_placeholders += statement.values.len();
                statements.push(statement);
            }
            rest = rest.get(length + 1..).unwrap_or_default();
            start = end + 1;
        }
        Self { statements, is_uncertain }
    }

    /// How many values the script takes.
    pub fn value_count(&self) -> usize {
        self.statements.iter().map(Statement::values_needed).max().unwrap_or(0)
    }
}

/// The length of the first statement in tokens, without its semicolon.
fn length_of_first(engine: Engine, tokens: &[Token<'_>]) -> usize {
    let is = |index: usize, words: &[&str]| tokens.get(index).is_some_and(|token| token.is_any(words));
    let is_mysql = engine == Engine::Mysql;
    // Only a parser would find the end of a body that is not in BEGIN and END, so such a body runs to the end of the
    // text.
    let mut is_open_ended = is_mysql && (is(0, &COMPOUND_VERBS) || is(0, &["declare"]) || is(1, &[":"]));
    let mut may_have_body = is_mysql && is(0, &["begin"]) && is(1, &["not"]);
    let (mut brackets, mut blocks) = (0, 0);
    for (index, token) in tokens.iter().enumerate() {
        may_have_body |= is(0, &["create", "alter"]) && is(index, &ROUTINES);
        let starts_a_statement = index > 0 && is(index - 1, &[";", "begin", "atomic"]);
        match token.text.to_ascii_lowercase().as_str() {
            "(" => brackets += 1,
            ")" => brackets -= 1,
            "begin" if may_have_body && (is_mysql || is(index + 1, &["atomic"])) => blocks += 1,
            "end" if blocks > 0 && starts_a_statement && !is(index + 1, &COMPOUND_VERBS) => blocks -= 1,
            "then" | "do" if is_mysql && may_have_body && brackets + blocks == 0 => is_open_ended = true,
            ";" if index + 1 == tokens.len() || (brackets <= 0 && blocks == 0 && !is_open_ended) => return index,
            _ => {}
        }
    }
    tokens.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(engine: Engine, sql: &str) -> (usize, usize) {
        let script = Script::read(engine, sql);
        (script.statements.len(), script.value_count())
    }

    #[test]
    fn quotes_comments_and_bodies_hide_semicolons_and_placeholders() {
        for (sql, expected) in [
            (r"SELECT 'é$2;', E'\🔑\';$3''\';', $1 AS größe$5 -- ü; $4", (1, 1)),
            ("SELECT $a$ $b$ ; $2 $b$ $a$, $$;$$ /* /* ; */ $3; */; -- done", (1, 0)),
            (r"UPDATE a SET b = '\'; ; DELETE FROM a WHERE b = $3;", (2, 3)),
            ("CREATE RULE r AS ON INSERT TO a DO (SELECT 1; SELECT 2); SELECT 3", (2, 0)),
            ("CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END; SELECT f()", (2, 0)),
            ("SELECT $", (1, 0)),
            ("-- nothing", (0, 0)),
        ] {
            assert_eq!(read(Engine::Postgres, sql), expected, "{sql}");
        }
        for (sql, expected) in [
            (r"SELECT '\é?\';', `🔑?;`, ? AS größe # ?;", (1, 1)),
            ("SELECT 1--?; SELECT /* ? */ /*!50000 ? */ -- ?", (2, 2)),
            ("CREATE PROCEDURE p() BEGIN SELECT 1; SELECT 2; END", (1, 0)),
            ("BEGIN NOT ATOMIC SELECT 1; END", (1, 0)),
            ("CREATE PROCEDURE p() BEGIN IF a THEN BEGIN SELECT end; END; END IF; END; CALL p()", (2, 0)),
            ("CREATE TRIGGER t BEFORE INSERT ON a FOR EACH ROW IF b THEN SET c = 1; END IF;", (1, 0)),
            ("ALTER TABLE event ADD a int; SELECT 1", (2, 0)),
            (r"SELECT '\'; SELECT 2", (1, 0)),
        ] {
            assert_eq!(read(Engine::Mysql, sql), expected, "{sql}");
        }
    }
}
