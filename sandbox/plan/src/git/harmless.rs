//! The changes to a repository's config that a confined command may make for the owner too.
//!
//! A harmless change runs no program, switches off no check, and sends nothing that is meant for one of the owner's
//! remotes to another place. Whatever is not listed here is not harmless.

use super::settings::Key;

/// A `*` stands for any subsection.
const WITH_ANY_VALUE: &str = "user.name user.email \
    branch.*.merge branch.*.rebase branch.*.description branch.*.vscode-merge-base branch.*.gh-merge-base \
    branch.autosetupmerge branch.autosetuprebase branch.sort \
    remote.*.tagopt remote.*.prune remote.*.gh-resolved submodule.active submodule.*.active submodule.*.branch \
    core.autocrlf core.eol core.filemode core.ignorecase core.quotepath core.precomposeunicode core.longpaths \
    core.sparsecheckout core.sparsecheckoutcone index.sparse extensions.worktreeconfig \
    pull.rebase pull.ff push.autosetupremote fetch.prune rebase.autostash rebase.autosquash rerere.enabled \
    merge.conflictstyle init.defaultbranch color.ui lfs.repositoryformatversion lfs.*.access lfs.*.locksverify";
/// What `git init` and `git clone` write. In a repository that exists, a change to these would break it.
const IN_A_NEW_REPOSITORY: &str = "core.repositoryformatversion core.bare core.logallrefupdates core.symlinks \
    extensions.objectformat extensions.refstorage extensions.relativeworktrees extensions.partialclone \
    remote.*.promisor remote.*.partialclonefilter remote.*.mirror remote.*.fetch";
const SCHEMES: [&str; 4] = ["https", "http", "ssh", "git"];

/// What the rules need to know about the repository and the run.
pub struct Rules<'a> {
    pub is_new_repository: bool,
    /// Whether the key had a value when the run started.
    pub was_set: &'a dyn Fn(&Key) -> bool,
    /// Whether a repository at this path could have no hooks that a confined command wrote.
    pub is_safe_remote_path: &'a dyn Fn(&str) -> bool,
    /// Whether this path, from the git directory, is one that the command could write anyway.
    pub is_safe_working_tree: &'a dyn Fn(&str) -> bool,
    /// Whether this text holds a key, a placeholder or a stand-in.
    pub holds_key: &'a dyn Fn(&str) -> bool,
}

impl Rules<'_> {
    /// `values` are the key's new values, and none if it is removed.
    pub fn is_harmless(&self, key: &Key, values: &[String]) -> bool {
        let is_odd = |character: char| character.is_control() || character == char::REPLACEMENT_CHARACTER;
        if values.iter().chain(&key.subsection).any(|text| text.contains(is_odd) || (self.holds_key)(text)) {
            return false;
        }
        let subsection = if key.subsection.is_some() { ".*" } else { "" };
        let pattern = format!("{}{subsection}.{}", key.section, key.name);
        let is_among = |patterns: &str| patterns.split(' ').any(|known| known == pattern);
        if key.section.contains('.') {
            // The old spelling `[branch.main]`, which git never writes.
            return false;
        }
        if is_among(WITH_ANY_VALUE) || (self.is_new_repository && is_among(IN_A_NEW_REPOSITORY)) {
            return true;
        }
        let all = |is_allowed: &dyn Fn(&str) -> bool| values.iter().all(|value| is_allowed(value));
        match pattern.as_str() {
            // A remote is not removed either, or one run could remove it and the next add it with another URL.
            "remote.*.url" => !(self.was_set)(key) && all(&|url| self.is_safe_url(url)),
            // git takes a missing one from `.gitmodules`, which is in the working tree.
            "submodule.*.url" => values.is_empty() || (!(self.was_set)(key) && all(&|url| self.is_safe_url(url))),
            "remote.*.fetch" if values.is_empty() => !(self.was_set)(key),
            "remote.*.fetch" => all(&|refspec| refspec.split_once(':').is_some_and(|(_, to)| is_remote_ref(to))),
            // The owner's next `git push` and `git pull` on a branch that has an upstream must not go elsewhere.
            "branch.*.remote" if (self.was_set)(key) => all(&|remote| remote == "origin" && self.had_remote(remote)),
            "branch.*.remote" => all(&is_remote_name),
            "submodule.*.update" => all(&|mode| ["checkout", "rebase", "merge", "none"].contains(&mode)),
            "core.worktree" => all(self.is_safe_working_tree),
            _ => false,
        }
    }

    fn had_remote(&self, name: &str) -> bool {
        (self.was_set)(&Key { section: "remote".into(), subsection: Some(name.into()), name: "url".into() })
    }

    /// A URL that one of git's own transports takes, with no password in it.
    fn is_safe_url(&self, url: &str) -> bool {
        if url.contains("::") && !url.contains('[') || url.contains(['?', '#', '%']) || url.starts_with(['-', '~']) {
            return false;
        }
        match url.split_once(':') {
            Some(("file", rest)) => rest.strip_prefix("///").is_some() && (self.is_safe_remote_path)(&rest[2..]),
            Some((scheme, rest)) if rest.starts_with("//") => {
                let authority = rest[2..].split('/').next().unwrap_or_default();
                // Over HTTP, a user's name alone is often a token.
                SCHEMES.contains(&scheme) && is_authority(authority) && (scheme == "ssh" || !authority.contains('@'))
            }
            Some((host, path)) if !host.contains('/') => is_authority(host) && !path.starts_with(['-', ':']),
            _ => (self.is_safe_remote_path)(url),
        }
    }
}

