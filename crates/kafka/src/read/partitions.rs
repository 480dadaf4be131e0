//! A reader of fixed partitions, without a group.
//!
//! Each partition is a stream, and each frame holds a range of one. The outputs store that range
//! as its position, so after a crash only the last has to be read again. The cursors in the state
//! file are never ahead of an output.

use std::time::Duration;

use logchute_core::api::Position;

use super::session::{Read, Session, Step};
use super::state::Cursor;
use super::{Consumer, Host, Report, StateFile};
use crate::{Error, Offsets, Partition, Result};

/// The outputs have the positions, so the cursors on disk may be this far behind.
const SAVE_INTERVAL: Duration = Duration::from_secs(5);

/// The protocol of one source. It outlives its clients.
pub struct PartitionReader {
    file: StateFile,
    /// The conf's `offset` for each of its partitions.
    wanted: Offsets,
    cursors: Vec<Cursor>,
    is_settled: bool,
    saved_at: Duration,
}

impl PartitionReader {
    /// The `offset` that stands for the end of a partition.
    pub const END: i64 = -1;
    /// The one that stands for its beginning.
    pub const BEGINNING: i64 = -2;

    /// It begins at the `wanted` offsets, unless it has begun there before.
    pub fn new(file: StateFile, wanted: Offsets) -> Self {
        Self {
            cursors: file.state().cursors.clone(),
            is_settled: file.state().is_clean,
            file,
            wanted,
            saved_at: Duration::ZERO,
        }
    }

    /// Whether every output is known to have each frame that any has.
    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// Stores the last frame of each partition wherever it is missing. New clients begin with this.
    pub async fn recover(&mut self, clients: &mut impl Consumer, host: &mut impl Host) -> Result {
        let mut session = Session::new(clients, host);
        for cursor in &mut self.cursors {
            let last = session.host.last_position(cursor.stream);
            if let Some(last) = last.filter(|it| it.end as i64 > cursor.next) {
                let range = (cursor.partition.clone(), last.start as i64..last.end as i64);
                match session.replay(&[range].into(), last).await {
                    Err(Error::UnknownTopic(_)) => {}
                    gaps => session.report_gaps(gaps?, Report::GapInStoredBatch),
                }
                cursor.next = last.end as i64;
            }
        }
        self.is_settled = true;
        Ok(())
    }

    /// Reads until the host stops. It follows [`PartitionReader::recover`].
    pub async fn read(&mut self, clients: &mut impl Consumer, host: &mut impl Host) -> Result {
        let mut session = Session::new(clients, host);
        while !session.host.is_stopping() {
            let topics = session.host.topics();
            let exists = |it: &&Partition| topics.get(&it.topic).is_some_and(|&n| it.number < n);
            let existing = Vec::from_iter(self.wanted.keys().filter(exists).cloned());
            if !session.assigned().eq(&existing) {
                let starts = self.starts(session.clients, existing).await?;
                self.save(session.host)?;
                session.assign(starts)?;
            }
            if let Step::Read(read) = session.step().await? {
                self.take(&mut session, read).await?;
            }
            if session.host.uptime() >= self.saved_at + SAVE_INTERVAL {
                self.save(session.host)?;
            }
        }
        Ok(())
    }

    async fn starts(
        &mut self,
        clients: &mut impl Consumer,
        partitions: Vec<Partition>,
    ) -> Result<Offsets> {
        let mut starts = Offsets::new();
        for partition in partitions {
            let (configured, only) = (self.wanted[&partition], std::slice::from_ref(&partition));
            let known = self
                .cursor(&partition)
                .filter(|it| it.configured == configured);
            let start = match (known.map(|it| it.next), configured) {
                (Some(next), _) => next,
                (None, Self::END) => {
                    self.begin(&partition, clients.log_ends(only).await?[&partition])
                }
                (None, Self::BEGINNING) => {
                    self.begin(&partition, clients.log_starts(only).await?[&partition])
                }
                (None, offset) => self.begin(&partition, offset),
            };
            starts.insert(partition, start);
        }
        Ok(starts)
    }

    fn cursor(&mut self, partition: &Partition) -> Option<&mut Cursor> {
        self.cursors
            .iter_mut()
            .find(|it| it.partition == *partition)
    }

    /// Gives a partition a new stream, since an output refuses what lies behind its position.
    fn begin(&mut self, partition: &Partition, next: i64) -> i64 {
        self.cursors.retain(|it| it.partition != *partition);
        self.cursors.push(Cursor {
            partition: partition.clone(),
            configured: self.wanted[partition],
            stream: self.file.state().id ^ fastrand::u128(..),
            next,
        });
        next
    }

    async fn take(
        &mut self,
        session: &mut Session<'_, impl Consumer, impl Host>,
        mut read: Read,
    ) -> Result {
        let gaps = match (read.ranges.len(), read.batch.is_empty()) {
            (_, true) => session.gaps(&read).await?,
            (1, false) => {
                let position = self.position_of(&read, session.host)?;
                let Some(frame) = session.prepare(&mut read, position).await? else {
                    return Ok(());
                };
                let gaps = session.gaps(&read).await?;
                self.is_settled = false;
                session.store(&read.batch, position, Some(frame)).await?;
                self.is_settled = true;
                gaps
            }
            (_, false) => {
                session.put_back(read.batch.split(|partition, _| partition.clone()));
                return Ok(());
            }
        };
        session.report_gaps(gaps, Report::Gap);
        session.advance(&read);
        for (partition, end) in read.ends() {
            self.cursor(&partition)
                .into_iter()
                .for_each(|it| it.next = end);
        }
        Ok(())
    }

    /// The position of a batch from one partition, in a stream that the state file names.
    fn position_of(&mut self, read: &Read, host: &impl Host) -> Result<Option<Position>> {
        let Some((partition, range)) = read.ranges.first_key_value() else {
            return Ok(None);
        };
        if (self.cursor(partition)).is_none_or(|it| range.start < it.next) {
            self.begin(partition, range.start);
            self.save(host)?;
        }
        Ok(self.cursor(partition).map(|cursor| Position {
            stream: cursor.stream,
            start: range.start as u64,
            end: range.end as u64,
            check: 0,
        }))
    }

    fn save(&mut self, host: &impl Host) -> Result {
        self.saved_at = host.uptime();
        self.save_as(false)
    }

    fn save_as(&mut self, is_clean: bool) -> Result {
        let cursors = self.cursors.clone();
        Ok((self.file).update(|it| (it.is_clean, it.cursors) = (is_clean, cursors))?)
    }

    /// Saves the cursors, and notes a clean stop if it is one.
    pub fn close(mut self) -> Result {
        self.save_as(self.is_settled)
    }
}
