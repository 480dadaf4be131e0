//! The inputs whose senders get no ack: `syslog`, `tcp` and `udp`.
//!
//! Each is a decoder for `logchute_net::messages`, which has the sockets.

mod records;
pub mod syslog;
pub mod tcp;
#[cfg(test)]
mod tests;
pub mod udp;

use logchute_conf::{Invalid, Section, Size};
use logchute_net::messages::Sender;

/// The longest message on a connection, where Fluentd has no limit.
const STREAM_MESSAGE_LIMIT: Size = Size(16 << 20);

/// The fields that tell where a message came from.
struct SenderKeys {
    address: Option<String>,
    hostname: Option<String>,
}

impl SenderKeys {
    /// The sender's address as text, if a field is to have it.
    fn address_of(&self, sender: Sender<'_>) -> String {
        let address = self.address.as_ref().map(|_| sender.address.to_string());
        address.unwrap_or_default()
    }
}

fn check_tag(source: &Section, tag: &str) -> Result<(), Invalid> {
    match tag {
        "" => Err(source.error("tag", "this must not be empty")),
        _ => Ok(()),
    }
}
