//! Time slices, and when what waits is due.

use std::ops::Range;
use std::time::Duration;

use logchute_buffer::{Limit, Waiting};
use logchute_event::Zone;

/// Late events of one slice are gathered for this long, so that each does not cost a write.
const LATE_MILLIS: i64 = 1000;
/// A host's flushes are shifted by at most this, which spreads many collectors and delays little.
const MAX_OFFSET_MILLIS: i64 = 5000;
/// A time further ahead than this is taken for a mistake.
pub const FAR_AHEAD_SECONDS: i64 = 86_400;
/// The slice of all records where time is no chunk key. It is part of the buffer's format.
pub const NO_SLICE: i64 = i64::MIN;

/// Cuts time into slices by the clock of a zone.
#[derive(Clone, Debug)]
pub struct Slices {
    /// The length of a slice.
    pub seconds: i64,
    /// The zone in which slices begin at round times.
    pub zone: Zone,
}

impl Slices {
    /// The slice that holds `moment`. Where clocks change, a day has 23 or 25 hours.
    pub fn around(&self, moment: i64) -> Range<i64> {
        let offset = i64::from(self.zone.offset_at(moment));
        let start = moment.saturating_sub(moment.saturating_add(offset).rem_euclid(self.seconds));
        let end = start.saturating_add(self.seconds);
        // A boundary beyond a change of the clocks moves with it, unless that hour is a slice too.
        let shifted = |boundary: i64| {
            let shift = offset - i64::from(self.zone.offset_at(boundary));
            let moved = boundary.saturating_add(shift);
            if shift.abs() >= self.seconds {
                boundary
            } else if self.zone.offset_at(moved) == self.zone.offset_at(boundary) {
                moved
            } else {
                // The clocks skip the boundary, as they skip midnight in Santiago.
                self.change_between(boundary.min(moved), boundary.max(moved))
            }
        };
        shifted(start).min(moment)..shifted(end).max(moment.saturating_add(1))
    }

    /// The first second after `before` that has the offset of `after`.
    fn change_between(&self, mut before: i64, mut after: i64) -> i64 {
        while after - before > 1 {
            let middle = before.midpoint(after);
            match self.zone.offset_at(middle) == self.zone.offset_at(after) {
                true => after = middle,
                false => before = middle,
            }
        }
        after
    }
}

/// The flush settings of an output.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// Its slices, if time is a chunk key.
    pub slices: Option<Slices>,
    /// `timekey_wait`.
    pub wait: Duration,
    /// `flush_interval` in interval mode, zero in immediate mode, and `None` in lazy mode.
    pub interval: Option<Duration>,
    /// `chunk_limit_size`.
    pub chunk_bytes: u64,
    /// `chunk_limit_records`.
    pub chunk_records: u64,
    /// A digest of the host name, so that collectors do not all flush in the same instant.
    pub spread: u64,
}

impl Schedule {
    /// The first second of the slice that holds `moment`.
    pub fn slice_of(&self, moment: i64) -> i64 {
        self.slices
            .as_ref()
            .map_or(NO_SLICE, |slices| slices.around(moment).start)
    }

    /// One chunk's worth of records, and no more than `max_bytes` of them.
    pub fn chunk_limit(&self, max_bytes: u64) -> Limit {
        Limit {
            records: self.chunk_records,
            max_bytes: self.chunk_bytes.min(max_bytes),
            ..Limit::NONE
        }
    }

    fn offset_millis(&self, period_millis: i64) -> i64 {
        (self.spread % ((period_millis / 10).min(MAX_OFFSET_MILLIS) as u64 + 1)) as i64
    }

    /// The first boundary after `since`. Boundaries are fixed to the wall clock and never drift.
    fn boundary(&self, period_millis: i64, since: i64) -> i64 {
        since + period_millis
            - (since - self.offset_millis(period_millis)).rem_euclid(period_millis)
    }

    /// The end of `timekey_wait` for a span that ends at second `end`.
    pub fn waited_at(&self, end: i64) -> i64 {
        let wait = self.wait.as_millis() as i64;
        end.saturating_mul(1000)
            .saturating_add(wait + self.offset_millis(wait))
    }

