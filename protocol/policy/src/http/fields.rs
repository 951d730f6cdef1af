//! Looking for a method override, a credential or a GraphQL alias among the fields of a program's body, whole or as it streams.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use protocol::limits::WHOLE_BODY_BYTES;
use protocol::operation::BodyFormat;
use serde::Serialize;
use serde::de::IgnoredAny;

use super::aliases::{self, AliasRules, AliasSearch};
use super::body::{self, METHOD_OVERRIDE};
use super::headers::is_method_override;

/// How much of each chunk is looked at again with the next, so that no name falls between two.
const OVERLAP_BYTES: usize = 1024;

#[derive(Debug, Clone, Serialize)]
pub struct FieldScan {
    /// The body's content type, in lower case.
    content_type: String,
    credential_parameters: Vec<String>,
    aliases: AliasRules,
    alias_search: AliasSearch,
    overlap: Vec<u8>,
}

impl FieldScan {
    /// `None` for a body in which no server looks for fields.
    pub(super) fn for_body(
        method: &str,
        content_type: &str,
        credential_parameters: &[String],
        aliases: &AliasRules,
    ) -> Option<Self> {
        let mut scan = Self {
            content_type: content_type.trim().to_ascii_lowercase(),
            credential_parameters: credential_parameters.to_vec(),
            aliases: aliases.given(content_type),
            alias_search: AliasSearch::default(),
            overlap: Vec::new(),
        };
        // Some servers take a POST with no content type for a form.
        if method == "POST" && scan.content_type.split([';', ',']).next() == Some("") {
            scan.content_type.insert_str(0, body::content_type(BodyFormat::Form));
        }
        // Some GraphQL servers read a body whatever its content type says.
        (scan.has_fields() || !aliases.is_empty()).then_some(scan)
    }

    pub(super) fn check_whole(&self, bytes: &[u8], content_encoding: Option<&str>) -> Result<(), String> {
        if !self.must_be_readable() {
            let plain = content_encoding.filter(|name| *name == "gzip").and_then(|_| gunzip(bytes).ok());
            let mut readings = plain.as_deref().into_iter().chain([bytes]).map(String::from_utf8_lossy);
            return readings.try_for_each(|text| self.aliases.check_body(&text, &self.content_type));
        }
        match content_encoding {
            None => {}
            // A server that ignores the encoding reads the bytes as they are, so those are checked too.
            Some("gzip") => self.check_whole(&gunzip(bytes)?, None)?,
            Some(_) => {
                return Err("the body has a content encoding other than gzip, so it cannot be checked".to_owned());
            }
        }
        let text = String::from_utf8_lossy(bytes);
        body::check_charset(&text, &self.content_type)?;
        self.aliases.check_body(&text, &self.content_type)?;
        if !self.has_fields() {
            return Ok(());
        }
        let is_json = self.is_json() && serde_json::from_str::<IgnoredAny>(&text).is_ok();
        let format = if is_json { BodyFormat::Json } else { BodyFormat::Text };
        if body::has_method_override(&text, format, &self.content_type) {
            return Err(METHOD_OVERRIDE.to_owned());
        }
        if self.is_form() {
            body::refuse_credential_parameters(&text, &self.credential_parameters)?;
        }
        Ok(())
    }

