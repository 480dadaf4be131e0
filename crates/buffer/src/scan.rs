//! Reads a file entry by entry, stepping over damage.

use std::io;
use std::ops::Range;

use crate::disk::File;
use crate::entry::{Head, MAGIC};

const SEARCH_BYTES: u64 = 1 << 16;

pub enum Found {
    Entry(Head, Vec<u8>),
    /// With the head, if only the payload is damaged.
    Damage(Range<u64>, Option<Head>),
}

pub struct Scan<'a> {
    file: &'a dyn File,
    offset: u64,
    end: u64,
}

impl<'a> Scan<'a> {
    pub fn new(file: &'a dyn File, end: u64) -> Self {
        Self {
            file,
            offset: 0,
            end,
        }
    }

    pub fn next(&mut self) -> io::Result<Option<Found>> {
        let start = self.offset;
        if start >= self.end {
            return Ok(None);
        }
        let Some(head) = Head::read(self.file, start, self.end)? else {
            self.offset = self.next_head(start + 1)?;
            return Ok(Some(Found::Damage(start..self.offset, None)));
        };
        self.offset = head.end();
        Ok(Some(match head.payload(self.file)? {
            Some(payload) => Found::Entry(head, payload),
            None => Found::Damage(start..self.offset, Some(head)),
        }))
    }

    fn next_head(&self, from: u64) -> io::Result<u64> {
        for start in (from..self.end).step_by(SEARCH_BYTES as usize) {
            let overlap = MAGIC.len() as u64 - 1;
            let mut window = vec![0; (self.end - start).min(SEARCH_BYTES + overlap) as usize];
            self.file.read_at(&mut window, start)?;
            for position in memchr::memmem::find_iter(&window, &MAGIC) {
                if let Some(head) = Head::read(self.file, start + position as u64, self.end)? {
                    return Ok(head.offset);
                }
            }
        }
        Ok(self.end)
    }
}
