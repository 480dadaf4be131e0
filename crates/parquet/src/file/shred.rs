//! Takes rows apart into their leaves, with Parquet's definition and repetition levels.
//!
//! Each `push` returns the memory that it has added, or `None` if the value is not of the type.

use logchute_core::api::{ParquetLayout, TimestampType};
use logchute_core::column::{Column, ColumnType};
use logchute_event::{Record, Value};
use parquet::errors::Result;

use super::leaf::{Leaf, Levels};

/// The columns of a row, or the members of a struct.
pub struct Members {
    nodes: Vec<Node>,
    /// Which of them the value that is being pushed has.
    present: Vec<bool>,
}

enum Node {
    Leaf(Leaf),
    Struct(Members),
    /// An array with its item, or a map with its key and value.
    Repeated {
        entry: Vec<Node>,
        repetition: i16,
    },
}

/// The levels of a value that is present, inside a parent with the levels `outer`.
fn inside(outer: Levels, definitions: i16, repetitions: i16) -> Levels {
    Levels {
        definition: outer.definition + definitions,
        repetition: outer.repetition + repetitions,
    }
}

impl Members {
    pub fn of_row(layout: &ParquetLayout) -> Self {
        Self::new(layout.columns(), Levels::default(), layout.timestamps())
    }

    fn new(columns: &[Column], levels: Levels, timestamps: TimestampType) -> Self {
        let node = |it: &Column| Node::new(&it.kind, inside(levels, 1, 0), timestamps);
        Self {
            nodes: columns.iter().map(node).collect(),
            present: vec![false; columns.len()],
        }
    }

    pub fn push_row(&mut self, row: Record<'_>) -> Option<usize> {
        self.push(row, Levels::default())
    }

    fn push(&mut self, map: Record<'_>, levels: Levels) -> Option<usize> {
        let mut bytes = 0;
        for (key, value) in map.entries() {
            let Value::Uint(number) = key else {
                return None;
            };
            let is_present = self.present.get_mut(number as usize).filter(|it| !**it)?;
            *is_present = true;
            bytes += self.nodes[number as usize].push(value, levels)?;
        }
        for (node, is_present) in self.nodes.iter_mut().zip(&mut self.present) {
            if !std::mem::take(is_present) {
                bytes += node.push_null(levels);
            }
        }
        Some(bytes)
    }

    /// Visits the leaves in the order of the file's columns.
    pub fn each_leaf(&mut self, visit: &mut dyn FnMut(&mut Leaf) -> Result<()>) -> Result<()> {
        self.nodes.iter_mut().try_for_each(|it| it.each_leaf(visit))
    }
}

impl Node {
    /// `levels` are those of a value of this node that is not null.
    fn new(kind: &ColumnType, levels: Levels, timestamps: TimestampType) -> Self {
        let entry = inside(levels, 1, 1);
        let optional = |kind| Self::new(kind, inside(entry, 1, 0), timestamps);
        let repeated = |nodes| Self::Repeated {
            entry: nodes,
            repetition: entry.repetition,
        };
        match kind {
            ColumnType::Struct(members) => Self::Struct(Members::new(members, levels, timestamps)),
            ColumnType::Array(item) => repeated(vec![optional(item)]),
            ColumnType::Map(key, value) => {
                repeated(vec![Self::new(key, entry, timestamps), optional(value)])
            }
            scalar => Self::Leaf(Leaf::new(scalar, levels, timestamps)),
        }
    }

    /// `outer` has the definition level of the parent, and the repetition level to begin with.
    fn push(&mut self, value: Value<'_>, outer: Levels) -> Option<usize> {
        if matches!(value, Value::Nil) {
            return Some(self.push_null(outer));
        }
        let (entry, repetition) = match (&mut *self, value) {
            (Self::Leaf(leaf), _) => return leaf.push(value, outer.repetition),
            (Self::Struct(members), Value::Map(map)) => {
                return members.push(map, inside(outer, 1, 0));
            }
            (Self::Struct(_), _) => return None,
            (Self::Repeated { entry, repetition }, _) => (entry, *repetition),
        };
        let (mut levels, mut bytes) = (inside(outer, 2, 0), 0);
        match (&mut entry[..], value) {
            ([item], Value::Array(array)) => {
                for value in array.items() {
                    bytes += item.push(value, levels)?;
                    levels.repetition = repetition;
                }
            }
            ([keys, values], Value::Map(map)) => {
                for (key, value) in map.entries() {
                    bytes += keys.push(key, levels)? + values.push(value, levels)?;
                    levels.repetition = repetition;
                }
            }
            _ => return None,
        }
        Some(match bytes {
            0 => self.push_null(inside(outer, 1, 0)),
            _ => bytes,
        })
    }

    fn push_null(&mut self, levels: Levels) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.push_levels(levels),
            Self::Struct(Members { nodes, .. }) | Self::Repeated { entry: nodes, .. } => {
                nodes.iter_mut().map(|it| it.push_null(levels)).sum()
            }
        }
    }

    fn each_leaf(&mut self, visit: &mut dyn FnMut(&mut Leaf) -> Result<()>) -> Result<()> {
        match self {
            Self::Leaf(leaf) => visit(leaf),
            Self::Struct(Members { nodes, .. }) | Self::Repeated { entry: nodes, .. } => {
                nodes.iter_mut().try_for_each(|it| it.each_leaf(visit))
            }
        }
    }
}
