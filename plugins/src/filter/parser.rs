//! `@type parser`: replaces a record by what one of its fields says.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Filter, Filtered};
use logchute_core::field::Field;
use logchute_core::regexp::scrub;
use logchute_core::{Context, Plugin};
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Event, Record, Time, Value, text};

use crate::parse::{ParseError, Parser};

pub(crate) const PLUGIN: Plugin<dyn Filter> = Plugin {
    name: "parser",
    summary: "Parses one field by its `<parse>` section, or by the v0.12 `format` and the \
              parameters beside it.",
    parameters: &[Settings::DECLARATION],
    configure,
};

const EMPTY_MAP: &[u8] = b"\x80";

/// `reserve_data` copies a record for each element of the JSON array in it, so the bytes grow with
/// the square of its size: a megabyte could ask for hundreds of gigabytes.
const MAX_REPEATED_BYTES: usize = 64 << 20;

/// An event on its way takes a hundred bytes, and an element of an array may take three.
const MAX_RECORDS: usize = 1_000_000;

parameters! {
    /// What is parsed, and what becomes of the result.
    struct Settings {
        /// The field, by name or as `$.a.b`.
        key_name: Field,
        /// Whether the record keeps its other fields, and goes on even if the text does not match.
        reserve_data: bool = "false",
        /// Whether the event keeps its time. If not, it gets the text's, or the present one.
        reserve_time: bool = "false",
        /// Whether `reserve_data` leaves out the field once it has been parsed.
        remove_key_name_field: bool = "false",
        /// Put in front of the name of each parsed field.
        inject_key_prefix: Option<String>,
        /// The field that holds the parsed ones. Unless set, they stand in the record itself.
        hash_value_field: Option<String>,
        /// Whether to parse a string that is not UTF-8, with `?` for each invalid sequence.
        replace_invalid_sequence: bool = "false",
        /// Whether an event that cannot be parsed goes to `<label @ERROR>`, or else to the log.
        emit_invalid_record_to_error: bool = "true",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Filter>, Invalid> {
    let (settings, parser) = (Settings::read(section), Parser::configure(section, context));
    Ok(Arc::new(ParserFilter {
        settings: settings?,
        parser: parser?,
    }))
}

struct ParserFilter {
    settings: Settings,
    parser: Arc<Parser>,
}

/// The records made from one event so far, and its failure if it has one.
struct Outcome<'a> {
    rebuilt: &'a mut Vec<u8>,
    /// The time and length of each record in `rebuilt`. Most events give one and need no list.
    first: Option<(Time, usize)>,
    later: Vec<(Time, usize)>,
    /// What `reserve_data` would add to the records after the first.
    repeated_bytes: usize,
    failure: Option<Failure>,
}

/// Why an event counts as an error.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the record lacks it")]
    Missing,
    #[error(transparent)]
    Parse(ParseError),
    #[error(
        "`reserve_data` would repeat more than {} MiB for the elements of this array; \
         set `remove_key_name_field true`",
        MAX_REPEATED_BYTES >> 20
    )]
    TooManyRepeats,
    #[error("the array has more than {MAX_RECORDS} elements; send them in smaller ones")]
    TooManyRecords,
}

