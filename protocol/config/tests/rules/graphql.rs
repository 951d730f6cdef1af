//! `graphql = "queries"`.

use serde_json::json;

use crate::support::{BELOW_OK, Checks, HTTP, Http, get, post, preset};

const QUERIES_ONLY: &str = "graphql = 'queries'";
const MUTATION: &str = "mutation { a }";

fn with_document(document: &str) -> Http {
    post("/ok").json(&json!({"query": document, "variables": {}}).to_string())
}

#[test]
fn a_query_passes_whatever_words_it_holds() {
    let api = preset(&[HTTP, BELOW_OK, QUERIES_ONLY]);
    for document in [
        "{ a }",
        r#"query mutation { mutation(x: "mutation { a }") } # mutation"#,
        "query Q { ...F } fragment F on T { a }",
    ] {
        api.assert_allows(with_document(document));
    }
    api.assert_allows(get("/ok").query("query", "{ a }"));
}

#[test]
fn what_is_not_certain_to_be_a_query_is_refused() {
    let (api, ok) = (preset(&[HTTP, BELOW_OK, QUERIES_ONLY]), || post("/ok"));
    for call in [
        with_document(MUTATION),
        with_document("# x\rmutation { a }"),
        with_document("query Q { a } mutation { a }"),
        with_document("subscription { a }"),
        with_document(&"{".repeat(9999)),
        ok().json(r#"{"query": 5}"#),
        ok().json(r#"[{"query": "{ a }"}, {"query": "mutation { a }"}]"#),
        ok().json(r#"{"query": "mutation { a }", "query": "{ a }"}"#),
        ok().json(r#""{\"query\": \"mutation { a }\", \"query\": \"{ a }\"}""#),
        ok().json(r#"{"id": "stored"}"#),
        ok().json(r#"{"query": "{ a }", "Query": "mutation { a }"}"#),
        with_document("{ a }").query("query", MUTATION),
        ok().form(r#"{"query": "mutation { a }"}"#),
        ok().text(MUTATION).content_type("application/graphql"),
    ] {
        api.assert_refuses_with(call, "queries only");
    }
}
