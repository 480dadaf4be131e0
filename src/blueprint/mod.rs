//! Turns a conf into plugins and routes that are ready to start.
//!
//! Loading opens no port and no buffer, so it is safe beside a collector that runs. It goes on
//! after a fault, so that one report names every fault.

mod scope;

use std::path::PathBuf;
use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Report, Section};
use logchute_core::api::{Input, Output};
use logchute_core::{Context, Plugins, Process, Running, System};
use logchute_delivery::Owner;
use logchute_plugins::input::kafka_folders;
use logchute_plugins::output::missing;
use tokio_util::task::TaskTracker;

use crate::routing::{EntryPoint, HoldingFilter, Routes};
use crate::{ConfSource, logging};
use scope::Scope;

/// A conf with every plugin configured and none started.
pub struct Blueprint {
    /// Its plugins.
    pub plugins: Plugins,
    /// The findings that do not prevent a start.
    pub warnings: Report,
    /// Its `<system>` section.
    pub system: System,
    /// Its settings for the log.
    pub log: logging::Settings,
    /// Where it came from.
    pub conf_source: ConfSource,
    /// The process it was configured for.
    pub process: Process,
    /// Where each input's events go, in the order of the inputs.
    pub targets: Vec<EntryPoint>,
    /// The top level of its routing.
    pub routes: Arc<Routes>,
    /// Becomes empty once nothing can send a frame along its routes any more.
    pub routes_in_use: TaskTracker,
    /// Its filters that hold events. They do not count in `routes_in_use`.
    pub holders: Vec<HoldingFilter>,
    context: Context,
}

impl Blueprint {
    /// Reads and configures a conf. The error holds every finding, not only the first.
    pub fn load(conf_source: &ConfSource, process: &Process) -> Result<Self, Report> {
        let conf = conf_source.read()?;
        let assembled = Self::assemble(conf.root(), conf_source, process);
        let report = conf.report();
        match assembled {
            Ok(blueprint) if !report.has_errors() => Ok(Self {
                warnings: report,
                ..blueprint
            }),
            _ => Err(report),
        }
    }

    /// The `<match>` at the top level that takes `tag`.
    pub fn output_for(&self, tag: &str) -> Option<&Running<dyn Output>> {
        self.plugins.output_for(tag)
    }

    /// The folder for all that the collector keeps, where the conf names no other.
    pub fn state_folder(&self) -> Option<PathBuf> {
        logchute_delivery::state_folder(&self.context)
    }

    /// Each buffer on disk that it would open, with its folder.
    pub fn buffers(&self) -> Vec<(Owner, PathBuf)> {
        logchute_delivery::claimed_buffers(&self.context)
    }

    /// The Kafka sources that it no longer has, and that may have left a batch unstored, in words.
    pub fn abandoned_sources(&self) -> Vec<String> {
        kafka_folders::abandoned(&self.context)
    }

    fn assemble(
        root: &Section,
        conf_source: &ConfSource,
        process: &Process,
    ) -> Result<Self, Invalid> {
        let section = root.section_or_empty("system");
        // With the defaults in place of a faulty <system>, the rest can still be checked.
        let mut system = System::read(&section).or_else(|_| System::read_flat(&section))?;
        system.workers = conf_source.workers.unwrap_or(system.workers);
        system.without_source |= conf_source.without_source;
        let labels = scope::label_names(root);
        let context = Context::new(
            process.clone(),
            system.clone(),
            conf_source.path.clone(),
            labels,
        );
        if conf_source.allows_missing_outputs {
            missing::allow(&context);
        }

        let scopes = Scope::configure_all(root, &context);
        let routes_in_use = TaskTracker::new();
        routes_in_use.close();
        let tracked_routes_of = |worker, in_use: &TaskTracker| {
            let labels = scope::labels_of(&scopes, worker);
            Arc::new(Routes::new(
                labels,
                process.pipeline().clone(),
                in_use.token(),
            ))
        };
        let routes_of = |worker| tracked_routes_of(worker, &routes_in_use);
        let mut plugins = Plugins::default();
        let (mut targets, mut holders) = (Vec::new(), Vec::new());
        for scope in &scopes {
            scope.add_plugins(&mut plugins);
            let routes = routes_of(scope.first_worker());
            routes.warn_of_unmasked_text();
            for input in &scope.inputs {
                routes.warn_of_tags_from_fields(&input.section, input.target_label.as_deref());
            }
            targets.extend(scope.inputs.iter().map(|input| target(input, &routes)));
            for filter in scope.holding_filters() {
                let worker = scope.worker_after(filter, &scopes);
                let routes = tracked_routes_of(worker, &TaskTracker::new());
                holders.extend(HoldingFilter::new(filter, routes));
            }
        }
        let routes = routes_of(0);
        check_not_empty(root, &plugins);
        if let Some(warning) = logchute_event::Zone::local_warning() {
            root.warn("", warning);
        }
        Ok(Self {
            log: logging::Settings::read(&section, &system, context.log_levels())?,
            targets: targets.into_iter().collect::<Result<_, _>>()?,
            warnings: Report::default(),
            conf_source: conf_source.clone(),
            process: process.clone(),
            plugins,
            system,
            routes,
            routes_in_use,
            holders,
            context,
        })
    }
}

/// A file that an editor or a deployment has emptied must not replace a conf that works.
fn check_not_empty(root: &Section, plugins: &Plugins) {
    if root
        .sections_among(&["source", "match", "label", "worker"])
        .is_empty()
    {
        root.error("", "the conf has no <source> and no <match>");
    } else if let (Some(input), []) = (plugins.inputs.first(), &plugins.outputs[..])
        && !root.has_errors()
    {
        input
            .section
            .warn("", "the conf has no <match>, so every event is discarded");
    }
}

fn target(input: &Running<dyn Input>, routes: &Arc<Routes>) -> Result<EntryPoint, Invalid> {
    let label = input.target_label.as_deref();
    let target = EntryPoint::new(routes, label).ok_or_else(|| {
        let message = format!(
            "there is no <label {}> for this worker",
            label.unwrap_or_default()
        );
        input.section.error("@label", message)
    })?;
    if let Some(watermark) = input.plugin.watermark() {
        watermark.exempt(target.unreached_outputs(watermark.tags()));
    }
    Ok(target)
}

#[cfg(test)]
mod tests;
