//! Says when each path is due, and runs the commit protocol for it.
//!
//! A job's key is a `Task`. Each run starts from the saved state, and `Recent` only saves
//! requests. So a run may be dropped at any await, and a reloaded output may go on after any run.
//! `store` gives the protocol its batches, and `notices` reports what it has met.

mod clock;
mod notices;
mod recent;
mod store;

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use logchute_buffer::{Buffer, Change, Key};
use logchute_core::api::{OpenFileStatus, OutputCounters, Watermarks};
use logchute_delivery::{DrainStage, Exit, Failure, FlushTiming, Job, NO_SLICE, Sink, system_time};
use logchute_webhdfs::Hdfs;
use logchute_webhdfs::commit::{Due, Halt, InUse, Layout, Policy, Roll, State, Work, Writer};
use parking_lot::Mutex;

use super::commit_state::{self, Handle, MARKERS, Sweep, Task};
use super::hive::{self, Partitions, Table};
use super::manifest::{Entries, Manifest, ManifestJobs};
use super::markers::Markers;
use super::rolling::OpenFiles;
use super::tables::Tables;
use super::{ClusterBuffers, Rules};
use crate::codec::SizeEstimate;
use crate::output::{FileKey, FileKind};
use clock::ClockSteps;
use notices::Notices;
use recent::Recent;
use store::{BufferStore, Outcome};

/// How long an unanswered CREATE is given to land, so that its file can be deleted.
const SWEEP_MILLIS: i64 = 24 * 3_600_000;
/// The first wait between two looks for that file. Each later one is as long as all before it.
const FIRST_SWEEP_PAUSE_MILLIS: i64 = 2000;
/// How much of the host name goes into a `~h` mark, which must leave room for the file's name.
const MARK_HOST_CHARS: usize = 32;

/// When a path has something to do.
struct Deadlines {
    /// For a new batch.
    batch_millis: Option<i64>,
    /// For finishing the hidden file.
    finish_millis: Option<i64>,
}

/// The [`Sink`] of a `webhdfs` output. The simulator calls [`WebHdfsSink::run`] itself.
pub struct WebHdfsSink<H> {
    hdfs: H,
    buffer: Arc<Buffer>,
    tables: Tables,
    rules: Arc<Rules>,
    counters: Arc<OutputCounters>,
    markers: Option<Markers>,
    partitions: Partitions,
    manifest: ManifestJobs,
    buffers: Arc<ClusterBuffers>,
    random: Mutex<fastrand::Rng>,
    recent: Mutex<Recent>,
    parquet_sizes: SizeEstimate,
    open_files: Mutex<OpenFiles>,
    notices: Notices,
    clock: Mutex<ClockSteps>,
    /// In a drain, the stray files that have been looked for in this stage. It waits for no more.
    swept: Mutex<Option<HashSet<Key>>>,
}

impl<H: Hdfs> WebHdfsSink<H> {
    /// Delivers from `buffer` to `hdfs`. `seed` decides the random parts of names.
    pub fn new(
        hdfs: H,
        buffer: Arc<Buffer>,
        rules: Arc<Rules>,
        buffers: Arc<ClusterBuffers>,
        counters: Arc<OutputCounters>,
        seed: u64,
    ) -> Self {
        buffers.add(&buffer);
        let markers = Markers::new(&rules, &buffer, &buffers, &counters);
        let sink = Self {
            hdfs,
            partitions: Partitions::new(&rules.output, buffer.clone(), None, Vec::new()),
            manifest: ManifestJobs::new(&rules.output, buffer.clone(), counters.clone(), seed),
            tables: Tables::new(buffer.clone(), rules.table_capacity),
            buffer,
            rules,
            counters,
            markers,
            buffers,
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
            recent: Mutex::default(),
            parquet_sizes: SizeEstimate::default(),
            open_files: Mutex::default(),
            notices: Notices::default(),
            clock: Mutex::default(),
            swept: Mutex::default(),
        };
        let mut keys = commit_state::unfinished(&sink.buffer);
        keys.sort_by_cached_key(|key| sink.last_record_millis(key));
        for key in keys {
            sink.track_open_file(&key);
        }
        sink
    }

    /// Makes its markers wait for the sources that feed it.
    pub fn with_watermarks(mut self, watermarks: Arc<Watermarks>) -> Self {
        if let Some(markers) = &mut self.markers {
            markers.wait_for(watermarks);
        }
        self
    }

