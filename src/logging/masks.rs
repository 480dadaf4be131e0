//! Runs the conf's masks over every line of the log, whichever code has logged it.

use std::sync::Arc;

use logchute_core::api::{Addresses, Filter};
use parking_lot::RwLock;
use serde_json::Value;

use super::line::Line;

/// A sender chooses these. IP addresses elsewhere are those of peers and servers, without which a
/// fault cannot be traced.
const SENDERS_FIELDS: [&str; 2] = ["tag", "path"];

static MASKS: RwLock<Vec<Arc<dyn Filter>>> = RwLock::new(Vec::new());

/// Masks the log with these filters from now on.
pub(crate) fn mask_with(filters: Vec<Arc<dyn Filter>>) {
    *MASKS.write() = filters;
}

pub(super) fn has_masks() -> bool {
    !MASKS.read().is_empty()
}

pub(super) fn apply(line: &mut Line) {
    let filters = MASKS.read().clone();
    for mask in filters.iter().filter_map(|filter| filter.mask()) {
        let apply = |text: &mut String, addresses| {
            if let Some(masked) = mask.text(text, addresses) {
                *text = masked;
            }
        };
        apply(&mut line.message, Addresses::Shown);
        for (name, value) in &mut line.fields {
            if let Value::String(text) = value {
                match SENDERS_FIELDS.contains(&name.as_str()) {
                    true => apply(text, Addresses::Masked),
                    false => apply(text, Addresses::Shown),
                }
            }
        }
    }
}
