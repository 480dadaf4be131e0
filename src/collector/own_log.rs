//! Routes the collector's log as `fluent.info`, `fluent.warn` and `fluent.error` events.

use std::time::Duration;

use logchute_core::api::{Refusal, Router};
use logchute_event::{Event, Record};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

use crate::logging::{self, LogEvent};
use crate::routing::EntryPoint;

/// While the outputs are full, further lines are logged but not routed as events.
const MAX_WAITING_LINES: usize = 1024;
/// A full output would never take the last lines. They are in the log, so a stop can skip them.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct OwnLog {
    target: watch::Sender<Option<EntryPoint>>,
    /// The logger gets this once there are routes, because Fluentd routes no line of its start-up.
    lines: Option<mpsc::Sender<LogEvent>>,
    task: JoinHandle<()>,
}

impl OwnLog {
    pub(super) fn start() -> Self {
        let (lines, waiting) = mpsc::channel(MAX_WAITING_LINES);
        let (target, current) = watch::channel(None);
        Self {
            target,
            lines: Some(lines),
            task: tokio::spawn(logging::without_events(route_all(waiting, current))),
        }
    }

    pub(super) fn point_at(&mut self, target: Option<EntryPoint>) {
        self.target.send_replace(target);
        if let Some(lines) = self.lines.take() {
            logging::send_events_to(Some(lines));
        }
    }

    pub(super) async fn stop(&mut self) {
        self.lines = None;
        logging::send_events_to(None);
        if !self.task.is_finished()
            && tokio::time::timeout(STOP_TIMEOUT, &mut self.task)
                .await
                .is_err()
        {
            self.task.abort();
        }
    }
}

async fn route_all(
    mut waiting: mpsc::Receiver<LogEvent>,
    current: watch::Receiver<Option<EntryPoint>>,
) {
    while let Some(line) = waiting.recv().await {
        let target = current.borrow().clone();
        if let Some(target) = target.filter(|target| target.takes(line.tag))
            && let Err(refusal) = route(target, &line).await
        {
            tracing::warn!(reason = %refusal, "cannot route a line of this log as an event");
        }
    }
}

async fn route(target: EntryPoint, line: &LogEvent) -> Result<(), Refusal> {
    let event = Event {
        time: line.time,
        record: Record::new(&line.record),
    };
    let mut frame = target.frame();
    frame.set_without_ack();
    frame.emit(line.tag, &[event])?;
    frame.submit(None).await?.await
}
