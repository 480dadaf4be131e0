//! The waits between failed attempts, on the monotonic clock. The `backoff` crate only calculates.

use std::time::{Duration, Instant};

use backoff::ExponentialBackoff;
use backoff::backoff::Backoff;

use crate::settings::{RetrySettings, RetryType};

/// How often an open file is asked about: often at first, as most close within a second.
const POLL_MILLIS: std::ops::RangeInclusive<u64> = 200..=5000;
/// Keeps `retry_wait 0` from spinning.
const SHORTEST_WAIT: Duration = Duration::from_millis(10);
/// Keeps any `retry_wait` within what an `Instant` holds.
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 365 * 86_400);
/// The share by which a wait varies either way, as in Fluentd.
const JITTER: f64 = 0.125;

/// A run of failed attempts.
#[derive(Debug)]
pub struct Retry {
    pub since: Instant,
    pub attempts: u32,
    pub next: Instant,
    /// What the last attempt said.
    pub reason: String,
    /// The cause of the last failure that was logged.
    pub cause: String,
    polls: u32,
    delays: ExponentialBackoff,
}

impl Retry {
    pub fn new(settings: &RetrySettings, now: Instant) -> Self {
        let first = settings.retry_wait.max(SHORTEST_WAIT);
        let is_periodic = settings.retry_type == RetryType::Periodic;
        let delays = ExponentialBackoff {
            current_interval: first,
            initial_interval: first,
            // `backoff` would add its jitter after the cap, and does not tell how much of its time
            // limit is used.
            randomization_factor: 0.0,
            max_elapsed_time: None,
            multiplier: if is_periodic {
                1.0
            } else {
                settings.retry_exponential_backoff_base.max(1.0)
            },
            max_interval: settings.retry_max_interval.max(first),
            ..ExponentialBackoff::default()
        };
        Self {
            since: now,
            attempts: 0,
            next: now,
            reason: String::new(),
            cause: String::new(),
            polls: 0,
            delays,
        }
    }

    /// Counts a failed attempt, and sets the time of the next.
    pub fn fail(&mut self, settings: &RetrySettings, now: Instant) {
        let delay = self
            .delays
            .next_backoff()
            .unwrap_or(self.delays.max_interval);
        let jitter = if settings.retry_randomize {
            JITTER * (2.0 * fastrand::f64() - 1.0)
        } else {
            0.0
        };
        self.next = now + delay.min(LONGEST_WAIT).mul_f64(1.0 + jitter);
        self.attempts = self.attempts.saturating_add(1);
        self.polls = 0;
    }

    /// Sets the time to ask again after an attempt that has to wait, which uses up no retry.
    pub fn poll(&mut self, now: Instant) {
        let delay = POLL_MILLIS.start() << self.polls.min(16);
        self.next = now + Duration::from_millis(delay.min(*POLL_MILLIS.end()));
        self.polls = self.polls.saturating_add(1);
    }

    /// Whether `share` of the retries that the conf allows are used up.
    pub fn has_used(&self, share: f64, settings: &RetrySettings, now: Instant) -> bool {
        let elapsed = (now - self.since).as_secs_f64();
        let is_over_time = elapsed >= settings.retry_timeout.as_secs_f64() * share;
        let is_over = |times: u32| f64::from(self.attempts) > f64::from(times) * share;
        !settings.retry_forever && (is_over_time || settings.retry_max_times.is_some_and(is_over))
    }
}
