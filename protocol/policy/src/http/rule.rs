//! One entry of `rules`.

use protocol::text::visible;
use serde::{Deserialize, Serialize};

use super::path::Path;
use crate::approval::Approval;
use crate::pattern::Pattern;

pub const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// Methods paired with a path, beside `methods` and `paths`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub methods: Vec<String>,
    pub path: Pattern,
    pub approval: Option<Approval>,
}

impl Rule {
    /// From text such as "GET, POST /pets".
    pub fn parse(text: &str) -> Result<Self, String> {
        let ends_the_methods = |at: &usize| !text[..*at].trim().is_empty() && !text[..*at].trim().ends_with(',');
        let split_at = text.match_indices(' ').map(|(at, _)| at).find(ends_the_methods);
        let (methods, path) = text.split_at(split_at.unwrap_or(0));
        let methods: Vec<String> = methods.split([',', '|']).map(|method| method.trim().to_ascii_uppercase()).collect();
        if methods.iter().any(|method| !METHODS.contains(&method.as_str())) {
            let example = "\"GET,POST /pets/[^/]+\"";
            return Err(format!("has `{}`, which is not methods and a path, such as {example}", visible(text)));
        }
        Ok(Self { methods, path: Pattern::new(path.trim().to_owned())?, approval: None })
    }

    pub(super) fn matches(&self, method: &str, path: &Path) -> bool {
        self.has_method(method) && path.matches(&self.path)
    }

    /// Whether any server might take the request for one that this rule matches.
    pub(super) fn could_apply(&self, method: &str, path: &Path) -> bool {
        self.could_have_method(method) && path.could_be(&self.path)
    }

    /// Most servers answer HEAD by running GET's handler.
    pub(super) fn could_have_method(&self, method: &str) -> bool {
        self.has_method(method) || (method == "HEAD" && self.has_method("GET"))
    }

    pub(super) fn has_method(&self, method: &str) -> bool {
        self.methods.iter().any(|listed| listed == method)
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}", self.methods.join(","), self.path.as_str())?;
        self.approval.map_or(Ok(()), |approval| write!(formatter, " ({approval})"))
    }
}
