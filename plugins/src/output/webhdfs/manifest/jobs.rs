//! The manifest's two jobs. One makes checkpoints and needs only the disk, so entries do not pile
//! up in memory while the other cannot upload. All times here are of the steady clock.

use std::io;
use std::sync::Arc;

use logchute_buffer::{Buffer, Key};
use logchute_core::api::OutputCounters;
use logchute_delivery::{Failure, FlushTiming};
use logchute_manifest::record::{self, CheckpointContext, ENTRY_NOTES, Recorder};
use logchute_webhdfs::Hdfs;
use parking_lot::Mutex;

use super::Manifest;
use super::upload::Uploader;
use crate::output::webhdfs::commit_state::{self, Task};

/// The key of the job that makes checkpoints.
pub const CHECKPOINT: &[u8] = b"kc";
/// The key of the job that uploads them.
pub const UPLOAD: &[u8] = b"ku";

/// With nothing to tell, a checkpoint only shows that the collector runs, and comes this rarely.
const IDLE_INTERVALS: i64 = 5;
/// The least time between checkpoints while a backlog is counted, or the output is finishing.
const HASTY_MILLIS: i64 = 500;

#[derive(Default)]
struct Progress {
    written_millis: Option<i64>,
    looked_millis: i64,
    has_uncounted: bool,
    /// The last look was with the output finishing and the queue empty.
    has_finished: bool,
    /// The last checkpoint said that no other follows.
    has_stopped: bool,
    /// Why the last job of each kind failed.
    failures: [Option<String>; 2],
}

pub struct ManifestJobs {
    output: String,
    buffer: Arc<Buffer>,
    counters: Arc<OutputCounters>,
    /// `None` if the conf has none. The buffer may still have one from before, which is then ended.
    manifest: Option<Manifest>,
    uploader: Uploader,
    progress: Mutex<Progress>,
    random: Mutex<fastrand::Rng>,
}

impl ManifestJobs {
    pub fn new(
        output: &str,
        buffer: Arc<Buffer>,
        counters: Arc<OutputCounters>,
        seed: u64,
    ) -> Self {
        let mut random = fastrand::Rng::with_seed(!seed);
        Self {
            output: output.to_owned(),
            uploader: Uploader::new(buffer.clone(), random.fork()),
            buffer,
            counters,
            manifest: None,
            progress: Mutex::default(),
            random: Mutex::new(random),
        }
    }

    /// Has the buffer keep `manifest`. This must come before any job that releases records.
    pub fn keep(&mut self, manifest: Manifest) -> io::Result<()> {
        self.manifest = Some(manifest);
        self.begin_if_needed()
    }

    fn begin_if_needed(&self) -> io::Result<()> {
        match self
            .manifest
            .as_ref()
            .filter(|_| !record::is_on(&self.buffer))
        {
            Some(it) => Recorder::begin(
                &self.buffer,
                it.identity.clone(),
                self.random.lock().u64(..),
            ),
            None => Ok(()),
        }
    }

    fn is_on(&self) -> bool {
        self.manifest.is_some() || record::is_on(&self.buffer)
    }

    /// The keys whose due time any job may have changed.
    pub fn keys(&self) -> Vec<Key> {
        let keys = [
            (CHECKPOINT, self.is_on()),
            (UPLOAD, self.uploader.has_work()),
        ];
        keys.into_iter()
            .filter(|it| it.1)
            .map(|it| it.0.into())
            .collect()
    }

    pub fn is_key(key: &[u8]) -> bool {
        matches!(key, CHECKPOINT | UPLOAD)
    }

    fn is_ending(&self, timing: &FlushTiming) -> bool {
        timing.is_finishing && self.buffer.usage().records == 0
    }

    pub fn due_millis(&self, key: &[u8], timing: &FlushTiming, now_millis: i64) -> Option<i64> {
        if key == UPLOAD {
            return self.uploader.has_work().then_some(now_millis);
        }
        let progress = self.progress.lock();
        let Some((manifest, written)) = self.manifest.as_ref().zip(progress.written_millis) else {
            return self.is_on().then_some(now_millis);
        };
        let interval = manifest.interval.as_millis() as i64;
        let has_entries = self.buffer.last_note_name(ENTRY_NOTES).is_some();
        if self.is_ending(timing) {
            (has_entries || !progress.has_finished).then_some(written + HASTY_MILLIS)
        } else if progress.has_uncounted {
            Some(written + HASTY_MILLIS)
        } else if has_entries {
            Some(written + interval)
        } else {
            Some(progress.looked_millis + interval)
        }
    }

