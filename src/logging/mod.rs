//! The collector's own log: Fluentd's text or JSON lines, with repeats folded.
//!
//! - No value can forge a line, since control characters are escaped.
//! - Every line passes the conf's masks.
//! - Logging never fails its caller. In the collector it never waits either: a thread writes the
//!   lines, and those that do not fit into its queue are dropped, counted and reported.
//! - What is logged while a line is routed as an event does not become an event itself.

mod file;
mod fold;
mod line;
mod masks;
mod settings;
mod writer;

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use logchute_conf::{Report, Severity};
use logchute_core::LineQueue;
use logchute_core::api::StartError;
use logchute_core::monitor::DROPPED_LOG_LINES;
use logchute_event::{Time, Zone};
use logchute_plugins::output::stdout;
use parking_lot::{Mutex, RwLock};
use tokio::sync::mpsc;
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use file::OpenFile;
use fold::Folding;
use line::Line;
pub use line::LogEvent;
pub(crate) use masks::mask_with;
pub use settings::{Format, Overrides, RotateAge, Settings};
pub use writer::Console;
use writer::Writer;

/// How late a count of repeats may be logged.
const REPEATS_INTERVAL: Duration = Duration::from_secs(1);

/// How much may wait for a log that is not read.
const QUEUE_BYTES: usize = 1 << 20;

/// How long the exit waits for streams that are read slowly.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

static LOGGER: OnceLock<Logger> = OnceLock::new();

tokio::task_local! {
    static IS_ROUTING_LOG: ();
}

struct Logger {
    overrides: Overrides,
    settings: RwLock<Settings>,
    zone: Zone,
    folding: Mutex<Folding>,
    writer: Arc<Writer>,
    /// A command has no queue, so that its log and its own messages stay in order.
    queue: Option<LineQueue>,
    /// How many dropped lines the log has reported.
    reported_drops: Mutex<u64>,
    events: RwLock<Option<mpsc::Sender<LogEvent>>>,
}

/// Begins to log. What `overrides` sets, no conf changes.
pub fn init(overrides: Overrides, console: Console) -> Result<(), StartError> {
    let writer = Arc::new(Writer::new(console));
    let logger = LOGGER.get_or_init(|| Logger {
        overrides,
        settings: RwLock::default(),
        zone: Zone::local(),
        folding: Mutex::default(),
        writer: writer.clone(),
        queue: matches!(console, Console::Stdout)
            .then(|| LineQueue::start(QUEUE_BYTES, move |lines| writer.write_anywhere(lines))),
        reported_drops: Mutex::default(),
        events: RwLock::default(),
    });
    let subscriber = tracing_subscriber::registry().with(logger);
    if tracing::subscriber::set_global_default(subscriber).is_ok() {
        log_panics();
        stdout::set_log_writer(|lines| logger.writer.write(lines));
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(REPEATS_INTERVAL);
                logger.write_repeats(Some(Instant::now()));
                logger.report_drops();
            }
        });
    }
    configure(&Settings::default())
}

/// A daemon has no standard error.
fn log_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        // The message of a panic may quote the text at which it happened.
        if masks::has_masks() {
            let at = panic.location().map(ToString::to_string);
            return tracing::error!(at, "a bug in logchute; please report it");
        }
        print(panic);
        if is_in_file() {
            tracing::error!(%panic, "a bug in logchute; please report it");
        }
    }));
}

/// Logs warnings and errors to standard error, for a command whose own output comes first.
pub fn init_for_command() {
    let overrides = Overrides {
        level: Some(logchute_core::LogLevel::Warn),
        ..Overrides::default()
    };
    // Only opening a file can fail.
    let _ = init(overrides, Console::Stderr);
}

/// Applies a conf's settings.
pub fn configure(settings: &Settings) -> Result<(), StartError> {
    let Some(logger) = LOGGER.get() else {
        return Ok(());
    };
    let settings = settings.clone().overridden_by(&logger.overrides);
    logger.open_file(&settings)?;
    *logger.settings.write() = settings;
    tracing::callsite::rebuild_interest_cache();
    Ok(())
}

/// Opens the log file again, after logrotate has moved it.
pub fn reopen() {
    let reopened = LOGGER.get().map(|logger| {
        let settings = logger.settings.read().clone();
        logger.open_file(&settings)
    });
    if let Some(Err(error)) = reopened {
        tracing::error!(%error, "the log goes on in the file that was open");
    }
}

/// Whether the log goes to a file, where someone at a terminal does not see it.
pub fn is_in_file() -> bool {
    LOGGER
        .get()
        .is_some_and(|logger| logger.settings.read().file().is_some())
}

