//! Limiting a GraphQL endpoint to queries, by parsing every document that a request carries.

use apollo_parser::cst::Definition;

use protocol::json::Json;

use super::graphql_syntax::{members_of_batch, parse};
use super::request::HttpRequest;

const ONLY_QUERIES: &str = "the preset allows GraphQL queries only";

impl HttpRequest {
    /// Whether sending the request again changes nothing: by its method, or because it holds only GraphQL queries.
    pub fn only_reads(&self) -> bool {
        match self.method.as_str() {
            "GET" | "HEAD" | "OPTIONS" => true,
            "POST" => self.files.upload.is_none() && check(self, self.body.as_deref()).is_ok(),
            _ => false,
        }
    }
}

pub(super) fn check(request: &HttpRequest, body: Option<&str>) -> Result<(), String> {
    let content_type = request.content_type();
    // Some servers split at `;` too, and would see another document.
    if request.query.contains(';') {
        return Err(format!("{ONLY_QUERIES}; write %3B for a semicolon in the URL"));
    }
    if content_type.contains(',') {
        return Err(format!("{ONLY_QUERIES}, with one content type"));
    }
    let in_url =
        form_urlencoded::parse(request.query.as_bytes()).map(|(key, value)| (key.into_owned(), Json::of(&value)));
    let mut fields: Vec<(String, Json)> = in_url.collect();
    let kind = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    match (body, kind.as_str()) {
        (None, _) => {}
        (Some(document), "application/graphql") => fields.push(("query".to_owned(), Json::of(document))),
        (Some(body), "application/json") => {
            let body = Json::parse(body).ok_or_else(|| format!("{ONLY_QUERIES}, and the body is not JSON"))?;
            fields.extend(members_of_batch(body));
        }
        _ => return Err(format!("{ONLY_QUERIES}, as application/json or application/graphql")),
    }
    if !fields.iter().any(|(key, _)| key == "query") {
        return Err(format!("{ONLY_QUERIES}, and the request has no `query`"));
    }
    for (key, value) in &fields {
        match key.as_str() {
            "query" => check_document(&value.as_string().unwrap_or_default())?,
            "variables" | "operationName" => {}
            // An id or an extension can name a stored document, which we cannot read.
            _ => return Err(format!("{ONLY_QUERIES}, with no fields but query, variables and operationName")),
        }
    }
    Ok(())
}

fn check_document(text: &str) -> Result<(), String> {
    let document = parse(text).ok_or_else(|| format!("{ONLY_QUERIES}, and this document cannot be parsed"))?;
    let only_reads = |definition| match definition {
        Definition::OperationDefinition(operation) => {
            operation.operation_type().is_none_or(|kind| kind.query_token().is_some())
        }
        other => matches!(other, Definition::FragmentDefinition(_)),
    };
    if document.definitions().all(only_reads) {
        Ok(())
    } else {
        Err(format!("{ONLY_QUERIES}, and this document has a mutation or a subscription"))
    }
}
