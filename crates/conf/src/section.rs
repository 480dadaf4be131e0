//! The tree, which remembers what has been asked of it.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::draft::Draft;
use crate::report::{Findings, Invalid, Location, Report, did_you_mean, lock, nearest};
use crate::secret::{MASK, looks_secret, mask_credentials, mask_line};
use crate::source::Span;
use crate::value::Value;

/// One `name value` line.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) name: String,
    /// `None` for `use_nil`, and an error where embedded Ruby was refused.
    pub(crate) value: Result<Option<String>, Invalid>,
    pub(crate) name_span: Span,
    pub(crate) value_span: Span,
}

impl Entry {
    /// Its name, fit to be shown: in `password=x` all of that is the name.
    pub(crate) fn shown_name(&self) -> String {
        mask_line(&self.name)
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.shown_name())
    }
}

/// What stands between an opening and a closing tag.
#[derive(Clone, Debug, Default)]
pub(crate) struct Body {
    pub(crate) entries: Vec<Entry>,
    pub(crate) sections: Vec<Section>,
}

/// The names that readers have asked for, present or not.
#[derive(Debug, Default)]
struct Usage {
    parameters: BTreeSet<String>,
    sections: BTreeSet<String>,
    secrets: BTreeSet<String>,
    ignored: bool,
}

#[derive(Debug)]
struct Node {
    name: String,
    argument: String,
    span: Option<Span>,
    body: Body,
    usage: Mutex<Usage>,
    findings: Findings,
}

/// A `<name argument>` with its parameters and sections. Clones share one section.
#[derive(Clone, Debug)]
pub struct Section(Arc<Node>);

impl Section {
    pub(crate) fn new(
        (name, argument): (&str, String),
        span: Option<Span>,
        body: Body,
        findings: Findings,
    ) -> Self {
        Self(Arc::new(Node {
            name: name.into(),
            argument,
            span,
            body,
            usage: Mutex::default(),
            findings,
        }))
    }

    pub(crate) fn root(body: Body, findings: Findings) -> Self {
        Self::new(("ROOT", String::new()), None, body, findings)
    }

    /// `match` in `<match a.**>`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// `a.**` in `<match a.**>`; empty if there is none.
    pub fn argument(&self) -> &str {
        &self.0.argument
    }

    /// Where its opening tag stands.
    pub fn location(&self) -> Option<Location> {
        self.0.span.as_ref().map(Span::locate)
    }

    /// Whether the parameter is set. This does not count as reading it.
    pub fn has(&self, name: &str) -> bool {
        self.entry(name)
            .is_some_and(|entry| entry.value != Ok(None))
    }

