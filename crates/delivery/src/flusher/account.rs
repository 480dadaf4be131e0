//! What a drain waits for in one buffer, and what it says is left there.

use std::sync::atomic::Ordering;

use logchute_buffer::{Buffer, DeadLetterFile, DeadLetterKind};
use logchute_core::api::{BufferStatus, FileStatus};
use logchute_core::plural::counted;
use logchute_manifest::record;

use super::Flusher;
use crate::destination::{DrainStage, PARTITION_NOTES};
use crate::secondary::is_diverted;

/// What a drain has made of one buffer.
#[derive(Debug, Default)]
pub struct BufferAccount {
    /// The output that uses it, or that used it last.
    pub output: String,
    /// Its folder.
    pub folder: String,
    /// The events that still wait.
    pub waiting_events: u64,
    /// The files and jobs that are not done; at most a few hundred.
    pub unfinished: Vec<FileStatus>,
    /// What else is left, each with the next step.
    pub left: Vec<String>,
    /// What is worth knowing, but holds no events.
    pub remarks: Vec<String>,
}

impl BufferAccount {
    /// Whether nothing is left in it.
    pub fn is_drained(&self) -> bool {
        self.waiting_events == 0 && self.unfinished.is_empty() && self.left.is_empty()
    }
}

/// Whether a running collector would queue these dead letters, here or in its secondary.
pub fn is_bound(buffer: &Buffer, letters: &DeadLetterFile) -> bool {
    letters.kind == DeadLetterKind::Requeued || is_diverted(buffer, letters)
}

/// The files outside the queue of `buffer`, in words.
pub fn dead_letters_left(buffer: &Buffer) -> Vec<String> {
    let files = match buffer.dead_letter_files() {
        Ok(files) => files,
        Err(error) => return vec![format!("the folder cannot be read: {error}")],
    };
    let is_damaged = |it: &&DeadLetterFile| it.kind == DeadLetterKind::Damaged;
    let (damaged, letters): (Vec<_>, Vec<_>) = files.iter().partition(is_damaged);
    let kinds = [
        (
            letters.len(),
            "dead letters; see `logchute buffer list`, `requeue` and `export`",
        ),
        (
            damaged.len(),
            "bytes that the disk damaged; they cannot be delivered, so delete `damaged-*`",
        ),
    ];
    let found = kinds.into_iter().filter(|(files, _)| *files > 0);
    let describe = |(files, what)| format!("{} of {what}", counted(files as u64, "file"));
    found.map(describe).collect()
}

/// The pending partitions of `buffer`, in words. Queries miss their events until they are registered.
pub fn partitions_left(buffer: &Buffer) -> Option<String> {
    let notes = buffer.notes(PARTITION_NOTES);
    let first = String::from_utf8_lossy(&notes.first()?.0);
    Some(format!(
        "{} that the metastore may lack, such as {first:?}; see `logchute check`",
        counted(notes.len() as u64, "partition")
    ))
}

/// Says so if `buffer` has some of its manifest. An audit misses those events until it is written.
pub fn manifest_left(buffer: &Buffer) -> Option<String> {
    let is_left = !record::is_written(buffer);
    is_left.then(|| "lines of the manifest; the log says why they are not written".to_owned())
}

impl Flusher {
    /// From now on it keeps its buffer until it is stopped, also if no output claims that.
    pub fn enter(&self, stage: DrainStage) {
        self.is_kept.store(true, Ordering::SeqCst);
        self.dispatcher.sink.enter(stage);
        self.dispatcher.resume();
        self.dispatcher.finish();
    }

    /// Whether waiting longer would change nothing.
    pub fn is_done(&self) -> bool {
        let buffer = self.writer().buffer();
        let has_bound_letters = || {
            let files = buffer.dead_letter_files().unwrap_or_default();
            files.iter().any(|letters| is_bound(buffer, letters))
        };
        !self.dispatcher.has_chunks_to_import()
            && !has_bound_letters()
            && self.dispatcher.is_drained()
    }

    pub fn account(&self) -> BufferAccount {
        let (dispatcher, buffer) = (&self.dispatcher, self.writer().buffer());
        let mut status = BufferStatus::default();
        dispatcher.describe(&mut status);
        let mut left = dead_letters_left(buffer);
        left.extend(partitions_left(buffer));
        left.extend(manifest_left(buffer));
        left.extend(dispatcher.chunks_left());
        if let Some(first) = status.open_files.first() {
            let files = counted(status.open_file_count, "file");
            left.push(format!(
                "{files} still hidden, such as that of {}",
                first.path
            ));
        }
        // The status is for people and may leave things out, so the scheduler has the last word.
        if left.is_empty() && status.files.is_empty() && !dispatcher.is_drained() {
            left.push("work that was still under way".to_owned());
        }
        let mut remarks = dispatcher.sink.remarks();
        if let Some(path) = dispatcher.counters.losses.recent() {
            remarks.push(format!("data that had been confirmed is gone from {path}"));
        }
        BufferAccount {
            output: dispatcher.plan.name.clone(),
            folder: buffer.disk().describe(),
            waiting_events: status.waiting_events,
            unfinished: status.files,
            left,
            remarks,
        }
    }
}
