//! Which folder an output's buffer is in, and what becomes of folders that no output claims.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{env, fs, io};

use logchute_buffer::disk::{self, Disk, Folder, MemoryDisk, Modes};
use logchute_buffer::{Aside, AsideKind, Buffer, Options};
use logchute_conf::Invalid;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Buffering;
use super::courier::Courier;
use super::intake::Intake;
use super::secondary::is_diverted;
use super::settings::{BufferType, spelling};
use crate::Context;
use crate::api::StartError;

const OWNER_FILE: &str = "owner";
/// Begins the name of a link in the state folder to a buffer with a `path` of its own.
const LINK_PREFIX: &str = "link-";

/// Who used a folder last. It is part of the buffer's format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// The output's name.
    pub output: String,
    /// Its type, and where it delivers to.
    pub destination: String,
    conf: Option<PathBuf>,
}

impl Owner {
    /// The output's `@type`.
    fn kind(&self) -> &str {
        self.destination.split(' ').next().unwrap_or_default()
    }

    /// That of the buffer in `folder`.
    pub fn of(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(OWNER_FILE)).ok()?).ok()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Home {
    Memory,
    State,
    At(PathBuf),
}

impl Home {
    fn choose(context: &Context, buffering: &Buffering) -> Result<Self, Invalid> {
        let Buffering {
            settings, section, ..
        } = buffering;
        let has_root = context.system().root_dir.is_some() && context.id().is_some();
        Ok(match (settings.kind, &settings.path) {
            (Some(BufferType::Memory), _) if buffering.is_secondary => Self::Memory,
            (Some(BufferType::Memory), _) => {
                let message = "a memory buffer acknowledges events that a crash loses; \
                               without a buffer type they are kept on disk";
                section.warn(spelling(section, "@type", "buffer_type"), message);
                Self::Memory
            }
            (_, Some(path)) => Self::At(folder_at(
                &std::path::absolute(path).unwrap_or(path.clone()),
            )),
            (_, None) if buffering.is_secondary || buffering.fluentd_path.is_some() => Self::State,
            (Some(BufferType::File), None) if !has_root => {
                let message =
                    "a file buffer needs a `path`, or `root_dir` in <system> and an `@id`";
                return Err(section.error("", message));
            }
            (_, None) => Self::State,
        })
    }
}

/// The buffers of one conf.
#[derive(Default)]
struct Claims(Mutex<Vec<(Owner, Home)>>);

/// The buffers that this process has open, by folder, or by output if they are in memory.
#[derive(Default)]
struct OpenBuffers(Mutex<HashMap<PathBuf, Weak<Intake>>>);

/// Held from finding a buffer open until it is claimed, and while an unclaimed one is closed.
#[derive(Default)]
pub struct Handing(pub tokio::sync::Mutex<()>);

/// An output's claim to a buffer.
#[derive(Clone)]
pub struct Claim {
    owner: Owner,
    home: Home,
    state_folder: Option<PathBuf>,
    modes: Modes,
    all: Arc<Claims>,
    open: Arc<OpenBuffers>,
}

fn state_folder(context: &Context) -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let root = context
        .system()
        .root_dir
        .as_ref()
        .map(|root| root.join("logchute"));
    root.or_else(|| env::split_paths(&variable("STATE_DIRECTORY")?).next())
        .or_else(|| Some(PathBuf::from(variable("XDG_STATE_HOME")?).join("logchute")))
        .or_else(|| Some(env::home_dir()?.join(".local/state/logchute")))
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

fn digest(text: &str) -> u32 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u32
}

/// A folder's name for an output: its own if that is safe, and else a likeness with a digest.
fn folder_name(output: &str) -> String {
    let is_safe = |it: char| it.is_ascii_alphanumeric() || "-_".contains(it);
    let words: Vec<&str> = output
        .split(|it| !is_safe(it))
        .filter(|it| !it.is_empty())
        .collect();
    match words[..] {
        [word] if word == output && word.len() <= 80 => word.to_owned(),
        _ => format!("{:.80}-{:08x}", words.join("-"), digest(output)),
    }
}

