//! Visiting everything in a value, in time that does not grow with its depth and without recursion.
//!
//! A map's repeated keys must be known before its first field is visited. Looking ahead at each map
//! would read a value once per level above it, so one pass finds all such maps, and a second visits.

use std::cell::Cell;
use std::ops::Range;

use crate::fields::{Slot, merge_repeats};
use crate::{Cursor, Token, Value};

/// A thread keeps its buffers between walks, unless the value was longer than this.
const MAX_KEPT_FOR_BYTES: usize = 64 << 10;

/// One step of [`walk`].
pub(crate) enum Visit<'a> {
    /// A value that is no container.
    Scalar(Value<'a>),
    /// An array of this length begins.
    Array(usize),
    /// A map of this length begins.
    Map(usize),
    /// A key. One that is a container is not entered.
    Key(Value<'a>),
    /// One member of a container has ended and another follows.
    Between,
    ArrayEnd,
    MapEnd,
}

/// Visits `root` and all that is in it, as Ruby would hold it: each key of a map once.
pub(crate) fn walk<'a>(root: Value<'a>, mut visit: impl FnMut(Visit<'a>)) {
    thread_local! {
        static WALKER: Cell<Walker> = Cell::default();
    }
    let bytes = match root {
        Value::Array(array) => array.bytes(),
        Value::Map(record) => record.bytes(),
        scalar => return visit(Visit::Scalar(scalar)),
    };
    let mut walker = WALKER.take();
    walker.find_repeats(bytes);
    walker.visit(bytes, &mut visit);
    if bytes.len() <= MAX_KEPT_FOR_BYTES {
        WALKER.set(walker);
    }
}

#[derive(Default)]
struct Walker {
    open: Vec<Open>,
    /// In the first pass, the fields of all open maps.
    open_fields: Vec<Slot>,
    /// The maps that repeat a key, ordered by where they start.
    merged: Vec<Merged>,
    /// The distinct fields of those maps.
    merged_fields: Vec<Slot>,
}

/// A container that has been entered.
#[derive(Clone, Copy)]
struct Open {
    start: u32,
    is_map: bool,
    left: u32,
    /// In the first pass, where its fields start in [`Walker::open_fields`].
    first_field: usize,
    /// In the second pass, its index in [`Walker::merged`], if it is there.
    merged: Option<usize>,
}

struct Merged {
    bytes: Range<u32>,
    /// Its part of [`Walker::merged_fields`].
    fields: Range<u32>,
}

impl Walker {
    /// The first pass. Where the bytes are malformed it stops, as the second pass will.
    fn find_repeats(&mut self, bytes: &[u8]) {
        self.open.clear();
        self.open_fields.clear();
        self.merged.clear();
        self.merged_fields.clear();
        self.scan(bytes);
        self.merged.sort_unstable_by_key(|map| map.bytes.start);
    }

    fn scan(&mut self, bytes: &[u8]) -> Option<()> {
        let mut cursor = Cursor::new(bytes);
        let offset = |cursor: &Cursor<'_>| u32::try_from(bytes.len() - cursor.rest().len()).ok();
        loop {
            let start = offset(&cursor)?;
            if let token @ (Token::Array(left) | Token::Map(left)) = cursor.token()? {
                self.open.push(Open {
                    start,
                    is_map: matches!(token, Token::Map(_)),
                    left,
                    first_field: self.open_fields.len(),
                    merged: None,
                });
            }
            while let Some(closed) = self.open.pop_if(|open| open.left == 0) {
                let fields = &mut self.open_fields[closed.first_field..];
                if let Some(distinct) = merge_repeats(bytes, fields) {
                    let first = self.merged_fields.len() as u32;
                    self.merged_fields.extend_from_slice(distinct);
                    self.merged.push(Merged {
                        bytes: closed.start..offset(&cursor)?,
                        fields: first..self.merged_fields.len() as u32,
                    });
                }
                self.open_fields.truncate(closed.first_field);
            }
            let open = self.open.last_mut()?;
            open.left -= 1;
            if open.is_map {
                let key_at = offset(&cursor)?;
                cursor.raw()?;
                let value_at = offset(&cursor)?;
                self.open_fields.push(Slot { key_at, value_at });
            }
        }
    }

    /// The second pass. It reads straight on, except that it jumps between the fields of a merged map.
    fn visit<'a>(&mut self, bytes: &'a [u8], visit: &mut impl FnMut(Visit<'a>)) {
        let at = |offset: u32| Cursor::new(&bytes[offset as usize..]);
        let mut cursor = Cursor::new(bytes);
        self.open.clear();
        loop {
            let start = (bytes.len() - cursor.rest().len()) as u32;
            let mut is_first = true;
            match read_token(&mut cursor) {
                Some(Token::Array(len)) => visit(Visit::Array(self.enter(start, false, len))),
                Some(Token::Map(len)) => visit(Visit::Map(self.enter(start, true, len))),
                Some(scalar) => {
                    visit(Visit::Scalar(scalar.scalar()));
                    is_first = false;
                }
                // Malformed bytes end every container.
                None => self.open.iter_mut().for_each(|open| open.left = 0),
            }
            while let Some(closed) = self.open.pop_if(|open| open.left == 0) {
                visit(match closed.is_map {
                    true => Visit::MapEnd,
                    false => Visit::ArrayEnd,
                });
                if let Some(index) = closed.merged {
                    cursor = at(self.merged[index].bytes.end);
                }
                is_first = false;
            }
            let Some(open) = self.open.last_mut() else {
                return;
            };
            if !is_first {
                visit(Visit::Between);
            }
            if let Some(index) = open.merged {
                let next = self.merged[index].fields.end - open.left;
                let Slot { key_at, value_at } = self.merged_fields[next as usize];
                visit(Visit::Key(read_key(&mut at(key_at))));
                cursor = at(value_at);
            } else if open.is_map {
                visit(Visit::Key(read_key(&mut cursor)));
            }
            open.left -= 1;
        }
    }

    /// Opens a container in the second pass, and returns how many members will be visited.
    fn enter(&mut self, start: u32, is_map: bool, declared: u32) -> usize {
        let merged = self
            .merged
            .binary_search_by_key(&start, |map| map.bytes.start);
        let merged = merged.ok();
        let left = merged.map_or(declared, |index| self.merged[index].fields.len() as u32);
        self.open.push(Open {
            start,
            is_map,
            left,
            first_field: 0,
            merged,
        });
        left as usize
    }
}

// A visitor may walk a key that is a container, so `visit` recurses. These two keep the cursor's
// inlined code out of its stack frame in a debug build.

#[inline]
fn read_token<'a>(cursor: &mut Cursor<'a>) -> Option<Token<'a>> {
    cursor.token()
}

#[inline]
fn read_key<'a>(cursor: &mut Cursor<'a>) -> Value<'a> {
    cursor.value().unwrap_or(Value::Nil)
}
