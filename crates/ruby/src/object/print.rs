//! A value as text, as JSON and as MessagePack.

use logchute_event::json::{self, Style};
use logchute_event::{Time, Value, pack, text};
use logchute_regexp::Regexp;

use super::{List, MAX_JSON_DEPTH, Map, Object, Text};
use crate::budget::Budget;
use crate::error::{Raises, error, raise};

impl<'a> Object<'a> {
    /// The MessagePack value that it is, unless one has to be made.
    fn as_value(&self) -> Option<Value<'_>> {
        Some(match self {
            Self::Nil => Value::Nil,
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Int(number)
            | Self::EventTime(Time {
                seconds: number, ..
            }) => (*number).into(),
            Self::Big(number) => Value::Uint(u64::try_from(&**number).ok()?),
            Self::Float(number) => Value::Float(*number),
            Self::Str(text) if text.is_binary => Value::Bin(text),
            Self::Str(text) => Value::Str(text),
            Self::Array(List::Packed(array)) => Value::Array(*array),
            Self::Hash(Map::Packed(record)) => Value::Map(*record),
            Self::Ext(kind, payload) => Value::Ext(*kind, payload),
            _ => return None,
        })
    }

    pub(crate) fn pack(&self, out: &mut Vec<u8>, budget: &Budget, depth: usize) -> Raises<()> {
        let (start, depth) = (out.len(), budget.visit(depth)?);
        match self {
            _ if let Some(value) = self.as_value() => pack::value(out, value),
            Self::Array(List::Shared(items)) => {
                pack::array(out, items.borrow().len());
                return items
                    .borrow()
                    .iter()
                    .try_for_each(|it| it.pack(out, budget, depth));
            }
            Self::Hash(Map::Shared(pairs)) => {
                pack::map(out, pairs.borrow().len());
                return pairs.borrow().values().try_for_each(|(key, value)| {
                    key.pack(out, budget, depth)?;
                    value.pack(out, budget, depth)
                });
            }
            Self::Big(_) => {
                return raise(
                    "a record cannot hold an Integer of more than 64 bits; write its `.to_s`",
                );
            }
            other => pack::str(out, &*other.to_s(budget)?),
        }
        budget.bytes(out.len() - start)
    }

    pub(crate) fn to_s(&self, budget: &Budget) -> Raises<Text<'a>> {
        let text = match self {
            Self::Str(text) | Self::Symbol(text) => return Ok(text.clone()),
            Self::Nil => return Ok(Text::borrowed(b"")),
            Self::Match(found) => return Ok(found.text.slice(found.whole.clone())),
            Self::Time(time) => time.get().show(false).into_bytes(),
            Self::Regexp(regexp) => {
                let [on, off] = options(regexp);
                let dash = if off.is_empty() { "" } else { "-" };
                format!("(?{on}{dash}{off}:{})", escaped_source(regexp)).into_bytes()
            }
            Self::Range(range) => {
                let dots = if range.excludes_end { "..." } else { ".." };
                [
                    &range.start.to_s(budget)?,
                    dots.as_bytes(),
                    &range.end.to_s(budget)?,
                ]
                .concat()
            }
            Self::Ext(kind, payload) => {
                text::as_text(Value::Ext(*kind, payload), &mut Vec::new()).to_vec()
            }
            _ => return self.inspect(budget),
        };
        Ok(Text::owned(text))
    }

    pub(crate) fn inspect(&self, budget: &Budget) -> Raises<Text<'a>> {
        let mut out = Vec::new();
        self.inspect_to(&mut out, budget, 0)?;
        Ok(Text::owned(out))
    }

    fn inspect_to(&self, out: &mut Vec<u8>, budget: &Budget, depth: usize) -> Raises<()> {
        let (start, depth) = (out.len(), budget.visit(depth)?);
        match self {
            _ if let Some(value) = self.as_value() => text::inspect(value, out),
            Self::Array(list) => {
                return enclose(out, "[, ]", list.items(budget)?, |it, out| {
                    it.inspect_to(out, budget, depth)
                });
            }
            Self::Hash(map) => {
                return enclose(out, "{, }", map.pairs(budget)?, |(key, value), out| {
                    match &key {
                        Self::Symbol(name) => out.extend([&symbol(name)[..], b": "].concat()),
                        _ => key
                            .inspect_to(out, budget, depth)
                            .map(|()| out.extend(b" => "))?,
                    }
                    value.inspect_to(out, budget, depth)
                });
            }
            Self::Range(range) => {
                let is_shown =
                    |end: &Self| !end.is_nil() || range.start.is_nil() && range.end.is_nil();
                for (dots, end) in [
                    (0, &range.start),
                    (2 + usize::from(range.excludes_end), &range.end),
                ] {
                    out.extend(&b"..."[..dots]);
                    if is_shown(end) {
                        end.inspect_to(out, budget, depth)?;
                    }
                }
            }
            Self::Match(found) => {
                out.extend(b"#<MatchData ");
                for (number, group) in found.groups_from(0).iter().enumerate() {
                    match found.names().iter().find(|it| it.1.contains(&number)) {
                        Some((name, _)) => out.extend(format!(" {name}:").bytes()),
                        None if number > 0 => out.extend(format!(" {number}:").bytes()),
                        None => {}
                    }
                    group.inspect_to(out, budget, depth)?;
                }
                out.push(b'>');
            }
            Self::Symbol(name) => out.extend([b":", &symbol(name)[..]].concat()),
            Self::Big(number) => out.extend(number.to_string().bytes()),
            Self::Time(time) => out.extend(time.get().show(true).bytes()),
            Self::Regexp(it) => {
                out.extend(format!("/{}/{}", escaped_source(it), options(it)[0]).bytes())
            }
            Self::Class(name) => out.extend(name.bytes()),
            _ => {}
        }
        budget.bytes(out.len() - start)
    }

    pub(crate) fn to_json(&self, budget: &Budget) -> Raises<Text<'a>> {
        let mut out = Vec::new();
        self.json_to(&mut out, budget, 0)?;
        Ok(Text::owned(out))
    }

    fn json_to(&self, out: &mut Vec<u8>, budget: &Budget, depth: usize) -> Raises<()> {
        let start = out.len();
        match self {
            Self::Array(_) | Self::Hash(_) if depth == MAX_JSON_DEPTH => {
                return raise(format!("JSON is not written more than {depth} levels deep"));
            }
            Self::Array(list) => {
                return enclose(out, "[,]", list.items(budget)?, |it, out| {
                    it.json_to(out, budget, depth + 1)
                });
            }
            Self::Hash(map) => {
                return enclose(out, "{,}", map.pairs(budget)?, |(key, value), out| {
                    Self::Str(key.to_s(budget)?).json_to(out, budget, depth)?;
                    out.push(b':');
                    value.json_to(out, budget, depth + 1)
                });
            }
            Self::Nil => out.extend(b"null"),
            Self::Float(number) if !number.is_finite() => {
                return Err(error("JSON has no Infinity or NaN"));
            }
            Self::Bool(_) | Self::Int(_) | Self::Big(_) | Self::Float(_) | Self::EventTime(_) => {
                return self.inspect_to(out, budget, 0);
            }
            other => {
                let mut packed = Vec::new();
                pack::str(&mut packed, other.to_s(budget)?.utf8()?);
                json::write(&packed, Style::Generate, out);
            }
        }
        budget.bytes(out.len() - start)
    }
}

