//! `@type rewrite_tag_filter`: routes events again, under a tag made from their fields.

mod template;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, choices, parameters};
use logchute_core::api::{Emitter, Output, Refusal};
use logchute_core::field::Field;
use logchute_core::regexp::{Flags, Regexp, TooSlow, scrub};
use logchute_core::{Context, Plugin, Warning};
use logchute_event::{Event, Record, Value, text};

use super::unbuffered::{Handler, Unbuffered};
use template::Template;

/// The `rewrite_tag_filter` output.
pub const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "rewrite_tag_filter",
    summary: "Routes each event again, under the tag of the first `<rule>` that it meets. An event \
              that meets none, or keeps its tag under a rule without a `label`, is dropped with a warning.",
    parameters: &[Settings::DECLARATION, Rule::DECLARATION],
    configure,
};

choices! {
    /// The order in which events go on.
    enum EmitMode {
        Batch = "batch",
        Record = "record",
    }
}

parameters! {
    /// What holds for all rules.
    struct Settings {
        /// Whether `$1` and the like get a capital first letter, and small ones after it.
        capitalize_regex_backreference: bool = "false",
        /// Taken off the start of the tag, with the dot after it, for the placeholders.
        remove_tag_prefix: Option<String>,
        /// Its first match is taken out of the tag for the placeholders.
        remove_tag_regexp: Option<Regexp>,
        /// `hostname`, or `hostname -s` for the name up to the first dot. No command is run.
        hostname_command: String = "hostname",
        /// `batch` groups the events of a frame by their new tag; `record` keeps their order.
        emit_mode: EmitMode = "batch",
    }

    /// One rule.
    struct Rule in "<rule>" {
        /// The field, by name or as `$.a.b`.
        key: Field,
        /// What to look for in its text. An empty or missing field never matches.
        pattern: Regexp,
        /// The new tag. It may hold `$1`, `${tag}`, `${tag_parts[N]}` and `${hostname}`, and the
        /// last three also as `__TAG__`, `__TAG_PARTS[N]__` and `__HOSTNAME__`.
        tag: String,
        /// The label to route from. Unless set, the output's `@label`, or the one it stands in.
        label: Option<String>,
        /// Whether the rule is met when the pattern does not match.
        invert: bool = "false",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Output>, Invalid> {
    let settings = Settings::read(section)?;
    let hostname = settings.hostname(section, context)?;
    let rule = |own: &Section| {
        let rule = Rule::read(own)?;
        if let Some(label) = rule.label().filter(|label| !context.has_label(label)) {
            return Err(own.error("label", format!("there is no <label {label}>")));
        }
        let template = Template::compile(own, &rule.tag, hostname, !rule.invert)?;
        Ok((rule, template))
    };
    let rules: Vec<_> = section.sections("rule").iter().map(rule).collect();
    if section.has("rewriterule1") {
        let message = "write each rewriterule as a <rule> with `key`, `pattern` and `tag`";
        return Err(section.error("rewriterule1", message));
    }
    if rules.is_empty() {
        return Err(section.error("", "add a <rule> with `key`, `pattern` and `tag`"));
    }
    let rewriter = Rewriter {
        rules: rules.into_iter().collect::<Result<_, _>>()?,
        removal: settings.removal(section)?,
        default_label: context.target_label().map(str::to_owned),
        no_rule_matched: context.warning("no_rule_matched"),
        tag_unchanged: context.warning("tag_unchanged"),
        settings,
    };
    Ok(Unbuffered::output(PLUGIN.name, context, rewriter))
}

impl Settings {
    fn hostname<'a>(&self, section: &Section, context: &'a Context) -> Result<&'a str, Invalid> {
        let hostname = context.hostname();
        match self.hostname_command.as_str() {
            "hostname" => Ok(hostname),
            "hostname -s" => Ok(hostname.split('.').next().unwrap_or(hostname)),
            _ => {
                let message = "only `hostname` and `hostname -s` are known, and no command is \
                               run; put the name in the rule's tag, as in \"#{ENV['NAME']}\"";
                Err(section.error("hostname_command", message))
            }
        }
    }

    fn removal(&self, section: &Section) -> Result<Option<Regexp>, Invalid> {
        let refuse = |reason: String| section.error("remove_tag_prefix", reason);
        match (&self.remove_tag_prefix, &self.remove_tag_regexp) {
            (Some(_), Some(_)) => Err(refuse("keep either this or remove_tag_regexp".into())),
            (Some(prefix), None) => {
                let pattern = format!(r"^{}\.?", fancy_regex::escape(prefix));
                Regexp::new(&pattern, Flags::default())
                    .map(Some)
                    .map_err(refuse)
            }
            (None, pattern) => Ok(pattern.clone()),
        }
    }
}

