//! Finds the column of each field, and gathers what no column holds.
//!
//! Each `convert` says whether its columns hold all of the value. If they do not, it has appended
//! one value to the [`Remainder`], which holds at least what they lack.

use std::cmp::Ordering;
use std::collections::HashSet;

use logchute_core::column::ColumnType;
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Array, Record, Value};

use super::scalar;
use super::time::TimeRules;

/// Begins a map whose length is in the next four bytes.
const MAP_32: u8 = 0xdf;

/// The most values that the arrays and maps of one row are stored as. An empty struct of one byte
/// takes memory for each of its members.
pub(super) const MAX_ITEM_VALUES: usize = 4_000_000;

/// A column, or a place inside one, that a value did not fit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misfit {
    /// Such as `code` or `user.id`.
    pub column: String,
    /// The type that was expected there.
    pub kind: ColumnType,
}

/// What the columns lack of one record.
pub(super) struct Remainder<'a, 'format> {
    pub packed: &'a mut Vec<u8>,
    pub misfit: Option<&'format Misfit>,
    pub times: &'format TimeRules,
    /// What is left of [`MAX_ITEM_VALUES`].
    pub item_values: usize,
}

impl Remainder<'_, '_> {
    /// Replaces all from `start` on with `value`, unless the columns hold it whole.
    fn settle(&mut self, start: usize, value: Value<'_>, is_whole: bool) -> bool {
        self.packed.truncate(start);
        if !is_whole {
            pack::value(self.packed, value);
        }
        is_whole
    }

    /// Takes room for `count` items of `target`, if there is enough.
    fn reserve(&mut self, count: usize, target: &Target) -> bool {
        let left = (self.item_values).checked_sub(count.saturating_mul(target.leaves));
        self.item_values = left.unwrap_or(self.item_values);
        left.is_some()
    }

    fn keep(&mut self, value: Value<'_>) -> bool {
        self.settle(self.packed.len(), value, false)
    }
}

/// A type, ready to convert values.
pub(super) struct Target {
    place: Misfit,
    shape: Shape,
    leaves: usize,
}

enum Shape {
    Scalar,
    Array(Box<Target>),
    Map(Box<Target>, Box<Target>),
    Struct(Selector),
}

impl Target {
    pub fn new(name: &str, kind: &ColumnType) -> Self {
        let inner = |kind| Box::new(Self::new(name, kind));
        let shape = match kind {
            ColumnType::Array(item) => Shape::Array(inner(item)),
            ColumnType::Map(key, value) => Shape::Map(inner(key), inner(value)),
            ColumnType::Struct(members) => {
                let mut selector = Selector::default();
                for (member, number) in members.iter().zip(0..) {
                    let target = Self::new(&format!("{name}.{}", member.name), &member.kind);
                    selector.add(&[&member.name], number, target);
                }
                Shape::Struct(selector)
            }
            _ => Shape::Scalar,
        };
        let (column, leaves, kind) = (name.to_owned(), kind.leaves(), kind.clone());
        let place = Misfit { column, kind };
        Self {
            place,
            shape,
            leaves,
        }
    }

    /// Appends one value to `out`, which is nil if nothing fits.
    pub fn convert<'f>(
        &'f self,
        value: Value<'_>,
        out: &mut Vec<u8>,
        remainder: &mut Remainder<'_, 'f>,
    ) -> bool {
        let (kind, start) = (&self.place.kind, out.len());
        match (&self.shape, value) {
            (_, Value::Nil) => {
                pack::value(out, Value::Nil);
                true
            }
            (Shape::Scalar, _) if scalar::convert(value, kind, remainder.times, out) => true,
            (Shape::Array(item), Value::Array(array))
                if remainder.reserve(array.items().declared(), self) =>
            {
                item.convert_items(array, out, remainder)
            }
            (Shape::Map(key, item), Value::Map(map))
                if remainder.reserve(map.entries().declared(), self) =>
            {
                item.convert_entries(key, map, out, remainder)
            }
            (Shape::Struct(selector), Value::Map(map)) => {
                selector.convert(map, &mut MapWriter::new(out), remainder)
            }
            _ => {
                out.truncate(start);
                scalar::write_stand_in(value, kind, out);
                remainder.misfit.get_or_insert(&self.place);
                remainder.keep(value)
            }
        }
    }

    fn convert_items<'f>(
        &'f self,
        array: Array<'_>,
        out: &mut Vec<u8>,
        remainder: &mut Remainder<'_, 'f>,
    ) -> bool {
        let (start, mut is_whole) = (remainder.packed.len(), true);
        pack::array(out, array.items().declared());
        for item in array.items() {
            is_whole &= self.convert(item, out, remainder);
        }
        remainder.settle(start, Value::Array(array), is_whole)
    }

    fn convert_entries<'f>(
        &'f self,
        keys: &'f Self,
        map: Record<'_>,
        out: &mut Vec<u8>,
        remainder: &mut Remainder<'_, 'f>,
    ) -> bool {
        let (start, mut is_whole) = (remainder.packed.len(), true);
        let are_keys_unchanged = keys.place.kind == ColumnType::String
            && map.entries().all(|(key, _)| key.as_str().is_some());
        let (mut entries, mut seen) = (MapWriter::new(out), HashSet::new());
        for (key, value) in map.fields() {
            if let Some(key) = key.as_bytes().filter(|_| are_keys_unchanged) {
                is_whole &= self.convert(value, entries.key(Value::Str(key)), remainder);
                continue;
            }
            // Readers refuse a null key and a repeated one, as `1` and `"1"` would give.
            let mut packed = Vec::new();
            let is_usable = key != Value::Nil
                && keys.convert(key, &mut packed, remainder)
                && seen.insert(canonical(&packed));
            match Value::read(&packed).filter(|_| is_usable) {
                Some(key) => is_whole &= self.convert(value, entries.key(key), remainder),
                None => {
                    remainder.misfit.get_or_insert(&keys.place);
                    is_whole = false;
                }
            }
        }
        remainder.settle(start, Value::Map(map), is_whole)
    }
}