    /// Has it keep its `own` table, and register the partitions that it writes in `others` too.
    pub fn with_tables(mut self, own: Option<Arc<Table>>, others: Vec<Arc<Table>>) -> Self {
        self.partitions = Partitions::new(&self.rules.output, self.buffer.clone(), own, others);
        self
    }

    /// Has its buffer keep `manifest`.
    pub fn with_manifest(mut self, manifest: Option<Manifest>) -> io::Result<Self> {
        manifest.map_or(Ok(()), |it| self.manifest.keep(it))?;
        Ok(self)
    }

    /// Takes one step for `key`, and adds to `woken` the keys whose due time that changed.
    pub async fn run(
        &self,
        key: &Key,
        timing: &FlushTiming,
        woken: &mut Vec<Key>,
    ) -> Result<(), Failure> {
        let result = match (Task::of(key)?, &self.markers) {
            (Task::File(file), _)
                if file.kind == FileKind::Append && !commit_state::is_parked(key) =>
            {
                self.append(key, &file, timing, woken).await
            }
            (Task::File(file), _) => self.write(key, &file, timing, woken).await,
            (Task::Sweep(_), _) => self.sweep(key, timing.now_millis).await,
            (Task::Table, _) => {
                let steady_millis = self.clock.lock().steady(timing.now_millis);
                return self.partitions.run(key, steady_millis).await;
            }
            (Task::Manifest, _) => {
                let steady_millis = self.clock.lock().steady(timing.now_millis);
                return (self
                    .manifest
                    .run(&self.hdfs, (key, timing), steady_millis, woken))
                .await;
            }
            (Task::Markers, None) => Ok(()),
            (Task::Markers, Some(markers)) => {
                match markers.write_due_markers(&self.hdfs, timing).await {
                    Ok(Some(obstacle)) => return Err(Failure::Waiting(obstacle)),
                    written => written.map(drop),
                }
            }
        };
        result.map_err(failure)
    }

    /// Appends under the path's lock, since other buffers of this process may write the file too.
    async fn append(
        &self,
        key: &Key,
        file: &FileKey,
        timing: &FlushTiming,
        woken: &mut Vec<Key>,
    ) -> Result<(), Halt> {
        let mut last_writer = self.buffers.lock_path(&file.path).await;
        let is_settling = commit_state::is_in_doubt(&self.buffer, key)?;
        if !is_settling && self.buffers.is_in_doubt(&self.buffer, key)? {
            return Err(Halt::Leased(file.path.clone()));
        }
        if std::mem::replace(&mut *last_writer, self.buffer.id()) != self.buffer.id()
            && let Some(memory) = self.recent.lock().memory(key)
        {
            memory.forget_length();
        }
        self.write(key, file, timing, woken).await
    }

    async fn write(
        &self,
        key: &Key,
        file: &FileKey,
        timing: &FlushTiming,
        woken: &mut Vec<Key>,
    ) -> Result<(), Halt> {
        let now_millis = timing.now_millis;
        let steady_millis = self.clock.lock().steady(now_millis);
        let mut random = self.random.lock().fork();
        let (state, slice) = self.load(key, file, timing, random.u64(..))?;
        let due = self.due_now(key, file, &state.work, timing);
        let codec = file.spec.codec(self.buffer.id());
        let policy = self.policy(file, codec.header());
        let mut memory = self.recent.lock().memory(key).cloned().unwrap_or_default();
        let mut store = BufferStore {
            buffer: &self.buffer,
            tables: &self.tables,
            rules: &self.rules,
            markers: self.markers.as_ref(),
            partitions: &self.partitions,
            entries: Entries::of(&self.buffer, now_millis),
            counters: &self.counters,
            key,
            file,
            codec: &*codec,
            parquet_sizes: &self.parquet_sizes,
            now_millis,
            slice,
            random,
            outcome: Outcome::default(),
            unsaved: None,
        };
        let writer = Writer::new(
            &self.hdfs,
            &mut store,
            &policy,
            &mut memory,
            state,
            steady_millis,
        );
        let result = writer.run(due).await;
        store.discard_unsaved();
        let outcome = store.outcome;
        for (notice, path) in &outcome.notices {
            self.notices
                .report(&self.rules.output, &self.counters, notice, path);
        }
        self.recent.lock().remember(key, memory, outcome.ratio);
        woken.extend(outcome.new_keys);
        woken.extend(self.track_open_file(key));
        woken.extend(self.markers.as_ref().map(|_| MARKERS.into()));
        result
    }

