//! Makes an event of a syslog message, with its facility and severity in the tag.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::{Context, Warning};
use logchute_event::pack::MapWriter;
use logchute_event::{Event, Record, Time, Value};
use logchute_net::messages::{Batch, Changes, Decoder, Quoted, Sender};

use crate::input::messages::{SenderKeys, check_tag};
use crate::parse::{FLAT_NAMES, ParseError, Parser, ruby, syslog};

#[rustfmt::skip]
const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news",
    "uucp", "cron", "authpriv", "ftp", "ntp", "audit", "alert", "at",
    "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
];

const SEVERITIES: [&str; 8] = [
    "emerg", "alert", "crit", "err", "warn", "notice", "info", "debug",
];

parameters! {
    /// The events.
    pub(super) struct EventSettings {
        /// The start of their tag, `TAG.FACILITY.SEVERITY`.
        tag: String,
        /// The field that gets the severity, such as `err`.
        severity_key or "priority_key": Option<String>,
        /// The field that gets the facility, such as `local0`.
        facility_key: Option<String>,
        /// The field that gets the sender's IP address.
        source_address_key: Option<String>,
        /// The field that gets the sender's host name, by reverse lookup.
        source_hostname_key: Option<String>,
        /// May not be false beside `source_hostname_key`; has no other effect.
        resolve_hostname: Option<bool>,
        /// The old way to add the sender's address, as `source_host_key`.
        include_source_host: bool = "false",
        /// The field for `include_source_host`.
        source_host_key: String = "source_host",
        /// Keeps a message that cannot be parsed, as `unmatched_line` with the tag `TAG.unmatched`.
        emit_unmatched_lines: bool = "false",
    }
}

pub(in crate::input::messages) struct Syslog {
    settings: EventSettings,
    keys: SenderKeys,
    parser: Arc<Parser>,
    /// If not, the parser gets what follows the priority.
    parser_reads_priority: bool,
    removes_newline: bool,
    unparsed_message: Warning,
    unread_text: Warning,
}

impl Syslog {
    pub(super) fn configure(
        source: &Section,
        context: &Context,
        removes_newline: bool,
    ) -> Result<Self, Invalid> {
        let (settings, parser) = (EventSettings::read(source), parser(source, context));
        let (settings, (parser, parser_reads_priority)) = (settings?, parser?);
        check_tag(source, &settings.tag)?;
        if settings.include_source_host && settings.source_address_key.is_some() {
            let message = "`source_address_key` does the same; keep only that";
            return Err(source.error("include_source_host", message));
        }
        if settings.source_hostname_key.is_some() && settings.resolve_hostname == Some(false) {
            let message = "`source_hostname_key` needs this to be true";
            return Err(source.error("resolve_hostname", message));
        }
        let old_key = (settings.include_source_host).then(|| settings.source_host_key.clone());
        Ok(Self {
            keys: SenderKeys {
                address: settings.source_address_key.clone().or(old_key),
                hostname: settings.source_hostname_key.clone(),
            },
            settings,
            parser,
            parser_reads_priority,
            removes_newline,
            unparsed_message: context.warning("unparsed_message"),
            unread_text: context.warning("unread_text"),
        })
    }

