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
        // Names alone.
        ("hkeys", _) => {}
        // How many fields were set or removed, and the like.
        ("hset" | "hsetnx" | "hmset" | "hdel" | "hexists" | "xadd", _) => {}
        (_, value) => {
            // A path such as `$.token` or `user:*->token` leads to the bare value, and a wildcard to any.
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
