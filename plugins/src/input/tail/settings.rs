//! The parameters of `tail`.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use logchute_conf::{Pairs, Size, Value, choices, parameters};
use logchute_core::regexp::Regexp;

use crate::parse::charset::Charset;

choices! {
    /// Which paths are patterns.
    pub enum GlobPolicy {
        BackwardCompatible = "backward_compatible",
        Extended = "extended",
        Always = "always",
    }
}

parameters! {
    /// Which files are read.
    pub struct PathSettings {
        /// Paths or patterns, with `*`, `**` and strftime's directives.
        pub path: String,
        /// What separates them.
        pub path_delimiter: String = ",",
        /// A path with `*` is a pattern, in which `?`, `[a-z]` and `{a,b}` work too. With `extended`,
        /// so is one with `?` or `[]`, and with `always` one with `{a,b}`.
        pub glob_policy: GlobPolicy = "backward_compatible",
        /// Paths or patterns that are not read.
        pub exclude_path: Vec<String> = "",
        /// The zone of the time in the paths; the host's unless set.
        pub path_timezone: Option<String>,
        /// A pattern finds no file that is older than this. One that it has found stays followed.
        pub limit_recently_modified: Option<Duration>,
    }

    /// How they are followed.
    pub struct Settings {
        /// The events' tag. A `*` in it stands for the path, with dots for its slashes.
        pub tag: String,
        /// Fluentd's positions, which are taken over and written again at each stop. The checkpoint
        /// is then in `POS_FILE.logchute`, and otherwise in the state folder under the `@id` or the tag.
        pub pos_file: Option<PathBuf>,
        /// Whether the first start reads what the files already hold. Later files are always read whole.
        pub read_from_head: bool = "false",
        /// Says how Fluentd has kept its `pos_file`. Files are always followed through renames.
        pub follow_inodes: bool = "false",
        /// How often the patterns are matched again. A new file in a known folder is found sooner.
        pub refresh_interval: Duration = "60s",
        /// A rotated file is read to its end, and then until it has not changed for this long.
        pub rotate_wait: Duration = "5s",
        /// Whether inotify is asked for changes. Files are polled in any case.
        pub enable_stat_watcher: bool = "true",
        /// Keeps no file open, so what is unread in one that is deleted is lost.
        pub open_on_every_update: bool = "false",
        /// The most records in one frame, which otherwise has half a megabyte of them.
        pub read_lines_limit: Option<NonZeroU64>,
        /// How much is read from each path in a second.
        pub read_bytes_limit_per_second: Rate = "-1",
        /// A longer line, with its end, is skipped and counted. A multiline record ends at this size.
        pub max_line_size: Size = "8m",
        /// That of the files, unless `from_encoding` is set. Events are in UTF-8, and a byte order
        /// mark counts before either.
        pub encoding: Option<Charset>,
        /// That of the files.
        pub from_encoding: Option<Charset>,
        /// Adds the path under this name, unless the record has that field.
        pub path_key: Option<String>,
        /// Passes a line that does not parse on as `{"unmatched_line": ...}`. Otherwise it is logged
        /// and counted.
        pub emit_unmatched_lines: bool = "false",
        /// The last multiline record is complete once its file has not changed for this long. Unless
        /// set, it waits for the next first line or a rotation, also across a restart.
        pub multiline_flush_interval: Option<Duration>,
    }

    /// Accepted for Fluentd's sake.
    pub struct IgnoredSettings {
        /// No effect: files are always polled.
        _enable_watch_timer as "enable_watch_timer": bool = "true",
        /// No effect: a large backlog does not delay the start.
        _skip_refresh_on_startup as "skip_refresh_on_startup": bool = "false",
        /// No effect: each error is logged once.
        _ignore_repeated_permission_error as "ignore_repeated_permission_error": bool = "false",
        /// No effect: the checkpoint compacts itself.
        _pos_file_compaction_interval as "pos_file_compaction_interval": Option<Duration>,
    }

    /// Limits the rate of groups of files. What is over a limit is read later.
    pub struct GroupSettings in "<group>" {
        /// Its named groups describe a path. Unless set, they are `podname`, `namespace`, `container`
        /// and `docker_id` of a file in `/var/log/containers`.
        pub pattern: Option<Regexp>,
        /// The period of the limits.
        pub rate_period: Duration = "5s",
    }

    /// In `<group>`. A file belongs to the matching rule that has the most conditions.
    pub struct RuleSettings in "<rule>" {
        /// A pattern for each named group that is to match.
        pub conditions as "match": Pairs<Regexp> = "",
        /// The records in a period, which the rule's files share equally; -1 for no limit.
        pub limit: i64 = "-1",
    }
}

/// Bytes in a second, or no limit.
#[derive(Clone, Copy, Debug)]
pub struct Rate(pub Option<u64>);

impl Value for Rate {
    fn kind() -> String {
        "size, or -1".to_owned()
    }

    fn parse(text: &str) -> Result<Self, String> {
        match text.trim() {
            "-1" => Ok(Self(None)),
            _ => Size::parse(text).map(|Size(bytes)| Self(Some(bytes).filter(|&it| it > 0))),
        }
    }
}