    /// The state of a path, and the slice of its oldest records.
    fn load(
        &self,
        key: &Key,
        file: &FileKey,
        timing: &FlushTiming,
        token: u64,
    ) -> io::Result<(State<Handle>, i64)> {
        let saved = commit_state::state(&self.buffer, key)?;
        let work = saved.as_ref().map(|state| &state.work);
        let batch = work.and_then(|work| Some(work.batch.as_ref()?.times.slice));
        let stored = work.and_then(|work| Some(work.filling.as_ref()?.times?.slice));
        let waiting = timing.waiting.map(|it| it.marks.slice);
        let slice = batch.or(waiting).or(stored).unwrap_or(NO_SLICE);
        let mut state = match saved {
            Some(state) => state,
            None => State {
                lasting: self.tables.lasting(file, slice, token)?,
                work: Work::default(),
            },
        };
        if file.kind == FileKind::Append && !state.work.is_in_doubt() && !state.work.is_parked {
            self.buffers
                .pass_retired_names(&self.buffer, file, &mut state.lasting.name)?;
        }
        Ok((state, slice))
    }

    fn policy(&self, file: &FileKey, header: Vec<u8>) -> Policy {
        let layout = match (file.kind, &self.rules.roll) {
            (FileKind::Append, _) => Layout::Append,
            (FileKind::Rolled, Some(roll)) => roll.layout(file.spec.is_parquet()),
            _ => Layout::Hidden(InUse::default(), Roll::EACH_BATCH),
        };
        Policy {
            layout,
            header,
            writer: writer_mark(&self.rules.hostname, self.buffer.id()),
            lease_patience_millis: self.rules.lease_timeout.as_millis() as i64,
        }
    }

    fn due_now(&self, key: &Key, file: &FileKey, work: &Work<Handle>, timing: &FlushTiming) -> Due {
        let deadlines = self.deadlines(key, file, work, timing);
        let has_come = |time: Option<i64>| time.is_some_and(|time| time <= timing.now_millis);
        let finish = has_come(deadlines.finish_millis);
        let batch = timing.waiting.is_some() && (finish || has_come(deadlines.batch_millis));
        Due { batch, finish }
    }

    fn deadlines(
        &self,
        key: &Key,
        file: &FileKey,
        work: &Work<Handle>,
        timing: &FlushTiming,
    ) -> Deadlines {
        let (now, schedule) = (timing.now_millis, &self.rules.schedule);
        let (waiting, open) = (timing.waiting.as_ref(), work.filling.as_ref());
        let is_rolling = file.kind == FileKind::Rolled && !work.is_parked;
        let Some(roll) = self.rules.roll.as_ref().filter(|_| is_rolling) else {
            return Deadlines {
                batch_millis: timing.flush_at,
                finish_millis: open.map(|_| now),
            };
        };
        let mut recent = self.recent.lock();
        let finish_millis = if timing.is_finishing || self.open_files.lock().is_closing(key) {
            (open.is_some() || waiting.is_some()).then_some(now)
        } else {
            let resumed_millis = self.clock.lock().resumed_millis(now);
            roll.finish_at(open, waiting, schedule, resumed_millis..=now)
        };
        let ratio = match file.spec.is_plain() {
            true => 1.0,
            false if file.spec.is_parquet() => self.parquet_sizes.ratio(),
            false => recent.expected_ratio(),
        };
        let batch_millis = if waiting.is_some_and(|it| roll.is_filled(open, it, ratio)) {
            Some(now)
        } else if timing.is_pressed {
            timing.flush_at
        } else if file.spec.is_parquet() {
            // Each batch is a whole file, so a flush interval would finish it.
            None
        } else {
            // Records wait until their file is whole if there is no flush interval, or while HDFS
            // refuses appends and each flush would make a file.
            let clock = self.clock.lock();
            let paused_until = recent
                .memory(key)
                .and_then(|it| it.avoids_appends_until(clock.steady(now)))
                .map(|until| clock.wall(until));
            let flush_at = timing.flush_at.filter(|_| schedule.interval.is_some());
            flush_at.map(|at| at.max(paused_until.unwrap_or(at)))
        };
        Deadlines {
            batch_millis,
            finish_millis,
        }
    }

