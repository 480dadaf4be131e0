//! Sorts the events of a frame by key and formats them, with no allocation per event.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use logchute_buffer::{Lane, Sealed, Transaction};
use logchute_core::api::{
    BoxFuture, Durable, Emitter, Position, Readiness, Receipt, Refusal, Scratch, Staging,
};
use logchute_core::plural::counted;
use logchute_event::{Event, text};

use crate::origin;
use crate::plan::Plan;
use crate::schedule::NO_SLICE;
use crate::writer::{BufferWriter, OpenFrame};

/// The cache of lanes is emptied at this size, since many slices and tags may share one file.
const MAX_SIGNATURES: usize = 100_000;

pub fn begin(plan: &Arc<Plan>, writer: Option<&Arc<BufferWriter>>) -> Box<dyn Staging> {
    begin_with(plan, writer, true)
}

pub fn begin_with(
    plan: &Arc<Plan>,
    writer: Option<&Arc<BufferWriter>>,
    needs_room: bool,
) -> Box<dyn Staging> {
    let Some(writer) = writer else {
        return Box::new(NotStarted);
    };
    let mut open_frame = writer.open_frame();
    open_frame.needs_room = needs_room;
    let sorter = Sorter {
        plan: plan.clone(),
        transaction: writer.buffer().transaction(),
        now_millis: open_frame.now_millis(),
        scratch: Scratch::default(),
        slice: 0..0,
        is_late: false,
        late_events: 0,
        signature: Vec::new(),
        ends: Vec::new(),
        lanes: HashMap::new(),
    };
    Box::new(Staged {
        plan: plan.clone(),
        open_frame,
        sorter: Some(sorter),
        sealed: Sealed::default(),
        late_events: 0,
    })
}

/// An output's share of a frame.
struct Staged {
    plan: Arc<Plan>,
    open_frame: OpenFrame,
    /// `None` once its records are in `sealed`.
    sorter: Option<Sorter>,
    sealed: Sealed,
    late_events: u64,
}

struct Sorter {
    plan: Arc<Plan>,
    transaction: Transaction,
    /// When the frame was begun.
    now_millis: i64,
    scratch: Scratch,
    /// The slice of the last event.
    slice: Range<i64>,
    is_late: bool,
    late_events: u64,
    /// The last event's field values, tag and slice, and then where each value ends.
    signature: Vec<u8>,
    ends: Vec<usize>,
    /// The place and the origin for each signature.
    lanes: HashMap<Vec<u8>, (Place, Vec<u8>)>,
}

/// The lane of an event, and the placeholder that gives nothing in its path, if one does.
type Place = (Lane, Option<Arc<str>>);

impl Sorter {
    fn enter_slice(&mut self, moment: i64) {
        let schedule = &self.plan.buffering.schedule;
        let slices = schedule.slices.as_ref();
        self.slice = slices.map_or(NO_SLICE..i64::MAX, |slices| slices.around(moment));
        self.is_late = slices.is_some() && schedule.waited_at(self.slice.end) < self.now_millis;
    }

    /// The place of `event`. Its lane is given its origin.
    fn lane(&mut self, tag: &str, event: Event<'_>) -> io::Result<Place> {
        let Self {
            signature, ends, ..
        } = self;
        signature.clear();
        ends.clear();
        for field in self.plan.stored_fields() {
            if let Some(value) = field.get(event.record) {
                text::to_s(value, signature);
            }
            ends.push(signature.len());
        }
        signature.extend_from_slice(tag.as_bytes());
        signature.extend(self.slice.start.to_le_bytes());
        signature.extend(ends.iter().flat_map(|end| end.to_le_bytes()));
        if let Some((place, origin)) = self.lanes.get(signature.as_slice()) {
            self.transaction.set_origin(place.0, origin);
            return Ok(place.clone());
        }

        let starts = std::iter::once(&0).chain(ends.iter());
        let values: Vec<&[u8]> = starts
            .zip(ends.iter())
            .map(|(&start, &end)| &signature[start..end])
            .collect();
        let (destination, slice) = (&self.plan.destination, self.slice.start);
        let key = destination.key(tag, slice, &values[..destination.fields().len()]);
        let lane = self.transaction.lane(&key)?;
        let origin = origin::encode(tag, slice, self.plan.stored_fields(), &values);
        self.transaction.set_origin(lane, &origin);
        let limit = self.plan.buffering.settings.max_waiting_files.get();
        if self.transaction.lanes() as u64 > limit {
            return Err(io::Error::other(format!(
                "it is for more than {} (`max_waiting_files`)",
                counted(limit, "file")
            )));
        }
        if self.lanes.len() >= MAX_SIGNATURES {
            self.lanes.clear();
        }
        let template = destination.template();
        let empty = template.and_then(|it| it.empty_placeholder(tag, &values));
        let place = (lane, empty.map(Arc::from));
        self.lanes
            .insert(signature.clone(), (place.clone(), origin));
        Ok(place)
    }

