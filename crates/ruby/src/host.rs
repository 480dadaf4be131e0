//! The name of the host that this process works for.

use std::ffi::OsString;
use std::io;
use std::sync::OnceLock;

static ASSUMED: OnceLock<String> = OnceLock::new();

/// What `Socket.gethostname` and `${hostname}` give.
pub fn hostname() -> io::Result<OsString> {
    ASSUMED.get().map_or_else(hostname::get, |it| Ok(it.into()))
}

/// Has this process stand in for another host from now on. Only the first call counts.
pub fn assume_hostname(name: String) {
    let _ = ASSUMED.set(name);
}
