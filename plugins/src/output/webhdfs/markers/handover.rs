//! The markers that a drained collector leaves to the others.
//!
//! Only a collector that wrote to a folder knows of it, so one that leaves before the span is over
//! puts a file `HOST@marker-END-DIGEST` into the progress folder. Whoever finds that file notes the
//! marker as its own, and then deletes the file. Two that both do so write the same marker.

use logchute_webhdfs::commit::Halt;
use logchute_webhdfs::{Entry, Hdfs, Upload, WriteOp};
use serde::{Deserialize, Serialize};

use super::collectors::{Collectors, digest};
use super::pending::Pending;

/// Comes between `HOST@` and the end of the span.
const MARKER: &str = "marker-";
/// Far more than the longest path.
const MAX_BYTES: u64 = 64 << 10;

/// What such a file holds, as JSON.
#[derive(Serialize, Deserialize)]
enum Content {
    Marker1 { folder: String, renews: bool },
}

/// Such a file, as a listing shows it.
#[derive(Clone, Debug)]
pub struct Handover {
    pub path: String,
    /// The end of the folder's span.
    pub end: i64,
    length: usize,
}

impl Handover {
    /// `None` for any other entry of the progress folder.
    pub fn of(collectors: &Collectors, entry: &Entry) -> Option<Self> {
        let (_, rest) = entry.name.rsplit_once('@')?;
        let (end, _) = rest.strip_prefix(MARKER)?.rsplit_once('-')?;
        let length = Some(entry.status.length).filter(|it| (1..=MAX_BYTES).contains(it))?;
        Some(Self {
            path: format!("{}/{}", collectors.folder, entry.name),
            end: end.parse().ok()?,
            length: length as usize,
        })
    }

    pub async fn write(
        hdfs: &impl Hdfs,
        collectors: &Collectors,
        folder: &str,
        Pending { end, renews, .. }: Pending,
    ) -> Result<(), Halt> {
        let path = collectors.own_path(format_args!("{MARKER}{end}-{}", digest(folder)));
        let folder = folder.to_owned();
        let content = serde_json::to_vec(&Content::Marker1 { folder, renews });
        let content = content.map_err(std::io::Error::other)?;
        let length = content.len() as u64;
        let location = hdfs.locate(WriteOp::Overwrite, &path).await?;
        let body = Box::new(std::iter::once(Ok(content)));
        match hdfs.upload(location, body, length).await {
            Upload::Accepted => {}
            Upload::NotSent(error) | Upload::Failed(error) | Upload::Unanswered(error) => {
                return Err(error.into());
            }
        }
        match hdfs.status(&path).await? {
            Some(status) if status.length == length => Ok(()),
            _ => Err(Halt::Unconfirmed(path)),
        }
    }

    /// The folder, and whether a marker that is there is to be written again. `None` if another
    /// collector has taken the file, or if it is not whole; its writer then still has the note.
    pub async fn read(&self, hdfs: &impl Hdfs) -> Result<Option<(String, bool)>, Halt> {
        let bytes = match hdfs.read(&self.path, 0, self.length).await {
            Err(error) if !error.kind.is_cluster_wide() => match hdfs.status(&self.path).await? {
                Some(_) => return Err(error.into()),
                None => return Ok(None),
            },
            read => read?,
        };
        let content = serde_json::from_slice(&bytes).ok();
        Ok(content.map(|Content::Marker1 { folder, renews }| (folder, renews)))
    }
}
