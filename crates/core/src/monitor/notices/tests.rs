use std::time::{Duration, SystemTime};

use super::*;
use crate::api::{Blockage, DeadLetterStatus, FileStatus, RetryStatus, WhenFull};

/// The kinds that an output has, and all their words.
fn found(output: &OutputStatus, buffer: &BufferStatus) -> (Vec<&'static str>, String) {
    let findings = KINDS.iter().filter_map(|kind| match kind.find {
        Find::Output(find) => Some((kind.name, find(output, buffer)?)),
        _ => None,
    });
    (findings.map(|(name, it)| (name, format!("{}. {}\n", it.text, it.next_step)))).unzip()
}

fn retry(reason: &str) -> RetryStatus {
    RetryStatus {
        since: SystemTime::UNIX_EPOCH,
        attempts: 1,
        reason: reason.into(),
    }
}

fn in_outage() -> BufferStatus {
    let file = FileStatus {
        path: "/a".into(),
        events: 1,
        bytes: 1,
        next_flush: SystemTime::UNIX_EPOCH,
        retry: Some(retry("away")),
    };
    BufferStatus {
        outage: Some(retry("away")),
        files: vec![file; 3],
        ..BufferStatus::default()
    }
}

#[test]
fn the_first_notice_has_the_worst_state() {
    let order = [State::Blocked, State::Unready, State::Failing, State::Ok];
    let rank = |kind: &Kind| order.iter().position(|&state| state == kind.state);
    assert!(KINDS.iter().map(rank).is_sorted());
}

#[test]
fn an_outage_is_one_notice_and_a_file_with_a_fault_of_its_own_is_another() {
    let (output, mut buffer) = (OutputStatus::default(), in_outage());
    buffer.hanging.push(("/a".into(), Duration::from_secs(9)));
    assert_eq!(found(&output, &buffer).0, ["outage"]);

    buffer.files[1].retry = Some(retry("denied"));
    let (kinds, words) = found(&output, &buffer);
    assert_eq!(kinds, ["outage", "writes_failing"]);
    assert!(words.contains("cannot write 1 file: denied"), "{words}");
}

#[test]
fn a_full_buffer_blocks_until_it_drops() {
    let output = OutputStatus::default();
    let buffer = BufferStatus {
        blocked: Some("full".into()),
        blockage: Some(Blockage::Bytes),
        when_full: WhenFull::DropOldest,
        ..in_outage()
    };
    assert_eq!(found(&output, &buffer).0, ["buffer_full", "outage"]);
    output.counters.last_drop.note("/a");
    assert_eq!(found(&output, &buffer).0, ["dropping", "outage"]);
    assert_eq!(found(&output, &BufferStatus::default()).0, ["dropped"]);
}

#[test]
fn the_command_for_dead_letters_can_be_pasted_whatever_their_folder() {
    let letters = DeadLetterStatus {
        folder: Some("/it's $(here)".into()),
        files: 2,
        damaged_files: 1,
    };
    let buffer = BufferStatus {
        dead_letters: vec![DeadLetterStatus::default(), letters],
        ..BufferStatus::default()
    };
    let (kinds, words) = found(&OutputStatus::default(), &buffer);
    assert_eq!(kinds, ["damaged", "dead_letters"]);
    assert!(words.contains(r"requeue '/it'\''s $(here)'`"), "{words}");
}
