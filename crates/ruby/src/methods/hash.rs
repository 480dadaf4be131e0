//! `Hash`.

use super::{Called, array};
use crate::budget::Budget;
use crate::error::{Raises, error};
use crate::eval::Run;
use crate::object::{List, Map, Object};

pub(super) fn call<'a>(
    run: &Run<'a, '_>,
    this: &Map<'a>,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    let budget = &run.budget;
    let same = || Object::Hash(this.clone());
    Ok(Some(match (name, arguments) {
        ("[]", [key]) => this.get(key, budget)?.into(),
        ("dig", _) => dig(same(), arguments, budget)?,
        ("key?" | "has_key?" | "include?" | "member?", [key]) => {
            this.get(key, budget)?.is_some().into()
        }
        ("fetch", [key, default @ ..]) => {
            let value = this.get(key, budget)?.or(default.first().cloned());
            value.ok_or_else(|| {
                error("`fetch` finds no such key; give it a default, as in fetch('a', nil)")
            })?
        }
        ("[]=" | "store", [key, value]) => this
            .insert(key.clone(), value.clone(), budget)
            .map(|()| value.clone())?,
        ("delete", [key]) => this.remove(key, budget)?.into(),
        ("length" | "size" | "count", []) => this.len().into(),
        ("empty?" | "none?", []) => (this.len() == 0).into(),
        ("to_h", []) => same(),
        ("dup" | "clone", []) => Object::Hash(this.copy(budget)?),
        ("values_at", _) => arguments
            .iter()
            .map(|it| Ok(this.get(it, budget)?.into()))
            .collect::<Raises<Vec<_>>>()?
            .into(),
        ("merge" | "merge!" | "update", _) => {
            let merged = if name == "merge" {
                this.copy(budget)?
            } else {
                this.clone()
            };
            for other in arguments {
                let Object::Hash(other) = other else {
                    return Err(other.is_not("a Hash"));
                };
                other
                    .pairs(budget)?
                    .into_iter()
                    .try_for_each(|(key, value)| merged.insert(key, value, budget))?;
            }
            Object::Hash(merged)
        }
        ("slice", _) => {
            let pair = |key: &Object<'a>| {
                this.get(key, budget)
                    .map(|it| Some((key.clone(), it?)))
                    .transpose()
            };
            Object::Hash(Map::of(
                arguments
                    .iter()
                    .filter_map(pair)
                    .collect::<Raises<Vec<_>>>()?,
                budget,
            )?)
        }
        ("except", _) => {
            let rest = this.copy(budget)?;
            arguments
                .iter()
                .try_for_each(|key| rest.remove(key, budget).map(drop))?;
            Object::Hash(rest)
        }
        ("shift", []) => match this.pairs(budget)?.into_iter().next() {
            Some((key, value)) => this.remove(&key, budget).map(|_| vec![key, value].into())?,
            None => Object::Nil,
        },
        ("nil?" | "is_a?" | "==" | "!=" | "to_s" | "to_json", _) => return Ok(None),
        _ => return of_pairs(budget, this.pairs(budget)?, name, arguments),
    }))
}

fn of_pairs<'a>(
    budget: &Budget,
    pairs: Vec<(Object<'a>, Object<'a>)>,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    let pairs = pairs.into_iter();
    Ok(Some(match (name, arguments) {
        ("keys", []) => pairs.map(|it| it.0).collect::<Vec<_>>().into(),
        ("values", []) => pairs.map(|it| it.1).collect::<Vec<_>>().into(),
        ("compact", []) => Object::Hash(Map::of(pairs.filter(|it| !it.1.is_nil()), budget)?),
        ("invert", []) => Object::Hash(Map::of(pairs.map(|(key, value)| (value, key)), budget)?),
        ("value?" | "has_value?", _) => {
            return array::of_items(
                budget,
                pairs.map(|it| it.1).collect(),
                "include?",
                arguments,
            );
        }
        ("key", [wanted]) => {
            let key_of = |(key, value): (_, Object<'a>)| {
                value
                    .equals(wanted, budget, 0)
                    .map(|it| it.then_some(key))
                    .transpose()
            };
            { pairs }.find_map(key_of).transpose()?.into()
        }
        ("flatten", []) => pairs.flat_map(<[_; 2]>::from).collect::<Vec<_>>().into(),
        (
            "to_a" | "first" | "take" | "drop" | "sort" | "min" | "max" | "count" | "any?" | "all?"
            | "uniq" | "sum" | "flatten",
            _,
        ) => {
            let items = pairs.map(|(key, value)| vec![key, value].into()).collect();
            return array::call(budget, &List::of(items), name, arguments);
        }
        _ => return Ok(None),
    }))
}

pub(super) fn dig<'a>(
    root: Object<'a>,
    keys: &[Object<'a>],
    budget: &Budget,
) -> Raises<Object<'a>> {
    keys.iter().try_fold(root, |value, key| match value {
        Object::Nil => Ok(Object::Nil),
        Object::Hash(map) => map.get(key, budget).map(Object::from),
        Object::Array(list) => Ok(list.get(key.int()?).into()),
        other => Err(error(format!(
            "`dig` meets {}, which it cannot look into",
            other.kind()
        ))),
    })
}
