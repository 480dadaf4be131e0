//! The part of Ruby that confs use in `"#{...}"`. Anything else is refused, never guessed.

use super::cursor::{Cursor, is_name};
use super::literal::Literal;
use crate::report::Invalid;

/// Each level of nested expressions recurses, so the depth is bounded.
const MAX_DEPTH: usize = 32;

/// The methods of the subset. Whether code is in it must not depend on the environment.
const METHODS: [&str; 8] = [
    "first", "last", "to_s", "to_i", "strip", "downcase", "upcase", "split",
];

const SUPPORTED: &str = "these work: ENV['X'], ENV.fetch('X', 'default'), a || b, \
    Socket.gethostname, hostname, worker_id, use_nil, use_default\n\
    work out anything else before the start, and pass it in an environment variable";

/// The value of an expression. The last two are exceptions, which a `||` before them may skip.
enum Object {
    Nil,
    Text(String),
    List(Vec<String>),
    Unset(Literal),
    Raised(String),
}

/// Evaluates the code after a `#{`, and moves past its `}`.
pub(super) fn embedded(cursor: &mut Cursor<'_>) -> Result<Literal, Invalid> {
    let start = cursor.offset - "#{".len();
    let code_start = cursor.offset;
    let object = Evaluator { cursor, depth: 0 }.closed_by("}");
    let message = match object {
        Some(Object::Nil) => return Ok(Literal::Text(String::new())),
        Some(Object::Text(text)) => return Ok(Literal::Text(text)),
        Some(Object::Unset(literal)) => return Ok(literal),
        Some(Object::Raised(message)) => message,
        Some(Object::List(_)) | None => {
            cursor.offset = code_start;
            skip_code(cursor).ok_or_else(|| cursor.error(start, "this `#{` is never closed"))?;
            // The line is shown beside this, masked if it holds a secret; so name only the start.
            let code = cursor.since(code_start).trim_start();
            let head = code.split(['\'', '"', '}', '\n']).next().unwrap_or(code);
            let cut = if head.len() + 1 < code.len() {
                "..."
            } else {
                ""
            };
            format!("logchute does not run the embedded Ruby `{head}{cut}`\n{SUPPORTED}")
        }
    };
    Ok(Literal::Refused(cursor.error(start, message)))
}

