//! Which presets a request's placeholder picks. A placeholder counts only where a key would be, and is never replaced.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;
use http::request::Parts;
use policy::KEY_HEADERS;
use protocol::exec::ServedPreset;

/// Keeps the presets whose placeholder the request has. Several stay if they share a variable.
pub fn presets_picked_by<'a>(head: &Parts, mut presets: Vec<&'a ServedPreset>) -> Vec<&'a ServedPreset> {
    presets.retain(|preset| {
        is_in_a_header(head, preset)
            || path_after_placeholder(head, preset).is_some()
            || query_pairs(head).any(|pair| is_credential(pair, preset))
    });
    presets
}

/// The request's path below the preset's base URL, with its query and without the placeholder.
/// `None` if the path is not below the base URL.
pub fn target_for(head: &Parts, preset: &ServedPreset) -> Option<String> {
    let path = match path_after_placeholder(head, preset).or(head.uri.path().strip_prefix(preset.base_path()))? {
        "" => "/",
        below if below.starts_with('/') => below,
        _ => return None,
    };
    let pairs: Vec<&str> = query_pairs(head).filter(|pair| !is_credential(pair, preset)).collect();
    Some(if pairs.is_empty() { path.to_owned() } else { format!("{path}?{}", pairs.join("&")) })
}

/// The `user:password` in a header of Basic authentication.
pub(crate) fn basic_pair(value: &HeaderValue) -> Option<Vec<u8>> {
    let (scheme, encoded) = value.to_str().ok()?.split_once(' ')?;
    STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))
}

fn is_in_a_header(head: &Parts, preset: &ServedPreset) -> bool {
    let names = preset.credential_headers.iter().map(String::as_str).chain(["authorization"]).chain(KEY_HEADERS);
    names.flat_map(|name| head.headers.get_all(name)).any(|value| {
        let credential = basic_pair(value).unwrap_or_else(|| value.as_bytes().to_vec());
        holds_placeholder(&String::from_utf8_lossy(&credential), preset)
    })
}

/// `None` unless the preset's key goes in the path, and the placeholder is in its place.
fn path_after_placeholder<'a>(head: &'a Parts, preset: &ServedPreset) -> Option<&'a str> {
    let below =
        head.uri.path().strip_prefix(preset.base_path())?.strip_prefix(preset.credential_path_prefix.as_ref()?)?;
    let (key, rest) = below.split_at(below.find('/').unwrap_or(below.len()));
    // Some programs encode the colon of a bot's token.
    preset.placeholders.contains(&key.replace("%3A", ":")).then_some(rest)
}

fn query_pairs(head: &Parts) -> impl Iterator<Item = &str> {
    head.uri.query().into_iter().flat_map(|query| query.split('&'))
}

fn is_credential(pair: &str, preset: &ServedPreset) -> bool {
    form_urlencoded::parse(pair.as_bytes()).any(|(name, value)| {
        preset.credential_parameters.iter().any(|known| *known == name) && holds_placeholder(&value, preset)
    })
}

fn holds_placeholder(text: &str, preset: &ServedPreset) -> bool {
    preset.placeholders.iter().any(|placeholder| text.contains(placeholder))
}
