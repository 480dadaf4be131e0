//! `@type prometheus_monitor`, `prometheus_output_monitor` and `prometheus_tail_monitor`: each adds
//! one set of Fluentd's metric names to `/metrics`, and does nothing by itself.

use std::sync::Arc;
use std::time::Duration;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::Input;
use logchute_core::monitor::fluentd::{MetricSet, Metrics};
use logchute_core::monitor::is_label_name;
use logchute_core::{Context, Plugin};

use super::inert::Inert;

/// The `prometheus_monitor` input.
pub const PLUGIN: Plugin<dyn Input> = Plugin {
    name: "prometheus_monitor",
    summary: "Adds the `fluentd_status_` metrics to `/metrics`.",
    parameters: &[Settings::DECLARATION],
    configure: |section, context| configure(section, context, MetricSet::Status),
};

/// The `prometheus_output_monitor` input.
pub const OUTPUT_PLUGIN: Plugin<dyn Input> = Plugin {
    name: "prometheus_output_monitor",
    summary: "Adds the `fluentd_output_status_` metrics to `/metrics`.",
    parameters: &[Settings::DECLARATION, OutputSettings::DECLARATION],
    configure: |section, context| {
        let OutputSettings { gauge_all } = OutputSettings::read(section)?;
        configure(section, context, MetricSet::OutputStatus { gauge_all })
    },
};

/// The `prometheus_tail_monitor` input.
pub const TAIL_PLUGIN: Plugin<dyn Input> = Plugin {
    name: "prometheus_tail_monitor",
    summary: "Adds the `fluentd_tail_file_` metrics to `/metrics`.",
    parameters: &[Settings::DECLARATION],
    configure: |section, context| configure(section, context, MetricSet::Tail),
};

/// The labels that these metrics have anyway.
const TAKEN_LABELS: [&str; 3] = ["plugin_id", "plugin_category", "type"];

parameters! {
    /// Each line of `<labels>` adds a label. Its value may hold `${hostname}` and `${worker_id}`.
    struct Settings {
        /// Has no effect: the values are read at each scrape.
        _interval as "interval": Option<Duration>,
    }
}

parameters! {
    /// The types of the metrics.
    struct OutputSettings {
        /// Declares totals as gauges, not as counters.
        gauge_all: bool = "true",
    }
}

fn configure(
    section: &Section,
    context: &Context,
    set: MetricSet,
) -> Result<Arc<dyn Input>, Invalid> {
    Settings::read(section)?;
    let section = section.section_or_empty("labels");
    let label = |(name, value): (&str, &str)| {
        if !is_label_name(name) || TAKEN_LABELS.contains(&name) {
            let rule =
                "use letters, digits and `_`, and none of plugin_id, plugin_category and type";
            return Err(section.error(name, format!("`{name}` cannot name a label: {rule}")));
        }
        if name == "path" && matches!(set, MetricSet::Tail) {
            return Err(section.error(name, "the label `path` holds the file; use another name"));
        }
        if value.starts_with("$.") || value.starts_with("$[") {
            return Err(section.error(name, "there is no record here to take a field from"));
        }
        let value = value.replace("${hostname}", context.hostname());
        Ok((name.to_owned(), value.replace("${worker_id}", "0")))
    };
    let labels: Vec<_> = section.entries().map(label).collect();
    let labels = labels.into_iter().collect::<Result<_, _>>()?;
    Ok(Arc::new(Inert(Metrics { set, labels })))
}

#[cfg(test)]
mod tests {
    use logchute_core::testing;

    #[test]
    fn a_label_that_would_break_the_scrape_is_refused() {
        for (line, reason) in [
            ("my-host a", "cannot name a label"),
            ("1st a", "cannot name a label"),
            ("__name__ a", "cannot name a label"),
            ("type a", "cannot name a label"),
            ("host $.host", "no record here"),
        ] {
            let text = format!("<source>\n<labels>\n{line}\n</labels>\n</source>");
            let (section, context) = testing::section(&text);
            assert!((super::PLUGIN.configure)(&section, &context).is_err());
            assert!(testing::report(&section).contains(reason), "{line}");
        }
    }
}
