//! Notices about the inputs and outputs of Kafka.

use super::{Finding, finding};
use crate::monitor::Snapshot;
use crate::monitor::report::Input;

pub fn failing(input: &Input) -> Vec<Finding> {
    let error = input.kafka.as_ref().and_then(|it| it.error.as_ref());
    let next_step = "Messages wait in Kafka until its retention ends, and so do the markers that \
                     depend on them. `logchute check` tries each step.";
    Vec::from_iter(error.and_then(|it| finding(format!("{}: {it}", input.id), next_step)))
}

pub fn gap(input: &Input) -> Vec<Finding> {
    let gap = input.kafka.as_ref().and_then(|it| it.last_gap.as_ref());
    let next_step = "They cannot be read again. Keep the lag well below the topic's `retention.ms` \
                     and `retention.bytes`.";
    Vec::from_iter(gap.and_then(|it| finding(format!("{}: {it}", input.id), next_step)))
}

pub fn at_least_once(snapshot: &Snapshot, inputs: &[Input]) -> Vec<(String, Finding)> {
    let inputs = inputs.iter().filter_map(|input| {
        let reason = input.kafka.as_ref()?.at_least_once.as_ref()?;
        Some((&input.id, reason))
    });
    let outputs = snapshot.outputs.iter();
    let outputs = outputs.filter_map(|it| Some((&it.status.id, it.at_least_once.as_ref()?)));
    let notice = |(id, reason): (&String, &String)| {
        let next_step = "A crash may double a batch. Grant that right, and restart the collector.";
        let text = format!("{id} is at least once: {reason}");
        Some((id.clone(), finding(text, next_step)?))
    };
    inputs.chain(outputs).filter_map(notice).collect()
}
