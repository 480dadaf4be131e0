//! Tells a frame that is sent again from one that only looks the same.
//!
//! Real clients reuse chunk ids, and Fluent Bit may send equal bytes twice. So a frame is a re-send
//! only if an equal one, its *twin*, came on another connection, that connection has ended, and
//! the twin's ack may not have been read. Each twin answers for one re-send. In doubt a frame is
//! stored, since a double is better than a loss.
//!
//! The last ack of a connection may always be unread. The earlier ones count as read if the sender
//! waited for each and then closed in an orderly way.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use logchute_core::api::{Connection, Receipt};

/// Far longer than any sender waits for an ack before it sends again.
const LIFETIME: Duration = Duration::from_secs(3600);
/// How many frames of a pipelined connection are remembered.
const PIPELINED_WINDOW: usize = 16_384;
/// How many frames are remembered of a connection whose sender seems to wait for each ack.
const WAITING_WINDOW: usize = 1024;
/// So many entries may be added before the capacities are enforced again, which sorts them all.
const SLACK: usize = 4096;

/// Entries are counted by group, so that busy connections cannot push out those that matter most.
#[derive(Clone, Copy)]
enum Group {
    /// The last frame of a connection.
    Last,
    /// An earlier frame of an open connection.
    Open,
    /// An earlier frame of a connection that has ended.
    Ended,
    /// A frame that an earlier process stored.
    Recovered,
}

/// By [`Group`]. The first is twice the default limit on connections, since Fluentd opens one for
/// each chunk. The last has room for all the others.
const CAPACITIES: [usize; 4] = [20_000, 32_768, 32_768, 90_000];

struct Entry {
    fingerprint: u128,
    /// Its connection and its number there. `None` if an earlier process stored it.
    source: Option<(Arc<Connection>, u64)>,
    stored: Instant,
    /// Orders entries by age.
    serial: u64,
}

impl Entry {
    /// Its place in [`Resends::twins`].
    fn index_key(&self, id: u64) -> (u128, u64, u64) {
        let source = self.source.as_ref();
        (self.fingerprint, source.map_or(id, |it| it.0.id()), id)
    }
}

/// The latest frames of one connection.
struct Window {
    connection: Arc<Connection>,
    /// The ids of their entries, oldest first. Some may have been removed since.
    ids: VecDeque<u64>,
    next_id: u64,
    /// The sender has sent equal frames on this connection.
    repeats_itself: bool,
    /// It has waited in vain for another connection to end.
    has_waited: bool,
    /// It is open, but the sender has gone on with another connection.
    is_abandoned: bool,
}

impl Window {
    fn capacity(&self) -> usize {
        match (self.connection.is_pipelined(), self.repeats_itself) {
            (true, _) => PIPELINED_WINDOW,
            (false, false) => WAITING_WINDOW,
            // This sender really sends equal frames, so only its last one may count as a twin.
            (false, true) => 1,
        }
    }
}

/// What to do with a frame.
pub enum Verdict {
    /// Store it.
    New,
    /// Acknowledge it once its twin is durable. Its entry replaces the twin's, which has this id.
    Resent(u64),
    /// Its sender has gone, and has already sent it again.
    Overtaken,
    /// This connection, its twin's or its own, is open. Senders close before they retry, so wait a
    /// moment for that.
    Unless(Arc<Connection>),
}

/// The stored frames whose acks may not have been read.
#[derive(Default)]
pub struct Resends {
    /// By the id of their receipt in the buffer.
    entries: HashMap<u64, Entry>,
    /// The fingerprint, connection and id of each entry.
    twins: BTreeSet<(u128, u64, u64)>,
    /// By connection.
    windows: HashMap<u64, Window>,
    /// Entries that have left their window, and whose receipts the buffer still has.
    evicted: Vec<u64>,
    next_serial: u64,
    entries_after_expiry: usize,
}

