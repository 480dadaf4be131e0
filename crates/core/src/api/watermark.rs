//! How far a source that can fall behind has read, which completion markers wait for.

use std::collections::HashSet;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

/// The time up to which all that has reached one source is stored.
#[derive(Debug)]
pub struct Watermark {
    millis: AtomicI64,
    tags: Option<Vec<String>>,
    unreached: OnceLock<HashSet<String>>,
}

impl Watermark {
    /// The watermark of a source that has not read anything yet.
    pub const UNKNOWN: i64 = i64::MIN;

    /// The tags of the source, if the conf tells them.
    pub fn tags(&self) -> Option<&[String]> {
        self.tags.as_deref()
    }

    /// Names the outputs that get nothing from the source, and so do not wait for it.
    pub fn exempt(&self, outputs: HashSet<String>) {
        let _ = self.unreached.set(outputs);
    }

    /// Says that all which had reached the source by this wall time is in the buffers.
    pub fn set(&self, millis: i64) {
        self.millis.store(millis, Ordering::Release);
    }
}

/// The watermarks of a process. Each counts for as long as its source is configured.
#[derive(Debug, Default)]
pub struct Watermarks(Mutex<Vec<Weak<Watermark>>>);

impl Watermarks {
    /// A new watermark, for a source whose events have these tags.
    pub fn add(&self, tags: Option<Vec<String>>) -> Arc<Watermark> {
        let watermark = Arc::new(Watermark {
            millis: AtomicI64::new(Watermark::UNKNOWN),
            tags,
            unreached: OnceLock::new(),
        });
        let mut all = self.0.lock();
        all.retain(|it| it.strong_count() > 0);
        all.push(Arc::downgrade(&watermark));
        watermark
    }

    /// The earliest among the sources that may feed the output of this name.
    pub fn of_output(&self, name: &str) -> Option<i64> {
        let all = self.0.lock();
        let feeds = |it: &Arc<Watermark>| it.unreached.get().is_none_or(|it| !it.contains(name));
        let feeding = all.iter().filter_map(Weak::upgrade).filter(feeds);
        feeding.map(|it| it.millis.load(Ordering::Acquire)).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_output_waits_for_the_slowest_source_that_feeds_it() {
        let watermarks = Watermarks::default();
        let (slow, quick) = (watermarks.add(None), watermarks.add(None));
        quick.set(9);
        assert_eq!(watermarks.of_output("a"), Some(Watermark::UNKNOWN));
        slow.set(5);
        slow.exempt(["b".to_owned()].into());
        assert_eq!(
            ["a", "b"].map(|it| watermarks.of_output(it)),
            [Some(5), Some(9)]
        );
        drop((slow, quick));
        assert_eq!(watermarks.of_output("a"), None);
    }
}
