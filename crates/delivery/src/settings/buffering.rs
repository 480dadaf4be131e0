//! Resolves the parameters of a buffer, with the defaults that the output's type and path give.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use logchute_conf::{Invalid, Parameters, Section};
use logchute_core::Context;
use logchute_event::{FieldPath, Zone};
use parking_lot::Mutex;

use super::{BufferType, FlatSettings, FlushMode, Overflow, RetrySettings, Settings};
use crate::schedule::{Schedule, Slices};

const DAY: Duration = Duration::from_secs(86_400);
/// Fluentd's `chunk_limit_size` and `total_limit_size` for each type of buffer, in bytes.
const MEMORY_SIZES: (u64, u64) = (8 << 20, 512 << 20);
const FILE_SIZES: (u64, u64) = (256 << 20, 64 << 30);

/// Fluentd's parameters for machinery that this buffer does not have, with their v0.12 names.
const WITHOUT_EFFECT: [&str; 10] = [
    "chunk_full_threshold",
    "chunk_format",
    "decompression_size_limit",
    "delayed_commit_timeout",
    "disable_chunk_backup",
    "flush_thread_burst_interval",
    "flush_thread_interval",
    "queued_chunk_flush_interval",
    "queued_chunks_limit_size",
    "try_flush_interval",
];

/// What an output's type and path say about its buffer.
#[derive(Clone, Copy, Debug)]
pub struct Defaults {
    /// Time is a chunk key unless `<buffer>` lists others, or `[]`.
    pub is_sliced: bool,
    /// The path has a time in it, which makes time a chunk key in any case.
    pub needs_slices: bool,
    /// The length of a slice where `timekey` is not set; else that of `time_slice_format`, or a day.
    pub timekey: Option<Duration>,
}

/// The buffering of the output whose `<secondary>` is being configured.
#[derive(Default)]
pub struct Primary(pub Mutex<Option<Buffering>>);

/// Whether the output that is being configured stands in a `<store ignore_error>`.
#[derive(Default)]
struct IgnoresErrors(AtomicBool);

/// Runs `configure` for a `<store ignore_error>`. The buffers in it refuse frames when they are
/// full, as Fluentd's do, since one that made them wait would stop the other stores.
pub fn ignoring_errors<T>(context: &Context, configure: impl FnOnce() -> T) -> T {
    let flag = context.per_conf::<IgnoresErrors>();
    let outer = flag.0.swap(true, Ordering::Relaxed);
    let configured = configure();
    flag.0.store(outer, Ordering::Relaxed);
    configured
}

/// What the buffer's parameters resolve to.
#[derive(Clone, Debug)]
pub struct Buffering {
    /// As typed.
    pub settings: Settings,
    /// As typed.
    pub retry: RetrySettings,
    /// When what waits is due.
    pub schedule: Schedule,
    /// The zone of the time in paths.
    pub zone: Zone,
    /// The buffer is full when this many bytes wait.
    pub total_bytes: u64,
    /// Whether stopping flushes.
    pub flushes_at_shutdown: bool,
    /// A write that takes longer is logged.
    pub slow_write: Duration,
    /// The section that holds the parameters, for messages.
    pub(crate) section: Section,
    /// Where Fluentd keeps this output's chunks if the conf does not say.
    pub(crate) fluentd_path: Option<PathBuf>,
    pub(crate) is_secondary: bool,
    /// As listed in the argument of `<buffer>`, or else the default ones.
    pub(crate) chunk_keys: Vec<String>,
    /// The chunk keys that the `<secondary>` needs and the output's own path does not have.
    pub(crate) secondary_fields: Vec<FieldPath>,
}

/// The folder for a `path` that Fluentd would read as a folder or as a pattern of file names.
pub fn folder_at(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match name.split_once('*') {
        Some((before, _)) => path.with_file_name(format!("{before}logchute")),
        None if path.is_file() => path.with_file_name(format!("{name}.logchute")),
        None => path.join("logchute"),
    }
}

impl Buffering {
    /// Whether the buffer ends with the process.
    pub fn is_in_memory(&self) -> bool {
        self.settings.kind == Some(BufferType::Memory)
    }

    /// Whether the argument of `<buffer>` lists this key.
    pub fn has_chunk_key(&self, key: &str) -> bool {
        self.chunk_keys.iter().any(|it| it == key)
    }

