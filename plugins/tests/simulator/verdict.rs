//! The promises, checked while a simulation runs and when it has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::sync::Arc;

use logchute_buffer::{Buffer, Usage};
use logchute_core::api::OutputCounters;
use logchute_delivery::WORK_NOTES;
use logchute_plugins::output::FileKind;

use crate::manifest::{self, Fates};
use crate::parquet;
use crate::process::Process;
use crate::scenario::{Encoding, Flavour, SLICE_SECONDS, Scenario};
use crate::tail::{Fate, Line};
use crate::world::World;

/// Six events, each with a time of 8 bytes and a line of at most 13.
const LARGEST_FRAME_BYTES: u64 = 6 * (8 + 13);

#[derive(Clone, Debug)]
pub struct Event {
    pub number: usize,
    pub sender: usize,
    pub tag: &'static str,
    pub path: String,
    pub slice: i64,
    /// The latest time that the wall clock had shown by its ack.
    acknowledged_at: Option<i64>,
}

impl Event {
    /// Of varying length, so that a length alone does not tell batches apart by luck.
    pub fn line(&self) -> String {
        format!("event {} {}\n", self.number, "x".repeat(self.number % 3))
    }
}

fn folder(path: &str) -> &str {
    path.rsplit_once('/').unwrap().0
}

fn is_hidden(path: &str) -> bool {
    path.rsplit_once('/').unwrap().1.starts_with(['.', '_']) || manifest::is_own_file(path)
}

/// The counters of a process whose buffer is empty add up.
fn check_counters(it: &OutputCounters) {
    let taken = it.recovered.get() + it.received.get();
    let left = [
        &it.resent,
        &it.refused,
        &it.written,
        &it.set_aside,
        &it.dropped,
    ];
    assert_eq!(
        taken,
        left.iter().map(|count| count.get()).sum::<u64>(),
        "{it:?}"
    );
}

fn check_line(line: &Line, copies: u32) {
    let allowed = match line.fate {
        Fate::Unwanted => 0..=0,
        Fate::Destroyed => u32::from(line.is_stored)..=1,
        Fate::Wanted => 1..=1,
    };
    assert!(allowed.contains(&copies), "{copies} copies of {line:?}");
}

pub struct Judge {
    scenario: Arc<Scenario>,
    events: Vec<Event>,
    /// Each finished file as it was when it appeared.
    published: BTreeMap<String, Vec<u8>>,
}

impl Judge {
    pub fn new(scenario: Arc<Scenario>) -> Self {
        Self {
            scenario,
            events: Vec::new(),
            published: BTreeMap::new(),
        }
    }

    pub fn new_event(&mut self, sender: usize, tag: &'static str, slice: i64) -> Event {
        self.events.push(Event {
            number: self.events.len(),
            sender,
            tag,
            path: self.scenario.path(tag, slice),
            slice,
            acknowledged_at: None,
        });
        self.events.last().unwrap().clone()
    }

    pub fn event(&self, number: usize) -> &Event {
        &self.events[number]
    }

    pub fn acknowledged(&mut self, number: usize, world: &World) {
        let time = &mut self.events[number].acknowledged_at;
        time.get_or_insert(world.highest_wall());
    }

    pub fn only_dead_letters_remain(&self, buffer: &Buffer) -> bool {
        buffer.usage().records == 0
            && buffer.notes(WORK_NOTES).is_empty()
            && buffer.dead_letter_files().is_ok_and(|it| !it.is_empty())
    }

    /// A frame is admitted only below `total_limit_size`, so the last one passes it at most.
    pub fn check_size(&self, buffer: &Buffer) {
        let limit = self.scenario.buffering.total_bytes + LARGEST_FRAME_BYTES;
        assert!(buffer.usage().bytes < limit, "the buffer is over its limit");
    }