impl Claim {
    pub fn stake(
        context: &Context,
        buffering: &Buffering,
        destination: String,
    ) -> Result<Self, Invalid> {
        let (settings, system) = (&buffering.settings, context.system());
        let home = Home::choose(context, buffering)?;
        let conf = context
            .conf_path()
            .and_then(|path| std::path::absolute(path).ok());
        let owner = Owner {
            output: context.name().to_owned(),
            destination,
            conf,
        };
        let all = context.per_conf::<Claims>();
        let mut claims = all.0.lock();
        if let Some((other, _)) = claims
            .iter()
            .find(|(_, it)| matches!(it, Home::At(_)) && *it == home)
        {
            let message = format!(
                "{} has this buffer path too; give each its own",
                other.output
            );
            return Err(buffering
                .section
                .error(spelling(&buffering.section, "path", "buffer_path"), message));
        }
        claims.push((owner.clone(), home.clone()));
        drop(claims);
        let private = Modes::default();
        let modes = Modes {
            file: settings
                .file_permission
                .or(system.file_permission)
                .map_or(private.file, |it| it.0),
            folder: settings
                .dir_permission
                .or(system.dir_permission)
                .map_or(private.folder, |it| it.0),
        };
        Ok(Self {
            owner,
            home,
            state_folder: state_folder(context),
            modes,
            all,
            open: context.shared(),
        })
    }

    /// The folder of a claim. An output keeps its folder when its destination is edited, unless
    /// the backlog in it can still go where it was meant to, or is for another type of output.
    fn folder(&self, claims: &[(Owner, Home)], (owner, home): &(Owner, Home)) -> Option<PathBuf> {
        let state = match home {
            Home::Memory => return None,
            Home::At(folder) if Owner::of(folder).is_some_and(|it| it.kind() != owner.kind()) => {
                return Some(folder.with_added_extension(owner.kind()));
            }
            Home::At(folder) => return Some(folder.clone()),
            Home::State => self.state_folder.as_ref()?,
        };
        let name = folder_name(&owner.output);
        let (plain, own) = (
            state.join(&name),
            state.join(format!("{name}.{:08x}", digest(&owner.destination))),
        );
        let is_taken = Owner::of(&plain).is_some_and(|last| {
            let is_configured = claims
                .iter()
                .any(|(it, _)| it.destination == last.destination);
            let is_foreign = last.conf != owner.conf || last.kind() != owner.kind();
            last.destination != owner.destination && (is_configured || is_foreign)
        });
        Some(if is_taken || own.exists() { own } else { plain })
    }

    /// Opens this output's buffer, and the unclaimed ones that it is to drain. It blocks.
    pub fn open(&self) -> Result<(Arc<Intake>, Vec<Orphan>), StartError> {
        let claims = self.all.0.lock().clone();
        let output = &self.owner.output;
        let intake = match self.folder(&claims, &(self.owner.clone(), self.home.clone())) {
            Some(folder) => self.open_own(&folder).map_err(|error| {
                let fix = match error.kind() {
                    io::ErrorKind::WouldBlock => "another process is using it".to_owned(),
                    _ => error.to_string(),
                };
                StartError(format!(
                    "the buffer of {output} in {} cannot be opened: {fix}. `root_dir` in <system> or \
                     `path` in <buffer> chooses another folder",
                    folder.display()
                ))
            })?,
            None if self.home == Home::Memory => {
                let name = format!("{output} {}", self.owner.destination);
                let opened = self.share(name.into(), || Ok(Arc::new(MemoryDisk::default())));
                opened.map_err(|error| StartError(error.to_string()))?
            }
            None => return Err(StartError(format!("{output} has no folder for its buffer; set `root_dir` in <system>"))),
        };
        Ok((intake, self.orphans(&claims)))
    }

    fn open_own(&self, folder: &Path) -> io::Result<Arc<Intake>> {
        let intake = self.open_folder(folder)?;
        if Owner::of(folder).as_ref() != Some(&self.owner) {
            let owner = serde_json::to_vec(&self.owner)?;
            if let Err(error) = disk::replace_file(&**intake.buffer().disk(), OWNER_FILE, &owner) {
                tracing::warn!(buffer = %folder.display(), %error, "the buffer's owner cannot be noted");
            }
        }
        if let (Home::At(_), Some(state)) = (&self.home, &self.state_folder) {
            // So that the backlog is found should `path` be edited. The buffer works without it.
            let link = state.join(format!(
                "{LINK_PREFIX}{:08x}",
                digest(&folder.to_string_lossy())
            ));
            let _ =
                fs::create_dir_all(state).and_then(|()| std::os::unix::fs::symlink(folder, link));
        }
        let events = intake.buffer().usage().records;
        tracing::info!(output = self.owner.output, buffer = %folder.display(), events, "the buffer is open");
        Ok(intake)
    }