    fn next_due(&self, key: &Key, timing: &FlushTiming) -> io::Result<Option<i64>> {
        Ok(match Task::of(key)? {
            Task::Markers => self.markers.as_ref().and_then(|it| it.due(timing)),
            Task::Table => {
                let due = self.partitions.due_millis(key, timing.is_finishing);
                due.map(|steady| self.clock.lock().wall(steady))
            }
            Task::Manifest => {
                let steady_millis = self.clock.lock().steady(timing.now_millis);
                let due = self.manifest.due_millis(key, timing, steady_millis);
                due.map(|steady| self.clock.lock().wall(steady))
            }
            Task::Sweep(_) => {
                let sweep = Sweep::read(&self.buffer, key)?;
                match &*self.swept.lock() {
                    Some(swept) => sweep
                        .filter(|_| !swept.contains(key))
                        .map(|_| timing.now_millis),
                    None => sweep.map(|sweep| sweep.due(timing.now_millis)),
                }
            }
            Task::File(file) => {
                let state = commit_state::state(&self.buffer, key)?;
                let work = state.map(|state| state.work).unwrap_or_default();
                let deadlines = self.deadlines(key, &file, &work, timing);
                let left_over = work.is_pressing().then_some(timing.now_millis);
                let times = [deadlines.batch_millis, deadlines.finish_millis, left_over];
                times.into_iter().flatten().min()
            }
        })
    }

    /// The arrival of the last record in the hidden file of `key`.
    fn last_record_millis(&self, key: &Key) -> Option<i64> {
        let state = commit_state::state(&self.buffer, key).ok()??;
        Some(state.work.filling?.times?.last_millis)
    }

    /// Notes whether `key` has a file open, and returns another that is to be finished for it.
    fn track_open_file(&self, key: &Key) -> Option<Key> {
        let limit = self.rules.roll.as_ref()?.max_open_files.get();
        let Some(last_millis) = self.last_record_millis(key) else {
            self.open_files.lock().note_closed(key);
            return None;
        };
        self.open_files.lock().note_open(key, last_millis, limit)
    }

    /// Deletes a stray file. One that may yet appear is looked for at ever longer intervals.
    async fn sweep(&self, key: &Key, now_millis: i64) -> Result<(), Halt> {
        let Some(mut sweep) = Sweep::read(&self.buffer, key)? else {
            return Ok(());
        };
        let was_there = self.hdfs.delete(&sweep.stray.path).await?;
        if let Some(swept) = &mut *self.swept.lock() {
            swept.insert(key.clone());
        }
        // Only the planned pauses count, so that a step of the clock does not end the search.
        let age_millis = sweep.next_millis - sweep.since_millis;
        let change = if was_there || !sweep.stray.may_appear || age_millis >= SWEEP_MILLIS {
            commit_state::forget(key)
        } else {
            sweep.since_millis = now_millis - age_millis;
            sweep.next_millis = now_millis + age_millis.max(FIRST_SWEEP_PAUSE_MILLIS);
            sweep.put()?
        };
        Ok(self.buffer.commit(vec![change])?)
    }
}

/// Tells this buffer's files from those of any other that shares their path.
fn writer_mark(hostname: &str, buffer_id: [u8; 16]) -> String {
    let is_plain = |it: &char| it.is_ascii_alphanumeric() || *it == '-';
    let short_name = hostname.chars().take_while(is_plain);
    let host: String = short_name.take(MARK_HOST_CHARS).collect();
    format!("{host}-{:08x}", u128::from_be_bytes(buffer_id) >> 96)
}

fn failure(halt: Halt) -> Failure {
    match &halt {
        Halt::Hdfs(error) if error.kind.is_cluster_wide() => Failure::Everything(halt.to_string()),
        Halt::Hdfs(error) => Failure::File {
            reason: halt.to_string(),
            cause: format!("{:?}", error.kind),
        },
        Halt::Leased(_) => Failure::Waiting(halt.to_string()),
        Halt::Store(_) | Halt::Unconfirmed(_) => Failure::file(halt),
    }
}

