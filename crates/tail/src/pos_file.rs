//! Fluentd's `pos_file`: a line for each file, with its path, offset and inode.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;

use xxhash_rust::xxh3::xxh3_64;

use crate::content::Content;
use crate::fingerprint::{Fingerprint, Mark, is_copy_of};
use crate::fs::{FileId, if_found};
use crate::lines::Charset;
use crate::listing::Listings;
use crate::names;
use crate::rules::Reading;
use crate::survey::relatives_of;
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

    /// Its file, or the copy that a rotation has made of that since the `pos_file` was `written`.
    pub fn find(
        &self,
        listings: &mut Listings<'_>,
        reading: &Reading,
        written: i64,
    ) -> io::Result<Option<Generation>> {
        let target = if_found(listings.fs.resolve(&self.path))?;
        let target = target.unwrap_or_else(|| self.path.clone());
        let mut found = self.find_by_inode(listings, &target, written)?;
        // Only a file that has kept its name, and has been written to since, can have been cut.
        let may_be_cut = |(path, content): &(String, Content)| {
            *path == target && content.opened.modified > written
        };
        if found.as_ref().is_none_or(may_be_cut)
            && let Some((path, mut copy)) = self.find_copy(listings, &target, written)?
            && !(found.as_mut()).map_or(Ok(false), |(_, it)| is_copy_of(&mut copy, it))?
            && let Some(generation) = self.generation(&path, &mut copy, reading)?
        {
            return Ok(Some(generation));
        }
        found.map_or(Ok(None), |(path, mut content)| {
            self.generation(&path, &mut content, reading)
        })
    }

    /// The file with its inode, at the path or beside it.
    fn find_by_inode(
        &self,
        listings: &mut Listings<'_>,
        target: &str,
        written: i64,
    ) -> io::Result<Option<(String, Content)>> {
        let (folder, name) = names::split(target);
        let listing = listings.of(folder)?;
        // An unrelated file may have got the inode, and no mark would show that.
        let stem = names::stem(names::family(name)).0;
        let beside = listing.name_of(self.inode);
        let beside = beside.filter(|it| it.starts_with(stem) && !names::is_packed(it));
        for name in [name].into_iter().chain(beside) {
            let path = format!("{folder}{name}");
            let is_it = |id: FileId| id.inode == self.inode && !is_born_after(id, written);
            if let Some(content) = Content::open(listings.fs, &path)?
                && is_it(content.opened.id)
            {
                return Ok(Some((path, content)));
            }
        }
        Ok(None)
    }

    /// The oldest of the rotations that were made since `written`, unless it is in doubt.
    fn find_copy(
        &self,
        listings: &mut Listings<'_>,
        target: &str,
        written: i64,
    ) -> io::Result<Option<(String, Content)>> {
        let relatives = relatives_of(listings, target, &[])?.into_iter();
        let rotations = relatives.filter(|it| it.has_suffix || it.is_dated);
        for relative in rotations.filter(|it| is_born_after(it.stat.id, written)) {
            let Some(mut content) = Content::open(listings.fs, &relative.path)? else {
                continue;
            };
            if relative.stat.modified <= written {
                // It may be an earlier generation that was packed late.
                match content.length()?.cmp(&self.offset) {
                    Ordering::Less => continue,
                    Ordering::Equal => {}
                    Ordering::Greater => break,
                }
            }
            return Ok(Some((relative.path, content)));
        }
        Ok(None)
    }

    /// `None` unless a line begins at the offset, as it does in the file that Fluentd has read.
    fn generation(
        &self,
        path: &str,
        content: &mut Content,
        reading: &Reading,
    ) -> io::Result<Option<Generation>> {
        let mut fingerprint = Fingerprint::of_head(content)?;
        let charset = Charset::of(content, reading.encoding)?;
        if charset.last_line_end(content, self.offset)? != self.offset {
            return Ok(None);
        }
        let Some(mark) = Mark::read(content, self.offset)? else {
            return Ok(None);
        };
        fingerprint.add(mark);
        let mut generation = Generation::new(Phase::Rotated, path, content.opened, fingerprint);
        generation.offset = self.offset;
        Ok(Some(generation))
    }
}

fn is_born_after(id: FileId, time: i64) -> bool {
    id.born.is_some_and(|born| born > time)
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
