//! An audit's report for people.

use std::fmt::Write;

use indicatif::HumanBytes;
use logchute_core::plural::counted;
use logchute_event::{Time, Zone};
use logchute_manifest::audit::{
    Collector, Equation, Finding, Output, Problem, Report, Standing, Verdict,
};
use logchute_manifest::{Routing, Row};

use super::span::Span;
use crate::printable::printable;

const HEADINGS: [&str; 9] = [
    "Tag",
    "Slice",
    "Stored",
    "Delivered",
    "Waiting",
    "Secondary",
    "Dead letters",
    "Dropped",
    "Lost",
];
const UNKNOWN: &str = "(unknown)";

fn time(second: i64, zone: &Zone) -> String {
    zone.at(Time::from_seconds(second))
        .format("%Y-%m-%d %H:%M:%S %:z")
}

pub fn of(
    reports: &[(String, Report)],
    span: &Span,
    zone: &Zone,
    (verdict, is_verified): (Verdict, bool),
) -> String {
    let from = span
        .from
        .map_or("the beginning".to_owned(), |it| time(it, zone));
    let to = span.to.map_or(String::new(), |it| {
        format!(" and before {}", time(it, zone))
    });
    let mut out = format!("Slices with times from {from}{to}\n");
    for (cluster, report) in reports {
        for (name, output) in &report.outputs {
            let _ = writeln!(out, "\n{}, on {}", printable(name), printable(cluster));
            write_output(output, zone, &mut out);
        }
        write_files(report, is_verified, &mut out);
    }
    let totals = reports
        .iter()
        .flat_map(|(_, it)| it.outputs.values())
        .map(|it| it.total);
    let elsewhere: i64 = totals
        .map(|it| it.secondary + it.dead_letters + it.dropped)
        .sum();
    let _ = match verdict {
        Verdict::AddsUp if elsewhere > 0 => {
            let events = counted(elsewhere as u64, "event");
            writeln!(
                out,
                "\nIt adds up, with {events} dropped, in dead letters or given to a secondary."
            )
        }
        Verdict::AddsUp => writeln!(out, "\nIt all adds up."),
        Verdict::CannotTell => writeln!(out, "\nIt cannot be told whether all adds up."),
        Verdict::DoesNotAddUp => writeln!(out, "\nIt does not add up."),
    };
    out
}

fn write_output(output: &Output, zone: &Zone, out: &mut String) {
    let cells = |tag: &str, slice: String, equation: &Equation| {
        let numbers = equation.terms().map(|it| it.to_string());
        Vec::from_iter(
            [printable(tag).to_string(), slice]
                .into_iter()
                .chain(numbers),
        )
    };
    let row = |(Row { tag, slice }, equation): (&Row, _)| {
        let slice = slice.map_or(UNKNOWN.to_owned(), |it| time(it, zone));
        cells(tag.as_deref().unwrap_or(UNKNOWN), slice, equation)
    };
    let mut rows = vec![HEADINGS.map(str::to_owned).to_vec()];
    rows.extend(output.rows.iter().map(row));
    rows.push(cells("Total", String::new(), &output.total));
    let width = |column: usize| {
        rows.iter()
            .map(|it| it[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths = Vec::from_iter((0..HEADINGS.len()).map(width));
    for row in &rows {
        for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
            let _ = match column {
                0 | 1 => write!(out, "  {cell:<width$}"),
                _ => write!(out, "  {cell:>width$}"),
            };
        }
        out.push('\n');
    }
    let Routing {
        filtered,
        unmatched,
        errors,
        kafka_read,
        kafka_missed,
        ..
    } = output.approximate;
    let kafka = match (kafka_read, kafka_missed) {
        (0, 0) => String::new(),
        (read, 0) => format!("{read} read from Kafka, "),
        (read, missed) => format!("{read} read from Kafka, {missed} deleted there unread, "),
    };
    let _ = writeln!(
        out,
        "  Before any output of these collectors, approximately: {kafka}{filtered} filtered out, \
         {unmatched} unmatched, {errors} sent to @ERROR"
    );
    for Collector {
        host,
        standing,
        at_millis,
        waiting,
        ..
    } in &output.collectors
    {
        let (at, waiting) = (time(at_millis / 1000, zone), counted(*waiting, "event"));
        let state = match standing {
            Standing::Running => format!("has told of all up to {at}, with {waiting} waiting"),
            Standing::Stopped => {
                format!("stopped at {at}, with {waiting} waiting and perhaps open files")
            }
            Standing::Drained => format!("stopped at {at}, with nothing waiting"),
            Standing::Silent => format!("has been silent since {at}, with {waiting} waiting"),
        };
        let _ = writeln!(out, "  {} {state}", printable(host));
    }
}

fn write_files(report: &Report, is_verified: bool, out: &mut String) {
    let _ = write!(
        out,
        "\nThe manifests name {}.",
        counted(report.files, "file")
    );
    if is_verified {
        let _ = write!(
            out,
            " {} of them were read and compared.",
            HumanBytes(report.verified_bytes)
        );
    }
    if report.files_being_written > 0 {
        let files = counted(report.files_being_written, "file");
        let _ = write!(
            out,
            " Ahead of the manifests, or still being written: {files}."
        );
    }
    out.push('\n');
    for Finding {
        problem,
        subject,
        detail,
    } in &report.findings
    {
        let word = match problem {
            Problem::Missing => "missing",
            Problem::Shorter => "shorter",
            Problem::Longer => "longer",
            Problem::Changed => "changed",
            Problem::Unlisted => "unlisted",
            Problem::Lost => "lost",
            Problem::BrokenManifest => "manifest",
            Problem::StopsEarly => "stops early",
            Problem::Unreadable => "unreadable",
        };
        let _ = writeln!(
            out,
            "  {word:11}  {}: {}",
            printable(subject),
            printable(detail)
        );
    }
}
