//! From the tree that `fancy_regex` has parsed to the steps of a [`Scanner`].

use std::array;

use fancy_regex::{Assertion, Expr};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use super::{Action, Bytes, END, Run, Scanner, Span, Step};
use crate::class;

/// A longer pattern is no list of fields, or has a large count in it.
const MAX_STEPS: usize = 512;

const NO_BYTES: Bytes = [false; END + 1];
/// These stand only in the middle of a character.
const CONTINUATIONS: std::ops::Range<usize> = 0x80..0xc0;

impl Scanner {
    /// None for a pattern with look-around, `\b`, a repeated group that captures or may be empty,
    /// or a set that has only some of the characters beyond ASCII.
    pub(crate) fn compile(tree: &Expr) -> Option<Self> {
        let (steps, groups) = (Vec::new(), 0);
        let mut scanner = Self { steps, groups };
        scanner.add(tree)?;
        scanner.push(Action::Match)?;
        (0..scanner.steps.len()).for_each(|step| scanner.look_ahead(step));
        Some(scanner)
    }

    /// Returns the number of the new step.
    fn push(&mut self, action: Action) -> Option<usize> {
        let later_groups = self.groups + 1;
        self.steps.push(Step {
            action,
            later_groups,
        });
        Some(self.steps.len() - 1).filter(|&number| number < MAX_STEPS)
    }

    /// A fork whose one way is the next step. [`Self::join`] gives it the other.
    fn fork(&mut self) -> Option<usize> {
        let next = self.steps.len() + 1;
        self.push(Action::Fork([next; 2], Box::new([NO_BYTES; 2])))
    }

    /// Leads a jump or a fork to the step that comes next. A fork prefers that unless it is greedy.
    fn join(&mut self, step: usize, is_greedy: bool) {
        let next = self.steps.len();
        match &mut self.steps[step].action {
            Action::Fork(ways, _) => ways[usize::from(is_greedy)] = next,
            jump => *jump = Action::Jump(next),
        }
    }

    fn add(&mut self, expr: &Expr) -> Option<()> {
        let action = match expr {
            Expr::Empty => return Some(()),
            Expr::Literal { val, casei: false } => {
                return (val.bytes()).try_for_each(|byte| self.push(Action::Byte(byte)).map(drop));
            }
            Expr::Concat(parts) => return parts.iter().try_for_each(|part| self.add(part)),
            Expr::Alt(choices) => return self.add_choices(choices),
            Expr::Repeat {
                child,
                lo,
                hi,
                greedy,
            } => return self.add_repeat(child, (*lo, *hi), *greedy),
            Expr::Group(inner) => {
                self.groups += 1;
                let group = self.groups;
                self.push(Action::Open(group))?;
                self.add(inner)?;
                Action::Close(group)
            }
            Expr::Assertion(Assertion::StartText) => Action::TextStart,
            Expr::Assertion(Assertion::EndText) => Action::TextEnd,
            Expr::Assertion(Assertion::StartLine { crlf: false }) => Action::LineStart,
            Expr::Assertion(Assertion::EndLine { crlf: false }) => Action::LineEnd,
            other => Action::Character(Box::new(members(other)?)),
        };
        self.push(action).map(drop)
    }

    fn add_choices(&mut self, choices: &[Expr]) -> Option<()> {
        let (last, earlier) = choices.split_last()?;
        let mut jumps = Vec::new();
        for choice in earlier {
            let fork = self.fork()?;
            self.add(choice)?;
            jumps.push(self.push(Action::Jump(0))?);
            self.join(fork, true);
        }
        self.add(last)?;
        jumps.into_iter().for_each(|jump| self.join(jump, true));
        Some(())
    }

    fn add_repeat(&mut self, child: &Expr, counts: (usize, usize), is_greedy: bool) -> Option<()> {
        let (least, most) = counts;
        let captures = child.has_descendant_or_self(|it| matches!(it, Expr::Group(_)));
        if most < least.max(1) || most > 1 && (captures || may_be_empty(child)) {
            return None;
        }
        (0..least).try_for_each(|_| self.add(child))?;
        if most == usize::MAX {
            return self.add_loop(child, is_greedy);
        }
        let mut forks = Vec::new();
        for _ in least..most {
            forks.push(self.fork()?);
            self.add(child)?;
        }
        forks.into_iter().for_each(|it| self.join(it, is_greedy));
        Some(())
    }

    fn add_loop(&mut self, child: &Expr, is_greedy: bool) -> Option<()> {
        if let Some(members) = members(child) {
            return self.push(run(members, is_greedy)).map(drop);
        }
        let start = self.steps.len();
        // `(?:[^"]|\\")*` is runs of its set with the other choices between them.
        if let Expr::Alt(choices) = child
            && let [first, others @ ..] = &choices[..]
            && let Some(members) = members(first)
        {
            if is_greedy {
                self.push(run(members, true))?;
            }
            let fork = self.fork()?;
            if !is_greedy {
                self.push(run(members, true))?;
            }
            self.add_choices(others)?;
            self.push(Action::Jump(start))?;
            self.join(fork, is_greedy);
            if !is_greedy {
                self.push(run(members, false))?;
            }
            return Some(());
        }
        let fork = self.fork()?;
        self.add(child)?;
        self.push(Action::Jump(start))?;
        self.join(fork, is_greedy);
        Some(())
    }

