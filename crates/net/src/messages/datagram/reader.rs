//! Reads the datagrams of a port, and never waits for an output.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use logchute_core::api::Ack;
use tokio::io::Interest;
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use super::queues::Queues;
use super::{Port, Source, socket};
use crate::cpu;
use crate::listener::STOP_GRACE;
use crate::messages::hostnames::Hostnames;
use crate::messages::{Batch, Decoder, Quoted, Sender, Submitter};

/// No datagram is larger.
const MAX_DATAGRAM_BYTES: usize = 64 << 10;

/// How much is read before it is decoded.
const TURN_BYTES: usize = 64 << 10;
const TURN_DATAGRAMS: usize = 512;

/// How long a stop goes on reading, if datagrams keep coming.
const AFTER_STOP: Duration = Duration::from_secs(1);

/// The task that reads a port.
pub(super) struct Reader<D> {
    port: Arc<Port<D>>,
    /// The datagrams of one turn, with room for the largest after them.
    buffer: Vec<u8>,
    datagrams: Vec<(IpAddr, Range<usize>)>,
    hostnames: Hostnames,
    queues: Queues,
    /// The kernel's count, when it was last asked.
    drops: u32,
}

impl<D: Decoder> Reader<D> {
    pub fn new(port: Arc<Port<D>>) -> Self {
        Self {
            port,
            buffer: vec![0; TURN_BYTES + MAX_DATAGRAM_BYTES],
            datagrams: Vec::new(),
            hostnames: Hostnames::new(),
            queues: Queues::default(),
            drops: 0,
        }
    }

    pub async fn run(mut self) {
        let port = Arc::clone(&self.port);
        let readable = || port.stopping.run_until_cancelled(port.watched.readable());
        while !port.stopping.is_cancelled() && readable().await.is_some() {
            self.datagrams.clear();
            // `WouldBlock` makes the runtime wait for the next datagram, and needs no other handling.
            let _ = port.watched.try_io(Interest::READABLE, || self.receive());
            self.store().await;
        }
        let (stopped_at, mut has_more) = (Instant::now(), true);
        while has_more && stopped_at.elapsed() < AFTER_STOP {
            self.datagrams.clear();
            has_more = self.receive().is_ok();
            self.store().await;
        }
        // The events that are left after this are counted as lost.
        let _ = timeout_at(stopped_at + STOP_GRACE, self.queues.settle()).await;
        self.queues.abandon().await;
    }

    /// Decodes and queues the datagrams of one turn.
    async fn store(&mut self) {
        let current = Arc::clone(&self.port.current.read());
        let (source, counters) = (&current.service, &self.port.counters);
        let hostnames = self.look_up_senders(source).await;
        let mut batch = Batch::default();
        cpu::run(false, || {
            for (number, (address, place)) in self.datagrams.iter().cloned().enumerate() {
                let hostname = hostnames.get(number).map_or("", |name| name);
                let sender = Sender { address, hostname };
                source.decode(&self.buffer[place], sender, &mut batch);
            }
        });
        let (now, tags) = (Instant::now().into_std(), [source.decoder.tag()]);
        for run in self.datagrams.chunk_by(|left, right| left.0 == right.0) {
            (counters.senders).note(run[0].0, now, run.len() as u64, &tags, Ack::Unavailable);
        }
        let submitter = || Submitter::new(Arc::clone(counters), source.not_stored.clone());
        submitter().count_omissions(&batch);
        let limit = source.waiting_limit_bytes;
        let dropped = self.queues.push(&batch, &current.router, limit, submitter);
        if dropped > 0 {
            let message = "events are dropped, since their output is full or too slow and UDP \
                           cannot make a sender wait; send by TCP, or raise `waiting_limit_size`";
            source.queue_full.raise(dropped, message);
        }
        self.count_drops(source);
        tokio::task::yield_now().await;
    }

    /// Reads the datagrams of one turn. `WouldBlock` means that they were the last.
    fn receive(&mut self) -> io::Result<()> {
        let mut end = 0;
        for _ in 0..TURN_DATAGRAMS {
            match self.port.socket.recv_from(&mut self.buffer[end..]) {
                Ok((len, sender)) => {
                    // A socket bound to `::` reports IPv4 peers in their mapped form.
                    (self.datagrams).push((sender.ip().to_canonical(), end..end + len));
                    self.port.counters.bytes.add(len as u64);
                    end += len;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(error),
                Err(error) => warn!(source = D::NAME, %error, "cannot read a datagram"),
            }
            if end >= TURN_BYTES {
                break;
            }
        }
        Ok(())
    }

    /// The name of each datagram's sender, or none if the decoder needs none.
    async fn look_up_senders(&self, source: &Source<D>) -> Vec<Arc<str>> {
        let mut names = Vec::new();
        if source.decoder.needs_hostname() {
            for &(address, _) in &self.datagrams {
                names.push(self.hostnames.of(address).await.unwrap_or_else(|| {
                    let message = format_args!(
                        "the name of {address} is not known yet, so `source_hostname_key` gets \
                         the address; check that reverse DNS answers quickly"
                    );
                    source.unresolved_sender.raise(1, message);
                    address.to_string().into()
                }));
            }
        }
        names
    }

    /// The kernel drops only while its buffer is full, so a turn follows every drop.
    fn count_drops(&mut self, source: &Source<D>) {
        let drops = socket::drops(&self.port.socket).unwrap_or(self.drops);
        let new = drops.wrapping_sub(std::mem::replace(&mut self.drops, drops));
        if new > 0 {
            let message = "the kernel has dropped datagrams that came faster than they were read; \
                           send by TCP, or raise net.core.rmem_max and `receive_buffer_size`";
            source.datagram_dropped.raise(new.into(), message);
        }
    }
}

impl<D: Decoder> Source<D> {
    fn decode(&self, datagram: &[u8], sender: Sender<'_>, batch: &mut Batch) {
        let (message, cut) = datagram.split_at(datagram.len().min(self.limit_bytes));
        if !matches!(cut, b"" | b"\n" | b"\r\n") {
            let text = format_args!(
                "a datagram of {} bytes from {} is cut, as in Fluentd; raise \
                 `message_length_limit`: {}",
                datagram.len(),
                sender.address,
                Quoted(message)
            );
            self.message_cut.raise(1, text);
        }
        self.decoder.decode(message, sender, batch);
    }
}
