//! An output with a buffer: everything but the writing itself, which is a [`Destination`]'s.
//!
//! [`staging`] keys and formats a frame on the sender's task. [`intake`] admits it, appends it to
//! the log and answers once it is synced. [`courier`] runs a destination's [`Carrier`] for each key
//! that the [`agenda`] says is due. When retries run out, records are set aside or go to a
//! [`secondary`]; [`chores`] brings records in from files, such as Fluentd's own chunks.

mod agenda;
mod buffering;
mod chores;
mod courier;
mod destination;
mod encode;
mod escape;
mod folder;
mod give_up;
mod handover;
mod intake;
mod origin;
mod resend;
mod retry;
mod schedule;
mod secondary;
mod settings;
mod staging;
mod takeover;
mod target;
mod template;

use std::any::Any;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;
use logchute_buffer::{Marks, Waiting};
use logchute_conf::{Invalid, Section};
use logchute_event::{Event, FieldPath, text};
use parking_lot::Mutex;

pub use agenda::Urgency;
pub use buffering::{Buffering, Defaults};
pub use destination::{Carrier, Destination, Exit, Failure, Job, Outlook};
pub use encode::encode;
pub use folder::Owner;
pub use origin::Origin;
pub use resend::{Resends, Verdict};
pub use schedule::{FAR_AHEAD_SECONDS, NO_SLICE, Schedule, Slices};
pub use secondary::is_diverted;
pub use settings::{FlatSettings, RetrySettings, Settings};
pub use target::{Kind, Target};
pub use template::{PathTemplate, draw};

use crate::Context;
use crate::api::{BoxFuture, BufferStatus, Output, OutputStatus, Staging, StartError};
use crate::format::{Format, Scratch};
use courier::Courier;
use folder::{Claim, Handing};
use intake::Intake;
use secondary::Secondary;
use takeover::{Place, Takeover};

/// Begins the name of each note in which a carrier keeps unfinished work; the key follows.
pub const WORK_NOTES: &[u8] = b"work/";
/// Begins the name of each note of a completion marker that is owed; the folder follows.
pub const MARKER_NOTES: &[u8] = b"marker/";

/// The wall clock, in milliseconds since the Unix epoch.
pub fn now_millis() -> i64 {
    let elapsed = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
    elapsed.map_or(0, |elapsed| elapsed.as_millis() as i64)
}

fn system_time(millis: i64) -> SystemTime {
    const YEAR_9999_MILLIS: i64 = 253_370_764_800_000;
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis.clamp(0, YEAR_9999_MILLIS) as u64)
}

/// What the parts of one output share.
pub struct Plan {
    /// The output's name, for logs.
    pub name: String,
    /// Its `<buffer>`.
    pub buffering: Buffering,
    /// Turns an event into a record.
    pub format: Arc<dyn Format>,
    /// Where records go.
    pub destination: Arc<dyn Destination>,
}

/// The way of a sample event.
#[derive(Clone, Debug)]
pub struct Preview {
    /// Its file, with the placeholders that are drawn per file still in it.
    pub path: String,
    /// Its record, before any codec.
    pub line: Vec<u8>,
    /// When it is written, unless only a size limit makes it due.
    pub flush: Option<SystemTime>,
}

/// The [`Output`] of a [`Destination`].
pub struct Buffered {
    kind: &'static str,
    plan: Arc<Plan>,
    claim: Claim,
    handing: Arc<Handing>,
    secondary: Option<Secondary>,
    chunk_places: Vec<Place>,
    intake: OnceLock<Arc<Intake>>,
    /// The first serves this output's own buffer, the others buffers that no output claims.
    couriers: Mutex<Vec<Arc<Courier>>>,
}

impl Buffered {
    /// The output of `section`, whose `@type` is `kind`.
    pub fn output(
        kind: &'static str,
        section: &Section,
        context: &Context,
        plan: Plan,
    ) -> Result<Arc<dyn Output>, Invalid> {
        let identity = format!("{kind} {}", plan.destination.identity());
        let claim = Claim::stake(context, &plan.buffering, identity);
        let secondary = Secondary::configure(kind, section, context, &plan);
        let (intake, couriers) = Default::default();
        Ok(Arc::new(Self {
            kind,
            claim: claim?,
            handing: context.shared(),
            secondary: secondary?,
            chunk_places: takeover::places(&plan.buffering, context),
            plan: Arc::new(plan),
            intake,
            couriers,
        }))
    }

    /// Its destination, if that is a `T`.
    pub fn destination<T: Destination>(&self) -> Option<&T> {
        (&*self.plan.destination as &dyn Any).downcast_ref()
    }

