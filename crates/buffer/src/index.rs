//! What a segment's entries say, and the index at its end.

use std::io::{self, IoSlice};
use std::ops::Range;

use crate::disk::File;
use crate::entry::{Entry, Fields, Head};
use crate::positions::Position;
use crate::receipts::Receipt;
use crate::scan::{Found, Scan};
use crate::state::Key;

const ROW_BYTES: usize = 56;
/// So few rows are cheaper to read at once than to bisect with a call for each.
const NEAR_ROWS: u64 = 32;
const BLOCK: u8 = 1;
const RECEIPT: u8 = 2;
const POSITION: u8 = 3;
/// The flags of an entry.
const CLOSES: u8 = 1;
const HAS_SEGMENT: u8 = 2;
const HAS_ORIGINS: u8 = 4;

/// The description of a block of records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Block {
    pub stream: u64,
    pub first: u64,
    pub records: u32,
    pub bytes: u32,
    pub arrival_millis: i64,
    pub slice: i64,
}

impl Block {
    pub fn end(&self) -> u64 {
        self.first.saturating_add(self.records.into())
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.stream.to_le_bytes());
        out.extend(self.first.to_le_bytes());
        out.extend(self.records.to_le_bytes());
        out.extend(self.bytes.to_le_bytes());
        out.extend(self.arrival_millis.to_le_bytes());
        out.extend(self.slice.to_le_bytes());
    }

    fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        Some(Self {
            stream: fields.u64()?,
            first: fields.u64()?,
            records: fields.u32()?,
            bytes: fields.u32()?,
            arrival_millis: fields.i64()?,
            slice: fields.i64()?,
        })
    }
}

/// A block and its place in a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub block: Block,
    pub offset: u64,
    pub stored_bytes: u32,
}

impl Extent {
    pub fn of(block: Block, head: &Head) -> Self {
        Self {
            block,
            offset: head.offset,
            stored_bytes: (head.end() - head.offset) as u32,
        }
    }

    pub fn order(&self) -> (u64, u64) {
        (self.block.stream, self.block.first)
    }

    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.stored_bytes.into())
    }

    /// The key of its stream, unless its head is damaged.
    pub fn key(&self, file: &dyn File) -> io::Result<Option<Key>> {
        let head = Head::read(file, self.offset, self.range().end)?;
        Ok(head.and_then(|head| self.key_in(&head).map(Key::from)))
    }

    /// Its entry, unless that is damaged.
    pub fn load(&self, file: &dyn File) -> io::Result<Option<Entry>> {
        let entry = Entry::read(file, self.range())?;
        Ok(entry.filter(|entry| self.key_in(&entry.head).is_some()))
    }

    /// `None` if `head` is not this block's.
    pub fn key_in<'a>(&self, head: &'a Head) -> Option<&'a [u8]> {
        match Meta::decode(&head.meta)?.content {
            Content::Block(block, key) if block == self.block => Some(key),
            _ => None,
        }
    }
}

/// The head of an entry in a segment.
pub struct Meta<'a> {
    /// This entry ends a transaction.
    pub closes: bool,
    /// The length that had been synced when this entry was written.
    pub synced: u64,
    /// The segment that it was appended to. A file that is written as a whole needs none.
    pub segment: Option<u64>,
    /// The size of the origins in a block's payload, before compression.
    pub origin_bytes: u32,
    pub content: Content<'a>,
}

pub enum Content<'a> {
    Block(Block, &'a [u8]),
    Receipt(Receipt),
    Position(Position),
}

