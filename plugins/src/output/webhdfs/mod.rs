//! `@type webhdfs`: writes files to HDFS, each event once.
//!
//! The commit protocol is in `logchute_webhdfs`. This module runs it for the keys of a buffer.
//!
//! | Module | Job |
//! |---|---|
//! | `settings`, [`cluster`] | Read the conf: the files, and how to reach the cluster |
//! | [`writing`] | The sink: says when a path is due, and runs the commit protocol for it |
//! | [`rolling`] | `<roll>`: says when a hidden file is finished |
//! | [`markers`] | `<complete>`: writes a marker into each folder that is complete |
//! | [`hive`] | `<hive>`: keeps a table and its partitions in the metastore |
//! | [`manifest`] | `<manifest>`: records what became of each event |
//! | [`commit_state`], `tables` | Keep the protocol's states as notes in the buffer |
//! | `cluster_buffers` | Lets two buffers of this process share a file |
//!
//! What is public beyond [`WebHdfs`], [`cluster`] and [`hive`] is public for the simulator.

pub mod cluster;
mod cluster_buffers;
pub mod commit_state;
pub mod hive;
pub mod manifest;
pub mod markers;
pub mod rolling;
mod settings;
mod tables;
mod unsettled;
pub mod writing;

released_webhdfs_paths!();

use std::sync::{Arc, OnceLock};

use logchute_buffer::{Buffer, Key};
use logchute_conf::{Invalid, Parameters, Section};
use logchute_core::api::{
    Output, OutputCounters, ParquetLayout, StartError, TableStatus, Watermarks,
};
use logchute_core::placeholder::{self, PathTemplate};
use logchute_core::{Context, Plugin, Warning};
use logchute_delivery::{Buffered, Buffering, Destination, Late, Plan, Sink, Slices, Unsettled};
use logchute_event::{FieldPath, Zone};
use logchute_webhdfs::client::Client;
use logchute_webhdfs::{ClusterStatus, commit};

use crate::codec::{self, Encoding, Spec};
use crate::format;
use crate::output::{FileKey, FileKind};
use cluster::Cluster;
use cluster_buffers::BuffersByCluster;
pub use cluster_buffers::ClusterBuffers;
use hive::{Hive, HiveSettings, TablesOfConf};
use manifest::{Manifest, ManifestSettings};
use markers::{Complete, CompleteSettings, EmptySettings};
use rolling::RollSettings;
pub use settings::Rules;
use settings::{Settings, buffer_defaults, check_path, file_kind};
use writing::WebHdfsSink;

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
        HiveSettings::DECLARATION,
        ManifestSettings::DECLARATION,
        CompleteSettings::DECLARATION,
        EmptySettings::DECLARATION,
        logchute_delivery::LateSettings::DECLARATION,
    ],
    configure,
};

/// The [`Destination`] of a `webhdfs` output.
pub struct WebHdfs {
    /// The cluster.
    pub cluster: Cluster,
    template: PathTemplate,
    late: Option<Late>,
    empty_placeholders: Warning,
    zone: Zone,
    kind: FileKind,
    spec: Spec,
    parquet: Option<Arc<ParquetLayout>>,
    rules: Arc<Rules>,
    hive: Option<Arc<Hive>>,
    manifest: Option<Manifest>,
    tables_of_conf: Arc<TablesOfConf>,
    client: OnceLock<Client>,
    buffers: Arc<ClusterBuffers>,
    watermarks: Arc<Watermarks>,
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
    let (cluster, encoding, mut roll, mut template, mut buffering) =
        (cluster?, encoding?, roll?, template?, buffering?);

