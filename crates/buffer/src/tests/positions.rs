//! Positions are stored with their records, and outlast their segment.

use std::sync::Arc;

use crate::disk::FaultyDisk;
use crate::{Buffer, Key, Options, Position};

fn open(disk: &FaultyDisk) -> Arc<Buffer> {
    let options = Options {
        segment_bytes: 400,
        reserve_bytes: 1000,
        ..Options::default()
    };
    Buffer::open(Arc::new(disk.clone()), options).unwrap()
}

fn position(id: u128, end: u64) -> Position {
    Position {
        id,
        start: end - 1,
        end,
        check: !end,
    }
}

fn store(buffer: &Buffer, position: Position) -> std::io::Result<()> {
    let mut transaction = buffer.transaction();
    let lane = transaction.lane(&Key::from(&b"key"[..]))?;
    transaction.push(lane, 0, |out| out.extend(b"record"))?;
    let mut sealed = transaction.seal(0)?;
    sealed.position = Some(position);
    buffer.append(&[sealed])
}

#[test]
fn after_a_power_cut_the_position_is_that_of_the_last_record() {
    for changes in 0..120 {
        let disk = FaultyDisk::new(changes.into());
        let buffer = open(&disk);
        disk.die_after(changes);
        let stored = (1..).take_while(|&end| store(&buffer, position(7, end)).is_ok());
        let stored = stored.count() as u64;
        disk.cut_power();
        let buffer = open(&disk);
        let records = buffer.usage().records;
        assert!(records >= stored);
        let expected = (records > 0).then(|| position(7, records));
        assert_eq!(buffer.positions_oldest_first(), Vec::from_iter(expected));
    }
}

#[test]
fn positions_keep_their_order_until_they_are_forgotten() {
    let disk = FaultyDisk::new(0);
    let buffer = open(&disk);
    for (id, end) in [(3, 1), (2, 1), (1, 1), (3, 2)] {
        store(&buffer, position(id, end)).unwrap();
    }
    buffer.seal().unwrap();
    buffer.forget_positions(&[1]);
    let left = [position(2, 1), position(3, 2)];
    assert_eq!(buffer.positions_oldest_first(), left);
    buffer.seal().unwrap();
    buffer
        .checkpoint(buffer.journal.lock().as_mut().unwrap())
        .unwrap();
    assert_eq!(open(&disk).positions_oldest_first(), left);
}