impl<'a> Meta<'a> {
    /// False for what is left of the earlier life of that segment's file.
    pub fn belongs_to(&self, segment: u64) -> bool {
        self.segment.is_none_or(|own| own == segment)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(256);
        let kind = match self.content {
            Content::Block(..) => BLOCK,
            Content::Receipt(_) => RECEIPT,
            Content::Position(_) => POSITION,
        };
        let origin_bytes = Some(self.origin_bytes).filter(|&bytes| bytes > 0);
        let flags = if self.closes { CLOSES } else { 0 }
            | self.segment.map_or(0, |_| HAS_SEGMENT)
            | origin_bytes.map_or(0, |_| HAS_ORIGINS);
        out.extend([kind, flags]);
        out.extend(self.synced.to_le_bytes());
        out.extend(self.segment.into_iter().flat_map(u64::to_le_bytes));
        out.extend(origin_bytes.into_iter().flat_map(u32::to_le_bytes));
        match self.content {
            Content::Block(block, key) => {
                block.encode(&mut out);
                out.extend_from_slice(key);
            }
            Content::Receipt(receipt) => {
                out.extend(receipt.connection.to_le_bytes());
                out.extend(receipt.fingerprint);
                out.extend(receipt.moved_from.into_iter().flat_map(u64::to_le_bytes));
            }
            Content::Position(it) => {
                out.extend(it.id.to_le_bytes());
                out.extend(
                    [it.start, it.end, it.check]
                        .into_iter()
                        .flat_map(u64::to_le_bytes),
                );
            }
        }
        out
    }

    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let [kind, flags] = fields.bytes()?;
        let synced = fields.u64()?;
        let segment = match flags & HAS_SEGMENT {
            0 => None,
            _ => Some(fields.u64()?),
        };
        let origin_bytes = match flags & HAS_ORIGINS {
            0 => 0,
            _ => fields.u32()?,
        };
        let content = match kind {
            BLOCK => Content::Block(Block::decode(&mut fields)?, fields.0),
            RECEIPT => Content::Receipt(Receipt {
                connection: fields.u64()?,
                fingerprint: fields.bytes()?,
                moved_from: fields.u64(),
            }),
            POSITION => Content::Position(Position {
                id: u128::from_le_bytes(fields.bytes()?),
                start: fields.u64()?,
                end: fields.u64()?,
                check: fields.u64()?,
            }),
            _ => return None,
        };
        Some(Self {
            closes: flags & CLOSES != 0,
            synced,
            segment,
            origin_bytes,
            content,
        })
    }
}

/// The sorted rows at the end of a sealed segment. Each has its own checksum, so that a lookup
/// reads only those it needs.
pub struct Index {
    /// Where the entries end and the rows begin.
    pub offset: u64,
    pub rows: u64,
    /// The last segment that was merged into this one.
    pub last_segment: u64,
}

fn checked(bytes: &[u8]) -> Option<Fields<'_>> {
    let (content, crc) = bytes.split_last_chunk()?;
    (crc32fast::hash(content) == u32::from_le_bytes(*crc)).then_some(Fields(content))
}

fn push_crc(out: &mut Vec<u8>, start: usize) {
    out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
}

impl Index {
    pub const FOOTER_BYTES: u64 = 28;

    /// Writes `extents`, which are in order, at `offset`, and returns the new end of the file.
    pub fn write(
        file: &dyn File,
        offset: u64,
        last_segment: u64,
        extents: &[Extent],
    ) -> io::Result<u64> {
        let mut out = Vec::new();
        for extent in extents {
            let start = out.len();
            extent.block.encode(&mut out);
            out.extend(extent.offset.to_le_bytes());
            out.extend(extent.stored_bytes.to_le_bytes());
            push_crc(&mut out, start);
        }
        let start = out.len();
        let footer = [offset, (start / ROW_BYTES) as u64, last_segment];
        out.extend(footer.into_iter().flat_map(u64::to_le_bytes));
        push_crc(&mut out, start);
        file.write_at(&mut [IoSlice::new(&out)], offset)?;
        Ok(offset + out.len() as u64)
    }

