//! `@type file`: writes files on this machine, each event once.
//!
//! Here are the settings, Fluentd's rules for names, and the `Layout` that `secondary_file` shares.
//! `sink` gets a batch into its file once, through a `writer` that holds the file's lock.
//! `whole` does that for Parquet.

mod link;
mod numbers;
mod sink;
mod whole;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use logchute_buffer::disk::Modes;
use logchute_buffer::{Buffer, Key};
use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Output, OutputCounters, ParquetLayout, StartError};
use logchute_core::placeholder::{self, Origin, PathTemplate};
use logchute_core::{Context, Plugin, Warning};
use logchute_delivery::{Buffered, Buffering, Defaults, Destination, Late, Plan, Schedule, Sink};
use logchute_event::{FieldPath, Zone};
use nix::unistd::{AccessFlags, access};

use crate::codec::{self, Encoding, Spec};
use crate::format;
use crate::output::webhdfs::rolling::RollSettings;
use crate::output::{FileKey, FileKind};
use link::Link;

/// The `file` output.
pub const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "file",
    summary: "Writes files on this machine, each event exactly once.",
    parameters: &[
        Settings::DECLARATION,
        codec::Settings::DECLARATION,
        format::FlatInjectSettings::DECLARATION,
        logchute_delivery::FlatSettings::DECLARATION,
        logchute_delivery::Settings::DECLARATION,
        logchute_delivery::RetrySettings::DECLARATION,
        format::InjectSettings::DECLARATION,
        RollSettings::DECLARATION,
        logchute_delivery::LateSettings::DECLARATION,
    ],
    configure,
};

const PARQUET_SUFFIX: &str = ".parquet";

parameters! {
    /// The files.
    struct Settings {
        /// Takes the placeholders of `webhdfs`. The time of the slice replaces a `*`, or follows a
        /// path that has no time in it: `/log/a` gives `/log/a.20240310_0.log`.
        path: String,
        /// True adds each batch to one file. False gives each a file, numbered from `_0`.
        append: bool = "false",
        /// Whether a path without `*` ends in `path_suffix`.
        add_path_suffix: bool = "true",
        /// That ending. For Parquet it is `.parquet` unless set.
        path_suffix: String = ".log",
        /// A symbolic link to the newest file. It takes the placeholders that `path` has.
        symlink_path: Option<String>,
        /// Makes the link relative to its folder.
        symlink_path_use_relative: bool = "false",
    }
}

/// What a conf says about local files.
pub(super) struct Layout {
    /// The parameter that errors point at.
    pub parameter: &'static str,
    /// The whole path, with `%{index}` if each batch is a numbered file.
    pub path: String,
    pub encoding: Encoding,
    pub buffering: Buffering,
    pub late: Option<Late>,
    /// Only for Parquet.
    pub roll: Option<RollSettings>,
}

struct Files {
    output: String,
    template: PathTemplate,
    late: Option<Late>,
    empty_placeholders: Warning,
    /// What a relative path starts from.
    base: PathBuf,
    zone: Zone,
    spec: Spec,
    parquet: Option<Arc<ParquetLayout>>,
    roll: Option<RollSettings>,
    schedule: Schedule,
    modes: Modes,
    link: Option<Link>,
}

