//! What every output with a buffer shares: all but the writing itself, which is a [`Sink`]'s.
//!
//! ```text
//! staging -> admission -> writer (sync) -> ack
//!                            '-> scheduler -> flusher -> sink
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | `output` | [`Buffered`], the output of a [`Destination`]. Its staging keys and formats a frame |
//! | `late` | `<late>`: files an event whose time is out of bounds under its arrival |
//! | `writer` | Admits a frame, appends it to the log, and answers once it is synced |
//! | `resend`, `positions` | Recognise a frame that is sent again, by its receipt or by its position |
//! | `scheduler` | Says which key is due, from its `schedule` and its retries |
//! | `flusher` | Runs the sink for each key that is due, and gives up when retries run out |
//! | `drain` | Takes every flusher of a process through the stages of `logchute drain` |
//! | `origin` | Stores the tag, slice and key values of each record, for other paths than its own |
//! | `secondary`, `import` | Move records to `<secondary>`, and in from dead letters and Fluentd's chunks |
//! | [`redirect`] | Gives a backlog the paths of today's conf |
//! | `settings`, `folder` | `<buffer>`, and where its folder is |
//!
//! Start with `destination.rs` to write an output, and with `writer/mod.rs` to follow a frame.
//!
//! # Invariants
//!
//! - A frame is answered only after it is synced, and frames are answered in order.
//! - A key has at most one job at a time, and a key that fails delays only itself.
//! - Records leave the buffer in the same commit that says where they went, and are counted.
//! - This crate knows no destination.

mod clock;
mod compat;
mod destination;
mod drain;
mod flusher;
mod folder;
mod import;
mod late;
mod origin;
mod output;
mod plan;
mod positions;
pub mod redirect;
mod resend;
mod schedule;
mod scheduler;
mod secondary;
mod settings;
#[doc(hidden)]
pub mod stepped;
#[cfg(test)]
mod testing;
mod writer;

pub use clock::{now_millis, system_time};
pub use destination::{
    Destination, DrainStage, Exit, Failure, FlushTiming, HELD_NOTES, Job, MARKER_NOTES,
    PARTITION_NOTES, SCHEMA_NOTES, Sink, Unsettled, WORK_NOTES,
};
pub use drain::Drain;
pub use flusher::BufferAccount;
pub use folder::{Owner, Relocation, claimed_buffers, folder_name, state_folder};
pub use late::{Late, LateSettings};
pub use origin::first_origin;
pub use output::{Buffered, Preview, primary_format};
pub use plan::Plan;
pub use resend::{Resends, Verdict};
pub use schedule::{FAR_AHEAD_SECONDS, NO_SLICE, Schedule, Slices};
pub use scheduler::Urgency;
pub use secondary::is_diverted;
pub use settings::{Buffering, Defaults, FlatSettings, RetrySettings, Settings, ignoring_errors};
