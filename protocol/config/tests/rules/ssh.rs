//! Plain and named SSH commands.

use policy::{Approval, Checked, Request};
use protocol::operation::Action;

use crate::support::{Checks, SSH, assert_contains, pairs, preset, problem};

const SAY: &str = r#"[[commands]]
name = "say"
template = "printf '%s|' {text} n={count} {mood} {file} | cat"
params.text = { type = "string", pattern = ".*" }
params.count = { type = "int", min = 1, max = 9 }
params.mood = { type = "enum", values = ["calm"] }
params.file = { type = "path", pattern = "/var/log/.+" }"#;

fn plain(line: &str) -> Action {
    Action::SshCommand { line: line.to_owned() }
}

fn named(command: &str, values: &[(&str, &str)]) -> Action {
    Action::SshNamedCommand { command: command.to_owned(), values: pairs(values) }
}

/// The command `say` with fitting values, but with `value` for the parameter `name`.
fn say(name: &str, value: Option<&str>) -> Action {
    let mut values = vec![("text", "a"), ("count", "3"), ("mood", "calm"), ("file", "/var/log/x")];
    values.retain(|(other, _)| *other != name);
    values.extend(value.map(|value| (name, value)));
    named("say", &values)
}

fn line_of(checked: &Checked) -> &str {
    let Request::Ssh(command) = checked.request() else { panic!("{checked:?} is no command") };
    &command.line
}

/// The keys for one named command, `c`, whose parameters all have the type `kind`.
fn command_with(template: &str, parameters: &[&str], kind: &str) -> String {
    let parameters: Vec<_> = parameters.iter().map(|name| format!("params.{name} = {{ type = '{kind}' }}")).collect();
    format!("[[commands]]\nname = 'c'\ntemplate = {template:?}\n{}", parameters.join("\n"))
}

#[test]
fn a_command_matches_whole_and_has_no_shell_syntax() {
    let host = preset(&[SSH, "allowed_commands = ['uptime', 'echo .*']"]);
    #[rustfmt::skip]
    let refused = [
        "uptime -p", "echo a;id", "echo $(id)", "echo `id`", "echo a|id", "echo a\nid", "echo 'a'", "echo *", "echo ~",
        "echo  a", "echo a ", "echo >x", "echo =a", "echo %1", "echo é", "A=1 uptime", "",
    ];
    for line in refused {
        host.assert_refuses(plain(line));
    }
    host.assert_refuses_with(plain(&format!("echo {}", "a".repeat(1020))), "limit is 1024");
    assert_eq!(line_of(&host.allowed(plain("echo a=b,c@d:e/f+g%"))), "echo a=b,c@d:e/f+g%");
}

#[test]
fn an_unlisted_command_asks_unless_it_is_denied() {
    let host = preset(&[SSH, "allowed_commands = ['true']\ndenied_commands = ['rm .*']\nunlisted = 'prompt'"]);
    host.assert_approval(plain("true"), Some(Approval::Auto));
    host.assert_approval(plain("echo hi"), Some(Approval::Prompt));
    for line in ["rm x", "/bin/rm x", "RM x", "echo hi; rm x"] {
        host.assert_refuses(plain(line));
    }
}

#[test]
fn a_named_commands_approval_holds_for_its_line_written_out() {
    let stop = "[[commands]]\nname = 'stop'\ntemplate = 'echo stop {unit}'\napproval = 'deny'\n\
                params.unit = { type = 'enum', values = ['web'] }";
    let host = preset(&[SSH, "allowed_commands = ['.*']", stop]);
    host.assert_refuses_with(plain("echo stop web"), "denied");
    host.assert_allows(plain("echo stop other"));
}

#[test]
fn a_value_that_does_not_fit_is_named() {
    let host = preset(&[SSH, SAY]);
    for (name, value) in [
        ("text", Some("-rf")),
        ("text", Some("a\nb")),
        ("count", Some("10")),
        ("count", Some("x")),
        ("mood", Some("wild")),
        ("mood", None),
        ("file", Some("/var/log/../../etc/x")),
        ("file", Some("/etc/x")),
        ("extra", Some("1")),
    ] {
        host.assert_refuses_with(say(name, value), &format!("`{name}`"));
    }
    host.assert_refuses_with(say("text", Some(&"x".repeat(257))), "256");
    assert_contains(line_of(&host.allowed(say("count", Some("03")))), " n=3 ");
}

#[test]
fn a_template_that_quoting_cannot_protect_disables_its_preset() {
    for (template, cause) in [
        ("echo '{a}'", "in quotes"),
        (r#"echo "x {a}""#, "in quotes"),
        (r#"echo "$(echo "{a}")""#, "in quotes"),
        ("echo {a} {b}", "{b}"),
        ("echo", "`a`"),
    ] {
        assert_contains(&problem(&[SSH, &command_with(template, &["a"], "string")]), cause);
    }
}

#[test]
fn paths_cannot_join_into_a_parent_directory() {
    for (template, a, b) in [
        ("ls /srv/{a}{b}", ".", "."),
        ("ls /srv/{a}{b}", "x/.", "./y z"),
        ("ls /srv/.{a} {b}", "./x", "b"),
        ("ls /srv/{a}* {b}", ".", "b"),
    ] {
        let host = preset(&[SSH, &command_with(template, &["a", "b"], "path")]);
        host.assert_refuses_with(named("c", &[("a", a), ("b", b)]), "`..`");
        host.assert_allows(named("c", &[("a", "a."), ("b", ".b")]));
    }
}
