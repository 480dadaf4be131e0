//! How a position travels between two logchutes.
//!
//! A frame's options and its ack each have one more key, whose value is a string. Other receivers
//! pass over such an option, and a sender that does not use it never sees the key.
//!
//! | In | Value | Means |
//! |---|---|---|
//! | A frame | `1 STREAM START END CHECK` | Its position |
//! | A frame without entries | `1 STREAM` | Which is the last position of this stream? |
//! | The ack of either | `1` | The receiver keeps positions |
//! | The ack of the question | `1 STREAM START END CHECK` | The answer, if the stream has a frame |
//!
//! `1` is the version, and the other numbers are hexadecimal.

use logchute_core::api::{Position, StreamId};
use logchute_event::Value;

/// The key in the options and in the ack.
pub(super) const KEY: &str = "logchute_position";

const VERSION: &str = "1";

/// What a frame says or asks about a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PositionOption {
    /// The frame has this position.
    At(Position),
    /// The frame has no entries, and asks for the last position of this stream.
    Query(StreamId),
}

/// What an ack says besides that the frame is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ack {
    /// Nothing. If the frame had a [`PositionOption`], the receiver keeps no positions.
    Plain,
    /// The receiver keeps positions. After a query, this is the stream's last.
    Marked(Option<Position>),
}

impl PositionOption {
    pub(super) fn encode(self) -> String {
        match self {
            Self::Query(stream) => format!("{VERSION} {stream:x}"),
            Self::At(it) => format!(
                "{VERSION} {:x} {:x} {:x} {:x}",
                it.stream, it.start, it.end, it.check
            ),
        }
    }

    /// `None` for another version, whose sender then learns from the plain ack that it is not read.
    pub(super) fn decode(value: Value<'_>) -> Result<Option<Self>, &'static str> {
        const UNREADABLE: &str =
            "`logchute_position` must be `1 STREAM START END CHECK` or `1 STREAM`, in hexadecimal";
        let mut words = value.as_str().ok_or(UNREADABLE)?.split(' ');
        match words.next() {
            Some(VERSION) => {}
            Some(other) if other.parse::<u32>().is_ok() => return Ok(None),
            _ => return Err(UNREADABLE),
        }
        let stream = StreamId::from_str_radix(words.next().unwrap_or_default(), 16);
        let stream = stream.map_err(|_| UNREADABLE)?;
        let numbers = [(); 4].map(|()| words.next().map(|it| u64::from_str_radix(it, 16).ok()));
        match numbers {
            [None, ..] => Ok(Some(Self::Query(stream))),
            [Some(Some(start)), Some(Some(end)), Some(Some(check)), None] => match start < end {
                true => Ok(Some(Self::At(Position {
                    stream,
                    start,
                    end,
                    check,
                }))),
                false => Err("its `logchute_position` must end after it starts"),
            },
            _ => Err(UNREADABLE),
        }
    }
}

impl Ack {
    /// The value of the key, if the ack has one.
    pub(super) fn encode(self) -> Option<String> {
        match self {
            Self::Plain => None,
            Self::Marked(None) => Some(VERSION.to_owned()),
            Self::Marked(Some(last)) => Some(PositionOption::At(last).encode()),
        }
    }

    /// `None` if the value is unreadable.
    pub(super) fn decode(value: Option<Value<'_>>) -> Option<Self> {
        match value {
            None => Some(Self::Plain),
            Some(value) if value.as_str() == Some(VERSION) => Some(Self::Marked(None)),
            Some(value) => match PositionOption::decode(value) {
                Ok(Some(PositionOption::At(last))) => Some(Self::Marked(Some(last))),
                _ => None,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_has_this_form_on_the_wire() {
        let position = Position {
            stream: StreamId::MAX,
            start: 16,
            end: 255,
            check: u64::MAX,
        };
        let text = "1 ffffffffffffffffffffffffffffffff 10 ff ffffffffffffffff";
        let (option, value) = (PositionOption::At(position), Value::Str(text.as_bytes()));
        assert_eq!(option.encode(), text);
        assert_eq!(PositionOption::decode(value), Ok(Some(option)));
        assert_eq!(Ack::decode(Some(value)), Some(Ack::Marked(Some(position))));
        assert_eq!(Ack::decode(Some(Value::Str(b"1 a"))), None);
    }
}
