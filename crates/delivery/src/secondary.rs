//! `<secondary>`: an output with a buffer of its own, which gets what the primary gives up on.
//!
//! Records first become dead letters, in one commit with a note that binds them for the secondary.
//! After that a crash only delays the move.

use std::io;
use std::sync::{Arc, OnceLock};

use logchute_buffer::{Buffer, Change, DeadLetterFile, Key};
use logchute_core::api::Output;
use logchute_core::placeholder::Origin;

use crate::destination::key_path;
use crate::import;
use crate::plan::Plan;
use crate::writer::BufferWriter;

/// Begins the name of the note for a file that is bound for the secondary; its name follows.
const NOTES: &[u8] = b"divert/";

/// The way into the buffer of a `<secondary>`.
#[derive(Clone)]
pub struct Secondary {
    pub output: Arc<dyn Output>,
    pub plan: Arc<Plan>,
    /// Set once that output has started.
    pub writer: Arc<OnceLock<Arc<BufferWriter>>>,
}

/// Whether these dead letters are on their way to `<secondary>`.
pub fn is_diverted(buffer: &Buffer, letters: &DeadLetterFile) -> bool {
    buffer.note(&note_name(&letters.name)).is_some()
}

fn note_name(file_name: &str) -> Vec<u8> {
    [NOTES, file_name.as_bytes()].concat()
}

/// The change that binds a file for the secondary.
pub fn bind(file_name: &str) -> Change {
    Change::Put {
        name: note_name(file_name),
        value: Vec::new(),
        body: None,
    }
}

/// The change that undoes [`bind`].
pub fn unbind(letters: &DeadLetterFile) -> Change {
    Change::Delete(note_name(&letters.name))
}

impl Secondary {
    /// Moves a file that is bound for this secondary into its buffer.
    pub fn take(&self, primary: &Plan, from: &Buffer, letters: &DeadLetterFile) -> io::Result<()> {
        let Self { plan, writer, .. } = self;
        let writer = writer.get().ok_or(io::ErrorKind::NotConnected)?;
        let rekey = |key: &[u8], slice: i64| -> Key {
            let path = key_path(key).unwrap_or_default().into_owned();
            let origin = match primary.destination.template() {
                Some(template) => template.origin(&path, slice, &primary.buffering.zone),
                None => Origin::of_tag(path),
            };
            let values = origin.values(plan.destination.fields());
            plan.destination.key(origin.tag(), slice, &values)
        };
        let count = &writer.counters().received;
        import::dead_letters((from, letters), (writer, count), rekey)?;
        from.commit(vec![unbind(letters)])
    }
}
