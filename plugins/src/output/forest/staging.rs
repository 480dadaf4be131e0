//! Shares a frame out among the branches, and queues it in all of them or in none.

use std::sync::Arc;

use futures_util::future::try_join_all;
use logchute_core::api::{
    BoxFuture, Durable, Emitter, Position, Readiness, Receipt, Refusal, Staging,
};
use logchute_event::Event;

use super::Routes;
use crate::output::{missing, unbuffered};

pub struct Shares {
    routes: Arc<Routes>,
    /// The share of each branch that has events, by the branch's number.
    shares: Vec<(usize, Box<dyn Staging>)>,
    events: u64,
    /// The last check found every share ready.
    is_ready: bool,
}

impl Shares {
    pub(super) fn new(routes: Arc<Routes>) -> Self {
        Self {
            routes,
            shares: Vec::new(),
            events: 0,
            is_ready: false,
        }
    }
}

impl Staging for Shares {
    fn push(
        &mut self,
        tag: &str,
        events: &[Event<'_>],
        emitter: &mut dyn Emitter,
    ) -> Result<(), Refusal> {
        let routes = &*self.routes;
        let tag = routes.rewrite(tag);
        let Some(branch) = routes.branch_for(&tag) else {
            let reason = format!(
                "no <case> of {} takes their tag, and its <template> alone is incomplete; add a \
                 <case **>",
                routes.status.id
            );
            return missing::turn_away(&routes.no_case, &reason, &tag, events, emitter);
        };
        let begun = self.shares.iter().position(|(it, _)| *it == branch);
        let index = begun.unwrap_or_else(|| {
            let staging = routes.branches[branch].output.stage();
            self.shares.push((branch, staging));
            self.shares.len() - 1
        });
        self.events += events.len() as u64;
        self.shares[index].1.push(&tag, events, emitter)
    }

    fn set_position(&mut self, position: Position) {
        for (_, share) in &mut self.shares {
            share.set_position(position);
        }
    }

    fn has_position(&self) -> bool {
        self.shares.iter().any(|(_, share)| share.has_position())
    }

    fn check(&mut self, receipt: Option<&Receipt>) -> Result<Readiness, Refusal> {
        let answers = self.shares.iter_mut().map(|(_, it)| it.check(receipt));
        let readiness = Readiness::of_all(answers)?;
        self.is_ready = matches!(readiness, Readiness::Ready);
        Ok(readiness)
    }

    fn has_stored(&self, receipt: &Receipt) -> bool {
        self.shares.iter().any(|(_, it)| it.has_stored(receipt))
    }

    fn submit(
        mut self: Box<Self>,
        receipt: Option<Receipt>,
    ) -> BoxFuture<'static, Result<Durable, Refusal>> {
        Box::pin(async move {
            // A lone share does its own waiting.
            while self.shares.len() > 1 && !self.is_ready {
                if let Readiness::After(wait) = self.check(receipt.as_ref())? {
                    wait.await;
                }
            }
            // Joined, so that every share is queued before any waits for a sync.
            let shares = self.shares.into_iter();
            let queued = try_join_all(shares.map(|(_, it)| it.submit(receipt.clone()))).await?;
            unbuffered::count_frame(&self.routes.status.counters, self.events);
            Ok(Box::pin(async {
                for durable in queued {
                    durable.await?;
                }
                Ok(())
            }) as Durable)
        })
    }
}
