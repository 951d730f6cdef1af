//! Telling an agent about arguments that a tool does not take, and what it probably meant.

use protocol::text::{clip, some_of, visible};

/// The agent chooses the names, so a message shows only this many, each cut to this length.
const MOST_NAMES: usize = 3;
const NAME_BYTES: usize = 40;

/// Our arguments, each with what other libraries call it.
const OTHER_NAMES: [(&str, &[&str]); 7] = [
    ("body", &["data", "json", "payload", "content", "form", "text", "request_body"]),
    ("query", &["params", "parameters", "query_params", "query_string", "qs", "search_params"]),
    ("params", &["args", "arguments", "parameters", "values"]),
    ("body_format", &["format", "encoding"]),
    ("body_file", &["file", "file_path", "upload", "upload_file"]),
    ("save_to", &["output", "output_file", "save_as", "download_to"]),
    ("fields", &["select", "only"]),
];

pub struct UnknownArguments {
    pub names: Vec<String>,
    /// Every argument that the tool takes.
    pub known: Vec<&'static str>,
    /// The known arguments that the call did not give. An unknown name can only have meant such an argument.
    pub absent: Vec<&'static str>,
}

impl UnknownArguments {
    /// The refusal of a call that can change something. Sent without the argument, it might write an empty value.
    pub fn refusal(&self) -> String {
        format!("nothing was sent, as this call can change something and has {}", self.description())
    }

    /// The notice for a call that only reads, and so is sent without the unknown arguments.
    pub fn notice(&self) -> String {
        format!("Ignored {}.", self.description())
    }

    fn description(&self) -> String {
        let noun = if self.names.len() == 1 { "an unknown argument" } else { "unknown arguments" };
        let names = some_of(self.names.iter().map(|name| self.with_suggestion(name)), MOST_NAMES);
        format!("{noun}: {names}. The tool takes: {}", some_of(&self.known, usize::MAX))
    }

    fn with_suggestion(&self, name: &str) -> String {
        let name = clip(name, NAME_BYTES);
        match self.nearest(&name.to_ascii_lowercase()) {
            Some(meant) => format!("`{}` (did you mean `{meant}`?)", visible(&name)),
            None => format!("`{}`", visible(&name)),
        }
    }

    fn nearest(&self, name: &str) -> Option<&'static str> {
        for (ours, theirs) in OTHER_NAMES {
            if theirs.contains(&name) && self.absent.contains(&ours) {
                return Some(ours);
            }
        }
        let distance = |known: &str| strsim::damerau_levenshtein(name, known);
        let nearest = self.absent.iter().copied().min_by_key(|known| distance(known))?;
        // To suggest a name that shares next to nothing with the given name would mislead.
        (distance(nearest) <= nearest.len() / 2).then_some(nearest)
    }
}
