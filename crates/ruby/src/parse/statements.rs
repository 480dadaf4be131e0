//! Statements, `if` and `case`.

use super::{Parsed, Parser};
use crate::node::{Node, Op};

/// What ends a run of statements.
const CLOSERS: [&str; 6] = ["}", ")", "end", "else", "elsif", "when"];

impl Parser<'_> {
    pub(super) fn statements(&mut self) -> Parsed {
        let mut statements = Vec::new();
        loop {
            self.take_while(|it| it == ';' || it.is_ascii_whitespace());
            if self.rest().is_empty() || CLOSERS.iter().any(|it| self.sees(it)) {
                break;
            }
            statements.push(self.statement()?);
            if !self.eat(";") && !self.eat("\n") {
                break;
            }
        }
        match <[Node; 1]>::try_from(statements) {
            Ok([only]) => Ok(only),
            Err(statements) => self.node(Op::Sequence, statements),
        }
    }

    fn statement(&mut self) -> Parsed {
        let mut node = self.condition()?;
        loop {
            let operands = if self.eat("if") {
                vec![self.condition()?, node, Op::Nil.into()]
            } else if self.eat("unless") {
                vec![self.condition()?, Op::Nil.into(), node]
            } else {
                return Ok(node);
            };
            node = self.node(Op::If, operands)?;
        }
    }

    /// Expressions with `and`, `or` and `not`.
    fn condition(&mut self) -> Parsed {
        let mut node = self.negation()?;
        loop {
            let op = match () {
                () if self.eat("and") => Op::And,
                () if self.eat("or") => Op::Or,
                () => return Ok(node),
            };
            let right = self.negation()?;
            node = self.node(op, vec![node, right])?;
        }
    }

    fn negation(&mut self) -> Parsed {
        if !self.eat("not") {
            return self.expression();
        }
        let operand = self.nested(Self::negation)?;
        self.node(Op::Call("!"), vec![operand])
    }

    /// What follows `if` or `unless`.
    pub(super) fn conditional(&mut self, is_negated: bool) -> Parsed {
        let mut first = self.condition()?;
        if is_negated {
            first = self.node(Op::Call("!"), vec![first])?;
        }
        let mut operands = vec![first, self.branch()?];
        while self.eat("elsif") {
            operands.extend([self.condition()?, self.branch()?]);
        }
        self.with_else(operands)
    }

    /// What follows `case`.
    pub(super) fn case(&mut self) -> Parsed {
        let is_separator = |it: char| it == ';' || it.is_ascii_whitespace();
        self.take_while(is_separator);
        let subject = match self.sees("when") {
            true => None,
            false => Some(self.expression().and_then(|it| self.keep(it))?),
        };
        self.take_while(is_separator);
        let mut operands = Vec::new();
        self.expect("when")?;
        loop {
            let mut tests = Vec::new();
            while tests.is_empty() || self.eat(",") {
                let test = self.expression()?;
                tests.push(match &subject {
                    Some((_, kept)) => self.node(Op::Call("==="), vec![test, kept.clone()])?,
                    None => test,
                });
            }
            operands.extend([self.node(Op::Or, tests)?, self.branch()?]);
            if !self.eat("when") {
                break;
            }
        }
        let choice = self.with_else(operands)?;
        let statements = subject.map(|it| it.0).into_iter().chain([choice]);
        self.node(Op::Sequence, statements.collect())
    }

    fn branch(&mut self) -> Parsed {
        let has_ended = self.eat(";") || self.eat("\n");
        if !self.eat("then") && !has_ended {
            return Err(self.unexpected("`then`"));
        }
        self.statements()
    }

    fn with_else(&mut self, mut operands: Vec<Node>) -> Parsed {
        operands.push(match self.eat("else") {
            true => self.statements()?,
            false => Op::Nil.into(),
        });
        self.expect("end")?;
        self.node(Op::If, operands)
    }
}
