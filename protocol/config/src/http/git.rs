//! The keys of a preset's `git` table.

use policy::{Approval, GitList, GitRules, Pattern};
use protocol::text::visible;

use crate::table::TableReader;

pub(super) fn read(mut table: TableReader, warnings: &mut Vec<String>) -> Result<GitRules, String> {
    table.only(&[&GitList::ALL.map(GitList::key)[..], &["push_approval", "ssh_remotes"]].concat())?;
    let rules = GitRules {
        fetch: table.patterns("fetch")?,
        push: table.patterns("push")?,
        branches: table.patterns("branches")?,
        tags: table.patterns("tags")?,
        delete: table.patterns("delete")?,
        force: table.patterns("force")?,
        push_approval: table.word("push_approval", &Approval::WORDS)?,
        ssh_remotes: table.or_default("ssh_remotes")?,
    };
    if rules.ssh_remotes.iter().any(|start| !start.ends_with([':', '/']) || visible(start) != *start) {
        return Err(table.problem("ssh_remotes", "may hold only starts of URLs, such as \"ssh://git@host:2222/\""));
    }
    for repository in rules.fetch.iter().chain(&rules.push).map(Pattern::as_str) {
        if repository.ends_with(".git") || repository.ends_with("/*") || repository.starts_with('/') {
            warnings.push(format!(
                "`{repository}` will not match what it seems to: write acme/shop for a repository, and acme/.* for several"
            ));
        }
    }
    let of_refs = [&rules.branches, &rules.tags, &rules.delete, &rules.force];
    if of_refs.into_iter().flatten().any(|pattern| pattern.as_str().starts_with("refs/")) {
        warnings.push("the lists in `git` take names without refs/heads/ or refs/tags/".to_owned());
    }
    Ok(rules)
}
