//! Shows lines and rows as they land in the embedded WebHDFS.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::Duration;

use logchute_simhdfs::SimHdfs;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::table;
use crate::printable::printable;

/// As `demo.conf` has it.
const MANIFEST_FOLDER: &str = "/manifest/";
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How many of a file's new lines are shown at a time, and how much of each.
const SHOWN_LINES: usize = 5;
const SHOWN_CHARS: usize = 200;

pub struct Watch<'a> {
    hdfs: &'a SimHdfs,
    folder: &'a Path,
    /// How far each file has been read.
    offsets: HashMap<String, u64>,
}

impl<'a> Watch<'a> {
    /// Skips what an earlier demo left in `folder`.
    pub fn from_now(hdfs: &'a SimHdfs, folder: &'a Path) -> Self {
        let length = |path: String| {
            let length = folder.join(&path[1..]).metadata().ok()?.len();
            Some((path, length))
        };
        Self {
            offsets: hdfs.paths().into_iter().filter_map(length).collect(),
            hdfs,
            folder,
        }
    }

    /// Prints new lines and rows until there have been `count`.
    pub async fn show(&mut self, count: usize) -> io::Result<()> {
        let mut seen = 0;
        while seen < count {
            tokio::time::sleep(POLL_INTERVAL).await;
            let mut earlier = std::mem::take(&mut self.offsets);
            let paths = self.hdfs.paths().into_iter();
            for path in paths.filter(|it| !it.starts_with(MANIFEST_FOLDER)) {
                let mut offset = earlier.remove(&path).unwrap_or_default();
                // A file that has just been renamed or removed has nothing to show.
                let (lines, total) = match path.starts_with(table::FOLDER) {
                    true => self.read_rows(&path, &mut offset).unwrap_or_default(),
                    false => self.read(&path, &mut offset).unwrap_or_default(),
                };
                print(&path, &lines, total)?;
                seen += total;
                self.offsets.insert(path, offset);
            }
        }
        Ok(())
    }

    /// The first rows of a finished file that has not been read, and how many it has.
    fn read_rows(&self, path: &str, offset: &mut u64) -> io::Result<(Vec<String>, usize)> {
        if *offset > 0 || !table::is_file(path) {
            return Ok(Default::default());
        }
        let file = File::open(self.folder.join(&path[1..]))?;
        *offset = file.metadata()?.len();
        let file = SerializedFileReader::new(file)?;
        let total = file.metadata().file_metadata().num_rows() as usize;
        let first = file.into_iter().take(SHOWN_LINES);
        let first = first.map(|row| Ok(printable(&row?.to_string()).to_string()));
        Ok((first.collect::<io::Result<_>>()?, total))
    }

    /// The first of the whole lines after `offset`, and how many there are.
    fn read(&self, path: &str, offset: &mut u64) -> io::Result<(Vec<String>, usize)> {
        let mut file = BufReader::new(File::open(self.folder.join(&path[1..]))?);
        file.seek(SeekFrom::Start(*offset))?;
        let (mut line, mut first, mut total) = (Vec::new(), Vec::new(), 0);
        while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            *offset += line.len() as u64;
            total += 1;
            if total <= SHOWN_LINES {
                let text = String::from_utf8_lossy(line.trim_ascii_end());
                first.push(Vec::from_iter(text.split('\t').map(printable)).join("\t"));
            }
            line.clear();
        }
        Ok((first, total))
    }
}

fn print(path: &str, lines: &[String], total: usize) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if total > 0 {
        writeln!(out, "\n{}", printable(path))?;
    }
    for line in lines {
        writeln!(out, "  {line:.SHOWN_CHARS$}")?;
    }
    if total > lines.len() {
        writeln!(out, "  and {} more", total - lines.len())?;
    }
    Ok(())
}
