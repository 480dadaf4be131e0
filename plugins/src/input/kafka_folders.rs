//! The folders in which Kafka sources keep their state. A build without Kafka knows of them too,
//! so that its `drain` does not pass over one.
//!
//! A later release must find the state under the same name, so these names never change.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use logchute_buffer::disk::{Disk, Folder, Modes};
use logchute_conf::{Invalid, Section};
use logchute_core::Context;
use logchute_delivery::{Relocation, folder_name, state_folder};
use logchute_kafka::Offsets;
use logchute_kafka::read::State;
use parking_lot::Mutex;

/// The `@type`s that read Kafka.
pub const TYPES: [&str; 3] = ["kafka", "kafka_group", "rdkafka_group"];
const PARENT: &str = "kafka";

/// The folders of one conf's sources.
#[derive(Default)]
struct Claimed(Mutex<Vec<PathBuf>>);

/// The `consumer_group` of each of a conf's sources that has a group. `kafka_configs` may name it too.
#[derive(Default)]
struct Groups(Mutex<Vec<Option<String>>>);

/// The folder of one source.
pub struct StateFolder {
    /// Where it is.
    pub path: PathBuf,
    /// The conf that has the source.
    pub conf: Option<String>,
    modes: Modes,
}

fn type_of(section: &Section) -> Option<&str> {
    let kind = section.get("@type").or_else(|| section.get("type"));
    kind.filter(|it| TYPES.contains(it))
}

/// Whether a `<source>` reads Kafka.
pub fn is_source(section: &Section) -> bool {
    type_of(section).is_some()
}

/// Takes all of a conf's `<source>`s before any is configured, so that their order names no folder.
pub fn note_groups(sources: impl Iterator<Item = Section>, context: &Context) {
    let members = sources.filter(|it| type_of(it).is_some_and(|kind| kind != "kafka"));
    let groups = members.map(|it| it.get("consumer_group").map(str::to_owned));
    *context.per_conf::<Groups>().0.lock() = groups.collect();
}

/// Each folder below `parent` that has a state, with that state.
fn states_in(parent: &Path) -> impl Iterator<Item = (PathBuf, State)> + use<> {
    let read = |path: PathBuf| {
        let state = State::read(&Folder::read_only(&path).ok()?).ok()??;
        Some((path, state))
    };
    let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter_map(read)
}

fn conf_of(context: &Context) -> Option<String> {
    let path = std::path::absolute(context.conf_path()?).ok()?;
    Some(path.display().to_string())
}

/// The sources that the conf no longer has, and that may have left a batch unstored, in words.
pub fn abandoned(context: &Context) -> Vec<String> {
    let is_idle = context.system().without_source && !context.pipeline().is_for_drain();
    let Some(parent) = state_folder(context).filter(|_| !is_idle) else {
        return Vec::new();
    };
    let (claimed, conf) = (context.per_conf::<Claimed>(), conf_of(context));
    // One that is locked belongs to a source that runs, as the one before a reload does.
    let is_abandoned = |(path, state): &(PathBuf, State)| {
        !state.is_clean
            && state.conf == conf
            && !claimed.0.lock().contains(path)
            && Folder::lock(path, Modes::default()).is_ok()
    };
    let describe = |(path, _): (PathBuf, _)| {
        format!(
            "the Kafka source of {} was not stopped cleanly, and may have a batch to recover; put it \
             back into the conf for one start, or give that batch up by removing the folder",
            path.display()
        )
    };
    states_in(&parent.join(PARENT))
        .filter(is_abandoned)
        .map(describe)
        .collect()
}

impl StateFolder {
    /// That of a member of `group`. If the conf has others, its `@id` or else what it reads is in the
    /// name too, since a claim must be recovered by the source that made it.
    pub fn of_group(
        section: &Section,
        context: &Context,
        group: &str,
        brokers: &str,
    ) -> Result<Self, Invalid> {
        let topics = section.get("topics").unwrap_or_default().replace(' ', "");
        let name = match section.get("@id") {
            Some(id) => format!("{group} {id}"),
            None => format!("{group} {topics} {brokers}"),
        };
        let groups = context.per_conf::<Groups>().0.lock().clone();
        let may_share = |other: &&Option<String>| other.as_ref().is_none_or(|it| it == group);
        let is_alone = groups.iter().filter(may_share).count() <= 1;
        Self::claim(section, context, |parent| {
            let own = parent.join(folder_name(&name));
            match is_alone && !own.is_dir() {
                true => vec![parent.join(folder_name(group))],
                false => vec![own],
            }
        })
    }

