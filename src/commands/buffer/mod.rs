//! `logchute buffer`: looks into buffers, also while a collector uses them.

pub(super) mod folders;
mod redirect;
mod snapshot;

use std::io::{self, BufWriter, StdoutLock, Write};
use std::path::PathBuf;

use logchute_core::plural::counted;

use self::snapshot::Snapshot;
use super::Outcome;

const EXAMPLES: &str = "\
Examples:
  logchute buffer list /var/lib/logchute                    What waits, and the dead letters
  logchute buffer verify /var/lib/logchute                  Check every checksum
  logchute buffer export /var/lib/logchute --aside > a.log  The dead letters
  logchute buffer requeue /var/lib/logchute --file /log/a/  Try those for one folder again
  logchute buffer redirect /var/lib/logchute -c fixed.conf  Show where a fixed conf would send them

A collector logs the folder of each buffer as it starts, and may keep running meanwhile.";

/// What to do.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the files that events wait for, and the dead letters
    List(Choice),
    /// Read everything, and fail if any of it is damaged
    Verify(Choice),
    /// Print the events as their output has formatted them. They stay in the buffer
    Export {
        #[command(flatten)]
        choice: Choice,
        /// Only the dead letters
        #[arg(long, conflicts_with = "waiting")]
        aside: bool,
        /// Only those that wait to be written
        #[arg(long)]
        waiting: bool,
    },
    /// Have the collector queue dead letters again, at once or at its next start
    Requeue(Choice),
    /// Give waiting events and dead letters the path and the cluster that the conf now has
    Redirect(redirect::Arguments),
}

#[derive(clap::Args)]
struct Choice {
    /// A buffer's folder or `path`, or a state folder or `root_dir` that holds several
    folder: PathBuf,
    /// Only the events for files whose path contains this
    #[arg(long, value_name = "TEXT")]
    file: Option<String>,
}

/// Runs the command.
pub fn run(arguments: &Arguments) -> Outcome {
    match &arguments.action {
        Action::List(choice) => for_each(choice, |it, out| it.list(out)),
        Action::Verify(choice) => for_each(choice, |it, out| it.verify(out)),
        Action::Export {
            choice,
            aside,
            waiting,
        } => for_each(choice, |it, out| it.export(!aside, !waiting, out)),
        Action::Requeue(choice) => for_each(choice, |it, out| it.requeue(out)),
        Action::Redirect(arguments) => redirect::run(arguments),
    }
}

/// Does `action` to each chosen buffer, also after one has failed.
fn for_each(
    choice: &Choice,
    action: impl Fn(&Snapshot, &mut BufWriter<StdoutLock<'_>>) -> io::Result<()>,
) -> Outcome {
    let mut out = BufWriter::new(io::stdout().lock());
    let mut faulty = 0;
    for folder in folders::named(&choice.folder)? {
        let snapshot = Snapshot::take(&folder, choice.file.as_deref());
        let done = snapshot.and_then(|snapshot| action(&snapshot, &mut out));
        match out.flush().and(done) {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            Err(error) => {
                eprintln!("{}: {error}", folder.display());
                faulty += 1;
            }
        }
    }
    match faulty {
        0 => Ok(()),
        _ => Err(format!("faults in {}", counted(faulty, "buffer")).into()),
    }
}
