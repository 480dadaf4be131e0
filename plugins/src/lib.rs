//! The inputs, filters, parsers, formats, codecs and outputs of logchute.
//!
//! Each kind has a folder, with a file or a folder for each `@type`. Start with [`table`], which
//! lists them all; `docs/plugins.md` shows how to add one. The traits are in `logchute_core::api`.
//!
//! # Invariants
//!
//! - A plugin gets another plugin from its context's registry. Nothing here imports the table.
//! - What several plugins of different kinds need is in a crate below this one.

// This comes first, since the modules below invoke its macros.
#[macro_use]
mod compat;

pub mod codec;
pub mod filter;
pub mod input;
pub mod output;
pub mod table;

mod advice;
mod format;
mod parse;
mod record;

#[doc(hidden)]
pub use compat::*;
pub use parse::{Header, Parser};

/// Compiles the guide's example.
#[cfg(doctest)]
#[doc = include_str!("../../docs/plugins.md")]
struct Guide;
