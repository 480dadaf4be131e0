//! What one buffer holds, read without its lock, and each action on that.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indicatif::HumanBytes;
use logchute_buffer::disk::Folder;
use logchute_buffer::{Aside, AsideKind, Batch, Buffer, Key, Limit, OpenError, Records};
use logchute_core::plural::{by_count, counted};
use logchute_delivery::{Owner, is_diverted};
use logchute_plugins::output::FileKey;

use crate::printable::printable;

/// A look takes far less time than a segment lasts, so few in a row go stale.
const ATTEMPTS: usize = 5;

/// Events for one file, in the queue or beside it.
struct Lot {
    file: String,
    place: Place,
    events: u64,
    bytes: u64,
    /// Of a file beside the queue.
    damaged_bytes: u64,
}

enum Place {
    Queue(Key),
    Beside(Aside),
}

/// A buffer as it was when it was opened, and the chosen part of what it holds.
pub struct Snapshot {
    folder: PathBuf,
    buffer: Arc<Buffer>,
    lots: Vec<Lot>,
    /// `--file` has left some out.
    is_partial: bool,
}

fn file_of(key: &[u8]) -> String {
    FileKey::decode(key).map_or("(unknown)".to_owned(), |target| target.to_string())
}

/// A running collector removes, cuts and writes over delivered segments, even as they are read.
fn is_stale(error: &io::Error) -> bool {
    use io::ErrorKind::{NotFound, UnexpectedEof};
    matches!(error.kind(), NotFound | UnexpectedEof)
}

fn inspect(folder: &Path) -> io::Result<Arc<Buffer>> {
    match Buffer::inspect(Arc::new(Folder::visit(folder)?)) {
        Err(OpenError::Io(error)) => Err(error),
        opened => opened.map_err(io::Error::other),
    }
}

impl Lot {
    fn beside(buffer: &Buffer, aside: Aside) -> io::Result<Self> {
        let (mut file, mut events, mut bytes) = (None, 0, 0);
        let damaged_bytes = buffer.read_aside(&aside, |key, _, records| {
            file.get_or_insert_with(|| file_of(key));
            events += records.lengths.len() as u64;
            bytes += records.data.len() as u64;
            Ok(())
        })?;
        Ok(Self {
            file: file.unwrap_or_else(|| aside.name.clone()),
            place: Place::Beside(aside),
            events,
            bytes,
            damaged_bytes,
        })
    }

    fn state(&self, buffer: &Buffer) -> &'static str {
        match &self.place {
            Place::Queue(_) => "waiting",
            Place::Beside(aside) if is_diverted(buffer, aside) => "diverted",
            Place::Beside(aside) => match aside.kind {
                AsideKind::Undelivered => "set aside",
                AsideKind::Requeued => "requeued",
                AsideKind::Damaged => "damaged",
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
        let all = snapshot.lots.len();
        snapshot
            .lots
            .retain(|lot| file.is_none_or(|text| lot.file.contains(text)));
        snapshot.is_partial = snapshot.lots.len() < all;
        Ok(snapshot)
    }

    /// What is set aside comes first, as it is the older.
    fn read(folder: &Path) -> io::Result<Self> {
        let buffer = inspect(folder)?;
        let beside = buffer.asides()?.into_iter();
        let beside = beside.map(|aside| Lot::beside(&buffer, aside));
        let mut lots = beside.collect::<io::Result<Vec<_>>>()?;
        lots.extend(buffer.all_waiting().into_iter().map(|(key, waiting)| Lot {
            file: file_of(&key),
            place: Place::Queue(key),
            events: waiting.records,
            bytes: waiting.bytes,
            damaged_bytes: 0,
        }));
        let folder = folder.to_owned();
        Ok(Self {
            folder,
            buffer,
            lots,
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
        if self.lots.is_empty() {
            writeln!(
                out,
                "  nothing waits, and nothing is set aside{}",
                self.scope()
            )?;
        }
        for lot in &self.lots {
            let (state, events, file) = (lot.state(&self.buffer), lot.events, printable(&lot.file));
            let size = HumanBytes(lot.bytes + lot.damaged_bytes).to_string();
            let noun = by_count(events, "event", "events");
            writeln!(out, "  {state:9} {events:>10} {noun:6} {size:>11}  {file}")?;
        }
        Ok(())
    }

    /// Gives `visit` the intact records of `lot`, and says what is damaged.
    fn read_lot(
        &self,
        lot: &Lot,
        mut visit: impl FnMut(Records) -> io::Result<()>,
    ) -> io::Result<Option<String>> {
        let (amount, unit) = match &lot.place {
            Place::Beside(aside) => {
                let bytes = self.buffer.read_aside(aside, |_, _, it| visit(it))?;
                (bytes, "byte")
            }
            Place::Queue(key) => (self.read_queued(key, visit)?, "event"),
        };
        Ok((amount > 0).then(|| format!("{} of {}", counted(amount, unit), printable(&lot.file))))
    }

    /// Returns how many events are damaged.
    fn read_queued(
        &self,
        key: &Key,
        mut visit: impl FnMut(Records) -> io::Result<()>,
    ) -> io::Result<u64> {
        let Some(Batch { span, .. }) = self.buffer.plan(key, Limit::NONE)? else {
            return Ok(0);
        };
        let mut missing = span.end - span.start;
        for records in self.buffer.read(span) {
            let records = records?;
            missing -= records.lengths.len() as u64;
            visit(records)?;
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

    fn read_lots<'a>(
        &self,
        lots: impl Iterator<Item = &'a Lot>,
        mut visit: impl FnMut(Records) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut damage = Vec::new();
        for lot in lots {
            match self.read_lot(lot, &mut visit) {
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
        let read = self.read_lots(self.lots.iter(), |records| {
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

    pub fn export(&self, queued: bool, beside: bool, out: &mut impl Write) -> io::Result<()> {
        let is_wanted = |lot: &&Lot| match lot.place {
            Place::Queue(_) => queued,
            Place::Beside(_) => beside,
        };
        self.read_lots(self.lots.iter().filter(is_wanted), |records| {
            out.write_all(&records.data)
        })
    }

    pub fn requeue(&self, out: &mut impl Write) -> io::Result<()> {
        let mut events = 0;
        for lot in &self.lots {
            if let Place::Beside(aside) = &lot.place
                && aside.kind == AsideKind::Undelivered
                && !is_diverted(&self.buffer, aside)
            {
                self.buffer.request_requeue(aside)?;
                events += lot.events;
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
