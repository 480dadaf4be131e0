//! What goes wrong at the start, and what goes wrong with an event.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

/// Code that is not run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    /// The bytes of the code that are to blame.
    pub span: Range<usize>,
    /// The cause, and on further lines a form that works. It quotes no string of the code.
    pub message: String,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for SyntaxError {}

/// What a program raised. It names methods and classes, and never a value of the event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exception {
    /// An error, with its cause.
    Error(Cow<'static, str>),
    /// `use_nil` was called.
    UseNil,
    /// `use_default` was called.
    UseDefault,
}

impl fmt::Display for Exception {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Error(cause) => cause,
            Self::UseNil => "`use_nil` is called",
            Self::UseDefault => "`use_default` is called",
        })
    }
}

impl std::error::Error for Exception {}

pub(crate) type Raises<T> = Result<T, Exception>;

pub(crate) fn error(cause: impl Into<Cow<'static, str>>) -> Exception {
    Exception::Error(cause.into())
}

pub(crate) fn raise<T>(cause: impl Into<Cow<'static, str>>) -> Raises<T> {
    Err(error(cause))
}
