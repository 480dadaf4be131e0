//! Where a source keeps its checkpoint, and its `pos_file` beside it.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use logchute_buffer::disk::{Disk, Folder, Modes};
use logchute_conf::{Invalid, Section};
use logchute_core::Context;
use logchute_delivery::{folder_name, state_folder};
use logchute_tail::PosFile;
use logchute_tail::fs::unix_nanos;
use parking_lot::Mutex;

use super::settings::Settings;

/// Fluentd's own, so that it can go on with the file under another user.
const POS_FILE_MODE: u32 = 0o644;

/// The folders of one conf's sources.
#[derive(Default)]
pub struct Claims(Mutex<Vec<PathBuf>>);

impl Claims {
    pub fn sources(&self) -> usize {
        self.0.lock().len()
    }
}

/// A later release must find the checkpoint here, so these names never change.
pub struct Checkpoint {
    pub folder: PathBuf,
    pub pos_file: Option<PathBuf>,
    follows_inodes: bool,
    modes: Modes,
}

impl Checkpoint {
    pub fn claim(
        section: &Section,
        settings: &Settings,
        context: &Context,
    ) -> Result<Self, Invalid> {
        let claims = context.per_conf::<Claims>();
        let mut claims = claims.0.lock();
        let folder = match (&settings.pos_file, state_folder(context)) {
            (Some(pos_file), _) => std::path::absolute(pos_file.with_added_extension("logchute"))
                .map_err(|error| section.error("pos_file", error))?,
            (None, Some(state)) => {
                let named = |name: &str| state.join("tail").join(folder_name(name));
                let (name, path) = (context.id().unwrap_or(&settings.tag), section.get("path"));
                match claims.contains(&named(name)) {
                    true => named(&format!("{name} {}", path.unwrap_or_default())),
                    false => named(name),
                }
            }
            (None, None) => {
                let message = "there is no folder for its positions; set `pos_file`, or `root_dir` in <system>";
                return Err(section.error("", message));
            }
        };
        if claims.contains(&folder) {
            let message = "another `tail` keeps its positions in the same place; give each its own `pos_file`";
            return Err(section.error("pos_file", message));
        }
        claims.push(folder.clone());
        let (system, private) = (context.system(), Modes::default());
        Ok(Self {
            folder,
            pos_file: settings.pos_file.clone(),
            follows_inodes: settings.follow_inodes,
            modes: Modes {
                file: system.file_permission.map_or(private.file, |it| it.0),
                folder: system.dir_permission.map_or(private.folder, |it| it.0),
            },
        })
    }

    pub fn lock(&self) -> io::Result<Arc<dyn Disk>> {
        match Folder::lock(&self.folder, self.modes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err(io::Error::other("another process is using it"))
            }
            locked => Ok(Arc::new(locked?)),
        }
    }

    pub fn read_pos_file(&self) -> io::Result<Option<PosFile>> {
        let Some(path) = self.pos_file.as_ref().filter(|it| it.exists()) else {
            return Ok(None);
        };
        let named =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        let modified = unix_nanos(
            path.metadata()
                .and_then(|it| it.modified())
                .map_err(named)?,
        );
        let pos_file = PosFile::parse(
            &fs::read(path).map_err(named)?,
            modified,
            self.follows_inodes,
        );
        if pos_file.bad_lines > 0 {
            let (pos_file, lines) = (path.display(), pos_file.bad_lines);
            tracing::warn!(%pos_file, lines, "lines that are not a path, an offset and an inode are passed over");
        }
        Ok(Some(pos_file))
    }
}

/// Replaces a `pos_file`, so that a crash leaves the old one or the new.
pub fn write_pos_file(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft
        .as_file()
        .set_permissions(fs::Permissions::from_mode(POS_FILE_MODE))?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    fs::File::open(folder)?.sync_all()
}
