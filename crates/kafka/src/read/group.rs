//! A member of a consumer group that claims each batch, and then stores it.
//!
//! Storing first would double a batch after a kill, since its partition's next owner reads it
//! again. So one transaction moves the group's offsets past the batch and notes a [`Claim`] in a
//! private group. From then on the batch is this collector's alone, and the claim says where to
//! read it again. Each buffer stores the claim's number with its share, and so takes it once.
//!
//! - A batch is claimed under the membership that it was read under, or not at all.
//! - The next claim is made only once the last is stored, so only the last can be missing.
//! - The state file names a topic, and says that the source runs, before any claim in it.

use std::sync::Arc;
use std::time::Duration;

use super::session::{Read, Session, Step};
use super::{Claim, Host, Member, Rebalance, Report, StateFile};
use crate::{Error, Offsets, Partition, Ranges, Result, Topics};

/// After this long without messages, an empty claim says that nothing is left to recover.
const IDLE: Duration = Duration::from_secs(3);
/// It is repeated this often, so that the private group does not expire.
const RENEWAL: Duration = Duration::from_secs(3600);

/// The protocol of one source. It outlives its clients.
pub struct GroupReader {
    file: StateFile,
    starts_at_beginning: bool,
    /// How many partitions each topic had when this process first saw it.
    first_counts: Topics,
    /// The highest number that needs no recovery. It is unknown after a crash.
    settled: Option<u64>,
    /// A claim that this process may have committed, and has not stored.
    in_doubt: Option<Claim>,
    /// The last claim that is settled, and the uptime then.
    last: Option<(Claim, Duration)>,
    is_at_least_once: bool,
}

impl GroupReader {
    /// Where the group has no offset, it begins with the oldest message or after the newest.
    pub fn new(file: StateFile, starts_at_beginning: bool) -> Self {
        Self {
            settled: file.state().is_clean.then_some(file.state().claim),
            file,
            starts_at_beginning,
            first_counts: Topics::new(),
            in_doubt: None,
            last: None,
            is_at_least_once: false,
        }
    }

    /// The transactional id of this source in `group`, which also names its private group.
    pub fn transactional_id(&self, group: &str) -> String {
        format!("{group}.{:032x}", self.file.state().id)
    }

    /// Whether all that it has claimed is known to be stored.
    pub fn is_settled(&self) -> bool {
        self.settled.is_some() && self.in_doubt.is_none()
    }

    /// Stores the last claim wherever it is missing. New clients begin with this.
    pub async fn recover(&mut self, clients: &mut impl Member, host: &mut impl Host) -> Result {
        if self.is_at_least_once {
            return Ok(());
        }
        match self.recover_claim(&mut Session::new(clients, host)).await {
            Err(Error::NoTransactions(reason)) => self.fall_back(reason, host),
            result => result?,
        }
        Ok(())
    }

    async fn recover_claim(&mut self, session: &mut Session<'_, impl Member, impl Host>) -> Result {
        session.clients.init_transactions().await?;
        let (id, found) = (
            self.file.state().id,
            self.last_claim(session.clients).await?,
        );
        let marked = session.host.last_position(id).map(|mark| mark.start);
        let settled = self.settled.unwrap_or(self.file.state().claim);
        match found.as_ref().filter(|claim| claim.number > settled) {
            Some(claim) if self.settled.is_some() && self.in_doubt.as_ref() != Some(claim) => {
                self.in_doubt = None;
                return Err(Error::Copied(format!(
                    "another collector has made claim {} under this source's id, so the folder of \
                     one is a copy of the other's; this one stops reading",
                    claim.number
                )));
            }
            // A later mark shows that the claims after this one went with their topic.
            Some(claim) if claim.is_empty() || marked > Some(claim.number) => {}
            Some(claim) => {
                let gaps = session.replay(&claim.ranges, claim.mark(id)).await?;
                match marked == Some(claim.number) {
                    true => session.report_gaps(gaps, Report::GapInStoredBatch),
                    false => session.report_gaps(gaps, Report::Gap),
                }
            }
            None if found.is_none() && marked.is_some() && !self.is_settled() => {
                session.host.report(Report::ClaimExpired);
            }
            None => {}
        }
        self.settled = Some(settled)
            .max(marked)
            .max(found.as_ref().map(|it| it.number));
        self.in_doubt = None;
        self.last = found.map(|claim| (claim, session.host.uptime()));
        Ok(())
    }

