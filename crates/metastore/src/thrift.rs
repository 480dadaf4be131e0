//! Thrift's binary protocol, as trees of values. A tree that is written again has the same bytes.

use std::io;
use std::pin::Pin;

/// The most memory that one message may take. A table of 10,000 columns takes about 2 MiB.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// The metastore's objects are nested less than ten deep.
const MAX_DEPTH: usize = 32;

const VERSION: [u8; 3] = [0x80, 1, 0];

/// The kind of a message that asks.
pub const CALL: u8 = 1;
/// The kind of one that holds a result or a declared exception.
pub const REPLY: u8 = 2;
/// The kind of one that holds any other failure.
pub const EXCEPTION: u8 = 3;

const STOP: u8 = 0;
const BOOL: u8 = 2;
const BYTE: u8 = 3;
const DOUBLE: u8 = 4;
const I16: u8 = 6;
const I32: u8 = 8;
const I64: u8 = 10;
const STRING: u8 = 11;
const STRUCT: u8 = 12;
const MAP: u8 = 13;
const SET: u8 = 14;
const LIST: u8 = 15;
const UUID: u8 = 16;

/// A value of any type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A type of a fixed size, and its bytes.
    Scalar(u8, Vec<u8>),
    /// Text or bytes.
    String(Vec<u8>),
    /// A struct or an exception.
    Struct(Struct),
    /// The types of its keys and values, and its entries.
    Map([u8; 2], Vec<(Value, Value)>),
    /// Whether it is a list or a set, the type of its items, and those.
    Sequence([u8; 2], Vec<Value>),
}

/// Fields by their numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Struct(Vec<(i16, Value)>);

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Scalar(BOOL, vec![flag.into()])
    }
}

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self::Scalar(I32, number.to_be_bytes().into())
    }
}

impl From<Struct> for Value {
    fn from(fields: Struct) -> Self {
        Self::Struct(fields)
    }
}

impl Value {
    /// A list of strings.
    pub fn strings(items: &[String]) -> Self {
        let items = items.iter().map(|it| it.as_str().into());
        Self::Sequence([LIST, STRING], items.collect())
    }

    /// A list of structs.
    pub fn structs(items: impl IntoIterator<Item = Struct>) -> Self {
        Self::Sequence(
            [LIST, STRUCT],
            items.into_iter().map(Self::Struct).collect(),
        )
    }

    /// A map from strings to strings.
    pub fn properties<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let entries = entries.into_iter().map(|(k, v)| (k.into(), v.into()));
        Self::Map([STRING; 2], entries.collect())
    }

    /// Its text, if it is a string in UTF-8.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::String(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// Its fields, if it is a struct.
    pub fn fields(&self) -> Option<&Struct> {
        match self {
            Self::Struct(fields) => Some(fields),
            _ => None,
        }
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Scalar(kind, _) | Self::Sequence([kind, _], _) => *kind,
            Self::String(_) => STRING,
            Self::Struct(_) => STRUCT,
            Self::Map(..) => MAP,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Scalar(_, bytes) => out.extend(bytes),
            Self::String(bytes) => write_string(bytes, out),
            Self::Struct(fields) => fields.write(out),
            Self::Map(kinds, entries) => {
                out.extend(kinds);
                out.extend((entries.len() as u32).to_be_bytes());
                for (key, value) in entries {
                    key.write(out);
                    value.write(out);
                }
            }
            Self::Sequence([_, kind], items) => {
                out.push(*kind);
                out.extend((items.len() as u32).to_be_bytes());
                items.iter().for_each(|item| item.write(out));
            }
        }
    }
}

fn write_string(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u32).to_be_bytes());
    out.extend(bytes);
}

