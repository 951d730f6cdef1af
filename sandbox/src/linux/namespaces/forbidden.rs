//! A system that forbids namespaces: which of its settings does so, and the one step that allows them.

use std::fmt;
use std::path::Path;

const APPARMOR: &str = "kernel.apparmor_restrict_unprivileged_userns";
const DEBIANS_SWITCH: &str = "kernel.unprivileged_userns_clone";
const LIMITS: [&str; 5] = [
    "user.max_user_namespaces",
    "user.max_mnt_namespaces",
    "user.max_pid_namespaces",
    "user.max_ipc_namespaces",
    "user.max_net_namespaces",
];
const CONTAINER_MARKS: [&str; 2] = ["/.dockerenv", "/run/.containerenv"];

#[derive(Debug)]
pub struct Forbidden {
    /// The call that failed, with the kernel's answer.
    failure: String,
    cause: Cause,
}

#[derive(Debug, PartialEq, Eq)]
enum Cause {
    /// Ubuntu gives a namespace no capability, unless the program that makes it has a profile.
    AppArmor,
    /// This setting is 0, and the other number allows namespaces.
    Setting(&'static str, u32),
    Container,
    Unknown,
}

impl Forbidden {
    pub(super) fn because(failure: String) -> Self {
        let setting = |name: &str| std::fs::read_to_string(Path::new("/proc/sys").join(name.replace('.', "/"))).ok();
        let is_in_container = CONTAINER_MARKS.iter().any(|mark| Path::new(mark).exists());
        Self { failure, cause: Cause::find(setting, is_in_container) }
    }

    /// What the user does once, in words that follow "To allow them, ".
    pub fn step(&self) -> &'static str {
        match self.cause {
            Cause::AppArmor => "give mcp-warden an AppArmor profile",
            Cause::Setting(..) => "change that setting",
            Cause::Container => {
                "start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined \
                 --security-opt systempaths=unconfined`"
            }
            Cause::Unknown => "ask whoever runs this machine for unprivileged user namespaces",
        }
    }

    /// That step as lines for a shell, if it can be taken from here. `binary` is where mcp-warden is installed.
    pub fn commands(&self, binary: &Path) -> Option<String> {
        match self.cause {
            Cause::AppArmor => {
                // Inside AppArmor's quotes, these would end the name or make it a pattern.
                let is_plain = |character: char| !character.is_control() && !"\"\\*?[]{}^@'".contains(character);
                let binary = binary.to_str().filter(|path| path.chars().all(is_plain))?;
                let profile =
                    format!(r#"'abi <abi/4.0>,' 'profile mcp-warden "{binary}" flags=(unconfined) {{ userns, }}'"#);
                let file = "/etc/apparmor.d/mcp-warden";
                Some(format!("printf '%s\\n' {profile} | sudo tee {file} && sudo apparmor_parser --replace {file}"))
            }
            Cause::Setting(name, value) => {
                let file = "/etc/sysctl.d/99-zz-mcp-warden.conf";
                Some(format!("echo '{name} = {value}' | sudo tee -a {file} && sudo sysctl -p {file}"))
            }
            Cause::Container | Cause::Unknown => None,
        }
    }
}

impl Cause {
    fn find(setting: impl Fn(&str) -> Option<String>, is_in_container: bool) -> Self {
        let is = |name, value| setting(name).is_some_and(|text| text.trim() == value);
        if let Some(limit) = LIMITS.into_iter().find(|limit| is(limit, "0")) {
            Self::Setting(limit, 16384)
        } else if is(DEBIANS_SWITCH, "0") {
            Self::Setting(DEBIANS_SWITCH, 1)
        } else if is_in_container {
            Self::Container
        } else if is(APPARMOR, "1") {
            Self::AppArmor
        } else {
            Self::Unknown
        }
    }
}

impl fmt::Display for Forbidden {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause {
            Cause::AppArmor => write!(formatter, "AppArmor forbids namespaces here"),
            Cause::Setting(name, _) => write!(formatter, "this system forbids namespaces, since {name} is 0"),
            Cause::Container => write!(formatter, "this container forbids namespaces"),
            Cause::Unknown => write!(formatter, "this system forbids namespaces"),
        }?;
        write!(formatter, " ({})", self.failure)
    }
}

impl std::error::Error for Forbidden {}

#[cfg(test)]
mod tests {
    use super::*;

    fn forbidden(settings: &[(&str, &str)], is_in_container: bool) -> Forbidden {
        let setting =
            |name: &str| settings.iter().find(|(known, _)| *known == name).map(|(_, value)| format!("{value}\n"));
        Forbidden { failure: String::new(), cause: Cause::find(setting, is_in_container) }
    }

    #[test]
    fn the_setting_that_forbids_namespaces_is_found() {
        for (settings, is_in_container, expected) in [
            (&[(APPARMOR, "1"), (DEBIANS_SWITCH, "1"), (LIMITS[0], "1000")][..], false, Cause::AppArmor),
            (&[(APPARMOR, "1")], true, Cause::Container),
            (&[(APPARMOR, "1"), (LIMITS[4], "0")], false, Cause::Setting(LIMITS[4], 16384)),
            (&[(DEBIANS_SWITCH, "0")], false, Cause::Setting(DEBIANS_SWITCH, 1)),
            (&[(APPARMOR, "0")], false, Cause::Unknown),
        ] {
            assert_eq!(forbidden(settings, is_in_container).cause, expected, "{settings:?}");
        }
    }

    #[test]
    fn the_binarys_path_stays_text_in_the_profile_and_in_the_shell() {
        let commands = |binary: &str| forbidden(&[(APPARMOR, "1")], false).commands(binary.as_ref());
        assert!(commands("/home/a b/$x/mcp-warden").unwrap().contains(r#"mcp-warden "/home/a b/$x/mcp-warden" flags"#));
        for odd in ["/a'b", "/a\"b", "/a\nb", "/a/**", "/{a,b}"] {
            assert_eq!(commands(odd), None, "{odd}");
        }
    }
}
