//! A view of the plugins that run, for the inputs that report on them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use logchute_conf::Section;
use parking_lot::{Mutex, RwLock};

use crate::api::{Count, Filter, Input, Latest, Output};
use crate::pattern::Pattern;
use crate::warning::{Warning, Warnings};

/// A configured input, filter or output, and where it came from.
pub struct Running<T: ?Sized> {
    /// Its `@type`.
    pub kind: &'static str,
    /// Its `@id`, or a name derived from its place.
    pub name: String,
    /// The `<label>` it stands in.
    pub label: Option<String>,
    /// Its `@label`.
    pub target_label: Option<String>,
    /// Its section of the conf.
    pub section: Section,
    /// For a filter, the events that have passed it. A reload keeps the count.
    pub passed: Arc<Count>,
    /// The plugin itself.
    pub plugin: Arc<T>,
}

impl<T: ?Sized> Clone for Running<T> {
    fn clone(&self) -> Self {
        Self {
            kind: self.kind,
            name: self.name.clone(),
            label: self.label.clone(),
            target_label: self.target_label.clone(),
            section: self.section.clone(),
            passed: self.passed.clone(),
            plugin: self.plugin.clone(),
        }
    }
}

impl Running<dyn Filter> {
    /// The buffer of a filter that holds events, as an output of the filter's name.
    pub fn as_output(&self) -> Option<Running<dyn Output>> {
        Some(Running {
            plugin: self.plugin.holder()?,
            kind: self.kind,
            name: self.name.clone(),
            label: self.label.clone(),
            target_label: None,
            section: self.section.clone(),
            passed: self.passed.clone(),
        })
    }
}

/// The plugins of one conf, in its order.
#[derive(Clone, Default)]
pub struct Plugins {
    /// Each `<source>`.
    pub inputs: Vec<Running<dyn Input>>,
    /// Each `<filter>`.
    pub filters: Vec<Running<dyn Filter>>,
    /// Each `<match>`. [`Output::stores`] leads to the outputs inside one.
    pub outputs: Vec<Running<dyn Output>>,
}

impl Plugins {
    /// The `<match>` at the top level that takes `tag`.
    pub fn output_for(&self, tag: &str) -> Option<&Running<dyn Output>> {
        let mut top_level = self.outputs.iter().filter(|output| output.label.is_none());
        top_level.find(|output| {
            let pattern = output.section.argument().parse::<Pattern>();
            pattern.is_ok_and(|pattern| pattern.matches(tag))
        })
    }
}

/// What has happened between the inputs and the outputs since the process started.
#[derive(Debug, Default)]
pub struct RoutingCounters {
    /// Events that no `<match>` took.
    pub unmatched: Count,
    /// Events that a filter dropped.
    pub filtered: Count,
    /// Events that a plugin could not handle, whether or not `@ERROR` took them.
    pub errors: Count,
    /// Messages that were read from Kafka and routed.
    pub kafka_read: Count,
    /// Offsets that Kafka deleted before they were stored.
    pub kafka_missed: Count,
    /// Confs loaded again and put to work.
    pub reloads: Count,
    /// Reloads after which the old conf ran on.
    pub failed_reloads: Count,
    /// The last tag that no `<match>` of the running conf took.
    pub last_unmatched: Latest,
    /// Why the last reload failed, if it did.
    pub last_failed_reload: Latest,
}

#[derive(Default)]
struct State {
    plugins: RwLock<Plugins>,
    draining: RwLock<Vec<Running<dyn Output>>>,
    routing: RoutingCounters,
    warnings: Mutex<Warnings>,
    is_ready: AtomicBool,
    is_for_drain: AtomicBool,
}

/// A handle on whichever conf runs now.
#[derive(Clone, Default)]
pub struct Pipeline(Arc<State>);

impl Pipeline {
    /// Each `<source>`.
    pub fn inputs(&self) -> Vec<Running<dyn Input>> {
        self.0.plugins.read().inputs.clone()
    }

    /// Each `<filter>`.
    pub fn filters(&self) -> Vec<Running<dyn Filter>> {
        self.0.plugins.read().filters.clone()
    }

    /// Each `<match>` and each filter that holds events, then those of earlier confs that still drain.
    pub fn outputs(&self) -> Vec<Running<dyn Output>> {
        let mut outputs = self.0.plugins.read().outputs.clone();
        outputs.extend(self.filters().iter().filter_map(Running::as_output));
        outputs.extend_from_slice(&self.0.draining.read());
        outputs
    }

    /// The `<match>` at the top level that takes `tag`.
    pub fn output_for(&self, tag: &str) -> Option<Running<dyn Output>> {
        self.0.plugins.read().output_for(tag).cloned()
    }

    /// Lists `output` at once, and until the returned future has run `drain` to its end.
    pub fn while_draining<F: Future<Output = ()>>(
        &self,
        output: Running<dyn Output>,
        drain: F,
    ) -> impl Future<Output = ()> + use<F> {
        let (state, plugin) = (self.0.clone(), output.plugin.clone());
        state.draining.write().push(output);
        async move {
            drain.await;
            state
                .draining
                .write()
                .retain(|it| !Arc::ptr_eq(&it.plugin, &plugin));
        }
    }

    /// The router's counters.
    pub fn routing(&self) -> &RoutingCounters {
        &self.0.routing
    }

    /// The warning of one kind for the plugin with this name.
    pub fn warning(&self, plugin: &str, kind: &'static str) -> Warning {
        self.0.warnings.lock().get(plugin, kind)
    }

    /// Every warning that a plugin can raise now.
    pub fn warnings(&self) -> Vec<Warning> {
        self.0.warnings.lock().in_use().to_vec()
    }

    /// Keeps the text of events out of warnings and replies from now on. No reload undoes this,
    /// since the events of a conf with a mask may still be under way.
    pub fn withhold_text(&self) {
        (self.0.warnings.lock().withholds_text).store(true, Ordering::Relaxed);
    }

    /// Whether a message must not quote an event, since that may not have reached its mask.
    pub fn withholds_text(&self) -> bool {
        (self.0.warnings.lock().withholds_text).load(Ordering::Relaxed)
    }

    /// Whether every plugin has started, and no shutdown has begun.
    pub fn is_ready(&self) -> bool {
        self.0.is_ready.load(Ordering::Acquire)
    }

    /// Says that the process runs only to drain a stopped collector. Call it before a conf is loaded.
    pub fn set_for_drain(&self) {
        self.0.is_for_drain.store(true, Ordering::Release);
    }

    /// Whether inputs are to take nothing new, since the process runs only to drain.
    pub fn is_for_drain(&self) -> bool {
        self.0.is_for_drain.load(Ordering::Acquire)
    }

    /// Shows these plugins from now on.
    pub fn publish(&self, plugins: Plugins) {
        *self.0.plugins.write() = plugins;
    }

    /// Sets what [`Pipeline::is_ready`] answers.
    pub fn set_ready(&self, is_ready: bool) {
        self.0.is_ready.store(is_ready, Ordering::Release);
    }
}
