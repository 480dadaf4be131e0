//! The two outputs of a collector that reads, and the frames for them. They deliver nothing.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use logchute_buffer::{Buffer, Key, Limit};
use logchute_core::api::{
    BoxFuture, Durable, Emitter, Format, Frame, OutputCounters, Position, Readiness, Receipt,
    Refusal, Scratch, Staging, StartError,
};
use logchute_core::testing;
use logchute_delivery::stepped::{Clock, SlotLimits, SteppedOutput};
use logchute_delivery::{Buffering, Defaults, Destination, Failure, Job, Plan, Sink};
use logchute_event::pack::MapWriter;
use logchute_event::{Event, Record, Value};

use crate::clients::{SharedBroker, number_in, pause};
use crate::submit::submit_all;

const KEY: &[u8] = b"\0all";

static BUFFERING: LazyLock<Buffering> = LazyLock::new(|| {
    let (section, context) = testing::section("<match>\n</match>");
    let defaults = Defaults {
        is_sliced: false,
        needs_slices: false,
        timekey: None,
    };
    Buffering::read(&section, &context, defaults).unwrap()
});

/// Whether a message goes to this output. Some go to both, and some to none.
pub fn is_for(output: usize, number: u32) -> bool {
    [[0, 1, 2, 5], [2, 3, 4, 5]][output].contains(&(number % 7))
}

struct Nowhere(Instant);

impl Sink for Nowhere {
    fn deliver(&self, _: &mut Job) -> Result<(), Failure> {
        unreachable!("no job is started")
    }
}

impl Destination for Nowhere {
    fn identity(&self) -> String {
        String::new()
    }

    fn key(&self, _: &str, _: i64, _: &[&[u8]]) -> Key {
        KEY.into()
    }

    fn carrier(&self, _: Arc<Buffer>, _: Arc<OutputCounters>) -> Result<Arc<dyn Sink>, StartError> {
        Ok(Arc::new(Self(self.0)))
    }
}

impl Format for Nowhere {
    fn write(&self, _: &str, event: Event<'_>, _: &mut Scratch, out: &mut Vec<u8>) {
        out.extend(event.record.get("n").and_then(Value::as_bytes).unwrap());
    }
}

impl Clock for Nowhere {
    fn wall_millis(&self) -> i64 {
        0
    }

    fn instant(&self) -> Instant {
        self.0
    }

    fn sleep(&self, _: Duration) -> BoxFuture<'static, ()> {
        unreachable!("only a receipt makes a frame wait for a time")
    }
}

impl Emitter for Nowhere {
    fn emit(&mut self, _: Option<&str>, _: &str, _: &[Event<'_>]) -> Result<(), Refusal> {
        unreachable!("a buffer keeps its events")
    }

    fn emit_error(&mut self, _: &str, _: Event<'_>, _: &str) -> Result<(), Refusal> {
        unreachable!("a buffer keeps its events")
    }
}

pub struct Output {
    pub buffer: Arc<Buffer>,
    pub stepped: SteppedOutput,
}

impl Output {
    pub fn start(buffer: Arc<Buffer>) -> Self {
        let nowhere = Arc::new(Nowhere(Instant::now()));
        let plan = Plan {
            name: String::new(),
            buffering: BUFFERING.clone(),
            format: nowhere.clone(),
            destination: nowhere.clone(),
        };
        let slots = SlotLimits { usual: 1, most: 1 };
        let stepped = SteppedOutput::start(plan, buffer.clone(), nowhere, slots).unwrap();
        Self { buffer, stepped }
    }

    /// All that it has stored.
    pub fn numbers(&self) -> Vec<u32> {
        let mut numbers = Vec::new();
        if let Some(batch) = self.buffer.plan(KEY, Limit::NONE).unwrap() {
            for records in self.buffer.read(batch.span) {
                numbers.extend(records.unwrap().iter().map(number_in));
            }
        }
        numbers
    }
}

/// A frame whose outputs are at times full, and at times refuse.
pub struct ModelFrame {
    broker: SharedBroker,
    /// The transactional id of its source.
    source: String,
    stagings: Vec<Box<dyn Staging>>,
}

impl ModelFrame {
    pub fn new(
        broker: &SharedBroker,
        source: &str,
        outputs: &[Output],
        numbers: &[u32],
    ) -> Result<Self, Refusal> {
        let mut stagings = Vec::new();
        for (index, output) in outputs.iter().enumerate() {
            let mut staging = None;
            for number in numbers.iter().filter(|&&it| is_for(index, it)) {
                let mut bytes = Vec::new();
                MapWriter::new(&mut bytes).field("n", Value::Bin(&number.to_le_bytes()));
                let event = Event {
                    time: testing::TIME,
                    record: Record::new(&bytes),
                };
                let staging = staging.get_or_insert_with(|| output.stepped.stage());
                staging.push("t", &[event], &mut Nowhere(Instant::now()))?;
            }
            stagings.extend(staging);
        }
        Ok(Self {
            broker: broker.clone(),
            source: source.to_owned(),
            stagings,
        })
    }
}

impl Frame for ModelFrame {
    fn emit(&mut self, _: &str, _: &[Event<'_>]) -> Result<(), Refusal> {
        unreachable!("it is filled as it is made")
    }

    fn set_position(&mut self, position: Position) {
        self.stagings
            .iter_mut()
            .for_each(|it| it.set_position(position));
    }

    fn check(&mut self) -> Result<Readiness, Refusal> {
        let mut broker = self.broker.lock();
        let is_unstored = broker.unstored.contains(&self.source);
        assert!(
            !is_unstored,
            "it waits for room with a claim that no other collector can store"
        );
        match (broker.fails(), broker.random.bool()) {
            (false, _) => Readiness::of_all(self.stagings.iter_mut().map(|it| it.check(None))),
            (true, true) => Err(Refusal("full".to_owned())),
            (true, false) => {
                let pauses = broker.random.u32(..40);
                Ok(Readiness::After(Box::pin(async move {
                    for _ in 0..pauses {
                        pause().await;
                    }
                })))
            }
        }
    }

    fn submit(
        mut self: Box<Self>,
        _: Option<Receipt>,
    ) -> BoxFuture<'static, Result<Durable, Refusal>> {
        let is_refused = self.broker.lock().fails() && self.stagings.pop().is_some();
        Box::pin(async move {
            let durable = submit_all(self.stagings, None).await?;
            match is_refused {
                true => Err(Refusal("the last output refuses".to_owned())),
                false => Ok(durable),
            }
        })
    }
}
