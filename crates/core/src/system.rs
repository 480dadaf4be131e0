//! The `<system>` section.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use logchute_conf::{Value, choices, parameters};

choices! {
    /// How much is logged.
    #[derive(PartialOrd, Ord)]
    pub enum LogLevel {
        Trace = "trace" | "TRACE",
        Debug = "debug" | "DEBUG",
        Info = "info" | "INFO",
        Warn = "warn" | "WARN",
        Error = "error" | "ERROR",
        Fatal = "fatal" | "FATAL",
    }
}

/// A file mode, written in octal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Permission(pub u32);

impl Value for Permission {
    fn kind() -> String {
        "octal mode".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        match u32::from_str_radix(text, 8) {
            Ok(mode) if mode <= 0o7777 => Ok(Self(mode)),
            _ => Err(format!("expected an octal mode such as 0640, not `{text}`")),
        }
    }
}

parameters! {
    /// Settings of the whole process.
    pub struct System {
        /// The folder for buffers that have no `path`.
        pub root_dir: Option<PathBuf>,
        /// The mode of the files that buffers and outputs create on this machine.
        pub file_permission: Option<Permission>,
        /// The mode of the folders that they create.
        pub dir_permission: Option<Permission>,
        /// The least severe level that is logged. `-v` and `-q` take precedence.
        pub log_level: LogLevel = "info",
        /// Repeats of a log line within this time are counted, and logged as one. 0 logs each.
        pub ignore_same_log_interval or "ignore_repeated_log_interval" or "emit_error_log_interval": Duration = "60s",
        /// How long a shutdown may take. What is undelivered by then stays in the buffers.
        pub shutdown_timeout: Duration = "20s",
        /// Bounds the numbers in `<worker N>`. One process does the work of all, on every core.
        pub workers: NonZeroU32 = "1",
        /// Starts no input, so that the buffers only drain.
        pub without_source: bool = "false",
        /// A folder whose `*.conf` files are read after the conf. Unless set, `$FLUENT_CONF_INCLUDE_DIR`,
        /// or `/etc/fluent/conf.d` for a conf in `/etc/fluent`. An empty value means none.
        pub config_include_dir: Option<String>,
    }
}
