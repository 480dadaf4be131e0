//! Every `@type`, one to a line. The lines of the filters are in `filter/mod.rs`.

use logchute_core::api::{Filter, Format, Input, Output};
use logchute_core::{Reference, Registry, Table};

use crate::parse::{self, Parser};
use crate::{advice, filter, format, input, output};

inventory::submit!(Registry {
    tables: &[&INPUTS, &FILTERS, &OUTPUTS, &FORMATS, &PARSERS],
    secondaries: &["secondary_file", "file", "webhdfs"],
    advice: advice::instead_of,
});

/// What a `<source>` can be.
#[rustfmt::skip]
pub const INPUTS: Table<dyn Input> = Table { kind: "input", plugins: &[
    input::debug_agent::PLUGIN,
    input::sample::OLD_PLUGIN,
    input::stock::UPDATE_NOTIFIER,
    input::forward::PLUGIN,
    input::http::PLUGIN,
    #[cfg(feature = "kafka")] input::kafka::PARTITIONS_PLUGIN,
    #[cfg(feature = "kafka")] input::kafka::GROUP_PLUGIN,
    input::monitor_agent::PLUGIN,
    input::stock::OBSOLETE_PLUGINS,
    input::prometheus::PLUGIN,
    input::prometheus_monitor::PLUGIN,
    input::prometheus_monitor::OUTPUT_PLUGIN,
    input::prometheus_monitor::TAIL_PLUGIN,
    #[cfg(feature = "kafka")] input::kafka::RDKAFKA_PLUGIN,
    input::sample::PLUGIN,
    input::messages::syslog::PLUGIN,
    input::tail::PLUGIN,
    input::messages::tcp::PLUGIN,
    input::messages::udp::PLUGIN,
]};

/// What a `<filter>` can be.
pub const FILTERS: Table<dyn Filter> = Table {
    kind: "filter",
    plugins: filter::PLUGINS,
};

/// What a `<match>`, a `<store>` or a `<secondary>` can be.
#[rustfmt::skip]
pub const OUTPUTS: Table<dyn Output> = Table { kind: "output", plugins: &[
    output::copy::PLUGIN,
    output::file::PLUGIN,
    output::forest::PLUGIN,
    output::forward::PLUGIN,
    #[cfg(feature = "kafka")] output::kafka::OLD_PLUGIN,
    #[cfg(feature = "kafka")] output::kafka::PLUGIN,
    #[cfg(feature = "kafka")] output::kafka::OLD_BUFFERED_PLUGIN,
    output::null::PLUGIN,
    #[cfg(feature = "kafka")] output::kafka::RDKAFKA_PLUGIN,
    output::record_modifier::PLUGIN,
    output::record_reformer::PLUGIN,
    output::relabel::PLUGIN,
    output::rewrite_tag_filter::PLUGIN,
    output::secondary_file::PLUGIN,
    output::stdout::PLUGIN,
    output::webhdfs::PLUGIN,
]};

/// What a `<format>` can be.
#[rustfmt::skip]
pub const FORMATS: Table<dyn Format> = Table { kind: "format", plugins: &[
    format::csv::PLUGIN,
    format::hash::PLUGIN,
    format::json::PLUGIN,
    format::ltsv::PLUGIN,
    format::msgpack::PLUGIN,
    format::out_file::PLUGIN,
    format::parquet::PLUGIN,
    format::sequence_file::PLUGIN,
    format::single_value::PLUGIN,
    format::stdout::PLUGIN,
    format::tsv::PLUGIN,
]};

/// What a `<parse>` can be.
#[rustfmt::skip]
pub const PARSERS: Table<Parser> = Table { kind: "parser", plugins: &[
    parse::access_log::APACHE,
    parse::access_log::APACHE2,
    parse::access_log::APACHE_ERROR,
    parse::access_log::NGINX,
    parse::csv::PLUGIN,
    parse::in_http::PLUGIN,
    parse::json::PLUGIN,
    parse::ltsv::PLUGIN,
    parse::msgpack::PLUGIN,
    parse::multiline::PLUGIN,
    parse::none::PLUGIN,
    parse::regexp::PLUGIN,
    parse::syslog::PLUGIN,
    parse::tsv::PLUGIN,
]};

/// Describes every plugin.
pub fn reference() -> Vec<Reference> {
    [
        INPUTS.reference(),
        FILTERS.reference(),
        OUTPUTS.reference(),
        FORMATS.reference(),
        PARSERS.reference(),
    ]
    .concat()
}
