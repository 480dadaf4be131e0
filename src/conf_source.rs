//! Where a conf comes from, so that it can be read again.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use logchute_conf::{Conf, Report};

/// Fluentd reads the `conf.d` in here after its conf.
const FLUENTD_FOLDER: &str = "/etc/fluent";

/// A conf's file or text, and what the command line changes in it.
#[derive(Clone, Debug, Default)]
pub struct ConfSource {
    /// The file.
    pub path: Option<PathBuf>,
    /// Text that follows the file.
    pub inline: Option<String>,
    /// Starts no input.
    pub without_source: bool,
    /// Replaces `workers` in `<system>`.
    pub workers: Option<NonZeroU32>,
    /// An output of a type that logchute lacks refuses its events, and does not stop the start.
    pub allows_missing_outputs: bool,
}

impl ConfSource {
    /// A conf in a file.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self {
            path: Some(path.into()),
            ..Self::default()
        }
    }

    /// Reads all of it.
    pub fn read(&self) -> Result<Conf, Report> {
        let mut conf = match &self.path {
            Some(path) => Conf::load(path)?,
            None => Conf::parse("", b"")?,
        };
        if let Some(text) = &self.inline {
            conf = conf.with_text("--inline-config", text)?;
        }
        match self.include_folder(&conf) {
            Some(folder) => conf.with_folder(&folder),
            None => Ok(conf),
        }
    }

    /// The default folder applies only to a conf in Fluentd's own folder. A conf elsewhere may run
    /// beside Fluentd, and must not pick up its includes.
    fn include_folder(&self, conf: &Conf) -> Option<PathBuf> {
        let system = conf.root().section_or_empty("system");
        let fluentd = Path::new(FLUENTD_FOLDER);
        let named = system.get("config_include_dir").map(Into::into);
        match named.or_else(|| std::env::var_os("FLUENT_CONF_INCLUDE_DIR")) {
            Some(folder) => (!folder.is_empty()).then(|| folder.into()),
            None => (self.path.as_ref()?.parent()? == fluentd).then(|| fluentd.join("conf.d")),
        }
    }
}
