//! A process of the program.

use std::os::unix::net::UnixDatagram;
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::{Sender, Setup, poll, wait_until};

/// Dropping it is a `kill -9`. If the test has failed, its log is printed.
pub struct Collector {
    child: Child,
    port: u16,
    log: NamedTempFile,
    /// Where it reports readiness, as to systemd.
    notices: UnixDatagram,
}

impl Collector {
    pub fn spawn(command: &mut Command, setup: &Setup) -> Self {
        Self::start(command, setup, None)
    }

    /// Its log then holds only standard error.
    pub fn spawn_with_stdout(command: &mut Command, setup: &Setup, stdout: Stdio) -> Self {
        Self::start(command, setup, Some(stdout))
    }

    fn start(command: &mut Command, setup: &Setup, stdout: Option<Stdio>) -> Self {
        let socket = setup.path(&format!("notify-{}", fastrand::u32(..)));
        let notices = UnixDatagram::bind(&socket).unwrap();
        notices.set_nonblocking(true).unwrap();
        let log = NamedTempFile::new().unwrap();
        let stream = || log.as_file().try_clone().unwrap();
        command.env("NOTIFY_SOCKET", socket).stdin(Stdio::null());
        Self {
            child: command
                .stdout(stdout.unwrap_or_else(|| stream().into()))
                .stderr(stream())
                .spawn()
                .unwrap(),
            port: setup.port,
            log,
            notices,
        }
    }

    /// Waits until it says that it is ready, or exits.
    pub fn comes_up(&mut self) -> bool {
        let mut notice = [0; 256];
        let outcome = poll(|| {
            while let Ok(length) = self.notices.recv(&mut notice) {
                if notice[..length].starts_with(b"READY=1") {
                    return Some(true);
                }
            }
            self.child.try_wait().unwrap().map(|_| false)
        });
        outcome.expect("the collector became ready or exited")
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn connect(&self) -> Sender {
        Sender::connect(self.port)
    }

    /// All that it has written to standard output and standard error.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log has {text:?}"), || {
            self.log().contains(text)
        });
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid().cast_signed()), signal).unwrap();
    }

    pub fn flush(&self) {
        self.signal(Signal::SIGUSR1);
    }

    /// Sends HUP, and waits until the reload has succeeded or failed.
    #[track_caller]
    pub fn reload(&mut self) {
        self.signal(Signal::SIGHUP);
        assert!(self.comes_up(), "the collector exited on a reload");
    }

    pub fn wait(&mut self) -> ExitStatus {
        poll(|| self.child.try_wait().unwrap()).expect("the collector exited")
    }

    /// Sends TERM, requires the exit status 0, and gives the log.
    #[track_caller]
    pub fn stop(mut self) -> String {
        self.signal(Signal::SIGTERM);
        assert_eq!(self.wait().code(), Some(0));
        self.log()
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- the collector's log ---\n{}", self.log());
        }
    }
}
