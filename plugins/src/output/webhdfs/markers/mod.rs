//! `<complete>`: a marker in each time-named folder, once everything for it is in HDFS.
//!
//! Here are the settings. `spans` maps files to folders, `pending` notes the folders that lack
//! their marker, and `job` writes those that are due. Before that, `unfinished` looks for data that
//! is still to come, `verify` for data that is gone, and `collectors` asks the other collectors.
//! `sources` says how far Kafka has been read, `empty` finds the spans that had no events, and
//! `handover` passes on the markers of a collector that leaves.

mod collectors;
mod empty;
mod handover;
mod job;
mod pending;
mod sources;
mod spans;
mod unfinished;
mod verify;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::Context;
use logchute_core::placeholder::PathTemplate;
use logchute_delivery::Schedule;

pub use collectors::Collectors;
pub(super) use empty::EmptySettings;
pub(super) use job::Markers;
pub use spans::Spans;

parameters! {
    /// Writes a marker into each time-named folder that holds files, once its span has ended,
    /// `timekey_wait` has passed, and everything for it is in HDFS and finished.
    pub struct CompleteSettings in "<complete>" {
        /// The marker's name.
        name: String = "_SUCCESS",
        /// The host names of all collectors that write into the same folders, this one included.
        /// The marker then waits for each of them.
        collectors: Option<Vec<String>>,
        /// A folder in HDFS in which those collectors note how far they are; one for each output.
        progress_folder: Option<String>,
    }
}

/// What `<complete>` resolves to.
#[derive(Clone, Debug)]
pub struct Complete {
    /// The marker's name.
    pub name: String,
    /// The folders.
    pub spans: Spans,
    /// The collectors that share them.
    pub fleet: Option<Collectors>,
}

impl Complete {
    pub(super) fn read(
        section: &Section,
        context: &Context,
        template: &PathTemplate,
        hostname: &str,
        schedule: &Schedule,
    ) -> Result<Self, Invalid> {
        let CompleteSettings {
            name,
            collectors,
            progress_folder,
        } = CompleteSettings::read(section)?;
        if !is_file_name(&name) {
            return Err(section.error("name", "this must be a file's name, with no `/` or `:`"));
        }
        let spans = Spans::new(template, schedule).map_err(|reason| section.error("", reason));
        let mut spans = spans.inspect_err(|_| section.ignore())?;
        spans.empty = EmptySettings::checked(section, &spans)?;
        let fleet = match (collectors, progress_folder) {
            (None, None) => None,
            (Some(collectors), Some(folder)) => Some(Collectors::checked(
                section, context, collectors, &folder, hostname,
            )?),
            _ => return Err(section.error("", "`collectors` and `progress_folder` go together")),
        };
        Ok(Self { name, spans, fleet })
    }

    /// Refuses a path for late data that could lead into a marked folder. `late` is its section.
    pub(super) fn check_apart(&self, late: &Section, path: &PathTemplate) -> Result<(), Invalid> {
        let message = "this path can lead into a folder that <complete> marks; put it elsewhere, \
                       or begin its own folder with `_`, as no tag or field can";
        match self.spans.may_hold(path) {
            true => Err(late.error("path", message)),
            false => Ok(()),
        }
    }
}

fn is_file_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && !name.contains(|it: char| it.is_control() || "/:".contains(it))
}
