//! `@type mask`: takes personal data and secrets out of events.
//!
//! - Every rule sees the record as it came, so no rule's result can hide a match from another.
//! - A record without a match is not copied.
//! - A record that cannot be searched to its end is dropped, and nothing of it is logged.
//!
//! `record.rs` walks a record, `fields.rs` says which rules apply where, `text.rs` masks one
//! value, and `detect` holds the scanners.

mod action;
mod detect;
mod fields;
mod record;
mod settings;
#[cfg(test)]
mod tests;
mod text;

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section};
use logchute_core::api::{Addresses, Filter, Filtered, Mask, WITHHELD};
use logchute_core::regexp::TooSlow;
use logchute_core::{Context, Plugin, Warning};
use logchute_event::Event;

use settings::{RuleSettings, Rules, Settings};

pub(crate) const PLUGIN: Plugin<dyn Filter> = Plugin {
    name: "mask",
    summary: "Removes, replaces, shortens or hashes fields and pieces of text, as each `<rule>` \
              says. [Filters](filters.md#mask) has recipes.",
    parameters: &[Settings::DECLARATION, RuleSettings::DECLARATION],
    configure,
};

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Filter>, Invalid> {
    Ok(Arc::new(MaskFilter {
        rules: Rules::configure(section, context)?,
        unmaskable: context.warning("unmaskable").quoting_no_event(),
    }))
}

struct MaskFilter {
    rules: Rules,
    unmaskable: Warning,
}

/// Why a record is dropped. None of these holds any of its text.
#[derive(Debug, thiserror::Error)]
enum Unmaskable {
    #[error(transparent)]
    TooSlow(#[from] TooSlow),
    #[error("one of its keys is itself a map or an array; have the sender use strings as keys")]
    ContainerAsKey,
    #[error("it is not whole MessagePack")]
    Malformed,
}

impl Filter for MaskFilter {
    fn apply(&self, _: &str, event: Event<'_>, rebuilt: &mut Vec<u8>) -> Filtered {
        let start = rebuilt.len();
        match record::mask(&self.rules, event.record, rebuilt) {
            Ok(true) => Filtered::Replace(event.time),
            Ok(false) => Filtered::Keep,
            Err(reason) => {
                rebuilt.truncate(start);
                let message = format_args!("an event cannot be masked, and is dropped: {reason}");
                self.unmaskable.raise(1, message);
                Filtered::Drop
            }
        }
    }

    fn mask(&self) -> Option<&dyn Mask> {
        Some(self)
    }
}

impl Mask for MaskFilter {
    fn text(&self, text: &str, addresses: Addresses) -> Option<String> {
        let (rules, text) = (&self.rules, text.as_bytes());
        let mut matches = Vec::new();
        if text::find(rules, rules.everywhere, text, &mut matches).is_err() {
            return Some(WITHHELD.into());
        }
        if addresses == Addresses::Shown {
            matches.retain(|found| found.detector != Some(detect::Detector::Ip));
        }
        (!matches.is_empty()).then(|| {
            let mut masked = Vec::new();
            text::rewrite(rules, text, &mut matches, &mut masked);
            String::from_utf8_lossy(&masked).into_owned()
        })
    }

    fn suits_unparsed_text(&self) -> bool {
        let rules = &self.rules.list;
        (rules.iter()).all(|rule| !rule.has_keys && rule.pattern.is_none())
    }

    fn matches(&self) -> Vec<(&str, u64)> {
        let rules = self.rules.list.iter();
        Vec::from_iter(rules.map(|rule| (rule.name.as_str(), rule.matches.get())))
    }
}
