//! Adds up the manifests in some folders, and compares them with the files.
//!
//! `manifests` reads the lines, `coverage` finds the folders to look in, `files` judges what is
//! there, and `verify` reads it. The manifests are read first, so a file can only be ahead of them.

mod coverage;
mod files;
mod manifests;
mod report;
mod verify;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub use coverage::{PathPatterns, WILDCARD};
pub use report::{Collector, Equation, Finding, Output, Problem, Report, Standing, Verdict};
pub use verify::Verification;

use manifests::Manifests;

/// How many requests are under way at once.
const PARALLEL_REQUESTS: usize = 8;
/// How much of a file one request reads.
const READ_BYTES: u64 = 4 << 20;

/// One name in a folder.
#[derive(Clone, Debug)]
pub struct Listed {
    /// The last component of its path.
    pub name: String,
    /// Its length.
    pub length: u64,
    /// Whether it is a folder.
    pub is_folder: bool,
    /// When it was last closed, if the server says.
    pub modified_millis: Option<i64>,
}

/// The cluster, as far as an audit needs it. An error is a message.
pub trait Cluster {
    /// The names in a folder; none if it is missing.
    fn list(&self, folder: &str) -> impl Future<Output = Result<Vec<Listed>, String>>;

    /// Exactly the bytes of `range`.
    fn read(&self, path: &str, range: Range<u64>) -> impl Future<Output = Result<Vec<u8>, String>>;
}

/// What is audited.
#[derive(Clone, Debug)]
pub struct Scope {
    /// The folders of the manifests.
    pub folders: BTreeSet<String>,
    /// The seconds in which the slices begin.
    pub slices: Range<i64>,
    /// By an output's name, a later start of those seconds: that of its own first slice.
    pub first_slices: BTreeMap<String, i64>,
    /// The paths that the conf gives those slices.
    pub paths: Vec<PathPatterns>,
    /// Of the days before this one, as `2026-01-31`, only those are read on which a manifest ends.
    pub first_day: Option<String>,
    /// The wall clock.
    pub now_millis: i64,
}

impl Scope {
    /// Events without a known slice may be of any.
    fn has(&self, output: &str, slice: Option<i64>) -> bool {
        let start = self.first_slices.get(output).unwrap_or(&self.slices.start);
        slice.is_none_or(|it| (*start..self.slices.end).contains(&it))
    }
}

/// Compares lengths and names. It also returns what is left to do to compare the bytes.
pub async fn examine(
    cluster: &impl Cluster,
    scope: &Scope,
) -> Result<(Report, Verification), String> {
    let manifests = Manifests::read(cluster, scope).await?;
    let mut report = manifests.report(scope);
    let verification = files::compare(cluster, scope, manifests, &mut report).await?;
    Ok((report, verification))
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or_default()
}

/// Whether Hadoop's jobs read a file of this name.
fn is_visible(name: &str) -> bool {
    !name.starts_with(['.', '_'])
}

/// Lists `folder`, which is empty for the root.
async fn list(cluster: &impl Cluster, folder: &str) -> Result<Vec<Listed>, String> {
    cluster
        .list(if folder.is_empty() { "/" } else { folder })
        .await
}

fn pieces(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range
        .step_by(READ_BYTES as usize)
        .map(move |it| it..end.min(it + READ_BYTES))
}
