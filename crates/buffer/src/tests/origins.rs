//! The origins of records.

use super::*;

/// Each record begins with its origin.
fn append_with_origins(buffer: &Buffer, origins: &[String]) {
    let mut transaction = buffer.transaction();
    let lane = transaction.lane(&key(0)).unwrap();
    for origin in origins {
        transaction.set_origin(lane, b"of no record");
        transaction.set_origin(lane, origin.as_bytes());
        let write = |out: &mut Vec<u8>| out.extend(format!("{origin} record").bytes());
        transaction.push(lane, 0, write).unwrap();
    }
    buffer.append(&[transaction.seal(0).unwrap()]).unwrap();
}

#[test]
fn the_queues_lose_a_release_as_soon_as_the_journal_has_it() {
    let buffer = open(&FaultyDisk::new(1));
    append(&buffer, 0, "released");
    let span = buffer.plan(&key(0), Limit::NONE).unwrap().unwrap().span;
    append(&buffer, 0, "waiting");
    buffer.edit(vec![Change::Release(span).into()]).unwrap();
    let queues = Vec::from_iter(buffer.queues().iter().map(|it| it.start..it.end));
    assert_eq!(queues, vec![span.end..span.end + 1; 1]);
}

proptest! {
    #[test]
    fn origins_stay_with_their_records_through_compaction_and_a_move_from_inside_a_block(
        origins in prop::collection::vec("a?b?", 2..40),
        released: prop::sample::Index,
    ) {
        let disk = FaultyDisk::new(1);
        let options = Options { block_bytes: 200, ..TINY };
        let buffer = Buffer::open(Arc::new(disk.clone()), options).unwrap();
        append_with_origins(&buffer, &origins);
        (0..8).for_each(|_| append(&buffer, 1, "to be compacted away"));
        release_all(&buffer, 1);
        let released = 1 + released.index(origins.len() - 1);
        let limit = Limit { records: released as u64, ..Limit::NONE };
        let span = buffer.plan(&key(0), limit).unwrap().unwrap().span;
        buffer.commit(vec![Change::Release(span)]).unwrap();
        buffer.seal().unwrap();
        while buffer.compact().unwrap() {}

        let buffer = open(&disk);
        let span = buffer.plan(&key(0), Limit::NONE).unwrap().unwrap().span;
        prop_assert_eq!(buffer.first_origin(span).unwrap(), origins[released].as_bytes());
        buffer.move_to_dead_letters(&key(0), span, Vec::new()).unwrap();
        let (file, mut found) = (&buffer.dead_letter_files().unwrap()[0], Vec::new());
        let each = |_: &[u8], _, records: Records, origins: Origins| {
            for (record, origin) in records.iter().zip(origins.iter()) {
                assert_eq!(record, [origin, b" record"].concat());
                found.push(String::from_utf8(origin.to_vec()).unwrap());
            }
            Ok(())
        };
        prop_assert_eq!(buffer.read_dead_letters_with_origins(file, each).unwrap(), 0);
        prop_assert_eq!(&found, &origins[released..]);
    }
}
