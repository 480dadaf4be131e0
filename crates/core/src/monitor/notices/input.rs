//! Notices about an input.

use super::{Finding, finding};
use crate::api::ACK_SETTINGS;
use crate::monitor::report::Input;
use crate::monitor::words::counted;

pub fn lines_missing(input: &Input) -> Vec<Finding> {
    let problems = input.tail.iter().flat_map(|tail| &tail.problems);
    Vec::from_iter(problems.filter_map(|problem| finding(problem.clone(), "")))
}

pub fn no_acks(input: &Input) -> Vec<Finding> {
    let senders = Vec::from_iter(input.senders.iter().filter(|it| it.lacks_acks()));
    let who = match senders[..] {
        [] => return Vec::new(),
        [only] => only.address.clone(),
        _ => counted(senders.len() as u64, "sender"),
    };
    Vec::from_iter(finding(
        format!(
            "the source {} gets events without acks from {who}",
            input.id
        ),
        format!("Events on their way are lost if the collector dies. {ACK_SETTINGS}"),
    ))
}