    let is_file_per_batch = !settings.append && template.has_chunk_id() && roll.is_none();
    if encoding.spec.is_parquet() && !is_file_per_batch {
        roll = Some(RollSettings::for_parquet(section, &mut buffering)?);
    }
    let hive = section.section("hive");
    let complete_path = |path: &mut PathTemplate| {
        encoding.complete_path(path);
        if hive.is_some() {
            path.name_as_table();
        }
    };
    complete_path(&mut template);
    check_path(section, &template, hostname)?;
    let slices = buffering.schedule.slices.as_ref();
    template.warn_of_mistakes(section, "path", slices.map(|it| it.seconds));
    let kind = file_kind(section, &settings, &template, roll.is_some())?;
    if kind != FileKind::Batch {
        let fix = "`append false` with `${chunk_id}` in the path and no <roll>";
        encoding.spec.warn_of_appending(section, fix);
    }
    let complete = section
        .section("complete")
        .map(|complete| {
            Complete::read(&complete, context, &template, hostname, &buffering.schedule)
        })
        .transpose()?;
    let late = Late::read(section, context, &buffering.schedule, |late, typed| {
        let mut path = PathTemplate::parse(typed, hostname).map_err(|it| late.error("path", it))?;
        complete_path(&mut path);
        check_path(late, &path, hostname)?;
        path.warn_of_mistakes(late, "path", slices.map(|it| it.seconds));
        file_kind(late, &settings, &path, kind == FileKind::Rolled)?;
        complete
            .iter()
            .try_for_each(|it| it.check_apart(late, &path))?;
        Ok(path)
    })?;
    let files = hive::Files {
        cluster: &cluster,
        template: &template,
        zone: &buffering.zone,
        encoding: &encoding,
        roll: roll.as_ref(),
    };
    let hive = hive
        .map(|hive| Hive::read(&hive, section, context, &files))
        .transpose()?;
    let parquet = codec::layout_of(&*encoding.format);
    (parquet.iter()).for_each(|it| warn_of_hidden_columns(section, &template, it));
    let manifest = section
        .section("manifest")
        .map(|manifest| Manifest::read(&manifest, context, hostname))
        .transpose()?;
    let late_path = late.as_ref().and_then(|it| it.path.as_ref());
    let periods = [&template, late_path.unwrap_or(&template)].map(PathTemplate::period_seconds);
    let rules = Rules {
        output: context.name().to_owned(),
        hostname: hostname.to_owned(),
        schedule: buffering.schedule.clone(),
        lease_timeout: settings.lease_timeout,
        period_seconds: periods[0].zip(periods[1]).map(|(a, b)| a.max(b)),
        table_capacity: tables::CAPACITY,
        roll,
        complete,
    };
    let buffers = context.shared::<BuffersByCluster>().of(cluster.identity());
    let destination = WebHdfs {
        cluster,
        template,
        late,
        empty_placeholders: context.warning(placeholder::EMPTY_WARNING),
        zone: buffering.zone.clone(),
        kind,
        spec: encoding.spec,
        parquet,
        rules: Arc::new(rules),
        hive,
        manifest,
        tables_of_conf: context.per_conf(),
        client: OnceLock::new(),
        buffers,
        watermarks: context.shared(),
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

/// Readers take a partition's value in place of a column of the same name, or refuse both.
fn warn_of_hidden_columns(section: &Section, template: &PathTemplate, layout: &ParquetLayout) {
    let keys = template.partitioning().map(|it| it.keys);
    for key in keys.unwrap_or_default() {
        if (layout.columns().iter()).any(|it| it.name.eq_ignore_ascii_case(&key)) {
            let message = format!(
                "the folder `{key}=` hides the column `{key}` from readers; a partition is a column \
                 already, so rename the folder or leave the other one out"
            );
            section.warn("path", message);
        }
    }
}

impl WebHdfs {
    /// Its `<hive>`.
    pub fn hive(&self) -> Option<&Hive> {
        self.hive.as_deref()
    }

    /// Its `<manifest>`.
    pub fn manifest(&self) -> Option<&Manifest> {
        self.manifest.as_ref()
    }

    /// Its `path`.
    pub fn path(&self) -> &PathTemplate {
        &self.template
    }

    /// The zone of the time in that.
    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    /// Its slices, if time is a chunk key.
    pub fn slices(&self) -> Option<&Slices> {
        self.rules.schedule.slices.as_ref()
    }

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

    fn writer(&self) -> Option<&str> {
        Some(&self.rules.hostname)
    }

    fn fields(&self) -> &[FieldPath] {
        self.template.fields()
    }

    fn template(&self) -> Option<&PathTemplate> {
        Some(&self.template)
    }

    fn empty_placeholders(&self) -> Option<&Warning> {
        Some(&self.empty_placeholders)
    }

    fn key(&self, tag: &str, slice: i64, values: &[&[u8]]) -> Key {
        self.key_at(&self.template, tag, slice, values)
    }

    fn late(&self) -> Option<&Late> {
        self.late.as_ref()
    }

    fn key_at(&self, template: &PathTemplate, tag: &str, slice: i64, values: &[&[u8]]) -> Key {
        let mut path = template.resolve(tag, slice, &self.zone, values);
        if self.kind == FileKind::Rolled && !template.has_index() && !template.is_drawn() {
            path = commit::with_index(&path);
        }
        FileKey {
            kind: match self.kind {
                FileKind::Rolled => FileKind::Rolled,
                _ if template.is_drawn() => FileKind::Batch,
                _ => FileKind::Append,
            },
            spec: self.spec.clone(),
            path,
        }
        .key()
    }

    fn adapt_key(&self, key: Key, stored: &[u8]) -> Key {
        FileKey::adapt(key, stored)
    }

    fn unsettled(&self, buffer: &Buffer, key: &[u8]) -> Option<(Key, Unsettled)> {
        unsettled::of(buffer, key)
    }

    fn carrier(
        &self,
        buffer: Arc<Buffer>,
        counters: Arc<OutputCounters>,
    ) -> Result<Arc<dyn Sink>, StartError> {
        if let Some(layout) = &self.parquet {
            codec::store_layout(layout, &buffer)?;
        }
        let hdfs = self.client()?.clone();
        let (rules, buffers) = (self.rules.clone(), self.buffers.clone());
        let seed = fastrand::u64(..);
        let sink = WebHdfsSink::new(hdfs, buffer, rules, buffers, counters, seed);
        let own_table = self.hive().map(Hive::table).transpose()?;
        let other_tables = self.tables_of_conf.on(&self.cluster);
        let sink = sink
            .with_watermarks(self.watermarks.clone())
            .with_tables(own_table, other_tables)
            .with_manifest(self.manifest.clone());
        let refusal = |error| StartError(format!("the buffer cannot begin a manifest: {error}"));
        Ok(Arc::new(sink.map_err(refusal)?))
    }

    fn has_manifest(&self) -> bool {
        self.manifest.is_some()
    }

    fn table_status(&self) -> Option<TableStatus> {
        self.hive()?.status()
    }

    fn cluster_status(&self) -> Option<ClusterStatus> {
        self.client.get().map(Client::cluster_status)
    }
}
