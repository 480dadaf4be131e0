//! The top level of a conf, and each `<worker>`.
//!
//! One process runs them all. A worker keeps its meaning for routing: the events of its sources
//! meet the rules of the top level, then its own, and never those of another worker.

use std::ops::RangeInclusive;

use logchute_conf::Section;
use logchute_core::api::{Filter, Input};
use logchute_core::{Context, Pattern, Plugins, Running};
use logchute_plugins::input::kafka_folders;
use logchute_plugins::output::missing;
use logchute_plugins::table;

use crate::routing::{Action, LOG_LABEL, Label, ROOT_LABEL, Rule};

/// Sections that are configured together. A section with a fault is reported and left out.
pub(super) struct Scope {
    workers: RangeInclusive<u32>,
    pub(super) inputs: Vec<Running<dyn Input>>,
    rules: Vec<Rule>,
    labels: Vec<(Section, Vec<Rule>)>,
}

impl Scope {
    /// The top level, then each `<worker>`.
    pub(super) fn configure_all(root: &Section, context: &Context) -> Vec<Self> {
        let count = context.system().workers.get();
        let sections = std::iter::once(root.clone()).chain(root.sections("worker"));
        kafka_folders::note_groups(sections.flat_map(|it| it.sections("source")), context);
        let mut scopes = vec![Self::configure(root, 0..=count - 1, context)];
        for section in root.sections("worker") {
            let scope = Self::configure(&section, workers(&section, count), context);
            if scope.inputs.is_empty() && scope.first_worker() > 0 {
                let message = "the sources at the top level feed worker 0, so these rules get \
                    only the events of a <source> in a <worker> of the same number";
                section.warn("", message);
            }
            scopes.push(scope);
        }
        scopes
    }

    pub(super) fn first_worker(&self) -> u32 {
        *self.workers.start()
    }

    pub(super) fn add_plugins(&self, plugins: &mut Plugins) {
        plugins.inputs.extend(self.inputs.iter().cloned());
        for rule in self.all_rules() {
            match &rule.action {
                Action::Filter(filter) => plugins.filters.push(filter.clone()),
                Action::Output(output) => plugins.outputs.push(output.clone()),
            }
        }
    }

    fn all_rules(&self) -> impl Iterator<Item = &Rule> {
        let in_labels = self.labels.iter().flat_map(|(_, rules)| rules);
        self.rules.iter().chain(in_labels)
    }

    pub(super) fn holding_filters(&self) -> impl Iterator<Item = &Running<dyn Filter>> {
        self.all_rules().filter_map(|rule| match &rule.action {
            Action::Filter(filter) if filter.plugin.holder().is_some() => Some(filter),
            _ => None,
        })
    }

    /// The worker whose rules follow `filter`. Its buffer does not say whose source an event is
    /// from, so all workers that can feed it must have the same rules.
    pub(super) fn worker_after(&self, filter: &Running<dyn Filter>, scopes: &[Self]) -> u32 {
        let fed = scopes.iter().filter(|scope| !scope.inputs.is_empty());
        let mut fed = fed
            .map(Self::first_worker)
            .filter(|it| self.workers.contains(it));
        let first = fed.next().unwrap_or(self.first_worker());
        let with_rules = scopes.iter().filter(|it| it.all_rules().next().is_some());
        let differs = |worker| {
            let mut ranges = with_rules.clone().map(|scope| &scope.workers);
            ranges.any(|it| it.contains(&worker) != it.contains(&first))
        };
        if fed.any(differs) {
            let message = "this filter holds events, and workers with different rules share it; \
                           give each <worker> a filter of its own";
            filter.section.error("", message);
        }
        first
    }

