//! What each version has stored still works. A sample in `tests/kafka` is never changed, and
//! `NEW_SAMPLE=tests/kafka/N` makes the buffer of one.

use std::fs;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;

use logchute_buffer::disk::{Folder, Modes};
use logchute_buffer::{Buffer, Limit, Options};
use logchute_core::Pipeline;
use logchute_kafka::read::{GroupReader, PartitionReader, StateFile};
use logchute_kafka::write::{Publisher, Record, Rules, key_of};
use logchute_kafka::{Partition, PrivateOffset};
use parking_lot::Mutex;

use crate::broker::Broker;
use crate::clients::{ModelConnector, SharedBroker, number_in};
use crate::poll;

/// The batch of the first was committed, and that of the second was not.
const TOPICS: [&str; 2] = ["a", "b"];

fn samples() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/kafka");
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let samples = Vec::from_iter(paths.filter(|it| it.is_dir()));
    assert!(!samples.is_empty());
    samples
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from)
        .unwrap()
        .map(Result::unwrap)
        .filter(|it| it.file_name() != "reserve")
    {
        fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}

fn open(folder: &Path) -> (Arc<Buffer>, Publisher<ModelConnector>, SharedBroker) {
    let mut broker = Broker::new(fastrand::Rng::new(), false);
    (broker.fault_rate, broker.allows_transactions) = (0.0, true);
    let broker = Arc::new(Mutex::new(broker));
    let disk = Arc::new(Folder::lock(folder, Modes::default()).unwrap());
    let buffer = Buffer::open(disk, Options::default()).unwrap();
    let warning = Pipeline::default().warning("", "");
    let rules = Rules {
        prefix: "p".to_owned(),
        limit: Limit {
            records: 2,
            ..Limit::NONE
        },
        max_value_bytes: usize::MAX,
        default_topic: None,
        rejected: warning.clone(),
        at_least_once: warning,
    };
    let connector = ModelConnector(broker.clone());
    let publisher = Publisher::new(
        connector,
        (buffer.clone(), Arc::default()),
        rules,
        Arc::default(),
    );
    (buffer, publisher, broker)
}

/// Leaves each topic with a batch in doubt that has a dead letter, and with a record behind that.
fn make(sample: &Path) {
    let folder = tempfile::tempdir().unwrap();
    let (buffer, publisher, broker) = open(folder.path());
    for (topic, numbers) in TOPICS.into_iter().zip([[9_u32, 10, 11], [20, 21, 22]]) {
        let (key, mut transaction) = (key_of(topic.as_bytes()), buffer.transaction());
        let lane = transaction.lane(&key).unwrap();
        for number in numbers {
            let write = |out: &mut Vec<u8>| {
                Record::default().write_with(out, |it| it.extend(number.to_le_bytes()))
            };
            transaction.push(lane, 0, write).unwrap();
        }
        buffer.append(&[transaction.seal(0).unwrap()]).unwrap();
        let mut job = pin!(publisher.deliver(&key));
        while !publisher.is_in_doubt(&key)
            || topic == TOPICS[0] && broker.lock().published.is_empty()
        {
            assert!(poll(job.as_mut()).is_none());
        }
    }
    copy(folder.path(), &sample.join("buffer"));
    let broker = broker.lock();
    let mut offsets = broker
        .producers
        .iter()
        .flat_map(|(id, it)| it.private.values().map(move |it| (id, it)));
    let (id, offset) = offsets.next().unwrap();
    fs::write(
        sample.join("private-offset"),
        format!("{id} {}\n", offset.metadata),
    )
    .unwrap();
}

fn drain(sample: &Path) {
    let folder = tempfile::tempdir().unwrap();
    copy(&sample.join("buffer"), folder.path());
    let (buffer, publisher, broker) = open(folder.path());
    let text = fs::read_to_string(sample.join("private-offset")).unwrap();
    let (id, metadata) = text.trim_end().split_once(' ').unwrap();
    let offset = PrivateOffset {
        partition: Partition::new(TOPICS[0], 0),
        offset: 0,
        metadata: metadata.to_owned(),
    };
    broker
        .lock()
        .producers
        .entry(id.to_owned())
        .or_default()
        .private
        .insert(offset.partition.clone(), offset);
    for key in TOPICS.map(|it| key_of(it.as_bytes())) {
        while buffer.waiting(&key).is_some() {
            let mut job = pin!(publisher.deliver(&key));
            std::iter::repeat_with(|| poll(job.as_mut()))
                .flatten()
                .next()
                .unwrap()
                .unwrap();
        }
    }
    assert_eq!(
        Vec::from_iter(broker.lock().published.iter().map(|it| it.1)),
        [11, 20, 22]
    );
    let mut dead = Vec::new();
    for letters in buffer.dead_letter_files().unwrap() {
        let read = buffer.read_dead_letters(&letters, |_, _, records| {
            dead.extend(
                records
                    .iter()
                    .map(|it| number_in(Record::read(it).unwrap().value)),
            );
            Ok(())
        });
        assert_eq!(read.unwrap(), 0);
    }
    assert_eq!(dead, [10, 21]);
}

#[test]
fn the_buffer_of_every_version_drains() {
    let folder = tempfile::tempdir().unwrap();
    let new = std::env::var_os("NEW_SAMPLE").map_or(folder.path().to_owned(), PathBuf::from);
    make(&new);
    samples()
        .iter()
        .chain([&new])
        .for_each(|sample| drain(sample));
}

#[test]
fn the_state_of_every_version_opens() {
    for sample in samples() {
        let open = |name| {
            StateFile::open(
                Arc::new(Folder::read_only(&sample.join(name)).unwrap()),
                None,
                0,
            )
            .unwrap()
        };
        let member = GroupReader::new(open("group"), true);
        assert_eq!(
            member.transactional_id("g"),
            "g.04c3e0dbac0bdd6d586a31ad5478823e"
        );
        assert!(!member.is_settled());
        assert!(
            open("partitions")
                .state()
                .partitions()
                .eq([&Partition::new("t", 0)])
        );
        assert!(PartitionReader::new(open("partitions"), Default::default()).is_settled());
    }
}
