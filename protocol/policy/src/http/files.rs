//! The local files of an HTTP call: `body_file`, `files` and `save_to`.

use protocol::desk::LocalPath;
use protocol::operation::{BodyFormat, Direction, FormFile, HttpCall, WantedPart};
use protocol::text::visible;
use serde::Serialize;

use super::body::{self, METHOD_OVERRIDE};
use super::fields::FieldScan;
use super::headers;
use crate::local_rules::LocalRules;

pub(super) const ANY_BYTES: &str = "application/octet-stream";

#[derive(Debug, Default, Serialize)]
pub struct CheckedFiles {
    pub upload: Option<Upload>,
    pub save_to: Option<String>,
    /// The desk checks each path against these roots again, with its links resolved.
    roots: Vec<String>,
}

#[derive(Debug, Serialize)]
pub enum Upload {
    Body {
        path: String,
        /// What each chunk must pass before it is sent.
        scan: Option<FieldScan>,
    },
    Form(Vec<FormPart>),
}

/// No name in a part has a character that could end the name early in the part's header.
#[derive(Debug, Serialize)]
pub enum FormPart {
    Text { field: String, value: String },
    File { field: String, path: String, filename: String, content_type: String },
}

pub(crate) fn names_a_file(call: &HttpCall) -> bool {
    call.uploads().next().is_some() || call.save_to.is_some()
}

impl CheckedFiles {
    /// `scan` is for a `body_file`. `reserved` are the parameters that carry a credential.
    pub(super) fn check(
        call: &HttpCall,
        rules: &LocalRules,
        scan: Option<FieldScan>,
        reserved: &[String],
    ) -> Result<Self, String> {
        let upload = match &call.body_file {
            Some(_) if call.body.is_some() || !call.files.is_empty() => {
                return Err("`body_file` is the whole body, so leave out `body` and `files`".to_owned());
            }
            Some(path) => Some(Upload::Body { path: check_path(rules, path)?, scan }),
            None if call.files.is_empty() => None,
            None => Some(Upload::Form(form(call, rules, reserved)?)),
        };
        if call.save_to.is_some() && call.wanted != WantedPart::default() {
            return Err("`save_to` saves the whole reply, so leave out `offset` and `fields`".to_owned());
        }
        let save_to = call.save_to.as_deref().map(|path| check_path(rules, path)).transpose()?;
        Ok(Self { upload, save_to, roots: rules.roots.clone() })
    }

    pub fn local_paths(&self) -> Vec<LocalPath> {
        let local = |path: &String, direction| LocalPath { path: path.clone(), direction, roots: self.roots.clone() };
        let mut paths = Vec::new();
        match &self.upload {
            Some(Upload::Body { path, .. }) => paths.push(local(path, Direction::Put)),
            Some(Upload::Form(parts)) => {
                for part in parts {
                    if let FormPart::File { path, .. } = part {
                        paths.push(local(path, Direction::Put));
                    }
                }
            }
            None => {}
        }
        paths.extend(self.save_to.iter().map(|path| local(path, Direction::Get)));
        paths
    }

    /// The fields of a multipart form that are not files.
    pub fn form_fields(&self) -> impl Iterator<Item = (&String, &String)> {
        let parts = match &self.upload {
            Some(Upload::Form(parts)) => parts.as_slice(),
            Some(Upload::Body { .. }) | None => &[],
        };
        parts.iter().filter_map(|part| match part {
            FormPart::Text { field, value } => Some((field, value)),
            FormPart::File { .. } => None,
        })
    }
}

fn check_path(rules: &LocalRules, path: &str) -> Result<String, String> {
    let path = rules.check_spelling(path)?;
    rules.check_if_placed(&path)?;
    Ok(path)
}

/// The text fields come first, since S3 ignores whatever follows the file.
fn form(call: &HttpCall, rules: &LocalRules, reserved: &[String]) -> Result<Vec<FormPart>, String> {
    let mut parts = Vec::new();
    if let Some(json) = &call.body {
        let encoded = body::encode(json.get(), BodyFormat::Form)
            .map_err(|problem| format!("beside `files`, `body` holds the form's other fields: {problem}"))?;
        for (field, value) in form_urlencoded::parse(encoded.as_bytes()) {
            parts.push(FormPart::Text { field: check_field(&field, reserved)?, value: value.into_owned() });
        }
    }
    for file in &call.files {
        parts.push(file_part(file, rules, reserved)?);
    }
    Ok(parts)
}

fn file_part(file: &FormFile, rules: &LocalRules, reserved: &[String]) -> Result<FormPart, String> {
    let path = check_path(rules, &file.path)?;
    let filename = file.filename.as_deref().or(path.rsplit('/').next()).unwrap_or_default().to_owned();
    // With no file name, a server would take the contents for a field's value.
    if !fits_between_quotes(&filename) || filename.contains('/') || filename == ".." {
        return Err(format!(
            "`{}` cannot be a file's name in a form. Give another, as {{\"path\": …, \"filename\": …}}",
            visible(&filename)
        ));
    }
    let content_type = file.content_type.as_deref().unwrap_or(ANY_BYTES).to_owned();
    // The parts inside a nested form would be fields that nothing has checked.
    if !headers::is_value(&content_type) || content_type.to_ascii_lowercase().contains("multipart") {
        return Err("a file's `content_type` must be a plain type, such as image/png".to_owned());
    }
    Ok(FormPart::File { field: check_field(&file.field, reserved)?, path, filename, content_type })
}

fn check_field(field: &str, reserved: &[String]) -> Result<String, String> {
    if !fits_between_quotes(field) || field.contains(';') {
        return Err("a form field's name must not be empty, or hold a quote, a backslash, `;` or a control character"
            .to_owned());
    }
    if body::form_keys(field).any(|key| headers::is_method_override(&key)) || headers::is_method_override(field) {
        return Err(METHOD_OVERRIDE.to_owned());
    }
    body::refuse_credential_parameters(field, reserved)?;
    Ok(field.to_owned())
}

/// Servers differ on how a quote, a backslash or a control character would be escaped.
fn fits_between_quotes(name: &str) -> bool {
    !name.is_empty() && !name.contains(|character: char| character.is_control() || matches!(character, '"' | '\\'))
}
