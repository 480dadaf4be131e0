//! Tells files apart by their bytes, since inodes are reused and copies have new ones.

use std::io;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::content::Content;

/// A mark covers this many bytes, or all that there are before it.
const MARK_BYTES: u64 = 1024;
/// The lines in so much of a new file are marked, since its first line may be a header.
const HEAD_BYTES: usize = 4096;
/// The first line, the second and the last in the head are marked. The first two marks are kept.
const HEAD_MARKS: usize = 3;
/// NULs at the start are passed over in reads of this size.
const HOLE_BYTES: usize = 16 << 10;
/// Marks are kept at about this ratio of offsets, so a file of any size has few.
const SPACING: u64 = 8;

/// Comparing the marks up to here tells packed files apart, and unpacks little.
pub const QUICK_LIMIT: u64 = 1 << 20;

/// A digest of the bytes before a place in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub end: u64,
    pub digest: u64,
}

impl Mark {
    /// `None` if the file is shorter.
    pub fn read(content: &mut Content, end: u64) -> io::Result<Option<Self>> {
        let length = end.min(MARK_BYTES);
        let bytes = content.read(end - length, length as usize)?;
        let digest = xxh3_64(&bytes);
        Ok((bytes.len() as u64 == length).then_some(Self { end, digest }))
    }

    fn is_in(self, content: &mut Content) -> io::Result<bool> {
        Ok(Self::read(content, self.end)? == Some(self))
    }
}

/// How a file compares with a fingerprint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    None,
    /// It has so many of the marks, and ends before the next.
    Shorter(usize),
    Same,
}

/// Marks of one file, from its first line to the furthest place that is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(Vec<Mark>);

impl Fingerprint {
    /// That of the first lines of a file. It is empty only if the file is.
    pub fn of_head(content: &mut Content) -> io::Result<Self> {
        // A writer that does not append begins every generation with NULs, which tell none apart.
        let (mut start, mut head) = (0, content.read(0, HEAD_BYTES)?);
        while head.first() == Some(&0) {
            start = content.hole_end(start)?;
            let bytes = content.read(start, HOLE_BYTES)?;
            start += bytes.iter().take_while(|&&byte| byte == 0).count() as u64;
            head = content.read(start, HEAD_BYTES)?;
        }
        let mut ends = memchr::memchr_iter(b'\n', &head).map(|at| at + 1);
        let first = ends.next().unwrap_or(head.len());
        // A packed file's last line never gets its newline.
        let is_final = head.len() == HEAD_BYTES || content.is_packed();
        let second = ends.next().or(is_final.then_some(head.len()));
        // All marks are taken from one read, since the file may be cut before another.
        let nuls = start.min(MARK_BYTES) as usize;
        let bytes = [&vec![0; nuls], &head[..]].concat();
        let mut fingerprint = Self::default();
        for end in [Some(first), second, ends.next_back()]
            .into_iter()
            .flatten()
        {
            let marked = (nuls + end).saturating_sub(MARK_BYTES as usize)..nuls + end;
            let (end, digest) = (start + end as u64, xxh3_64(&bytes[marked]));
            fingerprint.add(Mark { end, digest });
        }
        Ok(fingerprint)
    }

    /// Marks the first lines of a file that had too few when it was last marked.
    pub fn complete_head(&mut self, content: &mut Content) -> io::Result<()> {
        if self.0.len() < HEAD_MARKS {
            let mut completed = Self::of_head(content)?;
            if self.still_fits(content)? {
                self.0.iter().for_each(|&mark| completed.add(mark));
                *self = completed;
            }
        }
        Ok(())
    }

    /// Whether it covers no more than a first line, which may be a header that all files share.
    pub fn is_weak(&self) -> bool {
        self.0.len() < 2
    }

    /// Whether any file with the same first line has it, and that line ends by `offset`.
    pub fn is_header_before(&self, offset: u64) -> bool {
        matches!(self.0[..], [only] if only.end <= offset)
    }

    /// That of a file that has ceased to grow.
    pub fn of_whole(content: &mut Content) -> io::Result<Self> {
        let mut fingerprint = Self::of_head(content)?;
        if !content.is_packed() && !fingerprint.is_empty() {
            fingerprint.mark(content, content.opened.size)?;
        }
        Ok(fingerprint)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn last(&self) -> Option<Mark> {
        self.0.last().copied()
    }

    pub fn mark(&mut self, content: &mut Content, end: u64) -> io::Result<()> {
        Mark::read(content, end)?.inspect(|&mark| self.add(mark));
        Ok(())
    }

    pub fn add(&mut self, mark: Mark) {
        match &mut self.0[..] {
            [] if mark.end == 0 => {}
            [.., last] if mark.end <= last.end => {}
            [_, .., before, last] if last.end / SPACING < before.end => *last = mark,
            _ => self.0.push(mark),
        }
    }

    /// Keeps the marks that a [`Likeness::Shorter`] file has.
    pub fn truncate(&mut self, marks: usize) {
        self.0.truncate(marks);
    }

    /// Compares the marks up to the offset `limit`, and always the first.
    pub fn compare(&self, content: &mut Content, limit: u64) -> io::Result<Likeness> {
        // A packed file that was empty stays so, whatever has its inode now.
        if self.is_empty() && content.is_packed() && !content.read(0, 1)?.is_empty() {
            return Ok(Likeness::None);
        }
        for (index, &mark) in self.0.iter().enumerate() {
            if index > 0 && mark.end > limit {
                break;
            }
            match Mark::read(content, mark.end)? {
                Some(found) if found == mark => {}
                // It has a second line, whole or not, and that is another.
                None if index == 1 && Self::goes_on_after_first_line(content)? => {
                    return Ok(Likeness::None);
                }
                None if index > 0 => return Ok(Likeness::Shorter(index)),
                _ => return Ok(Likeness::None),
            }
        }
        Ok(Likeness::Same)
    }

    /// Whether `content` has the marks. Little of a packed file is unpacked for that.
    pub fn is_in(&self, content: &mut Content) -> io::Result<bool> {
        let limit = match content.is_packed() {
            true => QUICK_LIMIT,
            false => u64::MAX,
        };
        Ok(self.compare(content, limit)? == Likeness::Same)
    }

    pub fn goes_on_after_first_line(content: &mut Content) -> io::Result<bool> {
        match Self::of_head(content)?.0.first() {
            Some(first) => Ok(!content.read(first.end, 1)?.is_empty()),
            None => Ok(false),
        }
    }

    /// Whether a file that has been recognised has not been cut since.
    pub fn still_fits(&self, content: &mut Content) -> io::Result<bool> {
        match (self.0.first(), self.0.last()) {
            (Some(first), Some(last)) if !content.is_packed() => {
                Ok(last.is_in(content)? && first.is_in(content)?)
            }
            _ => Ok(true),
        }
    }
}

/// Whether `copy` has the first bytes of `original`, as it does between a copy and the cut.
pub fn is_copy_of(copy: &mut Content, original: &mut Content) -> io::Result<bool> {
    let mut fingerprint = Fingerprint::of_head(copy)?;
    // Only a packed file that begins alike is worth unpacking to its end.
    if fingerprint.compare(original, u64::MAX)? != Likeness::Same {
        return Ok(false);
    }
    let length = copy.length()?;
    fingerprint.mark(copy, length)?;
    Ok(fingerprint.compare(original, u64::MAX)? == Likeness::Same)
}
