//! `@type webhdfs`: writes files to HDFS, each event once.
//!
//! The commit protocol is in `logchute_webhdfs`. Here it meets the schedule ([`carrier`]) and the
//! buffer: `shelf` gives it batches, and [`ledger`] and `tables` keep its states. What is public
//! beyond [`WebHdfs`] and [`cluster`] is so for the simulator.

pub mod carrier;
pub mod cluster;
pub mod complete;
pub mod ledger;
pub mod neighbours;
mod notices;
mod recent;
pub mod roll;
mod shelf;
mod tables;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use logchute_buffer::{Buffer, Key};
use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Output, OutputCounters, StartError};
use logchute_core::placeholder::PathTemplate;
use logchute_core::{Context, Plugin};
use logchute_delivery::{Buffered, Buffering, Defaults, Destination, Plan, Sink};
use logchute_event::{FieldPath, Zone};
use logchute_webhdfs::client::Client;
use logchute_webhdfs::{ClusterStatus, commit};

use crate::codec::{self, Encoding, Spec};
use crate::format;
use crate::output::{FileKey, FileKind};
use carrier::{Files, Rules};
use cluster::Cluster;
use complete::{Complete, CompleteSettings};
use neighbours::{Clusters, Neighbours};
use roll::RollSettings;

/// The `webhdfs` output.
pub const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "webhdfs",
    summary: "Writes files to HDFS through WebHDFS or HttpFS, each event exactly once.",
    parameters: &[
        Settings::DECLARATION,
        cluster::Settings::DECLARATION,
        codec::Settings::DECLARATION,
        format::LineSettings::DECLARATION,
        logchute_delivery::FlatSettings::DECLARATION,
        logchute_delivery::Settings::DECLARATION,
        logchute_delivery::RetrySettings::DECLARATION,
        format::InjectSettings::DECLARATION,
        RollSettings::DECLARATION,
        CompleteSettings::DECLARATION,
    ],
    configure,
};

parameters! {
    /// The files.
    struct Settings {
        /// Takes strftime, `${hostname}`, `${tag}`, `${tag[N]}`, `${key}`, `${$.nested.key}`,
        /// `${chunk_id}`, `%{uuid}`, and with `<roll>` `%{index}`. Put the host name in it, so
        /// that each collector has its own files.
        path: String,
        /// False writes each batch as a file of its own, hidden until it is whole. The path then
        /// needs `${chunk_id}`.
        append: bool = "true",
        /// The value of `${hostname}`, if not this machine's name.
        hostname: Option<String>,
        /// How long a file that stays open, or whose DataNodes stay away, may hold up later batches
        /// before they go to the next name. It should be above the NameNode's soft lease limit,
        /// which is one minute.
        lease_timeout: Duration = "90s",
    }
}

