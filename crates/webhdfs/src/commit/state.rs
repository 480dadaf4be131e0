//! What is saved about a path. Field names are part of the buffer's format.

use serde::{Deserialize, Serialize};

use super::Name;

/// The state of one path. `H` is the store's handle on the bytes of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State<H> {
    /// What is kept when no write is under way.
    pub lasting: Lasting,
    /// What is under way.
    pub work: Work<H>,
}

/// What must be remembered about a path even when nothing waits for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lasting {
    /// The visible name to write. All before it are retired.
    pub name: Name,
    /// The number of its next rolled file, once the folder has been listed.
    pub next_index: Option<u64>,
}

/// What is under way for a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work<H> {
    /// The hidden file that batches go to.
    pub filling: Option<Filling>,
    /// The batch, once it is fixed.
    pub batch: Option<Batch<H>>,
    /// Set while any of the batch is in HDFS, or may yet get there.
    pub(super) attempt: Option<Attempt>,
    /// This batch was left behind by later ones, to wait for a lease.
    pub is_parked: bool,
}

impl<H> Default for Work<H> {
    fn default() -> Self {
        Self {
            filling: None,
            batch: None,
            attempt: None,
            is_parked: false,
        }
    }
}

impl<H> Work<H> {
    /// Whether there is nothing to save.
    pub fn is_idle(&self) -> bool {
        self.filling.is_none() && self.batch.is_none()
    }

    /// Whether there is unfinished work, which is due whatever the schedule says.
    pub fn is_pressing(&self) -> bool {
        self.batch.is_some()
            || self
                .filling
                .as_ref()
                .is_some_and(|filling| filling.is_finished)
    }

    /// Whether the batch must be settled before it may go anywhere else.
    pub fn is_in_doubt(&self) -> bool {
        self.attempt.is_some()
            || self
                .filling
                .as_ref()
                .is_some_and(|filling| filling.replaces)
    }
}

/// Records that are written together, as bytes that never change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch<H> {
    /// Lets the store give the bytes again.
    pub handle: H,
    /// Their length, without a file header.
    pub bytes: u64,
    /// How many records they hold.
    pub records: u64,
    /// When those arrived.
    pub times: Times,
}

/// The times by which the caller decides to finish a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Times {
    /// The arrival of the first record.
    pub first_millis: i64,
    /// The arrival of the last.
    pub last_millis: i64,
    /// The earliest slice.
    pub slice: i64,
}

/// A hidden file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filling {
    pub(super) name: Name,
    /// Its visible path, with the place for its number.
    pub(super) pattern: String,
    pub(super) target: Name,
    /// The target is a torn file of ours, which this one holds whole.
    pub(super) replaces: bool,
    /// That file must go on existing, to block a late CREATE.
    #[serde(default)]
    pub(super) target_must_exist: bool,
    /// A request to remove or empty that file may land at any time, so nothing is renamed over it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) clears_target: bool,
    pub(super) file_id: Option<u64>,
    /// Its confirmed length.
    pub bytes: u64,
    /// Its confirmed records.
    pub records: u64,
    /// Their times.
    pub times: Option<Times>,
    pub(super) is_finished: bool,
}

impl Filling {
    pub(super) fn new(name: Name, pattern: String, target: Name) -> Self {
        Self {
            name,
            pattern,
            target,
            replaces: false,
            target_must_exist: false,
            clears_target: false,
            file_id: None,
            bytes: 0,
            records: 0,
            times: None,
            is_finished: false,
        }
    }

    /// Its path while it is hidden, and the one that it is to get.
    pub fn paths(&self) -> (String, String) {
        (self.name.to_string(), self.target.to_string())
    }

    /// Takes in a batch that is confirmed, and has brought the file to `length`.
    pub(super) fn add<H>(&mut self, batch: &Batch<H>, length: u64, file_id: Option<u64>) {
        (self.bytes, self.file_id) = (length, file_id.or(self.file_id));
        self.records += batch.records;
        self.times = Some(Times {
            last_millis: batch.times.last_millis,
            ..self.times.unwrap_or(batch.times)
        });
    }
}

/// The intent to write a batch at a place in the current file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Attempt {
    /// The offset at which the batch begins. At 0 the header comes before it.
    #[serde(rename = "origin")]
    pub batch_start: u64,
    /// The offset at which the last request began. It is past `batch_start` when the request
    /// carries the rest of a torn batch.
    pub start: u64,
    pub is_create: bool,
    /// An earlier CREATE of this name may still land. Only the file's existence blocks it, so the
    /// file is never renamed or removed.
    pub has_stray_create: bool,
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// The request may have been sent, and may land at any time.
    Unanswered,
    /// The request is over, or can no longer reach the file.
    Answered,
    /// The file is being renamed, so that the unanswered APPEND cannot reach it.
    Fencing { to: Name, file_id: Option<u64> },
    /// The file is being truncated to where the batch begins.
    Cutting,
}

/// A hidden file that will never be published.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stray {
    /// Its path.
    pub path: String,
    /// Its one CREATE is unanswered, so it may appear later.
    pub may_appear: bool,
}

impl<H> State<H> {
    /// The name that the batch goes to.
    pub fn file(&self) -> &Name {
        self.work
            .filling
            .as_ref()
            .map_or(&self.lasting.name, |filling| &filling.name)
    }

    pub(super) fn file_mut(&mut self) -> &mut Name {
        self.work
            .filling
            .as_mut()
            .map_or(&mut self.lasting.name, |filling| &mut filling.name)
    }

    /// Writes no more to the current file: retires its name, or finishes it if it is hidden.
    pub(super) fn leave_file(&mut self) {
        self.work.attempt = None;
        match &mut self.work.filling {
            Some(filling) if filling.bytes == 0 => self.work.filling = None,
            Some(filling) => filling.is_finished = true,
            None => self.lasting.name = self.lasting.name.next(),
        }
    }

    pub(super) fn set_stage(&mut self, stage: Stage) {
        if let Some(attempt) = &mut self.work.attempt {
            attempt.stage = stage;
        }
    }
}
