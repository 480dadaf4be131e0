//! Where a conf puts a buffer. A later release must find it there, so these names never change.

use std::env;
use std::path::PathBuf;

use logchute_conf::Invalid;
use logchute_core::Context;

use super::Relocation;
use crate::settings::{BufferType, Buffering, folder_at, spelling};

/// Leaves room for two digests in a file system's 255 bytes, and stays readable.
const MAX_NAME_BYTES: usize = 80;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Home {
    Memory,
    /// In the state folder, under the name of its output.
    State,
    /// In a folder that its `path` gives.
    At(PathBuf),
}

impl Home {
    pub fn choose(context: &Context, buffering: &Buffering) -> Result<Self, Invalid> {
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

/// The folder for all that the collector keeps, where the conf names no other.
pub fn state_folder(context: &Context) -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let root = context
        .system()
        .root_dir
        .as_ref()
        .map(|root| root.join("logchute"));
    (Relocation::of(context).map(|it| it.state_folder))
        .or(root)
        .or_else(|| env::split_paths(&variable("STATE_DIRECTORY")?).next())
        .or_else(|| Some(PathBuf::from(variable("XDG_STATE_HOME")?).join("logchute")))
        .or_else(|| Some(env::home_dir()?.join(".local/state/logchute")))
}

pub fn digest(text: &str) -> u32 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u32
}

/// The name of an output's folder: the output's name if that is safe, and else a safe form of it
/// with a digest.
pub fn folder_name(output: &str) -> String {
    let is_safe = |it: char| it.is_ascii_alphanumeric() || "-_".contains(it);
    let words: Vec<&str> = output
        .split(|it| !is_safe(it))
        .filter(|it| !it.is_empty())
        .collect();
    match words[..] {
        [word] if word == output && word.len() <= MAX_NAME_BYTES => word.to_owned(),
        _ => format!(
            "{:.MAX_NAME_BYTES$}-{:08x}",
            words.join("-"),
            digest(output)
        ),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn folders_keep_their_names() {
        assert_eq!(folder_name("hdfs_1"), "hdfs_1");
        assert_eq!(folder_name("file:app.**"), "file-app-cbde7b27");
        assert_eq!(
            folder_at(Path::new("/none/a")),
            Path::new("/none/a/logchute")
        );
        assert_eq!(
            folder_at(Path::new("/none/a.*.log")),
            Path::new("/none/a.logchute")
        );
    }
}
