//! Buffers that are not where the conf and the environment of this process would put them.

use std::path::PathBuf;
use std::sync::OnceLock;

use logchute_core::{Context, Process};

/// Where a command is told to look for the buffers.
#[derive(Clone, Debug)]
pub struct Relocation {
    /// Stands for the state folder.
    pub state_folder: PathBuf,
    /// The buffers on another host's disk. If this is set, nothing on this host is looked at, and
    /// an output gets the one that it used there, whatever its `path`.
    pub mounted: Option<Vec<PathBuf>>,
}

impl Relocation {
    /// Applies to each conf that `process` loads from now on.
    pub fn apply_to(self, process: &Process) {
        let _ = process.shared::<OnceLock<Self>>().set(self);
    }

    /// The one that applies to the conf of `context`.
    pub fn of(context: &Context) -> Option<Self> {
        context.shared::<OnceLock<Self>>().get().cloned()
    }
}
