//! The parameters of a forward source.

use std::borrow::Cow;
use std::num::NonZeroU16;
use std::time::Duration;

use logchute_conf::{Invalid, Parameters, Section, Size, parameters};

use super::framer::Limits;
use super::security::Security;

/// Fluentd's largest chunk by default, and room for the tag and options around it.
const DEFAULT_FRAME_LIMIT_BYTES: u64 = (256 << 20) + (64 << 10);

parameters! {
    /// What the source accepts, and what it adds to events.
    pub struct Settings {
        /// The TCP port. UDP heartbeats are answered on the same number.
        pub port: u16 = "24224",
        /// Replaces the tag of every event.
        pub tag: Option<String>,
        /// Goes before every tag, with a dot.
        pub add_tag_prefix: Option<String>,
        /// The field that gets the sender's IP address.
        pub source_address_key: Option<String>,
        /// The field that gets the sender's host name, by reverse lookup.
        pub source_hostname_key: Option<String>,
        /// May not be false beside `source_hostname_key`; has no other effect.
        pub resolve_hostname: Option<bool>,
        /// If false, an entry whose time is nil gets the present time. Other entries that are no
        /// events are always counted, logged and skipped.
        pub skip_invalid_event: bool = "true",
        /// Closes a connection after its first frame.
        pub deny_keepalive: bool = "false",
        /// Has the kernel probe idle connections, so that those of vanished hosts end and
        /// do not use up `connection_limit`.
        pub send_keepalive_packet: bool = "true",
        /// A larger frame is logged, and stored.
        pub chunk_size_warn_limit: Option<Size>,
        /// A larger frame is refused. Unset, a frame may hold 256m of entries.
        pub chunk_size_limit: Option<Size>,
        /// A frame that is larger after decompression is refused.
        pub decompression_size_limit: Size = "256m",
        /// A frame is refused if a record in it has more levels of maps and arrays.
        pub nesting_limit: NonZeroU16 = "512",
        /// The memory that frames over 128k share while they arrive. One more frame at a time may
        /// go beyond it, up to the frame limit; the others wait. Frames that wait for a full output
        /// have as much again.
        pub frame_memory_limit: Size = "32m",
        /// A connection is reset if it takes longer over its handshake, or over 256k of a frame
        /// that holds shared memory. While other frames queue for memory, the time that this one
        /// has queued counts too.
        pub frame_timeout: Duration = "60s",
        /// Has no effect: a refusal resets the connection, and every other close is clean.
        _linger_timeout as "linger_timeout": Option<i64>,
    }
}

/// What a session goes by.
#[derive(Debug)]
pub struct Rules {
    pub(super) settings: Settings,
    pub(super) security: Option<Security>,
}

impl Rules {
    /// Reads all of a `<source>` except how it listens.
    pub fn configure(section: &Section) -> Result<Self, Invalid> {
        let settings = Settings::read(section);
        let security = section
            .section("security")
            .map(|section| Security::configure(&section));
        let (settings, security) = (settings?, security.transpose()?);
        for (key, value) in [
            ("tag", &settings.tag),
            ("add_tag_prefix", &settings.add_tag_prefix),
        ] {
            if value.as_deref() == Some("") {
                return Err(section.error(key, "this must not be empty"));
            }
        }
        if settings.source_hostname_key.is_some() && settings.resolve_hostname == Some(false) {
            return Err(section.error(
                "resolve_hostname",
                "`source_hostname_key` needs this to be true",
            ));
        }
        let wants_probes = section.has("send_keepalive_packet") && settings.send_keepalive_packet;
        if settings.deny_keepalive && wants_probes {
            return Err(section.error(
                "send_keepalive_packet",
                "this cannot be combined with `deny_keepalive`",
            ));
        }
        Ok(Self { settings, security })
    }

    pub(super) fn limits(&self) -> Limits {
        let bytes = self
            .settings
            .chunk_size_limit
            .map_or(DEFAULT_FRAME_LIMIT_BYTES, |size| size.0);
        Limits {
            frame_bytes: bytes.min(u32::MAX.into()) as usize,
            nesting: self.settings.nesting_limit.get().into(),
        }
    }

    /// The tag that events get, if the one that was sent is usable.
    pub(super) fn tag<'a>(&'a self, sent: Option<&'a [u8]>) -> Option<Cow<'a, str>> {
        let tag = match &self.settings.tag {
            Some(tag) => tag.into(),
            None => String::from_utf8_lossy(sent?),
        };
        Some(match &self.settings.add_tag_prefix {
            Some(prefix) => format!("{prefix}.{tag}").into(),
            None => tag,
        })
    }
}
