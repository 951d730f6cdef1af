//! Which repositories and refs git may fetch and push under `exec`.

use policy::{Approval, Request};
use protocol::git::{Push, RefUpdate};
use protocol::operation::Action;
use protocol::program::ProxiedCall;

use crate::support::{Checks, HTTP, get, pairs, preset};

const GIT: &str = "name = 'git'\ngit = { fetch = ['acme/.*'], push = ['acme/shop'], branches = ['agent/.*'], \
    tags = ['v.*'], delete = ['agent/old'], force = ['agent/mine'], push_approval = 'prompt' }";

/// `old` and `new` are the one digit of which each commit's id consists, and `0` is no commit.
fn update(old: &str, new: &str, name: &str) -> RefUpdate {
    RefUpdate { old: old.repeat(40), new: new.repeat(40), name: name.to_owned() }
}

fn create(name: &str) -> RefUpdate {
    update("0", "2", name)
}

fn git_call(repository: &str, command: &str, push: Option<Push>) -> Action {
    Action::ProxiedHttp(Box::new(ProxiedCall {
        method: "POST".to_owned(),
        target: format!("/{repository}.git/{command}"),
        headers: pairs(&[("content-type", &format!("application/x-{command}-request"))]),
        push,
        ..ProxiedCall::default()
    }))
}

fn fetch(repository: &str) -> Action {
    git_call(repository, "git-upload-pack", None)
}

fn push(repository: &str, updates: Vec<RefUpdate>) -> Action {
    git_call(repository, "git-receive-pack", Some(Push { updates, ..Push::default() }))
}

#[test]
fn only_the_push_itself_has_the_approval_for_pushes() {
    let git = preset(&[HTTP, GIT]);
    git.assert_approval(fetch("acme/other"), Some(Approval::Auto));
    git.assert_approval(get("/acme/shop.git/info/refs?service=git-receive-pack").by_program(), Some(Approval::Auto));
    for update in [create("refs/heads/agent/a"), create("refs/tags/v1"), update("1", "0", "refs/heads/agent/old")] {
        git.assert_approval(push("acme/shop", vec![update]), Some(Approval::Prompt));
    }
}

#[test]
fn a_refusal_names_the_list_that_lacks_the_repository_or_the_ref() {
    let git = preset(&[HTTP, GIT]);
    for (action, key, name) in [
        (fetch("other/shop"), "fetch", "other/shop"),
        (push("acme/other", vec![create("refs/heads/agent/a")]), "push", "acme/other"),
        (push("acme/shop", vec![create("refs/heads/agent/ok"), create("refs/heads/main")]), "branches", "main"),
        (push("acme/shop", vec![create("refs/tags/agent/v1")]), "tags", "agent/v1"),
        (push("acme/shop", vec![update("1", "0", "refs/heads/agent/a")]), "delete", "agent/a"),
        (push("acme/shop", vec![update("1", "2", "refs/tags/v1")]), "force", "v1"),
    ] {
        let refusal = git.refusal(action);
        assert!(refusal.contains(&format!("`{name}` is not in the preset's `git.{key}`")), "{refusal}");
        assert!(refusal.ends_with(&format!("preset allow --git={key} git {name}")), "{refusal}");
    }
}

#[test]
fn only_branches_and_tags_with_names_that_git_accepts_can_be_pushed() {
    let git = preset(&[HTTP, GIT]);
    git.assert_refuses_with(push("acme/shop", vec![create("refs/for/main/topic")]), "no branch or tag");
    for name in ["../main", ".hidden", "a.lock", "a b", "a//b", "a@{1}", "a.", "a\u{202e}", "a\0b"] {
        let updates = vec![create(&format!("refs/heads/agent/{name}"))];
        git.assert_refuses_with(push("acme/shop", updates), "git would not accept");
    }
}

#[test]
fn push_options_are_refused() {
    let (updates, capabilities) = (vec![create("refs/heads/agent/a")], vec!["push-options".to_owned()]);
    let action = git_call("acme/shop", "git-receive-pack", Some(Push { updates, capabilities, ..Push::default() }));
    preset(&[HTTP, GIT]).assert_refuses_with(action, "without -o");
}

#[test]
fn a_moved_branch_must_be_a_fast_forward_unless_it_may_be_forced() {
    let moved = update("1", "2", "refs/heads/agent/a");
    let updates = vec![moved.clone(), update("1", "2", "refs/heads/agent/mine"), create("refs/heads/agent/new")];
    let checked = preset(&[HTTP, GIT]).allowed(push("acme/shop", updates));
    let Request::ProxiedHttp(request) = checked.request() else { panic!("a push is a program's request") };
    assert_eq!(request.unforced, [moved]);
}
