//! `Array` and `Range`.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::{Called, number};
use crate::budget::Budget;
use crate::error::{Raises, error, raise};
use crate::object::{Joiner, Key, List, Map, Object, Range, Text};

/// An index as a place from the start. It may be the end.
pub(super) fn start_of(index: i64, len: usize) -> Option<usize> {
    let from_start = if index < 0 { index + len as i64 } else { index };
    usize::try_from(from_start).ok().filter(|&it| it <= len)
}

/// The places among `len` that an index, a range, or a start and a count pick.
pub(super) fn place(
    arguments: &[Object<'_>],
    len: usize,
) -> Raises<Option<std::ops::Range<usize>>> {
    Ok(match arguments {
        [Object::Range(range)] => range.within(len)?,
        [index] => start_of(index.int()?, len)
            .filter(|&it| it < len)
            .map(|it| it..it + 1),
        [start, count] => {
            let (start, count) = (
                start_of(start.int()?, len),
                usize::try_from(count.int()?).ok(),
            );
            start
                .zip(count)
                .map(|(start, count)| start..start + count.min(len - start))
        }
        _ => return raise("a slice takes an index, a range, or a start and a count"),
    })
}

pub(super) fn call<'a>(
    budget: &Budget,
    this: &List<'a>,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    let same = || Object::Array(this.clone());
    Ok(Some(match (name, arguments) {
        ("[]" | "slice", [index]) if !matches!(index, Object::Range(_)) => {
            this.get(index.int()?).into()
        }
        ("first", []) => this.get(0).into(),
        ("last", []) => this.get(-1).into(),
        ("length" | "size" | "count", []) => this.len().into(),
        ("empty?", []) => (this.len() == 0).into(),
        ("to_a", []) => same(),
        ("dig", _) => super::hash::dig(same(), arguments, budget)?,
        ("fetch", [index, default @ ..]) => {
            let item = this.get(index.int()?).or(default.first().cloned());
            item.ok_or_else(|| error("`fetch` finds no such item"))?
        }
        ("values_at", _) => arguments
            .iter()
            .map(|it| Ok(this.get(it.int()?).into()))
            .collect::<Raises<Vec<_>>>()?
            .into(),
        ("join", [] | [Object::Nil]) => joined(this, &Text::borrowed(b""), budget)?,
        ("join", [_]) if this.len() == 0 => "".into(),
        ("join" | "*", [Object::Str(separator)]) => joined(this, separator, budget)?,
        ("pop", []) => this.change(&[], budget, Vec::pop)?.into(),
        ("shift", []) => this
            .change(&[], budget, |it| (!it.is_empty()).then(|| it.remove(0)))?
            .into(),
        ("<<" | "push" | "append", _) => this
            .change(arguments, budget, |it| it.extend_from_slice(arguments))
            .map(|()| same())?,
        ("unshift", _) => this
            .change(arguments, budget, |it| {
                drop(it.splice(..0, arguments.to_vec()))
            })
            .map(|()| same())?,
        ("concat", [Object::Array(other)]) => {
            return call(budget, this, "push", &other.items(budget)?);
        }
        ("[]=", [index, value]) => {
            let index = index.int()?;
            let at = usize::try_from(index).ok().or(start_of(index, this.len()));
            let at = at.ok_or_else(|| error("an index is before the start of its Array"))?;
            budget.items(at.saturating_sub(this.len()))?;
            this.change(&arguments[1..], budget, |items| {
                items.resize(items.len().max(at + 1), Object::Nil);
                items[at] = value.clone();
            })?;
            value.clone()
        }
        ("delete", [value]) => {
            let (mut equal, kept) = parted(this.items(budget)?, |it| it.equals(value, budget, 0))?;
            this.change(&[], budget, |items| *items = kept)?;
            equal.pop().into()
        }
        ("nil?" | "is_a?" | "==" | "!=" | "to_s" | "to_json", _) => return Ok(None),
        _ => return of_items(budget, this.items(budget)?, name, arguments),
    }))
}

