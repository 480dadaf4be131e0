//! The buffer itself: its settings, what it says is waiting, and its durable changes.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use crate::append::Writer;
use crate::disk::Disk;
use crate::journal::{Change, Edit, Image, Journal};
use crate::pool::SegmentPool;
use crate::reserve::Reserve;
use crate::state::{Key, State, Stream, Usage, Waiting};
use crate::{Span, Transaction, names};

/// Sizes that trade memory and disk space for speed. None of them affects the format.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// A block is compressed once it holds this much.
    pub block_bytes: usize,
    /// A transaction keeps this much in memory, compressed, and spools the rest.
    pub held_bytes: usize,
    /// A segment is sealed at this size.
    pub segment_bytes: u64,
    /// Or at this many blocks, which bounds the one index that is in memory.
    pub segment_blocks: usize,
    /// Held back for the journal, one compaction and the bodies in flight.
    pub reserve_bytes: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            block_bytes: 96 << 10,
            held_bytes: 2 << 20,
            segment_bytes: 16 << 20,
            segment_blocks: 16 << 10,
            reserve_bytes: 16 << 20,
        }
    }
}

/// Edits that wait for the journal, and where their outcome goes.
type Pending = (
    Vec<Edit>,
    Arc<OnceLock<Result<(), (io::ErrorKind, String)>>>,
);

/// A durable log. Its locks are declared in the order in which they are taken.
pub struct Buffer {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) options: Options,
    pub(crate) id: [u8; 16],
    pub(crate) damaged_bytes: u64,
    pub(crate) reserve: Reserve,
    pub(crate) pool: SegmentPool,
    /// Lets one caller at a time delete or rewrite segments.
    pub(crate) reclaiming: Mutex<()>,
    /// Held while records are neither in the queue nor listed as dead letters.
    pub(crate) moving: Mutex<()>,
    pub(crate) writer: Mutex<Writer>,
    /// See [`Buffer::keep_file`].
    pub(crate) kept_files: Mutex<BTreeMap<String, Vec<u8>>>,
    /// `None` in a buffer that is closed or only inspected.
    pub(crate) journal: Mutex<Option<Journal>>,
    pub(crate) pending: Mutex<Vec<Pending>>,
    /// The write lock is held while a segment's file is replaced or removed.
    pub(crate) layout: RwLock<()>,
    pub(crate) image: Mutex<Image>,
    pub(crate) state: Mutex<State>,
}

impl Buffer {
    /// Random, and the same for as long as the folder lasts.
    pub fn id(&self) -> [u8; 16] {
        self.id
    }

    /// The folder that it is in.
    pub fn disk(&self) -> &Arc<dyn Disk> {
        &self.disk
    }

    /// Unlocks the folder, even if others still hold this value. Nothing is changed after this.
    pub fn close(&self) {
        let _reclaiming = self.reclaiming.lock();
        *self.writer.lock() = Writer::default();
        *self.journal.lock() = None;
        self.reserve.give_up(&*self.disk);
        self.pool.clear(&*self.disk);
        self.disk.unlock();
    }