fn skip_code(cursor: &mut Cursor<'_>) -> Option<()> {
    let mut depth = 1_usize;
    while depth > 0 {
        match cursor.advance()? {
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
    }
    Some(())
}

/// Each method gives `None` for code outside the subset.
struct Evaluator<'a, 'source> {
    cursor: &'a mut Cursor<'source>,
    depth: usize,
}

impl Evaluator<'_, '_> {
    fn eat(&mut self, token: &str) -> bool {
        self.cursor.take_while(|c| c.is_ascii_whitespace());
        self.cursor.eat(token)
    }

    fn closed_by(&mut self, token: &str) -> Option<Object> {
        let object = self.expression()?;
        self.eat(token).then_some(object)
    }

    fn expression(&mut self) -> Option<Object> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let mut object = self.call_chain()?;
        while self.eat("||") || self.eat("or ") {
            let fallback = self.call_chain()?;
            if matches!(object, Object::Nil) {
                object = fallback;
            }
        }
        self.depth -= 1;
        Some(object)
    }

    fn call_chain(&mut self) -> Option<Object> {
        let mut object = self.primary()?;
        loop {
            object = if self.eat(".") {
                self.method(object)?
            } else if self.eat("[") {
                let index = self.text_closed_by("]")?.parse().ok()?;
                item(object, index)?
            } else {
                return Some(object);
            };
        }
    }

    fn primary(&mut self) -> Option<Object> {
        if self.eat("(") {
            return self.closed_by(")");
        }
        if let Some(quote @ ('\'' | '"')) = self.cursor.peek() {
            return self.string(quote);
        }
        let word = self.cursor.take_while(is_name);
        match word {
            "ENV" if self.eat("[") => Some(variable(&self.text_closed_by("]")?)),
            "ENV" if self.eat(".fetch(") => self.fetch(),
            "Socket" if self.eat(".gethostname") => {
                self.eat("()");
                Some(host_name())
            }
            "hostname" => Some(host_name()),
            "worker_id" => Some(Object::Text("0".into())),
            "use_nil" => Some(Object::Unset(Literal::Nil)),
            "use_default" => Some(Object::Unset(Literal::Default)),
            "nil" => Some(Object::Nil),
            "true" => Some(Object::Text(word.into())),
            // `||` skips a `false`, which is not modelled, so it is accepted only as the last operand.
            "false" if !self.eat("||") && !self.eat("or ") => Some(Object::Text(word.into())),
            _ => {
                let is_octal = word.len() > 1 && word.starts_with('0');
                let number: u64 = word.replace('_', "").parse().ok().filter(|_| !is_octal)?;
                Some(Object::Text(number.to_string()))
            }
        }
    }

    fn string(&mut self, quote: char) -> Option<Object> {
        self.cursor.advance();
        let (mut text, mut exception) = (String::new(), None);
        loop {
            match self.cursor.advance()? {
                end if end == quote => return exception.or(Some(Object::Text(text))),
                '\\' => text.push(self.cursor.advance().filter(|&c| c == quote || c == '\\')?),
                '#' if quote == '"' && self.cursor.eat("{") => match self.closed_by("}")? {
                    Object::Text(inner) => text.push_str(&inner),
                    Object::Nil => {}
                    Object::List(_) => return None,
                    raised => exception = exception.or(Some(raised)),
                },
                character => text.push(character),
            }
        }
    }

    fn text_closed_by(&mut self, token: &str) -> Option<String> {
        match self.closed_by(token)? {
            Object::Text(text) => Some(text),
            _ => None,
        }
    }

    fn fetch(&mut self) -> Option<Object> {
        let Object::Text(name) = self.expression()? else {
            return None;
        };
        let fallback = if self.eat(",") {
            self.closed_by(")")?
        } else if !self.eat(")") {
            return None;
        } else if self.eat("{") {
            self.closed_by("}")?
        } else {
            Object::Raised(format!("the environment variable {name} is not set"))
        };
        Some(match variable(&name) {
            Object::Nil => fallback,
            value => value,
        })
    }

    fn method(&mut self, receiver: Object) -> Option<Object> {
        let name = self.cursor.take_while(is_name);
        if !METHODS.contains(&name) {
            return None;
        }
        let separator = match name {
            "split" if self.eat("(") => Some(self.text_closed_by(")")?),
            _ => None,
        };
        Some(match (name, receiver) {
            (_, exception @ (Object::Unset(_) | Object::Raised(_))) => exception,
            ("to_s", Object::Nil) => Object::Text(String::new()),
            ("to_i", Object::Nil) => Object::Text("0".into()),
            (_, Object::Nil) => called_on_nil(&format!(".{name}")),
            ("first", list) => item(list, 0)?,
            ("last", Object::List(mut items)) => items.pop().map_or(Object::Nil, Object::Text),
            ("to_s", text @ Object::Text(_)) => text,
            ("to_i", Object::Text(text)) => match text.trim().parse::<i64>() {
                Ok(number) => Object::Text(number.to_string()),
                Err(_) => Object::Raised("`.to_i` is given a text that is no whole number".into()),
            },
            ("strip", Object::Text(text)) => Object::Text(text.trim_ascii().into()),
            ("downcase", Object::Text(text)) => Object::Text(text.to_lowercase()),
            ("upcase", Object::Text(text)) => Object::Text(text.to_uppercase()),
            ("split", Object::Text(text)) => {
                // Ruby gives these two separators meanings of their own.
                let separator = separator.filter(|text| !matches!(text.as_str(), "" | " "))?;
                let text = text.trim_end_matches(&separator);
                Object::List(text.split_terminator(&separator).map(Into::into).collect())
            }
            _ => return None,
        })
    }
}

fn item(list: Object, index: usize) -> Option<Object> {
    match list {
        Object::List(items) => Some(
            items
                .into_iter()
                .nth(index)
                .map_or(Object::Nil, Object::Text),
        ),
        Object::Nil => Some(called_on_nil(&format!("[{index}]"))),
        Object::Text(_) => None,
        exception @ (Object::Unset(_) | Object::Raised(_)) => Some(exception),
    }
}

fn called_on_nil(call: &str) -> Object {
    Object::Raised(format!(
        "`{call}` is called on nil; set the variable, or write ENV.fetch('X', 'default')"
    ))
}

fn variable(name: &str) -> Object {
    match std::env::var(name) {
        Ok(value) => Object::Text(value),
        Err(std::env::VarError::NotPresent) if name == "SERVERENGINE_WORKER_ID" => {
            Object::Text("0".into())
        }
        Err(std::env::VarError::NotPresent) => Object::Nil,
        Err(_) => Object::Raised(format!("the environment variable {name} is not UTF-8")),
    }
}

fn host_name() -> Object {
    match hostname::get() {
        Ok(name) => Object::Text(name.to_string_lossy().into_owned()),
        Err(error) => Object::Raised(format!("cannot learn the host name: {error}")),
    }
}
