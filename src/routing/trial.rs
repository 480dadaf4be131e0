//! Follows one event through the routes and reports each step. Nothing is stored or printed.

use std::sync::Arc;

use logchute_conf::Section;
use logchute_core::api::{Emitter, Filtered, Output, Refusal};
use logchute_event::{Event, Record};

use super::frame::MAX_HOPS;
use super::label::Label;
use super::masks::{Exit, tag_after};
use super::{ERROR_LABEL, EntryPoint, Routes};

/// These outputs only route events again, so they can be run without being started.
const REROUTING_OUTPUTS: [&str; 4] = [
    "record_modifier",
    "record_reformer",
    "relabel",
    "rewrite_tag_filter",
];

/// What happens to the event next.
pub(crate) enum Step<'a> {
    /// It is routed from the top of a label.
    Enters(&'a str, &'a str, Event<'a>),
    /// It comes to a `<filter>` or a `<match>`.
    Meets(&'a Section),
    /// That filter gives this tag and event.
    Becomes(&'a str, Event<'a>),
    /// Anything else that the rule does.
    Note(&'a str),
    /// The rule cannot handle it, for this reason.
    Fails(&'a str),
    /// It is logged like this, since there is no `@ERROR`.
    Logged(&'a str, Event<'a>),
}

struct Trial<'a> {
    routes: &'a Routes,
    label: usize,
    hops: usize,
    is_after_error: bool,
    show: &'a mut dyn FnMut(Step<'_>),
}

impl EntryPoint {
    /// Calls `show` for each step of the way that `event` would take from here.
    pub(crate) fn trace(
        &self,
        tag: &str,
        event: Event<'_>,
        show: &mut dyn FnMut(Step<'_>),
    ) -> Result<(), Refusal> {
        let mut trial = Trial {
            routes: &self.routes,
            label: self.label,
            hops: 0,
            is_after_error: false,
            show,
        };
        trial.enter(self.label, tag, event)
    }
}

impl<'a> Trial<'a> {
    fn label(&self) -> &'a Label {
        &self.routes.labels[self.label]
    }

    fn enter(&mut self, label: usize, tag: &str, event: Event<'_>) -> Result<(), Refusal> {
        if self.hops == MAX_HOPS {
            return Err(Refusal("the conf routes this event in a loop".into()));
        }
        let from = std::mem::replace(&mut self.label, label);
        self.hops += 1;
        let name = self.label().name();
        (self.show)(Step::Enters(name, tag, event));
        let routed = self.filter(0, (tag, tag), event);
        (self.label, self.hops) = (from, self.hops - 1);
        routed
    }

    /// The tag that chose the route stays, though a mask may change the event's.
    fn filter(
        &mut self,
        first: usize,
        (route_tag, tag): (&str, &str),
        event: Event<'_>,
    ) -> Result<(), Refusal> {
        let mut filters = self.label().way(route_tag).0.iter().enumerate().skip(first);
        let Some((index, (_, filter))) = filters.find(|(_, it)| it.0.matches(route_tag)) else {
            let Some(taker) = self.label().taker(route_tag) else {
                (self.show)(Step::Note("no <match> takes it, so it is discarded"));
                return Ok(());
            };
            (self.show)(Step::Meets(&taker.section));
            return self.deliver(&taker.output, tag, event);
        };
        (self.show)(Step::Meets(&filter.section));
        let (mut rebuilt, mut note) = (Vec::new(), "unchanged");
        let mut verdict = match filter.kind {
            "stdout" => Filtered::Keep,
            _ if filter.plugin.holder().is_some_and(|it| it.takes(tag)) => {
                note = "would hold it to join it with others; here it goes on alone";
                Filtered::Keep
            }
            _ => filter.plugin.apply(tag, event, &mut rebuilt),
        };
        let mut failure = None;
        if let Filtered::Error { reason, then } = verdict {
            (self.show)(Step::Fails(&reason));
            (failure, verdict) = (Some(Exit::Filter(filter)), *then);
        }
        let next_tag = tag_after(filter, tag);
        let records = match verdict {
            Filtered::Keep if next_tag == tag => {
                (self.show)(Step::Note(note));
                self.filter(index + 1, (route_tag, tag), event)?;
                Vec::new()
            }
            Filtered::Keep => {
                rebuilt = event.record.bytes().to_vec();
                vec![(event.time, rebuilt.len())]
            }
            Filtered::Replace(time) => vec![(time, rebuilt.len())],
            Filtered::Split(records) => records,
            Filtered::Drop | Filtered::Error { .. } => {
                (self.show)(Step::Note("dropped"));
                Vec::new()
            }
        };
        let mut start = 0;
        for (time, len) in records {
            let record = Record::new(&rebuilt[start..start + len]);
            start += len;
            (self.show)(Step::Becomes(&next_tag, Event { time, record }));
            self.filter(index + 1, (route_tag, &next_tag), Event { time, record })?;
        }
        failure.map_or(Ok(()), |exit| {
            let changed = filter.plugin.failed_record(tag, event);
            let record = changed.as_deref().map_or(event.record, Record::new);
            self.fail(exit, (route_tag, tag), Event { record, ..event })
        })
    }

    fn deliver(
        &mut self,
        output: &Arc<dyn Output>,
        tag: &str,
        event: Event<'_>,
    ) -> Result<(), Refusal> {
        match output.status().kind {
            "copy" => (output.stores().iter()).try_for_each(|it| self.deliver(it, tag, event)),
            _ if only_reroutes(output) => output.stage().push(tag, &[event], self),
            kind => {
                (self.show)(Step::Note(&format!("goes to `{kind}`")));
                Ok(())
            }
        }
    }

    fn fail(
        &mut self,
        exit: Exit<'_>,
        (route_tag, tag): (&str, &str),
        event: Event<'_>,
    ) -> Result<(), Refusal> {
        let route_tag = Some(route_tag).filter(|&it| it == tag);
        let masks = self.routes.masks_ahead(self.label, route_tag, exit);
        let Some((tag, bytes)) = masks.apply(tag, event) else {
            return Ok(());
        };
        let record = Record::new(&bytes);
        let event = Event { record, ..event };
        let is_open = |&label: &usize| !self.is_after_error && label != self.label;
        let Some(label) = self.routes.find(ERROR_LABEL).filter(is_open) else {
            (self.show)(Step::Logged(&tag, event));
            return Ok(());
        };
        self.is_after_error = true;
        let routed = self.enter(label, &tag, event);
        self.is_after_error = false;
        routed
    }
}

fn only_reroutes(output: &Arc<dyn Output>) -> bool {
    match output.status().kind {
        "forest" => output.stores().iter().all(only_reroutes),
        kind => REROUTING_OUTPUTS.contains(&kind),
    }
}

impl Emitter for Trial<'_> {
    fn emit(
        &mut self,
        label: Option<&str>,
        tag: &str,
        events: &[Event<'_>],
    ) -> Result<(), Refusal> {
        let label = label.map_or(Some(self.label), |name| self.routes.find(name));
        let label = label.ok_or_else(|| Refusal("its label is another worker's".into()))?;
        (events.iter()).try_for_each(|&event| self.enter(label, tag, event))
    }

    fn emit_error(&mut self, tag: &str, event: Event<'_>, reason: &str) -> Result<(), Refusal> {
        (self.show)(Step::Fails(reason));
        self.fail(Exit::Output, (tag, tag), event)
    }
}
