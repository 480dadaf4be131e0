//! `fluentd`'s options.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};
use logchute_conf::{Size, Value};
use logchute_core::{LogLevel, Permission};

use crate::ConfSource;
use crate::commands::ConfPath;
use crate::logging::{Format, Overrides, RotateAge};

/// How to run the collector.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Arguments {
    #[command(flatten)]
    conf: ConfPath,
    /// More conf, read after the file
    #[arg(short, long, value_name = "TEXT")]
    inline_config: Option<String>,
    /// Report all that is wrong with the conf, start nothing, and exit
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Start no input, so that the buffers only drain
    #[arg(long)]
    without_source: bool,

    /// Go into the background once started, and write the process id to this file
    #[arg(short, long, value_name = "PIDFILE", help_heading = "Process")]
    pub(super) daemon: Option<PathBuf>,
    /// Marks the process that `--daemon` has started.
    #[arg(long, hide = true)]
    pub(super) detached: bool,
    /// Run as this user
    #[arg(long, help_heading = "Process")]
    pub(super) user: Option<String>,
    /// Run in this group
    #[arg(long, help_heading = "Process")]
    pub(super) group: Option<String>,
    /// The mask on the modes of new files, in octal
    #[arg(long, value_parser = Permission::parse, help_heading = "Process")]
    pub(super) umask: Option<Permission>,

    /// Log to this file, which USR1 reopens, in place of standard output
    #[arg(short = 'o', long, value_name = "PATH", help_heading = "Log")]
    pub(super) log: Option<PathBuf>,
    /// text or json
    #[arg(long, value_name = "FORMAT", value_parser = Format::parse, help_heading = "Log")]
    log_format: Option<Format>,
    /// Keep this many old log files, or rotate daily, weekly or monthly
    #[arg(long, value_name = "AGE", value_parser = RotateAge::parse, help_heading = "Log")]
    log_rotate_age: Option<RotateAge>,
    /// Rotate the log file at this size
    #[arg(long, value_name = "BYTES", value_parser = Size::parse, help_heading = "Log")]
    log_rotate_size: Option<Size>,
    /// Log more: -v for debug, -vv for trace
    #[arg(short, long, action = ArgAction::Count, help_heading = "Log")]
    verbose: u8,
    /// Log less: -q for warnings, -qq for errors
    #[arg(short, long, action = ArgAction::Count, help_heading = "Log")]
    quiet: u8,
    #[arg(long, value_parser = Duration::parse, hide = true)]
    emit_error_log_interval: Option<Duration>,
    #[arg(long, hide = true)]
    workers: Option<NonZeroU32>,

    #[command(flatten)]
    ruby: RubyOptions,
}

/// Options about Ruby and Fluentd's processes, accepted so that a service file needs no edit.
#[derive(Args)]
#[command(about = None, long_about = None)]
struct RubyOptions {
    #[arg(short, long, hide = true)]
    plugin: Vec<PathBuf>,
    #[arg(short = 'I', short_alias = 'G', long = "gem-path", hide = true)]
    _library_paths: Vec<PathBuf>,
    #[arg(short = 'r', short_alias = 'g', long = "gemfile", hide = true)]
    libraries: Vec<String>,
    #[arg(long = "conf-encoding", alias = "config-file-type", hide = true)]
    _conf_form: Vec<String>,
    #[arg(long = "suppress-repeated-stacktrace", num_args = 0..=1, hide = true)]
    _stacktrace: Option<Option<String>>,
    #[arg(long, hide = true)]
    use_v0_config: bool,
    #[arg(long = "no-supervisor", action = ArgAction::Count, hide = true, aliases = [
        "under-supervisor", "use-v1-config", "strict-config-value", "suppress-config-dump",
        "log-event-verbose", "disable-shared-socket", "enable-size-metrics",
        "enable-input-metrics", "disable-input-metrics",
    ])]
    _switches: u8,
}

impl Arguments {
    pub(super) fn conf_source(&self) -> ConfSource {
        let inline = self.inline_config.as_ref();
        ConfSource {
            // Fluentd lets `\n` stand for a line end here.
            inline: inline.map(|text| text.replace("\\n", "\n")),
            without_source: self.without_source,
            workers: self.workers,
            ..self.conf.conf_source()
        }
    }

    pub(super) fn log_overrides(&self) -> Overrides {
        Overrides {
            level: match i16::from(self.verbose) - i16::from(self.quiet) {
                ..=-2 => Some(LogLevel::Error),
                -1 => Some(LogLevel::Warn),
                0 => None,
                1 => Some(LogLevel::Debug),
                2.. => Some(LogLevel::Trace),
            },
            path: self.log.clone(),
            format: self.log_format,
            rotate_age: self.log_rotate_age,
            rotate_size: self.log_rotate_size,
            fold_interval: self.emit_error_log_interval,
        }
    }

    /// Warns where an option without effect would have had one in Fluentd.
    pub(super) fn warn_of_unused(&self) {
        let has_files =
            |folder: &&PathBuf| folder.read_dir().is_ok_and(|mut it| it.next().is_some());
        for folder in self.ruby.plugin.iter().filter(has_files) {
            tracing::warn!(folder = %folder.display(), "Ruby plugins are not loaded");
        }
        for library in &self.ruby.libraries {
            tracing::warn!(library, "Ruby libraries are not loaded");
        }
        if self.ruby.use_v0_config {
            tracing::warn!("--use-v0-config has no effect: quotes in a value are read as quotes");
        }
    }
}