    /// Reads a parameter as text.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.read_entry(name)?.value.as_ref().ok()?.as_deref()
    }

    /// Reads a parameter as a `T`, and reports one that is no `T`.
    pub fn value<T: Value>(&self, name: &str) -> Result<Option<T>, Invalid> {
        if T::IS_SECRET {
            lock(&self.0.usage).secrets.insert(name.into());
        }
        let value = self
            .read_entry(name)
            .map_or(Ok(None), |entry| entry.value.clone());
        let Some(text) = value? else {
            return Ok(None);
        };
        let named = |reason| format!("`{name}`: {reason}");
        let value = T::parse(&text).map_err(|reason| self.error(name, named(reason)))?;
        if let Some(doubt) = T::doubt(&text) {
            self.warn(name, named(doubt));
        }
        Ok(Some(value))
    }

    /// Reads every parameter, in order, for sections such as `<record>` whose names are free.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries_or_nil()
            .filter_map(|(name, value)| Some((name, value?)))
    }

    /// The same, with `None` for each that `use_nil` has unset.
    pub fn entries_or_nil(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let names = self.0.body.entries.iter().map(|entry| entry.name.as_str());
        names.map(|name| (name, self.get(name)))
    }

    /// Every parameter, with secrets masked. This does not count as reading them.
    pub fn dump(&self) -> Vec<(String, String)> {
        let usage = lock(&self.0.usage);
        let show = |entry: &Entry| {
            let is_secret = looks_secret(&entry.name) || usage.secrets.contains(&entry.name);
            let value = match &entry.value {
                Ok(None) => return None,
                Ok(Some(value)) if !is_secret => mask_credentials(value),
                _ => MASK.into(),
            };
            Some((entry.shown_name(), value))
        };
        self.0.body.entries.iter().filter_map(show).collect()
    }

    /// The inner section of this name. A second one is an error.
    pub fn section(&self, name: &str) -> Option<Section> {
        let mut found = self.sections(name).into_iter();
        let first = found.next();
        for extra in found {
            extra.error("", format!("only one <{name}> may stand here; join them"));
            extra.ignore();
        }
        first
    }

    /// The inner section of this name, or an empty one, from which defaults can be read.
    pub fn section_or_empty(&self, name: &str) -> Section {
        self.section(name).unwrap_or_else(|| {
            let (span, findings) = (self.0.span.clone(), self.0.findings.clone());
            Self::new((name, String::new()), span, Body::default(), findings)
        })
    }

    /// Lets `read` see only these parameters. The others stay unread, and so are warned about.
    pub fn with_only<T>(&self, names: &[&str], read: impl FnOnce(&Section) -> T) -> T {
        let is_shown = |name: &str| names.contains(&name);
        let entries = self.0.body.entries.iter();
        let body = Body {
            entries: entries.filter(|it| is_shown(&it.name)).cloned().collect(),
            sections: Vec::new(),
        };
        let (span, findings) = (self.0.span.clone(), self.0.findings.clone());
        let view = Self::new((self.name(), self.argument().into()), span, body, findings);
        let result = read(&view);
        let asked = std::mem::take(&mut lock(&view.0.usage).parameters);
        let asked = asked.into_iter().filter(|name| is_shown(name));
        lock(&self.0.usage).parameters.extend(asked);
        result
    }

    /// A copy that can be changed. This does not count as reading anything.
    pub fn draft(&self) -> Draft {
        Draft {
            name: self.name().into(),
            argument: self.argument().into(),
            sections: self.0.body.sections.iter().map(Self::draft).collect(),
            entries: self.0.body.entries.clone(),
            span: self.0.span.clone(),
            findings: self.0.findings.clone(),
        }
    }

    /// The inner sections of this name, in order.
    pub fn sections(&self, name: &str) -> Vec<Section> {
        self.sections_among(&[name])
    }

    /// The inner sections that have any of these names, in order.
    pub fn sections_among(&self, names: &[&str]) -> Vec<Section> {
        let asked = names.iter().map(|&name| name.to_owned());
        lock(&self.0.usage).sections.extend(asked);
        let inner = self.0.body.sections.iter();
        inner
            .filter(|section| names.contains(&section.name()))
            .cloned()
            .collect()
    }

    /// Reports an error at a parameter, or at the opening tag if it is not set.
    pub fn error(&self, parameter: &str, message: impl Display) -> Invalid {
        self.0.findings.error(self.locate(parameter), message)
    }

    /// Reports an error at the bytes `part` of `text`, which stands in a parameter's value.
    pub fn error_within(
        &self,
        parameter: &str,
        text: &str,
        part: Range<usize>,
        message: impl Display,
    ) -> Invalid {
        let is_secret = lock(&self.0.usage).secrets.contains(parameter);
        let entry = self.entry(parameter).filter(|_| !is_secret);
        match entry.and_then(|entry| entry.value_span.narrowed(text, part)) {
            Some(span) => self.0.findings.error(Some(span.locate()), message),
            None => self.error(parameter, message),
        }
    }

    /// Reports a warning at a parameter, or at the opening tag if it is not set.
    pub fn warn(&self, parameter: &str, message: impl Display) {
        self.0.findings.warn(self.locate(parameter), message);
    }

    /// Reports that a required parameter is not set, pointing at its likely misspelling.
    pub fn missing(&self, name: &str) -> Invalid {
        let message = format!("<{}> needs the parameter `{name}`", self.name());
        let present = self.0.body.entries.iter().map(|entry| entry.name.as_str());
        match nearest(name, present).and_then(|typed| self.entry(typed)) {
            Some(typed) => self.0.findings.error(
                Some(typed.name_span.locate()),
                format!(
                    "{message}; is `{}` a misspelling of it?",
                    typed.shown_name()
                ),
            ),
            None => self.error("", message),
        }
    }

    /// Keeps whatever is unread in here from being warned about.
    pub fn ignore(&self) {
        lock(&self.0.usage).ignored = true;
    }

    /// Whether an error has been reported anywhere in the conf.
    pub fn has_errors(&self) -> bool {
        self.0.findings.report().has_errors()
    }

    /// Every finding in the conf, with a warning for whatever is unread in this section.
    pub fn report(&self) -> Report {
        self.warn_of_unread();
        self.0.findings.report()
    }

    fn warn_of_unread(&self) {
        let usage = lock(&self.0.usage);
        if usage.ignored {
            return;
        }
        let place = match self.0.span {
            Some(_) => format!("in this <{}>", self.name()),
            None => "at the top level".into(),
        };
        for entry in &self.0.body.entries {
            if !usage.parameters.contains(&entry.name) {
                let name = entry.shown_name();
                let hint = did_you_mean(&name, usage.parameters.iter().map(String::as_str));
                let message = format!("the parameter `{name}` is not used {place}{hint}");
                self.0
                    .findings
                    .warn(Some(entry.name_span.locate()), message);
            }
        }
        for inner in &self.0.body.sections {
            let name = inner.name();
            if usage.sections.contains(name) {
                inner.warn_of_unread();
            } else {
                let hint = did_you_mean(name, usage.sections.iter().map(String::as_str));
                inner.warn(
                    "",
                    format!("the section <{name}> is not used {place}{hint}"),
                );
            }
        }
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        self.0.body.entries.iter().find(|entry| entry.name == name)
    }

    fn read_entry(&self, name: &str) -> Option<&Entry> {
        lock(&self.0.usage).parameters.insert(name.into());
        self.entry(name)
    }

    fn locate(&self, parameter: &str) -> Option<Location> {
        let Some(entry) = self.entry(parameter) else {
            return self.location();
        };
        Some(match lock(&self.0.usage).secrets.contains(parameter) {
            true => entry.value_span.locate_masked(),
            false => entry.value_span.locate(),
        })
    }
}
