//! The parameters, and the rule that they add up to.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use logchute_conf::{Invalid, Parameters, Section, Size, choices, did_you_mean, parameters};
use logchute_core::Context;
use logchute_core::regexp::Regexp;
use logchute_delivery::{Buffering, Defaults};

/// An output that refuses a batch is asked again at least this often.
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(5);

choices! {
    /// The log driver of Docker's that names the fields.
    pub(super) enum MetadataFormat {
        Fluentd = "docker-fluentd",
        Journald = "docker-journald",
        JournaldLowercase = "docker-journald-lowercase",
    }
    /// What happens to a message that outgrows `buffer_limit_size`.
    pub(super) enum Overflow { Ignore = "ignore", Truncate = "truncate", Drop = "drop", New = "new" }
}

parameters! {
    /// One mode is required: `n_lines`, the regular expressions, `partial_key`,
    /// `use_partial_metadata` or `use_partial_cri_logtag`.
    pub(super) struct Settings {
        /// The field whose values are joined. An event without it passes as it is.
        pub key: String,
        /// What goes between two values; a newline unless set.
        pub separator: Option<String>,
        /// A field that tells streams with the same tag apart.
        pub stream_identity_key: Option<String>,
        /// How long after its last piece an unfinished message is passed on. 0 is never.
        pub flush_interval: Duration = "60s",
        /// The label that gets such a message. Unless set it goes to `@ERROR`, or without that
        /// label to the next rule.
        pub timeout_label: Option<String>,
        /// A message has the time of its first piece, and not that of the event that ends it.
        pub use_first_timestamp: bool = "false",
        /// Joins this many events.
        n_lines: Option<u64>,
        /// Matches the first piece of a message.
        multiline_start_regexp: Option<Regexp>,
        /// Matches its last piece.
        multiline_end_regexp: Option<Regexp>,
        /// Matches the pieces between. Any other event ends the message.
        continuous_line_regexp: Option<Regexp>,
        /// The field that marks all pieces but the last.
        partial_key: Option<String>,
        /// The text that it has in those.
        partial_value: Option<String>,
        /// Keeps `partial_key` or `partial_cri_logtag_key` in the message.
        keep_partial_key: bool = "false",
        /// With `partial_key`: the size of a message's keys and values at which it overflows.
        buffer_limit_size: Size = "500k",
        /// `ignore` goes on joining, `truncate` ends the message and drops the piece, `drop` drops
        /// both, and `new` begins another message with the piece.
        buffer_overflow_method: Overflow = "ignore",
        /// Joins the lines that Docker has split, by the id and the ordinal that it gives them.
        use_partial_metadata: bool = "false",
        /// The log driver, which decides the names of those fields.
        partial_metadata_format: MetadataFormat = "docker-fluentd",
        /// Keeps those fields in the message.
        keep_partial_metadata: bool = "false",
        /// Joins the lines that a CRI runtime has split, up to one that is marked `F`.
        use_partial_cri_logtag: bool = "false",
        /// The field with that mark.
        partial_cri_logtag_key: Option<String>,
        /// The field that says `stdout` or `stderr`. The two are joined apart, and it is removed.
        partial_cri_stream_key: String = "stream",
        /// A message is passed on unfinished once it has this many pieces.
        pub max_message_pieces: NonZeroU64 = "100000",
        /// Or once their records have this size.
        pub max_message_size: Size = "16m",
        /// Messages are passed on unfinished while more than this many are held.
        pub max_held_messages: NonZeroU64 = "100000",
        /// Or while their records are larger than this together.
        pub max_held_size: Size = "64m",
    }

    /// The filter stores events before they are acknowledged, as an output does.
    pub(super) struct BufferSettings in "<buffer>" {
        /// Its folder, as for an output. Unless set, it is in the state folder.
        path: Option<PathBuf>,
        /// Senders wait while this much is yet to be joined.
        total_limit_size: Size = "64m",
    }
}

