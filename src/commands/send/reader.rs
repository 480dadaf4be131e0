//! Cutting one file into events.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use logchute_event::json::{self, Splitter};
use logchute_event::{Array, DEFAULT_MAX_DEPTH, Event, Record, Scanner, Time, Value, pack};
use logchute_net::forward::push_entry;

use super::files::{Batch, Files, Format, Message};
use super::open::{self, Content, Unpacked};
use super::time;

/// A longer line or value is probably no event.
const MAX_EVENT_BYTES: usize = 64 << 20;

const NOT_TEXT: &str = "it is not text: unpack it, or save it as UTF-8. \
                        `--format plain` sends its bytes as they are";
const NOT_OBJECT: &str = "the file begins as a JSON document, but this is no object or array of \
                          objects. `--format plain` sends its lines as they are";
const NOT_UTF_8: &str = "it is not UTF-8, and its bytes are sent as they are; iconv converts them";
const NOT_JSON: &str = "it begins like JSON but is none, and is sent as a plain line";
const OUT_FILE: &str = "it is a time, a tag and a record, as `out_file` writes them; the time and \
                        the record are sent, under the tag of the command";

/// Reads a file, and gives its events and the warnings about them to `send`.
///
/// An error says where it is, and comes after the events before it.
pub fn read(
    name: &str,
    file: impl Read + 'static,
    options: &Files,
    send: &mut dyn FnMut(Message),
) -> Result<(), String> {
    let (input, head) = open::unpack(file).map_err(|error| format!("{name}: {error}"))?;
    let mut reader = Reader {
        name,
        options,
        input,
        send,
        batch: Batch::default(),
        unit: "line",
        number: 1,
        warnings: BTreeMap::new(),
    };
    let read = match (options.format, head.content()) {
        (Format::Plain, _) | (_, Content::Lines) => reader.lines(head.line_end()),
        (_, Content::JsonDocument) => reader.json_document(),
        (Format::Auto, Content::MessagePack) => reader.message_pack(),
        (_, Content::MessagePack | Content::Binary) => return Err(format!("{name}: {NOT_TEXT}")),
    };
    reader.finish();
    read.map_err(|reason| reader.located(&reason))
}

struct Reader<'a> {
    name: &'a str,
    options: &'a Files,
    input: Unpacked,
    send: &'a mut dyn FnMut(Message),
    batch: Batch,
    /// What `number` counts: lines or records.
    unit: &'static str,
    number: usize,
    /// How often each has applied. It is shown the first time, and with its count at the end.
    warnings: BTreeMap<&'static str, u64>,
}