    /// When `slice` is over and waited for. One that lies far ahead of `since`, by a sender's wrong
    /// clock or unit, is not waited for longer than a day.
    pub fn slice_over(&self, slice: i64, since: i64) -> Option<i64> {
        let slices = self.slices.as_ref()?;
        let latest_end = since / 1000 + slices.seconds + FAR_AHEAD_SECONDS;
        Some(self.waited_at(slices.around(slice).end.min(latest_end)))
    }

    fn slice_due(&self, slice: i64, since: i64) -> Option<i64> {
        let over = self.slice_over(slice, since)?;
        Some(if since < over {
            over
        } else {
            self.boundary(LATE_MILLIS, since)
        })
    }

    /// Whether a size limit makes `waiting` due.
    pub fn is_reached_by(&self, waiting: &Waiting) -> bool {
        waiting.bytes >= self.chunk_bytes || waiting.records >= self.chunk_records
    }

    /// When `waiting`, which has been there since `since`, is to be written.
    pub fn due(&self, waiting: &Waiting, since: i64) -> Option<i64> {
        if self.is_reached_by(waiting) {
            return Some(since);
        }
        let slice_due = || self.slice_due(waiting.marks.slice, since);
        let Some(interval) = self.interval.map(|it| it.as_millis() as i64) else {
            return slice_due();
        };
        if interval == 0 {
            return Some(since);
        }
        // Only an interval longer than a slice is cut short, so a file gets one write per interval.
        let outlasts_slice = self
            .slices
            .as_ref()
            .is_some_and(|it| interval / 1000 > it.seconds);
        let sooner = outlasts_slice.then(slice_due).flatten().unwrap_or(i64::MAX);
        Some(self.boundary(interval, since).min(sooner))
    }
}

#[cfg(test)]
mod tests {
    use logchute_buffer::Marks;

    use super::*;

    fn slices(seconds: i64, zone: &str) -> Slices {
        Slices {
            seconds,
            zone: zone.parse().unwrap(),
        }
    }

    fn due(interval: Option<u64>, slice: i64, since: i64) -> Option<i64> {
        let schedule = Schedule {
            slices: Some(slices(60, "UTC")),
            wait: Duration::from_secs(10),
            interval: interval.map(Duration::from_secs),
            chunk_bytes: 100,
            chunk_records: 100,
            spread: 700,
        };
        let marks = Marks {
            first_millis: since,
            last_millis: since,
            slice,
        };
        schedule.due(
            &Waiting {
                records: 1,
                bytes: 1,
                marks,
            },
            since,
        )
    }

    #[test]
    fn a_day_follows_the_rules_of_its_zone() {
        let days = slices(86_400, "America/New_York");
        let (spring, autumn) = (1_710_046_800, 1_730_606_400);
        for (midnight, hours) in [(spring, 23), (autumn, 25)] {
            let day = midnight..midnight + hours * 3600;
            for moment in day.clone().step_by(900) {
                assert_eq!(days.around(moment), day, "at {moment}");
            }
        }
    }

    #[test]
    fn slices_tile_time_in_every_kind_of_zone() {
        for zone in [
            "America/New_York",
            "Australia/Lord_Howe",
            "America/Santiago",
            "+05:45",
        ] {
            for seconds in [900, 3600, 86_400] {
                let slices = slices(seconds, zone);
                for moment in (1_704_067_200..1_735_689_600).step_by(1800) {
                    let slice = slices.around(moment);
                    assert!(slice.contains(&moment));
                    let day = |at: i64| (at + i64::from(slices.zone.offset_at(at))) / 86_400;
                    assert_eq!(day(slice.start), day(moment), "{zone} {seconds} {moment}");
                }
            }
        }
    }

    #[test]
    fn a_lazy_slice_is_due_once_and_a_late_event_soon() {
        assert_eq!(due(None, 600, 600_000), Some(670_700));
        assert_eq!(due(None, 600, 669_000), Some(670_700));
        assert_eq!(due(None, 600, 900_500), Some(901_094));
    }

    #[test]
    fn interval_flushes_keep_to_the_wall_clock() {
        assert_eq!(due(Some(60), 600, 600_700), Some(660_700));
        assert_eq!(due(Some(60), 600, 659_999), Some(660_700));
        assert_eq!(due(Some(60), 600, 661_500), Some(720_700));
    }
}