    /// For an output to which Fluentd gives a file buffer at `path` unless the conf says otherwise.
    pub fn on_disk_by_default(mut self, path: PathBuf) -> Self {
        let flushes_by_default = self.is_in_memory() || self.is_secondary;
        self.flushes_at_shutdown = self
            .settings
            .flush_at_shutdown
            .unwrap_or(flushes_by_default);
        self.fluentd_path = Some(path);
        self
    }

    /// The buffering of a `<secondary>`: like its primary's, but in another folder and flushed at
    /// once.
    pub fn inherited(section: &Section, context: &Context) -> Option<Self> {
        let is_secondary = section.name() == "secondary";
        let primary = context.per_conf::<Primary>().0.lock().clone();
        let mut buffering = primary.filter(|_| is_secondary)?;
        let settings = &mut buffering.settings;
        settings.path = settings
            .path
            .take()
            .map(|it| folder_at(&it).join("secondary.*"));
        // What the primary has given up on is not to be dropped for want of room.
        (settings.overflow_action, settings.flush_at_shutdown) = (Overflow::Block, None);
        buffering.schedule.interval = Some(Duration::ZERO);
        (buffering.flushes_at_shutdown, buffering.is_secondary) = (true, true);
        Some(buffering)
    }

    /// Reads the buffer of the output `section`.
    pub fn read(section: &Section, context: &Context, defaults: Defaults) -> Result<Self, Invalid> {
        if let Some(inherited) = Self::inherited(section, context) {
            return Ok(inherited);
        }
        let nested = section.section("buffer");
        let (settings, retry) = match &nested {
            Some(buffer) => (Settings::read(buffer), RetrySettings::read(buffer)),
            None => (
                Settings::read_flat(section),
                RetrySettings::read_flat(section),
            ),
        };
        let flat = FlatSettings::read(section);
        let home = nested.as_ref().unwrap_or(section);
        WITHOUT_EFFECT.iter().for_each(|name| _ = home.get(name));
        let keyed = nested
            .as_ref()
            .filter(|it| !it.argument().trim().is_empty());
        let default_keys = Vec::from_iter(defaults.is_sliced.then(|| "time".to_owned()));
        let chunk_keys = keyed.map_or(Ok(default_keys), chunk_keys);
        let (mut settings, retry, flat, chunk_keys) = (settings?, retry?, flat?, chunk_keys?);
        let has_time_key = chunk_keys.iter().any(|key| key == "time");
        if !(0.0..=1.0).contains(&retry.retry_secondary_threshold) {
            return Err(home.error("retry_secondary_threshold", "expected a share from 0 to 1"));
        }
        if nested.is_none() {
            flat.apply(section, &mut settings, defaults)?;
        }
        if context
            .per_conf::<IgnoresErrors>()
            .0
            .load(Ordering::Relaxed)
        {
            refuse_when_full(&mut settings, home);
        }

        let zone = zone(&settings, home)?;
        let slices = slices(&settings, home, defaults, &zone)?;
        let (chunk_bytes, total_bytes) = sizes(&settings, home)?;
        let schedule = Schedule {
            slices: (has_time_key || defaults.needs_slices).then_some(slices),
            wait: settings.timekey_wait,
            interval: interval(&settings, section, nested.as_ref(), has_time_key)?,
            chunk_bytes,
            chunk_records: settings
                .chunk_limit_records
                .map_or(u64::MAX, NonZeroU64::get),
            spread: xxhash_rust::xxh3::xxh3_64(context.hostname().as_bytes()),
        };
        let is_file = settings.kind == Some(BufferType::File);
        Ok(Self {
            flushes_at_shutdown: settings.flush_at_shutdown.unwrap_or(!is_file),
            slow_write: flat.slow_flush_log_threshold,
            section: home.clone(),
            fluentd_path: None,
            is_secondary: false,
            chunk_keys,
            secondary_fields: Vec::new(),
            settings,
            retry,
            schedule,
            zone,
            total_bytes,
        })
    }
}

impl FlatSettings {
    fn apply(
        &self,
        section: &Section,
        settings: &mut Settings,
        defaults: Defaults,
    ) -> Result<(), Invalid> {
        if self.utc.is_some() && self.localtime.is_some() && self.time_slice_format.is_some() {
            return Err(section.error("utc", "`utc` and `localtime` are both set; keep one"));
        }
        settings.timekey_use_utc = self.utc.or(self.localtime.map(|it| !it)).unwrap_or(false);
        let Some(format) = &self.time_slice_format else {
            return Ok(());
        };
        let units = [("%S", 1), ("%M", 60), ("%H", 3600), ("%d", 86_400)];
        let Some((_, seconds)) = units.into_iter().find(|(unit, _)| format.contains(unit)) else {
            let message = "a slice cannot be longer than a day; add `%d` to `time_slice_format`";
            return Err(section.error("time_slice_format", message));
        };
        settings.timekey = defaults.timekey.or(Some(Duration::from_secs(seconds)));
        Ok(())
    }
}

