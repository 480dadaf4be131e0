//! `logchute schema`: proposes the columns of a table.

mod propose;

use super::Outcome;
use super::send::Files;

const EXAMPLES: &str = "\
Examples:
  logchute schema access.jsonl                   Propose a <format> for these JSON lines
  logchute schema --parser nginx access.log.gz   The same for what a parser makes of the lines";

/// The command line of `schema`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("resume", |it| it.hide(true)))]
pub struct Arguments {
    #[command(flatten)]
    samples: Files,
}

/// Runs the command.
pub async fn run(arguments: Arguments) -> Outcome {
    propose::run(arguments.samples).await
}
