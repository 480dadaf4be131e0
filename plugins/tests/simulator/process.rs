//! The collector's process: the shipping output on the modelled disk, clock and HDFS.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use logchute_buffer::{Buffer, Key};
use logchute_core::api::{BoxFuture, Format, OutputCounters, Scratch, StartError};
use logchute_delivery::stepped::{Clock, JobKind, StartedJob, SteppedOutput};
use logchute_delivery::{Destination, Failure, FlushTiming, Plan, Sink, WORK_NOTES};
use logchute_event::Event;
use logchute_parquet::{RowFormat, Schema};
use logchute_plugins::codec::Spec;
use logchute_plugins::output::FileKey;
use logchute_plugins::output::webhdfs::commit_state::MARKERS;
use logchute_plugins::output::webhdfs::writing::WebHdfsSink;
use parking_lot::Mutex;

use crate::cluster::Cluster;
use crate::metastore;
use crate::scenario::Scenario;
use crate::tail::SecondOutput;
use crate::world::World;

/// A job's result, and the keys that it woke.
type Outcome = (Result<(), Failure>, Vec<Key>);
type Run = Pin<Box<dyn Future<Output = Outcome>>>;

/// Polls once. Nothing is ever woken, since the simulation polls at random.
pub fn poll<T>(future: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Option<T> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

struct WorldClock {
    world: Arc<Mutex<World>>,
    /// An instant, and the world's time then.
    start: (Instant, i64),
}

impl Clock for WorldClock {
    fn wall_millis(&self) -> i64 {
        self.world.lock().wall()
    }

    fn instant(&self) -> Instant {
        self.start.0 + Duration::from_millis((self.world.lock().now - self.start.1) as u64)
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let world = self.world.clone();
        let until = world.lock().now + duration.as_millis() as i64;
        Box::pin(std::future::poll_fn(move |_| {
            match world.lock().now >= until {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        }))
    }
}

/// A `webhdfs` output whose client is the model.
struct ModelOutput {
    scenario: Arc<Scenario>,
    cluster: Cluster,
    seed: u64,
    spec: Spec,
    rows: RowFormat,
    sink: OnceLock<Arc<WebHdfsSink<Cluster>>>,
}

impl Destination for ModelOutput {
    fn identity(&self) -> String {
        "model".to_owned()
    }

    fn key(&self, tag: &str, slice: i64, _: &[&[u8]]) -> Key {
        let (kind, path) = (self.scenario.kind, self.scenario.path(tag, slice));
        let spec = self.spec.clone();
        FileKey { kind, spec, path }.key()
    }

    fn has_manifest(&self) -> bool {
        self.scenario.manifest_seconds.is_some()
    }

    fn carrier(
        &self,
        buffer: Arc<Buffer>,
        counters: Arc<OutputCounters>,
    ) -> Result<Arc<dyn Sink>, StartError> {
        let (hdfs, rules) = (self.cluster.clone(), Arc::new(self.scenario.rules.clone()));
        let sink = WebHdfsSink::new(hdfs, buffer, rules, Arc::default(), counters, self.seed);
        let table =
            (self.scenario.hive).map(|_| metastore::table(&self.scenario.template, &self.cluster));
        let sink = sink.with_tables(table, Vec::new());
        let sink = sink.with_manifest(self.scenario.manifest()).unwrap();
        Ok(self.sink.get_or_init(|| Arc::new(sink)).clone())
    }
}

/// A record's one field is its line.
impl Format for ModelOutput {
    fn write(&self, tag: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>) {
        if self.spec.is_parquet() {
            return assert_eq!(self.rows.write(tag, event, &mut scratch.text, out), None);
        }
        let (_, line) = event.record.entries().next().unwrap();
        out.extend(&[0; 8][..self.scenario.prefix_bytes()]);
        out.extend(line.as_bytes().unwrap());
    }
}

pub struct Process {
    pub buffer: Arc<Buffer>,
    pub output: SteppedOutput,
    pub sink: Arc<WebHdfsSink<Cluster>>,
    pub second: Option<SecondOutput>,
    pub jobs: BTreeMap<Key, (StartedJob, Run)>,
}

impl Process {
    pub fn start(
        scenario: &Arc<Scenario>,
        cluster: &Cluster,
        buffer: Arc<Buffer>,
        second: Option<Arc<Buffer>>,
        schema: &Schema,
        seed: u64,
    ) -> Self {
        let model = Arc::new(ModelOutput {
            scenario: scenario.clone(),
            cluster: cluster.clone(),
            seed,
            spec: scenario.spec(schema),
            rows: RowFormat::new(schema),
            sink: OnceLock::new(),
        });
        let plan = Plan {
            name: scenario.rules.output.clone(),
            buffering: scenario.buffering.clone(),
            format: model.clone(),
            destination: model.clone(),
        };
        let clock = Arc::new(WorldClock {
            world: cluster.world.clone(),
            start: (Instant::now(), cluster.world.lock().now),
        });
        Self {
            second: second.map(|buffer| SecondOutput::start(buffer, clock.clone())),
            output: SteppedOutput::start(plan, buffer.clone(), clock, scenario.slots).unwrap(),
            sink: model.sink.get().unwrap().clone(),
            jobs: BTreeMap::new(),
            buffer,
        }
    }

    pub fn outputs(&self) -> impl Iterator<Item = &SteppedOutput> {
        std::iter::once(&self.output).chain(self.second.iter().map(|it| &it.output))
    }

    /// How many jobs take a slot.
    pub fn jobs_in_slots(&self) -> usize {
        self.jobs
            .keys()
            .filter(|it| !self.sink.is_auxiliary(it))
            .count()
    }

    /// Whether nothing is left but to look at the table and to make checkpoints, which never ends.
    pub fn only_watches(&self, now_millis: i64) -> bool {
        let timing = FlushTiming {
            taking_since_millis: 0,
            ..FlushTiming::idle(now_millis)
        };
        self.buffer.usage().records == 0
            && self.buffer.notes(WORK_NOTES).is_empty()
            && self.sink.due(&MARKERS.into(), &timing).is_none()
    }

    /// Takes a job that the scheduler has started, in place of the thread that would run it.
    pub fn spawn(&mut self, job: StartedJob) {
        let (sink, own) = (self.sink.clone(), job.clone());
        let run = Box::pin(async move {
            let mut woken = Vec::new();
            let result = match own.kind {
                JobKind::Deliver => sink.run(&own.key, &own.timing, &mut woken).await,
                JobKind::GiveUp | JobKind::Drop => Ok(()),
            };
            (result, woken)
        });
        let other = self.jobs.insert(job.key.clone(), (job, run));
        assert!(other.is_none(), "a key has two jobs");
    }

    /// Lets a job take a step, and returns it with the sink's result if that was its last.
    pub fn advance(&mut self, position: usize) -> Option<(StartedJob, Result<(), Failure>)> {
        let (job, run) = self.jobs.values_mut().nth(position)?;
        let (result, woken) = poll(run.as_mut())?;
        let job = job.clone();
        self.jobs.remove(&job.key);
        self.output.end(&job, result.clone(), woken);
        Some((job, result))
    }
}