    /// Fails in a buffer that is closed or only inspected.
    pub(crate) fn check_writable(&self) -> io::Result<()> {
        self.journal
            .lock()
            .as_ref()
            .map(drop)
            .ok_or(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    /// Begins a transaction.
    pub fn transaction(&self) -> Transaction {
        Transaction::new(self.disk.clone(), self.options)
    }

    /// What waits under `key`.
    pub fn waiting(&self, key: &[u8]) -> Option<Waiting> {
        let state = self.state.lock();
        state.streams.get(&state.oldest(key)?)?.waiting()
    }

    /// Every key that has records waiting, oldest first.
    pub fn all_waiting(&self) -> Vec<(Key, Waiting)> {
        let state = self.state.lock();
        let streams = state.streams.values();
        streams
            .filter_map(|stream| Some((stream.key.clone(), stream.waiting()?)))
            .collect()
    }

    /// The records that wait in each stream. None are of a commit whose notes can be seen.
    pub fn queues(&self) -> Vec<Span> {
        // A commit reaches the image, with its notes, a moment before it reaches the streams.
        let image = self.image.lock();
        let released = |stream| image.cursors.get(&stream).map_or(0, |it| it.released);
        let span = |(&stream, it): (&u64, &Stream)| Span {
            stream,
            start: released(stream).clamp(it.released, it.stored),
            end: it.stored,
        };
        self.state.lock().streams.iter().map(span).collect()
    }

    /// The totals of what waits.
    pub fn usage(&self) -> Usage {
        self.state.lock().usage()
    }

    /// The size of the segments, pooled ones included. It takes time for each segment.
    pub fn disk_bytes(&self) -> u64 {
        let state = self.state.lock();
        let sizes = state.segments.values().map(|segment| segment.size);
        sizes.sum::<u64>() + self.pool.bytes()
    }

    /// While the disk is full, how large a body may be so that several fit into the reserve.
    pub fn body_limit(&self) -> Option<u64> {
        (!self.reserve.is_held()).then_some(self.options.reserve_bytes / 8)
    }

    /// The note of this name.
    pub fn note(&self, name: &[u8]) -> Option<Vec<u8>> {
        self.image
            .lock()
            .notes
            .get(name)
            .map(|note| note.value.clone())
    }

    /// The notes whose names begin with `prefix`, by the rest of their names.
    pub fn notes(&self, prefix: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
        let image = self.image.lock();
        let notes = image.notes.range(prefix.to_vec()..);
        notes
            .map_while(|(name, note)| {
                Some((name.strip_prefix(prefix)?.to_vec(), note.value.clone()))
            })
            .collect()
    }

    /// The rest of the last name that begins with `prefix`. It takes no time for the other notes.
    pub fn last_note_name(&self, prefix: &[u8]) -> Option<Vec<u8>> {
        // This is past any name whose rest is text or a number of 8 bytes.
        let end = [prefix, &[u8::MAX; 9]].concat();
        let image = self.image.lock();
        let (name, _) = image.notes.range(prefix.to_vec()..end).next_back()?;
        Some(name[prefix.len()..].to_vec())
    }

    /// Makes `changes` durable, all or none. After an error a crash may still bring them back,
    /// until the next commit succeeds.
    pub fn commit(&self, changes: Vec<Change>) -> io::Result<()> {
        // Held so that no segment changes between counting what is freed and freeing it. The
        // journal never waits for the layout, so the order of the locks does not matter here.
        let _layout = self.layout.read();
        let mut releases = Vec::new();
        for change in &changes {
            if let Change::Release(span) = change {
                releases.push((*span, self.freed_by(*span)?));
            }
        }
        self.edit(changes.into_iter().map(Edit::from).collect())?;
        let mut state = self.state.lock();
        for (span, freed) in releases {
            state.release(span.stream, span.end, &freed);
        }
        Ok(())
    }

    /// The caller that gets the journal's lock writes the edits of all that wait, with one sync.
    pub(crate) fn edit(&self, edits: Vec<Edit>) -> io::Result<()> {
        let outcome = Arc::new(OnceLock::new());
        self.pending.lock().push((edits, Arc::clone(&outcome)));
        let mut journal = self.journal.lock();
        if outcome.get().is_none() {
            let (edits, outcomes): (Vec<_>, Vec<_>) = self.pending.lock().drain(..).unzip();
            let result = match &mut *journal {
                Some(journal) => self.write_edits(journal, edits.into_iter().flatten().collect()),
                None => Err(io::ErrorKind::ReadOnlyFilesystem.into()),
            };
            let result = result.map_err(|error| (error.kind(), error.to_string()));
            for outcome in outcomes {
                outcome.get_or_init(|| result.clone());
            }
        }
        outcome
            .wait()
            .clone()
            .map_err(|(kind, text)| io::Error::new(kind, text))
    }

    fn write_edits(&self, journal: &mut Journal, edits: Vec<Edit>) -> io::Result<()> {
        let disk = &*self.disk;
        self.reserve.lend(disk, || journal.append(disk, &edits))?;
        let unused_bodies = self.image.lock().apply(edits);
        for body in unused_bodies {
            // If the removal fails, the next start removes the file.
            let _ = disk.remove(&names::numbered(names::BODY, body));
        }
        if journal.is_overgrown(self.options.segment_bytes / 16)
            && let Err(error) = self.checkpoint(journal)
        {
            tracing::debug!(buffer = disk.describe(), %error, "the checkpoint is put off");
        }
        Ok(())
    }

    /// Replaces the journal's file by one that holds only the present state.
    pub(crate) fn checkpoint(&self, journal: &mut Journal) -> io::Result<()> {
        let checkpoint = {
            let mut image = self.image.lock();
            let state = self.state.lock();
            let streams: Vec<u64> = state.streams.keys().copied().collect();
            image.checkpoint(&streams, state.next_stream)
        };
        journal.rewrite(&*self.disk, &checkpoint)
    }
}
