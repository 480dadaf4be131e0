//! Finding the events in what was posted.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::Encoding;
use hyper::StatusCode;
use logchute_conf::{Invalid, Section};
use logchute_core::api::{Frame, Router};
use logchute_core::{Context, Warning};
use logchute_event::{DEFAULT_MAX_DEPTH, Event, Record, Time, Value, json, value_len_within};

use super::Rejection;
use super::form::Fields;
use crate::parse::{FLAT_NAMES, Header, ParseError, Parser, Rows, in_http};
use logchute_net::added_fields::{AddedFields, ExtendedRun, RUN_EVENTS};

/// A record in an array lies one level down.
const MAX_DEPTH: usize = DEFAULT_MAX_DEPTH + 1;

/// The parameters that hold events.
pub const EVENT_PARAMETERS: [&str; 3] = ["msgpack", "json", "ndjson"];

/// A request, read and inflated.
pub struct Posted {
    pub tag: String,
    /// Those of the URL.
    pub fields: Fields,
    pub content_type: String,
    pub body: Bytes,
    pub added: AddedFields,
}

impl Posted {
    /// Adds what the body holds to the fields, by its type.
    fn read_body(&mut self) -> Result<(), Rejection> {
        // As in Fluentd, only the start counts, so `application/json-patch+json` is JSON too.
        let media_type = self.content_type.trim().to_ascii_lowercase();
        let is = |start| media_type.starts_with(start);
        let name = if is("application/x-www-form-urlencoded") {
            return self.fields.read_urlencoded(&self.body);
        } else if is("multipart/form-data") {
            return self.fields.read_multipart(&self.body, &self.content_type);
        } else if is("application/x-ndjson") || is("application/jsonl") {
            "ndjson"
        } else if is("application/json") || is("application/csp-report") {
            "json"
        } else if is("application/msgpack") {
            "msgpack"
        } else {
            return Ok(());
        };
        self.fields.push(name, self.body.clone())
    }

    /// How many of the fields hold events. Only one of them is read.
    fn event_parameters(&self) -> usize {
        let holds_events = |name: &Bytes| EVENT_PARAMETERS.iter().any(|known| name == known);
        let fields = self.fields.iter();
        fields
            .filter(|(name, value)| holds_events(name) && !value.is_empty())
            .count()
    }

    /// The time that the request gives to all its events.
    fn time(&self) -> Result<Option<Time>, Rejection> {
        let Some(text) = self.fields.get("time") else {
            return Ok(None);
        };
        let seconds = str::from_utf8(text)
            .ok()
            .and_then(|text| text.trim().parse().ok());
        match seconds.and_then(Time::from_float) {
            Some(time) if time != Time::default() => Ok(Some(time)),
            None if !text.is_empty() => {
                Err(Rejection::bad("the parameter `time` must be Unix seconds"))
            }
            _ => Ok(Some(Time::now())),
        }
    }
}

/// What a request held.
#[derive(Default)]
pub struct Tally {
    pub events: u64,
    pub invalid: u64,
    pub first_invalid: Option<String>,
}

/// How a source reads bodies.
pub struct Reader {
    parser: Arc<Parser>,
    /// Whether the parser gets the rows of the body, whatever its type.
    takes_text: bool,
    unread_parameter: Warning,
    unlikely_time: Warning,
}

impl Reader {
    /// Reads a source's `<parse>`, or its v0.12 `format`.
    pub fn configure(source: &Section, context: &Context) -> Result<Self, Invalid> {
        let own = source.section("parse");
        let name = match &own {
            Some(own) => own.get("@type"),
            None => source.get("format"),
        };
        let takes_text =
            name.is_some_and(|name| !["default", in_http::PLUGIN.name].contains(&name));
        let parser = match &own {
            Some(own) => {
                context.configure(context.registry().table(), own, Some(in_http::PLUGIN.name))
            }
            None if takes_text => Parser::configure(source, context),
            None => source.with_only(FLAT_NAMES, |it| (in_http::PLUGIN.configure)(it, context)),
        }?;
        Ok(Self {
            parser,
            takes_text,
            unread_parameter: context.warning("unread_parameter"),
            unlikely_time: context.warning("unlikely_time"),
        })
    }

