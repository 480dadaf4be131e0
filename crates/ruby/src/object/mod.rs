//! Ruby's values. Strings and containers borrow from the event where they can.

mod compare;
mod containers;
mod moment;
mod print;
mod text;

use std::cell::Cell;
use std::cmp::Ordering;
use std::rc::Rc;

use logchute_event::{Time, Value};
use logchute_regexp::Regexp;
use num_bigint::BigInt;
use num_traits::{FromPrimitive, ToPrimitive};

use crate::budget::Budget;
use crate::error::{Exception, Raises, error, raise};
pub(crate) use containers::{Key, List, Map};
pub(crate) use moment::{Clock, Moment};
pub(crate) use text::{Joiner, Text};

/// Far more than the largest digest has. It bounds the time that arithmetic takes.
pub(crate) const MAX_INTEGER_BITS: u64 = 4096;
/// Ruby's JSON reads and writes no deeper.
pub(crate) const MAX_JSON_DEPTH: usize = 100;

#[derive(Clone)]
pub(crate) enum Object<'a> {
    Nil,
    Bool(bool),
    Int(i64),
    /// An integer that `Int` cannot hold.
    Big(Rc<BigInt>),
    Float(f64),
    Str(Text<'a>),
    Symbol(Text<'a>),
    Array(List<'a>),
    Hash(Map<'a>),
    Range(Rc<Range<'a>>),
    Regexp(Regexp),
    Match(Rc<Match<'a>>),
    Time(Rc<Cell<Moment>>),
    /// Fluentd's own time, which mostly acts as its whole seconds.
    EventTime(Time),
    /// A MessagePack extension, which is passed on as it came.
    Ext(i8, &'a [u8]),
    Class(&'static str),
}

/// An end that is nil is open.
pub(crate) struct Range<'a> {
    pub(crate) start: Object<'a>,
    pub(crate) end: Object<'a>,
    pub(crate) excludes_end: bool,
}

/// Ruby's `MatchData`.
pub(crate) struct Match<'a> {
    pub(crate) text: Text<'a>,
    pub(crate) regexp: Option<Regexp>,
    pub(crate) whole: std::ops::Range<usize>,
    /// From group 1 on.
    pub(crate) groups: Vec<Option<std::ops::Range<usize>>>,
}

impl<'a> Object<'a> {
    pub(crate) fn is_true(&self) -> bool {
        !matches!(self, Self::Nil | Self::Bool(false))
    }

    pub(crate) fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    pub(crate) fn class(&self) -> &'static str {
        match self {
            Self::Nil => "NilClass",
            Self::Bool(true) => "TrueClass",
            Self::Bool(false) => "FalseClass",
            Self::Int(_) | Self::Big(_) => "Integer",
            Self::Float(_) => "Float",
            Self::Str(_) => "String",
            Self::Symbol(_) => "Symbol",
            Self::Array(_) => "Array",
            Self::Hash(_) => "Hash",
            Self::Range(_) => "Range",
            Self::Regexp(_) => "Regexp",
            Self::Match(_) => "MatchData",
            Self::Time(_) => "Time",
            Self::EventTime(_) => "Fluent::EventTime",
            Self::Ext(..) => "MessagePack::ExtensionValue",
            Self::Class(_) => "Class",
        }
    }

    /// What an error calls it. Even `true` would be a value of the event.
    pub(crate) fn kind(&self) -> String {
        match (self, self.class()) {
            (Self::Nil, _) => "nil".into(),
            (Self::Bool(_), _) => "a boolean".into(),
            (_, class @ ("Integer" | "Array")) => format!("an {class}"),
            (_, class) => format!("a {class}"),
        }
    }

    pub(crate) fn is_not(&self, wanted: &str) -> Exception {
        error(format!("{} stands where {wanted} is needed", self.kind()))
    }

    /// An argument that must be a string.
    pub(crate) fn text(&self) -> Raises<&Text<'a>> {
        match self {
            Self::Str(text) => Ok(text),
            other => Err(other.is_not("a String")),
        }
    }

    /// An argument that must be a number, of which Ruby takes the whole part.
    pub(crate) fn int(&self) -> Raises<i64> {
        let number = match self {
            Self::Int(number) => Some(*number),
            Self::Float(number) => number.to_i64(),
            Self::EventTime(time) => Some(time.seconds),
            Self::Big(_) => None,
            other => return Err(other.is_not("an Integer")),
        };
        number.ok_or_else(|| error("a number is out of range"))
    }

    /// An argument that must be a number from zero up.
    pub(crate) fn count(&self) -> Raises<usize> {
        usize::try_from(self.int()?).map_err(|_| error("a count is negative"))
    }

    pub(crate) fn as_big(&self) -> Option<BigInt> {
        match self {
            Self::Int(number) => Some((*number).into()),
            Self::Big(number) => Some((**number).clone()),
            Self::EventTime(time) => Some(time.seconds.into()),
            _ => None,
        }
    }

    pub(crate) fn as_float(&self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(*number),
            Self::Int(number) => Some(*number as f64),
            other => other.as_big()?.to_f64(),
        }
    }

    pub(crate) fn integer(number: BigInt) -> Raises<Self> {
        match number.to_i64() {
            Some(small) => Ok(Self::Int(small)),
            None if number.bits() <= MAX_INTEGER_BITS => Ok(Self::Big(Rc::new(number))),
            None => Err(integer_too_large()),
        }
    }

    /// The whole part of a float.
    pub(crate) fn truncated(number: f64) -> Raises<Self> {
        let whole = BigInt::from_f64(number);
        Self::integer(whole.ok_or_else(|| error("Infinity or NaN cannot be made an Integer"))?)
    }
}

pub(crate) fn integer_too_large() -> Exception {
    error(format!("an Integer has more than {MAX_INTEGER_BITS} bits"))
}

impl<'a> Range<'a> {
    pub(crate) fn between(
        start: &Object<'a>,
        end: &Object<'a>,
        excludes_end: bool,
        budget: &Budget,
    ) -> Raises<Object<'a>> {
        if !start.is_nil() && !end.is_nil() && start.compare(end, budget, 0)?.is_none() {
            return raise(format!(
                "no range goes from {} to {}",
                start.kind(),
                end.kind()
            ));
        }
        let (start, end) = (start.clone(), end.clone());
        Ok(Object::Range(Rc::new(Self {
            start,
            end,
            excludes_end,
        })))
    }

    /// The places that it picks among `len`, or none if it starts outside them.
    pub(crate) fn within(&self, len: usize) -> Raises<Option<std::ops::Range<usize>>> {
        let place = |end: &Object<'_>| match end {
            Object::Nil => Ok(None),
            end => end
                .int()
                .map(|at| Some(if at < 0 { at + len as i64 } else { at })),
        };
        let (start, end) = (place(&self.start)?.unwrap_or(0), place(&self.end)?);
        let end = end.map_or(i64::MAX, |at| {
            at.saturating_add((!self.excludes_end).into())
        });
        let is_inside = (0..=len as i64).contains(&start);
        Ok(is_inside.then(|| start as usize..end.clamp(start, len as i64) as usize))
    }

    pub(crate) fn covers(&self, value: &Object<'a>, budget: &Budget) -> Raises<bool> {
        let is_after_start = self.start.is_nil()
            || self
                .start
                .compare(value, budget, 0)?
                .is_some_and(Ordering::is_le);
        let is_before = |order: Ordering| order.is_lt() || order.is_eq() && !self.excludes_end;
        Ok(is_after_start
            && (self.end.is_nil() || value.compare(&self.end, budget, 0)?.is_some_and(is_before)))
    }
}