    fn open_folder(&self, folder: &Path) -> io::Result<Arc<Intake>> {
        self.share(folder.to_owned(), || {
            Ok(Arc::new(Folder::lock(folder, self.modes)?))
        })
    }

    fn share(
        &self,
        name: PathBuf,
        disk: impl FnOnce() -> io::Result<Arc<dyn Disk>>,
    ) -> io::Result<Arc<Intake>> {
        let mut open = self.open.0.lock();
        open.retain(|_, intake| intake.upgrade().is_some_and(|intake| !intake.is_closed()));
        if let Some(intake) = open.get(&name).and_then(Weak::upgrade) {
            return Ok(intake);
        }
        let intake =
            Intake::open(Buffer::open(disk()?, Options::default()).map_err(io::Error::other)?)?;
        open.insert(name, Arc::downgrade(&intake));
        Ok(intake)
    }

    /// The first output of each destination drains its folders, and the very first reports the rest.
    fn orphans(&self, claims: &[(Owner, Home)]) -> Vec<Orphan> {
        let claimed: Vec<PathBuf> = claims
            .iter()
            .filter_map(|claim| self.folder(claims, claim))
            .collect();
        let entries = self
            .state_folder
            .iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten();
        let mut orphans = Vec::new();
        for entry in entries {
            let link = fs::read_link(entry.path()).ok();
            let folder = link.clone().unwrap_or_else(|| entry.path());
            let Some(last) = Owner::of(&folder) else {
                continue;
            };
            let heir = claims
                .iter()
                .find(|(owner, _)| owner.destination == last.destination);
            let is_mine = heir
                .or(claims.first())
                .is_some_and(|(owner, _)| *owner == self.owner);
            let is_elsewhere = link.is_some() && last.conf != self.owner.conf;
            let is_in_use = self
                .open
                .0
                .lock()
                .get(&folder)
                .and_then(Weak::upgrade)
                .is_some_and(|it| !it.is_closed());
            if !is_mine || is_elsewhere || is_in_use || claimed.contains(&folder) {
                continue;
            }
            match self.adopt(&folder, &last, heir.is_some()) {
                Ok(orphan) => orphans.extend(orphan),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => {
                    tracing::warn!(buffer = %folder.display(), %error, "an unclaimed buffer cannot be read")
                }
            }
        }
        orphans
    }

    fn adopt(&self, folder: &Path, last: &Owner, can_drain: bool) -> io::Result<Option<Orphan>> {
        let found = Buffer::inspect(Arc::new(Folder::lock(folder, self.modes)?))
            .map_err(io::Error::other)?;
        let (buffer, events) = (folder.display(), found.usage().records);
        let is_bound =
            |aside: &Aside| aside.kind == AsideKind::Requeued || is_diverted(&found, aside);
        let has_work = [super::WORK_NOTES, super::MARKER_NOTES]
            .iter()
            .any(|prefix| !found.notes(prefix).is_empty());
        if events == 0 && !has_work && !found.asides()?.iter().any(is_bound) {
            return Ok(None);
        }
        drop(found);
        if !can_drain {
            tracing::warn!(
                %buffer, events, output = last.output, destination = last.destination,
                "no output claims this buffer or has its destination; add one that has, \
                 or see `logchute buffer export`"
            );
            return Ok(None);
        }
        tracing::info!(%buffer, events, output = self.owner.output, "draining a buffer that no output claims");
        Ok(Some(Orphan {
            intake: self.open_folder(folder)?,
        }))
    }
}

/// A buffer that no output claims.
pub struct Orphan {
    pub intake: Arc<Intake>,
}

impl Orphan {
    /// Lets go of the folder once it is empty. It stays, as it knows which names are retired.
    pub async fn drain(self, courier: Arc<Courier>, handing: Arc<Handing>) {
        const STOP_TIME: Duration = Duration::from_secs(5);
        courier.clone().catch_up().await;
        if courier.drained().await {
            let _handing = handing.0.lock().await;
            courier.stop(Instant::now() + STOP_TIME).await;
            tracing::info!(
                buffer = self.intake.buffer().disk().describe(),
                "the unclaimed buffer is drained"
            );
        }
    }
}
