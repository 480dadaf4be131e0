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

const GET_KAFKA: &str = "this build has no Kafka; the packages and the image have it, and so does \
    a build with `--features kafka`\n";

const START_ANYWAY: &str =
    "or start with --allow-missing-outputs, and the events that get here get no ack\n";

/// Whole lines of advice, or none.
pub(crate) fn instead_of(kind: &str, name: &str, section: &Section) -> String {
    match (kind, name) {
        ("input", "kafka" | "kafka_group" | "rdkafka_group") => GET_KAFKA.into(),
        ("output", "kafka" | "kafka2" | "kafka_buffered" | "rdkafka2") => {
            [GET_KAFKA, START_ANYWAY].concat()
        }
        ("output", "rdkafka") => {
            "use `@type rdkafka2`, with a <format> for its `output_data_type`\n".into()
        }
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
        ("output", "route") => "use `copy`, with a `relabel` in each <store>\n".into(),
        ("output", "tdlog") => format!(
            "td-agent's stock conf has this <match>; remove it unless you send to Treasure Data\n\
             {START_ANYWAY}"
        ),
        ("output", _) if section.name() == "secondary" => FORWARD_TO_FLUENTD.into(),
        ("output", _) => [FORWARD_TO_FLUENTD, START_ANYWAY].concat(),
        ("filter" | "parser", _) => {
            format!("run this {kind} on the Fluentd or Fluent Bit that sends the events\n")
        }
        _ => String::new(),
    }
}
