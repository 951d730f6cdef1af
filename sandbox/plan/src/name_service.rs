//! The files by which a command in namespaces looks names up. They lead every program to the broker's resolver.

use std::net::IpAddr;
use std::path::Path;

use anyhow::Result;
use protocol::caught::is_localhost;
use sandbox::view::{Bind, View};

use crate::run_directory::RunDirectory;

const RESOLV_CONF: &str = "/etc/resolv.conf";
const HOSTS: &str = "/etc/hosts";
const NSSWITCH_CONF: &str = "/etc/nsswitch.conf";

/// Where the file is missing, resolvers ask the same address. The machine's search domains are applied outside, so that
/// the owner is shown a name as the program has spelled it. A query that a burst has crowded out is soon sent again.
const RESOLVER: &str = "nameserver 127.0.0.1\nsearch .\noptions timeout:3 attempts:5\n";

/// `is_outside` tells the names that mean the machine's own even where its files put them on the loopback: those of presets,
/// and those that the owner has allowed.
pub fn cover(
    view: &mut View,
    directory: &RunDirectory,
    own_name: &str,
    is_outside: impl Fn(&str) -> bool,
) -> Result<()> {
    let read = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    for (path, text) in [
        (RESOLV_CONF, RESOLVER.to_owned()),
        (HOSTS, hosts(&read(HOSTS), own_name, is_outside)),
        (NSSWITCH_CONF, nsswitch(&read(NSSWITCH_CONF))),
    ] {
        view.cover(Bind::read_only(directory.write(path.trim_start_matches('/'), text.as_bytes())?, path));
    }
    Ok(())
}

/// These files hold no secret, and the machine replaces them whenever its network changes.
pub fn is_covered(path: &Path) -> bool {
    [RESOLV_CONF, HOSTS, NSSWITCH_CONF].iter().any(|covered| path == Path::new(covered))
}

/// Any other name must reach the resolver, or the broker would see only its address.
fn hosts(machines: &str, own_name: &str, is_outside: impl Fn(&str) -> bool) -> String {
    let mut entries = vec![("127.0.0.1", "localhost"), ("::1", "localhost")];
    for line in machines.trim_start_matches('\u{feff}').lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        if let Some(address) =
            words.next().filter(|word| word.parse().is_ok_and(|address: IpAddr| address.is_loopback()))
        {
            entries.extend(words.filter(|name| !is_localhost(&name.to_ascii_lowercase())).map(|name| (address, name)));
        }
    }
    // Servers look the machine's name up to bind to it, and then to reach each other.
    if !own_name.is_empty() && !entries.iter().any(|(_, name)| name.eq_ignore_ascii_case(own_name)) {
        entries.push(("127.0.0.1", own_name));
    }
    entries.retain(|(_, name)| *name == "localhost" || !is_outside(&name.to_ascii_lowercase()));
    entries.iter().map(|(address, name)| format!("{address} {name}\n")).collect()
}

/// The machine may ask only services that are not inside, such as systemd-resolved.
fn nsswitch(machines: &str) -> String {
    let is_for_hosts =
        |line: &str| line.split(':').next().is_some_and(|name| name.trim().eq_ignore_ascii_case("hosts"));
    machines.lines().filter(|line| !is_for_hosts(line)).chain(["hosts: files dns", ""]).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_of_the_commands_own_loopback_stay() {
        let machines = "\u{feff}127.0.1.1\tapp.test API.test # old.test\r\n10.0.0.5 db box\n#127.0.0.1 off\n\
                        ::1 localhost ip6-localhost\n0.0.0.0 ads.test\nnonsense\n";
        assert_eq!(
            hosts(machines, "box", |name| ["api.test", "localhost"].contains(&name)),
            "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 app.test\n::1 ip6-localhost\n127.0.0.1 box\n"
        );
        assert_eq!(hosts("", "box", |name| name == "box"), "127.0.0.1 localhost\n::1 localhost\n");
    }

    #[test]
    fn hosts_are_looked_up_in_files_and_dns_alone() {
        let machines = "passwd: files sss\n hosts : resolve [!UNAVAIL=return] myhostname\ngroup: files";
        assert_eq!(nsswitch(machines), "passwd: files sss\ngroup: files\nhosts: files dns\n");
    }
}
