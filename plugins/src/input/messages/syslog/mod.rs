//! `@type syslog`: syslog messages over UDP, TCP or TLS.

mod events;

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, Size, choices, parameters};
use logchute_core::api::Input;
use logchute_core::{Context, Plugin};
use logchute_net::listener::Listener;
use logchute_net::messages::{
    ClientSettings, DatagramSettings, DatagramTransport, Datagrams, Framing, StreamSettings,
    Streams,
};
use logchute_net::tls::ServerSettings;
use logchute_net::transport::Listening;

use self::events::{EventSettings, Syslog};
use super::STREAM_MESSAGE_LIMIT;

/// The table's entry.
pub const PLUGIN: Plugin<dyn Input> = Plugin {
    name: "syslog",
    summary: "Receives syslog by UDP, or with `<transport tcp>` or `<transport tls>`. Its senders \
              get no ack. Its `<parse>` is `syslog` unless set.",
    parameters: &[
        Settings::DECLARATION,
        EventSettings::DECLARATION,
        DatagramSettings::DECLARATION,
        StreamSettings::DECLARATION,
        Listening::DECLARATION,
        ClientSettings::DECLARATION,
        DatagramTransport::DECLARATION,
        ServerSettings::DECLARATION,
    ],
    configure: |section, context| {
        Ok(match configure(section, context)? {
            Source::Datagrams(input) => Arc::new(input),
            Source::Streams(service) => Arc::new(Listener::new(*service)),
        })
    },
};

choices! {
    /// A v0.12 transport.
    enum Protocol {
        Udp = "udp",
        Tcp = "tcp",
    }

    /// How messages follow one another on a connection.
    enum FrameType {
        Traditional = "traditional",
        OctetCount = "octet_count",
    }
}

parameters! {
    /// How messages arrive.
    struct Settings {
        /// The UDP or TCP port.
        port: u16 = "5140",
        /// The old way to choose the transport.
        protocol_type: Option<Protocol>,
        /// On a connection: whether `delimiter` ends each message, or its length goes before it.
        frame_type: FrameType = "traditional",
        /// A longer datagram is cut to this, and counted. On a connection the limit is at least
        /// 16m, and a longer message is dropped and counted.
        message_length_limit: Size = "2048",
    }
}

pub(super) enum Source {
    Datagrams(Datagrams<Syslog>),
    Streams(Box<Streams<Syslog>>),
}

pub(super) fn configure(source: &Section, context: &Context) -> Result<Source, Invalid> {
    let settings = Settings::read(source);
    let transport = source.section("transport");
    let named = match transport.as_ref().map(|it| (it, it.argument())) {
        None | Some((_, "")) => None,
        Some((_, "udp")) => Some(Protocol::Udp),
        Some((_, "tcp" | "tls")) => Some(Protocol::Tcp),
        Some((section, other)) => {
            let message = format!("`{other}` is no transport: write udp, tcp or tls");
            return Err(section.error("", message));
        }
    };
    let old = settings.as_ref().ok().and_then(|it| it.protocol_type);
    // Fluentd would listen in the clear where the conf asks for TLS.
    if old.is_some() && named.is_some() && old != named {
        let message = "this contradicts <transport>; keep only one of them";
        return Err(source.error("protocol_type", message));
    }
    let is_udp = old.or(named) != Some(Protocol::Tcp);
    let decoder = Syslog::configure(source, context, is_udp);
    let (settings, decoder) = (settings?, decoder?);
    let (port, limit) = (settings.port, settings.message_length_limit);
    if is_udp {
        let message = "this needs <transport tcp> or <transport tls>";
        if let Some(security) = source.section("security") {
            return Err(security.error("", message));
        } else if source.value("send_keepalive_packet")? == Some(true) {
            return Err(source.error("send_keepalive_packet", message));
        }
        let input = Datagrams::configure(source, context, port, limit, decoder)?;
        return Ok(Source::Datagrams(input));
    }
    let framing = |delimiter| match settings.frame_type {
        FrameType::Traditional => Framing::Delimited(delimiter),
        FrameType::OctetCount => Framing::OctetCount,
    };
    let limit = limit.max(STREAM_MESSAGE_LIMIT);
    let service = Streams::configure(source, context, port, framing, limit, decoder)?;
    Ok(Source::Streams(Box::new(service)))
}
