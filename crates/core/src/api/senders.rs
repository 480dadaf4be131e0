//! Who sends to an input.
//!
//! A frame costs one lock and one lookup, and allocates only for a sender or a tag that is new.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How each client is told to ask for acks.
pub const ACK_SETTINGS: &str = "Set `require_ack_response true` in Fluentd or Fluent Bit, \
    `fluentd-request-ack=true` in Docker, `RequestAck: true` in the Go logger, or `ack` in the Node logger.";

/// When the list is full, the eighth that was seen longest ago makes room.
const MAX_SENDERS: usize = 1000;
/// Long enough for a person who looks once a day.
const LISTED_FOR: Duration = Duration::from_secs(86_400);
/// A tag that its sender has gone on without for this long is no longer one of its tags.
const TAG_LISTED_FOR: Duration = Duration::from_secs(600);
/// A large fleet without acks would otherwise fill the log.
const MAX_WARNINGS: u32 = 100;

/// The rate is a mean over these buckets, since Fluentd sends once a minute by default.
const BUCKETS: u64 = 7;
const BUCKET_SECONDS: u64 = 10;

/// A sender is silent after three of its usual pauses, within these bounds.
const SILENCE: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(3600));
/// The usual pause of a sender that is new.
const FIRST_PAUSE: Duration = Duration::from_secs(60);

/// Whether a frame is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ack {
    /// Its sender learns when it is stored.
    Asked,
    /// Its sender could have asked for that.
    NotAsked,
    /// Its protocol has no acks.
    Unavailable,
}

/// The senders of one input, by address.
#[derive(Debug, Default)]
pub struct Senders(Mutex<Table>);

#[derive(Debug, Default)]
struct Table {
    entries: HashMap<IpAddr, Entry>,
    is_cut_short: bool,
    warnings: u32,
}

#[derive(Debug)]
struct Entry {
    first_seen: Instant,
    last_seen: Instant,
    /// The longest of its recent pauses.
    usual_pause: Duration,
    events: u64,
    /// A ring of the events in each bucket, up to that of `last_seen`.
    buckets: [u64; BUCKETS as usize],
    tags: Vec<Tag>,
    has_more_tags: bool,
    is_warned_of: bool,
}

#[derive(Debug)]
struct Tag {
    name: String,
    last_seen: Instant,
    ack: Ack,
}

/// A sender at one moment.
#[derive(Clone, Debug)]
pub struct SenderStatus {
    /// Where it connects from.
    pub address: IpAddr,
    /// Its latest tags, each with what its last frame asked for.
    pub tags: Vec<(String, Ack)>,
    /// Whether it has had further tags.
    pub has_more_tags: bool,
    /// The events that it has sent, whether or not they were stored.
    pub events: u64,
    /// Its events per second in the last minute.
    pub rate: f64,
    /// The time since its last frame.
    pub idle: Duration,
    /// Whether that is far longer than it usually pauses.
    pub is_silent: bool,
}

impl Senders {
    /// How many tags are kept of a sender.
    pub const MAX_TAGS: usize = 8;

    /// As much of `tag` as is kept.
    pub fn shorten(tag: &str) -> &str {
        &tag[..tag.floor_char_boundary(128)]
    }

    /// Notes a frame that came at `now`, and warns of its sender's first that asks for no ack.
    pub fn note(
        &self,
        address: IpAddr,
        now: Instant,
        events: u64,
        tags: &[impl AsRef<str>],
        ack: Ack,
    ) {
        if events == 0 {
            return;
        }
        let mut table = self.0.lock();
        if table.entries.len() >= MAX_SENDERS && !table.entries.contains_key(&address) {
            table.make_room();
        }
        let may_warn = ack == Ack::NotAsked && table.warnings < MAX_WARNINGS;
        let entry = (table.entries.entry(address)).or_insert_with(|| Entry::new(now));
        entry.count(now, events);
        for tag in tags {
            entry.note_tag(Self::shorten(tag.as_ref()), ack);
        }
        if may_warn && !std::mem::replace(&mut entry.is_warned_of, true) {
            table.warnings += 1;
            drop(table);
            tracing::warn!(
                peer = %address,
                "this sender asks for no acks, so events on their way are lost if the collector dies. {ACK_SETTINGS}"
            );
        }
    }

    /// Those of the last day, in no order.
    pub fn list(&self, now: Instant) -> Vec<SenderStatus> {
        let table = self.0.lock();
        let listed = (table.entries.iter()).filter(|(_, it)| now - it.last_seen < LISTED_FOR);
        Vec::from_iter(listed.map(|(&address, entry)| entry.status(address, now)))
    }

    /// Whether some have been forgotten to make room.
    pub fn is_cut_short(&self) -> bool {
        self.0.lock().is_cut_short
    }
}

impl Table {
    /// Forgets many at once, so that a flood of new addresses costs little for each.
    #[cold]
    fn make_room(&mut self) {
        let by_age = (self.entries.iter()).map(|(&address, entry)| (entry.last_seen, address));
        let mut by_age = Vec::from_iter(by_age);
        let (oldest, ..) = by_age.select_nth_unstable(MAX_SENDERS / 8);
        for (_, address) in oldest {
            self.entries.remove(address);
        }
        self.is_cut_short = true;
    }
}

impl Entry {
    fn new(now: Instant) -> Self {
        Self {
            first_seen: now,
            last_seen: now,
            usual_pause: FIRST_PAUSE,
            events: 0,
            buckets: Default::default(),
            tags: Vec::new(),
            has_more_tags: false,
            is_warned_of: false,
        }
    }

