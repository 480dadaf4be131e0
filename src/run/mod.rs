//! Runs the collector, with `fluentd`'s options.

mod account;
mod arguments;
mod daemon;

use logchute_conf::Report;
use logchute_core::plural::counted;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::commands::{Outcome, block_on, print};
use crate::logging::{self, Console};
use crate::{Blueprint, Collector, ConfSource, Process};
use account::Account;
pub use arguments::Arguments;
use daemon::Daemon;

/// Runs the collector until TERM or INT.
pub fn run(arguments: Arguments) -> Outcome {
    let conf_source = arguments.conf_source();
    if arguments.dry_run {
        logging::init_for_command();
        arguments.warn_of_unused();
        return dry_run(&conf_source);
    }
    let account = Account::find(arguments.user.as_deref(), arguments.group.as_deref())?;
    account.restart_with_home()?;
    let daemon = match &arguments.daemon {
        Some(pid_file) if arguments.detached => Some(Daemon::detach(pid_file)?),
        Some(pid_file) => return daemon::launch(pid_file),
        None => None,
    };
    if let Some(mask) = arguments.umask {
        nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(mask.0 as _));
    }
    logging::init(arguments.log_overrides(), Console::Stdout)?;
    raise_descriptor_limit();
    account.switch(arguments.log.as_deref())?;
    arguments.warn_of_unused();
    block_on(serve(&conf_source, daemon.as_ref())).inspect_err(|error| {
        // The caller prints the error, but under a service manager nobody may see that.
        if logging::is_in_file() {
            match error.downcast_ref::<Report>() {
                Some(report) => logging::report(report),
                None => tracing::error!("{error}"),
            }
        }
    })
}

fn dry_run(conf_source: &ConfSource) -> Outcome {
    block_on(async {
        let blueprint = Blueprint::load(conf_source, &Process::default())?;
        let count = blueprint.warnings.findings().len() as u64;
        if count == 0 {
            return print(b"The conf is valid.\n");
        }
        eprintln!("{}\n", blueprint.warnings);
        let warnings = counted(count, "warning");
        print(format!("The conf is valid, with {warnings}.\n").as_bytes())
    })
}

async fn serve(conf_source: &ConfSource, daemon: Option<&Daemon>) -> Outcome {
    let blueprint = Blueprint::load(conf_source, &Process::default())?;
    let collector = Collector::start(blueprint).await?;
    if let Some(Err(error)) = daemon.map(Daemon::report_ready) {
        collector.stop().await;
        return Err(format!("cannot leave the terminal: {error}").into());
    }
    collector.serve().await;
    Ok(())
}

/// The usual soft limit of 1024 is far below the connections that an input allows.
fn raise_descriptor_limit() {
    let raised = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    if let Err(error) = raised {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}
