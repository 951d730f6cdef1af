//! What the owner learns about the files that run later, in the audit log and on standard error.

use std::path::{Path, PathBuf};

use protocol::text::{shell_word, some_of};

const MOST_NAMES: usize = 12;

#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub path: PathBuf,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    /// It was new or changed, and now has another name.
    SetAside {
        to: PathBuf,
        was_executable: bool,
        is_restored: bool,
    },
    /// It was a new or changed link.
    LinkRemoved {
        led_to: PathBuf,
        is_restored: bool,
    },
    /// A git config lost these settings, and `whole` is the file as the command left it.
    Stripped {
        settings: Vec<String>,
        whole: PathBuf,
    },
    /// It should have been made inert, and this is why it was not.
    StillActive(String),
    /// The command's changes to a directory of hooks are in this other directory.
    HooksKeptApart(PathBuf),
    /// Why those changes could not be kept.
    HooksLost(String),
    /// The command could not write it, so the change is the owner's.
    ChangedOutside,
    /// It was new or changed, and is left so.
    Changed,
    /// An agent's settings changed in nothing but the projects that it trusts.
    TrustChanged,
    /// An agent's settings lost this many new answers to "always allow".
    ApprovalsRemoved(usize),
    /// It has changed, and the command is still running.
    InForceUntilTheEnd,
    /// The command wrote a file that git obeys at once and that cannot be covered.
    CommandEnded,
    Removed,
    /// It was removed, and is there again.
    Restored,
    /// A directory whose mode would have hidden what is in it.
    OpenedUp,
    /// A directory that lies too deep to be searched.
    Closed,
    NewRepository,
    SettingPassedOn(String),
    SettingsDropped(Vec<String>),
    /// Why harmless settings did not reach the real config.
    SettingsLost(String),
    /// These changed in the real config, which was in the open for a moment when the owner's git replaced it.
    SettingsChangedOutside(Vec<String>),
    /// A new worktree that exists only in the private home, at this path outside.
    WorktreeKept(PathBuf),
    /// A new worktree in a private temporary directory.
    WorktreeGone,
}

impl Outcome {
    pub fn at(self, path: &Path) -> Finding {
        Finding { path: path.to_owned(), outcome: self }
    }
}

impl Finding {
    /// Whether it belongs on standard error as well as in the log.
    pub fn needs_attention(&self) -> bool {
        !matches!(self.outcome, Outcome::NewRepository | Outcome::ChangedOutside | Outcome::SettingPassedOn(_))
    }

    /// What happened to the path, and how to undo that. Paths in it may hold any character.
    pub fn explanation(&self) -> String {
        let quoted = |path: &Path| shell_word(&path.to_string_lossy());
        let (path, names) = (quoted(&self.path), |settings: &[String]| some_of(settings, MOST_NAMES));
        match &self.outcome {
            Outcome::SetAside { to, was_executable, is_restored } => {
                let done = if *is_restored { "changed, and is put back as it was" } else { "was set aside" };
                let chmod = if *was_executable { format!(" && chmod +x {path}") } else { String::new() };
                format!("{done}. If you trust the new version: mv {} {path}{chmod}", quoted(to))
            }
            Outcome::LinkRemoved { led_to, is_restored } => {
                let done =
                    if *is_restored { "changed, and is put back as it was" } else { "was a new link, and is removed" };
                format!("{done}. If you trust the new version: ln -sfn -- {} {path}", quoted(led_to))
            }
            Outcome::Stripped { settings, whole } => {
                let what = if settings.is_empty() { "what git could misread".to_owned() } else { names(settings) };
                format!("was rewritten without {what}. If you trust the whole file: mv {} {path}", quoted(whole))
            }
            Outcome::StillActive(reason) => format!("could NOT be made inert: {reason}. Look at it before you go on"),
            Outcome::HooksKeptApart(kept) => {
                format!("changed only inside the sandbox. If you trust the changes: cp -RP {}/. {path}", quoted(kept))
            }
            Outcome::HooksLost(reason) => {
                format!("changed only inside the sandbox, and the changes are lost: {reason}")
            }
            Outcome::ChangedOutside => "was changed from outside the sandbox".to_owned(),
            Outcome::Changed => "changed, and is left so. It can run code outside the sandbox".to_owned(),
            Outcome::TrustChanged => "trusts other projects now, which also counts outside the sandbox".to_owned(),
            Outcome::ApprovalsRemoved(count) => {
                format!(
                    "had new approvals, which must not count outside the sandbox. They are taken out (approvals: {count})"
                )
            }
            Outcome::InForceUntilTheEnd => {
                "has changed, and can run code outside the sandbox. Open no editor or agent on \
                the project unless the change is yours. It is set aside when the command ends"
                    .to_owned()
            }
            Outcome::CommandEnded => {
                "was written, which would give your own git another config and other hooks. So the command was ended"
                    .to_owned()
            }
            Outcome::Removed => "was removed".to_owned(),
            Outcome::Restored => "was removed, and is put back as it was".to_owned(),
            Outcome::OpenedUp => "was closed to you, and is open again".to_owned(),
            Outcome::Closed => {
                "lies too deep to be searched, and is closed. If you trust it: chmod u+rwx it".to_owned()
            }
            Outcome::NewRepository => "is a new repository".to_owned(),
            Outcome::SettingPassedOn(setting) => format!("got the command's {setting}"),
            Outcome::SettingsDropped(settings) => {
                format!("did not get the command's {}. If you want that, run `git config` yourself", names(settings))
            }
            Outcome::SettingsLost(reason) => format!("did not get the command's settings: {reason}"),
            Outcome::SettingsChangedOutside(settings) => {
                format!("was replaced from outside, with a change to {}. Check that it is yours", names(settings))
            }
            Outcome::WorktreeKept(kept) => {
                format!("is a worktree that exists only in the sandbox's home. Its files are in {}", quoted(kept))
            }
            Outcome::WorktreeGone => "was a worktree in a temporary directory. Its commits are safe, and its \
                uncommitted changes are gone. Put worktrees in the project"
                .to_owned(),
        }
    }
}
