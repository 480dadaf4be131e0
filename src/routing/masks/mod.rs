//! Events that leave their route before they reach its masks: errors, and `concat`'s timeouts.
//!
//! The router masks every such event, so no plugin can forget to. Where it cannot tell which masks
//! an event would have met, it takes all that it might have.

mod leads;
mod warnings;

use std::borrow::Cow;

use logchute_core::Running;
use logchute_core::api::{Addresses, Filter, Filtered};
use logchute_event::pack::MapWriter;
use logchute_event::{Event, Record, Value};

use super::label::SharedFilter;
use super::{ERROR_LABEL, Routes};
pub(super) use leads::Leads;

/// After these filters, each value is still in the field that it came in.
const FILTERS_THAT_KEEP_FIELDS: [&str; 4] = ["concat", "grep", "mask", "stdout"];

const WITHHELD_RECORD: &str = "this event failed before it had the fields that a mask looks for";

/// Where in its label an event leaves its route.
#[derive(Clone, Copy)]
pub(super) enum Exit<'a> {
    /// Before any rule, as text that its input could not parse.
    Input,
    Filter(&'a Running<dyn Filter>),
    Output,
}

/// The masks that an event has not reached.
#[derive(Default)]
pub(super) struct MasksAhead(Vec<Ahead>);

struct Ahead {
    filter: SharedFilter,
    label: usize,
    /// Whether it finds in the event as it is now all that it would have found later.
    is_sufficient: bool,
}

/// The tag that events have after `filter`.
pub(super) fn tag_after<'a>(filter: &Running<dyn Filter>, tag: &'a str) -> Cow<'a, str> {
    let masked = filter.plugin.mask();
    let masked = masked.and_then(|mask| mask.text(tag, Addresses::Masked));
    masked.map_or(tag.into(), Cow::Owned)
}

impl Routes {
    /// Without the tag that chose the route, which a mask may have changed, every rule counts.
    pub(super) fn masks_ahead(
        &self,
        label: usize,
        tag: Option<&str>,
        exit: Exit<'_>,
    ) -> MasksAhead {
        let mut ahead = MasksAhead::default();
        if !self.has_masks {
            return ahead;
        }
        let own = &self.labels[label];
        let (filters, leads) =
            tag.map_or((own.filters(), Some(&Leads::Anywhere)), |it| own.way(it));
        let first = match exit {
            Exit::Input => 0,
            Exit::Filter(filter) => own.index_of(filter).unwrap_or(0),
            Exit::Output => usize::MAX,
        };
        let (mut has_same_fields, mut on_route) = (!matches!(exit, Exit::Input), Vec::new());
        for (index, (pattern, filter)) in filters.iter().enumerate() {
            if tag.is_some_and(|tag| !pattern.matches(tag)) {
                continue;
            }
            on_route.push(index);
            if index >= first {
                ahead.add(filter, label, has_same_fields);
                has_same_fields &= FILTERS_THAT_KEEP_FIELDS.contains(&filter.kind);
            }
        }
        for next in leads.map(|it| self.reached(it)).unwrap_or_default() {
            for (index, (_, filter)) in self.labels[next].filters().iter().enumerate() {
                if next != label || !on_route.contains(&index) {
                    ahead.add(filter, next, false);
                }
            }
        }
        ahead
    }

    /// The same for events that go to the label `to` instead, and meet its masks anyway.
    pub(super) fn masks_bypassed(
        &self,
        (label, tag, exit): (usize, &str, Exit<'_>),
        to: &str,
    ) -> MasksAhead {
        let mut ahead = self.masks_ahead(label, Some(tag), exit);
        if !ahead.is_empty() {
            let reached = self.reached(&Leads::To(vec![to.into()]));
            (ahead.0).retain(|it| it.label == label || !reached.contains(&it.label));
        }
        ahead
    }

    /// Whether error events meet a mask in `@ERROR`, or after it.
    pub(super) fn masks_errors(&self) -> bool {
        let error_labels = || self.reached(&Leads::To(vec![ERROR_LABEL.into()]));
        self.has_masks && (error_labels().iter()).any(|&it| self.labels[it].has_masks())
    }
}

impl MasksAhead {
    fn add(&mut self, filter: &SharedFilter, label: usize, has_same_fields: bool) {
        if let Some(mask) = filter.plugin.mask() {
            self.0.push(Ahead {
                is_sufficient: has_same_fields || mask.suits_unparsed_text(),
                filter: filter.clone(),
                label,
            });
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a record can be masked now. If not, all of it is withheld.
    pub(super) fn can_mask(&self) -> bool {
        self.0.iter().all(|it| it.is_sufficient)
    }

    /// The tag and the record that may leave, unless a mask drops the event.
    pub(super) fn apply<'a>(
        &self,
        tag: &'a str,
        event: Event<'a>,
    ) -> Option<(Cow<'a, str>, Cow<'a, [u8]>)> {
        let (mut tag, mut bytes) = (Cow::from(tag), Cow::from(event.record.bytes()));
        let can_mask = self.can_mask();
        if !can_mask {
            let mut withheld = Vec::new();
            MapWriter::new(&mut withheld).field("withheld", Value::Str(WITHHELD_RECORD.as_bytes()));
            bytes = withheld.into();
        }
        for Ahead { filter, .. } in &self.0 {
            if let Cow::Owned(masked) = tag_after(filter, &tag) {
                tag = masked.into();
            }
            if can_mask {
                let (record, mut rebuilt) = (Record::new(&bytes), Vec::new());
                match (filter.plugin).apply(&tag, Event { record, ..event }, &mut rebuilt) {
                    Filtered::Keep => {}
                    Filtered::Replace(_) => bytes = rebuilt.into(),
                    _ => return None,
                }
            }
        }
        Some((tag, bytes))
    }
}
