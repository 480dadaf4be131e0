//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use crate::api::{Histogram, SECONDS_BOUNDS};

/// The `Content-Type` of the text.
pub const METRICS_CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Names and values.
pub type Labels<'a> = [(&'a str, &'a str)];

/// Samples, which may be added in any order and come out grouped by metric.
#[derive(Default)]
pub struct Exposition {
    families: BTreeMap<String, String>,
}

impl Exposition {
    /// Adds a sample that only grows.
    pub fn counter(&mut self, name: &str, help: &str, labels: &Labels, value: impl Display) {
        sample(self.family(name, "counter", help), name, labels, value);
    }

    /// Adds a sample that can fall.
    pub fn gauge(&mut self, name: &str, help: &str, labels: &Labels, value: impl Display) {
        sample(self.family(name, "gauge", help), name, labels, value);
    }

    /// Adds the buckets, sum and count of a histogram.
    pub fn histogram(&mut self, name: &str, help: &str, labels: &Labels, histogram: &Histogram) {
        let text = self.family(name, "histogram", help);
        let bounds = SECONDS_BOUNDS.iter().map(f64::to_string);
        let mut count = 0;
        for (bound, bucket) in bounds.chain(["+Inf".into()]).zip(&histogram.buckets) {
            count += bucket.get();
            let labels = [labels, &[("le", &bound)]].concat();
            sample(text, &format!("{name}_bucket"), &labels, count);
        }
        let seconds = histogram.total_micros.get() as f64 / 1e6;
        sample(text, &format!("{name}_sum"), labels, seconds);
        sample(text, &format!("{name}_count"), labels, count);
    }

    /// The whole text.
    pub fn finish(self) -> String {
        self.families.into_values().collect()
    }

    fn family(&mut self, name: &str, kind: &str, help: &str) -> &mut String {
        let family = self.families.entry(name.into());
        family.or_insert_with(|| format!("# HELP {name} {help}\n# TYPE {name} {kind}\n"))
    }
}

/// Whether a conf may give a label this name.
pub fn is_label_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && !name.starts_with("__")
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}

fn sample(text: &mut String, name: &str, labels: &Labels, value: impl Display) {
    let escape = |text: &str| (text.replace('\\', r"\\").replace('"', "\\\"")).replace('\n', r"\n");
    let pairs = labels.iter().map(|(k, v)| format!("{k}=\"{}\"", escape(v)));
    let _ = match pairs.collect::<Vec<_>>().join(",") {
        pairs if pairs.is_empty() => writeln!(text, "{name} {value}"),
        pairs => writeln!(text, "{name}{{{pairs}}} {value}"),
    };
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn samples_are_grouped_and_label_values_stay_text() {
        let mut out = Exposition::default();
        out.counter("a_total", "As.", &[("id", "x\"} 1\nb\\")], 1);
        out.gauge("b", "Bs.", &[], 0.5);
        out.counter("a_total", "As.", &[("id", "y")], 2);
        let expected = r#"# HELP a_total As.
# TYPE a_total counter
a_total{id="x\"} 1\nb\\"} 1
a_total{id="y"} 2
# HELP b Bs.
# TYPE b gauge
b 0.5
"#;
        assert_eq!(out.finish(), expected);
    }

    #[test]
    fn buckets_are_cumulative() {
        let histogram = Histogram::default();
        for millis in [1, 200, 60_000] {
            histogram.observe(Duration::from_millis(millis));
        }
        let mut out = Exposition::default();
        out.histogram("t", "Times.", &[], &histogram);
        let text = out.finish();
        assert!(text.contains("t_bucket{le=\"0.0005\"} 0\nt_bucket{le=\"0.001\"} 1\n"));
        assert!(text.ends_with("\"30\"} 2\nt_bucket{le=\"+Inf\"} 3\nt_sum 60.201\nt_count 3\n"));
    }
}
