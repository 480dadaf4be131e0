//! Naming a field, also inside other fields.

use std::fmt;
use std::str::FromStr;

use crate::pack::{self, MapWriter};
use crate::{Record, Value};

/// A plain key, `$.a.b[0]` or `$['a']['b'][0]`: Fluentd's record accessor syntax.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldPath {
    text: String,
    steps: Vec<Step>,
}

/// One step into a container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// A key of a map.
    Key(String),
    /// A position in an array, counted from the end if negative.
    Index(i64),
}

/// A malformed [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{path}` is not a field path: {reason}")]
pub struct PathError {
    path: String,
    reason: &'static str,
}

impl FieldPath {
    /// The steps from the record to the field; at least one.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The field's value, unless it is missing or nil.
    pub fn get<'a>(&self, record: Record<'a>) -> Option<Value<'a>> {
        self.dig(record)
            .filter(|value| !matches!(value, Value::Nil))
    }

    /// Ruby's `dig`: nil for a missing field, and nothing where a step does not suit what it meets.
    pub fn dig<'a>(&self, record: Record<'a>) -> Option<Value<'a>> {
        let mut steps = self.steps.iter();
        steps.try_fold(Value::Map(record), |value, step| match (value, step) {
            (Value::Map(map), Step::Key(key)) => map.get(key).or(Some(Value::Nil)),
            (Value::Array(array), Step::Index(index)) => array.get(*index).or(Some(Value::Nil)),
            (Value::Map(_) | Value::Nil, _) => Some(Value::Nil),
            _ => None,
        })
    }

    /// Appends the record without this field.
    pub fn write_without(&self, record: Record<'_>, out: &mut Vec<u8>) {
        write_without(Value::Map(record), &self.steps, out);
    }
}

fn write_without(value: Value<'_>, steps: &[Step], out: &mut Vec<u8>) {
    match (value, steps) {
        (Value::Map(record), [Step::Key(name), deeper @ ..]) => {
            let mut map = MapWriter::new(out);
            for (key, field) in record.entries() {
                if key.as_bytes() != Some(name.as_bytes()) {
                    pack::value(map.key(key), field);
                } else if !deeper.is_empty() {
                    write_without(field, deeper, map.key(key));
                }
            }
        }
        (Value::Array(array), [Step::Index(index), deeper @ ..]) if array.get(*index).is_some() => {
            let len = array.items().declared();
            pack::array(out, len - usize::from(deeper.is_empty()));
            for (position, item) in array.items().enumerate() {
                if position as i64 != index.rem_euclid(len as i64) {
                    pack::value(out, item);
                } else if !deeper.is_empty() {
                    write_without(item, deeper, out);
                }
            }
        }
        _ => pack::value(out, value),
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl FromStr for FieldPath {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let mut steps = Vec::new();
        let parsed = if let Some(dotted) = text.strip_prefix("$.") {
            parse_dotted(dotted, &mut steps)
        } else if text.starts_with("$[") {
            parse_brackets(&text[1..], &mut steps).and_then(|rest| match rest {
                "" => Ok(()),
                _ => Err("a path that begins with `$[` takes no dots; write each key as ['key']"),
            })
        } else {
            steps.push(Step::Key(text.to_owned()));
            Ok(())
        };
        let text = text.to_owned();
        match parsed {
            Ok(()) => Ok(Self { text, steps }),
            Err(reason) => Err(PathError { path: text, reason }),
        }
    }
}

fn parse_dotted(text: &str, steps: &mut Vec<Step>) -> Result<(), &'static str> {
    let mut text = text.trim_end_matches('.');
    if text.is_empty() {
        return Err("a key must follow `$.`");
    }
    loop {
        let (key, rest) = text.split_at(text.find(['[', '.']).unwrap_or(text.len()));
        if key.contains(|c: char| c.is_ascii_whitespace()) {
            return Err("write a key that has a space as $['a key']");
        }
        if !key.is_empty() || !rest.starts_with('[') {
            steps.push(Step::Key(key.to_owned()));
        }
        match parse_brackets(rest, steps)?.strip_prefix('.') {
            Some(after_dot) => text = after_dot,
            None => return Ok(()),
        }
    }
}

/// Reads up to the end or to a dot outside the brackets, and returns the rest.
fn parse_brackets<'a>(mut text: &'a str, steps: &mut Vec<Step>) -> Result<&'a str, &'static str> {
    while !text.is_empty() && !text.starts_with('.') {
        let inside = text
            .strip_prefix('[')
            .ok_or("only `[` or `.` may follow `]`")?;
        let (step, rest) = if let Some(quote @ ("'" | "\"")) = inside.get(..1) {
            let closed = inside[1..].split_once(&format!("{quote}]"));
            let (key, rest) = closed.ok_or("a quoted key is not closed")?;
            (Step::Key(key.to_owned()), rest)
        } else {
            let (index, rest) = inside.split_once(']').ok_or("a `[` is not closed")?;
            let index = index.trim().parse();
            let index = index.map_err(|_| "brackets hold a number or a quoted key")?;
            (Step::Index(index), rest)
        };
        steps.push(step);
        text = rest;
    }
    Ok(text)
}
