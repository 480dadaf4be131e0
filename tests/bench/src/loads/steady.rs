//! Loads that send as fast as a collector takes them, while it delivers.

use std::time::{Duration, Instant};

use super::{ACCESS, Load, into_sink};
use crate::collector::{Collector, Destination, Kind};
use crate::files::Files;
use crate::hadoop::Hadoop;
use crate::process::cpu_of;
use crate::records::{LINES_PER_HEALTH_CHECK, Log};
use crate::sender::{Amount, Framing, Sender, Traffic, Until};
use crate::sink::{Arrived, Sink};
use crate::work::Work;
use crate::{Bench, Result, table};

struct Plan {
    load: Load,
    name: &'static str,
    traffic: Traffic,
    seconds: f64,
    gzip: bool,
}

const fn plan(load: Load, name: &'static str, seconds: f64, traffic: Traffic) -> Plan {
    Plan {
        load,
        name,
        traffic,
        seconds,
        gzip: false,
    }
}

const fn with_gzip(plan: Plan) -> Plan {
    Plan { gzip: true, ..plan }
}

const fn one_event_frames(framing: Framing, connections: usize) -> Traffic {
    Traffic {
        framing,
        connections,
        ..ACCESS
    }
}

const CONTAINER: Traffic = Traffic {
    log: Log::Container,
    ..ACCESS
};
const TAGS: Traffic = Traffic {
    tags: 200,
    ..ACCESS
};
const RAW: Traffic = Traffic {
    log: Log::Raw,
    ..ACCESS
};

/// The files of the tail load have this many lines for each second of its plan.
const TAILED_LINES_PER_SECOND: f64 = 600_000.0;

#[rustfmt::skip]
const PLANS: [Plan; 15] = [
    plan(Load::Access, "access log", 5.0, ACCESS),
    plan(Load::Mask, "access log, masked", 5.0, ACCESS),
    plan(Load::Container, "container log", 5.0, CONTAINER),
    with_gzip(plan(Load::Gzip, "access log, gzip", 5.0, ACCESS)),
    plan(Load::Tags, "access log, 200 tags", 5.0, TAGS),
    plan(Load::Parse, "raw lines, parsed", 5.0, RAW),
    plan(Load::Tail, "four files, parsed", 5.0, RAW),
    plan(Load::Unacked, "one event per frame, no acks", 3.0, one_event_frames(Framing::Unacked, 4)),
    plan(Load::Lone, "one event per ack, 1 connection", 2.0, one_event_frames(Framing::Single, 1)),
    plan(Load::Crowd, "one event per ack, 1,000 connections", 2.0, one_event_frames(Framing::Single, 1000)),
    plan(Load::Long, "access log, ten times as long", 50.0, ACCESS),
    plan(Load::Long, "container log, ten times as long", 50.0, CONTAINER),
    with_gzip(plan(Load::Long, "access log, gzip, ten times as long", 50.0, ACCESS)),
    plan(Load::Long, "access log, 200 tags, ten times as long", 50.0, TAGS),
    plan(Load::Hadoop, "access log, real Hadoop", 10.0, ACCESS),
];

const COLUMNS: [&str; 9] = [
    "Load",
    "Collector",
    "Events/s (slowest to fastest run)",
    "CPU-s per million",
    "Peak memory",
    "Ack, median",
    "Ack, 99%",
    "Bytes out per event",
    "Sender and sink, CPU-s per million",
];
const RATIO_COLUMNS: [&str; 5] = ["Load", "Peer", "Rate", "CPU per event", "Bytes out"];

/// The loads on which two logchute binaries are compared unless others are chosen.
const COMPARED_LOADS: [Load; 4] = [Load::Access, Load::Container, Load::Gzip, Load::Tags];
/// Short, since many runs tell more about the spread than long ones.
const COMPARED_SECONDS: f64 = 2.5;

/// What one run measured.
#[derive(Clone, Copy)]
struct Run {
    rate: f64,
    cpu_per_million: f64,
    own_cpu_per_million: f64,
    memory: u64,
    acks: [Option<Duration>; 2],
    bytes_per_event: f64,
}

