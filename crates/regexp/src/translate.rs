//! From Ruby's syntax to that of `fancy_regex`: groups, anchors and repetition.

use std::fmt::Write;

use super::class::{self, Escape};

/// Stands for `^` until the two forms are made. Every literal but a letter or digit is escaped.
const LINE_START: &str = "\u{1}";

const LOOK_AROUNDS: [&str; 4] = ["?=", "?!", "?<=", "?<!"];

/// The options of a pattern.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    /// `i`.
    pub ignore_case: bool,
    /// `m`, by which `.` matches a newline too.
    pub dot_all: bool,
    /// `x`, by which white space and comments are skipped.
    pub extended: bool,
}

pub(super) struct Translation {
    /// The form in which `^` also matches after a final newline.
    pub(super) quick: String,
    /// The form in which it does not, if the pattern has a `^`.
    pub(super) exact: Option<String>,
    pub(super) names: Vec<(String, Vec<usize>)>,
    /// Whether it repeats a look-around that holds a repetition, and so may read the text once for
    /// each character without ever backtracking.
    pub(super) is_quadratic: bool,
}

pub(super) fn translate(source: &str, flags: Flags) -> Result<Translation, String> {
    // Once any group has a name, those without one do not capture.
    let mut pass = Translator::run(source, flags, true)?;
    if !pass.names.is_empty() {
        pass = Translator::run(source, flags, false)?;
    }
    let has_line_start = pass.out.contains(LINE_START);
    Ok(Translation {
        quick: pass.out.replace(LINE_START, "(?m:^)"),
        exact: has_line_start.then(|| pass.out.replace(LINE_START, r"(?:\A|(?m:^)(?!\z))")),
        names: pass.names,
        is_quadratic: pass.is_quadratic,
    })
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    flags: Flags,
    open: Vec<Group>,
    /// Where in `out` the thing starts that a quantifier would repeat.
    atom: Option<usize>,
    /// Where the last look-around starts that holds a repetition.
    far_look: Option<usize>,
    is_quadratic: bool,
    unnamed_capture: bool,
    captures: usize,
    names: Vec<(String, Vec<usize>)>,
}

struct Group {
    start: usize,
    outer_flags: Flags,
    /// Opened by a bare `(?i)`, which reaches to the end of the group around it.
    is_implied: bool,
}

impl<'a> Translator<'a> {
    fn run(source: &'a str, flags: Flags, unnamed_capture: bool) -> Result<Self, String> {
        let mut this = Self {
            rest: source,
            out: if flags.ignore_case { "(?i)" } else { "" }.to_owned(),
            flags,
            open: Vec::new(),
            atom: None,
            far_look: None,
            is_quadratic: false,
            unnamed_capture,
            captures: 0,
            names: Vec::new(),
        };
        while let Some(character) = class::next(&mut this.rest) {
            this.step(character)?;
        }
        this.close_implied();
        match this.open.is_empty() {
            true => Ok(this),
            false => Err("a `(` is not closed".into()),
        }
    }

    fn step(&mut self, character: char) -> Result<(), String> {
        match character {
            ' ' | '\t'..='\r' if self.flags.extended => {}
            '#' if self.flags.extended => {
                self.rest = self.rest.split_once('\n').unwrap_or_default().1;
            }
            '(' => self.open_group()?,
            ')' => self.close_group()?,
            '|' => {
                self.out.push('|');
                self.atom = None;
            }
            '*' | '+' | '?' => {
                let modifier = ["?", "+"].into_iter().find(|modifier| self.eat(modifier));
                self.repeat(&format!("{character}{}", modifier.unwrap_or_default()))?;
            }
            '{' if self.atom.is_some()
                && let Some(interval) = self.interval() =>
            {
                self.repeat(&interval)?;
            }
            '^' => self.push_atom(LINE_START),
            '$' => self.push_atom("(?m:$)"),
            '.' => self.push_atom(if self.flags.dot_all { "(?s:.)" } else { "." }),
            '[' => {
                let class = class::bracketed(&mut self.rest)?;
                self.push_atom(&class);
            }
            '\\' => {
                let escape = self.escape()?;
                self.push_atom(&escape);
            }
            literal => self.push_atom(&class::literal(literal)),
        }
        Ok(())
    }

    fn eat(&mut self, prefix: &str) -> bool {
        class::eat(&mut self.rest, prefix)
    }

    fn push_atom(&mut self, atom: &str) {
        self.atom = Some(self.out.len());
        self.out += atom;
    }

    fn repeat(&mut self, quantifier: &str) -> Result<(), String> {
        let atom = self.atom.ok_or("a quantifier has nothing to repeat")?;
        self.is_quadratic |= quantifier != "?" && self.far_look >= Some(atom);
        let is_look = |start: &usize| {
            let opens_with = |kind: &&str| self.out[start + 1..].starts_with(kind);
            LOOK_AROUNDS.iter().any(opens_with)
        };
        let mut starts = self.open.iter().map(|group| group.start);
        self.far_look = starts.rfind(is_look).max(self.far_look);
        // Wrapped, so that one quantifier after another repeats it and does not modify it.
        self.out.insert_str(atom, "(?:");
        let _ = write!(self.out, "){quantifier}");
        Ok(())
    }

