//! `<buffer>`, and the v0.12 parameters that stand for it in `<match>`, as they are typed.

mod buffering;

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use logchute_conf::{Size, choices, parameters};
use logchute_core::Permission;

pub use buffering::{Buffering, Defaults, ignoring_errors};
pub(crate) use buffering::{Primary, folder_at, spelling};

choices! {
    /// Where a buffer is kept.
    pub enum BufferType { File = "file" | "file_single", Memory = "memory" }
    /// When a buffer is flushed.
    pub enum FlushMode { Default = "default", Lazy = "lazy", Interval = "interval", Immediate = "immediate" }
    /// What happens to a frame when the buffer is full.
    pub enum Overflow {
        Block = "block",
        Refuse = "throw_exception" | "exception",
        DropOldest = "drop_oldest_chunk",
    }
    /// How the wait between attempts grows.
    pub enum RetryType { Exponential = "exponential_backoff", Periodic = "periodic" }
    /// Fluentd's codecs for its own buffer.
    pub enum ChunkCodec { Text = "text", Gzip = "gzip", Zstd = "zstd" }
}

parameters! {
    /// Its argument lists the chunk keys: `time`, `tag`, record keys and `$.nested.keys`. A
    /// placeholder in the path adds its own, and a `<secondary>` may use them all.
    pub struct Settings in "<buffer>" {
        /// Unless it is set, the buffer is on disk in the state folder. `memory` gives acks for
        /// events that a crash loses.
        pub kind as "@type" or "type" flat "buffer_type": Option<BufferType>,
        /// Where the buffer is kept: in `logchute` inside this folder, or for `dir/name.*.log`
        /// in `dir/name.logchute`. Chunks that Fluentd left there are delivered.
        pub path flat "buffer_path": Option<PathBuf>,
        /// The ending of Fluentd's chunks at `path`.
        pub path_suffix: String = ".log",
        /// The mode of the buffer's files; that of `<system>`, or else 0600.
        pub file_permission: Option<Permission>,
        /// The mode of its folder; that of `<system>`, or else 0700.
        pub dir_permission: Option<Permission>,
        /// The length of a time slice. For `webhdfs` it follows the path unless set: a second for
        /// `%S`, a minute for `%M`, an hour for `%H`, else a day.
        pub timekey: Option<Duration>,
        /// How long after its end a slice is written.
        pub timekey_wait or "time_slice_wait" flat "time_slice_wait": Duration = "10m",
        /// The zone of slices and of the time in the path; the host's unless set.
        pub timekey_zone flat "timezone": Option<String>,
        /// Uses UTC whatever `timekey_zone` says.
        pub timekey_use_utc: bool = "false",
        /// `lazy` writes a slice once it is over, and is the default with the key `time`.
        /// `interval` is the default without it, or with `flush_interval` in `<match>`.
        pub flush_mode: FlushMode = "default",
        /// The time between writes in `interval` mode, counted on the wall clock.
        pub flush_interval flat "flush_interval": Duration = "60s",
        /// Writes what waits before stopping. Unless set, false with `@type file` here and in the
        /// `file` output, and otherwise true.
        pub flush_at_shutdown flat "flush_at_shutdown": Option<bool>,
        /// A file is due when this much waits for it, and a file per batch holds no more. 256m, or
        /// 8m in memory.
        pub chunk_limit_size flat "buffer_chunk_limit": Option<Size>,
        /// The same in records.
        pub chunk_limit_records: Option<NonZeroU64>,
        /// The buffer is full when this much waits, before compression. 64g, or 512m in memory.
        pub total_limit_size: Option<Size>,
        /// Sets `total_limit_size` to this many times `chunk_limit_size`.
        pub queue_limit_length flat "buffer_queue_limit": Option<NonZeroU64>,
        /// When the buffer is full, `block` stops reading from senders, `throw_exception` refuses
        /// their frames, and `drop_oldest_chunk` drops the oldest data that cannot be written.
        /// In a `<store ignore_error>` the default is `throw_exception`.
        pub overflow_action flat "buffer_queue_full_action": Overflow = "block",
        /// How many files may have data waiting. A frame that would add one more is refused.
        pub max_waiting_files: NonZeroU64 = "100000",
        /// Recognises a frame that a sender repeats after a lost ack, and stores it once.
        pub detect_resends: bool = "true",
        /// How many files are written at once, if that is to be more than 16.
        pub flush_thread_count flat "num_threads": usize = "1",
        /// No effect: the buffer is always compressed with LZ4.
        pub compress: Option<ChunkCodec>,
    }

    /// Retries are per file. When they run out, the file's data goes to `<secondary>` or is
    /// kept on disk as dead letters.
    pub struct RetrySettings in "<buffer>" {
        /// How the wait grows.
        pub retry_type: RetryType = "exponential_backoff",
        /// The first wait.
        pub retry_wait flat "retry_wait": Duration = "1s",
        /// What each wait is multiplied by.
        pub retry_exponential_backoff_base: f64 = "2",
        /// The longest wait.
        pub retry_max_interval flat "max_retry_wait": Duration = "60s",
        /// Varies each wait by up to an eighth.
        pub retry_randomize: bool = "true",
        /// Retries run out after this long.
        pub retry_timeout: Duration = "72h",
        /// Or after this many.
        pub retry_max_times flat "retry_limit": Option<u32>,
        /// They never run out.
        pub retry_forever flat "disable_retry_limit": bool = "false",
        /// The share of the retries after which `<secondary>` takes over.
        pub retry_secondary_threshold: f64 = "0.8",
    }

    /// Parameters of the buffer that stand in `<match>`.
    pub struct FlatSettings {
        /// Without a `<buffer>`: sets the length of a slice, unless the path does.
        pub time_slice_format: Option<String>,
        /// Without a `<buffer>`: slices and paths are in UTC.
        pub utc: Option<bool>,
        /// Without a `<buffer>`: they are in the host's zone.
        pub localtime: Option<bool>,
        /// A write that takes longer is logged.
        pub slow_flush_log_threshold: Duration = "20s",
    }
}
