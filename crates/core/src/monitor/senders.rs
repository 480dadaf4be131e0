//! The senders of a source, in the report and in the metrics.

use serde::{Deserialize, Serialize};

use super::Snapshot;
use super::exposition::{Exposition, Labels};
use super::snapshot::unix_seconds;
use crate::api::{Ack, SenderStatus, Senders};

/// An address that has sent events in the last day.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Sender {
    /// Its IP address.
    pub address: String,
    /// Its latest tags, in order.
    pub tags: Vec<String>,
    /// Whether it has had further tags.
    pub has_more_tags: bool,
    /// Whether it asks for acks.
    pub acks: Acks,
    /// Those of its tags whose last frame could have asked for an ack, and did not.
    pub tags_without_acks: Vec<String>,
    /// The events that it has sent, whether or not they were stored.
    pub events: u64,
    /// Its events per second in the last minute.
    pub rate: f64,
    /// When its last frame came.
    pub last_seen: f64,
    /// Whether that is far longer ago than it usually pauses.
    pub is_silent: bool,
}

/// Whether a sender asks for acks.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Acks {
    /// For all its tags.
    #[default]
    Yes,
    /// For some, as when a host runs two clients.
    Partly,
    /// For none.
    No,
    /// Its protocol has none.
    Unavailable,
}

impl Sender {
    fn new(mut status: SenderStatus, now: f64) -> Self {
        status.tags.sort_by(|a, b| a.0.cmp(&b.0));
        let has = |wanted| status.tags.iter().any(|&(_, ack)| ack == wanted);
        let unasked = status.tags.iter().filter(|(_, ack)| *ack == Ack::NotAsked);
        Self {
            address: status.address.to_string(),
            acks: match (has(Ack::Asked), has(Ack::NotAsked)) {
                (true, false) => Acks::Yes,
                (true, true) => Acks::Partly,
                (false, true) => Acks::No,
                (false, false) => Acks::Unavailable,
            },
            tags_without_acks: unasked.map(|(tag, _)| tag.clone()).collect(),
            tags: status.tags.into_iter().map(|(tag, _)| tag).collect(),
            has_more_tags: status.has_more_tags,
            events: status.events,
            rate: status.rate,
            last_seen: now - status.idle.as_secs_f64(),
            is_silent: status.is_silent,
        }
    }

    /// Whether it still sends, and could ask for acks where it does not.
    pub fn lacks_acks(&self) -> bool {
        !self.is_silent && matches!(self.acks, Acks::No | Acks::Partly)
    }
}

/// The silent senders, then those without acks, then the others.
pub(super) fn list(senders: &Senders, snapshot: &Snapshot) -> Vec<Sender> {
    let mut statuses = senders.list(snapshot.instant);
    statuses.sort_by_key(|status| status.address);
    let now = unix_seconds(snapshot.time);
    let mut list = Vec::from_iter(statuses.into_iter().map(|it| Sender::new(it, now)));
    list.sort_by_key(|sender| (!sender.is_silent, !sender.lacks_acks()));
    // These are the tags as they came, before any mask.
    if snapshot.pipeline.withholds_text() {
        for sender in &mut list {
            (sender.tags, sender.tags_without_acks) = Default::default();
            sender.has_more_tags = false;
        }
    }
    list
}

/// No sender has a series of its own, since senders choose how many addresses there are.
#[rustfmt::skip]
pub(super) fn add_metrics(out: &mut Exposition, labels: &Labels, senders: &[Sender]) {
    let count = |is_counted: fn(&Sender) -> bool| senders.iter().filter(|it| is_counted(it)).count();
    for (name, value, help) in [
        ("senders", senders.len(), "Addresses that have sent in the last day, up to a thousand."),
        ("silent_senders", count(|it| it.is_silent), "Those that pause for far longer than usual."),
        ("senders_without_acks", count(Sender::lacks_acks), "Those that still send, and ask for no acks."),
    ] {
        out.gauge(&format!("logchute_input_{name}"), help, labels, value);
    }
}
