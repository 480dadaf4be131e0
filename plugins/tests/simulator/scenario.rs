//! What a seed chooses: the conf, the kind of cluster, and which faults there are.

use std::num::NonZeroUsize;
use std::time::Duration;

use fastrand::Rng;
use logchute_buffer::Options;
use logchute_conf::Size;
use logchute_core::placeholder::PathTemplate;
use logchute_core::testing;
use logchute_delivery::stepped::SlotLimits;
use logchute_delivery::{Buffering, Defaults, Schedule, Slices};
use logchute_event::Zone;
use logchute_parquet::{PageCodec, Schema};
use logchute_plugins::codec::Spec;
use logchute_plugins::output::FileKind;
use logchute_plugins::output::webhdfs::Rules;
use logchute_plugins::output::webhdfs::manifest::Manifest;
use logchute_plugins::output::webhdfs::markers::{Complete, Spans};
use logchute_plugins::output::webhdfs::rolling::RollSettings;

use crate::metastore::HiveScenario;
use crate::tail::TailScenario;

pub const SLICE_SECONDS: i64 = 300;

/// So small that a few events fill blocks, spool, seal segments and rewrite the journal.
pub const BUFFER: Options = Options {
    block_bytes: 60,
    held_bytes: 120,
    segment_bytes: 1500,
    segment_blocks: 16,
    reserve_bytes: 16_000,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    WebHdfs,
    /// The first hop checks nothing, and RENAME cannot overwrite.
    HttpFs,
    /// No APPEND and no TRUNCATE.
    ErasureCoded,
    /// Both of those.
    ErasureCodedHttpFs,
    /// Another collector appends to the same files, and nothing else goes wrong in HDFS.
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Text,
    Gzip,
    SequenceFile,
    Parquet,
}

#[derive(Debug)]
pub struct Scenario {
    pub flavour: Flavour,
    pub kind: FileKind,
    pub encoding: Encoding,
    pub rules: Rules,
    pub buffering: Buffering,
    pub slots: SlotLimits,
    pub template: PathTemplate,
    /// The share of HDFS calls that go wrong.
    pub hdfs_faults: f64,
    /// The share of changes to the disk that fail.
    pub disk_faults: f64,
    /// The share of steps at which the process is doomed.
    pub deaths: f64,
    pub fills_disk: bool,
    pub steps_clock: bool,
    /// The conf lets retries run out.
    pub gives_up: bool,
    /// The conf drops the oldest records of a full buffer.
    pub drops: bool,
    /// How many frames a sender sends before it waits for an ack.
    pub window: usize,
    pub frames: u32,
    pub tail: Option<TailScenario>,
    pub hive: Option<HiveScenario>,
    /// The manifest's interval.
    pub manifest_seconds: Option<u64>,
}

impl Flavour {
    pub fn is_httpfs(self) -> bool {
        matches!(self, Self::HttpFs | Self::ErasureCodedHttpFs)
    }

    pub fn is_erasure_coded(self) -> bool {
        matches!(self, Self::ErasureCoded | Self::ErasureCodedHttpFs)
    }
}

/// One of `choices`, each as likely as its weight says.
fn pick_weighted<T: Copy>(random: &mut Rng, choices: &[(T, usize)]) -> T {
    let copies = |&(choice, weight): &(T, usize)| std::iter::repeat_n(choice, weight);
    pick(random, &Vec::from_iter(choices.iter().flat_map(copies)))
}

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn draw_files(random: &mut Rng) -> (Flavour, FileKind, Encoding) {
    use Encoding::{Gzip, SequenceFile, Text};
    use Flavour::{ErasureCoded, ErasureCodedHttpFs, HttpFs, Shared, WebHdfs};
    let flavours = [
        (WebHdfs, 5),
        (HttpFs, 2),
        (ErasureCoded, 1),
        (ErasureCodedHttpFs, 1),
        (Shared, 1),
    ];
    let kinds = [
        (FileKind::Append, 3),
        (FileKind::Rolled, 2),
        (FileKind::Batch, 1),
    ];
    let (flavour, kind, encoding) = match pick_weighted(random, &flavours) {
        Shared => (Shared, FileKind::Append, Text),
        flavour => (
            flavour,
            pick_weighted(random, &kinds),
            pick(random, &[Text, Text, Gzip, SequenceFile]),
        ),
    };
    // It is drawn from a copy, so that the other seeds keep their course.
    let is_parquet = kind != FileKind::Append && Rng::with_seed(!random.get_seed()).u8(..3) == 0;
    (
        flavour,
        kind,
        if is_parquet {
            Encoding::Parquet
        } else {
            encoding
        },
    )
}

fn template(kind: FileKind, hive: Option<HiveScenario>) -> PathTemplate {
    let name = match kind {
        FileKind::Append => "events.log",
        FileKind::Rolled => "events.%{index}.log",
        FileKind::Batch => "events.${chunk_id}.log",
    };
    match hive {
        Some(hive) => hive.template(name),
        None => PathTemplate::parse(&format!("/${{tag}}/%Y%m%d%H%M/{name}"), "host").unwrap(),
    }
}

fn draw_schedule(random: &mut Rng) -> Schedule {
    Schedule {
        slices: Some(Slices {
            seconds: SLICE_SECONDS,
            zone: Zone::utc(),
        }),
        wait: Duration::from_secs(30),
        interval: pick(random, &[Some(0), Some(0), Some(20), None]).map(Duration::from_secs),
        chunk_bytes: pick(random, &[100, 1 << 20]),
        chunk_records: u64::MAX,
        spread: random.u64(..),
    }
}

