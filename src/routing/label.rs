//! A list of rules, and the route that it gives each tag.

use std::collections::HashMap;
use std::sync::Arc;

use logchute_conf::Section;
use logchute_core::api::{Filter, Output};
use logchute_core::{Pattern, Running};
use parking_lot::RwLock;

use super::masks::Leads;

/// Senders choose the tags, so these two bound the cache at a few megabytes.
const MAX_CACHED_TAGS: usize = 4096;
const MAX_CACHED_TAG_BYTES: usize = 512;

/// A `<filter>` or a `<match>`.
#[derive(Clone)]
pub struct Rule {
    /// The tags it applies to.
    pub pattern: Arc<Pattern>,
    /// What it does with them.
    pub action: Action,
}

/// The plugin of a rule.
#[derive(Clone)]
pub enum Action {
    /// Events go through it, and on to the next rule.
    Filter(Running<dyn Filter>),
    /// Events end here.
    Output(Running<dyn Output>),
}

pub(super) type SharedFilter = Arc<Running<dyn Filter>>;

/// The way of one tag through a label.
#[derive(Default)]
pub(super) struct Route {
    pub(super) filters: Vec<SharedFilter>,
    pub(super) output: Option<Arc<dyn Output>>,
    /// The name of that output, if events stay in it or in its stores.
    pub(super) storing_output: Option<String>,
}

pub(super) struct Match {
    pattern: Arc<Pattern>,
    pub(super) section: Section,
    pub(super) leads: Leads,
    pub(super) output: Arc<dyn Output>,
    /// Asked for once, since an output's status costs as much as it has waiting files.
    storing_output: Option<String>,
    /// How many of the label's filters stand before it.
    pub(super) filters_before: usize,
}

/// A `<label>`, or the top level.
pub struct Label {
    name: String,
    filters: Vec<(Arc<Pattern>, SharedFilter)>,
    matches: Vec<Match>,
    /// The buffers of the filters that hold events.
    holders: Vec<Arc<dyn Output>>,
    cache: RwLock<HashMap<Box<str>, Arc<Route>>>,
}

impl Label {
    /// A label that tries `rules` in order.
    pub fn new(name: &str, rules: Vec<Rule>) -> Self {
        let (mut filters, mut matches) = (Vec::new(), Vec::new());
        for Rule { pattern, action } in rules {
            match action {
                Action::Filter(filter) => filters.push((pattern, Arc::new(filter))),
                Action::Output(output) => matches.push(Match {
                    pattern,
                    leads: Leads::of(&output.section, name),
                    section: output.section.clone(),
                    storing_output: name_if_storing(&*output.plugin),
                    output: output.plugin,
                    filters_before: filters.len(),
                }),
            }
        }
        let holder = |(_, filter): &(_, SharedFilter)| Some(filter.as_output()?.plugin);
        Self {
            name: name.into(),
            holders: filters.iter().filter_map(holder).collect(),
            filters,
            matches,
            cache: RwLock::default(),
        }
    }

    /// Its name, such as `@ERROR`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Every output in which an event can end here.
    pub(super) fn outputs(&self) -> impl Iterator<Item = &Arc<dyn Output>> {
        self.matches
            .iter()
            .map(|it| &it.output)
            .chain(&self.holders)
    }

    pub(super) fn filters(&self) -> &[(Arc<Pattern>, SharedFilter)] {
        &self.filters
    }

    pub(super) fn matches(&self) -> &[Match] {
        &self.matches
    }

    pub(super) fn has_masks(&self) -> bool {
        (self.filters.iter()).any(|(_, filter)| filter.plugin.mask().is_some())
    }

    pub(super) fn taker(&self, tag: &str) -> Option<&Match> {
        self.matches.iter().find(|it| it.pattern.matches(tag))
    }

    /// All filters before the `<match>` that takes `tag`, and where that one leads.
    pub(super) fn way(&self, tag: &str) -> (&[(Arc<Pattern>, SharedFilter)], Option<&Leads>) {
        let taker = self.taker(tag);
        let before = taker.map_or(self.filters.len(), |it| it.filters_before);
        (&self.filters[..before], taker.map(|it| &it.leads))
    }

    /// The number of `filter` among this label's.
    pub(super) fn index_of(&self, filter: &Running<dyn Filter>) -> Option<usize> {
        let is_same = |(_, it): &(_, SharedFilter)| Arc::ptr_eq(&it.plugin, &filter.plugin);
        self.filters.iter().position(is_same)
    }

    pub(super) fn route(&self, tag: &str) -> Arc<Route> {
        if let Some(route) = self.cache.read().get(tag) {
            return route.clone();
        }
        let route = Arc::new(self.resolve(tag, 0));
        if tag.len() <= MAX_CACHED_TAG_BYTES {
            let mut cache = self.cache.write();
            if cache.len() == MAX_CACHED_TAGS {
                cache.clear();
            }
            cache.insert(tag.into(), route.clone());
        }
        route
    }

    /// The route from the filter with the number `first` on.
    pub(super) fn resolve(&self, tag: &str, first: usize) -> Route {
        let taker = self.taker(tag);
        let before = taker.map_or(self.filters.len(), |it| it.filters_before);
        let mut route = Route {
            filters: Vec::new(),
            output: taker.map(|it| it.output.clone()),
            storing_output: taker.and_then(|it| {
                let store = it.output.store_for(tag).map(str::to_owned);
                store.or_else(|| it.storing_output.clone())
            }),
        };
        let filters = self.filters[..before].iter().skip(first);
        for (_, filter) in filters.filter(|(pattern, _)| pattern.matches(tag)) {
            if let Some(holder) = filter.plugin.holder().filter(|it| it.takes(tag)) {
                route.output = Some(holder);
                route.storing_output = Some(filter.name.clone());
                break;
            }
            route.filters.push(filter.clone());
        }
        route
    }
}

fn name_if_storing(output: &dyn Output) -> Option<String> {
    let status = output.status();
    (status.buffer.is_some() || !output.stores().is_empty()).then_some(status.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn senders_cannot_grow_the_cache_without_bound() {
        let label = Label::new("", Vec::new());
        label.route(&"x".repeat(MAX_CACHED_TAG_BYTES + 1));
        assert!(label.cache.read().is_empty());
        for number in 0..MAX_CACHED_TAGS * 2 + 1 {
            label.route(&number.to_string());
        }
        assert_eq!(label.cache.read().len(), 1);
    }
}
