//! A bounded queue before a stream that may block, such as a standard output that nobody reads.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

/// A stream that takes nothing for this long is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(2);

/// Long texts are written in pieces of about this size, so that a slow stream shows progress.
const PIECE_BYTES: usize = 16 << 10;

/// What an entry costs beside its text, roughly.
const ENTRY_BYTES: usize = 128;

/// Lines that a thread of their own writes in order. That thread lasts as long as the process.
///
/// [`push`](Self::push) never waits. Callers keep the bound by asking for room first, each in the
/// way that suits it.
pub struct LineQueue(Arc<Shared>);

struct Shared {
    limit_bytes: usize,
    state: Mutex<State>,
    has_lines: Condvar,
    /// Both are notified as lines are written, once the queue is half empty.
    drained: Condvar,
    drained_for_tasks: Notify,
}

struct State {
    entries: VecDeque<Entry>,
    /// Includes the entry that is being written.
    bytes: usize,
    last_progress: Instant,
}

struct Entry {
    lines: Vec<u8>,
    on_written: Box<dyn FnOnce(io::Result<()>) + Send>,
}

impl LineQueue {
    /// Starts the thread, which gives whole lines to `write`.
    pub fn start(
        limit_bytes: usize,
        write: impl FnMut(&[u8]) -> io::Result<()> + Send + 'static,
    ) -> Self {
        let shared = Arc::new(Shared {
            limit_bytes,
            state: Mutex::new(State {
                entries: VecDeque::new(),
                bytes: 0,
                last_progress: Instant::now(),
            }),
            has_lines: Condvar::new(),
            drained: Condvar::new(),
            drained_for_tasks: Notify::new(),
        });
        let for_thread = Arc::clone(&shared);
        std::thread::spawn(move || for_thread.write_for_ever(write));
        Self(shared)
    }

    /// Queues lines. The queue's thread calls `on_written` with the outcome.
    pub fn push(&self, lines: Vec<u8>, on_written: impl FnOnce(io::Result<()>) + Send + 'static) {
        let mut state = self.0.state.lock();
        if state.bytes == 0 {
            state.last_progress = Instant::now();
        }
        state.bytes += lines.len() + ENTRY_BYTES;
        let on_written = Box::new(on_written);
        state.entries.push_back(Entry { lines, on_written });
        self.0.has_lines.notify_one();
    }

    /// Whether the queue is below its limit.
    pub fn has_room(&self) -> bool {
        self.0.state.lock().bytes < self.0.limit_bytes
    }

    /// Resolves once the queue is below its limit.
    pub async fn room(&self) {
        loop {
            let drained = self.0.drained_for_tasks.notified();
            if self.has_room() {
                return;
            }
            drained.await;
        }
    }

    /// Whether lines wait and the stream has taken none for two seconds.
    pub fn is_stuck(&self) -> bool {
        let state = self.0.state.lock();
        state.bytes > 0 && state.last_progress.elapsed() >= STUCK_AFTER
    }

    /// Blocks until there is room, and gives false if the stream is stuck instead.
    pub fn block_for_room(&self) -> bool {
        self.block_until_below(self.0.limit_bytes, None)
    }

    /// Blocks until all is written, and gives false if the stream is stuck or `deadline` comes.
    pub fn flush(&self, deadline: Instant) -> bool {
        self.block_until_below(1, Some(deadline))
    }

    fn block_until_below(&self, bytes: usize, deadline: Option<Instant>) -> bool {
        let mut state = self.0.state.lock();
        while state.bytes >= bytes {
            let until_stuck = STUCK_AFTER.saturating_sub(state.last_progress.elapsed());
            let left = deadline.map_or(until_stuck, |at| until_stuck.min(at - Instant::now()));
            if left.is_zero() {
                return false;
            }
            self.0.drained.wait_for(&mut state, left);
        }
        true
    }
}

impl Shared {
    fn write_for_ever(&self, mut write: impl FnMut(&[u8]) -> io::Result<()>) {
        loop {
            let Entry { lines, on_written } = self.next_entry();
            on_written(pieces(&lines).try_for_each(|piece| {
                write(piece)?;
                self.state.lock().last_progress = Instant::now();
                Ok(())
            }));
            let mut state = self.state.lock();
            state.bytes -= lines.len() + ENTRY_BYTES;
            if state.bytes <= self.limit_bytes / 2 {
                self.drained.notify_all();
                self.drained_for_tasks.notify_waiters();
            }
        }
    }

    fn next_entry(&self) -> Entry {
        let mut state = self.state.lock();
        loop {
            match state.entries.pop_front() {
                Some(entry) => return entry,
                None => self.has_lines.wait(&mut state),
            }
        }
    }
}

/// Cuts after a newline, so that what others write to the stream falls between lines.
fn pieces(mut lines: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let mut ends = (PIECE_BYTES..lines.len()).filter(|&end| lines[end - 1] == b'\n');
        let len = ends.next().unwrap_or(lines.len());
        lines.split_off(..len).filter(|piece| !piece.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_stuck_stream_fills_the_queue_and_later_gets_every_line_whole_and_in_order() {
        let (stream, reader) = mpsc::sync_channel(0);
        let queue = LineQueue::start(100_000, move |piece| {
            stream.send(piece.to_vec()).map_err(io::Error::other)
        });
        let mut pushed = Vec::new();
        while queue.has_room() {
            let lines = format!("{}\n", pushed.len()).repeat(8000).into_bytes();
            pushed.extend_from_slice(&lines);
            queue.push(lines, Result::unwrap);
        }
        assert!(!queue.block_for_room() && queue.is_stuck());
        assert!(!queue.flush(Instant::now() + STUCK_AFTER * 1000));

        let mut read = Vec::new();
        while read.len() < pushed.len() {
            read.extend(reader.recv().unwrap());
            assert!(read.ends_with(b"\n"));
        }
        assert!(read == pushed);
    }
}
