//! Prints the `CREATE EXTERNAL TABLE` of each output that has `<hive>` or writes Parquet.

use std::fmt::Write;
use std::sync::Arc;

use logchute_core::api::Output;
use logchute_delivery::Buffered;
use logchute_metastore::Definition;
use logchute_plugins::codec::layout_of;
use logchute_plugins::output::webhdfs::{WebHdfs, hive};

use crate::commands::{Outcome, print};
use crate::printable::printable;
use crate::{Blueprint, ConfSource, Process};

pub fn run(conf: &ConfSource) -> Outcome {
    let blueprint = Blueprint::load(conf, &Process::default())?;
    crate::logging::report(&blueprint.warnings);
    let (mut text, mut has_table) = (String::new(), false);
    for running in &blueprint.plugins.outputs {
        for table in tables(&running.plugin) {
            let pattern = printable(running.section.argument());
            has_table |= table.is_ok();
            let statement = match table {
                Ok(definition) => definition.create_table_statement(),
                Err(why) => format!("-- These files make no table: {}", printable(&why)),
            };
            let gap = if text.is_empty() { "" } else { "\n" };
            let _ = writeln!(text, "{gap}-- <match {pattern}>\n{statement}");
        }
    }
    print(text.as_bytes())?;
    match has_table {
        true => Ok(()),
        false => Err("no output of this conf makes a table; that takes <hive> or Parquet".into()),
    }
}

/// Those of an output and of all inside it.
fn tables(output: &Arc<dyn Output>) -> Vec<Result<Definition, String>> {
    let own = output.as_any().downcast_ref().and_then(table);
    own.into_iter()
        .chain(output.stores().iter().flat_map(tables))
        .collect()
}

fn table(output: &Buffered) -> Option<Result<Definition, String>> {
    let webhdfs: Option<&WebHdfs> = output.destination();
    if let Some(hive) = webhdfs.and_then(WebHdfs::hive) {
        return Some(Ok(hive.definition.clone()));
    }
    let table = hive::parquet_table(output.template()?, &*layout_of(output.format())?);
    Some(table.and_then(|mut table| {
        if let Some(webhdfs) = webhdfs {
            table.file_system = webhdfs.cluster.file_system();
        } else {
            let folder = std::path::absolute(&table.folder).map_err(|it| it.to_string())?;
            table.folder = folder.to_string_lossy().into_owned();
            table.file_system = Some("file://".to_owned());
        }
        Ok(table)
    }))
}
