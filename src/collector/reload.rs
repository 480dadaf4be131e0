//! Replaces the running conf, entirely or not at all.

use logchute_conf::Severity;
use logchute_core::api::StartError;
use sd_notify::NotifyState;

use super::{Collector, notify};
use crate::routing::EntryPoint;
use crate::{Blueprint, logging};

impl Collector {
    pub(super) async fn reload(&mut self) {
        let now = NotifyState::monotonic_usec_now();
        notify(&Vec::from_iter(
            [NotifyState::Reloading].into_iter().chain(now),
        ));
        let reloaded = self.load_again().await;
        let counters = self.process.pipeline().routing();
        let attempt = counters.reloads.get() + counters.failed_reloads.get() + 1;
        match reloaded {
            Ok(()) => {
                counters.last_failed_reload.clear();
                counters.last_unmatched.clear();
                counters.reloads.add(1);
                tracing::info!(attempt, "reloaded the conf");
            }
            Err(StartError(reason)) => {
                counters.last_failed_reload.note(&reason);
                counters.failed_reloads.add(1);
                tracing::error!(
                    attempt,
                    reason,
                    "cannot reload the conf; the old one keeps running"
                );
            }
        }
        notify(&[NotifyState::Ready]);
    }

    async fn load_again(&mut self) -> Result<(), StartError> {
        let (conf_source, process) = (self.conf_source.clone(), self.process.clone());
        let loaded =
            tokio::task::spawn_blocking(move || Blueprint::load(&conf_source, &process)).await;
        let blueprint = loaded.map_err(|panic| StartError(panic.to_string()))?;
        let blueprint = blueprint.map_err(|report| {
            logging::report(&report);
            let first = report
                .findings()
                .iter()
                .find(|it| it.severity == Severity::Error);
            StartError(first.map(|error| error.title().into()).unwrap_or_default())
        })?;
        logging::report(&blueprint.warnings);
        let log = blueprint.log.clone();
        self.switch_to(blueprint).await?;
        if let Err(error) = logging::configure(&log) {
            tracing::error!(%error, "the log stays as it was");
        }
        Ok(())
    }

    /// Starts `blueprint` beside the running plugins, and only then routes events to it.
    pub(super) async fn switch_to(&mut self, blueprint: Blueprint) -> Result<(), StartError> {
        let abandoned_sources = blueprint.abandoned_sources();
        let Blueprint {
            plugins,
            targets,
            routes,
            routes_in_use,
            holders,
            system,
            ..
        } = blueprint;
        // Events of the old conf may still be under way, so its masks count until the next reload.
        let (pipeline, mut masks) = (self.process.pipeline(), plugins.filters.clone());
        masks.extend(pipeline.filters());
        masks.retain(|filter| filter.plugin.mask().is_some());
        if !masks.is_empty() {
            pipeline.withhold_text();
            logging::mask_with(masks.into_iter().map(|filter| filter.plugin).collect());
        }
        let (next, mut started) = self
            .outputs
            .start_next(&plugins.outputs, holders, routes_in_use)
            .await;
        if started.is_ok() {
            started = self.inputs.replace(&plugins.inputs, targets).await;
        }
        if started.is_err() {
            self.outputs.abandon(next, self.shutdown_timeout).await;
            return started;
        }
        abandoned_sources
            .iter()
            .for_each(|it| tracing::warn!("{it}"));
        self.abandoned_sources = abandoned_sources;
        self.own_log.point_at(EntryPoint::for_log(&routes));
        self.process.pipeline().publish(plugins);
        self.shutdown_timeout = system.shutdown_timeout;
        self.outputs.adopt(next, self.shutdown_timeout);
        Ok(())
    }
}
