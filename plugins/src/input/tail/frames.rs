//! The frames of a source that are on their way into the outputs.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use logchute_core::Warning;
use logchute_core::api::{BoxFuture, InputCounters, Position, Refusal, Router};
use logchute_tail::{Chunk, Tailer};

use super::events::{Events, Tally};

/// So many frames may wait for their sync.
const MAX_QUEUED: usize = 32;
/// So many may wait for room in one output. Its other files then stay unread, and hold no memory.
const MAX_BLOCKED: usize = 4;
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);
/// The list of refused files is emptied at this size, since those that have gone stay on it.
const MAX_REFUSED_FILES: usize = 100_000;

/// The output that a frame waits for, unless its tag alone does not tell that.
type Awaited = Option<String>;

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
            under_way: FuturesUnordered::new(),
            blocked: Vec::new(),
            paused: Vec::new(),
            refused_files: HashSet::new(),
        }
    }

    /// How many wait only for their sync.
    pub fn queued(&self) -> usize {
        self.under_way.len() - self.blocked.len() - self.paused.len()
    }

    pub fn has_room(&self) -> bool {
        self.queued() < MAX_QUEUED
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

    pub fn submit(&mut self, events: &Events, chunk: &Chunk) {
        let (path, position, tag) = (chunk.path.clone(), chunk.position, events.tag(&chunk.path));
        let mut frame = self.router.frame();
        frame.set_position(position);
        let emitted = events.emit(chunk, &mut *frame);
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

    /// Waits for a frame to end, and for ever if there is none.
    pub async fn next(&mut self) -> Ended {
        match self.under_way.next().await {
            Some(ended) => ended,
            None => std::future::pending().await,
        }
    }

    /// Gives the outcome of a frame to `tailer`.
    pub fn end(&mut self, ended: Ended, tailer: &mut Tailer) {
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
