//! `"#{...}"` in a conf, which runs once.

use crate::error::{Exception, SyntaxError, error};
use crate::eval::Run;
use crate::parse::Parser;
use crate::{Compiler, Place, Program, Scope};

/// What came of a `#{...}`.
#[derive(Debug)]
pub struct Embedded {
    /// The bytes of the code and of its closing brace.
    pub len: usize,
    /// Its value as text.
    pub value: Result<String, Exception>,
    /// Whether `.to_i` was given a text that is not a whole number, and made one of it.
    pub has_guessed_number: bool,
}

/// Runs the code that `rest` begins with, which follows a `#{`.
pub fn embedded(rest: &str) -> Result<Embedded, SyntaxError> {
    let compiler = Compiler::new(Place::Conf, "");
    let mut parser = Parser::new(rest, &compiler);
    let program = Program::new(parser.closed_by("}")?, &parser);
    let scope = Scope::without_event();
    let mut run = Run::new(&scope, &program);
    let text = run
        .eval(&program.root)
        .and_then(|value| value.to_s(&run.budget));
    let as_utf8 = |bytes| String::from_utf8(bytes).map_err(|_| error("the value is not UTF-8"));
    Ok(Embedded {
        len: parser.at,
        value: text.and_then(|text| as_utf8(text.to_vec())),
        has_guessed_number: run.has_guessed_number,
    })
}
