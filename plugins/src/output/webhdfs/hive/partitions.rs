//! A buffer's pending partitions, as notes that are committed with the state of their files.
//!
//! A folder's name tells its values unless one was shortened. Then they are read from the first
//! batch's origin, and kept in a note of their own until that path's file is visible.

use std::io;
use std::sync::Arc;

use logchute_buffer::{Buffer, Change, Key, Span};
use logchute_delivery::{Failure, PARTITION_NOTES, first_origin};
use serde::{Deserialize, Serialize};

use super::Table;
use super::job::Registrar;
use crate::output::notes;

/// Begins the key of a table's job, which is not stored. The table's position follows.
pub const JOB_PREFIX: u8 = b'h';
const KEPT_VALUES: &[u8] = b"values/";
const VERSION: u32 = 1;

/// The note of a pending partition, or of kept values. It is part of the buffer's format.
#[derive(Serialize, Deserialize)]
struct Note {
    version: u32,
    values: Vec<String>,
}

fn put(name: Vec<u8>, values: &[String]) -> io::Result<Change> {
    let (version, values) = (VERSION, values.to_vec());
    notes::put(name, &Note { version, values }, None)
}

pub fn pending_note(folder: &str) -> Vec<u8> {
    [PARTITION_NOTES, folder.as_bytes()].concat()
}

fn values_note(key: &[u8]) -> Vec<u8> {
    [KEPT_VALUES, key].concat()
}

fn job_key(position: usize) -> Key {
    [&[JOB_PREFIX], &position.to_be_bytes()[..]].concat().into()
}

/// A save of the commit protocol, as far as partitions care.
pub struct Saving<'a> {
    pub key: &'a [u8],
    pub path: &'a str,
    /// The records of its batch while they are in the queue, and their slice.
    pub batch: Option<(Span, i64)>,
    /// The key to which it moves its batch.
    pub parked_key: Option<&'a [u8]>,
    /// It is the first to know that a file of the path is visible, or has grown.
    pub is_visible: bool,
    /// It leaves no work under way.
    pub is_idle: bool,
}

/// A pending partition whose note is yet to be committed.
pub struct Prepared {
    position: usize,
    folder: String,
    values: Vec<String>,
}

/// The pending partitions of one buffer.
pub struct Partitions {
    output: String,
    buffer: Arc<Buffer>,
    /// That of the output's own table comes first.
    registrars: Vec<Registrar>,
}

impl Partitions {
    /// `own` is the output's table, and `others` are those that the buffer may have files for.
    pub fn new(
        output: &str,
        buffer: Arc<Buffer>,
        own: Option<Arc<Table>>,
        others: Vec<Arc<Table>>,
    ) -> Self {
        let is_other = |it: &Arc<Table>| own.as_ref().is_none_or(|own| !Arc::ptr_eq(own, it));
        let others = others.into_iter().filter(is_other).map(|it| (it, false));
        let tables = own.clone().map(|it| (it, true)).into_iter().chain(others);
        Self {
            output: output.to_owned(),
            buffer,
            registrars: Vec::from_iter(
                tables.map(|(it, is_own)| Registrar::new(output, it, is_own)),
            ),
        }
    }

    fn position_for(&self, folder: &str) -> Option<usize> {
        let has_folder = |it: &Registrar| it.table.partitioning.texts(folder).is_some();
        self.registrars.iter().position(has_folder)
    }

    fn registrar(&self, key: &[u8]) -> Option<&Registrar> {
        let position = usize::from_be_bytes(key.get(1..)?.try_into().ok()?);
        self.registrars.get(position)
    }

    /// Reads the notes, which the output before a reload may have changed, and gives the jobs' keys.
    pub fn load(&self) -> Vec<Key> {
        let mut strays = Vec::new();
        for (folder, note) in notes::all::<Note>(&self.buffer, PARTITION_NOTES) {
            let folder = String::from_utf8_lossy(&folder).into_owned();
            match self
                .position_for(&folder)
                .filter(|_| note.version == VERSION)
            {
                Some(position) => self.registrars[position]
                    .queue
                    .lock()
                    .add(folder, note.values),
                None => strays.push(folder),
            }
        }
        if let Some(first) = strays.first() {
            tracing::warn!(
                output = self.output,
                partitions = strays.len(),
                first,
                "no <hive> has the table of these pending partitions; they are kept until one does"
            );
        }
        (0..self.registrars.len()).map(job_key).collect()
    }

    /// Adds the notes that go with `saving` to `changes`.
    pub fn prepare(
        &self,
        saving: &Saving<'_>,
        changes: &mut Vec<Change>,
    ) -> io::Result<Option<Prepared>> {
        let folder = saving.path.rsplit_once('/').unwrap_or_default().0;
        let Some(position) = self.position_for(folder) else {
            changes.extend(self.end_of_work(saving.key).filter(|_| saving.is_idle));
            return Ok(None);
        };
        let Registrar { table, queue, .. } = &self.registrars[position];
        let texts = table.partitioning.texts(folder).unwrap_or_default();
        let kept = match texts.iter().any(|it| it.value().is_none()) {
            true => self.keep_values(table, folder, saving, changes)?,
            false => None,
        };
        if !saving.is_visible || queue.lock().knows(folder) {
            return Ok(None);
        }
        let values = kept.unwrap_or_else(|| table.values_of(&texts));
        changes.push(put(pending_note(folder), &values)?);
        let folder = folder.to_owned();
        Ok(Some(Prepared {
            position,
            folder,
            values,
        }))
    }

    fn keep_values(
        &self,
        table: &Table,
        folder: &str,
        saving: &Saving<'_>,
        changes: &mut Vec<Change>,
    ) -> io::Result<Option<Vec<String>>> {
        let kept: Option<Note> = notes::read(&self.buffer, &values_note(saving.key))?;
        let is_new = kept.is_none();
        let values = match (kept, saving.batch) {
            (None, Some((span, slice))) => first_origin(&self.buffer, span)?
                .and_then(|origin| table.values_from(&origin, slice, folder)),
            (kept, _) => kept.map(|note| note.values),
        };
        if let Some(values) = &values {
            let own = Some(saving.key).filter(|_| is_new && !saving.is_idle);
            for key in own.into_iter().chain(saving.parked_key) {
                changes.push(put(values_note(key), values)?);
            }
        }
        changes.extend(self.end_of_work(saving.key).filter(|_| saving.is_idle));
        Ok(values)
    }

    /// The change that goes with the end of all work on `key`, if any.
    pub fn end_of_work(&self, key: &[u8]) -> Option<Change> {
        let name = values_note(key);
        self.buffer.note(&name).map(|_| Change::Delete(name))
    }

    /// Takes a partition whose note is committed, and gives the key of its job.
    pub fn add(&self, prepared: Prepared) -> Key {
        let mut queue = self.registrars[prepared.position].queue.lock();
        queue.add(prepared.folder, prepared.values);
        job_key(prepared.position)
    }

    /// When the job of `key` is due, by the clock that [`Self::run`] is given.
    pub fn due_millis(&self, key: &[u8], is_finishing: bool) -> Option<i64> {
        self.registrar(key)?.queue.lock().due_millis(is_finishing)
    }

    /// `now_millis` is from a clock that never steps.
    pub async fn run(&self, key: &[u8], now_millis: i64) -> Result<(), Failure> {
        match self.registrar(key) {
            Some(registrar) => registrar.run(&self.buffer, now_millis).await,
            None => Ok(()),
        }
    }
}
