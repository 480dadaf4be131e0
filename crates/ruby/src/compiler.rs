//! From code to programs.

use crate::budget::Budget;
use crate::error::{Raises, SyntaxError, raise};
use crate::eval::Run;
use crate::methods::table;
use crate::node::{Node, Op};
use crate::object::Object;
use crate::parse::Parser;
use crate::scope::Scope;

/// Where code stands, which decides the names that it can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A conf's `"#{...}"`: `hostname`, `worker_id`, `use_nil` and `use_default`.
    Conf,
    /// `record`, `time`, `hostname`, `tag`, `tag_parts`, `tag_prefix` and `tag_suffix`.
    Transformer,
    /// The same, with `tags`, and any field by its bare name.
    Reformer,
    /// `record`, `tag`, `tag_parts`, a `time` that acts as its seconds, and prepared `@names`.
    Modifier,
    /// `prepare_value`, which sets those `@names`.
    Preparation,
}

/// Compiles the expressions of one plugin.
#[derive(Clone, Debug)]
pub struct Compiler {
    pub(crate) place: Place,
    pub(crate) hostname: String,
    pub(crate) prepared: Vec<(String, Node)>,
}

/// Compiled code.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) root: Node,
    pub(crate) locals: usize,
    pub(crate) reads_last_match: bool,
}

impl Compiler {
    /// A compiler for which `hostname` gives this name.
    pub fn new(place: Place, hostname: &str) -> Self {
        Self {
            place,
            hostname: hostname.to_owned(),
            prepared: Vec::new(),
        }
    }

    /// Compiles plain code.
    pub fn code(&self, code: &str) -> Result<Program, SyntaxError> {
        let mut parser = Parser::new(code, self);
        let root = parser.whole()?;
        Ok(Program::new(root, &parser))
    }

    /// Compiles a text with `${...}` in it, which is a string in double quotes without the quotes.
    /// With `keeps_type`, a text that is one `${...}` gives that value as it is.
    pub fn template(&self, text: &str, keeps_type: bool) -> Result<Program, SyntaxError> {
        // Fluentd replaces these everywhere, also in the strings of an expression.
        let pieces: Vec<_> = text.split("${}").map(|it| it.replace("${", "#{")).collect();
        let code = pieces.join("${}");
        let mut parser = Parser::new(&code, self);
        let mut root = parser.template()?;
        let is_whole = text.starts_with("${") && text.matches("${").count() == 1;
        if keeps_type && is_whole && root.operands.len() == 1 {
            root = root.operands.remove(0);
        } else if let Op::Interpolate = root.op {
            root.op = Op::Template;
        }
        Ok(Program::new(root, &parser))
    }

    /// Runs code now, and gives the `@names` that it sets to the programs compiled later.
    pub fn prepare(&mut self, code: &str) -> Result<(), SyntaxError> {
        let compiler = Self::new(Place::Preparation, &self.hostname);
        let mut parser = Parser::new(code, &compiler);
        let program = Program::new(parser.whole()?, &parser);
        let failed = |cause| SyntaxError {
            span: 0..code.len(),
            message: format!("this raises: {cause}"),
        };
        let scope = Scope::without_event();
        let mut run = Run::new(&scope, &program);
        run.eval(&program.root).map_err(failed)?;
        for (name, value) in parser.locals.iter().zip(&run.locals) {
            if name.starts_with('@') {
                let node = constant(value, &run.budget).map_err(failed)?;
                self.prepared.push((name.clone(), node));
            }
        }
        Ok(())
    }
}

/// The node that gives `value`. Plain data is packed, so that an event reads it without a copy.
fn constant(value: &Object<'_>, budget: &Budget) -> Raises<Node> {
    let all = |op, values: Vec<Object<'_>>| {
        let nodes = values.iter().map(|it| constant(it, budget));
        Ok(Node::new(op, nodes.collect::<Raises<_>>()?))
    };
    let is_special = |it: &Object<'_>| {
        use Object::*;
        !matches!(
            it,
            Nil | Bool(_) | Int(_) | Float(_) | Str(_) | Array(_) | Hash(_)
        )
    };
    if !value.has(&is_special, budget, 0)? {
        let mut packed = Vec::new();
        value.pack(&mut packed, budget, 0)?;
        return Ok(Op::Packed(packed).into());
    }
    Ok(Node::from(match value {
        Object::Array(list) => return all(Op::Array, list.items(budget)?),
        Object::Hash(map) => {
            let pairs = map.pairs(budget)?.into_iter();
            return all(Op::Hash, pairs.flat_map(<[_; 2]>::from).collect());
        }
        Object::Range(range) => {
            let excludes_end = range.excludes_end;
            return all(
                Op::Range { excludes_end },
                vec![range.start.clone(), range.end.clone()],
            );
        }
        Object::Big(number) => Op::Int((**number).clone()),
        Object::Symbol(name) => Op::Symbol(name.to_vec()),
        Object::Regexp(regexp) => Op::Regexp(regexp.clone()),
        Object::Class(name) => Op::Class(name),
        Object::Time(time) => Op::Time(time.get()),
        other => return raise(format!("{} cannot be kept; keep its `.to_s`", other.kind())),
    }))
}

impl Program {
    pub(crate) fn new(root: Node, parser: &Parser<'_>) -> Self {
        Self {
            locals: parser.locals.len(),
            reads_last_match: root.has(&|op| matches!(op, Op::LastMatch | Op::Group(_))),
            root,
        }
    }

    /// Its text, if it is nothing but a text.
    pub fn as_literal(&self) -> Option<&[u8]> {
        match &self.root.op {
            Op::Str(text) => Some(text),
            _ => None,
        }
    }

    /// Whether it looks at the record.
    pub fn reads_record(&self) -> bool {
        self.root.has(&|op| matches!(op, Op::Record | Op::Field(_)))
    }

    /// Whether it may change a hash or an array in place. The record then needs [`Scope::unpack`].
    pub fn changes_containers(&self) -> bool {
        self.calls(table::changes_container)
    }

    /// Whether it may change a time in place, as `time.utc` does, and so a value given earlier.
    pub fn changes_time(&self) -> bool {
        self.calls(|name| matches!(name, "utc" | "gmtime" | "localtime"))
    }

    fn calls(&self, is_wanted: fn(&str) -> bool) -> bool {
        self.root
            .has(&|op| matches!(op, Op::Call(name) | Op::CallUnlessNil(name) if is_wanted(name)))
    }
}
