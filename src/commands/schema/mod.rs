//! `logchute schema`: proposes the columns of a table, or prints those of a conf as SQL.

mod ddl;
mod propose;

use std::path::PathBuf;

use super::Outcome;
use super::send::Files;
use crate::ConfSource;

const EXAMPLES: &str = "\
Examples:
  logchute schema access.jsonl                   Propose a <format> for these JSON lines
  logchute schema --parser nginx access.log.gz   The same for what a parser makes of the lines
  logchute schema -c td-agent.conf               Print the CREATE TABLE of each table output";

/// The command line of `schema`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("resume", |it| it.hide(true)))]
pub struct Arguments {
    /// Read no lines, and print the CREATE TABLE of each output that has <hive> or writes Parquet
    #[arg(
        short = 'c',
        long = "config",
        value_name = "PATH",
        conflicts_with = "files"
    )]
    config: Option<PathBuf>,
    #[command(flatten)]
    samples: Files,
}

/// Runs the command.
pub async fn run(arguments: Arguments) -> Outcome {
    match arguments.config {
        // Outputs of other types make no table, so they need not stop this.
        Some(path) => ddl::run(&ConfSource {
            allows_missing_outputs: true,
            ..ConfSource::file(path)
        }),
        None => propose::run(arguments.samples).await,
    }
}
