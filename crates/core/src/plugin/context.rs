//! What a plugin may know while it is configured.

use std::any::{Any, TypeId};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use logchute_conf::{Invalid, Parameters, Section, did_you_mean, parameters};
use parking_lot::Mutex;

use super::{Plugin, Registry, Table};
use crate::api::Output;
use crate::pipeline::{Pipeline, Running};
use crate::system::{LogLevel, System};

parameters! {
    /// Every input, filter and output takes these.
    pub struct Common {
        /// A name for logs, metrics and the buffer's folder. No two plugins may share one.
        id as "@id" or "id": Option<String>,
        /// The `<label>` that gets the events of an input, or those that an output routes again.
        label as "@label": Option<String>,
        /// The log level for plugins of this type. Where several set one, the most verbose counts.
        log_level as "@log_level" or "log_level": Option<LogLevel>,
    }
}

#[derive(Default)]
struct OnePerType(Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>);

impl OnePerType {
    fn get<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut shared = self.0.lock();
        let entry = shared.entry(TypeId::of::<T>());
        let value = entry.or_insert_with(|| Arc::new(T::default())).clone();
        value.downcast().expect("stored under its own type")
    }
}

/// What outlives a reload.
#[derive(Clone, Default)]
pub struct Process {
    shared: Arc<OnePerType>,
    pipeline: Pipeline,
}

impl Process {
    /// The plugins that run now.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// The one `T` of this process, made on first use.
    pub fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.shared.get()
    }
}

/// A `@log_level` that a plugin has.
#[derive(Clone, Copy, Debug)]
pub struct PluginLevel {
    /// Its kind, such as `output`.
    pub kind: &'static str,
    /// Its `@type`.
    pub name: &'static str,
    /// The level.
    pub level: LogLevel,
}

/// The state of one reading of the conf.
struct Load {
    process: Process,
    system: System,
    hostname: String,
    conf_path: Option<PathBuf>,
    labels: Vec<String>,
    names: Mutex<HashSet<String>>,
    levels: Mutex<Vec<PluginLevel>>,
    values: OnePerType,
}

/// Where a section stands.
#[derive(Clone, Default)]
struct Place {
    label: Option<String>,
    pattern: String,
    id: Option<String>,
    name: String,
    target_label: Option<String>,
}

/// The surroundings of one section.
#[derive(Clone)]
pub struct Context {
    load: Arc<Load>,
    place: Place,
}

impl Context {
    /// The top level of a conf that defines `labels`.
    pub fn new(
        process: Process,
        system: System,
        conf_path: Option<PathBuf>,
        labels: Vec<String>,
    ) -> Self {
        let hostname = logchute_conf::hostname().unwrap_or_else(|_| "localhost".into());
        let load = Load {
            process,
            system,
            hostname: hostname.to_string_lossy().into_owned(),
            conf_path,
            labels,
            names: Mutex::default(),
            levels: Mutex::default(),
            values: OnePerType::default(),
        };
        Self {
            load: Arc::new(load),
            place: Place::default(),
        }
    }

    /// The inside of `<label name>`.
    pub fn in_label(&self, name: &str) -> Self {
        let mut context = self.clone();
        context.place.label = Some(name.into());
        context
    }

    /// A context like this one, in which a plugin can be configured without taking a name or a
    /// buffer from the conf.
    pub fn for_trial(&self) -> Self {
        let (load, place) = (&self.load, self.place.clone());
        let (system, labels) = (load.system.clone(), load.labels.clone());
        let top_level = Self::new(Process::default(), system, load.conf_path.clone(), labels);
        Self { place, ..top_level }
    }

