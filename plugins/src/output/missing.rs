//! Stands in for an output of a type that logchute lacks, under `--allow-missing-outputs`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use logchute_conf::{Invalid, Section, did_you_mean};
use logchute_core::api::{Emitter, Output, Refusal};
use logchute_core::{Context, Plugin, Running, Warning};
use logchute_event::Event;

use super::unbuffered::{Handler, Unbuffered};

/// It is in no table, so a conf cannot name it.
const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "missing",
    summary: "Refuses events.",
    parameters: &[],
    configure,
};

#[derive(Default)]
struct IsAllowed(AtomicBool);

struct Missing {
    reason: String,
    no_output: Warning,
}

/// Lets the conf of `context` have outputs of types that logchute lacks.
pub fn allow(context: &Context) {
    let is_allowed = context.per_conf::<IsAllowed>();
    is_allowed.0.store(true, Ordering::Relaxed);
}

/// Configures a `<match>` or a `<store>`.
pub fn output_or_stand_in(
    section: &Section,
    context: &Context,
) -> Result<Running<dyn Output>, Invalid> {
    let outputs = context.registry().table();
    let is_allowed = context.per_conf::<IsAllowed>().0.load(Ordering::Relaxed);
    match type_of(section) {
        Some((_, name)) if is_allowed && outputs.find(name).is_none() => {
            context.plugin_of(outputs.kind, &PLUGIN, section)
        }
        _ => context.plugin(outputs, section, None),
    }
}

/// The parameter that names the type, and its value.
fn type_of(section: &Section) -> Option<(&'static str, &str)> {
    let key = ["@type", "type"].into_iter().find(|key| section.has(key))?;
    Some((key, section.get(key)?))
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Output>, Invalid> {
    let (key, name) = type_of(section).ok_or_else(|| section.missing("@type"))?;
    let outputs = context.registry().table::<dyn Output>();
    let hint = did_you_mean(name, outputs.plugins.iter().map(|plugin| plugin.name));
    let mut message =
        format!("logchute has no output `{name}`, so events that get here get no ack{hint}");
    if section.name() == "store" && !section.argument().contains("ignore_error") {
        message +=
            "\nthe other stores do not get them either, unless this is a <store ignore_error>";
    }
    section.warn(key, message);
    section.ignore();
    let missing = Missing {
        reason: format!(
            "logchute has no output `{name}` for the <match {}>; change its type, or route them \
             elsewhere",
            context.pattern()
        ),
        no_output: context.warning("no_output"),
    };
    Ok(Unbuffered::output(PLUGIN.name, context, missing))
}

/// Warns of events that have no output, and refuses them so that their sender keeps them.
///
/// A sender without acks keeps nothing, so a refusal would only cost it the other events of its
/// connection too. The refusal does not name the tag, so that the log can fold its repeats.
pub(super) fn turn_away(
    warning: &Warning,
    reason: &str,
    tag: &str,
    events: &[Event<'_>],
    emitter: &dyn Emitter,
) -> Result<(), Refusal> {
    let fate = match emitter.has_ack() {
        true => "get no ack",
        false => "came without an ack and are lost",
    };
    let message = format_args!("events tagged {tag:?} {fate}: {reason}");
    warning.raise(events.len() as u64, message);
    match emitter.has_ack() {
        true => Err(Refusal(format!("events have no output: {reason}"))),
        false => Ok(()),
    }
}

impl Handler for Missing {
    fn writes(&self) -> bool {
        false
    }

    fn handle(
        &self,
        tag: &str,
        events: &[Event<'_>],
        emitter: &mut dyn Emitter,
    ) -> Result<(), Refusal> {
        turn_away(&self.no_output, &self.reason, tag, events, emitter)
    }
}
