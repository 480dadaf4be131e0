//! The buffer as the commit protocol sees it, for one path and one run.
//!
//! - A state and all that goes with it (a claim, a release, a stray, a parked batch) is one commit.
//! - A folder's marker is pending before a batch for it is released.
//! - It is withheld before any state is saved that forgets a loss.
//! - A folder's partition is pending from the commit that knows of a visible file in it.
//! - The manifest's entry for a release or a rename is in that same commit.
//! - A plain batch is read from the log. An encoded or parked one is a body, kept by its note.

use std::io;
use std::sync::Arc;

use logchute_buffer::{self as buffer, BodyId, Buffer, Change, Key, Limit};
use logchute_core::api::OutputCounters;
use logchute_core::placeholder;
use logchute_manifest::{Kind, record};
use logchute_webhdfs::Body;
use logchute_webhdfs::commit::{Batch, Notice, Room, Save, State, Store, Times};

use crate::codec::{self, Codec, SizeEstimate};
use crate::output::webhdfs::Rules;
use crate::output::webhdfs::commit_state::{self, Handle, Sweep, times};
use crate::output::webhdfs::hive::{Partitions, Saving};
use crate::output::webhdfs::manifest::Entries;
use crate::output::webhdfs::markers::Markers;
use crate::output::webhdfs::rolling::MAX_PARQUET_COMPRESSION;
use crate::output::webhdfs::tables::Tables;
use crate::output::{FileKey, FileKind};

/// The most of a backlog that goes to one name in one write.
const BACKLOG_BYTES: u64 = 256 << 20;
/// The same for a codec that needs a whole batch in memory.
const ONE_PIECE_BYTES: u64 = 32 << 20;
/// An upload holds a piece of its body while it waits for the network.
const BODY_PIECE_BYTES: usize = 128 << 10;
/// Bounds the records looked at to fill a compressed file to a size.
const MAX_COMPRESSION: u64 = 64;

pub(super) struct BufferStore<'a> {
    pub buffer: &'a Arc<Buffer>,
    pub tables: &'a Tables,
    pub rules: &'a Rules,
    pub markers: Option<&'a Markers>,
    pub partitions: &'a Partitions,
    /// Set if the buffer has a manifest.
    pub entries: Option<Entries<'a>>,
    pub counters: &'a OutputCounters,
    pub key: &'a Key,
    pub file: &'a FileKey,
    pub codec: &'a dyn Codec,
    pub parquet_sizes: &'a SizeEstimate,
    pub now_millis: i64,
    /// The slice of the oldest records of this run.
    pub slice: i64,
    pub random: fastrand::Rng,
    pub outcome: Outcome,
    /// A body that no note refers to yet.
    pub unsaved: Option<BodyId>,
}

/// What a run leaves for the sink.
#[derive(Default)]
pub struct Outcome {
    pub has_backlog: bool,
    /// The path has lost events that were released.
    has_lost_data: bool,
    /// It has made a hidden file visible since the last save.
    has_published: bool,
    /// The stored size of its batch over the size of the records.
    pub ratio: Option<f64>,
    pub new_keys: Vec<Key>,
    pub notices: Vec<(Notice, String)>,
}

fn damaged(batch: &Batch<Handle>) -> u64 {
    batch
        .handle
        .span
        .map_or(0, |span| span.end - span.start - batch.records)
}

