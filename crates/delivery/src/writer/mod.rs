//! The buffer's writer: a queue that [`admission`] fills and a thread [`append`]s to the log.
//!
//! Frames are stored and answered in the order of the queue, so no re-send is answered before its
//! original. A writer belongs to a folder and not to a conf, so it lasts through a reload.

mod admission;
mod append;

use std::collections::HashSet;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use logchute_buffer::{Buffer, Key, Sealed};
use logchute_core::api::{Blockage, OutputCounters, Position, Refusal, StreamId};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::{Notify, oneshot, watch};

pub use admission::{OpenFrame, Untimely};

use crate::clock::{Clock, Now, SystemClock};
use crate::plan::Plan;
use crate::positions::Positions;
use crate::resend::Resends;

type Answer = oneshot::Sender<Result<(), Refusal>>;

#[derive(Default)]
struct Queue {
    frames: Vec<Sealed>,
    answers: Vec<Answer>,
    /// The size of the frames here and of those being written.
    bytes: u64,
    resends: Resends,
    positions: Positions,
    /// When old receipts were last removed.
    last_expiry: Option<Instant>,
    /// Why the disk takes nothing.
    stall: Option<String>,
    /// Why frames were turned away or are waiting, until there is room again.
    fullness: Option<String>,
    is_closed: bool,
    /// The newest conf of the buffer. Its limits also apply to frames from before a reload.
    newest_plan: Weak<Plan>,
    /// Since when frames have been taken without a break. Both times count from the opening of the
    /// buffer, on the monotonic clock.
    taking_since_millis: i64,
    blocked_since_millis: Option<i64>,
    /// Keys that have gained records since the flusher last asked.
    grown: HashSet<Key>,
}

pub struct BufferWriter {
    buffer: Arc<Buffer>,
    clock: Arc<dyn Clock>,
    opened: Instant,
    counters: Arc<OutputCounters>,
    queue: Mutex<Queue>,
    has_work: Condvar,
    has_room: Arc<Notify>,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// How many [`OpenFrame`]s there are.
    open_frames: AtomicUsize,
    /// See [`BufferWriter::lock_for_import`].
    import_lock: Mutex<()>,
    /// Wakes the flusher: records have come, or the buffer is full.
    pub changed: Notify,
    /// The flushers that want this buffer. The last one has it.
    pub flushers: watch::Sender<Vec<u64>>,
    /// Held by the flusher that starts jobs.
    pub flush_lock: tokio::sync::Mutex<()>,
    /// The keys that have a job, which may be one that an earlier flusher has left behind.
    pub running_keys: Mutex<HashSet<Key>>,
}

fn stopped() -> Refusal {
    Refusal("the output has stopped".to_owned())
}

impl BufferWriter {
    /// A writer with a thread that appends what is queued.
    pub fn open(buffer: Arc<Buffer>) -> io::Result<Arc<Self>> {
        let writer = Self::without_thread(buffer, Arc::new(SystemClock));
        let (builder, own) = (thread::Builder::new().name("buffer".into()), writer.clone());
        *writer.thread.lock() = Some(builder.spawn(move || own.append_until_closed())?);
        Ok(writer)
    }

    /// A writer whose owner calls [`BufferWriter::append_queued`].
    pub fn without_thread(buffer: Arc<Buffer>, clock: Arc<dyn Clock>) -> Arc<Self> {
        let mut resends = Resends::default();
        resends.reset_to(buffer.receipts_oldest_first(), clock.instant());
        let queue = Queue {
            resends,
            positions: Positions::recover(buffer.positions_oldest_first()),
            ..Queue::default()
        };
        let counters = Arc::<OutputCounters>::default();
        counters.recovered.add(buffer.usage().records);
        Arc::new(Self {
            counters,
            queue: Mutex::new(queue),
            has_work: Condvar::new(),
            has_room: Arc::default(),
            thread: Mutex::default(),
            open_frames: AtomicUsize::new(0),
            import_lock: Mutex::default(),
            changed: Notify::new(),
            flushers: watch::Sender::default(),
            flush_lock: tokio::sync::Mutex::default(),
            running_keys: Mutex::default(),
            opened: clock.instant(),
            buffer,
            clock,
        })
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.clock
    }

    pub fn buffer(&self) -> &Arc<Buffer> {
        &self.buffer
    }

    pub fn counters(&self) -> &Arc<OutputCounters> {
        &self.counters
    }

    /// Whether no frame is on its way in, and the flusher knows of all that were stored.
    pub fn is_quiet(&self) -> bool {
        let has_open_frames = self.open_frames.load(Ordering::Acquire) > 0;
        let queue = self.queue.lock();
        !has_open_frames && queue.bytes == 0 && queue.grown.is_empty()
    }

    /// The position of the last frame of `stream` that is stored or queued.
    pub fn last_position(&self, stream: StreamId) -> Option<Position> {
        self.queue.lock().positions.last(stream)
    }

