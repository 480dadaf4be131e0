//! Sends the batches of one buffer.
//!
//! Before a batch is sent, a note fixes its records, id, position, compression and server. Every
//! later attempt, also after a restart, builds the same frame from that note.

use std::fmt::Arguments;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use logchute_buffer::{Buffer, Change, Key};
use logchute_core::api::{OutputCounters, Position};
use logchute_core::placeholder;
use logchute_delivery::{Exit, Failure, FlushTiming, Job, Sink};
use logchute_net::forward::{Ack, Chunk, HandshakeError, SendError};
use parking_lot::Mutex;

use super::Forward;
use super::batch::Batch;
use super::intent::{self, Entries, Intent};
use super::servers::{Lease, Server};
use crate::output::notes;

/// A frame is built in memory, and each tag may have one in flight. Fluent Bit's are as large.
const BATCH_BYTES: u64 = 2 << 20;

/// Parked batches are outside `total_limit_size`. Further ones in doubt hold up their tags.
const MAX_PARKED: usize = 128;

/// The [`Sink`] of a forward output.
pub struct ForwardSink {
    pub output: Forward,
    pub buffer: Arc<Buffer>,
    pub counters: Arc<OutputCounters>,
    /// Held while a batch is parked, so that one at a time is counted and in memory.
    pub parking: Mutex<()>,
    /// The parked keys that the scheduler does not know yet.
    pub new_keys: Mutex<Vec<Key>>,
}

impl ForwardSink {
    /// The batch that is under way, or else a new one.
    fn next_batch(&self, key: &Key) -> io::Result<Option<Batch>> {
        if let Some(batch) = Batch::begun(&self.buffer, key)? {
            return Ok(Some(batch));
        }
        let limit = self.output.schedule.chunk_limit(BATCH_BYTES);
        Batch::plan(&self.buffer, key, limit, self.output.settings.compress)
    }

    /// The server that a batch in doubt has to wait for, and the position that it will know it by.
    fn awaited(&self, intent: &Intent) -> Option<(&Server, Position)> {
        let Forward {
            settings,
            servers,
            streams,
            ..
        } = &self.output;
        let (server, position) = (servers.find(intent.server.as_ref()?)?, intent.position?);
        let (waited, limit) = (streams.time_in_doubt(position), settings.in_doubt_timeout);
        let is_useful =
            settings.require_ack_response && !server.is_plain().unwrap_or(intent.is_server_plain);
        (is_useful && limit.is_none_or(|limit| waited < limit)).then_some((server, position))
    }

    /// Parks a batch in doubt, unless too many are.
    fn park(&self, batch: &mut Batch, position: Position) -> io::Result<bool> {
        let _parking = self.parking.lock();
        if intent::parked(&self.buffer).count() >= MAX_PARKED {
            return Ok(false);
        }
        let key = batch.park(&self.buffer, position)?;
        self.new_keys.lock().push(key);
        self.counters.set_aside.add(batch.damaged);
        tracing::warn!(
            server = batch.intent.server,
            tag = self.describe(&batch.key),
            events = batch.events,
            "a batch in doubt waits for its own server, and later ones go on; \
             `in_doubt_timeout` limits the wait"
        );
        Ok(true)
    }