    /// The plugins that this one can use, such as its format or its stores.
    pub fn registry(&self) -> &'static Registry {
        Registry::linked()
    }

    /// This machine's name.
    pub fn hostname(&self) -> &str {
        &self.load.hostname
    }

    /// The `<system>` section.
    pub fn system(&self) -> &System {
        &self.load.system
    }

    /// The conf's file, unless it came as text.
    pub fn conf_path(&self) -> Option<&Path> {
        self.load.conf_path.as_deref()
    }

    /// The `<label>` that this section stands in.
    pub fn label(&self) -> Option<&str> {
        self.place.label.as_deref()
    }

    /// The pattern of the `<match>` or `<filter>` that this section is or stands in.
    pub fn pattern(&self) -> &str {
        &self.place.pattern
    }

    /// The plugin's `@id`.
    pub fn id(&self) -> Option<&str> {
        self.place.id.as_deref()
    }

    /// The plugin's `@id`, or else a name such as `webhdfs:access.**` that is unique in the conf
    /// and survives edits to other sections.
    pub fn name(&self) -> &str {
        &self.place.name
    }

    /// The plugin's `@label`, which is known to exist.
    pub fn target_label(&self) -> Option<&str> {
        self.place.target_label.as_deref()
    }

    /// Whether events can be sent to this label. `@ROOT` is the top level.
    pub fn has_label(&self, name: &str) -> bool {
        name == "@ROOT" || self.load.labels.iter().any(|label| label == name)
    }

    /// The one `T` of this process, which outlives a reload.
    pub fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.load.process.shared()
    }

    /// The one `T` of this reading of the conf.
    pub fn per_conf<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.load.values.get()
    }

    /// The `T` of the plugin with this name, such as its counters, which a reload hands on.
    pub fn kept<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let by_name = self.shared::<Mutex<HashMap<String, Weak<T>>>>();
        let mut by_name = by_name.lock();
        by_name.retain(|_, kept| kept.strong_count() > 0);
        let kept = by_name
            .get(self.name())
            .and_then(Weak::upgrade)
            .unwrap_or_default();
        by_name.insert(self.name().into(), Arc::downgrade(&kept));
        kept
    }

    /// This plugin's warning of one kind. Each kind has a row in `docs/monitoring.md`.
    pub fn warning(&self, kind: &'static str) -> crate::Warning {
        self.load.process.pipeline.warning(self.name(), kind)
    }

    /// The plugins that run now, whichever conf they are from.
    pub fn pipeline(&self) -> Pipeline {
        self.load.process.pipeline.clone()
    }

    /// The `@log_level` of each plugin configured so far that has one.
    pub fn log_levels(&self) -> Vec<PluginLevel> {
        self.load.levels.lock().clone()
    }

    /// Configures a part of this plugin, such as its `<format>`.
    pub fn configure<T: ?Sized>(
        &self,
        table: &Table<T>,
        section: &Section,
        default_type: Option<&str>,
    ) -> Result<Arc<T>, Invalid> {
        let plugin = table.select(section, default_type);
        let configured = plugin.and_then(|plugin| (plugin.configure)(section, self));
        configured.inspect_err(|_| section.ignore())
    }

    /// Configures a `<store>` or a `<secondary>`.
    pub fn output(
        &self,
        section: &Section,
        default_type: Option<&str>,
    ) -> Result<Arc<dyn Output>, Invalid> {
        let outputs = self.registry().table();
        Ok(self.plugin(outputs, section, default_type)?.plugin)
    }

    /// Configures an input, filter or output, in a context of its own.
    pub fn plugin<T: ?Sized>(
        &self,
        table: &Table<T>,
        section: &Section,
        default_type: Option<&str>,
    ) -> Result<Running<T>, Invalid> {
        let plugin = table.select(section, default_type);
        let plugin = plugin.inspect_err(|_| section.ignore())?;
        self.plugin_of(table.kind, plugin, section)
    }

    /// The same with a given plugin of this `kind`, whatever type the section names.
    pub fn plugin_of<T: ?Sized>(
        &self,
        kind: &'static str,
        plugin: &Plugin<T>,
        section: &Section,
    ) -> Result<Running<T>, Invalid> {
        let context = self.enter(kind, plugin.name, section);
        let configured = (plugin.configure)(section, &context);
        Ok(Running {
            // A plugin that failed has not read all its parameters, so none is reported as unknown.
            plugin: configured.inspect_err(|_| section.ignore())?,
            passed: context.kept(),
            kind: plugin.name,
            name: context.place.name,
            label: context.place.label,
            target_label: context.place.target_label,
            section: section.clone(),
        })
    }

    /// The context inside `section`. A fault here is reported, and the plugin may find more.
    pub(crate) fn enter(&self, kind: &'static str, name: &'static str, section: &Section) -> Self {
        let mut context = self.clone();
        if matches!(section.name(), "match" | "filter") {
            let patterns: Vec<&str> = section.argument().split_whitespace().collect();
            context.place.pattern = match patterns.is_empty() {
                true => "**".into(),
                false => patterns.join(" "),
            };
        }
        let common = Common::read(section).ok();
        context.place.id = common.as_ref().and_then(|common| common.id.clone());
        context.place.name = context.claim_name(name, section);
        context.place.target_label = common.as_ref().and_then(|common| common.label.clone());
        context.check_target_label(section);
        if let Some(level) = common.and_then(|common| common.log_level) {
            self.load
                .levels
                .lock()
                .push(PluginLevel { kind, name, level });
        }
        context
    }

    fn check_target_label(&self, section: &Section) {
        if let Some(label) = self.target_label().filter(|label| !self.has_label(label)) {
            let hint = did_you_mean(label, self.load.labels.iter().map(String::as_str));
            section.error("@label", format!("there is no <label {label}>{hint}"));
        }
    }

    fn claim_name(&self, type_name: &str, section: &Section) -> String {
        let mut names = self.load.names.lock();
        if let Some(id) = self.id() {
            if !names.insert(id.into()) {
                section.error("@id", format!("another plugin has the @id `{id}`"));
            }
            return id.into();
        }
        let parts = [self.label().unwrap_or_default(), type_name, self.pattern()];
        let parts: Vec<&str> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        let base = parts.join(":");
        let mut name = base.clone();
        for number in 2.. {
            if names.insert(name.clone()) {
                break;
            }
            name = format!("{base}:{number}");
        }
        name
    }
}
