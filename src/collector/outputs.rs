//! The outputs of the running conf, and those of earlier ones that still drain.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use logchute_core::api::{Output, StartError};
use logchute_core::{Pipeline, Running};
use tokio::sync::{RwLock, SetOnce};
use tokio_util::task::TaskTracker;

use super::holders::Holders;
use crate::routing::HoldingFilter;

/// How long a flush waits for the events that are still in a filter's buffer.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);

/// The outputs that one reading of the conf has started.
#[derive(Default)]
pub(super) struct Generation {
    outputs: Vec<Running<dyn Output>>,
    holders: Holders,
    routes_in_use: TaskTracker,
}

#[derive(Default)]
pub(super) struct Outputs {
    current: Generation,
    pipeline: Pipeline,
    drains: TaskTracker,
    shutdown_deadline: Arc<SetOnce<Instant>>,
    /// Stopping a drained output takes this for reading, and starting new outputs for writing. So
    /// no output closes a buffer just as its successor opens it.
    start_lock: Arc<RwLock<()>>,
}

impl Outputs {
    pub(super) fn new(pipeline: Pipeline) -> Self {
        Self {
            pipeline,
            ..Self::default()
        }
    }

    /// Starts outputs beside the current ones. Whatever the result, the generation must go to
    /// [`Outputs::adopt`] or [`Outputs::abandon`].
    pub(super) async fn start_next(
        &self,
        outputs: &[Running<dyn Output>],
        holders: Vec<HoldingFilter>,
        routes_in_use: TaskTracker,
    ) -> (Generation, Result<(), StartError>) {
        let _guard = self.start_lock.write().await;
        let mut next = Generation {
            outputs: Vec::new(),
            holders: Holders::default(),
            routes_in_use,
        };
        for output in outputs {
            // It is listed first, because an output that fails may have started in part.
            next.outputs.push(output.clone());
            if let Err(error) = output.plugin.start().await {
                return (next, Err(super::failed_to_start(output, &error)));
            }
        }
        for filter in holders {
            next.holders.0.push(filter.clone());
            if let Err(error) = filter.holder.start().await {
                return (next, Err(super::failed_to_start(&filter.output, &error)));
            }
        }
        (next, Ok(()))
    }

    /// Makes everything that waits due, including what is still on its way through a filter.
    pub(super) fn flush(&self) {
        let (pipeline, holders) = (self.pipeline.clone(), self.current.holders.clone());
        let flush = move || pipeline.outputs().iter().for_each(|it| it.plugin.flush());
        if holders.0.is_empty() {
            return flush();
        }
        tokio::spawn(async move {
            holders.catch_up(FLUSH_PATIENCE).await;
            flush();
        });
    }

    /// Has the filters let go of all that they hold, and resolves once the outputs have it.
    pub(super) async fn release_held_events(&self) {
        self.current.holders.drained().await;
    }

    pub(super) fn adopt(&mut self, next: Generation, stop_timeout: Duration) {
        next.holders.0.iter().for_each(HoldingFilter::connect);
        let previous = std::mem::replace(&mut self.current, next);
        self.retire(previous, stop_timeout);
    }

    /// Gives the buffers back to the current outputs.
    pub(super) async fn abandon(&self, next: Generation, stop_timeout: Duration) {
        let holders = self.current.holders.0.iter().map(|filter| &filter.output);
        for output in self.current.outputs.iter().chain(holders) {
            if let Err(error) = output.plugin.start().await {
                tracing::error!(output = output.name, %error, "cannot resume an output");
            }
        }
        self.retire(next, stop_timeout);
    }

    pub(super) async fn stop(&self, deadline: Instant) {
        // A second call keeps the first deadline.
        let _ = self.shutdown_deadline.set(deadline);
        self.drains.close();
        self.current.holders.stop(deadline).await;
        join_all(
            self.current
                .outputs
                .iter()
                .map(|output| output.plugin.stop(deadline)),
        )
        .await;
        self.drains.wait().await;
    }

    /// Stops each output once no frame can reach it and its backlog is gone, or at shutdown.
    fn retire(&self, generation: Generation, stop_timeout: Duration) {
        let feeders = self.retire_holders(&generation, stop_timeout);
        for running in generation.outputs {
            let feeders = feeders.clone();
            let output = running.plugin.clone();
            let routes_in_use = generation.routes_in_use.clone();
            let start_lock = self.start_lock.clone();
            let shutdown_deadline = self.shutdown_deadline.clone();
            self.drains
                .spawn(self.pipeline.while_draining(running, async move {
                    let drained = async {
                        routes_in_use.wait().await;
                        feeders.wait().await;
                        output.drained().await;
                    };
                    let deadline = tokio::select! {
                        () = drained => Instant::now() + stop_timeout,
                        &deadline = shutdown_deadline.wait() => deadline,
                    };
                    feeders.wait().await;
                    let _guard = start_lock.read().await;
                    output.stop(deadline).await;
                }));
        }
    }

    /// Does the same for the filters that hold events. The result is empty once they have stopped.
    fn retire_holders(&self, generation: &Generation, stop_timeout: Duration) -> TaskTracker {
        let (stopping, holders) = (TaskTracker::new(), generation.holders.clone());
        stopping.close();
        if holders.0.is_empty() {
            return stopping;
        }
        let routes_in_use = generation.routes_in_use.clone();
        let start_lock = self.start_lock.clone();
        let shutdown_deadline = self.shutdown_deadline.clone();
        stopping.spawn(async move {
            let drained = async {
                routes_in_use.wait().await;
                holders.drained().await;
            };
            let deadline = tokio::select! {
                () = drained => Instant::now() + stop_timeout,
                &deadline = shutdown_deadline.wait() => deadline,
            };
            let _guard = start_lock.read().await;
            holders.stop(deadline).await;
        });
        for filter in &generation.holders.0 {
            let stopping = stopping.clone();
            let stopped = async move { stopping.wait().await };
            self.drains
                .spawn(self.pipeline.while_draining(filter.output.clone(), stopped));
        }
        stopping
    }
}
