//! Log files that are written before the clock starts.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use tempfile::TempDir;

use crate::Result;
use crate::records::{LINES_PER_HEALTH_CHECK, raw_lines};

const FILES: u64 = 4;

/// A folder of access logs, which is removed when dropped.
pub struct Files {
    pub folder: TempDir,
    /// How many they have together.
    pub lines: u64,
}

impl Files {
    /// Writes at least `lines` lines, and syncs them so that the disk is idle during the runs.
    pub fn write(scratch: &Path, lines: u64) -> Result<Self> {
        let (folder, all) = (tempfile::tempdir_in(scratch)?, raw_lines());
        let each = (lines.div_ceil(FILES)).next_multiple_of(LINES_PER_HEALTH_CHECK);
        for number in 0..FILES as usize {
            let file = File::create(folder.path().join(format!("{number}.log")))?;
            let mut file = BufWriter::new(file);
            // Files that begin alike would look like copies of one.
            let own = all.iter().cycle().skip(number * all.len() / FILES as usize);
            for line in own.take(each as usize) {
                writeln!(file, "{line}")?;
            }
            file.into_inner()?.sync_all()?;
        }
        let lines = each * FILES;
        Ok(Self { folder, lines })
    }
}
