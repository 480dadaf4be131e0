//! A claim, and its form in the private group.

use logchute_core::api::{Position, StreamId};

use crate::{PrivateOffset, Ranges};

/// A batch that the group has given to this collector alone.
///
/// In the private group, each partition's offset is the end of its range, with the metadata
/// `NUMBER START`. That form belongs to version 1 of the source's [`State`](super::State).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// Higher than that of each earlier claim.
    pub number: u64,
    /// The offsets of the batch.
    pub ranges: Ranges,
}

impl Claim {
    /// The last claim among these offsets. What is left of earlier ones does not count.
    pub fn latest(offsets: impl IntoIterator<Item = PrivateOffset>) -> Option<Self> {
        let read = |it: PrivateOffset| {
            let (number, start) = it.metadata.split_once(' ')?;
            let number = number.parse::<u64>().ok().filter(|&it| it < u64::MAX / 2)?;
            let start = start
                .parse()
                .ok()
                .filter(|start| (0..=it.offset).contains(start))?;
            Some((number, (it.partition, start..it.offset)))
        };
        let all = Vec::from_iter(offsets.into_iter().filter_map(read));
        let number = all.iter().map(|(number, _)| *number).max()?;
        let ranges = all.into_iter().filter(|it| it.0 == number).map(|it| it.1);
        Some(Self {
            number,
            ranges: ranges.collect(),
        })
    }

    pub(super) fn offsets(&self) -> Vec<PrivateOffset> {
        let offsets = self.ranges.iter().map(|(partition, range)| PrivateOffset {
            partition: partition.clone(),
            offset: range.end,
            metadata: format!("{} {}", self.number, range.start),
        });
        offsets.collect()
    }

    /// Whether it leaves nothing to store.
    pub fn is_empty(&self) -> bool {
        self.ranges.values().all(|range| range.is_empty())
    }

    /// The mark that each buffer stores with its share of the batch.
    pub(super) fn mark(&self, source: StreamId) -> Position {
        Position {
            stream: source,
            start: self.number,
            end: self.number + 1,
            check: 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Partition;

    #[test]
    fn only_the_highest_number_counts_and_foreign_metadata_does_not() {
        let stored = [
            (9, "7 4"),
            (5, "6 0"),
            (3, "7 3"),
            (1, ""),
            (1, "8 2"),
            (1, "x 0"),
        ];
        let offsets = (0..)
            .zip(stored)
            .map(|(number, (offset, metadata))| PrivateOffset {
                partition: Partition::new("t", number),
                offset,
                metadata: metadata.to_owned(),
            });
        let claim = Claim::latest(offsets).unwrap();
        let ranges = [
            (Partition::new("t", 0), 4..9),
            (Partition::new("t", 2), 3..3),
        ];
        assert_eq!((claim.number, &claim.ranges), (7, &ranges.into()));
        assert_eq!(Claim::latest(claim.offsets()), Some(claim));
    }
}
