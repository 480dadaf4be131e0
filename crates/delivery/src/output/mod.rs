//! The [`Output`] that a [`Destination`] becomes: it opens the buffer and starts its flusher.

mod secondary;
pub mod staging;

use std::any::Any;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Instant, SystemTime};

use futures_util::future::join_all;
use logchute_buffer::{Marks, Waiting};
use logchute_conf::{Invalid, Section};
use logchute_core::Context;
use logchute_core::api::{
    BoxFuture, BufferStatus, Format, Output, OutputStatus, Position, Scratch, Staging, StartError,
    StreamId, TableStatus,
};
use logchute_core::placeholder::{self, PathTemplate};
use logchute_event::{Event, FieldPath, text};
use parking_lot::Mutex;

use crate::clock::{now_millis, system_time};
use crate::destination::{Destination, key_path};
use crate::drain::Started;
use crate::flusher::Flusher;
use crate::folder::{Claim, OpenLock, Owner};
use crate::import::fluentd::{self, ChunkImport, Place};
use crate::plan::Plan;
use crate::redirect::{Redirect, Redirection, Request};
use crate::secondary::Secondary;
use crate::writer::BufferWriter;
pub use secondary::primary_format;
use staging::Filing;

/// Where, how and when a sample event would be written.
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
    open_lock: Arc<OpenLock>,
    started: Arc<Started>,
    secondary: Option<Secondary>,
    chunk_places: Vec<Place>,
    writer: Arc<OnceLock<Arc<BufferWriter>>>,
    /// The first serves this output's own buffer, the others buffers that no output claims.
    flushers: Mutex<Vec<Arc<Flusher>>>,
}

impl Buffered {
    /// The output of `section`, whose `@type` is `kind`.
    pub fn output(
        kind: &'static str,
        section: &Section,
        context: &Context,
        mut plan: Plan,
    ) -> Result<Arc<dyn Output>, Invalid> {
        let identity = format!("{kind} {}", plan.destination.identity());
        let claim = Claim::new(
            context,
            &plan.buffering,
            identity,
            plan.destination.writer(),
        );
        let secondary = secondary::configure(kind, section, context, &mut plan);
        let (writer, flushers) = Default::default();
        Ok(Arc::new(Self {
            kind,
            claim: claim?,
            open_lock: context.shared(),
            started: context.shared(),
            secondary: secondary?,
            chunk_places: fluentd::places(&plan.buffering, context),
            plan: Arc::new(plan),
            writer,
            flushers,
        }))
    }

    /// Its destination, if that is a `T`.
    pub fn destination<T: Destination>(&self) -> Option<&T> {
        (&*self.plan.destination as &dyn Any).downcast_ref()
    }

    /// What its paths are resolved from, if it writes files.
    pub fn template(&self) -> Option<&PathTemplate> {
        self.plan.destination.template()
    }

    /// The format of its records.
    pub fn format(&self) -> &dyn Format {
        &*self.plan.format
    }

    /// A second that is beyond the bounds of its `<late>`, if it has one.
    pub fn time_out_of_bounds(&self) -> Option<i64> {
        let (late, now) = (self.plan.destination.late()?, now_millis() / 1000);
        let within = late.judge(now, now).1;
        // A minute more, so that it is still beyond them when it is used.
        let before = within.start.checked_sub(60);
        before.or(within.end.checked_add(60))
    }

