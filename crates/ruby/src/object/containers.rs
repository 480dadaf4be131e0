//! Arrays and hashes: packed while they are only read, and shared once they may change.
//!
//! No container ever holds itself, so counting references frees them all.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use indexmap::IndexMap;
use logchute_event::{Array, Record};

use super::{Object, Text};
use crate::budget::Budget;
use crate::error::{Raises, raise};

/// Unpacking recurses, so what lies deeper in a record stays packed, and cannot be changed.
const MAX_UNPACKED_DEPTH: usize = 100;

#[derive(Clone)]
pub(crate) enum List<'a> {
    Packed(Array<'a>),
    Shared(Rc<RefCell<Vec<Object<'a>>>>),
}

type Pairs<'a> = IndexMap<Key<'a>, (Object<'a>, Object<'a>)>;

#[derive(Clone)]
pub(crate) enum Map<'a> {
    Packed(Record<'a>),
    Shared(Rc<RefCell<Pairs<'a>>>),
}

/// What tells keys apart, as `eql?` does: the bytes of a string, and else how the value prints.
#[derive(Clone)]
pub(crate) struct Key<'a> {
    is_string: bool,
    text: Text<'a>,
}

impl<'a> Key<'a> {
    pub(crate) fn of(value: &Object<'a>, budget: &Budget) -> Raises<Self> {
        let (is_string, text) = match value {
            Object::Str(text) => (true, text.clone()),
            other => (false, other.inspect(budget)?),
        };
        Ok(Self { is_string, text })
    }
}

impl PartialEq for Key<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.is_string == other.is_string && *self.text == *other.text
    }
}

impl Eq for Key<'_> {}

impl Hash for Key<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.text);
    }
}

fn frozen<T>() -> Raises<T> {
    raise("a value that is prepared or very deeply nested cannot be changed; change a `.dup` of it")
}

impl<'a> List<'a> {
    pub(crate) fn of(items: Vec<Object<'a>>) -> Self {
        Self::Shared(Rc::new(RefCell::new(items)))
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Packed(array) => array.items().declared(),
            Self::Shared(items) => items.borrow().len(),
        }
    }

    /// A negative index counts from the end.
    pub(crate) fn get(&self, index: i64) -> Option<Object<'a>> {
        match self {
            Self::Packed(array) => array.get(index).map(Object::from),
            Self::Shared(items) => {
                let from_start = if index < 0 {
                    index + self.len() as i64
                } else {
                    index
                };
                items
                    .borrow()
                    .get(usize::try_from(from_start).ok()?)
                    .cloned()
            }
        }
    }

    pub(crate) fn items(&self, budget: &Budget) -> Raises<Vec<Object<'a>>> {
        budget.items(self.len())?;
        Ok(match self {
            Self::Packed(array) => array.items().map(Object::from).collect(),
            Self::Shared(items) => items.borrow().clone(),
        })
    }

    /// Changes the items. `added` is what `edit` may put among them.
    pub(crate) fn change<T>(
        &self,
        added: &[Object<'a>],
        budget: &Budget,
        edit: impl FnOnce(&mut Vec<Object<'a>>) -> T,
    ) -> Raises<T> {
        let Self::Shared(items) = self else {
            return frozen();
        };
        let is_this = |it: &Object<'a>| matches!(it, Object::Array(Self::Shared(it)) if Rc::ptr_eq(it, items));
        added
            .iter()
            .try_for_each(|it| it.refuse_cycle(&is_this, budget))?;
        Ok(edit(&mut items.borrow_mut()))
    }
}

impl Default for Map<'_> {
    fn default() -> Self {
        Self::Shared(Rc::default())
    }
}

impl<'a> Map<'a> {
    pub(crate) fn of(
        pairs: impl IntoIterator<Item = (Object<'a>, Object<'a>)>,
        budget: &Budget,
    ) -> Raises<Self> {
        let keyed = |pair: (Object<'a>, _)| Ok((Key::of(&pair.0, budget)?, pair));
        let pairs = pairs.into_iter().map(keyed).collect::<Raises<_>>()?;
        Ok(Self::Shared(Rc::new(RefCell::new(pairs))))
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Packed(record) => record.fields().count(),
            Self::Shared(pairs) => pairs.borrow().len(),
        }
    }

