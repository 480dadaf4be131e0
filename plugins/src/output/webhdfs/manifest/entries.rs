//! Makes the manifest's entries for one run of the commit protocol.

use std::io;
use std::sync::Arc;

use logchute_buffer::{Buffer, Change, Span};
use logchute_manifest::record::{self, Source};
use logchute_manifest::{Entry, Kind, Tally};
use logchute_webhdfs::Body;
use logchute_webhdfs::commit::Batch;
use parking_lot::Mutex;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::output::webhdfs::commit_state::Handle;

/// What reading the whole of a batch has shown.
struct Summary {
    handle: Handle,
    xxh3: u64,
    /// Only a plain batch is read with its origins.
    tally: Option<Tally>,
}

/// Where the batch that is about to be released has landed.
struct Landing {
    file: String,
    offset: Option<u64>,
}

pub struct Entries<'a> {
    buffer: &'a Arc<Buffer>,
    now_millis: i64,
    summary: Arc<Mutex<Option<Summary>>>,
    landing: Option<Landing>,
    /// Those that go with the next save, and are about no records.
    others: Vec<Entry>,
}

impl<'a> Entries<'a> {
    /// `None` if `buffer` has no manifest.
    pub fn of(buffer: &'a Arc<Buffer>, now_millis: i64) -> Option<Self> {
        record::is_on(buffer).then(|| Self {
            buffer,
            now_millis,
            summary: Arc::default(),
            landing: None,
            others: Vec::new(),
        })
    }

    fn entry(&self, kind: Kind, file: &str) -> Entry {
        let file = Some(file.to_owned());
        Entry {
            file,
            ..Entry::new(kind, self.now_millis, Tally::default())
        }
    }

    /// The bytes of `batch`, which are summed up as they are uploaded. That saves reading them again.
    pub fn body(&self, batch: &Batch<Handle>) -> io::Result<Body> {
        let (handle, mut left, summary) = (batch.handle, batch.bytes, self.summary.clone());
        let mut kept = handle
            .body
            .map(|it| self.buffer.read_body(it))
            .transpose()?;
        let mut queued = handle
            .span
            .filter(|_| kept.is_none())
            .map(|it| self.buffer.read(it));
        let (mut hasher, mut tally) = (Xxh3Default::new(), queued.is_some().then(Tally::default));
        let mut next = move || {
            let piece = match (&mut kept, &mut queued) {
                (Some(body), _) => body.next().transpose()?,
                (None, None) => return Err(io::ErrorKind::NotFound.into()),
                (None, Some(reader)) => reader.next_with_origins()?.map(|(records, origins)| {
                    tally
                        .iter_mut()
                        .for_each(|it| it.add_block(records.lengths.len(), &origins));
                    records.data
                }),
            };
            if let Some(piece) = &piece {
                hasher.update(piece);
                left = left.wrapping_sub(piece.len() as u64);
                if left == 0 {
                    let (xxh3, tally) = (hasher.digest(), tally.clone());
                    *summary.lock() = Some(Summary {
                        handle,
                        xxh3,
                        tally,
                    });
                }
            }
            Ok(piece)
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    pub fn note_landing(&mut self, file: &str, offset: Option<u64>, header: &[u8]) {
        if offset.is_some() && !header.is_empty() {
            self.others.push(Entry {
                offset: Some(0),
                bytes: Some(header.len() as u64),
                xxh3: Some(format!("{:016x}", xxh3_64(header))),
                ..self.entry(Kind::Commit, file)
            });
        }
        let (file, offset) = (file.to_owned(), offset.map(|it| it + header.len() as u64));
        self.landing = Some(Landing { file, offset });
    }

    pub fn note_rename(&mut self, from: &str, to: &str) {
        let to = Some(to.to_owned());
        self.others.push(Entry {
            to,
            ..self.entry(Kind::Rename, from)
        });
    }

    /// The changes to commit with a save of the job `key`, which releases `delivered` if it is given.
    pub fn changes(
        &mut self,
        key: &[u8],
        delivered: Option<&Batch<Handle>>,
    ) -> io::Result<Vec<Change>> {
        let others = std::mem::take(&mut self.others).into_iter();
        let mut entries = Vec::from_iter(others.map(|it| (Source::Nothing, it)));
        if let Some((batch, landing)) = delivered.zip(self.landing.take()) {
            entries.push(self.commit(key, batch, landing)?);
        }
        let change = |(source, entry)| record::entry(self.buffer, source, entry);
        entries.into_iter().map(change).collect()
    }

    fn commit(
        &self,
        key: &[u8],
        batch: &Batch<Handle>,
        landing: Landing,
    ) -> io::Result<(Source, Entry)> {
        let (xxh3, tally) = self.summarize(batch)?.map(|it| (it.xxh3, it.tally)).unzip();
        let (source, tally) = match (batch.handle.span, tally.flatten()) {
            (Some(span), Some(tally)) => (Source::Queue(span), tally),
            (Some(span), None) => (Source::Queue(span), Tally::of(self.buffer, span)?),
            (None, _) => (Source::Parked(key.to_vec()), Tally::default()),
        };
        let mut entry = Entry {
            file: Some(landing.file),
            offset: landing.offset,
            bytes: Some(batch.bytes),
            xxh3: xxh3.map(|it| format!("{it:016x}")),
            ..Entry::new(Kind::Commit, self.now_millis, tally)
        };
        if batch.handle.span.is_none() {
            entry.events = batch.records;
        }
        Ok((source, entry))
    }

    /// `None` if the disk has damaged the batch since it was sent.
    fn summarize(&self, batch: &Batch<Handle>) -> io::Result<Option<Summary>> {
        let take = || {
            self.summary
                .lock()
                .take()
                .filter(|it| it.handle == batch.handle)
        };
        if let Some(summary) = take() {
            return Ok(Some(summary));
        }
        let read = self
            .body(batch)
            .and_then(|mut it| it.try_for_each(|piece| piece.map(drop)));
        match read {
            Err(error) if !is_damage(&error) => Err(error),
            _ => Ok(take()),
        }
    }

    /// The change to commit when the records of `span` become the parked batch of `key`.
    pub fn parking(&self, span: Span, key: &[u8]) -> io::Result<Change> {
        let entry = Entry::new(Kind::Commit, self.now_millis, Tally::of(self.buffer, span)?);
        record::entry(self.buffer, Source::Parking(span, key.to_vec()), entry)
    }
}

/// Whether a body cannot be read because the disk has damaged or lost it.
pub(super) fn is_damage(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::InvalidData | io::ErrorKind::NotFound
    )
}
