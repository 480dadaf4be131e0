//! Operators and assignments.

use super::{Parsed, Parser};
use crate::node::{Node, Op};

const RANGE: u8 = 1;
const NEGATIVE: u8 = 11;
const POWER: u8 = 12;

/// Each with how tightly it binds. One that begins another comes after it.
#[rustfmt::skip]
const OPERATORS: [(&str, u8); 25] = [
    ("...", RANGE), ("..", RANGE), ("||", 2), ("&&", 3),
    ("<=>", 4), ("===", 4), ("==", 4), ("!=", 4), ("=~", 4), ("!~", 4),
    ("<<", 8), (">>", 8), ("<=", 5), (">=", 5), ("<", 5), (">", 5), ("|", 6), ("^", 6), ("&", 7),
    ("+", 9), ("-", 9), ("**", POWER), ("*", 10), ("/", 10), ("%", 10),
];

/// What may stand before the `=` of an assignment.
const UPDATES: [&str; 8] = ["||", "&&", "+", "-", "*", "/", "%", ""];

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Parsed {
        self.nested(|this| {
            let mut operands = vec![this.binary(0)?];
            // A chain of these is one node, so that its length is no depth.
            while this.eat("?") {
                operands.push(this.expression()?);
                this.expect(":")?;
                operands.push(this.binary(0)?);
            }
            match operands.len() {
                1 => Ok(operands.remove(0)),
                _ => this.node(Op::If, operands),
            }
        })
    }

    fn binary(&mut self, loosest: u8) -> Parsed {
        self.skip_lines();
        let mut left = match self.rest().starts_with("..") {
            true => Op::Nil.into(),
            false => self.unary()?,
        };
        loop {
            self.skip_blanks();
            if self.rest().trim_ascii_start().starts_with("||") {
                self.skip_lines();
            }
            let start = self.at;
            let found = OPERATORS.iter().find(|it| self.rest().starts_with(it.0));
            let Some(&(name, level)) = found.filter(|it| it.1 >= loosest) else {
                return Ok(left);
            };
            self.at += name.len();
            if name == "=~" && matches!(&left.op, Op::Regexp(it) if !it.names().is_empty()) {
                let message = "`=~` sets no variables here\nwrite m = text.match(/(?<name>.+)/); m && m[:name]";
                return Err(self.refuse_from(start, message));
            }
            let right = match level {
                RANGE if self.sees("]") || self.sees(")") => Op::Nil.into(),
                _ => self.nested(|this| this.binary(level + u8::from(level != POWER)))?,
            };
            left = self.operation(name, left, right, start)?;
        }
    }

    fn operation(
        &mut self,
        name: &'static str,
        mut left: Node,
        right: Node,
        start: usize,
    ) -> Parsed {
        let op = match (name, &left.op) {
            ("||", Op::Or) | ("&&", Op::And) => {
                left.operands.push(right);
                return self.node(left.op, left.operands);
            }
            ("||", _) => Op::Or,
            ("&&", _) => Op::And,
            (".." | "...", _) => Op::Range {
                excludes_end: name == "...",
            },
            _ => return self.call(Op::Call(name), vec![left, right], start..start + name.len()),
        };
        self.node(op, vec![left, right])
    }

    fn unary(&mut self) -> Parsed {
        self.skip_lines();
        let is_number = self
            .rest()
            .get(1..)
            .is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()));
        let start = self.at;
        if is_number && self.take("-") {
            let number = self.number()?;
            // The sign belongs to the number, except before a power.
            if !self.sees("**") {
                return self.calls_on(match number.op {
                    Op::Int(it) => Op::Int(-it).into(),
                    Op::Float(it) => Op::Float(-it).into(),
                    _ => number,
                });
            }
            self.at = start;
        }
        let (name, operand) = if self.take("!") {
            ("!", self.nested(Self::unary)?)
        } else if self.take("-") {
            ("-@", self.nested(|this| this.binary(NEGATIVE))?)
        } else if self.take("+") {
            ("+@", self.nested(Self::unary)?)
        } else {
            let receiver = self.primary()?;
            return self.calls_on(receiver);
        };
        self.node(Op::Call(name), vec![operand])
    }

    /// Moves past the `=` of an assignment, and gives the operator before it, which may be empty.
    pub(super) fn assignment_sign(&mut self) -> Option<&'static str> {
        let rest = self.rest().trim_start_matches([' ', '\t']);
        let after = |name: &'static str| Some((name, rest.strip_prefix(name)?.strip_prefix('=')?));
        let (name, after) = UPDATES
            .into_iter()
            .find_map(after)
            .filter(|it| !it.1.starts_with(['=', '~', '>']))?;
        self.at = self.code.len() - after.len();
        Some(name)
    }

    /// Reads the right side of an assignment to what `target` reads and `store` writes.
    pub(super) fn assignment(
        &mut self,
        sign: &'static str,
        target: Node,
        store: impl FnOnce(&mut Self, Node) -> Parsed,
    ) -> Parsed {
        let (start, value) = (self.at, self.expression()?);
        match sign {
            "" => store(self, value),
            "||" | "&&" => {
                store(self, value).and_then(|it| self.operation(sign, target, it, start))
            }
            _ => self
                .operation(sign, target, value, start)
                .and_then(|it| store(self, it)),
        }
    }
}
