//! `logchute buffer redirect`: sends a backlog to the path and the cluster that the conf now has.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use logchute_conf::Value;
use logchute_core::api::Output;
use logchute_core::plural::counted;
use logchute_delivery::redirect::{Kept, Redirection, Request};
use logchute_delivery::{Buffered, Owner, Relocation};

use super::{Choice, folders};
use crate::collector::MAX_TIMEOUT;
use crate::commands::{ConfPath, Outcome, print};
use crate::printable::printable_lines;
use crate::{Blueprint, Process};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    conf: ConfPath,
    /// The output that gets the events [default: the one whose buffer it was]
    #[arg(long, value_name = "ID")]
    to: Option<String>,
    /// Use the path of that output's <late>
    #[arg(long)]
    late: bool,
    /// Move the events. Without this it is a dry run, and the collector may keep running
    #[arg(long)]
    apply: bool,
    /// How long to try to settle writes in doubt
    #[arg(long, default_value = "2m", value_name = "TIME", value_parser = Duration::parse)]
    timeout: Duration,
    /// The collector's state folder, if its environment gives it another than this command's does
    #[arg(long, value_name = "FOLDER")]
    state_folder: Option<PathBuf>,
}

fn with_stores(output: &Arc<dyn Output>) -> Vec<Arc<dyn Output>> {
    let stores = output.stores();
    let inside = stores.iter().flat_map(with_stores);
    std::iter::once(output.clone()).chain(inside).collect()
}

pub fn run(arguments: &Arguments) -> Outcome {
    let process = Process::default();
    if let Some(folder) = &arguments.state_folder {
        let (state_folder, mounted) = (std::path::absolute(folder)?, None);
        Relocation {
            state_folder,
            mounted,
        }
        .apply_to(&process);
    }
    let blueprint = Blueprint::load(&arguments.conf.conf_source(), &process)?;
    let outputs = blueprint.plugins.outputs.iter();
    let outputs = Vec::from_iter(outputs.flat_map(|it| with_stores(&it.plugin)));
    let outputs = outputs.iter().filter_map(|it| it.as_any().downcast_ref());
    let outputs: Vec<&Buffered> = outputs.filter(|it: &&Buffered| it.has_paths()).collect();
    let ids = Vec::from_iter(outputs.iter().map(|it| it.owner().output.as_str())).join(", ");

    let mut pairs = Vec::new();
    for folder in folders::named(&arguments.choice.folder)? {
        let Some(last) = Owner::of(&folder) else {
            continue;
        };
        let id = arguments.to.as_ref().unwrap_or(&last.output);
        let fits = |it: &&&Buffered| it.owner().output == *id && it.owner().kind() == last.kind();
        pairs.extend(
            outputs
                .iter()
                .find(fits)
                .map(|output| (folder, last, *output)),
        );
    }
    if pairs.is_empty() {
        let problem = "no buffer there is of an output with the same id and type";
        return Err(format!("{problem}; give --to and one of: {ids}").into());
    }
    for (folder, last, output) in &pairs {
        check(arguments, &blueprint, folder, last, output)?;
    }

    let request = Request {
        file: arguments.choice.file.as_deref(),
        to_late_path: arguments.late,
        settle_for: arguments.apply.then(|| arguments.timeout.min(MAX_TIMEOUT)),
    };
    let mut kept = 0;
    for (folder, last, output) in &pairs {
        let done = tokio::task::block_in_place(|| output.redirect(folder, request));
        let done = done.map_err(|error| format!("{}: {error}", folder.display()))?;
        print(describe(folder, last, output.owner(), &done, arguments.apply).as_bytes())?;
        kept += done.kept.len() as u64;
    }
    print(match arguments.apply {
        true => b"The next start, or `logchute drain`, delivers them.\n",
        false => b"This was a dry run. Stop the collector, and add --apply.\n",
    })?;
    match kept {
        0 => Ok(()),
        _ => Err(format!("events stay with {}", counted(kept, "old path")).into()),
    }
}

fn check(
    arguments: &Arguments,
    blueprint: &Blueprint,
    folder: &Path,
    last: &Owner,
    output: &Buffered,
) -> Outcome {
    let (name, owner) = (folder.display(), output.owner());
    if let Some((then, now)) = last.host().zip(owner.host()).filter(|(a, b)| a != b) {
        tracing::warn!("{name} was written on {then}, and `${{hostname}}` is now {now}");
    }
    // Events that go into a buffer which the collector never opens would never be delivered.
    let state = blueprint.state_folder();
    let own = blueprint.buffers().into_iter().find(|(it, _)| it == owner);
    let own = own.map(|(_, folder)| folder);
    if let Some(own) = own.as_ref().filter(|it| it.parent() == state.as_deref())
        && state
            .as_deref()
            .is_none_or(|it| folders::below(it).is_empty())
    {
        let fix = "run this as the collector's user, or give --state-folder";
        let own = own.display();
        return Err(
            format!("the output would use {own}, where no collector has run; {fix}").into(),
        );
    }
    let written = std::iter::once(folder).chain(own.as_deref().filter(|it| it.exists()));
    for folder in written.filter(|_| arguments.apply) {
        folders::check_free(folder)?;
    }
    Ok(())
}

fn advice(kept: Kept, is_same_destination: bool) -> &'static str {
    match (kept, is_same_destination) {
        (Kept::InDoubt, true) => "a write is in doubt; --apply settles it while HDFS answers",
        (Kept::InDoubt, false) => {
            "a write to the old cluster is in doubt; settle it with --apply and the old conf, or \
             else its batch may end up in both"
        }
        (Kept::Hidden, true) => "some events are in a hidden file, which is finished there",
        (Kept::Hidden, false) => {
            "some events are in a hidden file in the old cluster; finish it with the old conf, or \
             copy it by hand"
        }
        (Kept::OtherEncoding, _) => {
            "stored for another <format>, `compress`, <roll> or `append`; keep those until it is moved"
        }
        (Kept::NoTime, _) => "stored without slices, so the new path cannot have a time",
        (Kept::NoOrigin, _) => "stored in buffer format 1 or 2, without its tag and keys",
    }
}

fn describe(folder: &Path, last: &Owner, to: &Owner, done: &Redirection, applied: bool) -> String {
    let is_same = last.destination == to.destination;
    let mut lines = vec![format!(
        "{} ({}: {}) to {} ({})",
        folder.display(),
        last.output,
        last.destination,
        to.output,
        to.destination
    )];
    let verb = if applied { "moved" } else { "would move" };
    let settled = |path| format!("  settled a write to {path}, whose batch may be there");
    lines.extend(done.settled.iter().map(settled));
    for ((old, new), events) in &done.moved {
        lines.push(format!(
            "  {verb} {}: {old} -> {new}",
            counted(*events, "event")
        ));
    }
    if done.unchanged > 0 || done.moved.is_empty() {
        let events = counted(done.unchanged, "event");
        lines.push(match is_same {
            true => format!("  no change for {events}"),
            false => format!("  {events} will go to the new cluster under the same path"),
        });
    }
    let kept = |(path, kept): (_, &Kept)| format!("  stays at {path}: {}", advice(*kept, is_same));
    lines.extend(done.kept.iter().map(kept));
    printable_lines(&lines)
}
