//! Reading MessagePack piece by piece.

use crate::{Array, Record, Value, value_len};

/// A scalar, or the header of a container whose contents follow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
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
    /// This many values follow.
    Array(u32),
    /// This many keys follow, each with its value.
    Map(u32),
}

impl<'a> Token<'a> {
    /// The value of a scalar, and nil for the header of a container.
    #[inline(always)]
    pub(crate) fn scalar(self) -> Value<'a> {
        match self {
            Self::Nil | Self::Array(_) | Self::Map(_) => Value::Nil,
            Self::Bool(value) => Value::Bool(value),
            Self::Uint(value) => Value::Uint(value),
            Self::Int(value) => Value::Int(value),
            Self::Float(value) => Value::Float(value),
            Self::Str(bytes) => Value::Str(bytes),
            Self::Bin(bytes) => Value::Bin(bytes),
            Self::Ext(kind, bytes) => Value::Ext(kind, bytes),
        }
    }
}

/// A position in MessagePack. Each read gives `None` where the bytes end or are malformed.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    /// A cursor at the start of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The bytes not yet read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// Steps over one whole value and returns its encoding.
    #[inline]
    pub fn raw(&mut self) -> Option<&'a [u8]> {
        self.take(value_len(self.0)?)
    }

    /// Reads one whole value.
    #[inline(always)]
    pub fn value(&mut self) -> Option<Value<'a>> {
        let start = *self;
        let whole = |cursor: &mut Self| {
            *cursor = start;
            cursor.raw()
        };
        Some(match self.token()? {
            Token::Array(_) => Value::Array(Array::new(whole(self)?)),
            Token::Map(_) => Value::Map(Record::new(whole(self)?)),
            scalar => scalar.scalar(),
        })
    }

    /// Reads a scalar, or enters a container.
    #[inline(always)]
    pub fn token(&mut self) -> Option<Token<'a>> {
        let [marker] = self.fixed()?;
        // Short strings are most of a log, and a comparison predicts better than the jump table.
        if marker & 0xe0 == 0xa0 {
            return self.take((marker & 0x1f).into()).map(Token::Str);
        }
        Some(match marker {
            0x00..=0x7f => Token::Uint(marker.into()),
            0x80..=0x8f => Token::Map((marker & 0x0f).into()),
            0x90..=0x9f => Token::Array((marker & 0x0f).into()),
            0xc0 => Token::Nil,
            0xc2 => Token::Bool(false),
            0xc3 => Token::Bool(true),
            0xc4 => Token::Bin(self.counted::<1>()?),
            0xc5 => Token::Bin(self.counted::<2>()?),
            0xc6 => Token::Bin(self.counted::<4>()?),
            0xc7 => self.unsigned::<1>().and_then(|len| self.ext(len))?,
            0xc8 => self.unsigned::<2>().and_then(|len| self.ext(len))?,
            0xc9 => self.unsigned::<4>().and_then(|len| self.ext(len))?,
            0xca => Token::Float(f32::from_be_bytes(self.fixed()?).into()),
            0xcb => Token::Float(f64::from_be_bytes(self.fixed()?)),
            0xcc => Token::Uint(self.unsigned::<1>()?),
            0xcd => Token::Uint(self.unsigned::<2>()?),
            0xce => Token::Uint(self.unsigned::<4>()?),
            0xcf => Token::Uint(self.unsigned::<8>()?),
            0xd0 => signed(i8::from_be_bytes(self.fixed()?).into()),
            0xd1 => signed(i16::from_be_bytes(self.fixed()?).into()),
            0xd2 => signed(i32::from_be_bytes(self.fixed()?).into()),
            0xd3 => signed(i64::from_be_bytes(self.fixed()?)),
            0xd4..=0xd8 => self.ext(1 << (marker - 0xd4))?,
            0xd9 => Token::Str(self.counted::<1>()?),
            0xda => Token::Str(self.counted::<2>()?),
            0xdb => Token::Str(self.counted::<4>()?),
            0xdc => Token::Array(self.unsigned::<2>()? as u32),
            0xdd => Token::Array(self.unsigned::<4>()? as u32),
            0xde => Token::Map(self.unsigned::<2>()? as u32),
            0xdf => Token::Map(self.unsigned::<4>()? as u32),
            0xe0..=0xff => Token::Int((marker as i8).into()),
            _ => return None,
        })
    }

    #[inline(always)]
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(len)?;
        self.0 = rest;
        Some(taken)
    }

    #[inline(always)]
    fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (taken, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*taken)
    }

    #[inline(always)]
    fn unsigned<const N: usize>(&mut self) -> Option<u64> {
        let mut wide = [0; 8];
        wide[8 - N..].copy_from_slice(&self.fixed::<N>()?);
        Some(u64::from_be_bytes(wide))
    }

    #[inline(always)]
    fn counted<const N: usize>(&mut self) -> Option<&'a [u8]> {
        let len = self.unsigned::<N>()?;
        self.take(len as usize)
    }

    #[inline(always)]
    fn ext(&mut self, len: u64) -> Option<Token<'a>> {
        let [kind] = self.fixed()?;
        Some(Token::Ext(kind as i8, self.take(len as usize)?))
    }
}

#[inline(always)]
fn signed(value: i64) -> Token<'static> {
    u64::try_from(value).map_or(Token::Int(value), Token::Uint)
}
