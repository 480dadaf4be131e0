//! Notices about an output that has a buffer.

use std::time::{Duration, SystemTime};

use indicatif::BinaryBytes;

use super::{Finding, finding};
use crate::api::{Blockage, BufferStatus, OutputStatus, WhenFull};
use crate::monitor::snapshot::{failing, is_in_outage, seconds_between};
use crate::monitor::words::{ago, counted, duration, shell_word};

/// A full buffer whose last drop is this recent is making room, and so still takes events.
const BETWEEN_DROPS: Duration = Duration::from_secs(10);
/// While writes go on failing, a drop frees enough room for a pause this long.
const BETWEEN_DROPS_WHILE_FAILING: Duration = Duration::from_secs(300);
/// Long enough for a person who looks once a day.
const GIVING_UP_SHOWN_FOR: Duration = Duration::from_secs(86_400);

pub fn disk_failing(output: &OutputStatus, buffer: &BufferStatus) -> Option<Finding> {
    // An output from outside this workspace may give a reason alone.
    let is_disk = matches!(buffer.blockage, Some(Blockage::Disk) | None);
    let reason = buffer.blocked.as_ref().filter(|_| is_disk)?;
    finding(
        format!("{} takes no events: {reason}", output.id),
        format!(
            "{} Nothing stored is dropped for it. Free or repair the buffer's disk.",
            effect_on_senders(buffer)
        ),
    )
}

pub fn buffer_full(output: &OutputStatus, buffer: &BufferStatus) -> Option<Finding> {
    let is_making_room = output.counters.last_drop.within(BETWEEN_DROPS).is_some();
    if buffer.blockage != Some(Blockage::Bytes) || is_making_room {
        return None;
    }
    let (id, limit) = (&output.id, BinaryBytes(buffer.limit_bytes));
    finding(
        format!("{id} takes no events: its buffer is full, at the `total_limit_size` of {limit}"),
        format!(
            "{} Restore delivery, or raise the limit and reload.",
            effect_on_senders(buffer)
        ),
    )
}

fn effect_on_senders(buffer: &BufferStatus) -> &'static str {
    match buffer.when_full {
        WhenFull::Refuse => {
            "Frames are refused: a sender that asks for acks sends them again, and any other loses them."
        }
        WhenFull::Wait | WhenFull::DropOldest => {
            "Senders wait until there is room, and one that cannot wait loses events."
        }
    }
}

pub fn too_many_files(output: &OutputStatus, buffer: &BufferStatus) -> Option<Finding> {
    let Some(Blockage::Files { limit }) = buffer.blockage else {
        return None;
    };
    let (id, files) = (&output.id, counted(limit, "file"));
    finding(
        format!(
            "{id} refuses events for further files: its buffer is at the `max_waiting_files` of {files}"
        ),
        "Events for the files that wait are still taken. A sender that asks for acks sends the others again, \
         and any other loses them. Restore delivery, or raise the limit and reload.",
    )
}

fn is_dropping(output: &OutputStatus, buffer: &BufferStatus) -> bool {
    let pause = match failing(buffer).next() {
        Some(_) => BETWEEN_DROPS_WHILE_FAILING,
        None => BETWEEN_DROPS,
    };
    buffer.when_full == WhenFull::DropOldest && output.counters.last_drop.within(pause).is_some()
}

pub fn dropping(output: &OutputStatus, buffer: &BufferStatus) -> Option<Finding> {
    if !is_dropping(output, buffer) {
        return None;
    }
    let (id, limit) = (&output.id, BinaryBytes(buffer.limit_bytes));
    let events = counted(output.counters.dropped.get(), "event");
    finding(
        format!(
            "{id} has filled its buffer of {limit}, and its oldest events are being dropped: {events} so far"
        ),
        "They are lost, as `overflow_action drop_oldest_chunk` asks. Restore delivery, or raise `total_limit_size` and reload.",
    )
}

pub fn dropped(output: &OutputStatus, buffer: &BufferStatus) -> Option<Finding> {
    let last = output.counters.last_drop.within(GIVING_UP_SHOWN_FOR);
    let (age, path) = last.filter(|_| !is_dropping(output, buffer))?;
    let (id, events) = (&output.id, counted(output.counters.dropped.get(), "event"));
    finding(
        format!("{id} has dropped {events}, last {} for {path:?}", ago(age)),
        "Its buffer was full. With `overflow_action block`, senders would have waited instead.",
    )
}

pub fn diverted(output: &OutputStatus, _: &BufferStatus) -> Option<Finding> {
    let (age, path) = output.counters.last_diversion.within(GIVING_UP_SHOWN_FOR)?;
    let (id, events) = (&output.id, counted(output.counters.diverted.get(), "event"));
    finding(
        format!(
            "{id} has given {events} to its secondary, last {} for {path:?}",
            ago(age)
        ),
        "Their retries ran out, so they are missing from the primary's files.",
    )
}

