//! What one buffer has to do for one table, and when. Its times are from a clock that never steps.

use std::collections::{BTreeMap, BTreeSet};

use logchute_metastore::Error;

/// The pauses between two looks at the table, and between two tries of a refused partition. Each
/// is twice the last, since collectors undo one another's changes mostly just after a start.
const FIRST_PAUSE_MILLIS: i64 = 2000;
const LONGEST_PAUSE_MILLIS: i64 = 300_000;
/// Forgetting a registered folder costs one more call.
const MAX_REGISTERED: usize = 10_000;

/// A time that moves further off each time it is put off.
#[derive(Clone, Copy)]
struct Timer {
    due_millis: i64,
    pause_millis: i64,
}

impl Timer {
    const AT_ONCE: Self = Self {
        due_millis: i64::MIN,
        pause_millis: FIRST_PAUSE_MILLIS,
    };

    fn put_off(&mut self, now_millis: i64) {
        self.due_millis = now_millis + self.pause_millis;
        self.pause_millis = (2 * self.pause_millis).min(LONGEST_PAUSE_MILLIS);
    }
}

struct Entry {
    values: Vec<String>,
    timer: Timer,
    error: Option<Error>,
}

pub struct Queue {
    pending: BTreeMap<String, Entry>,
    /// Those folders by due time, so with the refused ones last.
    timeline: BTreeSet<(i64, String)>,
    /// Folders that were registered since the last look, and need no note for their next file.
    registered: BTreeSet<String>,
    /// The next look at the table, if it is this output's own.
    look: Option<Timer>,
    /// Why the last job failed as a whole.
    pub error: Option<Error>,
}

impl Queue {
    pub fn new(is_own_table: bool) -> Self {
        Self {
            pending: BTreeMap::new(),
            timeline: BTreeSet::new(),
            registered: BTreeSet::new(),
            look: is_own_table.then_some(Timer::AT_ONCE),
            error: None,
        }
    }

    pub fn len(&self) -> usize {
        self.pending.len()
    }

    /// Why the last job failed, and why one of the refused partitions was refused.
    pub fn errors(&self) -> impl Iterator<Item = &Error> {
        let last = self.timeline.last();
        let refusal = last.and_then(|(_, folder)| self.pending[folder].error.as_ref());
        self.error.iter().chain(refusal)
    }

    /// Whether `folder` is pending, or was registered a short while ago.
    pub fn knows(&self, folder: &str) -> bool {
        self.pending.contains_key(folder) || self.registered.contains(folder)
    }

    pub fn add(&mut self, folder: String, values: Vec<String>) {
        if !self.pending.contains_key(&folder) {
            let (timer, error) = (Timer::AT_ONCE, None);
            self.timeline.insert((timer.due_millis, folder.clone()));
            self.pending.insert(
                folder,
                Entry {
                    values,
                    timer,
                    error,
                },
            );
        }
    }

    /// An output that is stopping or being retired stays only for its partitions.
    pub fn due_millis(&self, is_finishing: bool) -> Option<i64> {
        let partition = self.timeline.first().map(|(due, _)| *due);
        let look = self.look.filter(|_| !is_finishing).map(|it| it.due_millis);
        partition.into_iter().chain(look).min()
    }

    /// The first folders that are due, with their values.
    pub fn due_partitions(&self, now_millis: i64, most: usize) -> Vec<(String, Vec<String>)> {
        let due = self
            .timeline
            .iter()
            .take_while(|(due, _)| *due <= now_millis);
        let with_values = |(_, it): &(i64, String)| (it.clone(), self.pending[it].values.clone());
        due.take(most).map(with_values).collect()
    }

    /// The table was found or made to agree. After a change it is soon looked at again.
    pub fn note_reconciled(&mut self, now_millis: i64, has_changed: bool) {
        let Some(look) = &mut self.look else { return };
        if has_changed {
            *look = Timer::AT_ONCE;
        }
        if look.due_millis <= now_millis {
            look.put_off(now_millis);
            // Someone may have dropped them since.
            self.registered.clear();
        }
    }

    pub fn note_registered(&mut self, folder: &str) {
        if let Some((folder, entry)) = self.pending.remove_entry(folder) {
            self.timeline
                .remove(&(entry.timer.due_millis, folder.clone()));
            if self.registered.len() >= MAX_REGISTERED {
                self.registered.clear();
            }
            self.registered.insert(folder);
        }
    }

    /// Lets the others go first, and says whether this is the first error of `folder`.
    pub fn note_refused(&mut self, folder: &str, error: Error, now_millis: i64) -> bool {
        let Some(entry) = self.pending.get_mut(folder) else {
            return false;
        };
        self.timeline
            .remove(&(entry.timer.due_millis, folder.to_owned()));
        entry.timer.put_off(now_millis);
        self.timeline
            .insert((entry.timer.due_millis, folder.to_owned()));
        entry.error.replace(error).is_none()
    }
}
