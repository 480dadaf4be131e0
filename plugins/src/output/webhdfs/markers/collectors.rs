//! How collectors that share folders tell each other how far they are.
//!
//! Each keeps one empty file, `HOST@SECONDS`, in the progress folder: all its spans that end by
//! that Unix time are finished. For each folder that lacks some of its events it first adds
//! `HOST@withheld-DIGEST`. One that is drained adds `HOST@drained`, and is not waited for until it
//! starts again and deletes that. One listing shows all collectors.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::{Range, RangeInclusive};

use logchute_conf::{Invalid, Section};
use logchute_core::Context;
use logchute_webhdfs::Hdfs;
use logchute_webhdfs::commit::{Halt, touch};
use parking_lot::Mutex;

use super::handover::Handover;
use super::unfinished::Unfinished;
use super::{Spans, is_file_name};

/// The longer a straggler takes, the more rarely the folder is listed.
const LISTING_MILLIS: RangeInclusive<i64> = 500..=60_000;
/// With this, the pause between listings delays a marker by at most an eighth of its wait.
const LISTINGS_PER_WAIT: i64 = 8;
/// Collectors normally finish within seconds of each other, so one that takes longer is warned of.
const OVERDUE_MILLIS: i64 = 60_000;
/// Comes between `HOST@` and the digest of a folder.
const WITHHELD: &str = "withheld-";
const DRAINED: &str = "drained";

/// The collectors that write into the same folders.
#[derive(Clone, Debug)]
pub struct Collectors {
    /// This one's name.
    pub me: String,
    /// The names of the others.
    pub others: Vec<String>,
    /// The progress folder.
    pub folder: String,
}

/// The progress folders of one conf.
#[derive(Default)]
struct Folders(Mutex<BTreeSet<String>>);

impl Collectors {
    pub(super) fn checked(
        section: &Section,
        context: &Context,
        mut collectors: Vec<String>,
        folder: &str,
        hostname: &str,
    ) -> Result<Self, Invalid> {
        let folder = folder.trim_end_matches('/');
        if !folder
            .strip_prefix('/')
            .is_some_and(|rest| rest.split('/').all(is_file_name))
            || folder.contains(['%', '$'])
        {
            return Err(section.error(
                "progress_folder",
                "this must be an absolute path with no placeholder",
            ));
        }
        if !context
            .per_conf::<Folders>()
            .0
            .lock()
            .insert(folder.to_owned())
        {
            return Err(section.error(
                "progress_folder",
                "another output has this folder; give each its own",
            ));
        }
        if let Some(name) = collectors.iter().find(|name| !is_file_name(name)) {
            return Err(section.error("collectors", format!("`{name}` is no host name")));
        }
        if !collectors.iter().any(|name| name == hostname) {
            let message = format!(
                "this collector, `{hostname}`, is not in the list; add it, or set `hostname`"
            );
            return Err(section.error("collectors", message));
        }
        collectors.retain(|name| name != hostname);
        Ok(Self {
            me: hostname.to_owned(),
            others: collectors,
            folder: folder.to_owned(),
        })
    }

    async fn list(&self, hdfs: &impl Hdfs) -> Result<Listing, Halt> {
        let mut listing = Listing::default();
        for entry in hdfs.list(&self.folder).await? {
            let Some((host, rest)) = entry.name.rsplit_once('@') else {
                continue;
            };
            if let Some(digest) = rest.strip_prefix(WITHHELD) {
                listing.withheld.insert(digest.to_owned(), host.to_owned());
            } else if let Ok(seconds) = rest.parse() {
                listing.reached.insert((host.to_owned(), seconds));
            } else if rest == DRAINED {
                listing.drained.insert(host.to_owned());
            } else {
                listing.handovers.extend(Handover::of(self, &entry));
            }
        }
        Ok(listing)
    }

    pub(super) async fn say_drained(&self, hdfs: &impl Hdfs) -> Result<(), Halt> {
        touch(hdfs, &self.own_path(DRAINED)).await
    }

    /// The file that tells the others that `folder` lacks events of this collector.
    pub(super) fn withheld_path(&self, folder: &str) -> String {
        self.own_path(format_args!("{WITHHELD}{}", digest(folder)))
    }

    pub(super) fn own_path(&self, ending: impl Display) -> String {
        format!("{}/{}@{ending}", self.folder, self.me)
    }
}

