//! The ways in which records leave a buffer undelivered. All are counted and logged.
//!
//! Each asks the sink first, so that a batch that may have been delivered goes nowhere else, and
//! commits the sink's changes together with the release. Records that leave for good do so under
//! the sink's `guard_exit`. Dead letters may come back, so they need none.

use std::time::Duration;

use logchute_buffer::{Batch, Change, DeadLetterFile, Key, Limit};
use logchute_manifest::{Kind, record};

use super::Dispatcher;
use crate::destination::{Exit, Failure};
use crate::secondary;

/// How much goes into one file of dead letters.
const DEAD_LETTER_LIMIT: Limit = Limit {
    max_bytes: 256 << 20,
    ..Limit::NONE
};

/// The oldest records of `key`, unless some of them are in doubt. `fate` is for the manifest.
fn withdraw(
    dispatcher: &Dispatcher,
    key: &Key,
    fate: Kind,
    limit: Limit,
) -> Result<(Batch, Vec<Change>), Failure> {
    let exit = match fate {
        Kind::DeadLetter => Exit::Aside,
        _ => Exit::ForGood,
    };
    let kept = || Failure::Waiting("a write is in doubt, and is settled first".to_owned());
    let mut changes = dispatcher.sink.withdraw(key, exit).ok_or_else(kept)?;
    let (buffer, clock) = (dispatcher.writer.buffer(), dispatcher.writer.clock());
    let batch = buffer.plan(key, limit)?.ok_or_else(kept)?;
    changes.extend(record::exit(buffer, batch.span, fate, clock.wall_millis())?);
    Ok((batch, changes))
}

/// Takes the records of `key` out of the queue, as its retries have run out.
pub fn abandon(dispatcher: &Dispatcher, key: &Key) -> Result<(), Failure> {
    let result = match dispatcher.secondary {
        Some(_) => {
            let diverted = dispatcher.sink.guard_exit(key, &|| divert(dispatcher, key));
            // An import is slow and takes the scheduler's lock, so it must not be in the guard.
            diverted.map(|()| dispatcher.import(Duration::ZERO))
        }
        None => dead_letter(dispatcher, key),
    };
    if let Err(Failure::File { reason, .. }) = &result {
        let (output, file) = (&dispatcher.plan.name, dispatcher.sink.describe(key));
        tracing::warn!(
            output,
            file,
            reason,
            "the retries have run out, but the events cannot be moved and stay queued"
        );
    }
    result
}

fn divert(dispatcher: &Dispatcher, key: &Key) -> Result<(), Failure> {
    let (batch, mut changes) = withdraw(dispatcher, key, Kind::Secondary, DEAD_LETTER_LIMIT)?;
    changes.push(secondary::bind(&DeadLetterFile::name_for(batch.span)));
    dispatcher
        .writer
        .buffer()
        .move_to_dead_letters(key, batch.span, changes)?;
    dispatcher.counters.diverted.add(batch.records);
    dispatcher.counters.set_aside.add(batch.damaged());
    dispatcher.counters.secondary_writes.add(1);
    (dispatcher.counters.last_diversion).note(dispatcher.sink.describe(key));
    tracing::warn!(
        output = dispatcher.plan.name,
        file = dispatcher.sink.describe(key),
        events = batch.records,
        "the retries have run out, and the events go to <secondary>"
    );
    Ok(())
}

fn dead_letter(dispatcher: &Dispatcher, key: &Key) -> Result<(), Failure> {
    let (batch, changes) = withdraw(dispatcher, key, Kind::DeadLetter, DEAD_LETTER_LIMIT)?;
    let buffer = dispatcher.writer.buffer();
    let kept = buffer.move_to_dead_letters(key, batch.span, changes)?;
    dispatcher.dead_letters.lock().files += 1;
    dispatcher
        .counters
        .set_aside
        .add(batch.records + batch.damaged());
    tracing::error!(
        output = dispatcher.plan.name,
        file = dispatcher.sink.describe(key),
        events = batch.records,
        buffer = buffer.disk().describe(),
        kept,
        "the retries have run out, and the events are set aside as dead letters; \
         `logchute buffer requeue` queues them again"
    );
    Ok(())
}

/// Drops one chunk's worth of the oldest records of `key`.
pub fn drop_oldest(dispatcher: &Dispatcher, key: &Key) -> Result<(), Failure> {
    dispatcher
        .sink
        .guard_exit(key, &|| drop_chunk(dispatcher, key))
}

fn drop_chunk(dispatcher: &Dispatcher, key: &Key) -> Result<(), Failure> {
    let buffering = &dispatcher.plan.buffering;
    // With the default sizes of a small buffer, one chunk would be all of it.
    let limit = buffering.schedule.chunk_limit(buffering.total_bytes / 4);
    let (batch, mut changes) = withdraw(dispatcher, key, Kind::Drop, limit)?;
    changes.push(Change::Release(batch.span));
    dispatcher.writer.buffer().commit(changes)?;
    dispatcher
        .counters
        .dropped
        .add(batch.records + batch.damaged());
    dispatcher.counters.dropped_batches.add(1);
    (dispatcher.counters.last_drop).note(dispatcher.sink.describe(key));
    tracing::warn!(
        output = dispatcher.plan.name,
        file = dispatcher.sink.describe(key),
        events = batch.records,
        "the buffer is full, and its oldest events are dropped (`overflow_action drop_oldest_chunk`)"
    );
    Ok(())
}