/// A collector's runs of one load, from the slowest to the fastest. There is at least one.
struct Runs<'a> {
    collector: &'a Collector,
    runs: Vec<Run>,
}

pub fn run(bench: &Bench, wanted: impl Fn(Load) -> bool) {
    let (mut rows, mut ratios) = (Vec::new(), Vec::new());
    let mut unmasked = None;
    for plan in PLANS.iter().filter(|plan| wanted(plan.load)) {
        let results = plan.run(bench);
        rows.extend(results.iter().map(|runs| runs.row(plan)));
        if let [ours, peers @ ..] = &results[..]
            && ours.collector.kind == Kind::Logchute
        {
            let ratios_to = |peer: &Runs| ours.ratios(peer.collector.name(), peer.median(), plan);
            ratios.extend(peers.iter().map(ratios_to));
            match (plan.load, unmasked) {
                (Load::Access, _) => unmasked = Some(ours.median()),
                (Load::Mask, Some(run)) => ratios.push(ours.ratios("logchute, no mask", run, plan)),
                _ => {}
            }
        }
    }
    table::print("Steady loads", &COLUMNS, &rows);
    table::print(
        "logchute as a multiple of each peer",
        &RATIO_COLUMNS,
        &ratios,
    );
}

/// Runs logchute and `baseline` by turns, and prints the CPU time per event of both.
pub fn compare(bench: &Bench, baseline: &Collector, chosen: &[Load]) {
    let loads = if chosen.is_empty() {
        &COMPARED_LOADS
    } else {
        chosen
    };
    let plans = PLANS
        .iter()
        .filter(|plan| loads.contains(&plan.load) && plan.load != Load::Hadoop);
    let row = |plan: &Plan| plan.compared(bench, [(bench.logchute(), None), (baseline, None)]);
    table::print(
        "CPU-s per million events: median (least to most)",
        &["Load", "logchute", "Baseline", "Ratio of the medians"],
        &Vec::from_iter(plans.filter_map(row)),
    );
}

/// Runs the access log with and without a manifest by turns, and prints the CPU time per event.
pub fn manifest(bench: &Bench) {
    let sections = [
        ("The default", "<manifest>\npath /_manifest\n</manifest>"),
        (
            "2 s",
            "<manifest>\npath /_manifest\ninterval 2\n</manifest>",
        ),
    ];
    let row = |(interval, section): (&str, &'static str)| {
        let works = [Work::Manifest(section), Work::Plain];
        let mut row = PLANS[0].compared(bench, works.map(|it| (bench.logchute(), Some(it))))?;
        row[0] = interval.to_owned();
        Some(row)
    };
    table::print(
        "CPU-s per million events: median (least to most)",
        &[
            "Interval",
            "With a manifest",
            "Without",
            "Ratio of the medians",
        ],
        &Vec::from_iter(sections.into_iter().filter_map(row)),
    );
}

/// A collector, and its work if that is not the plan's own.
type Side<'a> = (&'a Collector, Option<Work<'a>>);

