//! The loads.

mod audit;
mod backlog;
mod limits;
mod many_files;
mod parquet;
mod scaling;
mod steady;

use clap::ValueEnum;

use crate::Bench;
use crate::collector::Destination;
use crate::records::Log;
use crate::sender::{Framing, Traffic};
use crate::sink::Sink;
use scaling::Pile;
pub use steady::compare;

/// What the other loads vary.
const ACCESS: Traffic = Traffic {
    log: Log::Access,
    framing: Framing::Packed(1000),
    connections: 4,
    tags: 1,
};

/// Something to measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Load {
    /// A bare sync and bare transcoding, with no collector
    Limits,
    /// An access log, in acknowledged frames of 1,000 events on 4 connections
    Access,
    /// The same with a container log: nested, with escapes and non-ASCII
    Container,
    /// The access log with `compress gzip`
    Gzip,
    /// The access log over 200 tags
    Tags,
    /// Raw access-log lines through a regexp parser, a grep and an added field
    Parse,
    /// The same lines and work, from four files
    Tail,
    /// The access log through a mask with every detector, logchute only
    Mask,
    /// One event per frame without acks, as Docker and Python send
    Unacked,
    /// One event per ack on one connection, as Go sends
    Lone,
    /// One event per ack on 1,000 connections
    Crowd,
    /// Access, container, gzip and tags for ten times as long, once, logchute only
    Long,
    /// The access log into a real Hadoop that is started for it; needs Java and Maven
    Hadoop,
    /// No events at all
    Idle,
    /// Delivering a backlog of 2 GB
    Drain,
    /// HDFS away for 2 and for 20 million events over 2,000 tags, logchute only
    Outage,
    /// One file of 100 cannot be written, logchute only
    Stuck,
    /// 10,000 tailed files, 100 of them busy, with 1,024 descriptors, logchute only
    ManyFiles,
    /// A frame and a flush with 10,000 and with 100,000 waiting files, logchute only
    Waiting,
    /// The same with 3,000 and with 30,000 pending markers
    Markers,
    /// The access log as Parquet beside gzip and pyarrow; a 1 GiB file; 200 files at once
    Parquet,
    /// The access log with and without a manifest, by turns
    Manifest,
    /// An audit of 10,000 and of 100,000 files
    Audit,
}

/// Runs the chosen loads, or the usual ones if none is chosen, and prints their tables.
pub fn run(bench: &Bench, chosen: &[Load]) {
    let wanted = |load: Load| chosen.contains(&load) || chosen.is_empty() && load != Load::Hadoop;
    if wanted(Load::Limits) {
        limits::run(bench);
    }
    steady::run(bench, wanted);
    if wanted(Load::Idle) {
        backlog::idle(bench);
    }
    if wanted(Load::Drain) {
        backlog::drain(bench);
    }
    if wanted(Load::Outage) {
        backlog::outage(bench);
    }
    if wanted(Load::Stuck) {
        backlog::stuck(bench);
    }
    if wanted(Load::ManyFiles) {
        many_files::run(bench);
    }
    if wanted(Load::Parquet) {
        parquet::run(bench);
    }
    if wanted(Load::Manifest) {
        steady::manifest(bench);
    }
    if wanted(Load::Audit) {
        audit::run(bench);
    }
    let waiting = wanted(Load::Waiting).then_some(Pile::WaitingFiles);
    let markers = wanted(Load::Markers).then_some(Pile::PendingMarkers);
    scaling::run(bench, waiting.into_iter().chain(markers));
}

fn into_sink(sink: &Sink, gzip: bool) -> Destination<'static> {
    Destination {
        address: sink.address,
        folder: "/bench",
        gzip,
    }
}
