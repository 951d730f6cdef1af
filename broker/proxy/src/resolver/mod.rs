//! The resolver of a command that has a network of its own. It gives each name an address that stands for the name.
//!
//! No query is passed on. `exec` is asked once about each new name, and decides whether to look it up.

mod names;
mod query;

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use protocol::caught::{FromResolver, LookupOutcome, ToResolver, is_localhost, stands_for_a_name};

use self::names::Names;
use self::query::{Answer, Query, Record};

const MOST_WAITING_QUERIES: usize = 4096;

#[derive(Default)]
pub struct Resolver {
    names: Names,
    /// By the name that `exec` has been asked about.
    waiting: HashMap<String, Vec<(Query, SocketAddr)>>,
    waiting_count: usize,
}

impl Resolver {
    /// The host that a program means by `address`. `None` for an address that could stand for a name, and does not.
    pub fn host_at(&self, address: IpAddr) -> Option<String> {
        match address {
            IpAddr::V4(ipv4) if stands_for_a_name(address) => self.names.name_at(ipv4).map(str::to_owned),
            literal => Some(literal.to_string()),
        }
    }

    /// Returns what is to be sent to `exec`.
    pub fn handle(&mut self, message: ToResolver) -> Vec<FromResolver> {
        match message {
            ToResolver::Query { from, datagram } => {
                Query::parse(&datagram).and_then(|query| self.answer(query, from)).into_iter().collect()
            }
            ToResolver::LookedUp { name, outcome } => self.answer_waiting(name, outcome),
        }
    }

    fn answer(&mut self, query: Query, asker: SocketAddr) -> Option<FromResolver> {
        let answer = match query.host.clone() {
            None => Answer::NoSuchName,
            // A query for IPv6 waits for the lookup too, or its empty answer would hide that the lookup has failed.
            Some(_) if query.wants == Record::Other => Answer::Empty,
            Some(name) if is_localhost(&name) => Answer::Address(Ipv4Addr::LOCALHOST),
            Some(name) => match self.names.address_of(&name) {
                Some(address) => Answer::Address(address),
                None if self.waiting_count >= MOST_WAITING_QUERIES => Answer::Failure,
                None => {
                    let waiting = self.waiting.entry(name.clone()).or_default();
                    waiting.push((query, asker));
                    self.waiting_count += 1;
                    return (waiting.len() == 1).then_some(FromResolver::LookUp { name });
                }
            },
        };
        Some(FromResolver::Response { to: asker, datagram: query.response(answer) })
    }

    fn answer_waiting(&mut self, name: String, outcome: LookupOutcome) -> Vec<FromResolver> {
        let Some(queries) = self.waiting.remove(&name) else { return Vec::new() };
        self.waiting_count -= queries.len();
        let answer = match outcome {
            LookupOutcome::GiveAddress => Answer::Address(self.names.add(name)),
            LookupOutcome::NoSuchName => Answer::NoSuchName,
            LookupOutcome::TryAgain => Answer::Failure,
        };
        queries.into_iter().map(|(query, to)| FromResolver::Response { to, datagram: query.response(answer) }).collect()
    }
}
