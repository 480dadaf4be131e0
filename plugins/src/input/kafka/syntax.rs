//! How a message's value becomes records. Four formats are the plugin's own, and keep every field.

use std::sync::Arc;

use logchute_conf::{Invalid, Section};
use logchute_core::Context;
use logchute_event::pack::MapWriter;
use logchute_event::{DEFAULT_MAX_DEPTH, Record, Time, Value, json, value_len_within};

use super::settings::EventSettings;
use crate::parse::Parser;

/// A record, with the time that a parser has taken out of it, or why there is none.
pub type Parsed<'a> = Result<(Option<Time>, Record<'a>), String>;

pub enum Syntax {
    Json,
    /// With the name of its field.
    Text(String),
    Ltsv,
    MessagePack,
    Parser(Arc<Parser>),
}

/// A parser takes invalid UTF-8 only as binary data.
pub fn as_value(bytes: &[u8]) -> Value<'_> {
    str::from_utf8(bytes).map_or(Value::Bin(bytes), |_| Value::Str(bytes))
}

impl Syntax {
    pub fn configure(
        settings: &EventSettings,
        section: &Section,
        context: &Context,
    ) -> Result<Self, Invalid> {
        let parse = section.section("parse");
        let name = parse
            .as_ref()
            .map_or(&*settings.format, |it| it.get("@type").unwrap_or("json"));
        Ok(match (name, &parse) {
            ("json", _) => Self::Json,
            ("text", _) => Self::Text(settings.message_key.clone()),
            ("ltsv", _) => Self::Ltsv,
            ("msgpack", _) => Self::MessagePack,
            (_, Some(_)) => Self::Parser(Parser::configure(section, context)?),
            (_, None) => Self::Parser(Parser::configure_flat(section, context)?),
        })
    }

    /// Calls `each` once, or for a parser once for each record that it finds.
    pub fn parse(
        &self,
        value: Option<&[u8]>,
        scratch: &mut Vec<u8>,
        mut each: impl FnMut(Parsed<'_>),
    ) {
        scratch.clear();
        let packed = match (self, value) {
            (Self::Text(key), value) => {
                MapWriter::new(scratch).field(key, value.map_or(Value::Nil, as_value));
                Ok(&scratch[..])
            }
            (_, None) => Err("it has no value"),
            (Self::Json, Some(text)) => match json::to_msgpack(text, DEFAULT_MAX_DEPTH, scratch) {
                Ok(()) => Ok(&scratch[..]),
                Err(_) => Err("it is not JSON"),
            },
            (Self::Ltsv, Some(text)) => ltsv(text, scratch).map(|()| &scratch[..]),
            (Self::MessagePack, Some(bytes)) => match value_len_within(bytes, DEFAULT_MAX_DEPTH) {
                Ok(length) if length == bytes.len() => Ok(bytes),
                _ => Err("it is not one value of MessagePack"),
            },
            (Self::Parser(parser), Some(text)) => {
                return parser.parse(as_value(text), |parsed| {
                    each(parsed.map_err(|it| it.to_string()))
                });
            }
        };
        each(match packed.map(Value::read) {
            Ok(Some(Value::Map(record))) => Ok((None, record)),
            Ok(_) => Err("it is not an object".to_owned()),
            Err(reason) => Err(reason.to_owned()),
        });
    }
}

/// LTSV as Ruby's gem of that name reads it: with escapes, and nil for an empty value.
fn ltsv(text: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
    let line = text.strip_suffix(b"\n").unwrap_or(text);
    if line.contains(&b'\n') || !line.contains(&b':') {
        return Err("it is not one line of LTSV");
    }
    let (mut map, mut value) = (MapWriter::new(out), Vec::new());
    for field in line.split(|&it| it == b'\t').filter(|it| !it.is_empty()) {
        let mut parts = field.splitn(2, |&it| it == b':');
        let (label, mut rest) = (
            parts.next().unwrap_or_default(),
            parts.next().unwrap_or_default(),
        );
        value.clear();
        while !rest.is_empty() {
            let (byte, length) = match rest {
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b'r', ..] => (b'\r', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', b'\\', ..] => (b'\\', 2),
                _ => (rest[0], 1),
            };
            value.push(byte);
            rest = &rest[length..];
        }
        map.field(
            label,
            if value.is_empty() {
                Value::Nil
            } else {
                as_value(&value)
            },
        );
    }
    Ok(())
}