/// How the pieces of a message are recognised.
pub(super) enum Mode {
    Count(u64),
    Patterns {
        start: Option<Regexp>,
        end: Option<Regexp>,
        continuous: Option<Regexp>,
    },
    Partial {
        key: String,
        value: String,
        limit_bytes: u64,
        overflow: Overflow,
    },
    Metadata {
        /// Only pieces have this field.
        marker: String,
        id: String,
        ordinal: String,
        last: String,
    },
    Cri {
        logtag: String,
        stream: String,
    },
}

/// All that decides what is joined, and when.
pub(super) struct Rule {
    pub settings: Settings,
    pub mode: Mode,
    /// The fields that a finished message does not have.
    pub removed_fields: Vec<String>,
}

impl Rule {
    pub fn read(section: &Section, context: &Context) -> Result<Self, Invalid> {
        let settings = Settings::read(section)?;
        settings.check_mode(section)?;
        settings.check_timeout_label(section, context)?;
        let (mode, removed_fields) = settings.mode(section)?;
        Ok(Self {
            settings,
            mode,
            removed_fields,
        })
    }

    pub fn separator(&self) -> &str {
        self.settings.separator.as_deref().unwrap_or("\n")
    }

    /// Tells this filter from others in its label. It is stored with the buffer, so it must not change.
    pub fn summary(&self) -> String {
        let source = |it: &Option<Regexp>| it.as_ref().map(Regexp::to_string).unwrap_or_default();
        let mode = match &self.mode {
            Mode::Count(count) => format!("n_lines {count}"),
            Mode::Patterns { start, end, .. } => format!("{}..{}", source(start), source(end)),
            Mode::Partial { key, .. } | Mode::Cri { logtag: key, .. } => key.clone(),
            Mode::Metadata { id, .. } => id.clone(),
        };
        format!("{} by {mode}", self.settings.key)
    }
}

impl Settings {
    fn check_mode(&self, section: &Section) -> Result<(), Invalid> {
        let pattern = match self.multiline_start_regexp {
            Some(_) => ("multiline_start_regexp", true),
            None => ("multiline_end_regexp", self.multiline_end_regexp.is_some()),
        };
        let modes = [
            ("n_lines", self.n_lines.is_some()),
            pattern,
            ("partial_key", self.partial_key.is_some()),
            ("use_partial_metadata", self.use_partial_metadata),
            ("use_partial_cri_logtag", self.use_partial_cri_logtag),
        ];
        let chosen = modes.into_iter().filter(|(_, is_set)| *is_set);
        match Vec::from_iter(chosen.map(|(name, _)| name))[..] {
            [] => {
                let message = "concat needs one of `n_lines`, `multiline_start_regexp`, \
                               `multiline_end_regexp`, `partial_key`, `use_partial_metadata` \
                               and `use_partial_cri_logtag`";
                return Err(section.error("", message));
            }
            [_] => {}
            [first @ "use_partial_metadata", second] => {
                section.warn(second, format!("this has no effect beside `{first}`"));
            }
            [first, second, ..] => {
                let message =
                    format!("`{first}` and `{second}` exclude each other; use two filters");
                return Err(section.error(second, message));
            }
        }
        if self.continuous_line_regexp.is_some() && !pattern.1 {
            let message =
                "this counts only with `multiline_start_regexp` or `multiline_end_regexp`";
            section.warn("continuous_line_regexp", message);
        }
        for name in [
            "multiline_start_regexp",
            "multiline_end_regexp",
            "continuous_line_regexp",
        ] {
            if (section.get(name)).is_some_and(|it| !it.starts_with('/') || !it.ends_with('/')) {
                let message = "Fluentd drops the first and the last character of this value, and \
                               logchute does not; write it as /pattern/";
                section.warn(name, message);
            }
        }
        Ok(())
    }

    fn check_timeout_label(&self, section: &Section, context: &Context) -> Result<(), Invalid> {
        let Some(label) = &self.timeout_label else {
            return Ok(());
        };
        if !context.has_label(label) {
            return Err(section.error("timeout_label", format!("there is no <label {label}>")));
        }
        if label == context.label().unwrap_or("@ROOT") {
            let message = "this filter stands in that label and would hold the message again, \
                           so the message goes on to the next rule";
            section.warn("timeout_label", message);
        }
        Ok(())
    }

