//! A batch in the buffer: how it is planned, read, parked and released.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use logchute_buffer::{Buffer, Key, Limit, VerifiedSpan};
use logchute_conf::Value;
use logchute_core::api::Position;
use logchute_net::forward::{Chunk, Compression};
use logchute_net::random_bytes;

use super::intent::{self, Entries, Intent};

/// A batch, and what is intact of it.
pub struct Batch {
    pub key: Key,
    pub intent: Intent,
    pub events: u64,
    pub bytes: u64,
    /// The events that the disk has damaged.
    pub damaged: u64,
}

impl Batch {
    /// The batch that is under way for `key`.
    pub fn begun(buffer: &Buffer, key: &Key) -> io::Result<Option<Self>> {
        let Some(intent) = Intent::read(buffer, key)? else {
            return Ok(None);
        };
        Ok(Some(match intent.entries {
            Entries::Queued(span) => Self::queued(key, intent, buffer.measure(span, Limit::NONE)?),
            Entries::Parked { events, bytes, .. } => Self {
                key: key.clone(),
                intent,
                events,
                bytes,
                damaged: 0,
            },
        }))
    }

    /// A new batch of the oldest records of `key`.
    pub fn plan(
        buffer: &Buffer,
        key: &Key,
        limit: Limit,
        compression: Compression,
    ) -> io::Result<Option<Self>> {
        let Some(planned) = buffer.plan(key, limit)? else {
            return Ok(None);
        };
        let intent = Intent {
            entries: Entries::Queued(planned.span),
            id: random_bytes()?,
            compression: compression.to_string(),
            position: None,
            server: None,
            is_server_plain: false,
        };
        Ok(Some(Self::queued(key, intent, planned)))
    }

    fn queued(key: &Key, intent: Intent, verified: VerifiedSpan) -> Self {
        Self {
            key: key.clone(),
            intent,
            events: verified.records,
            bytes: verified.bytes,
            damaged: verified.damaged(),
        }
    }

    /// Its entries. This corrects its counts, since the disk may have damaged more than was known.
    pub fn read(&mut self, buffer: &Arc<Buffer>) -> io::Result<Vec<u8>> {
        let (mut entries, mut events) = (Vec::with_capacity(self.bytes as usize), 0);
        match self.intent.entries {
            Entries::Queued(span) => {
                for block in buffer.read(span) {
                    let block = block?;
                    entries.extend_from_slice(&block.data);
                    events += block.lengths.len() as u64;
                }
            }
            Entries::Parked { body, .. } => {
                let read = buffer.read_body(body).and_then(|mut pieces| {
                    pieces.try_for_each(|piece| piece.map(|it| entries.extend(it)))
                });
                match read {
                    Ok(()) if entries.len() as u64 == self.bytes => events = self.events,
                    Err(error)
                        if !matches!(
                            error.kind(),
                            ErrorKind::InvalidData | ErrorKind::NotFound
                        ) =>
                    {
                        return Err(error);
                    }
                    _ => tracing::error!(
                        buffer = buffer.disk().describe(),
                        events = self.events,
                        "the disk damaged a batch in doubt, which is lost unless its server has it"
                    ),
                }
            }
        }
        self.damaged += self.events.saturating_sub(events);
        self.events = events;
        Ok(entries)
    }

    /// The frame for these `entries` of it.
    pub fn chunk(&self, entries: &[u8], asks_for_ack: bool) -> io::Result<Chunk> {
        let (tag, count) = (intent::tag(&self.key)?, self.events as usize);
        let compression = Compression::parse(&self.intent.compression).map_err(io::Error::other)?;
        let id = asks_for_ack.then(|| u128::from_be_bytes(self.intent.id));
        match self.intent.position.zip(id) {
            Some((position, id)) => Chunk::at(position, &tag, entries, count, id, compression),
            None => Chunk::new(&tag, entries, count, id, compression),
        }
    }

    /// Makes its intent durable.
    pub fn save(&self, buffer: &Buffer) -> io::Result<()> {
        buffer.commit(self.intent.put(&self.key)?)
    }

    /// Moves it from the queue to a key of its own, which is returned.
    pub fn park(&mut self, buffer: &Arc<Buffer>, position: Position) -> io::Result<Key> {
        let (entries, mut body) = (self.read(buffer)?, buffer.write_body()?);
        body.write(&entries)?;
        let parked = Intent {
            entries: Entries::Parked {
                body: body.finish()?,
                events: self.events,
                bytes: entries.len() as u64,
            },
            ..self.intent.clone()
        };
        let key = intent::parked_key(&self.key, position);
        buffer.commit([self.intent.release(&self.key), parked.put(&key)?].concat())?;
        Ok(key)
    }
}
