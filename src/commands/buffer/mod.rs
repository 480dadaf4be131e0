//! `logchute buffer`: looks into buffers, also while a collector uses them.

mod snapshot;

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use logchute_buffer::Buffer;
use logchute_buffer::disk::Folder;
use logchute_core::plural::counted;

use self::snapshot::Snapshot;
use super::Outcome;

/// Enough to reach a buffer from `root_dir`, and a secondary's from there.
const SEARCH_DEPTH: usize = 3;

const EXAMPLES: &str = "\
Examples:
  logchute buffer list /var/lib/logchute                    What waits, and the dead letters
  logchute buffer verify /var/lib/logchute                  Check every checksum
  logchute buffer export /var/lib/logchute --aside > a.log  The dead letters
  logchute buffer requeue /var/lib/logchute --file /log/a/  Try those for one folder again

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
    let (Action::List(choice)
    | Action::Verify(choice)
    | Action::Export { choice, .. }
    | Action::Requeue(choice)) = &arguments.action;
    let mut out = BufWriter::new(io::stdout().lock());
    let mut faulty = 0;
    for folder in choice.folders()? {
        let done = Snapshot::take(&folder, choice.file.as_deref()).and_then(|snapshot| {
            match arguments.action {
                Action::List(_) => snapshot.list(&mut out),
                Action::Verify(_) => snapshot.verify(&mut out),
                Action::Export { aside, waiting, .. } => {
                    snapshot.export(!aside, !waiting, &mut out)
                }
                Action::Requeue(_) => snapshot.requeue(&mut out),
            }
        });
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

impl Choice {
    fn folders(&self) -> Result<Vec<PathBuf>, String> {
        let (mut found, name) = (Vec::new(), self.folder.display());
        fs::read_dir(&self.folder).map_err(|error| format!("cannot read {name}: {error}"))?;
        search(&self.folder, SEARCH_DEPTH, &mut found);
        found.sort();
        found.dedup();
        if found.is_empty() {
            return Err(format!(
                "{name} holds no buffer that this user can read; a collector logs the folder of \
                 each as it starts"
            ));
        }
        Ok(found)
    }
}

fn search(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) {
    if Folder::read_only(folder).is_ok_and(|disk| Buffer::is_in(&disk)) {
        found.extend(folder.canonicalize());
    }
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for path in entries.map(|entry| entry.path()) {
        if depth > 0 && path.is_dir() {
            search(&path, depth - 1, found);
        }
    }
}
