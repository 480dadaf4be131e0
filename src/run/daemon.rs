//! `--daemon`.
//!
//! The program starts itself again and waits to hear, through the child's standard input, that the
//! collector is running. Until then the child's errors reach the terminal and the exit status.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{self, Pid};

use crate::commands::Outcome;

/// This program with the arguments that it was given.
pub(super) fn this_command() -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1));
    Ok(command)
}

/// Starts the collector in the background, and returns once it runs.
pub(super) fn launch(pid_file: &Path) -> Outcome {
    let (mut ours, theirs) = UnixStream::pair()?;
    let mut child = this_command()?
        .arg("--detached")
        .stdin(OwnedFd::from(theirs))
        .spawn()?;
    if ours.read(&mut [0])? == 0 {
        return Err(format!("the collector did not start ({})", child.wait()?).into());
    }
    if let Err(error) = fs::write(pid_file, format!("{}\n", child.id())) {
        kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM)?;
        child.wait()?;
        return Err(format!("cannot write {}: {error}", pid_file.display()).into());
    }
    Ok(())
}

/// The process in the background. Dropping it removes its pid file.
pub(super) struct Daemon {
    pid_file: PathBuf,
}

impl Daemon {
    pub(super) fn detach(pid_file: &Path) -> io::Result<Self> {
        unistd::setsid()?;
        let pid_file = pid_file.into();
        Ok(Self { pid_file })
    }

    /// Lets [`launch`] return, and detaches from the terminal.
    pub(super) fn report_ready(&self) -> io::Result<()> {
        crate::logging::flush();
        let null = File::options().read(true).write(true).open("/dev/null")?;
        unistd::write(io::stdin(), b"1")?;
        unistd::dup2_stdin(&null)?;
        unistd::dup2_stdout(&null)?;
        Ok(unistd::dup2_stderr(&null)?)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // After a failed start, the file may belong to another collector that still runs.
        let named = fs::read_to_string(&self.pid_file).unwrap_or_default();
        if named.trim().parse() == Ok(std::process::id()) {
            let _ = fs::remove_file(&self.pid_file);
        }
    }
}
