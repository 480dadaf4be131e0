use logchute_core::testing::{self, TIME, packed};

use super::*;

/// Each run of events as its label, its tag and its length.
struct Runs(Vec<String>);

impl Emitter for Runs {
    fn emit(&mut self, label: Option<&str>, tag: &str, run: &[Event<'_>]) -> Result<(), Refusal> {
        self.0
            .push(format!("{}{tag} {}", label.unwrap_or_default(), run.len()));
        Ok(())
    }

    fn emit_error(&mut self, _: &str, _: Event<'_>, reason: &str) -> Result<(), Refusal> {
        self.0.push(reason.to_owned());
        Ok(())
    }
}

fn configured(body: &str) -> Result<Arc<dyn Output>, String> {
    let (section, context) =
        testing::section(&format!("<match>\n{body}\n</match>\n<label @L>\n</label>"));
    configure(&section, &context).map_err(|_| testing::report(&section))
}

/// Where events of the tag `in.a.b` go, whose field `k` has these values.
fn rewrite(body: &str, values: &[&str]) -> Vec<String> {
    let records: Vec<_> = values
        .iter()
        .map(|k| packed(&format!(r#"{{"k":"{k}"}}"#)))
        .collect();
    let event = |record| Event { time: TIME, record };
    let events: Vec<_> = records
        .iter()
        .map(|bytes| event(Record::new(bytes)))
        .collect();
    let mut runs = Runs(Vec::new());
    configured(body)
        .unwrap()
        .stage()
        .push("in.a.b", &events, &mut runs)
        .unwrap();
    runs.0
}

fn rule(pattern: &str, tag: &str) -> String {
    format!("<rule>\nkey k\npattern {pattern}\ntag {tag}\n</rule>\n")
}

#[test]
fn the_first_rule_that_is_met_makes_the_tag() {
    let body = "remove_tag_prefix in\ncapitalize_regex_backreference\n".to_owned()
        + &rule(r"/^(\w+)-(x)?/", "$1$2.${tag}.__TAG_PARTS[1]__")
        + &rule("/same/", "in.a.b")
        + &rule("/label/", "in.a.b\nlabel @L")
        + &rule("/./", "empty$1\ninvert");
    let runs = rewrite(&body, &["aB-label", "same", "label", "", "no rule"]);
    assert_eq!(runs, ["Ab.a.b.b 1", "@Lin.a.b 1", "empty$1 1"]);
}

#[test]
fn events_are_grouped_by_tag_unless_their_order_is_asked_for() {
    let (rule, values) = (rule("/(.*)/", "$1"), ["x", "y", "x", "x"]);
    assert_eq!(rewrite(&rule, &values), ["x 3", "y 1"]);
    assert_eq!(
        rewrite(&format!("emit_mode record\n@label @L\n{rule}"), &values),
        ["@Lx 1", "@Ly 1", "@Lx 2"]
    );
}

#[test]
fn what_a_record_puts_into_a_tag_stays_text() {
    assert_eq!(
        rewrite(&rule("/(.*)/", "$1"), &["${hostname}"]),
        ["${hostname} 1"]
    );
}

#[test]
fn a_conf_that_cannot_work_is_refused() {
    for (body, reason) in [
        ("", "add a <rule>"),
        ("rewriterule1 k . t", "write each rewriterule as a <rule>"),
        ("hostname_command uname -n", "no command is run"),
        (&rule("/./", "t\nlabel @M"), "there is no <label @M>"),
        (&rule("/./", "${tag_parts[0..1]}"), "cannot take a range"),
    ] {
        assert!(configured(body).err().unwrap().contains(reason), "{body}");
    }
}

#[test]
fn an_event_that_is_dropped_is_counted() {
    let (section, context) =
        testing::section(&format!("<match>\n{}</match>", rule("/same/", "in")));
    let output = configure(&section, &context).unwrap();
    let records = ["same", "other", ""].map(|k| packed(&format!(r#"{{"k":"{k}"}}"#)));
    let events = records.each_ref().map(|bytes| Event {
        time: TIME,
        record: Record::new(bytes),
    });
    let mut runs = Runs(Vec::new());
    output.stage().push("in", &events, &mut runs).unwrap();
    assert!(runs.0.is_empty());
    assert_eq!(
        testing::warnings(&context),
        "no_rule_matched 2, tag_unchanged 1"
    );
}

#[test]
fn the_advised_last_rule_takes_every_event() {
    assert_eq!(
        rewrite(&rule("/(?!)/", "rest\ninvert true"), &["x", ""]),
        ["rest 2"]
    );
}
