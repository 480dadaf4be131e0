//! `<secondary>`: an output with a buffer of its own, which gets what the primary gives up on.
//!
//! Records are first set aside, in one commit with a note that says where they are bound. From
//! there on a crash only delays the move.

use std::io;
use std::sync::{Arc, OnceLock};

use logchute_buffer::{Aside, Buffer, Change, Key};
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

/// Whether a file that was set aside is on its way to `<secondary>`.
pub fn is_diverted(buffer: &Buffer, aside: &Aside) -> bool {
    buffer.note(&note_name(&aside.name)).is_some()
}

fn note_name(aside_name: &str) -> Vec<u8> {
    [NOTES, aside_name.as_bytes()].concat()
}

/// The change that binds a file for the secondary.
pub fn bind(aside_name: &str) -> Change {
    Change::Put {
        name: note_name(aside_name),
        value: Vec::new(),
        body: None,
    }
}

/// The change that undoes [`bind`].
pub fn unbind(aside: &Aside) -> Change {
    Change::Delete(note_name(&aside.name))
}

impl Secondary {
    /// Moves a file that is bound for this secondary into its buffer.
    pub fn take(&self, primary: &Plan, from: &Buffer, aside: &Aside) -> io::Result<()> {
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
        import::move_aside((from, aside), (writer, count), rekey)?;
        from.commit(vec![unbind(aside)])
    }
}
