//! `@type tail`: the lines of log files, each once.
//!
//! `logchute_tail` follows the files. This plugin gives it the conf, a thread and the outputs.

mod checkpoint;
mod driver;
mod events;
mod frames;
mod groups;
mod hints;
mod paths;
mod preview;
mod settings;

use std::any::Any;
use std::num::NonZeroU64;
use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section};
use logchute_core::api::{BoxFuture, Input, InputCounters, Router, StartError, TailStatus};
use logchute_core::regexp::{Regexp, scrub};
use logchute_core::{Context, Plugin, Warning};
use logchute_tail::{Grouping, LineTest, Reading, Rules};
use nix::sys::resource::{Resource, getrlimit};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

use self::checkpoint::{Checkpoint, Claims};
use self::driver::Driver;
use self::events::Events;
use self::paths::Patterns;
pub use self::preview::{FirstLines, ParsedLine, Preview};
use self::settings::{GroupSettings, IgnoredSettings, PathSettings, RuleSettings, Settings};
use crate::parse::{Parser, Span};

pub(crate) const PLUGIN: Plugin<dyn Input> = Plugin {
    name: "tail",
    summary: "Reads the lines of log files exactly once, through rotations and crashes. They are \
              parsed by its `<parse>` section, or by the v0.12 `format` and the parameters beside it.",
    parameters: &[
        PathSettings::DECLARATION,
        Settings::DECLARATION,
        IgnoredSettings::DECLARATION,
        GroupSettings::DECLARATION,
        RuleSettings::DECLARATION,
    ],
    configure,
};

/// A frame costs a sync, and this much takes longer to parse than a sync takes.
const CHUNK_BYTES: u64 = 512 << 10;
/// All sources together keep an eighth of `ulimit -n` open, and no more than this.
const MAX_OPEN_FILES: u64 = 16_384;

/// The settings of one `<source>`.
struct Source {
    settings: Settings,
    patterns: Arc<Patterns>,
    grouping: Grouping,
    events: Arc<Events>,
    checkpoint: Checkpoint,
    claims: Arc<Claims>,
    refused: Warning,
    unsaved: Warning,
}

impl Source {
    fn rules(&self) -> Rules {
        let settings = &self.settings;
        let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        let share = (limit / 8).min(MAX_OPEN_FILES) as usize / self.claims.sources().max(1);
        Rules {
            paths: self.patterns.clone(),
            reading: Reading {
                encoding: settings
                    .from_encoding
                    .or(settings.encoding)
                    .and_then(|it| it.0),
                max_line_bytes: settings.max_line_size.0 as usize,
                grouping: self.grouping.clone(),
                chunk_bytes: CHUNK_BYTES,
                chunk_records: settings.read_lines_limit.map_or(u64::MAX, NonZeroU64::get),
            },
            read_from_head: settings.read_from_head,
            rotate_wait: settings.rotate_wait,
            flush_interval: settings.multiline_flush_interval,
            bytes_per_second: settings.read_bytes_limit_per_second.0,
            max_open_files: if settings.open_on_every_update {
                0
            } else {
                share
            },
        }
    }
}

/// A thread that runs, which a reload hands to the source with the same checkpoint.
#[derive(Clone)]
struct Running {
    commands: watch::Sender<Option<Arc<Source>>>,
    status: Arc<Mutex<TailStatus>>,
    counters: Arc<InputCounters>,
}

struct Tail {
    source: Arc<Source>,
    running: Mutex<Running>,
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Input>, Invalid> {
    let (parser, patterns) = (
        Parser::configure(section, context),
        Patterns::configure(section, context),
    );
    let (settings, ignored) = (Settings::read(section), IgnoredSettings::read(section));
    let (parser, patterns, settings, _) = (parser?, patterns?, settings?, ignored?);
    if parser.is_binary() {
        return Err(section.error(
            "",
            "`tail` reads lines, and MessagePack has none; `logchute send` reads such files",
        ));
    }
    if settings.max_line_size.0 == 0 {
        return Err(section.error("max_line_size", "no line would fit; remove this to get 8m"));
    }
    let source = Source {
        checkpoint: Checkpoint::claim(section, &settings, context)?,
        claims: context.per_conf(),
        patterns: Arc::new(patterns),
        grouping: match parser.span() {
            Span::Line => Grouping::Lines,
            Span::FromLine(pattern) => Grouping::FirstLine(line_test(pattern, context)),
            Span::UntilMatch(pattern) => Grouping::UntilWhole(line_test(pattern, context)),
        },
        events: Arc::new(Events::new(parser, &settings, context)),
        refused: context.warning("refused_lines").quoting_no_event(),
        unsaved: context.warning("unsaved_checkpoint").quoting_no_event(),
        settings,
    };
    let running = Running {
        commands: watch::Sender::new(None),
        status: Arc::default(),
        counters: Arc::default(),
    };
    Ok(Arc::new(Tail {
        source: Arc::new(source),
        running: Mutex::new(running),
    }))
}

fn line_test(pattern: Regexp, context: &Context) -> LineTest {
    let too_slow = context.warning("slow_pattern").quoting_no_event();
    Arc::new(move |text| {
        pattern.is_match(&scrub(text)).unwrap_or_else(|error| {
            too_slow.raise(
                1,
                format_args!("a line is taken not to match, since {error}"),
            );
            false
        })
    })
}

impl Input for Tail {
    fn start(&self, router: Arc<dyn Router>) -> BoxFuture<'_, Result<(), StartError>> {
        let (source, running) = (self.source.clone(), self.running.lock().clone());
        running.commands.send_replace(Some(source.clone()));
        let (commands, runtime, (report, opened)) = (
            running.commands.subscribe(),
            Handle::current(),
            oneshot::channel(),
        );
        let shared = (running.counters, running.status);
        let run = async move {
            // If the start is given up, the thread runs on until it is told to stop.
            match Driver::open(source, router, shared) {
                Ok(driver) => {
                    let _ = report.send(Ok(()));
                    driver.run(commands).await;
                }
                Err(error) => drop(report.send(Err(error))),
            }
        };
        let thread = std::thread::Builder::new().name("tail".into());
        let spawned = thread.spawn(move || runtime.block_on(run));
        Box::pin(async move {
            let opened = async {
                spawned.map(drop)?;
                opened.await.map_err(std::io::Error::other)?
            };
            opened.await.map_err(|error| {
                let folder = self.source.checkpoint.folder.display();
                StartError(format!(
                    "its positions in {folder} cannot be opened: {error}. `pos_file` chooses another place"
                ))
            })
        })
    }

    fn take_over(&self, running: &dyn Input, _: Arc<dyn Router>) -> bool {
        let other = running.as_any().downcast_ref::<Self>();
        let other = other.filter(|it| it.source.checkpoint.folder == self.source.checkpoint.folder);
        let Some(running) = other.map(|it| it.running.lock().clone()) else {
            return false;
        };
        let is_running = running.commands.send(Some(self.source.clone())).is_ok();
        *self.running.lock() = running;
        is_running
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        let commands = self.running.lock().commands.clone();
        commands.send_replace(None);
        Box::pin(async move { commands.closed().await })
    }

    fn counters(&self) -> Arc<InputCounters> {
        self.running.lock().counters.clone()
    }

    fn tail_status(&self) -> Option<TailStatus> {
        Some(self.running.lock().status.lock().clone())
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}
