//! Appends the manifest's lines to its file, exactly once, by the commit protocol.
//!
//! The state of that is the note `manifest/upload`. A batch is never parked, since later lines
//! must not overtake it: an audit would take the gap for a loss.

use std::io;
use std::sync::Arc;

use logchute_buffer::{BodyId, Buffer, Change, Key};
use logchute_manifest::record::{self, LINES_NOTES, UNFINISHED_NOTE, unsent_lines};
use logchute_webhdfs::commit::{
    Batch, Due, Halt, Lasting, Layout, Memory, Name, Notice, Policy, Room, Save, State, Store,
    Times, Work, Writer,
};
use logchute_webhdfs::{Body, Hdfs};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::entries::is_damage;
use crate::output::webhdfs::commit_state::Sweep;

const NOTE: &[u8] = b"manifest/upload";
/// How many checkpoints go in one write, after an outage.
const MAX_BODIES: usize = 64;
/// Above the NameNode's soft limit for a lease.
const LEASE_PATIENCE_MILLIS: i64 = 90_000;

/// The notes of some lines, and their bodies.
type Handle = Vec<(serde_bytes::ByteBuf, BodyId)>;

#[derive(Serialize, Deserialize)]
struct Saved {
    file: String,
    lasting: Lasting,
    work: Work<Handle>,
}

pub struct Uploader {
    buffer: Arc<Buffer>,
    memory: Mutex<Memory>,
    random: Mutex<fastrand::Rng>,
}

impl Uploader {
    pub fn new(buffer: Arc<Buffer>, random: fastrand::Rng) -> Self {
        let (memory, random) = (Mutex::default(), Mutex::new(random));
        Self {
            buffer,
            memory,
            random,
        }
    }

    fn saved(&self) -> io::Result<Option<Saved>> {
        self.buffer
            .note(NOTE)
            .map(|it| record::decode(&it))
            .transpose()
    }

    pub fn has_work(&self) -> bool {
        self.buffer.last_note_name(LINES_NOTES).is_some()
            || self
                .saved()
                .is_ok_and(|saved| saved.is_some_and(|it| !it.work.is_idle()))
    }

    /// Writes at most one batch. The times are the wall clock's and the steady one's.
    pub async fn run(
        &self,
        hdfs: &impl Hdfs,
        (now_millis, steady_millis): (i64, i64),
        woken: &mut Vec<Key>,
    ) -> Result<(), Halt> {
        let next_file = unsent_lines(&self.buffer)?
            .into_iter()
            .next()
            .map(|(_, it)| it.file);
        let goes_on = |it: &Saved| !it.work.is_idle() || next_file.as_ref() == Some(&it.file);
        let Saved {
            file,
            lasting,
            work,
        } = match (self.saved()?.filter(goes_on), next_file) {
            (Some(saved), _) => saved,
            (None, None) => return Ok(()),
            (None, Some(file)) => Saved {
                lasting: Lasting {
                    name: Name::plain(file.clone()),
                    next_index: None,
                },
                work: Work::default(),
                file,
            },
        };
        let policy = Policy {
            layout: Layout::Append,
            header: Vec::new(),
            writer: "manifest".to_owned(),
            lease_patience_millis: LEASE_PATIENCE_MILLIS,
        };
        let due = Due {
            batch: work.is_idle(),
            finish: true,
        };
        let (random, mut memory) = (self.random.lock().fork(), self.memory.lock().clone());
        let mut store = LineStore {
            buffer: &self.buffer,
            file,
            now_millis,
            random,
            woken,
            is_lease_stuck: false,
        };
        let state = State { lasting, work };
        let result = Writer::new(hdfs, &mut store, &policy, &mut memory, state, steady_millis)
            .run(due)
            .await;
        *self.memory.lock() = memory;
        if store.is_lease_stuck {
            // A deposed NameNode never sees the file closed.
            hdfs.verify_active(&store.file).await?;
            return Err(Halt::Leased(store.file));
        }
        result
    }
}

