//! What an audit has found. Its fields are those of `audit --json`.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Serialize, Serializer};

use crate::{Kind, Routing, Row};

/// stored = delivered + waiting + secondary + dead letters + dropped + lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Equation {
    /// Events that were synced into a buffer.
    pub stored: i64,
    /// Those that are in a file.
    pub delivered: i64,
    /// Those that were still in a buffer at its last checkpoint.
    pub waiting: i64,
    /// Those that went to `<secondary>`.
    pub secondary: i64,
    /// Those that became dead letters, and were not queued again.
    pub dead_letters: i64,
    /// Those that a full buffer dropped.
    pub dropped: i64,
    /// Those that vanished from a buffer.
    pub lost: i64,
}

impl Equation {
    /// What so many events of one kind of line add to it.
    pub(super) fn of(kind: Kind, events: i64) -> Self {
        let mut it = Self::default();
        let (from, to) = match kind {
            Kind::Stored => {
                (it.stored, it.waiting) = (events, events);
                return it;
            }
            Kind::Requeue => {
                (it.stored, it.dead_letters) = (-events, -events);
                return it;
            }
            Kind::CarryOver => {
                (it.stored, it.waiting) = (-events, -events);
                return it;
            }
            Kind::Rename | Kind::Checkpoint => return it,
            Kind::Commit => (&mut it.waiting, &mut it.delivered),
            Kind::Secondary => (&mut it.waiting, &mut it.secondary),
            Kind::DeadLetter => (&mut it.waiting, &mut it.dead_letters),
            Kind::Drop => (&mut it.waiting, &mut it.dropped),
            Kind::Loss => (&mut it.waiting, &mut it.lost),
        };
        (*from, *to) = (-events, events);
        it
    }

    /// More may have been queued again than became dead letters here: those that were bound for a
    /// `<secondary>` that is gone, and those from before the manifest, which are new to it.
    pub(super) fn settle_requeues(&mut self) {
        let surplus = -self.dead_letters.min(0);
        let diverted = surplus.min(self.secondary);
        self.dead_letters += surplus;
        self.secondary -= diverted;
        self.stored += surplus - diverted;
    }

    /// Its terms from left to right.
    pub fn terms(&self) -> [i64; 7] {
        let mut copy = *self;
        copy.terms_mut().map(|term| *term)
    }

    fn terms_mut(&mut self) -> [&mut i64; 7] {
        [
            &mut self.stored,
            &mut self.delivered,
            &mut self.waiting,
            &mut self.secondary,
            &mut self.dead_letters,
            &mut self.dropped,
            &mut self.lost,
        ]
    }
}

impl AddAssign for Equation {
    fn add_assign(&mut self, other: Self) {
        for (sum, term) in self.terms_mut().into_iter().zip(other.terms()) {
            *sum = sum.saturating_add(term);
        }
    }
}

/// One output, over all its collectors.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Output {
    /// The equation of each tag and slice.
    #[serde(serialize_with = "as_list")]
    pub rows: BTreeMap<Row, Equation>,
    /// Their sum.
    pub total: Equation,
    /// What reached no output of those collectors in that time, by their clocks. It is approximate.
    pub approximate: Routing,
    /// Each of its manifests.
    pub collectors: Vec<Collector>,
}

fn as_list<S: Serializer>(
    rows: &BTreeMap<Row, Equation>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Both<'a> {
        #[serde(flatten)]
        row: &'a Row,
        #[serde(flatten)]
        equation: &'a Equation,
    }
    serializer.collect_seq(rows.iter().map(|(row, equation)| Both { row, equation }))
}

/// How one manifest ends.
#[derive(Clone, Debug, Serialize)]
pub struct Collector {
    /// Its host.
    pub host: String,
    /// Its id.
    pub manifest: String,
    /// What its last checkpoint says, and how old that is.
    pub standing: Standing,
    /// The time of that checkpoint.
    pub at_millis: i64,
    /// The events of any time that waited then.
    pub waiting: u64,
}

/// What a manifest's last checkpoint says of its collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// The next checkpoint is not overdue, so the files may be ahead of the manifest.
    Running,
    /// It has stopped, with events or writes left.
    Stopped,
    /// It has stopped with nothing left.
    Drained,
    /// The next checkpoint is overdue.
    Silent,
}

/// What is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    /// A file is not there.
    Missing,
    /// It is shorter than its manifest says.
    Shorter,
    /// It has bytes that are in no manifest.
    Longer,
    /// Bytes of it have another digest.
    Changed,
    /// A visible file is in no manifest.
    Unlisted,
    /// Events vanished from a buffer.
    Lost,
    /// A manifest lacks lines, or they do not add up.
    BrokenManifest,
    /// A manifest ends without its collector having stopped.
    StopsEarly,
    /// Something could not be read.
    Unreadable,
}

/// One thing that is wrong, or that could not be told.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    /// Its kind.
    pub problem: Problem,
    /// The file, or the host of a manifest.
    pub subject: String,
    /// The rest, in words.
    pub detail: String,
}

/// The outcome in one word. The worse is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Everything adds up.
    AddsUp,
    /// Nothing is known to be wrong, but something is unknown.
    CannotTell,
    /// Something does not add up.
    DoesNotAddUp,
}

/// All that an audit has found.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// By their names.
    pub outputs: BTreeMap<String, Output>,
    /// How many files the manifests name for these slices.
    pub files: u64,
    /// How many bytes of them were read and compared.
    pub verified_bytes: u64,
    /// The files that are ahead of the manifests, since they are still being written.
    pub files_being_written: u64,
    /// What is wrong.
    pub findings: Vec<Finding>,
}

impl Report {
    pub(super) fn find(&mut self, problem: Problem, subject: &str, detail: impl Into<String>) {
        self.findings.push(Finding {
            problem,
            subject: subject.to_owned(),
            detail: detail.into(),
        });
    }

    /// The outcome in one word.
    pub fn verdict(&self) -> Verdict {
        let of = |finding: &Finding| match finding.problem {
            Problem::StopsEarly | Problem::Unreadable => Verdict::CannotTell,
            _ => Verdict::DoesNotAddUp,
        };
        self.findings
            .iter()
            .map(of)
            .max()
            .unwrap_or(Verdict::AddsUp)
    }
}