/// The methods that read all items, and change none in place.
pub(super) fn of_items<'a>(
    budget: &Budget,
    mut items: Vec<Object<'a>>,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    let len = items.len();
    match (name, arguments) {
        ("dup" | "clone" | "to_a", []) => {}
        ("[]" | "slice", _) => {
            return Ok(Some(
                place(arguments, len)?.map(|it| items[it].to_vec()).into(),
            ));
        }
        ("first" | "take", [count]) => items.truncate(count.count()?),
        ("last", [count]) => drop(items.drain(..len.saturating_sub(count.count()?))),
        ("drop", [count]) => drop(items.drain(..len.min(count.count()?))),
        ("reverse", []) => items.reverse(),
        ("compact", []) => items.retain(|it| !it.is_nil()),
        ("flatten", [] | [_]) => {
            let levels = arguments
                .first()
                .filter(|it| !it.is_nil())
                .map_or(Ok(-1), Object::int)?;
            flatten(std::mem::take(&mut items), levels, &mut items, budget, 0)?;
        }
        ("uniq", []) => items = unique(items, budget)?,
        ("sort", []) => items = sorted(items, budget)?,
        ("+", [Object::Array(other)]) => items.extend(other.items(budget)?),
        ("|", [Object::Array(other)]) => {
            items = unique([items, other.items(budget)?].concat(), budget)?
        }
        ("-" | "&", [Object::Array(other)]) => {
            let keys = other
                .items(budget)?
                .iter()
                .map(|it| Key::of(it, budget))
                .collect::<Raises<HashSet<_>>>()?;
            let (shared, own) = parted(items, |it| Ok(keys.contains(&Key::of(it, budget)?)))?;
            items = if name == "-" {
                own
            } else {
                unique(shared, budget)?
            };
        }
        ("*", [count]) => {
            let total = len.saturating_mul(count.count()?);
            budget.items(total)?;
            items = items.into_iter().cycle().take(total).collect();
        }
        _ => return summary(budget, items, name, arguments),
    }
    Ok(Some(items.into()))
}

fn summary<'a>(
    budget: &Budget,
    items: Vec<Object<'a>>,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    Ok(Some(match (name, arguments) {
        ("include?" | "member?" | "index" | "rindex" | "count", [value]) => {
            let hits = items
                .iter()
                .map(|it| it.equals(value, budget, 0))
                .collect::<Raises<Vec<_>>>()?;
            match name {
                "index" => hits.iter().position(|&it| it).into(),
                "rindex" => hits.iter().rposition(|&it| it).into(),
                "count" => hits.iter().filter(|it| **it).count().into(),
                _ => hits.contains(&true).into(),
            }
        }
        ("any?", []) => items.iter().any(Object::is_true).into(),
        ("all?", []) => items.iter().all(Object::is_true).into(),
        ("none?", []) => (!items.iter().any(Object::is_true)).into(),
        ("min" | "max", []) => {
            let better = if name == "min" {
                Ordering::Less
            } else {
                Ordering::Greater
            };
            let mut items = items.into_iter();
            let first = items.next().into();
            items.try_fold(first, |best, it| {
                Ok(if it.order(&best, budget)? == better {
                    it
                } else {
                    best
                })
            })?
        }
        ("sum", []) => sum(&items)?,
        ("to_h", []) => {
            let pair = |it: &Object<'a>| match it {
                Object::Array(pair) if pair.len() == 2 => {
                    Ok((pair.get(0).into(), pair.get(1).into()))
                }
                other => Err(other.is_not("an Array of a key and a value")),
            };
            Object::Hash(Map::of(
                items.iter().map(pair).collect::<Raises<Vec<_>>>()?,
                budget,
            )?)
        }
        _ => return Ok(None),
    }))
}

/// The items that pass the test, and the others.
fn parted<T>(items: Vec<T>, mut test: impl FnMut(&T) -> Raises<bool>) -> Raises<(Vec<T>, Vec<T>)> {
    let mut parts = (Vec::new(), Vec::new());
    for item in items {
        if test(&item)? {
            &mut parts.0
        } else {
            &mut parts.1
        }
        .push(item);
    }
    Ok(parts)
}

