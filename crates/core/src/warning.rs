//! Warnings about events: each event is counted, and at most one line a minute is logged.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

const SECONDS_BETWEEN_LINES: u64 = 60;

/// A message may quote what a sender chose, so it is cut to this.
const MAX_MESSAGE_BYTES: usize = 1024;

const WITHHELD_MESSAGE: &str = "the text of this warning is withheld, since the conf has a mask; \
    look its kind up in the manual, or try the event with `logchute check --line`";

/// One kind of event that a plugin accepts, but guesses about, changes or drops.
///
/// It is the series `logchute_warnings_total{plugin, kind}`. Get one from `Context::warning` while
/// configuring. Clones share the count.
#[derive(Clone, Debug)]
pub struct Warning(Arc<State>);

#[derive(Debug)]
struct State {
    plugin: String,
    kind: &'static str,
    count: AtomicU64,
    created: Instant,
    /// When the next line may be logged, in seconds since `created`.
    next_line_at: AtomicU64,
    /// Whether the process has a mask.
    withholds_text: Arc<AtomicBool>,
    may_quote_events: AtomicBool,
}

impl Warning {
    /// Counts events, and logs the message unless one was logged in the last minute.
    ///
    /// The message should name the cause and a fix. Pass `format_args!`, which costs nothing unless
    /// the line is logged. Where the conf has a mask, the message is withheld, since it may quote
    /// an event that has not reached the mask.
    #[cold]
    pub fn raise(&self, events: u64, message: impl Display) {
        let state = &*self.0;
        let count = state.count.fetch_add(events, Ordering::Relaxed) + events;
        if state.may_log(state.created.elapsed().as_secs()) {
            let message = match state.is_withheld() {
                true => WITHHELD_MESSAGE.into(),
                false => message.to_string(),
            };
            let message = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
            tracing::warn!(plugin = state.plugin, kind = state.kind, count, "{message}");
        }
    }

    /// Promises that no message holds text from a record, so that none is withheld.
    pub fn quoting_no_event(self) -> Self {
        self.0.may_quote_events.store(false, Ordering::Relaxed);
        self
    }

    /// The name of its plugin.
    pub fn plugin(&self) -> &str {
        &self.0.plugin
    }

    /// A fixed word such as `unknown_zone`.
    pub fn kind(&self) -> &'static str {
        self.0.kind
    }

    /// Whether it has been raised within `time`, or at most a minute before that.
    pub(crate) fn was_raised_within(&self, time: Duration) -> bool {
        let until = self.0.next_line_at.load(Ordering::Relaxed) + time.as_secs();
        self.count() > 0 && self.0.created.elapsed().as_secs() < until
    }

    /// How many events it has been raised for.
    pub fn count(&self) -> u64 {
        self.0.count.load(Ordering::Relaxed)
    }
}

impl State {
    fn is_withheld(&self) -> bool {
        self.withholds_text.load(Ordering::Relaxed) && self.may_quote_events.load(Ordering::Relaxed)
    }

    fn may_log(&self, now: u64) -> bool {
        let postpone = |next| (next <= now).then_some(now + SECONDS_BETWEEN_LINES);
        let order = Ordering::Relaxed;
        self.next_line_at
            .fetch_update(order, order, postpone)
            .is_ok()
    }
}

/// The warnings of all plugins that exist.
#[derive(Default)]
pub(crate) struct Warnings {
    all: Vec<Warning>,
    pub(crate) withholds_text: Arc<AtomicBool>,
}

impl Warnings {
    /// A reload configures the new plugin while the old one lives, so the count carries over.
    pub(crate) fn get(&mut self, plugin: &str, kind: &'static str) -> Warning {
        let is_same = |known: &&Warning| known.kind() == kind && known.plugin() == plugin;
        if let Some(known) = self.in_use().iter().find(is_same) {
            return known.clone();
        }
        let warning = Warning(Arc::new(State {
            plugin: plugin.to_owned(),
            kind,
            count: AtomicU64::new(0),
            created: Instant::now(),
            next_line_at: AtomicU64::new(0),
            withholds_text: self.withholds_text.clone(),
            may_quote_events: AtomicBool::new(true),
        }));
        self.all.push(warning.clone());
        warning
    }

    pub(crate) fn in_use(&mut self) -> &[Warning] {
        self.all.retain(|warning| Arc::strong_count(&warning.0) > 1);
        &self.all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_event_is_counted_and_one_line_a_minute_is_logged() {
        let warning = Warnings::default().get("a", "kind");
        let logged = [0, 0, 59, 60, 61, 500].map(|now| warning.0.may_log(now));
        assert_eq!(logged, [true, false, false, true, false, true]);
        warning.raise(2, "one");
        warning.raise(3, "another");
        assert_eq!(warning.count(), 5);
    }

    #[test]
    fn a_count_lasts_as_long_as_a_plugin_of_its_name() {
        let mut warnings = Warnings::default();
        let old = warnings.get("a", "kind");
        old.raise(1, "");
        assert_eq!(warnings.get("a", "kind").count(), 1);
        assert_eq!(warnings.get("b", "kind").count(), 0);
        drop(old);
        assert!(warnings.in_use().is_empty());
    }
}
