//! `@type grep`: keeps or drops events by what their fields match.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, Value as _, parameters};
use logchute_core::api::{Filter, Filtered};
use logchute_core::field::Field;
use logchute_core::regexp::{Flags, Regexp, TooSlow, scrub};
use logchute_core::{Context, Plugin, Warning};
use logchute_event::{Event, Record, text};

pub(crate) const PLUGIN: Plugin<dyn Filter> = Plugin {
    name: "grep",
    summary: "Keeps the events that match every `<regexp>` and no `<exclude>`. Inside `<or>` one \
              `<regexp>` is enough, and inside `<and>` every `<exclude>` must match. The v0.12 \
              forms are `regexp1 KEY PATTERN` and `exclude1 KEY PATTERN`, up to 20.",
    parameters: &[Condition::DECLARATION],
    configure,
};

/// Fluentd knows `regexp1` to `regexp20`.
const OLD_CONDITIONS: usize = 20;

parameters! {
    /// One condition.
    struct Condition in "<regexp> and <exclude>" {
        /// The field, by name or as `$.a.b`. One that is missing is matched as empty.
        key: Field,
        /// What to look for in its text.
        pattern: Regexp,
    }
}

/// As in Fluentd, all `<and>` and `<or>` sections of a kind make up one list.
#[derive(Default)]
struct Conditions {
    keep_if_all: Vec<Condition>,
    keep_if_any: Vec<Condition>,
    drop_if_all: Vec<Condition>,
    drop_if_any: Vec<Condition>,
}

struct Grep {
    conditions: Conditions,
    undecided: Warning,
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Filter>, Invalid> {
    let mut grep = Conditions::default();
    let mut outcomes = vec![
        add_old(&mut grep.keep_if_all, section, "regexp"),
        add_old(&mut grep.drop_if_any, section, "exclude"),
        add(&mut grep.keep_if_all, section, "regexp"),
        add(&mut grep.drop_if_any, section, "exclude"),
    ];
    for group in section.sections_among(&["and", "or"]) {
        let (keep, drop) = match group.name() {
            "and" => (&mut grep.keep_if_all, &mut grep.drop_if_all),
            _ => (&mut grep.keep_if_any, &mut grep.drop_if_any),
        };
        outcomes.extend([add(keep, &group, "regexp"), add(drop, &group, "exclude")]);
        if !group.sections("regexp").is_empty() && !group.sections("exclude").is_empty() {
            let message = "this may hold <regexp> or <exclude> sections, but not both";
            outcomes.push(Err(group.error("", message)));
        }
    }
    outcomes.into_iter().collect::<Result<(), _>>()?;
    Ok(Arc::new(Grep {
        conditions: grep,
        undecided: context.warning("undecided").quoting_no_event(),
    }))
}

fn add(list: &mut Vec<Condition>, holder: &Section, name: &str) -> Result<(), Invalid> {
    let mut outcome = Ok(());
    for section in holder.sections(name) {
        let condition = Condition::read(&section);
        outcome = outcome.and(condition.and_then(|new| push(list, new, &section, "key")));
    }
    outcome
}

fn add_old(list: &mut Vec<Condition>, section: &Section, name: &str) -> Result<(), Invalid> {
    let parse = |text: &str| -> Result<Condition, String> {
        let (key, pattern) = text
            .split_once(' ')
            .ok_or("expected a key, a space and a pattern")?;
        Ok(Condition {
            key: Field::parse(key)?,
            pattern: Regexp::new(pattern, Flags::default())?,
        })
    };
    for name in (1..=OLD_CONDITIONS).map(|number| format!("{name}{number}")) {
        if let Some(text) = section.get(&name) {
            let condition = parse(text).map_err(|reason| section.error(&name, reason))?;
            push(list, condition, section, &name)?;
        }
    }
    Ok(())
}

fn push(
    list: &mut Vec<Condition>,
    new: Condition,
    at: &Section,
    name: &str,
) -> Result<(), Invalid> {
    if list.iter().any(|known| *known.key == *new.key) {
        let message = "this key has such a condition already; join the patterns or add a <filter>";
        return Err(at.error(name, message));
    }
    list.push(new);
    Ok(())
}

/// Why an event is kept without a verdict.
#[derive(Debug, thiserror::Error)]
enum Undecided<'a> {
    #[error("`{}` leads into a value that has no fields", ***.0)]
    Blocked(&'a Field),
    #[error(transparent)]
    TooSlow(TooSlow),
}

/// Whether any of the conditions comes out as `wanted`.
fn any_is<'a>(
    wanted: bool,
    conditions: &'a [Condition],
    record: Record<'_>,
) -> Result<bool, Undecided<'a>> {
    let mut scratch = Vec::new();
    for Condition { key, pattern } in conditions {
        let value = key.dig(record).ok_or(Undecided::Blocked(key))?;
        let found = pattern.is_match(&scrub(text::as_text(value, &mut scratch)));
        if found.map_err(Undecided::TooSlow)? == wanted {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Conditions {
    fn drops(&self, record: Record<'_>) -> Result<bool, Undecided<'_>> {
        Ok(any_is(false, &self.keep_if_all, record)?
            || (!self.keep_if_any.is_empty() && !any_is(true, &self.keep_if_any, record)?)
            || (!self.drop_if_all.is_empty() && !any_is(false, &self.drop_if_all, record)?)
            || any_is(true, &self.drop_if_any, record)?)
    }
}

impl Filter for Grep {
    fn apply(&self, _: &str, event: Event<'_>, _: &mut Vec<u8>) -> Filtered {
        match self.conditions.drops(event.record) {
            Ok(true) => Filtered::Drop,
            Ok(false) => Filtered::Keep,
            // The event is kept, as in Fluentd. Sending it to `@ERROR` as well could store it
            // twice.
            Err(reason) => {
                let message = format_args!("grep keeps an event that it cannot judge: {reason}");
                self.undecided.raise(1, message);
                Filtered::Keep
            }
        }
    }
}