    /// The mode, and the fields that it removes.
    fn mode(&self, section: &Section) -> Result<(Mode, Vec<String>), Invalid> {
        let required =
            |value: &Option<String>, name| value.clone().ok_or_else(|| section.missing(name));
        let unless_kept =
            |key: &String| Vec::from_iter((!self.keep_partial_key).then(|| key.clone()));
        if let Some(count) = self.n_lines {
            Ok((Mode::Count(count), Vec::new()))
        } else if let Some(key) = &self.partial_key {
            let mode = Mode::Partial {
                key: key.clone(),
                value: required(&self.partial_value, "partial_value")?,
                limit_bytes: self.buffer_limit_size.0,
                overflow: self.buffer_overflow_method,
            };
            Ok((mode, unless_kept(key)))
        } else if self.use_partial_metadata {
            Ok(self.metadata_mode())
        } else if self.use_partial_cri_logtag {
            let logtag = required(&self.partial_cri_logtag_key, "partial_cri_logtag_key")?;
            let stream = self.partial_cri_stream_key.clone();
            let removed = [unless_kept(&logtag), vec![stream.clone()]].concat();
            Ok((Mode::Cri { logtag, stream }, removed))
        } else {
            let mode = Mode::Patterns {
                start: self.multiline_start_regexp.clone(),
                end: self.multiline_end_regexp.clone(),
                continuous: self.continuous_line_regexp.clone(),
            };
            Ok((mode, Vec::new()))
        }
    }

    fn metadata_mode(&self) -> (Mode, Vec<String>) {
        let format = self.partial_metadata_format;
        let fields = ["message", "id", "ordinal", "last"].map(|name| match format {
            MetadataFormat::Fluentd => format!("partial_{name}"),
            MetadataFormat::Journald => format!("container_partial_{name}").to_uppercase(),
            MetadataFormat::JournaldLowercase => format!("container_partial_{name}"),
        });
        let [message, id, ordinal, last] = fields.clone();
        // The journald driver leaves the first of these out of the last piece.
        let marker = match format {
            MetadataFormat::Fluentd => message,
            _ => id.clone(),
        };
        let mode = Mode::Metadata {
            marker,
            id,
            ordinal,
            last,
        };
        let removed = fields.into_iter().filter(|_| !self.keep_partial_metadata);
        (mode, removed.collect())
    }
}

/// A buffer on disk that is flushed at once, makes senders wait when it is full, and never gives up.
pub(super) fn buffering(section: &Section, context: &Context) -> Result<Buffering, Invalid> {
    const PARAMETERS: [&str; 2] = ["path", "total_limit_size"];
    let nested = section.section_or_empty("buffer");
    let is_other = |name: &String| !PARAMETERS.contains(&name.as_str());
    if let Some(name) = nested.dump().into_iter().map(|it| it.0).find(is_other) {
        let hint = did_you_mean(&name, PARAMETERS);
        let message =
            format!("the buffer of a filter takes only `path` and `total_limit_size`{hint}");
        return Err(nested.error(&name, message));
    }
    if let Some(secondary) = section.sections("secondary").first() {
        return Err(secondary.error("", "a filter never gives up, so it takes no <secondary>"));
    }
    let defaults = Defaults {
        is_sliced: false,
        needs_slices: false,
        timekey: None,
    };
    let read = |section: &Section| Buffering::read(section, context, defaults);
    // Without a <buffer>, the filter's own `flush_interval` would be read as the buffer's.
    let mut buffering = match section.sections("buffer").is_empty() {
        true => section.with_only(&[], read),
        false => read(section),
    }?;
    let BufferSettings {
        path,
        total_limit_size,
    } = BufferSettings::read(&nested)?;
    (buffering.settings.path, buffering.total_bytes) = (path, total_limit_size.0);
    (buffering.schedule.slices, buffering.schedule.interval) = (None, Some(Duration::ZERO));
    buffering.retry.retry_forever = true;
    buffering.retry.retry_max_interval = LONGEST_RETRY_WAIT;
    Ok(buffering)
}
