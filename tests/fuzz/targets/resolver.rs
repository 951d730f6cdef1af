//! Whatever a confined command sends its resolver, only a plain name reaches `exec`, and its address leads back to it.
#![no_main]

use std::net::{Ipv4Addr, SocketAddr};

use protocol::caught::{FromResolver, LookupOutcome, QUERY_BYTES, ToResolver};
use proxy::Resolver;

const HEADER: &[u8] = b"id\x01\0\0\x01\0\0\0\0\0\0";

libfuzzer_sys::fuzz_target!(|queries: Vec<(bool, &[u8])>| {
    let mut resolver = Resolver::default();
    let from = SocketAddr::from((Ipv4Addr::LOCALHOST, 1024));
    for (has_header, bytes) in queries {
        let mut query = [if has_header { HEADER } else { &[] }, bytes].concat();
        query.truncate(QUERY_BYTES);
        let reply = resolver.handle(ToResolver::Query { from, datagram: query.clone() }).pop();
        assert!(reply.iter().all(|reply| protocol::frame::encode(reply).is_ok()));
        match reply {
            None => {}
            Some(FromResolver::Response { to, datagram }) => assert!(to == from && datagram[..2] == query[..2]),
            Some(FromResolver::LookUp { name }) => {
                let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
                assert!(
                    name.len() <= 253 && name.split('.').all(|label| !label.is_empty() && label.bytes().all(is_plain))
                );
                let replies =
                    resolver.handle(ToResolver::LookedUp { name: name.clone(), outcome: LookupOutcome::GiveAddress });
                let [FromResolver::Response { datagram, .. }] = &replies[..] else { panic!("one query waited") };
                let has_address = datagram[7] == 1;
                let address = Ipv4Addr::from(*datagram.last_chunk::<4>().unwrap());
                assert!(!has_address || resolver.host_at(address.into()) == Some(name));
            }
        }
    }
});
