//! Filters: what a `<filter>` can be.

use logchute_core::Plugin;
use logchute_core::api::Filter;

pub use concat::{held_events, tag_in_key};

/// Declares each module, and lists its `PLUGIN` for the table.
///
/// `cargo fmt` does not look into macros, so format these files with
/// `cargo fmt -- plugins/src/filter/*.rs plugins/src/filter/*/mod.rs`.
macro_rules! filters {
    ($(mod $name:ident;)*) => {
        $(mod $name;)*

        pub(crate) const PLUGINS: &[Plugin<dyn Filter>] = &[$($name::PLUGIN),*];
    };
}

filters! {
    mod concat;
    mod grep;
    mod mask;
    mod obsolete_plugins;
    mod parser;
    mod record_modifier;
    mod record_transformer;
    mod stdout;
}

#[cfg(test)]
mod tests;
