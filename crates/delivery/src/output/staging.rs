//! Sorts the events of a frame by key and formats them, with no allocation per event.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use logchute_buffer::{Lane, Sealed, Transaction};
use logchute_core::api::{
    BoxFuture, Durable, Emitter, Position, Readiness, Receipt, Refusal, Scratch, Staging,
};
use logchute_core::placeholder::PathTemplate;
use logchute_core::plural::counted;
use logchute_event::{Event, text};

use crate::late::Bound;
use crate::origin;
use crate::plan::Plan;
use crate::schedule::NO_SLICE;
use crate::writer::{BufferWriter, OpenFrame, Untimely};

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
        filing: Filing::default(),
        untimely: Untimely::default(),
        signature: Vec::new(),
        ends: Vec::new(),
        lanes: HashMap::new(),
        timed_origin: plan.destination.has_manifest().then(Vec::new),
    };
    Box::new(Staged {
        plan: plan.clone(),
        open_frame,
        sorter: Some(sorter),
        sealed: Sealed::default(),
        untimely: Untimely::default(),
    })
}

/// An output's share of a frame.
struct Staged {
    plan: Arc<Plan>,
    open_frame: OpenFrame,
    /// `None` once its records are in `sealed`.
    sorter: Option<Sorter>,
    sealed: Sealed,
    untimely: Untimely,
}

/// What an event's time says about its file.
#[derive(Default)]
pub struct Filing {
    /// The seconds that are filed alike. Only an event outside them costs a new look.
    times: Range<i64>,
    pub slice: i64,
    /// The slice is over and waited for.
    is_late: bool,
    beyond: Option<Bound>,
}

impl Filing {
    /// For an event of second `time` that arrives at `now_millis`.
    pub fn of(plan: &Plan, time: i64, now_millis: i64) -> Self {
        let (schedule, now) = (&plan.buffering.schedule, now_millis / 1000);
        let unbounded = (None, i64::MIN..i64::MAX);
        let late = plan.destination.late();
        let (beyond, alike) = late.map_or(unbounded, |late| late.judge(time, now));
        let (slices, moment) = (schedule.slices.as_ref(), beyond.map_or(time, |_| now));
        let slice = slices.map_or(NO_SLICE..i64::MAX, |slices| slices.around(moment));
        Self {
            times: match beyond {
                Some(_) => alike,
                None => slice.start.max(alike.start)..slice.end.min(alike.end),
            },
            slice: slice.start,
            is_late: slices.is_some() && schedule.waited_at(slice.end) < now_millis,
            beyond,
        }
    }

    /// The path for late data, if the event goes there.
    pub fn late_path<'a>(&self, plan: &'a Plan) -> Option<&'a PathTemplate> {
        self.beyond?;
        plan.destination.late()?.path.as_ref()
    }
}

struct Sorter {
    plan: Arc<Plan>,
    transaction: Transaction,
    /// When the frame was begun.
    now_millis: i64,
    scratch: Scratch,
    /// That of the last event.
    filing: Filing,
    untimely: Untimely,
    /// The last event's field values, tag and slice, where each value ends, and which path it takes.
    signature: Vec<u8>,
    ends: Vec<usize>,
    /// The place and the origin for each signature.
    lanes: HashMap<Vec<u8>, (Place, Vec<u8>)>,
    /// Set if the buffer has a manifest, which needs the events' times.
    timed_origin: Option<Vec<u8>>,
}

/// The lane of an event, and the placeholder that gives nothing in its path, if one does.
type Place = (Lane, Option<Arc<str>>);

/// The origin to store for `event`, which has its second if there is a `scratch` for that.
fn timed<'a>(scratch: &'a mut Option<Vec<u8>>, origin: &'a [u8], event: Event<'_>) -> &'a [u8] {
    scratch.as_mut().map_or(origin, |scratch| {
        origin::with_second(origin, event.time.seconds, scratch);
        scratch
    })
}