/// The [`Destination`] of `file` and `secondary_file`.
struct Local(Arc<Files>);

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Output>, Invalid> {
    let settings = Settings::read(section);
    let encoding = Encoding::of_output(
        section,
        context,
        format::configure(section, context, "out_file"),
    );
    // Fluentd's switch for a buffer that holds compressed chunks.
    let _ = section.get("recompress");
    let mut settings = settings?;
    let typed = parse(section, "path", &settings.path, context)?;
    let defaults = Defaults {
        is_sliced: true,
        needs_slices: typed.has_time() || settings.path.contains('*'),
        timekey: typed.finest_unit(),
    };
    let (mut buffering, mut encoding) = (Buffering::read(section, context, defaults)?, encoding?);
    if encoding.extension == ".zst" && !section.has("extension") {
        encoding.extension = ".zstd".to_owned();
    }
    if settings.append && encoding.format.container().is_some() {
        let message = "Parquet or a local SequenceFile cannot be appended to; remove this line";
        return Err(section.error("append", message));
    }
    let is_parquet = encoding.spec.is_parquet();
    if is_parquet && !section.has("path_suffix") {
        settings.path_suffix = PARQUET_SUFFIX.to_owned();
    }
    let roll = (is_parquet && section.section("roll").is_some())
        .then(|| RollSettings::for_parquet(section, &mut buffering))
        .transpose()?;
    let slices = buffering.schedule.slices.as_ref();
    typed.warn_of_mistakes(section, "path", slices.map(|it| it.seconds));
    let link = Link::configure(section, context, &settings, &typed, slices.is_some())?;
    let full_path = |at: &Section, path: &str| {
        if let Some(own) = own_parquet_name(path).filter(|_| is_parquet) {
            return Ok(own);
        }
        let full = settings.full_path(path, section.get("time_slice_format"), &buffering.schedule);
        full.map_err(|message| at.error("path", message))
    };
    let late = Late::read(section, context, &buffering.schedule, |late, typed| {
        let mut path = parse(late, "path", &full_path(late, typed)?, context)?;
        path.warn_of_mistakes(late, "path", slices.map(|it| it.seconds));
        encoding.complete_path(&mut path);
        Ok(path)
    })?;
    let layout = Layout {
        parameter: "path",
        path: full_path(section, &settings.path)?,
        late,
        roll,
        encoding,
        buffering: buffering.on_disk_by_default(settings.path.into()),
    };
    layout.output(PLUGIN.name, section, context, link)
}

fn parse(
    section: &Section,
    parameter: &str,
    path: &str,
    context: &Context,
) -> Result<PathTemplate, Invalid> {
    PathTemplate::parse(path, context.hostname()).map_err(|error| section.error(parameter, error))
}

/// A path that already names a Parquet file only gets a number, so that it keeps its ending.
fn own_parquet_name(path: &str) -> Option<String> {
    match path.strip_suffix(PARQUET_SUFFIX) {
        _ if path.contains('*') => None,
        stem if path.contains("%{index}") => Some([stem.unwrap_or(path), PARQUET_SUFFIX].concat()),
        stem => Some(format!("{}_%{{index}}{PARQUET_SUFFIX}", stem?)),
    }
}

fn time_format(timekey: Duration) -> &'static str {
    match timekey.as_secs() {
        ..60 => "%Y%m%d%H%M%S",
        60..3600 => "%Y%m%d%H%M",
        3600..86_400 => "%Y%m%d%H",
        _ => "%Y%m%d",
    }
}

impl Settings {
    /// `path` with its time, number and suffix, by Fluentd's rules. `named` is `time_slice_format`.
    fn full_path(
        &self,
        path: &str,
        named: Option<&str>,
        schedule: &Schedule,
    ) -> Result<String, String> {
        let index = if self.append { "" } else { "_%{index}" };
        let suffix = if self.add_path_suffix {
            &self.path_suffix
        } else {
            ""
        };
        let Some(slices) = &schedule.slices else {
            return Ok(format!("{path}{index}{suffix}"));
        };
        let time = named.unwrap_or(time_format(Duration::from_secs(slices.seconds as u64)));
        if path.contains('*') {
            return Ok(path.replace('*', &format!("{time}{index}")));
        }
        let directives = time.split('%').skip(1).map(|letter| format!("%{letter}"));
        let (present, missing): (Vec<_>, Vec<_>) = directives.partition(|it| path.contains(it));
        if named.is_some() || present.is_empty() {
            Ok(format!("{path}.{time}{index}{suffix}"))
        } else if missing.is_empty() {
            Ok(format!("{path}{index}{suffix}"))
        } else {
            Err(format!(
                "the path lacks {} to tell slices apart",
                missing.concat()
            ))
        }
    }
}

