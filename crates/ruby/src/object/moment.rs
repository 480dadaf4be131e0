//! Ruby's `Time`, which keeps the exact value of a float that is added to it.

use std::cmp::Ordering;
use std::sync::LazyLock;

use logchute_event::{Time, Zone, ZonedTime};
use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::ToPrimitive;

use crate::error::{Raises, error};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// A nanosecond has so many binary places, which holds any float from a millisecond up.
const PLACES: u32 = 56;

const UNITS_PER_SECOND: i128 = NANOS_PER_SECOND << PLACES;

static LOCAL: LazyLock<Zone> = LazyLock::new(Zone::local);

/// The zone that a time is shown in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clock {
    Local,
    Utc,
    /// Seconds east of UTC.
    Fixed(i32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    seconds: i64,
    /// The part of a second, in [`UNITS_PER_SECOND`].
    units: i128,
    pub(crate) clock: Clock,
}

impl Clock {
    pub(crate) fn zone(self) -> Zone {
        match self {
            Self::Local => LOCAL.clone(),
            Self::Utc => Zone::utc(),
            Self::Fixed(seconds) => Zone::fixed(seconds).unwrap_or_else(Zone::utc),
        }
    }
}

impl Moment {
    pub(crate) fn local(time: Time) -> Self {
        Self {
            seconds: time.seconds,
            units: i128::from(time.nanos) << PLACES,
            clock: Clock::Local,
        }
    }

    pub(crate) fn on(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    pub(crate) fn time(self) -> Time {
        Time {
            seconds: self.seconds,
            nanos: (self.units >> PLACES) as u32,
        }
    }

    pub(crate) fn zoned(self) -> ZonedTime {
        self.clock.zone().at(self.time())
    }

    pub(crate) fn order(self, other: Self) -> Ordering {
        (self.seconds, self.units).cmp(&(other.seconds, other.units))
    }

    pub(crate) fn plus_nanos(self, nanos: i128) -> Raises<Self> {
        self.plus(
            nanos / NANOS_PER_SECOND,
            (nanos % NANOS_PER_SECOND) << PLACES,
        )
    }

    pub(crate) fn plus_seconds(self, seconds: f64) -> Raises<Self> {
        // 10^9 is 5^9 times 2^9, and scaling by a power of two is exact.
        let scaled = (seconds.fract() * 2f64.powi(PLACES as i32 + 9)) as i128;
        let whole = if seconds.is_nan() {
            i128::MAX
        } else {
            seconds as i128
        };
        self.plus(whole, scaled * 5i128.pow(9))
    }

    fn plus(self, seconds: i128, units: i128) -> Raises<Self> {
        let units = self.units + units;
        let seconds =
            seconds.saturating_add(i128::from(self.seconds) + units.div_euclid(UNITS_PER_SECOND));
        Ok(Self {
            seconds: seconds
                .try_into()
                .map_err(|_| error("a Time is out of range"))?,
            units: units.rem_euclid(UNITS_PER_SECOND),
            clock: self.clock,
        })
    }

    /// The seconds since `earlier`.
    pub(crate) fn since(self, earlier: Self) -> f64 {
        let seconds = i128::from(self.seconds) - i128::from(earlier.seconds);
        let units = self.units - earlier.units;
        if units == 0 {
            return seconds as f64;
        }
        // Ruby divides two floats: whole nanoseconds by a billion, or else the reduced fraction.
        if units % (1 << PLACES) == 0 {
            return (seconds * NANOS_PER_SECOND + (units >> PLACES)) as f64 / 1e9;
        }
        let common = units.gcd(&UNITS_PER_SECOND);
        let denominator = UNITS_PER_SECOND / common;
        (seconds * BigInt::from(denominator) + units / common)
            .to_f64()
            .unwrap_or(f64::NAN)
            / denominator as f64
    }

    /// With so many decimal places, by `round`, `floor` or `ceil`.
    pub(crate) fn rounded(self, how: &str, digits: usize) -> Raises<Self> {
        let unit = 10_i128.pow(9 - digits.min(9) as u32) << PLACES;
        let bias = match how {
            "round" => unit / 2,
            "ceil" => unit - 1,
            _ => 0,
        };
        self.plus(0, (self.units + bias) / unit * unit - self.units)
    }

    pub(crate) fn to_f(self) -> f64 {
        self.since(Self::local(Time::from_seconds(0)))
    }

    /// `to_s`, or with the fraction of a second `inspect`.
    pub(crate) fn show(self, has_fraction: bool) -> String {
        let zoned = self.zoned();
        let mut text = zoned.format("%F %T");
        if has_fraction {
            text += zoned
                .format(".%N")
                .trim_end_matches('0')
                .trim_end_matches('.');
        }
        text + &zoned.format(if self.clock == Clock::Utc {
            " UTC"
        } else {
            " %z"
        })
    }
}
