//! Whole values, borrowed from their encoding.

use crate::time::EVENT_TIME;
use crate::{Cursor, Fields, Time, Token};

/// One MessagePack value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// Nil.
    Nil,
    /// True or false.
    Bool(bool),
    /// An integer from zero up, however it was encoded.
    Uint(u64),
    /// An integer below zero.
    Int(i64),
    /// A float of either width.
    Float(f64),
    /// A string, which need not be valid UTF-8.
    Str(&'a [u8]),
    /// Binary data.
    Bin(&'a [u8]),
    /// An extension type and its payload.
    Ext(i8, &'a [u8]),
    /// An array.
    Array(Array<'a>),
    /// A map.
    Map(Record<'a>),
}

impl<'a> Value<'a> {
    /// The value that `bytes` begins with.
    #[inline]
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        Cursor::new(bytes).value()
    }

    /// The contents of a string or of binary data. Senders use the two alike.
    #[inline]
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        match self {
            Self::Str(bytes) | Self::Bin(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The same, if it is valid UTF-8.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// The time in an EventTime, the one extension that Fluentd knows.
    #[inline]
    pub(crate) fn as_event_time(self) -> Option<Time> {
        match self {
            Self::Ext(EVENT_TIME, payload) => Time::from_ext(EVENT_TIME, payload),
            _ => None,
        }
    }
}

/// One MessagePack map, in the bytes it arrived in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a>(&'a [u8]);

impl<'a> Record<'a> {
    /// Wraps bytes that have been scanned as one whole map. Other bytes read as a shorter record.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The encoded map.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// The keys and values as they were sent, repeated keys included.
    #[inline]
    pub fn entries(self) -> Entries<'a> {
        Entries(Items::inside(self.0))
    }

    /// The keys and values as Ruby sees them: the last value of a repeated key takes its first place.
    pub fn fields(self) -> Fields<'a> {
        Fields::of(self)
    }

    /// The value of a field. Of repeated keys the last counts, as in Ruby.
    pub fn get(self, key: impl AsRef<[u8]>) -> Option<Value<'a>> {
        let key = Some(key.as_ref());
        let named = self.entries().filter(|(name, _)| name.as_bytes() == key);
        named.last().map(|(_, value)| value)
    }
}

/// One MessagePack array, in the bytes it arrived in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Array<'a>(&'a [u8]);

impl<'a> Array<'a> {
    /// Wraps bytes that have been scanned as one whole array. Other bytes read as a shorter one.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The encoded array.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// The values, in order.
    #[inline]
    pub fn items(self) -> Items<'a> {
        Items::inside(self.0)
    }

    /// The value at `index`, which counts from the end if it is negative.
    pub fn get(self, index: i64) -> Option<Value<'a>> {
        let from_start = match index {
            0.. => index,
            _ => index + self.items().declared() as i64,
        };
        self.items().nth(usize::try_from(from_start).ok()?)
    }
}

/// The values in a container.
#[derive(Clone, Debug)]
pub struct Items<'a> {
    cursor: Cursor<'a>,
    left: usize,
}

impl<'a> Items<'a> {
    #[inline]
    fn inside(container: &'a [u8]) -> Self {
        let mut cursor = Cursor::new(container);
        let left = match cursor.token() {
            Some(Token::Array(len)) => len as usize,
            Some(Token::Map(len)) => (len as usize).saturating_mul(2),
            _ => 0,
        };
        Self { cursor, left }
    }

    /// How many are still to come, by the container's header.
    pub fn declared(&self) -> usize {
        self.left
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Value<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Value<'a>> {
        self.left = self.left.checked_sub(1)?;
        self.cursor.value()
    }
}

/// The keys and values of a map, as they were sent.
#[derive(Clone, Debug)]
pub struct Entries<'a>(Items<'a>);

impl<'a> Entries<'a> {
    /// How many are still to come, by the map's header.
    pub fn declared(&self) -> usize {
        self.0.left / 2
    }

    /// The encoding of those still to come.
    pub fn bytes(&self) -> &'a [u8] {
        self.0.cursor.rest()
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = (Value<'a>, Value<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?, self.0.next()?))
    }
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        u64::try_from(number).map_or(Self::Int(number), Self::Uint)
    }
}
