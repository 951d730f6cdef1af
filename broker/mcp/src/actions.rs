//! For each tool that uses a preset: from its arguments to an action.

use policy::{Allow, FreeSql, Query, Rules};
use protocol::json::Json;
use protocol::limits;
use protocol::operation::{Action, BodyFormat, Direction, FormFile, HttpCall, SqlCall, Transfer, WantedPart};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::arguments::{Arguments, Container, items_of};

const READING_METHODS: [&str; 3] = ["GET", "HEAD", "OPTIONS"];

pub type ReadAction = fn(&mut Arguments) -> Result<Action, String>;

pub fn reader_for(tool: &str) -> Option<ReadAction> {
    match tool {
        "proxy_http" => Some(http),
        "ssh_exec" => Some(ssh_command),
        "ssh_run" => Some(ssh_named_command),
        "sftp_transfer" => Some(transfer),
        "db_query" => Some(query),
        "db_sql" => Some(sql),
        "db_schema" => Some(schema),
        _ => None,
    }
}

/// Whether the action is known to change nothing. `rules` is `None` if the call names no known preset.
pub fn only_reads(action: &Action, rules: Option<&Rules>) -> bool {
    match (action, rules.map(|rules| &rules.allow)) {
        (Action::Http(call), _) if call.save_to.is_some() => false,
        (Action::Http(call), _) => READING_METHODS.iter().any(|method| method.eq_ignore_ascii_case(call.method.trim())),
        (Action::Query { name, .. }, Some(Allow::Db(database))) => {
            database.queries.iter().any(|query| query.name == *name && query.readonly)
        }
        (Action::Sql(_), Some(Allow::Db(database))) => database.sql == FreeSql::Readonly,
        (Action::Schema { .. }, _) => true,
        _ => false,
    }
}

fn http(arguments: &mut Arguments) -> Result<Action, String> {
    let body_format = body_format(arguments)?;
    let method = arguments.string("method")?;
    let path = arguments.string("path")?;
    let query = arguments.pairs("query")?;
    let headers = arguments.pairs("headers")?;
    let body = match arguments.take("body") {
        Some(body) => Some(raw(body, "body")?),
        None => None,
    };
    let wanted = WantedPart { offset: offset(arguments)?, fields: fields(arguments)? };
    let body_file = local_path(arguments, "body_file")?;
    let files = form_files(arguments)?;
    let save_to = local_path(arguments, "save_to")?;
    Ok(Action::Http(Box::new(HttpCall {
        method,
        path,
        query,
        headers,
        body,
        body_format,
        body_file,
        files,
        save_to,
        wanted,
    })))
}

/// Clients that send every argument write an absent path as an empty string.
fn local_path(arguments: &mut Arguments, name: &'static str) -> Result<Option<String>, String> {
    Ok(arguments.optional_string(name)?.filter(|path| !path.is_empty()))
}

fn offset(arguments: &mut Arguments) -> Result<Option<i64>, String> {
    let text = arguments.take("offset").map(|offset| offset.plain_text()).filter(|text| !text.is_empty());
    text.map(|text| text.trim().parse().map_err(|_| "`offset` must be a whole number of bytes".to_owned())).transpose()
}

/// `fields` may be a list, or one string with commas.
fn fields(arguments: &mut Arguments) -> Result<Vec<String>, String> {
    let Some(text) = arguments.take("fields").map(|fields| fields.plain_text()) else { return Ok(Vec::new()) };
    if let Ok(list) = serde_json::from_str(&text) {
        return Ok(list);
    }
    if Json::parse(&text).is_some() {
        return Err("`fields` must be a list of names, such as [\"id\", \"user.login\"]".to_owned());
    }
    Ok(text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect())
}

/// Keeps at most one item more than the limit, which is enough for the size check to refuse the call.
fn form_files(arguments: &mut Arguments) -> Result<Vec<FormFile>, String> {
    let mut files = Vec::new();
    for (field, value) in arguments.container("files", Container::Object)?.iter().flat_map(Json::entries) {
        if value.text() == "[]" {
            return Err("a list in `files` is empty. Name a file, or leave the field out".to_owned());
        }
        for item in items_of(value) {
            if files.len() <= limits::FORM_FILES {
                files.push(form_file(&field, &item)?);
            }
        }
    }
    Ok(files)
}

fn form_file(field: &str, value: &Json) -> Result<FormFile, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct FileObject {
        path: String,
        filename: Option<String>,
        content_type: Option<String>,
    }
    let FileObject { path, filename, content_type } = match value.as_string() {
        Some(path) => FileObject { path, filename: None, content_type: None },
        None => serde_json::from_str(value.text())
            .map_err(|_| "each value in `files` must be a path, or an object of path, filename and content_type")?,
    };
    Ok(FormFile { field: field.to_owned(), path, filename, content_type })
}