impl Resends {
    /// The table of a buffer that has just been opened, if the ages of its receipts do not matter.
    pub fn recover(receipts: BTreeMap<u64, [u8; 16]>, now: Instant) -> Self {
        let mut resends = Self::default();
        resends.reset_to(receipts.into_iter().collect(), now);
        resends
    }

    /// Makes the entries those that the buffer has `stored`, which are given oldest first.
    pub(crate) fn reset_to(&mut self, stored: Vec<(u64, [u8; 16])>, now: Instant) {
        let mut unstored: BTreeSet<u64> = self.entries.keys().copied().collect();
        let evicted = BTreeSet::from_iter(self.evicted.iter().copied());
        for (id, fingerprint) in stored {
            if !unstored.remove(&id) && !evicted.contains(&id) {
                self.insert(id, u128::from_le_bytes(fingerprint), None, now);
            }
        }
        unstored.into_iter().for_each(|id| _ = self.remove(id));
    }

    /// Looks for the twin of a frame.
    pub fn judge(&self, receipt: &Receipt) -> Verdict {
        let own = &receipt.connection;
        let mut verdict = Verdict::New;
        for id in self.newest_twins(receipt.fingerprint) {
            let Some((other, frame)) = &self.entries[&id].source else {
                return Verdict::Resent(id);
            };
            if other.id() == own.id() {
                continue;
            }
            let (is_last, has_ended) = (other.is_last(*frame), self.has_ended(other));
            if has_ended && (is_last || other.may_have_unread_acks()) {
                return Verdict::Resent(id);
            }
            let may_wait = !self.window_is(own, |it| it.has_waited);
            let is_superseded = own.is_older_than(other) && own.may_have_unread_acks();
            if self.has_ended(own) && (is_last || is_superseded) {
                verdict = Verdict::Overtaken;
            } else if !has_ended && (is_last || may_wait) {
                verdict = Verdict::Unless(other.clone());
            } else if may_wait && !self.has_ended(own) && own.is_older_than(other) {
                // This may be the original, read late, of a sender whose close is not noticed yet.
                verdict = Verdict::Unless(own.clone());
            }
        }
        verdict
    }

    /// Notes that `other` has not ended while a frame waited for that, after [`Verdict::Unless`].
    ///
    /// A cut in the network leaves a connection open and silent. Only a pipelined one is taken to
    /// be cut, since Fluent Bit, which really sends equal frames, always waits for its acks.
    pub(crate) fn end_wait(&mut self, receipt: &Receipt, other: &Arc<Connection>, is_silent: bool) {
        if is_silent && other.is_pipelined() && other.is_older_than(&receipt.connection) {
            self.window(other).is_abandoned = true;
        } else {
            self.window(&receipt.connection).has_waited = true;
        }
    }

    /// Notes a frame that is queued, and returns what the buffer is to store with it.
    pub fn note(
        &mut self,
        receipt: &Receipt,
        moved_from: Option<u64>,
        now: Instant,
    ) -> logchute_buffer::Receipt {
        let (fingerprint, connection) = (receipt.fingerprint, &receipt.connection);
        moved_from.inspect(|&id| _ = self.remove(id));
        let equal = (fingerprint, connection.id(), 0)..=(fingerprint, connection.id(), u64::MAX);
        let is_repeat = self.twins.range(equal).next().is_some();

        let window = self.window(connection);
        let id = window.next_id;
        window.next_id = id.wrapping_add(1);
        window.repeats_itself |= is_repeat;
        window.ids.push_back(id);
        let excess = window.ids.len().saturating_sub(window.capacity());
        for old in Vec::from_iter(window.ids.drain(..excess)) {
            if self.remove(old) {
                self.evicted.push(old);
            }
        }
        let source = Some((connection.clone(), receipt.frame));
        self.insert(id, fingerprint, source, now);
        logchute_buffer::Receipt {
            connection: id,
            fingerprint: fingerprint.to_le_bytes(),
            // An evicted receipt is removed in the same write that stores this one, which saves a
            // write.
            moved_from: moved_from.or_else(|| self.evicted.pop()),
        }
    }

