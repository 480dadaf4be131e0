//! An output for unit tests, which delivers nowhere.

use std::sync::Arc;

use logchute_buffer::{Buffer, Key};
use logchute_core::api::{Format, OutputCounters, Scratch, StartError};
use logchute_core::testing;
use logchute_event::Event;

use crate::destination::{Destination, Failure, Job, Sink};
use crate::plan::Plan;
use crate::settings::{Buffering, Defaults};

/// The tests say how each job ends.
pub struct Nowhere;

impl Sink for Nowhere {
    fn deliver(&self, _: &mut Job) -> Result<(), Failure> {
        unreachable!("a scheduler runs no job")
    }
}

impl Destination for Nowhere {
    fn identity(&self) -> String {
        "nowhere".to_owned()
    }

    fn key(&self, tag: &str, _: i64, _: &[&[u8]]) -> Key {
        tag.as_bytes().into()
    }

    fn carrier(&self, _: Arc<Buffer>, _: Arc<OutputCounters>) -> Result<Arc<dyn Sink>, StartError> {
        Ok(Arc::new(Self))
    }
}

impl Format for Nowhere {
    fn write(&self, _: &str, event: Event<'_>, _: &mut Scratch, out: &mut Vec<u8>) {
        out.extend(event.record.bytes());
    }
}

/// The plan of an output with these lines in its `<buffer>`.
pub fn plan(lines: &str) -> Arc<Plan> {
    let (section, context) =
        testing::section(&format!("<match>\n<buffer>\n{lines}\n</buffer>\n</match>"));
    let defaults = Defaults {
        is_sliced: false,
        needs_slices: false,
        timekey: None,
    };
    Arc::new(Plan {
        name: "test".to_owned(),
        buffering: Buffering::read(&section, &context, defaults).unwrap(),
        format: Arc::new(Nowhere),
        destination: Arc::new(Nowhere),
    })
}
