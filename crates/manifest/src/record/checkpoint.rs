//! Turns the entries into lines, which end in a checkpoint and wait in a body for their upload.

use std::io;
use std::sync::Arc;

use logchute_buffer::{BodyId, BodyWriter, Buffer, Change};
use logchute_event::{Time, Zone};
use serde::{Deserialize, Serialize};

use super::accounts::Accounts;
use super::{ENTRY_NOTES, LINES_NOTES, STATE_NOTE, decode, next_name, put};
use crate::{Checkpoint, Counts, Entry, Kind, Line, Routing, VERSION};

/// How many waiting records one checkpoint counts. That takes about a second.
const COUNTED_RECORDS: u64 = 8_000_000;
/// A body is read back in pieces of about this size.
const PIECE_BYTES: usize = 64 << 10;
/// Leaves room in a file's name for the id and for marks.
const MAX_HOST_CHARS: usize = 100;

/// Where a manifest goes, and whose it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The folder of all manifests, without a last slash.
    pub folder: String,
    /// The collector.
    pub host: String,
    /// The output.
    pub output: String,
}

#[derive(Serialize, Deserialize)]
struct State {
    id: u64,
    identity: Identity,
    next_number: u64,
    waiting: u64,
    /// The time that the last file is named for. It never goes back, so no name is taken up again.
    file_millis: i64,
}

impl State {
    fn file(&self) -> String {
        let day = Zone::utc().at(Time::from_seconds(self.file_millis.div_euclid(1000)));
        let is_plain = |it: &char| it.is_ascii_alphanumeric() || *it == '-';
        let host = self.identity.host.chars().take_while(is_plain);
        let host: String = host.take(MAX_HOST_CHARS).collect();
        let (folder, day, id) = (&self.identity.folder, day.format("%Y-%m-%d"), self.id);
        format!("{folder}/day={day}/{host}-{id:016x}.jsonl")
    }
}

/// Lines that are not in the cluster yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lines {
    /// The file that they are to be appended to.
    pub file: String,
    /// Their bytes.
    pub body: BodyId,
    /// How many those are.
    pub bytes: u64,
}

/// The lines that wait in `buffer`, oldest first, each with the name of its note.
pub fn unsent_lines(buffer: &Buffer) -> io::Result<Vec<(Vec<u8>, Lines)>> {
    let read =
        |(name, note): (Vec<u8>, Vec<u8>)| Ok(([LINES_NOTES, &name].concat(), decode(&note)?));
    buffer.notes(LINES_NOTES).into_iter().map(read).collect()
}

/// What only the owner of a buffer knows at a checkpoint.
#[derive(Clone, Debug, Default)]
pub struct CheckpointContext {
    /// The wall clock.
    pub now_millis: i64,
    /// See [`Checkpoint::next_millis`].
    pub next_millis: Option<i64>,
    /// See [`Checkpoint::unsettled`]. It must be read before the checkpoint begins.
    pub unsettled: Vec<String>,
    /// The keys of the parked batches, likewise.
    pub parked: Vec<Vec<u8>>,
    /// See [`Checkpoint::routing`].
    pub routing: Routing,
}

/// The manifest of one buffer. Only one caller at a time may use it.
pub struct Recorder<'a> {
    buffer: &'a Arc<Buffer>,
    state: State,
}

impl<'a> Recorder<'a> {
    /// The manifest that `buffer` has, if any.
    pub fn of(buffer: &'a Arc<Buffer>) -> io::Result<Option<Self>> {
        let state = buffer.note(STATE_NOTE).map(|it| decode(&it)).transpose()?;
        Ok(state.map(|state| Self { buffer, state }))
    }

    /// Begins a manifest with a random `id`. What waits already counts as stored.
    pub fn begin(buffer: &Buffer, identity: Identity, id: u64) -> io::Result<()> {
        let state = State {
            id,
            identity,
            next_number: 0,
            waiting: 0,
            file_millis: i64::MIN,
        };
        buffer.commit(vec![put(STATE_NOTE.into(), &state, None)?])
    }

    /// Where it goes, and whose it is.
    pub fn identity(&self) -> &Identity {
        &self.state.identity
    }