/// The [`Destination`] of a `webhdfs` output.
pub struct WebHdfs {
    /// The cluster.
    pub cluster: Cluster,
    template: PathTemplate,
    zone: Zone,
    kind: FileKind,
    spec: Spec,
    rules: Arc<Rules>,
    client: OnceLock<Client>,
    neighbours: Arc<Neighbours>,
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Output>, Invalid> {
    let settings = Settings::read(section);
    let cluster = Cluster::configure(section, context);
    let encoding = Encoding::configure(section, context);
    let roll = section
        .section("roll")
        .map(|roll| RollSettings::checked(&roll))
        .transpose();
    let settings = settings?;
    let hostname = settings.hostname.as_deref().unwrap_or(context.hostname());
    let template =
        PathTemplate::parse(&settings.path, hostname).map_err(|it| section.error("path", it));
    let buffering = Buffering::read(section, context, buffer_defaults(template.as_ref().ok()));
    let (cluster, encoding, roll, mut template, buffering) =
        (cluster?, encoding?, roll?, template?, buffering?);

    template.push_fixed(&encoding.extension);
    check_path(section, &template, hostname)?;
    let kind = kind(section, &settings, &template, roll.is_some())?;
    let complete = section
        .section("complete")
        .map(|complete| {
            Complete::read(&complete, context, &template, hostname, &buffering.schedule)
        })
        .transpose()?;
    let rules = Rules {
        output: context.name().to_owned(),
        hostname: hostname.to_owned(),
        schedule: buffering.schedule.clone(),
        lease_timeout: settings.lease_timeout,
        period_seconds: template.period_seconds(),
        table_capacity: tables::CAPACITY,
        roll,
        complete,
    };
    let neighbours = context.shared::<Clusters>().neighbours(cluster.identity());
    let destination = WebHdfs {
        cluster,
        template,
        zone: buffering.zone.clone(),
        kind,
        spec: encoding.spec,
        rules: Arc::new(rules),
        client: OnceLock::new(),
        neighbours,
    };
    let (name, format) = (context.name().to_owned(), encoding.format);
    let plan = Plan {
        name,
        buffering,
        format,
        destination: Arc::new(destination),
    };
    Buffered::output(PLUGIN.name, section, context, plan)
}

/// As in Fluentd's plugin, a slice is the finest unit in the path, and else a day.
fn buffer_defaults(template: Option<&PathTemplate>) -> Defaults {
    let timekey = template.and_then(PathTemplate::finest_unit);
    Defaults {
        is_sliced: true,
        needs_slices: template.is_some_and(PathTemplate::has_time),
        timekey: timekey.or(Some(Duration::from_secs(86_400))),
    }
}

/// Values cannot make a path illegal, so one sample shows whether the conf's own text does.
fn check_path(section: &Section, template: &PathTemplate, hostname: &str) -> Result<(), Invalid> {
    let sample = template.resolve("tag", 0, &Zone::utc(), &[]);
    let (folder, name) = sample.rsplit_once('/').unwrap_or_default();
    let fault = if !sample.starts_with('/') {
        "the path must begin with `/`"
    } else if name.is_empty() {
        "the path must end in a file's name"
    } else if sample.contains(':') {
        "HDFS allows no `:` in a path; for a time write `%H%M`"
    } else if sample.split('/').any(|name| name == "." || name == "..") {
        "HDFS allows no `.` or `..` in a path"
    } else if folder.contains(commit::INDEX) || name.matches(commit::INDEX).count() > 1 {
        "`%{index}` may stand once, in the file's name"
    } else {
        let short_name = hostname.split('.').next().unwrap_or(hostname);
        if !template.is_drawn() && !sample.contains(short_name) {
            let message = "the path lacks the host name, so a second collector would write the \
                           same files; add `${hostname}`";
            section.warn("path", message);
        }
        return Ok(());
    };
    Err(section.error("path", fault))
}

fn kind(
    section: &Section,
    settings: &Settings,
    template: &PathTemplate,
    rolls: bool,
) -> Result<FileKind, Invalid> {
    if rolls {
        Ok(FileKind::Rolled)
    } else if template.has_index() {
        Err(section.error(
            "path",
            "`%{index}` numbers rolled files; add a <roll> section",
        ))
    } else if !settings.append && !template.has_chunk_id() {
        Err(section.error("path", "with `append false` the path needs `${chunk_id}`"))
    } else {
        Ok(if template.is_drawn() {
            FileKind::Batch
        } else {
            FileKind::Append
        })
    }
}

impl WebHdfs {
    /// The one client of this output, also for the buffers that it drains beside its own.
    fn client(&self) -> Result<&Client, StartError> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = self.cluster.connect()?;
        Ok(self.client.get_or_init(|| client))
    }
}

impl Destination for WebHdfs {
    fn identity(&self) -> String {
        self.cluster.identity()
    }

    fn fields(&self) -> &[FieldPath] {
        self.template.fields()
    }

    fn template(&self) -> Option<&PathTemplate> {
        Some(&self.template)
    }

    fn key(&self, tag: &str, slice: i64, values: &[&[u8]]) -> Key {
        let mut path = self.template.resolve(tag, slice, &self.zone, values);
        if self.kind == FileKind::Rolled && !self.template.has_index() && !self.template.is_drawn()
        {
            path = commit::with_index(&path);
        }
        FileKey {
            kind: self.kind,
            spec: self.spec.clone(),
            path,
        }
        .key()
    }

    fn carrier(
        &self,
        buffer: Arc<Buffer>,
        counters: Arc<OutputCounters>,
    ) -> Result<Arc<dyn Sink>, StartError> {
        let hdfs = self.client()?.clone();
        let (rules, neighbours) = (self.rules.clone(), self.neighbours.clone());
        let seed = fastrand::u64(..);
        let files = Files::new(hdfs, buffer, rules, neighbours, counters, seed);
        Ok(Arc::new(files))
    }

    fn cluster_status(&self) -> Option<ClusterStatus> {
        self.client.get().map(Client::cluster_status)
    }
}
