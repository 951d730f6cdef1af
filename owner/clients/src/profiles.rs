//! VS Code's profiles, which have servers of their own.

use std::path::{Path, PathBuf};

use admin::edit::TextFile;
use anyhow::{Context, Result};

use super::document::{self, Format};

pub struct Profile {
    pub name: String,
    /// The file that has the profile's servers.
    pub file: PathBuf,
}

/// `default_file` is the `mcp.json` of the default profile, which is not returned.
pub fn beside(default_file: &Path) -> Result<Vec<Profile>> {
    let list = default_file.with_file_name("globalStorage/storage.json");
    let tree = TextFile::read(&list)
        .and_then(|file| document::parse(file.text(), Format::Json))
        .with_context(|| format!("the profiles in {} cannot be read", list.display()))?;
    let mut profiles = Vec::new();
    for profile in tree["userDataProfiles"].as_array().into_iter().flatten() {
        // Older versions wrote a URI, as an object.
        let location = profile["location"].as_str().or(profile["location"]["path"].as_str());
        let (Some(name), Some(location)) = (profile["name"].as_str(), location) else { continue };
        let file = if profile["useDefaultFlags"]["mcp"] == true {
            default_file.to_owned()
        } else {
            default_file.with_file_name("profiles").join(location).join("mcp.json")
        };
        profiles.push(Profile { name: name.to_owned(), file });
    }
    Ok(profiles)
}