    /// That of a reader of fixed partitions. After an edit of those, it keeps a folder that has one of them.
    pub fn of_partitions(
        section: &Section,
        context: &Context,
        brokers: &str,
        wanted: &Offsets,
    ) -> Result<Self, Invalid> {
        let partitions = wanted
            .keys()
            .map(|it| format!(" {} {}", it.topic, it.number));
        let name = folder_name(&format!("{} {brokers}", String::from_iter(partitions)));
        let folder = Self::claim(section, context, |parent| {
            let (own, conf) = (parent.join(&name), conf_of(context));
            let is_akin = |(_, state): &(_, State)| {
                state.conf == conf && state.partitions().any(|it| wanted.contains_key(it))
            };
            let akin = states_in(parent).filter(is_akin).map(|(path, _)| path);
            Vec::from_iter(akin.filter(|_| !own.is_dir()).chain([own.clone()]))
        })?;
        folder.warn_of_other_readers(section, wanted);
        Ok(folder)
    }

    /// After a source is split, say, a partition's offset is in another folder. That may also be
    /// of another cluster, so it is not simply taken.
    fn warn_of_other_readers(&self, section: &Section, wanted: &Offsets) {
        let states = Vec::from_iter(self.path.parent().into_iter().flat_map(states_in));
        for (partition, _) in wanted.iter().filter(|(_, offset)| **offset < 0) {
            let next = |(path, state): &(PathBuf, State)| {
                Some((path.clone(), state.next_offset(partition)?))
            };
            let readers = Vec::from_iter(states.iter().filter_map(next));
            if let Some((path, next)) = readers
                .first()
                .filter(|_| readers.iter().all(|it| it.0 != self.path))
            {
                let path = path.display();
                let message = format!(
                    "this source begins {partition} anew, though that of {path} has read it up to \
                     {next}; to go on from there, give it `offset {next}`"
                );
                section.warn("", message);
            }
        }
    }

    /// Takes the first folder that `choose` gives for a parent, and that no other source has.
    fn claim(
        section: &Section,
        context: &Context,
        choose: impl Fn(&Path) -> Vec<PathBuf>,
    ) -> Result<Self, Invalid> {
        let missing = "there is no folder for this source's state; set `root_dir` in <system>";
        let root = state_folder(context).ok_or_else(|| section.error("", missing))?;
        let (choices, problem) = match Relocation::of(context)
            .is_some_and(|it| it.mounted.is_some())
        {
            false => (
                choose(&root.join(PARENT)),
                "another source reads the same messages into the same collector; in a group, each needs an `@id`",
            ),
            true => (
                on_mounted_disk(&root, choose),
                "this source's state is not on that disk; mount the host's state folder there too",
            ),
        };
        let claimed = context.per_conf::<Claimed>();
        let mut claimed = claimed.0.lock();
        let free = choices.into_iter().find(|it| !claimed.contains(it));
        let path = free.ok_or_else(|| section.error("", problem))?;
        claimed.push(path.clone());
        let (system, private) = (context.system(), Modes::default());
        Ok(Self {
            path,
            conf: conf_of(context),
            modes: Modes {
                file: system.file_permission.map_or(private.file, |it| it.0),
                folder: system.dir_permission.map_or(private.folder, |it| it.0),
            },
        })
    }

    /// Makes it, and keeps other processes from it.
    pub fn lock(&self) -> io::Result<Arc<dyn Disk>> {
        match Folder::lock(&self.path, self.modes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err(io::Error::other("another process is using it"))
            }
            locked => Ok(Arc::new(locked?)),
        }
    }
}

/// The choices that have a state, at any depth below `root`. No link is followed, since it would
/// lead to this host's files.
fn on_mounted_disk(root: &Path, choose: impl Fn(&Path) -> Vec<PathBuf>) -> Vec<PathBuf> {
    let (mut found, mut open) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = open.pop() {
        if folder.ends_with(PARENT) {
            found.extend(
                choose(&folder)
                    .into_iter()
                    .filter(|it| it.join(State::FILE).is_file()),
            );
        }
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
        open.extend(folders.map(|it| it.path()));
    }
    found
}
