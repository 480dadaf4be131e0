//! One pass over a record, without recursion. Bytes are copied only once something has changed.

use std::cell::RefCell;
use std::collections::HashMap;

use logchute_event::text::{float, integer};
use logchute_event::{Cursor, Record, Token, Value, pack};

use super::Unmaskable;
use super::action::Action;
use super::fields::{Place, Selection};
use super::settings::{Rule, RuleSet, Rules, members};
use super::text::{self, Match};

/// After a record of this size, the scratch space is given back.
const MAX_KEPT_RECORD_BYTES: usize = 16 << 10;

/// No detector finds anything in a smaller number.
const SMALLEST_CARD: u64 = 1_000_000_000_000;

/// The extensions that hold a time: Fluentd's, and MessagePack's own.
const TIME_EXTENSIONS: [i8; 2] = [0, -1];

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

#[derive(Default)]
struct Scratch {
    around: Vec<Container>,
    /// The positions in the paths, for each open container in turn.
    positions: Vec<usize>,
    matches: Vec<Match>,
    masked: Vec<u8>,
    number: Vec<u8>,
}

/// A map or an array that is being read.
struct Container {
    is_map: bool,
    len: u32,
    read: u32,
    removed: u32,
    /// Where its header begins and ends in the output, once that is written.
    header: (usize, usize),
    first_position: usize,
    selection: Selection,
}

struct Walk<'a> {
    rules: &'a Rules,
    source: &'a [u8],
    cursor: Cursor<'a>,
    out: &'a mut Vec<u8>,
    /// How much of `source` is in `out`, or has been left out.
    copied: usize,
    /// How often each masked key has come in the map whose header is at an offset.
    masked_keys: Option<HashMap<(usize, Vec<u8>), u32>>,
}

/// Appends the masked record, unless nothing in it matches.
pub(super) fn mask(
    rules: &Rules,
    record: Record<'_>,
    out: &mut Vec<u8>,
) -> Result<bool, Unmaskable> {
    let source = record.bytes();
    let mut walk = Walk {
        rules,
        source,
        cursor: Cursor::new(source),
        out,
        copied: 0,
        masked_keys: None,
    };
    SCRATCH.with_borrow_mut(|scratch| {
        scratch.around.clear();
        scratch.positions.clear();
        let outcome = walk.run(scratch);
        if source.len() > MAX_KEPT_RECORD_BYTES {
            *scratch = Scratch::default();
        }
        outcome
    })?;
    let is_changed = walk.copied > 0;
    if is_changed {
        walk.cut(walk.offset());
    }
    Ok(is_changed)
}

impl<'a> Walk<'a> {
    fn run(&mut self, scratch: &mut Scratch) -> Result<(), Unmaskable> {
        let rules = self.rules;
        let mut selection = Selection {
            chosen: rules.everywhere,
            excepted: 0,
        };
        rules.paths.begin(&mut scratch.positions, &mut selection);
        let Token::Map(len) = self.token()? else {
            return Err(Unmaskable::Malformed);
        };
        let mut open = self.enter(0, (true, len), 0, selection);
        loop {
            if open.read < open.len {
                if let Some(inner) = self.entry(&mut open, scratch)? {
                    scratch.around.push(std::mem::replace(&mut open, inner));
                }
                continue;
            }
            self.correct_length(&open);
            scratch.positions.truncate(open.first_position);
            match scratch.around.pop() {
                Some(outer) => open = outer,
                None => return Ok(()),
            }
        }
    }

    /// Masks the next field or element. If that is a container, it is returned to be read next.
    #[inline(always)]
    fn entry(
        &mut self,
        open: &mut Container,
        scratch: &mut Scratch,
    ) -> Result<Option<Container>, Unmaskable> {
        let (rules, start, index) = (self.rules, self.offset(), i64::from(open.read));
        open.read += 1;
        let key = open.is_map.then(|| self.token()).transpose()?;
        if let Some(Token::Map(_) | Token::Array(_)) = key {
            return Err(Unmaskable::ContainerAsKey);
        }
        let (mut selection, first_position) = (open.selection, scratch.positions.len());
        if first_position > open.first_position {
            let place = match key {
                Some(key) => Place::Key(text_of(key, &mut scratch.number).unwrap_or_default()),
                None => Place::Element(index, index - i64::from(open.len)),
            };
            let positions = &mut scratch.positions;
            (rules.paths).advance(open.first_position, place, positions, &mut selection);
        }
        let mut whole = self.strictest(selection.rules() & rules.whole);
        // A container is looked into if an action is for single values, or an `except` may apply.
        if whole.is_some() && self.is_at_container() {
            let for_all = selection.rules() & rules.whole & !rules.paths.with_except;
            whole = self.strictest(for_all);
            whole = whole.filter(|it| matches!(it.action, Action::Remove | Action::Replace(_)));
        }
        if let Some(rule) = whole.filter(|it| matches!(it.action, Action::Remove)) {
            self.cursor.raw().ok_or(Unmaskable::Malformed)?;
            self.cut(start);
            open.removed += 1;
            rule.matches.add(1);
            scratch.positions.truncate(first_position);
            return Ok(None);
        }
        if let Some(key) = key
            && self.search(key, open.selection.rules(), scratch)?
        {
            self.write_key(start, open, &mut scratch.masked);
        }
        let start = self.offset();
        if let Some(rule) = whole {
            self.mask_whole(start, rule, scratch)?;
        } else {
            let token = self.token()?;
            if let Token::Map(len) | Token::Array(len) = token {
                let shape = (matches!(token, Token::Map(_)), len);
                return Ok(Some(self.enter(start, shape, first_position, selection)));
            }
            if self.search(token, selection.rules(), scratch)? {
                self.cut(start);
                pack::value(self.out, like(token, &scratch.masked));
            }
        }
        scratch.positions.truncate(first_position);
        Ok(None)
    }

