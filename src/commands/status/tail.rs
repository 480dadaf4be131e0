//! The files of a `tail` source as lines of text.

use indicatif::{BinaryBytes, HumanCount};
use logchute_core::monitor::duration;
use logchute_core::monitor::report::{Gap, Tail, TailedFile};
use logchute_core::plural::counted;

use super::text::{counts, more, with_words};

/// Shows at most `most` files, and as many gaps.
pub fn lines(tail: &Tail, now: f64, most: usize) -> Vec<String> {
    let unusual = [
        (tail.unreadable_files, "unreadable"),
        with_words(tail.rotations, "rotation", "rotations"),
        with_words(tail.gap_count, "gap", "gaps"),
    ];
    let files = counts(&[(tail.followed_files, "followed")], &unusual);
    let mut lines = vec![
        format!("  Files     {files}"),
        format!("  Lag       {}", BinaryBytes(tail.lag_bytes)),
    ];
    let files = &tail.files[..tail.files.len().min(most)];
    if !files.is_empty() {
        lines.extend([String::new(), row("LAG", "OFFSET", "FILE")]);
    }
    lines.extend(files.iter().flat_map(file));
    lines.extend(more(tail.followed_files, files.len()));
    let gaps = &tail.gaps[..tail.gaps.len().min(most)];
    if !gaps.is_empty() {
        lines.extend([String::new(), row("GAP FOUND", "LOST", "FILE")]);
    }
    lines.extend(gaps.iter().flat_map(|each| gap(each, now)));
    lines.extend(more(tail.gap_count, gaps.len()));
    lines
}

fn file(file: &TailedFile) -> Vec<String> {
    let lag = match file.error {
        None => BinaryBytes(file.lag_bytes).to_string(),
        Some(_) => "unknown".into(),
    };
    let path = match file.rotated_files {
        0 => file.path.clone(),
        count => format!("{} and {}", file.path, counted(count, "rotated file")),
    };
    let mut lines = vec![row(&lag, &HumanCount(file.offset).to_string(), &path)];
    lines.extend(
        file.error
            .iter()
            .map(|it| format!("    ! cannot be read: {it}")),
    );
    lines
}

fn gap(gap: &Gap, now: f64) -> [String; 2] {
    let lost = match gap.bytes {
        0 => "unknown".into(),
        bytes => format!(">= {}", BinaryBytes(bytes)),
    };
    let found = format!("{} ago", duration(now - gap.time));
    [
        row(&found, &lost, &gap.path),
        format!("    ! {}", gap.cause),
    ]
}

fn row(first: &str, second: &str, path: &str) -> String {
    format!("  {first:<16} {second:>15}  {path}")
}
