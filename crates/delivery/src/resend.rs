//! Tells a frame that is sent again from one that merely looks the same.
//!
//! Real clients reuse chunk ids, and may send equal bytes twice. So a frame is a re-send only if
//! its twin was the last on another connection and one of the two connections has ended. In doubt
//! it is stored, since a double beats a loss.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use logchute_core::api::{Connection, Receipt};

/// Far longer than any sender waits for an ack before it sends again.
const LIFETIME: Duration = Duration::from_secs(3600);
/// Twice the default limit on connections, since Fluentd opens one for each chunk.
const CAPACITY: usize = 20_000;

struct Entry {
    fingerprint: u128,
    /// `None` for a connection of an earlier process.
    source: Option<(Arc<Connection>, u64)>,
    stored: Instant,
}

/// What to do with a frame.
pub enum Verdict {
    /// Store it.
    New,
    /// Acknowledge it once its twin is durable. The twin's entry moves to it from this connection.
    Resent(u64),
    /// Its sender has gone, and has already sent it again.
    Overtaken,
    /// Its twin's connection is open. Senders close before they retry, so wait a moment for that.
    Unless(Arc<Connection>),
}

/// The last frame of each connection.
#[derive(Default)]
pub struct Resends {
    entries: BTreeMap<u64, Entry>,
    by_fingerprint: BTreeSet<(u128, u64)>,
}

impl Resends {
    /// The table of a buffer that has just been opened.
    pub fn recover(receipts: BTreeMap<u64, [u8; 16]>, now: Instant) -> Self {
        let mut resends = Self::default();
        for (connection, fingerprint) in receipts {
            let fingerprint = u128::from_le_bytes(fingerprint);
            resends.insert(
                connection,
                Entry {
                    fingerprint,
                    source: None,
                    stored: now,
                },
            );
        }
        resends
    }

    /// Looks for the twin of a frame.
    pub fn judge(&self, receipt: &Receipt) -> Verdict {
        let twins = self
            .by_fingerprint
            .range((receipt.fingerprint, 0)..=(receipt.fingerprint, u64::MAX));
        let mut verdict = Verdict::New;
        for &(_, id) in twins.filter(|(_, id)| *id != receipt.connection.id()) {
            match &self.entries[&id].source {
                Some((connection, frame)) if !connection.is_last(*frame) => {}
                Some((connection, _)) if !connection.has_ended() => {
                    verdict = match receipt.connection.has_ended() {
                        true => Verdict::Overtaken,
                        false => Verdict::Unless(connection.clone()),
                    };
                }
                _ => return Verdict::Resent(id),
            }
        }
        verdict
    }

    /// Notes a frame that is queued, and returns what the buffer is to store with it.
    pub fn note(
        &mut self,
        receipt: &Receipt,
        moved_from: Option<u64>,
        now: Instant,
    ) -> logchute_buffer::Receipt {
        let (connection, fingerprint) = (receipt.connection.id(), receipt.fingerprint);
        moved_from
            .into_iter()
            .chain([connection])
            .for_each(|id| self.remove(id));
        let source = Some((receipt.connection.clone(), receipt.frame));
        self.insert(
            connection,
            Entry {
                fingerprint,
                source,
                stored: now,
            },
        );
        logchute_buffer::Receipt {
            connection,
            fingerprint: fingerprint.to_le_bytes(),
            moved_from,
        }
    }

    /// Whether [`Resends::expire`] should not wait for its usual time.
    pub fn is_overfull(&self) -> bool {
        self.entries.len() > CAPACITY + CAPACITY / 8
    }

    /// Removes the entries that are too old or too many, and returns their connections.
    pub fn expire(&mut self, now: Instant) -> Vec<u64> {
        let mut by_age: Vec<_> = self
            .entries
            .iter()
            .map(|(&id, entry)| (entry.stored, id))
            .collect();
        by_age.sort_unstable();
        let too_old = by_age.partition_point(|(stored, _)| now.duration_since(*stored) > LIFETIME);
        by_age.truncate(too_old.max(by_age.len().saturating_sub(CAPACITY)));
        by_age.iter().for_each(|&(_, id)| self.remove(id));
        by_age.into_iter().map(|(_, id)| id).collect()
    }

    fn insert(&mut self, connection: u64, entry: Entry) {
        self.by_fingerprint.insert((entry.fingerprint, connection));
        self.entries.insert(connection, entry);
    }

    fn remove(&mut self, connection: u64) {
        if let Some(entry) = self.entries.remove(&connection) {
            self.by_fingerprint.remove(&(entry.fingerprint, connection));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn receipt(connection: &Arc<Connection>) -> Receipt {
        Receipt {
            fingerprint: 7,
            connection: connection.clone(),
            frame: connection.next_frame(),
        }
    }

    #[test]
    fn only_the_last_frame_of_another_ended_connection_has_a_twin() {
        let (first, second, now) = (Connection::open(), Connection::open(), Instant::now());
        let mut resends = Resends::default();
        let original = receipt(&first);
        resends.note(&original, None, now);
        assert!(matches!(resends.judge(&original), Verdict::New));
        assert!(matches!(
            resends.judge(&receipt(&second)),
            Verdict::Unless(_)
        ));
        first.end();
        assert!(
            matches!(resends.judge(&receipt(&second)), Verdict::Resent(id) if id == first.id())
        );
        first.next_frame();
        assert!(matches!(resends.judge(&receipt(&second)), Verdict::New));
    }

    #[test]
    fn an_entry_answers_for_one_resend_and_lasts_an_hour() {
        let now = Instant::now();
        let mut resends = Resends::recover(BTreeMap::from([(1, 7u128.to_le_bytes())]), now);
        let connection = Connection::open();
        assert!(matches!(
            resends.judge(&receipt(&connection)),
            Verdict::Resent(1)
        ));
        resends.note(&receipt(&connection), Some(1), now);
        assert!(matches!(resends.judge(&receipt(&connection)), Verdict::New));
        assert!(resends.expire(now + LIFETIME).is_empty());
        assert_eq!(resends.expire(now + 2 * LIFETIME), [connection.id()]);
    }
}
