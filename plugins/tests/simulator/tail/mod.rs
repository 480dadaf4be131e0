//! A `tail` source: the [`Tailer`](logchute_tail::Tailer) that ships, on a modelled log.

mod files;
mod log;
mod rotation;
mod scenario;
mod second;
mod small_disk;
mod source;
mod view;

pub use log::{Fate, Line};
pub use scenario::TailScenario;
pub use second::SecondOutput;
pub use source::Source;
