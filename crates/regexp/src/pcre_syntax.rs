//! From the tree that `fancy_regex` has parsed to PCRE2's syntax.
//!
//! Sets and letter case are spelled out as ranges, so both engines agree on every character.

use std::fmt::Write;

use fancy_regex::{Assertion, Expr, LookAround};
use regex_syntax::hir::{Class, ClassUnicode, HirKind};

/// What `fancy_regex` counts as part of a word for `\b`. PCRE2's own set differs.
const WORD: &str = r"[\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}]";

/// The pattern for PCRE2, or none if it might match differently there.
///
/// With `has_callouts`, one stands at each place where work can pile up, to count the steps.
pub(super) fn print(tree: &Expr, has_callouts: bool) -> Option<String> {
    let mut printer = Printer {
        out: "(*LF)".to_owned(),
        has_callouts,
        groups: Vec::new(),
    };
    // Otherwise `(?=.*a)(?=.*b)` reads the rest of the line again from each of its characters.
    if also_matches_earlier_in_line(tree) && !tree.has_descendant_or_self(is_backref) {
        printer.out += r"(?:\G|(?<=\n))";
    }
    printer.print(tree)?;
    Some(printer.out)
}

/// Whether a match implies one that begins a character earlier in the same line.
fn also_matches_earlier_in_line(tree: &Expr) -> bool {
    let parts = match tree {
        Expr::Concat(parts) => parts,
        one => std::slice::from_ref(one),
    };
    let is_scan = |part: &&Expr| match part {
        Expr::LookAround(inner, LookAround::LookAhead) => begins_with_dot_star(inner),
        _ => false,
    };
    let scans = parts.iter().take_while(is_scan).count();
    scans > 0 && parts.get(scans).is_none_or(begins_with_dot_star)
}

fn begins_with_dot_star(expr: &Expr) -> bool {
    match expr {
        Expr::Concat(parts) => parts.first().is_some_and(begins_with_dot_star),
        Expr::Group(inner) => begins_with_dot_star(inner),
        Expr::Repeat { child, hi, .. } => *hi == usize::MAX && matches!(**child, Expr::Any { .. }),
        _ => false,
    }
}

fn is_backref(expr: &Expr) -> bool {
    matches!(expr, Expr::Backref { .. })
}

/// Whether a finite automaton can run the pattern, and so in linear time.
pub(super) fn is_regular(tree: &Expr) -> bool {
    !tree.has_descendant_or_self(|expr| {
        matches!(
            expr,
            Expr::LookAround(..)
                | Expr::Backref { .. }
                | Expr::AtomicGroup(_)
                | Expr::KeepOut
                | Expr::ContinueFromPreviousMatchEnd
        )
    })
}

struct Printer {
    out: String,
    has_callouts: bool,
    /// For each capturing group, once it has ended, whether it may be empty.
    groups: Vec<Option<bool>>,
}

impl Printer {
    fn print(&mut self, expr: &Expr) -> Option<()> {
        match expr {
            Expr::Empty => {}
            Expr::Any { newline: true, .. } => self.out += r"\p{Any}",
            Expr::Any { crlf: false, .. } => self.out += ".",
            Expr::Assertion(assertion) => self.assertion(assertion)?,
            Expr::Literal { val, casei } => {
                for character in val.chars() {
                    self.set(&super::class::literal(character), *casei)?;
                }
            }
            Expr::Delegate { inner, casei } => self.set(inner, *casei)?,
            Expr::Concat(parts) => parts.iter().try_for_each(|part| self.print(part))?,
            Expr::Alt(choices) => {
                for (index, choice) in choices.iter().enumerate() {
                    self.out += if index == 0 { "(?:" } else { "|" };
                    self.print(choice)?;
                }
                self.out += ")";
            }
            Expr::Group(inner) => {
                let index = self.groups.len();
                self.groups.push(None);
                self.group("(", inner)?;
                self.groups[index] = Some(self.may_be_empty(inner));
            }
            Expr::AtomicGroup(inner) => self.group("(?>", inner)?,
            Expr::LookAround(inner, LookAround::LookAhead) => self.group("(?=", inner)?,
            Expr::LookAround(inner, LookAround::LookAheadNeg) => self.group("(?!", inner)?,
            Expr::LookAround(inner, LookAround::LookBehind) => self.group("(?<=", inner)?,
            Expr::LookAround(inner, LookAround::LookBehindNeg) => self.group("(?<!", inner)?,
            &Expr::Repeat {
                ref child,
                lo,
                hi,
                greedy,
            } => self.repeat(child, (lo, hi), greedy)?,
            Expr::Backref { group, casei } => {
                // The engines differ on a reference to a group that has not ended yet.
                self.ended_group(*group)?;
                self.callout(*group);
                let case = if *casei { "i" } else { "" };
                let _ = write!(self.out, r"(?{case}:\g{{{group}}})");
            }
            Expr::KeepOut => self.out += r"\K",
            Expr::ContinueFromPreviousMatchEnd => self.out += r"\G",
            _ => return None,
        }
        Some(())
    }

