//! Reads code straight into nodes. What a character means depends on its place, so there are no tokens.

mod calls;
mod literals;
mod names;
mod operators;
mod statements;

use std::fmt::Display;
use std::ops::Range;

use crate::node::{Node, Op};
use crate::{Compiler, SyntaxError};

/// The longest expression. It bounds the steps that make nothing, since no node runs twice.
const MAX_CODE_BYTES: usize = 64 << 10;

/// How deep brackets and the like may be nested. Each level recurses here several times.
const MAX_NESTING: usize = 40;

/// How many calls and operators may lie inside one another.
const MAX_HEIGHT: usize = 128;

const BLOCK_ADVICE: &str = "an expression has no blocks or loops\n\
    these need none: text.gsub(/(a)b/, '\\1'), text.scan(/\\d+/), list.join(','), list.compact, \
    hash.slice('a'), hash.except('a'), hash.merge('a' => 1)";

type Parsed<T = Node> = Result<T, SyntaxError>;

pub(crate) struct Parser<'c> {
    code: &'c str,
    compiler: &'c Compiler,
    pub(crate) at: usize,
    /// The name of each variable, by its slot. One that the parser made has none.
    pub(crate) locals: Vec<String>,
    nesting: usize,
}

fn is_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

impl<'c> Parser<'c> {
    pub(crate) fn new(code: &'c str, compiler: &'c Compiler) -> Self {
        Self {
            code,
            compiler,
            at: 0,
            locals: Vec::new(),
            nesting: 0,
        }
    }

    /// Statements up to the end of the code.
    pub(crate) fn whole(&mut self) -> Parsed {
        let node = self.statements()?;
        match self.rest() {
            "" => Ok(node),
            _ => Err(self.unexpected("the end")),
        }
    }

    /// Statements, and the token that ends them.
    pub(crate) fn closed_by(&mut self, token: &str) -> Parsed {
        let node = self.statements()?;
        self.expect(token).map(|()| node)
    }

    fn rest(&self) -> &'c str {
        &self.code[self.at..]
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn advance(&mut self) -> Option<char> {
        self.peek().inspect(|it| self.at += it.len_utf8())
    }

    fn take_while(&mut self, accept: impl Fn(char) -> bool) -> &'c str {
        let rest = self.rest();
        let len = rest.find(|it| !accept(it)).unwrap_or(rest.len());
        self.at += len;
        &rest[..len]
    }

    fn skip_blanks(&mut self) {
        self.take_while(|it| matches!(it, ' ' | '\t' | '\r'));
    }

    fn skip_lines(&mut self) {
        self.take_while(|it| it.is_ascii_whitespace());
    }

    /// Moves past `token` if it stands right here.
    fn take(&mut self, token: &str) -> bool {
        let is_word = token.ends_with(is_name);
        let after = self.rest().strip_prefix(token);
        let is_here = after.is_some_and(|after| !is_word || !after.starts_with(is_name));
        self.at += if is_here { token.len() } else { 0 };
        is_here
    }

    /// The same, after any blanks.
    fn eat(&mut self, token: &str) -> bool {
        self.skip_blanks();
        self.take(token)
    }

    fn sees(&mut self, token: &str) -> bool {
        let start = self.at;
        let is_here = self.eat(token);
        self.at = start;
        is_here
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        self.skip_lines();
        match self.take(token) {
            true => Ok(()),
            false => Err(self.unexpected(format_args!("`{token}`"))),
        }
    }

    fn refuse(&self, span: Range<usize>, message: impl Display) -> SyntaxError {
        SyntaxError {
            span,
            message: message.to_string(),
        }
    }

    /// Blames what was read from `start` on.
    fn refuse_from(&self, start: usize, message: impl Display) -> SyntaxError {
        self.refuse(start..self.at, message)
    }

    fn unexpected(&mut self, wanted: impl Display) -> SyntaxError {
        let start = self.at;
        let word = self.take_while(is_name);
        let symbol = if word.is_empty() {
            self.advance()
        } else {
            None
        };
        let message = match (word, symbol) {
            ("rescue" | "begin" | "ensure", _) => "an expression cannot rescue\n\
                test the value first, as in record['a']&.strip or \
                record['a'].is_a?(String) ? record['a'].strip : 'none'; \
                an event that raises goes to <label @ERROR>"
                .to_owned(),
            ("do" | "while" | "until" | "for" | "def" | "lambda" | "proc" | "loop", _)
            | (_, Some('&')) => BLOCK_ADVICE.to_owned(),
            (_, Some('`')) => "an expression runs no command\n\
                run it before the start and read ENV['NAME'], or use Socket.gethostname"
                .to_owned(),
            ("", None) => {
                let message = format!(
                    "the Ruby ends where {wanted} should follow\n\
                     in a value without quotes, a # after a space begins a comment"
                );
                return self.refuse(
                    self.code.floor_char_boundary(start.saturating_sub(1))..start,
                    message,
                );
            }
            _ => format!("the Ruby needs {wanted} here"),
        };
        self.refuse_from(start, message)
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.too_complex(format_args!("is nested more than {MAX_NESTING} deep")));
        }
        if self.at > MAX_CODE_BYTES {
            return Err(self.too_complex("is longer than 64 KiB"));
        }
        self.nesting += 1;
        let result = read(self);
        self.nesting -= 1;
        result
    }

    fn node(&self, op: Op, operands: Vec<Node>) -> Parsed {
        let node = Node::new(op, operands);
        match node.height <= MAX_HEIGHT {
            true => Ok(node),
            false => Err(self.too_complex(format_args!("chains more than {MAX_HEIGHT} calls"))),
        }
    }

    fn too_complex(&self, how: impl Display) -> SyntaxError {
        self.refuse_from(
            0,
            format_args!("the Ruby {how}; spread it over several fields or filters"),
        )
    }

    /// The slot of a new variable.
    fn declare(&mut self, name: &str) -> usize {
        self.locals.push(name.to_owned());
        self.locals.len() - 1
    }

    /// A statement that keeps a value, and the node that reads it, so that it is evaluated once.
    fn keep(&mut self, value: Node) -> Parsed<(Node, Node)> {
        let slot = self.declare("");
        Ok((
            self.node(Op::Assign(slot), vec![value])?,
            Op::Local(slot).into(),
        ))
    }
}