impl Sorter {
    /// The place of `event`. Its lane is given its origin.
    fn lane(&mut self, tag: &str, event: Event<'_>) -> io::Result<Place> {
        let Self {
            signature, ends, ..
        } = self;
        signature.clear();
        ends.clear();
        let late_path = self.filing.late_path(&self.plan);
        let late_fields = late_path.map_or(&[][..], PathTemplate::fields);
        let fields = || self.plan.stored_fields().chain(late_fields);
        for field in fields() {
            if let Some(value) = field.get(event.record) {
                text::to_s(value, signature);
            }
            ends.push(signature.len());
        }
        signature.extend_from_slice(tag.as_bytes());
        signature.extend(self.filing.slice.to_le_bytes());
        signature.extend(ends.iter().flat_map(|end| end.to_le_bytes()));
        signature.push(u8::from(late_path.is_some()));
        if let Some((place, origin)) = self.lanes.get(signature.as_slice()) {
            let origin = timed(&mut self.timed_origin, origin, event);
            self.transaction.set_origin(place.0, origin);
            return Ok(place.clone());
        }

        let starts = std::iter::once(&0).chain(ends.iter());
        let values: Vec<&[u8]> = starts
            .zip(ends.iter())
            .map(|(&start, &end)| &signature[start..end])
            .collect();
        let (destination, slice) = (&self.plan.destination, self.filing.slice);
        let in_path = match late_path {
            Some(_) => &values[values.len() - late_fields.len()..],
            None => &values[..destination.fields().len()],
        };
        let key = match late_path {
            Some(path) => destination.key_at(path, tag, slice, in_path),
            None => destination.key(tag, slice, in_path),
        };
        let lane = self.transaction.lane(&key)?;
        let origin = origin::encode(tag, slice, fields(), &values);
        let stored = timed(&mut self.timed_origin, &origin, event);
        self.transaction.set_origin(lane, stored);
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
        let template = late_path.or(destination.template());
        let empty = template.and_then(|it| it.empty_placeholder(tag, in_path));
        let place = (lane, empty.map(Arc::from));
        self.lanes
            .insert(signature.clone(), (place.clone(), origin));
        Ok(place)
    }

    fn sort(&mut self, tag: &str, mut events: &[Event<'_>]) -> io::Result<()> {
        while let Some(first) = events.first() {
            let time = first.time.seconds;
            if !self.filing.times.contains(&time) {
                self.filing = Filing::of(&self.plan, time, self.now_millis);
            }
            let count = self.sort_alike(tag, events)?;
            events = &events[count..];
            self.untimely.late += count as u64 * u64::from(self.filing.is_late);
            if let Some(bound) = self.filing.beyond
                && let Some(late) = self.plan.destination.late()
            {
                self.untimely.out_of_bounds += count as u64;
                late.warn(
                    bound,
                    tag,
                    count as u64,
                    time.abs_diff(self.now_millis / 1000),
                );
            }
        }
        Ok(())
    }

    /// Sorts the first event and those right after it that are filed alike, and says how many.
    fn sort_alike(&mut self, tag: &str, events: &[Event<'_>]) -> io::Result<usize> {
        let late_path = self.filing.late_path(&self.plan);
        let depends_on_record = self.plan.stored_fields().next().is_some()
            || late_path.is_some_and(|it| !it.fields().is_empty());
        let (mut last_place, mut empty, mut empty_events) = (None::<Place>, None, 0);
        let (mut count, mut second) = (0, 0);
        for &event in events {
            if !self.filing.times.contains(&event.time.seconds) && count > 0 {
                break;
            }
            if std::mem::replace(&mut second, event.time.seconds) != event.time.seconds
                && self.timed_origin.is_some()
            {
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
            self.transaction.push(*lane, self.filing.slice, write)?;
            count += 1;
        }
        if let Some((name, warning)) = empty.zip(self.plan.destination.empty_placeholders()) {
            let fix = "set it in a record_transformer filter, or change the path";
            let message = format_args!(
                "`{name}` in the path gives nothing for an event tagged {tag:?}; {fix}"
            );
            warning.raise(empty_events, message);
        }
        Ok(count)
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
            self.untimely = sorter.untimely;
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
            untimely,
            ..
        } = *self;
        Box::pin(async move {
            sealing?;
            open_frame.submit(&plan, sealed, receipt, untimely).await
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
