//! A report as lines of text.

use indicatif::{BinaryBytes, HumanCount};
use logchute_core::monitor::duration;
use logchute_core::monitor::report::{
    Buffer, File, Input, Notice, OpenFile, Output, Report, State,
};
use logchute_core::plural::{by_count, counted};

use crate::printable::printable;

/// Shows at most `files` files or senders of each source and output.
pub fn render(report: &Report, files: usize) -> String {
    let mut lines = summary(report);
    lines.push(String::new());
    for each in &report.inputs {
        lines.push(input(each));
        if !each.senders.is_empty() {
            lines.extend(super::senders::lines(each, report.time, files));
            lines.push(String::new());
        }
        if let Some(tail) = &each.tail {
            lines.extend(super::tail::lines(tail, report.time, files));
            lines.push(String::new());
        }
        if let Some(kafka) = &each.kafka {
            lines.extend(super::kafka::lines(kafka, files));
            lines.push(String::new());
        }
    }
    lines.pop_if(|line| line.is_empty() && !report.inputs.is_empty());
    for each in &report.outputs {
        lines.push(String::new());
        lines.extend(output(each));
        if let Some(buffer) = &each.buffer {
            lines.extend(backlog(buffer, report.time, files));
            lines.extend(open_files(buffer, report.time, files));
        }
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn summary(report: &Report) -> Vec<String> {
    // A collector of an earlier release gives neither a headline nor notices.
    let state = match report.headline.as_str() {
        "" => format!("{:?}", report.state).to_lowercase(),
        headline => headline.to_lowercase(),
    };
    let Report { version, host, .. } = report;
    let up = duration(report.time - report.started);
    let mut lines = vec![format!("logchute {version} on {host}, up {up}: {state}")];
    match &report.notices[..] {
        [] => lines.extend(report.problems.iter().map(|problem| format!("! {problem}"))),
        notices => lines.extend(notices.iter().flat_map(notice)),
    }
    let rates = [
        with_words(
            report.received_rate.round() as u64,
            "event/s received",
            "events/s received",
        ),
        (report.written_rate.round() as u64, "written"),
    ];
    let routing = [
        with_words(
            report.unmatched,
            "event matched no output",
            "events matched no output",
        ),
        with_words(report.errors, "event met an error", "events met an error"),
        with_words(
            report.filtered,
            "event was filtered out",
            "events were filtered out",
        ),
    ];
    lines.push(counts(&rates, &routing));
    lines
}

fn notice(notice: &Notice) -> Vec<String> {
    let mark = if notice.state == State::Ok { '*' } else { '!' };
    let mut lines = vec![format!("{mark} {}", notice.text)];
    if !notice.next_step.is_empty() {
        lines.push(format!("  {}", notice.next_step));
    }
    lines
}

fn input(input: &Input) -> String {
    let always = [(input.events, "received"), (input.connections, "connected")];
    let faults = [
        with_words(input.refused_frames, "frame refused", "frames refused"),
        with_words(input.invalid_entries, "invalid entry", "invalid entries"),
    ];
    format!("Input {}: {}", input.id, counts(&always, &faults))
}

fn output(output: &Output) -> Vec<String> {
    let events = &output.events;
    let always = [(events.received, "received"), (events.written, "written")];
    let unusual = [
        (events.recovered, "recovered"),
        (events.resent, "re-sent"),
        (events.refused, "refused"),
        (events.diverted, "given to the secondary"),
        (events.set_aside, "set aside"),
        (events.dropped, "dropped"),
        (events.out_of_bounds, "out of time bounds"),
    ];
    let mut lines = vec![
        format!("Output {} ({})", output.id, output.kind),
        format!("  Events    {}", counts(&always, &unusual)),
    ];
    let namenode = |address: &String| match output.active_namenode.as_ref() == Some(address) {
        true => format!("{address} (active)"),
        false => address.clone(),
    };
    if !output.namenodes.is_empty() {
        let namenodes: Vec<_> = output.namenodes.iter().map(namenode).collect();
        lines.push(format!("  NameNode  {}", namenodes.join(", ")));
    }
    if let Some(table) = &output.table {
        let pending = counted(table.pending_partitions, "partition");
        lines.push(format!("  Table     {}, {pending} pending", table.name));
    }
    lines
}

fn backlog(buffer: &Buffer, now: f64, most_files: usize) -> Vec<String> {
    let (disk, limit) = (
        BinaryBytes(buffer.disk_bytes),
        BinaryBytes(buffer.limit_bytes),
    );
    let (events, bytes) = (
        HumanCount(buffer.waiting_events),
        BinaryBytes(buffer.waiting_bytes),
    );
    let noun = by_count(buffer.waiting_events, "event", "events");
    let age = |oldest| format!(", the oldest for {}", duration(now - oldest));
    let age = buffer.oldest.map(age).unwrap_or_default();
    let mut lines = vec![
        format!("  Buffer    {bytes} of {limit}, {disk} on disk"),
        format!("  Waiting   {events} {noun}{age}"),
    ];
    let shown = &buffer.files[..buffer.files.len().min(most_files)];
    if !shown.is_empty() {
        lines.extend([String::new(), row("NEXT WRITE", "EVENTS", "SIZE", "FILE")]);
    }
    lines.extend(shown.iter().flat_map(|each| file(each, now)));
    lines.extend(more(buffer.waiting_files, shown.len()));
    lines
}

fn open_files(buffer: &Buffer, now: f64, most_files: usize) -> Vec<String> {
    let shown = &buffer.open_files[..buffer.open_files.len().min(most_files)];
    let mut lines = Vec::new();
    if !shown.is_empty() {
        let head = row("TO BE FINISHED", "EVENTS", "SIZE", "OPEN FILE");
        lines.extend([String::new(), head]);
    }
    lines.extend(shown.iter().map(|file: &OpenFile| {
        let finish = file.finish.map_or("when full".into(), |it| until(it, now));
        let (events, size) = (HumanCount(file.events), BinaryBytes(file.bytes));
        row(&finish, &events.to_string(), &size.to_string(), &file.path)
    }));
    lines.extend(more(buffer.open_file_count, shown.len()));
    lines
}

fn until(time: f64, now: f64) -> String {
    match time - now {
        ..1.0 => "now".into(),
        seconds => format!("in {}", duration(seconds)),
    }
}

fn file(file: &File, now: f64) -> Vec<String> {
    let next = match &file.failure {
        Some(failure) if failure.is_outage => "after outage".into(),
        _ => until(file.next_flush, now),
    };
    let (events, size) = (HumanCount(file.events), BinaryBytes(file.bytes));
    let mut lines = vec![row(
        &next,
        &events.to_string(),
        &size.to_string(),
        &with_undrawn_names(&file.path),
    )];
    if let Some(failure) = file.failure.as_ref().filter(|it| !it.is_outage) {
        let (time, attempts) = (duration(now - failure.since), failure.attempts);
        lines.push(format!(
            "    ! failing for {time}, attempt {attempts}: {}",
            failure.reason
        ));
    }
    lines
}

/// A waiting file has no number or id yet. Words stand for those, as on the status page.
fn with_undrawn_names(path: &str) -> String {
    path.replace("%{index}", "<number>")
        .replace("%{uuid}", "<uuid>")
        .replace("${chunk_id}", "<id>")
}

fn row(next: &str, events: &str, size: &str, path: &str) -> String {
    format!("  {next:<14} {events:>11} {size:>11}  {path}")
}

/// Pairs a count with its singular or plural words.
pub fn with_words<'a>(count: u64, one: &'a str, other: &'a str) -> (u64, &'a str) {
    (count, by_count(count, one, other))
}

/// Lists `always`, then those of `if_any` that are not zero.
pub fn counts(always: &[(u64, &str)], if_any: &[(u64, &str)]) -> String {
    let counts = always.iter().chain(if_any.iter().filter(|(n, _)| *n > 0));
    let parts = counts.map(|&(number, what)| format!("{} {what}", HumanCount(number)));
    parts.collect::<Vec<_>>().join(", ")
}

/// The line for those of `all` that are not shown, if there are any.
pub fn more(all: u64, shown: usize) -> Option<String> {
    let more = all.saturating_sub(shown as u64);
    (more > 0).then(|| format!("  and {} more", HumanCount(more)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_of_one_is_in_the_singular() {
        let input = Input {
            refused_frames: 1,
            invalid_entries: 1,
            ..Input::default()
        };
        let report = Report {
            unmatched: 1,
            errors: 2,
            filtered: 1,
            inputs: vec![input],
            ..Report::default()
        };
        let text = render(&report, 0);
        for line in [
            "1 event matched no output, 2 events met an error, 1 event was filtered out\n",
            "1 frame refused, 1 invalid entry\n",
        ] {
            assert!(text.contains(line), "{text}");
        }
    }

    #[test]
    fn the_report_of_an_earlier_release_is_shown() {
        let json = r#"{"version": "0", "host": "h", "time": 9, "started": 0, "state": "failing",
            "problems": ["out cannot write"], "received_rate": 0, "written_rate": 0, "unmatched": 0,
            "filtered": 0, "errors": 0, "outputs": [],
            "inputs": [{"id": "in", "connections": 0, "events": 0, "bytes": 0, "refused_frames": 0, "invalid_entries": 0}],
            "history": [{"time": 9, "received": 0, "written": 0, "waiting_bytes": 0}]}"#;
        let text = render(&serde_json::from_str(json).unwrap(), 0);
        assert!(
            text.contains("9 s: failing\n! out cannot write\n"),
            "{text}"
        );
    }

    #[test]
    fn a_file_that_has_no_number_yet_says_so() {
        let waiting = File {
            path: "/a.%{index}.log".into(),
            ..File::default()
        };
        assert!(file(&waiting, 0.0)[0].ends_with("  /a.<number>.log"));
    }

    #[test]
    fn a_path_cannot_steer_the_terminal_and_hidden_files_are_counted() {
        let file = File {
            path: "/a\u{1b}[2J\u{9b}\né\u{202e}".into(),
            next_flush: 3700.0,
            ..File::default()
        };
        let buffer = Buffer {
            waiting_files: 1500,
            files: vec![file; 3],
            ..Buffer::default()
        };
        let output = Output {
            buffer: Some(buffer),
            ..Output::default()
        };
        let report = Report {
            outputs: vec![output],
            ..Report::default()
        };
        let text = render(&report, 1);
        assert!(text.contains("  in 1 h 1 min "), "{text}");
        assert!(
            text.ends_with("/a\\u{1b}[2J\\u{9b}\\né\\u{202e}\n  and 1,499 more\n"),
            "{text}"
        );
    }
}
