//! One buffer of a filter, and the two commits that take a batch through it.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use logchute_buffer::{Buffer, Change, Key, Limit};
use logchute_core::api::{OutputCounters, PositionPool};
use parking_lot::Mutex;

use super::held::Index;
use super::join::{Joiner, Warnings};
use super::messages::{Messages, Outgoing};
use super::settings::Rule;
use super::stored::{self, Batch, Outcome};

/// A batch is joined in memory, and each tag may have one.
const BATCH_BYTES: u64 = 1 << 20;
/// How often events from another holder look for room. Each look goes through all keys.
pub(super) const ROOM_POLL: Duration = Duration::from_millis(50);

/// The stores of this process. A filter shares its predecessor's, whose last job may still run.
#[derive(Default)]
pub(super) struct Stores(Mutex<Vec<Weak<Store>>>);

impl Stores {
    pub fn open(&self, buffer: Arc<Buffer>) -> io::Result<Arc<Store>> {
        let mut stores = self.0.lock();
        stores.retain(|store| store.strong_count() > 0);
        let mut open = stores.iter().filter_map(Weak::upgrade);
        if let Some(store) = open.find(|store| Arc::ptr_eq(&store.buffer, &buffer)) {
            return Ok(store);
        }
        let store = Arc::new(Store::recover(buffer)?);
        stores.push(Arc::downgrade(&store));
        Ok(store)
    }
}

/// Which events are on their way, for those who wait until the filter has caught up.
#[derive(Default)]
pub(super) struct Progress {
    /// For each key with a job or a batch, when its oldest event arrived.
    pub since_millis: HashMap<Key, i64>,
    /// The keys whose events an output does not take at the moment.
    pub held_up: HashSet<Key>,
}

pub(super) struct Store {
    pub buffer: Arc<Buffer>,
    pub index: Mutex<Index>,
    pub progress: Mutex<Progress>,
    /// Ends the waits for room, since the filter stops or has a successor.
    pub interruption: tokio::sync::watch::Sender<()>,
    positions: PositionPool,
    /// For a number of holders passed, the last answer of [`Store::is_full_for`] and its time.
    fullness: Mutex<HashMap<u8, (Instant, bool)>>,
}

impl Store {
    pub fn recover(buffer: Arc<Buffer>) -> io::Result<Self> {
        let index = Index::recover(&buffer)?;
        let with_batch = index.keys().into_iter().filter(|key| index.has_batch(key));
        let progress = Progress {
            since_millis: with_batch.map(|key| (key, i64::MIN)).collect(),
            held_up: HashSet::new(),
        };
        Ok(Self {
            buffer,
            index: Mutex::new(index),
            progress: Mutex::new(progress),
            interruption: Default::default(),
            positions: PositionPool::default(),
            fullness: Mutex::default(),
        })
    }

    /// The batch of `key` that is under way.
    pub fn batch(&self, key: &Key) -> io::Result<Option<Batch>> {
        let note = self.buffer.note(&Batch::name(key));
        note.map(|note| stored::decode(&note)).transpose()
    }

    /// Joins the oldest events of `key`, after letting go of the messages that are silent since
    /// the time in `expiry`. One commit releases the events and stores all that they have become.
    pub fn begin_batch(
        &self,
        key: &Key,
        (rule, warnings): (&Rule, &Warnings),
        expiry: Option<(Instant, Outcome)>,
        counters: &OutputCounters,
    ) -> io::Result<Option<Batch>> {
        let limit = Limit {
            max_bytes: BATCH_BYTES,
            ..Limit::NONE
        };
        let (planned, mut entries) = (self.buffer.plan(key, limit)?, Vec::new());
        for records in planned.iter().flat_map(|it| self.buffer.read(it.span)) {
            entries.extend(records?.data);
        }
        let events = stored::events(&entries)?;
        let seed = u128::from_le_bytes(self.buffer.id()) as u64;
        let messages = Messages::new(rule, key, &self.buffer, &self.index);
        let mut joiner = Joiner::new(messages, warnings, seed);
        if let Some((silent_since, outcome)) = expiry {
            joiner.expire(silent_since, outcome, BATCH_BYTES)?;
        }
        events.iter().try_for_each(|&event| joiner.take(event))?;
        joiner.enforce_limits()?;

        let (mut changes, extents) = joiner.messages.changes()?;
        changes.extend(planned.map(|it| Change::Release(it.span)));
        let Outgoing {
            entries: outgoing,
            runs,
            pieces,
        } = joiner.messages.outgoing;
        let batch =
            (pieces > 0).then(|| Batch::new(self.positions.take(), pieces, runs, &outgoing));
        let batch = batch.transpose()?;
        if let Some(batch) = &batch {
            changes.push(stored::put(Batch::name(key), batch)?);
        }
        if !changes.is_empty() {
            self.buffer.commit(changes)?;
        }

        let (mut index, now) = (self.index.lock(), Instant::now());
        (extents.into_iter()).for_each(|(stream, extent)| index.set(key, stream, extent, now));
        batch.iter().for_each(|batch| index.begin_batch(key, batch));
        counters.dropped.add(joiner.dropped);
        let damaged = planned.map_or(0, |it| it.span.end - it.span.start - events.len() as u64);
        counters.set_aside.add(damaged);
        Ok(batch)
    }

    /// Forgets a batch that every output has stored.
    pub fn end_batch(&self, key: &Key, batch: &Batch, counters: &OutputCounters) -> io::Result<()> {
        self.buffer.commit(vec![Change::Delete(Batch::name(key))])?;
        self.positions.give_back(batch.position());
        self.index.lock().end_batch(key);
        counters.written.add(batch.pieces);
        counters.writes.add(1);
        Ok(())
    }

    /// Whether `limit_bytes` wait of events that have passed this many holders, or more.
    pub fn is_full_for(&self, holders_passed: u8, limit_bytes: u64) -> bool {
        if self.buffer.usage().bytes < limit_bytes {
            return false;
        }
        let mut fullness = self.fullness.lock();
        if let Some(&(time, is_full)) = fullness.get(&holders_passed)
            && time.elapsed() < ROOM_POLL
        {
            return is_full;
        }
        let is_as_far =
            |key: &Key| stored::decode_key(key).is_some_and(|it| it.0 >= holders_passed);
        let waiting = self
            .buffer
            .all_waiting()
            .into_iter()
            .filter(|(key, _)| is_as_far(key));
        let is_full = waiting.map(|(_, it)| it.bytes).sum::<u64>() >= limit_bytes;
        fullness.insert(holders_passed, (Instant::now(), is_full));
        is_full
    }

    /// Whether the events that arrived by this time are all passed on, held, or held up.
    pub fn has_caught_up(&self, until_millis: i64) -> bool {
        // The queue is read first, since a job notes its events before it releases them.
        let waiting = self.buffer.all_waiting();
        let progress = self.progress.lock();
        let waiting = waiting
            .iter()
            .map(|(key, it)| (key, &it.marks.first_millis));
        let mut all = waiting.chain(&progress.since_millis);
        all.all(|(key, &since)| since > until_millis || progress.held_up.contains(key))
    }
}
