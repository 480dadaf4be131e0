//! Sends the batches of one buffer.
//!
//! Before a batch is sent, a note fixes its records, id and compression. Every later attempt, also
//! after a restart, builds the same frame from that note.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use logchute_buffer::{Batch, Buffer, Change, Key, Limit, Span};
use logchute_conf::Value;
use logchute_core::api::OutputCounters;
use logchute_delivery::{Exit, Failure, Job, Sink};
use logchute_net::forward::{Chunk, Compression, SendError};
use logchute_net::random_bytes;
use serde::{Deserialize, Serialize};

use super::Forward;
use crate::output::{FileKey, notes};

/// A frame is built in memory, and each tag may have one in flight. Fluent Bit's are as large.
const BATCH_BYTES: u64 = 2 << 20;

/// The stored form of a batch that may have been sent. The variant's name is its version.
#[derive(Serialize, Deserialize)]
enum Note {
    Forward1(Intent),
}

#[derive(Serialize, Deserialize)]
struct Intent {
    span: Span,
    id: [u8; 16],
    compression: String,
    /// Where it went last.
    server: Option<String>,
}

/// The [`Sink`] of a forward output.
pub struct ForwardSink {
    pub output: Forward,
    pub buffer: Arc<Buffer>,
    pub counters: Arc<OutputCounters>,
}

impl ForwardSink {
    /// The batch that is under way, or else a new one.
    fn next_batch(&self, key: &Key) -> io::Result<Option<(Batch, Intent)>> {
        if let Some(Note::Forward1(intent)) = notes::read(&self.buffer, &notes::work(key))? {
            return Ok(Some((
                self.buffer.measure(intent.span, Limit::NONE)?,
                intent,
            )));
        }
        let limit = self.output.schedule.chunk_limit(BATCH_BYTES);
        let Some(batch) = self.buffer.plan(key, limit)? else {
            return Ok(None);
        };
        let compression = self.output.settings.compress.to_string();
        Ok(Some((
            batch,
            Intent {
                span: batch.span,
                id: random_bytes()?,
                compression,
                server: None,
            },
        )))
    }

    fn chunk(&self, key: &Key, batch: &Batch, intent: &Intent) -> io::Result<Chunk> {
        let (mut entries, mut count) = (Vec::with_capacity(batch.bytes as usize), 0);
        for block in self.buffer.read(batch.span) {
            for entry in block?.iter() {
                entries.extend_from_slice(entry);
                count += 1;
            }
        }
        let id = self
            .output
            .settings
            .require_ack_response
            .then(|| u128::from_be_bytes(intent.id));
        let compression = Compression::parse(&intent.compression).map_err(io::Error::other)?;
        Chunk::new(
            &FileKey::decode(key)?.path,
            &entries,
            count,
            id,
            compression,
        )
    }

    /// For sending a batch and getting its ack. One record above [`BATCH_BYTES`] gets longer.
    fn time_limit(&self, bytes: u64) -> Duration {
        let settings = &self.output.settings;
        let sending = settings
            .send_timeout
            .saturating_mul(bytes.div_ceil(BATCH_BYTES) as u32);
        sending.saturating_add(settings.ack_response_timeout)
    }

    fn remember(&self, key: &Key, intent: Intent) -> io::Result<()> {
        let claim = Change::Claim(intent.span);
        let value = rmp_serde::to_vec(&Note::Forward1(intent)).map_err(io::Error::other)?;
        self.buffer.commit(vec![
            claim,
            Change::Put {
                name: notes::work(key),
                value,
                body: None,
            },
        ])
    }

    fn release(&self, key: &Key, batch: &Batch) -> io::Result<()> {
        self.buffer.commit(vec![
            Change::Release(batch.span),
            Change::Delete(notes::work(key)),
        ])?;
        self.counters.written.add(batch.records);
        self.counters.set_aside.add(batch.damaged());
        Ok(())
    }
}

impl Sink for ForwardSink {
    fn deliver(&self, job: &mut Job) -> Result<(), Failure> {
        let Some((batch, intent)) = self.next_batch(&job.key)? else {
            return Ok(());
        };
        if batch.records == 0 {
            return Ok(self.release(&job.key, &batch)?);
        }
        let servers = &self.output.servers;
        let mut lease = job
            .block_on(servers.connect(intent.server.as_deref()))?
            .map_err(Failure::Everything)?;
        let busy = || {
            Failure::Waiting(format!(
                "{} has not read the earlier batches",
                lease.server.address
            ))
        };
        let memory = job
            .block_on(lease.server.reserve(batch.bytes))?
            .ok_or_else(busy)?;
        let chunk = self.chunk(&job.key, &batch, &intent)?;
        let server = Some(lease.server.address.clone());
        if intent.server != server {
            self.remember(&job.key, Intent { server, ..intent })?;
        }
        let bytes = chunk.size() as u64;
        let exchange = async {
            let id = lease.client.write_chunk(chunk).await?;
            drop(memory);
            lease.client.read_ack(id.as_deref()).await
        };
        let sent = job.block_on(async {
            tokio::time::timeout(self.time_limit(batch.bytes), exchange).await
        })?;
        let sent = sent.unwrap_or(Err(SendError::TimedOut(
            "the server to read and acknowledge a batch",
        )));
        sent.map_err(|error| Failure::file(lease.server.fail(&error)))?;
        // Only the last frame of a connection is recognised when it comes again, so the connection
        // carries no other until this one can no longer be repeated.
        self.release(&job.key, &batch)?;
        self.counters.writes.add(1);
        self.counters.written_bytes.add(bytes);
        // The batch is delivered, so it does not matter if a stop interrupts the close.
        let _ = job.block_on(servers.give_back(lease));
        Ok(())
    }

    /// A server cannot be asked whether it has a batch, and doubling the batch is better than losing it.
    fn withdraw(&self, key: &Key, _: Exit) -> Option<Vec<Change>> {
        Some(vec![Change::Delete(notes::work(key))])
    }
}
