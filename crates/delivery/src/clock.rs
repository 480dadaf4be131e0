//! The two clocks. Slices and markers go by the wall clock, and waits by the monotonic one.

use std::time::{Duration, Instant, SystemTime};

use logchute_core::api::BoxFuture;

/// The source of time, which the simulator replaces.
pub trait Clock: Send + Sync {
    /// The wall clock, in milliseconds since the Unix epoch. It may step either way.
    fn wall_millis(&self) -> i64;

    /// The monotonic clock.
    fn instant(&self) -> Instant;

    /// Resolves once the monotonic clock has advanced by `duration`.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;
}

/// A reading of both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub wall_millis: i64,
    pub instant: Instant,
}

impl Now {
    pub fn of(clock: &dyn Clock) -> Self {
        Self {
            wall_millis: clock.wall_millis(),
            instant: clock.instant(),
        }
    }

    /// What the wall clock shows at `instant`, if it does not step between then and now.
    pub fn wall_at(self, instant: Instant) -> i64 {
        let ahead = instant.duration_since(self.instant).as_millis() as i64;
        let ago = self.instant.duration_since(instant).as_millis() as i64;
        self.wall_millis + ahead - ago
    }
}

/// The clocks of the operating system.
pub struct SystemClock;

impl Clock for SystemClock {
    fn wall_millis(&self) -> i64 {
        now_millis()
    }

    fn instant(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(duration))
    }
}

/// The wall clock, in milliseconds since the Unix epoch.
pub fn now_millis() -> i64 {
    let elapsed = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
    elapsed.map_or(0, |elapsed| elapsed.as_millis() as i64)
}

/// The time that is `millis` after the Unix epoch, within the years 1970 to 9999.
pub fn system_time(millis: i64) -> SystemTime {
    const YEAR_9999_MILLIS: i64 = 253_370_764_800_000;
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis.clamp(0, YEAR_9999_MILLIS) as u64)
}
