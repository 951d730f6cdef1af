//! Where something other than the catcher listens in the command's network.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Once;

use sandbox::network::Listeners;

use crate::output::warn;

pub struct OwnServers {
    listeners: Listeners,
    catchers_ports: BTreeSet<u16>,
    warning: Once,
}

impl OwnServers {
    pub fn new(listeners: Listeners, catchers_ports: BTreeSet<u16>) -> Self {
        Self { listeners, catchers_ports, warning: Once::new() }
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        let mut addresses = self.listeners.addresses().unwrap_or_else(|error| {
            self.warning.call_once(|| {
                warn(format!(
                    "the kernel does not list listening sockets ({error}), so the command's servers are not opened on \
                     this machine. Run `sudo modprobe tcp_diag`"
                ));
            });
            Vec::new()
        });
        addresses.retain(|address| !self.catchers_ports.contains(&address.port()));
        addresses
    }

    pub fn at_port(&self, port: u16) -> Vec<SocketAddr> {
        self.addresses().into_iter().filter(|address| address.port() == port).collect()
    }
}
