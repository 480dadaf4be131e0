//! The filters of one conf that hold events. They feed its outputs and each other, in any order.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::time::timeout_at;

use crate::routing::HoldingFilter;

#[derive(Clone, Default)]
pub(super) struct Holders(pub(super) Vec<HoldingFilter>);

impl Holders {
    /// Waits until the events that they have stored so far have reached the outputs, or are held.
    pub(super) async fn catch_up(&self, patience: Duration) {
        let rounds = async {
            for _ in &self.0 {
                for filter in &self.0 {
                    filter.holder.caught_up().await;
                }
            }
        };
        let _ = tokio::time::timeout(patience, rounds).await;
    }

    /// Resolves once each has let all its events go, or has handed them to a successor.
    pub(super) async fn drained(&self) {
        let is_drained = |it: &HoldingFilter| it.holder.drained().now_or_never().is_some();
        loop {
            for filter in &self.0 {
                filter.holder.drained().await;
            }
            if self.0.iter().all(is_drained) {
                return;
            }
        }
    }

    /// Takes at most half of the time until `deadline`, so that the outputs can still flush.
    pub(super) async fn stop(&self, deadline: Instant) {
        let share = deadline.saturating_duration_since(Instant::now()) / 2;
        let own_deadline = Instant::now() + share;
        self.catch_up(share / 2).await;
        for filter in &self.0 {
            let _ = timeout_at(deadline.into(), filter.holder.stop(own_deadline)).await;
        }
    }
}
