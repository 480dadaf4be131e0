//! `@type kafka_group`, `rdkafka_group` and `kafka`: the messages of topics, each once.
//!
//! `logchute_kafka` has the protocols. This plugin gives them the conf, a thread and the outputs.

mod driver;
mod events;
mod flume;
mod host;
mod settings;
mod surveyor;
mod syntax;
#[cfg(test)]
mod tests;
mod topics;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use logchute_conf::{Invalid, Parameters, Section};
use logchute_core::api::{
    BoxFuture, Input, InputCounters, KafkaStatus, Router, StartError, Watermark, Watermarks,
};
use logchute_core::{Context, Pipeline, Plugin};
use logchute_kafka::Error;
use logchute_kafka::client::{Asker, Connection, ConnectionSettings};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;

use self::driver::Reader;
use self::events::Events;
use self::host::{SourceHost, Status, Warnings};
use self::settings::{
    EventSettings, FetchSettings, GroupSettings, Mode, PartitionSettings, Reading, TopicSettings,
};
pub use self::topics::Found;
use super::kafka_folders::StateFolder;

pub(crate) const GROUP_PLUGIN: Plugin<dyn Input> = Plugin {
    name: "kafka_group",
    summary: "Reads Kafka's topics exactly once, as a member of a consumer group. It needs the feature `kafka`.",
    parameters: &[
        GroupSettings::DECLARATION,
        ConnectionSettings::DECLARATION,
        EventSettings::DECLARATION,
        FetchSettings::DECLARATION,
    ],
    configure: |section, context| {
        configure(section, context, |has_headers| {
            Reading::of_group(section, false, has_headers)
        })
    },
};

pub(crate) const RDKAFKA_PLUGIN: Plugin<dyn Input> = Plugin {
    name: "rdkafka_group",
    summary: "As `kafka_group`, with the brokers and the group in `kafka_configs`. It needs the feature `kafka`.",
    configure: |section, context| {
        configure(section, context, |has_headers| {
            Reading::of_group(section, true, has_headers)
        })
    },
    ..GROUP_PLUGIN
};

pub(crate) const PARTITIONS_PLUGIN: Plugin<dyn Input> = Plugin {
    name: "kafka",
    summary: "Reads fixed partitions exactly once, without a group. It needs the feature `kafka`.",
    parameters: &[
        PartitionSettings::DECLARATION,
        TopicSettings::DECLARATION,
        ConnectionSettings::DECLARATION,
        EventSettings::DECLARATION,
        FetchSettings::DECLARATION,
    ],
    configure: |section, context| {
        configure(section, context, |has_headers| {
            Reading::of_partitions(section, has_headers)
        })
    },
};

/// The settings of one `<source>`.
struct Source {
    reading: Reading,
    events: Events,
    folder: StateFolder,
    watermark: Arc<Watermark>,
    warnings: Warnings,
}

/// What the thread of a source is to do.
#[derive(Clone)]
enum Command {
    Read(Arc<Source>),
    /// To take nothing new, and to end once nothing is left to recover.
    Drain,
    Stop,
}

type Commands = watch::Receiver<Command>;

impl Command {
    fn is_to_read_as(&self, running: &Source) -> bool {
        matches!(self, Self::Read(source) if std::ptr::eq(&**source, running) || source.reading == running.reading)
    }
}

/// A thread, which a reload hands to the source with the same folder.
#[derive(Clone)]
struct Running {
    commands: watch::Sender<Command>,
    status: Arc<Status>,
}

/// A source that reads Kafka.
pub struct KafkaInput {
    source: Arc<Source>,
    pipeline: Pipeline,
    running: Mutex<Running>,
}

