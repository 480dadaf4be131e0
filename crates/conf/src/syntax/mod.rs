//! From bytes to the tree.
//!
//! A fault in the structure ends the parse. Refused Ruby spoils only its own value, so that it is
//! reported together with whatever the plugins find.

mod cursor;
mod literal;
mod parser;
mod reader;
mod ruby;
#[cfg(test)]
mod tests;

pub(crate) use cursor::is_name;
pub(crate) use reader::Reader;
