use std::fs;

use proptest::prelude::*;

use crate::{Conf, Parameters, Secret, Section, parameters};

const SAMPLE: &str = "# Zürich\n<match a.** b>\n  bare x y # note\n  quoted \"1\n2\"\n  list [\"a\",\n    \"b\"]\n  flag\n</match>\n";

fn parse(text: impl AsRef<[u8]>) -> Conf {
    Conf::parse("test.conf", text.as_ref()).unwrap_or_else(|report| panic!("{report}"))
}

/// The report on a conf that has an error, whether or not that ends the parse.
fn errors(text: impl AsRef<[u8]>) -> String {
    let report = Conf::parse("test.conf", text.as_ref()).map_or_else(|it| it, |it| it.report());
    assert!(
        report.has_errors(),
        "{}",
        String::from_utf8_lossy(text.as_ref())
    );
    report.to_string()
}

fn value(written: &str) -> Option<String> {
    parse(format!("key {written}\n"))
        .root()
        .get("key")
        .map(Into::into)
}

fn meaning(bytes: impl AsRef<[u8]>) -> (String, Vec<(String, String)>) {
    let section = parse(bytes).root().section("match").unwrap();
    (section.argument().into(), section.dump())
}

#[test]
fn values_are_read_as_fluentd_reads_them() {
    for (written, meant) in [
        ("a b  # comment", "a b"),
        (r"a#b\t", r"a#b\t"),
        ("#", "#"),
        ("[1, # 東京\n 2] ", "[1,2]"),
        ("[1 // “x”\n]", "[1]"),
        ("", ""),
        (r#"it's "so""#, r#"it's "so""#),
        (r"'a\'b\\c\n #{x}'", r"a'b\c\n #{x}"),
        (r#""\t\"\\\#{x} # y""#, "\t\"\\#{x} # y"),
        ("\"a\n b\\\n c\"", "a\n b c"),
        ("[\"a#\", # one\n \"]\"] # two", r#"["a#","]"]"#),
        (
            "{\"b\": {\"c\": \"\\\"\"}, // x\n \"a\": \"#{worker_id}\"}",
            r#"{"b":{"c":"\""},"a":"0"}"#,
        ),
    ] {
        assert_eq!(value(written).as_deref(), Some(meant), "{written}");
    }
}

#[test]
fn the_common_forms_of_ruby_are_evaluated() {
    let host = hostname::get().unwrap().into_string().unwrap();
    for (code, meant) in [
        ("ENV['CARGO_PKG_NAME']", Some("logchute-conf")),
        (
            r#" ENV[ "CARGO_PKG_NAME" ] || use_nil "#,
            Some("logchute-conf"),
        ),
        ("ENV['NO_SUCH']", Some("")),
        ("ENV['NO_SUCH'] || ENV['NOR_THIS'] || 24_224", Some("24224")),
        ("ENV['NO_SUCH'] || false", Some("false")),
        ("ENV.fetch('NO_SUCH', '}')", Some("}")),
        (r#"ENV.fetch('NO_SUCH') { "w#{worker_id}" }"#, Some("w0")),
        (
            "ENV.fetch('CARGO_PKG_NAME').split('-')[1].upcase",
            Some("CONF"),
        ),
        ("Socket.gethostname", Some(&*host)),
        ("hostname.split('.').first", host.split('.').next()),
        ("ENV['NO_SUCH'] || use_default", None),
        ("use_nil", None),
        ("ENV.fetch('NO_SUCH', ' 08').to_i", Some("8")),
        ("ENV['NO_SUCH'] ? 1 : 010 * 2", Some("16")),
        ("false || 'a-b'.gsub(/[}-]/, '_')", Some("a_b")),
    ] {
        assert_eq!(
            value(&format!("\"#{{{code}}}\"")).as_deref(),
            meant,
            "{code}"
        );
    }
}

#[test]
fn other_ruby_is_refused_by_name_and_all_of_it_at_once() {
    let report = errors("a \"#{File.read('x')}\"\nb \"#{`id`}\"\nc \"#{ENV.fetch('NO_SUCH')}\"\n");
    for part in [
        "Ruby `File`",
        "test.conf:1:6",
        "runs no command",
        "NO_SUCH is not set",
        "test.conf:3:",
    ] {
        assert!(report.contains(part), "{part} in {report}");
    }
}

#[test]
fn a_number_made_of_other_text_is_warned_about() {
    let conf = parse(r##"port "#{'eighty'.to_i}""##);
    assert_eq!(conf.root().get("port"), Some("0"));
    assert!(conf.report().to_string().contains("no whole number"));
}

#[test]
fn a_call_that_fails_counts_only_where_ruby_would_reach_it() {
    for (code, cause) in [
        ("ENV.fetch('NO_SUCH').to_i", "NO_SUCH is not set"),
        ("ENV.fetch('NO_SUCH').split('.')[0]", "NO_SUCH is not set"),
        (r#""w#{ENV.fetch('NO_SUCH')}""#, "NO_SUCH is not set"),
        ("ENV['NO_SUCH'].strip", "`.strip` is called on nil"),
        (
            "ENV['NO_SUCH'].split('.').first",
            "`.split` is called on nil",
        ),
        ("ENV['NO_SUCH'][0]", "`[]` is called on nil"),
    ] {
        let report = errors(format!("a \"#{{{code}}}\""));
        assert!(report.contains(cause), "{report}");
        let unreached = value(&format!("\"#{{'set' || {code}}}\""));
        assert_eq!(unreached.as_deref(), Some("set"), "{code}");
    }
    assert!(errors("a \"#{'set' || nil.rotate}\"").contains("method `rotate`"));
}

#[test]
fn however_an_editor_saves_a_conf_it_means_the_same() {
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let marked = format!("\u{FEFF}{}", SAMPLE.replace('\n', "\r\n"));
    let latin1: Vec<u8> = SAMPLE.chars().map(|c| c as u8).collect();
    let saved: [Vec<u8>; 11] = [
        marked.clone().into(),
        SAMPLE.replace("# Zürich\n", "\u{FEFF}").into(),
        SAMPLE.replace('\n', "\r").into(),
        SAMPLE.replace("  ", "\t").into(),
        SAMPLE
            .replace(">\n", "> \t\n")
            .replace("flag", "flag  ")
            .into(),
        SAMPLE.trim_end().into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(SAMPLE, u16::to_le_bytes),
        marked
            .chars()
            .flat_map(|c| u32::from(c).to_le_bytes())
            .collect(),
        latin1,
    ];
    for bytes in saved {
        assert_eq!(meaning(bytes), meaning(SAMPLE));
    }
}

#[test]
fn an_octal_escape_is_read_as_in_fluentd_with_advice_that_works() {
    let conf = parse(r#"key "\001""#);
    assert_eq!(conf.root().get("key"), Some("\u{0}01"));
    assert!(conf.report().to_string().contains(r#"write "\u0001""#));
    assert_eq!(value(r#""\u0001\x1f\u00e9""#).unwrap(), "\u{1}\u{1f}é");
    for bad in [r#"key "\xe9""#, r#"key "\ud800""#, r#"key "C:\users""#] {
        assert!(errors(bad).contains("no escape"));
    }
}

#[test]
fn what_a_word_processor_leaves_behind_is_named() {
    for (text, cause) in [
        ("path “/logs”", "typographic quote"),
        ("path \"/logs”\nother \"x\"", "typographic quote"),
        ("path '/logs’", "typographic quote"),
        ("keys [“a”]", "typographic quote"),
        ("port \"#{ENV[‘PORT’]}\"", "typographic quote"),
        ("\u{A0}\u{A0}port 1", "non-breaking space"),
        ("\u{A0}\n", "non-breaking space"),
        ("port\u{A0}1", "non-breaking space"),
        ("path /logs\u{A0}", "non-breaking space"),
        ("path /logs\u{A0}# note", "non-breaking space"),
        ("<match a\u{A0}b>\n</match>", "non-breaking space"),
        ("<source>\u{A0}\n</source>", "non-breaking space"),
        ("port \u{200B}1", "invisible character"),
    ] {
        assert!(errors(text).contains(cause), "{text}: {}", errors(text));
    }
    assert!(errors(b"path \"/z\xFCrich\"").contains("not valid UTF-8"));
    assert_eq!(value("\"“a\u{A0}b”\"").unwrap(), "“a\u{A0}b”");
}

#[test]
fn a_fault_in_the_structure_is_shown_with_its_line() {
    for (text, parts) in [
        ("\n<match a>\n", ["never closed", ":2:1", "<match a>"]),
        (
            "<match>\n<buffer>\n</match>",
            ["<buffer> of line 2", ":3:1", "</match>"],
        ),
        (
            "<source>\n@lable @A",
            ["mean `@label`?", ":2:1", "@lable @A"],
        ),
        ("</source>", ["closes nothing", ":1:1", "</source>"]),
        ("<source> port 1", ["line to itself", ":1:1", "port 1"]),
        ("a \"\\d\"", ["no escape", ":1:4", "\\d"]),
        ("a [a-z]+", ["must be JSON", ":1:3", "[a-z]+"]),
    ] {
        let report = errors(text);
        assert!(parts.iter().all(|part| report.contains(part)), "{report}");
    }
    assert!(errors("<a>\n".repeat(100_000)).contains("nest more than"));
    errors(format!("a \"#{{{}", "(".repeat(100_000)));
    errors(format!("a {}{}", "[".repeat(100_000), "]".repeat(100_000)));
}

fn load(files: &[(&str, &str)]) -> Result<Conf, String> {
    let folder = tempfile::Builder::new().prefix("[odd]").tempdir().unwrap();
    fs::create_dir(folder.path().join("d")).unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    Conf::load(&folder.path().join(files[0].0)).map_err(|report| report.to_string())
}

#[test]
fn includes_are_relative_to_their_file_and_sorted_bytewise() {
    let conf = load(&[
        (
            "main",
            "include d/*.{conf,cnf}\n@include none/*\n<s last>\n@include d/x\n</s>",
        ),
        ("d/9-b.conf", "<s 9>\n@include x\n</s>"),
        ("d/10-a.cnf", "<s 10>\n</s>"),
        ("d/.hidden.conf", "<s hidden>\n</s>"),
        ("d/x", "key x"),
    ]);
    let sections = conf.unwrap().root().sections("s");
    let found: Vec<_> = sections
        .iter()
        .map(|it| (it.argument(), it.get("key")))
        .collect();
    assert_eq!(found, [("10", None), ("9", Some("x")), ("last", Some("x"))]);
}

#[test]
fn an_include_cycle_is_an_error_that_names_its_files() {
    let report = load(&[("a", "@include d/b"), ("d/b", "@include ../a")]).unwrap_err();
    assert!(
        report.contains("include cycle") && report.contains("/d/b -> "),
        "{report}"
    );
    assert!(
        load(&[("a", "@include *")])
            .unwrap_err()
            .contains("include cycle")
    );
    assert!(
        load(&[("a", "@include http://x.invalid/a")])
            .unwrap_err()
            .contains("URL")
    );
}

parameters! {
    /// An example.
    struct Example {
        /// Required.
        path: String,
        /// With every kind of name.
        limit as "@limit" or "max" flat "old_limit": u8 = "7",
        /// Secret, though its name does not say so.
        pin: Option<Secret>,
    }
}

fn section(lines: &str) -> Section {
    parse(format!("<s>\n{lines}\n</s>"))
        .root()
        .section("s")
        .unwrap()
}

#[test]
fn a_parameter_is_read_by_the_names_that_count() {
    let limit = |lines| Example::read(&section(lines)).unwrap().limit;
    assert_eq!(
        ["path a", "path a\nmax 2", "path a\nold_limit 3"].map(limit),
        [7, 2, 7]
    );
    let flat =
        Example::DECLARATION.parameters[1].read(&section("old_limit 3"), crate::Naming::Flat);
    assert_eq!(flat, Ok(3_u8));
}

#[test]
fn every_fault_of_a_section_is_in_one_report() {
    let section = section("paht a\n@limit lots\n<bufer>\n</bufer>");
    assert!(Example::read(&section).is_err() && section.section("buffer").is_none());
    let report = section.report().to_string();
    for part in [
        "is `paht` a misspelling",
        "not `lots`",
        "did you mean `buffer`?",
    ] {
        assert!(report.contains(part), "{part} in {report}");
    }
}

#[test]
fn no_secret_is_shown() {
    let section = section("path http://u:hush@h/\npin hush\npasword hush\nshared_key hush");
    let example = Example::read(&section).unwrap();
    assert_eq!(
        (&*example.path, example.pin.as_ref().unwrap().expose()),
        ("http://u:hush@h/", "hush")
    );
    section.warn("path", format!("cannot use {}", example.path));
    let shown = [
        format!("{:?} {section:?} {:?}", example.pin, section.dump()),
        section.report().to_string(),
        errors("password \"hush"),
        errors("password \"#{decrypt('hush')}\""),
    ];
    assert!(!shown.concat().contains("hush"), "{shown:?}");
}

#[test]
fn no_secret_is_shown_beside_a_fault_in_its_own_line() {
    let declared = section("path a\npin hush");
    Example::read(&declared).unwrap();
    declared.error("pin", "this has too few digits");
    let mistyped = section("shared_key=hush\nshared_key=hush");
    for shown in [
        declared.report().to_string(),
        mistyped.report().to_string(),
        format!("{mistyped:?} {:?}", mistyped.dump()),
        errors("<security> shared_key hush\n</security>"),
    ] {
        assert!(
            !shown.contains("hush") && shown.contains("xxxxxx"),
            "{shown}"
        );
    }
}

proptest! {
    #[test]
    fn no_text_makes_the_parser_or_its_report_panic(
        start in prop::sample::select(&["", "a ", "a [", "a \"", "a \"#{", "<a "][..]),
        text in r#"(<|</|>|a|password| |\t|\n|\r|"|'|\\|#|#\{|\}|\[|\]|\{|ENV\[|\|\||@include |://|@|é|“|\x{A0}|\x00|東){0,30}"#
    ) {
        let report = Conf::parse("a", [start, &text].concat().as_bytes()).map_or_else(|it| it, |it| it.report());
        prop_assert_eq!(report.to_string().is_empty(), report.findings().is_empty());
    }
}
