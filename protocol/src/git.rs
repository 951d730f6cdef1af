//! The ref updates that a git push starts with, in the pkt-lines of gitprotocol-pack(5).
//!
//! The broker parses them, and the vault writes them anew from what it has checked.

use serde::{Deserialize, Serialize};

pub const FLUSH: &[u8] = b"0000";
pub const LENGTH_DIGITS: usize = 4;
const LONGEST_LINE: usize = 65520;
const MALFORMED: &str = "the push does not start with a list of ref updates";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Push {
    /// The commits at which a shallow clone's history ends.
    pub shallow: Vec<String>,
    pub updates: Vec<RefUpdate>,
    pub capabilities: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RefUpdate {
    pub old: String,
    pub new: String,
    pub name: String,
}

impl Push {
    /// Gives the push and the number of bytes that it took. `None` if the end of its ref updates has not arrived yet.
    pub fn parse(bytes: &[u8]) -> Result<Option<(Self, usize)>, &'static str> {
        let mut push = Self::default();
        let mut at = 0;
        loop {
            let Some(digits) = bytes.get(at..at + LENGTH_DIGITS) else { return Ok(None) };
            if digits == FLUSH {
                return Ok(Some((push, at + LENGTH_DIGITS)));
            }
            let length = line_length(digits).ok_or(MALFORMED)?;
            let Some(line) = bytes.get(at + LENGTH_DIGITS..at + length) else { return Ok(None) };
            push.add_line(std::str::from_utf8(line).map_err(|_| "a ref's name is not UTF-8")?)?;
            at += length;
        }
    }

    fn add_line(&mut self, line: &str) -> Result<(), &'static str> {
        let mut line = line.strip_suffix('\n').unwrap_or(line);
        if let Some(commit) = line.strip_prefix("shallow ") {
            self.shallow.push(commit.to_owned());
            return Ok(());
        }
        if line.starts_with("push-cert") {
            return Err("a signed push cannot be checked. Push without --signed");
        }
        if self.updates.is_empty()
            && let Some((update, capabilities)) = line.split_once('\0')
        {
            self.capabilities = capabilities.split_ascii_whitespace().map(str::to_owned).collect();
            line = update;
        }
        let [old, new, name] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { return Err(MALFORMED) };
        self.updates.push(RefUpdate { old: old.to_owned(), new: new.to_owned(), name: name.to_owned() });
        Ok(())
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for commit in &self.shallow {
            bytes.extend(line(format!("shallow {commit}").as_bytes()));
        }
        for (index, RefUpdate { old, new, name }) in self.updates.iter().enumerate() {
            let capabilities = if index == 0 { format!("\0 {}", self.capabilities.join(" ")) } else { String::new() };
            bytes.extend(line(format!("{old} {new} {name}{capabilities}").as_bytes()));
        }
        bytes.extend(FLUSH);
        bytes
    }

    pub fn asks_for(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|asked| asked.split('=').next() == Some(capability))
    }
}

impl RefUpdate {
    pub fn deletes(&self) -> bool {
        is_no_commit(&self.new)
    }

    /// Whether it takes a ref that exists to another object.
    pub fn moves(&self) -> bool {
        !is_no_commit(&self.old) && !self.deletes() && !self.old.eq_ignore_ascii_case(&self.new)
    }

    /// Such as `update refs/heads/main`.
    pub fn describe(&self) -> String {
        let verb = if self.deletes() {
            "delete"
        } else if is_no_commit(&self.old) {
            "create"
        } else {
            "update"
        };
        format!("{verb} {}", self.name)
    }
}

/// One pkt-line. `contents` must be shorter than 64 KiB.
pub fn line(contents: &[u8]) -> Vec<u8> {
    [format!("{:04x}", contents.len() + LENGTH_DIGITS).as_bytes(), contents].concat()
}

/// The length that a pkt-line's first digits state, themselves included.
pub fn line_length(digits: &[u8]) -> Option<usize> {
    let digits = std::str::from_utf8(digits).ok().filter(|_| digits.iter().all(u8::is_ascii_hexdigit))?;
    usize::from_str_radix(digits, 16).ok().filter(|length| (LENGTH_DIGITS + 1..=LONGEST_LINE).contains(length))
}

fn is_no_commit(id: &str) -> bool {
    id.bytes().all(|digit| digit == b'0')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_push_is_read_only_once_all_its_refs_have_arrived() {
        let sent = [
            &line(b"shallow c3\n")[..],
            &line(b"00 a1 refs/heads/a\0 atomic agent=git/2"),
            &line(b"b2 00 refs/tags/b\n"),
            FLUSH,
        ]
        .concat();
        for end in 0..sent.len() {
            assert_eq!(Push::parse(&sent[..end]), Ok(None));
        }
        let (push, used) = Push::parse(&[&sent, &b"PACK"[..]].concat()).unwrap().unwrap();
        assert_eq!(used, sent.len());
        assert_eq!(
            push.updates.iter().map(RefUpdate::describe).collect::<Vec<_>>(),
            ["create refs/heads/a", "delete refs/tags/b"]
        );
        assert!(push.asks_for("agent") && !push.asks_for("git"));
        assert_eq!(Push::parse(&push.encode()).unwrap().unwrap().0, push);
    }

    #[test]
    fn what_is_no_ref_update_is_refused() {
        for sent in [&b"0001"[..], b"0004", b"+005a", b"PACK", b"ffff", b"0007a b", b"000dpush-cert"] {
            assert!(Push::parse(sent).is_err(), "{sent:?}");
        }
    }
}
