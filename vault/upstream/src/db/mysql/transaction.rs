//! The statements that begin and end a query's transaction.

use policy::BoundQuery;

use crate::secrets::random_name;

pub struct Transaction {
    pub begin: String,
    pub end: String,
}

impl Transaction {
    pub fn for_query(bound: &BoundQuery) -> Self {
        if !bound.query.readonly {
            return Self {
                begin: "SET SESSION TRANSACTION READ WRITE; START TRANSACTION".into(),
                end: "COMMIT".into(),
            };
        }
        if bound.statements.iter().all(|statement| statement.has_reading_verb()) {
            return Self {
                begin: "SET SESSION TRANSACTION READ ONLY; START TRANSACTION".into(),
                end: "ROLLBACK".into(),
            };
        }
        // A procedure can end an ordinary transaction and start one that writes. It cannot end an XA transaction without its name.
        let name = random_name();
        Self {
            begin: format!("SET SESSION TRANSACTION READ ONLY; XA START '{name}'"),
            end: format!("XA END '{name}'; XA ROLLBACK '{name}'"),
        }
    }
}