    /// Runs the job of `key`, and adds to `woken` the keys that it has given work.
    pub async fn run(
        &self,
        hdfs: &impl Hdfs,
        (key, timing): (&[u8], &FlushTiming),
        now_millis: i64,
        woken: &mut Vec<Key>,
    ) -> Result<(), Failure> {
        let result = match key == UPLOAD {
            true => (self
                .uploader
                .run(hdfs, (timing.now_millis, now_millis), woken)
                .await)
                .map_err(|it| it.to_string()),
            false => self
                .checkpoint(timing, now_millis, false)
                .map_err(|it| format!("the buffer failed: {it}")),
        };
        self.report(key, result.clone().err());
        result.map_err(Failure::file)
    }

    fn report(&self, key: &[u8], failure: Option<String>) {
        let (failures, output) = (&mut self.progress.lock().failures, &self.output);
        let was_failing = failures.iter().any(Option::is_some);
        failures[usize::from(key == UPLOAD)] = failure;
        match failures.iter().flatten().next() {
            Some(reason) => {
                self.counters.manifest_failure.note(reason);
                if !was_failing {
                    tracing::warn!(
                        output,
                        reason,
                        "the manifest cannot be written; it waits in the buffer, and delays no events"
                    );
                }
            }
            None => {
                self.counters.manifest_failure.clear();
                if was_failing {
                    tracing::info!(output, "the manifest is written again");
                }
            }
        }
    }

    /// Writes that the collector stops, as far as HDFS lets it. The rest waits for the next start.
    pub async fn close(&self, hdfs: &impl Hdfs, timing: &FlushTiming, now_millis: i64) {
        if !self.is_on() || self.checkpoint(timing, now_millis, true).is_err() {
            return;
        }
        let times = (timing.now_millis, now_millis);
        while self.uploader.has_work()
            && self
                .uploader
                .run(hdfs, times, &mut Vec::new())
                .await
                .is_ok()
        {}
    }

    fn checkpoint(
        &self,
        timing: &FlushTiming,
        now_millis: i64,
        is_closing: bool,
    ) -> io::Result<()> {
        let is_ending = self.is_ending(timing);
        let (mut context, has_open_files) =
            self.checkpoint_context(timing.now_millis, is_closing)?;
        self.begin_if_needed()?;
        let Some(mut recorder) = Recorder::of(&self.buffer)? else {
            return Ok(());
        };
        let is_wanted = |it: &&Manifest| it.identity.folder == recorder.identity().folder;
        let Some(manifest) = self.manifest.as_ref().filter(is_wanted) else {
            recorder.end(context)?;
            return self.begin_if_needed();
        };
        let stops = is_closing || (is_ending && !has_open_files && context.unsettled.is_empty());
        let idle_millis = manifest.interval.as_millis() as i64 * IDLE_INTERVALS;
        let (written, has_stopped) = {
            let progress = self.progress.lock();
            (progress.written_millis, progress.has_stopped)
        };
        let is_due = stops != has_stopped
            || written.is_none_or(|it| now_millis - it >= idle_millis && !stops)
            || recorder.has_news(commit_state::parked_events(&self.buffer));
        let mut has_uncounted = false;
        if is_due {
            recorder.rename(&manifest.identity.host, &manifest.identity.output);
            let latest_millis =
                timing.now_millis + idle_millis + manifest.interval.as_millis() as i64;
            context.next_millis = (!stops).then_some(latest_millis);
            context.routing = manifest.routing();
            has_uncounted = recorder.checkpoint(context)?;
        }
        let mut progress = self.progress.lock();
        (progress.looked_millis, progress.has_finished) = (now_millis, is_ending);
        progress.has_uncounted = has_uncounted;
        if is_due {
            (progress.written_millis, progress.has_stopped) = (Some(now_millis), stops);
        }
        Ok(())
    }

    /// What is under way, and whether any hidden file is open. When `is_closing`, that counts too.
    fn checkpoint_context(
        &self,
        now_millis: i64,
        is_closing: bool,
    ) -> io::Result<(CheckpointContext, bool)> {
        let (mut context, mut has_open_files) = (
            CheckpointContext {
                now_millis,
                ..CheckpointContext::default()
            },
            false,
        );
        for key in commit_state::unfinished(&self.buffer) {
            let Ok(Task::File(file)) = Task::of(&key) else {
                continue;
            };
            let work = commit_state::state(&self.buffer, &key)?.map(|it| it.work);
            has_open_files = true;
            if is_closing || work.is_none_or(|it| it.is_pressing()) {
                let (folder, _) = file.path.rsplit_once('/').unwrap_or_default();
                context.unsettled.push(folder.to_owned());
            }
            context
                .parked
                .extend(commit_state::is_parked(&key).then(|| key.to_vec()));
        }
        context.unsettled.sort();
        context.unsettled.dedup();
        Ok((context, has_open_files))
    }
}