    /// Emits the events of a request, which may come to `limit_bytes`, into a new frame.
    pub fn emit(
        &self,
        mut posted: Posted,
        router: &dyn Router,
        limit_bytes: u64,
    ) -> Result<(Box<dyn Frame>, Tally), Rejection> {
        if !self.takes_text {
            posted.read_body()?;
            if posted.event_parameters() > 1 {
                let message = "a request has events in several parameters, and only one of them is \
                               read, as in Fluentd; send one array of records";
                self.unread_parameter.raise(1, message);
            }
        }
        let time = posted.time()?;
        if time.is_some_and(Time::is_too_small_for_seconds) {
            let message = "the parameter `time` is read as Unix seconds, as in Fluentd, and so lies \
                           before 1974; send seconds, not a date";
            self.unlikely_time.raise(1, message);
        }
        let mut events = Events {
            posted: &posted,
            time,
            parser: &self.parser,
            frame: router.frame(),
            run: ExtendedRun::default(),
            room_bytes: limit_bytes,
            tally: Tally::default(),
        };
        match self.takes_text {
            true => events.take_rows()?,
            false => events.take_fields()?,
        }
        events.finish()
    }
}

/// Windows programs begin a file with a byte order mark, and some write UTF-16. What is not valid in
/// the marked encoding keeps its bytes.
fn without_bom(text: &[u8]) -> Cow<'_, [u8]> {
    let Some((encoding, mark_len)) = Encoding::for_bom(text) else {
        return text.into();
    };
    let rest = &text[mark_len..];
    match encoding.decode_without_bom_handling_and_without_replacement(rest) {
        Some(Cow::Owned(decoded)) => decoded.into_bytes().into(),
        _ if encoding == encoding_rs::UTF_8 => rest.into(),
        _ => text.into(),
    }
}

/// Whether more follows a first line that is a whole JSON value.
fn is_json_lines(text: &[u8]) -> bool {
    let mut lines = Rows::lines(text);
    let first = lines.next().filter(|_| lines.next().is_some());
    first.is_some_and(|line| json::to_msgpack(line, MAX_DEPTH, &mut Vec::new()).is_ok())
}

/// The events of one request on their way into its frame.
struct Events<'a> {
    posted: &'a Posted,
    time: Option<Time>,
    parser: &'a Parser,
    frame: Box<dyn Frame>,
    run: ExtendedRun,
    room_bytes: u64,
    tally: Tally,
}

