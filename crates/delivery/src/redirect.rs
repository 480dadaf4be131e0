//! `logchute buffer redirect`: gives waiting records the path that today's conf gives them.
//!
//! - The new path comes from the origin that is stored with each record.
//! - Records move as dead letters do, so a crash leaves them in one place, and a second run goes on.
//! - A file with a write in doubt keeps all its records, since they are released in order.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use logchute_buffer::disk::Folder;
use logchute_buffer::{Buffer, DeadLetterFile, DeadLetterKind, Key, Limit, Origins, Records};
use logchute_core::placeholder;
use logchute_manifest::{Kind, record};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::clock::now_millis;
use crate::destination::{Exit, FlushTiming, Job, Sink, Unsettled, WORK_NOTES, shown_path};
use crate::folder::{Claim, Owner};
use crate::plan::Plan;
use crate::schedule::NO_SLICE;
use crate::secondary::{copy_schemas, is_diverted};
use crate::writer::BufferWriter;
use crate::{import, origin};

/// How much is on the disk twice at a time.
const STEP_BYTES: u64 = 64 << 20;
const SETTLE_PAUSE: Duration = Duration::from_millis(500);

/// Which records are redirected, and how.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// Only those for files whose path contains this.
    pub file: Option<&'a str>,
    /// To the path of `<late>`, and not to the output's own.
    pub to_late_path: bool,
    /// `None` for a dry run. Otherwise how long writes in doubt are tried to be settled.
    pub settle_for: Option<Duration>,
}

/// What was done, or would be.
#[derive(Debug, Default)]
pub struct Redirection {
    /// The events that move, by their old and their new path.
    pub moved: BTreeMap<(String, String), u64>,
    /// The events whose path is already the right one.
    pub unchanged: u64,
    /// The paths whose write in doubt has been settled, so that its batch may be there.
    pub settled: Vec<String>,
    /// The paths that keep events, each with the reason.
    pub kept: BTreeMap<String, Kept>,
}

/// Why events stay with their old path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kept {
    /// A write may have reached it.
    InDoubt,
    /// They are in a hidden file there.
    Hidden,
    /// They were stored for another format, codec or kind of file.
    OtherEncoding,
    /// The new path has a time, and they were stored without slices.
    NoTime,
    /// A release that stored no origins has stored them.
    NoOrigin,
}

/// Where the records of one key, or of one file of dead letters, go.
type Survey = Result<BTreeMap<Key, u64>, Kept>;

/// What is to be moved.
struct Chosen {
    letters: Vec<DeadLetterFile>,
    /// Each with the end of its records.
    keys: Vec<(Key, u64)>,
}

/// The redirection of one buffer to one output.
pub(crate) struct Redirect<'a> {
    plan: &'a Plan,
    claim: &'a Claim,
    folder: &'a Path,
    request: Request<'a>,
    /// The buffer is the one that the output opens.
    is_own: bool,
    /// The output delivers to where the buffer's last one did.
    is_same_destination: bool,
    /// The keys whose records need no move.
    right_keys: HashSet<Key>,
    result: Redirection,
}

fn header(key: &[u8]) -> Option<&[u8]> {
    key.split(|&byte| byte == 0).next()
}

impl<'a> Redirect<'a> {
    /// It blocks, and needs a runtime.
    pub fn run(
        plan: &'a Plan,
        claim: &'a Claim,
        folder: &'a Path,
        request: Request<'a>,
    ) -> io::Result<Redirection> {
        let own = claim.folder();
        let own = own.ok_or_else(|| io::Error::other("the output's buffer is in memory"))?;
        let late_path = plan.destination.late().and_then(|it| it.path.as_ref());
        if request.to_late_path && late_path.is_none() {
            return Err(io::Error::other("the output has no <late> with a `path`"));
        }
        let last = Owner::of(folder).map(|it| it.destination);
        let mut redirect = Self {
            is_own: own.canonicalize().ok() == Some(folder.canonicalize()?),
            is_same_destination: last.is_none_or(|it| it == claim.owner().destination),
            right_keys: HashSet::new(),
            result: Redirection::default(),
            plan,
            claim,
            folder,
            request,
        };
        match request.settle_for {
            Some(time) => redirect.apply(&own, Instant::now() + time)?,
            None => {
                let disk = Arc::new(Folder::read_only(folder)?);
                let buffer = Buffer::inspect(disk).map_err(io::Error::other)?;
                redirect.choose(&buffer)?;
                redirect.note_work(&buffer);
            }
        }
        Ok(redirect.result)
    }

    fn is_chosen(&self, key: &[u8]) -> bool {
        (self.request.file).is_none_or(|text| shown_path(key).contains(text))
    }

