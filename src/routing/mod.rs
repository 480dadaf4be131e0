//! The way from the inputs through the filters to the outputs.
//!
//! - A frame keeps the routes it began with, so a reload never splits one between two confs.
//! - No output stores any of a frame until all of it has been routed, and every output has room.
//! - All that one output stores of a frame is one transaction, however often routing passes it.
//! - A frame is durable once every output that took some of it has stored its share.
//! - An event that leaves its route ahead of a mask is masked all the same, or withheld.
//! - A filter that holds events ends a route as an output does, and begins new frames.

mod checks;
mod deferred;
mod frame;
mod label;
mod masks;
mod onward;
mod reach;
mod submit;
mod trial;

use std::sync::Arc;

use logchute_core::api::{Frame, Output, Position, Router, StreamId};
use logchute_core::{Pipeline, Warning};
use parking_lot::RwLock;
use tokio_util::task::task_tracker::TaskTrackerToken;

use checks::Checks;
use frame::RoutedFrame;
pub use label::{Action, Label, Rule};
pub use onward::HoldingFilter;
pub(crate) use trial::Step;

/// The name of the top level.
pub const ROOT_LABEL: &str = "@ROOT";
const ERROR_LABEL: &str = "@ERROR";
/// The label that takes the collector's own log.
pub const LOG_LABEL: &str = "@FLUENT_LOG";

/// The labels of one conf.
pub struct Routes {
    labels: Vec<Label>,
    checks: Checks,
    has_masks: bool,
    withheld_event: Warning,
    pipeline: Pipeline,
    /// Each frame holds the routes, so their outputs are not stopped under it.
    _in_use: TaskTrackerToken,
}

impl Routes {
    /// Routes through `labels`, of which one is the top level, and counts in `pipeline`.
    pub fn new(labels: Vec<Label>, pipeline: Pipeline, in_use: TaskTrackerToken) -> Self {
        Self {
            has_masks: labels.iter().any(Label::has_masks),
            withheld_event: (pipeline.warning("router", "withheld_event")).quoting_no_event(),
            labels,
            checks: Checks::new(&pipeline),
            pipeline,
            _in_use: in_use,
        }
    }

    fn outputs(&self) -> impl Iterator<Item = &Arc<dyn Output>> {
        self.labels.iter().flat_map(Label::outputs)
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.labels.iter().position(|label| label.name() == name)
    }
}

/// The label where an input's events begin.
#[derive(Clone)]
pub struct EntryPoint {
    routes: Arc<Routes>,
    label: usize,
}

impl EntryPoint {
    /// The label of this name, or the top level.
    pub fn new(routes: &Arc<Routes>, label: Option<&str>) -> Option<Self> {
        Some(Self {
            label: routes.find(label.unwrap_or(ROOT_LABEL))?,
            routes: routes.clone(),
        })
    }

    /// Where the collector's own log goes: `@FLUENT_LOG`, or else the top level.
    pub fn for_log(routes: &Arc<Routes>) -> Option<Self> {
        Self::new(routes, Some(LOG_LABEL)).or_else(|| Self::new(routes, None))
    }

    /// Whether a `<match>` here takes `tag`.
    pub fn takes(&self, tag: &str) -> bool {
        self.routes.labels[self.label].route(tag).output.is_some()
    }
}

impl Router for EntryPoint {
    fn frame(&self) -> Box<dyn Frame> {
        Box::new(RoutedFrame::new(self.routes.clone(), self.label))
    }

    fn output_name(&self, tag: &str) -> Option<String> {
        let route = self.routes.labels[self.label].route(tag);
        route.storing_output.clone()
    }

    fn last_position(&self, stream: StreamId) -> Option<Position> {
        let outputs = self.routes.outputs();
        let positions = outputs.filter_map(|output| output.last_position(stream));
        positions.max_by_key(|position| position.end)
    }

    fn forget_positions(&self, streams: &[StreamId]) {
        for output in self.routes.outputs() {
            output.forget_positions(streams);
        }
    }
}

/// An input's router, which a reload points at the new routes between two frames.
pub struct Switch(RwLock<EntryPoint>);

impl Switch {
    /// A router that leads to `entry_point`.
    pub fn new(entry_point: EntryPoint) -> Arc<Self> {
        Arc::new(Self(RwLock::new(entry_point)))
    }

    /// Leads every later frame to `entry_point`.
    pub fn point_at(&self, entry_point: EntryPoint) {
        *self.0.write() = entry_point;
    }
}

impl Router for Switch {
    fn frame(&self) -> Box<dyn Frame> {
        self.0.read().frame()
    }

    fn output_name(&self, tag: &str) -> Option<String> {
        self.0.read().output_name(tag)
    }

    fn last_position(&self, stream: StreamId) -> Option<Position> {
        self.0.read().last_position(stream)
    }

    fn forget_positions(&self, streams: &[StreamId]) {
        self.0.read().forget_positions(streams);
    }
}
