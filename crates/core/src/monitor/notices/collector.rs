//! Notices about the whole collector.

use std::time::Duration;

use super::{Finding, finding};
use crate::monitor::Snapshot;
use crate::monitor::words::{ago, counted};

/// A tag that comes only now and then is still caught, and one that was mended soon goes.
const UNMATCHED_SHOWN_FOR: Duration = Duration::from_secs(900);
const LOSS_SHOWN_FOR: Duration = Duration::from_secs(900);

/// The kinds of warnings that count events which nobody will send again, with their causes.
const LOSSES: [(&str, &str); 4] = [
    ("no_output", "their output does not exist"),
    ("not_stored", "an output did not store them"),
    ("queue_full", "their output was full or too slow"),
    ("datagram_dropped", "the kernel dropped their datagrams"),
];

pub fn unready(snapshot: &Snapshot) -> Vec<Finding> {
    let found = finding("the collector is starting or stopping".into(), "");
    Vec::from_iter(found.filter(|_| !snapshot.pipeline.is_ready()))
}

pub fn events_lost(snapshot: &Snapshot) -> Vec<Finding> {
    let warnings = snapshot.pipeline.warnings().into_iter();
    let recent = warnings.filter(|warning| warning.was_raised_within(LOSS_SHOWN_FOR));
    Vec::from_iter(recent.filter_map(|warning| {
        let (kind, cause) = LOSSES.iter().find(|(kind, _)| *kind == warning.kind())?;
        let (plugin, events) = (warning.plugin(), counted(warning.count(), "event"));
        finding(
            format!("{plugin} could not keep {events}, since {cause}"),
            format!(
                "Those that came without an ack are lost. The log gives the fix, under `{kind}`."
            ),
        )
    }))
}

pub fn unmatched(snapshot: &Snapshot) -> Vec<Finding> {
    let routing = snapshot.pipeline.routing();
    let last = routing.last_unmatched.within(UNMATCHED_SHOWN_FOR);
    Vec::from_iter(last.and_then(|(age, tag)| {
        let (events, ago) = (counted(routing.unmatched.get(), "event"), ago(age));
        // A tag may have been made from a record that had not reached its mask.
        let tag = match snapshot.pipeline.withholds_text() {
            true => String::new(),
            false => format!(" with the tag {tag:?}"),
        };
        finding(
            format!("no <match> took {events}, the last {ago}{tag}"),
            "They are discarded. Add a `<match>` for the tag, with `@type null` if it is not wanted, and reload.",
        )
    }))
}

pub fn reload_failed(snapshot: &Snapshot) -> Vec<Finding> {
    let last = (snapshot.pipeline.routing().last_failed_reload).within(Duration::MAX);
    Vec::from_iter(last.and_then(|(age, reason)| {
        finding(
            format!("the conf could not be reloaded {}: {reason}", ago(age)),
            "The old conf runs on, but a restart may fail. `logchute --dry-run` shows the place; mend it and reload.",
        )
    }))
}