    /// The key and the slice that a record of `old` with this stored origin gets.
    fn rekey(&self, old: &[u8], stored: &[u8]) -> Result<(Key, i64), Kept> {
        let (destination, schedule) = (&self.plan.destination, &self.plan.buffering.schedule);
        let (origin, stored_slice) = origin::decode(stored).ok_or(Kept::NoOrigin)?;
        let slice = match stored_slice {
            NO_SLICE => NO_SLICE,
            slice => schedule.slice_of(slice),
        };
        let key_at = |path: &placeholder::PathTemplate| {
            if slice == NO_SLICE && path.has_time() {
                return Err(Kept::NoTime);
            }
            let key = destination.key_at(path, origin.tag(), slice, &origin.values(path.fields()));
            // Records of an earlier format may stay where they are, but suit no other folder.
            let stays = *destination.adapt_key(key.clone(), old) == *old;
            Ok(if stays { old.into() } else { key })
        };
        let late = destination
            .late()
            .and_then(|it| it.path.as_ref())
            .map(key_at);
        let key = match late {
            Some(late) if self.request.to_late_path || late.as_deref() == Ok(old) => late?,
            _ => key_at(destination.template().ok_or(Kept::OtherEncoding)?)?,
        };
        match header(&key) == header(old) {
            true => Ok((key, slice)),
            false => Err(Kept::OtherEncoding),
        }
    }

    fn add_block(&self, survey: &mut Survey, old: &[u8], records: &Records, origins: &Origins) {
        let mut counts = HashMap::<&[u8], u64>::new();
        for origin in origins.iter().take(records.lengths.len()) {
            *counts.entry(origin).or_default() += 1;
        }
        for (origin, count) in counts {
            match (&mut *survey, self.rekey(old, origin)) {
                (Ok(keys), Ok((key, _))) => *keys.entry(key).or_default() += count,
                (_, Err(kept)) => *survey = Err(kept),
                (Err(_), _) => {}
            }
        }
    }

    /// Notes what becomes of records of `old`, and says whether they are to be moved.
    fn judge(&mut self, old: &[u8], survey: Survey, is_in_doubt: bool) -> bool {
        let changes_buffer = !self.is_own && !self.is_same_destination;
        let stays =
            |keys: &BTreeMap<Key, u64>| !changes_buffer && keys.keys().all(|it| **it == *old);
        match survey {
            Ok(keys) if stays(&keys) => {
                self.result.unchanged += keys.values().sum::<u64>();
                self.right_keys.insert(old.into());
            }
            Ok(_) if is_in_doubt => _ = self.result.kept.insert(shown_path(old), Kept::InDoubt),
            Err(kept) => _ = self.result.kept.insert(shown_path(old), kept),
            Ok(keys) => {
                for (key, events) in keys {
                    *(self.result.moved.entry((shown_path(old), shown_path(&key)))).or_default() +=
                        events;
                }
                return true;
            }
        }
        false
    }

    fn choose(&mut self, buffer: &Arc<Buffer>) -> io::Result<Chosen> {
        let (mut letters, mut keys) = (Vec::new(), Vec::new());
        for file in buffer.dead_letter_files()? {
            if file.kind == DeadLetterKind::Damaged || is_diverted(buffer, &file) {
                continue;
            }
            let (mut survey, mut old) = (Ok(BTreeMap::new()), Vec::new());
            buffer.read_dead_letters_with_origins(&file, |key, _, records, origins| {
                key.clone_into(&mut old);
                self.add_block(&mut survey, key, &records, &origins);
                Ok(())
            })?;
            if self.is_chosen(&old) && self.judge(&old, survey, false) {
                letters.push(file);
            }
        }
        for (key, _) in buffer.all_waiting() {
            let planned = self.is_chosen(&key).then(|| buffer.plan(&key, Limit::NONE));
            let Some(batch) = planned.transpose()?.flatten() else {
                continue;
            };
            let (mut survey, mut reader) = (Ok(BTreeMap::new()), buffer.read(batch.span));
            while let Some((records, origins)) = reader.next_with_origins()? {
                self.add_block(&mut survey, &key, &records, &origins);
            }
            if self.judge(&key, survey, self.is_in_doubt(buffer, &key)) {
                keys.push((key, batch.span.end));
            }
        }
        Ok(Chosen { letters, keys })
    }

    fn is_in_doubt(&self, buffer: &Buffer, key: &[u8]) -> bool {
        let unsettled = self.plan.destination.unsettled(buffer, key);
        unsettled.is_some_and(|(_, it)| it == Unsettled::InDoubt)
    }