impl Reader<'_> {
    fn lines(&mut self, line_end: u8) -> Result<(), String> {
        let (mut line, mut packed) = (Vec::new(), Vec::new());
        loop {
            // The next read may wait for a slow writer, and the events so far should not.
            if !self.input.buffer().contains(&line_end) {
                self.flush();
            }
            line.clear();
            let mut input = self.input.by_ref().take(MAX_EVENT_BYTES as u64);
            match input.read_until(line_end, &mut line) {
                Ok(0) => return Ok(()),
                Ok(MAX_EVENT_BYTES) => return Err(too_long()),
                Ok(_) => self.line(without_marks(&line), &mut packed)?,
                Err(error) => return Err(error.to_string()),
            }
            self.number += 1;
        }
    }

    fn line(&mut self, line: &[u8], packed: &mut Vec<u8>) -> Result<(), String> {
        let (format, text) = (self.options.format, line.trim_ascii());
        if line.is_empty() || (text.is_empty() && format != Format::Plain) {
            return Ok(());
        }
        self.check_encoding(line);
        packed.clear();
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
        packed.clear();
        pack::map(packed, 1);
        pack::str(packed, &self.options.message_key);
        pack::str(packed, line);
        self.push(Record::new(packed), None)
    }

    /// Takes an array apart as it is read, so that it may have any length.
    fn json_document(&mut self) -> Result<(), String> {
        let (mut text, mut packed, mut is_in_array) = (Vec::new(), Vec::new(), false);
        while let Some(byte) = self.peek()? {
            match (byte, is_in_array) {
                (b'{', _) => {
                    let mut splitter = Splitter::default();
                    self.take_value(&mut text, |bytes| Ok(splitter.feed(bytes)))?;
                    self.check_encoding(&text);
                    packed.clear();
                    json::to_msgpack(&text, DEFAULT_MAX_DEPTH, &mut packed)
                        .map_err(|error| format!("{error} of the object that begins here"))?;
                    self.push(Record::new(&packed), None)?;
                    self.number += text.iter().filter(|&&byte| byte == b'\n').count();
                    continue;
                }
                (b'[', false) | (b']', true) => is_in_array = !is_in_array,
                (b'\n', _) => self.number += 1,
                (b',' | b' ' | b'\t' | b'\r' | DOS_END_OF_FILE, _) => {}
                _ => return Err(NOT_OBJECT.into()),
            }
            self.input.consume(1);
        }
        match is_in_array {
            true => Err("the file ends inside its JSON array".into()),
            false => Ok(()),
        }
    }

    fn message_pack(&mut self) -> Result<(), String> {
        self.unit = "record";
        let mut packed = Vec::new();
        let mut scanner = Scanner::new(DEFAULT_MAX_DEPTH + 1, MAX_EVENT_BYTES);
        while let Some(byte) = self.peek()? {
            // `end_with_newline` puts one after each record.
            if byte == b'\n' {
                self.input.consume(1);
                continue;
            }
            let feed = |bytes: &[u8]| scanner.feed(bytes).map_err(|error| error.to_string());
            self.take_value(&mut packed, feed)?;
            match Value::read(&packed) {
                Some(Value::Map(record)) => self.push(record, None)?,
                Some(Value::Array(pair)) if let Some((time, record)) = entry(pair) => {
                    self.push(record, Some(time))?;
                }
                _ => return Err("it is neither a map nor a pair of a time and a map".into()),
            }
            self.number += 1;
        }
        Ok(())
    }

    /// Reads one value into `value`. `feed` gives its length once it has seen the end.
    fn take_value(
        &mut self,
        value: &mut Vec<u8>,
        mut feed: impl FnMut(&[u8]) -> Result<Option<usize>, String>,
    ) -> Result<(), String> {
        value.clear();
        while value.len() < MAX_EVENT_BYTES {
            self.peek()?.ok_or("the file ends inside this value")?;
            let bytes = self.input.buffer();
            let whole_len = feed(bytes)?;
            let taken = whole_len.map_or(bytes.len(), |len| len - value.len());
            value.extend_from_slice(&bytes[..taken]);
            self.input.consume(taken);
            if whole_len.is_some() {
                return Ok(());
            }
        }
        Err(too_long())
    }

    fn peek(&mut self) -> Result<Option<u8>, String> {
        if self.input.buffer().is_empty() {
            self.flush();
        }
        let bytes = self.input.fill_buf().map_err(|error| error.to_string())?;
        Ok(bytes.first().copied())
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
        push_entry(&mut self.batch.entries, Event { time, record });
        self.batch.events += 1;
        Ok(())
    }

    fn check_encoding(&mut self, text: &[u8]) {
        if str::from_utf8(text).is_err() {
            self.warn(NOT_UTF_8);
        }
    }

    fn warn(&mut self, warning: &'static str) {
        let count = self.warnings.entry(warning).or_default();
        *count += 1;
        if *count == 1 {
            let located = self.located(warning);
            (self.send)(Message::Warning(located));
        }
    }

    fn located(&self, text: &str) -> String {
        format!("{}, {} {}: {text}", self.name, self.unit, self.number)
    }

    fn flush(&mut self) {
        if self.batch.events > 0 {
            (self.send)(Message::Batch(std::mem::take(&mut self.batch)));
        }
    }

    fn finish(&mut self) {
        self.flush();
        for (warning, count) in self.warnings.iter().filter(|(_, count)| **count > 1) {
            let total = format!("{}, {count} times in all: {warning}", self.name);
            (self.send)(Message::Warning(total));
        }
    }
}

/// Ctrl-Z, which `copy` on Windows appends.
const DOS_END_OF_FILE: u8 = 0x1a;

fn too_long() -> String {
    format!("it is longer than {} MiB", MAX_EVENT_BYTES >> 20)
}

/// Files joined with `cat` have a byte order mark at the start of a later line.
fn without_marks(line: &[u8]) -> &[u8] {
    let mut line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    line = line.strip_suffix(&[DOS_END_OF_FILE]).unwrap_or(line);
    line = line.strip_suffix(b"\n").unwrap_or(line);
    while let Some(shorter) = line.strip_suffix(b"\r") {
        line = shorter;
    }
    line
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
