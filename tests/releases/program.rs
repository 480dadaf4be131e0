//! What a program that was written against the crates of d766c68 does with them.

use logchute_conf::{Conf, Parameters, Section};
use logchute_event::{DEFAULT_MAX_DEPTH, Event, Record, Time, json};
use logchute_plugins::api::{Filter, Filtered};
use logchute_plugins::{Context, Process, System, Table, table};

use crate::release_d766c68::example_plugin;

/// The first section called `name`, and a context made in the only way that the release offers.
fn section(name: &str, text: &str) -> (Section, Context) {
    let conf = Conf::parse("test.conf", text.as_bytes()).unwrap();
    let system = System::read(&conf.root().section_or_empty("system")).unwrap();
    let context = Context::new(Process::default(), system, None, Vec::new());
    (conf.root().sections(name).remove(0), context)
}

fn apply(filter: &dyn Filter, record: &str) -> (Filtered, String) {
    let (mut packed, mut rebuilt, mut shown) = (Vec::new(), Vec::new(), Vec::new());
    json::to_msgpack(record.as_bytes(), DEFAULT_MAX_DEPTH, &mut packed).unwrap();
    let event = Event {
        time: Time {
            seconds: 1,
            nanos: 0,
        },
        record: Record::new(&packed),
    };
    let verdict = filter.apply("app", event, &mut rebuilt);
    if !rebuilt.is_empty() {
        json::write(&rebuilt, json::Style::Generate, &mut shown);
    }
    (verdict, String::from_utf8(shown).unwrap())
}

#[test]
fn the_guides_plugin_filters() {
    const FILTERS: Table<dyn Filter> = Table {
        kind: "filter",
        plugins: &[example_plugin::PLUGIN],
    };
    let (section, context) = section("filter", "<filter>\n@type max_size\nlimit 10\n</filter>");
    let filter = context.plugin(&FILTERS, &section, None).unwrap().plugin;
    assert_eq!(apply(&*filter, r#"{"a":1}"#).0, Filtered::Keep);
    assert_eq!(apply(&*filter, r#"{"a":"0123456789"}"#).0, Filtered::Drop);
}

#[test]
fn a_new_context_finds_stores_formats_and_secondaries() {
    let text = "<match **>
          @type copy
          <store>
            @type webhdfs
            namenode localhost:9870
            path /log/%Y%m%d.log
            compress gzip
            <format>
              @type ltsv
            </format>
            <secondary>
              @type secondary_file
              directory /var/log/failed
            </secondary>
          </store>
          <store>
            @type stdout
          </store>
        </match>";
    let (section, context) = section("match", text);
    let copy = context.plugin(&table::OUTPUTS, &section, None);
    let copy = copy.unwrap_or_else(|_| panic!("{}", section.report()));
    assert_eq!(copy.kind, "copy");
    let stores = copy.plugin.stores();
    let kinds: Vec<_> = stores.iter().map(|store| store.status().kind).collect();
    assert_eq!(kinds, ["webhdfs", "stdout"]);
    assert_eq!(stores[0].stores().len(), 1);
}

#[test]
fn a_new_context_finds_an_output_without_a_table() {
    let (section, context) = section("store", "<store>\n@type null\n</store>");
    assert_eq!(
        context.output(&section, None).unwrap().status().kind,
        "null"
    );
}

#[test]
fn a_plugin_configured_directly_finds_its_parser() {
    let text = "<filter>\n@type parser\nkey_name log\n<parse>\n@type ltsv\n</parse>\n</filter>";
    let (section, context) = section("filter", text);
    let plugin = table::FILTERS.find("parser").unwrap();
    let filter = (plugin.configure)(&section, &context).unwrap();
    assert_eq!(apply(&*filter, r#"{"log":"a:b"}"#).1, r#"{"a":"b"}"#);
}

#[test]
fn a_new_context_configures_formats_and_parsers() {
    let (format, context) = section("format", "<format>\n@type json\n</format>");
    assert!(context.configure(&table::FORMATS, &format, None).is_ok());
    let (parse, context) = section("parse", "<parse>\n@type nginx\n</parse>");
    assert!(context.configure(&table::PARSERS, &parse, None).is_ok());
}
