//! `@type forward`: passes events on to other collectors, from a durable buffer.
//!
//! - A key is a tag, and has one batch in flight.
//! - A batch that is repeated has the same id, position and bytes.
//! - A batch in doubt, one that a server may have stored, waits for that server. It is parked, so
//!   that later ones can go to another.
//! - A connection carries no other batch until the last one is released.

mod batch;
mod intent;
mod servers;
mod settings;
mod sink;
mod streams;

use std::sync::Arc;

use logchute_buffer::{Buffer, Key};
use logchute_conf::{Invalid, Parameters, Section};
use logchute_event::{Event, pack};

use self::servers::Servers;
use self::settings::{SecuritySettings, ServerSettings, Settings, TlsSettings};
use self::sink::ForwardSink;
use self::streams::Streams;
use crate::codec::Spec;
use crate::output::{FileKey, FileKind};
use logchute_core::api::{Format, Output, OutputCounters, Scratch, StartError};
use logchute_core::{Context, Plugin, Warning};
use logchute_delivery::{Buffered, Buffering, Defaults, Destination, Plan, Sink};
use logchute_net::forward::push_entry;

/// The table's entry.
pub const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "forward",
    summary: "Passes events on to Fluentd, Fluent Bit or another logchute.",
    parameters: &[
        Settings::DECLARATION,
        TlsSettings::DECLARATION,
        logchute_delivery::FlatSettings::DECLARATION,
        ServerSettings::DECLARATION,
        SecuritySettings::DECLARATION,
        logchute_delivery::Settings::DECLARATION,
        logchute_delivery::RetrySettings::DECLARATION,
    ],
    configure,
};

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Output>, Invalid> {
    let defaults = Defaults {
        is_sliced: false,
        needs_slices: false,
        timekey: None,
    };
    let buffering = Buffering::read(section, context, defaults);
    let settings = Settings::read(section)?;
    let servers = Arc::new(Servers::new(settings.servers(section)?, &settings));
    let buffering = buffering?;
    let plan = Plan {
        name: context.name().to_owned(),
        format: Arc::new(Entry {
            whole_seconds: settings.time_as_integer,
        }),
        destination: Arc::new(Forward {
            settings,
            servers,
            streams: context.kept(),
            maybe_doubled: context.warning("maybe_doubled").quoting_no_event(),
            schedule: buffering.schedule.clone(),
        }),
        buffering,
    };
    Buffered::output(PLUGIN.name, section, context, plan)
}

/// Events wait as the entries that will be sent.
struct Entry {
    whole_seconds: bool,
}

impl Format for Entry {
    fn write(&self, _: &str, event: Event<'_>, _: &mut Scratch, out: &mut Vec<u8>) {
        if !self.whole_seconds {
            return push_entry(out, event);
        }
        pack::array(out, 2);
        pack::int(out, event.time.seconds);
        out.extend_from_slice(event.record.bytes());
    }
}

#[derive(Clone)]
struct Forward {
    settings: Settings,
    servers: Arc<Servers>,
    streams: Arc<Streams>,
    maybe_doubled: Warning,
    schedule: logchute_delivery::Schedule,
}

impl Destination for Forward {
    fn identity(&self) -> String {
        self.servers.identity()
    }

    fn key(&self, tag: &str, _: i64, _: &[&[u8]]) -> Key {
        FileKey {
            kind: FileKind::Batch,
            spec: Spec::default(),
            path: tag.to_owned(),
        }
        .key()
    }

    fn carrier(
        &self,
        buffer: Arc<Buffer>,
        counters: Arc<OutputCounters>,
    ) -> Result<Arc<dyn Sink>, StartError> {
        Ok(Arc::new(ForwardSink {
            output: self.clone(),
            buffer,
            counters,
            parking: Default::default(),
            new_keys: Default::default(),
        }))
    }
}
