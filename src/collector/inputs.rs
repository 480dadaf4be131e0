//! The running inputs. On a reload, a new input takes the sockets of the one it replaces.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use logchute_core::Running;
use logchute_core::api::{Input, StartError};

use crate::routing::{EntryPoint, Switch};

/// Without this limit, an input that waits for room in a full buffer would never stop. The frames
/// that it holds then get no ack.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
struct RoutedInput {
    input: Running<dyn Input>,
    router: Arc<Switch>,
}

impl RoutedInput {
    async fn start(&self) -> Result<(), StartError> {
        let started = self.input.plugin.start(self.router.clone()).await;
        started.map_err(|error| super::failed_to_start(&self.input, &error))
    }

    async fn stop(&self) {
        if tokio::time::timeout(STOP_TIMEOUT, self.input.plugin.stop())
            .await
            .is_err()
        {
            tracing::warn!(
                input = self.input.name,
                "frames are left unstored and unacknowledged"
            );
        }
    }

    async fn drain(&self, deadline: Instant) -> Option<String> {
        let left = self.input.plugin.drain(deadline).await;
        self.stop().await;
        left.map(|left| format!("{}: {left}", self.input.name))
    }

    fn is_taken_over_by(&self, successor: &Running<dyn Input>) -> bool {
        self.input.kind == successor.kind
            && successor
                .plugin
                .take_over(&*self.input.plugin, self.router.clone())
    }

    /// Whether the two probably cannot listen at the same time.
    fn shares_port_with(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|routed| routed.input.section.get("port"));
        own == others && own.is_some()
            || self.input.kind == other.input.kind && (own.is_none() || others.is_none())
    }
}

#[derive(Default)]
pub(super) struct Inputs(Vec<RoutedInput>);

impl Inputs {
    /// Runs `inputs` in place of the present ones. After an error, the present ones keep running.
    pub(super) async fn replace(
        &mut self,
        inputs: &[Running<dyn Input>],
        targets: Vec<EntryPoint>,
    ) -> Result<(), StartError> {
        let mut replacement = Replacement {
            leftover: self.0.clone(),
            ..Replacement::default()
        };
        let add = |(input, target)| replacement.add(input, target);
        let next: Vec<RoutedInput> = inputs.iter().zip(&targets).map(add).collect();
        if let Err(error) = replacement.start_new().await {
            replacement.undo().await;
            return Err(error);
        }
        for (routed, target) in next.iter().zip(targets) {
            routed.router.point_at(target);
        }
        self.0 = next;
        Self(replacement.leftover).stop().await;
        Ok(())
    }

    /// Stops all but those that report on the collector, so that a drain can be watched. It returns
    /// what any has left unstored at `deadline`, in words.
    pub(super) async fn drain(&mut self, deadline: Instant) -> Vec<String> {
        let is_monitor = |it: &RoutedInput| {
            it.input.kind == "monitor_agent" || it.input.kind.starts_with("prometheus")
        };
        let feeding = self.0.iter().filter(|it| !is_monitor(it));
        let left = join_all(feeding.map(|it| it.drain(deadline))).await;
        self.0.retain(is_monitor);
        left.into_iter().flatten().collect()
    }

    pub(super) async fn stop(&self) {
        join_all(self.0.iter().map(RoutedInput::stop)).await;
    }
}

/// The steps of a replacement so far, so that they can be undone.
#[derive(Default)]
struct Replacement {
    /// Old inputs that no new one has taken over.
    leftover: Vec<RoutedInput>,
    /// Each old input, with the new one that has taken its sockets.
    taken_over: Vec<(RoutedInput, RoutedInput)>,
    /// New inputs that must open sockets of their own.
    to_start: Vec<RoutedInput>,
    started: Vec<RoutedInput>,
    stopped: Vec<RoutedInput>,
}

impl Replacement {
    /// Lets `input` take over a running input if one suits it. Events follow the old routes until
    /// the whole replacement has succeeded.
    fn add(&mut self, input: &Running<dyn Input>, target: &EntryPoint) -> RoutedInput {
        let with = |router| RoutedInput {
            input: input.clone(),
            router,
        };
        let Some(index) = self
            .leftover
            .iter()
            .position(|old| old.is_taken_over_by(input))
        else {
            let new = with(Switch::new(target.clone()));
            self.to_start.push(new.clone());
            return new;
        };
        let old = self.leftover.remove(index);
        let new = with(old.router.clone());
        self.taken_over.push((old, new.clone()));
        new
    }

    async fn start_new(&mut self) -> Result<(), StartError> {
        for new in std::mem::take(&mut self.to_start) {
            if let Err(error) = new.start().await {
                let conflicting = self
                    .leftover
                    .iter()
                    .position(|old| old.shares_port_with(&new));
                let old = self.leftover.remove(conflicting.ok_or(error)?);
                old.stop().await;
                self.stopped.push(old);
                new.start().await?;
            }
            self.started.push(new);
        }
        Ok(())
    }

    async fn undo(self) {
        Inputs(self.started).stop().await;
        for (old, new) in self.taken_over {
            if !new.is_taken_over_by(&old.input) {
                tracing::error!(
                    input = old.input.name,
                    "an input keeps the new conf's settings"
                );
            }
        }
        for old in self.stopped {
            if let Err(error) = old.start().await {
                tracing::error!(%error, "cannot resume an input");
            }
        }
    }
}
