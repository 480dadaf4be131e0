//! The last frame that a buffer has of each stream, by which a replay is told from a new frame.

use std::collections::HashMap;

use logchute_core::api::{Position, StreamId};

/// Peers choose stream ids and never say that one has ended, so the longest unused are forgotten.
const CAPACITY: usize = 100_000;
/// So many streams may be added before the capacity is enforced again, which sorts them all.
const SLACK: usize = 4096;

/// How a frame stands to the last one of its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// It follows that one, or it has no position.
    New,
    /// It is that one.
    Replay,
    /// It begins before the end of that one. Its sender has gone on since, or shares the stream.
    Behind,
}

/// The positions of the frames that are stored or queued.
#[derive(Default)]
pub struct Positions {
    /// Each with a number that orders them by age.
    last: HashMap<StreamId, (u64, Position)>,
    noted: u64,
    /// Streams that are forgotten here and not yet in the buffer.
    forgotten: Vec<StreamId>,
}

/// The form in which a buffer stores `position`.
pub fn stored_form(position: Position) -> logchute_buffer::Position {
    logchute_buffer::Position {
        id: position.stream,
        start: position.start,
        end: position.end,
        check: position.check,
    }
}

impl Positions {
    /// The positions that a buffer has `stored`, which are given oldest first.
    pub fn recover(stored: Vec<logchute_buffer::Position>) -> Self {
        let mut positions = Self::default();
        for it in stored {
            positions.note(Position {
                stream: it.id,
                start: it.start,
                end: it.end,
                check: it.check,
            });
        }
        positions
    }

    pub fn last(&self, stream: StreamId) -> Option<Position> {
        self.last.get(&stream).map(|&(_, position)| position)
    }

    pub fn order(&self, position: Option<Position>) -> Order {
        match position.and_then(|it| Some((it, self.last(it.stream)?))) {
            Some((position, last)) if position == last => Order::Replay,
            Some((position, last)) if position.start < last.end => Order::Behind,
            _ => Order::New,
        }
    }

    /// Notes a frame that is queued.
    pub fn note(&mut self, position: Position) {
        self.noted += 1;
        self.last.insert(position.stream, (self.noted, position));
    }

    pub fn forget(&mut self, streams: &[StreamId]) {
        let known = streams.iter().filter(|it| self.last.remove(it).is_some());
        self.forgotten.extend(known);
    }

    /// Enforces the capacity, and returns the streams that the buffer is to forget.
    pub fn take_forgotten(&mut self) -> Vec<StreamId> {
        if self.last.len() > CAPACITY + SLACK {
            let mut by_age = Vec::from_iter(self.last.values().map(|(age, it)| (*age, it.stream)));
            by_age.sort_unstable();
            by_age.truncate(by_age.len() - CAPACITY);
            self.forget(&Vec::from_iter(by_age.into_iter().map(|(_, it)| it)));
        }
        std::mem::take(&mut self.forgotten)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn position(stream: usize, start: u64, end: u64) -> Position {
        Position {
            stream: stream as StreamId,
            start,
            end,
            check: 0,
        }
    }

    #[test]
    fn only_the_very_same_frame_is_a_replay() {
        let mut positions = Positions::default();
        positions.note(position(1, 10, 20));
        let other_content = Position {
            check: 1,
            ..position(1, 10, 20)
        };
        for (position, order) in [
            (position(1, 10, 20), Order::Replay),
            (position(1, 20, 30), Order::New),
            (position(1, 25, 30), Order::New),
            (position(2, 10, 20), Order::New),
            (position(1, 0, 10), Order::Behind),
            (position(1, 10, 25), Order::Behind),
            (other_content, Order::Behind),
        ] {
            assert_eq!(positions.order(Some(position)), order, "{position:?}");
        }
    }

    #[test]
    fn the_streams_that_are_longest_unused_give_way() {
        let mut positions = Positions::default();
        (0..=CAPACITY + SLACK).for_each(|stream| positions.note(position(stream, 0, 1)));
        positions.note(position(0, 1, 2));
        let forgotten = positions.take_forgotten();
        assert_eq!(forgotten, Vec::from_iter(1..=SLACK as StreamId + 1));
        assert_eq!(positions.last(0), Some(position(0, 1, 2)));
    }
}
