//! Telling that a preset is for GitHub, Gitea or GitLab, and what has both a name and a number there.

use serde::{Deserialize, Serialize};

use crate::pattern::Pattern;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Forge {
    /// Gitea's API has GitHub's paths.
    GitHub,
    GitLab,
}

/// How the two addresses of a repository, a group or a user start.
#[derive(Clone, Copy)]
pub(super) struct Addresses {
    pub by_name: &'static str,
    pub by_number: &'static str,
    pub segments_in_name: usize,
}

const ON_GITHUB: [Addresses; 3] = [
    Addresses { by_name: "/repos/", by_number: "/repositories/", segments_in_name: 2 },
    Addresses { by_name: "/orgs/", by_number: "/organizations/", segments_in_name: 1 },
    Addresses { by_name: "/users/", by_number: "/user/", segments_in_name: 1 },
];
const ON_GITLAB: [Addresses; 2] = [
    Addresses { by_name: "/projects/", by_number: "/projects/", segments_in_name: 1 },
    Addresses { by_name: "/groups/", by_number: "/groups/", segments_in_name: 1 },
];

impl Forge {
    /// The forges that a preset's base URL or path patterns suggest. The paths count too, since a forge can be on any
    /// host.
    pub fn all_suggested_by(base_url: &str, patterns: &[&Pattern]) -> Vec<Self> {
        let mentions = |words: &[&str]| {
            patterns.iter().any(|pattern| words.iter().all(|word| pattern.as_str().to_lowercase().contains(word)))
        };
        let has_url = |endings: &[&str]| endings.iter().any(|ending| base_url.to_lowercase().ends_with(ending));
        let mut forges = Vec::new();
        if has_url(&["//api.github.com", "/api/v3"]) || mentions(&["repos/"]) {
            forges.push(Self::GitHub);
        }
        if has_url(&["/api/v4"]) || mentions(&["projects/", "%2f"]) {
            forges.push(Self::GitLab);
        }
        forges
    }

    pub(super) fn addresses(self) -> &'static [Addresses] {
        match self {
            Self::GitHub => &ON_GITHUB,
            Self::GitLab => &ON_GITLAB,
        }
    }

    pub(super) fn repositories(self) -> Addresses {
        self.addresses()[0]
    }
}
