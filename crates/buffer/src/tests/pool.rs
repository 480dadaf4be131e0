//! Segments that are written over.

use super::*;

/// Fills some segments, with receipts in them, and delivers all.
fn deliver_segments(buffer: &Buffer) {
    for _ in 0..20 {
        let mut sealed = frame(buffer, &[(0, "old".to_owned())]).unwrap();
        sealed.receipt = Some(Receipt {
            connection: 1,
            fingerprint: [1; 16],
            moved_from: None,
        });
        buffer.append(&[sealed]).unwrap();
    }
    buffer.forget_receipts(&[1]);
    buffer.seal().unwrap();
    release_all(buffer, 0);
}

fn fill_pool(buffer: &Buffer) {
    deliver_segments(buffer);
    buffer.reclaim().unwrap();
}

fn pooled(disk: &dyn Disk) -> usize {
    let names = disk.list().unwrap();
    names
        .iter()
        .filter(|name| name.starts_with("draft"))
        .count()
}

#[test]
fn nothing_of_a_reused_file_comes_back_and_nothing_written_over_it_is_lost() {
    for seed in 0..400 {
        let disk = FaultyDisk::new(seed);
        let buffer = open(&disk);
        fill_pool(&buffer);
        let before = pooled(&disk);
        append(&buffer, 1, "new");
        assert_eq!(pooled(&disk), before - 1);

        disk.die_after(1 + seed as u32 % 3);
        let pair = [(1, "one".to_owned()), (2, "two".to_owned())];
        let is_acked = buffer.append(&[frame(&buffer, &pair).unwrap()]).is_ok();
        disk.cut_power();
        let buffer = open(&disk);
        let found = contents(&buffer)
            .into_values()
            .flatten()
            .collect::<Vec<_>>();
        assert!(
            found == ["new", "one", "two"] || !is_acked && found == ["new"],
            "seed {seed}: {found:?}"
        );
        assert_eq!(
            (buffer.receipts().len(), pooled(&disk)),
            (0, 0),
            "seed {seed}"
        );
        assert!(
            !is_acked || buffer.dead_letter_files().unwrap().is_empty(),
            "seed {seed}"
        );
    }
}

#[test]
fn the_pool_is_emptied_when_nothing_is_written_and_when_the_disk_is_full() {
    let disk = FaultyDisk::new(1);
    let buffer = open(&disk);
    fill_pool(&buffer);
    assert!(pooled(&disk) > 1);
    while buffer.compact().unwrap() {}
    assert_eq!(pooled(&disk), 0);

    fill_pool(&buffer);
    let large: Vec<_> = (0..15).map(|number| (number, String::new())).collect();
    let sealed = frame(&buffer, &large).unwrap();
    disk.set_capacity(Some(disk.used_bytes()));
    buffer.append(&[sealed]).unwrap();
    assert_eq!(pooled(&disk), 0);
}

#[test]
fn a_segment_that_a_large_frame_has_stretched_is_not_pooled() {
    let disk = FaultyDisk::new(1);
    let buffer = open(&disk);
    let large: Vec<_> = (0..60).map(|number| (0, format!("{number:060}"))).collect();
    buffer.append(&[frame(&buffer, &large).unwrap()]).unwrap();
    buffer.seal().unwrap();
    release_all(&buffer, 0);
    buffer.reclaim().unwrap();
    assert_eq!(pooled(&disk), 0);
}

#[test]
fn no_segment_is_pooled_in_memory_or_on_a_tight_disk() {
    let tight = FaultyDisk::new(1);
    tight.set_capacity(Some(30 * TINY.segment_bytes));
    for disk in [
        Arc::new(tight) as Arc<dyn Disk>,
        Arc::new(disk::MemoryDisk::default()),
    ] {
        let buffer = Buffer::open(disk.clone(), TINY).unwrap();
        fill_pool(&buffer);
        assert_eq!((pooled(&*disk), buffer.disk_bytes()), (0, 0));
    }
}

#[test]
fn a_power_cut_at_any_step_of_a_files_second_life_keeps_just_what_was_acknowledged() {
    for seed in 0..3000 {
        let disk = FaultyDisk::new(seed);
        let buffer = open(&disk);
        deliver_segments(&buffer);
        disk.die_after(1 + seed as u32 % 60);
        let _ = buffer.reclaim();
        let mut acked = Vec::new();
        for record in ["a", "b", "c"] {
            let sealed = frame(&buffer, &[(1, record.to_owned())]).unwrap();
            acked.extend(buffer.append(&[sealed]).is_ok().then_some(record));
            let _ = buffer.seal();
        }
        disk.cut_power();

        let buffer = open(&disk);
        let mut found = waiting(&buffer, 1);
        assert!(found.len() <= acked.len() + 1, "seed {seed}: {found:?}");
        found.truncate(acked.len());
        assert_eq!(found, acked, "seed {seed}");
        assert!(waiting(&buffer, 0).is_empty(), "seed {seed}");
        assert!(buffer.receipts().is_empty(), "seed {seed}");
        assert!(
            buffer.dead_letter_files().unwrap().is_empty(),
            "seed {seed}"
        );
    }
}
