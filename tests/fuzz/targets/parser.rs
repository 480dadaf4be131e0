//! What the targets for parsers share.

use logchute_core::testing;
use logchute_event::{Value, json, value_len};
use logchute_plugins::table::PARSERS;

/// Parses bytes, and returns how many records and errors they gave.
pub type Check = Box<dyn Fn(&[u8]) -> usize + Send + Sync>;

/// A parser with these lines, whose every record must be one whole map that prints.
pub fn checked(lines: &str) -> Check {
    let (section, context) = testing::section(&format!("<parse>\n{lines}\n</parse>"));
    let parser = context.configure(&PARSERS, &section, None).unwrap();
    Box::new(move |bytes| {
        let mut results = 0;
        parser.parse(Value::Bin(bytes), |parsed| {
            results += 1;
            if let Ok((_, record)) = parsed {
                let record = record.bytes();
                assert_eq!(value_len(record), Some(record.len()));
                assert!(matches!(Value::read(record), Some(Value::Map(_))));
                json::write(record, json::Style::Generate, &mut Vec::new());
            }
        });
        results
    })
}
