//! Any bytes give one record or one error, with each engine and each standard.

#![no_main]

mod parser;

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;

static PARSERS: LazyLock<Vec<parser::Check>> = LazyLock::new(|| {
    let settings = [
        "message_format auto\nwith_priority true",
        "message_format rfc3164\nkeep_time_key true\ntime_format %Y-%m-%d %T",
        "message_format rfc3164\nsupport_colonless_ident false",
        "message_format rfc5424",
    ];
    let engines = ["regexp", "string"].map(|engine| {
        settings.map(|it| parser::checked(&format!("@type syslog\nparser_engine {engine}\n{it}")))
    });
    engines.into_iter().flatten().collect()
});

fuzz_target!(|bytes: &[u8]| {
    for parse in &*PARSERS {
        assert_eq!(parse(bytes), 1);
    }
});
