//! What to do about a `@type` that logchute lacks.

use logchute_conf::Section;

const FORWARD_TO_FLUENTD: &str = "\
keep this output on a Fluentd, and forward its events there:
  @type forward
  require_ack_response true
  <server>
    host FLUENTD_HOST
    port 24224
  </server>
";

/// Whole lines of advice, or none.
pub(crate) fn instead_of(kind: &str, name: &str, section: &Section) -> String {
    match (kind, name) {
        ("input", "tail_ex") => "use `@type tail`, which takes its patterns\n".into(),
        ("input", "systemd" | "exec") => format!(
            "ship these logs with Fluent Bit: its `{name}` input, and a `forward` output with \
             `Require_ack_response On` that points at a `@type forward` source here\n"
        ),
        ("input" | "output", "secure_forward") => {
            "use `@type forward` with TLS and <security>, on both ends\n".into()
        }
        ("input", _) => "keep this input on a Fluentd or Fluent Bit, and forward its events to a \
             `@type forward` source here\n"
            .into(),
        ("output", "forest") => without_forest(section),
        ("output", "record_reformer") | ("filter", "record_modifier") => {
            "change records with a `record_transformer` filter, and tags with `rewrite_tag_filter`\n"
                .into()
        }
        ("output", "route") => "use `copy`, with a `relabel` in each <store>\n".into(),
        ("output", _) => FORWARD_TO_FLUENTD.into(),
        ("filter" | "parser", _) => {
            format!("run this {kind} on the Fluentd or Fluent Bit that sends the events\n")
        }
        _ => String::new(),
    }
}

/// The `<match>` that does what a `forest` with this `<template>` does.
fn without_forest(section: &Section) -> String {
    let subtype = section.get("subtype").unwrap_or("webhdfs");
    let mut lines = vec![
        "a path takes ${tag} without forest, so write:".to_owned(),
        format!("  <match {}>", section.argument()),
        format!("    @type {subtype}"),
    ];
    for (name, value) in section.sections("template").iter().flat_map(Section::dump) {
        let value = value
            .replace("__TAG__", "${tag}")
            .replace("${tag_parts[", "${tag[");
        lines.push(format!("    {name} {value}"));
    }
    if let Some(prefix) = section.get("remove_prefix") {
        lines.push(format!(
            "    # ${{tag}} keeps `{prefix}`; name the parts after it, as in ${{tag[{}]}}",
            prefix.split('.').count()
        ));
    }
    lines.push("  </match>".into());
    if !section.sections("case").is_empty() {
        lines.push("and give each <case> a <match> of its own, before this one".into());
    }
    lines.join("\n") + "\n"
}
