//! Makes the output of each `<case>`, and the one of the `<template>` alone.

use std::sync::Arc;

use logchute_conf::{Draft, Invalid, Section, Severity};
use logchute_core::api::Output;
use logchute_core::{Context, Pattern};
use logchute_delivery::folder_name;

use super::Settings;
use super::placeholders::{Translation, vary_ids};
use crate::output::missing;

/// The output of a `<case>`, or of the `<template>` for the tags that no case takes.
pub struct Branch {
    /// The pattern of the case, as typed and as read.
    pub case: Option<(String, Pattern)>,
    pub output: Arc<dyn Output>,
    /// Kept here, since an output's status costs as much as it has waiting files.
    pub name: String,
    pub section: Section,
}

struct Builder<'a> {
    forest: Draft,
    template: Draft,
    settings: &'a Settings,
    context: &'a Context,
}

/// The branches in the order in which they are tried.
pub fn configure(
    section: &Section,
    settings: &Settings,
    context: &Context,
) -> Result<Vec<Branch>, Invalid> {
    let mut templates = section.sections("template");
    let cases = section.sections_among(&["case", "pattern"]);
    templates.iter().chain(&cases).for_each(Section::ignore);
    let template = templates.pop();
    for earlier in templates {
        earlier.warn("", "only the last <template> counts; join them");
    }
    let template = template.unwrap_or_else(|| section.section_or_empty("template"));
    let builder = Builder {
        forest: section.draft(),
        template: template.draft(),
        settings,
        context,
    };
    let cases = reachable(&cases);
    let mut branches = Vec::from_iter(cases.iter().map(|case| builder.case(case)));
    if !cases.iter().any(|case| case.argument() == "**") {
        branches.extend(builder.rest(!cases.is_empty()).transpose());
    }
    branches.into_iter().collect()
}

fn reachable(cases: &[Section]) -> Vec<&Section> {
    let mut reachable: Vec<&Section> = Vec::new();
    for case in cases {
        let pattern = case.argument();
        let covers = |earlier: &&Section| ["**", pattern].contains(&earlier.argument());
        if pattern.split_whitespace().count() != 1 {
            let message = "as in Fluentd, no event gets here: a <case> takes one pattern, such as \
                           `{a,b}.**`";
            case.warn("", message);
        } else if reachable.iter().any(covers) {
            case.warn("", "no event gets here: an earlier <case> takes it first");
        } else {
            reachable.push(case);
        }
    }
    reachable
}

/// Lets a `webhdfs` know the name that stands in its path for this collector.
fn pass_hostname(section: &mut Draft, forest: &Draft) {
    let path = section.get("path").unwrap_or_default();
    if section.get("@type").or(section.get("type")) == Some("webhdfs")
        && section.get("hostname").is_none()
        && !path.contains("%{hostname}")
    {
        section.copy_parameter("hostname", forest, "hostname");
    }
    for inner in &mut section.sections {
        pass_hostname(inner, forest);
    }
}

impl Builder<'_> {
    fn case(&self, case: &Section) -> Result<Branch, Invalid> {
        let typed = case.argument();
        let pattern = typed.parse().map_err(|reason| case.error("", reason))?;
        let (mut draft, mut base) = (case.draft(), self.template.clone());
        vary_ids(&mut base);
        draft.inherit_parameters(&base);
        base.sections.retain(|inherited| {
            let replaces =
                |own: &Draft| own.name == inherited.name && own.argument == inherited.argument;
            inherited.argument.is_empty() || !draft.sections.iter().any(replaces)
        });
        draft.sections.extend(base.sections);
        let draft = self.translate(draft, Some(typed))?;
        self.branch(&draft, Some((typed.into(), pattern)))
    }

    /// The branch for all other tags. A template that leaves a needed parameter to its cases has
    /// none.
    fn rest(&self, has_cases: bool) -> Result<Option<Branch>, Invalid> {
        let draft = self.translate(self.template.clone(), None)?;
        if has_cases && self.is_incomplete(&draft) {
            return Ok(None);
        }
        self.branch(&draft, None).map(Some)
    }

    /// Whether all its faults are things that it lacks, which are reported at its opening tag.
    fn is_incomplete(&self, draft: &Draft) -> bool {
        let trial = draft.finish_apart();
        let _ = self.context.for_trial().output(&trial, None);
        let report = trial.report();
        let mut errors = (report.findings().iter()).filter(|it| it.severity == Severity::Error);
        report.has_errors() && errors.all(|error| error.location == trial.location())
    }

    /// Makes `draft` a `<match>` of the subtype. Its name, and so its buffer, survives edits to
    /// other cases.
    fn translate(&self, mut draft: Draft, case: Option<&str>) -> Result<Draft, Invalid> {
        let (settings, context) = (self.settings, self.context);
        let suffix = case.map(|it| format!(" case {it}")).unwrap_or_default();
        draft.name = "match".into();
        draft.argument = format!("{}{suffix}", context.pattern());
        draft.remove("type");
        draft.copy_parameter("@type", &self.forest, "subtype");
        pass_hostname(&mut draft, &self.forest);
        let translation = Translation {
            context,
            hostname: settings.hostname.as_deref().unwrap_or(context.hostname()),
            separator: &settings.escape_tag_separator,
            word: folder_name(&format!("{}{suffix}", context.name())),
            only_tag: case.filter(|it| !it.contains(['*', '{', '\\', '/'])),
        };
        translation.apply(&mut draft, &settings.subtype)?;
        Ok(draft)
    }

    fn branch(&self, draft: &Draft, case: Option<(String, Pattern)>) -> Result<Branch, Invalid> {
        let section = draft.finish();
        let running = missing::output_or_stand_in(&section, self.context)?;
        // This warns of what the output has not read.
        section.report();
        Ok(Branch {
            case,
            output: running.plugin,
            name: running.name,
            section,
        })
    }
}