    fn sort(&mut self, tag: &str, events: &[Event<'_>]) -> io::Result<()> {
        let depends_on_record = self.plan.stored_fields().next().is_some();
        let (mut last_place, mut empty, mut empty_events) = (None::<Place>, None, 0);
        for &event in events {
            if !self.slice.contains(&event.time.seconds) {
                self.enter_slice(event.time.seconds);
                last_place = None;
            }
            let (lane, placeholder) = match &last_place {
                Some(place) if !depends_on_record => place,
                _ => &*last_place.insert(self.lane(tag, event)?),
            };
            if let Some(placeholder) = placeholder {
                empty.get_or_insert_with(|| placeholder.clone());
                empty_events += 1;
            }
            let write =
                |out: &mut Vec<u8>| self.plan.format.write(tag, event, &mut self.scratch, out);
            self.transaction.push(*lane, self.slice.start, write)?;
            self.late_events += u64::from(self.is_late);
        }
        if let Some((name, warning)) = empty.zip(self.plan.destination.empty_placeholders()) {
            let fix = "set it in a record_transformer filter, or change the path";
            let message = format_args!(
                "`{name}` in the path gives nothing for an event tagged {tag:?}; {fix}"
            );
            warning.raise(empty_events, message);
        }
        Ok(())
    }
}

fn refusal(plan: &Plan, error: &io::Error) -> Refusal {
    Refusal(format!(
        "the buffer of {} cannot take the frame: {error}",
        plan.name
    ))
}

impl Staged {
    fn seal(&mut self) -> Result<(), Refusal> {
        if let Some(sorter) = self.sorter.take() {
            self.late_events = sorter.late_events;
            let sealed = sorter.transaction.seal(self.open_frame.now_millis());
            self.sealed = sealed.map_err(|error| refusal(&self.plan, &error))?;
        }
        Ok(())
    }

    fn detects_resends(&self) -> bool {
        self.plan.buffering.settings.detect_resends && self.open_frame.position.is_none()
    }
}

impl Staging for Staged {
    fn push(
        &mut self,
        tag: &str,
        events: &[Event<'_>],
        _: &mut dyn Emitter,
    ) -> Result<(), Refusal> {
        let sorted = match &mut self.sorter {
            Some(sorter) => sorter.sort(tag, events),
            None => Err(io::Error::other("events were pushed after the check")),
        };
        sorted.map_err(|error| refusal(&self.plan, &error))
    }

    fn set_position(&mut self, position: Position) {
        self.open_frame.position = Some(position);
    }

    fn has_position(&self) -> bool {
        self.open_frame.is_replay()
    }

    fn check(&mut self, receipt: Option<&Receipt>) -> Result<Readiness, Refusal> {
        self.seal()?;
        let receipt = receipt.filter(|_| self.detects_resends());
        self.open_frame.check(&self.plan, &self.sealed, receipt)
    }

    fn has_stored(&self, receipt: &Receipt) -> bool {
        self.detects_resends() && self.open_frame.is_resend(receipt)
    }

    fn submit(
        mut self: Box<Self>,
        receipt: Option<Receipt>,
    ) -> BoxFuture<'static, Result<Durable, Refusal>> {
        let sealing = self.seal();
        let receipt = receipt.filter(|_| self.detects_resends());
        let Self {
            plan,
            open_frame,
            sealed,
            late_events,
            ..
        } = *self;
        Box::pin(async move {
            sealing?;
            open_frame.submit(&plan, sealed, receipt, late_events).await
        })
    }
}

struct NotStarted;

impl Staging for NotStarted {
    fn push(&mut self, _: &str, _: &[Event<'_>], _: &mut dyn Emitter) -> Result<(), Refusal> {
        Err(Refusal("the output has not started".to_owned()))
    }

    fn submit(self: Box<Self>, _: Option<Receipt>) -> BoxFuture<'static, Result<Durable, Refusal>> {
        Box::pin(async { Err(Refusal("the output has not started".to_owned())) })
    }
}