    async fn last_claim(&self, clients: &mut impl Member) -> Result<Option<Claim>> {
        let mut offsets = Vec::new();
        for topic in &self.file.state().topics {
            match clients.private_offsets(topic).await {
                Err(Error::UnknownTopic(_)) => {}
                // The conf may have left this topic, and with it the right to read it.
                Err(Error::Denied(_)) if self.is_settled() => {}
                found => offsets.extend(found?),
            }
        }
        Ok(Claim::latest(offsets))
    }

    fn fall_back(&mut self, mut reason: String, host: &mut impl Host) {
        if !self.is_settled() {
            reason += ", and a batch from before a crash may be missing until that is granted";
        }
        self.is_at_least_once = true;
        host.report(Report::AtLeastOnce(reason));
    }

    /// Joins the group, and reads until the host stops. It follows [`GroupReader::recover`].
    pub async fn read(&mut self, clients: &mut impl Member, host: &mut impl Host) -> Result {
        match self.read_as_member(&mut Session::new(clients, host)).await {
            Err(Error::NoTransactions(reason)) => {
                self.fall_back(reason.clone(), host);
                Err(Error::Again(reason))
            }
            result => result,
        }
    }

    async fn read_as_member<C: Member>(
        &mut self,
        session: &mut Session<'_, C, impl Host>,
    ) -> Result {
        let (mut subscribed, mut membership) = (Arc::<Topics>::default(), None);
        while !session.host.is_stopping() {
            let topics = session.host.topics();
            if !Arc::ptr_eq(&topics, &subscribed) && !topics.keys().eq(subscribed.keys()) {
                session.clients.subscribe(&topics)?;
                for (topic, &count) in topics.iter() {
                    self.first_counts.entry(topic.clone()).or_insert(count);
                }
            }
            subscribed = topics;
            match (session.step().await?, &membership) {
                (Step::Rebalanced(Rebalance::Revoked), _) => membership = None,
                (Step::Rebalanced(Rebalance::Assigned(partitions, new)), _) => {
                    let starts = self.starts(session, &partitions, &new).await?;
                    session.assign(starts)?;
                    membership = Some(new);
                }
                (Step::Read(read), Some(membership)) => {
                    self.take(session, read, membership).await?
                }
                (Step::Read(_), None) | (Step::Idle, _) => self.idle(session).await?,
            }
        }
        Ok(())
    }

    /// Where to begin in each partition that the group has assigned.
    async fn starts<C: Member>(
        &mut self,
        session: &mut Session<'_, C, impl Host>,
        partitions: &[Partition],
        membership: &C::Membership,
    ) -> Result<Offsets> {
        let mut starts = session.clients.committed(partitions).await?;
        let is_new = |partition: &&Partition| !starts.contains_key(partition);
        // All that is in a partition which was added meanwhile is later than the start.
        let is_read_whole = |it: &Partition| {
            let first_count = self.first_counts.get(&it.topic);
            self.starts_at_beginning || first_count.is_some_and(|&count| it.number >= count)
        };
        let new = partitions.iter().filter(is_new).cloned();
        let (whole, new): (Vec<_>, Vec<_>) = new.partition(is_read_whole);
        if !whole.is_empty() {
            starts.extend(session.clients.log_starts(&whole).await?);
        }
        if new.is_empty() {
            return Ok(starts);
        }
        // The next owner would otherwise begin at a later end, and skip what lies between.
        let ends = session.clients.log_ends(&new).await?;
        match self.is_at_least_once {
            true => session.clients.commit(&ends).await?,
            false => {
                let ranges =
                    Ranges::from_iter(ends.iter().map(|(it, &end)| (it.clone(), end..end)));
                let claim = self.next_claim(ranges);
                self.commit(session, &claim, Some((&ends, membership)))
                    .await?;
                self.settle(claim, session.host);
            }
        }
        starts.extend(ends);
        Ok(starts)
    }