impl Events<'_> {
    fn take_rows(&mut self) -> Result<(), Rejection> {
        let text = without_bom(&self.posted.body);
        let (rows, header) = self.parser.rows(&text);
        if header == Header::InOtherOrder {
            return Err(Rejection::bad(
                "the first row names the columns in another order than `keys`; reorder either",
            ));
        }
        let has_header = header == Header::AsKeys;
        for (number, row) in (1 + usize::from(has_header)..).zip(rows) {
            let parsed = self.parse(Value::Bin(row));
            parsed.map_err(|Rejection(status, reason)| match status {
                StatusCode::BAD_REQUEST => Rejection(status, format!("row {number}: {reason}")),
                _ => Rejection(status, reason),
            })?;
        }
        match (has_header, self.tally.events + self.tally.invalid) {
            (true, _) => self.skip("the first row repeats `keys`"),
            (false, 0) => self.skip("the body has only blank lines"),
            (false, _) => Ok(()),
        }
    }

    fn take_fields(&mut self) -> Result<(), Rejection> {
        let fields = &self.posted.fields;
        if let Some(packed) = fields.get("msgpack") {
            self.take_msgpack(packed)
        } else if let Some(text) = fields.get("json") {
            self.take_document(&without_bom(text))
        } else if let Some(text) = fields.get("ndjson") {
            self.take_json_lines(&without_bom(text))
        } else {
            Err(Rejection::bad(
                "a 'json', 'ndjson' or 'msgpack' parameter, or the Content-Type of one, is required",
            ))
        }
    }

    /// Many clients post JSON lines as `application/json`.
    fn take_document(&mut self, text: &[u8]) -> Result<(), Rejection> {
        let mut packed = Vec::new();
        match json::to_msgpack(text, MAX_DEPTH, &mut packed) {
            Ok(()) => self.take_msgpack(&packed),
            Err(_) if is_json_lines(text) => self.take_json_lines(text),
            Err(error) => self.skip(error),
        }
    }

    fn take_json_lines(&mut self, text: &[u8]) -> Result<(), Rejection> {
        let mut packed = Vec::new();
        for line in Rows::lines(text).filter(|line| !line.trim_ascii().is_empty()) {
            packed.clear();
            match json::to_msgpack(line, MAX_DEPTH, &mut packed) {
                Ok(()) => self.take_msgpack(&packed)?,
                Err(error) => self.skip(error)?,
            }
        }
        Ok(())
    }

    /// Takes records and arrays of records.
    fn take_msgpack(&mut self, mut packed: &[u8]) -> Result<(), Rejection> {
        while !packed.is_empty() {
            let (value, rest) =
                packed.split_at(value_len_within(packed, MAX_DEPTH).map_err(Rejection::bad)?);
            match Value::read(value).unwrap_or(Value::Nil) {
                Value::Array(records) => records
                    .items()
                    .try_for_each(|record| self.take_value(record))?,
                record => self.take_value(record)?,
            }
            packed = rest;
        }
        Ok(())
    }

    fn take_value(&mut self, value: Value<'_>) -> Result<(), Rejection> {
        match (value, self.time) {
            // As in Fluentd, the record then keeps a time of its own as a field.
            (Value::Map(record), Some(time)) => self.push(time, record),
            (Value::Map(_), None) => self.parse(value),
            _ => self.skip("a record is not a map"),
        }
    }

    fn parse(&mut self, value: Value<'_>) -> Result<(), Rejection> {
        let (parser, mut outcome) = (self.parser, Ok(()));
        parser.parse(value, |parsed| {
            if outcome.is_ok() {
                outcome = match parsed {
                    Ok((time, record)) => {
                        self.push(self.time.or(time).unwrap_or_else(Time::now), record)
                    }
                    Err(error @ ParseError::NoMatch) => self.skip(error),
                    Err(error) => Err(Rejection::bad(error)),
                };
            }
        });
        outcome
    }

    fn push(&mut self, time: Time, record: Record<'_>) -> Result<(), Rejection> {
        let bytes = self.run.push(Event { time, record }, &self.posted.added);
        let room = self.room_bytes.checked_sub(bytes as u64);
        self.room_bytes = room.ok_or_else(|| Rejection::too_large("decompression_size_limit"))?;
        self.tally.events += 1;
        if self.tally.events.is_multiple_of(RUN_EVENTS as u64) {
            self.run.emit(&mut *self.frame, &self.posted.tag)?;
        }
        Ok(())
    }

    fn skip(&mut self, reason: impl ToString) -> Result<(), Rejection> {
        self.tally.invalid += 1;
        self.tally
            .first_invalid
            .get_or_insert_with(|| reason.to_string());
        Ok(())
    }

    fn finish(mut self) -> Result<(Box<dyn Frame>, Tally), Rejection> {
        if let (0, Some(reason)) = (self.tally.events, &self.tally.first_invalid) {
            return Err(Rejection::bad(reason));
        }
        self.run.emit(&mut *self.frame, &self.posted.tag)?;
        Ok((self.frame, self.tally))
    }
}
