//! Starts the plugins of a conf, answers signals, and stops them in bounded time.
//!
//! - Outputs start before the inputs that feed them, and stop after them. Filters that hold events
//!   come between the two.
//! - A reload takes effect entirely or not at all. The first start takes the same steps.
//! - An output that a reload has replaced runs until no frame can reach it and it has drained.

mod control;
mod drain;
mod holders;
mod inputs;
mod outputs;
mod own_log;
mod reload;
mod signals;

use std::time::{Duration, Instant};

use logchute_core::api::StartError;
use logchute_core::{Plugins, Process, Running};
use logchute_delivery::Drain;
use sd_notify::NotifyState;
use tokio::time::{timeout, timeout_at};

use crate::{Blueprint, ConfSource, logging};
use control::Control;
pub use control::RunningCollector;
pub use drain::{Account, MAX_TIMEOUT};
use inputs::Inputs;
use outputs::Outputs;
use own_log::OwnLog;
use signals::{Request, Signals};

/// How long after the deadline an output that overruns it is abandoned.
const GRACE: Duration = Duration::from_secs(2);

/// A running conf.
pub struct Collector {
    conf_source: ConfSource,
    process: Process,
    shutdown_timeout: Duration,
    inputs: Inputs,
    outputs: Outputs,
    own_log: OwnLog,
    signals: Signals,
    control: Option<Control>,
    /// See [`Blueprint::abandoned_sources`].
    abandoned_sources: Vec<String>,
}

impl Collector {
    fn new(blueprint: &Blueprint) -> Result<Self, StartError> {
        let signals = Signals::listen()
            .map_err(|error| StartError(format!("cannot listen for signals: {error}")))?;
        Ok(Self {
            conf_source: blueprint.conf_source.clone(),
            process: blueprint.process.clone(),
            shutdown_timeout: blueprint.system.shutdown_timeout,
            inputs: Inputs::default(),
            outputs: Outputs::new(blueprint.process.pipeline().clone()),
            own_log: OwnLog::start(),
            signals,
            control: None,
            abandoned_sources: Vec::new(),
        })
    }

    /// Starts the outputs, then the inputs. A signal is held until [`Collector::serve`] runs.
    pub async fn start(blueprint: Blueprint) -> Result<Self, StartError> {
        let mut collector = Self::new(&blueprint)?;
        logging::configure(&blueprint.log)?;
        logging::report(&blueprint.warnings);
        let state_folder = blueprint.state_folder();
        if let Err(error) = collector.switch_to(blueprint).await {
            collector.stop().await;
            return Err(error);
        }
        // A conf without a buffer has nothing to drain, and gets no state folder for this.
        let has_buffers = Drain::of(&collector.process).has_buffers();
        if let Some(folder) = state_folder.filter(|it| has_buffers || it.is_dir())
            && let Some(conf) = &collector.conf_source.path
        {
            match Control::listen(&folder, conf).await {
                Ok(control) => collector.control = Some(control),
                Err(error) => tracing::warn!(
                    folder = %folder.display(), %error,
                    "`logchute drain` cannot reach this collector, and works only once it is stopped"
                ),
            }
        }
        collector.process.pipeline().set_ready(true);
        let version = env!("CARGO_PKG_VERSION");
        tracing::info!(version, pid = std::process::id(), "logchute is now running");
        notify(&[NotifyState::Ready]);
        Ok(collector)
    }

    /// Makes everything that waits in a buffer due now.
    fn flush(&self) {
        self.outputs.flush();
    }

    /// Answers signals until TERM, INT or a drain, and then stops.
    pub async fn serve(mut self) {
        loop {
            let caller = async { self.control.as_mut()?.next().await };
            let request = tokio::select! {
                request = self.signals.next() => request,
                Some(caller) = caller => return self.drain_for(caller).await,
            };
            match request {
                Request::Flush => {
                    logging::reopen();
                    tracing::debug!("flushing the buffers");
                    self.flush();
                }
                Request::Reload => self.reload().await,
                Request::Stop => return self.stop().await,
            }
        }
    }

    /// Stores what has been read, lets the outputs flush, and gives up at `shutdown_timeout` or at
    /// a further TERM or INT.
    pub async fn stop(mut self) {
        notify(&[NotifyState::Stopping]);
        self.process.pipeline().set_ready(false);
        let deadline = Instant::now() + self.shutdown_timeout;
        let in_order = async {
            self.own_log.stop().await;
            tracing::info!("logchute is stopping");
            // The inputs get at most half of the time, so that the outputs can still flush.
            let _ = timeout(self.shutdown_timeout / 2, self.inputs.stop()).await;
            self.outputs.stop(deadline).await;
        };
        tokio::select! {
            stopped = timeout_at((deadline + GRACE).into(), in_order) => if stopped.is_err() {
                tracing::warn!("`shutdown_timeout` has passed; what is left stays in the buffers");
            },
            () = self.signals.stop() => {
                tracing::warn!("stopping at once; what is left stays in the buffers");
            }
        }
        self.process.pipeline().publish(Plugins::default());
    }
}

/// Tells systemd, if it started this process.
fn notify(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "cannot reach the socket that NOTIFY_SOCKET names");
    }
}

/// Adds the plugin's section and its place in the conf to `error`.
fn failed_to_start<T: ?Sized>(plugin: &Running<T>, error: &StartError) -> StartError {
    let place = plugin.section.location().map(|at| format!(" at {at}"));
    let (section, place) = (plugin.section.name(), place.unwrap_or_default());
    StartError(format!("the <{section}>{place} cannot start: {error}"))
}