impl<'a> Match<'a> {
    pub(crate) fn group(&self, number: usize) -> Option<Text<'a>> {
        let place = match number {
            0 => self.whole.clone(),
            _ => self.groups.get(number - 1)?.clone()?,
        };
        Some(self.text.slice(place))
    }

    pub(crate) fn names(&self) -> &[(String, Vec<usize>)] {
        self.regexp.as_ref().map_or(&[], Regexp::names)
    }

    pub(crate) fn named(&self, name: &[u8]) -> Raises<Option<Text<'a>>> {
        let found = self.names().iter().find(|it| it.0.as_bytes() == name);
        let (_, numbers) = found.ok_or_else(|| error("the pattern has no group of that name"))?;
        Ok(numbers.iter().rev().find_map(|&number| self.group(number)))
    }

    pub(crate) fn groups_from(&self, first: usize) -> Vec<Object<'a>> {
        (first..=self.groups.len())
            .map(|number| self.group(number).into())
            .collect()
    }
}

impl<'a> From<Value<'a>> for Object<'a> {
    fn from(value: Value<'a>) -> Self {
        match value {
            Value::Nil => Self::Nil,
            Value::Bool(flag) => Self::Bool(flag),
            Value::Int(number) => Self::Int(number),
            Value::Uint(number) => {
                i64::try_from(number).map_or_else(|_| Self::Big(Rc::new(number.into())), Self::Int)
            }
            Value::Float(number) => Self::Float(number),
            Value::Str(bytes) => Text::borrowed(bytes).into(),
            Value::Bin(bytes) => Text::borrowed(bytes).labelled(true).into(),
            Value::Ext(kind, payload) => Self::Ext(kind, payload),
            Value::Array(array) => Self::Array(List::Packed(array)),
            Value::Map(record) => Self::Hash(Map::Packed(record)),
        }
    }
}

impl<'a, T: Into<Object<'a>>> From<Option<T>> for Object<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Nil, Into::into)
    }
}

macro_rules! objects_from {
    ($($source:ty => $make:expr,)*) => {$(
        impl<'a> From<$source> for Object<'a> {
            fn from(value: $source) -> Self {
                $make(value)
            }
        }
    )*};
}

objects_from! {
    bool => Self::Bool,
    i64 => Self::Int,
    f64 => Self::Float,
    usize => |count| Self::Int(count as i64),
    Text<'a> => Self::Str,
    &'a str => |text| Self::Str(Text::borrowed(str::as_bytes(text))),
    String => |text| Self::Str(Text::owned(String::into_bytes(text))),
    Vec<Object<'a>> => |items| Self::Array(List::of(items)),
    Moment => |moment| Self::Time(Rc::new(Cell::new(moment))),
}
