//! A section that a plugin puts together from parts of the conf.

use std::fmt::Display;

use crate::report::{Findings, Invalid};
use crate::section::{Body, Entry, Section};
use crate::source::Span;

/// A copy of a section that can be changed. Findings still point at the lines it came from.
#[derive(Clone, Debug)]
pub struct Draft {
    /// `match` in `<match a.**>`.
    pub name: String,
    /// `a.**` in `<match a.**>`.
    pub argument: String,
    /// The inner sections, in order.
    pub sections: Vec<Draft>,
    pub(crate) entries: Vec<Entry>,
    pub(crate) span: Option<Span>,
    pub(crate) findings: Findings,
}

impl Draft {
    /// The text of a parameter.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.entry(name)?.value.as_ref().ok()?.as_deref()
    }

    /// The name and text of each parameter that has one.
    pub fn parameters(&self) -> Vec<(String, String)> {
        let pair = |entry: &Entry| Some((entry.name.clone(), entry.value.clone().ok()??));
        self.entries.iter().filter_map(pair).collect()
    }

    /// Changes the text of a parameter that is there.
    pub fn replace(&mut self, name: &str, value: String) {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.name == name) {
            entry.value = Ok(Some(value));
        }
    }

    /// Unsets a parameter.
    pub fn remove(&mut self, name: &str) {
        self.entries.retain(|entry| entry.name != name);
    }

    /// Sets `name` to the parameter `theirs` of `other`, if it has that.
    pub fn copy_parameter(&mut self, name: &str, other: &Self, theirs: &str) {
        if let Some(entry) = other.entry(theirs) {
            self.remove(name);
            self.entries.push(Entry {
                name: name.into(),
                ..entry.clone()
            });
        }
    }

    /// Adds the parameters of `base` that are not set here.
    pub fn inherit_parameters(&mut self, base: &Self) {
        for entry in &base.entries {
            if self.entry(&entry.name).is_none() {
                self.entries.push(entry.clone());
            }
        }
    }

    /// Reports an error at a parameter, or at the opening tag if it is not set.
    pub fn error(&self, parameter: &str, message: impl Display) -> Invalid {
        self.finish().error(parameter, message)
    }

    /// The section. It is no part of the tree, so [`Section::report`] must be called on it to warn
    /// of what is unread.
    pub fn finish(&self) -> Section {
        self.finish_with(&self.findings)
    }

    /// The same with a report of its own, for trying out whether it is valid.
    pub fn finish_apart(&self) -> Section {
        self.finish_with(&Findings::default())
    }

    fn finish_with(&self, findings: &Findings) -> Section {
        let inner = self.sections.iter().map(|it| it.finish_with(findings));
        let body = Body {
            entries: self.entries.clone(),
            sections: inner.collect(),
        };
        let tag = (self.name.as_str(), self.argument.clone());
        Section::new(tag, self.span.clone(), body, findings.clone())
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name)
    }
}