    /// The priority and the text for a parser that does not read the first itself.
    fn split<'a>(&self, message: &'a [u8]) -> Option<(u64, &'a [u8])> {
        let rest = message.trim_ascii_start().strip_prefix(b"<")?;
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let priority = str::from_utf8(&rest[..digits]).ok()?.parse().ok()?;
        let text = rest[digits..].strip_prefix(b">")?;
        let (line, unread) = text.split_at(memchr::memchr(b'\n', text).unwrap_or(text.len()));
        if !unread.trim_ascii().is_empty() {
            let text = format_args!(
                "only the first line of a message is parsed, as in Fluentd; to keep the others, \
                 use the `syslog` parser with the priority and `parser_engine string`: {}",
                Quoted(unread)
            );
            self.unread_text.raise(1, text);
        }
        Some((priority, line))
    }

    fn push(&self, priority: Option<u64>, event: Event<'_>, sender: Sender<'_>, batch: &mut Batch) {
        let settings = &self.settings;
        let number = priority.unwrap_or_else(|| match event.record.get("pri") {
            Some(Value::Uint(number)) => number,
            _ => u64::MAX,
        });
        let facility = usize::try_from(number / 8).ok();
        let facility = facility.and_then(|facility| FACILITIES.get(facility).copied());
        let severity = SEVERITIES[(number % 8) as usize];
        let tag = [&settings.tag, facility.unwrap_or_default(), severity].join(".");
        let address = self.keys.address_of(sender);
        let [address, hostname] = self.sender_fields(&address, sender);
        let changes = Changes {
            removed: priority.is_none().then_some("pri"),
            added: &[
                (settings.severity_key.as_deref(), text(severity)),
                (
                    settings.facility_key.as_deref(),
                    facility.map_or(Value::Nil, text),
                ),
                address,
                hostname,
            ],
        };
        batch.push(&tag, event, changes);
    }

    fn sender_fields<'a>(
        &'a self,
        address: &'a str,
        sender: Sender<'a>,
    ) -> [(Option<&'a str>, Value<'a>); 2] {
        [
            (self.keys.address.as_deref(), text(address)),
            (self.keys.hostname.as_deref(), text(sender.hostname)),
        ]
    }

    fn reject(&self, message: &[u8], error: &ParseError, sender: Sender<'_>, batch: &mut Batch) {
        let fate = match self.settings.emit_unmatched_lines {
            true => "kept as unmatched",
            false => "dropped",
        };
        let fix = match message {
            [b'1'..=b'9', ..] => "if it begins with its length, set `frame_type octet_count`",
            _ => "try `message_format auto`, and keep the rest with `emit_unmatched_lines`",
        };
        let (address, quoted) = (sender.address, Quoted(message));
        let text =
            format_args!("a message from {address} is {fate}, since {error}; {fix}: {quoted}");
        self.unparsed_message.raise(1, text);
        if !self.settings.emit_unmatched_lines {
            batch.invalid += 1;
            return;
        }
        let mut record = Vec::new();
        MapWriter::new(&mut record).field("unmatched_line", Value::Str(message));
        let (time, record) = (Time::now(), Record::new(&record));
        let address = self.keys.address_of(sender);
        let changes = Changes {
            removed: None,
            added: &self.sender_fields(&address, sender),
        };
        let tag = format!("{}.unmatched", self.settings.tag);
        batch.push(&tag, Event { time, record }, changes);
    }
}

fn text(text: &str) -> Value<'_> {
    Value::Str(text.as_bytes())
}

/// The source's parser, and whether it reads the priority.
fn parser(source: &Section, context: &Context) -> Result<(Arc<Parser>, bool), Invalid> {
    let own = source.section("parse");
    let name = match &own {
        Some(own) => own.get("@type"),
        None => source.get("format"),
    };
    if name.is_some_and(|name| name != syslog::PLUGIN.name) {
        // Fluentd takes this beside any parser, and only its own heeds it.
        let _ = own.as_ref().unwrap_or(source).get("with_priority");
        return Ok((Parser::configure(source, context)?, false));
    }
    let configure = |section: &Section| syslog::configure(section, context, true);
    match &own {
        Some(own) => configure(own).inspect_err(|_| own.ignore()),
        None => source.with_only(FLAT_NAMES, configure),
    }
}

impl Decoder for Syslog {
    const NAME: &'static str = "syslog";

    fn tag(&self) -> &str {
        &self.settings.tag
    }

    fn needs_hostname(&self) -> bool {
        self.keys.hostname.is_some()
    }

    fn decode(&self, message: &[u8], sender: Sender<'_>, batch: &mut Batch) {
        let message = match self.removes_newline {
            true => ruby::chomp(message),
            false => message,
        };
        let (priority, text) = match self.parser_reads_priority {
            true => (None, message),
            false => match self.split(message) {
                Some((priority, text)) => (Some(priority), text),
                None => return self.reject(message, &ParseError::NoMatch, sender, batch),
            },
        };
        let mut failure = None;
        self.parser.parse(Value::Bin(text), |parsed| match parsed {
            Ok((time, record)) => {
                let time = time.unwrap_or_else(Time::now);
                self.push(priority, Event { time, record }, sender, batch);
            }
            Err(error) => failure = Some(error),
        });
        if let Some(error) = failure {
            self.reject(message, &error, sender, batch);
        }
    }
}
