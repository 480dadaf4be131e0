//! `@type forward`: events from Fluentd, Fluent Bit and the logger libraries.
//!
//! A [`Session`] is the protocol, with no socket or clock inside: bytes go in, and [`Step`]s come
//! out. The `driver` carries those out on tokio.
//!
//! ```text
//! inbox -> framer -> unpack -> batch -> Frame::submit -> acks
//! bytes    frames    entries   events   room, then sync  in order
//! ```

mod acks;
mod batch;
mod driver;
mod fault;
mod framer;
mod inbox;
mod json;
mod security;
mod session;
mod settings;
#[cfg(test)]
mod tests;
mod unpack;

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section};
use logchute_core::api::Input;
use logchute_core::{Context, Plugin};
use logchute_net::Stream;
use logchute_net::budget::Budget;
use logchute_net::listener::{Listener, Peer, Service};
use logchute_net::tls::ServerSettings;
use logchute_net::transport::{Listening, SocketOptions, Transport};

pub use batch::{Batch, Scope};
pub use fault::Fault;
pub use session::{Session, Step};
pub use settings::Rules;

/// The table's entry.
pub const PLUGIN: Plugin<dyn Input> = Plugin {
    name: "forward",
    summary: "Receives events over Fluentd's forward protocol, and acknowledges them once they are on disk.",
    parameters: &[
        settings::Settings::DECLARATION,
        Listening::DECLARATION,
        security::SecuritySettings::DECLARATION,
        security::User::DECLARATION,
        security::ClientSettings::DECLARATION,
        SocketOptions::DECLARATION,
        ServerSettings::DECLARATION,
    ],
    configure,
};

struct Forward {
    rules: Rules,
    transport: Transport,
    budget: Budget,
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Input>, Invalid> {
    let rules = Rules::configure(section);
    let port = rules.as_ref().map_or(0, |rules| rules.settings.port);
    let transport = Transport::configure(section, port, context.hostname());
    let (rules, mut transport) = (rules?, transport?);
    transport.keepalive = rules.settings.send_keepalive_packet;
    let budget = Budget::new(rules.settings.frame_memory_limit.0);
    Ok(Arc::new(Listener::new(Forward {
        rules,
        transport,
        budget,
    })))
}

impl Service for Forward {
    const NAME: &'static str = "forward";
    const ANSWERS_HEARTBEATS: bool = true;

    fn transport(&self) -> &Transport {
        &self.transport
    }

    fn serve(peer: &Peer<Self>, stream: Box<dyn Stream>) -> impl Future<Output = ()> + Send {
        driver::serve(peer, stream)
    }
}
