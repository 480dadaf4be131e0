//! The settings of a source that takes messages over TCP or TLS.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use logchute_conf::{Invalid, Parameters, Section, Size, parameters};
use logchute_core::{Context, Warning};

use super::{Decoder, Framing, Submitter};
use crate::budget::Budget;
use crate::networks;
use crate::transport::Transport;

parameters! {
    /// Connections over TCP or TLS.
    pub struct StreamSettings {
        /// What ends a message. Write an escape in double quotes, as in `"\r\n"`. Unless set, a line feed.
        delimiter: Option<String>,
        /// Has the kernel probe idle connections, so that those of vanished hosts end and
        /// do not use up `connection_limit`.
        send_keepalive_packet: bool = "true",
        /// The memory that messages over 64k share while they arrive. One more at a time may go
        /// beyond it; the others wait. Messages that wait for a full output have as much again.
        frame_memory_limit: Size = "32m",
        /// A connection is reset if it takes longer over 256k of a message that holds shared memory.
        frame_timeout: Duration = "60s",
    }

    /// Senders that may connect. With a `<security>` section, all others are refused.
    pub struct ClientSettings in "<security> <client>" {
        /// An address, or a name that is looked up when the conf is loaded.
        host: Option<String>,
        /// In place of `host`: a network such as `10.0.0.0/8`.
        network: Option<String>,
    }
}

/// The service that gives the messages of its connections to a decoder.
pub struct Streams<D> {
    pub(super) decoder: D,
    pub(super) framing: Framing,
    pub(super) limit_bytes: usize,
    pub(super) frame_timeout: Duration,
    pub(super) budget: Budget,
    pub(super) transport: Transport,
    clients: Option<Vec<IpNet>>,
    pub(super) not_stored: Warning,
    pub(super) message_too_long: Warning,
    pub(super) unfinished_message: Warning,
    pub(super) bad_framing: Warning,
    pub(super) sender_denied: Warning,
}

impl<D: Decoder> Streams<D> {
    /// Reads a `<source>` that listens on `port`. `framing` is given its delimiter.
    pub fn configure(
        source: &Section,
        context: &Context,
        port: u16,
        framing: impl FnOnce(Vec<u8>) -> Framing,
        limit: Size,
        decoder: D,
    ) -> Result<Self, Invalid> {
        let settings = StreamSettings::read(source);
        let transport = Transport::configure(source, port, context.hostname());
        let clients = source.section("security").map(|it| clients(&it));
        let (settings, mut transport, clients) = (settings?, transport?, clients.transpose()?);
        transport.keepalive = settings.send_keepalive_packet;
        let delimiter = settings.delimiter.as_deref().unwrap_or("\n");
        if delimiter.is_empty() {
            return Err(source.error("delimiter", "this must not be empty"));
        } else if delimiter.starts_with('\\') && delimiter.len() > 1 {
            let message = "the backslash is a plain character here, as in Fluentd; \
                           write an escape in double quotes";
            source.warn("delimiter", message);
        }
        Ok(Self {
            decoder,
            framing: framing(delimiter.into()),
            limit_bytes: limit.0.min(u32::MAX.into()) as usize,
            frame_timeout: settings.frame_timeout,
            budget: Budget::new(settings.frame_memory_limit.0),
            transport,
            clients,
            not_stored: context.warning(Submitter::NOT_STORED).quoting_no_event(),
            message_too_long: context.warning("message_too_long"),
            unfinished_message: context.warning("unfinished_message"),
            bad_framing: context.warning("bad_framing"),
            sender_denied: context.warning("sender_denied").quoting_no_event(),
        })
    }

    pub(super) fn admits(&self, address: IpAddr) -> bool {
        let has = |networks: &Vec<IpNet>| networks.iter().any(|it| it.contains(&address));
        self.clients.as_ref().is_none_or(has)
    }
}

fn clients(security: &Section) -> Result<Vec<IpNet>, Invalid> {
    let networks = |client: &Section| {
        let ClientSettings { host, network } = ClientSettings::read(client)?;
        networks::of_client(client, host.as_deref(), network.as_deref())
    };
    let clients: Vec<_> = security.sections("client").iter().map(networks).collect();
    if clients.is_empty() {
        return Err(security.error("", "this needs at least one <client> section"));
    }
    Ok(clients.into_iter().collect::<Result<Vec<_>, _>>()?.concat())
}
