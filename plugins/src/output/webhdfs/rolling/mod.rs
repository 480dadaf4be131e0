//! `<roll>`: when a hidden file is finished.

mod open_files;

use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::RangeInclusive;
use std::time::Duration;

use logchute_buffer::{Limit, Waiting};
use logchute_conf::{Invalid, Parameters, Section, Size, parameters};
use logchute_delivery::{Buffering, Schedule};
use logchute_webhdfs::commit::{Filling, InUse, Layout, Roll};

use super::commit_state;
pub(super) use open_files::OpenFiles;

/// `timekey_wait` is brought into this range to give the pause that finishes a file of late events.
const LATE_PAUSE_MILLIS: RangeInclusive<i64> = 1000..=30_000;
/// The longest that a file of late events stays open.
const LATE_FILE_MILLIS: i64 = 600_000;
/// A record can arrive just after the clock was read. One that is further ahead shows a step.
const AHEAD_MILLIS: i64 = 5000;
/// Of a prefix or suffix, which must leave room for the name and its marks.
const MAX_AFFIX_BYTES: usize = 32;
/// One block of HDFS by default.
const PARQUET_SIZE: Size = Size(128 << 20);
/// How long the rows of a Parquet file wait if no slice ends it.
const UNSLICED_PARQUET_INTERVAL: Duration = Duration::from_secs(3600);
/// The same in a `<secondary>`, which should not keep what has waited so long already.
const SECONDARY_PARQUET_INTERVAL: Duration = Duration::from_secs(1);
/// Bounds the rows that are looked at to fill a Parquet file to its size.
pub(super) const MAX_PARQUET_COMPRESSION: u64 = 16;

parameters! {
    /// Writes numbered files that stay hidden until they are finished. Each trigger is off unless
    /// set. A file is also finished when its slice has ended and `timekey_wait` has passed. The
    /// `file` output takes this section only for Parquet.
    pub struct RollSettings in "<roll>" {
        /// Finishes a file at this many stored bytes, at a record boundary. For Parquet it is
        /// approximate, and 128m unless set.
        pub size: Option<Size>,
        /// At exactly this many records.
        pub records: Option<u64>,
        /// This long after its first record.
        pub interval: Option<Duration>,
        /// This long after its last record.
        pub idle_timeout: Option<Duration>,
        /// Begins its name until it is finished. Hadoop jobs skip names that begin with `.` or `_`.
        pub in_use_prefix: String = ".",
        /// Ends its name until it is finished.
        pub in_use_suffix: String = ".tmp",
        /// Finishes it when its last block has fewer live replicas than this.
        pub min_block_replicas: Option<u32>,
        /// But for that reason only this many times in a row.
        pub max_replica_rolls: u32 = "3",
        /// Finishes the least recently used files beyond this many.
        pub max_open_files: NonZeroUsize = "5000",
    }
}

/// As in Flume, 0 switches a trigger off.
fn limit(value: Option<u64>) -> u64 {
    value
        .and_then(NonZeroU64::new)
        .map_or(u64::MAX, NonZeroU64::get)
}

impl RollSettings {
    pub(super) fn checked(section: &Section) -> Result<Self, Invalid> {
        let settings = Self::read(section)?;
        let parts = [
            ("in_use_prefix", &settings.in_use_prefix),
            ("in_use_suffix", &settings.in_use_suffix),
        ];
        for (name, text) in parts {
            if text.contains(['/', ':'])
                || text.contains(char::is_control)
                || text.len() > MAX_AFFIX_BYTES
            {
                let message = format!(
                    "this is part of a file's name: at most {MAX_AFFIX_BYTES} bytes, and no `/` or `:`"
                );
                return Err(section.error(name, message));
            }
        }
        Ok(settings)
    }

    /// The `<roll>` of a Parquet output, with the defaults for what its conf does not say.
    pub(crate) fn for_parquet(
        output: &Section,
        buffering: &mut Buffering,
    ) -> Result<Self, Invalid> {
        let mut roll = Self::checked(&output.section_or_empty("roll"))?;
        roll.size.get_or_insert(PARQUET_SIZE);
        if buffering.settings.chunk_limit_size.is_none() {
            // Its default would finish files before their size.
            buffering.schedule.chunk_bytes = u64::MAX;
        }
        if roll.interval.is_none() && roll.idle_timeout.is_none() {
            roll.interval = Self::parquet_interval(output, &buffering.schedule);
        }
        // Nothing is flushed before its file is finished, which is what `check` is to show.
        buffering.schedule.interval = roll.interval.filter(|it| !it.is_zero());
        Ok(roll)
    }

    /// The `interval` of a Parquet output whose conf gives no time.
    fn parquet_interval(output: &Section, schedule: &Schedule) -> Option<Duration> {
        if output.name() == "secondary" {
            return Some(SECONDARY_PARQUET_INTERVAL);
        }
        let buffer = output.section("buffer");
        let mut flushes = [buffer.as_ref(), Some(output)].into_iter().flatten();
        if let Some(section) = flushes.find(|it| it.has("flush_interval")) {
            let message = "a flush does not finish a Parquet file, so its rows wait for its size \
                           or the end of its slice; to see them sooner, set `interval` in <roll>";
            section.warn("flush_interval", message);
        }
        schedule
            .slices
            .is_none()
            .then_some(UNSLICED_PARQUET_INTERVAL)
    }

