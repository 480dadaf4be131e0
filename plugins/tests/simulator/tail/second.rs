//! A second output for the tailed lines, on a disk of its own. It delivers nothing.

use std::sync::Arc;

use logchute_buffer::{Buffer, Key, Limit};
use logchute_core::api::{Format, OutputCounters, Scratch, StartError};
use logchute_core::testing;
use logchute_delivery::stepped::{Clock, SlotLimits, SteppedOutput};
use logchute_delivery::{Buffering, Defaults, Destination, Failure, Job, Plan, Sink};
use logchute_event::Event;

const KEY: &[u8] = b"\0second";

struct Nowhere;

impl Sink for Nowhere {
    fn deliver(&self, _: &mut Job) -> Result<(), Failure> {
        unreachable!("no job is started")
    }
}

impl Destination for Nowhere {
    fn identity(&self) -> String {
        "nowhere".to_owned()
    }

    fn key(&self, _: &str, _: i64, _: &[&[u8]]) -> Key {
        KEY.into()
    }

    fn carrier(&self, _: Arc<Buffer>, _: Arc<OutputCounters>) -> Result<Arc<dyn Sink>, StartError> {
        Ok(Arc::new(Self))
    }
}

impl Format for Nowhere {
    fn write(&self, _: &str, event: Event<'_>, _: &mut Scratch, out: &mut Vec<u8>) {
        let (_, line) = event.record.entries().next().unwrap();
        out.extend(line.as_bytes().unwrap());
    }
}

pub struct SecondOutput {
    pub buffer: Arc<Buffer>,
    pub output: SteppedOutput,
}

impl SecondOutput {
    pub fn start(buffer: Arc<Buffer>, clock: Arc<dyn Clock>) -> Self {
        let (section, context) = testing::section("<match>\n</match>");
        let defaults = Defaults {
            is_sliced: false,
            needs_slices: false,
            timekey: None,
        };
        let plan = Plan {
            name: "second".to_owned(),
            buffering: Buffering::read(&section, &context, defaults).unwrap(),
            format: Arc::new(Nowhere),
            destination: Arc::new(Nowhere),
        };
        let slots = SlotLimits { usual: 1, most: 1 };
        let output = SteppedOutput::start(plan, buffer.clone(), clock, slots).unwrap();
        Self { buffer, output }
    }

    /// All that it has stored.
    pub fn text(&self) -> String {
        let mut bytes = Vec::new();
        if let Some(batch) = self.buffer.plan(KEY, Limit::NONE).unwrap() {
            for records in self.buffer.read(batch.span) {
                bytes.extend(records.unwrap().iter().flatten());
            }
        }
        String::from_utf8(bytes).unwrap()
    }
}
