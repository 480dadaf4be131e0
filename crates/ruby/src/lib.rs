//! A small expression language that reads as Ruby, for `${...}` and `"#{...}"` in a conf.
//!
//! A [`Compiler`] turns code into a [`Program`] at the start. A [`Scope`] holds one event, and runs
//! programs on it. [`embedded`] does both for the conf's own strings.
//!
//! # Invariants
//!
//! - A program gives the value of Ruby 3.4, or raises where Ruby does. `docs/filters.md` lists the
//!   differences, and `tests/real_ruby` compares the two.
//! - A name or a construct that is not implemented is refused by the compiler.
//! - There are no loops, files or processes, and nothing is kept from one event to the next. Depth
//!   and work are bounded, so no event causes a panic or a long run.
//! - An [`Exception`] never quotes a value of the event.
//! - The record is read in the bytes it arrived in, unless a program changes it.
//!
//! Start reading at `node.rs`, then `eval.rs`. `methods/table.rs` lists every method.

mod budget;
mod compiler;
mod conf;
mod error;
mod eval;
mod host;
mod methods;
mod node;
mod object;
mod parse;
mod scope;
mod tag;
#[cfg(test)]
mod tests;

pub use compiler::{Compiler, Place, Program};
pub use conf::{Embedded, embedded};
pub use error::{Exception, SyntaxError};
pub use host::{assume_hostname, hostname};
pub use methods::Substitution;
pub use scope::{Evaluated, Scope};
pub use tag::TagList;
