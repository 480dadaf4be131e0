//! Retires a collector: it takes no more events, empties its buffers, and stops.

use std::time::{Duration, Instant};

use logchute_core::api::{FileStatus, StartError};
use logchute_core::plural::counted;
use logchute_delivery::{BufferAccount, Drain};
use serde::{Deserialize, Serialize};

use super::Collector;
use super::control::Caller;
use crate::Blueprint;
use crate::printable::printable_lines;

/// Keeps a deadline within what an `Instant` holds.
pub const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);
/// The stop after a drain has nothing to flush that the drain has not tried.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
/// `logchute buffer list` shows all of them.
const LISTED_FILES: usize = 20;

/// How a drain has ended.
#[derive(Serialize, Deserialize)]
pub struct Account {
    /// Nothing is left in any buffer.
    pub is_drained: bool,
    /// A few lines for each buffer.
    pub text: String,
}

impl Collector {
    /// Drains the buffers of a conf that no collector runs. Its own log is not routed into them.
    pub async fn drain_stopped(
        blueprint: Blueprint,
        timeout: Duration,
    ) -> Result<Account, StartError> {
        let (deadline, mut collector) = (Instant::now() + timeout, Self::new(&blueprint)?);
        collector.own_log.stop().await;
        collector.shutdown_timeout = STOP_TIMEOUT;
        if let Err(error) = collector.switch_to(blueprint).await {
            collector.stop().await;
            return Err(error);
        }
        Ok(collector.drain(deadline).await)
    }

    pub(super) async fn drain_for(mut self, caller: Caller) {
        let control = self.control.take();
        let account = self.drain(Instant::now() + caller.timeout).await;
        if let Some(control) = control {
            control.answer(caller, &account).await;
        }
    }

    /// Gives up at `deadline`, or at a TERM or INT. What is left then stays in the buffers.
    async fn drain(mut self, deadline: Instant) -> Account {
        self.process.pipeline().set_ready(false);
        let drain = Drain::of(&self.process);
        let mut unstored = self.abandoned_sources.clone();
        let share = |parts| deadline.saturating_duration_since(Instant::now()) / parts;
        let in_order = async {
            self.own_log.stop().await;
            tracing::info!("logchute is draining");
            unstored.extend(self.inputs.drain(Instant::now() + share(2)).await);
            // Filters come first, so that what they hold goes into the files that are still open.
            let _ = tokio::time::timeout(share(4), self.outputs.release_held_events()).await;
            drain.run(deadline, unstored.is_empty()).await;
            true
        };
        let has_ended = tokio::select! {
            has_ended = in_order => has_ended,
            () = self.signals.stop() => false,
        };
        let buffers = drain.accounts();
        let mut account = Account {
            is_drained: has_ended
                && unstored.is_empty()
                && buffers.iter().all(BufferAccount::is_drained),
            text: buffers.iter().map(describe).collect(),
        };
        account.text += &printable_lines(&unstored);
        if !has_ended {
            account.text += "A signal has ended the drain early.\n";
        }
        tracing::info!(is_drained = account.is_drained, "the drain has ended");
        self.shutdown_timeout = STOP_TIMEOUT;
        self.stop().await;
        account
    }
}

fn describe(buffer: &BufferAccount) -> String {
    let state = match (buffer.is_drained(), buffer.waiting_events) {
        (true, _) => "drained".to_owned(),
        (false, 0) => "not drained".to_owned(),
        (false, events) => format!("not drained, with {} waiting", counted(events, "event")),
    };
    let mut lines = vec![format!("{} in {}: {state}", buffer.output, buffer.folder)];
    let mut last_reason = "";
    for FileStatus {
        path,
        events,
        retry,
        ..
    } in buffer.unfinished.iter().take(LISTED_FILES)
    {
        lines.push(match events {
            0 => format!("  unfinished: {path}"),
            _ => format!("  {} for {path}", counted(*events, "event")),
        });
        let reason = retry.as_ref().map_or("time ran out", |it| &it.reason);
        if std::mem::replace(&mut last_reason, reason) != reason {
            lines.push(format!("    {reason}"));
        }
    }
    if buffer.unfinished.len() > LISTED_FILES {
        lines.push("  and more files, which `logchute buffer list` shows".to_owned());
    }
    lines.extend(buffer.left.iter().map(|it| format!("  {it}")));
    lines.extend(buffer.remarks.iter().map(|it| format!("  note: {it}")));
    printable_lines(&lines)
}
