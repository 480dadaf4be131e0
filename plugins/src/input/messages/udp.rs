//! `@type udp`: one message in each datagram.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, Size, parameters};
use logchute_core::api::Input;
use logchute_core::{Context, Plugin};
use logchute_net::messages::{
    Batch, DatagramSettings, DatagramTransport, Datagrams, Decoder, Sender,
};

use super::records::{EventSettings, Extract, Records};
use crate::parse::ruby;

/// The table's entry.
pub const PLUGIN: Plugin<dyn Input> = Plugin {
    name: "udp",
    summary: "Parses UDP datagrams. Their senders get no ack.",
    parameters: &[
        Settings::DECLARATION,
        EventSettings::DECLARATION,
        DatagramSettings::DECLARATION,
        Extract::DECLARATION,
        DatagramTransport::DECLARATION,
    ],
    configure: |section, context| Ok(Arc::new(configure(section, context)?)),
};

parameters! {
    /// What the source accepts.
    struct Settings {
        /// The UDP port.
        port: u16 = "5160",
        /// A longer datagram is cut to this, and counted.
        message_length_limit: Size = "4096",
        /// The old name of that, which takes precedence.
        body_size_limit: Option<Size>,
        /// Whether a line break at the end of a datagram is removed.
        remove_newline: bool = "true",
    }
}

pub(super) struct Udp {
    records: Records,
    removes_newline: bool,
}

pub(super) fn configure(source: &Section, context: &Context) -> Result<Datagrams<Udp>, Invalid> {
    let (settings, records) = (Settings::read(source), Records::configure(source, context));
    let transport = source.section_or_empty("transport");
    if !matches!(transport.argument(), "" | "udp") {
        return Err(transport.error("", "this source speaks only udp; use `@type tcp`"));
    }
    let (settings, records) = (settings?, records?);
    let limit = (settings.body_size_limit).unwrap_or(settings.message_length_limit);
    let decoder = Udp {
        // MessagePack may end in the same byte, and its parser passes over a true line break.
        removes_newline: settings.remove_newline && !records.parser.is_binary(),
        records,
    };
    Datagrams::configure(source, context, settings.port, limit, decoder)
}

impl Decoder for Udp {
    const NAME: &'static str = "udp";

    fn tag(&self) -> &str {
        &self.records.tag
    }

    fn needs_hostname(&self) -> bool {
        self.records.keys.hostname.is_some()
    }

    fn decode(&self, message: &[u8], sender: Sender<'_>, batch: &mut Batch) {
        let message = match self.removes_newline {
            true => ruby::chomp(message),
            false => message,
        };
        self.records.decode(message, sender, batch);
    }
}
