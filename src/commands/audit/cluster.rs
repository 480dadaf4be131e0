//! WebHDFS as an audit reads it.

use std::ops::Range;
use std::time::Duration;

use logchute_manifest::audit::{Cluster, Listed};
use logchute_webhdfs::client::Client;
use logchute_webhdfs::{Entry, Error, ErrorKind, Hdfs as _};

/// A long audit should outlast a failover, and one of a cluster that is away should end soon.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];

pub struct Hdfs(pub Client);

async fn retried<T>(call: impl AsyncFn() -> Result<T, Error>) -> Result<T, String> {
    for pause in PAUSES {
        match call().await {
            Err(error) if !matches!(error.kind, ErrorKind::Denied | ErrorKind::NotFound) => {
                tokio::time::sleep(pause).await;
            }
            result => return result.map_err(|error| error.to_string()),
        }
    }
    call().await.map_err(|error| error.to_string())
}

impl Cluster for Hdfs {
    async fn list(&self, folder: &str) -> Result<Vec<Listed>, String> {
        let listed = |(Entry { name, status }, modified_millis)| Listed {
            name,
            length: status.length,
            is_folder: status.is_folder,
            modified_millis,
        };
        let entries = retried(async || self.0.list_with_times(folder).await).await?;
        Ok(entries.into_iter().map(listed).collect())
    }

    async fn read(&self, path: &str, range: Range<u64>) -> Result<Vec<u8>, String> {
        let length = (range.end - range.start) as usize;
        retried(async || self.0.read(path, range.start, length).await).await
    }
}