    /// Whether [`Resends::expire`] should not wait for its usual time.
    pub fn is_overfull(&self) -> bool {
        self.entries.len() + self.evicted.len() > self.entries_after_expiry + SLACK
    }

    /// Removes the entries that are too old, too many or of no more use, and returns their ids.
    pub fn expire(&mut self, now: Instant) -> Vec<u64> {
        let mut newest_first = Vec::from_iter(&self.entries);
        newest_first.sort_unstable_by_key(|(_, entry)| std::cmp::Reverse(entry.serial));
        let mut room = CAPACITIES;
        let mut is_kept = |entry: &Entry| match self.group(entry) {
            Some(group) if room[group as usize] > 0 && now - entry.stored <= LIFETIME => {
                room[group as usize] -= 1;
                true
            }
            _ => false,
        };
        newest_first.retain(|(_, entry)| !is_kept(entry));
        let mut expired = Vec::from_iter(newest_first.into_iter().map(|(&id, _)| id));
        expired.iter().for_each(|&id| _ = self.remove(id));
        expired.append(&mut self.evicted);
        self.windows.retain(|_, window| {
            window.ids.retain(|id| self.entries.contains_key(id));
            window.ids.shrink_to(2 * window.ids.len());
            !window.ids.is_empty() || !window.connection.has_ended()
        });
        self.entries_after_expiry = self.entries.len();
        expired
    }

    /// `None` if its ack has been read.
    fn group(&self, entry: &Entry) -> Option<Group> {
        match &entry.source {
            None => Some(Group::Recovered),
            Some((connection, frame)) if connection.is_last(*frame) => Some(Group::Last),
            Some((connection, _)) if !self.has_ended(connection) => Some(Group::Open),
            Some((connection, _)) => connection.may_have_unread_acks().then_some(Group::Ended),
        }
    }

    /// The id of the newest entry with this fingerprint, for each connection that has one.
    fn newest_twins(&self, fingerprint: u128) -> impl Iterator<Item = u64> {
        let last_up_to = move |connection: u64| {
            let range = (fingerprint, 0, 0)..=(fingerprint, connection, u64::MAX);
            self.twins.range(range).next_back()
        };
        std::iter::successors(last_up_to(u64::MAX), move |(_, connection, _)| {
            last_up_to(connection.checked_sub(1)?)
        })
        .map(|&(_, _, id)| id)
    }

    fn has_ended(&self, connection: &Connection) -> bool {
        connection.has_ended() || self.window_is(connection, |it| it.is_abandoned)
    }

    fn window_is(&self, connection: &Connection, test: impl FnOnce(&Window) -> bool) -> bool {
        self.windows.get(&connection.id()).is_some_and(test)
    }

    fn window(&mut self, connection: &Arc<Connection>) -> &mut Window {
        let new = || Window {
            connection: connection.clone(),
            ids: VecDeque::new(),
            // Connections have random ids, so the runs of ids that start there do not meet.
            next_id: connection.id(),
            repeats_itself: false,
            has_waited: false,
            is_abandoned: false,
        };
        self.windows.entry(connection.id()).or_insert_with(new)
    }

    fn insert(
        &mut self,
        id: u64,
        fingerprint: u128,
        source: Option<(Arc<Connection>, u64)>,
        stored: Instant,
    ) {
        self.remove(id);
        self.next_serial += 1;
        let entry = Entry {
            fingerprint,
            source,
            stored,
            serial: self.next_serial,
        };
        self.twins.insert(entry.index_key(id));
        self.entries.insert(id, entry);
    }

    /// Says whether there was such an entry.
    fn remove(&mut self, id: u64) -> bool {
        let entry = self.entries.remove(&id);
        entry.is_some_and(|entry| self.twins.remove(&entry.index_key(id)))
    }
}

#[cfg(test)]
mod tests;
