//! The fields of `<record>`, with their placeholders found once.

use logchute_conf::{Invalid, Section};
use logchute_event::{Event, FieldPath, Value, Zone, pack, text};
use serde_json::Value as Json;

use super::ruby::Expressions;

/// How Ruby prints a local time.
pub(super) const LOCAL_TIME: &str = "%F %T %z";

/// A value to be made for each event.
pub(super) enum Template {
    /// A number, a boolean or nil.
    Fixed(Value<'static>),
    /// The value of a placeholder, with its type.
    Typed(Part),
    Text(Vec<Part>),
    Array(Vec<Template>),
    Map(Vec<(Template, Template)>),
}

pub(super) enum Part {
    Literal(String),
    Tag,
    TagAt(i64),
    TagPrefix(i64),
    TagSuffix(i64),
    /// The event's time in a `strftime` format.
    Time(Zone, String),
    Seconds,
    FractionalSeconds,
    Field(String),
    NestedField(FieldPath),
    Unknown,
}

impl Template {
    pub(super) fn write(&self, tag: &str, event: Event<'_>, out: &mut Vec<u8>) {
        match self {
            Self::Fixed(value) => pack::value(out, *value),
            Self::Typed(part) => pack::value(out, part.value(tag, event, &mut Vec::new())),
            Self::Text(parts) => {
                let mut text = Vec::new();
                for part in parts {
                    text::to_s(part.value(tag, event, &mut Vec::new()), &mut text);
                }
                pack::str(out, text);
            }
            Self::Array(items) => {
                pack::array(out, items.len());
                items.iter().for_each(|item| item.write(tag, event, out));
            }
            Self::Map(fields) => {
                pack::map(out, fields.len());
                let members = fields.iter().flat_map(|(key, value)| [key, value]);
                members.for_each(|member| member.write(tag, event, out));
            }
        }
    }
}

impl Part {
    fn value<'a>(&'a self, tag: &'a str, event: Event<'a>, scratch: &'a mut Vec<u8>) -> Value<'a> {
        let text = |text: &'a str| Value::Str(text.as_bytes());
        let trimmed = tag.trim_end_matches('.');
        let part = |index| tag_part(trimmed, index);
        let value = match self {
            Self::Literal(literal) => Some(text(literal)),
            Self::Tag => Some(text(tag)),
            Self::TagAt(index) => part(*index).map(|(start, end)| text(&tag[start..end])),
            Self::TagPrefix(index) => part(*index).map(|(_, end)| text(&tag[..end])),
            Self::TagSuffix(index) => part(*index).map(|(start, _)| text(&trimmed[start..])),
            Self::Time(zone, format) => {
                zone.at(event.time).strftime(format, scratch);
                Some(Value::Str(scratch))
            }
            Self::Seconds => Some(event.time.seconds.into()),
            Self::FractionalSeconds => {
                // Ruby rounds the nanoseconds first and the quotient after.
                let seconds = i128::from(event.time.seconds);
                let nanos = seconds * 1_000_000_000 + i128::from(event.time.nanos);
                Some(Value::Float(match event.time.nanos {
                    0 => seconds as f64,
                    _ => nanos as f64 / 1e9,
                }))
            }
            Self::Field(key) => event.record.get(key),
            Self::NestedField(path) => path.get(event.record),
            Self::Unknown => None,
        };
        value.unwrap_or(Value::Nil)
    }
}

/// Where a part of the tag starts and ends. A negative index counts from the last.
fn tag_part(tag: &str, index: i64) -> Option<(usize, usize)> {
    let mut parts = tag.split_terminator('.');
    let part = match usize::try_from(index) {
        Ok(index) => parts.nth(index),
        Err(_) => parts.nth_back(usize::try_from(-(index + 1)).ok()?),
    }?;
    let start = part.as_ptr().addr() - tag.as_ptr().addr();
    Some((start, start + part.len()))
}

/// Turns the text of a conf into templates.
pub(super) struct Compiler<'a> {
    pub(super) hostname: &'a str,
    pub(super) keeps_types: bool,
    /// Set under `enable_ruby`.
    pub(super) ruby: Option<Expressions>,
}

