//! What one buffer holds, read without its lock, and each action on that.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indicatif::HumanBytes;
use logchute_buffer::disk::Folder;
use logchute_buffer::{
    Buffer, DeadLetterFile, DeadLetterKind, Key, Limit, OpenError, Records, VerifiedSpan,
};
use logchute_core::plural::{by_count, counted};
use logchute_delivery::{Owner, is_diverted};
use logchute_kafka::write as kafka;
use logchute_plugins::filter::{held_events, tag_in_key};
use logchute_plugins::output::FileKey;

use crate::printable::printable;

/// Reading takes far less time than a segment lasts, so few attempts in a row go stale.
const ATTEMPTS: usize = 5;

/// Events for one file, in the queue or as dead letters.
struct Backlog {
    file: String,
    place: Place,
    events: u64,
    bytes: u64,
    /// Only dead letters have any.
    damaged_bytes: u64,
}

enum Place {
    Queue(Key),
    DeadLetters(DeadLetterFile),
    /// In the notes of a filter.
    Held(Records),
}

/// A buffer as it was when it was opened, and the chosen part of what it holds.
pub struct Snapshot {
    folder: PathBuf,
    buffer: Arc<Buffer>,
    backlogs: Vec<Backlog>,
    /// `--file` has left some out.
    is_partial: bool,
}

fn file_of(key: &[u8]) -> String {
    let tag = || tag_in_key(key).unwrap_or("(unknown)").to_owned();
    let other = |_| kafka::topic_in(key).unwrap_or_else(tag);
    FileKey::decode(key).map_or_else(other, |target| target.to_string())
}

/// A running collector removes, cuts and writes over delivered segments, even as they are read.
fn is_stale(error: &io::Error) -> bool {
    use io::ErrorKind::{NotFound, UnexpectedEof};
    matches!(error.kind(), NotFound | UnexpectedEof)
}

fn inspect(folder: &Path) -> io::Result<Arc<Buffer>> {
    match Buffer::inspect(Arc::new(Folder::read_only(folder)?)) {
        Err(OpenError::Io(error)) => Err(error),
        opened => opened.map_err(io::Error::other),
    }
}

impl Backlog {
    fn of_dead_letters(buffer: &Buffer, letters: DeadLetterFile) -> io::Result<Self> {
        let (mut file, mut events, mut bytes) = (None, 0, 0);
        let damaged_bytes = buffer.read_dead_letters(&letters, |key, _, records| {
            file.get_or_insert_with(|| file_of(key));
            events += records.lengths.len() as u64;
            bytes += records.data.len() as u64;
            Ok(())
        })?;
        Ok(Self {
            file: file.unwrap_or_else(|| letters.name.clone()),
            place: Place::DeadLetters(letters),
            events,
            bytes,
            damaged_bytes,
        })
    }

    fn state(&self, buffer: &Buffer) -> &'static str {
        match &self.place {
            Place::Queue(_) => "waiting",
            Place::Held(_) => "held",
            Place::DeadLetters(letters) if is_diverted(buffer, letters) => "diverted",
            Place::DeadLetters(letters) => match letters.kind {
                DeadLetterKind::Undelivered => "set aside",
                DeadLetterKind::Requeued => "requeued",
                DeadLetterKind::Damaged => "damaged",
            },
        }
    }
}

impl Snapshot {
    /// With `file`, it holds only the events for files whose path contains that.
    pub fn take(folder: &Path, file: Option<&str>) -> io::Result<Self> {
        let mut attempts = (1..ATTEMPTS).map(|_| Self::read(folder));
        let taken = attempts.find(|taken| !taken.as_ref().is_err_and(is_stale));
        let mut snapshot = taken.unwrap_or_else(|| Self::read(folder))?;
        let all = snapshot.backlogs.len();
        snapshot
            .backlogs
            .retain(|backlog| file.is_none_or(|text| backlog.file.contains(text)));
        snapshot.is_partial = snapshot.backlogs.len() < all;
        Ok(snapshot)
    }