impl Plan {
    fn compared(&self, bench: &Bench, sides: [Side<'_>; 2]) -> Option<Vec<String>> {
        let figures = |sorted: Vec<f64>| {
            let [least, median, most] =
                [0.0, 0.5, 1.0].map(|share| table::quantile(&sorted, share));
            Some((
                format!("{:.3} ({:.3} to {:.3})", median?, least?, most?),
                median?,
            ))
        };
        let [ours, theirs] = self.cpu_by_turns(bench, sides).map(figures);
        let (ours, theirs) = (ours?, theirs?);
        let ratio = format!("{:.3}", ours.1 / theirs.1);
        Some(vec![self.name.to_owned(), ours.0, theirs.0, ratio])
    }

    /// The CPU-s per million events of each run of both sides, in ascending order.
    fn cpu_by_turns(&self, bench: &Bench, sides: [Side<'_>; 2]) -> [Vec<f64>; 2] {
        let (sender, mut costs) = (Sender::new(self.traffic), [Vec::new(), Vec::new()]);
        let files = self.files(bench, COMPARED_SECONDS);
        let Some(input) = self.input(&sender, files.as_ref()) else {
            return costs;
        };
        for round in 0..usize::from(bench.repeats) {
            let until = Until::time(bench.seconds(COMPARED_SECONDS + fastrand::f64() - 0.5));
            // Each goes first in every other round, so that neither always meets a busy disk.
            for side in [round % 2, 1 - round % 2] {
                let (collector, work) = sides[side];
                let input = work.map_or(input, |work| Input::Sender(&sender, work));
                let trial = Trial {
                    bench,
                    collector,
                    input,
                    until,
                };
                let what = format!("{}: {}", self.name, collector.program.display());
                let run = bench.attempt(&what, || trial.with_sink(self.gzip));
                costs[side].extend(run.map(|run| run.cpu_per_million));
            }
        }
        costs.iter_mut().for_each(|it| it.sort_by(f64::total_cmp));
        costs
    }

    fn files(&self, bench: &Bench, seconds: f64) -> Option<Files> {
        let lines = bench.size((seconds * TAILED_LINES_PER_SECOND) as u64);
        let write = || bench.attempt("writing the files", || Files::write(&bench.scratch, lines));
        (self.load == Load::Tail).then(write)?
    }

    /// `None` if the files that it needs could not be written.
    fn input<'a>(&self, sender: &'a Sender, files: Option<&'a Files>) -> Option<Input<'a>> {
        Some(match self.load {
            Load::Tail => Input::Files(files?),
            Load::Parse => Input::Sender(sender, Work::Parse),
            Load::Mask => Input::Sender(sender, Work::Mask),
            _ => Input::Sender(sender, Work::Plain),
        })
    }

    fn takes(&self, collector: &Collector) -> bool {
        match self.load {
            Load::Long | Load::Mask => collector.kind == Kind::Logchute,
            Load::Hadoop => collector.kind != Kind::FluentBit,
            _ => true,
        }
    }

    fn run<'a>(&self, bench: &'a Bench) -> Vec<Runs<'a>> {
        let hadoop = match self.load {
            Load::Hadoop => match bench.attempt("starting Hadoop", Hadoop::start) {
                None => return Vec::new(),
                started => started,
            },
            _ => None,
        };
        let (sender, files) = (Sender::new(self.traffic), self.files(bench, self.seconds));
        let Some(input) = self.input(&sender, files.as_ref()) else {
            return Vec::new();
        };
        let mut results: Vec<_> = (bench.collectors.iter())
            .filter(|collector| self.takes(collector))
            .map(|collector| Runs {
                collector,
                runs: Vec::new(),
            })
            .collect();
        let repeats = if self.load == Load::Long {
            1
        } else {
            bench.repeats
        };
        // The collectors take turns, so that a slow spell of the machine meets them all.
        for _ in 0..repeats {
            for Runs { collector, runs } in &mut results {
                // Whole seconds would always end at the same point of a collector's flush interval.
                let seconds = self.seconds + fastrand::f64() - 0.5;
                let trial = Trial {
                    bench,
                    collector,
                    input,
                    until: Until::time(bench.seconds(seconds)),
                };
                let what = format!("{}: {}", self.name, collector.name());
                runs.extend(bench.attempt(&what, || match &hadoop {
                    Some(hadoop) => trial.with_hadoop(hadoop),
                    None => trial.with_sink(self.gzip),
                }));
                runs.sort_by(|a, b| a.rate.total_cmp(&b.rate));
            }
        }
        results.retain(|result| !result.runs.is_empty());
        results
    }
}

/// Where the events of a run come from.
#[derive(Clone, Copy)]
enum Input<'a> {
    Sender(&'a Sender, Work<'a>),
    Files(&'a Files),
}

struct Trial<'a> {
    bench: &'a Bench,
    collector: &'a Collector,
    input: Input<'a>,
    until: Until,
}

