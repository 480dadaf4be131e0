//! The buffer against a model, and against damage.

mod origins;
mod pool;
mod positions;
mod restore;

use std::collections::BTreeMap;
use std::io::IoSlice;
use std::sync::Arc;

use proptest::prelude::*;

use crate::disk::{Disk, FaultyDisk, Folder, Modes};
use crate::*;

const TINY: Options = Options {
    block_bytes: 60,
    held_bytes: 150,
    segment_bytes: 900,
    segment_blocks: 12,
    reserve_bytes: 6000,
};

fn key(number: u8) -> Key {
    Arc::from([b'k', number].as_slice())
}

fn open(disk: &FaultyDisk) -> Arc<Buffer> {
    Buffer::open(Arc::new(disk.clone()), TINY).unwrap()
}

fn frame(buffer: &Buffer, records: &[(u8, String)]) -> std::io::Result<Sealed> {
    let mut transaction = buffer.transaction();
    for (number, record) in records {
        let lane = transaction.lane(&key(*number))?;
        transaction.push(lane, 0, |out| out.extend(record.as_bytes()))?;
    }
    transaction.seal(0)
}

fn append(buffer: &Buffer, number: u8, record: &str) {
    buffer
        .append(&[frame(buffer, &[(number, record.to_owned())]).unwrap()])
        .unwrap();
}

fn read(buffer: &Arc<Buffer>, span: Span) -> Vec<String> {
    let blocks: Vec<Records> = buffer.read(span).map(Result::unwrap).collect();
    blocks
        .iter()
        .flat_map(Records::iter)
        .map(|it| String::from_utf8(it.to_vec()).unwrap())
        .collect()
}

fn waiting(buffer: &Arc<Buffer>, number: u8) -> Vec<String> {
    let batch = buffer.plan(&key(number), Limit::NONE).unwrap();
    batch.map_or(Vec::new(), |batch| read(buffer, batch.span))
}

fn release_all(buffer: &Buffer, number: u8) {
    let batch = buffer.plan(&key(number), Limit::NONE).unwrap().unwrap();
    buffer.commit(vec![Change::Release(batch.span)]).unwrap();
}

fn contents(buffer: &Arc<Buffer>) -> Model {
    (0..3)
        .map(|number| (number, waiting(buffer, number)))
        .collect()
}

fn flip(disk: &FaultyDisk, name: &str, offset: u64) {
    let file = disk.open(name).unwrap();
    let mut byte = [0];
    file.read_at(&mut byte, offset).unwrap();
    file.write_at(&mut [IoSlice::new(&[byte[0] ^ 0x40])], offset)
        .unwrap();
    file.sync().unwrap();
}

type Model = BTreeMap<u8, Vec<String>>;

#[derive(Clone, Debug)]
enum Step {
    Append(Vec<u8>),
    Release(u8, u64),
    Compact,
    Seal,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        5 => prop::collection::vec(0..3u8, 1..20).prop_map(Step::Append),
        4 => (0..3u8, 1..40u64).prop_map(|(number, records)| Step::Release(number, records)),
        2 => Just(Step::Compact),
        1 => Just(Step::Seal),
    ]
}

/// Takes the step in the buffer and in the model.
fn take(buffer: &Arc<Buffer>, step: &Step, label: usize, model: &mut Model) -> std::io::Result<()> {
    match step {
        Step::Append(keys) => {
            let name = |(at, &number)| (number, format!("frame {label}, record {at}"));
            let records: Vec<_> = keys.iter().enumerate().map(name).collect();
            records
                .iter()
                .for_each(|(number, it)| model.get_mut(number).unwrap().push(it.clone()));
            buffer.append(&[frame(buffer, &records)?])
        }
        Step::Release(number, records) => {
            let limit = Limit {
                records: *records,
                ..Limit::NONE
            };
            let Some(batch) = buffer.plan(&key(*number), limit)? else {
                return Ok(());
            };
            let queue = model.get_mut(number).unwrap();
            assert_eq!(batch.records, (*records).min(queue.len() as u64));
            let expected: Vec<String> = queue.drain(..batch.records as usize).collect();
            assert_eq!(read(buffer, batch.span), expected);
            assert_eq!(batch.bytes, expected.concat().len() as u64);
            buffer.commit(vec![Change::Release(batch.span)])
        }
        Step::Compact => buffer.compact().map(drop),
        Step::Seal => buffer.seal(),
    }
}

