//! Turning the pieces of a file into events.

use logchute_event::{Array, DEFAULT_MAX_DEPTH, Event, Record, Time, Value, json, pack};
use logchute_net::forward::push_entry;
use logchute_plugins::Parser;

use super::files::{Batch, Files, Format};
use super::pieces::Framing;
use super::{parser, time};

const NOT_UTF_8: &str = "it is not UTF-8, and its bytes are sent as they are; iconv converts them";
const NOT_JSON: &str = "it begins like JSON but is none, and is sent as a plain line";
const OUT_FILE: &str = "it is a time, a tag and a record, as `out_file` writes them; the time and \
                        the record are sent, under the tag of the command";

const UNPARSED: &str =
    "it does not parse, and is sent as a plain line with the time of the line before";
const HEADER: &str = "it names the columns, and is not sent";
const NO_TIME: &str = "the parser finds no time in it, so it gets that of the line before, or else \
                       the present one; see --time-key";

/// Makes the events of one file.
pub struct Events<'a> {
    pub options: &'a Files,
    pub parser: Option<&'a Parser>,
    /// The events that have not been sent.
    pub batch: Batch,
    /// What there is to say about the present piece.
    pub warnings: Vec<Warning>,
    /// The last time that the parser has found. A line without one belongs in the same slice.
    pub last_time: Option<Time>,
}

/// What happened to a piece, and why if there is more to say.
pub type Warning = (&'static str, Option<String>);

impl Events<'_> {
    /// Adds all the events of a piece to the batch, or none. `packed` is scratch space.
    pub fn add(
        &mut self,
        framing: Framing,
        piece: &[u8],
        is_first: bool,
        packed: &mut Vec<u8>,
    ) -> Result<(), String> {
        packed.clear();
        let before = (self.batch.entries.len(), self.batch.events);
        let added = match (framing, self.parser) {
            (_, Some(parser)) => {
                self.parsed_line(parser, piece, is_first, packed);
                Ok(())
            }
            (Framing::Lines(_), _) => self.line(piece, packed),
            (Framing::JsonDocument, _) => self.json_object(piece, packed),
            (Framing::MessagePack, _) => self.message_pack(piece),
        };
        added.inspect_err(|_| self.batch.truncate(before))
    }

    fn line(&mut self, line: &[u8], packed: &mut Vec<u8>) -> Result<(), String> {
        let (format, text) = (self.options.format, line.trim_ascii());
        if line.is_empty() || (text.is_empty() && format != Format::Plain) {
            return Ok(());
        }
        self.check_encoding(line);
        let mut pack_json = |text| json::to_msgpack(text, DEFAULT_MAX_DEPTH, packed);
        if format != Format::Plain && begins_like_records(text) {
            match pack_json(text) {
                Ok(()) if let Some(records) = records(packed) => {
                    return records.iter().try_for_each(|&it| self.push(it, None));
                }
                Err(error) if format == Format::Json => return Err(error.to_string()),
                _ if format == Format::Auto => self.warn(NOT_JSON),
                _ => {}
            }
        } else if format == Format::Auto
            && let Some((time, record)) = out_file_line(line)
            && pack_json(record).is_ok()
        {
            self.warn(OUT_FILE);
            return self.push(Record::new(packed), Some(time));
        } else if format == Format::Auto && has_controls_before_records(text) {
            self.warn(NOT_JSON);
        }
        if format == Format::Json {
            return Err("it is not a JSON object".into());
        }
        self.push(self.plain_record(line, packed), None)
    }

    fn parsed_line(&mut self, parser: &Parser, line: &[u8], is_first: bool, packed: &mut Vec<u8>) {
        if line.trim_ascii().is_empty() {
            return;
        }
        if is_first && parser::is_header(parser, line) {
            return self.warn(HEADER);
        }
        self.check_encoding(line);
        let (before, mut failure) = ((self.batch.entries.len(), self.batch.events), None);
        parser.parse(parser::text(line), |parsed| match parsed {
            Ok((time, record)) => {
                if time.is_none() {
                    self.warn(NO_TIME);
                }
                self.last_time = time.or(self.last_time);
                self.batch
                    .push(self.last_time.unwrap_or_else(Time::now), record);
            }
            Err(error) => failure = Some(error.to_string()),
        });
        if failure.is_some() {
            self.batch.truncate(before);
            self.warnings.push((UNPARSED, failure));
            let record = self.plain_record(line, packed);
            self.batch
                .push(self.last_time.unwrap_or_else(Time::now), record);
        }
    }

    fn json_object(&mut self, text: &[u8], packed: &mut Vec<u8>) -> Result<(), String> {
        self.check_encoding(text);
        json::to_msgpack(text, DEFAULT_MAX_DEPTH, packed)
            .map_err(|error| format!("{error} of the object that begins here"))?;
        self.push(Record::new(packed), None)
    }

    fn message_pack(&mut self, packed: &[u8]) -> Result<(), String> {
        match Value::read(packed) {
            Some(Value::Map(record)) => self.push(record, None),
            Some(Value::Array(pair)) if let Some((time, record)) = entry(pair) => {
                self.push(record, Some(time))
            }
            _ => Err("it is neither a map nor a pair of a time and a map".into()),
        }
    }

    fn plain_record<'a>(&self, line: &[u8], packed: &'a mut Vec<u8>) -> Record<'a> {
        packed.clear();
        pack::map(packed, 1);
        pack::str(packed, &self.options.message_key);
        pack::str(packed, line);
        Record::new(packed)
    }

    fn push(&mut self, record: Record<'_>, own_time: Option<Time>) -> Result<(), String> {
        let time = match &self.options.time_key {
            None => own_time.unwrap_or_else(Time::now),
            Some(key) => {
                let value = record.get(key).ok_or_else(|| {
                    format!("it is no JSON object with the field `{key}`, which --time-key names")
                })?;
                let (time, warning) = time::read(value).ok_or_else(|| {
                    format!("`{key}` holds neither a Unix time nor an RFC 3339 time with its zone")
                })?;
                warning.into_iter().for_each(|warning| self.warn(warning));
                time
            }
        };
        self.batch.push(time, record);
        Ok(())
    }

    fn check_encoding(&mut self, text: &[u8]) {
        if str::from_utf8(text).is_err() {
            self.warn(NOT_UTF_8);
        }
    }

    fn warn(&mut self, warning: &'static str) {
        self.warnings.push((warning, None));
    }
}

