//! Sends prepared frames on one thread, and times the acks.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use bytes::Buf;
use futures_util::future::try_join_all;
use logchute_event::{Time, pack};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::Result;
use crate::records::{Log, Record};

const PATIENCE: Duration = Duration::from_secs(60);
/// What comes before the id in an ack, if that has 24 bytes.
pub const ACK_PREFIX: &[u8] = b"\x81\xa3ack\xb8";
const ID_BYTES: usize = 24;
const BIN32: u8 = 0xc6;
/// A write per event would make the sender the slower side.
const UNACKED_PER_WRITE: usize = 1000;

/// How events are put into frames.
#[derive(Clone, Copy, Debug)]
pub enum Framing {
    /// PackedForward frames of this many events, each waiting for its ack.
    Packed(usize),
    /// One event per frame, each waiting for its ack.
    Single,
    /// One event per frame, all under the first tag, and no acks.
    Unacked,
}

/// What is sent.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    pub log: Log,
    pub framing: Framing,
    pub connections: usize,
    /// Frames take turns over this many tags.
    pub tags: u64,
}

/// Sending ends at whichever comes first.
#[derive(Clone, Copy, Debug)]
pub struct Until {
    pub time: Duration,
    pub events: u64,
}

/// A number of events, and their size as lines of JSON.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    pub events: u64,
    pub bytes: u64,
}

/// What was sent, and acknowledged if acks were asked for.
#[derive(Debug)]
pub struct Sent {
    pub started: Instant,
    pub all: Amount,
    /// The share of [`tag`] 0.
    pub first_tag: Amount,
    /// The time from the first byte of each frame to its ack, in ascending order.
    pub acks: Vec<Duration>,
    frames: u64,
}

/// The bytes between a frame's tag and its options.
struct Payload {
    bytes: Vec<u8>,
    amount: Amount,
}

/// Traffic that is ready to go.
pub struct Sender {
    traffic: Traffic,
    payloads: Vec<Payload>,
}

/// The name of a tag.
pub fn tag(number: u64) -> String {
    format!("bench.{number:04}")
}

impl Until {
    pub fn time(time: Duration) -> Self {
        let events = u64::MAX;
        Self { time, events }
    }

    pub fn events(events: u64) -> Self {
        let time = Duration::MAX;
        Self { time, events }
    }
}

impl Amount {
    fn add(&mut self, other: Self) {
        self.events += other.events;
        self.bytes += other.bytes;
    }
}

impl Payload {
    fn new(framing: Framing, records: &[Record]) -> Self {
        let mut bytes = Vec::new();
        for record in records {
            match framing {
                Framing::Packed(_) => pack::array(&mut bytes, 2),
                Framing::Single => {}
                Framing::Unacked => {
                    pack::array(&mut bytes, 3);
                    pack::str(&mut bytes, tag(0));
                }
            }
            pack::time(&mut bytes, Time::now());
            bytes.extend_from_slice(&record.packed);
        }
        if let Framing::Packed(_) = framing {
            let length = (bytes.len() as u32).to_be_bytes();
            bytes.splice(..0, [BIN32].into_iter().chain(length));
        }
        let amount = Amount {
            events: records.len() as u64,
            bytes: records.iter().map(|record| record.line_bytes).sum(),
        };
        Self { bytes, amount }
    }
}

impl Sender {
    pub fn new(traffic: Traffic) -> Self {
        let per_payload = match traffic.framing {
            Framing::Packed(events) => events,
            Framing::Single => 1,
            Framing::Unacked => UNACKED_PER_WRITE,
        };
        let payloads = (traffic.log.records().chunks(per_payload))
            .map(|records| Payload::new(traffic.framing, records))
            .collect();
        Self { traffic, payloads }
    }

    /// Opens every connection, then starts the clock and sends.
    pub fn send(&self, to: SocketAddr, until: Until) -> Result<Sent> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(async {
            let mut streams = Vec::new();
            for _ in 0..self.traffic.connections {
                let stream = TcpStream::connect(to).await?;
                stream.set_nodelay(true)?;
                streams.push(stream);
            }
            let sent = RefCell::new(Sent {
                started: Instant::now(),
                all: Amount::default(),
                first_tag: Amount::default(),
                acks: Vec::new(),
                frames: 0,
            });
            let feeds = streams.into_iter().map(|s| self.feed(s, until, &sent));
            try_join_all(feeds).await?;
            let mut sent = sent.into_inner();
            sent.acks.sort_unstable();
            Ok(sent)
        })
    }

    async fn feed(&self, mut stream: TcpStream, until: Until, sent: &RefCell<Sent>) -> Result<()> {
        loop {
            let Some((tag, payload)) = self.next(until, &mut sent.borrow_mut()) else {
                return Ok(());
            };
            let started = Instant::now();
            if let Framing::Unacked = self.traffic.framing {
                tokio::time::timeout(PATIENCE, stream.write_all(&payload.bytes)).await??;
                // A write that never blocks would starve the other connections.
                tokio::task::yield_now().await;
            } else {
                tokio::time::timeout(PATIENCE, self.exchange(&mut stream, tag, payload)).await??;
                sent.borrow_mut().acks.push(started.elapsed());
            }
        }
    }

    fn next(&self, until: Until, sent: &mut Sent) -> Option<(u64, &Payload)> {
        if sent.all.events >= until.events || sent.started.elapsed() >= until.time {
            return None;
        }
        let tag = sent.frames % self.traffic.tags;
        // Each round shifts by one, or a tag could get the same payload again and again.
        let index = tag + sent.frames / self.traffic.tags;
        let payload = &self.payloads[index as usize % self.payloads.len()];
        sent.frames += 1;
        sent.all.add(payload.amount);
        if tag == 0 {
            sent.first_tag.add(payload.amount);
        }
        Some((tag, payload))
    }

    async fn exchange(&self, stream: &mut TcpStream, number: u64, payload: &Payload) -> Result<()> {
        let id: [u8; ID_BYTES] = std::array::from_fn(|_| fastrand::alphanumeric() as u8);
        let (mut head, mut options) = (Vec::new(), Vec::new());
        if let Framing::Packed(events) = self.traffic.framing {
            pack::array(&mut head, 3);
            pack::map(&mut options, 2);
            pack::str(&mut options, "size");
            pack::int(&mut options, events as i64);
        } else {
            pack::array(&mut head, 4);
            pack::map(&mut options, 1);
        }
        pack::str(&mut head, tag(number));
        pack::str(&mut options, "chunk");
        pack::str(&mut options, id);

        let mut frame = Buf::chain(&head[..], &payload.bytes[..]).chain(&options[..]);
        stream.write_all_buf(&mut frame).await?;
        let mut ack = [0; ACK_PREFIX.len() + ID_BYTES];
        stream.read_exact(&mut ack).await?;
        if ack.strip_prefix(ACK_PREFIX) != Some(&id) {
            return Err(format!("a wrong ack came: {}", ack.escape_ascii()).into());
        }
        Ok(())
    }
}
