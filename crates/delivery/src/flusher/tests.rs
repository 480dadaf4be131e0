use std::any::Any;
use std::sync::OnceLock;

use logchute_buffer::Buffer;
use logchute_buffer::disk::MemoryDisk;
use logchute_core::api::{Output, OutputStatus, Staging};

use super::*;
use crate::destination::{Destination, Sink};
use crate::testing::{self, Nowhere};

/// Its guard is a lock, which the sink of a real output also needs for other work.
#[derive(Clone, Default)]
struct Guarding {
    guard: Arc<Mutex<()>>,
}

impl Sink for Guarding {
    fn due(&self, _: &Key, timing: &FlushTiming) -> Option<i64> {
        assert!(!self.guard.is_locked(), "this would be a deadlock");
        timing.flush_at
    }

    fn guard_exit(&self, _: &Key, exit: &dyn Fn() -> Result<(), Failure>) -> Result<(), Failure> {
        let _guard = self.guard.lock();
        exit()
    }

    fn deliver(&self, _: &mut Job) -> Result<(), Failure> {
        unreachable!("the test only gives up")
    }
}

impl Destination for Guarding {
    fn identity(&self) -> String {
        Nowhere.identity()
    }

    fn key(&self, tag: &str, slice: i64, values: &[&[u8]]) -> Key {
        Nowhere.key(tag, slice, values)
    }

    fn carrier(&self, _: Arc<Buffer>, _: Arc<OutputCounters>) -> Result<Arc<dyn Sink>, StartError> {
        Ok(Arc::new(self.clone()))
    }
}

impl Output for Nowhere {
    fn stage(&self) -> Box<dyn Staging> {
        unreachable!("a secondary gets no frames")
    }

    fn status(&self) -> OutputStatus {
        unreachable!("the test asks for no status")
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}

fn open_writer() -> Arc<BufferWriter> {
    let buffer = Buffer::open(Arc::<MemoryDisk>::default(), Default::default());
    BufferWriter::open(buffer.unwrap()).unwrap()
}

fn store(buffer: &Arc<Buffer>, key: &Key) {
    let mut transaction = buffer.transaction();
    let lane = transaction.lane(key).unwrap();
    transaction.push(lane, 0, |out| out.push(b'x')).unwrap();
    buffer.append(&[transaction.seal(0).unwrap()]).unwrap();
}

#[test]
fn dead_letters_that_are_requeued_while_a_file_is_diverted_cause_no_deadlock() {
    let (writer, secondary_writer) = (open_writer(), open_writer());
    let (buffer, counters) = (writer.buffer(), writer.counters().clone());
    let [requeued, diverted] = [b"\0a", b"\0b"].map(|key| Key::from(&key[..]));
    store(buffer, &requeued);
    store(buffer, &diverted);
    let batch = buffer.plan(&requeued, logchute_buffer::Limit::NONE);
    let span = batch.unwrap().unwrap().span;
    (buffer.move_to_dead_letters(&requeued, span, Vec::new())).unwrap();
    let letters = buffer.dead_letter_files().unwrap();
    buffer.request_requeue(&letters[0]).unwrap();
    // This keeps a key in the scheduler, for the import to make due.
    store(buffer, &requeued);

    let mut plan = Arc::into_inner(testing::plan("")).unwrap();
    plan.destination = Arc::new(Guarding::default());
    let secondary = Some(Secondary {
        output: Arc::new(Nowhere),
        plan: testing::plan(""),
        writer: Arc::new(OnceLock::from(secondary_writer.clone())),
    });
    let (chunks, limits) = (ChunkImport::default(), SlotLimits::for_threads(1));
    let dispatcher = Dispatcher::new(
        plan.into(),
        writer.clone(),
        counters,
        secondary,
        chunks,
        limits,
    );

    assert!(give_up::abandon(&dispatcher.unwrap(), &diverted).is_ok());
    let records = [&writer, &secondary_writer].map(|it| it.buffer().usage().records);
    assert_eq!(records, [2, 1]);
}
