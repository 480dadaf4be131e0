//! `@type monitor_agent`: Fluentd's monitoring routes, beside the status page.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Input, InputCounters, Refusal, Router};
use logchute_core::monitor::Observer;
use logchute_core::monitor::fluentd::{self, Entry, Extras};
use logchute_core::{Context, Plugin};
use logchute_event::{Event, Record, Time};
use logchute_net::http::{Request, Response};
use logchute_net::monitor::{self, Routes, Server};
use logchute_net::transport::Listening;
use serde_json::{Value, json};
use tracing::warn;

/// The `monitor_agent` input.
pub const PLUGIN: Plugin<dyn Input> = Plugin {
    name: Agent::NAME,
    summary: "Serves the status page, `/metrics`, `/healthz` and `/readyz`, and Fluentd's \
        `/api/plugins` and `/api/config`.",
    parameters: &[Settings::DECLARATION, Listening::DECLARATION],
    configure,
};

parameters! {
    /// The port is read-only and asks for no login. It takes the `<transport>` of `forward`.
    struct Settings {
        /// The port to listen on.
        port: u16 = "24220",
        /// Also emits each plugin's counters as an event with this tag.
        tag: Option<String>,
        /// How often those events are emitted.
        emit_interval: Duration = "60",
        /// Lists each plugin's parameters, with secrets masked.
        include_config: bool = "false",
        /// Lists each output's retry state.
        include_retry: bool = "false",
        /// Has no effect.
        _include_debug_info as "include_debug_info": Option<bool>,
    }
}

#[derive(Clone)]
struct Agent {
    settings: Settings,
    /// The answer of `/api/config`.
    process: Value,
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Input>, Invalid> {
    let settings = Settings::read(section)?;
    if settings.emit_interval.is_zero() {
        return Err(section.error("emit_interval", "`emit_interval` must be above 0"));
    }
    let process = json!({
        "pid": std::process::id(),
        "ppid": std::os::unix::process::parent_id(),
        "version": env!("CARGO_PKG_VERSION"),
        "config_path": context.conf_path().map(|path| path.to_string_lossy()),
        "root_dir": context.system().root_dir.as_ref().map(|path| path.to_string_lossy()),
        "plugin_dirs": [],
    });
    Server::configure(section, context, settings.port, Agent { settings, process })
}

impl Routes for Agent {
    const NAME: &'static str = "monitor_agent";

    fn answer(&self, request: &Request, observer: &Observer) -> Option<Response> {
        let plugins = || self.plugins(observer, request.uri().query().unwrap_or_default());
        Some(match request.uri().path() {
            "/api/plugins.json" => monitor::json(&json!({ "plugins": plugins() })),
            "/api/plugins" => ltsv(&plugins()),
            "/api/config.json" => monitor::json(&self.process),
            "/api/config" => ltsv(self.process.as_object()),
            _ => return None,
        })
    }

    async fn work(&self, observer: &Observer, router: &dyn Router, counters: &InputCounters) {
        let Some(tag) = &self.settings.tag else {
            return;
        };
        loop {
            tokio::time::sleep(self.settings.emit_interval).await;
            let entries = fluentd::entries(&observer.snapshot(), Extras::default());
            match emit(router, tag, &entries).await {
                Ok(()) => counters.events.add(entries.len() as u64),
                Err(reason) => warn!(tag, %reason, "the plugins' counters were not stored"),
            }
        }
    }
}

impl Agent {
    /// The plugins that `query` asks for. As in Fluentd, only its first kind of condition counts.
    fn plugins(&self, observer: &Observer, query: &str) -> Vec<Entry> {
        let query: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let asked = |names: &[&str]| names.iter().find_map(|&name| query.get(name));
        let snapshot = observer.snapshot();
        let extras = Extras {
            config: self.settings.include_config,
            retry: self.settings.include_retry,
        };
        let mut entries = fluentd::entries(&snapshot, extras);
        if let Some(tag) = asked(&["tag"]) {
            let id = snapshot.pipeline.output_for(tag).map(|output| output.name);
            entries.retain(|entry| entry["plugin_id"].as_str() == id.as_deref());
        } else if let Some(id) = asked(&["@id", "id"]) {
            entries.retain(|entry| entry["plugin_id"] == **id);
        } else if let Some(kind) = asked(&["@type", "type"]) {
            entries.retain(|entry| entry["type"] == **kind);
        }
        entries
    }
}

async fn emit(router: &dyn Router, tag: &str, entries: &[Entry]) -> Result<(), Refusal> {
    let (mut frame, time) = (router.frame(), Time::now());
    for entry in entries {
        let packed = rmp_serde::to_vec(entry).expect("JSON fits into MessagePack");
        let record = Record::new(&packed);
        frame.emit(tag, &[Event { time, record }])?;
    }
    frame.submit(None).await?.await
}

/// A line for each entry. Nested objects are left out.
fn ltsv<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Response {
    let line = |entry: &Entry| {
        let flat = entry.iter().filter(|(_, value)| !value.is_object());
        let fields = flat.map(|(name, value)| format!("{name}:{}", ltsv_value(value)));
        fields.collect::<Vec<_>>().join("\t") + "\n"
    };
    let text: String = entries.into_iter().map(line).collect();
    monitor::respond(monitor::TEXT, text)
}

fn ltsv_value(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.replace(['\t', '\r', '\n'], " "),
        Value::Array(values) => values.iter().map(ltsv_value).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
