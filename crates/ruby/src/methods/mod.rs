//! The methods, by the class of their receiver.
//!
//! Each module's `call` gives `None` for a method that its class lacks or for the wrong arguments.

mod array;
mod encoding;
mod format;
mod hash;
mod library;
mod number;
pub(crate) mod numerals;
mod pattern;
mod search;
mod split;
mod string;
pub(crate) mod table;
mod time;

use std::cmp::Ordering;

use logchute_event::Time;

use crate::error::{Raises, raise};
use crate::eval::Run;
use crate::node::{Node, Op};
use crate::object::Object;
pub(crate) use library::function;
pub(crate) use pattern::compile_regexp;
pub use search::Substitution;

/// What a method gave, if there is such a method.
type Called<'a> = Raises<Option<Object<'a>>>;

pub(crate) fn call<'a>(
    run: &mut Run<'a, '_>,
    receiver: &Object<'a>,
    name: &'static str,
    arguments: &[Object<'a>],
) -> Raises<Object<'a>> {
    let own = match receiver {
        Object::Nil => of_nil(run, name, arguments)?,
        Object::Bool(flag) => of_bool(*flag, name, arguments),
        Object::Int(_) | Object::Big(_) | Object::Float(_) => {
            number::call(&run.budget, receiver, name, arguments)?
        }
        Object::Str(text) => string::call(run, text, name, arguments)?,
        Object::Symbol(text) => string::of_symbol(run, text, name, arguments)?,
        Object::Array(list) => array::call(&run.budget, list, name, arguments)?,
        Object::Hash(map) => hash::call(run, map, name, arguments)?,
        Object::Range(range) => array::of_range(&run.budget, range, name, arguments)?,
        Object::Regexp(regexp) => search::of_regexp(run, regexp, name, arguments)?,
        Object::Match(found) => search::of_match(&run.budget, found, name, arguments)?,
        Object::Time(time) => time::call(&run.budget, time, name, arguments)?,
        Object::EventTime(time) => time::of_event_time(&run.budget, *time, name, arguments)?,
        Object::Ext(kind, payload) => match Time::from_ext(*kind, payload) {
            Some(time) => return call(run, &Object::EventTime(time), name, arguments),
            None => None,
        },
        Object::Class(class) => library::of_class(class, name, arguments)?,
    };
    match own {
        Some(value) => Ok(value),
        None => of_any(run, receiver, name, arguments),
    }
}

fn of_nil<'a>(run: &Run<'a, '_>, name: &str, arguments: &[Object<'a>]) -> Called<'a> {
    Ok(Some(match (name, arguments) {
        // Ruby raises here, but confs rely on record['a']['b'] where `a` is missing.
        ("[]", _) if run.scope.has_event => Object::Nil,
        ("=~", _) => Object::Nil,
        ("to_i", []) => Object::Int(0),
        ("to_f", []) => Object::Float(0.0),
        ("to_a", []) => Vec::new().into(),
        ("to_h", []) => Object::Hash(Default::default()),
        _ => return Ok(of_bool(false, name, arguments)),
    }))
}

fn of_bool<'a>(flag: bool, name: &str, arguments: &[Object<'a>]) -> Option<Object<'a>> {
    let other = arguments.first()?.is_true();
    Some(Object::Bool(match name {
        "&" => flag & other,
        "|" => flag | other,
        "^" => flag ^ other,
        _ => return None,
    }))
}

fn of_any<'a>(
    run: &mut Run<'a, '_>,
    receiver: &Object<'a>,
    name: &'static str,
    arguments: &[Object<'a>],
) -> Raises<Object<'a>> {
    use Object::{Big, Class, EventTime, Float, Int, Str, Symbol, Time};
    let budget = &run.budget;
    let is_ordered = matches!(
        receiver,
        Int(_) | Big(_) | Float(_) | Str(_) | Symbol(_) | Time(_) | EventTime(_)
    );
    Ok(match (name, arguments) {
        ("==" | "===", [other]) => receiver.equals(other, budget, 0)?.into(),
        ("!=", [other]) => (!receiver.equals(other, budget, 0)?).into(),
        ("!", []) => (!receiver.is_true()).into(),
        ("nil?", []) => receiver.is_nil().into(),
        ("to_s", []) => receiver.to_s(budget)?.into(),
        ("<" | "<=" | ">" | ">=", [other]) if is_ordered => {
            let order = match (receiver.as_float(), other.as_float()) {
                // NaN has no order, and yet raises nothing.
                (Some(_), Some(_)) => receiver.compare(other, budget, 0)?,
                _ => Some(receiver.order(other, budget)?),
            };
            let sign = |order| ['<', '=', '>'][(order as i8 + 1) as usize];
            order
                .is_some_and(|it: Ordering| name.contains(sign(it)))
                .into()
        }
        ("<=>", [other]) => receiver
            .compare(other, budget, 0)?
            .map(|it| it as i64)
            .into(),
        ("between?", [least, most]) if is_ordered => {
            (receiver.order(least, budget)?.is_ge() && receiver.order(most, budget)?.is_le()).into()
        }
        ("clamp", [least, most]) if is_ordered => {
            let is_beyond = |value: &Object<'a>, bound: &Object<'a>, side| {
                Ok(!bound.is_nil() && value.order(bound, budget)? == side)
            };
            match () {
                () if !least.is_nil() && is_beyond(least, most, Ordering::Greater)? => {
                    return raise("`clamp` takes the least value first");
                }
                () if is_beyond(receiver, least, Ordering::Less)? => least.clone(),
                () if is_beyond(receiver, most, Ordering::Greater)? => most.clone(),
                () => receiver.clone(),
            }
        }
        ("eql?", [other]) => {
            (receiver.class() == other.class() && receiver.equals(other, budget, 0)?).into()
        }
        ("!~", _) => (!call(run, receiver, "=~", arguments)?.is_true()).into(),
        ("is_a?" | "kind_of?", [Class(class)]) => is_a(receiver, class).into(),
        ("instance_of?", [Class(class)]) => (receiver.class() == *class).into(),
        ("class", []) => Class(receiver.class()),
        ("inspect", []) => receiver.inspect(budget)?.into(),
        ("to_json", []) => receiver.to_json(budget)?.into(),
        ("dup" | "clone" | "freeze", []) => receiver.clone(),
        _ => {
            let advice = match (receiver, run.scope.has_event) {
                (Object::Nil, true) => {
                    "; where a field may be missing, write &. for the dot, or (record['a'] || default)"
                }
                (Object::Nil, false) => "; set the variable, or write ENV.fetch('X', 'default')",
                _ => ", which has no such method for these arguments",
            };
            let dot = if name.starts_with(char::is_alphabetic) {
                "."
            } else {
                ""
            };
            return raise(format!(
                "`{dot}{name}` is called on {}{advice}",
                receiver.kind()
            ));
        }
    })
}

fn is_a(value: &Object<'_>, class: &str) -> bool {
    value.class() == class
        || class == "Object"
        || class == "Numeric" && matches!(value.class(), "Integer" | "Float")
}

/// Refuses at the start a literal argument that is not implemented, and would raise for every event.
pub(crate) fn check_literals(name: &str, arguments: &[Node]) -> Raises<()> {
    let Some(Op::Str(first)) = arguments.first().map(|it| &it.op) else {
        return Ok(());
    };
    match name {
        "force_encoding" => encoding::is_binary(first).map(drop),
        "encode" => encoding::check_target(first),
        "format" => format::check(first),
        _ if name.starts_with("OpenSSL::") => library::digest_named(first).map(drop),
        _ => Ok(()),
    }
}
