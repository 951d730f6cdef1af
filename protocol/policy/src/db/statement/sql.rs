//! The statements in a text of SQL.

use serde::Serialize;

use super::tokens::{Kind, Token, tokens};
use crate::db::engine::Engine;

const READING_VERBS: [&str; 8] = ["select", "with", "values", "table", "show", "explain", "describe", "desc"];
/// MySQL's statements that hold others.
const COMPOUND_VERBS: [&str; 7] = ["if", "case", "for", "loop", "while", "repeat", "declare"];
const ROUTINES: [&str; 5] = ["procedure", "function", "trigger", "event", "package"];

#[derive(Debug, Clone, Serialize)]
pub struct Statement {
    pub text: String,
    /// For each placeholder in it, the index of its value in the call.
    pub values: Vec<usize>,
    /// What is neither quoted nor a comment: its words in lower case, and its signs.
    #[serde(skip)]
    code: Vec<String>,
}

pub(crate) struct Script {
    pub statements: Vec<Statement>,
    /// A quote in it does not end as we read it, so it is left whole and its placeholders are a guess.
    pub is_uncertain: bool,
}

impl Script {
    pub fn read(engine: Engine, sql: &str) -> Self {
        let all = tokens(engine, sql);
        let is_uncertain = all.last().is_some_and(|token| token.kind == Kind::Unclosed);
        let (mut statements, mut rest, mut start, mut earlier_marks) = (Vec::new(), all.as_slice(), 0, 0);
        while !rest.is_empty() {
            let length = if is_uncertain { rest.len() } else { length_of_first(engine, rest) };
            let end = rest.get(length).map_or(sql.len(), |semicolon| semicolon.start);
            if length > 0 {
                let statement = Statement::new(&sql[start..end], &rest[..length], earlier_marks);
                earlier_marks += statement.values.len();
                statements.push(statement);
            }
            (rest, start) = (rest.get(length + 1..).unwrap_or_default(), end + 1);
        }
        Self { statements, is_uncertain }
    }

    /// How many values it takes.
    pub fn value_count(&self) -> usize {
        self.statements.iter().map(Statement::values_needed).max().unwrap_or(0)
    }
}

/// In tokens, without its semicolon.
fn length_of_first(engine: Engine, tokens: &[Token<'_>]) -> usize {
    let is = |index: usize, words: &[&str]| {
        tokens.get(index).is_some_and(|token| words.iter().any(|word| token.text.eq_ignore_ascii_case(word)))
    };
    let is_compound = is(0, &COMPOUND_VERBS) || (is(0, &["begin"]) && is(1, &["not"])) || is(1, &[":"]);
    let mut has_body = engine == Engine::Mysql && is_compound;
    let (mut depth, mut is_routine) = (0, false);
    for (index, token) in tokens.iter().enumerate() {
        is_routine |= is(0, &["create", "alter"]) && is(index, &ROUTINES);
        let opens_body = match engine {
            Engine::Mysql => is(index, &["begin"]) || (is(index, &["then", "do"]) && depth == 0),
            _ => is(index, &["begin"]) && is(index + 1, &["atomic"]),
        };
        has_body |= is_routine && opens_body;
        match token.text {
            "(" => depth += 1,
            ")" => depth -= 1,
            // Finding a body's end takes a parser, so it runs to the end of the text.
            ";" if depth <= 0 && (!has_body || index + 1 == tokens.len()) => return index,
            _ => {}
        }
    }
    tokens.len()
}

impl Statement {
    fn new(text: &str, tokens: &[Token<'_>], earlier_marks: usize) -> Self {
        let placeholders = tokens.iter().filter(|token| token.kind == Kind::Placeholder);
        let values = placeholders.enumerate().map(|(index, token)| match token.text.strip_prefix('$') {
            Some(number) => number.parse::<u16>().unwrap_or(u16::MAX).saturating_sub(1).into(),
            None => earlier_marks + index,
        });
        let code = tokens.iter().filter(|token| matches!(token.kind, Kind::Word | Kind::Sign));
        Self {
            text: text.to_owned(),
            values: values.collect(),
            code: code.map(|token| token.text.to_ascii_lowercase()).collect(),
        }
    }

    /// As many as reach its last one.
    pub fn values_needed(&self) -> usize {
        self.values.iter().max().map_or(0, |last| last + 1)
    }

    /// Its first word. One inside MySQL's `/*! … */` does not count, since the server may skip it.
    pub fn verb(&self) -> &str {
        self.code.iter().map(String::as_str).find(|word| *word != "(").unwrap_or_default()
    }

    pub fn has_verb(&self, verbs: &[&str]) -> bool {
        verbs.contains(&self.verb())
    }

    fn has_any(&self, words: &[&str]) -> bool {
        self.code.iter().any(|word| words.contains(&word.as_str()))
    }

    /// Whether its purpose is its rows. A function in it may still write.
    pub fn is_for_rows(&self) -> bool {
        self.has_verb(&["select", "values", "table", "show"])
    }

    /// Whether it cannot call a procedure, which could end a transaction.
    pub fn has_reading_verb(&self) -> bool {
        self.has_verb(&READING_VERBS)
    }

    /// Whether its own words ask to change something.
    pub fn says_it_writes(&self) -> bool {
        let only_describes =
            self.has_verb(&["show", "explain", "describe", "desc"]) && !self.has_any(&["analyze", "analyse"]);
        !only_describes && (!self.has_reading_verb() || self.has_any(&["update", "delete", "merge", "into", "create"]))
    }

    pub(crate) fn controls_the_transaction(&self) -> bool {
        let second = self.code.get(1).map_or("", String::as_str);
        match self.verb() {
            "begin" => second != "not",
            "start" | "prepare" => second == "transaction",
            "rollback" => !self.has_any(&["to"]),
            verb => ["commit", "end", "abort", "xa"].contains(&verb),
        }
    }

    pub(crate) fn holds_statements(&self) -> bool {
        self.has_any(&[";"])
    }

    /// Whether PostgreSQL refuses it inside a transaction.
    pub fn must_stand_alone(&self) -> bool {
        let second = self.code.get(1).map_or("", String::as_str);
        match self.verb() {
            "vacuum" => true,
            "refresh" => false,
            "create" | "drop" | "alter" | "reindex" => {
                let is_of_the_server = ["tablespace", "system", "subscription"].contains(&second);
                is_of_the_server || (second == "database" && self.verb() != "alter") || self.has_any(&["concurrently"])
            }
            _ => false,
        }
    }

    /// Whether MySQL can take it back. A change to a definition commits itself, and all before it.
    pub fn only_touches_rows(&self) -> bool {
        self.has_reading_verb() || self.has_verb(&["insert", "update", "delete", "replace"])
    }

    /// Whether, by its own words, it leaves nothing on a connection to MySQL. `@name` is a variable that would stay.
    pub fn looks_stateless(&self) -> bool {
        self.only_touches_rows() && !self.has_any(&["@"])
    }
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
            ("CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END;", (1, 0)),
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
            ("ALTER TABLE event ADD a int; SELECT 1", (2, 0)),
            (r"SELECT '\'; SELECT 2", (1, 0)),
        ] {
            assert_eq!(read(Engine::Mysql, sql), expected, "{sql}");
        }
    }
}
