//! Any bytes give whole records or errors, and no more of them than there are bytes.

#![no_main]

mod parser;

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;

static PARSERS: LazyLock<[parser::Check; 2]> = LazyLock::new(|| {
    [
        "@type msgpack",
        "@type msgpack\ntime_key t\ntime_type float\ntypes a:array,i:integer,s:string",
    ]
    .map(parser::checked)
});

fuzz_target!(|bytes: &[u8]| {
    for parse in &*PARSERS {
        assert!(parse(bytes) <= bytes.len().max(1));
    }
});
