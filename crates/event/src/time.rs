//! The time of an event, and the forms it is sent in.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::Value;

const NANOS_PER_SECOND: u32 = 1_000_000_000;

/// The extension type of Fluentd's EventTime.
pub(crate) const EVENT_TIME: i8 = 0;

/// The extension type of MessagePack's own timestamp.
pub(crate) const TIMESTAMP: i8 = -1;

/// The moment of an event, since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time {
    /// Whole seconds.
    pub seconds: i64,
    /// Nanoseconds, below one second.
    pub nanos: u32,
}

impl Time {
    /// The system clock's time.
    pub fn now() -> Self {
        let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
        let elapsed = elapsed.unwrap_or_default();
        Self::carrying(elapsed.as_secs() as i64, elapsed.subsec_nanos())
    }

    /// The start of a second.
    #[inline]
    pub fn from_seconds(seconds: i64) -> Self {
        Self { seconds, nanos: 0 }
    }

    /// Fractional seconds, to the microsecond: for present dates the further digits are noise.
    pub fn from_float(seconds: f64) -> Option<Self> {
        let whole = seconds.floor();
        let micros = ((seconds - whole) * 1e6).round() as u32;
        (whole.abs() < i64::MAX as f64).then(|| Self::carrying(whole as i64, micros * 1000))
    }

    /// Reads an integer, a float, an EventTime, a MessagePack timestamp, or Fluent Bit's
    /// `[time, metadata]` holding one of those.
    #[inline(always)]
    pub fn from_value(value: Value<'_>) -> Option<Self> {
        let value = match value {
            Value::Array(array) => array.items().next()?,
            scalar => scalar,
        };
        match value {
            Value::Uint(seconds) => seconds.try_into().ok().map(Self::from_seconds),
            Value::Int(seconds) => Some(Self::from_seconds(seconds)),
            Value::Float(seconds) => Self::from_float(seconds),
            Value::Ext(kind, payload) => Self::from_ext(kind, payload),
            _ => None,
        }
    }

    /// Reads an EventTime (type 0) or a MessagePack timestamp (type -1).
    #[inline(always)]
    pub fn from_ext(kind: i8, payload: &[u8]) -> Option<Self> {
        let (&first, rest) = payload.split_first_chunk()?;
        let first = u32::from_be_bytes(first);
        let (seconds, nanos) = match (kind, rest.len()) {
            (EVENT_TIME, 4) => (first.into(), u32::from_be_bytes(*rest.first_chunk()?)),
            (TIMESTAMP, 0) => (first.into(), 0),
            (TIMESTAMP, 4) => {
                let packed = i64::from_be_bytes(*payload.first_chunk()?);
                (packed & ((1 << 34) - 1), first >> 2)
            }
            (TIMESTAMP, 8) => (i64::from_be_bytes(*rest.first_chunk()?), first),
            _ => return None,
        };
        Some(Self::carrying(seconds, nanos))
    }

    /// Whether it lies before March 1973, as a duration or a date such as 20240517 does when it is
    /// read as seconds.
    #[inline]
    pub fn is_too_small_for_seconds(self) -> bool {
        self.seconds < 100_000_000
    }

    /// Whether it lies after the year 5000, as milliseconds do when they are read as seconds.
    #[inline]
    pub fn is_too_large_for_seconds(self) -> bool {
        self.seconds >= 100_000_000_000
    }

    /// The whole ticks since the epoch, of a clock with 1000 for milliseconds and so on.
    #[inline]
    pub fn ticks<const PER_SECOND: u32>(self) -> i64 {
        let whole = self.seconds.saturating_mul(PER_SECOND.into());
        whole.saturating_add((self.nanos / (NANOS_PER_SECOND / PER_SECOND)).into())
    }

    #[inline]
    fn carrying(seconds: i64, nanos: u32) -> Self {
        Self {
            seconds: seconds.saturating_add((nanos / NANOS_PER_SECOND).into()),
            nanos: nanos % NANOS_PER_SECOND,
        }
    }
}