    pub(crate) fn get(&self, key: &Object<'a>, budget: &Budget) -> Raises<Option<Object<'a>>> {
        Ok(match (self, key) {
            (Self::Packed(record), Object::Str(key)) => record.get(&**key).map(Object::from),
            (Self::Packed(record), _) => {
                let (key, mut found) = (Key::of(key, budget)?, None);
                for (name, value) in record.entries().filter(|it| it.0.as_bytes().is_none()) {
                    if Key::of(&name.into(), budget)? == key {
                        found = Some(value.into());
                    }
                }
                found
            }
            (Self::Shared(pairs), _) => pairs
                .borrow()
                .get(&Key::of(key, budget)?)
                .map(|it| it.1.clone()),
        })
    }

    pub(crate) fn pairs(&self, budget: &Budget) -> Raises<Vec<(Object<'a>, Object<'a>)>> {
        Ok(match self {
            Self::Packed(record) => {
                budget.items(2 * record.entries().declared())?;
                record
                    .fields()
                    .map(|(key, value)| (key.into(), value.into()))
                    .collect()
            }
            Self::Shared(pairs) => {
                budget.items(2 * self.len())?;
                pairs.borrow().values().cloned().collect()
            }
        })
    }

    pub(crate) fn copy(&self, budget: &Budget) -> Raises<Self> {
        Self::of(self.pairs(budget)?, budget)
    }

    pub(crate) fn insert(&self, key: Object<'a>, value: Object<'a>, budget: &Budget) -> Raises<()> {
        let Self::Shared(pairs) = self else {
            return frozen();
        };
        let is_this =
            |it: &Object<'a>| matches!(it, Object::Hash(Self::Shared(it)) if Rc::ptr_eq(it, pairs));
        key.refuse_cycle(&is_this, budget)?;
        value.refuse_cycle(&is_this, budget)?;
        let name = Key::of(&key, budget)?;
        pairs.borrow_mut().insert(name, (key, value));
        Ok(())
    }

    pub(crate) fn remove(&self, key: &Object<'a>, budget: &Budget) -> Raises<Option<Object<'a>>> {
        let Self::Shared(pairs) = self else {
            return frozen();
        };
        let name = Key::of(key, budget)?;
        Ok(pairs.borrow_mut().shift_remove(&name).map(|it| it.1))
    }

    pub(crate) fn unpacked(&self, budget: &Budget, depth: usize) -> Raises<Self> {
        let mut pairs = self.pairs(budget)?;
        for (_, value) in &mut pairs {
            value.unpack(budget, depth + 1)?;
        }
        Self::of(pairs, budget)
    }
}

impl<'a> Object<'a> {
    fn unpack(&mut self, budget: &Budget, depth: usize) -> Raises<()> {
        match self {
            _ if depth > MAX_UNPACKED_DEPTH => {}
            Self::Hash(map) => *map = map.unpacked(budget, depth)?,
            Self::Array(list) => {
                let mut items = list.items(budget)?;
                items
                    .iter_mut()
                    .try_for_each(|it| it.unpack(budget, depth + 1))?;
                *list = List::of(items);
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether it or anything in it is wanted. What is packed is plain data, and is not searched.
    pub(crate) fn has(
        &self,
        is_wanted: &impl Fn(&Self) -> bool,
        budget: &Budget,
        depth: usize,
    ) -> Raises<bool> {
        let depth = budget.visit(depth)?;
        let inner = match self {
            _ if is_wanted(self) => return Ok(true),
            Self::Array(List::Shared(items)) => items.borrow().clone(),
            Self::Hash(Map::Shared(pairs)) => pairs
                .borrow()
                .values()
                .cloned()
                .flat_map(<[_; 2]>::from)
                .collect(),
            Self::Range(range) => vec![range.start.clone(), range.end.clone()],
            _ => return Ok(false),
        };
        for value in inner {
            if value.has(is_wanted, budget, depth)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) fn check_depth(&self, budget: &Budget) -> Raises<()> {
        self.has(&|_| false, budget, 0).map(drop)
    }

    fn refuse_cycle(&self, is_container: &impl Fn(&Self) -> bool, budget: &Budget) -> Raises<()> {
        match self.has(is_container, budget, 0)? {
            true => raise("a Hash or an Array is put inside itself; put in a `.dup` of it"),
            false => Ok(()),
        }
    }
}