    /// Dead letters come first, since they are older.
    fn read(folder: &Path) -> io::Result<Self> {
        let buffer = inspect(folder)?;
        let dead = buffer.dead_letter_files()?.into_iter();
        let dead = dead.map(|letters| Backlog::of_dead_letters(&buffer, letters));
        let mut backlogs = dead.collect::<io::Result<Vec<_>>>()?;
        for (key, records) in held_events(&buffer)? {
            backlogs.push(Backlog {
                file: file_of(&key),
                events: records.lengths.len() as u64,
                bytes: records.data.len() as u64,
                damaged_bytes: 0,
                place: Place::Held(records),
            });
        }
        backlogs.extend(
            buffer
                .all_waiting()
                .into_iter()
                .map(|(key, waiting)| Backlog {
                    file: file_of(&key),
                    place: Place::Queue(key),
                    events: waiting.records,
                    bytes: waiting.bytes,
                    damaged_bytes: 0,
                }),
        );
        let folder = folder.to_owned();
        Ok(Self {
            folder,
            buffer,
            backlogs,
            is_partial: false,
        })
    }

    /// Keeps "nothing" from being read as said of the whole buffer.
    fn scope(&self) -> &'static str {
        if self.is_partial {
            " for the files that --file chooses"
        } else {
            ""
        }
    }

    pub fn list(&self, out: &mut impl Write) -> io::Result<()> {
        let owner = Owner::of(&self.folder);
        let owner = owner.map(|it| format!(" ({}: {})", it.output, it.destination));
        let title = format!("{}{}", self.folder.display(), owner.unwrap_or_default());
        writeln!(out, "{}", printable(&title))?;
        if self.backlogs.is_empty() {
            writeln!(
                out,
                "  nothing waits, and nothing is set aside{}",
                self.scope()
            )?;
        }
        for backlog in &self.backlogs {
            let (state, events, file) = (
                backlog.state(&self.buffer),
                backlog.events,
                printable(&backlog.file),
            );
            let size = HumanBytes(backlog.bytes + backlog.damaged_bytes).to_string();
            let noun = by_count(events, "event", "events");
            writeln!(out, "  {state:9} {events:>10} {noun:6} {size:>11}  {file}")?;
        }
        Ok(())
    }

    /// Gives `each` the intact records of `backlog` with their key, and says what is damaged.
    fn read_backlog(
        &self,
        backlog: &Backlog,
        mut each: impl FnMut(&[u8], Records) -> io::Result<()>,
    ) -> io::Result<Option<String>> {
        let (amount, unit) = match &backlog.place {
            Place::DeadLetters(letters) => {
                let bytes = self
                    .buffer
                    .read_dead_letters(letters, |key, _, it| each(key, it))?;
                (bytes, "byte")
            }
            Place::Queue(key) => (self.read_queued(key, |it| each(key, it))?, "event"),
            Place::Held(records) => return each(&[], records.clone()).map(|()| None),
        };
        Ok((amount > 0)
            .then(|| format!("{} of {}", counted(amount, unit), printable(&backlog.file))))
    }

    /// Returns how many events are damaged.
    fn read_queued(
        &self,
        key: &Key,
        mut each: impl FnMut(Records) -> io::Result<()>,
    ) -> io::Result<u64> {
        let Some(VerifiedSpan { span, .. }) = self.buffer.plan(key, Limit::NONE)? else {
            return Ok(0);
        };
        let mut missing = span.end - span.start;
        for records in self.buffer.read(span) {
            let records = records?;
            missing -= records.lengths.len() as u64;
            each(records)?;
        }
        if missing > 0 {
            // What was written over looks damaged too, but not at a second look.
            let again = inspect(&self.folder)?.plan(key, Limit::NONE)?;
            if again.is_none_or(|batch| batch.damaged() == 0) {
                return Err(io::ErrorKind::NotFound.into());
            }
        }
        Ok(missing)
    }

    fn read_backlogs<'a>(
        &self,
        backlogs: impl Iterator<Item = &'a Backlog>,
        mut each: impl FnMut(&[u8], Records) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut damage = Vec::new();
        for backlog in backlogs {
            match self.read_backlog(backlog, &mut each) {
                Err(error) if is_stale(&error) => {
                    let message = "a collector has moved events as they were read; try again";
                    return Err(io::Error::other(message));
                }
                read => damage.extend(read?),
            }
        }
        match damage.is_empty() {
            true => Ok(()),
            false => Err(io::Error::other(format!("damaged: {}", damage.join(", ")))),
        }
    }

    pub fn verify(&self, out: &mut impl Write) -> io::Result<()> {
        let mut events = 0;
        let read = self.read_backlogs(self.backlogs.iter(), |_, records| {
            events += records.lengths.len() as u64;
            Ok(())
        });
        let intact = by_count(events, "event is intact", "events are intact");
        writeln!(out, "{}: {events} {intact}", self.folder.display())?;
        read?;
        if self.is_partial || self.buffer.damaged_bytes() == 0 {
            return Ok(());
        }
        // A second look, since a write that overtakes the reading looks like damage.
        match inspect(&self.folder).map(|again| again.damaged_bytes()) {
            Ok(bytes @ 1..) => Err(io::Error::other(format!(
                "damaged: {} for an unknown file",
                counted(bytes, "byte")
            ))),
            Err(error) if !is_stale(&error) => Err(error),
            _ => Ok(()),
        }
    }

    pub fn export(&self, queued: bool, dead: bool, out: &mut impl Write) -> io::Result<()> {
        let is_wanted = |backlog: &&Backlog| match backlog.place {
            Place::Queue(_) | Place::Held(_) => queued,
            Place::DeadLetters(_) => dead,
        };
        self.read_backlogs(self.backlogs.iter().filter(is_wanted), |key, records| {
            if kafka::topic_in(key).is_some() {
                let mut messages = records.iter().filter_map(kafka::Record::read);
                return messages.try_for_each(|it| out.write_all(&[it.value, b"\n"].concat()));
            }
            let spec = FileKey::decode(key).map(|it| it.spec).unwrap_or_default();
            out.write_all(&spec.readable(&self.buffer, records)?)
        })
    }

    pub fn requeue(&self, out: &mut impl Write) -> io::Result<()> {
        let mut events = 0;
        for backlog in &self.backlogs {
            if let Place::DeadLetters(letters) = &backlog.place
                && letters.kind == DeadLetterKind::Undelivered
                && !is_diverted(&self.buffer, letters)
            {
                self.buffer.request_requeue(letters)?;
                events += backlog.events;
            }
        }
        let folder = self.folder.display();
        match events {
            0 => writeln!(out, "{folder}: nothing is set aside{}", self.scope()),
            _ => writeln!(
                out,
                "{folder}: the collector will queue {} again",
                counted(events, "event")
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use logchute_buffer::disk::Modes;
    use logchute_buffer::{Change, Options};

    use super::*;

    #[test]
    fn a_segment_that_is_written_over_is_not_called_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let options = Options {
            // One block and its index fill it.
            segment_bytes: 128,
            ..Options::default()
        };
        let disk = Folder::lock(folder.path(), Modes::default()).unwrap();
        let buffer = Buffer::open(Arc::new(disk), options).unwrap();
        let key = Key::from(*b"key");
        let append = |text: &str| {
            let mut transaction = buffer.transaction();
            let lane = transaction.lane(&key).unwrap();
            let write = |out: &mut Vec<u8>| out.extend(text.bytes());
            transaction.push(lane, 0, write).unwrap();
            buffer.append(&[transaction.seal(0).unwrap()]).unwrap();
        };
        append("old");
        let snapshot = Snapshot::take(folder.path(), None).unwrap();
        let batch = buffer.plan(&key, Limit::NONE).unwrap().unwrap();
        buffer.commit(vec![Change::Release(batch.span)]).unwrap();
        buffer.seal().unwrap();
        buffer.reclaim().unwrap();
        append("new");

        let error = snapshot.verify(&mut Vec::new()).unwrap_err();
        assert!(error.to_string().ends_with("try again"), "{error}");
    }
}
