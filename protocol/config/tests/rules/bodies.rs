//! How queries and bodies are encoded, and what they may not hold.

use crate::support::{BELOW_OK, Checks, FORM, HTTP, JSON, get, post, preset, request, sent};

const PARTS: &str = "--b\r\nContent-Disposition: form-data; name=\"_method\"\r\n\r\nDELETE\r\n--b--";

#[test]
fn a_query_is_encoded_and_follows_the_query_in_the_path() {
    let call = get("/ok?z=1").query("l", "a b").query("l", "2").query("s", "&=é");
    let checked = preset(&[HTTP, BELOW_OK]).allowed(call.by_tool());
    assert_eq!(sent(&checked).url(""), "/ok?z=1&l=a%20b&l=2&s=%26%3D%C3%A9");
}

#[test]
fn a_body_is_encoded_as_asked() {
    let (api, call) = (preset(&[HTTP, BELOW_OK]), || request("post", "/ok"));
    for (call, content_type, body) in [
        (
            call().json(r#"{"z": 1180591620717411303424, "a": [1.5, null]}"#),
            JSON,
            r#"{"z":1180591620717411303424,"a":[1.5,null]}"#,
        ),
        (call().json(r#""{\"a\": 1}""#), JSON, r#"{"a":1}"#),
        (call().json(r#""words""#), JSON, r#""words""#),
        (
            call().form(r#"{"a": {"b": "c d"}, "l": [{"x": 1}, true]}"#),
            FORM,
            "a%5Bb%5D=c+d&l%5B0%5D%5Bx%5D=1&l%5B1%5D=true",
        ),
        (call().text("é\n{ }").header("content-type", "text/markdown"), "text/markdown", "é\n{ }"),
    ] {
        let checked = api.allowed(call.by_tool());
        let request = sent(&checked);
        assert_eq!(request.headers().collect::<Vec<_>>(), [&("content-type".to_owned(), content_type.to_owned())]);
        assert_eq!((request.method.as_str(), request.body.as_deref()), ("POST", Some(body)));
    }
    let checked = api.allowed(call().by_tool());
    assert!(sent(&checked).headers().next().is_none() && sent(&checked).body.is_none());
}

#[test]
fn a_method_override_is_refused_everywhere() {
    let (api, ok) = (preset(&[HTTP, BELOW_OK]), || post("/ok"));
    let as_utf_16: String = r#"{"_method":"DELETE"}"#.chars().flat_map(|letter| [letter, '\0']).collect();
    for call in [
        ok().query("_method", "DELETE"),
        post("/ok?%5FMethod=DELETE"),
        post("/ok?a=1;.method=DELETE"),
        ok().query("X-HTTP-Method-Override", "PUT"),
        ok().query("_method[]", "PUT"),
        ok().header("X_HTTP_Method", "PUT"),
        ok().json(r#"{"_method": "DELETE"}"#),
        ok().form(r#"{"_method": "DELETE"}"#),
        ok().json(r#"{"a": "&_method=DELETE&"}"#).content_type(FORM),
        ok().json(r#"{"a": "&_method=DELETE&"}"#).content_type("application/x-www-form-urlencoded json"),
        ok().text(r#"{"\u005fmethod": 1}"#).content_type(JSON),
        ok().text(r#"{"_method": 1, "x": "\ud800"}"#).content_type(JSON),
        ok().text(&as_utf_16).content_type(JSON),
        ok().text(&PARTS.replace("=\"_method\"", "*=UTF-8''_method")).content_type("multipart/form-data"),
        ok().text(PARTS).content_type("multipart/form-data; boundary=b"),
    ] {
        api.assert_refuses_with(call, "method override");
    }
    // A program's body is searched only if its content type says that it has fields, and is never taken out of a string.
    for call in [
        ok().text("a=1&_method=DELETE"),
        ok().text(r#"{"\u005fmethod": 1}"#),
        ok().json(r#""{\"_method\": \"DELETE\"}""#),
    ] {
        api.assert_refuses_with(call.by_tool(), "method override");
    }
}

#[test]
fn a_field_that_only_resembles_a_method_override_passes() {
    let api = preset(&[HTTP, BELOW_OK]);
    api.assert_allows(post("/ok").json(r#"{"payment_method": "card", "text": "a&_method=b"}"#));
    api.assert_allows(post("/ok").form(r#"{"payment_method": "card"}"#));
    api.assert_allows(post("/ok").json(r#"{"in": {"_method": 1}}"#).by_tool());
}

#[test]
fn a_body_cannot_be_labelled_with_another_charset() {
    // In UTF-7, `+ACI-` is a quote, and this query holds a mutation.
    let call = || post("/ok").json(r#"{"query": "{ a(x: \"+ACI-) } mutation { b(x: +ACI-\") }"}"#);
    let labelled = |parameters: &str| call().content_type(&format!("{JSON}; {parameters}"));
    let (plain, graphql) = (preset(&[HTTP, BELOW_OK]), preset(&[HTTP, BELOW_OK, "graphql = 'queries'"]));
    for label in [
        "charset=utf-7",
        "CHARSET=\"UTF-7\"",
        "charset=utf-8; charset=utf-16le",
        "charset*=utf-8''utf-7",
        "charset=ibm037",
    ] {
        plain.assert_refuses_with(labelled(label).by_tool(), "charset=utf-8");
        graphql.assert_refuses_with(labelled(label).by_tool(), "charset=utf-8");
        graphql.assert_refuses_with(labelled(label), "charset");
    }
    graphql.assert_refuses(labelled("a=b, application/graphql"));
    for label in ["charset=UTF-8", "charset=iso-8859-1"] {
        graphql.assert_allows(labelled(label));
    }
}