fn body_format(arguments: &mut Arguments) -> Result<Option<BodyFormat>, String> {
    let word = arguments.optional_string("body_format")?.unwrap_or_default();
    match word.to_ascii_lowercase().as_str() {
        "" => Ok(None),
        "json" => Ok(Some(BodyFormat::Json)),
        "form" => Ok(Some(BodyFormat::Form)),
        "text" => Ok(Some(BodyFormat::Text)),
        _ => Err("`body_format` must be json, form or text".to_owned()),
    }
}

fn ssh_command(arguments: &mut Arguments) -> Result<Action, String> {
    Ok(Action::SshCommand { line: arguments.string("command")? })
}

fn ssh_named_command(arguments: &mut Arguments) -> Result<Action, String> {
    let command = arguments.string("command")?;
    let values = arguments.pairs("params")?;
    Ok(Action::SshNamedCommand { command, values })
}

fn transfer(arguments: &mut Arguments) -> Result<Action, String> {
    let direction = match arguments.string("direction")?.trim().to_ascii_lowercase().as_str() {
        "get" => Direction::Get,
        "put" => Direction::Put,
        _ => return Err("`direction` must be get or put".to_owned()),
    };
    let remote = arguments.string("remote")?;
    let local = arguments.string("local")?;
    Ok(Action::Transfer(Transfer { direction, remote, local }))
}

fn query(arguments: &mut Arguments) -> Result<Action, String> {
    let params = arguments.container("params", Container::Either)?;
    let members = raw_members(params.iter().flat_map(Json::entries))?;
    let name = arguments.string("query_name")?;
    if params.is_some_and(|params| Container::Object.holds(&params)) {
        return Ok(Action::Query { name, values: Vec::new(), by_name: members });
    }
    Ok(Action::Query { name, values: members.into_iter().map(|(_, value)| value).collect(), by_name: Vec::new() })
}

fn sql(arguments: &mut Arguments) -> Result<Action, String> {
    let members = raw_members(arguments.container("params", Container::List)?.iter().flat_map(Json::entries))?;
    let write = arguments.take("write").map(|flag| flag.plain_text().to_ascii_lowercase().parse()).transpose();
    Ok(Action::Sql(SqlCall {
        sql: arguments.string("sql")?,
        values: members.into_iter().map(|(_, value)| value).collect(),
        write: write.map_err(|_| "`write` must be true or false")?.unwrap_or(false),
    }))
}

fn schema(arguments: &mut Arguments) -> Result<Action, String> {
    Ok(Action::Schema { table: arguments.optional_string("table")?.unwrap_or_default().trim().to_owned() })
}

/// Keeps at most one item more than the limit, which is enough for the size check to refuse the call.
fn raw_members(members: impl Iterator<Item = (String, Json)>) -> Result<Vec<(String, Box<RawValue>)>, String> {
    members.take(limits::QUERY_VALUES + 1).map(|(name, value)| Ok((name, raw(value, "params")?))).collect()
}

/// What an exposed query's parameters are called where they have no names.
pub const QUERY_PARAMETERS: [&str; limits::QUERY_VALUES] = [
    "p1", "p2", "p3", "p4", "p5", "p6", "p7", "p8", "p9", "p10", "p11", "p12", "p13", "p14", "p15", "p16", "p17",
    "p18", "p19", "p20", "p21", "p22", "p23", "p24", "p25", "p26", "p27", "p28", "p29", "p30", "p31", "p32",
];

/// An argument that is `null` counts as left out, so NULL needs `db_query` or a parameter that is not required.
pub fn exposed_query(query: &Query, arguments: &mut Arguments) -> Result<Action, String> {
    if !query.parameters.is_empty() {
        let by_name = raw_members(arguments.take_all())?;
        return Ok(Action::Query { name: query.name.clone(), values: Vec::new(), by_name });
    }
    let mut values = Vec::new();
    for name in QUERY_PARAMETERS.into_iter().take(query.types.len()) {
        let missing = || format!("the argument `{name}` is missing. To pass NULL, call db_query");
        values.push(raw(arguments.take(name).ok_or_else(missing)?, name)?);
    }
    Ok(Action::Query { name: query.name.clone(), values, by_name: Vec::new() })
}

fn raw(value: Json, argument: &str) -> Result<Box<RawValue>, String> {
    RawValue::from_string(value.into_text()).map_err(|_| format!("`{argument}` is not JSON"))
}
