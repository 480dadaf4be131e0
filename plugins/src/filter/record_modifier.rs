//! `@type record_modifier` as a filter.

use std::sync::Arc;

use logchute_core::Plugin;
use logchute_core::api::{Filter, Filtered};
use logchute_event::Event;

use crate::record::modifier::{DECLARATIONS, Modifier};

pub(crate) const PLUGIN: Plugin<dyn Filter> = Plugin {
    name: "record_modifier",
    summary: "Sets the fields that `<record>` lists, each of which sees those before it. A `${...}` \
              in a value is [Ruby](filters.md#ruby-expressions). Then it removes keys, applies each \
              `<replace>` and converts the encoding.",
    parameters: &DECLARATIONS,
    configure: |section, context| Ok(Arc::new(Modifier::read(section, context)?)),
};

impl Filter for Modifier {
    fn apply(&self, tag: &str, event: Event<'_>, rebuilt: &mut Vec<u8>) -> Filtered {
        let start = rebuilt.len();
        match self.write(tag, event, rebuilt) {
            Ok(()) => Filtered::Replace(event.time),
            Err(failure) => {
                rebuilt.truncate(start);
                failure.into()
            }
        }
    }

    fn failed_record(&self, tag: &str, event: Event<'_>) -> Option<Vec<u8>> {
        self.partly_modified(tag, event)
    }
}
