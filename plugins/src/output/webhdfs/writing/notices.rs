//! Counts and logs what the commit protocol has to say.

use std::collections::BTreeSet;

use logchute_core::api::OutputCounters;
use logchute_webhdfs::commit::Notice;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Notices {
    /// Warnings that are given once.
    warned: Mutex<BTreeSet<&'static str>>,
}

impl Notices {
    pub fn report(&self, output: &str, counters: &OutputCounters, notice: &Notice, file: &str) {
        let is_first = |what| self.warned.lock().insert(what);
        match notice {
            Notice::Created => counters.files_created.add(1),
            Notice::Finished => counters.files_finished.add(1),
            Notice::Repaired => {
                counters.repairs.add(1);
                tracing::info!(output, file, "repairing a write that was cut short");
            }
            Notice::Fenced(name) => {
                counters.fences.add(1);
                tracing::warn!(
                    output,
                    file,
                    name,
                    "renamed the file, so that an unanswered write cannot land late"
                );
            }
            Notice::Shared => tracing::warn!(
                output,
                file,
                "someone else writes this file too, so this collector moves to one of its own; put ${{hostname}} in the path"
            ),
            Notice::Shrunk => {
                counters.losses.note(file);
                tracing::error!(
                    output,
                    file,
                    "the file lacks data that HDFS had confirmed: it was moved, replaced or damaged. Writing goes on under the next name"
                );
            }
            Notice::OtherHeader => tracing::info!(
                output,
                file,
                "the file has another header; writing goes on under the next name"
            ),
            Notice::LeaseStays => tracing::warn!(
                output,
                file,
                "the file stays open past `lease_timeout`; later events go to the next name"
            ),
            Notice::Unreachable => tracing::warn!(
                output,
                file,
                "the file's DataNodes stay away past `lease_timeout`; later events go to the next name"
            ),
            Notice::NoAppends if is_first("APPEND") => tracing::warn!(
                output,
                file,
                "HDFS cannot append to this file (erasure coding, or too few DataNodes), so each batch gets a file of its own"
            ),
            Notice::Lacks(operation) if is_first(operation) => tracing::warn!(
                output,
                file,
                operation,
                "the server lacks this operation, so after a fault events may be written twice or a line torn; none are lost"
            ),
            Notice::NoAppends | Notice::Lacks(_) => {}
        }
    }
}
