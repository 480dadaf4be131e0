//! Runs the tree of a program.

use std::rc::Rc;

use logchute_event::Value;

use crate::budget::Budget;
use crate::error::{Raises, error};
use crate::methods::{self, compile_regexp};
use crate::node::{Node, Op};
use crate::object::{Joiner, Map, Match, Object, Range, Text};
use crate::{Program, Scope};

/// One run of one program.
pub(crate) struct Run<'a, 'scope> {
    pub(crate) scope: &'scope Scope<'a>,
    pub(crate) budget: Budget,
    pub(crate) locals: Vec<Object<'a>>,
    /// `$~`, if the program reads it.
    last_match: Option<Object<'a>>,
    pub(crate) has_guessed_number: bool,
}

impl<'a, 'scope> Run<'a, 'scope> {
    pub(crate) fn new(scope: &'scope Scope<'a>, program: &Program) -> Self {
        Self {
            scope,
            budget: scope.budget(),
            locals: vec![Object::Nil; program.locals],
            last_match: program.reads_last_match.then_some(Object::Nil),
            has_guessed_number: false,
        }
    }

    pub(crate) fn note_match(&mut self, found: Option<&Rc<Match<'a>>>) {
        if let Some(last) = &mut self.last_match {
            *last = found.cloned().map(Object::Match).into();
        }
    }

    /// The commonest nodes are here, and the rest apart, so that a level takes little stack.
    pub(crate) fn eval(&mut self, node: &'a Node) -> Raises<Object<'a>> {
        match (&node.op, &node.operands[..]) {
            (Op::Str(text), _) => Ok(Text::borrowed(text).into()),
            (Op::Record, _) => Ok(Object::Hash(self.scope.record.clone())),
            (Op::Call(name) | Op::CallUnlessNil(name), [receiver, arguments @ ..]) => {
                let receiver = self.eval(receiver)?;
                if matches!((&node.op, &receiver), (Op::CallUnlessNil(_), Object::Nil)) {
                    return Ok(Object::Nil);
                }
                self.call(&receiver, name, arguments)
            }
            (Op::Sequence | Op::And | Op::Or | Op::If, _) => self.branch(node),
            (_, []) => self.leaf(&node.op),
            (op, operands) => {
                let values = self.all(operands)?;
                self.combine(op, values)
            }
        }
    }

    fn all(&mut self, nodes: &'a [Node]) -> Raises<Vec<Object<'a>>> {
        nodes.iter().map(|node| self.eval(node)).collect()
    }

    fn call(
        &mut self,
        receiver: &Object<'a>,
        name: &'static str,
        arguments: &'a [Node],
    ) -> Raises<Object<'a>> {
        match (receiver, arguments) {
            (
                Object::Hash(Map::Packed(record)),
                [
                    Node {
                        op: Op::Str(key), ..
                    },
                ],
            ) if name == "[]" => Ok(record.get(key).into()),
            (_, [argument]) => {
                let arguments = [self.eval(argument)?];
                methods::call(self, receiver, name, &arguments)
            }
            _ => {
                let arguments = self.all(arguments)?;
                methods::call(self, receiver, name, &arguments)
            }
        }
    }

    fn branch(&mut self, node: &'a Node) -> Raises<Object<'a>> {
        let mut rest = node.operands.iter();
        let mut value = Object::Nil;
        while let Some(operand) = rest.next() {
            value = self.eval(operand)?;
            match (&node.op, value.is_true()) {
                (Op::And, false) | (Op::Or, true) => break,
                (Op::If, is_met) => {
                    if let Some(result) = rest.next().filter(|_| is_met) {
                        return self.eval(result);
                    }
                }
                _ => {}
            }
        }
        Ok(value)
    }

    fn leaf(&mut self, op: &'a Op) -> Raises<Object<'a>> {
        let scope = self.scope;
        Ok(match op {
            Op::Nil => Object::Nil,
            Op::Bool(flag) => Object::Bool(*flag),
            Op::Int(number) => i64::try_from(number)
                .map_or_else(|_| Object::Big(Rc::new(number.clone())), Object::Int),
            Op::Float(number) => Object::Float(*number),
            Op::Symbol(name) => Object::Symbol(Text::borrowed(name)),
            Op::Regexp(regexp) => Object::Regexp(regexp.clone()),
            Op::Class(name) => Object::Class(name),
            Op::Time(moment) => (*moment).into(),
            Op::Packed(bytes) => Value::read(bytes).into(),
            Op::Tag => scope.tag.into(),
            Op::TagItem(list, index) => list.get(scope.tag, *index).into(),
            Op::TagList(list) => {
                let paid = |item: &'a str| self.budget.items(1).map(|()| Object::from(item));
                list.items(scope.tag)
                    .map(paid)
                    .collect::<Raises<Vec<_>>>()?
                    .into()
            }
            Op::EventTime => Object::EventTime(scope.time),
            Op::LocalTime => scope.local_time(),
            Op::Field(name) => {
                let value = scope.record.get(&name.as_str().into(), &self.budget)?;
                value.ok_or_else(|| error(format!("the record has no field `{name}`")))?
            }
            Op::LastMatch => self.last_match.clone().into(),
            Op::Group(number) => match &self.last_match {
                Some(Object::Match(found)) => found.group(*number).into(),
                _ => Object::Nil,
            },
            Op::Local(slot) => self.locals[*slot].clone(),
            other => return self.combine(other, Vec::new()),
        })
    }

    fn combine(&mut self, op: &'a Op, mut values: Vec<Object<'a>>) -> Raises<Object<'a>> {
        let budget = &self.budget;
        Ok(match (op, &values[..]) {
            (Op::Function(name), _) => return methods::function(self, name, &values),
            (Op::Interpolate, _) => {
                let mut joiner = Joiner::new(budget);
                for value in &values {
                    joiner.push(&value.to_s(budget)?)?;
                }
                joiner.finish().into()
            }
            (Op::Template, _) => {
                let mut text = Vec::new();
                for value in &values {
                    let piece = value.to_s(budget)?;
                    budget.bytes(piece.len())?;
                    text.extend_from_slice(&piece);
                }
                Text::owned(text).into()
            }
            (Op::NewRegexp(flags), [source]) => {
                Object::Regexp(compile_regexp(source.text()?, *flags)?)
            }
            (Op::Hash, _) => {
                let map = Map::default();
                for [key, value] in values.as_chunks().0 {
                    map.insert(key.clone(), value.clone(), budget)?;
                }
                Object::Hash(map)
            }
            (Op::Range { excludes_end }, [start, end]) => {
                Range::between(start, end, *excludes_end, budget)?
            }
            (Op::Assign(slot), [value]) => {
                // Statements could otherwise nest a value too deep to be dropped.
                value.check_depth(budget)?;
                self.locals[*slot] = value.clone();
                values.remove(0)
            }
            _ => values.into(),
        })
    }
}
