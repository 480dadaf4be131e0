//! Compares the names and lengths in the covered folders with the commits.
//!
//! A running collector's files are ahead of its manifest, and so are those of one that was killed.
//! A difference that this can explain is counted as still being written, and is no finding.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::coverage::without_marks;
use super::manifests::{Commit, Manifest, Manifests, Rename, SLACK_MILLIS};
use super::report::{Problem, Report};
use super::verify::Verification;
use super::{Cluster, Listed, PARALLEL_REQUESTS, Scope, is_visible, list, split};

/// While a file is open, HDFS shows its whole blocks and its old time. Blocks are multiples of this.
const BLOCK_UNIT: u64 = 1 << 20;

/// The commits of each file in one folder, under its present name.
type Files = BTreeMap<String, Vec<Commit>>;

fn follow_renames(commits: &mut HashMap<String, Vec<Commit>>, renames: &mut [Rename]) {
    let mut apply = |rename: &Rename, is_moved: &dyn Fn(&Commit) -> bool| {
        let Some(old) = commits.remove(&rename.from) else {
            return;
        };
        let (moved, kept): (Vec<_>, Vec<_>) = old.into_iter().partition(is_moved);
        for (path, list) in [(&rename.from, kept), (&rename.to, moved)] {
            if !list.is_empty() {
                commits.entry(path.clone()).or_default().extend(list);
            }
        }
    };
    // Within a manifest the numbers give the order, whatever the clock did.
    renames.sort_by_key(|it| (it.manifest, it.number));
    for rename in &*renames {
        apply(rename, &|it| {
            it.manifest == rename.manifest && it.number < rename.number
        });
    }
    // Two outputs of one collector may take turns at a file, and either may rename it.
    renames.sort_by_key(|it| it.at_millis);
    for rename in &*renames {
        apply(rename, &|it| {
            it.manifest != rename.manifest && it.at_millis <= rename.at_millis
        });
    }
}

/// Whether a file has the random mark of one that is not finished.
fn has_token(name: &str) -> bool {
    name.contains("~t")
}

struct Judge<'a> {
    scope: &'a Scope,
    manifests: &'a [Manifest],
    /// The folders with a write or a rename under way.
    unsettled: HashSet<&'a str>,
    /// The time from which a running collector may have written files that it has not told of.
    untold_since_millis: Option<i64>,
    report: &'a mut Report,
    verification: Verification,
}

pub async fn compare(
    cluster: &impl Cluster,
    scope: &Scope,
    mut manifests: Manifests,
    report: &mut Report,
) -> Result<Verification, String> {
    follow_renames(&mut manifests.commits, &mut manifests.renames);
    let (mut by_folder, mut covered) = (HashMap::<String, Files>::new(), BTreeSet::new());
    for (path, commits) in std::mem::take(&mut manifests.commits) {
        let (folder, name) = split(&path);
        if commits.iter().any(|it| it.is_in_scope) {
            covered.insert(folder.to_owned());
        }
        by_folder
            .entry(folder.to_owned())
            .or_default()
            .insert(name.to_owned(), commits);
    }
    for paths in &scope.paths {
        covered.extend(paths.folders(cluster).await?);
    }
    let manifests = &manifests.all;
    let running = manifests.iter().filter(|it| it.may_be_behind());
    let mut judge = Judge {
        scope,
        manifests,
        unsettled: manifests
            .iter()
            .flat_map(|it| &it.last.unsettled)
            .map(String::as_str)
            .collect(),
        untold_since_millis: running
            .map(|it| it.last_millis.saturating_sub(SLACK_MILLIS))
            .min(),
        report,
        verification: Verification::default(),
    };
    let listing =
        |folder: String| async move { list(cluster, &folder).await.map(|it| (folder, it)) };
    let mut listings = stream::iter(covered)
        .map(listing)
        .buffered(PARALLEL_REQUESTS);
    while let Some((folder, listed)) = listings.try_next().await? {
        judge.folder(
            &folder,
            by_folder.remove(&folder).unwrap_or_default(),
            listed,
        );
    }
    judge.report.findings.sort();
    Ok(judge.verification)
}