impl<H: Hdfs + Send> Sink for WebHdfsSink<H> {
    fn unfinished(&self) -> Vec<Key> {
        let mut keys = commit_state::unfinished(&self.buffer);
        if let Some(markers) = &self.markers {
            markers.reread();
            keys.push(MARKERS.into());
        }
        keys.extend(self.partitions.load());
        keys.extend(self.manifest.keys());
        keys
    }

    fn is_auxiliary(&self, key: &Key) -> bool {
        key.first() == Some(&hive::JOB_PREFIX) || ManifestJobs::is_key(key)
    }

    fn take_new_keys(&self) -> Vec<Key> {
        self.manifest.keys()
    }

    fn close(&self, job: &mut Job) {
        let steady_millis = self.clock.lock().steady(job.outlook.now_millis);
        let _ = job.block_on(self.manifest.close(&self.hdfs, &job.outlook, steady_millis));
    }

    fn due(&self, key: &Key, timing: &FlushTiming) -> Option<i64> {
        // A note that cannot be read is due at once, and the attempt then says what is wrong.
        self.next_due(key, timing)
            .unwrap_or(Some(timing.now_millis))
    }

    fn deliver(&self, job: &mut Job) -> Result<(), Failure> {
        let mut woken = Vec::new();
        let result = job.block_on(self.run(&job.key, &job.outlook, &mut woken));
        job.woken = woken;
        result?
    }

    fn withdraw(&self, key: &Key, exit: Exit) -> Option<Vec<Change>> {
        let (Task::File(file), waiting) = (Task::of(key).ok()?, self.buffer.waiting(key)?) else {
            return None;
        };
        let mut changes = Vec::new();
        if let Some(mut state) = commit_state::state(&self.buffer, key).ok()? {
            if state.work.is_in_doubt() {
                return None;
            }
            state.work.batch = None;
            state.work.filling.take_if(|filling| filling.bytes == 0);
            changes.push(commit_state::put_state(key, &state).ok()?);
            changes.extend(
                self.partitions
                    .end_of_work(key)
                    .filter(|_| state.work.is_idle()),
            );
        }
        if let (Some(markers), Exit::ForGood) = (&self.markers, exit) {
            let times = commit_state::times(waiting.marks);
            changes.extend(markers.withholding(&file.path, times).ok()?);
        }
        Some(changes)
    }

    fn guard_exit(&self, key: &Key, exit: &dyn Fn() -> Result<(), Failure>) -> Result<(), Failure> {
        match (&self.markers, Task::of(key), self.buffer.waiting(key)) {
            (Some(markers), Ok(Task::File(file)), Some(waiting)) => {
                markers.guard(&file.path, commit_state::times(waiting.marks), exit)?
            }
            _ => exit(),
        }
    }

    fn clock_stepped(&self, step_millis: i64) {
        self.clock.lock().note(step_millis);
        if let Some(markers) = &self.markers {
            markers.clock_stepped(step_millis);
        }
    }

    fn enter(&self, stage: DrainStage) {
        *self.swept.lock() = Some(HashSet::new());
        self.markers.iter().for_each(|it| it.enter(stage));
    }

    fn remarks(&self) -> Vec<String> {
        self.markers.iter().filter_map(Markers::remark).collect()
    }

    fn held_events(&self) -> u64 {
        commit_state::parked_events(&self.buffer)
    }

    fn open_keys(&self) -> Vec<Key> {
        self.open_files.lock().keys()
    }

    fn open_file(&self, key: &Key, timing: &FlushTiming) -> Option<OpenFileStatus> {
        let Task::File(file) = Task::of(key).ok()? else {
            return None;
        };
        let work = commit_state::state(&self.buffer, key).ok()??.work;
        let finish_millis = self.deadlines(key, &file, &work, timing).finish_millis;
        let filling = work.filling?;
        let (hidden_path, path) = filling.paths();
        Some(OpenFileStatus {
            path,
            hidden_path,
            events: filling.records,
            bytes: filling.bytes,
            finish: finish_millis.map(system_time),
        })
    }

    fn describe(&self, key: &Key) -> String {
        match Task::of(key) {
            Ok(Task::File(file)) => file.to_string(),
            Ok(Task::Sweep(path)) => path,
            Ok(Task::Markers) => "(completion markers)".to_owned(),
            Ok(Task::Manifest) => "(manifest)".to_owned(),
            Ok(Task::Table) => "(partitions)".to_owned(),
            Err(error) => format!("({error})"),
        }
    }
}