impl Batch {
    fn push(&mut self, time: Time, record: Record<'_>) {
        push_entry(&mut self.entries, Event { time, record });
        self.events += 1;
    }

    fn truncate(&mut self, (bytes, events): (usize, usize)) {
        self.entries.truncate(bytes);
        self.events = events;
    }
}

fn begins_like_records(text: &[u8]) -> bool {
    let inside = text.strip_prefix(b"[").unwrap_or(text);
    inside.trim_ascii_start().starts_with(b"{")
}

/// A crash leaves NULs before the next line of a log.
fn has_controls_before_records(text: &[u8]) -> bool {
    let controls = text.iter().take_while(|it| it.is_ascii_control()).count();
    controls > 0 && begins_like_records(&text[controls..])
}

/// A map, or the maps of an array that holds nothing else.
fn records(packed: &[u8]) -> Option<Vec<Record<'_>>> {
    let record = |value| match value {
        Value::Map(record) => Some(record),
        _ => None,
    };
    match Value::read(packed)? {
        Value::Array(array) => array.items().map(record).collect(),
        value => Some(vec![record(value)?]),
    }
}

fn entry(pair: Array<'_>) -> Option<(Time, Record<'_>)> {
    match (pair.get(0)?, pair.get(1)?, pair.get(2)) {
        (time, Value::Map(record), None) => Some((Time::from_value(time)?, record)),
        _ => None,
    }
}

/// The time and the record's JSON, which have a tag between them.
fn out_file_line(line: &[u8]) -> Option<(Time, &[u8])> {
    let mut columns = line.splitn(3, |&byte| byte == b'\t');
    let (time, record) = (columns.next()?, columns.nth(1)?);
    let time = time::rfc_3339(str::from_utf8(time).ok()?)?;
    record.starts_with(b"{").then_some((time, record))
}
