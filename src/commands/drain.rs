//! `logchute drain`: has a collector deliver all that it holds, whether or not it runs.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use logchute_conf::Value;
use logchute_delivery::{Owner, Relocation};

use super::buffer::folders;
use super::{ConfPath, Outcome, print};
use crate::collector::{Account, MAX_TIMEOUT, RunningCollector};
use crate::{Blueprint, Collector, ConfSource, Process};

/// The options of `logchute drain`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  logchute drain -c td-agent.conf                   Retire this host's collector
  logchute drain --state-folder /var/lib/logchute   The same for the packaged service
  logchute drain -c web7.conf --from /mnt/web7      Deliver what a dead host's disk holds

A running collector stops taking events, drains and exits. Run this as the collector's user.
The exit status is 0 only if nothing is left. Otherwise it can be run again.")]
pub struct Arguments {
    #[command(flatten)]
    conf: ConfPath,
    /// How long to try, such as 90s or 1h
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = Duration::parse)]
    timeout: Duration,
    /// The collector's state folder, if its environment gives it another than this command's does
    #[arg(long, value_name = "FOLDER")]
    state_folder: Option<PathBuf>,
    /// Drain the buffers in this folder, where another host's disk is mounted, in that host's name
    #[arg(long, value_name = "FOLDER", conflicts_with = "state_folder")]
    from: Option<PathBuf>,
    /// The name of the host that wrote the buffers, where an older release has not noted it
    #[arg(long, value_name = "NAME")]
    hostname: Option<String>,
}

type Fallible<T> = Result<T, Box<dyn Error>>;

/// Runs the command.
pub async fn run(arguments: Arguments) -> Outcome {
    let source = ConfSource {
        without_source: true,
        ..arguments.conf.conf_source()
    };
    let timeout = arguments.timeout.min(MAX_TIMEOUT);
    // A conf may need the collector's own environment, so it is not read unless that is necessary.
    if let Some(running) = find_running(arguments.state_folder.as_deref(), &source).await? {
        return ask(running, timeout).await;
    }
    let relocation = arguments.relocation()?;
    let load = || {
        let process = Process::default();
        process.pipeline().set_for_drain();
        relocation
            .iter()
            .for_each(|it| it.clone().apply_to(&process));
        Blueprint::load(&source, &process)
    };
    let mounted = relocation.as_ref().and_then(|it| it.mounted.as_deref());
    let buffers = match mounted {
        Some(buffers) => buffers.to_vec(),
        None => {
            let blueprint = load()?;
            let state_folder = blueprint.state_folder();
            if let Some(running) = find_running(state_folder.as_deref(), &source).await? {
                return ask(running, timeout).await;
            }
            own_buffers(&blueprint)?
        }
    };
    buffers.iter().try_for_each(|it| folders::check_free(it))?;
    if let Some(name) = arguments.host_of(&buffers)? {
        logchute_conf::assume_hostname(name);
    }
    let blueprint = load()?;
    if mounted.is_some() {
        check_mounted(&blueprint)?;
    }
    report(&Collector::drain_stopped(blueprint, timeout).await?)
}

async fn find_running(
    state_folder: Option<&Path>,
    source: &ConfSource,
) -> Fallible<Option<RunningCollector>> {
    let Some((folder, conf)) = state_folder.zip(source.path.as_deref()) else {
        return Ok(None);
    };
    RunningCollector::find(folder, conf).await.map_err(|error| {
        let folder = folder.display();
        format!("cannot look for a collector in {folder}: {error}; run this as its user").into()
    })
}

async fn ask(running: RunningCollector, timeout: Duration) -> Outcome {
    print(b"The running collector drains, and then stops.\n")?;
    let account = running.drain(timeout).await.map_err(|error| {
        format!("the collector gave no account ({error}); run this again, as its user or as root")
    })?;
    report(&account)
}

fn report(account: &Account) -> Outcome {
    print(account.text.as_bytes())?;
    match account.is_drained {
        true => print(b"Nothing is left.\n"),
        false => Err("the drain is not complete; keep the buffers, and run it again".into()),
    }
}

/// The buffers of the conf's outputs and filters. Looking in the wrong place must not pass for a
/// drain with nothing left.
fn own_buffers(blueprint: &Blueprint) -> Fallible<Vec<PathBuf>> {
    let claimed = blueprint.buffers().into_iter().map(|(_, folder)| folder);
    let (found, missing): (Vec<_>, Vec<_>) = claimed.partition(|it| folders::is_buffer(it));
    let state = blueprint.state_folder();
    let in_state = state.as_deref().map(folders::below).unwrap_or_default();
    // An output that has been added or renamed since has no buffer either.
    let is_misplaced = |folder: &&PathBuf| {
        in_state.is_empty() && (found.is_empty() || folder.parent() == state.as_deref())
    };
    if let Some(folder) = missing.iter().find(is_misplaced) {
        let fix = "run this as the collector's user and in its working folder, or give \
                   --state-folder or --from";
        return Err(format!("there is no buffer in {}; {fix}", folder.display()).into());
    }
    match (found.is_empty(), missing.is_empty()) {
        (true, true) => {
            Err("no collector was found for this conf, and it keeps no buffer on disk".into())
        }
        (true, false) => Ok(in_state),
        (false, _) => Ok(found),
    }
}

/// Refuses a conf that is not that of the mounted disk. With a buffer missing, the host would be
/// reported as drained while it still has events.
fn check_mounted(blueprint: &Blueprint) -> Outcome {
    let fix = "use the conf and the environment of that host";
    for (owner, folder) in blueprint.buffers() {
        let (output, destination) = (&owner.output, &owner.destination);
        let Some(last) = Owner::of(&folder) else {
            let problem = format!("no buffer of {output} ({destination}) is there");
            return Err(
                format!("{problem}; {fix}, and mount all its buffers in that folder").into(),
            );
        };
        if let Some((then, now)) = last.writer().zip(owner.writer()).filter(|(a, b)| a != b) {
            let problem = format!("{output} wrote as `{then}`, and would now write as `{now}`");
            return Err(format!("{problem}; {fix}").into());
        }
    }
    Ok(())
}

impl Arguments {
    fn relocation(&self) -> Fallible<Option<Relocation>> {
        let Some(folder) = self.from.as_ref().or(self.state_folder.as_ref()) else {
            return Ok(None);
        };
        let mounted = self.from.as_deref().map(folders::on_disk_at);
        Ok(Some(Relocation {
            mounted: mounted.transpose()?,
            state_folder: std::path::absolute(folder)?,
        }))
    }

    /// The name of the host that used `buffers`. Its files and its progress are written under it.
    fn host_of(&self, buffers: &[PathBuf]) -> Fallible<Option<String>> {
        let host = |folder: &PathBuf| Some(Owner::of(folder)?.host()?.to_owned());
        let mut hosts: BTreeSet<String> = buffers.iter().filter_map(host).collect();
        let names = Vec::from_iter(hosts.iter().cloned()).join(", ");
        match (&self.hostname, hosts.len()) {
            (Some(name), 1..) if !hosts.contains(name) => {
                Err(format!("these buffers were written by {names}, and not by {name}").into())
            }
            (Some(name), _) => Ok(Some(name.clone())),
            (None, 0) if self.from.is_some() => {
                Err("these buffers do not say which host wrote them; give --hostname".into())
            }
            (None, 0 | 1) => Ok(hosts.pop_first()),
            (None, _) => {
                Err(format!("these buffers were written by {names}; give --hostname").into())
            }
        }
    }
}