fn configure(
    section: &Section,
    context: &Context,
    read: impl FnOnce(bool) -> Result<Reading, Invalid>,
) -> Result<Arc<dyn Input>, Invalid> {
    let events = Events::configure(section, context);
    let reading = read(events.as_ref().is_ok_and(Events::needs_headers));
    let (events, reading) = (events?, reading?);
    let folder = match &reading.mode {
        Mode::Group { name, .. } => {
            StateFolder::of_group(section, context, name, reading.connection.brokers())
        }
        Mode::Partitions(wanted) => {
            StateFolder::of_partitions(section, context, reading.connection.brokers(), wanted)
        }
    };
    let tags =
        (reading.selection.names()).and_then(|names| names.map(|it| events.tag_of(it)).collect());
    let source = Source {
        folder: folder?,
        watermark: context.shared::<Watermarks>().add(tags),
        warnings: Warnings::new(context),
        reading,
        events,
    };
    Ok(Arc::new(KafkaInput {
        source: Arc::new(source),
        pipeline: context.pipeline(),
        running: Mutex::new(Running {
            commands: watch::Sender::new(Command::Stop),
            status: Arc::default(),
        }),
    }))
}

impl KafkaInput {
    /// How it reaches the brokers.
    pub fn connection(&self) -> &Connection {
        &self.source.reading.connection
    }

    /// Its consumer group, if it has one.
    pub fn group(&self) -> Option<&str> {
        self.source.reading.group()
    }

    /// Asks which of its topics can be read.
    pub fn find_topics(&self, asker: &Asker) -> Result<Found, Error> {
        self.source.reading.find(asker, &Default::default())
    }

    /// Opens the state, and starts the thread. No broker is waited for.
    fn spawn(&self, router: Arc<dyn Router>) -> std::io::Result<()> {
        let disk = self.source.folder.lock()?;
        let reader = Reader::open(&disk, &self.source)?;
        let Running { commands, status } = self.running.lock().clone();
        commands.send_replace(match self.pipeline.is_for_drain() {
            true => Command::Drain,
            false => Command::Read(self.source.clone()),
        });
        let host = SourceHost {
            source: self.source.clone(),
            commands: commands.subscribe(),
            status,
            surveyed: Arc::default(),
            router,
            pipeline: self.pipeline.clone(),
            started: Instant::now(),
            tally: Default::default(),
        };
        let runtime = Handle::current();
        let run = move || runtime.block_on(driver::run(disk, reader, host));
        std::thread::Builder::new()
            .name("kafka".into())
            .spawn(run)
            .map(drop)
    }

    /// Gives a command, and resolves once the thread has ended.
    fn end(&self, command: Command) -> impl Future<Output = ()> + use<> {
        let commands = self.running.lock().commands.clone();
        commands.send_replace(command);
        async move { commands.closed().await }
    }
}

impl Input for KafkaInput {
    fn start(&self, router: Arc<dyn Router>) -> BoxFuture<'_, Result<(), StartError>> {
        let started = self.spawn(router).map_err(|error| {
            let folder = self.source.folder.path.display();
            StartError(format!(
                "its state in {folder} cannot be opened: {error}. `root_dir` in <system> chooses another place"
            ))
        });
        Box::pin(async { started })
    }

    fn take_over(&self, running: &dyn Input, _: Arc<dyn Router>) -> bool {
        let other = running.as_any().downcast_ref::<Self>();
        let other = other.filter(|it| it.source.folder.path == self.source.folder.path);
        let Some(running) = other.map(|it| it.running.lock().clone()) else {
            return false;
        };
        let is_running = running
            .commands
            .send(Command::Read(self.source.clone()))
            .is_ok();
        if is_running {
            *self.running.lock() = running;
        }
        is_running
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.end(Command::Stop))
    }

    fn drain(&self, deadline: Instant) -> BoxFuture<'_, Option<String>> {
        Box::pin(async move {
            let _ = tokio::time::timeout_at(deadline.into(), self.end(Command::Drain)).await;
            let status = self.running.lock().status.clone();
            let KafkaStatus {
                error,
                at_least_once,
                ..
            } = status.of(None);
            let reason = at_least_once
                .or(error)
                .unwrap_or("the brokers or the outputs took too long".into());
            let is_clean = status.has_stopped_cleanly.load(Ordering::Acquire);
            (!is_clean).then(|| {
                format!("its last claim may not be stored, and cannot be recovered: {reason}")
            })
        })
    }

    fn counters(&self) -> Arc<InputCounters> {
        self.running.lock().status.counters.clone()
    }

    fn kafka_status(&self) -> Option<KafkaStatus> {
        Some(self.running.lock().status.of(self.group()))
    }

    fn watermark(&self) -> Option<&Watermark> {
        Some(&self.source.watermark)
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}
