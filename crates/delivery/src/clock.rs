//! The time of day.

use std::time::{Duration, SystemTime};

/// The wall clock, in milliseconds since the Unix epoch.
pub fn now_millis() -> i64 {
    let elapsed = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
    elapsed.map_or(0, |elapsed| elapsed.as_millis() as i64)
}

pub fn system_time(millis: i64) -> SystemTime {
    const YEAR_9999_MILLIS: i64 = 253_370_764_800_000;
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis.clamp(0, YEAR_9999_MILLIS) as u64)
}
