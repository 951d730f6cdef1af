//! The address that each name has been given.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use protocol::caught::ADDRESSES_OF_NAMES;

const FIRST: u32 = ADDRESSES_OF_NAMES.start().to_bits();
const ADDRESSES: u32 = ADDRESSES_OF_NAMES.end().to_bits() - FIRST + 1;
/// Past this, the oldest name is forgotten. Its address then stays unused for long, in case a program has kept it.
const MOST_NAMES: u32 = 1 << 15;

#[derive(Default)]
pub struct Names {
    addresses: HashMap<String, Ipv4Addr>,
    names: HashMap<Ipv4Addr, String>,
    /// How far the next address is from the first.
    next: u32,
}

impl Names {
    pub fn address_of(&self, name: &str) -> Option<Ipv4Addr> {
        self.addresses.get(name).copied()
    }

    pub fn name_at(&self, address: Ipv4Addr) -> Option<&str> {
        self.names.get(&address).map(String::as_str)
    }

    /// For a name that has no address.
    pub fn add(&mut self, name: String) -> Ipv4Addr {
        let at = |offset: u32| Ipv4Addr::from_bits(FIRST + offset % ADDRESSES);
        if let Some(oldest) = self.names.remove(&at(self.next + ADDRESSES - MOST_NAMES)) {
            self.addresses.remove(&oldest);
        }
        let address = at(self.next);
        self.next = (self.next + 1) % ADDRESSES;
        self.addresses.insert(name.clone(), address);
        self.names.insert(address, name);
        address
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_names_stays_within_the_table_and_the_range() {
        let mut names = Names::default();
        let first = names.add("first".to_owned());
        for number in 0..ADDRESSES + 10 {
            let address = names.add(number.to_string());
            assert!(ADDRESSES_OF_NAMES.contains(&address));
            assert_eq!(names.name_at(address), Some(number.to_string().as_str()));
            if number == MOST_NAMES {
                assert_eq!((names.name_at(first), names.address_of("first")), (None, None));
            }
        }
        assert_eq!((names.names.len(), names.addresses.len()), (MOST_NAMES as usize, MOST_NAMES as usize));
    }
}
