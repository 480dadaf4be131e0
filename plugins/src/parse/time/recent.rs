//! The last time that each parser has read on this thread. Lines in a row mostly have the same.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};

use logchute_event::Time;

/// Parsers share this many places, which is enough for those of one route.
const PLACES: usize = 4;
const MAX_TEXT_BYTES: usize = 64;

#[derive(Default)]
struct Place {
    parser: usize,
    text: Vec<u8>,
    time: Option<Time>,
}

thread_local! {
    static LAST: RefCell<[Place; PLACES]> = RefCell::default();
}

/// What one parser remembers.
pub(super) struct Recent(usize);

impl Recent {
    pub(super) fn new() -> Self {
        static PARSERS: AtomicUsize = AtomicUsize::new(0);
        Self(PARSERS.fetch_add(1, Ordering::Relaxed))
    }

    pub(super) fn get(&self, text: &[u8]) -> Option<Time> {
        LAST.with_borrow(|places| {
            let place = &places[self.0 % PLACES];
            (place.time).filter(|_| place.parser == self.0 && place.text == text)
        })
    }

    pub(super) fn set(&self, text: &[u8], time: Time) {
        if text.len() <= MAX_TEXT_BYTES {
            LAST.with_borrow_mut(|places| {
                let place = &mut places[self.0 % PLACES];
                (place.parser, place.time) = (self.0, Some(time));
                text.clone_into(&mut place.text);
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_known_only_to_its_parser_and_for_its_text() {
        let (parser, time) = (Recent::new(), Time::from_seconds(7));
        parser.set(b"07", time);
        assert_eq!([b"07", b"08"].map(|it| parser.get(it)), [Some(time), None]);
        assert_eq!(Recent(parser.0 + PLACES).get(b"07"), None);
    }
}
