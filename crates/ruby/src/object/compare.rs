//! `==` and `<=>`.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::FromPrimitive;

use super::{Map, Object};
use crate::budget::Budget;
use crate::error::{Raises, error};

impl<'a> Object<'a> {
    pub(crate) fn equals(&self, other: &Self, budget: &Budget, depth: usize) -> Raises<bool> {
        let depth = budget.visit(depth)?;
        Ok(match (self, other) {
            (Self::Nil, Self::Nil) => true,
            (Self::Bool(left), Self::Bool(right)) => left == right,
            (Self::Str(left), Self::Str(right)) | (Self::Symbol(left), Self::Symbol(right)) => {
                **left == **right && left.goes_with(right)
            }
            (Self::Array(left), Self::Array(right)) if left.len() == right.len() => {
                for (left, right) in left.items(budget)?.iter().zip(right.items(budget)?) {
                    if !left.equals(&right, budget, depth)? {
                        return Ok(false);
                    }
                }
                true
            }
            (Self::Hash(left), Self::Hash(right)) if left.len() == right.len() => {
                let right = Map::copy(right, budget)?;
                for (key, value) in left.pairs(budget)? {
                    match right.get(&key, budget)? {
                        Some(other) if value.equals(&other, budget, depth)? => {}
                        _ => return Ok(false),
                    }
                }
                true
            }
            (Self::Range(left), Self::Range(right)) => {
                left.excludes_end == right.excludes_end
                    && left.start.equals(&right.start, budget, depth)?
                    && left.end.equals(&right.end, budget, depth)?
            }
            (Self::Regexp(left), Self::Regexp(right)) => left.to_string() == right.to_string(),
            (Self::Match(left), Self::Match(right)) => {
                *left.text == *right.text
                    && (&left.whole, &left.groups) == (&right.whole, &right.groups)
            }
            (Self::Class(left), Self::Class(right)) => left == right,
            (Self::Ext(kind, bytes), Self::Ext(other, others)) => (kind, bytes) == (other, others),
            _ => self.compare_quantities(other) == Some(Ordering::Equal),
        })
    }

    pub(crate) fn compare(
        &self,
        other: &Self,
        budget: &Budget,
        depth: usize,
    ) -> Raises<Option<Ordering>> {
        let depth = budget.visit(depth)?;
        Ok(match (self, other) {
            (Self::Str(left), Self::Str(right)) | (Self::Symbol(left), Self::Symbol(right)) => {
                let labels = || match left.goes_with(right) {
                    true => Ordering::Equal,
                    false => right.is_binary.cmp(&left.is_binary),
                };
                Some((**left).cmp(right).then_with(labels))
            }
            (Self::Array(left), Self::Array(right)) => {
                for (left, right) in left.items(budget)?.iter().zip(right.items(budget)?) {
                    match left.compare(&right, budget, depth)? {
                        Some(Ordering::Equal) => {}
                        unequal => return Ok(unequal),
                    }
                }
                Some(left.len().cmp(&right.len()))
            }
            _ if let Some(order) = self.compare_quantities(other) => Some(order),
            _ => self
                .equals(other, budget, depth)?
                .then_some(Ordering::Equal),
        })
    }

    /// The same, where there must be an order.
    pub(crate) fn order(&self, other: &Self, budget: &Budget) -> Raises<Ordering> {
        let unordered = || {
            error(format!(
                "{} cannot be compared with {}",
                self.kind(),
                other.kind()
            ))
        };
        self.compare(other, budget, 0)?.ok_or_else(unordered)
    }

    /// Compares times, or numbers without rounding either.
    fn compare_quantities(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(left), Self::Int(right)) => Some(left.cmp(right)),
            (Self::Float(left), Self::Float(right)) => left.partial_cmp(right),
            (Self::Time(left), Self::Time(right)) => Some(left.get().order(right.get())),
            (Self::Float(_), _) => other.compare_quantities(self).map(Ordering::reverse),
            (_, Self::Float(right)) => {
                let left = self.as_big()?;
                match BigInt::from_f64(*right) {
                    Some(whole) if whole == left => 0.0.partial_cmp(&right.fract()),
                    Some(whole) => Some(left.cmp(&whole)),
                    None => 0.0.partial_cmp(right),
                }
            }
            _ => Some(self.as_big()?.cmp(&other.as_big()?)),
        }
    }
}