    /// The chosen work that is under way: its key, its file's key, and its state.
    fn work(&self, buffer: &Buffer) -> Vec<(Key, Key, Unsettled)> {
        let describe = |(key, _): (Vec<u8>, _)| {
            let (file, unsettled) = self.plan.destination.unsettled(buffer, &key)?;
            self.is_chosen(&file).then(|| (key.into(), file, unsettled))
        };
        buffer
            .notes(WORK_NOTES)
            .into_iter()
            .filter_map(describe)
            .collect()
    }

    /// Names the events that have left the queue for the old destination, and are not visible there.
    fn note_work(&mut self, buffer: &Buffer) {
        for (_, file, unsettled) in self.work(buffer) {
            let path = shown_path(&file);
            let mut from_here = self.result.moved.range((path.clone(), String::new())..);
            let has_moved = from_here.next().is_some_and(|((old, _), _)| *old == path);
            // A parked batch has no origins, so its path cannot be shown to be right.
            let is_unsure = unsettled == Unsettled::InDoubt && !self.right_keys.contains(&file);
            if has_moved || is_unsure || !self.is_same_destination {
                self.result.kept.entry(path).or_insert(match unsettled {
                    Unsettled::InDoubt => Kept::InDoubt,
                    Unsettled::Hidden => Kept::Hidden,
                });
            }
        }
    }

    /// Runs jobs that take no new batch, until no write is in doubt.
    fn settle(&mut self, buffer: &Buffer, sink: &dyn Sink, deadline: Instant) {
        let (runtime, cancelled) = (Handle::current(), CancellationToken::new());
        let timer = cancelled.clone();
        runtime.spawn(async move {
            tokio::time::sleep_until(deadline.into()).await;
            timer.cancel();
        });
        let mut in_doubt = self.work(buffer);
        in_doubt.retain(|(.., unsettled)| *unsettled == Unsettled::InDoubt);
        while !in_doubt.is_empty() && !cancelled.is_cancelled() {
            for (key, file, _) in std::mem::take(&mut in_doubt) {
                let mut job = Job {
                    key: key.clone(),
                    outlook: FlushTiming::idle(now_millis()),
                    woken: Vec::new(),
                    runtime: runtime.clone(),
                    cancelled: cancelled.clone(),
                };
                // A write that fails is settled all the same, so only the state counts.
                let _ = sink.deliver(&mut job);
                match self.is_in_doubt(buffer, &key) {
                    true => in_doubt.push((key, file, Unsettled::InDoubt)),
                    false => self.result.settled.push(shown_path(&file)),
                }
            }
            std::thread::sleep(SETTLE_PAUSE * u32::from(!in_doubt.is_empty()));
        }
    }

    fn apply(&mut self, own: &Path, deadline: Instant) -> io::Result<()> {
        let from = self.claim.open_folder(self.folder)?;
        let to = match self.is_own {
            true => Ok(from.clone()),
            false => self.claim.open_own(own),
        };
        let result = to.and_then(|to| {
            let moved = self.move_all(&from, &to, deadline);
            to.close_if_unused();
            moved
        });
        from.close_if_unused();
        result
    }

    fn move_all(
        &mut self,
        from: &BufferWriter,
        to: &BufferWriter,
        deadline: Instant,
    ) -> io::Result<()> {
        let buffer = from.buffer();
        let sink = (self.plan.destination).carrier(buffer.clone(), from.counters().clone());
        let sink = sink.map_err(io::Error::other)?;
        // Another cluster cannot say what became of a write.
        if self.is_same_destination {
            self.settle(buffer, &*sink, deadline);
        }
        let Chosen { letters, keys } = self.choose(buffer)?;
        copy_schemas(buffer, to.buffer())?;
        let import = |letters: &DeadLetterFile| {
            let rekey = |old: &[u8], slice, stored: &[u8]| {
                self.rekey(old, stored).unwrap_or((old.into(), slice))
            };
            import::dead_letters(
                (buffer, letters),
                (to, &to.counters().recovered),
                import::Queue::Primary,
                rekey,
            )
        };
        letters.iter().try_for_each(import)?;
        let limit = Limit {
            max_bytes: STEP_BYTES,
            ..Limit::NONE
        };
        for (key, end) in keys {
            // Records from `end` on have been redirected to this key, and are not moved again.
            while let Some(batch) = buffer.plan(&key, limit)?.filter(|it| it.span.start < end) {
                let (mut span, changes) = (batch.span, sink.withdraw(&key, Exit::Aside));
                span.end = span.end.min(end);
                let mut changes = changes.ok_or_else(|| io::Error::other("a write is in doubt"))?;
                changes.extend(record::exit(buffer, span, Kind::DeadLetter, now_millis())?);
                let name = buffer.move_to_dead_letters(&key, span, changes)?;
                let kind = DeadLetterKind::Undelivered;
                import(&DeadLetterFile { name, kind })?;
                buffer.reclaim()?;
            }
        }
        self.note_work(buffer);
        Ok(())
    }
}