impl Struct {
    /// The same, with this field added or replaced.
    pub fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        match self.0.iter_mut().find(|(other, _)| *other == id) {
            Some((_, old)) => *old = value.into(),
            None => self.0.push((id, value.into())),
        }
        self
    }

    /// Its first field. A call's result has at most one.
    pub fn into_first(self) -> Option<(i16, Value)> {
        self.0.into_iter().next()
    }

    /// A field of any type.
    pub fn get(&self, id: i16) -> Option<&Value> {
        let (_, value) = self.0.iter().find(|(other, _)| *other == id)?;
        Some(value)
    }

    /// A string, which is empty if the field is missing or of another type.
    pub fn text(&self, id: i16) -> &str {
        self.get(id).and_then(Value::text).unwrap_or_default()
    }

    /// An `i32`.
    pub fn number(&self, id: i16) -> Option<i32> {
        match self.get(id)? {
            Value::Scalar(I32, bytes) => Some(i32::from_be_bytes(bytes[..].try_into().ok()?)),
            _ => None,
        }
    }

    /// A struct, which is empty likewise.
    pub fn child(&self, id: i16) -> &Self {
        static EMPTY: Struct = Struct(Vec::new());
        self.get(id).and_then(Value::fields).unwrap_or(&EMPTY)
    }

    /// The items of a list, of which there are none likewise.
    pub fn items(&self, id: i16) -> &[Value] {
        match self.get(id) {
            Some(Value::Sequence(_, items)) => items,
            _ => &[],
        }
    }

    /// What a map of strings has for `key`.
    pub fn property(&self, id: i16, key: &str) -> Option<&str> {
        let Value::Map(_, entries) = self.get(id)? else {
            return None;
        };
        let (_, value) = entries.iter().find(|(it, _)| it.text() == Some(key))?;
        value.text()
    }

    fn write(&self, out: &mut Vec<u8>) {
        for (id, value) in &self.0 {
            out.push(value.kind());
            out.extend(id.to_be_bytes());
            value.write(out);
        }
        out.push(STOP);
    }
}

/// Where a message is read from. Messages state no length, so they are parsed as they arrive.
pub trait Source: Send {
    /// Reads exactly this many bytes.
    fn fill(&mut self, bytes: &mut [u8]) -> impl Future<Output = io::Result<()>> + Send;
}

impl<T: tokio::io::AsyncRead + Unpin + Send> Source for T {
    async fn fill(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        let read = tokio::io::AsyncReadExt::read_exact(self, bytes).await;
        read.map(drop)
    }
}

/// A call or its answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// [`CALL`], [`REPLY`] or [`EXCEPTION`].
    pub kind: u8,
    /// The call's name.
    pub method: String,
    /// The call's number, which its answer repeats.
    pub sequence: u32,
    /// The arguments or the result.
    pub body: Struct,
}

impl Message {
    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = VERSION.to_vec();
        out.push(self.kind);
        write_string(self.method.as_bytes(), &mut out);
        out.extend(self.sequence.to_be_bytes());
        self.body.write(&mut out);
        out
    }

    /// Reads one, and nothing beyond it. One that is malformed or too large is `InvalidData`.
    pub async fn read(source: &mut impl Source) -> io::Result<Self> {
        let mut reader = Reader {
            source,
            room: MAX_MESSAGE_BYTES,
        };
        let [version @ .., kind] = reader.array::<4>().await?;
        if version != VERSION {
            return Err(invalid("is not in Thrift's binary protocol"));
        }
        Ok(Self {
            kind,
            method: String::from_utf8_lossy(&reader.string().await?).into_owned(),
            sequence: u32::from_be_bytes(reader.array().await?),
            body: reader.fields(0).await?,
        })
    }
}

/// The error for an answer with this fault.
pub(crate) fn invalid(fault: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("its answer {fault}"))
}

struct Reader<'a, S> {
    source: &'a mut S,
    /// How much more memory the message may take.
    room: usize,
}

type Nested<'a> = Pin<Box<dyn Future<Output = io::Result<Value>> + Send + 'a>>;

