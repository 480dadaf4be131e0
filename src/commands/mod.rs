//! The command line. Without a command it runs the collector, and takes `fluentd`'s options.

mod audit;
mod buffer;
mod check;
mod demo;
mod drain;
pub mod manual;
mod schema;
mod send;
mod status;

use std::error::Error;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use logchute_conf::Report;

use crate::{ConfSource, logging, run};

/// How a command ends. An error is printed, and the exit status is 1 unless it is an [`Exit`].
pub type Outcome = Result<(), Box<dyn Error>>;

/// An exit status, and the error to print with it, if the command has not said all.
#[derive(Debug, thiserror::Error)]
#[error("exit status {status}")]
struct Exit {
    status: u8,
    error: Option<Box<dyn Error>>,
}

const EXAMPLES: &str = "\
Examples:
  logchute demo                          See it work, with no Hadoop
  logchute -c td-agent.conf --dry-run    List all that is wrong with a conf
  logchute check -c td-agent.conf        Try the conf's cluster step by step
  logchute -c td-agent.conf              Run the collector

Signals:
  TERM, INT    Store what has been read, flush and stop; a second one stops at once
  USR1         Flush every buffer and reopen the log
  HUP, USR2    Load the conf again; if it is faulty, the old one keeps running";

const DEFAULT_CONFS: [&str; 4] = [
    "/etc/logchute/logchute.conf",
    "/etc/fluent/fluent.conf",
    "/etc/fluent/fluentd.conf",
    "/etc/td-agent/td-agent.conf",
];

/// Collects Fluentd and Fluent Bit events and writes them to HDFS exactly once.
#[derive(Parser)]
#[command(name = "logchute", version, after_help = EXAMPLES)]
#[command(args_conflicts_with_subcommands = true, args_override_self = true)]
struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    collector: run::Arguments,
}

#[derive(Subcommand)]
enum Command {
    /// See it work with no Hadoop: a collector, sample events and an embedded WebHDFS
    Demo(demo::Arguments),
    /// Try the tailed files and each cluster of a conf step by step, and show where a sample event would go
    Check(check::Arguments),
    /// Show what a running collector holds, and why a file is not written
    Status(status::Arguments),
    /// Send JSON lines or plain lines to a collector, and wait for its acks
    Send(Box<send::Arguments>),
    /// Retire a collector: deliver all that it holds, finish its files and stop it
    Drain(drain::Arguments),
    /// List, verify or export what a buffer holds, queue dead letters again, or redirect a backlog
    Buffer(buffer::Arguments),
    /// Propose a table's columns for sample lines, or print a conf's CREATE TABLE
    Schema(Box<schema::Arguments>),
    /// Show what became of every event of some days, and compare the files with their manifest
    Audit(audit::Arguments),
    /// Print a shell's completions
    Completions(manual::Completions),
    /// Print the man page, or write the pages of all commands into a folder
    Man(manual::Man),
    /// Print the reference of all conf parameters, as Markdown
    Parameters,
}

impl Command {
    async fn run(self) -> Outcome {
        match self {
            Self::Demo(arguments) => demo::run(arguments).await,
            Self::Check(arguments) => check::run(arguments).await,
            Self::Status(arguments) => status::run(arguments).await,
            Self::Send(arguments) => send::run(*arguments).await,
            Self::Drain(arguments) => drain::run(arguments).await,
            Self::Buffer(arguments) => buffer::run(&arguments),
            Self::Schema(arguments) => schema::run(*arguments).await,
            Self::Audit(arguments) => audit::run(arguments).await,
            Self::Completions(arguments) => manual::completions(&arguments),
            Self::Man(arguments) => manual::man(&arguments),
            Self::Parameters => manual::parameters(),
        }
    }
}

/// The options that name a conf and say how it is read.
#[derive(Args)]
pub struct ConfPath {
    /// The conf [default: /etc/logchute/logchute.conf, or else Fluentd's or td-agent's]
    #[arg(short = 'c', long = "config", env = "FLUENT_CONF", value_name = "PATH")]
    config: Option<PathBuf>,
    /// Accept outputs of types that logchute lacks. Events that reach one get no ack
    #[arg(long, env = "LOGCHUTE_ALLOW_MISSING_OUTPUTS")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    allow_missing_outputs: bool,
}

impl ConfPath {
    /// The conf that was named, or the first of the usual ones that exists.
    pub fn conf_source(&self) -> ConfSource {
        let usual = DEFAULT_CONFS
            .into_iter()
            .find(|path| Path::new(path).exists());
        let usual = usual.unwrap_or(DEFAULT_CONFS[0]);
        ConfSource {
            allows_missing_outputs: self.allow_missing_outputs,
            ..ConfSource::file(self.config.clone().unwrap_or_else(|| usual.into()))
        }
    }
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &[u8]) -> Outcome {
    match io::stdout().write_all(text) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Runs the program.
pub fn main() -> ExitCode {
    crate::allocator::tune();
    let CommandLine { command, collector } = CommandLine::parse();
    let outcome = match command {
        Some(command) => {
            logging::init_for_command();
            block_on(command.run())
        }
        None => run::run(collector),
    };
    logging::finish();
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    let Exit { status, error } = error.downcast().map_or_else(
        |other| Exit {
            status: 1,
            error: Some(other),
        },
        |it| *it,
    );
    match error {
        Some(error) if error.is::<Report>() => eprintln!("{error}"),
        Some(error) => eprintln!("error: {error}"),
        None => {}
    }
    ExitCode::from(status)
}

/// Each file being written holds a blocking thread, and name lookups need free ones besides.
const MAX_BLOCKING_THREADS: usize = 8192;

/// Runs `work` on a new runtime, and does not wait for a thread that is stuck in a system call.
pub fn block_on(work: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_options_do_not_clash() {
        super::CommandLine::command().debug_assert();
    }
}
