//! Looks for data that has left a folder before its marker is written.
//!
//! Finished files are not looked for, since jobs may move them away as they appear.

use logchute_webhdfs::commit::is_name_of;
use logchute_webhdfs::{Entry, Error, Hdfs};

/// `folder` if it is gone, or a path whose files hold fewer bytes than were `appended` to it.
pub async fn find_loss<'a>(
    hdfs: &impl Hdfs,
    folder: &'a str,
    appended: &'a [(String, u64)],
) -> Result<Option<&'a str>, Error> {
    for (path, bytes) in appended {
        let is_there = hdfs
            .status(path)
            .await?
            .is_some_and(|it| it.length >= *bytes);
        if !is_there && bytes_under_all_names(hdfs, path).await? < *bytes {
            return Ok(Some(path));
        }
    }
    if !appended.is_empty() || hdfs.status(folder).await?.is_some() {
        return Ok(None);
    }
    hdfs.verify_active(folder).await?;
    let mut is_there = false;
    hdfs.list_each(folder, |_| is_there = true).await?;
    Ok((!is_there).then_some(folder))
}

/// After a fault, the data of `path` is spread over names with marks.
async fn bytes_under_all_names(hdfs: &impl Hdfs, path: &str) -> Result<u64, Error> {
    hdfs.verify_active(path).await?;
    let (parent, _) = path.rsplit_once('/').unwrap_or_default();
    let mut bytes = 0u64;
    let add = |entry: Entry| {
        if is_name_of(&entry.name, path) {
            bytes = bytes.saturating_add(entry.status.length);
        }
    };
    hdfs.list_each(parent, add).await?;
    Ok(bytes)
}
