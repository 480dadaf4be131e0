//! A matcher for the patterns that cut a line into fields, such as `^(?<host>[^ ]*) (?<rest>.*)$`.
//!
//! It backtracks in Ruby's order, but passes over a run of characters with `memchr`, and keeps only
//! those choices that the next byte allows. It needs no executable memory. It gives up early on a
//! text that needs much backtracking, and leaves that to the other engines.

mod compile;

use crate::pcre::{GaveUp, Offsets, UNSET};

/// How many choices may be open at once.
const MAX_CHOICES: usize = 24;
/// How many bytes may be read again after backtracking: so many for each byte, and a few more.
const REREADS_PER_BYTE: usize = 4;
const BASE_REREADS: usize = 256;
/// What one return to a choice costs, as a number of bytes.
const BACKTRACK_COST: usize = 4;

/// Stands for the end of the text in [`Bytes`].
const END: usize = 256;

/// A set of bytes, which may also hold [`END`].
type Bytes = [bool; END + 1];

/// A pattern that is matched at the start of a text.
pub(super) struct Scanner {
    steps: Vec<Step>,
    groups: usize,
}

struct Step {
    action: Action,
    /// The groups from this number on begin after this step, so a return to it unsets them.
    later_groups: usize,
}

enum Action {
    Byte(u8),
    /// One character, of which the set has every byte.
    Character(Box<Bytes>),
    /// As many characters as possible. It gives some back only if `next` has one of them.
    Greedy(Box<Run>),
    /// As few characters as possible.
    Lazy(Box<Run>),
    /// Goes on at the first step, or else at the second. Each set has what its way can begin with.
    Fork([usize; 2], Box<[Bytes; 2]>),
    Jump(usize),
    Open(usize),
    Close(usize),
    LineStart,
    LineEnd,
    TextStart,
    TextEnd,
    Match,
}

struct Run {
    members: Bytes,
    /// What the rest of the pattern can begin with. It has no byte from the middle of a character.
    next: Bytes,
    overlaps_next: bool,
    /// What the run passes without a choice.
    passed: Span,
}

/// How to find the end of a run.
enum Span {
    ToEnd,
    Until1(u8),
    Until2(u8, u8),
    Until3(u8, u8, u8),
    While(Box<Bytes>),
}

impl Span {
    #[inline(always)]
    fn len_in(&self, text: &[u8]) -> usize {
        let found = match *self {
            Self::ToEnd => None,
            Self::Until1(a) => memchr::memchr(a, text),
            Self::Until2(a, b) => memchr::memchr2(a, b, text),
            Self::Until3(a, b, c) => memchr::memchr3(a, b, c, text),
            Self::While(ref members) => text.iter().position(|&byte| !members[usize::from(byte)]),
        };
        found.unwrap_or(text.len())
    }
}

/// A step to return to. A greedy run may end anywhere in `from..to`, and others go on at `from`.
#[derive(Clone, Copy, Default)]
struct Choice {
    step: usize,
    from: usize,
    to: usize,
}

#[derive(Default)]
struct Choices {
    open: [Choice; MAX_CHOICES],
    len: usize,
}

impl Choices {
    #[inline(always)]
    fn push(&mut self, step: usize, from: usize, to: usize) -> Result<(), GaveUp> {
        *self.open.get_mut(self.len).ok_or(GaveUp)? = Choice { step, from, to };
        self.len += 1;
        Ok(())
    }

    fn pop(&mut self) -> Option<Choice> {
        self.len = self.len.checked_sub(1)?;
        Some(self.open[self.len])
    }
}

impl Scanner {
    /// The groups of the match that begins at the start of `text`, if there is one.
    pub(super) fn captures(&self, text: &str) -> Result<Option<Box<Offsets>>, GaveUp> {
        let (bytes, mut groups) = (text.as_bytes(), vec![[UNSET; 2]; self.groups + 1]);
        let symbol = |at: usize| bytes.get(at).map_or(END, |&byte| byte.into());
        let mut choices = Choices::default();
        let mut rereads = BASE_REREADS + REREADS_PER_BYTE * bytes.len();
        let (mut step, mut at) = (0, 0);
        loop {
            let here = step;
            step += 1;
            let fits = match &self.steps[here].action {
                Action::Byte(byte) => {
                    at += 1;
                    bytes.get(at - 1) == Some(byte)
                }
                Action::Character(members) => {
                    let fits = members[symbol(at)];
                    at = text.ceil_char_boundary(at + 1);
                    fits
                }
                Action::Greedy(run) => {
                    let from = at;
                    at += run.passed.len_in(&bytes[at..]);
                    if run.overlaps_next && at > from {
                        choices.push(here, from, at)?;
                    }
                    true
                }
                Action::Lazy(run) => {
                    at += run.passed.len_in(&bytes[at..]);
                    if run.members[symbol(at)] {
                        choices.push(here, at + 1, at + 1)?;
                    }
                    run.next[symbol(at)]
                }
                Action::Fork(ways, starts) => {
                    let (first, second) = (starts[0][symbol(at)], starts[1][symbol(at)]);
                    if first && second {
                        choices.push(here, at, at)?;
                    }
                    step = ways[usize::from(!first)];
                    first || second
                }
                &Action::Jump(to) => {
                    step = to;
                    true
                }
                &Action::Open(group) => {
                    groups[group][0] = at;
                    true
                }
                &Action::Close(group) => {
                    groups[group][1] = at;
                    true
                }
                // As in Ruby, no line begins after a final newline.
                Action::LineStart => at == 0 || bytes[at - 1] == b'\n' && at < bytes.len(),
                Action::LineEnd => matches!(bytes.get(at), None | Some(b'\n')),
                Action::TextStart => at == 0,
                Action::TextEnd => at == bytes.len(),
                Action::Match => {
                    groups[0] = [0, at];
                    return Ok(Some(groups.into()));
                }
            };
            if !fits {
                let Some(resumed) = self.backtrack(bytes, &mut choices, &mut groups)? else {
                    return Ok(None);
                };
                let cost = BACKTRACK_COST + at.saturating_sub(resumed.1);
                rereads = rereads.checked_sub(cost).ok_or(GaveUp)?;
                (step, at) = resumed;
            }
        }
    }

    /// The step and the offset at which the latest open choice goes on.
    fn backtrack(
        &self,
        bytes: &[u8],
        choices: &mut Choices,
        groups: &mut Offsets,
    ) -> Result<Option<(usize, usize)>, GaveUp> {
        while let Some(Choice { step, from, to }) = choices.pop() {
            let resumed = match &self.steps[step].action {
                Action::Greedy(run) => {
                    let may_follow = |&byte: &u8| run.next[usize::from(byte)];
                    let Some(len) = bytes[from..to].iter().rposition(may_follow) else {
                        continue;
                    };
                    choices.push(step, from, from + len)?;
                    (step + 1, from + len)
                }
                Action::Fork([_, second], _) => (*second, from),
                _ => (step, from),
            };
            groups[self.steps[step].later_groups..].fill([UNSET; 2]);
            return Ok(Some(resumed));
        }
        Ok(None)
    }
}