    /// Waits for room, claims the batch and stores it.
    async fn take<C: Member>(
        &mut self,
        session: &mut Session<'_, C, impl Host>,
        mut read: Read,
        membership: &C::Membership,
    ) -> Result {
        let claim = (!self.is_at_least_once).then(|| self.next_claim(read.ranges.clone()));
        let mark = claim.as_ref().map(|it| it.mark(self.file.state().id));
        let Some(frame) = session.prepare(&mut read, mark).await? else {
            return Ok(());
        };
        let (gaps, ends) = (session.gaps(&read).await?, read.ends());
        if let Some(claim) = &claim {
            self.commit(session, claim, Some((&ends, membership)))
                .await?;
        }
        session.store(&read.batch, mark, Some(frame)).await?;
        session.report_gaps(gaps, Report::Gap);
        match claim {
            Some(claim) => self.settle(claim, session.host),
            None => session.clients.commit(&ends).await?,
        }
        session.advance(&read);
        Ok(())
    }

    fn next_claim(&self, ranges: Ranges) -> Claim {
        let number = self.settled.unwrap_or(0) + 1;
        Claim { number, ranges }
    }

    /// Commits a claim, and with it these offsets of the shared group.
    async fn commit<C: Member>(
        &mut self,
        session: &mut Session<'_, C, impl Host>,
        claim: &Claim,
        shared: Option<(&Offsets, &C::Membership)>,
    ) -> Result {
        self.file.update(|state| {
            // After a clean stop, no claim in the earlier topics is left to recover.
            if std::mem::take(&mut state.is_clean) {
                state.topics.clear();
            }
            (state.topics).extend(claim.ranges.keys().map(|it| it.topic.clone()));
        })?;
        session.clients.begin_with(&claim.offsets()).await?;
        if let Some((offsets, membership)) = shared {
            session.clients.send_offsets(offsets, membership).await?;
        }
        self.in_doubt = Some(claim.clone());
        session.clients.commit_transaction().await
    }

    fn settle(&mut self, claim: Claim, host: &impl Host) {
        (self.settled, self.in_doubt) = (Some(claim.number), None);
        self.last = Some((claim, host.uptime()));
    }

    async fn idle(&mut self, session: &mut Session<'_, impl Member, impl Host>) -> Result {
        let is_due = |(claim, at): &(Claim, Duration)| {
            session.host.uptime() >= *at + if claim.is_empty() { RENEWAL } else { IDLE }
        };
        match self.last.as_ref().is_some_and(is_due) {
            true => self.claim_nothing(session).await,
            false => Ok(()),
        }
    }

    async fn claim_nothing(&mut self, session: &mut Session<'_, impl Member, impl Host>) -> Result {
        let last = self.last.take().filter(|_| !self.is_at_least_once);
        if let Some((partition, range)) = last.and_then(|(mut it, _)| it.ranges.pop_first()) {
            let claim = self.next_claim([(partition, range.end..range.end)].into());
            self.commit(session, &claim, None).await?;
            self.settle(claim, session.host);
        }
        Ok(())
    }

    /// Shows in the private group that nothing is left to recover. The clients must have had no error.
    pub async fn leave(&mut self, clients: &mut impl Member, host: &mut impl Host) -> Result {
        match self.last.as_ref().is_some_and(|(it, _)| !it.is_empty()) {
            true => self.claim_nothing(&mut Session::new(clients, host)).await,
            false => Ok(()),
        }
    }

    /// Notes a clean stop, if it is one.
    pub fn close(mut self) -> Result {
        match self.settled.filter(|_| self.in_doubt.is_none()) {
            Some(number) => Ok((self.file).update(|it| (it.is_clean, it.claim) = (true, number))?),
            None => Ok(()),
        }
    }
}
