//! How collectors that share folders tell each other how far they are.
//!
//! Each keeps one empty file, `HOST@SECONDS`, in the progress folder: all its spans that end by
//! that Unix time are finished. For each folder that lacks some of its events it first adds
//! `HOST@withheld-DIGEST`. One listing shows all collectors.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use logchute_conf::{Invalid, Section};
use logchute_core::Context;
use logchute_webhdfs::Hdfs;
use logchute_webhdfs::commit::{Halt, touch};
use parking_lot::Mutex;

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
            }
        }
        Ok(listing)
    }

    /// The times that this collector has published.
    async fn list_own(&self, hdfs: &impl Hdfs) -> Result<Vec<i64>, Halt> {
        let reached = self.list(hdfs).await?.reached.into_iter();
        let own = reached.filter(|(host, _)| *host == self.me);
        Ok(own.map(|(_, seconds)| seconds).collect())
    }

    /// The file that tells the others that `folder` lacks events of this collector.
    pub(super) fn withheld_path(&self, folder: &str) -> String {
        format!("{}/{}@{WITHHELD}{}", self.folder, self.me, digest(folder))
    }

    fn path(&self, seconds: i64) -> String {
        format!("{}/{}@{seconds}", self.folder, self.me)
    }
}

fn digest(folder: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(folder.as_bytes()))
}

/// What the progress folder holds.
#[derive(Default)]
struct Listing {
    reached: BTreeSet<(String, i64)>,
    /// The digests of folders, each with a collector that withholds its marker.
    withheld: BTreeMap<String, String>,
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
    listed_millis: i64,
    wait: Option<Wait>,
}

impl Known {
    /// The collectors that are not known to be past `end`.
    fn behind<'a>(&self, collectors: &'a Collectors, end: i64) -> Vec<&'a str> {
        let is_behind = |name: &&str| self.reached.get(*name).is_none_or(|&it| it < end);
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
        !self.behind(collectors, end).is_empty() && (now_millis - self.listed_millis).abs() >= pause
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

    /// Publishes how far this collector is, if that has changed, and says what holds it back.
    /// [`Progress::next_end`] must be ready.
    pub async fn publish(
        &self,
        hdfs: &impl Hdfs,
        collectors: &Collectors,
        spans: &Spans,
        unfinished: &BTreeSet<Unfinished>,
        is_ready: impl Fn(i64) -> bool,
        now_millis: i64,
    ) -> Result<Option<String>, Halt> {
        let own = match self.next_span(now_millis) {
            Some(span) => vec![span.start],
            None => collectors.list_own(hdfs).await?,
        };
        // A time that lies ahead was published by a wrong clock, and is taken back.
        let is_past = |seconds: &i64| *seconds <= now_millis / 1000;
        let published = own
            .iter()
            .copied()
            .filter(is_past)
            .max()
            .unwrap_or(i64::MIN);
        let mut reached = spans.around(now_millis / 1000).start;
        while !is_ready(reached) {
            reached = spans.around(reached - 1).start;
        }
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
            touch(hdfs, &collectors.path(reached)).await?;
            let own = collectors.list_own(hdfs).await?;
            for seconds in own.into_iter().filter(|&it| it != reached) {
                hdfs.delete(&collectors.path(seconds)).await?;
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
            let listing = collectors.list(hdfs).await?;
            let mut known = self.0.lock();
            // The listing is in order, so of a collector's two files the later one counts.
            (known.reached, known.listed_millis) =
                (listing.reached.into_iter().collect(), now_millis);
            known.withheld = listing.withheld;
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