impl Trial<'_> {
    fn with_sink(&self, gzip: bool) -> Result<Run> {
        let sink = Sink::start(gzip)?;
        self.measure(into_sink(&sink, gzip), |sent| sink.expect(sent.events))
    }

    fn with_hadoop(&self, hadoop: &Hadoop) -> Result<Run> {
        let folder = format!("/bench/{}", fastrand::u64(..));
        let destination = Destination {
            address: hadoop.namenode,
            folder: &folder,
            gzip: false,
        };
        self.measure(destination, |sent| hadoop.expect(&folder, sent))
    }

    fn measure(
        &self,
        destination: Destination<'_>,
        expect: impl FnOnce(Amount) -> Result<Arrived>,
    ) -> Result<Run> {
        let work = match self.input {
            Input::Sender(_, work) => work,
            Input::Files(files) => Work::Tail(files.folder.path()),
        };
        let installed = (self.collector).install_for(work, &self.bench.scratch, destination)?;
        let launched = Instant::now();
        let process = installed.start()?;
        let own_cpu = || cpu_of(std::process::id());
        let own_cpu_before = own_cpu()?;
        let (cpu_before, started, mut amount, acks) = match self.input {
            Input::Sender(sender, _) => {
                let cpu_before = process.cpu()?;
                let sent = sender.send(installed.address, self.until)?;
                (cpu_before, sent.started, sent.all, sent.acks)
            }
            // Reading begins at once, so the start counts too.
            Input::Files(&Files { lines: events, .. }) => {
                let amount = Amount { events, bytes: 0 };
                (Duration::ZERO, launched, amount, Vec::new())
            }
        };
        // Read now, since checking what has arrived is no part of the timed work.
        let mut own_cpu_spent = own_cpu()? - own_cpu_before;
        let events = amount.events as f64;
        if let Work::Parse | Work::Tail(_) = work {
            amount.events -= amount.events / LINES_PER_HEALTH_CHECK;
        }
        let arrived = expect(amount)?;
        if let Input::Files(_) = self.input {
            own_cpu_spent = own_cpu()? - own_cpu_before;
        }
        let per_million = |cpu: Duration| cpu.as_secs_f64() * 1e6 / events;
        Ok(Run {
            rate: events / (arrived.last - started).as_secs_f64(),
            cpu_per_million: per_million(process.cpu()? - cpu_before),
            own_cpu_per_million: per_million(own_cpu_spent),
            memory: process.peak_memory()?,
            acks: [0.5, 0.99].map(|share| table::quantile(&acks, share)),
            bytes_per_event: arrived.bytes as f64 / events,
        })
    }
}

impl Runs<'_> {
    fn median(&self) -> Run {
        self.runs[(self.runs.len() - 1) / 2]
    }

    fn row(&self, plan: &Plan) -> Vec<String> {
        let run = self.median();
        let [slowest, median, fastest] =
            [self.runs[0], run, self.runs[self.runs.len() - 1]].map(|run| table::count(run.rate));
        let [ack_median, ack_tail] = run.acks.map(|ack| ack.map(table::milliseconds));
        vec![
            plan.name.to_owned(),
            self.collector.name().to_owned(),
            format!("{median} ({slowest} to {fastest})"),
            format!("{:.2}", run.cpu_per_million),
            table::mebibytes(run.memory as f64),
            ack_median.unwrap_or_default(),
            ack_tail.unwrap_or_default(),
            format!("{:.1}", run.bytes_per_event),
            format!("{:.2}", run.own_cpu_per_million),
        ]
    }

    fn ratios(&self, peer: &str, theirs: Run, plan: &Plan) -> Vec<String> {
        let ours = self.median();
        vec![
            plan.name.to_owned(),
            peer.to_owned(),
            format!("{:.2}", ours.rate / theirs.rate),
            format!("{:.2}", ours.cpu_per_million / theirs.cpu_per_million),
            format!("{:.2}", ours.bytes_per_event / theirs.bytes_per_event),
        ]
    }
}