    /// A chunk that fails must not be sent. The chunks before it hold no forbidden field whole, and make no whole
    /// request.
    pub fn check_chunk(&mut self, chunk: &[u8]) -> Result<(), String> {
        let seen_bytes = self.overlap.len();
        self.overlap.extend_from_slice(chunk);
        let window = std::mem::take(&mut self.overlap);
        self.overlap = window[window.len().saturating_sub(OVERLAP_BYTES)..].to_vec();

        let text = String::from_utf8_lossy(&window);
        if self.must_be_readable() {
            body::check_charset(&text, &self.content_type)?;
        }
        self.alias_search.check(&self.aliases, &text, chunk, aliases::is_form(&self.content_type))?;
        let has_override = (self.is_json() && has_override_as_a_key(&text))
            || (self.is_multipart() && body::has_override_in_parts(&text));
        if has_override {
            return Err(METHOD_OVERRIDE.to_owned());
        }
        if !self.is_form() {
            return Ok(());
        }
        // The overlap may start in the middle of a name, such as `payment_method`, that has passed already.
        let first_break = window[..seen_bytes].iter().position(|byte| matches!(byte, b'&' | b';' | b'='));
        let form_start = if seen_bytes == OVERLAP_BYTES { first_break.unwrap_or(0) } else { 0 };
        let form = String::from_utf8_lossy(&window[form_start..]);
        if body::form_keys(&form).any(|key| is_method_override(&key)) {
            return Err(METHOD_OVERRIDE.to_owned());
        }
        body::refuse_credential_parameters(&form, &self.credential_parameters)
    }

    /// Whether a charset or a content encoding that cannot be read is a reason to refuse the body.
    pub(super) fn must_be_readable(&self) -> bool {
        self.has_fields() || self.aliases.must_read_every_body()
    }

    fn has_fields(&self) -> bool {
        self.is_form() || self.is_multipart() || self.is_json()
    }

    fn is_form(&self) -> bool {
        self.content_type.contains("urlencoded")
    }

    fn is_multipart(&self) -> bool {
        self.content_type.contains("multipart")
    }

    fn is_json(&self) -> bool {
        self.content_type.contains("/json") || self.content_type.contains("+json")
    }
}

/// Looks at keys of any depth, since a part of a document does not tell its depth.
fn has_override_as_a_key(json: &str) -> bool {
    let as_read = body::with_ascii_escapes_undone(json).replace('\0', "");
    let pieces: Vec<&str> = as_read.split('"').collect();
    let last = pieces.len() - 1;
    (1..last).any(|index| {
        let after = pieces[index + 1].trim_start();
        let may_be_a_key = after.starts_with(':') || (after.is_empty() && index + 1 == last);
        may_be_a_key && is_method_override(pieces[index])
    })
}

pub(super) fn gunzip(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let mut plain = Vec::new();
    match MultiGzDecoder::new(bytes).take(WHOLE_BODY_BYTES as u64 + 1).read_to_end(&mut plain) {
        Ok(length) if length <= WHOLE_BODY_BYTES => Ok(plain),
        _ => Err(format!("the body's gzip is damaged or holds over {WHOLE_BODY_BYTES} bytes, so it cannot be checked")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_does_not_depend_on_where_the_chunks_end() {
        let padding = "x".repeat(OVERLAP_BYTES);
        let spaces = " ".repeat(2 * OVERLAP_BYTES);
        for (content_type, body, passes) in [
            ("", format!("a={padding}&%5Fmethod=DELETE"), false),
            ("", format!("a=b&{spaces}_method=DELETE"), false),
            ("", format!("a={padding}&Api_Key=mine"), false),
            ("", format!("payment_method=card&a={padding}&b={padding}"), true),
            ("application/json", format!(r#"{{"a":"{padding}","\u005fmethod"{spaces}:"DELETE"}}"#), false),
            ("application/json", format!(r#"{{"payment_method":"{padding} {{\"_method\": 1}}"}}"#), true),
            (
                "multipart/form-data",
                format!("{padding}\r\nContent-Disposition: form-data; name=\"_method\"\r\n"),
                false,
            ),
        ] {
            for size in [7, 100, 1031, 5000] {
                let mut scan =
                    FieldScan::for_body("POST", content_type, &["api_key".to_owned()], &AliasRules::default()).unwrap();
                let verdict = body.as_bytes().chunks(size).try_for_each(|chunk| scan.check_chunk(chunk));
                assert_eq!(verdict.is_ok(), passes, "{content_type} in chunks of {size}: {}", &body[..20]);
            }
        }
    }
}
