//! Sections and contexts for the unit tests of plugins. Its functions panic on bad input.

use logchute_conf::{Conf, Parameters, Section};
use logchute_event::{DEFAULT_MAX_DEPTH, Time, json};

use crate::plugin::{Context, Process};
use crate::system::System;

/// The first section of `text` that is no `<system>` or `<label>`, and the context inside it.
pub fn section(text: &str) -> (Section, Context) {
    let conf =
        Conf::parse("test.conf", text.as_bytes()).unwrap_or_else(|report| panic!("{report}"));
    let root = conf.root();
    let system = System::read(&root.section_or_empty("system")).unwrap();
    let labels = root.sections("label");
    let labels = labels.iter().map(|label| label.argument().into()).collect();
    let names = [
        "source", "filter", "match", "store", "format", "parse", "buffer", "inject",
    ];
    let section = root.sections_among(&names).remove(0);
    let _ = section.get("@type").or(section.get("type"));
    let context = Context::new(Process::default(), system, None, labels);
    let context = context.enter("output", "test", &section);
    (section, context)
}

/// All findings so far, with warnings for what is unread in `section`.
pub fn report(section: &Section) -> String {
    section.report().to_string()
}

/// 2024-05-17T09:41:07.0070809Z.
pub const TIME: Time = Time {
    seconds: 1_715_938_867,
    nanos: 7_080_900,
};

/// JSON as MessagePack.
pub fn packed(text: &str) -> Vec<u8> {
    let mut out = Vec::new();
    json::to_msgpack(text.as_bytes(), DEFAULT_MAX_DEPTH, &mut out).unwrap();
    out
}

/// An event as its seconds and its record in JSON.
pub fn shown(time: Time, record: &[u8]) -> String {
    let mut out = format!("{} ", time.seconds).into_bytes();
    json::write(record, json::Style::Generate, &mut out);
    String::from_utf8_lossy(&out).into_owned()
}

/// The kind and the count of each warning that a plugin of this context has raised.
pub fn warnings(context: &Context) -> String {
    let raised = context.pipeline().warnings().into_iter();
    let raised = raised.filter(|warning| warning.count() > 0);
    let shown = raised.map(|warning| format!("{} {}", warning.kind(), warning.count()));
    shown.collect::<Vec<_>>().join(", ")
}
