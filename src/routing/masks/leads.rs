//! The labels in which the events of a `<match>` may be routed again, as the conf tells them.

use logchute_conf::Section;

use crate::routing::{ERROR_LABEL, LOG_LABEL, Routes};

/// Events stay in these. Any output that this file does not know may lead anywhere.
const FINAL_OUTPUTS: [&str; 10] = [
    "file",
    "forward",
    "kafka",
    "kafka2",
    "kafka_buffered",
    "null",
    "rdkafka2",
    "secondary_file",
    "stdout",
    "webhdfs",
];

/// Where an output may send events.
pub(in crate::routing) enum Leads {
    To(Vec<String>),
    Anywhere,
}

impl Leads {
    /// For a `<match>` or a `<store>` that stands in `label`.
    pub(in crate::routing) fn of(output: &Section, label: &str) -> Self {
        let target = || peek(output, "@label").unwrap_or(label.into());
        let is_final = |kind: &str| FINAL_OUTPUTS.contains(&kind);
        match kind_of(output).as_str() {
            kind if is_final(kind) => Self::To(Vec::new()),
            "forest" if peek(output, "subtype").is_some_and(|it| is_final(&it)) => {
                Self::To(Vec::new())
            }
            "relabel" | "record_modifier" | "record_reformer" => Self::To(vec![target()]),
            "rewrite_tag_filter" => {
                let own = |rule| peek(rule, "label").filter(|it| !it.is_empty());
                let rules = output.sections("rule");
                Self::To(Vec::from_iter(
                    rules.iter().map(|it| own(it).unwrap_or_else(target)),
                ))
            }
            "copy" => {
                let mut all = Vec::new();
                for store in output.sections("store") {
                    match Self::of(&store, label) {
                        Self::To(labels) => all.extend(labels),
                        Self::Anywhere => return Self::Anywhere,
                    }
                }
                Self::To(all)
            }
            _ => Self::Anywhere,
        }
    }
}

impl Routes {
    /// The labels that `leads` names, and those that they lead to in turn.
    pub(in crate::routing) fn reached(&self, leads: &Leads) -> Vec<usize> {
        let (mut reached, mut open) = (Vec::new(), vec![leads]);
        while let Some(leads) = open.pop() {
            for (index, label) in self.labels.iter().enumerate() {
                let is_reached = match leads {
                    Leads::To(names) => names.iter().any(|name| name == label.name()),
                    Leads::Anywhere => ![ERROR_LABEL, LOG_LABEL].contains(&label.name()),
                };
                if is_reached && !reached.contains(&index) {
                    reached.push(index);
                    open.extend(label.matches().iter().map(|it| &it.leads));
                }
            }
        }
        reached
    }
}

pub(super) fn kind_of(plugin: &Section) -> String {
    let kind = peek(plugin, "@type").or_else(|| peek(plugin, "type"));
    kind.unwrap_or_default()
}

/// Reads a parameter without making it count as used.
pub(super) fn peek(section: &Section, name: &str) -> Option<String> {
    let mut parameters = section.dump().into_iter();
    parameters.find_map(|(key, value)| (key == name).then_some(value))
}