impl Judge<'_> {
    /// The earliest last checkpoint among the running collectors that wrote a file.
    fn told_until(&self, commits: &[Commit]) -> Option<i64> {
        let writers = commits.iter().map(|it| &self.manifests[it.manifest]);
        let running = writers.filter(|it| it.may_be_behind());
        running.map(|it| it.last_millis).min()
    }

    fn folder(&mut self, folder: &str, files: Files, listed: Vec<Listed>) {
        let listed = listed.into_iter().filter(|it| !it.is_folder);
        let mut found: BTreeMap<String, Listed> = listed.map(|it| (it.name.clone(), it)).collect();
        let files = Vec::from_iter(
            files
                .into_iter()
                .map(|(name, it)| (found.remove(&name), name, it)),
        );
        // A fence gives a file the next of its names.
        let mut fenced: HashMap<String, String> = (found.keys())
            .filter(|name| name.contains("~g"))
            .map(|name| (without_marks(name), name.clone()))
            .collect();
        let is_unsettled = self.unsettled.contains(folder);
        let (has_new_name, mut is_publishing) = (found.keys().any(|it| is_visible(it)), false);
        for (file, name, commits) in files {
            let may_be_ahead = is_unsettled || self.told_until(&commits).is_some();
            let is_in_scope = commits.iter().any(|it| it.is_in_scope);
            self.report.files += u64::from(is_in_scope);
            match file {
                Some(file) if is_in_scope => self.file(folder, &file, commits, is_unsettled),
                Some(_) => {}
                None if may_be_ahead && let Some(next) = fenced.remove(&without_marks(&name)) => {
                    found.remove(&next);
                    self.report.files_being_written += 1;
                }
                None if may_be_ahead && has_token(&name) && has_new_name => {
                    is_publishing = true;
                    self.report.files_being_written += 1;
                }
                None if is_in_scope => {
                    let detail = format!("its manifest has {} bytes for it", length(&commits));
                    self.report
                        .find(Problem::Missing, &format!("{folder}/{name}"), detail);
                }
                None => {}
            }
        }
        for file in found
            .values()
            .filter(|it| is_visible(&it.name) && it.length > 0)
        {
            if self
                .scope
                .paths
                .iter()
                .any(|it| it.is_of_another_time(folder, &file.name))
            {
                continue;
            }
            if is_unsettled || is_publishing || is_recent(file, self.untold_since_millis) {
                self.report.files_being_written += 1;
            } else {
                let detail = format!("it has {} bytes, and is in no manifest", file.length);
                self.report.find(
                    Problem::Unlisted,
                    &format!("{folder}/{}", file.name),
                    detail,
                );
            }
        }
    }

    fn file(&mut self, folder: &str, file: &Listed, mut commits: Vec<Commit>, is_unsettled: bool) {
        let (path, expected) = (format!("{folder}/{}", file.name), length(&commits));
        let told_until = self.told_until(&commits);
        let since_millis = told_until.map(|it| it.saturating_sub(SLACK_MILLIS));
        let is_open = told_until.is_some() && file.length.is_multiple_of(BLOCK_UNIT);
        // Where another writer's bytes lie between ours, the manifests do not say which are where.
        let is_shared = commits.iter().any(|it| it.range.is_none());
        let lengths = format!(
            "it has {} bytes, and its manifest has {expected}",
            file.length
        );
        if file.length < expected {
            self.report.find(Problem::Shorter, &path, lengths);
        } else if file.length > expected
            && (is_unsettled || is_open || is_recent(file, since_millis))
        {
            self.report.files_being_written += 1;
        } else if file.length > expected && !is_shared {
            self.report.find(Problem::Longer, &path, lengths);
        }
        commits.sort_by_key(|it| it.range.as_ref().map(|range| range.start));
        if !is_shared {
            self.sequence(&path, &commits, is_recent(file, since_millis));
        }
        let may_move = is_unsettled || told_until.is_some();
        self.verification.add(path, file.length, commits, may_move);
    }

    /// Each of `commits`, which are in the order of their bytes, must begin where the last ends.
    fn sequence(&mut self, path: &str, commits: &[Commit], is_recent: bool) {
        let mut end = 0;
        for range in commits.iter().filter_map(|it| it.range.as_ref()) {
            // Of two outputs that share a file, one may have told of later bytes than the other.
            if range.start > end && is_recent {
                self.report.files_being_written += 1;
            } else if range.start > end {
                let detail = format!("its bytes {end} to {} are in no manifest", range.start - 1);
                self.report.find(Problem::Longer, path, detail);
            } else if range.start < end {
                let detail = format!(
                    "it was written twice from byte {}, so it was deleted or cut in between",
                    range.start
                );
                return self.report.find(Problem::Missing, path, detail);
            }
            end = range.end;
        }
    }
}

/// The least length of a file that has these commits.
fn length(commits: &[Commit]) -> u64 {
    let ends = commits.iter().filter_map(|it| Some(it.range.as_ref()?.end));
    let sum = (commits.iter()).fold(0, |sum, it| it.bytes.saturating_add(sum));
    ends.fold(sum, u64::max)
}

fn is_recent(file: &Listed, since_millis: Option<i64>) -> bool {
    since_millis.is_some_and(|since| file.modified_millis.is_none_or(|it| it >= since))
}
