//! The frames of a source that are on their way into the outputs.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use logchute_core::Warning;
use logchute_core::api::{BoxFuture, Frame, InputCounters, Position, Refusal, Router};
use logchute_tail::{Chunk, Tailer};
use tokio::task::JoinHandle;

use super::events::{Events, Tally};

/// So many frames may wait for their sync.
const MAX_QUEUED: usize = 32;
/// So many may wait for room in one output. Its other files then stay unread, and hold no memory.
const MAX_BLOCKED: usize = 4;
/// A chunk of this size is parsed by a worker of the runtime, so that busy files use every core.
const WORKER_CHUNK_BYTES: u64 = 32 << 10;
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);
/// The list of refused files is emptied at this size, since those that have gone stay on it.
const MAX_REFUSED_FILES: usize = 100_000;

/// The output that a frame waits for, unless its tag alone does not tell that.
type Awaited = Option<String>;

/// What has become of a frame.
pub enum Update {
    Filled(Filled),
    Ended(Ended),
}

/// A frame that has been given the events of its chunk.
pub struct Filled {
    path: Arc<str>,
    tag: String,
    position: Position,
    frame: Box<dyn Frame>,
    emitted: Result<Tally, Refusal>,
}

/// A frame that is over, or the pause after a refused one.
pub struct Ended {
    path: Arc<str>,
    tag: String,
    awaited: Option<Awaited>,
    /// `None` after a pause.
    outcome: Option<Result<(Position, Tally), Refusal>>,
}

pub struct Frames {
    router: Arc<dyn Router>,
    counters: Arc<InputCounters>,
    refused: Warning,
    /// Those that a worker is filling. A file has one frame at a time, so its lines keep their order.
    filling: FuturesUnordered<JoinHandle<Filled>>,
    cores: usize,
    under_way: FuturesUnordered<BoxFuture<'static, Ended>>,
    /// One entry for each of those that waits for room.
    blocked: Vec<Awaited>,
    /// One entry for each pause.
    paused: Vec<Awaited>,
    /// The files whose last frame was refused. Pauses hold back only these, since a refusal may
    /// last for ever and concern a single tag.
    refused_files: HashSet<Arc<str>>,
}

impl Frames {
    pub fn new(router: Arc<dyn Router>, counters: Arc<InputCounters>, refused: Warning) -> Self {
        Self {
            router,
            counters,
            refused,
            filling: FuturesUnordered::new(),
            cores: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            under_way: FuturesUnordered::new(),
            blocked: Vec::new(),
            paused: Vec::new(),
            refused_files: HashSet::new(),
        }
    }

    /// How many wait only for a worker or for their sync.
    pub fn queued(&self) -> usize {
        self.filling.len() + self.under_way.len() - self.blocked.len() - self.paused.len()
    }

    pub fn has_room(&self) -> bool {
        self.queued() < MAX_QUEUED && self.filling.len() <= self.cores
    }

    /// Whether a further frame from `path` would wait behind enough others.
    pub fn is_blocked(&self, events: &Events, path: &str) -> bool {
        let paused = match self.refused_files.contains(path) {
            true => &self.paused[..],
            false => &[],
        };
        self.blocked.len() + paused.len() >= MAX_BLOCKED && {
            let output = self.router.output_name(&events.tag(path));
            let ahead = self.blocked.iter().chain(paused);
            ahead.filter(|&it| *it == output).count() >= MAX_BLOCKED
        }
    }

    pub fn submit(&mut self, events: &Arc<Events>, chunk: Chunk) {
        let (events, position, mut frame) = (events.clone(), chunk.position, self.router.frame());
        frame.set_position(position);
        let fill = move || Filled {
            emitted: events.emit(&chunk, &mut *frame),
            tag: events.tag(&chunk.path),
            path: chunk.path,
            position,
            frame,
        };
        match position.end - position.start {
            ..WORKER_CHUNK_BYTES => self.admit(fill()),
            _ => self.filling.push(tokio::spawn(async move { fill() })),
        }
    }

    fn admit(&mut self, filled: Filled) {
        let Filled {
            path,
            tag,
            position,
            frame,
            emitted,
        } = filled;
        let mut admission = Box::pin(async move {
            let tally = emitted?;
            Ok((tally, frame.submit(None).await?))
        });
        let admitted = admission.as_mut().now_or_never();
        let awaited = admitted.is_none().then(|| self.block(&tag));
        let stored = async move {
            let (tally, durable) = match admitted {
                Some(admitted) => admitted?,
                None => admission.await?,
            };
            durable.await.map(|()| (position, tally))
        };
        self.under_way.push(Box::pin(stored.map(|outcome| Ended {
            path,
            tag,
            awaited,
            outcome: Some(outcome),
        })));
    }

    /// Waits for a frame to be filled or to end, and for ever if there is none.
    pub async fn next(&mut self) -> Update {
        tokio::select! {
            biased;
            Some(ended) = self.under_way.next() => Update::Ended(ended),
            Some(filled) = self.filling.next() => match filled.map_err(|it| it.try_into_panic()) {
                Ok(filled) => Update::Filled(filled),
                Err(Ok(panic)) => std::panic::resume_unwind(panic),
                // The runtime is shutting down. The chunk is read again after the next start.
                Err(Err(_)) => std::future::pending().await,
            },
            else => std::future::pending().await,
        }
    }

    /// Submits a frame that is filled, or gives the outcome of one to `tailer`.
    pub fn take(&mut self, update: Update, tailer: &mut Tailer) {
        match update {
            Update::Filled(filled) => self.admit(filled),
            Update::Ended(ended) => self.end(ended, tailer),
        }
    }

    fn end(&mut self, ended: Ended, tailer: &mut Tailer) {
        let Ended {
            path,
            tag,
            awaited,
            outcome,
        } = ended;
        let waiting = match outcome {
            Some(_) => &mut self.blocked,
            None => &mut self.paused,
        };
        if let Some(index) = waiting.iter().position(|it| Some(it) == awaited.as_ref()) {
            waiting.swap_remove(index);
            tailer.unblock();
        }
        match outcome {
            None => tailer.failed(&path),
            Some(Ok((position, tally))) => {
                self.counters.events.add(tally.events);
                self.counters.invalid_entries.add(tally.invalid);
                self.counters.bytes.add(position.end - position.start);
                self.refused_files.remove(&path);
                tailer.stored(&path, position);
            }
            Some(Err(refusal)) => {
                self.counters.refused_frames.add(1);
                let message = format_args!("lines of {path:?} will be read again, as {refusal}");
                self.refused.raise(1, message);
                let awaited = Some(self.pause(&path, &tag));
                let ended = Ended {
                    path,
                    tag,
                    awaited,
                    outcome: None,
                };
                self.under_way
                    .push(Box::pin(tokio::time::sleep(REFUSAL_PAUSE).map(|()| ended)));
            }
        }
    }

    fn pause(&mut self, path: &Arc<str>, tag: &str) -> Awaited {
        if self.refused_files.len() >= MAX_REFUSED_FILES {
            self.refused_files.clear();
        }
        self.refused_files.insert(path.clone());
        let output = self.router.output_name(tag);
        self.paused.push(output.clone());
        output
    }

    fn block(&mut self, tag: &str) -> Awaited {
        let output = self.router.output_name(tag);
        self.blocked.push(output.clone());
        output
    }
}