impl Compiler<'_> {
    /// One map of all the fields that these `<record>` sections list.
    pub(super) fn records(&self, records: &[Section]) -> Result<Template, Invalid> {
        let (mut fields, mut outcome) = (Vec::new(), Ok(()));
        for record in records {
            for (key, value) in record.entries_or_nil() {
                let mut unknown = Vec::new();
                let warn = || record.warn(key, "this is not JSON, so it is taken as a string");
                let json = value.map_or(Json::Null, |text| json_or_text(text, warn));
                let name = Template::Text(self.parts(key, &mut unknown));
                fields.push((name, self.template(&json, &mut unknown)));
                for text in unknown {
                    outcome = outcome.and(self.report(&text, record, key));
                }
            }
        }
        outcome.map(|()| Template::Map(fields))
    }

    fn report(&self, unknown: &str, record: &Section, key: &str) -> Result<(), Invalid> {
        if self.ruby.is_some() {
            let message = format!(
                "`{unknown}` needs Ruby, which logchute does not run\n\
                 besides the placeholders, these work: record['a']['b'], record.dig('a', 'b'), \
                 tag_parts.last, time.to_i, time.to_f, time.iso8601, time.utc.strftime('%F')\n\
                 compute anything else on the Fluentd or Fluent Bit that sends the events"
            );
            return Err(record.error(key, message));
        }
        let message = format!(
            "`{unknown}` is no placeholder and gives nothing, as in Fluentd; \
             a field is ${{record[\"name\"]}}"
        );
        record.warn(key, message);
        Ok(())
    }

    fn template(&self, json: &Json, unknown: &mut Vec<String>) -> Template {
        match json {
            Json::Null => Template::Fixed(Value::Nil),
            Json::Bool(flag) => Template::Fixed(Value::Bool(*flag)),
            Json::Number(number) => {
                let integer = number
                    .as_u64()
                    .map(Value::Uint)
                    .or(number.as_i64().map(Value::Int));
                Template::Fixed(
                    integer
                        .or(number.as_f64().map(Value::Float))
                        .unwrap_or(Value::Nil),
                )
            }
            Json::String(text) => match <[Part; 1]>::try_from(self.parts(text, unknown)) {
                Ok([part]) if self.keeps_types => Template::Typed(part),
                Ok(parts) => Template::Text(parts.into()),
                Err(parts) => Template::Text(parts),
            },
            Json::Array(items) => Template::Array(
                items
                    .iter()
                    .map(|item| self.template(item, unknown))
                    .collect(),
            ),
            Json::Object(fields) => {
                let field = |(key, value): (&String, _)| {
                    (
                        Template::Text(self.parts(key, unknown)),
                        self.template(value, unknown),
                    )
                };
                Template::Map(fields.iter().map(field).collect())
            }
        }
    }

    fn parts(&self, mut text: &str, unknown: &mut Vec<String>) -> Vec<Part> {
        let mut parts = Vec::new();
        while !text.is_empty() {
            let (literal, placeholder) = self.next_placeholder(text);
            // In Ruby the text around a placeholder is code too.
            if self.ruby.is_some() && (literal.contains('\\') || literal.contains("#{")) {
                unknown.push(literal.to_owned());
            }
            parts.extend((!literal.is_empty()).then(|| Part::Literal(literal.to_owned())));
            if !placeholder.is_empty() {
                parts.push(self.placeholder(placeholder).unwrap_or_else(|| {
                    unknown.push(placeholder.to_owned());
                    Part::Unknown
                }));
            }
            text = &text[literal.len() + placeholder.len()..];
        }
        parts
    }

    /// The text before the first `${...}` or `__NAME__`, and that placeholder.
    fn next_placeholder<'t>(&self, text: &'t str) -> (&'t str, &'t str) {
        let len_at = |rest: &str| {
            if let Some(inside) = rest.strip_prefix("${") {
                return inside.find('}').filter(|&len| len > 0).map(|len| len + 3);
            }
            let inside = rest.strip_prefix("__").filter(|_| self.ruby.is_none())?;
            let run = inside
                .bytes()
                .take_while(|&c| c.is_ascii_uppercase() || c == b'_');
            let name_len = inside[..run.count()].rfind("__")?;
            (name_len > 0).then_some(name_len + 4)
        };
        let mut starts = text.char_indices().map(|(at, _)| text.split_at(at));
        let found = starts.find_map(|(before, rest)| Some((before, &rest[..len_at(rest)?])));
        found.unwrap_or((text, ""))
    }

    fn placeholder(&self, placeholder: &str) -> Option<Part> {
        let inside = placeholder.strip_prefix("${")?.strip_suffix('}')?;
        let inside = self.ruby.as_ref().map_or(inside, |_| inside.trim());
        if let Some(part) = self.ruby.as_ref().and_then(|ruby| ruby.read(inside)) {
            return Some(part);
        }
        let (name, brackets) = inside.split_at(inside.find('[').unwrap_or(inside.len()));
        let index = || brackets.strip_prefix('[')?.strip_suffix(']')?.parse().ok();
        Some(match (name, brackets) {
            ("tag", "") => Part::Tag,
            ("hostname", "") => Part::Literal(self.hostname.to_owned()),
            ("time", "") => Part::Time(Zone::local(), LOCAL_TIME.to_owned()),
            ("tag_parts", _) => Part::TagAt(index()?),
            ("tag_prefix", _) => Part::TagPrefix(index()?),
            ("tag_suffix", _) => Part::TagSuffix(index()?),
            ("record", _) if self.ruby.is_none() => {
                let key = brackets.strip_prefix("[\"")?.strip_suffix("\"]")?;
                Part::Field(Some(key).filter(|key| !key.contains("\"]"))?.to_owned())
            }
            _ => return None,
        })
    }
}

fn json_or_text(text: &str, on_bad_json: impl FnOnce()) -> Json {
    let json = text
        .starts_with(['{', '['])
        .then(|| serde_json::from_str(text));
    let json = json.and_then(|json| json.inspect_err(|_| on_bad_json()).ok());
    json.unwrap_or_else(|| Json::String(text.to_owned()))
}