impl Layout {
    pub(super) fn output(
        self,
        kind: &'static str,
        section: &Section,
        context: &Context,
        link: Option<Link>,
    ) -> Result<Arc<dyn Output>, Invalid> {
        let mut template = parse(section, self.parameter, &self.path, context)?;
        self.encoding.complete_path(&mut template);
        if !template.has_index() && !template.is_drawn() {
            self.encoding
                .spec
                .warn_of_appending(section, "`append false`");
        }
        let system = context.system();
        let files = Files {
            output: context.name().to_owned(),
            template,
            late: self.late,
            empty_placeholders: context.warning(placeholder::EMPTY_WARNING),
            base: std::env::current_dir().unwrap_or_default(),
            zone: self.buffering.zone.clone(),
            spec: self.encoding.spec,
            parquet: codec::layout_of(&*self.encoding.format),
            roll: self.roll,
            schedule: self.buffering.schedule.clone(),
            modes: Modes {
                file: system.file_permission.map_or(0o644, |it| it.0),
                folder: system.dir_permission.map_or(0o755, |it| it.0),
            },
            link,
        };
        // Only a warning, since a dry run may be another user's, and events wait meanwhile.
        let sample = files.path(&files.template, "tag", 0, &[]);
        if let Some(folder) = sample.ancestors().skip(1).find(|it| it.exists())
            && access(folder, AccessFlags::W_OK).is_err()
        {
            let message = format!("this user cannot write to {}", folder.display());
            section.warn(self.parameter, message);
        }
        let plan = Plan {
            name: context.name().to_owned(),
            buffering: self.buffering,
            format: self.encoding.format,
            destination: Arc::new(Local(Arc::new(files))),
        };
        Buffered::output(kind, section, context, plan)
    }
}

impl Files {
    fn path(&self, template: &PathTemplate, tag: &str, slice: i64, values: &[&[u8]]) -> PathBuf {
        self.base
            .join(template.resolve(tag, slice, &self.zone, values))
    }

    /// Whether `path` is the path for late data of this origin.
    fn is_late_path(&self, path: &str, origin: &Origin, slice: i64) -> bool {
        let template = self.late.as_ref().and_then(|it| it.path.as_ref());
        template.is_some_and(|it| {
            self.path(it, origin.tag(), slice, &origin.values(it.fields())) == Path::new(path)
        })
    }
}

impl Destination for Local {
    fn identity(&self) -> String {
        "on this machine".to_owned()
    }

    fn fields(&self) -> &[FieldPath] {
        self.0.template.fields()
    }

    fn template(&self) -> Option<&PathTemplate> {
        Some(&self.0.template)
    }

    fn empty_placeholders(&self) -> Option<&Warning> {
        Some(&self.0.empty_placeholders)
    }

    fn key(&self, tag: &str, slice: i64, values: &[&[u8]]) -> Key {
        self.key_at(&self.0.template, tag, slice, values)
    }

    fn late(&self) -> Option<&Late> {
        self.0.late.as_ref()
    }

    fn key_at(&self, template: &PathTemplate, tag: &str, slice: i64, values: &[&[u8]]) -> Key {
        let kind = match template.has_index() || template.is_drawn() {
            true => FileKind::Batch,
            false => FileKind::Append,
        };
        let path = self
            .0
            .path(template, tag, slice, values)
            .display()
            .to_string();
        let spec = self.0.spec.clone();
        FileKey { kind, spec, path }.key()
    }

    fn adapt_key(&self, key: Key, stored: &[u8]) -> Key {
        FileKey::adapt(key, stored)
    }

    fn carrier(
        &self,
        buffer: Arc<Buffer>,
        counters: Arc<OutputCounters>,
    ) -> Result<Arc<dyn Sink>, StartError> {
        if let Some(layout) = &self.0.parquet {
            codec::store_layout(layout, &buffer)?;
        }
        Ok(Arc::new(sink::FileSink::new(
            self.0.clone(),
            buffer,
            counters,
        )))
    }
}
