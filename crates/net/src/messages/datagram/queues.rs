//! Where the events of datagrams wait, in a queue for each output.
//!
//! One socket brings the events of all outputs. If reading waited for a full one, the kernel would
//! drop the datagrams for the others too.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use logchute_core::api::Router;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::messages::{Batch, Changes, Submitter};

/// How long the output of a tag is remembered. Asking is costly, and a reload may change it.
const ROUTE_LIFETIME: Duration = Duration::from_secs(1);
const MAX_ROUTES: usize = 4096;

#[derive(Default)]
struct Waiting {
    batches: VecDeque<Batch>,
    bytes: usize,
    /// Whether a task is submitting them.
    is_served: bool,
}

struct Queue {
    waiting: Mutex<Waiting>,
    submitter: Submitter,
}

impl Drop for Queue {
    fn drop(&mut self) {
        let batches = self.waiting.get_mut().batches.iter();
        self.submitter.abandon(batches.map(Batch::len).sum());
    }
}

impl Queue {
    fn pop(&self) -> Option<Batch> {
        let mut waiting = self.waiting.lock();
        let batch = waiting.batches.pop_front();
        waiting.bytes -= batch.as_ref().map_or(0, Batch::memory_bytes);
        waiting.is_served = batch.is_some();
        batch
    }

    async fn serve(self: Arc<Self>, router: Arc<dyn Router>) {
        while let Some(batch) = self.pop() {
            self.submitter.submit(batch, &*router).await;
        }
    }
}

/// The queues of one port.
#[derive(Default)]
pub struct Queues {
    /// By the name of the output. Events whose tag does not tell that share one.
    by_output: HashMap<Option<String>, Arc<Queue>>,
    by_tag: HashMap<String, Arc<Queue>>,
    by_tag_since: Option<Instant>,
    tasks: JoinSet<()>,
}

impl Queues {
    /// Queues the events, and returns how many found `limit_bytes` in their queue and are dropped.
    pub fn push(
        &mut self,
        batch: &Batch,
        router: &Arc<dyn Router>,
        limit_bytes: usize,
        new_submitter: impl Fn() -> Submitter,
    ) -> u64 {
        while self.tasks.try_join_next().is_some() {}
        let new_queue = || {
            Arc::new(Queue {
                waiting: Mutex::default(),
                submitter: new_submitter(),
            })
        };
        let is_old = |since: Instant| since.elapsed() > ROUTE_LIFETIME;
        if self.by_tag_since.is_none_or(is_old) || self.by_tag.len() > MAX_ROUTES {
            (self.by_tag, self.by_tag_since) = (HashMap::new(), Some(Instant::now()));
        }
        let mut dropped = 0;
        for (tag, event) in batch.events() {
            let queue = match self.by_tag.get(tag) {
                Some(queue) => queue,
                None => {
                    let queue = self.by_output.entry(router.output_name(tag));
                    let queue = Arc::clone(queue.or_insert_with(new_queue));
                    &*self.by_tag.entry(tag.into()).or_insert(queue)
                }
            };
            let mut waiting = queue.waiting.lock();
            if waiting.bytes > limit_bytes {
                dropped += 1;
                continue;
            }
            let last = waiting.batches.pop_back_if(|last| !last.is_full());
            let mut last = last.unwrap_or_default();
            waiting.bytes -= last.memory_bytes();
            last.push(tag, event, Changes::default());
            waiting.bytes += last.memory_bytes();
            waiting.batches.push_back(last);
        }
        for queue in self.by_output.values() {
            let mut waiting = queue.waiting.lock();
            if !waiting.is_served && !waiting.batches.is_empty() {
                waiting.is_served = true;
                (self.tasks).spawn(Arc::clone(queue).serve(Arc::clone(router)));
            }
        }
        dropped
    }

    /// Resolves once every event is on disk, or has failed.
    pub async fn settle(&mut self) {
        while self.tasks.join_next().await.is_some() {}
        for queue in self.by_output.values() {
            queue.submitter.settle().await;
        }
    }

    /// Gives up the events that still wait, which are counted as lost.
    pub async fn abandon(mut self) {
        self.tasks.shutdown().await;
    }
}
