//! The collector as a source's reader sees it, and the source as the status shows it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use logchute_core::api::{
    BoxFuture, Count, Frame, InputCounters, KafkaStatus, Latest, Position, Refusal, Router,
    StreamId,
};
use logchute_core::plural::counted;
use logchute_core::{Context, Pipeline, Warning};
use logchute_kafka::read::{Batch, Gap, Host, Report};
use logchute_kafka::{Offsets, Topics};
use parking_lot::Mutex;

use super::events::Tally;
use super::surveyor::Surveyed;
use super::{Command, Commands, Source};

/// A gap is a problem for this long, so that a person who looks once a day sees it.
const GAP_SHOWN: Duration = Duration::from_secs(86_400);
/// An error is shown until the reader has run for this long without another.
const ERROR_SHOWN: Duration = Duration::from_secs(5);

/// The warnings of one source.
pub struct Warnings {
    pub failed: Warning,
    refused: Warning,
    gap: Warning,
    rewound: Warning,
    claim_expired: Warning,
    at_least_once: Warning,
}

impl Warnings {
    pub fn new(context: &Context) -> Self {
        let warning = |kind| context.warning(kind).quoting_no_event();
        Self {
            failed: warning("kafka_error"),
            refused: warning("refused_messages"),
            gap: warning("kafka_gap"),
            rewound: warning("kafka_rewound"),
            claim_expired: warning("kafka_claim_expired"),
            at_least_once: warning("at_least_once"),
        }
    }
}

/// What the thread of a source shows of itself. It outlives a reload.
#[derive(Default)]
pub struct Status {
    pub counters: Arc<InputCounters>,
    /// Replaced when the source's settings change.
    pub surveyed: Mutex<Arc<Mutex<Surveyed>>>,
    /// Why the reader's last clients have failed.
    pub error: Latest,
    pub at_least_once: Mutex<Option<String>>,
    pub is_paused: AtomicBool,
    /// The thread has ended with nothing left to recover.
    pub has_stopped_cleanly: AtomicBool,
    missed: Count,
    last_gap: Latest,
}

impl Status {
    pub fn of(&self, group: Option<&str>) -> KafkaStatus {
        let surveyed = self.surveyed.lock().clone();
        let surveyed = surveyed.lock();
        KafkaStatus {
            group: group.map(str::to_owned),
            topics: surveyed.progress.topics(),
            error: (surveyed.error.clone()).or(self.error.within(Duration::MAX).map(|it| it.1)),
            at_least_once: self.at_least_once.lock().clone(),
            is_waiting_for_room: self.is_paused.load(Ordering::Relaxed),
            missed_messages: self.missed.get(),
            last_gap: self.last_gap.within(GAP_SHOWN).map(|it| it.1),
        }
    }
}

/// The [`Host`] of a reader that runs with the settings of `source`.
pub struct SourceHost {
    pub source: Arc<Source>,
    pub commands: Commands,
    pub status: Arc<Status>,
    pub surveyed: Arc<Mutex<Surveyed>>,
    pub router: Arc<dyn Router>,
    pub pipeline: Pipeline,
    pub started: Instant,
    /// That of the frame that was made last.
    pub tally: Tally,
}

impl SourceHost {
    /// Takes the settings of a reload that reads the same messages.
    fn follow_reload(&mut self) {
        if let Command::Read(source) = &*self.commands.borrow()
            && source.reading == self.source.reading
        {
            self.source = source.clone();
        }
    }

    fn count(&self, tally: Tally) {
        let counters = &self.status.counters;
        counters.events.add(tally.events);
        counters.bytes.add(tally.bytes);
        counters.invalid_entries.add(tally.errors);
        self.pipeline.routing().kafka_read.add(tally.messages);
    }
}

fn describe(
    Gap {
        partition,
        offsets,
        missed,
    }: &Gap,
) -> String {
    let (missed, first, last) = (counted(*missed, "offset"), offsets.start, offsets.end - 1);
    format!("Kafka has deleted {missed} from {first} to {last} in {partition}")
}

impl Host for SourceHost {
    fn frame(&mut self, batch: &Batch) -> Result<Box<dyn Frame>, Refusal> {
        self.follow_reload();
        let mut frame = self.router.frame();
        self.tally = self.source.events.emit(batch, &mut *frame)?;
        Ok(frame)
    }

    fn last_position(&self, stream: StreamId) -> Option<Position> {
        self.router.last_position(stream)
    }

    fn topics(&self) -> Arc<Topics> {
        self.surveyed.lock().topics.clone()
    }

    fn reached(&mut self, next: &Offsets) -> Option<Offsets> {
        self.follow_reload();
        if self.status.error.within(ERROR_SHOWN).is_none() {
            self.status.error.clear();
        }
        let mut surveyed = self.surveyed.lock();
        if let Some(millis) = surveyed.progress.reach(next) {
            self.source.watermark.set(millis);
        }
        std::mem::take(&mut surveyed.is_fresh).then(|| surveyed.progress.ends().clone())
    }

    fn report(&mut self, report: Report) {
        let (status, warnings) = (&self.status, &self.source.warnings);
        match report {
            Report::Stored => self.count(self.tally),
            Report::Refused(refusal) => {
                status.counters.refused_frames.add(1);
                warnings.refused.raise(1, format_args!("messages will be tried again, as {refusal}"));
            }
            Report::Paused(is_paused) => status.is_paused.store(is_paused, Ordering::Relaxed),
            Report::Gap(gap) => {
                let text = describe(&gap) + " before they were stored";
                warnings.gap.raise(gap.missed, &text);
                status.last_gap.note(text);
                status.missed.add(gap.missed);
                self.pipeline.routing().kafka_missed.add(gap.missed);
            }
            Report::GapInStoredBatch(gap) => tracing::warn!(
                "{}; they were stored before a crash, but if they were for several outputs, one may lack them",
                describe(&gap)
            ),
            Report::Rewound(partition, offset) => warnings.rewound.raise(
                1,
                format_args!("{partition} has gone back to the offset {offset}, and is read from there"),
            ),
            Report::ClaimExpired => warnings.claim_expired.raise(
                1,
                "this source was not stopped cleanly, and its last claim has expired since, so one batch \
                 may be lost; the brokers' `offsets.retention.minutes` limits how long it may be down",
            ),
            Report::AtLeastOnce(reason) => {
                let message = format_args!("this source is at least once from now on, since {reason}");
                warnings.at_least_once.raise(1, message);
                *status.at_least_once.lock() = Some(reason);
            }
        }
    }

    fn is_stopping(&self) -> bool {
        !self.commands.borrow().is_to_read_as(&self.source)
    }

    fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(duration))
    }
}
