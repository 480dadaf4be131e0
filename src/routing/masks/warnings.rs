//! Warnings at the start, for each section that keeps or prints text ahead of a mask.

use std::sync::Arc;

use logchute_conf::Section;
use logchute_core::api::Output;

use super::leads::{Leads, kind_of, peek};
use crate::routing::label::{Label, SharedFilter};
use crate::routing::{ROOT_LABEL, Routes};

impl Routes {
    /// Warns at each filter and output of these routes that lets unmasked text out.
    pub(crate) fn warn_of_unmasked_text(&self) {
        for label in self.labels.iter().filter(|_| self.has_masks) {
            for (index, (_, filter)) in label.filters().iter().enumerate() {
                let what = match filter.kind {
                    "stdout" => "prints events",
                    _ if filter.plugin.holder().is_some() => "stores events in its buffer",
                    _ => continue,
                };
                if let Some(mask) = self.mask_after(label, index, filter.section.argument()) {
                    let fix = "move it after the mask, or put another mask before it";
                    warn(&filter.section, "", what, mask, fix);
                }
            }
            for it in label.matches() {
                let passed = passed(label, it.filters_before, it.section.argument());
                self.check_output(&*it.output, &it.section, label.name(), &passed);
            }
        }
    }

    /// Warns if a `<source>` takes its tags from fields.
    pub(crate) fn warn_of_tags_from_fields(&self, source: &Section, label: Option<&str>) {
        let leads = Leads::To(vec![label.unwrap_or(ROOT_LABEL).into()]);
        if peek(source, "tag_source").is_some_and(|it| it == "record")
            && let Some(mask) = self.masks_in(&leads, &[]).find(is_for_fields)
        {
            warn_of_tag(source, "tag_source", mask);
        }
        if matches!(kind_of(source).as_str(), "tcp" | "udp")
            && let Some(mask) = self.masks_in(&leads, &[]).find(is_for_fields)
        {
            for extract in source.sections("extract") {
                if extract.has("tag_key") {
                    warn_of_tag(&extract, "tag_key", mask);
                }
            }
        }
    }

    fn check_output(
        &self,
        plugin: &dyn Output,
        output: &Section,
        label: &str,
        passed: &[&SharedFilter],
    ) {
        let leads = Leads::of(output, label);
        let for_fields = self.masks_in(&leads, passed).find(is_for_fields);
        match (kind_of(output).as_str(), for_fields) {
            ("copy", _) => {
                let mask = self.masks_in(&leads, passed).next();
                for (store, plugin) in output.sections("store").into_iter().zip(plugin.stores()) {
                    let leads = Leads::of(&store, label);
                    let is_masked = self.masks_in(&leads, passed).next().is_some();
                    match mask.filter(|_| !is_masked && kind_of(&store) != "null") {
                        Some(mask) => {
                            let fix = "if it should get masked ones, put the mask before the copy";
                            warn(&store, "", "gets events", mask, fix);
                        }
                        None => self.check_output(&*plugin, &store, label, passed),
                    }
                }
            }
            ("forest", _) => {
                let branches = plugin.store_sections().unwrap_or_default();
                for (branch, plugin) in branches.iter().zip(plugin.stores()) {
                    self.check_output(&*plugin, branch, label, passed);
                }
            }
            ("rewrite_tag_filter", Some(mask)) => {
                let has_group = |tag: String| {
                    let mut after_dollars = tag.split('$').skip(1);
                    after_dollars.any(|it| it.starts_with(|first: char| first.is_ascii_digit()))
                };
                for rule in output.sections("rule") {
                    if peek(&rule, "tag").is_some_and(has_group) {
                        warn_of_tag(&rule, "tag", mask);
                    }
                }
            }
            ("record_modifier" | "record_reformer", Some(mask)) => {
                for name in ["tag", "output_tag"] {
                    if peek(output, name).is_some_and(|tag| may_read_field(&tag)) {
                        warn_of_tag(output, name, mask);
                    }
                }
            }
            _ => {}
        }
    }

