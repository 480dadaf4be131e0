//! Gives disk space back: deletes dead segments and compacts nearly dead ones.

use std::io;

use crate::block_file::BlockFile;
use crate::index::{Contents, Extent, Index};
use crate::state::{Segment, State};
use crate::{Buffer, names};

impl Buffer {
    /// Gives up the sealed segments in which nothing waits, unless another caller is at that work.
    pub fn reclaim(&self) -> io::Result<()> {
        match self.reclaiming.try_lock() {
            Some(_reclaiming) => self.remove_dead(),
            None => Ok(()),
        }
    }

    fn remove_dead(&self) -> io::Result<()> {
        let dead: Vec<(u64, bool)> = {
            let state = self.state.lock();
            let segments = state.segments.iter();
            let dead =
                segments.filter(|(number, it)| it.live_bytes == 0 && !state.is_active(**number));
            let usual = self.options.segment_bytes..2 * self.options.segment_bytes;
            dead.map(|(&number, it)| (number, it.is_reusable && usual.contains(&it.size)))
                .collect()
        };
        if dead.is_empty() {
            return Ok(());
        }
        self.check_writable()?;
        {
            let _layout = self.layout.write();
            let segments = &mut self.state.lock().segments;
            dead.iter()
                .for_each(|(number, _)| _ = segments.remove(number));
        }
        let discard = |(number, is_worth_keeping)| {
            let name = names::numbered(names::SEGMENT, number);
            let segment_bytes = self.options.segment_bytes;
            match is_worth_keeping && self.pool.has_room(&*self.disk, segment_bytes) {
                true => self.pool.keep(&*self.disk, &name),
                false => self.disk.remove(&name),
            }
        };
        dead.into_iter().map(discard).fold(Ok(()), Result::and)
    }

    /// Rewrites segments that are mostly dead and have not changed since the last call, which
    /// should be a few seconds ago. Returns whether a later call may find more to do.
    pub fn compact(&self) -> io::Result<bool> {
        let is_urgent = !self.reserve.is_held();
        if self.active_is_mostly_dead(is_urgent) {
            self.seal()?;
        }
        let _reclaiming = self.reclaiming.lock();
        self.remove_dead()?;
        if is_urgent {
            self.pool.clear(&*self.disk);
        }
        let mut more = self.pool.expire(&*self.disk);
        let mut from = 0;
        loop {
            let Some(run) = self.next_run(&self.state.lock(), from, is_urgent) else {
                break;
            };
            from = run[run.len() - 1] + 1;
            self.reserve.lend(&*self.disk, || self.rewrite(&run))?;
        }
        let state = &mut *self.state.lock();
        let active = state.active.as_ref().map(|active| active.number);

        for (&number, segment) in &mut state.segments {
            more |= is_sparse(segment) && Some(number) != active;
            segment.live_bytes_before = segment.live_bytes;
        }
        Ok(more)
    }

    fn active_is_mostly_dead(&self, is_urgent: bool) -> bool {
        let state = self.state.lock();
        let active = state
            .active
            .as_ref()
            .and_then(|active| state.segments.get(&active.number));
        let least_bytes = if is_urgent {
            1
        } else {
            self.options.segment_bytes / 16
        };
        active.is_some_and(|segment| segment.size >= least_bytes && is_sparse(segment))
    }

    /// The first segment from `from` that is worth rewriting, preceded by the small segments to
    /// merge it with. Only segments of a like size are merged, so each byte is copied few times.
    fn next_run(&self, state: &State, from: u64, is_urgent: bool) -> Option<Vec<u64>> {
        let (&number, segment) = state.segments.range(from..).find(|&(&number, segment)| {
            // So little is live that copying it now costs less than keeping the segment longer.
            let is_cheap = segment.live_bytes <= segment.size / 16;
            let has_settled =
                is_urgent || is_cheap || segment.live_bytes == segment.live_bytes_before;
            let is_worth_it = segment.index_is_damaged || (is_sparse(segment) && has_settled);
            is_worth_it && !state.is_active(number)
        })?;
        let mut run = vec![number];
        let (mut bytes, mut rows) = (segment.live_bytes, 0);
        for (&number, before) in state.segments.range(..number).rev() {
            let fits = bytes + before.live_bytes <= self.options.segment_bytes / 2
                && rows + before.rows <= self.options.segment_blocks as u64;
            if !fits || before.live_bytes > 2 * bytes {
                break;
            }
            run.insert(0, number);
            (bytes, rows) = (bytes + before.live_bytes, rows + before.rows);
        }
        Some(run)
    }

    /// Replaces the first segment of `run` by the waiting blocks of all, and removes the others.
    fn rewrite(&self, run: &[u64]) -> io::Result<()> {
        self.check_writable()?;
        let mut merged = BlockFile::create(&*self.disk)?;
        let mut copied: Vec<Extent> = Vec::new();
        for &number in run {
            let file = self.disk.open(&names::numbered(names::SEGMENT, number))?;
            let Contents {
                mut extents,
                damage,
            } = Contents::read(&*file)?;
            for range in damage.into_iter().flatten() {
                self.keep_damaged_bytes(number, &*file, range);
            }
            let state = self.state.lock();
            extents.retain(|extent| state.is_live(&extent.block));
            drop(state);
            for extent in extents {
                match merged.copy(&*file, &extent)? {
                    Some(copy) => copied.push(copy),
                    None => self.keep_damaged_bytes(number, &*file, extent.range()),
                }
            }
        }
        copied.sort_by_key(Extent::order);
        let last = self.state.lock().segments[&run[run.len() - 1]].last;
        let size = merged.seal(last, &copied)?;
        let draft = merged.finish()?;
        {
            let _layout = self.layout.write();
            draft.publish(&names::numbered(names::SEGMENT, run[0]))?;
            let mut state = self.state.lock();
            let live = copied.iter().filter(|extent| state.is_live(&extent.block));
            let live_bytes = live.map(|extent| u64::from(extent.stored_bytes)).sum();
            let rows = copied.len() as u64;
            state.segments.retain(|number, _| !run.contains(number));
            state.segments.insert(
                run[0],
                Segment {
                    live_bytes,
                    rows,
                    ..Segment::new(last, size)
                },
            );
        }
        // After a crash here, recovery removes the segments that the merged one covers.
        self.disk.sync_names()?;
        // These are not pooled, since a reader may still have them open.
        let remove = |&number| self.disk.remove(&names::numbered(names::SEGMENT, number));
        run[1..].iter().map(remove).fold(Ok(()), Result::and)
    }
}

/// An index row is smaller than the entry it describes, so a rewritten segment is not sparse.
fn is_sparse(segment: &Segment) -> bool {
    segment.live_bytes * 2 + Index::FOOTER_BYTES <= segment.size || segment.live_bytes == 0
}
