//! The tools that a vault would offer for a config.

use std::sync::Arc;

use client::Offered;
use config::Config;

use crate::tools::Tools;

pub const HTTP: &str = r#"
[[preset]]
name = "api"
type = "http"
approval = "auto"
base_url = "https://api.example"
auth = { type = "bearer", secret = "key" }
rules = ["GET,POST /ok"]
"#;

pub const SSH: &str = r#"
[[preset]]
name = "box"
type = "ssh"
approval = "auto"
host = "box.example"
user = "me"
secret = "key"
expose_as_tools = true
commands = [{ name = "tail", template = "tail -n {count} log", params.count = { type = "int", min = 1, max = 9 } }]
"#;

pub const DATABASE: &str = r#"
[[preset]]
name = "db"
type = "postgres"
approval = "auto"
host = "127.0.0.1"
user = "app"
secret = "key"
database = "shop"
sql = "prompt"
expose_as_tools = true

[[preset.queries]]
name = "find"
template = "SELECT $1, $2, $3"
readonly = true
params = [
    { name = "word", type = "text", description = "What to find" },
    { name = "least", type = "int", default = 3 },
    { name = "note", type = "text", required = false },
]

[[preset.queries]]
name = "forget"
template = "DELETE FROM t WHERE id = $1"
param_types = ["int"]
"#;

pub fn tools_for(config: &[&str]) -> Tools {
    let config = Config::parse(&config.concat()).unwrap();
    assert!(config.disabled.is_empty(), "{:?}", config.disabled);
    let presets = config.presets.into_iter().map(|preset| preset.rules).collect();
    Tools::new(Arc::new(Offered { version: 1, presets }))
}
