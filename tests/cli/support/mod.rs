//! Starts the program, sends it events, and waits for what it does.

mod collector;
mod proxy;
mod sender;
mod setup;

use std::net::{Ipv4Addr, UdpSocket};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use tokio::net::TcpSocket;

pub use collector::Collector;
pub use proxy::{Fate, Proxy};
pub use sender::{Sender, TIME, pack};
pub use setup::{Setup, source, webhdfs};

/// Long enough for a very busy machine. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The program, without the settings of whoever runs the tests.
pub fn logchute() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_logchute"));
    for name in [
        "FLUENT_CONF",
        "FLUENT_CONF_INCLUDE_DIR",
        "LOGCHUTE_ALLOW_MISSING_OUTPUTS",
        "NOTIFY_SOCKET",
        "STATE_DIRECTORY",
        "HADOOP_CONF_DIR",
    ] {
        command.env_remove(name);
    }
    command.env("TZ", "UTC");
    command
}

/// The present time in Unix seconds.
pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64
}

/// A loopback port that stays this process's own, even while nothing listens on it.
pub fn free_port() -> u16 {
    // Below the ephemeral range, so no outgoing connection takes it. Holding the UDP port after it
    // tells other test processes that it is spoken for.
    loop {
        let port = fastrand::u16(5_000..7_500) * 2;
        if let Ok(claim) = UdpSocket::bind(("127.0.0.1", port + 1))
            && can_bind(port)
        {
            std::mem::forget(claim);
            return port;
        }
    }
}

/// The probe does not listen. A child that another test has forked holds a copy of it until its
/// `exec`, and a copy that listened would keep the port's user from binding.
fn can_bind(port: u16) -> bool {
    let probe = TcpSocket::new_v4().unwrap();
    probe.set_reuseaddr(true).unwrap();
    probe.bind((Ipv4Addr::LOCALHOST, port).into()).is_ok()
}

/// Asks `probe` until it gives a value, or `PATIENCE` has run out.
pub fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let found = probe();
        if found.is_some() || Instant::now() > deadline {
            return found;
        }
        std::thread::sleep(Duration::from_millis(15));
    }
}

/// Waits until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    assert!(
        poll(|| condition().then_some(())).is_some(),
        "gave up waiting until {what}"
    );
}
