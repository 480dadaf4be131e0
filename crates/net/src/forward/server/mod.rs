//! The receiving side of the forward protocol.
//!
//! A [`Session`] is the protocol, with no socket or clock inside: bytes go in, and [`Step`]s come
//! out. The `driver` carries those out on tokio, and `acks` is where a frame is acknowledged.
//!
//! ```text
//! inbox -> framer -> unpack -> submission -> Frame::submit -> acks
//! bytes    frames    entries   events        room, then sync  in order
//! ```

mod acks;
mod driver;
mod fault;
mod framer;
mod hang_up;
mod json;
mod link;
mod options;
mod security;
mod session;
mod settings;
mod submission;
#[cfg(test)]
mod tests;
mod unpack;

use logchute_conf::{Declaration, Invalid, Parameters, Section};
use logchute_core::Context;

use crate::budget::Budget;
use crate::listener::{Accepted, Peer, Service};
use crate::tls::ServerSettings;
use crate::transport::{Listening, SocketOptions, Transport};

pub use fault::Fault;
pub use session::{Session, Step};
pub use settings::Rules;
pub use submission::{Scope, Submission};

/// The forward protocol with the settings of one `<source>`.
pub struct Server {
    rules: Rules,
    transport: Transport,
    budget: Budget,
}

impl Server {
    /// What [`Server::configure`] reads.
    pub const PARAMETERS: &[Declaration] = &[
        settings::Settings::DECLARATION,
        Listening::DECLARATION,
        security::SecuritySettings::DECLARATION,
        security::User::DECLARATION,
        security::ClientSettings::DECLARATION,
        SocketOptions::DECLARATION,
        ServerSettings::DECLARATION,
    ];

    /// Reads a `<source>`.
    pub fn configure(section: &Section, context: &Context) -> Result<Self, Invalid> {
        let rules = Rules::configure(section);
        let port = rules.as_ref().map_or(0, |rules| rules.settings.port);
        let transport = Transport::configure(section, port, context.hostname());
        let (rules, mut transport) = (rules?, transport?);
        transport.keepalive = rules.settings.send_keepalive_packet;
        Ok(Self {
            budget: Budget::new(rules.settings.frame_memory_limit.0),
            rules,
            transport,
        })
    }
}

impl Service for Server {
    const NAME: &'static str = "forward";
    const ANSWERS_HEARTBEATS: bool = true;

    fn transport(&self) -> &Transport {
        &self.transport
    }

    fn serve(peer: &Peer<Self>, accepted: Accepted) -> impl Future<Output = ()> + Send {
        driver::serve(peer, accepted)
    }
}
