//! What the conf and the command line say about the log.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use logchute_conf::{Declaration, Invalid, Parameters, Section, Size, Value, choices, parameters};
use logchute_core::{LogLevel, PluginLevel, System};
use tracing::level_filters::LevelFilter;

const TIME_FORMAT: &str = "%Y-%m-%d %H:%M:%S %z";

choices! {
    /// The form of a line.
    pub enum Format { Text = "text", Json = "json" }
}

/// When the log file is rotated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RotateAge {
    /// By size, keeping this many old files.
    Generations(NonZeroU32),
    /// Whenever the date reads differently in this strftime format.
    Period(&'static str),
}

impl Value for RotateAge {
    fn kind() -> String {
        "integer, `daily`, `weekly`, `monthly`".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        match text {
            "daily" => Ok(Self::Period("%Y%m%d")),
            "weekly" => Ok(Self::Period("%GW%V")),
            "monthly" => Ok(Self::Period("%Y%m")),
            _ => text.parse().map(Self::Generations).map_err(|_| {
                format!("expected a number of files, daily, weekly or monthly, not `{text}`")
            }),
        }
    }
}

parameters! {
    /// The collector's own log. The command line's `--log` options take precedence.
    struct Log in "<log>" {
        /// A file to write it to, in place of standard output.
        path: Option<PathBuf>,
        /// The form of a line.
        format: Format = "text",
        /// The strftime format of a line's time; `%Y-%m-%d %H:%M:%S %z` unless set.
        time_format: Option<String>,
        /// Rotates the file by date, or keeps this many files of `rotate_size`; 5 if only that is set.
        rotate_age: Option<RotateAge>,
        /// Rotates the file at this size; 1m if only a number for `rotate_age` is set.
        rotate_size: Option<Size>,
    }
}

/// The log's file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct LogFile {
    pub(super) path: PathBuf,
    pub(super) rotate_age: Option<RotateAge>,
    pub(super) rotate_size: Option<Size>,
}

/// What the command line fixes.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// `-v` and `-q`.
    pub level: Option<LogLevel>,
    /// `--log`.
    pub path: Option<PathBuf>,
    /// `--log-format`.
    pub format: Option<Format>,
    /// `--log-rotate-age`.
    pub rotate_age: Option<RotateAge>,
    /// `--log-rotate-size`.
    pub rotate_size: Option<Size>,
    /// `--emit-error-log-interval`.
    pub fold_interval: Option<Duration>,
}

/// How the log is written.
#[derive(Clone, Debug)]
pub struct Settings {
    level: LogLevel,
    plugin_levels: Vec<PluginLevel>,
    rotate_age: Option<RotateAge>,
    rotate_size: Option<Size>,
    path: Option<PathBuf>,
    pub(super) format: Format,
    pub(super) time_format: String,
    pub(super) fold_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            level: LogLevel::Info,
            plugin_levels: Vec::new(),
            rotate_age: None,
            rotate_size: None,
            path: None,
            format: Format::Text,
            time_format: TIME_FORMAT.into(),
            fold_interval: Duration::from_secs(60),
        }
    }
}

impl Settings {
    /// The `<log>` section, for the reference page.
    pub const DECLARATION: Declaration = Log::DECLARATION;

    /// Gathers them from `<system>` and from the plugins.
    pub fn read(
        section: &Section,
        system: &System,
        plugin_levels: Vec<PluginLevel>,
    ) -> Result<Self, Invalid> {
        let log = Log::read(&section.section_or_empty("log"))?;
        Ok(Self {
            level: system.log_level,
            plugin_levels,
            rotate_age: log.rotate_age,
            rotate_size: log.rotate_size,
            path: log.path,
            format: log.format,
            time_format: log.time_format.unwrap_or_else(|| TIME_FORMAT.into()),
            fold_interval: system.ignore_same_log_interval,
        })
    }

    pub(super) fn overridden_by(self, overrides: &Overrides) -> Self {
        Self {
            level: overrides.level.unwrap_or(self.level),
            rotate_age: overrides.rotate_age.or(self.rotate_age),
            rotate_size: overrides.rotate_size.or(self.rotate_size),
            path: overrides.path.clone().or(self.path),
            format: overrides.format.unwrap_or(self.format),
            fold_interval: overrides.fold_interval.unwrap_or(self.fold_interval),
            ..self
        }
    }

    pub(super) fn file(&self) -> Option<LogFile> {
        Some(LogFile {
            path: self.path.clone().filter(|path| path.as_os_str() != "-")?,
            rotate_age: self.rotate_age,
            rotate_size: self.rotate_size,
        })
    }

    /// The most verbose level that the module `target` may log at.
    pub(super) fn level_of(&self, target: &str) -> LevelFilter {
        let own = self
            .plugin_levels
            .iter()
            .filter(|plugin| is_part_of(target, plugin));
        let level = match own.map(|plugin| plugin.level).min().unwrap_or(self.level) {
            LogLevel::Trace => LevelFilter::TRACE,
            LogLevel::Debug => LevelFilter::DEBUG,
            LogLevel::Info => LevelFilter::INFO,
            LogLevel::Warn => LevelFilter::WARN,
            LogLevel::Error => LevelFilter::ERROR,
            LogLevel::Fatal => LevelFilter::OFF,
        };
        // What libraries log below a warning includes URLs and headers, and so secrets.
        match target.starts_with("logchute") {
            true => level,
            false => level.min(LevelFilter::WARN),
        }
    }
}

/// Whether the module `target` does work for `plugin`, alone or for others too.
fn is_part_of(target: &str, plugin: &PluginLevel) -> bool {
    let mut modules = target.split("::");
    match (modules.next(), modules.next()) {
        (Some("logchute_webhdfs"), _) => plugin.name == "webhdfs",
        (Some("logchute_buffer" | "logchute_delivery"), _) => {
            plugin.kind == "output" && matches!(plugin.name, "webhdfs" | "file" | "forward")
        }
        (Some("logchute_net"), Some("forward")) => {
            let is_server = modules.next() == Some("server");
            plugin.name == "forward" && is_server == (plugin.kind == "input")
        }
        (Some("logchute_net"), Some("monitor")) => {
            matches!(plugin.name, "monitor_agent" | "prometheus")
        }
        (Some("logchute_net"), _) => plugin.kind == "input",
        (Some("logchute_plugins"), Some(kind)) => {
            kind == plugin.kind && modules.next() == Some(plugin.name)
        }
        _ => false,
    }
}