    /// A mask that events with the tags `pattern` may meet after the filter with this number.
    fn mask_after<'a>(
        &'a self,
        label: &'a Label,
        index: usize,
        pattern: &str,
    ) -> Option<&'a SharedFilter> {
        let mut later = label.filters()[index + 1..].iter().map(|(_, it)| it);
        let in_label = later.find(|it| is_mask(it) && may_overlap(pattern, it.section.argument()));
        let matches = label.matches().iter();
        let mut matches = matches
            .filter(|it| it.filters_before > index && may_overlap(pattern, it.section.argument()));
        let passed = passed(label, index, pattern);
        in_label.or_else(|| matches.find_map(|it| self.masks_in(&it.leads, &passed).next()))
    }

    fn masks_in<'a>(
        &'a self,
        leads: &Leads,
        passed: &[&SharedFilter],
    ) -> impl Iterator<Item = &'a SharedFilter> {
        let labels = self.reached(leads).into_iter();
        let filters = labels.flat_map(|label| self.labels[label].filters());
        let is_new = |filter: &&SharedFilter| !passed.iter().any(|it| Arc::ptr_eq(it, filter));
        filters.map(|(_, it)| it).filter(is_mask).filter(is_new)
    }
}

/// Those of the first `count` filters that every event with the tags `pattern` has been through.
fn passed<'a>(label: &'a Label, count: usize, pattern: &str) -> Vec<&'a SharedFilter> {
    let covers = |it: &&SharedFilter| ["", "**", pattern].contains(&it.section.argument());
    let filters = label.filters()[..count].iter().map(|(_, it)| it);
    filters.filter(covers).collect()
}

fn is_mask(filter: &&SharedFilter) -> bool {
    filter.plugin.mask().is_some()
}

/// Whether a `${...}` in a tag is more than a plain placeholder. A bare name may be a field.
fn may_read_field(tag: &str) -> bool {
    const PLAIN: [&str; 6] = [
        "tag",
        "tags",
        "tag_parts",
        "tag_prefix",
        "tag_suffix",
        "hostname",
    ];
    let is_of_index = |it: char| it.is_ascii_digit() || "[]-".contains(it);
    let mut codes = tag
        .split("${")
        .skip(1)
        .filter_map(|it| it.split('}').next());
    codes.any(|code| !PLAIN.contains(&code.trim_end_matches(is_of_index)))
}

fn is_for_fields(filter: &&SharedFilter) -> bool {
    (filter.plugin.mask()).is_some_and(|mask| !mask.suits_unparsed_text())
}

fn warn_of_tag(section: &Section, parameter: &str, mask: &SharedFilter) {
    let fix = "rules with `keys` do not apply to a tag, so take no masked field for it";
    warn(section, parameter, "makes tags from fields", mask, fix);
}

fn warn(section: &Section, parameter: &str, what: &str, mask: &SharedFilter, fix: &str) {
    let at = mask.section.location().map(|at| format!(" at {at}"));
    let (name, at) = (section.name(), at.unwrap_or_default());
    let message = format!("this <{name}> {what} unmasked, ahead of the mask{at}\n{fix}");
    section.warn(parameter, message);
}

/// False only if no tag fits both, as far as the text before their wildcards shows.
fn may_overlap(left: &str, right: &str) -> bool {
    fn prefixes(patterns: &str) -> Vec<&str> {
        let words = patterns.split_whitespace();
        let literal = words.filter_map(|word| word.split(['*', '{', '/', '\\']).next());
        let prefixes = Vec::from_iter(literal.map(|it| it.trim_end_matches('.')));
        if prefixes.is_empty() {
            vec![""]
        } else {
            prefixes
        }
    }
    let right = prefixes(right);
    (prefixes(left).iter()).any(|a| right.iter().any(|b| a.starts_with(b) || b.starts_with(a)))
}
