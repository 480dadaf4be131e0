//! The tree that code is compiled to.

use logchute_regexp::{Flags, Regexp};
use num_bigint::BigInt;

use crate::TagList;
use crate::object::Moment;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) op: Op,
    pub(crate) operands: Vec<Node>,
    /// The levels from here down, each of which recurses when it runs.
    pub(crate) height: usize,
}

/// What a node does. Its comment names the operands.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    Nil,
    Bool(bool),
    Int(BigInt),
    Float(f64),
    Str(Vec<u8>),
    Symbol(Vec<u8>),
    Regexp(Regexp),
    Class(&'static str),
    Time(Moment),
    /// A value that was prepared at the start, as MessagePack.
    Packed(Vec<u8>),
    /// The pieces, which are joined as text.
    Interpolate,
    /// The same for a whole value of a conf, which is a string even if a piece is binary data.
    Template,
    /// The source.
    NewRegexp(Flags),
    /// The items.
    Array,
    /// Keys and values in turn.
    Hash,
    /// The two ends.
    Range {
        excludes_end: bool,
    },
    Record,
    Tag,
    TagList(TagList),
    TagItem(TagList, i64),
    EventTime,
    LocalTime,
    /// A field by its bare name.
    Field(String),
    /// `$~`.
    LastMatch,
    /// `$1` and the like.
    Group(usize),
    Local(usize),
    /// The value.
    Assign(usize),
    /// The statements.
    Sequence,
    /// Conditions and their results in turn, and last the result of `else`.
    If,
    /// Two operands or more.
    And,
    /// Two operands or more.
    Or,
    /// The receiver and the arguments.
    Call(&'static str),
    /// The same, after `&.`.
    CallUnlessNil(&'static str),
    /// The arguments.
    Function(&'static str),
}

impl Node {
    pub(crate) fn new(op: Op, operands: Vec<Node>) -> Self {
        let height = 1 + operands.iter().map(|it| it.height).max().unwrap_or(0);
        Self {
            op,
            operands,
            height,
        }
    }

    pub(crate) fn has(&self, is_wanted: &impl Fn(&Op) -> bool) -> bool {
        is_wanted(&self.op) || self.operands.iter().any(|it| it.has(is_wanted))
    }
}

impl From<Op> for Node {
    fn from(op: Op) -> Self {
        Self::new(op, Vec::new())
    }
}
