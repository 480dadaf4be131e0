//! Repeated keys, which MessagePack allows and a Ruby hash does not.

use std::{iter, vec};

use crate::{Cursor, Entries, Record, Token, Value};

/// Up to this many keys, comparing each with all before it is cheaper than sorting them.
const FEW_KEYS: usize = 64;

type Field<'a> = (Value<'a>, Value<'a>);

/// Where a key and a value start. It is small because a sender chooses how many there are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub(crate) key_at: u32,
    pub(crate) value_at: u32,
}

/// The keys and values of a map, each key once. Only an unusual map costs an allocation.
#[derive(Clone, Debug)]
pub struct Fields<'a>(Source<'a>);

#[derive(Clone, Debug)]
enum Source<'a> {
    AsSent(Entries<'a>),
    Merged(&'a [u8], vec::IntoIter<Slot>),
}

impl<'a> Fields<'a> {
    pub(crate) fn of(record: Record<'a>) -> Self {
        let entries = record.entries();
        Self(match may_repeat(record) {
            true => Source::Merged(entries.bytes(), distinct(&entries).into_iter()),
            false => Source::AsSent(entries),
        })
    }

    /// How many are still to come.
    pub fn declared(&self) -> usize {
        match &self.0 {
            Source::AsSent(entries) => entries.declared(),
            Source::Merged(_, slots) => slots.len(),
        }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        match &mut self.0 {
            Source::AsSent(entries) => entries.next(),
            Source::Merged(bytes, slots) => {
                let slot = slots.next()?;
                let read = |at: u32| Value::read(&bytes[at as usize..]);
                read(slot.key_at).zip(read(slot.value_at))
            }
        }
    }
}

/// False only if all keys differ.
pub(crate) fn may_repeat(record: Record<'_>) -> bool {
    let entries = record.entries();
    entries.declared() > FEW_KEYS
        || may_collide(entries.map(|(key, _)| key.as_bytes().map(fingerprint)))
}

/// Whether any of at most [`FEW_KEYS`] fingerprints is missing or comes twice.
#[inline(always)]
fn may_collide(prints: impl Iterator<Item = Option<u32>>) -> bool {
    // One bit for each fingerprint met, so that most keys need no search.
    let (mut seen, mut bits) = ([0; FEW_KEYS], 0_u64);
    prints.enumerate().any(|(index, print)| {
        print.is_none_or(|print| {
            seen[index] = print;
            let bit = 1 << (print >> 26);
            let is_new = bits & bit == 0;
            bits |= bit;
            !is_new && seen[..index].contains(&print)
        })
    })
}

/// Each key once, in its first place and with its last value.
fn distinct(entries: &Entries<'_>) -> Vec<Slot> {
    let bytes = entries.bytes();
    let mut cursor = Cursor::new(bytes);
    let mut step = || {
        let at = u32::try_from(bytes.len() - cursor.rest().len()).ok();
        cursor.raw().and(at)
    };
    let slots = iter::from_fn(|| {
        Some(Slot {
            key_at: step()?,
            value_at: step()?,
        })
    });
    let mut slots: Vec<Slot> = slots.take(entries.declared()).collect();
    if let Some(distinct) = merge_repeats(bytes, &mut slots).map(<[Slot]>::len) {
        slots.truncate(distinct);
    }
    slots
}

/// If the fields of one map repeat a key, moves the distinct ones to the front and returns them.
pub(crate) fn merge_repeats<'a>(bytes: &[u8], slots: &'a mut [Slot]) -> Option<&'a [Slot]> {
    let key = |slot: &Slot| identity(&bytes[slot.key_at as usize..slot.value_at as usize]);
    let prints = slots.iter().map(|slot| Some(fingerprint(key(slot).1)));
    if slots.len() < 2 || (slots.len() <= FEW_KEYS && !may_collide(prints)) {
        return None;
    }
    slots.sort_unstable_by_key(|slot| (key(slot), slot.key_at));
    let mut len = 1;
    let mut previous = slots[0];
    for index in 1..slots.len() {
        let slot = slots[index];
        if key(&slot) == key(&previous) {
            slots[len - 1].value_at = slot.value_at;
        } else {
            slots[len] = slot;
            len += 1;
        }
        previous = slot;
    }
    slots[..len].sort_unstable_by_key(|slot| slot.key_at);
    (len < slots.len()).then_some(&slots[..len])
}

/// Whether an encoded key is text, and the bytes that tell it from others of its kind.
fn identity(key: &[u8]) -> (bool, &[u8]) {
    match Cursor::new(key).token() {
        Some(Token::Str(text) | Token::Bin(text)) => (true, text),
        _ => (false, key),
    }
}

/// A quick hash. A collision costs time only, since the keys are then compared in full.
#[inline(always)]
pub(crate) fn fingerprint(key: &[u8]) -> u32 {
    let mix =
        |hash: u64, word: u64| (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let len = key.len() as u64;
    let hash = if let Some(last) = key.last_chunk() {
        let words = key.as_chunks().0.iter().chain([last]);
        words.fold(len, |hash, word| mix(hash, u64::from_le_bytes(*word)))
    } else if let (Some(first), Some(last)) = (key.first_chunk(), key.last_chunk()) {
        // Not `array::map`, which a build without LTO does not inline.
        let (first, last) = (u32::from_le_bytes(*first), u32::from_le_bytes(*last));
        mix(len, u64::from(first) << 32 | u64::from(last))
    } else {
        mix(len, key.iter().fold(0, |word, &b| word << 8 | u64::from(b)))
    };
    (hash >> 32) as u32
}
