//! The part of DNS that a stub resolver needs: one question in, and at most one IPv4 address out (RFC 1035).

use std::net::Ipv4Addr;

const HEADER_BYTES: usize = 12;
const LONGEST_LABEL: u8 = 63;
const LONGEST_NAME: usize = 253;
/// The type A, in the class IN.
const IPV4_ADDRESS: [u8; 4] = [0, 1, 0, 1];
/// The type AAAA, in the class IN.
const IPV6_ADDRESS: [u8; 4] = [0, 28, 0, 1];
/// A pointer to the question's name, which follows the header.
const SAME_NAME: [u8; 2] = [0xc0, HEADER_BYTES as u8];
const SECONDS_TO_LIVE: u32 = 60;

// The bits of the header's third byte.
const IS_RESPONSE: u8 = 0x80;
const OPERATION: u8 = 0x78;
const IS_AUTHORITATIVE: u8 = 0x04;
const WANTS_RECURSION: u8 = 0x01;
// The bits and the codes of its fourth.
const HAS_RECURSION: u8 = 0x80;
const NO_ERROR: u8 = 0;
const SERVER_FAILURE: u8 = 2;
const NAME_ERROR: u8 = 3;

pub struct Query {
    /// In lower case, with no final dot. `None` if no host could have the name.
    pub host: Option<String>,
    pub wants: Record,
    id: [u8; 2],
    recursion_flag: u8,
    /// As it was sent, since some resolvers check the letter case of the copy in the response.
    question: Vec<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Record {
    Ipv4Address,
    Ipv6Address,
    Other,
}

#[derive(Clone, Copy)]
pub enum Answer {
    /// A query for another type gets an empty answer.
    Address(Ipv4Addr),
    /// The name has no record of that type.
    Empty,
    NoSuchName,
    Failure,
}

impl Query {
    /// `None` for anything but a standard query with one question. What follows the question is ignored.
    pub fn parse(datagram: &[u8]) -> Option<Self> {
        let (header, body) = datagram.split_first_chunk::<HEADER_BYTES>()?;
        let &[id_high, id_low, flags, _, 0, 1, ..] = header else { return None };
        if flags & (IS_RESPONSE | OPERATION) != 0 {
            return None;
        }
        let mut labels = Vec::new();
        let mut rest = body;
        loop {
            // A greater length would be a pointer, and a first name has nothing to point at.
            let (length, after) = rest.split_first().filter(|(length, _)| **length <= LONGEST_LABEL)?;
            let label;
            (label, rest) = after.split_at_checked(usize::from(*length))?;
            if label.is_empty() {
                break;
            }
            labels.push(label);
        }
        let (type_and_class, rest) = rest.split_first_chunk()?;
        let name = labels.join(&b'.');
        if name.len() > LONGEST_NAME {
            return None;
        }
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        let is_host = !labels.is_empty() && labels.iter().all(|label| label.iter().all(is_plain));
        Some(Self {
            host: is_host.then(|| String::from_utf8_lossy(&name).to_ascii_lowercase()),
            wants: match *type_and_class {
                IPV4_ADDRESS => Record::Ipv4Address,
                IPV6_ADDRESS => Record::Ipv6Address,
                _ => Record::Other,
            },
            id: [id_high, id_low],
            recursion_flag: flags & WANTS_RECURSION,
            question: body[..body.len() - rest.len()].to_vec(),
        })
    }

    pub fn response(&self, answer: Answer) -> Vec<u8> {
        let (code, address) = match answer {
            Answer::Address(address) => (NO_ERROR, (self.wants == Record::Ipv4Address).then_some(address.octets())),
            Answer::Empty => (NO_ERROR, None),
            Answer::NoSuchName => (NAME_ERROR, None),
            Answer::Failure => (SERVER_FAILURE, None),
        };
        let flags = [IS_RESPONSE | IS_AUTHORITATIVE | self.recursion_flag, HAS_RECURSION | code];
        let counts = [0, 1, 0, u8::from(address.is_some()), 0, 0, 0, 0];
        let mut response = [&self.id[..], &flags, &counts, &self.question].concat();
        if let Some(address) = address {
            let length = (address.len() as u16).to_be_bytes();
            response
                .extend([&SAME_NAME[..], &IPV4_ADDRESS, &SECONDS_TO_LIVE.to_be_bytes(), &length, &address].concat());
        }
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(question: &[u8]) -> Vec<u8> {
        [b"id\x01\x00\x00\x01\0\0\0\0\0\0", question].concat()
    }

    #[test]
    fn the_response_repeats_the_question_as_it_was_spelled() {
        let parsed = Query::parse(&query(b"\x03ApI\x04test\0\0\x01\0\x01and an option")).unwrap();
        assert_eq!((parsed.host.as_deref(), parsed.wants), (Some("api.test"), Record::Ipv4Address));
        assert_eq!(
            parsed.response(Answer::Address(Ipv4Addr::new(1, 2, 3, 4))),
            b"id\x85\x80\0\x01\0\x01\0\0\0\0\x03ApI\x04test\0\0\x01\0\x01\xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\x01\x02\x03\x04"
        );
    }

    #[test]
    fn a_name_with_two_readings_is_no_host() {
        for name in [&b"\x08api.test"[..], b"\x03a\0b", b"\x03a\nb", b"\x03a:1", b"\x03a@b", b"\x02\xc3\xa9", b""] {
            assert_eq!(Query::parse(&query(&[name, b"\0\0\x01\0\x01"].concat())).unwrap().host, None, "{name:?}");
        }
    }

    #[test]
    fn what_is_no_whole_query_gets_no_response() {
        let whole = query(b"\x01a\0\0\x01\0\x01");
        assert!((0..whole.len()).all(|length| Query::parse(&whole[..length]).is_none()));
        assert!(Query::parse(&Query::parse(&whole).unwrap().response(Answer::Empty)).is_none());
        assert!(Query::parse(&query(b"\xc0\x0c\0\x01\0\x01")).is_none());
        assert!(Query::parse(&query(&[&b"\x01a".repeat(128)[..], b"\0\0\x01\0\x01"].concat())).is_none());
    }
}
