//! Prints a Parquet `<format>` that fits some sample lines.

use std::error::Error;

use logchute_core::plural::counted;
use logchute_event::{Record, Value};
use logchute_parquet::Proposal;

use crate::commands::send::{self, Files};
use crate::commands::{Outcome, print};

/// Enough to meet rare fields, and few enough that a huge file or an endless pipe is no trouble.
const MAX_SAMPLES: u64 = 100_000;
const TIME_COLUMN: &str = "ts";
/// The default of `extra_column`.
const EXTRA_COLUMN: &str = "extra";
/// A longer list gets a line for each column.
const MAX_LINE_BYTES: usize = 100;

pub async fn run(samples: Files) -> Outcome {
    let (proposal, count) = read(samples).await?;
    let (items, has_left_out) = proposal.columns(&[TIME_COLUMN, EXTRA_COLUMN]);
    if items.is_empty() {
        return Err(
            "the samples have no fields; give a file of JSON lines, or name a --parser".into(),
        );
    }
    if has_left_out {
        eprintln!(
            "warning: some fields are too many or have names that a conf cannot spell, so they \
             will go into the column `{EXTRA_COLUMN}`"
        );
    }
    let mut columns = items.join(", ");
    if columns.len() > MAX_LINE_BYTES {
        columns = serde_json::to_string_pretty(&items)?.replace('\n', "\n  ");
    }
    let text = format!(
        "# Proposed from {}. Check each type: a table's columns can only be added to.\n\
         <format>\n  @type parquet\n  columns {columns}\n  time_column {TIME_COLUMN}\n</format>\n",
        counted(count, "record")
    );
    print(text.as_bytes())
}

/// Whether this is what a line that is not JSON becomes.
fn is_plain_line(record: Record<'_>) -> bool {
    record.entries().declared() == 1 && matches!(record.get("message"), Some(Value::Str(_)))
}

/// The proposal, and how many records it is from. Columns are permanent, so a title gives none.
async fn read(samples: Files) -> Result<(Proposal, u64), Box<dyn Error>> {
    let (mut records, mut lines, mut line_count) = (Proposal::default(), Proposal::default(), 0);
    let add = |record: Record<'_>| match is_plain_line(record) {
        true => {
            lines.add(record);
            line_count += 1;
        }
        false => records.add(record),
    };
    let count = send::read_records(samples, MAX_SAMPLES, add).await?;
    if line_count == count {
        return Ok((lines, count));
    }
    if line_count > 0 {
        eprintln!(
            "warning: left out {} of plain text, such as a title, or with only a `message`; \
             to keep such lines in a column, list message:string",
            counted(line_count, "line")
        );
    }
    Ok((records, count - line_count))
}