proptest! {
    #[test]
    fn a_crash_at_any_point_leaves_each_step_whole_or_undone(
        seed: u64,
        steps in prop::collection::vec((step(), prop::option::weighted(0.25, 1..14u32)), 1..60),
    ) {
        let disk = FaultyDisk::new(seed);
        let mut buffer = open(&disk);
        let mut model = contents(&buffer);
        for (label, (step, crash)) in steps.iter().enumerate() {
            let before = model.clone();
            crash.inspect(|&changes| disk.die_after(changes));
            let result = take(&buffer, step, label, &mut model);
            if crash.is_some() {
                if label % 2 == 0 { disk.cut_power() } else { disk.restart() }
                buffer = open(&disk);
            }
            let found = contents(&buffer);
            if result.is_err() && found == before {
                model = before;
            }
            prop_assert_eq!(&found, &model);
            prop_assert_eq!(buffer.usage().records, model.values().flatten().count() as u64);
        }
        model.iter().filter(|(_, it)| !it.is_empty()).for_each(|(&it, _)| release_all(&buffer, it));
        buffer.seal().unwrap();
        while buffer.compact().unwrap() {}
        prop_assert_eq!((buffer.usage(), buffer.disk_bytes()), (Usage::default(), 0));
    }

    #[test]
    fn a_failed_write_or_sync_stores_nothing_and_the_next_one_works(
        seed: u64,
        steps in prop::collection::vec(step(), 1..60),
    ) {
        let disk = FaultyDisk::new(seed);
        let buffer = open(&disk);
        let mut model = contents(&buffer);
        disk.set_failure_rate(0.1);
        for (label, step) in steps.iter().enumerate() {
            let before = model.clone();
            if take(&buffer, step, label, &mut model).is_err() {
                model = before;
            }
            prop_assert_eq!(&contents(&buffer), &model);
        }
        disk.set_failure_rate(0.0);
        take(&buffer, &Step::Append(vec![0]), steps.len(), &mut model).unwrap();
        take(&buffer, &Step::Release(0, 1), 0, &mut model).unwrap();
        disk.cut_power();
        prop_assert_eq!(contents(&open(&disk)), model);
    }
}

#[test]
fn one_damaged_byte_anywhere_costs_at_most_its_own_entry() {
    let build = |is_sealed: bool| {
        let disk = FaultyDisk::new(1);
        let buffer = open(&disk);
        append(&buffer, 1, "delivered");
        release_all(&buffer, 1);
        (0..12).for_each(|number| append(&buffer, 0, &format!("record {number:02}")));
        if is_sealed {
            buffer.seal().unwrap();
        }
        disk
    };
    for is_sealed in [false, true] {
        let sample = build(is_sealed);
        let is_log = |name: &String| name.starts_with("segment") || name == "journal";
        for name in sample.list().unwrap().into_iter().filter(is_log) {
            for offset in 0..sample.open(&name).unwrap().size().unwrap() {
                let disk = build(is_sealed);
                flip(&disk, &name, offset);
                let buffer = open(&disk);
                let found = waiting(&buffer, 0);
                let place = format!("{name} at {offset}: {found:?}");
                assert!(
                    found.len() >= 11 && found.is_sorted_by(|a, b| a < b),
                    "{place}"
                );
                assert_eq!(waiting(&buffer, 1), [""; 0], "{place}");
                // Damage to the very last write of a crashed process looks like a torn write.
                if found.len() == 11 && (is_sealed || found[10] == "record 11") {
                    assert_eq!(
                        buffer.dead_letter_files().unwrap()[0].kind,
                        DeadLetterKind::Damaged,
                        "{place}"
                    );
                }
                buffer.compact().unwrap();
                assert_eq!(waiting(&buffer, 0), found, "{place}");
            }
        }
    }
}

#[test]
fn a_record_appended_after_any_run_of_damage_is_delivered() {
    for length in [20, 150, 400] {
        for start in (0..1100).step_by(23) {
            let disk = FaultyDisk::new(1);
            let buffer = open(&disk);
            (0..8).for_each(|number| append(&buffer, number / 4, "old"));
            buffer.seal().unwrap();
            let file = disk.open("segment-0000000000000000").unwrap();
            let zeros = vec![0; length.min(file.size().unwrap().saturating_sub(start)) as usize];
            file.write_at(&mut [IoSlice::new(&zeros)], start.min(file.size().unwrap()))
                .unwrap();
            let buffer = open(&disk);
            append(&buffer, 1, "new");
            assert_eq!(
                waiting(&open(&disk), 1).pop().unwrap(),
                "new",
                "{length} from {start}"
            );
        }
    }
}

#[test]
fn a_stuck_key_pins_only_its_own_records() {
    let disk = FaultyDisk::new(1);
    let buffer = open(&disk);
    for round in 0..30 {
        append(&buffer, 0, &format!("stuck {round}"));
        (0..30).for_each(|number| append(&buffer, 1, &format!("flowing {number}")));
        release_all(&buffer, 1);
        while buffer.compact().unwrap() {}
    }
    assert!(buffer.disk_bytes() < 30 * 200, "{}", buffer.disk_bytes());
    assert!(buffer.state.lock().segments.len() <= 15);
    disk.cut_power();
    let expected: Vec<String> = (0..30).map(|round| format!("stuck {round}")).collect();
    assert_eq!(waiting(&open(&disk), 0), expected);
}

