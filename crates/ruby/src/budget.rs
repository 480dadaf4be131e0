//! The limits on one run of a program.

use std::cell::Cell;

use crate::error::{Raises, raise};

/// Any run may take this many steps, and [`STEPS_PER_BYTE`] more for each byte of its record.
const BASE_STEPS: usize = 16 << 20;

/// Enough to copy the largest field through a long chain of calls.
const STEPS_PER_BYTE: usize = 16;

/// About the bytes that one item of an array takes.
const STEPS_PER_ITEM: usize = 32;

/// Each level of a value recurses. This is well above the 100 levels of Ruby's JSON.
const MAX_VALUE_DEPTH: usize = 256;

/// What a run has left. A step is one byte that it makes, so this bounds both time and memory.
pub(crate) struct Budget(Cell<usize>);

impl Budget {
    pub(crate) fn for_record(bytes: usize) -> Self {
        let steps = bytes.saturating_mul(STEPS_PER_BYTE);
        Self(Cell::new(steps.saturating_add(BASE_STEPS)))
    }

    pub(crate) fn bytes(&self, count: usize) -> Raises<()> {
        let Some(left) = self.0.get().checked_sub(count) else {
            return raise(
                "the expression makes more than 16 MiB and 16 times its record; \
                 cut a long text first, as in text[0, 10000]",
            );
        };
        self.0.set(left);
        Ok(())
    }

    pub(crate) fn items(&self, count: usize) -> Raises<()> {
        self.bytes(count.saturating_mul(STEPS_PER_ITEM))
    }

    /// Pays for a visit to a value, and gives the depth of those inside it.
    pub(crate) fn visit(&self, depth: usize) -> Raises<usize> {
        if depth == MAX_VALUE_DEPTH {
            return raise(format!("a value is nested more than {depth} levels deep"));
        }
        self.items(1).map(|()| depth + 1)
    }
}
