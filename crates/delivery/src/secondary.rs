//! `<secondary>`: an output with a buffer of its own, which gets what the primary gives up on.
//!
//! Records first become dead letters, in one commit with a note that binds them for the secondary.
//! After that a crash only delays the move.

use std::io;
use std::sync::{Arc, OnceLock};

use logchute_buffer::{Buffer, Change, DeadLetterFile};
use logchute_core::api::Output;
use logchute_core::placeholder::Origin;

use crate::destination::{SCHEMA_NOTES, key_path};
use crate::plan::Plan;
use crate::writer::BufferWriter;
use crate::{import, origin};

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
        let (mut is_guessed, mut is_adapted, mut unknown) = (false, false, None);
        let rekey = |key: &[u8], block_slice: i64, stored: &[u8]| {
            let (origin, slice) = origin::decode(stored).unwrap_or_else(|| {
                is_guessed |= primary.destination.template().is_some();
                (origin_from_path(primary, key, block_slice), block_slice)
            });
            let fields = plan.destination.fields();
            unknown = unknown.or(fields.iter().find(|it| origin.value(it).is_none()));
            let own = (plan.destination).key(origin.tag(), slice, &origin.values(fields));
            let adapted = plan.destination.adapt_key(own.clone(), key);
            is_adapted |= adapted != own;
            (adapted, slice)
        };
        copy_schemas(from, writer.buffer())?;
        let count = &writer.counters().received;
        import::dead_letters(
            (from, letters),
            (writer, count),
            import::Queue::Secondary,
            rekey,
        )?;
        let output = &plan.name;
        if is_adapted {
            tracing::warn!(
                output,
                "these events were stored for another format or other columns, and get files of \
                 that kind; move those if a table reads this folder"
            );
        }
        if is_guessed {
            tracing::warn!(
                output,
                "these events were stored by an older release, so any tag or key in this path is \
                 read back from the primary's path, and may be split wrongly or `unknown`"
            );
        } else if let Some(field) = unknown {
            tracing::warn!(
                output,
                key = %field,
                "these events were stored before the conf needed this key, so it is `unknown`"
            );
        }
        from.commit(vec![unbind(letters)])
    }
}

/// Rows may have been made for columns that the conf no longer has.
pub fn copy_schemas(from: &Buffer, to: &Buffer) -> io::Result<()> {
    for (digest, value) in from.notes(SCHEMA_NOTES) {
        let (name, body) = ([SCHEMA_NOTES, &digest].concat(), None);
        if to.note(&name).is_none() {
            to.commit(vec![Change::Put { name, value, body }])?;
        }
    }
    Ok(())
}

/// What the key of a record of format 1 or 2 says about it.
fn origin_from_path(primary: &Plan, key: &[u8], slice: i64) -> Origin {
    let path = key_path(key).unwrap_or_default().into_owned();
    match primary.destination.template() {
        Some(template) => template.origin(&path, slice, &primary.buffering.zone),
        None => Origin::of_tag(path),
    }
}
