//! wget's settings for a run. Built with GnuTLS, wget takes an authority from no variable, only from a settings file.
//!
//! wget reads two such files, `SYSTEM_WGETRC` and then `WGETRC`, and neither can include another. Ours must be the
//! second. The user's may hold a password, so it is never copied and becomes the first. Ours repeats the system's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use detect::holds_key;
use protocol::text::visible;

use crate::environment::Environment;

/// How the name of our file starts.
pub const PREFIX: &str = "mcp-warden-wgetrc-";
const SYSTEM_FILE: &str = "/etc/wgetrc";
const TRUSTED_FILE: &str = "cacertificate";
/// The one setting whose lines add up. Of any other, the last line counts.
const HEADER: &str = "header";

#[derive(Default)]
pub struct Wgetrc {
    /// The file that wget is to read before ours.
    first: Option<PathBuf>,
    /// The lines that ours repeats.
    repeated: String,
    /// The certificates that the user's settings name. Our setting replaces theirs.
    pub trusted_file: Option<PathBuf>,
    pub warnings: Vec<String>,
}

struct Setting<'a> {
    /// As wget compares it: in lower case, and without `_` and `-`.
    name: String,
    value: &'a str,
    line: &'a str,
}

impl Wgetrc {
    /// `can_read` says whether a file exists for the command.
    pub fn find(environment: &Environment, can_read: impl Fn(&Path) -> bool) -> Self {
        let system = PathBuf::from(environment.text("SYSTEM_WGETRC").unwrap_or(SYSTEM_FILE));
        let user = environment.text("WGETRC").map(PathBuf::from).or_else(|| environment.expand("~/.wgetrc"));
        let (first, to_repeat) = match user.filter(|user| can_read(user)) {
            None => (system, None),
            // An `exec` around this one has already put the user's file first.
            Some(user) if is_ours(&user) => (system, Some(user)),
            Some(user) => (user, Some(system)),
        };
        let read = |file: &Path| can_read(file).then(|| textfile::read_lossy(file)).flatten().unwrap_or_default();
        let (first_text, text_to_repeat) = (read(&first), to_repeat.as_deref().map(read).unwrap_or_default());

        let mut found = Self { first: to_repeat.is_some().then_some(first), ..Self::default() };
        let overridden: BTreeSet<String> = settings_in(&first_text).map(|setting| setting.name).collect();
        for setting in settings_in(&text_to_repeat) {
            if setting.may_hold_key() {
                let file = visible(&to_repeat.clone().unwrap_or_default().to_string_lossy()).to_string();
                let name = visible(&setting.name);
                found
                    .warnings
                    .push(format!("wget does not get `{name}` of {file}, which may hold a key. Move it to ~/.wgetrc"));
            } else if setting.name == HEADER || !overridden.contains(&setting.name) {
                found.repeated += &format!("{}\n", setting.line);
            }
        }
        let in_order = settings_in(&text_to_repeat).chain(settings_in(&first_text));
        let trusted = in_order.filter(|setting| setting.name == TRUSTED_FILE).last();
        found.trusted_file = trusted.and_then(|setting| environment.expand(setting.value));
        found
    }

    /// The contents of our file.
    pub fn trusting(&self, bundle: &Path) -> Vec<u8> {
        [self.repeated.as_bytes(), b"ca_certificate = ", bundle.as_os_str().as_encoded_bytes(), b"\n"].concat()
    }

    pub fn set_variables(&self, environment: &mut Environment, ours: &Path) {
        if let Some(first) = &self.first {
            environment.set("SYSTEM_WGETRC", first);
        }
        environment.set("WGETRC", ours);
    }
}

impl Setting<'_> {
    fn may_hold_key(&self) -> bool {
        let is_for_a_key = self.name.contains("passw") && self.name != "askpassword" || self.name.ends_with("data");
        let has_login = self.name.ends_with("proxy") && self.value.contains('@');
        is_for_a_key || has_login || self.name == HEADER && !self.is_plain_header() || holds_key(self.line)
    }

    /// Any other header could carry a key, under a name of its API's own.
    fn is_plain_header(&self) -> bool {
        self.value.to_ascii_lowercase().starts_with("accept")
    }
}

fn is_ours(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
}

fn settings_in(text: &str) -> impl Iterator<Item = Setting<'_>> {
    text.lines().map(str::trim).filter(|line| !line.starts_with('#')).filter_map(|line| {
        let (name, value) = line.split_once('=')?;
        Some(Setting { name: name.trim().replace(['_', '-'], "").to_ascii_lowercase(), value: value.trim(), line })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::TestHome;

    #[test]
    fn the_systems_settings_are_repeated_unless_the_user_overrides_them_or_they_may_hold_a_key() {
        let home = TestHome::new();
        let secret =
            "Proxy-Password=a\nhttp_passwd = b\nheader = X-Api: c\nhttps_proxy = me:d@proxy.test\npost_data = e";
        let system = format!(
            "# tries = 1\r\nTries = 2\r\n wait=3\r\nheader = Accept: a\nca_certificate = /system.pem\n{secret}"
        );
        home.write("system", &system);
        home.write(".wgetrc", "\u{feff}tries = 9\npassword = mine\nheader = A: b\nCA-Certificate = ~/mine.pem\n");
        let found = Wgetrc::find(&home.environment(&[("SYSTEM_WGETRC", "~/system")]), Path::exists);
        assert_eq!(found.trusting("/b".as_ref()), b"wait=3\nheader = Accept: a\nca_certificate = /b\n");
        assert_eq!((found.first, found.trusted_file), (Some(home.path(".wgetrc")), Some(home.path("mine.pem"))));
        assert_eq!(found.warnings.len(), secret.lines().count());
    }

    #[test]
    fn the_systems_file_stays_in_its_place_if_the_user_has_none() {
        let home = TestHome::new();
        home.write("system", "proxy_password = a\nca_certificate = /system.pem");
        let found = Wgetrc::find(&home.environment(&[("SYSTEM_WGETRC", "~/system")]), Path::exists);
        assert_eq!(found.trusting("/b".as_ref()), b"ca_certificate = /b\n");
        assert_eq!((found.first, found.trusted_file, found.warnings), (None, Some("/system.pem".into()), vec![]));
    }
}
