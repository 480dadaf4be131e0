//! One frame on its way. The work is done per run of events, so no event costs an allocation.

mod exits;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use logchute_core::api::{
    BoxFuture, Durable, Emitter, Filtered, Frame, Output, Position, Readiness, Receipt, Refusal,
    Staging, WITHHELD,
};
use logchute_event::{Event, Record, Time};

use super::Routes;
use super::deferred::DeferredRun;
use super::label::SharedFilter;
use super::masks::{Exit, tag_after};
use super::submit::submit_all;

/// How often one event may be routed again before that counts as a loop.
pub(super) const MAX_HOPS: usize = 32;
/// A filter passes this many events on at a time, so that what they rebuild stays in the cache.
const FILTER_BATCH: usize = 512;
/// A filter also passes its events on once it has rebuilt this many bytes, since it may enlarge
/// them.
const FILTER_BATCH_BYTES: usize = 1 << 20;
/// How much of a tag or record a log line shows.
const MAX_SHOWN_BYTES: usize = 2048;

/// Where events are at the moment.
#[derive(Clone, Copy)]
struct Place {
    label: usize,
    hops: usize,
    /// An error on the way from `@ERROR` must not lead back to it.
    is_after_error: bool,
}

/// Counted on submission, because a frame that is dropped will be sent again.
#[derive(Default)]
struct Tally {
    unmatched: u64,
    first_unmatched_tag: Option<String>,
    filtered: u64,
    errors: u64,
}

/// One output's share of the frame.
struct Share {
    output: Arc<dyn Output>,
    /// `None` while it is at work, since it may route events back into this frame.
    staging: Option<Box<dyn Staging>>,
    /// The events that came back to this output meanwhile.
    deferred: Vec<(Place, DeferredRun)>,
}

pub(super) struct RoutedFrame {
    routes: Arc<Routes>,
    place: Place,
    shares: Vec<Share>,
    tally: Tally,
    position: Option<Position>,
    has_ack: bool,
    /// This is never cleared, so that a `<store ignore_error>` cannot keep a routing loop going.
    looped: Option<Refusal>,
    /// Whether the events at hand no longer have the tag that they came with.
    is_tag_masked: bool,
    pub(super) holders_passed: u8,
}

/// What is left of an event after a filter.
enum Passed<'a> {
    Same(Event<'a>),
    Rebuilt(Time, Range<usize>),
}

impl RoutedFrame {
    pub(super) fn new(routes: Arc<Routes>, label: usize) -> Self {
        Self {
            routes,
            place: Place {
                label,
                hops: 0,
                is_after_error: false,
            },
            shares: Vec::new(),
            tally: Tally::default(),
            position: None,
            has_ack: true,
            looped: None,
            is_tag_masked: false,
            holders_passed: 0,
        }
    }

