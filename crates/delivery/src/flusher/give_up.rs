//! The ways in which records leave a buffer undelivered. All are counted and logged.
//!
//! Each asks the sink first, so that a batch that may have been delivered goes nowhere else, and
//! commits the sink's changes together with the release.

use std::time::Duration;

use logchute_buffer::{Aside, Batch, Change, Key, Limit};

use super::Flusher;
use crate::destination::{Exit, Failure};
use crate::secondary;

/// How much is set aside in one file.
const ASIDE_LIMIT: Limit = Limit {
    max_bytes: 256 << 20,
    ..Limit::NONE
};

/// The oldest records of `key`, unless some of them are in doubt.
fn withdraw(
    flusher: &Flusher,
    key: &Key,
    exit: Exit,
    limit: Limit,
) -> Result<(Batch, Vec<Change>), Failure> {
    let kept = || Failure::Waiting("a write is in doubt, and is settled first".to_owned());
    let changes = flusher.sink.withdraw(key, exit).ok_or_else(kept)?;
    let batch = flusher.writer.buffer().plan(key, limit)?.ok_or_else(kept)?;
    Ok((batch, changes))
}

/// Takes the records of `key` out of the queue, as its retries have run out.
pub fn abandon(flusher: &Flusher, key: &Key) -> Result<(), Failure> {
    let result = match flusher.secondary {
        Some(_) => divert(flusher, key),
        None => set_aside(flusher, key),
    };
    if let Err(Failure::File { reason, .. }) = &result {
        let (output, file) = (&flusher.plan.name, flusher.sink.describe(key));
        tracing::warn!(
            output,
            file,
            reason,
            "the retries have run out, but the events cannot be moved and stay queued"
        );
    }
    result
}

fn divert(flusher: &Flusher, key: &Key) -> Result<(), Failure> {
    let (batch, mut changes) = withdraw(flusher, key, Exit::ForGood, ASIDE_LIMIT)?;
    changes.push(secondary::bind(&Aside::name_for(batch.span)));
    flusher
        .writer
        .buffer()
        .set_aside(key, batch.span, changes)?;
    flusher.counters.diverted.add(batch.records);
    flusher.counters.set_aside.add(batch.damaged());
    flusher.counters.secondary_writes.add(1);
    tracing::warn!(
        output = flusher.plan.name,
        file = flusher.sink.describe(key),
        events = batch.records,
        "the retries have run out, and the events go to <secondary>"
    );
    flusher.do_chores(Duration::ZERO);
    Ok(())
}

fn set_aside(flusher: &Flusher, key: &Key) -> Result<(), Failure> {
    let (batch, changes) = withdraw(flusher, key, Exit::Aside, ASIDE_LIMIT)?;
    let buffer = flusher.writer.buffer();
    let kept = buffer.set_aside(key, batch.span, changes)?;
    flusher
        .counters
        .set_aside
        .add(batch.records + batch.damaged());
    tracing::error!(
        output = flusher.plan.name,
        file = flusher.sink.describe(key),
        events = batch.records,
        buffer = buffer.disk().describe(),
        kept,
        "the retries have run out, and the events are set aside; \
         `logchute buffer requeue` queues them again"
    );
    Ok(())
}

/// Drops one chunk's worth of the oldest records of `key`.
pub fn drop_oldest(flusher: &Flusher, key: &Key) -> Result<(), Failure> {
    let buffering = &flusher.plan.buffering;
    // With the default sizes of a small buffer, one chunk would be all of it.
    let limit = buffering.schedule.chunk_limit(buffering.total_bytes / 4);
    let (batch, mut changes) = withdraw(flusher, key, Exit::ForGood, limit)?;
    changes.push(Change::Release(batch.span));
    flusher.writer.buffer().commit(changes)?;
    flusher
        .counters
        .dropped
        .add(batch.records + batch.damaged());
    flusher.counters.dropped_batches.add(1);
    tracing::warn!(
        output = flusher.plan.name,
        file = flusher.sink.describe(key),
        events = batch.records,
        "the buffer is full, and its oldest events are dropped (`overflow_action drop_oldest_chunk`)"
    );
    Ok(())
}
