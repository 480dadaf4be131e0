//! Fluentd's `pos_file`: a line for each file, with its path, offset and inode.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;

use xxhash_rust::xxh3::xxh3_64;

use crate::content::Content;
use crate::fingerprint::Fingerprint;
use crate::fs::{FileSystem, if_found};
use crate::lines::Charset;
use crate::listing::Listings;
use crate::names;
use crate::rules::Reading;
use crate::watch::{Generation, Phase};
use crate::watches::Watches;

/// The offset of a file that Fluentd no longer watches.
const UNWATCHED: u64 = u64::MAX;

/// The content of a `pos_file`.
pub struct PosFile {
    pub(crate) entries: Vec<Entry>,
    pub(crate) digest: u64,
    /// When it was last written, in Unix nanoseconds.
    pub(crate) modified: i64,
    /// How many of its lines are no entries.
    pub bad_lines: usize,
}

pub(crate) struct Entry {
    pub path: String,
    offset: u64,
    inode: u64,
}

impl Entry {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.trim_end().rsplitn(3, '\t');
        let mut number = || u64::from_str_radix(fields.next()?, 16).ok();
        let (inode, offset) = (number()?, number()?);
        let path = fields.next()?.to_owned();
        Some(Self {
            path,
            offset,
            inode,
        })
    }

    /// Its file, at the path or beside it. The offset must be at the start of a line there, or else
    /// the inode has been given to another file.
    pub fn find(
        &self,
        listings: &mut Listings<'_>,
        reading: &Reading,
    ) -> io::Result<Option<Generation>> {
        let fs: &dyn FileSystem = listings.fs;
        let target = if_found(fs.resolve(&self.path))?.unwrap_or_else(|| self.path.clone());
        let (folder, _) = names::split(&target);
        let beside = (listings.of(folder)?.name_of(self.inode)).map(|it| format!("{folder}{it}"));
        // An unrelated file may have got the inode, and no mark would show that.
        let stem = format!(
            "{folder}{}",
            names::stem(names::family(&target[folder.len()..])).0
        );
        let beside = beside.filter(|path| path.starts_with(&stem) && !names::is_packed(path));
        for path in [target].into_iter().chain(beside) {
            let content = Content::open(fs, &path)?;
            let Some(mut content) = content.filter(|it| it.opened.id.inode == self.inode) else {
                continue;
            };
            let (stat, charset) = (content.opened, Charset::of(&mut content, reading.encoding)?);
            if self.offset <= stat.size
                && charset.last_line_end(&mut content, self.offset)? == self.offset
            {
                let mut fingerprint = Fingerprint::of_head(&mut content)?;
                fingerprint.mark(&mut content, self.offset)?;
                let mut generation = Generation::new(Phase::Rotated, &path, stat, fingerprint);
                generation.offset = self.offset;
                return Ok(Some(generation));
            }
        }
        Ok(None)
    }
}

impl PosFile {
    /// Reads it as Fluentd does: the last entry for each path counts, or with `follow_inodes` the
    /// last for each inode.
    pub fn parse(bytes: &[u8], modified: i64, follow_inodes: bool) -> Self {
        let (text, mut bad_lines) = (String::from_utf8_lossy(bytes), 0);
        let mut last = BTreeMap::new();
        for line in text
            .trim_start_matches('\u{feff}')
            .lines()
            .filter(|it| !it.trim().is_empty())
        {
            match Entry::parse(line) {
                Some(entry) if follow_inodes => _ = last.insert(Err(entry.inode), entry),
                Some(entry) => _ = last.insert(Ok(entry.path.clone()), entry),
                None => bad_lines += 1,
            }
        }
        let mut entries = Vec::from_iter(last.into_values());
        // Fluentd writes the inode 0 for a file that it has not opened yet.
        entries.retain(|it| it.offset != UNWATCHED && it.inode != 0);
        // Of two entries for one file, the one that has got further is found first.
        entries.sort_by_key(|it| std::cmp::Reverse(it.offset));
        Self {
            entries,
            digest: xxh3_64(bytes),
            modified,
            bad_lines,
        }
    }

    /// The text from which Fluentd would go on with the plain files that are at a watched path.
    pub(crate) fn text(watches: &Watches) -> String {
        let mut text = String::new();
        for watch in watches.iter().filter(|it| !it.path.contains(['\t', '\n'])) {
            let id = watch.activity.seen.map(|it| it.id);
            let holder = id.and_then(|id| watches.get(watches.holder_of(id)?));
            let generation =
                holder.and_then(|it| it.generations.iter().rfind(|it| Some(it.id) == id));
            if let Some(Generation { offset, id, .. }) =
                generation.filter(|it| !names::is_packed(&it.place))
            {
                let _ = writeln!(text, "{}\t{offset:016x}\t{:016x}", watch.path, id.inode);
            }
        }
        text
    }
}
