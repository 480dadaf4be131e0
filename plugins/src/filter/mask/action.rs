//! What takes the place of a masked text.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use logchute_conf::choices;
use ring::hmac;

use super::detect::Detector;

/// Half of SHA-256, with which a collision is still out of reach.
const HASH_BYTES: usize = 16;

pub(super) const MASKED: &[u8] = b"[masked]";

choices! {
    /// An action by its name.
    pub(super) enum Kind {
        Remove = "remove",
        Replace = "replace",
        KeepLast = "keep_last",
        Network = "network",
        Hash = "hash",
    }
}

pub(super) enum Action {
    Remove,
    Replace(Option<String>),
    Hash(Box<hmac::Key>),
    /// The bits that are kept of an IPv4 and of an IPv6 address.
    Network(u8, u8),
    KeepLast(usize),
}

impl Action {
    /// Of several rules for one text, that with the lowest value here counts.
    pub(super) fn leniency(&self) -> u8 {
        match self {
            Self::Remove => 0,
            Self::Replace(_) => 1,
            Self::Hash(_) => 2,
            Self::Network(..) => 3,
            Self::KeepLast(_) => 4,
        }
    }

    pub(super) fn keeps_a_part(&self) -> bool {
        matches!(self, Self::Network(..) | Self::KeepLast(_))
    }

    /// Appends what stands for `text`.
    pub(super) fn write(&self, text: &[u8], found_by: Option<Detector>, out: &mut Vec<u8>) {
        match self {
            Self::Remove => {}
            Self::Replace(Some(replacement)) => out.extend_from_slice(replacement.as_bytes()),
            Self::Replace(None) => out.extend_from_slice(found_by.map_or(MASKED, Detector::label)),
            Self::Hash(key) => {
                let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
                for byte in &hmac::sign(key, text).as_ref()[..HASH_BYTES] {
                    out.extend_from_slice(&[digit(byte >> 4), digit(byte & 15)]);
                }
            }
            &Self::Network(v4_bits, v6_bits) => network(text, v4_bits, v6_bits, out),
            &Self::KeepLast(count) => {
                let text = String::from_utf8_lossy(text);
                let count = count.min(text.chars().count() / 2);
                let kept = text.char_indices().rev().take(count).last();
                out.extend_from_slice(b"****");
                out.extend_from_slice(kept.map_or("", |(at, _)| &text[at..]).as_bytes());
            }
        }
    }
}

fn network(text: &[u8], v4_bits: u8, v6_bits: u8, out: &mut Vec<u8>) {
    let cut_v4 = |address: Ipv4Addr| {
        let kept = u32::MAX.checked_shl((32 - v4_bits).into()).unwrap_or(0);
        address & Ipv4Addr::from_bits(kept)
    };
    let text = str::from_utf8(text).unwrap_or_default();
    let with_port = |_| text.parse().map(|it: SocketAddr| it.ip());
    match text.parse().or_else(with_port) {
        Ok(IpAddr::V4(address)) => {
            for octet in cut_v4(address).octets() {
                logchute_event::text::integer(octet, out);
                out.push(b'.');
            }
            out.pop();
        }
        Ok(IpAddr::V6(address)) => {
            let kept = u128::MAX.checked_shl((128 - v6_bits).into()).unwrap_or(0);
            let cut = match address.to_ipv4_mapped() {
                Some(inner) => cut_v4(inner).to_ipv6_mapped(),
                None => address & Ipv6Addr::from_bits(kept),
            };
            let _ = write!(out, "{cut}");
        }
        Err(_) => out.extend_from_slice(MASKED),
    }
}
