//! `@type tcp`: messages with a delimiter between them, over TCP or TLS.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, Size, parameters};
use logchute_core::api::Input;
use logchute_core::{Context, Plugin};
use logchute_net::listener::Listener;
use logchute_net::messages::{
    Batch, ClientSettings, Decoder, Framing, Sender, StreamSettings, Streams,
};
use logchute_net::tls::ServerSettings;
use logchute_net::transport::{Listening, SocketOptions};

use super::records::{EventSettings, Extract, Records};

/// The table's entry.
pub const PLUGIN: Plugin<dyn Input> = Plugin {
    name: "tcp",
    summary: "Parses the messages of TCP or TLS connections. Their senders get no ack.",
    parameters: &[
        Settings::DECLARATION,
        EventSettings::DECLARATION,
        Listening::DECLARATION,
        StreamSettings::DECLARATION,
        Extract::DECLARATION,
        ClientSettings::DECLARATION,
        SocketOptions::DECLARATION,
        ServerSettings::DECLARATION,
    ],
    configure: |section, context| Ok(Arc::new(Listener::new(configure(section, context)?))),
};

parameters! {
    /// What the source accepts.
    struct Settings {
        /// The TCP port.
        port: u16 = "5170",
        /// A longer message is dropped and counted.
        message_length_limit: Size = "16m",
    }
}

pub(super) struct Tcp(Records);

pub(super) fn configure(source: &Section, context: &Context) -> Result<Streams<Tcp>, Invalid> {
    let (settings, records) = (Settings::read(source), Records::configure(source, context));
    let (settings, records) = (settings?, records?);
    let framing = match records.parser.is_binary() {
        true => Framing::MessagePack,
        false => Framing::Delimited,
    };
    let (port, limit) = (settings.port, settings.message_length_limit);
    Streams::configure(source, context, port, framing, limit, Tcp(records))
}

impl Decoder for Tcp {
    const NAME: &'static str = "tcp";

    fn tag(&self) -> &str {
        &self.0.tag
    }

    fn needs_hostname(&self) -> bool {
        self.0.keys.hostname.is_some()
    }

    fn decode(&self, message: &[u8], sender: Sender<'_>, batch: &mut Batch) {
        self.0.decode(message, sender, batch);
    }
}
