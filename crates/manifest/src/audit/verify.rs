//! Reads the files, and compares each commit's bytes with its digest.

use std::ops::Range;

use futures_util::{StreamExt, stream};
use xxhash_rust::xxh3::Xxh3Default;

use super::manifests::Commit;
use super::report::{Problem, Report};
use super::{Cluster, PARALLEL_REQUESTS, list, pieces, split};

/// The byte ranges that are there to be compared.
#[derive(Debug, Default)]
pub struct Verification {
    stretches: Vec<Stretch>,
    /// The files with bytes whose place is not known, and how many those are.
    unplaced: Vec<(String, u64)>,
}

/// Commits that follow one another in a file, and are read together.
#[derive(Debug)]
struct Stretch {
    path: String,
    start: u64,
    /// Where each ends, and its digest.
    commits: Vec<(u64, u64)>,
    /// A running collector may rename the file meanwhile.
    may_move: bool,
}

impl Verification {
    /// `commits` are in the order of their bytes.
    pub(super) fn add(&mut self, path: String, length: u64, commits: Vec<Commit>, may_move: bool) {
        let first = self.stretches.len();
        let unplaced = commits
            .iter()
            .filter(|it| it.is_in_scope && it.range.is_none());
        let bytes = unplaced.map(|it| it.bytes).reduce(u64::saturating_add);
        self.unplaced.extend(bytes.map(|it| (path.clone(), it)));
        // One without events is a header, on which all the others depend.
        let is_wanted =
            |it: &Commit| it.is_in_scope || it.range.as_ref().is_some_and(|it| it.start == 0);
        let known = commits
            .into_iter()
            .filter(is_wanted)
            .filter_map(|it| it.range.zip(it.xxh3));
        for (Range { start, end }, digest) in known.filter(|(range, _)| range.end <= length) {
            match self.stretches[first..]
                .last_mut()
                .filter(|it| it.end() == start)
            {
                Some(stretch) => stretch.commits.push((end, digest)),
                None => self.stretches.push(Stretch {
                    path: path.clone(),
                    start,
                    commits: vec![(end, digest)],
                    may_move,
                }),
            }
        }
    }

    /// How many bytes it reads.
    pub fn bytes(&self) -> u64 {
        self.stretches.iter().map(|it| it.end() - it.start).sum()
    }

    /// Adds what it finds to `report`, and tells `progress` of each piece that it has read.
    pub async fn run(self, cluster: &impl Cluster, report: &mut Report, progress: impl Fn(u64)) {
        for (path, bytes) in &self.unplaced {
            let detail = format!(
                "{bytes} of its bytes lie among another writer's, so they cannot be compared"
            );
            report.find(Problem::Unreadable, path, detail);
        }
        let progress = &progress;
        let check = |it: Stretch| async move { (it.changes(cluster, progress).await, it) };
        let mut checked = stream::iter(self.stretches)
            .map(check)
            .buffer_unordered(PARALLEL_REQUESTS);
        while let Some((changes, stretch)) = checked.next().await {
            match changes {
                Ok(None) => report.files_being_written += 1,
                Ok(Some(changes)) => {
                    report.verified_bytes += stretch.end() - stretch.start;
                    for Range { start, end } in changes {
                        let detail = format!("its bytes {start} to {} have changed", end - 1);
                        report.find(Problem::Changed, &stretch.path, detail);
                    }
                }
                Err(reason) => report.find(Problem::Unreadable, &stretch.path, reason),
            }
        }
        report.findings.sort();
    }
}

impl Stretch {
    fn end(&self) -> u64 {
        self.commits.last().map_or(self.start, |&(end, _)| end)
    }

    /// The ranges whose digest differs, or `None` if the file has just been renamed.
    async fn changes(
        &self,
        cluster: &impl Cluster,
        progress: impl Fn(u64),
    ) -> Result<Option<Vec<Range<u64>>>, String> {
        let (mut commits, mut changes) = (self.commits.iter().peekable(), Vec::new());
        let (mut hasher, mut start) = (Xxh3Default::new(), self.start);
        for piece in pieces(self.start..self.end()) {
            let bytes = match cluster.read(&self.path, piece.clone()).await {
                Err(_) if self.may_move && self.is_gone(cluster).await => return Ok(None),
                read => read?,
            };
            let mut rest = &bytes[..];
            while let Some(&(end, digest)) = commits.next_if(|(end, _)| *end <= piece.end) {
                let (own, later) = rest.split_at(rest.len() - (piece.end - end) as usize);
                hasher.update(own);
                changes.extend((hasher.digest() != digest).then_some(start..end));
                hasher.reset();
                (start, rest) = (end, later);
            }
            hasher.update(rest);
            progress(piece.end - piece.start);
        }
        Ok(Some(changes))
    }

    async fn is_gone(&self, cluster: &impl Cluster) -> bool {
        let (folder, name) = split(&self.path);
        let listed = list(cluster, folder).await;
        listed.is_ok_and(|files| files.iter().all(|it| it.name != name))
    }
}