/// Writes all that is left: printed events, counts of repeats and of dropped lines, and the queue.
pub fn finish() {
    let deadline = Instant::now() + FLUSH_TIMEOUT;
    if !stdout::flush(deadline) {
        tracing::warn!("exiting with events unprinted, since nothing reads standard output");
    }
    if let Some(logger) = LOGGER.get() {
        logger.flush(deadline);
        logger.write_repeats(None);
        logger.report_drops();
        logger.flush(deadline);
    }
}

/// Waits until the lines so far are written, unless the log is not read.
pub fn flush() {
    if let Some(logger) = LOGGER.get() {
        logger.flush(Instant::now() + FLUSH_TIMEOUT);
    }
}

/// Logs each finding in a conf.
pub fn report(report: &Report) {
    for finding in report.findings() {
        let at = finding.location.as_ref().map(ToString::to_string);
        let text = finding.location.as_ref().map(|at| at.text.trim());
        let (title, advice) = (finding.title(), finding.advice());
        match finding.severity {
            Severity::Warning => tracing::warn!(at, text, advice, "{title}"),
            Severity::Error => tracing::error!(at, text, advice, "{title}"),
        }
    }
}

/// Also gives each line at info or above to `events`, as far as there is room.
///
/// Debug lines are left out: outputs log them for every write, so each would cause the next.
pub fn send_events_to(events: Option<mpsc::Sender<LogEvent>>) {
    if let Some(logger) = LOGGER.get() {
        *logger.events.write() = events;
    }
}

/// Runs `routing` so that what it logs does not become an event for it to route.
pub async fn without_events(routing: impl Future<Output = ()>) {
    IS_ROUTING_LOG.scope((), routing).await;
}

fn count_failure(written: io::Result<()>) {
    if written.is_err() {
        DROPPED_LOG_LINES.add(1);
    }
}

impl Logger {
    fn open_file(&self, settings: &Settings) -> Result<(), StartError> {
        let file = settings.file().map(OpenFile::open).transpose()?;
        self.writer.direct_to(file);
        Ok(())
    }

    fn flush(&self, deadline: Instant) {
        if let Some(queue) = &self.queue {
            queue.flush(deadline);
        }
    }

    /// Says how many lines have been dropped, once the queue has room for that.
    fn report_drops(&self) {
        let (mut reported, dropped) = (self.reported_drops.lock(), DROPPED_LOG_LINES.get());
        if let Some(queue) = self.queue.as_ref().filter(|queue| queue.has_room())
            && dropped > *reported
        {
            let notice = Line {
                level: Level::WARN,
                message:
                    "lines of this log were dropped, since it was not read or could not be written"
                        .into(),
                fields: [("lines".into(), (dropped - *reported).into())]
                    .into_iter()
                    .collect(),
                may_be_event: false,
            };
            let text = notice.render(&self.settings.read(), &self.zone.at(Time::now()));
            // If this line cannot be written, that is not counted, or it would have to be reported
            // in turn.
            queue.push(text.into_bytes(), drop);
            *reported = dropped;
        }
    }

    fn write(&self, line: &Line) {
        let time = Time::now();
        let text = line.render(&self.settings.read(), &self.zone.at(time));
        match &self.queue {
            None => count_failure(self.writer.write_anywhere(text.as_bytes())),
            Some(queue) if queue.has_room() => queue.push(text.into_bytes(), count_failure),
            Some(_) => DROPPED_LOG_LINES.add(1),
        }
        if line.may_be_event
            && let Some(events) = &*self.events.read()
            && let Ok(room) = events.try_reserve()
        {
            room.send(line.to_event(time));
        }
    }

    fn write_repeats(&self, due_at: Option<Instant>) {
        let repeats = self.folding.lock().take_repeats(due_at);
        repeats.iter().for_each(|line| self.write(line));
    }
}

impl<S: Subscriber> Layer<S> for &'static Logger {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.is_event() && *metadata.level() <= self.settings.read().level_of(metadata.target())
    }

    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let level = *event.metadata().level();
        let is_routing_log = IS_ROUTING_LOG.try_with(|()| ()).is_ok();
        let mut line = Line::new(event, level <= Level::INFO && !is_routing_log);
        masks::apply(&mut line);
        let interval = self.settings.read().fold_interval;
        let is_folded = level <= Level::WARN && !interval.is_zero() && {
            let site = event.metadata().name();
            self.folding
                .lock()
                .folds(site, &line, Instant::now() + interval)
        };
        if !is_folded {
            self.write(&line);
        }
    }
}