    /// Connects to a server that may get the batch, or else parks it and gives `None`.
    fn connect(&self, job: &Job, batch: &mut Batch) -> Result<Option<Lease<'_>>, Failure> {
        let (servers, awaited) = (&self.output.servers, self.awaited(&batch.intent));
        if awaited.is_none() || !intent::is_parked(&batch.key) {
            let parked = intent::parked(&self.buffer).filter_map(|(_, intent)| intent.server);
            let previous = batch.intent.server.as_deref();
            let avoided = Vec::from_iter(parked.chain(previous.map(str::to_owned)));
            let lease = job.block_on(servers.connect(previous, &avoided))?;
            let lease = lease.map_err(Failure::Everything)?;
            // A batch is parked only once another server answers, so a lone server keeps the order.
            match awaited.filter(|(own, _)| own.address != lease.server.address) {
                None => return Ok(Some(lease)),
                Some((_, position)) if self.park(batch, position)? => return Ok(None),
                Some(_) => {}
            }
        }
        let connect = |(own, _)| {
            job.block_on(servers.connect_to(own))?
                .map_err(Failure::file)
        };
        awaited.map(connect).transpose()
    }

    /// Notes durably that `server` may have the batch. It keeps any position, which is its alone.
    fn assign(&self, batch: &mut Batch, server: &Server) -> io::Result<()> {
        let intent = &mut batch.intent;
        let previous = intent.server.replace(server.address.clone());
        intent.is_server_plain = server.is_plain() == Some(true);
        // One that was sent without a position is recognised by its receipt, and must stay so.
        if previous.is_none() && self.output.settings.require_ack_response {
            let take = || self.output.streams.take();
            intent.position.get_or_insert_with(take);
        }
        batch.save(&self.buffer)?;
        if let Some(previous) = previous {
            self.count_doubt(batch, &previous, format_args!("goes to {}", server.address));
        }
        Ok(())
    }

    /// Ends the wait of a batch that `previous` may have stored, and says what becomes of it.
    fn count_doubt(&self, batch: &Batch, previous: &str, fate: Arguments<'_>) {
        if let Some(position) = batch.intent.position {
            self.output.streams.end_doubt(position);
        }
        let message = format_args!(
            "a batch that {previous} did not acknowledge {fate}, though it may have arrived; \
             a batch waits only for a logchute in the conf, and until `in_doubt_timeout`"
        );
        self.output.maybe_doubled.raise(batch.events, message);
    }

    /// For sending a batch and getting its ack. One record above [`BATCH_BYTES`] gets longer.
    fn time_limit(&self, bytes: u64) -> Duration {
        let settings = &self.output.settings;
        let sending = settings
            .send_timeout
            .saturating_mul(bytes.div_ceil(BATCH_BYTES) as u32);
        sending.saturating_add(settings.ack_response_timeout)
    }

    fn send(&self, job: &Job, mut batch: Batch, mut lease: Lease<'_>) -> Result<(), Failure> {
        let (server, asks_for_ack) = (lease.server, self.output.settings.require_ack_response);
        let busy = || {
            Failure::Waiting(format!(
                "{} has not read the earlier batches",
                server.address
            ))
        };
        let memory = job
            .block_on(server.reserve(batch.bytes))?
            .ok_or_else(busy)?;
        let entries = batch.read(&self.buffer)?;
        if batch.events == 0 {
            return Ok(self.release(&batch, false)?);
        }
        let is_repeat = batch.intent.server.as_ref() == Some(&server.address);
        if !is_repeat {
            self.assign(&mut batch, server)?;
        }
        let chunk = batch.chunk(&entries, asks_for_ack)?;
        drop(entries);
        let (bytes, mut may_be_stored) = (chunk.size() as u64, true);
        let exchange = async {
            let written = lease.client.write_chunk(chunk).await;
            let id = written.inspect_err(|_| may_be_stored = false)?;
            drop(memory);
            lease.client.read_ack(id.as_deref()).await
        };
        let time_limit = self.time_limit(batch.bytes);
        let sent = job.block_on(async { tokio::time::timeout(time_limit, exchange).await })?;
        let timed_out = SendError::TimedOut("the server to read and acknowledge a batch");
        let ack = match sent.unwrap_or(Err(timed_out)) {
            Ok(ack) => ack,
            Err(SendError::Broken(_)) if is_repeat && self.is_overtaken(job, &batch) => {
                return Ok(self.release(&batch, false)?);
            }
            Err(error) => {
                let is_denied = matches!(error, SendError::Handshake(HandshakeError::KeyRequired));
                let reason = server.fail(&error);
                if is_repeat || (may_be_stored && !is_denied) {
                    // This starts the time that it is in doubt.
                    self.awaited(&batch.intent);
                } else {
                    batch.intent.server = None;
                    batch.save(&self.buffer)?;
                }
                return Err(Failure::file(reason));
            }
        };
        if asks_for_ack && batch.intent.position.is_some() {
            server.note_ack(ack);
        }
        // A server without positions recognises only the last frame of a connection, so the
        // connection carries no other until this one can no longer be repeated.
        self.release(&batch, asks_for_ack)?;
        self.counters.writes.add(1);
        self.counters.written_bytes.add(bytes);
        // The batch is delivered, so it does not matter if a stop interrupts the close.
        let _ = job.block_on(self.output.servers.give_back(lease));
        Ok(())
    }

    /// Whether the batch's server has a later one of its stream, and so refuses it for ever. That
    /// happens to a buffer restored from a copy, and shows that the original delivered the batch.
    fn is_overtaken(&self, job: &Job, batch: &Batch) -> bool {
        let is_recovered = |&(_, position): &_| self.output.streams.is_recovered(position);
        let Some((server, position)) = self.awaited(&batch.intent).filter(is_recovered) else {
            return false;
        };
        let ask = async {
            let query = Chunk::query(&intent::tag(&batch.key).ok()?, position.stream).ok()?;
            let mut lease = self.output.servers.connect_to(server).await.ok()?;
            lease.client.request(&query).await.ok()
        };
        let answer = job.block_on(ask);
        matches!(answer, Ok(Some(Ack::Marked(Some(last)))) if last.start >= position.end)
    }

    fn release(&self, batch: &Batch, is_acknowledged: bool) -> io::Result<()> {
        self.buffer.commit(batch.intent.release(&batch.key))?;
        self.counters.written.add(batch.events);
        self.counters.set_aside.add(batch.damaged);
        match batch.intent.position {
            Some(position) if is_acknowledged => self.output.streams.give_back(position),
            Some(position) => self.output.streams.abandon(position),
            None => {}
        }
        Ok(())
    }

    fn deliver_batch(&self, job: &Job) -> Result<(), Failure> {
        let Some(mut batch) = self.next_batch(&job.key)? else {
            return Ok(());
        };
        if batch.events == 0 {
            return Ok(self.release(&batch, false)?);
        }
        match self.connect(job, &mut batch)? {
            Some(lease) => self.send(job, batch, lease),
            None => Ok(()),
        }
    }
}