/// `marks` has the opening bracket, the separator and the closing bracket.
fn enclose<T>(
    out: &mut Vec<u8>,
    marks: &str,
    items: Vec<T>,
    write: impl Fn(T, &mut Vec<u8>) -> Raises<()>,
) -> Raises<()> {
    let (marks, last) = (marks.as_bytes(), marks.len() - 1);
    out.push(marks[0]);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.extend(&marks[1..last]);
        }
        write(item, out)?;
    }
    out.push(marks[last]);
    Ok(())
}

/// A symbol's name, in quotes unless it is a plain one.
fn symbol(name: &[u8]) -> Vec<u8> {
    let stem = name
        .strip_suffix(b"?")
        .or(name.strip_suffix(b"!"))
        .unwrap_or(name);
    let is_word = stem
        .iter()
        .all(|&it| it.is_ascii_alphanumeric() || it == b'_');
    let mut out = Vec::new();
    match is_word && stem.first().is_some_and(|it| !it.is_ascii_digit()) {
        true => out.extend(name),
        false => text::inspect(Value::Str(name), &mut out),
    }
    out
}

/// The letters of the options that are on, and of those that are off.
fn options(regexp: &Regexp) -> [String; 2] {
    let flags = regexp.flags();
    let all = [
        ('m', flags.dot_all),
        ('i', flags.ignore_case),
        ('x', flags.extended),
    ];
    [true, false].map(|state| {
        all.iter()
            .filter(|it| it.1 == state)
            .map(|it| it.0)
            .collect()
    })
}

fn escaped_source(regexp: &Regexp) -> String {
    regexp.source().replace("\\/", "/").replace('/', "\\/")
}