    /// `None` if the segment is not sealed or its footer is damaged.
    pub fn read(file: &dyn File) -> io::Result<Option<Self>> {
        let Some(start) = file.size()?.checked_sub(Self::FOOTER_BYTES) else {
            return Ok(None);
        };
        let mut footer = [0; Self::FOOTER_BYTES as usize];
        file.read_at(&mut footer, start)?;
        Ok(checked(&footer).and_then(|mut fields| {
            let (offset, rows, last_segment) = (fields.u64()?, fields.u64()?, fields.u64()?);
            let end = rows.checked_mul(ROW_BYTES as u64)?.checked_add(offset)?;
            (end == start).then_some(Self {
                offset,
                rows,
                last_segment,
            })
        }))
    }

    /// Up to `count` rows from `first`; `None` if one is damaged.
    pub fn rows(&self, file: &dyn File, first: u64, count: u64) -> io::Result<Option<Vec<Extent>>> {
        let bytes = self.row_bytes(file, first, count)?;
        Ok(bytes.chunks_exact(ROW_BYTES).map(decode_row).collect())
    }

    /// Up to `count` extents of `stream` that end after record `from`; `None` on damage.
    pub fn find(
        &self,
        file: &dyn File,
        stream: u64,
        from: u64,
        count: u64,
    ) -> io::Result<Option<Vec<Extent>>> {
        let is_before = |row: &Extent| (row.block.stream, row.block.end()) <= (stream, from);
        let (mut low, mut high) = (0, self.rows);
        while high - low > NEAR_ROWS {
            let middle = low + (high - low) / 2;
            match decode_row(&self.row_bytes(file, middle, 1)?) {
                None => return Ok(None),
                Some(row) if is_before(&row) => low = middle + 1,
                Some(_) => high = middle,
            }
        }
        let bytes = self.row_bytes(file, low, high - low + count)?;
        let rows = bytes.chunks_exact(ROW_BYTES).map(decode_row);
        Ok(rows
            .skip_while(|row| row.as_ref().is_some_and(is_before))
            .take_while(|row| row.is_none_or(|row| row.block.stream == stream))
            .take(count as usize)
            .collect())
    }

    fn row_bytes(&self, file: &dyn File, first: u64, count: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count.min(self.rows - first) as usize * ROW_BYTES];
        file.read_at(&mut bytes, self.offset + first * ROW_BYTES as u64)?;
        Ok(bytes)
    }
}

fn decode_row(row: &[u8]) -> Option<Extent> {
    let mut fields = checked(row)?;
    Some(Extent {
        block: Block::decode(&mut fields)?,
        offset: fields.u64()?,
        stored_bytes: fields.u32()?,
    })
}

/// All that a sealed segment holds.
pub struct Contents {
    /// In order.
    pub extents: Vec<Extent>,
    /// `None` if the index is whole. Otherwise the entries were read, and these are damaged too.
    pub damage: Option<Vec<Range<u64>>>,
}

impl Contents {
    pub fn read(file: &dyn File) -> io::Result<Self> {
        let index = Index::read(file)?;
        let mut extents = Vec::new();
        if let Some(index) = &index {
            if let Some(extents) = index.rows(file, 0, index.rows)? {
                return Ok(Self {
                    extents,
                    damage: None,
                });
            }
            // A lookup may meet these rows, so their numbers are taken even if their blocks are gone.
            for row in 0..index.rows {
                extents.extend(index.rows(file, row, 1)?.into_iter().flatten());
            }
        }
        let (size, mut damage) = (file.size()?, Vec::new());
        let mut scan = Scan::new(file, index.map_or(size, |index| index.offset));
        while let Some(found) = scan.next()? {
            match found {
                // Without a footer, what follows the last entry is the index.
                Found::Damage(range, _) => {
                    damage.extend(Some(range).filter(|range| range.end < size))
                }
                Found::Entry(head, _) => {
                    if let Some(Meta {
                        content: Content::Block(block, _),
                        ..
                    }) = Meta::decode(&head.meta)
                    {
                        extents.push(Extent::of(block, &head));
                    }
                }
            }
        }
        extents.sort_by_key(Extent::order);
        extents.dedup();
        Ok(Self {
            extents,
            damage: Some(damage),
        })
    }
}