fn unique<'a>(items: Vec<Object<'a>>, budget: &Budget) -> Raises<Vec<Object<'a>>> {
    let mut seen = HashSet::new();
    Ok(parted(items, |it| Ok(seen.insert(Key::of(it, budget)?)))?.0)
}

/// A merge sort, since the library's sorts may panic when a comparison fails.
fn sorted<'a>(mut items: Vec<Object<'a>>, budget: &Budget) -> Raises<Vec<Object<'a>>> {
    if items.len() < 2 {
        return Ok(items);
    }
    let mut right = sorted(items.split_off(items.len() / 2), budget)?
        .into_iter()
        .peekable();
    let mut merged = Vec::new();
    for item in sorted(items, budget)? {
        while let Some(next) = right.peek()
            && item.order(next, budget)?.is_gt()
        {
            merged.extend(right.next());
        }
        merged.push(item);
    }
    merged.extend(right);
    Ok(merged)
}

fn flatten<'a>(
    items: Vec<Object<'a>>,
    levels: i64,
    out: &mut Vec<Object<'a>>,
    budget: &Budget,
    depth: usize,
) -> Raises<()> {
    let depth = budget.visit(depth)?;
    for item in items {
        match item {
            Object::Array(inner) if levels != 0 => flatten(
                inner.items(budget)?,
                levels.saturating_sub(1),
                out,
                budget,
                depth,
            )?,
            other => out.push(other),
        }
    }
    Ok(())
}

fn joined<'a>(list: &List<'a>, separator: &Text<'a>, budget: &Budget) -> Raises<Object<'a>> {
    fn join(
        list: &List<'_>,
        separator: &Text<'_>,
        out: &mut Joiner<'_>,
        budget: &Budget,
        depth: usize,
    ) -> Raises<()> {
        let depth = budget.visit(depth)?;
        for (index, item) in list.items(budget)?.iter().enumerate() {
            if index > 0 {
                out.push(separator)?;
            }
            match item {
                Object::Array(inner) => join(inner, separator, out, budget, depth)?,
                other => out.push(&other.to_s(budget)?)?,
            }
        }
        Ok(())
    }
    let mut out = Joiner::new(budget);
    join(list, separator, &mut out, budget, 0)?;
    Ok(out.finish().into())
}

/// Floats are added as Ruby adds them, by Kahan and Babuška's method.
fn sum<'a>(items: &[Object<'a>]) -> Raises<Object<'a>> {
    let (mut total, mut lost) = (Object::Int(0), 0.0);
    for item in items {
        let next = number::arithmetic("+", &total, item)?;
        if let (Object::Float(sum), Some(left), Some(right)) =
            (&next, total.as_float(), item.as_float())
            && sum.is_finite()
        {
            lost += if left.abs() >= right.abs() {
                left - sum + right
            } else {
                right - sum + left
            };
        }
        total = next;
    }
    Ok(match total {
        Object::Float(sum) => Object::Float(sum + lost),
        whole => whole,
    })
}

pub(super) fn of_range<'a>(
    budget: &Budget,
    this: &Range<'a>,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    Ok(Some(match (name, arguments, &this.start, &this.end) {
        ("include?" | "member?", _, Object::Str(_), _) => {
            return raise("a range of strings is not listed; use `cover?`");
        }
        ("include?" | "member?" | "cover?" | "===", [value], ..) => {
            this.covers(value, budget)?.into()
        }
        ("first", [], end, _) | ("last", [], _, end) if !end.is_nil() => end.clone(),
        (
            "to_a" | "first" | "last" | "min" | "max" | "sum" | "size" | "count" | "take" | "drop",
            _,
            &Object::Int(start),
            &Object::Int(end),
        ) => {
            let end = end.saturating_add((!this.excludes_end).into());
            budget.items(usize::try_from(end.saturating_sub(start)).unwrap_or(0))?;
            return call(
                budget,
                &List::of((start..end).map(Object::Int).collect()),
                name,
                arguments,
            );
        }
        _ => return Ok(None),
    }))
}
