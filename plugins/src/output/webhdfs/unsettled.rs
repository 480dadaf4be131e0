//! What a redirection cannot move, since it has reached HDFS or may have.

use logchute_buffer::{Buffer, Key};
use logchute_delivery::Unsettled;

use super::commit_state::{Task, state};

/// What the work of `key` has left in HDFS, and the key of its file.
pub fn of(buffer: &Buffer, key: &[u8]) -> Option<(Key, Unsettled)> {
    let Ok(Task::File(file)) = Task::of(key) else {
        return None;
    };
    let unsettled = match state(buffer, key).transpose()?.map(|state| state.work) {
        Ok(work) if !work.is_in_doubt() && !work.is_parked => work
            .filling
            .filter(|it| it.bytes > 0)
            .map(|_| Unsettled::Hidden)?,
        _ => Unsettled::InDoubt,
    };
    Some((file.key(), unsettled))
}
