//! Delivers the chunks that Fluentd left in its file buffer, oldest first.
//!
//! A chunk is copied into the buffer and stays where it is until it has been delivered.

mod chunk;
mod events;
mod framing;
mod place;

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::time::Instant;

use logchute_buffer::{Key, Transaction};
use logchute_core::placeholder::Origin;
use logchute_core::plural::counted;

use super::Source;
use crate::clock::now_millis;
use crate::origin;
use crate::plan::Plan;
use crate::writer::BufferWriter;
use chunk::Chunk;
use framing::Framing;
pub use place::{Place, places};

/// A chunk whose records are in the buffer.
struct Imported {
    chunk: Chunk,
    key: Key,
    /// When it was imported. None of its records arrived later.
    millis: i64,
}

#[derive(Default)]
pub struct ChunkImport {
    /// The places that have not been searched yet.
    places: Vec<Place>,
    found: VecDeque<Chunk>,
    imported: Vec<Imported>,
    /// Those that cannot be delivered.
    refused: Vec<PathBuf>,
}

impl ChunkImport {
    pub fn new(places: Vec<Place>) -> Self {
        Self {
            places,
            ..Self::default()
        }
    }

    pub fn has_work(&self) -> bool {
        !(self.places.is_empty() && self.found.is_empty() && self.imported.is_empty())
    }

    /// The chunks that are not in the buffer, in words.
    pub fn left(&self) -> Vec<String> {
        let found = self.found.iter().map(|chunk| &chunk.path);
        let left = Vec::from_iter(self.refused.iter().chain(found));
        let describe = |first: &&PathBuf| {
            let (chunks, first) = (counted(left.len() as u64, "chunk"), first.display());
            format!("{chunks} of Fluentd's, such as {first}")
        };
        left.first().map(describe).into_iter().collect()
    }

    /// Removes the chunks that are delivered, and imports more while there is room and time.
    pub fn advance(
        &mut self,
        plan: &Plan,
        writer: &BufferWriter,
        deadline: Instant,
    ) -> io::Result<()> {
        let buffer = writer.buffer();
        self.find_chunks(plan);
        self.remove_delivered(plan, writer);
        while let Some(chunk) = self.found.front() {
            let has_room = buffer.usage().bytes < plan.buffering.total_bytes;
            if !(has_room && Instant::now() < deadline || source(chunk).is_imported(buffer)) {
                break;
            }
            match import(plan, writer, chunk) {
                Ok(key) => self.imported.push(Imported {
                    chunk: chunk.clone(),
                    key,
                    millis: now_millis(),
                }),
                // The output that had the buffer before a reload has dealt with it.
                Err(_) if !chunk.path.exists() => {}
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    tracing::error!(
                        output = plan.name,
                        chunk = %chunk.path.display(),
                        reason = %error,
                        "a chunk of Fluentd's cannot be delivered, and is left where it is"
                    );
                    self.refused.push(chunk.path.clone());
                }
                Err(error) => return Err(error),
            }
            self.found.pop_front();
        }
        Ok(())
    }

    fn find_chunks(&mut self, plan: &Plan) {
        let mut chunks = Vec::new();
        for place in self.places.drain(..) {
            if let Err(error) = place.find(&mut chunks) {
                let (output, folder) = (&plan.name, place.folder.display());
                tracing::warn!(output, %folder, %error, "cannot look for chunks of Fluentd's");
            }
        }
        if !chunks.is_empty() {
            let bytes: u64 = chunks.iter().map(|chunk| chunk.bytes).sum();
            let (output, chunks) = (&plan.name, chunks.len());
            tracing::info!(output, chunks, bytes, "importing Fluentd's chunks");
        }
        // An id begins with the time of its making.
        chunks.sort_by(|a, b| a.id.cmp(&b.id));
        self.found.extend(chunks);
    }

    fn remove_delivered(&mut self, plan: &Plan, writer: &BufferWriter) {
        let (output, buffer) = (&plan.name, writer.buffer());
        let is_delivered = |imported: &mut Imported| {
            let waiting = buffer.waiting(&imported.key);
            waiting.is_none_or(|waiting| waiting.marks.first_millis > imported.millis)
        };
        for Imported { chunk, .. } in self.imported.extract_if(.., is_delivered) {
            // An output that takes the buffer on a reload has this chunk on its list too.
            let removed = writer.lock_for_import().and_then(|_lock| {
                chunk.remove()?;
                source(&chunk).forget(buffer)
            });
            if let Err(error) = removed
                && !writer.is_closed()
            {
                let chunk = chunk.path.display();
                tracing::warn!(output, %chunk, %error, "a delivered chunk of Fluentd's cannot be removed");
            }
        }
    }
}

/// The name holds the size, so that a chunk to which Fluentd has since added counts as new.
fn source(chunk: &Chunk) -> Source {
    Source::named(&format!("fluentd/{}/{}", chunk.id, chunk.bytes))
}

/// `InvalidData` says that the fault is the chunk's.
fn import(plan: &Plan, writer: &BufferWriter, chunk: &Chunk) -> io::Result<Key> {
    if plan.destination.has_chunks_of_events() {
        return events::import(plan, writer, chunk);
    }
    let (key, slice, origin) = match chunk.bytes {
        0 => Default::default(),
        _ => key_of(plan, chunk)?,
    };
    let fill = |transaction: &mut Transaction| {
        let (lane, framing) = (transaction.lane(&key)?, Framing::of(&*plan.format)?);
        transaction.set_origin(lane, &origin);
        framing.split(chunk.open()?, |record| {
            transaction.push(lane, slice, |out| out.extend(record))
        })
    };
    let count = &writer.counters().recovered;
    source(chunk).import(writer, count, fill)?;
    Ok(key)
}

/// The key, slice and stored origin of a chunk. Fluentd stores no path, but resolves it from the
/// conf as it is at the time.
fn key_of(plan: &Plan, chunk: &Chunk) -> io::Result<(Key, i64, Vec<u8>)> {
    let destination = &plan.destination;
    let Some((origin, seconds)) = chunk.origin(destination.fields())? else {
        let key = destination.key("a", 0, &[]);
        let is_fixed =
            destination.fields().is_empty() && key == destination.key("b", 1_234_567_890, &[]);
        let reason = "it has no .meta file to say which tag or time it is for";
        let origin = origin::encode(Origin::default().tag(), 0, [].iter(), &[]);
        return is_fixed
            .then_some((key, 0, origin))
            .ok_or_else(|| damage(reason));
    };
    let slice = plan.buffering.schedule.slice_of(seconds);
    let values = origin.values(destination.fields());
    let key = destination.key(origin.tag(), slice, &values);
    let (fields, values): (Vec<_>, Vec<&[u8]>) = origin
        .values
        .iter()
        .map(|(field, value)| (field, &value[..]))
        .unzip();
    let origin = origin::encode(origin.tag(), slice, fields.into_iter(), &values);
    Ok((key, slice, origin))
}

fn damage(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}
