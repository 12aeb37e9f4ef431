//! The ports of its node that a pod takes.

use std::{collections::BTreeSet, fmt};

use super::pod::{PodSpec, Port};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPort {
    number: u32,
    protocol: String,
    /// `None` stands for all of the node's addresses.
    address: Option<String>,
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.protocol)
    }
}

impl PodSpec {
    pub fn host_ports(&self) -> BTreeSet<HostPort> {
        let host_port = |port: &Port| {
            let number = if self.host_network { port.container_port } else { port.host_port };
            let address = Some(port.host_ip.clone()).filter(|ip| !matches!(ip.as_str(), "" | "0.0.0.0"));
            let protocol = port.protocol.clone().unwrap_or("TCP".to_owned());
            (number > 0).then_some(HostPort { number, protocol, address })
        };
        self.all_containers().flat_map(|container| &container.ports).filter_map(host_port).collect()
    }
}