impl Rule {
    fn label(&self) -> Option<&str> {
        self.label.as_deref().filter(|label| !label.is_empty())
    }
}

struct Rewriter {
    settings: Settings,
    rules: Vec<(Rule, Template)>,
    removal: Option<Regexp>,
    default_label: Option<String>,
    no_rule_matched: Warning,
    tag_unchanged: Warning,
}

/// A label, and a tag.
type Destination<'a> = (Option<&'a str>, String);

impl Rewriter {
    fn shortened(&self, tag: &str) -> Result<String, TooSlow> {
        let mut tag = tag.to_owned();
        if let Some(removal) = &self.removal
            && let Some(found) = removal.find_at(&tag, 0)?
        {
            tag.replace_range(found, "");
        }
        Ok(tag)
    }

    fn destination(
        &self,
        tag: &str,
        record: Record<'_>,
    ) -> Result<Option<Destination<'_>>, TooSlow> {
        let mut scratch = Vec::new();
        for (rule, template) in &self.rules {
            let value = rule.key.get(record).unwrap_or(Value::Nil);
            let text = scrub(text::as_text(value, &mut scratch));
            if (text.is_empty() && !rule.invert) || rule.pattern.is_match(&text)? == rule.invert {
                continue;
            }
            let captures = match template.has_groups() {
                true => rule.pattern.captures(&text)?,
                false => None,
            };
            let group = |number, out: &mut String| {
                let group = captures.as_ref().and_then(|captures| captures.get(number));
                let group = &text[group.unwrap_or_default()];
                match self.settings.capitalize_regex_backreference {
                    true => capitalize(group, out),
                    false => out.push_str(group),
                }
            };
            return Ok(Some((rule.label(), template.expand(tag, group))));
        }
        Ok(None)
    }
}

fn capitalize(text: &str, out: &mut String) {
    let mut characters = text.chars();
    out.extend(characters.next().into_iter().flat_map(char::to_uppercase));
    out.extend(characters.flat_map(char::to_lowercase));
}

impl Handler for Rewriter {
    fn handle(
        &self,
        tag: &str,
        events: &[Event<'_>],
        emitter: &mut dyn Emitter,
    ) -> Result<(), Refusal> {
        let shortened = self.shortened(tag);
        let mut runs: Vec<(Destination<'_>, Vec<Event<'_>>)> = Vec::new();
        let mut latest_run = HashMap::new();
        for &event in events {
            let shortened = shortened.as_ref().map_err(TooSlow::clone);
            let destination = match shortened.and_then(|tag| self.destination(tag, event.record)) {
                Ok(Some(to)) if to.0.is_some() || to.1 != tag => to,
                Ok(Some(_)) => {
                    let message = format_args!(
                        "a rule leaves the tag {tag:?} as it is, so the event is dropped; \
                         give the rule another `tag`, or a `label`"
                    );
                    self.tag_unchanged.raise(1, message);
                    continue;
                }
                Ok(None) => {
                    let message = format_args!(
                        "an event with the tag {tag:?} meets no rule, so it is dropped; \
                         add a last <rule> that every event meets, with `pattern /(?!)/` and `invert true`"
                    );
                    self.no_rule_matched.raise(1, message);
                    continue;
                }
                Err(error) => {
                    emitter.emit_error(tag, event, &error.to_string())?;
                    continue;
                }
            };
            let may_join =
                |run: &usize| self.settings.emit_mode == EmitMode::Batch || run + 1 == runs.len();
            match latest_run.get(&destination).copied().filter(may_join) {
                Some(run) => runs[run].1.push(event),
                None => {
                    latest_run.insert(destination.clone(), runs.len());
                    runs.push((destination, vec![event]));
                }
            }
        }
        runs.iter().try_for_each(|((label, tag), events)| {
            emitter.emit(label.or(self.default_label.as_deref()), tag, events)
        })
    }
}
