//! The outputs that the events of a source cannot reach, as the conf tells them.

use std::collections::HashSet;
use std::sync::Arc;

use logchute_core::api::Output;

use super::label::Match;
use super::masks::Leads;
use super::{ERROR_LABEL, EntryPoint};

impl EntryPoint {
    /// The names of the outputs that get no event which begins here with one of `tags`, or without
    /// them with any tag.
    pub fn unreached_outputs(&self, tags: Option<&[String]>) -> HashSet<String> {
        let (labels, own) = (&self.routes.labels, &self.routes.labels[self.label]);
        let first: Vec<&Match> = match tags {
            Some(tags) => tags.iter().filter_map(|tag| own.taker(tag)).collect(),
            None => own.matches().iter().collect(),
        };
        let errors = Leads::To(vec![ERROR_LABEL.into()]);
        // A filter that holds events may let them go to any label.
        let has_holders = labels
            .iter()
            .any(|it| it.outputs().count() > it.matches().len());
        let held = has_holders.then_some(&Leads::Anywhere);
        let leads = first
            .iter()
            .map(|it| &it.leads)
            .chain([&errors])
            .chain(held);
        let later = leads.flat_map(|leads| self.routes.reached(leads));
        let later = later.flat_map(|label| labels[label].matches());
        let reached = names(
            first
                .iter()
                .copied()
                .chain(later)
                .map(|it| it.output.clone()),
        );
        &names(self.routes.outputs().cloned()) - &reached
    }
}

/// Of these outputs, and of all that are inside them.
fn names(outputs: impl Iterator<Item = Arc<dyn Output>>) -> HashSet<String> {
    let (mut names, mut open) = (HashSet::new(), Vec::from_iter(outputs));
    while let Some(output) = open.pop() {
        names.insert(output.status().id);
        open.extend(output.stores());
    }
    names
}