impl BufferStore<'_> {
    pub fn discard_unsaved(&mut self) {
        if let Some(body) = self.unsaved.take() {
            self.buffer.discard_body(body);
        }
    }

    fn limit(&self, room: Room) -> Limit {
        let schedule = &self.rules.schedule;
        let mut limit = match self.file.kind {
            FileKind::Batch => schedule.chunk_limit(u64::MAX),
            _ => Limit {
                records: room.records,
                max_bytes: schedule.chunk_bytes.max(BACKLOG_BYTES),
                enough_bytes: room.bytes,
            },
        };
        if !self.file.spec.is_plain() {
            let compression = match self.file.spec.is_parquet() {
                true => MAX_PARQUET_COMPRESSION,
                false => MAX_COMPRESSION,
            };
            limit.enough_bytes = limit.enough_bytes.saturating_mul(compression);
            let in_memory = (self.codec.piece_bytes() == usize::MAX).then_some(ONE_PIECE_BYTES);
            limit.max_bytes = [self.buffer.body_limit(), in_memory]
                .into_iter()
                .flatten()
                .fold(limit.max_bytes, u64::min);
        }
        limit
    }

    /// Encodes the beginning of `planned` into a body, and shortens `planned` to what that holds.
    fn encode(&mut self, planned: &mut buffer::Batch, room: Room) -> io::Result<(BodyId, u64)> {
        let mut body = self.buffer.write_body()?;
        let write = |bytes: &[u8]| {
            bytes
                .chunks(BODY_PIECE_BYTES)
                .try_for_each(|it| body.write(it))
        };
        let (spec, enough_bytes) = (&self.file.spec, room.bytes.max(1));
        let (records, bytes) =
            codec::encode_batch(spec, self.buffer, planned.span, enough_bytes, write)?;
        if records < planned.records {
            *planned = self.buffer.measure(
                planned.span,
                Limit {
                    records,
                    ..Limit::NONE
                },
            )?;
        }
        match spec.is_parquet() {
            true => self.parquet_sizes.learn(planned.bytes, bytes, enough_bytes),
            false => self.outcome.ratio = Some(bytes as f64 / planned.bytes.max(1) as f64),
        }
        self.discard_unsaved();
        Ok((*self.unsaved.insert(body.finish()?), bytes))
    }

    /// Takes the batch of `state` out of the queue, so that later records can be released.
    fn park(&mut self, mut state: State<Handle>, changes: &mut Vec<Change>) -> io::Result<Key> {
        let key = commit_state::parked_key(self.key, self.random.u64(..));
        if let Some(batch) = &mut state.work.batch {
            if let Some((entries, span)) = self.entries.as_ref().zip(batch.handle.span) {
                changes.push(entries.parking(span, &key)?);
            }
            if batch.handle.body.is_none() {
                let mut body = self.buffer.write_body()?;
                self.body(batch)?
                    .try_for_each(|piece| body.write(&piece?))?;
                batch.handle.body = Some(body.finish()?);
            }
            changes.extend(batch.handle.span.take().map(Change::Release));
        }
        changes.push(commit_state::put_state(&key, &state)?);
        Ok(key)
    }

    fn count(&self, batch: &Batch<Handle>) {
        self.counters.set_aside.add(damaged(batch));
        self.counters.written.add(batch.records);
        self.counters.written_bytes.add(batch.bytes);
        self.counters.writes.add(1);
        if let (Some(markers), FileKind::Append) = (self.markers, self.file.kind) {
            markers.note_appended(&self.file.path, batch.bytes);
        }
    }
}

