//! Reads a `<secondary>`, and checks that it can take its primary's records.

use logchute_conf::{Invalid, Section};
use logchute_core::Context;
use logchute_core::api::Output;

use super::Buffered;
use crate::plan::Plan;
use crate::secondary::Secondary;
use crate::settings::Primary;

/// The `<secondary>` of the output `section`, whose `@type` is `kind`.
pub fn configure(
    kind: &str,
    section: &Section,
    context: &Context,
    primary: &Plan,
) -> Result<Option<Secondary>, Invalid> {
    let Some(inner) = section.section("secondary") else {
        return Ok(None);
    };
    check_section(kind, &inner, context).inspect_err(|_| inner.ignore())?;
    if primary.buffering.retry.retry_forever {
        inner.warn("", "with `retry_forever` nothing ever goes to <secondary>");
    }
    *context.per_conf::<Primary>().0.lock() = Some(primary.buffering.clone());
    let output = context.output(&inner, Some(kind))?;
    let buffered: Option<&Buffered> = output.as_any().downcast_ref();
    let buffered = buffered.expect("only outputs with a buffer pass as a secondary");
    let secondary = Secondary {
        plan: buffered.plan.clone(),
        writer: buffered.writer.clone(),
        output,
    };
    match misfit(primary, &secondary.plan) {
        Some(message) => Err(inner.error("path", message)),
        None => Ok(Some(secondary)),
    }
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

/// Why `secondary` cannot take the records of `primary`, which are known only by their path.
fn misfit(primary: &Plan, secondary: &Plan) -> Option<String> {
    if primary.format.sequence_file() != secondary.format.sequence_file() {
        return Some(
            "a SequenceFile's records fit only another one; give the output and its <secondary> \
             the same <format>"
                .to_owned(),
        );
    }
    let (own, wanted) = (&primary.destination, secondary.destination.template()?);
    let lacking = match own.template() {
        _ if wanted.has_time() && primary.buffering.schedule.slices.is_none() => "the time".into(),
        Some(template) => template.lacks_for(wanted)?,
        None => format!("`${{{}}}`", wanted.fields().first()?),
    };
    Some(format!(
        "the path of this <secondary> needs {lacking}, which the primary's path does not have; \
         remove it here or add it there"
    ))
}
