//! `@type record_modifier` as an output: the filter, and then a new tag.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::Output;
use logchute_core::{Context, Plugin};
use logchute_event::{Event, Record, Time};
use logchute_ruby::Scope;

use super::retag::{Change, Retagger};
use super::unbuffered::Unbuffered;
use crate::record::Failure;
use crate::record::modifier::{DECLARATIONS, Expression, Modifier};

pub(crate) const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "record_modifier",
    summary: "Changes each record as the filter of this name does, and routes it again under a new tag.",
    parameters: &{
        let [settings, replace] = DECLARATIONS;
        [Settings::DECLARATION, settings, replace]
    },
    configure,
};

parameters! {
    /// Where events go.
    struct Settings {
        /// The new tag. A `${...}` in it sees the new record.
        tag: String,
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Output>, Invalid> {
    let (settings, modifier) = (Settings::read(section), Modifier::read(section, context)?);
    if settings?.tag.is_empty() {
        return Err(section.error("tag", "give the new tag"));
    }
    let tag = modifier.expression(section, "tag")?;
    let change = Tagged {
        tag_changes_record: tag.changes_record(),
        tag,
        modifier,
    };
    let label = context.target_label().map(str::to_owned);
    Ok(Unbuffered::output(
        PLUGIN.name,
        context,
        Retagger { change, label },
    ))
}

struct Tagged {
    modifier: Modifier,
    tag: Expression,
    tag_changes_record: bool,
}

impl Change for Tagged {
    const GROUPS_BY_TAG: bool = true;

    fn change(
        &self,
        tag: &str,
        event: Event<'_>,
        out: &mut Vec<u8>,
        new_tag: &mut Vec<u8>,
    ) -> Result<Time, String> {
        let (start, time) = (out.len(), event.time);
        self.modifier
            .write(tag, event, out)
            .map_err(|it| it.to_string())?;
        let mut changed = Vec::new();
        let mut write_tag = || {
            let mut scope = Scope::new(
                tag,
                Event {
                    time,
                    record: Record::new(&out[start..]),
                },
            );
            if self.tag_changes_record {
                scope.unpack()?;
            }
            scope.write(&self.tag.value(&scope)?, new_tag)?;
            match self.tag_changes_record {
                true => scope.write(&scope.record(), &mut changed),
                false => Ok(()),
            }
        };
        write_tag().map_err(|cause| Failure { name: "tag", cause }.to_string())?;
        if self.tag_changes_record {
            out.splice(start.., changed);
        }
        Ok(time)
    }
}