    /// What would become of `event` if it arrived now.
    pub fn preview(&self, tag: &str, event: Event<'_>) -> std::io::Result<Preview> {
        let Plan {
            buffering,
            format,
            destination,
            ..
        } = &*self.plan;
        let slice = buffering.schedule.slice_of(event.time.seconds);
        let text_of = |field: &FieldPath| {
            let mut value = Vec::new();
            field
                .get(event.record)
                .inspect(|&found| text::to_s(found, &mut value));
            value
        };
        let values: Vec<Vec<u8>> = destination.fields().iter().map(text_of).collect();
        let values: Vec<&[u8]> = values.iter().map(Vec::as_slice).collect();
        let target = Target::decode(&destination.key(tag, slice, &values))?;
        let mut line = Vec::new();
        format.write(tag, event, &mut Scratch::default(), &mut line);
        let now = now_millis();
        let marks = Marks {
            first_millis: now,
            last_millis: now,
            slice,
        };
        let waiting = Waiting {
            records: 1,
            bytes: line.len() as u64,
            marks,
        };
        let flush = buffering.schedule.due(&waiting, now).map(system_time);
        Ok(Preview {
            path: target.to_string(),
            line,
            flush,
        })
    }

    fn couriers(&self) -> Vec<Arc<Courier>> {
        self.couriers.lock().clone()
    }

    async fn open(&self) -> Result<(), StartError> {
        for secondary in self.stores() {
            secondary.start().await?;
        }
        if self.intake.get().is_some() {
            // A reload has failed, and this output goes on after all.
            self.couriers()
                .iter()
                .for_each(|courier| courier.take_buffer());
            return Ok(());
        }
        let handing = self.handing.0.lock().await;
        let claim = self.claim.clone();
        let opened = tokio::task::spawn_blocking(move || claim.open()).await;
        let (intake, orphans) = opened.map_err(|error| StartError(error.to_string()))??;
        let counters = intake.counters();
        let start = |intake: &Arc<Intake>, takeover| {
            let (plan, secondary) = (self.plan.clone(), self.secondary.clone());
            let courier =
                Courier::start(plan, intake.clone(), counters.clone(), secondary, takeover);
            let courier = courier.inspect_err(|_| intake.close_if_unused())?;
            self.couriers.lock().push(courier.clone());
            Ok::<_, StartError>(courier)
        };
        let own = start(&intake, Takeover::new(self.chunk_places.clone()))?;
        for orphan in orphans {
            counters
                .recovered
                .add(orphan.intake.buffer().usage().records);
            let courier = start(&orphan.intake, Takeover::default())?;
            tokio::spawn(orphan.drain(courier, self.handing.clone()));
        }
        drop(handing);
        own.catch_up().await;
        self.intake.get_or_init(|| intake);
        Ok(())
    }
}

impl Output for Buffered {
    fn start(&self) -> BoxFuture<'_, Result<(), StartError>> {
        Box::pin(self.open())
    }

    fn stage(&self) -> Box<dyn Staging> {
        staging::begin(&self.plan, self.intake.get())
    }

    fn flush(&self) {
        self.couriers().iter().for_each(|courier| courier.flush());
        self.stores().iter().for_each(|secondary| secondary.flush());
    }

    fn drained(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            join_all(self.couriers().iter().map(|courier| courier.drained())).await;
            join_all(self.stores().iter().map(|secondary| secondary.drained())).await;
        })
    }

    fn stop(&self, deadline: Instant) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            join_all(self.couriers().iter().map(|courier| courier.stop(deadline))).await;
            join_all(
                self.stores()
                    .iter()
                    .map(|secondary| secondary.stop(deadline)),
            )
            .await;
        })
    }

    fn status(&self) -> OutputStatus {
        let limit_bytes = self.plan.buffering.total_bytes;
        let mut buffer = BufferStatus {
            limit_bytes,
            ..BufferStatus::default()
        };
        self.couriers()
            .iter()
            .for_each(|courier| courier.describe(&mut buffer));
        OutputStatus {
            kind: self.kind,
            id: self.plan.name.clone(),
            counters: self
                .intake
                .get()
                .map(|it| it.counters().clone())
                .unwrap_or_default(),
            buffer: Some(buffer),
            cluster: self.plan.destination.cluster_status(),
        }
    }

    fn stores(&self) -> Vec<Arc<dyn Output>> {
        self.secondary
            .iter()
            .map(Secondary::output)
            .cloned()
            .collect()
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}
