//! `@type sample`, or `dummy`: makes events at a steady rate.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{BoxFuture, Input, InputCounters, Router, StartError};
use logchute_core::{Context, Plugin};
use logchute_event::{DEFAULT_MAX_DEPTH, Event, Record, Time, Value, json};
use logchute_net::messages::{Batch, Changes, Submitter};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{MissedTickBehavior, interval, timeout};

/// The table's entry.
pub const PLUGIN: Plugin<dyn Input> = Plugin {
    name: "sample",
    summary: "Makes events at a steady rate, to try a conf. It pauses while their output is full.",
    parameters: &[Settings::DECLARATION],
    configure,
};

/// The same under its old name.
pub const OLD_PLUGIN: Plugin<dyn Input> = Plugin {
    name: "dummy",
    summary: "The old name of `sample`.",
    ..PLUGIN
};

/// The events of a second come in this many parts.
const TICKS_PER_SECOND: u64 = 10;

/// How long a stop waits for room in a full output.
const STOP_GRACE: Duration = Duration::from_secs(4);

parameters! {
    /// The events.
    struct Settings {
        /// Their tag.
        tag: String,
        /// Their records, which are used in turn: a JSON object, or an array of them.
        sample or "dummy": String = r#"[{"message":"sample"}]"#,
        /// How many times a second events are made.
        rate: u32 = "1",
        /// How many events are made each time.
        size: u32 = "1",
        /// The field that gets a serial number. It begins at 0 with each start, and a reload keeps it.
        auto_increment_key: Option<String>,
        /// Has no effect.
        _reuse_record as "reuse_record": bool = "false",
        /// Has no effect.
        _suspend as "suspend": bool = "false",
    }
}

/// The number of the next event.
#[derive(Default)]
struct Serial(AtomicU64);

struct Generator {
    settings: Settings,
    records: Vec<Vec<u8>>,
    serial: Arc<Serial>,
    submitter: Submitter,
}

struct Sample {
    generator: Arc<Generator>,
    counters: Arc<InputCounters>,
    /// The task, which ends once the sender is dropped.
    running: Mutex<Option<(oneshot::Sender<()>, JoinHandle<()>)>>,
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Input>, Invalid> {
    let settings = Settings::read(section)?;
    if let Some(storage) = section.section("storage") {
        storage.ignore();
        let message = "this has no effect: `auto_increment_key` begins at 0 with each start";
        storage.warn("", message);
    }
    let key = if section.has("sample") {
        "sample"
    } else {
        "dummy"
    };
    let records = records(&settings.sample).map_err(|why| section.error(key, why))?;
    let counters: Arc<InputCounters> = context.kept();
    let not_stored = context.warning(Submitter::NOT_STORED).quoting_no_event();
    let generator = Generator {
        settings,
        records,
        serial: context.kept(),
        submitter: Submitter::new(Arc::clone(&counters), not_stored),
    };
    Ok(Arc::new(Sample {
        generator: Arc::new(generator),
        counters,
        running: Mutex::default(),
    }))
}

fn records(text: &str) -> Result<Vec<Vec<u8>>, String> {
    const EXPECTED: &str = "expected a JSON object, or an array of one or more";
    let mut packed = Vec::new();
    json::to_msgpack(text.as_bytes(), DEFAULT_MAX_DEPTH, &mut packed)
        .map_err(|error| format!("{EXPECTED}: {error}"))?;
    let values = match Value::read(&packed) {
        Some(Value::Array(array)) => Vec::from_iter(array.items()),
        other => Vec::from_iter(other),
    };
    let record = |value| match value {
        Value::Map(record) => Some(record.bytes().to_vec()),
        _ => None,
    };
    let records: Option<Vec<_>> = values.into_iter().map(record).collect();
    (records.filter(|records| !records.is_empty())).ok_or_else(|| EXPECTED.into())
}

impl Generator {
    async fn run(self: Arc<Self>, router: Arc<dyn Router>, mut stopped: oneshot::Receiver<()>) {
        let (rate, size) = (self.settings.rate, self.settings.size.max(1));
        let made_before = |tick: u64| (u64::from(rate) * tick).div_ceil(TICKS_PER_SECOND);
        let mut ticks = interval(Duration::from_secs(1) / TICKS_PER_SECOND as u32);
        // A pause is not made up for.
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut tick, mut due) = (0, 0);
        loop {
            tokio::select! {
                biased;
                _ = &mut stopped => return self.submitter.settle().await,
                () = tokio::task::yield_now(), if due > 0 => {}
                _ = ticks.tick(), if due == 0 => {
                    due = (made_before(tick + 1) - made_before(tick)) * u64::from(size);
                    tick = (tick + 1) % TICKS_PER_SECOND;
                }
            }
            let mut batch = Batch::default();
            while due > 0 && !batch.is_full() {
                self.make(&mut batch);
                due -= 1;
            }
            self.submitter.submit(batch, &*router).await;
        }
    }

    fn make(&self, batch: &mut Batch) {
        let number = self.serial.0.fetch_add(1, Ordering::Relaxed);
        let record = &self.records[(number % self.records.len() as u64) as usize];
        let (time, record) = (Time::now(), Record::new(record));
        let key = self.settings.auto_increment_key.as_deref();
        let changes = Changes {
            removed: None,
            added: &[(key, Value::Uint(number))],
        };
        batch.push(&self.settings.tag, Event { time, record }, changes);
    }
}

impl Input for Sample {
    fn start(&self, router: Arc<dyn Router>) -> BoxFuture<'_, Result<(), StartError>> {
        Box::pin(async move {
            let (stop, stopped) = oneshot::channel();
            let task = tokio::spawn(Arc::clone(&self.generator).run(router, stopped));
            *self.running.lock() = Some((stop, task));
            Ok(())
        })
    }

    /// It has no socket, and its serial number is kept by its name.
    fn take_over(&self, _: &dyn Input, _: Arc<dyn Router>) -> bool {
        false
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        let task = self.running.lock().take().map(|(_stop, task)| task);
        Box::pin(async move {
            if let Some(mut task) = task
                && timeout(STOP_GRACE, &mut task).await.is_err()
            {
                task.abort();
            }
        })
    }

    fn counters(&self) -> Arc<InputCounters> {
        Arc::clone(&self.counters)
    }

    fn as_any(&self) -> &dyn std::any::Any {
        self
    }
}