pub(super) fn digest(folder: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(folder.as_bytes()))
}

/// What the progress folder holds.
#[derive(Default)]
struct Listing {
    reached: BTreeSet<(String, i64)>,
    /// The digests of folders, each with a collector that withholds its marker.
    withheld: BTreeMap<String, String>,
    drained: BTreeSet<String>,
    handovers: Vec<Handover>,
}

/// A wait for other collectors.
struct Wait {
    since_millis: i64,
    is_warned_of: bool,
}

#[derive(Default)]
struct Known {
    /// The first span that this collector has not published as finished.
    next_span: Option<Range<i64>>,
    /// How far each collector was at the last listing.
    reached: BTreeMap<String, i64>,
    /// [`Listing::withheld`] of the last listing.
    withheld: BTreeMap<String, String>,
    /// [`Listing::drained`] of the last listing.
    drained: BTreeSet<String>,
    /// Those of any listing that have not been looked at.
    handovers: Vec<Handover>,
    /// Any `HOST@drained` of this collector's has been deleted.
    has_rejoined: bool,
    listed_millis: i64,
    wait: Option<Wait>,
}

impl Known {
    fn has_reached(&self, name: &str, end: i64) -> bool {
        self.reached.get(name).is_some_and(|&it| it >= end)
    }

    /// The collectors that are not known to be past `end`, or drained.
    fn behind<'a>(&self, collectors: &'a Collectors, end: i64) -> Vec<&'a str> {
        let is_behind = |name: &&str| !self.has_reached(name, end) && !self.drained.contains(*name);
        collectors
            .others
            .iter()
            .map(String::as_str)
            .filter(is_behind)
            .collect()
    }

    fn wants_listing(&self, collectors: &Collectors, end: i64, now_millis: i64) -> bool {
        let waited = self
            .wait
            .as_ref()
            .map_or(0, |it| now_millis - it.since_millis);
        let pause =
            (waited / LISTINGS_PER_WAIT).clamp(*LISTING_MILLIS.start(), *LISTING_MILLIS.end());
        // A clock that is set back must not put the listing off.
        let age_millis = (now_millis - self.listed_millis).abs();
        if !self.behind(collectors, end).is_empty() {
            return age_millis >= pause;
        }
        // A drained collector may have come back since.
        let have_all_reached = collectors.others.iter().all(|it| self.has_reached(it, end));
        !have_all_reached && age_millis >= *LISTING_MILLIS.start()
    }

    /// Notes that the collectors `names` are waited for, and warns once if that takes long.
    fn note_wait(&mut self, names: &str, now_millis: i64) {
        let wait = self.wait.get_or_insert(Wait {
            since_millis: now_millis,
            is_warned_of: false,
        });
        wait.since_millis = wait.since_millis.min(now_millis);
        if now_millis - wait.since_millis >= OVERDUE_MILLIS && !wait.is_warned_of {
            wait.is_warned_of = true;
            tracing::warn!(
                collectors = names,
                "markers are withheld until these collectors catch up"
            );
        }
    }
}

/// What this collector knows of the progress folder.
#[derive(Default)]
pub(super) struct Progress(Mutex<Known>);

impl Progress {
    /// `None` before the first listing, and after the clock was set back to a published span.
    fn next_span(&self, now_millis: i64) -> Option<Range<i64>> {
        let span = self.0.lock().next_span.clone();
        span.filter(|span| span.start <= now_millis / 1000)
    }

    /// The second that must have been waited for before there is more to publish.
    pub fn next_end(&self, now_millis: i64) -> i64 {
        self.next_span(now_millis).map_or(0, |span| span.end)
    }

    /// The collector that withholds the marker of `folder`, in words.
    pub fn withheld_by(&self, folder: &str) -> Option<String> {
        let known = self.0.lock();
        let host = known.withheld.get(&digest(folder))?;
        Some(format!("the collector {host}"))
    }

    /// Whether there is something to do that does not wait for the end of a span.
    pub fn has_work_now(&self) -> bool {
        let known = self.0.lock();
        !known.has_rejoined || !known.handovers.is_empty()
    }