impl Sink for ForwardSink {
    fn unfinished(&self) -> Vec<Key> {
        intent::parked(&self.buffer).map(|(key, _)| key).collect()
    }

    fn due(&self, key: &Key, timing: &FlushTiming) -> Option<i64> {
        match intent::is_parked(key) {
            true => (self.buffer.note(&notes::work(key))).map(|_| timing.now_millis),
            false => timing.flush_at,
        }
    }

    fn deliver(&self, job: &mut Job) -> Result<(), Failure> {
        match self.deliver_batch(job) {
            // It has no retries to use up, and its failure says nothing about the other servers.
            Err(Failure::File { reason, .. } | Failure::Everything(reason))
                if intent::is_parked(&job.key) =>
            {
                Err(Failure::Waiting(reason))
            }
            result => result,
        }
    }

    /// A batch that waits for its server is parked, and only the records behind it leave. Any other
    /// in doubt leaves too, since doubling it is better than losing it.
    fn withdraw(&self, key: &Key, _: Exit) -> Option<Vec<Change>> {
        if intent::is_parked(key) {
            return None;
        }
        if let Ok(Some(mut batch)) = Batch::begun(&self.buffer, key) {
            if let Some((_, position)) = self.awaited(&batch.intent) {
                return self.park(&mut batch, position).ok()?.then(Vec::new);
            }
            if let Some(server) = &batch.intent.server {
                self.count_doubt(&batch, server, format_args!("is given up"));
            }
            if let Some(position) = batch.intent.position {
                self.output.streams.abandon(position);
            }
        }
        Some(vec![intent::forget(key)])
    }

    fn take_new_keys(&self) -> Vec<Key> {
        std::mem::take(&mut self.new_keys.lock())
    }

    fn held_events(&self) -> u64 {
        let events = |(_, intent): (_, Intent)| match intent.entries {
            Entries::Parked { events, .. } => events,
            Entries::Queued(_) => 0,
        };
        intent::parked(&self.buffer).map(events).sum()
    }

    fn describe(&self, key: &Key) -> String {
        let tag = intent::tag(key).map_or("(unknown)".to_owned(), |it| placeholder::display(&it));
        match intent::is_parked(key) {
            true => format!("{tag} (a batch in doubt)"),
            false => tag,
        }
    }
}