impl Filter for ParserFilter {
    fn apply(&self, _: &str, event: Event<'_>, rebuilt: &mut Vec<u8>) -> Filtered {
        let settings = &self.settings;
        let start = rebuilt.len();
        let mut outcome = Outcome {
            rebuilt,
            first: None,
            later: Vec::new(),
            repeated_bytes: 0,
            failure: None,
        };
        match settings.key_name.get(event.record) {
            None => {
                self.pass_unparsed(event, &mut outcome);
                outcome.failure = Some(Failure::Missing);
            }
            Some(text) => self.parse(text, event, &mut outcome),
        }
        let then = match outcome.first {
            _ if outcome.repeated_bytes > MAX_REPEATED_BYTES => {
                outcome.rebuilt.truncate(start);
                outcome.failure = Some(Failure::TooManyRepeats);
                Filtered::Keep
            }
            _ if outcome.later.len() >= MAX_RECORDS => {
                outcome.rebuilt.truncate(start);
                outcome.failure = Some(Failure::TooManyRecords);
                Filtered::Keep
            }
            // An empty array gives neither a record nor a failure.
            None if settings.reserve_data && outcome.failure.is_none() => Filtered::Keep,
            None => Filtered::Drop,
            Some((time, _)) if outcome.later.is_empty() => Filtered::Replace(time),
            Some(first) => {
                outcome.later.insert(0, first);
                Filtered::Split(outcome.later)
            }
        };
        match outcome.failure {
            Some(failure) if settings.emit_invalid_record_to_error => Filtered::Error {
                reason: format!("cannot parse the field `{}`: {failure}", *settings.key_name),
                then: Box::new(then),
            },
            _ => then,
        }
    }
}

impl ParserFilter {
    fn parse(&self, text: Value<'_>, event: Event<'_>, outcome: &mut Outcome<'_>) {
        let settings = &self.settings;
        let mut without_field = Vec::new();
        let mut original = event.record;
        if settings.reserve_data && settings.remove_key_name_field {
            settings
                .key_name
                .write_without(original, &mut without_field);
            original = Record::new(&without_field);
        }
        self.parser.parse(text, |parsed| match parsed {
            Ok((time, parsed)) => {
                let time = time
                    .filter(|_| !settings.reserve_time)
                    .unwrap_or(event.time);
                self.pass(time, original, parsed, outcome);
            }
            Err(ParseError::InvalidUtf8) if settings.replace_invalid_sequence => {
                let valid = scrub(text.as_bytes().unwrap_or_default());
                self.parse(Value::Str(valid.as_bytes()), event, outcome);
            }
            Err(error) => {
                if matches!(error, ParseError::NoMatch | ParseError::TooSlow(_)) {
                    self.pass_unparsed(event, outcome);
                }
                outcome.failure = Some(Failure::Parse(error));
            }
        });
    }

    fn pass_unparsed(&self, event: Event<'_>, outcome: &mut Outcome<'_>) {
        if self.settings.reserve_data {
            self.pass(event.time, event.record, Record::new(EMPTY_MAP), outcome);
        }
    }

    fn pass(
        &self,
        time: Time,
        original: Record<'_>,
        parsed: Record<'_>,
        outcome: &mut Outcome<'_>,
    ) {
        let settings = &self.settings;
        if outcome.later.len() >= MAX_RECORDS {
            return;
        }
        if settings.reserve_data && outcome.first.is_some() {
            outcome.repeated_bytes += original.bytes().len();
            if outcome.repeated_bytes > MAX_REPEATED_BYTES {
                return;
            }
        }
        let (mut prefixed, mut nested) = (Vec::new(), Vec::new());
        let mut parsed = parsed;
        if let Some(prefix) = &settings.inject_key_prefix {
            prefix_keys(parsed, prefix, &mut prefixed);
            parsed = Record::new(&prefixed);
        }
        if let Some(field) = &settings.hash_value_field {
            MapWriter::new(&mut nested).field(field, Value::Map(parsed));
            parsed = Record::new(&nested);
        }
        let start = outcome.rebuilt.len();
        match settings.reserve_data {
            true => pack::merged(outcome.rebuilt, original, parsed),
            false => outcome.rebuilt.extend_from_slice(parsed.bytes()),
        }
        let record = (time, outcome.rebuilt.len() - start);
        match outcome.first {
            None => outcome.first = Some(record),
            Some(_) => outcome.later.push(record),
        }
    }
}

fn prefix_keys(record: Record<'_>, prefix: &str, out: &mut Vec<u8>) {
    let mut map = MapWriter::new(out);
    let mut name = prefix.as_bytes().to_vec();
    for (key, value) in record.entries() {
        name.truncate(prefix.len());
        text::to_s(key, &mut name);
        map.field(&name, value);
    }
}