    /// The text of a file, as a strict reader would find it.
    fn text(&self, bytes: &[u8]) -> Option<String> {
        match self.scenario.encoding {
            Encoding::Text => String::from_utf8(bytes.to_vec()).ok(),
            Encoding::Parquet => parquet::text(bytes),
            Encoding::Gzip => {
                let mut text = String::new();
                flate2::read::MultiGzDecoder::new(bytes)
                    .read_to_string(&mut text)
                    .ok()
                    .map(|_| text)
            }
            Encoding::SequenceFile => {
                let spec = self.scenario.spec(&parquet::schema(false));
                let blank = spec.codec([0; 16]).header();
                let (header, mut rest) = bytes.split_at_checked(blank.len())?;
                let (start, marker) = header.split_at(blank.len() - 16);
                let mut text = Vec::new();
                while !rest.is_empty() {
                    match i32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?) {
                        -1 => (rest.split_off(..16)? == marker).then_some(())?,
                        length => text.extend(
                            rest.split_off(..4 + usize::try_from(length).ok()?)?
                                .get(13..)?,
                        ),
                    }
                }
                String::from_utf8(text)
                    .ok()
                    .filter(|_| blank.starts_with(start))
            }
        }
    }

    /// The events in `text`, which must be whole lines.
    fn numbers(&self, place: &str, text: &str) -> Vec<usize> {
        let number = |line: &str| {
            let event = line
                .split(' ')
                .nth(1)
                .and_then(|it| self.events.get(it.parse::<usize>().ok()?));
            event
                .filter(|event| event.line() == line)
                .unwrap_or_else(|| panic!("{place} has a torn line {line:?}"))
                .number
        };
        let is_foreign =
            |line: &&str| self.scenario.flavour == Flavour::Shared && line.starts_with("other ");
        text.split_inclusive('\n')
            .filter(|line| !is_foreign(line))
            .map(number)
            .collect()
    }

    fn read(&self, world: &World, path: &str, bytes: &[u8]) -> Vec<usize> {
        // Left by a cut without an overwriting RENAME, or a failed CREATE whose batch left the buffer.
        let Scenario {
            flavour,
            gives_up,
            drops,
            ..
        } = *self.scenario;
        let cannot_replace = flavour.is_httpfs() || world.topology.is_router;
        if bytes.is_empty() && (cannot_replace || gives_up || drops) {
            return Vec::new();
        }
        let text = self.text(bytes).filter(|text| !text.is_empty());
        self.numbers(
            path,
            &text.unwrap_or_else(|| panic!("{path} is unreadable or empty: {bytes:?}")),
        )
    }

    fn visible<'a>(&self, world: &'a World) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        let files = world.names.iter().filter(|(path, _)| !is_hidden(path));
        files.map(|(path, &inode)| (path.as_str(), world.inodes[inode].bytes.as_slice()))
    }

    /// Looks at the names that have just appeared.
    pub fn watch(&mut self, world: &mut World) {
        for path in std::mem::take(&mut world.appeared) {
            world.count("sibling", path.contains("~h").into());
            if path.ends_with("/_SUCCESS") {
                self.check_marker(world, folder(&path));
            } else if self.scenario.kind != FileKind::Append && !is_hidden(&path) {
                world.count(
                    "Parquet file",
                    (self.scenario.encoding == Encoding::Parquet).into(),
                );
                let bytes = world.file(&path).unwrap().bytes.clone();
                let records = self.read(world, &path, &bytes).len() as u64;
                let limit = self
                    .scenario
                    .rules
                    .roll
                    .as_ref()
                    .and_then(|roll| roll.records);
                assert!(
                    limit.is_none_or(|limit| records <= limit),
                    "{path} has {records} records"
                );
                assert!(
                    self.published.insert(path.clone(), bytes).is_none(),
                    "{path} was published twice"
                );
            }
        }
    }

    /// Only late events may still be on their way, and the file that they go to may be torn.
    fn check_marker(&self, world: &World, marked: &str) {
        let mut text = Vec::new();
        for (_, bytes) in self
            .visible(world)
            .filter(|(path, _)| folder(path) == marked)
        {
            match self.scenario.encoding {
                Encoding::Gzip => {
                    drop(flate2::read::MultiGzDecoder::new(bytes).read_to_end(&mut text))
                }
                Encoding::Parquet => text.extend(parquet::text(bytes).unwrap_or_default().bytes()),
                _ => text.extend(bytes),
            }
        }
        let text = String::from_utf8_lossy(&text);
        for event in self
            .events
            .iter()
            .filter(|event| folder(&event.path) == marked)
        {
            let waited_at = self
                .scenario
                .rules
                .schedule
                .waited_at(event.slice + SLICE_SECONDS);
            assert!(
                world.highest_wall() >= waited_at,
                "the marker in {marked} is early"
            );
            let is_on_time = event.acknowledged_at.is_some_and(|time| time < waited_at);
            assert!(
                !is_on_time || text.contains(&event.line()),
                "the marker in {marked} came before {event:?}"
            );
        }
    }

    /// Counts the events of one file, which keep the order of each sender and each generation.
    fn count_copies(&self, place: &str, numbers: &[usize], lines: &[Line], copies: &mut [u32]) {
        let mut last = BTreeMap::new();
        for &number in numbers {
            let event = &self.events[number];
            let origin = (event.sender, lines.get(number).map(|it| it.generation));
            let is_in_order = last.insert(origin, number) < Some(number);
            assert!(is_in_order, "{place} repeats or reorders {event:?}");
            copies[number] += 1;
        }
    }

    /// The first events are the `lines` of the tailed log.
    pub fn conclude(&self, world: &World, process: &Process, lines: &[Line]) {
        if let Some(second) = &process.second {
            let (place, mut copies) = ("the second output", vec![0; lines.len()]);
            let numbers = self.numbers(place, &second.text());
            self.count_copies(place, &numbers, lines, &mut copies);
            lines
                .iter()
                .zip(copies)
                .for_each(|(it, n)| check_line(it, n));
        }
        let (buffer, counters) = (&process.buffer, process.output.counters());
        let mut copies = vec![0; self.events.len()];
        for (path, bytes) in self.visible(world) {
            let numbers = self.read(world, path, bytes);
            for &number in &numbers {
                assert_eq!(folder(&self.events[number].path), folder(path));
            }
            self.count_copies(path, &numbers, lines, &mut copies);
            assert!(
                self.published.get(path).is_none_or(|first| first == bytes),
                "{path} has changed"
            );
        }
        let (mut withheld, delivered) = (BTreeSet::new(), copies.clone());
        let prefix_bytes = self.scenario.prefix_bytes();
        for letters in buffer
            .dead_letter_files()
            .unwrap()
            .iter()
            .filter(|it| it.name.starts_with("aside"))
        {
            let count = |_: &[u8], _, records: logchute_buffer::Records| {
                for record in records.iter() {
                    let number = self.numbers(
                        &letters.name,
                        &String::from_utf8_lossy(&record[prefix_bytes..]),
                    )[0];
                    copies[number] += 1;
                    withheld.insert(folder(&self.events[number].path));
                }
                Ok(())
            };
            assert_eq!(buffer.read_dead_letters(letters, count).unwrap(), 0);
        }
        if self.scenario.manifest_seconds.is_some() {
            manifest::check_final(world, &self.scenario, &self.fates(&delivered, &copies));
        }
        let mut missing = 0;
        for (event, copies) in self.events.iter().zip(copies) {
            if let Some(line) = lines.get(event.number) {
                check_line(line, copies);
                withheld.extend((copies == 0).then(|| folder(&event.path)));
                continue;
            }
            if copies == 0 && self.scenario.drops {
                missing += 1;
                withheld.insert(folder(&event.path));
                continue;
            }
            assert_eq!(copies, 1, "copies of {event:?}");
        }
        assert_eq!(missing, counters.dropped.get(), "dropped events");
        check_counters(counters);
        self.check_tidiness(world, buffer, &withheld);
    }

    /// `kept` has the copies of each event in files and in dead letters together.
    fn fates(&self, delivered: &[u32], kept: &[u32]) -> Fates {
        let mut fates = Fates::new();
        for (event, (&delivered, &kept)) in self.events.iter().zip(delivered.iter().zip(kept)) {
            let fate = match (delivered, kept) {
                (1.., _) => 0,
                (0, 1..) => 1,
                (0, 0) if self.scenario.drops => 2,
                (0, 0) => continue,
            };
            let slice = self.scenario.rules.schedule.slice_of(event.slice);
            fates.entry((event.tag.to_owned(), slice)).or_default()[fate] += 1;
        }
        fates
    }

    fn check_tidiness(&self, world: &World, buffer: &Buffer, withheld: &BTreeSet<&str>) {
        for path in world.names.keys() {
            assert!(!path.ends_with(".tmp"), "{path} is left behind");
        }
        let filled = self
            .events
            .iter()
            .map(|event| folder(&event.path))
            .filter(|it| !withheld.contains(it));
        for folder in filled.filter(|_| self.scenario.rules.complete.is_some()) {
            assert!(
                world.names.contains_key(&format!("{folder}/_SUCCESS")),
                "{folder} has no marker"
            );
        }
        buffer.seal().unwrap();
        while buffer.compact().unwrap() {}
        assert_eq!((buffer.usage(), buffer.disk_bytes()), (Usage::default(), 0));
        assert_eq!(buffer.notes(WORK_NOTES), []);
    }
}
