//! Sending what is read, one frame at a time, each until it is acknowledged.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use logchute_core::api::{Position, StreamId};
use logchute_core::plural::counted;
use logchute_net::forward::{Ack, Chunk, Client, Compression, Endpoint, SendError};
use logchute_net::random_bytes;

use super::files::{Batch, Message, Reading};
use super::listing::Source;

/// The pause between attempts doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A run that was killed can overtake the next with its last frame, but only once.
const RESTARTS_PER_FILE: usize = 2;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Reading(String),
    #[error(transparent)]
    Sending(#[from] SendError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(
        "the collector keeps no positions, so --resume cannot tell what it has; \
         upgrade it to this release of logchute, or send without --resume"
    )]
    NoPositions,
    #[error(
        "another `logchute send` is sending the same content; run this again once it has ended"
    )]
    Overtaken,
}

pub struct Sender {
    endpoint: Endpoint,
    client: Option<Client>,
    reading: Arc<Reading>,
    retry_for: Duration,
    is_quiet: bool,
    /// The last positions that are known, so that files with one header cost one query for it.
    positions: HashMap<StreamId, Position>,
    acknowledged: u64,
    skipped: u64,
}

impl Sender {
    pub async fn connect(
        endpoint: Endpoint,
        reading: Arc<Reading>,
        retry_for: Duration,
        is_quiet: bool,
    ) -> Result<Self, String> {
        let client = Client::connect(&endpoint).await;
        let client =
            client.map_err(|error| format!("{}:{}: {error}", endpoint.host, endpoint.port))?;
        Ok(Self {
            endpoint,
            client: Some(client),
            reading,
            retry_for,
            is_quiet,
            positions: HashMap::new(),
            acknowledged: 0,
            skipped: 0,
        })
    }

    /// What has been done so far.
    pub fn summary(&self) -> String {
        let (Endpoint { host, port, .. }, events) = (&self.endpoint, self.acknowledged);
        let summary = format!("{host}:{port} acknowledged {}", counted(events, "event"));
        match self.skipped {
            0 => summary,
            skipped => format!("{summary}, and had {} already", counted(skipped, "record")),
        }
    }

    pub async fn send_all(&mut self, sources: &[Source]) -> Result<(), Failure> {
        for source in sources {
            let progress = self.reading.progress.clone();
            let done_bytes = progress.position();
            let mut restarts = 0..RESTARTS_PER_FILE;
            loop {
                match self.send_file(source).await {
                    Err(Failure::Overtaken) if restarts.next().is_some() => {
                        self.positions.clear();
                        progress.set_position(done_bytes);
                    }
                    sent => break sent?,
                }
            }
            if let Some(bytes) = source.bytes {
                progress.set_position(done_bytes + bytes);
            }
        }
        if let Some(client) = self.client.take() {
            // Everything has been acknowledged, however the connection ends.
            let _ = client.close().await;
        }
        Ok(())
    }

    async fn send_file(&mut self, source: &Source) -> Result<(), Failure> {
        let mut messages = self.reading.clone().start(source.clone());
        while let Some(message) = messages.recv().await {
            match message {
                Message::Batch(batch) => self.send_batch(batch).await?,
                Message::Warning(warning) => self.say(&format!("warning: {warning}")),
                Message::Skipped(records) => self.note_skipped(source, records),
                Message::Query(stream, reply) => _ = reply.send(self.last_position(stream).await?),
                Message::End(end) => return end.map_err(Failure::Reading),
            }
        }
        let bug = format!(
            "{}: a bug in logchute ended the reading; please report it",
            source.name
        );
        Err(Failure::Reading(bug))
    }

    fn say(&self, line: &str) {
        self.reading.progress.suspend(|| eprintln!("{line}"));
    }

    fn note_skipped(&mut self, source: &Source, records: u64) {
        self.skipped += records;
        if records > 0 && !self.is_quiet {
            let records = counted(records, "record");
            self.say(&format!(
                "{}: skipped {records} as already stored",
                source.name
            ));
        }
    }

    async fn last_position(&mut self, stream: StreamId) -> Result<Option<Position>, Failure> {
        if let Some(&known) = self.positions.get(&stream) {
            return Ok(Some(known));
        }
        let query = Chunk::query(&self.reading.tag, stream)?;
        let Ack::Marked(last) = self.deliver(&query, None).await? else {
            return Err(Failure::NoPositions);
        };
        self.positions.extend(last.map(|last| (stream, last)));
        Ok(last)
    }

    async fn send_batch(&mut self, batch: Batch) -> Result<(), Failure> {
        let (tag, entries, events) = (&self.reading.tag, &batch.entries, batch.events);
        let chunk = match batch.position {
            None => Chunk::acked(tag, entries, events)?,
            Some(position) => {
                let id = u128::from_be_bytes(random_bytes()?);
                Chunk::at(position, tag, entries, events, id, Compression::Text)?
            }
        };
        let ack = self.deliver(&chunk, batch.position).await?;
        if !batch.is_repeat {
            self.acknowledged += events as u64;
            (self.reading.progress).set_message(counted(self.acknowledged, "event"));
        }
        match (batch.position, ack) {
            (Some(_), Ack::Plain) => return Err(Failure::NoPositions),
            (Some(position), _) => _ = self.positions.insert(position.stream, position),
            (None, _) => {}
        }
        Ok(())
    }

    /// Sends the very same chunk until it is acknowledged, so that the collector stores it once.
    async fn deliver(&mut self, chunk: &Chunk, position: Option<Position>) -> Result<Ack, Failure> {
        let (mut failing_since, mut pause) = (None, FIRST_PAUSE);
        loop {
            let error = match self.attempt(chunk).await {
                Err(
                    error @ (SendError::Connect(_) | SendError::Broken(_) | SendError::TimedOut(_)),
                ) => error,
                outcome => return Ok(outcome?),
            };
            if let (Some(position), SendError::Broken(_)) = (position, &error)
                && self.is_overtaken(position).await
            {
                return Err(Failure::Overtaken);
            }
            if failing_since.get_or_insert_with(Instant::now).elapsed() >= self.retry_for {
                return Err(error.into());
            }
            self.say(&format!("{error}; trying again"));
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn attempt(&mut self, chunk: &Chunk) -> Result<Ack, SendError> {
        let mut client = Client::reuse_or_connect(self.client.take(), &self.endpoint).await?;
        let ack = client.request(chunk).await?;
        self.client = Some(client);
        Ok(ack)
    }

    /// Whether the collector has another frame in this one's place, and so refuses it.
    async fn is_overtaken(&self, position: Position) -> bool {
        // On a connection of its own, since a collector may close each after one frame.
        let ask = async {
            let query = Chunk::query(&self.reading.tag, position.stream).ok()?;
            Client::connect(&self.endpoint)
                .await
                .ok()?
                .request(&query)
                .await
                .ok()
        };
        matches!(ask.await, Some(Ack::Marked(Some(last))) if last != position && last.end > position.start)
    }
}
