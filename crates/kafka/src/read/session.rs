//! What a reader does with one set of clients, whether or not it is in a group.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use logchute_core::api::{Frame, Position, Readiness, Refusal};

use super::{Batch, Consumer, Gap, Host, Rebalance, Report};
use crate::{Error, Offsets, Partition, Ranges, Result};

/// Fetching stops once the outputs have kept a batch waiting for this long.
const PATIENCE: Duration = Duration::from_secs(1);
/// Between two polls that only keep the member in its group.
const POLL_PAUSE: Duration = Duration::from_millis(50);
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);
/// While other partitions are busy, a silent one that is further behind has only not had its turn.
const SHORT_LAG: i64 = 1000;

/// A batch, and the offsets that are done once it is stored.
pub struct Read {
    pub batch: Batch,
    pub ranges: Ranges,
    /// The partitions in whose range not every offset is a message.
    sparse: Vec<Partition>,
}

impl Read {
    pub fn ends(&self) -> Offsets {
        Offsets::from_iter(
            self.ranges
                .iter()
                .map(|(it, range)| (it.clone(), range.end)),
        )
    }
}

/// What comes next.
pub enum Step<M> {
    /// All that was read and not stored has been dropped.
    Rebalanced(Rebalance<M>),
    Read(Read),
    Idle,
}

/// Whether a wait ends early at a rebalance or a stop.
#[derive(Clone, Copy, PartialEq)]
enum Wait {
    UntilInterrupted,
    ToTheEnd,
}

pub struct Session<'a, C: Consumer, H> {
    pub clients: &'a mut C,
    pub host: &'a mut H,
    /// For each assigned partition, the first offset that is not stored.
    next: Offsets,
    /// Batches that are read, the next one last.
    queue: Vec<Batch>,
    rebalance: Option<Rebalance<C::Membership>>,
    is_paused: bool,
    /// The partitions that have had a message since the log's ends were last told.
    busy: BTreeSet<Partition>,
}

impl<'a, C: Consumer, H: Host> Session<'a, C, H> {
    pub fn new(clients: &'a mut C, host: &'a mut H) -> Self {
        Self {
            clients,
            host,
            next: Offsets::new(),
            queue: Vec::new(),
            rebalance: None,
            is_paused: false,
            busy: BTreeSet::new(),
        }
    }

    pub fn assigned(&self) -> impl Iterator<Item = &Partition> {
        self.next.keys()
    }

    /// Reads from these offsets on.
    pub fn assign(&mut self, starts: Offsets) -> Result {
        self.queue.clear();
        self.next = starts;
        self.resume()
    }

    fn resume(&mut self) -> Result {
        if std::mem::take(&mut self.is_paused) {
            self.host.report(Report::Paused(false));
        }
        self.clients.assign(&self.next)
    }

    pub async fn step(&mut self) -> Result<Step<C::Membership>> {
        loop {
            if let Some(rebalance) = self.rebalance.take() {
                self.assign(Offsets::new())?;
                return Ok(Step::Rebalanced(rebalance));
            }
            match self.queue.pop() {
                Some(batch) if batch.is_empty() => return Ok(Step::Idle),
                Some(batch) => return self.read_of(batch).map(Step::Read),
                None if self.is_paused => self.resume()?,
                None => {}
            }
            if let Some(ends) = self.host.reached(&self.next)
                && let Some(read) = self.empty_ends(&ends).await?
            {
                return Ok(Step::Read(read));
            }
            let mut batch = Batch::default();
            self.rebalance = self.clients.poll(&mut batch).await?;
            self.queue.push(batch);
        }
    }

    fn read_of(&mut self, batch: Batch) -> Result<Read> {
        let rewound = || Error::Again("a partition has gone back to earlier offsets".to_owned());
        let (mut ranges, mut sparse) = (Ranges::new(), Vec::new());
        for (partition, (span, count)) in batch.spans().ok_or_else(rewound)? {
            let next = self.next.get(&partition).copied().unwrap_or(span.start);
            if span.start < next {
                self.host
                    .report(Report::Rewound(partition.clone(), span.start));
            }
            let range = next.min(span.start)..span.end;
            sparse.extend((range.end - range.start > count).then(|| partition.clone()));
            self.busy.insert(partition.clone());
            ranges.insert(partition, range);
        }
        Ok(Read {
            batch,
            ranges,
            sparse,
        })
    }

    /// The ends of partitions that hold no message, such as the marker of a transaction. They are
    /// passed as a batch is, or the lag would never reach zero.
    async fn empty_ends(&mut self, told_ends: &Offsets) -> Result<Option<Read>> {
        let busy = std::mem::take(&mut self.busy);
        let is_silent = |(partition, next): &(&Partition, &i64)| {
            let lag = told_ends.get(partition).map_or(0, |end| end - *next);
            lag > 0 && !busy.contains(partition) && (busy.is_empty() || lag <= SHORT_LAG)
        };
        let silent = Vec::from_iter(self.next.iter().filter(is_silent).map(|it| it.0.clone()));
        if silent.is_empty() {
            return Ok(None);
        }
        let ends = self.clients.log_ends(&silent).await?.into_iter();
        let mut ranges = Ranges::from_iter(ends.map(|(it, end)| (it.clone(), self.next[&it]..end)));
        ranges.retain(|_, range| !range.is_empty());
        for (partition, _) in self.clients.fetch(&ranges, 1).await?.runs() {
            ranges.remove(partition);
        }
        Ok((!ranges.is_empty()).then(|| Read {
            batch: Batch::default(),
            sparse: ranges.keys().cloned().collect(),
            ranges,
        }))
    }

    /// Makes these batches the next ones, in their order.
    pub fn put_back(&mut self, batches: Vec<Batch>) {
        self.queue.extend(batches.into_iter().rev());
    }

