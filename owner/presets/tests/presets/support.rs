//! Reads a generated preset, and checks a call that is written as the templates write their examples.

use config::Config;
use policy::{Preset, Request};
use protocol::git::{Push, RefUpdate};
use protocol::operation::{Action, HttpCall};
use protocol::program::ProxiedCall;
use toml_edit::{ArrayOfTables, DocumentMut, Table};

#[track_caller]
pub fn read(preset: Table) -> Preset {
    let mut document = DocumentMut::new();
    document["preset"] = ArrayOfTables::from_iter([preset]).into();
    let mut config = Config::parse(&document.to_string()).unwrap();
    assert!(config.disabled.is_empty(), "{:?}", config.disabled);
    config.presets.remove(0)
}

/// `call` is `METHOD TARGET [BODY]`, `FETCH REPOSITORY`, `PUSH REPOSITORY REF`, `EXEC LINE` or `RUN NAME [KEY=VALUE]…`.
pub fn check(preset: &Preset, call: &str) -> Result<(), String> {
    let (verb, rest) = call.split_once(' ').unwrap();
    let (target, more) = rest.split_once(' ').unwrap_or((rest, ""));
    let action = match verb {
        "FETCH" => git_call(target, "git-upload-pack", None),
        "PUSH" => git_call(target, "git-receive-pack", Some(push_of(more))),
        "EXEC" => Action::SshCommand { line: rest.to_owned() },
        "RUN" => {
            let values = more.split_whitespace().map(|pair| pair.split_once('=').unwrap());
            let values = values.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
            Action::SshNamedCommand { command: target.to_owned(), values }
        }
        method => Action::Http(Box::new(HttpCall {
            method: method.to_owned(),
            path: target.to_owned(),
            body: (!more.is_empty()).then(|| serde_json::value::to_raw_value(more).unwrap()),
            ..HttpCall::default()
        })),
    };
    check_action(preset, &action)
}

/// A GET as a program sends it under `exec`.
pub fn check_program(preset: &Preset, target: &str) -> Result<(), String> {
    let call = ProxiedCall { method: "GET".to_owned(), target: target.to_owned(), ..ProxiedCall::default() };
    check_action(preset, &Action::ProxiedHttp(Box::new(call)))
}

fn check_action(preset: &Preset, action: &Action) -> Result<(), String> {
    let checked = policy::check(&preset.rules, action, Default::default()).map_err(|refusal| refusal.reason)?;
    match checked.request() {
        Request::ProxiedHttp(request) if !request.unforced.is_empty() => Err("the push is forced".to_owned()),
        _ => Ok(()),
    }
}

fn git_call(repository: &str, command: &str, push: Option<Push>) -> Action {
    Action::ProxiedHttp(Box::new(ProxiedCall {
        method: "POST".to_owned(),
        target: format!("/{}.git/{command}", repository.trim_end_matches(".git")),
        headers: vec![("content-type".to_owned(), format!("application/x-{command}-request"))],
        push,
        ..ProxiedCall::default()
    }))
}

/// As in git, `:` before a ref deletes it and `+` forces it. Any other push creates its ref.
fn push_of(given: &str) -> Push {
    let (old, new, name) = match given.split_at(1) {
        (":", name) => ("1", "0", name),
        ("+", name) => ("1", "2", name),
        _ => ("0", "2", given),
    };
    let name = if name.starts_with("refs/") { name.to_owned() } else { format!("refs/heads/{name}") };
    Push { updates: vec![RefUpdate { old: old.repeat(40), new: new.repeat(40), name }], ..Push::default() }
}