fn draw_buffering(random: &mut Rng, schedule: &Schedule, gives_up: bool, drops: bool) -> Buffering {
    let retries = match gives_up {
        true => pick(random, &["retry_timeout 20s", "retry_max_times 1"]),
        false => "retry_forever true",
    };
    let limit = match drops {
        true => "total_limit_size 150\noverflow_action drop_oldest_chunk",
        false => pick_weighted(
            random,
            &[
                ("", 5),
                ("total_limit_size 150", 1),
                ("total_limit_size 150\noverflow_action throw_exception", 1),
                ("max_waiting_files 4", 1),
            ],
        ),
    };
    let longest = pick(random, &[5, 30]);
    let (section, context) = testing::section(&format!(
        "<match>\n<buffer>\ntimekey_use_utc true\nretry_max_interval {longest}s\n\
         {retries}\n{limit}\n</buffer>\n</match>"
    ));
    let defaults = Defaults {
        is_sliced: true,
        needs_slices: true,
        timekey: None,
    };
    let mut buffering = Buffering::read(&section, &context, defaults).unwrap();
    buffering.schedule = schedule.clone();
    buffering
}

fn draw_roll(random: &mut Rng) -> RollSettings {
    RollSettings {
        size: pick(random, &[None, Some(Size(250))]),
        records: pick(random, &[None, Some(7)]),
        interval: pick(random, &[None, Some(Duration::from_secs(100))]),
        idle_timeout: pick(random, &[None, Some(Duration::from_secs(40))]),
        in_use_prefix: ".".to_owned(),
        in_use_suffix: ".tmp".to_owned(),
        min_block_replicas: pick(random, &[None, Some(3)]),
        max_replica_rolls: 2,
        max_open_files: NonZeroUsize::new(pick(random, &[1, 100])).unwrap(),
    }
}

impl Scenario {
    pub fn draw(
        random: &mut Rng,
        hive: Option<HiveScenario>,
        manifest_seconds: Option<u64>,
    ) -> Self {
        let (flavour, kind, encoding) = draw_files(random);
        let (template, schedule) = (template(kind, hive), draw_schedule(random));
        let roll = (kind == FileKind::Rolled).then(|| draw_roll(random));
        let complete = random.bool().then(|| Complete {
            name: "_SUCCESS".to_owned(),
            spans: Spans::new(&template, &schedule).unwrap(),
            fleet: None,
        });
        let has_faults = flavour != Flavour::Shared;
        let (gives_up, drops) = (random.u8(..6) == 0, random.u8(..16) == 0);
        let buffering = draw_buffering(random, &schedule, gives_up, drops);
        // Only the counters say what was dropped, and they do not outlive the process.
        let has_crashes = has_faults && !drops;
        let tail = (!drops && random.bool() && crate::has_file_sources())
            .then(|| TailScenario::draw(random));
        let mut rate = |is_on, rates: &[f64]| if is_on { pick(random, rates) } else { 0.0 };
        Self {
            hdfs_faults: rate(has_faults, &[0.0, 0.1, 0.3, 0.3, 0.6]),
            disk_faults: rate(has_crashes, &[0.0, 0.0, 0.01, 0.05]),
            deaths: rate(has_crashes, &[0.0, 0.005, 0.03]),
            fills_disk: has_faults && random.u8(..5) == 0,
            steps_clock: random.u8(..4) == 0,
            gives_up,
            drops,
            window: pick(random, &[1, 1, 3, 8]),
            buffering,
            slots: pick(
                random,
                &[(1, 4), (2, 8), (16, 512)].map(|(usual, most)| SlotLimits { usual, most }),
            ),
            rules: Rules {
                output: "simulated".to_owned(),
                hostname: "host".to_owned(),
                schedule,
                lease_timeout: Duration::from_secs(90),
                period_seconds: template.period_seconds(),
                table_capacity: pick(random, &[1, 1000, 1000]),
                roll,
                complete,
            },
            frames: random.u32(if tail.is_some() { 3..15 } else { 5..40 }),
            tail,
            // Nobody registers a folder in which only the other collector has written.
            hive: hive.filter(|_| flavour != Flavour::Shared),
            manifest_seconds,
            flavour,
            kind,
            encoding,
            template,
        }
    }

    pub fn manifest(&self) -> Option<Manifest> {
        self.manifest_seconds.map(crate::manifest::settings)
    }

    /// Whether records are due as soon as they are stored.
    pub fn is_immediate(&self) -> bool {
        self.rules.schedule.interval == Some(Duration::ZERO) && self.kind != FileKind::Rolled
    }

    /// The length of what stands before a record's line in the buffer.
    pub fn prefix_bytes(&self) -> usize {
        match self.encoding {
            // The headers of a map and a string, and the column's number.
            Encoding::Parquet => 3,
            Encoding::SequenceFile => 8,
            Encoding::Text | Encoding::Gzip => 0,
        }
    }

    pub fn spec(&self, schema: &Schema) -> Spec {
        let stored = match self.encoding {
            Encoding::Parquet => return Spec::parquet(&schema.layout(true), PageCodec::Snappy),
            Encoding::Text => return Spec::default(),
            Encoding::Gzip => r#"["gzip", null]"#,
            Encoding::SequenceFile => r#"["text", ["text", "record"]]"#,
        };
        serde_json::from_str(stored).unwrap()
    }

    pub fn path(&self, tag: &str, slice: i64) -> String {
        self.template.resolve(tag, slice, &Zone::utc(), &[])
    }
}
