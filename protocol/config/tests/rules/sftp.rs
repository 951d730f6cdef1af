//! The paths of a transfer, as text. Links are resolved only when a transfer is made, so the real binary tests those.

use policy::Preset;
use protocol::operation::{Action, Direction, Transfer};

use crate::support::{Call, Checks, SSH, preset};

const SFTP: &str = "allow_sftp = true\nsftp_allowed_paths = ['/srv/tree', '/srv/tree/named/.env']\n\
    allowed_local_paths = ['/work/out']";

fn with_transfers() -> Preset {
    let mut host = preset(&[SSH, SFTP]);
    host.rules.allow.local_rules_mut().unwrap().place("/home/me".into(), "/tmp".as_ref(), Vec::new());
    host
}

/// A remote and a local path, in both directions.
struct Between<'a>(&'a str, &'a str);

impl Call for Between<'_> {
    fn actions(self) -> Vec<Action> {
        let transfer = |direction| Transfer { direction, remote: self.0.to_owned(), local: self.1.to_owned() };
        [Direction::Get, Direction::Put].map(transfer).map(Action::Transfer).into()
    }
}

#[test]
fn transfers_are_off_unless_the_preset_allows_them() {
    preset(&[SSH]).assert_refuses_with(Between("/srv/tree/f", "/work/out/f"), "`allow_sftp`");
    with_transfers().assert_allows(Between("/srv/tree/f", "/work/out/f"));
}

#[test]
fn both_paths_lie_in_an_allowed_directory() {
    let host = with_transfers();
    for remote in ["/srv/tree-private/f", "/srv/tree/../x", "/srv/tree/..\\x", "tree/f"] {
        host.assert_refuses_with(Between(remote, "/work/out/f"), "the remote path");
    }
    for local in ["/work/outer", "/work/out/../f", "/var/x", "relative"] {
        host.assert_refuses(Between("/srv/tree/f", local));
    }
}

#[test]
fn credentials_and_start_up_files_are_refused_on_both_sides() {
    let host = with_transfers();
    for name in [".ssh/authorized_keys", ".bashrc", ".BASHRC", "app/.env", "app/.git/config", ".AWS/credentials"] {
        host.assert_refuses_with(Between(&format!("/srv/tree/{name}"), "/work/out/f"), "sftp_allowed_paths");
        host.assert_refuses(Between("/srv/tree/f", &format!("/work/out/{name}")));
    }
}

#[test]
fn a_remote_file_with_such_a_name_can_be_allowed_by_its_own_path() {
    with_transfers().assert_allows(Between("/srv/tree/named/.env", "/work/out/f"));
}
