//! Reads files as `send` does, for a command that only looks at their records.

use std::error::Error;
use std::sync::Arc;

use indicatif::ProgressBar;
use logchute_event::{Cursor, Record, Value};

use super::files::{Files, Message, Reading};
use super::listing::Listing;

/// Gives `each` the first `most` records, and returns how many there were. Warnings are printed.
pub async fn read_records(
    mut options: Files,
    most: u64,
    mut each: impl FnMut(Record<'_>),
) -> Result<u64, Box<dyn Error>> {
    options.resume = false;
    let listing = Listing::of(&options.files)?;
    for warning in &listing.warnings {
        eprintln!("warning: {warning}");
    }
    let reading = Arc::new(Reading {
        tag: String::new(),
        parser: options.parser.configure(options.time_key.as_deref())?,
        options,
        progress: ProgressBar::hidden(),
    });
    let mut count = 0;
    for source in listing.sources {
        let mut messages = reading.clone().start(source);
        while count < most
            && let Some(message) = messages.recv().await
        {
            match message {
                Message::Batch(batch) => {
                    for record in records(&batch.entries).take((most - count) as usize) {
                        each(record);
                        count += 1;
                    }
                }
                Message::Warning(warning) => eprintln!("warning: {warning}"),
                Message::End(end) => end?,
                Message::Skipped(_) | Message::Query(..) => {}
            }
        }
    }
    Ok(count)
}

/// The record of each pair of a time and a record.
fn records(entries: &[u8]) -> impl Iterator<Item = Record<'_>> {
    let mut cursor = Cursor::new(entries);
    std::iter::from_fn(move || match cursor.value()? {
        Value::Array(entry) if let Some(Value::Map(record)) = entry.get(1) => Some(record),
        _ => None,
    })
}
