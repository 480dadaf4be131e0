//! `symlink_path`. Fluentd links to the chunk that it is filling. Our buffer is no text, so the
//! link is to the newest file.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use logchute_buffer::disk::Modes;
use logchute_conf::{Invalid, Section};
use logchute_core::Context;
use logchute_core::placeholder::{Origin, PathTemplate};
use logchute_delivery::now_millis;
use parking_lot::Mutex;

use super::{Files, Settings, writer};

/// Senders choose the tags, so the table is bounded. For a link that is not in it, a late event may
/// point the link at an older file until the next write.
const REMEMBERED_LINKS: usize = 4096;

pub struct Link {
    template: PathTemplate,
    is_relative: bool,
    /// The slice that each link has reached, so that a late event does not turn it back.
    latest_slices: Mutex<HashMap<PathBuf, i64>>,
}

impl Link {
    pub(super) fn configure(
        section: &Section,
        context: &Context,
        settings: &Settings,
        path: &PathTemplate,
        has_slices: bool,
    ) -> Result<Option<Self>, Invalid> {
        const NAME: &str = "symlink_path";
        let Some(typed) = &settings.symlink_path else {
            return Ok(None);
        };
        let template = super::parse(section, NAME, typed, context)?;
        let lacking = path.lacks_for(&template);
        if let Some(lacking) = lacking.or(template.is_drawn().then(|| "`${chunk_id}`".into())) {
            let message = format!("the link needs {lacking}, which `path` does not tell it");
            return Err(section.error(NAME, message));
        }
        if template.has_time() && !has_slices {
            section.warn(NAME, "the link has a time, but the buffer has no slices; add `time` to the keys of <buffer>");
        }
        if template.has_index() {
            section.warn(NAME, "`%{index}` numbers files and not links; remove it");
        }
        let message = "the link is to the newest file, so it shows events once they are flushed";
        section.warn(NAME, message);
        Ok(Some(Self {
            template,
            is_relative: settings.symlink_path_use_relative,
            latest_slices: Mutex::default(),
        }))
    }

    pub(super) fn point(&self, files: &Files, origin: &Origin, slice: i64, file: &Path) {
        let values = origin.values(self.template.fields());
        let link = self
            .template
            .resolve(origin.tag(), slice, &files.zone, &values);
        let link = files.base.join(link);
        // The lock is held until the link is made, so that the later slice wins a race.
        let mut latest_slices = self.latest_slices.lock();
        let now = now_millis() / 1000;
        // A slice that lies ahead is from before the clock was set back.
        if latest_slices
            .get(&link)
            .is_some_and(|&latest| slice < latest && latest <= now)
        {
            return;
        }
        // A sender's wrong clock must not hold the link until that time has come.
        if slice <= now {
            if latest_slices.len() >= REMEMBERED_LINKS {
                latest_slices.clear();
            }
            latest_slices.insert(link.clone(), slice);
        }
        if let Err(error) = self.replace(&link, file, files.modes) {
            let (output, link) = (&files.output, link.display());
            tracing::warn!(output, %link, %error, "the link cannot be made");
        }
    }

    fn replace(&self, link: &Path, file: &Path, modes: Modes) -> io::Result<()> {
        writer::make_folder(link, modes)?;
        let text = match self.is_relative {
            true => relative(
                &link.with_file_name(".").canonicalize()?,
                &file.canonicalize()?,
            ),
            false => file.to_owned(),
        };
        let draft = link.with_file_name(format!(".logchute-{:016x}", fastrand::u64(..)));
        std::os::unix::fs::symlink(text, &draft)?;
        fs::rename(&draft, link).inspect_err(|_| _ = fs::remove_file(&draft))
    }
}

fn relative(folder: &Path, file: &Path) -> PathBuf {
    let pairs = folder.components().zip(file.components());
    let shared = pairs.take_while(|(a, b)| a == b).count();
    let up = folder
        .components()
        .skip(shared)
        .map(|_| Component::ParentDir);
    up.chain(file.components().skip(shared)).collect()
}