    /// The rows to plan one Parquet file from, and the size at which that file ends.
    pub(crate) fn whole_file_limits(&self) -> (Limit, u64) {
        let bytes = limit(self.size.map(|size| size.0));
        let rows = Limit {
            records: limit(self.records),
            enough_bytes: bytes.saturating_mul(MAX_PARQUET_COMPRESSION),
            ..Limit::NONE
        };
        (rows, bytes)
    }

    /// With `is_whole`, each file is one batch.
    pub(super) fn layout(&self, is_whole: bool) -> Layout {
        let in_use = InUse {
            prefix: self.in_use_prefix.clone(),
            suffix: self.in_use_suffix.clone(),
        };
        let roll = Roll {
            records: limit(self.records),
            bytes: limit(self.size.map(|size| size.0)),
            each_batch: is_whole,
            min_replicas: self.min_block_replicas.unwrap_or(0),
            max_replica_rolls: self.max_replica_rolls,
        };
        Layout::Hidden(in_use, roll)
    }

    /// Whether what waits would fill the file, if it is stored at `ratio` of its size.
    pub(crate) fn is_filled(&self, open: Option<&Filling>, waiting: &Waiting, ratio: f64) -> bool {
        let (records, bytes) = open.map_or((0, 0), |open| (open.records, open.bytes));
        records + waiting.records >= limit(self.records)
            || bytes + (waiting.bytes as f64 * ratio) as u64 >= limit(self.size.map(|size| size.0))
    }

    /// When time finishes the file. `watched` is the span up to now in which the collector has
    /// run and its clock has not stepped. Idleness counts only within it, and an arrival that lies
    /// ahead, since the clock was set back, counts as its start.
    pub(crate) fn finish_at(
        &self,
        open: Option<&Filling>,
        waiting: Option<&Waiting>,
        schedule: &Schedule,
        watched: RangeInclusive<i64>,
    ) -> Option<i64> {
        let stored = open.and_then(|open| open.times);
        let queued = waiting.map(|waiting| commit_state::times(waiting.marks));
        let (oldest, newest) = (stored.or(queued)?, queued.or(stored)?);
        let (started_millis, now_millis) = watched.into_inner();
        let arrival = |millis| {
            if millis - AHEAD_MILLIS > now_millis {
                started_millis
            } else {
                millis
            }
        };
        let (first, last) = (arrival(oldest.first_millis), arrival(newest.last_millis));
        let slice = oldest.slice;
        let after = |start: i64, time: Option<Duration>| {
            time.filter(|time| !time.is_zero())
                .map(|time| start + time.as_millis() as i64)
        };
        let idle = after(last.max(started_millis), self.idle_timeout);
        // A file of late events is finished when they pause. Otherwise a sender that catches up
        // would cause a new file every second.
        let pause = (schedule.wait.as_millis() as i64)
            .clamp(*LATE_PAUSE_MILLIS.start(), *LATE_PAUSE_MILLIS.end());
        let over = schedule
            .slice_over(slice, first)
            .map(|over| match first < over {
                true => over,
                false => (last + pause).min(first + LATE_FILE_MILLIS),
            });
        [after(first, self.interval), idle, over]
            .into_iter()
            .flatten()
            .min()
    }
}

#[cfg(test)]
mod tests {
    use logchute_buffer::Marks;
    use logchute_event::Zone;

    use super::*;
    use logchute_core::testing;
    use logchute_delivery::Slices;

    /// For records of the slice that ends at 60 s, which arrived from `first_millis` to `last_millis`.
    fn finish_at(wait_seconds: u64, first_millis: i64, last_millis: i64) -> Option<i64> {
        finish_with("", wait_seconds, [first_millis, last_millis], 0..=i64::MAX)
    }

    fn finish_with(
        lines: &str,
        wait_seconds: u64,
        [first_millis, last_millis]: [i64; 2],
        watched: RangeInclusive<i64>,
    ) -> Option<i64> {
        let roll =
            RollSettings::checked(&testing::section(&format!("<match>\n{lines}\n</match>")).0)
                .unwrap();
        let schedule = Schedule {
            slices: Some(Slices {
                seconds: 60,
                zone: Zone::utc(),
            }),
            wait: Duration::from_secs(wait_seconds),
            interval: None,
            chunk_bytes: 100,
            chunk_records: 100,
            spread: 0,
        };
        let marks = Marks {
            first_millis,
            last_millis,
            slice: 0,
        };
        let waiting = Waiting {
            records: 2,
            bytes: 2,
            marks,
        };
        roll.finish_at(None, Some(&waiting), &schedule, watched)
    }

    #[test]
    fn a_file_that_began_on_time_is_finished_when_its_slice_has_been_waited_for() {
        assert_eq!(finish_at(10, 5000, 69_000), Some(70_000));
    }

    #[test]
    fn after_a_step_back_a_file_stays_open_for_its_interval_and_no_longer() {
        for lines in ["interval 3", "idle_timeout 3"] {
            let finish = |watched| finish_with(lines, 10, [50_000, 50_000], watched);
            assert_eq!(finish(1000..=2000), Some(4000));
            assert_eq!(finish(1000..=49_999), Some(53_000));
        }
    }

    #[test]
    fn a_file_of_late_events_is_finished_when_they_pause_or_after_ten_minutes() {
        assert_eq!(finish_at(10, 900_000, 905_000), Some(915_000));
        assert_eq!(finish_at(0, 900_000, 905_000), Some(906_000));
        assert_eq!(finish_at(600, 900_000, 905_000), Some(935_000));
        assert_eq!(finish_at(10, 900_000, 1_499_000), Some(1_500_000));
    }
}