    /// What would become of `event` if it arrived now.
    pub fn preview(&self, tag: &str, event: Event<'_>) -> std::io::Result<Preview> {
        let Plan {
            buffering,
            format,
            destination,
            ..
        } = &*self.plan;
        let now = now_millis();
        let filing = Filing::of(&self.plan, event.time.seconds, now);
        let (slice, late_path) = (filing.slice, filing.late_path(&self.plan));
        let text_of = |field: &FieldPath| {
            let mut value = Vec::new();
            field
                .get(event.record)
                .inspect(|&found| text::to_s(found, &mut value));
            value
        };
        let fields = late_path.map_or(destination.fields(), PathTemplate::fields);
        let values: Vec<Vec<u8>> = fields.iter().map(text_of).collect();
        let values: Vec<&[u8]> = values.iter().map(Vec::as_slice).collect();
        let key = match late_path {
            Some(path) => destination.key_at(path, tag, slice, &values),
            None => destination.key(tag, slice, &values),
        };
        let mut line = Vec::new();
        format.write(tag, event, &mut Scratch::default(), &mut line);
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
            path: placeholder::display(&key_path(&key)?),
            line,
            flush,
        })
    }

    /// Its name, its destination and its host.
    pub fn owner(&self) -> &Owner {
        self.claim.owner()
    }

    /// Whether its records wait for paths, and so can be redirected.
    pub fn has_paths(&self) -> bool {
        self.plan.destination.template().is_some()
    }

    /// Gives the records in the buffer at `folder` this output's paths, and takes them into its own
    /// buffer. It must not have started. This blocks, and needs a runtime.
    pub fn redirect(&self, folder: &Path, request: Request<'_>) -> std::io::Result<Redirection> {
        Redirect::run(&self.plan, &self.claim, folder, request)
    }

    /// Begins a share of a frame that does not wait for room. The caller has a limit of its own.
    pub fn stage_without_limit(&self) -> Box<dyn Staging> {
        staging::begin_with(&self.plan, self.writer.get(), false)
    }

    fn flushers(&self) -> Vec<Arc<Flusher>> {
        self.flushers.lock().clone()
    }

    async fn open(&self) -> Result<(), StartError> {
        for secondary in self.stores() {
            secondary.start().await?;
        }
        if self.writer.get().is_some() {
            // A reload has failed, and this output goes on after all.
            self.flushers()
                .iter()
                .for_each(|flusher| flusher.take_buffer());
            return Ok(());
        }
        let open_lock = self.open_lock.0.lock().await;
        let claim = self.claim.clone();
        let opened = tokio::task::spawn_blocking(move || claim.open()).await;
        let (writer, orphans) = opened.map_err(|error| StartError(error.to_string()))??;
        let counters = writer.counters();
        let start = |writer: &Arc<BufferWriter>, chunks| {
            let (plan, secondary) = (self.plan.clone(), self.secondary.clone());
            let flusher = Flusher::start(plan, writer.clone(), counters.clone(), secondary, chunks);
            let flusher = flusher.inspect_err(|_| writer.close_if_unused())?;
            self.flushers.lock().push(flusher.clone());
            self.started.add(&flusher);
            Ok::<_, StartError>(flusher)
        };
        // Chunks at the conf's paths are this host's, and not those of a mounted disk's.
        let chunks = match self.claim.is_mounted() {
            true => ChunkImport::default(),
            false => ChunkImport::new(self.chunk_places.clone()),
        };
        let own = start(&writer, chunks)?;
        *self.started.claim.lock() = Some(self.claim.clone());
        for orphan in orphans {
            counters
                .recovered
                .add(orphan.writer.buffer().usage().records);
            let flusher = start(&orphan.writer, ChunkImport::default())?;
            tokio::spawn(orphan.drain(flusher, self.open_lock.clone()));
        }
        drop(open_lock);
        own.catch_up().await;
        self.writer.get_or_init(|| writer);
        Ok(())
    }
}

impl Output for Buffered {
    fn start(&self) -> BoxFuture<'_, Result<(), StartError>> {
        Box::pin(self.open())
    }

    fn stage(&self) -> Box<dyn Staging> {
        staging::begin(&self.plan, self.writer.get())
    }

    fn flush(&self) {
        self.flushers().iter().for_each(|flusher| flusher.flush());
        self.stores().iter().for_each(|secondary| secondary.flush());
    }

    fn drained(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            join_all(self.flushers().iter().map(|flusher| flusher.drained())).await;
            join_all(self.stores().iter().map(|secondary| secondary.drained())).await;
        })
    }

    fn stop(&self, deadline: Instant) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            join_all(self.flushers().iter().map(|flusher| flusher.stop(deadline))).await;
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
        self.flushers()
            .iter()
            .for_each(|flusher| flusher.describe(&mut buffer));
        OutputStatus {
            kind: self.kind,
            id: self.plan.name.clone(),
            counters: self
                .writer
                .get()
                .map(|it| it.counters().clone())
                .unwrap_or_default(),
            buffer: Some(buffer),
            cluster: self.plan.destination.cluster_status(),
        }
    }

    fn table_status(&self) -> Option<TableStatus> {
        self.plan.destination.table_status()
    }

    fn at_least_once(&self) -> Option<String> {
        self.plan.destination.at_least_once()
    }

    fn stores(&self) -> Vec<Arc<dyn Output>> {
        self.secondary
            .iter()
            .map(|secondary| secondary.output.clone())
            .collect()
    }

    fn last_position(&self, stream: StreamId) -> Option<Position> {
        self.writer.get()?.last_position(stream)
    }

    fn forget_positions(&self, streams: &[StreamId]) {
        self.writer.get().inspect(|it| it.forget_positions(streams));
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}
