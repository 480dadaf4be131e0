//! The inputs that run, and how their successors get their sockets.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use logchute_core::Running;
use logchute_core::api::{Input, StartError};

use crate::routing::{EntryPoint, Switch};

/// An input that waits for room in a full buffer would never stop. Its senders get no ack.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
struct Live {
    input: Running<dyn Input>,
    router: Arc<Switch>,
}

impl Live {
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

    fn is_taken_over_by(&self, successor: &Running<dyn Input>) -> bool {
        self.input.kind == successor.kind
            && successor
                .plugin
                .take_over(&*self.input.plugin, self.router.clone())
    }

    /// Whether the two probably cannot listen at the same time.
    fn shares_port_with(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|live| live.input.section.get("port"));
        own == others && own.is_some()
            || self.input.kind == other.input.kind && (own.is_none() || others.is_none())
    }
}

#[derive(Default)]
pub(super) struct Inputs(Vec<Live>);

impl Inputs {
    /// Runs `inputs` in place of the present ones. After an error, those run on.
    pub(super) async fn replace(
        &mut self,
        inputs: &[Running<dyn Input>],
        targets: Vec<EntryPoint>,
    ) -> Result<(), StartError> {
        let mut handover = Handover {
            unclaimed: self.0.clone(),
            ..Handover::default()
        };
        let claim = |(input, target)| handover.claim(input, target);
        let next: Vec<Live> = inputs.iter().zip(&targets).map(claim).collect();
        if let Err(error) = handover.start_newcomers().await {
            handover.undo().await;
            return Err(error);
        }
        for (live, target) in next.iter().zip(targets) {
            live.router.point_at(target);
        }
        self.0 = next;
        Self(handover.unclaimed).stop().await;
        Ok(())
    }

    pub(super) async fn stop(&self) {
        join_all(self.0.iter().map(Live::stop)).await;
    }
}

/// The steps of a replacement so far, so that they can be undone.
#[derive(Default)]
struct Handover {
    unclaimed: Vec<Live>,
    /// Pairs of old and new.
    taken_over: Vec<(Live, Live)>,
    newcomers: Vec<Live>,
    started: Vec<Live>,
    stopped: Vec<Live>,
}

impl Handover {
    /// Lets `input` take over a running one, whose router still leads to the old routes.
    fn claim(&mut self, input: &Running<dyn Input>, target: &EntryPoint) -> Live {
        let with = |router| Live {
            input: input.clone(),
            router,
        };
        let Some(index) = self
            .unclaimed
            .iter()
            .position(|old| old.is_taken_over_by(input))
        else {
            let newcomer = with(Switch::new(target.clone()));
            self.newcomers.push(newcomer.clone());
            return newcomer;
        };
        let old = self.unclaimed.remove(index);
        let new = with(old.router.clone());
        self.taken_over.push((old, new.clone()));
        new
    }

    async fn start_newcomers(&mut self) -> Result<(), StartError> {
        for newcomer in std::mem::take(&mut self.newcomers) {
            if let Err(error) = newcomer.start().await {
                let in_the_way = self
                    .unclaimed
                    .iter()
                    .position(|old| old.shares_port_with(&newcomer));
                let old = self.unclaimed.remove(in_the_way.ok_or(error)?);
                old.stop().await;
                self.stopped.push(old);
                newcomer.start().await?;
            }
            self.started.push(newcomer);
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
