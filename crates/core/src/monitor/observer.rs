//! The answers that every monitoring port gives.

use std::sync::Arc;

use super::exposition::Exposition;
use super::history::History;
use super::report::Report;
use super::{Snapshot, fluentd, metrics, process};
use crate::{Context, Pipeline};

/// Reports on whichever conf runs.
#[derive(Clone)]
pub struct Observer {
    pipeline: Pipeline,
    history: Arc<History>,
    host: String,
}

impl Observer {
    /// An observer of the process that `context` belongs to.
    pub fn new(context: &Context) -> Self {
        let (pipeline, history) = (context.pipeline(), context.shared::<History>());
        history.begin(&pipeline);
        Self {
            pipeline,
            history,
            host: context.hostname().into(),
        }
    }

    /// The pipeline at this moment.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::take(&self.pipeline)
    }

    /// What `/status.json` holds.
    pub fn report(&self) -> Report {
        Report::new(&self.snapshot(), &self.history, &self.host)
    }

    /// Every metric, in Prometheus's text format.
    pub fn metrics(&self) -> String {
        let (snapshot, mut out) = (self.snapshot(), Exposition::default());
        metrics::add(&mut out, &snapshot);
        process::add(&mut out, self.history.started);
        fluentd::add_metrics(&mut out, &snapshot);
        out.finish()
    }

    /// Samples the pipeline for the report's history. It never returns.
    pub async fn record_history(&self) {
        self.history.record(&self.pipeline).await;
    }
}