    /// Has the others wait for this collector again, in case it was drained.
    pub async fn rejoin(&self, hdfs: &impl Hdfs, collectors: &Collectors) -> Result<(), Halt> {
        if !self.0.lock().has_rejoined {
            hdfs.delete(&collectors.own_path(DRAINED)).await?;
            self.0.lock().has_rejoined = true;
        }
        Ok(())
    }

    /// One that is not dealt with comes again with the next listing.
    pub fn take_handovers(&self) -> Vec<Handover> {
        std::mem::take(&mut self.0.lock().handovers)
    }

    /// The times that this collector has published.
    async fn list_own(&self, hdfs: &impl Hdfs, collectors: &Collectors) -> Result<Vec<i64>, Halt> {
        let listing = collectors.list(hdfs).await?;
        let mut known = self.0.lock();
        known.handovers = listing.handovers;
        // A request of an earlier drain may have landed late.
        known.has_rejoined &= !listing.drained.contains(&collectors.me);
        let own = (listing.reached.into_iter()).filter(|(host, _)| *host == collectors.me);
        Ok(own.map(|(_, seconds)| seconds).collect())
    }

    /// Learns how far the others are.
    pub async fn list(
        &self,
        hdfs: &impl Hdfs,
        collectors: &Collectors,
        now_millis: i64,
    ) -> Result<(), Halt> {
        let listing = collectors.list(hdfs).await?;
        let mut known = self.0.lock();
        // The listing is in order, so of a collector's two files the later one counts.
        (known.reached, known.listed_millis) = (listing.reached.into_iter().collect(), now_millis);
        (known.withheld, known.drained) = (listing.withheld, listing.drained);
        known.handovers = listing.handovers;
        Ok(())
    }

    /// Whether the others were past `end`, or drained, at the last listing.
    pub fn are_past(&self, collectors: &Collectors, end: i64) -> bool {
        self.0.lock().behind(collectors, end).is_empty()
    }

    /// Publishes how far this collector is, if that has changed, and says what holds it back.
    /// `reached` is the last end of a span that is ready.
    pub async fn publish(
        &self,
        hdfs: &impl Hdfs,
        collectors: &Collectors,
        spans: &Spans,
        unfinished: &BTreeSet<Unfinished>,
        reached: i64,
        now_millis: i64,
    ) -> Result<Option<String>, Halt> {
        let own = match self.next_span(now_millis) {
            Some(span) => vec![span.start],
            None => self.list_own(hdfs, collectors).await?,
        };
        // A time that lies ahead was published by a wrong clock, and is taken back.
        let is_past = |seconds: &i64| *seconds <= now_millis / 1000;
        let published = own
            .iter()
            .copied()
            .filter(is_past)
            .max()
            .unwrap_or(i64::MIN);
        // Late data for a span that is published holds nothing back; it renews its own marker.
        let open = unfinished
            .iter()
            .filter(|(_, slice)| (published..reached).contains(slice));
        let oldest = open
            .filter(|(path, slice)| spans.folder(path, *slice).is_some())
            .min_by_key(|(_, slice)| slice);
        let reached = oldest
            .map_or(reached, |(_, slice)| spans.around(*slice).start)
            .max(published);
        if reached > published || !own.iter().all(is_past) {
            touch(hdfs, &collectors.own_path(reached)).await?;
            let own = self.list_own(hdfs, collectors).await?;
            for seconds in own.into_iter().filter(|&it| it != reached) {
                hdfs.delete(&collectors.own_path(seconds)).await?;
            }
        }
        self.0.lock().next_span = Some(spans.around(reached));
        Ok(oldest
            .map(|(path, _)| format!("the other collectors wait for this one to finish {path:?}")))
    }

    /// The collectors that are not yet past `end`, in words.
    pub async fn stragglers(
        &self,
        hdfs: &impl Hdfs,
        collectors: &Collectors,
        end: i64,
        now_millis: i64,
    ) -> Result<Option<String>, Halt> {
        if self.0.lock().wants_listing(collectors, end, now_millis) {
            self.list(hdfs, collectors, now_millis).await?;
            let mut known = self.0.lock();
            if known.behind(collectors, end).is_empty() {
                known.wait = None;
            }
        }
        let mut known = self.0.lock();
        let names = known.behind(collectors, end).join(", ");
        if names.is_empty() {
            return Ok(None);
        }
        known.note_wait(&names, now_millis);
        Ok(Some(format!("the collectors {names}")))
    }
}