    /// Tells a run or a fork what may follow it.
    fn look_ahead(&mut self, step: usize) {
        let ways = match self.steps[step].action {
            Action::Fork(ways, _) => ways,
            Action::Greedy(_) | Action::Lazy(_) => [step + 1; 2],
            _ => return,
        };
        let found = ways.map(|way| self.starts(way));
        let action = &mut self.steps[step].action;
        let is_lazy = matches!(action, Action::Lazy(_));
        match action {
            Action::Fork(_, starts) => **starts = found,
            Action::Greedy(run) | Action::Lazy(run) => {
                let (members, next) = (run.members, found[0]);
                run.next = next;
                run.overlaps_next = (0..END).any(|byte| members[byte] && next[byte]);
                run.passed = span(array::from_fn(|it| members[it] && !(is_lazy && next[it])));
            }
            _ => {}
        }
    }

    /// What a text must begin with to match from `step` on.
    fn starts(&self, step: usize) -> Bytes {
        let (mut starts, mut to_visit) = (NO_BYTES, vec![step]);
        let mut is_visited = vec![false; self.steps.len()];
        let add = |starts: &mut Bytes, more: &Bytes| {
            *starts = array::from_fn(|byte| starts[byte] || more[byte]);
        };
        while let Some(step) = to_visit.pop() {
            if std::mem::replace(&mut is_visited[step], true) {
                continue;
            }
            match &self.steps[step].action {
                &Action::Byte(byte) => starts[usize::from(byte)] = true,
                Action::Character(members) => add(&mut starts, members),
                Action::Greedy(run) | Action::Lazy(run) => {
                    add(&mut starts, &run.members);
                    to_visit.push(step + 1);
                }
                Action::Fork(ways, _) => to_visit.extend(ways),
                Action::Jump(to) => to_visit.push(*to),
                Action::Open(_) | Action::Close(_) | Action::LineStart | Action::TextStart => {
                    to_visit.push(step + 1);
                }
                Action::LineEnd => (starts[usize::from(b'\n')], starts[END]) = (true, true),
                Action::TextEnd => starts[END] = true,
                Action::Match => starts.fill(true),
            }
        }
        starts[CONTINUATIONS].fill(false);
        starts
    }
}

/// A run that does not know yet what follows it.
fn run(members: Bytes, is_greedy: bool) -> Action {
    let run = Box::new(Run {
        members,
        next: NO_BYTES,
        overlaps_next: false,
        passed: Span::ToEnd,
    });
    match is_greedy {
        true => Action::Greedy(run),
        false => Action::Lazy(run),
    }
}

fn span(passed: Bytes) -> Span {
    match Vec::from_iter((0..=u8::MAX).filter(|&byte| !passed[usize::from(byte)]))[..] {
        [] => Span::ToEnd,
        [a] => Span::Until1(a),
        [a, b] => Span::Until2(a, b),
        [a, b, c] => Span::Until3(a, b, c),
        _ => Span::While(Box::new(passed)),
    }
}

/// The bytes of an expression that matches one character, and beyond ASCII either all or none.
fn members(expr: &Expr) -> Option<Bytes> {
    let (source, ignores_case) = match expr {
        Expr::Any { newline: true, .. } => ("(?s:.)".to_owned(), false),
        Expr::Any { crlf: false, .. } => (".".to_owned(), false),
        Expr::Literal { val, casei } => (class::literal(val.parse().ok()?), *casei),
        Expr::Delegate { inner, casei } => (inner.clone(), *casei),
        _ => return None,
    };
    let mut parser = regex_syntax::ParserBuilder::new();
    let parsed = parser.case_insensitive(ignores_case).build().parse(&source);
    let set = match parsed.ok()?.into_kind() {
        HirKind::Class(Class::Unicode(set)) => set,
        HirKind::Literal(bytes) => {
            let character = str::from_utf8(&bytes.0).ok()?.parse().ok()?;
            ClassUnicode::new([ClassUnicodeRange::new(character, character)])
        }
        _ => return None,
    };
    let last = set.ranges().last()?;
    if !last.end().is_ascii() && (last.start() > '\u{80}' || last.end() != char::MAX) {
        return None;
    }
    let has = |it: char| (set.iter()).any(|range| (range.start()..=range.end()).contains(&it));
    Some(array::from_fn(|byte| {
        u8::try_from(byte).is_ok_and(|byte| has(byte.into()))
    }))
}

fn may_be_empty(expr: &Expr) -> bool {
    match expr {
        Expr::Any { .. } | Expr::Literal { .. } | Expr::Delegate { .. } => false,
        Expr::Concat(parts) => parts.iter().all(may_be_empty),
        Expr::Alt(choices) => choices.iter().any(may_be_empty),
        Expr::Repeat { child, lo, .. } => *lo == 0 || may_be_empty(child),
        _ => true,
    }
}
