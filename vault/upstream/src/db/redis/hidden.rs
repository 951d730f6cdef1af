//! `hidden_fields` for Redis, whose replies have no keys: a field's name is in the command, or before its value.

use protocol::REDACTION_MARK;
use redis::Value;

use redact::HiddenFields;

pub(super) const WITHHELD: &str = "The command ran, and its reply is withheld: it may hold one of the preset's \
    `hidden_fields`, and does not say where. HGET, HMGET and HGETALL do.";

/// `None` if the reply may hold a hidden field that cannot be picked out.
pub(super) fn hide(hidden: HiddenFields<'_>, arguments: &[String], mut reply: Value) -> Option<Value> {
    if hidden.is_empty() {
        return Some(reply);
    }
    let command = arguments[0].to_ascii_lowercase();
    let after_key = arguments.get(2..).unwrap_or_default();
    match (command.as_str(), &mut reply) {
        ("hget", value) => hide_by_name(hidden, after_key, std::slice::from_mut(value)),
        ("hmget", Value::Array(values)) => hide_by_name(hidden, after_key, values),
        ("hvals" | "dump", _) => return None,
        // The reply has names and no values.
        ("hkeys", _) => {}
        // The reply only counts or confirms, as how many fields were set.
        ("hset" | "hsetnx" | "hmset" | "hdel" | "hexists" | "xadd", _) => {}
        (_, value) => {
            // A path such as `$.token` or `user:*->token` leads to the bare value, and a wildcard to any value.
            let leads_to_a_value = |argument: &String| {
                let is_wildcard_path = command.starts_with("json.") && argument.contains('*');
                is_wildcard_path || argument.split(|sign| ".>[]'\"".contains(sign)).any(|part| hidden.contains(part))
            };
            if after_key.iter().any(leads_to_a_value) {
                return None;
            }
            hide_in_pairs(hidden, value);
        }
    }
    Some(reply)
}

fn hide_by_name(hidden: HiddenFields<'_>, names: &[String], values: &mut [Value]) {
    for (name, value) in names.iter().zip(values) {
        if hidden.contains(name) && *value != Value::Nil {
            *value = mark();
        }
    }
}

/// Hashes, stream entries and settings come as lists of a name, its value, the next name and so on.
fn hide_in_pairs(hidden: HiddenFields<'_>, reply: &mut Value) {
    let Value::Array(items) = reply else { return };
    for pair in items.chunks_mut(2) {
        match pair {
            [Value::BulkString(name), value] if hidden.contains(&String::from_utf8_lossy(name)) => *value = mark(),
            others => others.iter_mut().for_each(|item| hide_in_pairs(hidden, item)),
        }
    }
}

fn mark() -> Value {
    Value::SimpleString(REDACTION_MARK.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A list of words, in which `#` stands for the mark and `nil` for no value.
    fn list(words: &str) -> Value {
        let value = |word: &str| match word {
            "#" => mark(),
            "nil" => Value::Nil,
            _ => Value::BulkString(word.into()),
        };
        Value::Array(words.split(' ').map(value).collect())
    }

    #[test]
    fn a_hidden_field_is_marked_or_the_reply_is_withheld() {
        let text = || Value::BulkString(b"abc".to_vec());
        let entry = |fields| Value::Array(vec![Value::Array(vec![text(), list(fields)])]);
        for (command, reply, expected) in [
            ("HGET user token", text(), Some(mark())),
            ("HGET user name", text(), Some(text())),
            ("hmget user name TOKEN token", list("Ada abc nil"), Some(list("Ada # nil"))),
            ("HGETALL user", list("name token token abc"), Some(list("name token token #"))),
            ("HKEYS user", list("token name"), Some(list("token name"))),
            ("XRANGE events - +", entry("token abc"), Some(entry("token #"))),
            ("HVALS user", list("Ada abc"), None),
            ("DUMP user", text(), None),
            ("JSON.GET user $.token", text(), None),
            ("JSON.GET user $.*", text(), None),
            ("SORT ids GET user:*->token", list("abc"), None),
        ] {
            let arguments: Vec<String> = command.split(' ').map(str::to_owned).collect();
            assert_eq!(hide(HiddenFields(&[]), &arguments, reply.clone()), Some(reply.clone()), "{command}");
            assert_eq!(hide(HiddenFields(&["token".to_owned()]), &arguments, reply), expected, "{command}");
        }
    }
}
