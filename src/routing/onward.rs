//! The way on from a filter that holds events.

use std::sync::Arc;

use logchute_core::Running;
use logchute_core::api::{Filter, Frame, Holder, Onward, Output, Refusal, Target};
use logchute_event::Event;

use super::Routes;
use super::frame::RoutedFrame;
use super::masks::Exit;

/// A filter that holds events, and its place in the routes.
#[derive(Clone)]
pub struct HoldingFilter {
    /// Its buffer.
    pub holder: Arc<dyn Holder>,
    /// The same as an output, under the filter's name.
    pub output: Running<dyn Output>,
    routes: Arc<Routes>,
    label: usize,
    /// Its number among the filters of its label.
    index: usize,
}

impl HoldingFilter {
    /// `None` if `filter` holds no events, or is not in `routes`.
    pub fn new(filter: &Running<dyn Filter>, routes: Arc<Routes>) -> Option<Self> {
        let mut labels = routes.labels.iter().enumerate();
        let (label, index) = labels.find_map(|(at, it)| Some((at, it.index_of(filter)?)))?;
        Some(Self {
            holder: filter.plugin.holder()?,
            output: filter.as_output()?,
            routes,
            label,
            index,
        })
    }

    /// Lets it pass events on.
    pub fn connect(&self) {
        self.holder.connect(Arc::new(self.clone()));
    }
}

impl Onward for HoldingFilter {
    fn frame(
        &self,
        tag: &str,
        holders_passed: u8,
        runs: &[(Target<'_>, &[Event<'_>])],
    ) -> Result<Box<dyn Frame>, Refusal> {
        let next = self.routes.labels[self.label].resolve(tag, self.index + 1);
        let mut frame = RoutedFrame::new(self.routes.clone(), self.label);
        frame.holders_passed = holders_passed;
        let exit = Exit::Filter(&self.routes.labels[self.label].filters()[self.index].1);
        for &(target, events) in runs {
            frame.resume((exit, &next), target, tag, events)?;
            self.output.passed.add(events.len() as u64);
        }
        Ok(Box::new(frame))
    }
}
