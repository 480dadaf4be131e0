//! Which folder an output's buffer is in, and opening it.
//!
//! - A folder is open once in a process. Outputs that follow each other over a reload share it.
//! - A backlog goes only to an output of the type that formatted it.
//! - No edit of the conf hides a backlog: a folder that no output claims is drained, or else
//!   reported at each start.

mod home;
mod orphans;
mod relocation;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::{fs, io};

use logchute_buffer::disk::{Disk, Folder, MemoryDisk, Modes};
use logchute_buffer::{Buffer, Options};
use logchute_conf::Invalid;
use logchute_core::Context;
use logchute_core::api::StartError;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use home::{folder_name, state_folder};
pub use orphans::OpenLock;
pub use relocation::Relocation;

use crate::settings::{Buffering, spelling};
use crate::writer::BufferWriter;
use home::{Home, digest};
use orphans::Orphan;

const OWNER_FILE: &str = "owner";

/// Who used a folder last. It is part of the buffer's format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// The output's name.
    pub output: String,
    /// Its type, and where it delivers to.
    pub destination: String,
    conf: Option<PathBuf>,
    /// The machine's name. Releases before format 5 did not note it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    host: Option<String>,
    /// See [`Destination::writer`](crate::Destination::writer).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    writer: Option<String>,
}

impl Owner {
    /// The output's `@type`.
    pub fn kind(&self) -> &str {
        self.destination.split(' ').next().unwrap_or_default()
    }

    /// The machine that it ran on.
    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    /// The name under which it wrote.
    pub fn writer(&self) -> Option<&str> {
        self.writer.as_deref()
    }

    /// Reads the owner of the buffer in `folder`.
    pub fn of(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(OWNER_FILE)).ok()?).ok()
    }
}

/// The buffers of one conf.
#[derive(Default)]
struct Claims(Mutex<Vec<(Owner, Home)>>);

/// The buffers that this process has open, by folder, or by output if they are in memory.
#[derive(Default)]
struct OpenBuffers(Mutex<HashMap<PathBuf, Weak<BufferWriter>>>);

/// Each buffer on disk that the conf of `context` has claimed, and its folder, which may not exist.
pub fn claimed_buffers(context: &Context) -> Vec<(Owner, PathBuf)> {
    let (claims, places) = (
        context.per_conf::<Claims>().0.lock().clone(),
        Places::of(context),
    );
    let with_folder =
        |claim: &(Owner, Home)| Some((claim.0.clone(), places.folder(&claims, claim)?));
    claims.iter().filter_map(with_folder).collect()
}

/// Where buffers are looked for.
#[derive(Clone)]
struct Places {
    state_folder: Option<PathBuf>,
    /// See [`Relocation::mounted`].
    mounted: Option<Vec<PathBuf>>,
}

/// An output's claim to a buffer.
#[derive(Clone)]
pub struct Claim {
    owner: Owner,
    home: Home,
    places: Places,
    modes: Modes,
    all: Arc<Claims>,
    open: Arc<OpenBuffers>,
}

fn modes(context: &Context, buffering: &Buffering) -> Modes {
    let (settings, system, private) = (&buffering.settings, context.system(), Modes::default());
    let file = settings.file_permission.or(system.file_permission);
    let folder = settings.dir_permission.or(system.dir_permission);
    Modes {
        file: file.map_or(private.file, |it| it.0),
        folder: folder.map_or(private.folder, |it| it.0),
    }
}

impl Places {
    fn of(context: &Context) -> Self {
        Self {
            state_folder: state_folder(context),
            mounted: Relocation::of(context).and_then(|it| it.mounted),
        }
    }