impl<S: Source> Reader<'_, S> {
    fn spend(&mut self, bytes: usize) -> io::Result<()> {
        let too_large = || invalid(&format!("is over {} MiB", MAX_MESSAGE_BYTES >> 20));
        self.room = self.room.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }

    async fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.source.fill(&mut bytes).await?;
        Ok(bytes)
    }

    async fn length(&mut self) -> io::Result<usize> {
        Ok(u32::from_be_bytes(self.array().await?) as usize)
    }

    async fn bytes(&mut self, length: usize) -> io::Result<Vec<u8>> {
        self.spend(length)?;
        let mut bytes = vec![0; length];
        self.source.fill(&mut bytes).await?;
        Ok(bytes)
    }

    async fn string(&mut self) -> io::Result<Vec<u8>> {
        let length = self.length().await?;
        self.bytes(length).await
    }

    async fn fields(&mut self, depth: usize) -> io::Result<Struct> {
        let mut fields = Vec::new();
        loop {
            let [kind] = self.array().await?;
            if kind == STOP {
                return Ok(Struct(fields));
            }
            let id = i16::from_be_bytes(self.array().await?);
            fields.push((id, self.value(kind, depth + 1).await?));
        }
    }

    fn value(&mut self, kind: u8, depth: usize) -> Nested<'_> {
        Box::pin(async move {
            if depth > MAX_DEPTH {
                return Err(invalid("is nested too deeply"));
            }
            self.spend(size_of::<(i16, Value)>())?;
            Ok(match kind {
                BOOL | BYTE => Value::Scalar(kind, self.bytes(1).await?),
                I16 => Value::Scalar(kind, self.bytes(2).await?),
                I32 => Value::Scalar(kind, self.bytes(4).await?),
                I64 | DOUBLE => Value::Scalar(kind, self.bytes(8).await?),
                UUID => Value::Scalar(kind, self.bytes(16).await?),
                STRING => Value::String(self.string().await?),
                STRUCT => Value::Struct(self.fields(depth).await?),
                MAP => {
                    let (kinds, mut entries) = (self.array::<2>().await?, Vec::new());
                    for _ in 0..self.length().await? {
                        let key = self.value(kinds[0], depth + 1).await?;
                        entries.push((key, self.value(kinds[1], depth + 1).await?));
                    }
                    Value::Map(kinds, entries)
                }
                SET | LIST => {
                    let ([item], mut items) = (self.array::<1>().await?, Vec::new());
                    for _ in 0..self.length().await? {
                        items.push(self.value(item, depth + 1).await?);
                    }
                    Value::Sequence([kind, item], items)
                }
                _ => return Err(invalid("holds a type that Thrift does not have")),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tests::finish;

    const HEAD: &[u8] = b"\x80\x01\x00\x02\0\0\0\x01m\0\0\0\x07";

    fn read(body: &[u8]) -> io::Result<Message> {
        finish(Message::read(&mut &[HEAD, body].concat()[..]))
    }

    #[test]
    fn a_message_with_every_type_is_written_as_it_was_read() {
        let body: &[&[u8]] = &[
            b"\x02\0\x01\x01",
            b"\x03\0\x02\xff",
            b"\x04\0\x03\x7f\xf8\0\0\0\0\0\x01",
            b"\x06\0\x04\xff\xfe",
            b"\x08\0\x05\0\0\x01\0",
            b"\x0a\0\x06\x80\0\0\0\0\0\0\0",
            b"\x0b\0\x07\0\0\0\x02\xffa",
            b"\x0c\xff\xff\x0b\0\x01\0\0\0\x01x\0",
            b"\x0d\0\x09\x0b\x0b\0\0\0\x01\0\0\0\x01k\0\0\0\x01v",
            b"\x0e\0\x0a\x0c\0\0\0\0",
            b"\x0f\0\x0b\x02\0\0\0\x02\x01\0",
            b"\x10\0\x0c0123456789abcdef\0",
        ];
        let message = read(&body.concat()).unwrap();
        assert_eq!(message.encode(), [HEAD, &body.concat()].concat());
        assert_eq!((&*message.method, message.sequence), ("m", 7));
        assert_eq!(message.body.number(5), Some(256));
        assert_eq!(message.body.child(-1).text(1), "x");
        assert_eq!(message.body.property(9, "k"), Some("v"));
    }

    #[test]
    fn what_is_too_large_or_too_deep_is_refused() {
        let reason = |body: &[u8]| read(body).unwrap_err().to_string();
        assert!(reason(b"\x0b\0\x01\x7f\xff\xff\xff").contains("over 16 MiB"));
        assert!(reason(&b"\x0c\0\x01".repeat(100)).contains("too deeply"));
        // Each of these bytes would become a value many times its size.
        let flags = [&b"\x0f\0\x01\x02\xff\xff\xff\xff"[..], &[1; 1 << 20]].concat();
        assert!(reason(&flags).contains("over 16 MiB"));
    }

    proptest! {
        #[test]
        fn any_bytes_are_refused_or_kept(body in prop::collection::vec(0..17u8, 0..60)) {
            if let Ok(message) = read(&body) {
                prop_assert!([HEAD, &body].concat().starts_with(&message.encode()));
            }
        }
    }
}
