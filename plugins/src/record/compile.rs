//! Turns the text of a conf into templates, with its placeholders found once.

use logchute_conf::{Invalid, Section};
use logchute_event::{Value, Zone};
use logchute_ruby::{Compiler, Place, Program, TagList};
use serde_json::Value as Json;

use super::template::{Fields, Part, Template};

/// How a plugin reads its placeholders.
pub(crate) struct Syntax<'a> {
    pub(crate) place: Place,
    pub(crate) hostname: &'a str,
    pub(crate) has_ruby: bool,
    pub(crate) keeps_types: bool,
}

/// The reading of one parameter.
struct Reader<'a> {
    syntax: &'a Syntax<'a>,
    section: &'a Section,
    name: &'a str,
    programs: &'a mut Vec<(String, Program)>,
}

/// Each parameter of these sections once, in its first place, with the last section that sets it.
pub(crate) fn distinct<'s>(
    parameters: impl IntoIterator<Item = (&'s Section, &'s str)>,
) -> Vec<(&'s Section, &'s str)> {
    let mut found: Vec<(&Section, &str)> = Vec::new();
    for parameter in parameters {
        match found.iter_mut().find(|it| it.1 == parameter.1) {
            Some(earlier) => *earlier = parameter,
            None => found.push(parameter),
        }
    }
    found
}

/// The parameters of sections whose names are free.
pub(crate) fn parameters_of(sections: &[Section]) -> impl Iterator<Item = (&Section, &str)> {
    sections.iter().flat_map(|section| {
        section
            .entries_or_nil()
            .map(move |(name, _)| (section, name))
    })
}

impl Syntax<'_> {
    /// One map of these parameters.
    pub(crate) fn map<'s>(
        &self,
        parameters: impl IntoIterator<Item = (&'s Section, &'s str)>,
    ) -> Result<Fields, Invalid> {
        let mut programs = Vec::new();
        let field = |(section, name): (&Section, &str)| {
            let warn = || section.warn(name, "this is not JSON, so it is taken as a string");
            let json = section
                .get(name)
                .map_or(Json::Null, |text| json_or_text(text, warn));
            let mut reader = Reader {
                syntax: self,
                section,
                name,
                programs: &mut programs,
            };
            Ok((reader.text(name, false)?, reader.json(&json)?))
        };
        // Every fault is reported before the first ends the reading.
        let fields: Vec<_> = distinct(parameters).into_iter().map(field).collect();
        let root = Template::Map(fields.into_iter().collect::<Result<_, _>>()?);
        Ok(Fields::new(root, programs))
    }

    /// The string that one parameter gives.
    pub(crate) fn string(&self, section: &Section, name: &str) -> Result<Fields, Invalid> {
        let mut programs = Vec::new();
        let mut reader = Reader {
            syntax: self,
            section,
            name,
            programs: &mut programs,
        };
        let root = reader.text(section.get(name).unwrap_or_default(), false)?;
        Ok(Fields::new(root, programs))
    }
}

impl Reader<'_> {
    fn json(&mut self, json: &Json) -> Result<Template, Invalid> {
        Ok(match json {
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
            Json::String(text) => self.text(text, self.syntax.keeps_types)?,
            Json::Array(items) => Template::Array(
                items
                    .iter()
                    .map(|item| self.json(item))
                    .collect::<Result<_, _>>()?,
            ),
            Json::Object(fields) => {
                let field =
                    |(key, value): (&String, _)| Ok((self.text(key, false)?, self.json(value)?));
                Template::Map(fields.iter().map(field).collect::<Result<_, _>>()?)
            }
        })
    }

    fn text(&mut self, text: &str, keeps_type: bool) -> Result<Template, Invalid> {
        if !self.syntax.has_ruby {
            return Ok(match <[Part; 1]>::try_from(self.parts(text)) {
                Ok([part]) if keeps_type || matches!(part, Part::Literal(_)) => {
                    Template::Typed(part)
                }
                Ok(parts) => Template::Text(parts.into()),
                Err(parts) => Template::Text(parts),
            });
        }
        let program =
            Compiler::new(self.syntax.place, self.syntax.hostname).template(text, keeps_type);
        let program = program.map_err(|error| {
            self.section
                .error_within(self.name, text, error.span, error.message)
        })?;
        if let Some(literal) = program.as_literal() {
            return Ok(Template::Typed(Part::Literal(literal.to_vec())));
        }
        self.programs.push((self.name.to_owned(), program));
        Ok(Template::Ruby(self.programs.len() - 1))
    }

    fn parts(&self, mut text: &str) -> Vec<Part> {
        let mut parts = Vec::new();
        while !text.is_empty() {
            let (literal, placeholder) = next_placeholder(text);
            parts.extend((!literal.is_empty()).then(|| Part::Literal(literal.into())));
            if !placeholder.is_empty() {
                parts.push(self.placeholder(placeholder).unwrap_or_else(|| {
                    let message = format!(
                        "`{placeholder}` is no placeholder and gives nothing, as in Fluentd; \
                         a field is ${{record[\"name\"]}}, and Ruby needs `enable_ruby true`"
                    );
                    self.section.warn(self.name, message);
                    Part::Unknown
                }));
            }
            text = &text[literal.len() + placeholder.len()..];
        }
        parts
    }

    fn placeholder(&self, placeholder: &str) -> Option<Part> {
        let inside = placeholder.strip_prefix("${")?.strip_suffix('}')?;
        let (name, brackets) = inside.split_at(inside.find('[').unwrap_or(inside.len()));
        let item = |list| {
            Some(Part::TagItem(
                list,
                brackets
                    .strip_prefix('[')?
                    .strip_suffix(']')?
                    .parse()
                    .ok()?,
            ))
        };
        let is_reformer = self.syntax.place == Place::Reformer;
        Some(match (name, brackets) {
            ("tag", "") => Part::Tag,
            ("hostname", "") => Part::Literal(self.syntax.hostname.into()),
            ("time", "") => Part::Time(Zone::local()),
            ("tag_parts", _) => item(TagList::Parts)?,
            ("tags", _) if is_reformer => item(TagList::Parts)?,
            ("tag_prefix", _) => item(TagList::Prefixes)?,
            ("tag_suffix", _) => item(TagList::Suffixes)?,
            ("record", _) => {
                let key = brackets.strip_prefix("[\"")?.strip_suffix("\"]")?;
                Part::Field(Some(key).filter(|key| !key.contains("\"]"))?.to_owned())
            }
            _ if is_reformer => Part::Field(inside.to_owned()),
            _ => return None,
        })
    }
}

/// The text before the first `${...}` or `__NAME__`, and that placeholder.
fn next_placeholder(text: &str) -> (&str, &str) {
    let len_at = |rest: &str| {
        if let Some(inside) = rest.strip_prefix("${") {
            return inside.find('}').filter(|&len| len > 0).map(|len| len + 3);
        }
        let inside = rest.strip_prefix("__")?;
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

fn json_or_text(text: &str, on_bad_json: impl FnOnce()) -> Json {
    let json = text
        .starts_with(['{', '['])
        .then(|| serde_json::from_str(text));
    let json = json.and_then(|json| json.inspect_err(|_| on_bad_json()).ok());
    json.unwrap_or_else(|| Json::String(text.to_owned()))
}