    #[inline(always)]
    fn token(&mut self) -> Result<Token<'a>, Unmaskable> {
        match self.cursor.token() {
            Some(token) => Ok(token),
            None => Err(Unmaskable::Malformed),
        }
    }

    #[inline(always)]
    fn offset(&self) -> usize {
        self.source.len() - self.cursor.rest().len()
    }

    fn is_at_container(&self) -> bool {
        matches!(
            { self.cursor }.token(),
            Some(Token::Map(_) | Token::Array(_))
        )
    }

    #[inline(always)]
    fn strictest(&self, set: RuleSet) -> Option<&'a Rule> {
        if set == 0 {
            return None;
        }
        let rules = members(set).map(|number| &self.rules.list[number]);
        rules.min_by_key(|rule| rule.action.leniency())
    }

    /// Copies what comes before `start`, and leaves out what has been read since.
    fn cut(&mut self, start: usize) {
        self.out.extend_from_slice(&self.source[self.copied..start]);
        self.copied = self.offset();
    }

    fn enter(
        &self,
        start: usize,
        (is_map, len): (bool, u32),
        first_position: usize,
        selection: Selection,
    ) -> Container {
        let in_output = |offset: usize| self.out.len() + offset - self.copied;
        Container {
            is_map,
            len,
            read: 0,
            removed: 0,
            header: (in_output(start), in_output(self.offset())),
            first_position,
            selection,
        }
    }

    /// A length only falls, so the header keeps its width.
    fn correct_length(&mut self, container: &Container) {
        if container.removed == 0 {
            return;
        }
        let len = (container.len - container.removed).to_be_bytes();
        match &mut self.out[container.header.0..container.header.1] {
            [marker] => *marker = *marker & 0xf0 | len[3],
            [_, high, low] => [*high, *low] = [len[2], len[3]],
            header => header[1..].copy_from_slice(&len),
        }
    }

    /// Whether a scalar has matches. Its masked text is then in `scratch`.
    #[inline(always)]
    fn search(
        &self,
        token: Token<'_>,
        set: RuleSet,
        scratch: &mut Scratch,
    ) -> Result<bool, Unmaskable> {
        let (rules, set) = (self.rules, set & !self.rules.whole);
        let text = match token {
            _ if set == 0 => return Ok(false),
            Token::Str(text) => text,
            Token::Uint(..SMALLEST_CARD) if set & rules.with_pattern == 0 => return Ok(false),
            Token::Ext(kind, [_, _, _, _] | [_, _, _, _, _, _, _, _])
                if TIME_EXTENSIONS.contains(&kind) =>
            {
                return Ok(false);
            }
            _ => text_of(token, &mut scratch.number).unwrap_or_default(),
        };
        scratch.matches.clear();
        text::find(rules, set, text, &mut scratch.matches)?;
        if scratch.matches.is_empty() {
            return Ok(false);
        }
        for run in scratch.matches.chunk_by(|a, b| a.rule == b.rule) {
            rules.list[run[0].rule].matches.add(run.len() as u64);
        }
        scratch.masked.clear();
        text::rewrite(rules, text, &mut scratch.matches, &mut scratch.masked);
        Ok(true)
    }

    fn mask_whole(
        &mut self,
        start: usize,
        rule: &Rule,
        scratch: &mut Scratch,
    ) -> Result<(), Unmaskable> {
        let value = self.cursor.value().ok_or(Unmaskable::Malformed)?;
        let text = match value {
            Value::Nil => return Ok(()),
            Value::Map(_) | Value::Array(_) => &[],
            _ => logchute_event::text::as_text(value, &mut scratch.number),
        };
        scratch.masked.clear();
        rule.action.write(text, None, &mut scratch.masked);
        rule.matches.add(1);
        self.cut(start);
        pack::str(self.out, &scratch.masked);
        Ok(())
    }

    /// Keys that have become the same are numbered, or only the last would keep its value.
    #[cold]
    fn write_key(&mut self, start: usize, map: &Container, key: &mut Vec<u8>) {
        let keys = self.masked_keys.get_or_insert_default();
        let count = keys.entry((map.header.0, key.clone())).or_default();
        *count += 1;
        if *count > 1 {
            key.push(b'~');
            integer(*count, key);
        }
        self.cut(start);
        pack::str(self.out, key);
    }
}

/// The text of a string, of other bytes or of a number.
fn text_of<'a>(token: Token<'a>, number: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    number.clear();
    match token {
        Token::Str(bytes) | Token::Bin(bytes) | Token::Ext(_, bytes) => return Some(bytes),
        Token::Uint(value) => integer(value, number),
        Token::Int(value) => integer(value, number),
        // JavaScript sends a card number as a float, which would print with an exponent.
        Token::Float(value) if value.fract() == 0.0 && value.abs() < 1e19 => {
            integer(value as i128, number);
        }
        Token::Float(value) => float(value, number),
        Token::Nil | Token::Bool(_) | Token::Array(_) | Token::Map(_) => return None,
    }
    Some(number)
}

/// `masked` in the type of `token`. A number becomes a string.
fn like<'a>(token: Token<'_>, masked: &'a [u8]) -> Value<'a> {
    match token {
        Token::Bin(_) => Value::Bin(masked),
        Token::Ext(kind, _) => Value::Ext(kind, masked),
        _ => Value::Str(masked),
    }
}