#[test]
fn a_lookup_finds_every_block_of_a_long_index() {
    let options = Options {
        segment_bytes: 1 << 20,
        segment_blocks: 1000,
        ..TINY
    };
    let buffer = Buffer::open(Arc::new(FaultyDisk::new(1)), options).unwrap();
    let mut model = contents(&buffer);
    for label in 0..700 {
        let number = [0, 1, 1, 1, 2, 1, 1][label % 7];
        take(&buffer, &Step::Append(vec![number]), label, &mut model).unwrap();
    }
    buffer.seal().unwrap();
    for _ in 0..20 {
        assert_eq!(contents(&buffer), model);
        take(&buffer, &Step::Release(1, 23), 0, &mut model).unwrap();
    }
}

#[test]
fn a_full_disk_drains_on_its_reserve_and_takes_records_again() {
    let disk = FaultyDisk::new(1);
    disk.set_capacity(Some(12_000));
    let buffer = open(&disk);
    let one = || [frame(&buffer, &[(0, "record".to_owned())]).unwrap()];
    let stored = std::iter::repeat_with(|| buffer.append(&one()))
        .take_while(Result::is_ok)
        .count();
    assert!(disk::is_full(&buffer.append(&one()).unwrap_err()));
    assert_eq!(waiting(&buffer, 0).len(), stored);
    release_all(&buffer, 0);
    buffer.compact().unwrap();
    buffer.append(&one()).unwrap();
    assert_eq!(waiting(&buffer, 0), ["record"]);
}

#[test]
fn receipts_notes_and_bodies_outlive_their_segments() {
    let disk = FaultyDisk::new(1);
    let buffer = open(&disk);
    let store = |connection, moved_from| {
        let mut sealed = frame(&buffer, &[(0, "record".to_owned())]).unwrap();
        sealed.receipt = Some(Receipt {
            connection,
            fingerprint: [7; 16],
            moved_from,
        });
        buffer.append(&[sealed]).unwrap();
    };
    store(1, None);
    store(2, None);
    let mut writer = buffer.write_body().unwrap();
    writer.write(b"kept").unwrap();
    let body = writer.finish().unwrap();
    let put = Change::Put {
        name: b"a/1".to_vec(),
        value: b"note".to_vec(),
        body: Some(body),
    };
    buffer.commit(vec![put]).unwrap();
    for _ in 0..40 {
        append(&buffer, 0, "record");
        release_all(&buffer, 0);
        buffer.compact().unwrap();
    }
    store(3, Some(2));
    disk.cut_power();

    let buffer = open(&disk);
    assert_eq!(
        buffer.receipts(),
        BTreeMap::from([(1, [7; 16]), (3, [7; 16])])
    );
    assert_eq!(buffer.notes(b"a/"), [(b"1".to_vec(), b"note".to_vec())]);
    assert_eq!(
        buffer.read_body(body).unwrap().next().unwrap().unwrap(),
        b"kept"
    );
    buffer
        .commit(vec![Change::Delete(b"a/1".to_vec())])
        .unwrap();
    assert!(buffer.read_body(body).is_err());
}

#[test]
fn records_are_in_the_queue_or_dead_letters_but_never_both() {
    for changes in 1..16 {
        let disk = FaultyDisk::new(changes.into());
        let buffer = open(&disk);
        append(&buffer, 0, "record");
        let span = buffer.plan(&key(0), Limit::NONE).unwrap().unwrap().span;
        disk.die_after(changes);
        let moved = buffer
            .move_to_dead_letters(&key(0), span, Vec::new())
            .is_ok();
        disk.cut_power();

        let buffer = open(&disk);
        let mut dead = Vec::new();
        for file in buffer.dead_letter_files().unwrap() {
            let keep = |_: &[u8], _, records: Records| {
                dead.push(records.data);
                Ok(())
            };
            assert_eq!(buffer.read_dead_letters(&file, keep).unwrap(), 0);
        }
        assert_eq!(dead.len() + waiting(&buffer, 0).len(), 1);
        assert!(!moved || dead == [b"record"]);
    }
}

