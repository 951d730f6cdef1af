//! Seeded property tests of the JSON walker and of cutting, against serde_json's trees.

use mcp_warden_redact::cut;
use protocol::json::Json;
use protocol::result_limits::Selection;
use serde_json::{Value, json};

fn random_value(random: &mut fastrand::Rng, depth: usize) -> Value {
    let text = |random: &mut fastrand::Rng, longest| -> String {
        (0..random.usize(0..longest))
            .map(|_| random.choice(['a', '"', '\\', ',', ']', '{', 'é', '🔑', '\n', ' ']).unwrap())
            .collect()
    };
    match random.usize(0..if depth == 0 { 4 } else { 7 }) {
        0 => json!(random.i64(..)),
        1 => json!(null),
        2 => json!(text(random, 10)),
        3 => json!(text(random, 600)),
        4 | 5 => (0..random.usize(0..7)).map(|_| random_value(random, depth - 1)).collect(),
        _ => (0..random.usize(0..7)).map(|_| (text(random, 6), random_value(random, depth - 1))).collect(),
    }
}

/// Whether `part` could be `whole` with things left out, and nothing changed.
fn is_part_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::String(part), Value::String(whole)) => whole.starts_with(part),
        (Value::Array(part), Value::Array(whole)) => {
            whole.starts_with(part) || (part.len() == 1 && is_part_of(&part[0], &whole[0]))
        }
        (Value::Object(part), Value::Object(whole)) => part.iter().all(|(key, value)| is_part_of(value, &whole[key])),
        _ => part == whole,
    }
}

#[test]
fn a_cut_fits_is_valid_and_invents_nothing() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..500 {
        let (whole, limit) = (random_value(&mut random, 3), random.usize(64..3000));
        let json = Json::parse(&format!("{whole:#}")).unwrap();
        assert_eq!(json.text(), whole.to_string());
        match cut(&json, limit) {
            None => assert!(json.text().len() <= limit),
            Some(cut) => {
                assert!(cut.start.text().len() <= limit && cut.what != "none", "{limit}: {}", cut.start.text());
                assert!(is_part_of(&serde_json::from_str(cut.start.text()).unwrap(), &whole));
            }
        }
    }
}

#[test]
fn a_selection_passes_only_what_it_names() {
    let select = |paths: &[&str], text: &str| {
        let paths: Vec<String> = paths.iter().map(|path| (*path).to_owned()).collect();
        Selection::parse(&paths)
            .map(|selection| mcp_warden_redact::select(&selection.unwrap(), &Json::parse(text).unwrap()).into_text())
    };
    assert_eq!(select(&["[].name"], r#"[{"name":1,"x":2},"private",{}]"#).unwrap(), r#"[{"name":1},null,{}]"#);
    assert_eq!(
        select(&["a.b", "m[][].v"], r#"{"a":"private","m":[[{"v":1,"w":2}]]}"#).unwrap(),
        r#"{"m":[[{"v":1}]]}"#
    );
    assert_eq!(select(&["a"], r#"["private"]"#).unwrap(), "[]");
    assert!(["a..b", "a[0]", "", "a.[]"].iter().all(|path| select(&[path], "{}").is_err()));
}
