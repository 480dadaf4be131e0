//! Calls, their arguments, and indexes.

use std::ops::{Range, RangeInclusive};

use logchute_regexp::{Flags, Regexp};

use super::{BLOCK_ADVICE, Parsed, Parser, is_name};
use crate::methods::{check_literals, table};
use crate::node::{Node, Op};

/// Words that end an expression, and so begin no argument.
const KEYWORDS: [&str; 11] = [
    "if", "unless", "and", "or", "then", "else", "elsif", "end", "when", "do", "rescue",
];

impl<'c> Parser<'c> {
    /// Reads the calls and indexes after a value.
    pub(super) fn calls_on(&mut self, mut node: Node) -> Parsed {
        loop {
            let after = self.rest().trim_ascii_start();
            let is_dot = after.starts_with('.') && !after.starts_with("..");
            node = if is_dot || after.starts_with("&.") {
                self.skip_lines();
                let skips_nil = self.take("&");
                self.take(".");
                self.method(node, skips_nil)?
            } else if self.eat("[") {
                self.index(node)?
            } else {
                return Ok(node);
            };
        }
    }

    fn index(&mut self, receiver: Node) -> Parsed {
        let start = self.at - 1;
        let mut operands = self.list("]")?;
        let span = start..self.at;
        if let Op::Class(class) = receiver.op {
            let (name, arity) = self.known_function(&format!("{class}.[]"), span.clone())?;
            self.check_arity(name, &arity, &operands, span)?;
            return self.node(Op::Function(name), operands);
        }
        let sign = self.assignment_sign();
        self.check_arity(
            "[]",
            &(1..=if sign.is_some() { 1 } else { 2 }),
            &operands,
            span.clone(),
        )?;
        operands.insert(0, receiver);
        let Some(sign) = sign else {
            return self.call(Op::Call("[]"), operands, span);
        };
        let mut statements = Vec::new();
        for operand in operands
            .iter_mut()
            .filter(|it| !sign.is_empty() && !it.operands.is_empty())
        {
            let (keeping, kept) = self.keep(operand.clone())?;
            statements.push(keeping);
            *operand = kept;
        }
        let target = self.node(Op::Call("[]"), operands.clone())?;
        statements.push(self.assignment(sign, target, |this, value| {
            operands.push(value);
            this.call(Op::Call("[]="), operands, span)
        })?);
        self.node(Op::Sequence, statements)
    }

