//! What is stored.

use logchute_buffer::Change;
use logchute_core::api::Position;
use logchute_core::testing::packed;
use logchute_delivery::HELD_NOTES;
use logchute_event::{Event, Record, Time};

use super::{Fixture, as_json, events_of};
use crate::filter::concat::join::Joiner;
use crate::filter::concat::messages::Messages;
use crate::filter::concat::stored;

#[test]
fn a_piece_is_stored_once_however_many_follow() {
    let mut filter = Fixture::new("n_lines 100");
    filter.send(&["first"]);
    let first = filter.store.buffer.notes(HELD_NOTES);
    (0..10).for_each(|_| drop(filter.send(&["other"])));
    let all = filter.store.buffer.notes(HELD_NOTES);
    assert_eq!((all.len(), &all[0]), (11, &first[0]));
    assert!(all.iter().all(|(_, note)| note.len() == first[0].1.len()));
}

#[test]
fn pieces_from_before_a_change_of_the_key_are_joined_as_they_were_held() {
    let mut before = Fixture::new("n_lines 9\nseparator +");
    before.send(&["a", "b"]);
    let mut after = Fixture::on(
        before.store.buffer.clone(),
        "key m\nn_lines 2\nuse_first_timestamp",
    );
    after.sent = 2;
    assert_eq!(after.send(&["{'m':'x'}", "{'m':'y'}"]), [r"3 {'m':'x\ny'}"]);
    assert_eq!(after.time_out(), ["TimedOut 1 {'log':'a+b'}"]);
}

#[test]
fn any_time_is_kept() {
    for seconds in [-1, 1, i64::MAX] {
        let (time, record) = (Time { seconds, nanos: 7 }, Record::new(b"\x80"));
        let mut entry = Vec::new();
        stored::push_entry(&mut entry, Event { time, record });
        assert_eq!(stored::events(&entry).unwrap(), [Event { time, record }]);
    }
}

/// The first version of the notes. A later one gets a sample beside these.
const HELD: (&[u8], &[u8]) = (
    b"held/t\xb2K#\xd0\x15\xeb!dtQ\xd1\xbf\xe7?\xb1\0\0\0\0\0\0\0\0",
    b"\x81\xa7Concat1\x84\xa3key\xc4\x06c0\0app\xa5field\xa3log\xa9separator\xa1\n\
      \xa7entries\xc4\x12\x92\xd7\0\0\0\0\x01\0\0\0\0\x81\xa3log\xa1a",
);
const BATCH: (&[u8], &[u8]) = (
    b"work/c0\0app",
    b"\x81\xa7Concat1\x84\xa8position\x93\xc4\x10\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x05\x06\x07\
      \xa6pieces\x03\xa4runs\x91\x92\xa9timed_out\x01\
      \xaacompressed\xc4\x0e\x09\0\0\0\x90\x92\x02\x81\xa3log\xa1b",
);

#[test]
fn the_stored_notes_are_still_read_and_written() {
    let filter = Fixture::new("n_lines 2\nuse_first_timestamp");
    let Fixture {
        rule, key, store, ..
    } = &filter;
    let mut joiner = Joiner::new(
        Messages::new(rule, key, &store.buffer, &store.index),
        &filter.warnings,
        7,
    );
    let record = packed(&as_json("a"));
    let (time, record) = (Time::from_seconds(1), Record::new(&record));
    joiner.take(Event { time, record }).unwrap();
    let [Change::Put { name, value, .. }] = &joiner.messages.changes().unwrap().0[..] else {
        panic!("one note is stored");
    };
    assert_eq!(
        name.escape_ascii().to_string(),
        HELD.0.escape_ascii().to_string()
    );
    assert_eq!(value, HELD.1);

    let put = |(name, value): (&[u8], &[u8])| Change::Put {
        name: name.into(),
        value: value.into(),
        body: None,
    };
    store.buffer.commit(vec![put(HELD), put(BATCH)]).unwrap();
    let mut filter = Fixture::on(
        store.buffer.clone(),
        "key log\nn_lines 2\nuse_first_timestamp",
    );
    filter.sent = 4;
    let batch = filter.store.batch(key).unwrap().unwrap();
    let position = Position {
        stream: 5,
        start: 6,
        end: 7,
        check: 0,
    };
    assert_eq!(batch.position(), position);
    assert_eq!(events_of(&batch), ["TimedOut 2 {'log':'b'}"]);
    filter
        .store
        .end_batch(key, &batch, &filter.counters)
        .unwrap();
    assert_eq!(filter.time_out(), ["TimedOut 1 {'log':'a'}"]);
}
