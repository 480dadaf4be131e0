//! The common part of sources that bring no events.

use std::sync::Arc;

use logchute_core::api::{BoxFuture, Input, InputCounters, Router, StartError};

/// An input that does nothing. [`Input::as_any`] gives the value it holds.
pub struct Inert<T>(pub T);

impl<T: Send + Sync + 'static> Input for Inert<T> {
    fn start(&self, _: Arc<dyn Router>) -> BoxFuture<'_, Result<(), StartError>> {
        Box::pin(async { Ok(()) })
    }

    fn take_over(&self, _: &dyn Input, _: Arc<dyn Router>) -> bool {
        true
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    fn counters(&self) -> Arc<InputCounters> {
        Arc::default()
    }

    fn as_any(&self) -> &dyn std::any::Any {
        &self.0
    }
}