    fn group(&mut self, opener: &str, inner: &Expr) -> Option<()> {
        self.out += opener;
        self.print(inner)?;
        self.out += ")";
        Some(())
    }

    fn callout(&mut self, number: usize) {
        if self.has_callouts {
            let _ = write!(self.out, "(?C{number})");
        }
    }

    fn repeat(&mut self, child: &Expr, (least, most): (usize, usize), greedy: bool) -> Option<()> {
        if is_one_character(child) {
            self.callout(0);
            self.print(child)?;
        } else {
            self.out += "(?:";
            self.callout(0);
            self.print(child)?;
            self.out += ")";
        }
        // Each engine has its own rule for when to leave a loop that consumes nothing.
        if most > 1 && self.may_be_empty(child) {
            return None;
        }
        let most = Some(most).filter(|&most| most != usize::MAX);
        let most = most.map(|most| most.to_string()).unwrap_or_default();
        let lazy = if greedy { "" } else { "?" };
        let _ = write!(self.out, "{{{least},{most}}}{lazy}");
        self.callout(0);
        Some(())
    }

    fn assertion(&mut self, assertion: &Assertion) -> Option<()> {
        let boundary = |after_word, after_other| {
            format!("(?:(?<={WORD})(?{after_word}{WORD})|(?<!{WORD})(?{after_other}{WORD}))")
        };
        match assertion {
            Assertion::StartText => self.out += r"\A",
            Assertion::EndText => self.out += r"\z",
            // As in Ruby, this does not match after a final newline.
            Assertion::StartLine { crlf: false } => self.out += "^",
            Assertion::EndLine { crlf: false } => self.out += "$",
            Assertion::WordBoundary => self.out += &boundary('!', '='),
            Assertion::NotWordBoundary => self.out += &boundary('=', '!'),
            _ => return None,
        }
        Some(())
    }

    /// Prints a character or a set, which is given in the syntax of `regex_syntax`.
    fn set(&mut self, source: &str, ignores_case: bool) -> Option<()> {
        let mut parser = regex_syntax::ParserBuilder::new();
        let parsed = parser.case_insensitive(ignores_case).build().parse(source);
        match parsed.ok()?.into_kind() {
            HirKind::Literal(bytes) => {
                let character = str::from_utf8(&bytes.0).ok()?.parse().ok()?;
                self.out += &super::class::literal(character);
            }
            HirKind::Class(Class::Unicode(set)) => self.ranges(set),
            _ => return None,
        }
        Some(())
    }

    fn ranges(&mut self, set: ClassUnicode) {
        let mut others = set.clone();
        others.negate();
        // PCRE2 has quicker code for `[^ ]` than for the ranges on both sides of the space.
        let (opener, listed) = match others.ranges().last() {
            Some(last) if last.end() != char::MAX => ("[^", others),
            _ => ("[", set),
        };
        self.out += opener;
        for range in listed.iter() {
            self.out += &super::class::literal(range.start());
            if range.end() != range.start() {
                self.out += "-";
                self.out += &super::class::literal(range.end());
            }
        }
        self.out += "]";
    }

    fn ended_group(&self, number: usize) -> Option<bool> {
        *self.groups.get(number.checked_sub(1)?)?
    }

    fn may_be_empty(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Any { .. } | Expr::Literal { .. } | Expr::Delegate { .. } => false,
            Expr::Concat(parts) => parts.iter().all(|part| self.may_be_empty(part)),
            Expr::Alt(choices) => choices.iter().any(|choice| self.may_be_empty(choice)),
            Expr::Group(inner) => self.may_be_empty(inner),
            Expr::AtomicGroup(inner) => self.may_be_empty(inner),
            Expr::Repeat { child, lo, .. } => *lo == 0 || self.may_be_empty(child),
            Expr::Backref { group, .. } => self.ended_group(*group) != Some(false),
            _ => true,
        }
    }
}

fn is_one_character(expr: &Expr) -> bool {
    match expr {
        Expr::Literal { val, .. } => val.chars().count() == 1,
        Expr::Any { .. } | Expr::Delegate { .. } => true,
        _ => false,
    }
}
