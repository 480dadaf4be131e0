//! The addresses that a `<client>` section describes.

use std::net::{IpAddr, ToSocketAddrs};

use ipnet::IpNet;
use logchute_conf::{Invalid, Section};

/// The networks of a `<client>` that has this `host` or this `network`.
pub fn of_client(
    section: &Section,
    host: Option<&str>,
    network: Option<&str>,
) -> Result<Vec<IpNet>, Invalid> {
    match (host, network) {
        (Some(host), None) => {
            let addresses = (host, 0).to_socket_addrs().map_err(|error| {
                section.error("host", format!("cannot resolve `{host}`: {error}"))
            })?;
            Ok(addresses.map(|address| address.ip().into()).collect())
        }
        (None, Some(text)) => {
            let wrong = || section.error("network", "this is no network; write it like 10.0.0.0/8");
            Ok(vec![parse(text).ok_or_else(wrong)?])
        }
        _ => Err(section.error("", "a <client> needs either `host` or `network`")),
    }
}

/// An address alone, or with a prefix length or a mask.
fn parse(text: &str) -> Option<IpNet> {
    let Some((address, mask)) = text.split_once('/') else {
        return text.parse::<IpAddr>().ok().map(IpNet::from);
    };
    match mask.parse() {
        Ok(mask) => IpNet::with_netmask(address.parse().ok()?, mask).ok(),
        Err(_) => text.parse().ok(),
    }
}