    /// Reads what follows a `{`, unless that is a plain character.
    fn interval(&mut self) -> Option<String> {
        let (inside, rest) = self.rest.split_once('}')?;
        let (least, most) = inside.split_once(',').unwrap_or((inside, inside));
        let digits = || least.chars().chain(most.chars());
        if digits().count() == 0 || !digits().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        self.rest = rest;
        let least = if least.is_empty() { "0" } else { least };
        let is_lazy = inside.contains(',') && self.eat("?");
        Some(format!(
            "{{{least},{most}}}{}",
            if is_lazy { "?" } else { "" }
        ))
    }

    fn open_group(&mut self) -> Result<(), String> {
        if self.eat("?#") {
            self.rest = self
                .rest
                .split_once(')')
                .ok_or("a comment is not closed")?
                .1;
            return Ok(());
        }
        let mut group = Group {
            start: self.out.len(),
            outer_flags: self.flags,
            is_implied: false,
        };
        self.out.push('(');
        let mut same_in_rust = LOOK_AROUNDS.into_iter().chain(["?:", "?>"]);
        if let Some(kind) = same_in_rust.find(|kind| self.eat(kind)) {
            self.out += kind;
        } else if !self.eat("?") {
            match self.unnamed_capture {
                true => self.captures += 1,
                false => self.out += "?:",
            }
        } else if let Some(name) = self.name() {
            self.captures += 1;
            match self.names.iter_mut().find(|(known, _)| known == name) {
                Some((_, numbers)) => numbers.push(self.captures),
                None => self.names.push((name.to_owned(), vec![self.captures])),
            }
        } else {
            group.is_implied = self.options()?;
            self.out += if self.flags.ignore_case {
                "?i:"
            } else {
                "?-i:"
            };
        }
        self.open.push(group);
        self.atom = None;
        Ok(())
    }

    /// Reads `<name>` or `'name'`.
    fn name(&mut self) -> Option<&'a str> {
        let quoted = |open, close| self.rest.strip_prefix(open)?.split_once(close);
        let (name, rest) = quoted('<', '>').or(quoted('\'', '\''))?;
        self.rest = rest;
        Some(name)
    }

    /// Reads the `im-x` of a group, and returns whether a `)` followed it at once.
    fn options(&mut self) -> Result<bool, String> {
        let mut is_on = true;
        loop {
            match class::next(&mut self.rest).ok_or("a `(` is not closed")? {
                'i' => self.flags.ignore_case = is_on,
                'm' => self.flags.dot_all = is_on,
                'x' => self.flags.extended = is_on,
                '-' => is_on = false,
                end @ (':' | ')') => return Ok(end == ')'),
                other => return Err(format!("`(?{other}` is not supported")),
            }
        }
    }

    fn close_implied(&mut self) {
        while self.open.pop_if(|group| group.is_implied).is_some() {
            self.out.push(')');
        }
    }

    fn close_group(&mut self) -> Result<(), String> {
        self.close_implied();
        let group = self.open.pop().ok_or("a `)` closes nothing")?;
        self.out.push(')');
        (self.atom, self.flags) = (Some(group.start), group.outer_flags);
        Ok(())
    }

    fn escape(&mut self) -> Result<String, String> {
        let digits = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        if let Ok(number @ 1..) = self.rest[..digits].parse::<usize>()
            && !self.rest.starts_with('0')
            && number <= self.captures.max(9)
        {
            self.rest = &self.rest[digits..];
            return Ok(format!(r"\k<{number}>"));
        }
        let start = self.rest;
        Ok(match class::next(&mut self.rest) {
            Some(anchor @ ('A' | 'z' | 'b' | 'B' | 'G' | 'K')) => format!(r"\{anchor}"),
            Some('Z') => r"(?=\n?\z)".into(),
            Some('R') => r"(?>\r\n|[\n-\r\x{85}\x{2028}\x{2029}])".into(),
            Some('k') if let Some(name) = self.name() => self.back_reference(name)?,
            Some(other @ ('g' | 'X')) => return Err(format!(r"`\{other}` is not supported")),
            _ => {
                self.rest = start;
                match class::escape(&mut self.rest)? {
                    Escape::Character(character) => class::literal(character),
                    Escape::Set(set) => set,
                }
            }
        })
    }

    fn back_reference(&self, name: &str) -> Result<String, String> {
        if name.parse::<isize>().is_ok() {
            return Ok(format!(r"\k<{name}>"));
        }
        let named = self.names.iter().find(|(known, _)| known == name);
        let (_, numbers) = named.ok_or_else(|| format!("no group is named `{name}`"))?;
        let references: Vec<_> = numbers.iter().rev().map(|n| format!(r"\k<{n}>")).collect();
        Ok(format!("(?:{})", references.join("|")))
    }
}
