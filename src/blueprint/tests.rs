use std::path::Path;

use super::*;

fn load(conf: &str) -> Result<Blueprint, Report> {
    let conf_source = ConfSource {
        inline: Some(conf.into()),
        ..ConfSource::default()
    };
    Blueprint::load(&conf_source, &Process::default())
}

fn findings(conf: &str) -> Report {
    let loaded = load(conf);
    loaded.map_or_else(|report| report, |blueprint| blueprint.warnings)
}

#[track_caller]
fn assert_found(conf: &str, is_refused: bool, parts: &[&str]) {
    let report = findings(conf);
    assert_eq!(report.has_errors(), is_refused, "{report}");
    for part in parts {
        assert!(
            report.to_string().contains(part),
            "no {part:?} in\n{report}"
        );
    }
}

#[test]
fn every_missing_plugin_is_in_one_report_with_what_to_do() {
    let conf = r##"
        <system>
          log_level loud
        </system>
        <source>
          type systemd
        </source>
        <source>
          @type forward
          port "#{rand(9)}"
        </source>
        <match a.**>
          @type forest
          subtype webhdfs
          <template>
            host ${tag_parts[1]}.example
          </template>
        </match>
        <match **>
          @type copy
          <store>
            @type elasticsearch
          </store>
          <store>
            @type nul
          </store>
        </match>"##;
    let parts = [
        "`loud` is not one of",
        "Fluent Bit: its `systemd` input",
        "the Ruby here has no `rand`",
        "`host` cannot depend on the tag",
        "keep this output on a Fluentd",
        "did you mean `null`?",
    ];
    assert_found(conf, true, &parts);
    assert_eq!(findings(conf).findings().len(), parts.len());
}

#[test]
fn what_fluentd_would_start_with_only_warns() {
    let conf = "<source>\n@type debug_agent\nport 24230\n</source>\n<sorce>\n</sorce>\n\
        <match>\n@type null\n</match>\n<match a>\n@type null\n</match>";
    let parts = [
        "debug_agent is ignored",
        "did you mean `source`?",
        "no event gets here",
    ];
    assert_found(conf, false, &parts);
}

#[test]
fn faulty_names_and_numbers_are_refused() {
    let twice = |text: &str| text.repeat(2);
    for (conf, part) in [
        (twice("<label @A>\n</label>\n"), "already a <label @A>"),
        (
            twice("<match>\n@type null\n@id a\n</match>\n"),
            "another plugin has the @id",
        ),
        (twice("<system>\n</system>\n"), "only one <system>"),
        ("# nothing".into(), "no <source> and no <match>"),
        ("<label>\n</label>".into(), "needs a name"),
        ("<label @ROOT>\n</label>".into(), "the top level"),
        (
            "<label @APP>\n</label>\n<match>\n@type relabel\n@label @AP\n</match>".into(),
            "mean `@APP`?",
        ),
        ("<label @A>\n</label>".into(), "needs a <match>"),
        ("<match>\n@type copy\n</match>".into(), "needs a <store>"),
        ("<match>\n</match>".into(), "needs the parameter `@type`"),
        ("<worker 1>\n</worker>".into(), "below 1"),
    ] {
        assert_found(&conf, true, &[part]);
    }
}

#[test]
fn a_plugin_keeps_its_name_when_other_sections_change() {
    let names = |conf: &str| -> Vec<String> {
        let blueprint = load(conf).unwrap();
        blueprint
            .plugins
            .outputs
            .into_iter()
            .map(|it| it.name)
            .collect()
    };
    let kept = "<label @L>\n<match a  b>\n@type null\n</match>\n</label>\n";
    assert_eq!(names(kept), ["@L:null:a b"]);
    assert_eq!(
        names(&format!("<match>\n@type null\n</match>\n{kept}")),
        ["null:**", "@L:null:a b"]
    );
}

#[test]
fn every_example_conf_loads_without_a_finding() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("conf");
    let paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let confs: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|it| it == "conf"))
        .collect();
    assert!(!confs.is_empty());
    for path in confs {
        // Cargo sets this variable, and any long text will do as a key.
        let conf = std::fs::read_to_string(&path).unwrap();
        let report = findings(&conf.replace("MASK_KEY", "CARGO_PKG_DESCRIPTION"));
        assert!(report.findings().is_empty(), "{}: {report}", path.display());
    }
}