/// Reads the chunk keys. They do not decide which file an event goes to; the path does.
fn chunk_keys(buffer: &Section) -> Result<Vec<String>, Invalid> {
    let list = buffer.argument().trim();
    let mut keys: Vec<String> = serde_json::from_str(list)
        .unwrap_or_else(|_| list.split(',').map(|key| key.trim().to_owned()).collect());
    keys.retain(|key| !key.is_empty());
    for key in &keys {
        let is_plain = key
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || "-_.@".contains(it));
        if !(is_plain || key.starts_with("$.") && key.parse::<FieldPath>().is_ok()) {
            let advice = "separate keys with commas, and write a nested one as `$.a.b`";
            return Err(buffer.error("", format!("`{key}` is no chunk key; {advice}")));
        }
    }
    Ok(keys)
}

/// The name under which `section` has a parameter, for pointing at it.
pub(crate) fn spelling<'a>(section: &Section, name: &'a str, flat_name: &'a str) -> &'a str {
    if section.has(flat_name) {
        flat_name
    } else {
        name
    }
}

fn refuse_when_full(settings: &mut Settings, home: &Section) {
    let name = spelling(home, "overflow_action", "buffer_queue_full_action");
    if !home.has(name) {
        settings.overflow_action = Overflow::Refuse;
    } else if settings.overflow_action == Overflow::Block {
        let message = "when this buffer is full it stops the other stores too, in spite of \
                       `ignore_error`; remove this line to let only this store lose events";
        home.warn(name, message);
    }
}

fn zone(settings: &Settings, home: &Section) -> Result<Zone, Invalid> {
    match (&settings.timekey_zone, settings.timekey_use_utc) {
        (_, true) => Ok(Zone::utc()),
        (None, _) => Ok(Zone::local()),
        (Some(name), _) => name
            .parse()
            .map_err(|error| home.error(spelling(home, "timekey_zone", "timezone"), error)),
    }
}

fn slices(
    settings: &Settings,
    home: &Section,
    defaults: Defaults,
    zone: &Zone,
) -> Result<Slices, Invalid> {
    match settings
        .timekey
        .or(defaults.timekey)
        .unwrap_or(DAY)
        .as_secs()
    {
        0 => Err(home.error("timekey", "`timekey` must be at least one second")),
        seconds => Ok(Slices {
            seconds: seconds as i64,
            zone: zone.clone(),
        }),
    }
}

/// The bytes that make a file due, and those that make the buffer full.
fn sizes(settings: &Settings, home: &Section) -> Result<(u64, u64), Invalid> {
    let (chunk, total) = match settings.kind {
        Some(BufferType::Memory) => MEMORY_SIZES,
        _ => FILE_SIZES,
    };
    let chunk = settings.chunk_limit_size.map_or(chunk, |size| size.0);
    let queue = settings
        .queue_limit_length
        .map(|length| chunk.saturating_mul(length.get()));
    match queue
        .or(settings.total_limit_size.map(|size| size.0))
        .unwrap_or(total)
    {
        0 => Err(home.error("total_limit_size", "a buffer of size 0 would take no event")),
        total => Ok((chunk, total)),
    }
}

fn interval(
    settings: &Settings,
    section: &Section,
    nested: Option<&Section>,
    has_time_key: bool,
) -> Result<Option<Duration>, Invalid> {
    let interval = match settings.flush_mode {
        FlushMode::Default if has_time_key && !section.has("flush_interval") => None,
        FlushMode::Lazy => None,
        FlushMode::Immediate => Some(Duration::ZERO),
        FlushMode::Default | FlushMode::Interval => return Ok(Some(settings.flush_interval)),
    };
    let Some(buffer) = nested.filter(|buffer| buffer.has("flush_interval")) else {
        return Ok(interval);
    };
    let message = "`flush_interval` counts only with `flush_mode interval`";
    if buffer.has("flush_mode") {
        return Err(buffer.error("flush_interval", format!("{message}; remove one of them")));
    }
    buffer.warn(
        "flush_interval",
        format!("{message}, so each slice is written when it is over"),
    );
    Ok(interval)
}
