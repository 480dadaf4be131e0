use logchute_buffer::disk::MemoryDisk;

use super::*;
use crate::api::{OutputCounters, StartError};
use crate::buffered::{Buffering, Defaults, Destination, Job};
use crate::{format, testing};

/// The tests say how each job ends.
struct Nowhere;

impl Carrier for Nowhere {
    fn deliver(&self, _: &mut Job) -> Result<(), Failure> {
        unreachable!("an agenda runs no job")
    }
}

impl Destination for Nowhere {
    fn identity(&self) -> String {
        "nowhere".to_owned()
    }

    fn key(&self, tag: &str, _: i64, _: &[&[u8]]) -> Key {
        tag.as_bytes().into()
    }

    fn carrier(
        &self,
        _: Arc<Buffer>,
        _: Arc<OutputCounters>,
    ) -> Result<Arc<dyn Carrier>, StartError> {
        Ok(Arc::new(Self))
    }
}

/// The keys `a`, `b` and `c`, each with a record that is due, and a second between retries.
fn agenda() -> Agenda {
    let (section, context) = testing::section(
        "<match>\n<buffer>\nflush_mode immediate\nretry_type periodic\nretry_randomize false\n\
         </buffer>\n</match>",
    );
    let defaults = Defaults {
        is_sliced: false,
        needs_slices: false,
        timekey: None,
    };
    let plan = Plan {
        name: "test".to_owned(),
        buffering: Buffering::read(&section, &context, defaults).unwrap(),
        format: format::configure(&section, &context, "json").unwrap(),
        destination: Arc::new(Nowhere),
    };
    let buffer = Buffer::open(Arc::<MemoryDisk>::default(), Default::default()).unwrap();
    let mut transaction = buffer.transaction();
    for tag in ["a", "b", "c"] {
        let lane = transaction.lane(&Nowhere.key(tag, 0, &[])).unwrap();
        transaction.push(lane, 0, |out| out.push(b'x')).unwrap();
    }
    buffer.append(&[transaction.seal(0).unwrap()]).unwrap();
    let mut agenda = Agenda::new(Arc::new(plan), buffer, Arc::new(Nowhere), false);
    agenda.survey(0);
    agenda
}

/// Starts all that may start at `now`, ends each job with `failure`, and returns their keys.
fn fail_round(agenda: &mut Agenda, now: i64, failure: &Failure) -> String {
    let jobs = Vec::from_iter(std::iter::from_fn(|| agenda.start_next(now, false)));
    let mut keys = String::new();
    for (key, errand, _) in jobs {
        agenda.end(&key, errand, Err(failure.clone()), now);
        keys += &String::from_utf8_lossy(&key);
    }
    keys
}

#[test]
fn in_an_outage_one_file_asks_for_all_and_the_files_take_turns() {
    let (mut agenda, away) = (agenda(), Failure::Everything("away".into()));
    let rounds = [0, 999, 1000, 2000, 3000, 4000].map(|now| fail_round(&mut agenda, now, &away));
    assert_eq!(rounds, ["abc", "", "a", "b", "c", "a"]);
}

#[test]
fn a_failure_of_one_file_ends_an_outage_and_delays_only_that_file() {
    let (mut agenda, denied) = (agenda(), Failure::file("denied"));
    fail_round(&mut agenda, 0, &Failure::Everything("away".into()));
    let rounds = [1000, 1001, 2000].map(|now| fail_round(&mut agenda, now, &denied));
    assert_eq!(rounds, ["a", "bc", "a"]);
}