    /// A name, with the `?` or `!` that may end it.
    pub(super) fn word(&mut self) -> &'c str {
        let start = self.at;
        self.take_while(is_name);
        if self.at > start && !self.rest().starts_with("!=") && !self.rest().starts_with("!~") {
            let _ = self.take("?") || self.take("!");
        }
        &self.code[start..self.at]
    }

    fn method(&mut self, receiver: Node, skips_nil: bool) -> Parsed {
        self.skip_lines();
        let (start, typed) = (self.at, self.word());
        let span = start..self.at;
        if typed.is_empty() {
            return Err(self.unexpected("the name of a method"));
        }
        if let Op::Class(class) = receiver.op
            && table::has_functions(class)
        {
            return self.function(&format!("{class}.{typed}"), span);
        }
        let Some((name, arity)) = table::method(typed) else {
            let has_block = self.sees("{") || self.sees("do") || self.sees("(&");
            let message = if has_block {
                BLOCK_ADVICE.to_owned()
            } else {
                table::instead_of_method(typed)
            };
            return Err(self.refuse(span, message));
        };
        let mut operands = self.arguments(name, arity, span.clone())?;
        operands.insert(0, receiver);
        if name == "fetch" && operands.len() == 2 && self.eat("{") {
            return self.fetch_or(operands, Op::Call("key?"), Op::Call(name));
        }
        self.refuse_block()?;
        self.call(
            if skips_nil {
                Op::CallUnlessNil(name)
            } else {
                Op::Call(name)
            },
            operands,
            span,
        )
    }

    fn known_function(
        &self,
        typed: &str,
        span: Range<usize>,
    ) -> Parsed<(&'static str, RangeInclusive<usize>)> {
        table::function(typed).ok_or_else(|| self.refuse(span, table::instead_of_function(typed)))
    }

    /// Reads the arguments of a function, whose name is at `span`.
    pub(super) fn function(&mut self, typed: &str, span: Range<usize>) -> Parsed {
        let (name, arity) = self.known_function(typed, span.clone())?;
        let operands = self.arguments(name, arity, span.clone())?;
        if name == "ENV.fetch" && operands.len() == 1 && self.eat("{") {
            return self.fetch_or(operands, Op::Function("ENV.key?"), Op::Function(name));
        }
        self.refuse_block()?;
        check_literals(name, &operands).map_err(|cause| self.refuse_from(span.start, cause))?;
        self.node(Op::Function(name), operands)
    }

    /// `fetch(key) { default }`, whose block takes nothing and runs at most once.
    fn fetch_or(&mut self, operands: Vec<Node>, test: Op, fetch: Op) -> Parsed {
        if self.sees("|") {
            return Err(self.refuse(self.at - 1..self.at, BLOCK_ADVICE));
        }
        let kept = operands.into_iter().map(|it| self.keep(it));
        let (keeping, kept) = kept.collect::<Parsed<(Vec<_>, Vec<_>)>>()?;
        let default = self.nested(|this| this.closed_by("}"))?;
        let operands = vec![self.node(test, keeping)?, self.node(fetch, kept)?, default];
        self.node(Op::If, operands)
    }

    fn refuse_block(&mut self) -> Parsed<()> {
        self.skip_blanks();
        let start = self.at;
        match self.take("{") || self.take("do") {
            true => Err(self.refuse_from(start, BLOCK_ADVICE)),
            false => Ok(()),
        }
    }

    /// The node for a call on the first operand, with what can be settled now settled.
    pub(super) fn call(&mut self, op: Op, mut operands: Vec<Node>, span: Range<usize>) -> Parsed {
        let (Op::Call(name) | Op::CallUnlessNil(name)) = op else {
            return self.node(op, operands);
        };
        let index = match (name, operands.get(1).map(|it| &it.op)) {
            ("first", None) => Some(0),
            ("last", None) => Some(-1),
            ("[]", Some(Op::Int(index))) if operands.len() == 2 => i64::try_from(index).ok(),
            _ => None,
        };
        match (&operands[0].op, index) {
            (Op::TagList(list), Some(index)) => return Ok(Op::TagItem(*list, index).into()),
            (Op::Packed(_), _)
                if table::changes_container(name) && name != "delete" && name != "<<" =>
            {
                let message = "a prepared value cannot be changed, since nothing is kept between events\nchange a `.dup` of it";
                return Err(self.refuse(span, message));
            }
            (Op::Str(_) | Op::Interpolate, _) if name == "<<" => {
                return Err(self.refuse(span, "a String is not changed in place\njoin two with +"));
            }
            (Op::Regexp(_), _) => {}
            _ if let ("match" | "match?", Some(Op::Str(source))) =
                (name, operands.get(1).map(|it| &it.op)) =>
            {
                let regexp = Regexp::new(&String::from_utf8_lossy(source), Flags::default());
                // The receiver may yet be a pattern, for which the string is the text.
                if let (Ok(regexp), false) = (
                    regexp,
                    matches!(
                        operands[0].op,
                        Op::Local(_) | Op::NewRegexp(_) | Op::Function(_)
                    ),
                ) {
                    operands[1] = Op::Regexp(regexp).into();
                }
            }
            _ => {}
        }
        check_literals(name, &operands[1..])
            .map_err(|cause| self.refuse_from(span.start, cause))?;
        self.node(op, operands)
    }

    fn arguments(
        &mut self,
        name: &str,
        arity: RangeInclusive<usize>,
        span: Range<usize>,
    ) -> Parsed<Vec<Node>> {
        let takes_some = *arity.end() > 0;
        let arguments = if self.take("(") || takes_some && self.eat("(") {
            self.list(")")?
        } else if takes_some && self.sees_bare_argument(*arity.start() > 0 || name == "split") {
            self.list("")?
        } else {
            Vec::new()
        };
        self.refuse_block()
            .or_else(|refusal| match name.ends_with("fetch") {
                true => {
                    self.at = refusal.span.start;
                    Ok(())
                }
                false => Err(refusal),
            })?;
        self.check_arity(name, &arity, &arguments, span)
            .map(|()| arguments)
    }

    /// Whether an argument without brackets follows. The blanks before it have been skipped.
    fn sees_bare_argument(&mut self, may_be_pattern: bool) -> bool {
        match self.rest().as_bytes() {
            [b'"' | b'\'' | b'@' | b'$', ..] => true,
            [b':', next, ..] => may_be_pattern && next.is_ascii_alphabetic(),
            [b'/', next, ..] => may_be_pattern && *next != b' ',
            [first, ..] => is_name(char::from(*first)) && !KEYWORDS.iter().any(|it| self.sees(it)),
            [] => false,
        }
    }

    fn check_arity(
        &self,
        name: &str,
        arity: &RangeInclusive<usize>,
        arguments: &[Node],
        span: Range<usize>,
    ) -> Parsed<()> {
        let wanted = match (*arity.start(), *arity.end()) {
            _ if arity.contains(&arguments.len()) => return Ok(()),
            (least, most) if least == most => least.to_string(),
            (least, table::ANY) => format!("{least} or more"),
            (least, most) => format!("{least} to {most}"),
        };
        let message = format!(
            "`{name}` is given {} arguments, and here it takes {wanted}",
            arguments.len()
        );
        Err(self.refuse(span, message))
    }

    /// Values with commas between them, up to `closer`. Pairs among them make one hash.
    pub(super) fn list(&mut self, closer: &str) -> Parsed<Vec<Node>> {
        let (mut values, mut pairs) = (Vec::new(), Vec::new());
        loop {
            self.skip_lines();
            if !closer.is_empty() && self.sees(closer) {
                break;
            }
            match self.value_or_key()? {
                (key, true) => pairs.extend([key, self.expression()?]),
                (value, false) if pairs.is_empty() && closer != "}" => values.push(value),
                _ => return Err(self.unexpected("`=>`")),
            }
            if !self.eat(",") {
                break;
            }
        }
        if !closer.is_empty() {
            self.expect(closer)?;
        }
        if !pairs.is_empty() || closer == "}" {
            values.push(self.node(Op::Hash, pairs)?);
        }
        Ok(values)
    }

    /// A value, and whether it is the key of a pair.
    fn value_or_key(&mut self) -> Parsed<(Node, bool)> {
        let start = self.at;
        let label = self.take_while(is_name);
        if !label.is_empty() && !self.rest().starts_with("::") && self.take(":") {
            return Ok((Op::Symbol(label.into()).into(), true));
        }
        self.at = start;
        let value = self.expression()?;
        if self.code[..self.at].ends_with(['"', '\'']) && self.take(":") {
            return Ok((self.node(Op::Call("to_sym"), vec![value])?, true));
        }
        Ok((value, self.eat("=>")))
    }
}
