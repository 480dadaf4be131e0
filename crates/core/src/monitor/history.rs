//! The last ten minutes, so that the status page shows rates from the moment it is opened.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::Snapshot;
use super::report::Sample;
use super::snapshot::unix_seconds;
use crate::pipeline::Pipeline;

/// Samples are taken as often as the status page polls.
const INTERVAL: Duration = Duration::from_secs(2);
/// Ten minutes.
const MAX_SAMPLES: usize = 300;
/// Rates are means over this many seconds.
const RECEIVED_SECONDS: f64 = 10.0;
/// Writes come in bursts, usually one a minute.
const WRITTEN_SECONDS: f64 = 60.0;

/// There is one for the process, whatever the number of ports and reloads.
pub struct History {
    /// When the process began to keep it.
    pub started: SystemTime,
    /// With monotonic times, so that a step of the clock changes no rate.
    samples: Mutex<VecDeque<(Instant, Sample)>>,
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
    /// Takes the first sample. It comes before the inputs start, so that their first events show.
    pub fn begin(&self, pipeline: &Pipeline) {
        if self.samples.lock().is_empty() {
            self.offer(Instant::now(), || sample(&Snapshot::take(pipeline)));
        }
    }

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
        if samples
            .back()
            .is_some_and(|(last, _)| now - *last < INTERVAL)
        {
            return;
        }
        if samples.len() == MAX_SAMPLES {
            samples.pop_front();
        }
        samples.push_back((now, take()));
    }

    /// The samples from the oldest on, ending with one of `snapshot`.
    pub fn until(&self, snapshot: &Snapshot) -> Vec<Sample> {
        self.ending_with(snapshot.instant, sample(snapshot))
    }

    fn ending_with(&self, now: Instant, last: Sample) -> Vec<Sample> {
        let samples = self.samples.lock();
        let earlier = samples.iter().filter_map(|&(taken, sample)| {
            let age_millis = (now - taken).as_millis() as f64;
            let time = (last.time * 1e3 - age_millis).round() / 1e3;
            (time < last.time).then_some(Sample { time, ..sample })
        });
        with_rates(earlier.chain([last]).collect())
    }
}

fn with_rates(mut samples: Vec<Sample>) -> Vec<Sample> {
    for index in 0..samples.len() {
        // The first has nothing before it, and gets the rate of the time after it.
        let until = &samples[..samples.len().min(index.max(1) + 1)];
        let received_rate = rate(until, RECEIVED_SECONDS, |sample| sample.received);
        let written_rate = rate(until, WRITTEN_SECONDS, |sample| sample.written);
        samples[index].received_rate = received_rate;
        samples[index].written_rate = written_rate;
    }
    samples
}

/// A total falls when a reload removes a plugin, so only the rises count.
fn rate(samples: &[Sample], seconds: f64, total: fn(&Sample) -> u64) -> f64 {
    let now = samples.last().map_or(0.0, |last| last.time);
    let start = samples.iter().rposition(|s| now - s.time >= seconds);
    match &samples[start.unwrap_or(0)..] {
        recent @ [first, _, ..] if first.time < now => {
            let rise = |pair: &[Sample]| total(&pair[1]).saturating_sub(total(&pair[0]));
            recent.windows(2).map(rise).sum::<u64>() as f64 / (now - first.time)
        }
        _ => 0.0,
    }
}

fn sample(snapshot: &Snapshot) -> Sample {
    Sample {
        time: unix_seconds(snapshot.time),
        received: snapshot
            .sources()
            .map(|(_, input)| input.events.get())
            .sum(),
        written: (snapshot.real_outputs())
            .filter(|view| view.status.buffer.is_some())
            .map(|view| view.status.counters.written.get())
            .sum(),
        waiting_bytes: snapshot
            .buffers()
            .map(|(_, buffer)| buffer.waiting_bytes)
            .sum(),
        ..Sample::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn received_rates(totals: &[(f64, u64)]) -> Vec<f64> {
        let sample = |&(time, received): &(f64, u64)| Sample {
            time,
            received,
            ..Sample::default()
        };
        let samples = with_rates(totals.iter().map(sample).collect());
        samples.iter().map(|sample| sample.received_rate).collect()
    }

    #[test]
    fn a_rate_covers_the_last_ten_seconds_and_ignores_a_total_that_falls() {
        assert_eq!(received_rates(&[(5.0, 70)]), [0.0]);
        assert_eq!(received_rates(&[(0.0, 0), (2.0, 8)]), [4.0, 4.0]);
        let rates = received_rates(&[(0.0, 0), (10.0, 900), (20.0, 950)]);
        assert_eq!(rates, [90.0, 90.0, 5.0]);
        let rates = received_rates(&[(0.0, 900), (5.0, 0), (10.0, 30)]);
        assert_eq!(rates, [0.0, 0.0, 3.0]);
    }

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
        let kept = samples.iter().map(|(_, sample)| sample.received);
        assert!(kept.eq((1400..2000).step_by(2)));
    }

    #[test]
    fn samples_keep_their_distance_when_the_clock_steps() {
        let (history, start) = (History::default(), Instant::now());
        let at = |time| Sample {
            time,
            ..Sample::default()
        };
        history.offer(start, || at(5000.0));
        history.offer(start + INTERVAL, || at(5002.0));
        let samples = history.ending_with(start + INTERVAL * 2, at(100.0));
        let times = Vec::from_iter(samples.iter().map(|sample| sample.time));
        assert_eq!(times, [96.0, 98.0, 100.0]);
    }
}
