//! Where Fluentd keeps the chunks of an output, and what it calls them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use logchute_core::Context;

use super::chunk::Chunk;
use crate::settings::Buffering;

/// Files called `prefix.bID` or `prefix.qID` and a suffix. `file_single` and v0.12 put a key and a
/// dot before the letter.
#[derive(Clone, Debug)]
pub struct Place {
    pub folder: PathBuf,
    /// If set, they are in this path under each `workerN` of the folder.
    below_workers: Option<PathBuf>,
    prefix: String,
    suffix: String,
    is_single: bool,
}

/// The places of an output's chunks.
pub fn places(buffering: &Buffering, context: &Context) -> Vec<Place> {
    let (settings, section) = (&buffering.settings, &buffering.section);
    if buffering.is_in_memory() || buffering.is_secondary {
        return Vec::new();
    }
    let is_single = ["@type", "type", "buffer_type"]
        .iter()
        .any(|name| section.get(name) == Some("file_single"));
    let (prefix, suffix) = match is_single {
        true => ("fsb", ".buf"),
        false => ("buffer", settings.path_suffix.as_str()),
    };
    let place = |folder: &Path, below_workers, prefix: &str, suffix: &str| Place {
        folder: std::path::absolute(folder).unwrap_or(folder.to_owned()),
        below_workers,
        prefix: prefix.to_owned(),
        suffix: suffix.to_owned(),
        is_single,
    };
    let by_id = context.system().root_dir.as_ref().zip(context.id());
    let path = match (&settings.path, by_id, &buffering.fluentd_path) {
        (Some(path), ..) | (None, None, Some(path)) => path,
        (None, Some((root, id)), _) => {
            return vec![place(
                root,
                Some(Path::new(id).join("buffer")),
                prefix,
                suffix,
            )];
        }
        (None, None, None) => return Vec::new(),
    };
    let beside = |prefix, suffix| vec![place(&path.with_file_name("."), None, prefix, suffix)];
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match name.split_once(".*") {
        Some((before, "")) => beside(before, suffix),
        Some(_) if is_single => beside(prefix, suffix),
        Some((before, after)) => beside(before, after),
        None if path.is_file() => beside(&name, suffix),
        None => [None, Some(PathBuf::new())]
            .map(|workers| place(path, workers, prefix, suffix))
            .into(),
    }
}

fn entries(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    match fs::read_dir(folder) {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            Ok(Vec::new())
        }
        entries => entries?.collect(),
    }
}

impl Place {
    pub(super) fn find(&self, chunks: &mut Vec<Chunk>) -> io::Result<()> {
        let Some(below) = &self.below_workers else {
            return self.find_in(&self.folder, chunks);
        };
        for entry in entries(&self.folder)? {
            let name = entry.file_name();
            let number = name.to_str().and_then(|it| it.strip_prefix("worker"));
            if number.is_some_and(|number| number.parse::<u32>().is_ok()) {
                self.find_in(&entry.path().join(below), chunks)?;
            }
        }
        Ok(())
    }

    fn find_in(&self, folder: &Path, chunks: &mut Vec<Chunk>) -> io::Result<()> {
        for entry in entries(folder)? {
            let name = entry.file_name();
            let Some((key, id)) = name.to_str().and_then(|name| self.read_name(name)) else {
                continue;
            };
            let bytes = match fs::metadata(entry.path()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                metadata => metadata?.len(),
            };
            let chunk = Chunk {
                path: entry.path(),
                id: id.to_owned(),
                bytes,
                key: key.filter(|_| self.is_single).map(str::to_owned),
            };
            // With a key and a .meta file, it is of an output with a longer prefix.
            if key.is_none() || !chunk.meta_path().exists() {
                chunks.push(chunk);
            }
        }
        Ok(())
    }

    /// The key and the id in a chunk's name.
    fn read_name<'a>(&self, name: &'a str) -> Option<(Option<&'a str>, &'a str)> {
        let middle = name.strip_prefix(&self.prefix)?.strip_prefix('.')?;
        let middle = middle.strip_suffix(&self.suffix)?;
        let split = middle.rsplit_once('.');
        let (key, last) = split.map_or((None, middle), |(key, last)| (Some(key), last));
        let id = last.strip_prefix(['b', 'q'])?;
        (id.len() >= 16 && id.bytes().all(|it| it.is_ascii_hexdigit())).then_some((key, id))
    }
}