/// `[USER@]HOST[:PORT]`.
fn is_authority(text: &str) -> bool {
    let (user, host) = text.split_once('@').unwrap_or(("git", text));
    is_word(user, "") && is_word(host, ":[]")
}

/// git would take anything with a slash or a colon for a URL. `.` is the repository itself.
fn is_remote_name(text: &str) -> bool {
    text != ".." && is_word(text, "")
}

fn is_remote_ref(name: &str) -> bool {
    name.starts_with("refs/remotes/") && !name.contains("..")
}

fn is_word(text: &str, further: &str) -> bool {
    let is_allowed = |letter: char| letter.is_alphanumeric() || "._-".contains(letter) || further.contains(letter);
    !text.is_empty() && !text.starts_with('-') && text.chars().all(is_allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `change` is `KEY=VALUE`, or `KEY` for a removal. The repository has the remote `origin`, the submodule `lib`,
    /// and an upstream for the branch `main`.
    fn is_harmless(change: &str, is_new_repository: bool) -> bool {
        let (key, value) = change.split_once('=').map_or((change, None), |(key, value)| (key, Some(value.to_owned())));
        let (section, rest) = key.split_once('.').unwrap();
        let (subsection, name) = rest.rsplit_once('.').map_or((None, rest), |(sub, name)| (Some(sub.to_owned()), name));
        let rules = Rules {
            is_new_repository,
            was_set: &|key| !is_new_repository && matches!(key.subsection.as_deref(), Some("origin" | "lib" | "main")),
            is_safe_remote_path: &|path| !path.contains("kept"),
            is_safe_working_tree: &|path| path == "../../../lib",
            holds_key: &|text| text.contains("PLACEHOLDER"),
        };
        rules.is_harmless(&Key { section: section.into(), subsection, name: name.into() }, value.as_slice())
    }

    #[test]
    fn what_daily_work_sets_is_harmless() {
        let changes = "branch.a/b.c.remote=origin branch.a.remote=. branch.a.merge=refs/heads/a branch.a.remote \
            user.name=Zoë remote.fork.url=https://a.test:8443/b.git remote.fork.url=git@a.test:b/c.git \
            remote.fork.url=ssh://git@[::1]:22/b remote.fork.url=../bare remote.fork.url=file:///srv/bare \
            remote.fork.url remote.fork.fetch remote.origin.fetch=+refs/pull/*/head:refs/remotes/pr/* \
            submodule.new.url=https://a.test/b submodule.lib.url submodule.lib.update=rebase core.worktree \
            core.worktree=../../../lib branch.a.remote=fork branch.main.remote=origin branch.main.remote";
        for change in changes.split(' ') {
            assert!(is_harmless(change, false), "{change}");
        }
    }

    #[test]
    fn what_runs_a_program_or_redirects_a_push_is_not() {
        let changes = "core.fsmonitor=x core.hookspath=x core.hookspath core.pager=x core.sshcommand=x alias.a=b \
            include.path=x includeif.a.path=x filter.a.clean=x credential.helper=x url.a.insteadof=b core.a.eol=lf \
            remote.a.uploadpack=x remote.a.vcs=x remote.a.proxy=x remote.a.push=+a remote.a.pushurl=https://a.test/ \
            remote.pushdefault=a branch.a.pushremote=b branch.a.mergeoptions=-sx branch.a.remote=https://a.test/ \
            branch.a.remote=a.test:b branch.a.remote=.. submodule.a.update=!x core.worktree=/home/you user.signingkey=x \
            remote.a.url=ext::x remote.a.url=ext::[x remote.a.url=x://a.test/ remote.a.url=-oProxyCommand=x:a \
            remote.a.url=ssh://-oProxyCommand/a remote.a.url=a.test:-x remote.a.url=~/bare remote.a.url=/kept/bare \
            remote.a.url=file:///kept remote.a.url=file:///%6bept remote.a.url=file://host/bare \
            remote.a.url=https://me:secret@a.test/ remote.a.url=https://token@a.test/ remote.a.url=ssh://a:b@a.test/ \
            remote.a.url=https://a.test/?token=a user.name=PLACEHOLDER branch.PLACEHOLDER.merge=a user.name=a\nb";
        for change in changes.split(' ') {
            assert!(!is_harmless(change, false) && !is_harmless(change, true), "{change}");
        }
    }

    #[test]
    fn some_settings_are_harmless_only_in_a_new_repository() {
        let changes = "core.bare=true core.repositoryformatversion=1 remote.origin.url=https://a.test/ remote.origin.url \
            remote.origin.fetch remote.origin.fetch=+refs/*:refs/* remote.origin.mirror=true submodule.lib.url=../b \
            branch.main.remote=fork";
        for change in changes.split(' ') {
            assert!(!is_harmless(change, false) && is_harmless(change, true), "{change}");
        }
    }
}