    pub fn forget_positions(&self, streams: &[StreamId]) {
        self.queue.lock().positions.forget(streams);
    }

    pub fn is_closed(&self) -> bool {
        self.queue.lock().is_closed
    }

    /// Lets one caller at a time bring records in from a file, and keeps the buffer open for it.
    pub fn lock_for_import(&self) -> io::Result<MutexGuard<'_, ()>> {
        let turn = self.import_lock.lock();
        match self.is_closed() {
            true => Err(io::Error::other(stopped())),
            false => Ok(turn),
        }
    }

    /// Tells the flusher that these keys have gained records.
    pub fn announce_keys<'a>(&self, keys: impl Iterator<Item = &'a Key>) {
        self.queue.lock().grown.extend(keys.cloned());
        self.changed.notify_one();
    }

    /// Why frames are waiting or refused, if they are.
    pub fn blockage(&self) -> Option<String> {
        let queue = self.queue.lock();
        queue.stall.clone().or_else(|| queue.fullness.clone())
    }

    /// The same with its kind, under the limits of `plan`.
    pub fn blockage_with_kind(&self, plan: &Plan) -> Option<(String, Blockage)> {
        let queue = self.queue.lock();
        if let Some(stall) = &queue.stall {
            return Some((stall.clone(), Blockage::Disk));
        }
        let (usage, buffering) = (self.buffer.usage(), &plan.buffering);
        let limit = buffering.settings.max_waiting_files.get();
        let kind = match usage.bytes < buffering.total_bytes && usage.keys >= limit {
            true => Blockage::Files { limit },
            false => Blockage::Bytes,
        };
        Some((queue.fullness.clone()?, kind))
    }

    /// The wall time since which senders count as served without a break.
    pub fn taking_since(&self, now: Now, wait: Duration) -> i64 {
        let uptime_millis = (now.instant - self.opened).as_millis() as i64;
        let since = self.taking_since_millis(uptime_millis, wait.as_millis() as i64);
        now.wall_millis - (uptime_millis - since)
    }

    /// After being held up, senders get as long again to catch up, and at most `wait_millis`.
    fn taking_since_millis(&self, now_millis: i64, wait_millis: i64) -> i64 {
        let mut queue = self.queue.lock();
        let is_blocked = queue.stall.is_some() || queue.fullness.is_some();
        queue.blocked_since_millis =
            is_blocked.then(|| queue.blocked_since_millis.unwrap_or(now_millis));
        if let Some(since) = queue.blocked_since_millis {
            let credit = (wait_millis - (now_millis - since)).max(0);
            queue.taking_since_millis = queue.taking_since_millis.max(now_millis - credit);
        }
        queue.taking_since_millis
    }

    pub fn take_grown(&self) -> HashSet<Key> {
        std::mem::take(&mut self.queue.lock().grown)
    }

    /// Judges every frame by the limits of `plan` from now on, also those that wait already.
    pub fn use_limits_of(&self, plan: &Arc<Plan>) {
        self.queue.lock().newest_plan = Arc::downgrade(plan);
        self.offer_room(plan);
    }

    /// Lets waiting frames try again, after records were released.
    pub fn offer_room(&self, plan: &Plan) {
        let mut queue = self.queue.lock();
        let newest_plan = queue.newest_plan.upgrade();
        let plan = newest_plan.as_deref().unwrap_or(plan);
        let (usage, buffering) = (self.buffer.usage(), &plan.buffering);
        if usage.bytes < buffering.total_bytes
            && usage.keys < buffering.settings.max_waiting_files.get()
        {
            queue.fullness = None;
        }
        self.has_room.notify_waiters();
    }

    /// Stores what is queued and seals the log, unless a flusher still wants it. It blocks.
    pub fn close_if_unused(&self) {
        if !self.flushers.borrow().is_empty() {
            return;
        }
        self.queue.lock().is_closed = true;
        self.has_work.notify_one();
        self.has_room.notify_waiters();
        let Some(thread) = self.thread.lock().take() else {
            return;
        };
        let _ = thread.join();
        let _lock = self.import_lock.lock();
        if let Err(error) = self.buffer.restore() {
            let events = self.buffer.usage().records;
            tracing::error!(events, %error, "the next start will not find the events that wait");
        }
        // The next process could not tell which of these frames had their acks read.
        let expired = self.queue.lock().resends.expire(self.clock.instant());
        self.buffer.forget_receipts(&expired);
        let forgotten = self.queue.lock().positions.take_forgotten();
        self.buffer.forget_positions(&forgotten);
        if let Err(error) = self.buffer.seal().and_then(|()| self.buffer.reclaim()) {
            tracing::debug!(buffer = self.buffer.disk().describe(), %error, "the log stays unsealed");
        }
        self.buffer.close();
    }
}

#[cfg(test)]
mod tests;