    fn configure(section: &Section, workers: RangeInclusive<u32>, context: &Context) -> Self {
        let input = |source: Section| {
            let has_work = context.pipeline().is_for_drain() && kafka_folders::is_source(&source);
            if context.system().without_source && !has_work {
                source.ignore();
                return None;
            }
            context.plugin(&table::INPUTS, &source, None).ok()
        };
        let label = |label: Section| {
            check_label(&label);
            let rules = rules(&label, &context.in_label(label.argument()));
            (label, rules)
        };
        Self {
            workers,
            inputs: section
                .sections("source")
                .into_iter()
                .filter_map(input)
                .collect(),
            rules: rules(section, context),
            labels: section.sections("label").into_iter().map(label).collect(),
        }
    }
}

fn check_label(label: &Section) {
    let fault = match label.argument() {
        "" => "a <label> needs a name, as in <label @ACCESS>",
        ROOT_LABEL => "@ROOT is the name of the top level",
        // This label may be empty, because the events that it discards are also in the log.
        LOG_LABEL => return,
        _ if label.sections("match").is_empty() => {
            "a <label> needs a <match>; to discard events, use `@type null`"
        }
        _ => return,
    };
    label.error("", fault);
}

/// The name of every label in the conf.
pub(super) fn label_names(root: &Section) -> Vec<String> {
    let workers = root.sections("worker");
    let labels = workers
        .iter()
        .chain([root])
        .flat_map(|scope| scope.sections("label"));
    labels.map(|label| label.argument().into()).collect()
}

/// The labels that one worker sees, the top level first.
pub(super) fn labels_of(scopes: &[Scope], worker: u32) -> Vec<Label> {
    let scopes = || {
        scopes
            .iter()
            .filter(|scope| scope.workers.contains(&worker))
    };
    let top_level = scopes().flat_map(|scope| scope.rules.clone()).collect();
    let mut labels = vec![Label::new(ROOT_LABEL, top_level)];
    for (section, rules) in scopes().flat_map(|scope| &scope.labels) {
        let name = section.argument();
        if labels[1..].iter().any(|label| label.name() == name) {
            section.error(
                "",
                format!("there is already a <label {name}>; join the two"),
            );
        }
        labels.push(Label::new(name, rules.clone()));
    }
    labels
}

fn workers(section: &Section, count: u32) -> RangeInclusive<u32> {
    let argument = section.argument();
    let (first, last) = argument.split_once('-').unwrap_or((argument, argument));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last && last < count => first..=last,
        _ => {
            let message = format!(
                "expected a number or a range such as 0-1, below {count}, the `workers` of <system>"
            );
            section.error("", message);
            0..=0
        }
    }
}

fn rules(parent: &Section, context: &Context) -> Vec<Rule> {
    let sections = parent.sections_among(&["filter", "match"]);
    warn_of_unreachable(&sections);
    sections
        .iter()
        .filter_map(|section| rule(section, context))
        .collect()
}

fn rule(section: &Section, context: &Context) -> Option<Rule> {
    let is_open = |word: &str| word.matches('{').count() > word.matches('}').count();
    if section.argument().split_whitespace().any(is_open) {
        section.warn(
            "",
            "a { is not closed; a space ends a pattern, even inside braces",
        );
    }
    let pattern = section.argument().parse::<Pattern>();
    let pattern = pattern.map_err(|reason| section.error("", reason));
    let action = match section.name() {
        "filter" => context
            .plugin(&table::FILTERS, section, None)
            .map(Action::Filter),
        _ => missing::output_or_stand_in(section, context).map(Action::Output),
    };
    Some(Rule {
        pattern: pattern.ok()?.into(),
        action: action.ok()?,
    })
}

fn warn_of_unreachable(sections: &[Section]) {
    for (index, section) in sections.iter().enumerate() {
        let covers = |earlier: &&Section| {
            earlier.name() == "match"
                && ["", "**", section.argument()].contains(&earlier.argument())
        };
        if let Some(at) = sections[..index]
            .iter()
            .find(covers)
            .and_then(Section::location)
        {
            section.warn(
                "",
                format!("no event gets here: the <match> at {at} takes it first"),
            );
        }
    }
}
