//! The databases that we speak to, and the types that a query's parameters can declare.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Engine {
    Postgres,
    Mysql,
    Redis,
}

/// What a name in `param_types` says about its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValueClass {
    Integer,
    Float,
    Boolean,
    Text,
    Bytes,
    Timestamp,
    Other,
}

impl Engine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::Redis => "redis",
        }
    }

    /// How a statement writes its parameters, for a message.
    pub(super) fn placeholder_syntax(self) -> &'static str {
        if self == Self::Postgres { "$1, $2 and so on" } else { "?" }
    }

    pub fn default_port(self) -> u16 {
        match self {
            Self::Postgres => 5432,
            Self::Mysql => 3306,
            Self::Redis => 6379,
        }
    }
}

impl ValueClass {
    pub fn of(declared: &str) -> Self {
        match declared {
            "int" | "int2" | "int4" | "int8" | "integer" | "smallint" | "bigint" => Self::Integer,
            "float" | "float4" | "float8" | "double" | "double precision" | "real" => Self::Float,
            "bool" | "boolean" => Self::Boolean,
            "text" | "varchar" | "string" => Self::Text,
            "bytea" | "bytes" | "blob" | "binary" | "varbinary" => Self::Bytes,
            "datetime" | "timestamp" => Self::Timestamp,
            _ => Self::Other,
        }
    }
}
