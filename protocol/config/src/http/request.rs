//! The lines of a prompt for a `proxy_http` call.

use policy::{CheckedFiles, FormPart, HttpRequest, Upload};
use protocol::prompt::Field;

use crate::scrub::Scrub;

pub(crate) fn describe(request: &HttpRequest, base_url: &str, scrub: Scrub<'_>) -> Vec<Field> {
    let mut fields = vec![Field::new("Request", scrub(&format!("{} {}", request.method, request.url(base_url))))];
    for (name, value) in &request.agent_headers {
        fields.push(Field::new("Header", scrub(&format!("{name}: {value:?}"))));
    }
    fields.extend(describe_files(&request.files, scrub));
    if let Some(body) = &request.body {
        fields.push(Field::payload("Body", scrub(body)));
    }
    fields
}

/// The agent's own text for what is to be done.
pub(crate) fn agent_text(request: &HttpRequest) -> String {
    request.files.local_paths().iter().fold(request.path.clone(), |action, local| format!("{action} {}", local.path))
}

/// The files come first, so that no long field pushes one out of sight.
fn describe_files(files: &CheckedFiles, scrub: Scrub<'_>) -> Vec<Field> {
    let mut fields = Vec::new();
    let texts: Vec<String> = files.form_fields().map(|(field, value)| format!("{field}={value:?}")).collect();
    match &files.upload {
        Some(Upload::Body { path, .. }) => fields.push(Field::new("Sends the file", scrub(path))),
        Some(Upload::Form(parts)) => {
            for part in parts {
                if let FormPart::File { field, path, filename, .. } = part {
                    fields.push(Field::new("Sends the file", scrub(&format!("{path}, as {filename:?} in {field:?}"))));
                }
            }
        }
        None => {}
    }
    if let Some(path) = &files.save_to {
        fields.push(Field::new("Saves to", format!("{}, replacing any file of this name", scrub(path))));
    }
    if !texts.is_empty() {
        fields.push(Field::payload("Form", scrub(&texts.join(" "))));
    }
    fields
}