    /// The folder of a claim. An output keeps its folder when its destination is edited, unless
    /// the backlog in it can still go where it was meant to, or is for another type of output.
    fn folder(&self, claims: &[(Owner, Home)], (owner, home): &(Owner, Home)) -> Option<PathBuf> {
        let state = match home {
            Home::Memory => return None,
            _ if self.mounted.is_some() => return self.mounted_folder(owner),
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

    /// The buffer that `owner` used on the mounted disk, or else a folder that holds none.
    fn mounted_folder(&self, owner: &Owner) -> Option<PathBuf> {
        let is_own = |folder: &&PathBuf| {
            Owner::of(folder).is_some_and(|last| {
                (&last.output, &last.destination) == (&owner.output, &owner.destination)
                    && (last.host.is_none() || last.host == owner.host)
            })
        };
        let found = self.mounted.iter().flatten().find(is_own).cloned();
        let name = format!(
            "{}.{:08x}",
            folder_name(&owner.output),
            digest(&owner.destination)
        );
        found.or_else(|| Some(self.state_folder.as_ref()?.join(name)))
    }
}

impl Claim {
    /// Claims a buffer without opening it. No two outputs of a conf may name one `path`.
    pub fn new(
        context: &Context,
        buffering: &Buffering,
        destination: String,
        writer: Option<&str>,
    ) -> Result<Self, Invalid> {
        let home = Home::choose(context, buffering)?;
        let conf = context
            .conf_path()
            .and_then(|path| std::path::absolute(path).ok());
        let owner = Owner {
            output: context.name().to_owned(),
            destination,
            conf,
            host: Some(context.hostname().to_owned()),
            writer: writer.map(Into::into),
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
        Ok(Self {
            owner,
            home,
            places: Places::of(context),
            modes: modes(context, buffering),
            all,
            open: context.shared(),
        })
    }

    /// The folder of this output's buffer, unless that is in memory.
    pub fn folder(&self) -> Option<PathBuf> {
        let claims = self.all.0.lock().clone();
        (self.places).folder(&claims, &(self.owner.clone(), self.home.clone()))
    }

    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// Whether its buffer is on another host's disk.
    pub fn is_mounted(&self) -> bool {
        self.places.mounted.is_some()
    }

    /// Opens this output's buffer, and the unclaimed ones that it is to drain. It blocks.
    pub fn open(&self) -> Result<(Arc<BufferWriter>, Vec<Orphan>), StartError> {
        let claims = self.all.0.lock().clone();
        let output = &self.owner.output;
        let writer = match self.folder() {
            Some(folder) => self
                .open_own(&folder)
                .map_err(|error| cannot_open(output, &folder, &error))?,
            None if self.home == Home::Memory => {
                let name = format!("{output} {}", self.owner.destination);
                let opened = self.share(name.into(), || Ok(Arc::new(MemoryDisk::default())));
                opened.map_err(|error| StartError(error.to_string()))?
            }
            None => {
                let fix = "set `root_dir` in <system>";
                return Err(StartError(format!(
                    "{output} has no folder for its buffer; {fix}"
                )));
            }
        };
        Ok((writer, self.orphans(&claims)))
    }

    pub fn open_own(&self, folder: &Path) -> io::Result<Arc<BufferWriter>> {
        let writer = self.open_folder(folder)?;
        let owner = serde_json::to_vec(&self.owner)?;
        if let Err(error) = writer.buffer().keep_file(OWNER_FILE, owner) {
            tracing::warn!(buffer = %folder.display(), %error, "the buffer's owner cannot be noted");
        }
        if let (Home::At(_), Some(state)) = (&self.home, &self.places.state_folder)
            && !self.is_mounted()
        {
            orphans::link_from(state, folder);
        }
        let events = writer.buffer().usage().records;
        tracing::info!(output = self.owner.output, buffer = %folder.display(), events, "the buffer is open");
        Ok(writer)
    }

    pub fn open_folder(&self, folder: &Path) -> io::Result<Arc<BufferWriter>> {
        self.share(folder.to_owned(), || {
            Ok(Arc::new(Folder::lock(folder, self.modes)?))
        })
    }

    fn share(
        &self,
        name: PathBuf,
        disk: impl FnOnce() -> io::Result<Arc<dyn Disk>>,
    ) -> io::Result<Arc<BufferWriter>> {
        let mut open = self.open.0.lock();
        open.retain(|_, writer| writer.upgrade().is_some_and(|writer| !writer.is_closed()));
        if let Some(writer) = open.get(&name).and_then(Weak::upgrade) {
            return Ok(writer);
        }
        let writer = BufferWriter::open(
            Buffer::open(disk()?, Options::default()).map_err(io::Error::other)?,
        )?;
        open.insert(name, Arc::downgrade(&writer));
        Ok(writer)
    }
}

fn cannot_open(output: &str, folder: &Path, error: &io::Error) -> StartError {
    let cause = match error.kind() {
        io::ErrorKind::WouldBlock => "another process is using it".to_owned(),
        _ => error.to_string(),
    };
    StartError(format!(
        "the buffer of {output} in {} cannot be opened: {cause}. `root_dir` in <system> or \
         `path` in <buffer> chooses another folder",
        folder.display()
    ))
}
