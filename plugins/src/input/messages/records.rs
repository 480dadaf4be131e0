//! What `tcp` and `udp` make of a message: the records that their parser finds.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::{Context, Warning};
use logchute_event::{Event, Time, Value, text};
use logchute_net::messages::{Batch, Changes, Quoted, Sender};

use super::{SenderKeys, check_tag};
use crate::parse::Parser;

parameters! {
    /// The events. Their format is in `<parse>`, or in the v0.12 `format` and the parameters beside it.
    pub(super) struct EventSettings {
        /// Their tag.
        tag: String,
        /// The field that gets the sender's IP address.
        source_address_key: Option<String>,
        /// The field that gets the sender's host name, by reverse lookup.
        source_hostname_key or "source_host_key": Option<String>,
    }

    /// Takes an event's tag from its record.
    pub(super) struct Extract in "<extract>" {
        /// The field. A record without it gets `tag`.
        tag_key: Option<String>,
        /// Whether the field stays in the record.
        keep_tag_key: bool = "false",
        /// Has no effect, as in Fluentd: the time is the parser's.
        time_key: Option<String>,
    }
}

pub(super) struct Records {
    pub(super) tag: String,
    pub(super) keys: SenderKeys,
    pub(super) parser: Arc<Parser>,
    extract: Extract,
    unparsed_message: Warning,
}

impl Records {
    pub(super) fn configure(source: &Section, context: &Context) -> Result<Self, Invalid> {
        let (settings, parser) = (
            EventSettings::read(source),
            Parser::configure(source, context),
        );
        let section = source.section_or_empty("extract");
        let (extract, settings) = (Extract::read(&section)?, settings?);
        if extract.time_key.is_some() {
            let message = "this has no effect, as in Fluentd; move it and its format to <parse>";
            section.warn("time_key", message);
        }
        check_tag(source, &settings.tag)?;
        Ok(Self {
            tag: settings.tag,
            keys: SenderKeys {
                address: settings.source_address_key,
                hostname: settings.source_hostname_key,
            },
            parser: parser?,
            extract,
            unparsed_message: context.warning("unparsed_message"),
        })
    }

    pub(super) fn decode(&self, message: &[u8], sender: Sender<'_>, batch: &mut Batch) {
        // A file that is piped into a socket may begin with a byte order mark.
        let message = (message.strip_prefix("\u{feff}".as_bytes())).unwrap_or(message);
        let (keys, address) = (&self.keys, self.keys.address_of(sender));
        let tag_key = self.extract.tag_key.as_deref();
        let changes = Changes {
            removed: tag_key.filter(|_| !self.extract.keep_tag_key),
            added: &[
                (keys.address.as_deref(), Value::Str(address.as_bytes())),
                (
                    keys.hostname.as_deref(),
                    Value::Str(sender.hostname.as_bytes()),
                ),
            ],
        };
        let mut scratch = Vec::new();
        self.parser
            .parse(Value::Bin(message), |parsed| match parsed {
                Ok((time, record)) => {
                    scratch.clear();
                    let tag = match tag_key.and_then(|key| record.get(key)) {
                        Some(value) => String::from_utf8_lossy(text::as_text(value, &mut scratch)),
                        None => (&self.tag).into(),
                    };
                    let time = time.unwrap_or_else(Time::now);
                    batch.push(&tag, Event { time, record }, changes);
                }
                Err(error) => {
                    batch.invalid += 1;
                    let text = format_args!(
                        "a message from {} is dropped, since {error}; see that <parse> fits it: {}",
                        sender.address,
                        Quoted(message)
                    );
                    self.unparsed_message.raise(1, text);
                }
            });
    }
}
