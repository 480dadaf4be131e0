//! Tells, in the segment that was being written, what is whole, what is damaged and what is torn.

use std::io;
use std::ops::Range;

use crate::disk::File;
use crate::entry::Head;
use crate::index::{Content, Extent, Meta};
use crate::scan::{Found, Scan};
use crate::{Position, Receipt};

/// The last segment, if it was never sealed.
#[derive(Default)]
pub(crate) struct Unsealed {
    /// Also those whose payload is damaged, so that their loss is counted under their key.
    pub extents: Vec<Extent>,
    pub receipts: Vec<Receipt>,
    pub positions: Vec<Position>,
    /// A later entry vouches that the bytes before this were synced.
    pub proven: u64,
    /// The end of the last whole transaction; what follows is torn.
    pub end: u64,
    pub damage: Vec<Range<u64>>,
    /// Blocks of whole transactions behind the tear. Only a power cut or damage leaves any.
    pub stranded: Vec<Extent>,
}

impl Unsealed {
    pub fn read(file: &dyn File, number: u64) -> io::Result<Self> {
        let mut found = Self::default();
        let (mut closings, mut receipts, mut spoilt) = (Vec::new(), Vec::new(), Vec::new());
        let mut positions = Vec::new();
        let mut scan = Scan::new(file, file.size()?);
        while let Some(item) = scan.next()? {
            match item {
                Found::Damage(range, head) => {
                    found.damage.push(range);
                    spoilt.extend(head.and_then(|head| own_extent(&head, number)));
                }
                Found::Entry(head, _) => {
                    let Some(meta) = Meta::decode(&head.meta) else {
                        continue;
                    };
                    if !meta.belongs_to(number) {
                        // This entry is left from an earlier segment in the same file: the new
                        // bytes did not reach the disk.
                        found.damage.push(head.offset..head.end());
                        continue;
                    }
                    found.proven = found.proven.max(meta.synced.min(head.offset));
                    closings.extend(meta.closes.then(|| head.end()));
                    match meta.content {
                        Content::Block(block, _) => found.extents.push(Extent::of(block, &head)),
                        Content::Receipt(receipt) => receipts.push((head.offset, receipt)),
                        Content::Position(position) => positions.push((head.offset, position)),
                    }
                }
            }
        }
        let tear = found.damage.iter().find(|range| range.end > found.proven);
        let tear = tear.map_or(u64::MAX, |range| range.start);
        let whole = closings.iter().rfind(|&&end| end <= tear);
        found.end = whole.map_or(0, |&end| end).max(found.proven);
        found.damage.retain(|range| range.start < found.end);
        found.stranded = found
            .extents
            .extract_if(.., |it| it.offset >= found.end)
            .collect();
        found
            .stranded
            .retain(|it| closings.last().is_some_and(|&end| it.offset < end));
        spoilt.retain(|it| it.range().end <= found.end);
        found.extents.append(&mut spoilt);
        found.extents.sort_by_key(|it| it.offset);
        positions.retain(|&(offset, _)| offset < found.end);
        found.positions = positions.into_iter().map(|(_, it)| it).collect();
        // A receipt that follows damage is not trusted, since a re-send of lost records would then
        // not be stored.
        let trusted = found.damage.last().map_or(0, |range| range.end)..found.end;
        let receipts = receipts
            .into_iter()
            .filter(|(offset, _)| trusted.contains(offset));
        let after_damage = usize::from(!found.damage.is_empty());
        found.receipts = receipts
            .skip(after_damage)
            .map(|(_, receipt)| receipt)
            .collect();
        Ok(found)
    }
}

fn own_extent(head: &Head, number: u64) -> Option<Extent> {
    let meta = Meta::decode(&head.meta).filter(|meta| meta.belongs_to(number))?;
    match meta.content {
        Content::Block(block, _) => Some(Extent::of(block, head)),
        Content::Receipt(_) | Content::Position(_) => None,
    }
}
