//! The filter on a real buffer, without its outputs.

mod modes;
mod notes;

use std::sync::Arc;
use std::time::Instant;

use logchute_buffer::disk::MemoryDisk;
use logchute_buffer::{Buffer, Key, Options};
use logchute_core::Context;
use logchute_core::api::OutputCounters;
use logchute_core::testing::{self, packed, shown};
use logchute_event::{Event, Record, Time};

use super::join::Warnings;
use super::settings::Rule;
use super::store::Store;
use super::stored::{self, Batch, Outcome};

struct Fixture {
    rule: Rule,
    warnings: Warnings,
    context: Context,
    store: Store,
    counters: OutputCounters,
    key: Key,
    /// The events so far. Each has its number as its time.
    sent: i64,
}

impl Fixture {
    fn new(parameters: &str) -> Self {
        let buffer = Buffer::open(Arc::new(MemoryDisk::default()), Options::default());
        Self::on(buffer.unwrap(), &format!("key log\n{parameters}"))
    }

    fn on(buffer: Arc<Buffer>, parameters: &str) -> Self {
        let (section, context) = testing::section(&format!("<filter>\n{parameters}\n</filter>"));
        Self {
            rule: Rule::read(&section, &context).unwrap(),
            warnings: Warnings::new(&context),
            context,
            store: Store::recover(buffer).unwrap(),
            counters: OutputCounters::default(),
            key: stored::key(&stored::counted_tag(0, "app")),
            sent: 0,
        }
    }

    fn send(&mut self, records: &[&str]) -> Vec<String> {
        let mut transaction = self.store.buffer.transaction();
        let lane = transaction.lane(&self.key).unwrap();
        for record in records.iter().map(|it| packed(&as_json(it))) {
            self.sent += 1;
            let (time, record) = (Time::from_seconds(self.sent), Record::new(&record));
            let write = |out: &mut Vec<u8>| stored::push_entry(out, Event { time, record });
            transaction.push(lane, 0, write).unwrap();
        }
        let sealed = transaction.seal(0).unwrap();
        self.store.buffer.append(&[sealed]).unwrap();
        self.job(None)
    }

    fn time_out(&self) -> Vec<String> {
        self.job(Some((Instant::now(), Outcome::TimedOut)))
    }

    fn job(&self, expiry: Option<(Instant, Outcome)>) -> Vec<String> {
        let Self {
            store,
            key,
            counters,
            ..
        } = self;
        let begun = store.begin_batch(key, (&self.rule, &self.warnings), expiry, counters);
        if begun.unwrap().is_none() {
            return Vec::new();
        }
        let batch = store.batch(key).unwrap().unwrap();
        store.end_batch(key, &batch, counters).unwrap();
        let accounted = counters.written.get() + counters.dropped.get();
        assert_eq!(accounted + store.index.lock().pieces(), self.sent as u64);
        events_of(&batch)
    }
}

/// A record with `'` for `"`, or only the text of `log`.
fn as_json(record: &str) -> String {
    match record.starts_with('{') {
        true => record.replace('\'', "\""),
        false => format!("{{\"log\":\"{record}\"}}"),
    }
}

fn events_of(batch: &Batch) -> Vec<String> {
    let entries = batch.entries().unwrap();
    let outcomes = batch.runs.iter().flat_map(|&(it, count)| vec![it; count]);
    let show = |(event, outcome): (Event<'_>, _)| {
        let shown = shown(event.time, event.record.bytes()).replace('"', "'");
        match outcome {
            Outcome::Passed => shown,
            other => format!("{other:?} {shown}"),
        }
    };
    let events = stored::events(&entries).unwrap().into_iter();
    events.zip(outcomes).map(show).collect()
}

/// The result must be the same in one batch, and in a batch each with a restart between.
#[track_caller]
fn check(parameters: &str, records: &[&str], expected: &[&str]) -> Fixture {
    let mut apart = Fixture::new(parameters);
    let send = |record: &&str| {
        apart.store = Store::recover(apart.store.buffer.clone()).unwrap();
        apart.send(&[record])
    };
    assert_eq!(Vec::from_iter(records.iter().flat_map(send)), expected);
    let mut together = Fixture::new(parameters);
    assert_eq!(together.send(records), expected);
    together
}

#[test]
fn a_faulty_conf_is_told_what_to_change() {
    for (parameters, finding) in [
        ("", "concat needs one of"),
        ("n_lines 2\nmultiline_end_regexp /a/", "exclude each other"),
        ("partial_key p", "partial_value"),
        ("use_partial_cri_logtag true", "partial_cri_logtag_key"),
        (
            "n_lines 2\ntimeout_label @NONE",
            "there is no <label @NONE>",
        ),
        (
            "n_lines 2\ntimeout_label @ROOT",
            "would hold the message again",
        ),
        ("multiline_start_regexp ^a", "write it as /pattern/"),
        (
            "n_lines 2\n<buffer>\n@type memory\n</buffer>",
            "takes only `path` and",
        ),
        (
            "n_lines 2\n<secondary>\n</secondary>",
            "takes no <secondary>",
        ),
    ] {
        let (section, context) =
            testing::section(&format!("<filter>\nkey log\n{parameters}\n</filter>"));
        let _ = super::configure(&section, &context);
        let report = testing::report(&section);
        assert!(report.contains(finding), "{parameters}: {report}");
    }
}
