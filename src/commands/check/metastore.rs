//! The steps of an output with `<hive>`: each server of the metastore, and the table.

use logchute_core::plural::counted;
use logchute_metastore::{Finding, Session};
use logchute_plugins::output::webhdfs::hive::Hive;

use super::report::{self, Step};

/// It changes nothing, so it cannot tell whether the metastore would allow a change.
pub async fn check(hive: &Hive) -> Step {
    const STEP: &str = "table";
    let mut session = connect(hive).await?;
    let (definition, name) = (&hive.definition, &hive.definition.name);
    let finding = definition.inspect(&mut *session).await;
    match finding.map_err(|error| report::fail(STEP, error))? {
        Finding::Missing(location) => {
            report::ok(
                STEP,
                format!("{name} will be created with the first file, at {location}"),
            );
        }
        Finding::Lacks(table, missing) => {
            let missing = Vec::from_iter(missing.iter().map(ToString::to_string)).join(", ");
            report::ok(
                STEP,
                format!("{name} at {} will gain {missing}", table.location()),
            );
        }
        Finding::Agrees(table) => {
            let rest = match table.columns().len() - definition.columns.len() {
                0 => String::new(),
                more => format!(
                    ", and has {} after the conf's",
                    counted(more as u64, "column")
                ),
            };
            report::ok(STEP, format!("{name} at {} fits{rest}", table.location()));
        }
    }
    Ok(())
}

/// Asks every server, since one that is misspelt would otherwise show only at a failover.
async fn connect(hive: &Hive) -> Step<Box<dyn Session>> {
    const STEP: &str = "metastore";
    let client = hive.client().map_err(|error| report::fail(STEP, error))?;
    let (mut first, mut errors) = (None, Vec::new());
    for (position, address) in client.addresses().iter().enumerate() {
        match client.connect_to(position).await {
            Ok(session) => {
                report::ok(STEP, format!("{address} answers"));
                first.get_or_insert(session);
            }
            Err(error) => errors.push(error.to_string()),
        }
    }
    let session = first.ok_or_else(|| report::fail(STEP, errors.join("; ")))?;
    errors.iter().for_each(|error| report::warn(STEP, error));
    Ok(session)
}
