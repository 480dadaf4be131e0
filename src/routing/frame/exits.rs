//! The ways out of a route: errors, and what a filter that holds events lets go.

use logchute_core::api::{Emitter, Refusal, Target, WITHHELD};
use logchute_event::{Event, Record, json};

use super::{Place, RoutedFrame, shown};
use crate::routing::ERROR_LABEL;
use crate::routing::label::Route;
use crate::routing::masks::Exit;

impl RoutedFrame {
    /// Routes events that the filter at `exit` has held, and after which `next` is their route.
    ///
    /// Events that cannot be masked on another way take the next rule, so that none is withheld.
    pub(in crate::routing) fn resume(
        &mut self,
        (exit, next): (Exit<'_>, &Route),
        target: Target<'_>,
        tag: &str,
        events: &[Event<'_>],
    ) -> Result<(), Refusal> {
        let label = self.place.label;
        match target {
            Target::Label(name)
                if let masks = self.routes.masks_bypassed((label, tag, exit), name)
                    && masks.can_mask() =>
            {
                for &event in events {
                    if let Some((tag, bytes)) = masks.apply(tag, event) {
                        let record = Record::new(&bytes);
                        Emitter::emit(self, Some(name), &tag, &[Event { record, ..event }])?;
                    }
                }
            }
            Target::ErrorOrNextRule(reason)
                if self.error_label().is_some()
                    && self.routes.masks_ahead(label, Some(tag), exit).can_mask() =>
            {
                self.resume((exit, next), Target::Error(reason), tag, events)?;
            }
            Target::Error(reason) => {
                (events.iter()).try_for_each(|&event| self.fail(exit, tag, event, reason))?;
            }
            Target::NextRule | Target::Label(_) | Target::ErrorOrNextRule(_) => {
                self.filter(&next.filters, next.output.as_ref(), tag, events)?;
            }
        }
        self.check_for_loop()
    }

    /// `@ERROR`, if errors may go there from here.
    fn error_label(&self) -> Option<usize> {
        let is_open = |&label: &usize| !self.place.is_after_error && label != self.place.label;
        self.routes.find(ERROR_LABEL).filter(is_open)
    }

    /// Sends an event to `@ERROR` or to the log, after the masks that it has not reached.
    pub(super) fn fail(
        &mut self,
        exit: Exit<'_>,
        tag: &str,
        event: Event<'_>,
        reason: &str,
    ) -> Result<(), Refusal> {
        self.tally.errors += 1;
        let route_tag = Some(tag).filter(|_| !self.is_tag_masked);
        let masks = self.routes.masks_ahead(self.place.label, route_tag, exit);
        let Some((tag, bytes)) = masks.apply(tag, event) else {
            return Ok(());
        };
        let record = Record::new(&bytes);
        if !masks.can_mask() {
            let message = "the record of an error event is withheld, since a mask on its route \
                           looks for fields that it may not have yet; try such an event with \
                           `logchute check --line`";
            self.routes.withheld_event.raise(1, message);
        }
        // A reason may quote any part of the record, and no rule would know it there.
        let is_withheld = !masks.is_empty() || self.routes.masks_errors();
        let reason = if is_withheld { WITHHELD } else { shown(reason) };
        let filter = match exit {
            Exit::Filter(filter) if is_withheld => Some(filter.name.as_str()),
            _ => None,
        };
        let Some(label) = self.error_label() else {
            let mut text = Vec::new();
            json::write(record.bytes(), json::Style::Generate, &mut text);
            tracing::warn!(
                reason,
                filter,
                tag = shown(&tag),
                time = event.time.seconds,
                record = shown(&String::from_utf8_lossy(&text)),
                "dump an error event; a <label @ERROR> would keep it",
            );
            return Ok(());
        };
        tracing::warn!(
            reason,
            filter,
            tag = shown(&tag),
            "send an error event to @ERROR"
        );
        let to = Place {
            label,
            is_after_error: true,
            ..self.place
        };
        self.reroute(to, &tag, &[Event { record, ..event }])
    }
}