    /// Routes a batch, and waits until every output has room for it. If that fails, or a rebalance
    /// or a stop comes first, the batch is put back.
    pub async fn prepare(
        &mut self,
        read: &mut Read,
        position: Option<Position>,
    ) -> Result<Option<Box<dyn Frame>>> {
        let frame = self.frame(&read.batch, position);
        let room = async {
            let mut frame = frame?;
            while let Readiness::After(wait) = frame.check()? {
                wait.await;
            }
            Ok(frame)
        };
        match self.wait(room, Wait::UntilInterrupted).await? {
            Some(Ok(frame)) if self.rebalance.is_none() => return Ok(Some(frame)),
            Some(Ok(_)) | None => self.put_back(vec![std::mem::take(&mut read.batch)]),
            // An output may take half of what it refuses, as with too many files in one frame.
            Some(Err(_)) if read.batch.len() > 1 => {
                let half = read.batch.len() / 2;
                self.put_back(read.batch.split(|_, index| index >= half));
            }
            Some(Err(refusal)) => {
                self.put_back(vec![std::mem::take(&mut read.batch)]);
                self.pause_after(refusal, Wait::UntilInterrupted).await?;
            }
        }
        Ok(None)
    }

    fn frame(
        &mut self,
        batch: &Batch,
        position: Option<Position>,
    ) -> std::result::Result<Box<dyn Frame>, Refusal> {
        let mut frame = self.host.frame(batch)?;
        if let Some(position) = position {
            frame.set_position(position);
        }
        Ok(frame)
    }

    /// Returns once every output has the batch. `prepared` is its frame, if that is made already.
    pub async fn store(
        &mut self,
        batch: &Batch,
        position: Option<Position>,
        mut prepared: Option<Box<dyn Frame>>,
    ) -> Result {
        loop {
            let frame = (prepared.take()).map_or_else(|| self.frame(batch, position), Ok);
            let durable = async { frame?.submit(None).await?.await };
            match self.wait(durable, Wait::ToTheEnd).await? {
                Some(Err(refusal)) => self.pause_after(refusal, Wait::ToTheEnd).await?,
                _ => break,
            }
        }
        self.host.report(Report::Stored);
        Ok(())
    }

    /// Goes on after a batch that is stored.
    pub fn advance(&mut self, read: &Read) {
        self.next.extend(read.ends());
    }

    /// Reads a batch again that may be missing from an output, and stores it in each that lacks
    /// its position. It returns what the brokers no longer have of it.
    pub async fn replay(&mut self, ranges: &Ranges, position: Position) -> Result<Vec<Gap>> {
        let partitions = Vec::from_iter(ranges.keys().cloned());
        let ends = self.clients.log_ends(&partitions).await?;
        let (mut readable, mut cut) = (ranges.clone(), Vec::new());
        for (partition, range) in &mut readable {
            let end = ends[partition].clamp(range.start, range.end);
            cut.extend((end < range.end).then(|| Gap {
                partition: partition.clone(),
                offsets: end..range.end,
                missed: range.end.abs_diff(end),
            }));
            range.end = end;
        }
        readable.retain(|_, range| !range.is_empty());
        let read = Read {
            batch: self.clients.fetch(&readable, usize::MAX).await?,
            sparse: readable.keys().cloned().collect(),
            ranges: readable,
        };
        let deleted = self.gaps(&read).await?;
        self.store(&read.batch, Some(position), None).await?;
        Ok([deleted, cut].concat())
    }

    /// The offsets of `read` that had been deleted when it was fetched.
    pub async fn gaps(&mut self, read: &Read) -> Result<Vec<Gap>> {
        if read.sparse.is_empty() {
            return Ok(Vec::new());
        }
        let gap = |(partition, log_start): (Partition, i64)| {
            let range = &read.ranges[&partition];
            let offsets = range.start..log_start.clamp(range.start, range.end);
            let missed = offsets.end - offsets.start - read.batch.count(&partition, &offsets);
            (missed > 0).then_some(Gap {
                partition,
                offsets,
                missed: missed as u64,
            })
        };
        let starts = self.clients.log_starts(&read.sparse).await?;
        Ok(starts.into_iter().filter_map(gap).collect())
    }

    pub fn report_gaps(&mut self, gaps: Vec<Gap>, kind: fn(Gap) -> Report) {
        gaps.into_iter().for_each(|gap| self.host.report(kind(gap)));
    }

    async fn pause_after(&mut self, refusal: Refusal, how: Wait) -> Result {
        self.host.report(Report::Refused(refusal));
        self.pause()?;
        self.wait(self.host.sleep(REFUSAL_PAUSE), how)
            .await
            .map(drop)
    }

    fn pause(&mut self) -> Result {
        if !std::mem::replace(&mut self.is_paused, true) {
            self.host.report(Report::Paused(true));
            self.clients.assign(&Offsets::new())?;
        }
        Ok(())
    }

    /// Runs `future`. If that takes long it stops fetching, and polls only to stay in the group.
    async fn wait<T>(&mut self, future: impl Future<Output = T>, how: Wait) -> Result<Option<T>> {
        let mut future = pin!(future);
        loop {
            tokio::select! {
                biased;
                value = &mut future => return Ok(Some(value)),
                () = self.host.sleep(if self.is_paused { POLL_PAUSE } else { PATIENCE }) => {}
            }
            self.pause()?;
            let rebalance = self.clients.poll(&mut Batch::default()).await?;
            self.rebalance = rebalance.or(self.rebalance.take());
            let is_interrupted = self.rebalance.is_some() || self.host.is_stopping();
            if is_interrupted && how == Wait::UntilInterrupted {
                return Ok(None);
            }
        }
    }
}
