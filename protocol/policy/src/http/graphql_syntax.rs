//! Reading a GraphQL request: its JSON, and the documents in it.

use apollo_parser::Parser;
use apollo_parser::cst::Document;
use protocol::json::Json;

/// The members of a request's object, or of each in a batch of them.
pub(super) fn members_of_batch(body: Json) -> Vec<(String, Json)> {
    let batch = if body.text().starts_with('[') { body.entries().map(|(_, item)| item).collect() } else { vec![body] };
    batch.iter().flat_map(Json::entries).collect()
}

/// `None` unless all of `text` is a valid document.
pub(super) fn parse(text: &str) -> Option<Document> {
    let tree = Parser::new(text).recursion_limit(100).token_limit(50_000).parse();
    tree.errors().next().is_none().then(|| tree.document())
}
