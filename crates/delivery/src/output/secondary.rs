//! Reads a `<secondary>`, and checks that it can take its primary's records.

use std::sync::Arc;

use logchute_conf::{Invalid, Section};
use logchute_core::Context;
use logchute_core::api::{Format, Output};
use logchute_core::placeholder::PathTemplate;
use logchute_event::FieldPath;
use parking_lot::Mutex;

use super::Buffered;
use crate::plan::Plan;
use crate::secondary::Secondary;
use crate::settings::Primary;

/// The format of the output whose `<secondary>` is being configured.
#[derive(Default)]
struct PrimaryFormat(Mutex<Option<Arc<dyn Format>>>);

/// If `section` is a `<secondary>`, the format whose records it gets.
pub fn primary_format(section: &Section, context: &Context) -> Option<Arc<dyn Format>> {
    let format = context.per_conf::<PrimaryFormat>().0.lock().clone();
    format.filter(|_| section.name() == "secondary")
}

/// The `<secondary>` of the output `section`, whose `@type` is `kind`. It tells `primary` which
/// further fields to store.
pub fn configure(
    kind: &str,
    section: &Section,
    context: &Context,
    primary: &mut Plan,
) -> Result<Option<Secondary>, Invalid> {
    let Some(inner) = section.section("secondary") else {
        return Ok(None);
    };
    check_section(kind, &inner, context).inspect_err(|_| inner.ignore())?;
    if primary.buffering.retry.retry_forever {
        inner.warn("", "with `retry_forever` nothing ever goes to <secondary>");
    }
    *context.per_conf::<Primary>().0.lock() = Some(primary.buffering.clone());
    *context.per_conf::<PrimaryFormat>().0.lock() = Some(primary.format.clone());
    let output = context.output(&inner, Some(kind))?;
    let buffered: Option<&Buffered> = output.as_any().downcast_ref();
    let buffered = buffered.expect("only outputs with a buffer pass as a secondary");
    let secondary = Secondary {
        plan: buffered.plan.clone(),
        writer: buffered.writer.clone(),
        output,
    };
    let fields = further_fields(primary, &secondary.plan);
    primary.buffering.secondary_fields = fields.map_err(|message| inner.error("path", message))?;
    Ok(Some(secondary))
}

fn check_section(primary_kind: &str, section: &Section, context: &Context) -> Result<(), Invalid> {
    let registry = context.registry();
    let outputs = registry.table::<dyn Output>();
    let kind = outputs.select(section, Some(primary_kind))?.name;
    if kind != primary_kind && !registry.secondaries.contains(&kind) {
        let message = format!(
            "`{kind}` cannot write what `{primary_kind}` has formatted; a <secondary> is of its \
             primary's type, or one of {}",
            registry.secondaries.join(", ")
        );
        return Err(section.error("@type", message));
    }
    for name in ["buffer", "secondary"] {
        if let Some(nested) = section.section(name) {
            let message = format!("a <secondary> cannot have a <{name}> of its own");
            return Err(nested.error("", message));
        }
    }
    let has_own_format = section.section("format");
    if let Some(format) = has_own_format.filter(|it| it.get("@type") != Some("sequence_file")) {
        format.warn("", "no effect: a <secondary> gets its primary's lines");
    }
    Ok(())
}

/// The fields that `secondary` needs beyond those of `primary`, or why it cannot take its records.
fn further_fields(primary: &Plan, secondary: &Plan) -> Result<Vec<FieldPath>, String> {
    if primary.format.container() != secondary.format.container() {
        return Err(
            "a SequenceFile's records fit only another one, and so do Parquet's; give the output \
             and its <secondary> the same <format>"
                .to_owned(),
        );
    }
    let chunk_keys = &primary.buffering.chunk_keys;
    let lacking = |what: &str, key: &str| {
        let keys = [&chunk_keys[..], &[key.to_owned()]].concat().join(",");
        format!(
            "this <secondary> needs {what}, which is no chunk key of its primary; remove it here, \
             or write `<buffer {keys}>` there"
        )
    };
    let wanted = &secondary.destination;
    let has_time = wanted.template().is_some_and(PathTemplate::has_time);
    if has_time && primary.buffering.schedule.slices.is_none() {
        return Err(lacking("the time", "time"));
    }
    let mut further: Vec<FieldPath> = Vec::new();
    for field in wanted.fields() {
        let is_same = |other: &FieldPath| other.steps() == field.steps();
        if primary
            .destination
            .fields()
            .iter()
            .chain(&further)
            .any(is_same)
        {
            continue;
        }
        if !chunk_keys
            .iter()
            .flat_map(|key| key.parse())
            .any(|key| is_same(&key))
        {
            return Err(lacking(&format!("`${{{field}}}`"), &field.to_string()));
        }
        further.push(field.clone());
    }
    Ok(further)
}