    /// Has its further lines name this host and output.
    pub fn rename(&mut self, host: &str, output: &str) {
        let identity = &mut self.state.identity;
        (identity.host, identity.output) = (host.to_owned(), output.to_owned());
    }

    /// Whether a checkpoint would tell of anything but the time.
    pub fn has_news(&self, parked_events: u64) -> bool {
        let waiting = self.buffer.usage().records + parked_events;
        self.state.waiting != waiting || self.buffer.last_note_name(ENTRY_NOTES).is_some()
    }

    /// Stores the lines for all that has happened, and says whether so much is still to be
    /// counted that the next checkpoint should follow at once.
    pub fn checkpoint(self, context: CheckpointContext) -> io::Result<bool> {
        Ok(self.write(context, false)? >= COUNTED_RECORDS / 8)
    }

    /// The same for the last time. After it, nothing is recorded.
    pub fn end(self, context: CheckpointContext) -> io::Result<()> {
        self.write(context, true).map(drop)
    }

    fn write(mut self, context: CheckpointContext, is_last: bool) -> io::Result<u64> {
        let (buffer, now_millis) = (self.buffer, context.now_millis);
        let (queues, mut accounts) = (buffer.queues(), Accounts::read(buffer)?);
        let (known, mut changes, mut entries) = (accounts.names(), Vec::new(), Vec::new());
        for (name, note) in buffer.notes(ENTRY_NOTES) {
            let (source, entry) = decode(&note)?;
            entries.extend(accounts.apply(source, entry));
            changes.push(Change::Delete([ENTRY_NOTES, &name].concat()));
        }
        accounts.find_losses(&queues, &context.parked, &known);
        let (uncounted, carried_over) = match is_last {
            true => (0, accounts.close_all()),
            false => (accounts.count(buffer, COUNTED_RECORDS)?, Counts::default()),
        };
        let of = |kind, counts: &Counts| {
            (!counts.is_empty()).then(|| Entry::of_counts(kind, now_millis, counts.clone()))
        };
        let entries = (of(Kind::Stored, &accounts.stored).into_iter())
            .chain(entries)
            .chain(of(Kind::Loss, &accounts.lost))
            .chain(of(Kind::CarryOver, &carried_over));
        let checkpoint = Checkpoint {
            waiting_before: std::mem::replace(&mut self.state.waiting, accounts.waiting()),
            waiting: self.state.waiting,
            uncounted,
            next_millis: context.next_millis,
            unsettled: context.unsettled,
            routing: context.routing,
        };
        let last = Entry::of_counts(Kind::Checkpoint, now_millis, Counts::default());
        let lines = entries
            .map(|it| (it, None))
            .chain([(last, Some(checkpoint))]);
        self.state.file_millis = self.state.file_millis.max(now_millis);
        let lines = self.write_body(buffer.write_body()?, lines)?;

        changes.extend(accounts.changes().collect::<io::Result<Vec<_>>>()?);
        changes.push(put(
            next_name(buffer, LINES_NOTES),
            &lines,
            Some(lines.body),
        )?);
        changes.push(match is_last {
            true => Change::Delete(STATE_NOTE.into()),
            false => put(STATE_NOTE.into(), &self.state, None)?,
        });
        // After an error the body stays until the next start, since a crash may bring its note back.
        buffer.commit(changes).map(|()| uncounted)
    }

    fn write_body(
        &mut self,
        mut body: BodyWriter<'_>,
        lines: impl Iterator<Item = (Entry, Option<Checkpoint>)>,
    ) -> io::Result<Lines> {
        let (state, mut piece, mut bytes) = (&mut self.state, Vec::new(), 0);
        for (entry, checkpoint) in lines {
            let line = Line {
                version: VERSION,
                manifest: format!("{:016x}", state.id),
                number: state.next_number,
                host: state.identity.host.clone(),
                output: state.identity.output.clone(),
                entry,
                checkpoint,
            };
            state.next_number += 1;
            serde_json::to_writer(&mut piece, &line)?;
            piece.push(b'\n');
            if piece.len() >= PIECE_BYTES || line.checkpoint.is_some() {
                body.write(&piece)?;
                bytes += piece.len() as u64;
                piece.clear();
            }
        }
        let (file, body) = (state.file(), body.finish()?);
        Ok(Lines { file, body, bytes })
    }
}
