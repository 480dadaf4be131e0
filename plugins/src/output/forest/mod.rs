//! `@type forest`: outputs from a `<template>` and its `<case>`s.
//!
//! Fluentd's plugin makes an output for each tag, at its first event. This one makes an output for
//! each case, at the start, and leaves the tag to that output's own placeholders. So the conf is
//! checked and every backlog drains without an event, and nothing grows with the number of tags.

mod branches;
mod chunks;
mod placeholders;
mod staging;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::join_all;
use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{BoxFuture, Output, OutputStatus, Staging, StartError};
use logchute_core::{Context, Plugin, Warning};

use super::unbuffered;
use branches::Branch;

/// The `forest` output.
pub const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "forest",
    summary: "Gives each event to an output of type `subtype`, whose parameters are those of the \
        first `<case PATTERN>` that fits its tag, laid over the `<template>`. \
        [Configuration](configuration.md#forest) lists the placeholders.",
    parameters: &[Settings::DECLARATION],
    configure,
};

parameters! {
    /// The cases, the placeholders and the output all see the tag after the two prefixes are applied.
    struct Settings {
        /// The `@type` of the outputs.
        subtype: String,
        /// Taken off the start of the tag, with the dot after it.
        remove_prefix: Option<String>,
        /// Then put before the tag, with a dot after it.
        add_prefix: Option<String>,
        /// The value of `${hostname}`, if not this machine's name.
        hostname: Option<String>,
        /// What stands for each dot in `${escaped_tag}`.
        escape_tag_separator: String = "_",
    }
}

/// A `forest` output.
pub struct Forest(Arc<Routes>);

struct Routes {
    settings: Settings,
    branches: Vec<Branch>,
    status: OutputStatus,
    no_case: Warning,
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Output>, Invalid> {
    let settings = Settings::read(section)?;
    // These would end a placeholder of a path, or be read as the time in one.
    if settings.escape_tag_separator.contains(['}', '*', '%']) {
        let message = "the separator cannot hold `}`, `*` or `%`; use one such as `_`, `-` or `/`";
        return Err(section.error("escape_tag_separator", message));
    }
    Ok(Arc::new(Forest(Arc::new(Routes {
        branches: branches::configure(section, &settings, context)?,
        status: unbuffered::status(PLUGIN.name, context),
        no_case: context.warning("no_output"),
        settings,
    }))))
}

impl Routes {
    fn rewrite<'a>(&'a self, tag: &'a str) -> Cow<'a, str> {
        let removed = self.settings.remove_prefix.as_deref();
        let rest = removed.and_then(|prefix| tag.strip_prefix(prefix)?.strip_prefix('.'));
        let rest = rest.filter(|rest| !rest.is_empty()).unwrap_or(tag);
        match &self.settings.add_prefix {
            Some(added) if removed == Some(tag) || tag.is_empty() => added.into(),
            Some(added) => format!("{added}.{rest}").into(),
            None => rest.into(),
        }
    }

    /// The number of the branch that takes a rewritten tag.
    fn branch_for(&self, tag: &str) -> Option<usize> {
        let takes = |branch: &Branch| branch.case.as_ref().is_none_or(|(_, it)| it.matches(tag));
        self.branches.iter().position(takes)
    }
}

impl Forest {
    /// Each output with a tag to try it with: `tag` as it is rewritten, or for a `<case>` that does
    /// not fit that, what `tag_for` makes of its pattern.
    pub fn samples(
        &self,
        tag: &str,
        tag_for: fn(&str) -> String,
    ) -> Vec<(Arc<dyn Output>, String)> {
        let tag = self.0.rewrite(tag);
        let sample = |branch: &Branch| match &branch.case {
            Some((typed, pattern)) if !pattern.matches(&tag) => tag_for(typed),
            _ => tag.to_string(),
        };
        let branches = self.0.branches.iter();
        branches.map(|it| (it.output.clone(), sample(it))).collect()
    }

    fn outputs(&self) -> impl Iterator<Item = &Arc<dyn Output>> {
        self.0.branches.iter().map(|branch| &branch.output)
    }
}

impl Output for Forest {
    fn start(&self) -> BoxFuture<'_, Result<(), StartError>> {
        Box::pin(async {
            for branch in &self.0.branches {
                branch.output.start().await?;
            }
            Ok(())
        })
    }

    fn stage(&self) -> Box<dyn Staging> {
        Box::new(staging::Shares::new(self.0.clone()))
    }

    fn flush(&self) {
        self.outputs().for_each(|output| output.flush());
    }

    fn drained(&self) -> BoxFuture<'_, ()> {
        Box::pin(join_all(self.outputs().map(|output| output.drained())).map(drop))
    }

    fn stop(&self, deadline: Instant) -> BoxFuture<'_, ()> {
        Box::pin(join_all(self.outputs().map(|output| output.stop(deadline))).map(drop))
    }

    fn status(&self) -> OutputStatus {
        self.0.status.clone()
    }

    fn stores(&self) -> Vec<Arc<dyn Output>> {
        self.outputs().cloned().collect()
    }

    fn store_sections(&self) -> Option<Vec<Section>> {
        let branches = self.0.branches.iter();
        Some(branches.map(|branch| branch.section.clone()).collect())
    }

    fn store_for(&self, tag: &str) -> Option<&str> {
        let branch = self.0.branch_for(&self.0.rewrite(tag))?;
        Some(&self.0.branches[branch].name)
    }

    fn as_any(&self) -> &dyn std::any::Any {
        self
    }
}