impl Store for BufferStore<'_> {
    type Handle = Handle;

    fn take(&mut self, room: Room) -> io::Result<Option<Batch<Handle>>> {
        loop {
            let waiting = self.buffer.waiting(self.key);
            let Some(mut planned) = self.buffer.plan(self.key, self.limit(room))? else {
                return Ok(None);
            };
            if planned.bytes == 0 {
                // All of it is damaged, or its format wrote nothing.
                if planned.damaged() > 0
                    && let Some((markers, waiting)) = self.markers.zip(waiting)
                {
                    markers.note_pending(&self.file.path, times(waiting.marks), true)?;
                }
                let entry = record::exit(self.buffer, planned.span, Kind::Commit, self.now_millis)?;
                let release = Change::Release(planned.span);
                self.buffer
                    .commit(entry.into_iter().chain([release]).collect())?;
                self.counters.written.add(planned.records);
                self.counters.set_aside.add(planned.damaged());
                continue;
            }
            let (body, bytes) = match self.file.spec.is_plain() {
                true => (None, planned.bytes),
                false => self
                    .encode(&mut planned, room)
                    .map(|(body, bytes)| (Some(body), bytes))?,
            };
            let times = times(planned.marks.ok_or(io::ErrorKind::InvalidData)?);
            let records = planned.span.end - planned.span.start;
            self.outcome.has_backlog = waiting.is_some_and(|it| records < it.records);
            let handle = Handle {
                span: Some(planned.span),
                body,
            };
            return Ok(Some(Batch {
                handle,
                bytes,
                records: planned.records,
                times,
            }));
        }
    }

    fn has_backlog(&self) -> bool {
        self.outcome.has_backlog
    }

    fn is_intact(&mut self, batch: &Batch<Handle>) -> io::Result<bool> {
        let bytes = match batch.handle {
            Handle {
                body: None,
                span: Some(span),
            } => Ok(self.buffer.measure(span, Limit::NONE)?.bytes),
            _ => self
                .body(batch)
                .and_then(|body| body.map(|piece| Ok(piece?.len() as u64)).sum()),
        };
        let is_intact = match bytes {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::InvalidData | io::ErrorKind::NotFound
                ) =>
            {
                false
            }
            bytes => bytes? == batch.bytes,
        };
        if !is_intact && batch.handle.span.is_none() {
            self.outcome.has_lost_data = true;
            let (output, file, events) = (&self.rules.output, self.file.to_string(), batch.records);
            tracing::error!(
                output,
                file,
                events,
                "the disk damaged a batch that waited for a lease"
            );
        }
        Ok(is_intact)
    }

    fn body(&self, batch: &Batch<Handle>) -> io::Result<Body> {
        if let Some(entries) = &self.entries {
            return entries.body(batch);
        }
        Ok(match batch.handle {
            Handle {
                body: Some(body), ..
            } => Box::new(self.buffer.read_body(body)?),
            Handle { span, .. } => {
                let blocks = self.buffer.read(span.ok_or(io::ErrorKind::NotFound)?);
                Box::new(blocks.map(|block| Ok(block?.data)))
            }
        })
    }

    fn save(&mut self, state: &State<Handle>, save: Save<Handle>) -> io::Result<()> {
        let span = |batch: &Option<Batch<Handle>>| batch.as_ref().and_then(|it| it.handle.span);
        if let Some(markers) = self.markers.filter(|_| self.outcome.has_lost_data) {
            let (now, slice) = (self.now_millis, self.slice);
            let times = Times {
                first_millis: now,
                last_millis: now,
                slice,
            };
            markers.note_pending(&self.file.path, times, true)?;
        }
        if let Some((markers, batch)) = self.markers.zip(save.delivered.as_ref()) {
            markers.note_pending(&self.file.path, batch.times, damaged(batch) > 0)?;
        }
        let mut changes = vec![commit_state::put_state(self.key, state)?];
        changes.extend(span(&state.work.batch).map(Change::Claim));
        changes.extend(span(&save.delivered).map(Change::Release));
        if let Some(entries) = &mut self.entries {
            changes.extend(entries.changes(self.key, save.delivered.as_ref())?);
        }
        let mut new_keys = Vec::new();
        if let Some(stray) = save.stray {
            let sweep = Sweep::new(stray, self.now_millis);
            new_keys.push(sweep.key());
            changes.push(sweep.put()?);
        }
        let batches = [&state.work.batch, &save.delivered].into_iter();
        let queued = batches
            .flatten()
            .find_map(|it| Some((it.handle.span?, it.times.slice)));
        let parked_key = save
            .parked
            .map(|it| self.park(it, &mut changes))
            .transpose()?;
        let is_appended = save.delivered.is_some() && state.work.filling.is_none();
        let saving = Saving {
            key: self.key,
            path: &self.file.path,
            batch: queued,
            parked_key: parked_key.as_deref(),
            is_visible: is_appended || self.outcome.has_published,
            is_idle: state.work.is_idle(),
        };
        let partition = self.partitions.prepare(&saving, &mut changes)?;
        new_keys.extend(parked_key);
        if commit_state::is_parked(self.key) {
            self.buffer.commit(changes)?;
        } else {
            let until = self
                .rules
                .period_seconds
                .map_or(i64::MAX, |period| self.slice.saturating_add(period));
            self.tables
                .commit(self.file, &state.lasting, until, changes)?;
        }
        self.unsaved = None;
        self.outcome.has_published = false;
        new_keys.extend(partition.map(|it| self.partitions.add(it)));
        self.outcome.new_keys.append(&mut new_keys);
        save.delivered.inspect(|batch| self.count(batch));
        Ok(())
    }

    fn note_published(&mut self) {
        self.outcome.has_published = true;
    }

    fn note_landing(&mut self, path: &str, offset: Option<u64>, header: &[u8]) {
        if let Some(entries) = &mut self.entries {
            entries.note_landing(path, offset, header);
        }
    }

    fn note_rename(&mut self, from: &str, to: &str) {
        if let Some(entries) = &mut self.entries {
            entries.note_rename(from, to);
        }
    }

    fn draw_path(&mut self) -> String {
        placeholder::draw(&self.file.path, self.now_millis, &mut self.random)
    }

    fn draw_token(&mut self) -> u64 {
        self.random.u64(..)
    }

    fn notice(&mut self, notice: Notice, path: &str) {
        self.outcome.has_lost_data |= notice == Notice::Shrunk;
        self.outcome.notices.push((notice, path.to_owned()));
    }
}
