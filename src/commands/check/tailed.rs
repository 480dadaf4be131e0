//! The part of `check` for `tail` sources: which files match, and how their first lines parse.

use std::io::{self, ErrorKind};

use logchute_core::Running;
use logchute_core::api::Input;
use logchute_core::plural::counted;
use logchute_event::{Zone, json};
use logchute_plugins::input::tail::{FirstLines, ParsedLine, Preview};

use super::report;

/// A file may begin with a header or the rest of a stack trace, so more is tried than is shown.
const TRIED_RECORDS: u64 = 100;
const SHOWN_RECORDS: usize = 3;
const SHOWN_CHARS: usize = 300;
/// Every file is tried, and so many are shown for each verdict.
const SHOWN_FILES: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Ok,
    Warning,
    Failed,
}

/// Checks each `tail` among `inputs`. Returns how many there are, and how many have failed.
pub fn check(inputs: &[Running<dyn Input>]) -> (u64, u64) {
    let (mut checked, mut failed) = (0, 0);
    for input in inputs {
        if let Some(preview) = Preview::of(&*input.plugin, TRIED_RECORDS) {
            let place = input.section.location().map(|at| format!(" at {at}"));
            report::line(format_args!("<source> tail{}", place.unwrap_or_default()));
            checked += 1;
            failed += u64::from(!passes(
                &preview,
                input.section.get("path").unwrap_or_default(),
            ));
            report::line("");
        }
    }
    (checked, failed)
}

fn passes(preview: &Preview, patterns: &str) -> bool {
    for reason in &preview.unlisted_folders {
        report::fail(
            "folder",
            format_args!("{reason}; let the collector's user list it"),
        );
    }
    match preview.paths.len() as u64 {
        0 => report::warn(
            "path",
            format_args!(
                "{patterns} finds no file yet; if there is one, see `exclude_path`, \
                 `limit_recently_modified` and the rights to its folders"
            ),
        ),
        count => report::note(
            "path",
            format_args!("{patterns}: {}", counted(count, "file")),
        ),
    }
    let mut counts = [0; 3];
    for path in &preview.paths {
        let first = preview.first_lines(path);
        let (verdict, text) = judge(&first, preview.emits_unmatched);
        counts[verdict as usize] += 1;
        if counts[verdict as usize] <= SHOWN_FILES {
            show(verdict, &format!("{path}: {text}"));
            first.iter().for_each(show_lines);
        }
    }
    for verdict in [Verdict::Ok, Verdict::Warning, Verdict::Failed] {
        if let more @ 1.. = counts[verdict as usize].saturating_sub(SHOWN_FILES) {
            show(verdict, &format!("and {more} more"));
        }
    }
    counts[Verdict::Failed as usize] == 0 && preview.unlisted_folders.is_empty()
}

fn judge(first: &io::Result<FirstLines>, emits_unmatched: bool) -> (Verdict, String) {
    let FirstLines {
        lines, long_lines, ..
    } = match first {
        Ok(first) => first,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return (Verdict::Warning, "no regular file is there yet".into());
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let fix = "let the collector's user read it and its rotations";
            return (Verdict::Failed, format!("cannot be read: {error}; {fix}"));
        }
        Err(error) => return (Verdict::Failed, format!("cannot be read: {error}")),
    };
    let tried = lines.len() as u64 + long_lines;
    let parsed = lines.iter().filter(|it| is_event(it)).count() as u64;
    if tried == 0 {
        return (Verdict::Ok, "can be read, and has no line yet".into());
    }
    let mut text = format!(
        "can be read; {parsed} of {} parsed",
        counted(tried, "record")
    );
    if parsed < lines.len() as u64 {
        text += match emits_unmatched {
            true => "; what does not parse is passed on as `unmatched_line`",
            false => "; what does not parse is left out, so see <parse> or `emit_unmatched_lines`",
        };
    }
    if *long_lines > 0 {
        text += &format!("; {long_lines} over `max_line_size` would be skipped");
    }
    let verdict = match parsed {
        _ if parsed == tried => Verdict::Ok,
        0 if lines.is_empty() || !emits_unmatched => Verdict::Failed,
        _ => Verdict::Warning,
    };
    (verdict, text)
}

fn is_event(line: &ParsedLine) -> bool {
    matches!(line, ParsedLine::Event { .. })
}

fn show(verdict: Verdict, text: &str) {
    match verdict {
        Verdict::Ok => report::ok("file", text),
        Verdict::Warning => report::warn("file", text),
        Verdict::Failed => _ = report::fail("file", text),
    }
}

/// Shows the first few, and the first that does not parse if that comes later.
fn show_lines(FirstLines { tag, lines, .. }: &FirstLines) {
    let unmatched = lines.iter().position(|it| !is_event(it));
    let later = unmatched.filter(|&index| index >= SHOWN_RECORDS);
    for line in lines
        .iter()
        .take(SHOWN_RECORDS)
        .chain(later.map(|index| &lines[index]))
    {
        match line {
            ParsedLine::Event { time, record } => {
                let mut text = Vec::new();
                json::write(record, json::Style::Generate, &mut text);
                let time = time.map(|it| Zone::local().at(it).format("%Y-%m-%dT%H:%M:%S%:z"));
                let time = time.as_deref().unwrap_or("(when read)");
                report::note("event", format_args!("{time} {tag} {}", shortened(&text)));
            }
            ParsedLine::Unmatched { text, reason } => {
                report::note("unmatched", format_args!("{reason}: {}", shortened(text)));
            }
        }
    }
}

fn shortened(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into_owned(),
    }
}
