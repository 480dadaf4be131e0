//! Writes a batch to a local file: notes where it will go, writes, syncs, and releases it.
//!
//! While the note exists the batch keeps its file and offset. A later attempt compares what is
//! there with the batch and writes only the rest, so a crash neither doubles nor tears a line.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use logchute_buffer::{Buffer, Change, Key, Span};
use logchute_core::api::OutputCounters;
use logchute_core::placeholder::{self, Origin};
use logchute_delivery::{Exit, Failure, FlushTiming, Job, Sink, first_origin, now_millis};
use serde::{Deserialize, Serialize};

use super::Files;
use super::numbers::Numbers;
use super::writer::{Foreign, Writer};
use crate::codec::{self, SizeEstimate};
use crate::output::{FileKey, FileKind, notes};

/// Where a batch is going. It is part of the buffer's format.
#[derive(Serialize, Deserialize)]
pub(super) struct Intent {
    pub path: PathBuf,
    pub start: u64,
    pub span: Span,
}

/// The [`Sink`] of a `file` or `secondary_file` output.
pub struct FileSink {
    pub(super) files: Arc<Files>,
    pub(super) buffer: Arc<Buffer>,
    counters: Arc<OutputCounters>,
    numbers: Numbers,
    pub(super) sizes: SizeEstimate,
    pub(super) started_millis: i64,
}

pub(super) fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

impl FileSink {
    pub(super) fn new(
        files: Arc<Files>,
        buffer: Arc<Buffer>,
        counters: Arc<OutputCounters>,
    ) -> Self {
        let numbers = Numbers::default();
        Self {
            files,
            buffer,
            counters,
            numbers,
            sizes: SizeEstimate::default(),
            started_millis: now_millis(),
        }
    }

    /// The file that the next batch of `file` goes to.
    pub(super) fn next_path(&self, file: &FileKey) -> PathBuf {
        let path = placeholder::draw(&file.path, now_millis(), &mut fastrand::Rng::new());
        self.numbers.next_free(&path)
    }

    fn save(&self, key: &Key, intent: &Intent) -> io::Result<()> {
        let note = notes::put(notes::work(key), intent, None)?;
        self.buffer.commit(vec![Change::Claim(intent.span), note])
    }

    fn abandon(&self, key: &Key) -> io::Result<()> {
        self.buffer.commit(vec![Change::Delete(notes::work(key))])
    }

    pub(super) fn open(&self, path: &Path) -> io::Result<Writer> {
        Writer::open(path, self.files.modes).map_err(naming(path))
    }

    /// Fixes the next batch and its place. A numbered file is made only once that is durable.
    fn begin(&self, key: &Key, file: &FileKey) -> io::Result<Option<(Intent, Writer)>> {
        let limit = self.files.schedule.chunk_limit(u64::MAX);
        let Some(batch) = self.buffer.plan(key, limit)? else {
            return Ok(None);
        };
        let mut intent = Intent {
            path: self.next_path(file),
            start: 0,
            span: batch.span,
        };
        if file.kind == FileKind::Append {
            let writer = self.open(&intent.path)?;
            intent.start = writer.length();
            self.save(key, &intent)?;
            return Ok(Some((intent, writer)));
        }
        loop {
            self.save(key, &intent)?;
            match Writer::create(&intent.path, self.files.modes) {
                Ok(Some(writer)) => return Ok(Some((intent, writer))),
                Ok(None) => intent.path = self.next_path(file),
                Err(error) => return self.abandon(key).and(Err(naming(&intent.path)(error))),
            }
        }
    }