    fn bucket(&self, time: Instant) -> u64 {
        (time - self.first_seen).as_secs() / BUCKET_SECONDS
    }

    fn count(&mut self, now: Instant, events: u64) {
        // Another connection may have noted a later frame first.
        let now = now.max(self.last_seen);
        let (last, bucket) = (self.bucket(self.last_seen), self.bucket(now));
        if bucket > last {
            for begun in (last + 1..=bucket).take(BUCKETS as usize) {
                self.buckets[(begun % BUCKETS) as usize] = 0;
            }
            self.usual_pause = (self.usual_pause * 7 / 8).max(now - self.last_seen);
        }
        self.buckets[(bucket % BUCKETS) as usize] += events;
        self.events += events;
        self.last_seen = now;
    }

    fn note_tag(&mut self, name: &str, ack: Ack) {
        let last_seen = self.last_seen;
        if let Some(tag) = self.tags.iter_mut().find(|tag| tag.name == name) {
            (tag.last_seen, tag.ack) = (last_seen, ack);
        } else if self.tags.len() < Senders::MAX_TAGS {
            let name = name.to_owned();
            self.tags.push(Tag {
                name,
                last_seen,
                ack,
            });
        } else if let Some(oldest) = self.tags.iter_mut().min_by_key(|tag| tag.last_seen) {
            name.clone_into(&mut oldest.name);
            (oldest.last_seen, oldest.ack, self.has_more_tags) = (last_seen, ack, true);
        }
    }

    fn status(&self, address: IpAddr, now: Instant) -> SenderStatus {
        let now = now.max(self.last_seen);
        let first = self.bucket(now).saturating_sub(BUCKETS - 1);
        let buckets = first..=self.bucket(self.last_seen);
        let recent: u64 = buckets
            .map(|it| self.buckets[(it % BUCKETS) as usize])
            .sum();
        let seconds = (now - self.first_seen).as_secs_f64() - (first * BUCKET_SECONDS) as f64;
        let tags = (self.tags.iter()).filter(|it| self.last_seen - it.last_seen < TAG_LISTED_FOR);
        let idle = now - self.last_seen;
        SenderStatus {
            address,
            tags: Vec::from_iter(tags.map(|tag| (tag.name.clone(), tag.ack))),
            has_more_tags: self.has_more_tags,
            events: self.events,
            rate: recent as f64 / seconds.max(BUCKET_SECONDS as f64),
            idle,
            is_silent: idle > (3 * self.usual_pause).clamp(SILENCE.0, SILENCE.1),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    struct Timed(Senders, Instant);

    impl Timed {
        fn new() -> Self {
            Self(Senders::default(), Instant::now())
        }

        fn send(&self, address: u32, second: u64, events: u64, tag: &str, ack: Ack) {
            let now = self.1 + Duration::from_secs(second);
            (self.0).note(Ipv4Addr::from(address).into(), now, events, &[tag], ack);
        }

        fn list(&self, second: u64) -> Vec<SenderStatus> {
            self.0.list(self.1 + Duration::from_secs(second))
        }
    }

    #[test]
    fn the_rate_is_that_of_the_last_minute() {
        let senders = Timed::new();
        (0..200).for_each(|second| senders.send(1, second, 1000, "a", Ack::Asked));
        (200..300).for_each(|second| senders.send(1, second, 50, "a", Ack::Asked));
        let rates = [300, 330, 360].map(|second| senders.list(second)[0].rate);
        assert_eq!(rates, [50.0, 25.0, 0.0]);
        senders.send(1, 1000, 60, "a", Ack::Asked);
        assert_eq!(senders.list(1000)[0].rate, 1.0);
    }

    #[test]
    fn a_sender_is_silent_after_a_pause_that_is_long_for_it_and_forgotten_after_a_day() {
        for (pause, patience) in [(1, 30), (60, 180), (1800, 3600)] {
            let senders = Timed::new();
            let times = (0..=7200_u64).step_by(pause);
            times.for_each(|second| senders.send(1, second, 1, "a", Ack::Asked));
            let is_silent = |idle: u64| senders.list(7200 + idle)[0].is_silent;
            assert!(!is_silent(patience) && is_silent(patience + 1), "{pause}");
            assert!(senders.list(7200 + 86_400).is_empty());
        }
    }

    #[test]
    fn a_flood_of_addresses_is_bounded_and_spares_a_sender_that_goes_on() {
        let senders = Timed::new();
        for number in 1..=20_000 {
            senders.send(number, number.into(), 1, "a", Ack::NotAsked);
            senders.send(0, number.into(), 1, "a", Ack::Asked);
        }
        let list = senders.list(20_000);
        assert!(list.len() <= MAX_SENDERS && senders.0.is_cut_short());
        assert!(list.iter().any(|sender| sender.events == 20_000));
        assert_eq!(senders.0.0.lock().warnings, MAX_WARNINGS);
    }

    #[test]
    fn the_latest_tags_are_kept_each_with_its_last_ack() {
        let senders = Timed::new();
        (0..100).for_each(|second| senders.send(1, second, 1, &second.to_string(), Ack::NotAsked));
        let sender = &senders.list(100)[0];
        assert!(sender.has_more_tags && sender.tags.len() == Senders::MAX_TAGS);

        senders.send(1, 700, 1, "99", Ack::Asked);
        senders.send(1, 700, 1, &"é".repeat(500), Ack::NotAsked);
        let mut tags = senders.list(700).remove(0).tags;
        tags.sort_by_key(|(name, _)| name.len());
        assert_eq!(
            tags,
            [("99".into(), Ack::Asked), ("é".repeat(64), Ack::NotAsked)]
        );
    }
}
