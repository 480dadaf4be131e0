//! What begins a value: brackets, keywords, variables and constants.

use super::{Parsed, Parser, is_name};
use crate::methods::table;
use crate::node::{Node, Op};
use crate::{Place, TagList};

/// What `require` may name. All of it is there without one.
#[rustfmt::skip]
const LIBRARIES: [&str; 14] = [
    "base64", "cgi", "cgi/escape", "date", "digest", "digest/md5", "digest/sha1", "digest/sha2",
    "json", "openssl", "securerandom", "socket", "time", "uri",
];

#[rustfmt::skip]
const RESERVED: [&str; 26] = [
    "and", "begin", "break", "class", "def", "do", "else", "elsif", "end", "ensure", "for", "in", "lambda",
    "loop", "module", "next", "not", "or", "proc", "rescue", "return", "self", "then", "until", "when", "while",
];

impl Parser<'_> {
    pub(super) fn primary(&mut self) -> Parsed {
        let start = self.at;
        if self.take("(") {
            return self.closed_by(")");
        } else if self.take("[") {
            return self.list("]").and_then(|items| self.node(Op::Array, items));
        } else if self.take("{") {
            return Ok(self.list("}")?.remove(0));
        } else if self.take("$~") {
            return Ok(Op::LastMatch.into());
        } else if self.take("$") {
            let number = self.take_while(is_name).parse().ok().filter(|&it| it > 0);
            let message = "the only global variables are $~, $1, $2 and so on";
            return number
                .map(|it| Op::Group(it).into())
                .ok_or_else(|| self.refuse_from(start, message));
        }
        match self.peek() {
            Some('0'..='9') => self.number(),
            Some('A'..='Z') => self.constant(),
            Some('a'..='z' | '_' | '@') => self.name(),
            _ => self.quoted(),
        }
    }

    fn constant(&mut self) -> Parsed {
        let start = self.at;
        self.take_while(is_name);
        while self.take("::") {
            self.take_while(is_name);
        }
        let name = &self.code[start..self.at];
        Ok(Node::from(match name {
            "Float::INFINITY" => Op::Float(f64::INFINITY),
            "Float::NAN" => Op::Float(f64::NAN),
            "Encoding::UTF_8" => Op::Str("UTF-8".into()),
            "Encoding::BINARY" | "Encoding::ASCII_8BIT" => Op::Str("BINARY".into()),
            _ if self.peek() == Some('(') => return self.function(name, start..self.at),
            _ if let Some(class) = table::class(name) => Op::Class(class),
            _ if self.compiler.place == Place::Reformer
                && !self.sees(".")
                && !name.contains(':') =>
            {
                Op::Field(name.into())
            }
            _ => return Err(self.refuse_from(start, table::instead_of_function(name))),
        }))
    }

    fn name(&mut self) -> Parsed {
        let start = self.at;
        self.take("@");
        self.take_while(is_name);
        let (name, span) = (&self.code[start..self.at], start..self.at);
        let local = self.locals.iter().position(|it| it == name);
        let given = match name {
            "if" | "unless" => return self.conditional(name == "unless"),
            "case" => return self.case(),
            "require" => return self.require(),
            "format" | "sprintf" if self.peek() == Some('(') => {
                return self.function("format", span);
            }
            _ if RESERVED.contains(&name) => {
                self.at = start;
                return Err(self.unexpected("a value"));
            }
            _ => self.given(name),
        };
        let Some(sign) = self.assignment_sign() else {
            let is_field = self.compiler.place == Place::Reformer
                && !name.starts_with('@')
                && self.peek() != Some('(');
            let field = || is_field.then(|| Op::Field(name.into()).into());
            let known = local
                .map(|slot| Op::Local(slot).into())
                .or(given)
                .or_else(field);
            return known.ok_or_else(|| self.refuse(span, self.unknown(name)));
        };
        if name.starts_with('@') && self.compiler.place != Place::Preparation {
            let message = "nothing is kept from one event to the next\n\
                use a name without the @, or set this one in record_modifier's `prepare_value`";
            return Err(self.refuse(span, message));
        }
        // A conf's code may well begin with `hostname = ...`.
        if given.is_some() && (self.compiler.place != Place::Conf || !sign.is_empty()) {
            return Err(self.refuse(
                span,
                format_args!("`{name}` cannot be set; choose another name"),
            ));
        }
        self.assignment(
            sign,
            local.map_or(Op::Nil, Op::Local).into(),
            |this, value| {
                let slot = this
                    .locals
                    .iter()
                    .position(|it| it == name)
                    .unwrap_or_else(|| this.declare(name));
                this.node(Op::Assign(slot), vec![value])
            },
        )
    }

    /// The value of a name that the code has not set itself.
    fn given(&self, name: &str) -> Option<Node> {
        use Place::{Conf, Modifier, Reformer, Transformer};
        Some(Node::from(match (name, self.compiler.place) {
            ("nil", _) => Op::Nil,
            ("true" | "false", _) => Op::Bool(name == "true"),
            ("record", Transformer | Reformer | Modifier) => Op::Record,
            ("tag", Transformer | Reformer | Modifier) => Op::Tag,
            ("tag_parts", Transformer | Reformer | Modifier) | ("tags", Reformer) => {
                Op::TagList(TagList::Parts)
            }
            ("tag_prefix", Transformer | Reformer) => Op::TagList(TagList::Prefixes),
            ("tag_suffix", Transformer | Reformer) => Op::TagList(TagList::Suffixes),
            ("hostname", Transformer | Reformer) => Op::Str(self.compiler.hostname.clone().into()),
            ("time", Transformer | Reformer) => Op::LocalTime,
            ("time", Modifier) => Op::EventTime,
            ("hostname", Conf) => Op::Function("Socket.gethostname"),
            ("worker_id", Conf) => Op::Str("0".into()),
            ("use_nil", Conf) => Op::Function("use_nil"),
            ("use_default", Conf) => Op::Function("use_default"),
            _ => {
                return self
                    .compiler
                    .prepared
                    .iter()
                    .find(|it| it.0 == name)
                    .map(|it| it.1.clone());
            }
        }))
    }

    fn unknown(&self, name: &str) -> String {
        let advice = match self.compiler.place {
            _ if name.starts_with('@') => "set it in record_modifier's `prepare_value`".to_owned(),
            _ if name == "rand" => "SecureRandom.uuid and SecureRandom.hex give random text".to_owned(),
            _ if self.peek() == Some('(') => "the functions are format, Integer, Float, String and Array".to_owned(),
            Place::Conf => "these work: ENV['X'], ENV.fetch('X', 'default'), hostname, worker_id, use_nil, use_default".to_owned(),
            Place::Preparation => "this runs before any event, and can read ENV['X']".to_owned(),
            Place::Modifier if name == "hostname" => "write Socket.gethostname".to_owned(),
            Place::Modifier => format!("a field is record[\"{name}\"]; there are also tag, tag_parts and time"),
            Place::Transformer | Place::Reformer => format!(
                "a field is record[\"{name}\"]; there are also tag, tag_parts, tag_prefix, tag_suffix, time and hostname"
            ),
        };
        format!("the Ruby here has no `{name}`\n{advice}")
    }

    fn require(&mut self) -> Parsed {
        self.skip_blanks();
        let start = self.at;
        match self.nested(Self::primary)?.op {
            Op::Str(name) if LIBRARIES.iter().any(|it| it.as_bytes() == name) => {
                Ok(Op::Bool(false).into())
            }
            _ => {
                let message = format!(
                    "no library is loaded\nparts of these are built in: {}",
                    LIBRARIES.join(", ")
                );
                Err(self.refuse_from(start, message))
            }
        }
    }
}
