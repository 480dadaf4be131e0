//! Notices about an output's table in the Hive metastore.

use super::{Finding, finding};
use crate::api::TableStatus;
use crate::plural::counted;

fn effect(table: &TableStatus) -> String {
    match table.pending_partitions {
        0 => "Files are still written.".to_owned(),
        count => format!(
            "Files are still written, but queries may miss {}.",
            counted(count, "pending partition")
        ),
    }
}

pub fn conflict(output: &str, table: &TableStatus) -> Option<Finding> {
    finding(
        format!(
            "{output} cannot keep its table: {}",
            table.conflict.as_ref()?
        ),
        format!(
            "{} Change the table, or the conf and reload. `logchute check` compares the two.",
            effect(table)
        ),
    )
}

pub fn metastore_failing(output: &str, table: &TableStatus) -> Option<Finding> {
    let (name, reason) = (&table.name, table.failure.as_ref()?);
    finding(
        format!("{output} cannot keep {name} up to date: {reason}"),
        format!(
            "{} It is tried again for as long as it takes. `logchute check` tries each server.",
            effect(table)
        ),
    )
}