struct LineStore<'a> {
    buffer: &'a Arc<Buffer>,
    file: String,
    now_millis: i64,
    random: fastrand::Rng,
    woken: &'a mut Vec<Key>,
    /// It was asked to park its batch.
    is_lease_stuck: bool,
}

impl LineStore<'_> {
    /// The size of a body, unless it is damaged.
    fn measure(&self, body: BodyId) -> io::Result<Option<u64>> {
        let pieces = self.buffer.read_body(body);
        match pieces.and_then(|it| it.map(|piece| Ok(piece?.len() as u64)).sum()) {
            Err(error) if is_damage(&error) => Ok(None),
            bytes => bytes.map(Some),
        }
    }
}

impl Store for LineStore<'_> {
    type Handle = Handle;

    fn take(&mut self, _: Room) -> io::Result<Option<Batch<Handle>>> {
        let (mut handle, mut bytes) = (Handle::new(), 0);
        let unsent = unsent_lines(self.buffer)?.into_iter().take(MAX_BODIES);
        for (name, lines) in unsent.take_while(|(_, it)| it.file == self.file) {
            if self.measure(lines.body)? == Some(lines.bytes) {
                handle.push((name.into(), lines.body));
                bytes += lines.bytes;
            } else {
                tracing::error!(
                    file = self.file,
                    "the disk damaged lines of the manifest, so an audit will find them missing"
                );
                self.buffer.commit(vec![Change::Delete(name)])?;
            }
        }
        let (first_millis, last_millis, records) =
            (self.now_millis, self.now_millis, handle.len() as u64);
        let times = Times {
            first_millis,
            last_millis,
            slice: 0,
        };
        Ok((bytes > 0).then_some(Batch {
            handle,
            bytes,
            records,
            times,
        }))
    }

    fn has_backlog(&self) -> bool {
        false
    }

    fn is_intact(&mut self, batch: &Batch<Handle>) -> io::Result<bool> {
        let sizes = batch.handle.iter().map(|(_, body)| self.measure(*body));
        Ok(sizes.sum::<io::Result<Option<u64>>>()? == Some(batch.bytes))
    }

    fn body(&self, batch: &Batch<Handle>) -> io::Result<Body> {
        let buffer = self.buffer.clone();
        // Each is opened in its turn, so that the batch takes one descriptor.
        let pieces = move |(_, body)| -> Body {
            match buffer.read_body(body) {
                Ok(pieces) => Box::new(pieces),
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        };
        Ok(Box::new(batch.handle.clone().into_iter().flat_map(pieces)))
    }

    fn save(&mut self, state: &State<Handle>, save: Save<Handle>) -> io::Result<()> {
        if save.parked.is_some() {
            self.is_lease_stuck = true;
            return Err(io::Error::other(format!(
                "{} stays open for writing",
                self.file
            )));
        }
        let (file, State { lasting, work }) = (self.file.clone(), state.clone());
        let mut changes = vec![record::put(
            NOTE.into(),
            &Saved {
                file,
                lasting,
                work,
            },
            None,
        )?];
        let (name, value, body) = (UNFINISHED_NOTE.into(), Vec::new(), None);
        changes.push(match state.work.is_idle() {
            true => Change::Delete(name),
            false => Change::Put { name, value, body },
        });
        let sent = save.delivered.into_iter().flat_map(|it| it.handle);
        changes.extend(sent.map(|(name, _)| Change::Delete(name.into_vec())));
        let sweep = save.stray.map(|stray| Sweep::new(stray, self.now_millis));
        changes.extend(sweep.as_ref().map(Sweep::put).transpose()?);
        self.buffer.commit(changes)?;
        self.woken.extend(sweep.as_ref().map(Sweep::key));
        Ok(())
    }

    fn draw_path(&mut self) -> String {
        self.file.clone()
    }

    fn draw_token(&mut self) -> u64 {
        self.random.u64(..)
    }

    fn notice(&mut self, notice: Notice, file: &str) {
        if matches!(notice, Notice::Shrunk | Notice::Shared) {
            tracing::warn!(file, "someone else has changed this file of the manifest");
        }
    }
}
