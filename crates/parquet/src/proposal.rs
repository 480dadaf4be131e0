//! Proposes columns for sample records: for each field, the narrowest type that all its values fit.

use std::collections::HashSet;

use indexmap::IndexMap;
use logchute_core::api::TimestampType;
use logchute_core::column::{self, Column, ColumnType, MAX_COLUMNS};
use logchute_event::{Record, Value, Zone};

use crate::row::scalar;
use crate::row::time::TimeRules;

/// An object with more keys than this is taken to have data in its keys, and becomes a map.
const MAX_MEMBERS: usize = 32;
/// Anything deeper becomes a string of JSON.
const MAX_DEPTH: usize = 4;
/// Further fields are left to the extra column.
const MAX_FIELDS: usize = 500;
/// In the order of preference. A sample rarely shows the largest number, so none is narrow.
const SCALARS: [ColumnType; 5] = [
    ColumnType::Boolean,
    ColumnType::BigInt,
    ColumnType::Double,
    ColumnType::Date,
    ColumnType::Timestamp,
];

/// What has been seen of the fields of some records.
pub struct Proposal {
    fields: IndexMap<String, Shape>,
    has_left_out: bool,
    times: TimeRules,
}

/// What the values of one field have in common.
#[derive(Default)]
enum Shape {
    #[default]
    Null,
    /// Which of [`SCALARS`] they all fit. With none, it is a string.
    Scalar([bool; SCALARS.len()]),
    Array(Box<Shape>),
    /// The members, unless they cannot be those of a struct, and all their values together.
    Object(Option<IndexMap<String, Shape>>, Box<Shape>),
}

const STRING: Shape = Shape::Scalar([false; SCALARS.len()]);

impl Default for Proposal {
    fn default() -> Self {
        Self {
            fields: IndexMap::new(),
            has_left_out: false,
            times: TimeRules::new(TimestampType::Int96, Zone::utc()),
        }
    }
}

impl Proposal {
    /// Takes one more sample into account.
    pub fn add(&mut self, record: Record<'_>) {
        for (key, value) in record.fields() {
            let has_room =
                |key: &&str| self.fields.len() < MAX_FIELDS || self.fields.contains_key(*key);
            match key
                .as_str()
                .filter(|it| field_text(it).is_some())
                .filter(has_room)
            {
                Some(key) => {
                    self.fields
                        .entry(key.to_owned())
                        .or_default()
                        .add(value, 0, &self.times)
                }
                None => self.has_left_out = true,
            }
        }
    }

    /// The items of `columns`, in the order in which their fields first came, and whether any
    /// field has none. No column gets one of the `reserved` names.
    pub fn columns(&self, reserved: &[&str]) -> (Vec<String>, bool) {
        let mut names: HashSet<String> = reserved.iter().map(|&it| it.to_owned()).collect();
        let (mut items, mut leaves) = (Vec::new(), 0);
        for (key, shape) in &self.fields {
            let kind = shape.kind();
            leaves += kind.leaves();
            if leaves > MAX_COLUMNS {
                return (items, true);
            }
            let stem = column::column_name(key).unwrap_or_else(|_| column::suggest_name(key));
            let (mut name, mut number) = (stem.clone(), 1);
            while !names.insert(name.clone()) {
                number += 1;
                name = format!("{}_{number}", column::suggest_name(&stem));
            }
            items.push(match name.eq_ignore_ascii_case(key) {
                true => format!("{key}:{kind}"),
                false => format!("{name}:{kind}={}", field_text(key).unwrap_or_default()),
            });
        }
        (items, self.has_left_out)
    }
}

/// How a column names this key as its field, if an unquoted value of the conf can say it.
fn field_text(key: &str) -> Option<String> {
    let is_bare = |it: char| it.is_alphanumeric() || "_-@./".contains(it);
    if !key.is_empty() && key.chars().all(is_bare) {
        return Some(key.to_owned());
    }
    let is_awkward = |it: char| it.is_control() || "'\"#\\".contains(it);
    (!key.contains(is_awkward)).then(|| format!("$['{key}']"))
}

impl Shape {
    fn add(&mut self, value: Value<'_>, depth: usize, times: &TimeRules) {
        if matches!(self, Self::Null) {
            *self = match value {
                Value::Nil => return,
                Value::Array(_) | Value::Map(_) if depth == MAX_DEPTH => STRING,
                Value::Array(_) => Self::Array(Box::default()),
                Value::Map(_) => Self::Object(Some(IndexMap::new()), Box::default()),
                _ => Self::Scalar([true; SCALARS.len()]),
            };
        }
        match (&mut *self, value) {
            (_, Value::Nil) => {}
            (Self::Array(item), Value::Array(array)) => {
                array.items().for_each(|it| item.add(it, depth + 1, times));
            }
            (Self::Object(members, all), Value::Map(map)) => {
                for (key, value) in map.fields() {
                    all.add(value, depth + 1, times);
                    let name = key.as_str().and_then(|it| column::column_name(it).ok());
                    match members.as_mut().zip(name) {
                        Some((known, name)) => {
                            known.entry(name).or_default().add(value, depth + 1, times)
                        }
                        None => *members = None,
                    }
                    members.take_if(|known| known.len() > MAX_MEMBERS);
                }
            }
            (Self::Scalar(candidates), _) => {
                for (is_candidate, kind) in candidates.iter_mut().zip(&SCALARS) {
                    *is_candidate = *is_candidate && suggests(value, kind, times);
                }
            }
            _ => *self = STRING,
        }
    }

    fn kind(&self) -> ColumnType {
        match self {
            Self::Null => ColumnType::String,
            Self::Scalar(candidates) => {
                let first = candidates.iter().position(|&it| it);
                first.map_or(ColumnType::String, |at| SCALARS[at].clone())
            }
            Self::Array(item) => ColumnType::Array(item.kind().into()),
            Self::Object(Some(members), _) if !members.is_empty() => {
                let member = |(name, shape): (&String, &Self)| Column {
                    name: name.clone(),
                    kind: shape.kind(),
                };
                ColumnType::Struct(members.iter().map(member).collect())
            }
            Self::Object(_, all) => ColumnType::Map(ColumnType::String.into(), all.kind().into()),
        }
    }
}

/// Stricter than the conversion, since a value that happens to fit is no reason to choose a type.
fn suggests(value: Value<'_>, kind: &ColumnType, times: &TimeRules) -> bool {
    let text = value.as_bytes().unwrap_or_default();
    let is_numeral = text.iter().all(|it| b"0123456789-.".contains(it));
    // A code such as 007 would lose its zeros.
    let is_padded = matches!(text, [b'0', b'0'..=b'9', ..]);
    let is_apt = match kind {
        ColumnType::BigInt => {
            is_numeral && !is_padded && !text.contains(&b'.') && !matches!(value, Value::Float(_))
        }
        ColumnType::Double => is_numeral && !is_padded,
        ColumnType::Date | ColumnType::Timestamp => {
            matches!(value, Value::Ext(..)) || text.iter().skip(1).any(|it| b"-/:".contains(it))
        }
        _ => true,
    };
    is_apt && scalar::convert(value, kind, times, &mut Vec::new())
}
