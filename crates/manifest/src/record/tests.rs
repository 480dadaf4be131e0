use logchute_buffer::disk::MemoryDisk;
use logchute_buffer::{Key, Limit, Options};
use logchute_event::pack;

use super::*;
use crate::Line;

fn open() -> Arc<Buffer> {
    Buffer::open(Arc::new(MemoryDisk::default()), Options::default()).unwrap()
}

fn begin(buffer: &Buffer) {
    let [folder, host, output] = ["/m", "web1.example.com", "hdfs"].map(str::to_owned);
    let identity = Identity {
        folder,
        host,
        output,
    };
    Recorder::begin(buffer, identity, 7).unwrap();
}

/// Stores a record for each letter, which is its tag. The first is of second 3,600, and so on.
fn store(buffer: &Buffer, tags: &str) {
    let mut transaction = buffer.transaction();
    let lane = transaction.lane(&Key::from(*b"key")).unwrap();
    for (tag, second) in tags.chars().zip(3600..) {
        let mut origin = Vec::new();
        pack::array(&mut origin, 4);
        pack::str(&mut origin, tag.to_string());
        pack::int(&mut origin, i64::MIN);
        pack::map(&mut origin, 0);
        pack::int(&mut origin, second);
        transaction.set_origin(lane, &origin);
        transaction.push(lane, 0, |out| out.push(b'x')).unwrap();
    }
    buffer.append(&[transaction.seal(0).unwrap()]).unwrap();
}

fn oldest(buffer: &Buffer, records: u64) -> Span {
    let limit = Limit {
        records,
        ..Limit::NONE
    };
    buffer.plan(b"key", limit).unwrap().unwrap().span
}

fn release(buffer: &Arc<Buffer>, records: u64, kind: Kind) {
    let span = oldest(buffer, records);
    let entry = exit(buffer, span, kind, 0).unwrap();
    buffer
        .commit(entry.into_iter().chain([Change::Release(span)]).collect())
        .unwrap();
}

fn newest_lines(buffer: &Buffer) -> Vec<Line> {
    let (_, lines) = unsent_lines(buffer).unwrap().pop().unwrap();
    assert_eq!(lines.file, "/m/day=1970-01-01/web1-0000000000000007.jsonl");
    let bytes: Vec<u8> = buffer
        .read_body(lines.body)
        .unwrap()
        .flat_map(Result::unwrap)
        .collect();
    let lines = serde_json::Deserializer::from_slice(&bytes).into_iter();
    lines.map(Result::unwrap).collect()
}

/// Each new line as its kind and a letter for each event, and the last as how many wait.
fn checkpoint_with(buffer: &Arc<Buffer>, context: CheckpointContext) -> String {
    Recorder::of(buffer)
        .unwrap()
        .unwrap()
        .checkpoint(context)
        .unwrap();
    shown(buffer)
}

fn shown(buffer: &Buffer) -> String {
    let show = |line: &Line| {
        let letters = |(row, events): (&crate::Row, u64)| {
            row.tag.as_deref().unwrap_or("?").repeat(events as usize)
        };
        match &line.checkpoint {
            Some(checkpoint) => format!("{} wait", checkpoint.waiting),
            None => format!(
                "{:?} {}",
                line.entry.kind,
                String::from_iter(line.entry.counts.iter().map(letters))
            ),
        }
    };
    Vec::from_iter(newest_lines(buffer).iter().map(show)).join(", ")
}

fn checkpoint(buffer: &Arc<Buffer>) -> String {
    checkpoint_with(buffer, CheckpointContext::default())
}

#[test]
fn a_record_is_stored_once_whether_it_waits_for_a_checkpoint_or_not() {
    let buffer = open();
    store(&buffer, "zab");
    release(&buffer, 1, Kind::Drop);
    begin(&buffer);
    assert_eq!(checkpoint(&buffer), "Stored ab, 2 wait");
    store(&buffer, "acd");
    release(&buffer, 1, Kind::Commit);
    release(&buffer, 3, Kind::Drop);
    assert_eq!(
        checkpoint(&buffer),
        "Stored acd, Commit a, Drop abc, 1 wait"
    );
    let dropped = &newest_lines(&buffer)[2];
    assert_eq!(
        (dropped.number, dropped.entry.first, dropped.entry.last),
        (4, Some(3600), Some(3602))
    );
    assert!(
        dropped
            .entry
            .counts
            .iter()
            .all(|(row, _)| row.slice == Some(3600))
    );
    release(&buffer, 1, Kind::Commit);
    assert_eq!(checkpoint(&buffer), "Commit d, 0 wait");
    assert!(buffer.notes(ACCOUNT_NOTES).is_empty() && buffer.notes(ENTRY_NOTES).is_empty());
}

#[test]
fn records_that_vanish_without_an_entry_are_lost() {
    let buffer = open();
    begin(&buffer);
    store(&buffer, "ab");
    checkpoint(&buffer);
    buffer
        .commit(vec![Change::Release(oldest(&buffer, 2))])
        .unwrap();
    assert_eq!(checkpoint(&buffer), "Loss ab, 0 wait");
}

#[test]
fn damaged_records_are_lost_under_their_tag_if_it_was_known() {
    for (is_counted, expected) in [
        (true, "Commit , Loss ab, 0 wait"),
        (false, "Stored ??, Commit , Loss ??, 0 wait"),
    ] {
        let buffer = open();
        begin(&buffer);
        store(&buffer, "ab");
        is_counted.then(|| checkpoint(&buffer));
        let (span, none) = (
            oldest(&buffer, 2),
            Entry::new(Kind::Commit, 0, Tally::default()),
        );
        let none = entry(&buffer, Source::Queue(span), none).unwrap();
        buffer.commit(vec![none, Change::Release(span)]).unwrap();
        assert_eq!(checkpoint(&buffer), expected);
    }
}

#[test]
fn a_parked_batch_waits_until_it_is_committed() {
    let (buffer, key) = (open(), b"parked".to_vec());
    begin(&buffer);
    store(&buffer, "ab");
    let span = oldest(&buffer, 2);
    let parked = Entry::new(Kind::Commit, 0, Tally::of(&buffer, span).unwrap());
    let parked = entry(&buffer, Source::Parking(span, key.clone()), parked).unwrap();
    buffer.commit(vec![parked, Change::Release(span)]).unwrap();
    assert_eq!(checkpoint(&buffer), "Stored ab, 2 wait");
    let context = CheckpointContext {
        parked: vec![key.clone()],
        ..CheckpointContext::default()
    };
    assert_eq!(checkpoint_with(&buffer, context), "2 wait");
    let done = entry(
        &buffer,
        Source::Parked(key),
        Entry::new(Kind::Commit, 0, Tally::default()),
    );
    buffer.commit(vec![done.unwrap()]).unwrap();
    assert_eq!(checkpoint(&buffer), "Commit ab, 0 wait");
}

#[test]
fn what_waits_at_the_end_is_carried_over() {
    let buffer = open();
    begin(&buffer);
    store(&buffer, "ab");
    checkpoint(&buffer);
    Recorder::of(&buffer)
        .unwrap()
        .unwrap()
        .end(CheckpointContext::default())
        .unwrap();
    assert_eq!(shown(&buffer), "CarryOver ab, 0 wait");
    assert!(!is_on(&buffer));
}
