//! Counts each record as stored exactly once, and notices those that vanish.
//!
//! The log holds each record's tag, slice and time from the sync that stored it. An account has
//! the counts of one stream's records up to some number, less those that have left. A record that
//! leaves before it is counted is counted then. What remains in an account when its records are
//! gone is lost.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use logchute_buffer::{Buffer, Change, Span};
use serde::{Deserialize, Serialize};

use super::{ACCOUNT_NOTES, Source, decode, put};
use crate::{Counts, Entry, Row, Tally};

const STREAM: u8 = b's';
const PARKED: u8 = b'p';
/// How many records are read in one go, during which no segment can be freed.
const STEP_RECORDS: u64 = 100_000;

#[derive(Default, Serialize, Deserialize)]
struct Account {
    /// The numbers of the records that it has counted. Earlier ones left before it was opened.
    start: u64,
    end: u64,
    /// No earlier segment holds a record that is not counted.
    segment: u64,
    waiting: Tally,
}

fn stream_name(stream: u64) -> Vec<u8> {
    [&[STREAM][..], &stream.to_be_bytes()].concat()
}

fn parked_name(key: &[u8]) -> Vec<u8> {
    [&[PARKED], key].concat()
}

/// The accounts of one buffer, during a checkpoint.
#[derive(Default)]
pub struct Accounts {
    open: BTreeMap<Vec<u8>, Account>,
    changed: BTreeSet<Vec<u8>>,
    /// What has been counted since the last checkpoint.
    pub stored: Counts,
    /// What has been found missing.
    pub lost: Counts,
}

impl Accounts {
    pub fn read(buffer: &Buffer) -> io::Result<Self> {
        let notes = buffer.notes(ACCOUNT_NOTES).into_iter();
        let open = notes.map(|(name, note)| Ok((name, decode(&note)?)));
        Ok(Self {
            open: open.collect::<io::Result<_>>()?,
            ..Self::default()
        })
    }

    fn close(&mut self, name: Vec<u8>) -> Option<Account> {
        let account = self.open.remove(&name)?;
        self.changed.insert(name);
        Some(account)
    }

    fn keep(&mut self, name: Vec<u8>, account: Account) {
        self.changed.insert(name.clone());
        self.open.insert(name, account);
    }

    /// Takes in an entry, and returns it if it gives a line.
    pub fn apply(&mut self, source: Source, mut entry: Entry) -> Option<Entry> {
        match source {
            Source::Nothing => {}
            Source::Queue(span) => self.release(span, &entry),
            Source::Parking(span, key) => {
                self.release(span, &entry);
                let (counts, times) = (entry.counts, entry.first.zip(entry.last));
                let account = Account {
                    waiting: Tally { counts, times },
                    ..Account::default()
                };
                self.keep(parked_name(&key), account);
                return None;
            }
            Source::Parked(key) => match self.close(parked_name(&key)) {
                Some(Account { waiting, .. }) => {
                    (entry.first, entry.last) = waiting.times.unzip();
                    (entry.events, entry.counts) = (waiting.counts.total(), waiting.counts);
                }
                None => {
                    entry.counts.add(Row::default(), entry.events);
                    self.stored.add_all(&entry.counts);
                }
            },
        }
        Some(entry)
    }

    /// `entry` has the counts of the intact records of `span`.
    fn release(&mut self, span: Span, entry: &Entry) {
        let name = stream_name(span.stream);
        let is_counted = self.open.get(&name).is_some_and(|it| it.start < span.end);
        let account = is_counted.then(|| self.close(name.clone()));
        let mut account = account.flatten().unwrap_or_default();
        self.stored
            .add_all(&account.waiting.counts.take(&entry.counts));
        if span.end < account.end {
            // Any that were damaged stay in it, and are found missing when it ends.
            return self.keep(name, account);
        }
        let damaged = (span.end - span.start).saturating_sub(entry.events);
        let never_counted = damaged.saturating_sub(account.waiting.counts.total());
        self.stored.add(Row::default(), never_counted);
        self.lost.add(Row::default(), never_counted);
        self.lost.add_all(&account.waiting.counts);
    }

    /// Closes the accounts whose records are gone without an entry. `queues` and `parked` must be
    /// from before the entries were read, or a release in between would pass for a loss.
    pub fn find_losses(&mut self, queues: &[Span], parked: &[Vec<u8>], known: &BTreeSet<Vec<u8>>) {
        let streams = queues.iter().map(|it| stream_name(it.stream));
        let present: BTreeSet<_> = streams
            .chain(parked.iter().map(|it| parked_name(it)))
            .collect();
        for name in known.difference(&present) {
            let account = self.close(name.clone()).unwrap_or_default();
            self.lost.add_all(&account.waiting.counts);
        }
    }

    /// The names of the open accounts.
    pub fn names(&self) -> BTreeSet<Vec<u8>> {
        self.open.keys().cloned().collect()
    }

    /// Counts up to `most` of the waiting records that no account has, and returns how many are
    /// left. A stream that is released meanwhile is left for the next time.
    pub fn count(&mut self, buffer: &Arc<Buffer>, mut most: u64) -> io::Result<u64> {
        let mut uncounted = 0;
        for queue in buffer.queues() {
            let name = stream_name(queue.stream);
            let (mut start, mut segment) = match self.open.get(&name) {
                Some(account) => (account.end, account.segment),
                None => (queue.start, 0),
            };
            while start < queue.end && most > 0 {
                let end = queue.end.min(start + STEP_RECORDS.min(most));
                let (span, mut tally) = (
                    Span {
                        start,
                        end,
                        ..queue
                    },
                    Tally::default(),
                );
                let each = |records, origins: &_| tally.add_block(records, origins);
                let Some(reached) = buffer.read_origins(span, segment, each)? else {
                    break;
                };
                let damaged = (end - start).saturating_sub(tally.counts.total());
                tally.counts.add(Row::default(), damaged);
                self.stored.add_all(&tally.counts);
                let mut account = self.close(name.clone()).unwrap_or(Account {
                    start,
                    ..Account::default()
                });
                account.waiting.counts.add_all(&tally.counts);
                (account.end, account.segment) = (end, reached);
                self.keep(name.clone(), account);
                (most, start, segment) = (most - (end - start), end, reached);
            }
            uncounted += queue.end.saturating_sub(start.max(queue.start));
        }
        Ok(uncounted)
    }

    /// Closes all, and returns what they held.
    pub fn close_all(&mut self) -> Counts {
        let mut waiting = Counts::default();
        for name in self.names() {
            waiting.add_all(&self.close(name).unwrap_or_default().waiting.counts);
        }
        waiting
    }

    /// The events that are counted and still wait.
    pub fn waiting(&self) -> u64 {
        self.open.values().map(|it| it.waiting.counts.total()).sum()
    }

    /// The changes that store them.
    pub fn changes(&self) -> impl Iterator<Item = io::Result<Change>> {
        self.changed.iter().map(|name| {
            let note = [ACCOUNT_NOTES, name].concat();
            match self.open.get(name) {
                Some(account) => put(note, account, None),
                None => Ok(Change::Delete(note)),
            }
        })
    }
}
