//! The last ten minutes, so that the status page shows rates from the moment it is opened.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::Snapshot;
use super::report::Sample;
use super::snapshot::unix_seconds;
use crate::pipeline::Pipeline;

/// As often as the page asks.
const INTERVAL: Duration = Duration::from_secs(2);
/// Ten minutes.
const MAX_SAMPLES: usize = 300;

/// There is one for the process, whatever the number of ports and reloads.
pub struct History {
    /// When the process began to keep it.
    pub started: SystemTime,
    samples: Mutex<Samples>,
}

#[derive(Default)]
struct Samples {
    kept: VecDeque<Sample>,
    last: Option<Instant>,
}

impl Default for History {
    fn default() -> Self {
        Self {
            started: SystemTime::now(),
            samples: Mutex::default(),
        }
    }
}

impl History {
    /// Takes samples for ever. Where several tasks do this, each sample is taken by one.
    pub async fn record(&self, pipeline: &Pipeline) {
        loop {
            if pipeline.is_ready() {
                self.offer(Instant::now(), || sample(&Snapshot::take(pipeline)));
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    fn offer(&self, now: Instant, take: impl FnOnce() -> Sample) {
        let mut samples = self.samples.lock();
        if samples.last.is_some_and(|last| now - last < INTERVAL) {
            return;
        }
        if samples.kept.len() == MAX_SAMPLES {
            samples.kept.pop_front();
        }
        samples.kept.push_back(take());
        samples.last = Some(now);
    }

    /// The samples from the oldest on, ending with one of `snapshot`.
    pub fn until(&self, snapshot: &Snapshot) -> Vec<Sample> {
        let (samples, now) = (self.samples.lock(), sample(snapshot));
        let earlier = samples.kept.iter().filter(|sample| sample.time < now.time);
        earlier.copied().chain([now]).collect()
    }
}

fn sample(snapshot: &Snapshot) -> Sample {
    let buffers = || snapshot.buffers();
    Sample {
        time: unix_seconds(snapshot.time),
        received: snapshot
            .sources()
            .map(|(_, input)| input.events.get())
            .sum(),
        written: buffers()
            .map(|(output, _)| output.counters.written.get())
            .sum(),
        waiting_bytes: buffers().map(|(_, buffer)| buffer.waiting_bytes).sum(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_history_is_bounded_and_evenly_spaced_however_often_samples_are_offered() {
        let (history, start) = (History::default(), Instant::now());
        for second in 0..2000 {
            let sample = || Sample {
                received: second,
                ..Sample::default()
            };
            history.offer(start + Duration::from_secs(second), sample);
        }
        let samples = history.samples.lock();
        let kept = samples.kept.iter().map(|sample| sample.received);
        assert!(kept.eq((1400..2000).step_by(2)));
    }
}
