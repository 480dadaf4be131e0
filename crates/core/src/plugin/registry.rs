//! The tables of the plugins that are compiled into the program.

use std::any::Any;

use logchute_conf::Section;

use super::Table;

/// Every plugin of the program.
///
/// The crate that has the plugins submits one with [`inventory::submit!`]. That way any
/// [`Context`](super::Context) knows them, though this crate does not depend on that one.
pub struct Registry {
    /// One [`Table`] for each kind of plugin.
    pub tables: &'static [&'static (dyn Any + Sync)],
    /// The outputs that can write records which another output has formatted.
    pub secondaries: &'static [&'static str],
    /// Whole lines of advice on a missing `@type`, given its kind, its name and its section.
    pub advice: fn(&str, &str, &Section) -> String,
}

inventory::collect!(Registry);

impl Registry {
    /// The registry of a program without plugins, such as this crate's tests.
    const EMPTY: Self = Self {
        tables: &[],
        secondaries: &[],
        advice: |_, _, _| String::new(),
    };

    pub(super) fn linked() -> &'static Self {
        let mut submitted = inventory::iter::<Self>.into_iter();
        submitted.next().unwrap_or(&Self::EMPTY)
    }

    /// The plugins that make a `T`, such as a `dyn Format`.
    pub fn table<T: ?Sized + 'static>(&self) -> &'static Table<T> {
        let found = self.tables.iter().find_map(|&table| {
            let table: &dyn Any = table;
            table.downcast_ref()
        });
        found.unwrap_or(&Table {
            kind: "plugin",
            plugins: &[],
        })
    }
}