pub fn data_lost(output: &OutputStatus, _: &BufferStatus) -> Option<Finding> {
    let (id, path) = (&output.id, output.counters.losses.recent()?);
    finding(
        format!("{id} found that {path:?} lacks data which HDFS had confirmed"),
        "A file was deleted or replaced while it was being written. The log names each one.",
    )
}

pub fn outage(output: &OutputStatus, buffer: &BufferStatus) -> Option<Finding> {
    let (id, outage) = (&output.id, buffer.outage.as_ref()?);
    let time = duration(seconds_between(outage.since, SystemTime::now()));
    finding(
        format!(
            "{id} has been unable to write for {time}: {}",
            outage.reason
        ),
        format!(
            "{} One file is tried again, and the others follow when it succeeds.",
            fate_of_events(output, buffer)
        ),
    )
}

pub fn writes_failing(output: &OutputStatus, buffer: &BufferStatus) -> Option<Finding> {
    let own = || failing(buffer).filter(|(_, retry)| !is_in_outage(buffer, retry));
    let (_, retry) = own().min_by_key(|(_, retry)| retry.since)?;
    let count = own().count();
    let is_cut_short = count == buffer.files.len() && (count as u64) < buffer.waiting_files;
    let files = match is_cut_short {
        true => format!("{count} or more files"),
        false => counted(count as u64, "file"),
    };
    finding(
        format!("{} cannot write {files}: {}", output.id, retry.reason),
        format!("{} Other files go on.", fate_of_events(output, buffer)),
    )
}

fn fate_of_events(output: &OutputStatus, buffer: &BufferStatus) -> &'static str {
    match buffer.when_full {
        _ if is_dropping(output, buffer) => "The newest events wait in the buffer.",
        WhenFull::DropOldest => {
            "The events wait until the buffer is full, and then the oldest are dropped."
        }
        WhenFull::Wait | WhenFull::Refuse => "The events wait in the buffer.",
    }
}

pub fn writes_hanging(output: &OutputStatus, buffer: &BufferStatus) -> Option<Finding> {
    // An outage's own attempts may hang, and it has been told of.
    let hanging = buffer.hanging.iter().filter(|_| buffer.outage.is_none());
    let (path, time) = hanging.max_by_key(|(_, time)| *time)?;
    let (id, time) = (&output.id, duration(time.as_secs_f64()));
    let others = match buffer.hanging.len() as u64 - 1 {
        0 => String::new(),
        count => format!(", and for {}", counted(count, "other file")),
    };
    finding(
        format!("{id} has waited {time} for a write to {path:?} to end{others}"),
        "The destination does not answer, or is very slow. The write is tried again after its timeout. \
         `logchute check` tests a cluster step by step.",
    )
}

pub fn manifest_failing(output: &OutputStatus, buffer: &BufferStatus) -> Option<Finding> {
    let failure = output.counters.manifest_failure.within(Duration::MAX);
    // An outage has a notice of its own.
    let (_, reason) = failure.filter(|_| buffer.outage.is_none())?;
    finding(
        format!("{} cannot write its manifest: {reason}", output.id),
        "It waits in the buffer and delays no events, but an audit will find files that it lacks.",
    )
}

pub fn dead_letters(output: &OutputStatus, buffer: &BufferStatus) -> Option<Finding> {
    let folders = || buffer.dead_letters.iter().filter(|it| it.files > 0);
    let next_step = match folders().next()?.folder.as_deref().map(shell_word) {
        Some(folder) => format!(
            "Once the cause is mended, `logchute buffer requeue {folder}` queues them again. \
             `logchute buffer list` on that folder shows them."
        ),
        None => "They are in a memory buffer, and are lost when the collector stops.".into(),
    };
    let files = counted(folders().map(|it| it.files).sum(), "file");
    finding(
        format!(
            "{} has {files} of dead letters: events whose retries ran out",
            output.id
        ),
        next_step,
    )
}

pub fn damaged(output: &OutputStatus, buffer: &BufferStatus) -> Option<Finding> {
    let letters = (buffer.dead_letters.iter()).find(|it| it.damaged_files > 0)?;
    let (files, folder) = (
        counted(letters.damaged_files, "file"),
        letters.folder.as_ref()?,
    );
    finding(
        format!(
            "{} keeps {files} of damaged entries, whose events cannot be delivered",
            output.id
        ),
        format!("Check the disk, and then delete the `damaged-*` files in {folder:?}."),
    )
}
