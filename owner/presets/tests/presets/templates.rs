//! The templates that ship with mcp-warden.

use mcp_warden_presets::templates;
use policy::Preset;
use redact::{BodyFacts, Redactor, show_body};
use serde_json::json;
use toml_edit::{Array, DocumentMut, value};

use crate::support::{check, check_program, read};

fn template(name: &str) -> Preset {
    read(templates::find(name).unwrap().preset)
}

fn with_denied_path(name: &str, pattern: &str) -> Preset {
    let mut preset = templates::find(name).unwrap().preset;
    preset.entry("denied_paths").or_insert(value(Array::new())).as_array_mut().unwrap().push(pattern);
    read(preset)
}

#[test]
fn each_template_allows_and_refuses_its_examples() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/templates/data")).unwrap();
    let paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    assert_eq!(paths.len(), templates::all().count());
    for path in paths {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let (preset, file) = (template(name), std::fs::read_to_string(&path).unwrap().parse::<DocumentMut>().unwrap());
        assert_eq!(preset.name(), name);
        for (list, is_allowed) in [("allows", true), ("refuses", false)] {
            let examples = file["template"][list].as_array().unwrap();
            assert!(examples.len() >= 3, "{name} has too few examples in `{list}`");
            for example in examples.iter().map(|example| example.as_str().unwrap()) {
                let verdict = check(&preset, example);
                assert_eq!(verdict.is_ok(), is_allowed, "{name}: {example}: {verdict:?}");
            }
        }
    }
}

#[test]
fn a_read_template_hides_the_fields_that_hold_credentials() {
    for (name, path, field) in [
        ("stripe-read", "/payment_intents/pi_1", "next_action"),
        ("stripe-read", "/payment_intents/pi_1", "client_secret"),
        ("github-read", "/repos/a/b/contents/c", "download_url"),
        ("github-read", "/repos/a/b", "temp_clone_token"),
        ("home-assistant-read", "/api/states", "access_token"),
        ("home-assistant-read", "/api/states", "entity_picture"),
    ] {
        let preset = template(name);
        assert_eq!(check(&preset, &format!("GET {path}")), Ok(()));
        let reply = json!({"id": "shown", "data": [{field: "a stored credential"}]}).to_string();
        let body = show_body(&reply, &Redactor::default(), &preset.result, &BodyFacts::default()).body;
        assert!(body.text().contains("shown") && !body.text().contains("a stored credential"), "{name}: {field}");
    }
}

#[test]
fn an_alias_reads_no_hidden_field() {
    for (name, field) in [("github-graphql", "tempCloneToken"), ("linear", "secret")] {
        let preset = template(name);
        let aliased = json!({"query": format!("{{ node {{ a: {field} }} }}")});
        let in_fragment = json!({"query": format!("{{ node {{ ...F }} }} fragment F on T {{ a: {field} }}")});
        let plain = json!({"query": format!("{{ node {{ b: id {field} }} }}")});
        for call in [
            format!("POST /graphql {aliased}"),
            format!("POST /graphql {in_fragment}"),
            format!("POST /graphql [{plain}, {aliased}]"),
            format!("POST /graphql?query=%7Bnode%7Ba:{field}%7D%7D {plain}"),
        ] {
            assert!(check(&preset, &call).unwrap_err().contains("`hidden_fields`"), "{name}: {call}");
        }
        assert_eq!(check(&preset, &format!("POST /graphql {plain}")), Ok(()));
        let reply = json!({"data": {"node": {"b": 1, field: "private"}}}).to_string();
        let body = show_body(&reply, &Redactor::default(), &preset.result, &BodyFacts::default()).body;
        assert_eq!(body.text(), reply.replace("private", protocol::REDACTION_MARK));
    }
}

#[test]
fn a_denied_repository_has_no_other_address() {
    let by_both_ways =
        |preset: &Preset, path: &str| [check(preset, &format!("GET {path}")), check_program(preset, path)];
    for (name, denied, refused, allowed) in [
        (
            "github-read",
            "/repos/acme/payroll(/.*)?",
            &["/repositories/42/contents/a", "/search/code?q=salary", "/search/issues?q=repo:ACME/payroll", "/issues"]
                [..],
            &["/repos/acme/shop/issues?page=2", "/search/code?q=cart+repo:acme/shop"][..],
        ),
        (
            "gitlab-read",
            "/projects/acme%2Fpayroll(/.*)?",
            &["/projects/42/issues", "/groups/acme/issues", "/merge_requests"],
            &["/projects/acme%2Fshop/issues"],
        ),
        (
            "gitea-read",
            "/api/v1/repos/acme/payroll(/.*)?",
            &["/api/v1/repos/issues/search", "/api/v1/notifications"],
            &["/api/v1/repos/acme/shop/issues"],
        ),
    ] {
        let (before, after) = (template(name), with_denied_path(name, denied));
        for path in refused {
            assert_eq!(by_both_ways(&before, path), [Ok(()), Ok(())], "{name}: {path}");
            for verdict in by_both_ways(&after, path) {
                assert!(verdict.is_err_and(|refusal| refusal.contains(denied)), "{name}: {path}");
            }
        }
        for path in allowed {
            assert_eq!(by_both_ways(&after, path), [Ok(()), Ok(())], "{name}: {path}");
        }
    }
}

#[test]
fn a_repository_that_the_api_denies_is_not_fetched() {
    let preset = with_denied_path("gitea-write", "/api/v1/repos/acme/payroll(/.*)?");
    for (repository, is_allowed) in [("acme/payroll", false), ("Acme/Payroll.wiki", false), ("acme/shop", true)] {
        assert_eq!(check(&preset, &format!("FETCH {repository}")).is_ok(), is_allowed, "{repository}");
    }
}
