//! `@type concat`: joins the events that are pieces of one message, such as a stack trace.
//!
//! ```text
//! frame -> buffer (sync) -> ack
//!             '-> join -> commit -> route on, with a position -> outputs (sync) -> commit
//! ```
//!
//! - Events are stored as in an output, so a re-send or a replay is recognised before it is joined.
//! - One commit releases events from the queue, and stores the pieces that are still held and the
//!   batch that goes on. A crash repeats that batch as it is, whatever the conf has become.
//! - The outputs recognise a repeated batch by its position.
//!
//! `join` has the modes, `store` the commits, `sink` the jobs, and `stored` the bytes.

mod held;
mod inspect;
mod join;
mod messages;
mod settings;
mod sink;
mod staging;
mod store;
mod stored;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use logchute_conf::{Invalid, Parameters, Section};
use logchute_core::api::{
    BoxFuture, Filter, Filtered, Holder, Onward, Output, OutputStatus, Position, Staging,
    StartError, StreamId,
};
use logchute_core::{Context, Plugin};
use logchute_delivery::{Buffered, Plan, now_millis};
use logchute_event::Event;

pub use inspect::{held_events, tag_in_key};
use join::Warnings;
use settings::{BufferSettings, Rule, Settings};
use sink::{NextRule, Shared};
use staging::CountingStaging;

pub(crate) const PLUGIN: Plugin<dyn Filter> = Plugin {
    name: "concat",
    summary: "Joins events into one: the lines of a stack trace, or a line that Docker or a CRI \
              runtime has split. The pieces that it holds are on disk.",
    parameters: &[Settings::DECLARATION, BufferSettings::DECLARATION],
    configure,
};

/// Short, since a stop or a flush waits meanwhile.
const CATCH_UP_POLL: Duration = Duration::from_millis(10);

#[derive(Clone)]
struct Concat {
    name: Arc<str>,
    output: Arc<dyn Output>,
    shared: Arc<Shared>,
    total_bytes: u64,
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Filter>, Invalid> {
    let (rule, buffering) = (
        Rule::read(section, context),
        settings::buffering(section, context),
    );
    let (rule, buffering) = (rule?, buffering?);
    let shared = Arc::new(Shared {
        rule,
        warnings: Warnings::new(context),
        label: context.label().unwrap_or("@ROOT").to_owned(),
        all_stores: context.shared(),
        stores: Default::default(),
        onward: Default::default(),
        jobs: Default::default(),
        is_stopping: Default::default(),
    });
    let total_bytes = buffering.total_bytes;
    let plan = Plan {
        name: context.name().to_owned(),
        format: Arc::new(stored::Entry),
        destination: Arc::new(NextRule(shared.clone())),
        buffering,
    };
    Ok(Arc::new(ConcatFilter(Arc::new(Concat {
        name: context.name().into(),
        output: Buffered::output(PLUGIN.name, section, context, plan)?,
        shared,
        total_bytes,
    }))))
}

impl Concat {
    fn buffered(&self) -> &Buffered {
        let buffered = self.output.as_any().downcast_ref();
        buffered.expect("`Buffered::output` has made it")
    }

    fn interrupt_waits(&self) {
        for store in self.shared.stores.lock().iter() {
            store.interruption.send_replace(());
        }
    }
}

/// Routing knows an output by its address, so the filter always gives the same one.
struct ConcatFilter(Arc<Concat>);

impl Filter for ConcatFilter {
    fn apply(&self, _: &str, _: Event<'_>, _: &mut Vec<u8>) -> Filtered {
        Filtered::Keep
    }

    fn holder(&self) -> Option<Arc<dyn Holder>> {
        Some(self.0.clone())
    }
}

impl Holder for Concat {
    /// As in Fluentd, the collector's own log is not joined.
    fn takes(&self, tag: &str) -> bool {
        let level = tag.strip_prefix("fluent.");
        !matches!(
            level,
            Some("trace" | "debug" | "info" | "warn" | "error" | "fatal")
        )
    }

    fn connect(&self, onward: Arc<dyn Onward>) {
        *self.shared.onward.write() = Some(onward);
        self.interrupt_waits();
        self.output.flush();
    }

    fn caught_up(&self) -> BoxFuture<'_, ()> {
        let (now, stores) = (now_millis(), self.shared.stores.lock().clone());
        Box::pin(async move {
            let is_connected = || self.shared.onward.read().is_some();
            while is_connected() && !stores.iter().all(|store| store.has_caught_up(now)) {
                tokio::time::sleep(CATCH_UP_POLL).await;
            }
        })
    }
}

impl Output for Concat {
    fn start(&self) -> BoxFuture<'_, Result<(), StartError>> {
        self.output.start()
    }

    fn stage(&self) -> Box<dyn Staging> {
        Box::new(CountingStaging::new(self.clone()))
    }

    fn flush(&self) {
        self.output.flush();
    }

    fn drained(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            // A filter of a conf that failed to start has nowhere to pass events to.
            if self.shared.onward.read().is_some() {
                self.output.drained().await;
                // A job may outlast the moment at which a successor takes the buffer.
                drop(self.shared.jobs.write().await);
            }
        })
    }

    fn stop(&self, deadline: Instant) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.shared.is_stopping.store(true, Ordering::Release);
            self.interrupt_waits();
            self.output.stop(deadline).await;
            // The routes hold this filter, so neither would ever be freed.
            *self.shared.onward.write() = None;
        })
    }

    fn status(&self) -> OutputStatus {
        self.output.status()
    }

    fn last_position(&self, stream: StreamId) -> Option<Position> {
        self.output.last_position(stream)
    }

    fn forget_positions(&self, streams: &[StreamId]) {
        self.output.forget_positions(streams);
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}