    fn route(&mut self, tag: &str, events: &[Event<'_>]) -> Result<(), Refusal> {
        let route = self.routes.labels[self.place.label].route(tag);
        let output = route.output.as_ref();
        if route.filters.is_empty() {
            return self.deliver(output, tag, events);
        }
        self.filter(&route.filters, output, tag, events)
    }

    fn reroute(&mut self, to: Place, tag: &str, events: &[Event<'_>]) -> Result<(), Refusal> {
        if to.hops == MAX_HOPS {
            // A tag may hold a field's text, and a refusal may be sent to the client.
            let tag = if self.routes.has_masks { WITHHELD } else { tag };
            self.looped = Some(Refusal(format!(
                "the conf routes the tag {:?} in a loop through {}; \
                 see that a rewritten or relabelled event does not match the same rule again",
                shown(tag),
                self.routes.labels[to.label].name(),
            )));
        }
        self.check_for_loop()?;
        let hops = to.hops + 1;
        let from = std::mem::replace(&mut self.place, Place { hops, ..to });
        let routed = self.route(tag, events);
        self.place = from;
        routed
    }

    fn stagings(&mut self) -> impl Iterator<Item = &mut Box<dyn Staging>> {
        self.shares.iter_mut().filter_map(|it| it.staging.as_mut())
    }

    /// Gives every output the frame's position, once no further output can join.
    fn label_stagings(&mut self) {
        if let Some(position) = self.position.take() {
            self.stagings().for_each(|it| it.set_position(position));
        }
    }

    fn check_for_loop(&self) -> Result<(), Refusal> {
        self.looped.clone().map_or(Ok(()), Err)
    }

    fn filter(
        &mut self,
        filters: &[SharedFilter],
        output: Option<&Arc<dyn Output>>,
        tag: &str,
        events: &[Event<'_>],
    ) -> Result<(), Refusal> {
        let Some((filter, later)) = filters.split_first() else {
            return self.deliver(output, tag, events);
        };
        let (mut rest, next_tag) = (events, tag_after(filter, tag));
        while !rest.is_empty() {
            let mut rebuilt = Vec::new();
            let passed = self.apply(filter, tag, &mut rest, &mut rebuilt)?;
            let event = |passed| match passed {
                Passed::Same(event) => event,
                Passed::Rebuilt(time, range) => Event {
                    time,
                    record: Record::new(&rebuilt[range]),
                },
            };
            let events: Vec<Event<'_>> = passed.into_iter().map(event).collect();
            let was_tag_masked = self.is_tag_masked;
            self.is_tag_masked |= matches!(next_tag, Cow::Owned(_));
            let routed = self.filter(later, output, &next_tag, &events);
            self.is_tag_masked = was_tag_masked;
            routed?;
        }
        Ok(())
    }

    /// Takes a batch off the front of `events` through one filter.
    fn apply<'a>(
        &mut self,
        filter: &SharedFilter,
        tag: &str,
        events: &mut &[Event<'a>],
        rebuilt: &mut Vec<u8>,
    ) -> Result<Vec<Passed<'a>>, Refusal> {
        let mut passed = Vec::with_capacity(events.len().min(FILTER_BATCH));
        while passed.len() < FILTER_BATCH
            && rebuilt.len() < FILTER_BATCH_BYTES
            && let Some(&event) = events.split_off_first()
        {
            let start = rebuilt.len();
            let mut verdict = filter.plugin.apply(tag, event, rebuilt);
            self.tally.filtered += u64::from(verdict == Filtered::Drop);
            if let Filtered::Error { reason, then } = verdict {
                let changed = filter.plugin.failed_record(tag, event);
                let record = changed.as_deref().map_or(event.record, Record::new);
                let event = Event { record, ..event };
                self.fail(Exit::Filter(filter), tag, event, &reason)?;
                verdict = *then;
            }
            match verdict {
                Filtered::Keep => passed.push(Passed::Same(event)),
                Filtered::Replace(time) => passed.push(Passed::Rebuilt(time, start..rebuilt.len())),
                Filtered::Split(records) => {
                    let mut end = start;
                    for (time, len) in records {
                        end += len;
                        passed.push(Passed::Rebuilt(time, end - len..end));
                    }
                }
                Filtered::Drop | Filtered::Error { .. } => rebuilt.truncate(start),
            }
        }
        filter.passed.add(passed.len() as u64);
        Ok(passed)
    }

    fn deliver(
        &mut self,
        output: Option<&Arc<dyn Output>>,
        tag: &str,
        events: &[Event<'_>],
    ) -> Result<(), Refusal> {
        if events.is_empty() {
            return Ok(());
        }
        let Some(output) = output else {
            self.tally.unmatched += events.len() as u64;
            (self.tally.first_unmatched_tag).get_or_insert_with(|| shown(tag).into());
            let label = self.routes.labels[self.place.label].name();
            tracing::warn!(
                tag = shown(tag),
                label,
                "no patterns matched, so events are discarded"
            );
            return Ok(());
        };
        let is_for_output = |share: &Share| Arc::ptr_eq(&share.output, output);
        let is_idle = |share: &Share| is_for_output(share) && share.staging.is_some();
        if let Some(index) = self.shares.iter().position(is_idle) {
            return self.push(index, tag, events);
        }
        // A second staging would split what a store gets into two syncs with one receipt. An
        // output that only reroutes can have one, and its events then keep their order.
        if let Some(busy) = self.shares.iter_mut().find(|share| is_for_output(share))
            && !output.stores().is_empty()
        {
            let run = DeferredRun::new(tag, events);
            busy.deferred.push((self.place, run));
            return Ok(());
        }
        self.shares.push(Share {
            output: output.clone(),
            staging: Some(output.stage()),
            deferred: Vec::new(),
        });
        self.push(self.shares.len() - 1, tag, events)
    }

    /// Gives events to an idle share, and then those that it has routed back to itself.
    fn push(&mut self, index: usize, tag: &str, events: &[Event<'_>]) -> Result<(), Refusal> {
        let staging = self.shares[index].staging.take();
        let mut staging = staging.expect("the share is idle");
        let pushed = staging.push(tag, events, self);
        let share = &mut self.shares[index];
        share.staging = Some(staging);
        let deferred = std::mem::take(&mut share.deferred);
        pushed?;
        for (place, run) in deferred {
            self.check_for_loop()?;
            let from = std::mem::replace(&mut self.place, place);
            let pushed = self.push(index, run.tag(), &run.events());
            self.place = from;
            pushed?;
        }
        Ok(())
    }
}

impl Emitter for RoutedFrame {
    fn emit(
        &mut self,
        label: Option<&str>,
        tag: &str,
        events: &[Event<'_>],
    ) -> Result<(), Refusal> {
        let mut to = self.place;
        if let Some(name) = label {
            let missing = || Refusal(format!("there is no <label {name}> for this worker"));
            to.label = self.routes.find(name).ok_or_else(missing)?;
        }
        self.reroute(to, tag, events)
    }

    fn emit_error(&mut self, tag: &str, event: Event<'_>, reason: &str) -> Result<(), Refusal> {
        self.fail(Exit::Output, tag, event, reason)
    }

    fn has_ack(&self) -> bool {
        self.has_ack
    }

    fn holders_passed(&self) -> u8 {
        self.holders_passed
    }
}

impl Frame for RoutedFrame {
    fn emit(&mut self, tag: &str, events: &[Event<'_>]) -> Result<(), Refusal> {
        self.routes.checks.apply(tag, events)?;
        self.route(tag, events)?;
        self.check_for_loop()
    }

    fn emit_error(&mut self, tag: &str, event: Event<'_>, reason: &str) -> Result<(), Refusal> {
        self.fail(Exit::Input, tag, event, reason)?;
        self.check_for_loop()
    }

    fn check(&mut self) -> Result<Readiness, Refusal> {
        self.label_stagings();
        Readiness::of_all(self.stagings().map(|it| it.check(None)))
    }

    fn set_position(&mut self, position: Position) {
        self.position = Some(position);
    }

    fn set_without_ack(&mut self) {
        self.has_ack = false;
    }

    fn submit(
        mut self: Box<Self>,
        receipt: Option<Receipt>,
    ) -> BoxFuture<'static, Result<Durable, Refusal>> {
        self.label_stagings();
        let Self {
            routes,
            shares,
            tally,
            ..
        } = *self;
        let stagings = shares.into_iter().filter_map(|share| share.staging);
        let stagings = Vec::from_iter(stagings);
        Box::pin(async move {
            let durable = submit_all(stagings, receipt).await?;
            let counters = routes.pipeline.routing();
            counters.unmatched.add(tally.unmatched);
            if let Some(tag) = tally.first_unmatched_tag {
                counters.last_unmatched.note(tag);
            }
            counters.filtered.add(tally.filtered);
            counters.errors.add(tally.errors);
            Ok(durable)
        })
    }
}

fn shown(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_SHOWN_BYTES)]
}