    /// Returns how many records and bytes the batch came to.
    fn write(
        &self,
        file: &FileKey,
        intent: &Intent,
        writer: &mut Writer,
    ) -> io::Result<(u64, u64)> {
        let codec = file.spec.codec(self.buffer.id());
        writer.go_to(intent.start)?;
        if intent.start == 0 {
            writer.write(&codec.header())?;
        }
        let (buffer, span) = (&self.buffer, intent.span);
        let written =
            match codec::encode_batch(&file.spec, buffer, span, u64::MAX, |it| writer.write(it)) {
                // An older release may have begun this batch, with a stream for each piece.
                Err(error) if Foreign::caused(&error) && file.spec.is_streamed() => {
                    writer.go_to(intent.start)?;
                    codec::encode(&*codec, buffer.read(span), u64::MAX, |it| writer.write(it))?
                }
                written => written?,
            };
        writer.sync()?;
        Ok(written)
    }

    pub(super) fn finish(
        &self,
        key: &Key,
        intent: &Intent,
        (records, bytes): (u64, u64),
    ) -> io::Result<()> {
        let slice = self.buffer.waiting(key).map_or(0, |it| it.marks.slice);
        let (counters, span) = (&self.counters, intent.span);
        let link = match &self.files.link {
            Some(link) => Some((link, self.origin(key, span, slice)?)),
            None => None,
        };
        let changes = vec![Change::Release(span), Change::Delete(notes::work(key))];
        self.buffer.commit(changes)?;
        counters.written.add(records);
        counters.set_aside.add(span.end - span.start - records);
        counters.written_bytes.add(bytes);
        counters.writes.add(1);
        counters.files_created.add(u64::from(intent.start == 0));
        if let Some((link, origin)) = link
            && !(self.files).is_late_path(&FileKey::decode(key)?.path, &origin, slice)
        {
            link.point(&self.files, &origin, slice, &intent.path);
        }
        Ok(())
    }

    /// Records of buffer formats 1 and 2 have no origin, so theirs is read back from their path.
    fn origin(&self, key: &Key, span: Span, slice: i64) -> io::Result<Origin> {
        let (files, path) = (&self.files, FileKey::decode(key)?.path);
        let stored = first_origin(&self.buffer, span)?;
        Ok(stored.unwrap_or_else(|| files.template.origin(&path, slice, &files.zone)))
    }

    fn deliver_batch(&self, key: &Key) -> io::Result<()> {
        let file = FileKey::decode(key)?;
        if file.spec.is_parquet() {
            return self.deliver_whole(key, &file);
        }
        let begun = match notes::read::<Intent>(&self.buffer, &notes::work(key))? {
            Some(intent) => Some(self.open(&intent.path).map(|writer| (intent, writer))?),
            None => self.begin(key, &file)?,
        };
        let Some((intent, mut writer)) = begun else {
            return Ok(());
        };
        match self.write(&file, &intent, &mut writer) {
            Ok(written) => self.finish(key, &intent, written),
            Err(error) if Foreign::caused(&error) => {
                tracing::warn!(
                    output = self.files.output,
                    file = %intent.path.display(),
                    "the file changed while a write was unfinished, so that write begins again; \
                     if a part of it had landed, that part is doubled"
                );
                self.abandon(key)
            }
            Err(error) => {
                // Undoing the write leaves no torn line, and frees the batch to go elsewhere.
                if writer.undo(intent.start).is_ok() {
                    if file.kind != FileKind::Append {
                        // Otherwise each failed attempt would leave an empty file.
                        let _ = std::fs::remove_file(&intent.path);
                    }
                    self.abandon(key)?;
                }
                Err(naming(&intent.path)(error))
            }
        }
    }
}

impl Sink for FileSink {
    fn due(&self, key: &Key, timing: &FlushTiming) -> Option<i64> {
        let is_unfinished = self.buffer.note(&notes::work(key)).is_some();
        match is_unfinished {
            true => Some(timing.now_millis),
            false => self.roll_due(timing),
        }
    }

    fn deliver(&self, job: &mut Job) -> Result<(), Failure> {
        Ok(self.deliver_batch(&job.key)?)
    }

    fn may_overlap_successor(&self) -> bool {
        true
    }

    fn withdraw(&self, key: &Key, _: Exit) -> Option<Vec<Change>> {
        self.buffer.note(&notes::work(key)).is_none().then(Vec::new)
    }
}