#[test]
fn records_delivered_after_a_failed_move_are_not_dead_letters_too() {
    for seed in 0..100 {
        let disk = FaultyDisk::new(seed);
        let buffer = open(&disk);
        append(&buffer, 0, "record");
        let span = buffer.plan(&key(0), Limit::NONE).unwrap().unwrap().span;
        disk.set_failure_rate(0.15);
        let moved = buffer
            .move_to_dead_letters(&key(0), span, Vec::new())
            .is_ok();
        disk.set_failure_rate(0.0);
        if !moved {
            release_all(&buffer, 0);
        }
        assert_eq!(
            open(&disk).dead_letter_files().unwrap().len(),
            usize::from(moved),
            "seed {seed}"
        );
    }
}

#[test]
fn a_failed_write_that_comes_back_has_its_records_if_it_has_its_receipt() {
    let mut came_back = 0;
    for seed in 0..300 {
        let disk = FaultyDisk::new(seed);
        let buffer = open(&disk);
        append(&buffer, 1, "earlier");
        let mut sealed = frame(&buffer, &[(0, "record".to_owned())]).unwrap();
        sealed.receipt = Some(Receipt {
            connection: 1,
            fingerprint: [7; 16],
            moved_from: None,
        });
        disk.set_failure_rate(0.6);
        let has_failed = buffer.append(&[sealed]).is_err();
        disk.set_failure_rate(0.0);
        // Enough to have the journal replaced by a checkpoint.
        buffer.commit(vec![Change::Delete(vec![0; 100])]).unwrap();
        let buffer = open(&disk);
        assert_eq!(
            waiting(&buffer, 0).len(),
            buffer.receipts().len(),
            "seed {seed}"
        );
        came_back += usize::from(has_failed) * buffer.receipts().len();
    }
    assert!(came_back > 0);
}

#[test]
fn byte_limits_end_a_batch_at_a_record() {
    let buffer = open(&FaultyDisk::new(1));
    let records: Vec<_> = (0..20).map(|_| (0, "ten bytes!".to_owned())).collect();
    buffer.append(&[frame(&buffer, &records).unwrap()]).unwrap();
    let planned = |limit| buffer.plan(&key(0), limit).unwrap().unwrap().records;
    assert_eq!(
        planned(Limit {
            max_bytes: 75,
            ..Limit::NONE
        }),
        7
    );
    assert_eq!(
        planned(Limit {
            enough_bytes: 75,
            ..Limit::NONE
        }),
        8
    );
    assert_eq!(
        planned(Limit {
            enough_bytes: 50,
            ..Limit::NONE
        }),
        5
    );
    assert_eq!(
        planned(Limit {
            max_bytes: 1,
            ..Limit::NONE
        }),
        1
    );
}

#[test]
fn a_folder_is_locked_against_a_second_user_and_refuses_a_newer_format() {
    let folder = tempfile::tempdir().unwrap();
    let first = Folder::lock(folder.path(), Modes::default()).unwrap();
    let second = Folder::lock(folder.path(), Modes::default()).unwrap_err();
    assert_eq!(second.kind(), std::io::ErrorKind::WouldBlock);
    std::fs::write(folder.path().join("format"), "logchute buffer 99\n").unwrap();
    std::fs::write(folder.path().join("reserve"), "").unwrap();
    assert!(matches!(
        Buffer::open(Arc::new(first), TINY),
        Err(OpenError::NewerFormat(99))
    ));
    assert!(folder.path().join("reserve").exists());
}

#[test]
fn an_older_buffer_keeps_its_id_and_is_closed_to_older_releases() {
    let (disk, id) = (FaultyDisk::new(1), "07".repeat(16));
    let format = |version: u8| format!("logchute buffer {version}\n{id}\n").into_bytes();
    disk::replace_file(&disk, "format", &format(1)).unwrap();
    Buffer::inspect(Arc::new(disk.clone())).unwrap();
    assert_eq!(disk::read_file(&disk, "format").unwrap(), Some(format(1)));
    assert_eq!(open(&disk).id, [7; 16]);
    assert_eq!(disk::read_file(&disk, "format").unwrap(), Some(format(6)));
}

#[test]
fn receipts_keep_their_order_through_seals_checkpoints_and_crashes() {
    let disk = FaultyDisk::new(1);
    let mut random = fastrand::Rng::with_seed(1);
    let mut expected = std::collections::VecDeque::new();
    for _ in 0..10 {
        let buffer = open(&disk);
        assert_eq!(expected, buffer.receipts_oldest_first());
        for _ in 0..17 {
            let (id, mut sealed) = (random.u64(..), frame(&buffer, &[(0, "a".into())]).unwrap());
            let oldest = (expected.len() == 40).then(|| expected.pop_front().unwrap());
            sealed.receipt = Some(Receipt {
                connection: id,
                fingerprint: [7; 16],
                moved_from: oldest.map(|(id, _)| id),
            });
            expected.push_back((id, [7; 16]));
            buffer.append(&[sealed]).unwrap();
        }
        disk.cut_power();
    }
}