/// The shortest encoding of a scalar, so that equal keys have equal bytes.
fn canonical(packed: &[u8]) -> Vec<u8> {
    let mut shortest = Vec::new();
    pack::value(&mut shortest, Value::read(packed).unwrap_or(Value::Nil));
    shortest
}

/// The keys of one map that columns are read from.
#[derive(Default)]
pub(super) struct Selector {
    /// In the order of [`compare`].
    branches: Vec<Branch>,
}

struct Branch {
    key: String,
    /// The columns that take this key's value, with their numbers.
    columns: Vec<(u64, Target)>,
    /// For those that take a field inside it.
    inner: Selector,
}

/// Orders keys without regard to case, and by length first, which settles most comparisons.
#[inline]
fn compare(a: &[u8], b: &[u8]) -> Ordering {
    let (lower_a, lower_b) = (a.iter(), b.iter());
    let lower = u8::to_ascii_lowercase;
    let by_length = a.len().cmp(&b.len());
    by_length.then_with(|| lower_a.map(lower).cmp(lower_b.map(lower)))
}

impl Selector {
    pub fn add(&mut self, keys: &[&str], number: u64, target: Target) {
        let Some((&key, deeper)) = keys.split_first() else {
            return;
        };
        let known = self.branches.iter().position(|it| it.key == key);
        let at = known.unwrap_or_else(|| {
            let at = self.first_like(key.as_bytes());
            let (key, columns, inner) = (key.to_owned(), Vec::new(), Self::default());
            let branch = Branch {
                key,
                columns,
                inner,
            };
            self.branches.insert(at, branch);
            at
        });
        match deeper {
            [] => self.branches[at].columns.push((number, target)),
            _ => self.branches[at].inner.add(deeper, number, target),
        }
    }

    fn first_like(&self, key: &[u8]) -> usize {
        let is_before = |branch: &Branch| compare(branch.key.as_bytes(), key).is_lt();
        self.branches.partition_point(is_before)
    }

    /// As in Hive, a key may differ in case, but only if `map` lacks the exact one. `inexact` lists
    /// the branches for which that has been asked, so that each takes one value.
    fn find(&self, key: &[u8], map: Record<'_>, inexact: &mut Vec<usize>) -> Option<&Branch> {
        let first = self.first_like(key);
        let is_like = |branch: &&Branch| branch.key.as_bytes().eq_ignore_ascii_case(key);
        let mut alike = self.branches[first..].iter().take_while(is_like);
        if let Some(exact) = alike.clone().find(|it| it.key.as_bytes() == key) {
            return Some(exact);
        }
        let branch = alike.next().filter(|_| !inexact.contains(&first))?;
        inexact.push(first);
        map.get(&branch.key).is_none().then_some(branch)
    }

    /// Adds to `row` the columns that `map` has.
    pub fn convert<'f>(
        &'f self,
        map: Record<'_>,
        row: &mut MapWriter<'_>,
        remainder: &mut Remainder<'_, 'f>,
    ) -> bool {
        let (start, mut left, mut inexact) = (remainder.packed.len(), 0_u32, Vec::new());
        remainder.packed.extend([MAP_32, 0, 0, 0, 0]);
        for (key, value) in map.fields() {
            let key_start = remainder.packed.len();
            pack::value(remainder.packed, key);
            let branch = key
                .as_bytes()
                .and_then(|it| self.find(it, map, &mut inexact));
            let is_whole = match branch {
                Some(branch) => branch.convert(value, row, remainder),
                None => remainder.keep(value),
            };
            match is_whole {
                true => remainder.packed.truncate(key_start),
                false => left += 1,
            }
        }
        match left {
            0 => remainder.packed.truncate(start),
            _ => remainder.packed[start + 1..start + 5].copy_from_slice(&left.to_be_bytes()),
        }
        left == 0
    }
}

impl Branch {
    fn convert<'f>(
        &'f self,
        value: Value<'_>,
        row: &mut MapWriter<'_>,
        remainder: &mut Remainder<'_, 'f>,
    ) -> bool {
        let has_inner = !self.inner.branches.is_empty();
        let inside = match value {
            Value::Map(map) if has_inner && map.entries().declared() > 0 => Some(map),
            _ => None,
        };
        match (&self.columns[..], inside) {
            ([(number, target)], None) => {
                target.convert(value, row.key(Value::Uint(*number)), remainder)
            }
            ([], Some(map)) => self.inner.convert(map, row, remainder),
            (columns, _) => {
                let start = remainder.packed.len();
                let mut is_whole = inside.is_some_and(|it| self.inner.convert(it, row, remainder));
                for (number, target) in columns {
                    is_whole |= target.convert(value, row.key(Value::Uint(*number)), remainder);
                }
                remainder.settle(start, value, is_whole)
            }
        }
    }
}
