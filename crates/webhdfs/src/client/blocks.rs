//! GET_BLOCK_LOCATIONS, which checks the answers that a Router can get wrong.
//!
//! A Router can spread one folder over several subclusters, and nothing in its answers says so.
//!
//! - It tries TRUNCATE on each, and reports the first one's error. The probe can only fail, so it
//!   says "File does not exist" of a file in any other.
//! - It leaves a subcluster that is down out of GETFILESTATUS, so its files seem to be missing.
//! - It renames within a subcluster, and does not see a file of the new name in another.
//!
//! GET_BLOCK_LOCATIONS is answered by whichever subcluster has the file, and fails if one that
//! might have it is down.

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Client;
use super::call::Call;
use crate::{Error, ErrorKind, Probe};

/// What the server says of a file's blocks.
pub(super) enum Located {
    Known(Blocks),
    Missing,
    /// The call is internal, so a gateway may refuse it.
    Unknown,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Described {
    located_blocks: Blocks,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Blocks {
    file_length: u64,
    is_under_construction: bool,
    is_last_block_complete: Option<bool>,
    last_located_block: Option<LocatedBlock>,
}

#[derive(Deserialize)]
struct LocatedBlock {
    locations: Vec<IgnoredAny>,
    block: Option<Block>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Block {
    block_pool_id: String,
}

impl Located {
    pub fn known(self) -> Option<Blocks> {
        match self {
            Self::Known(blocks) => Some(blocks),
            Self::Missing | Self::Unknown => None,
        }
    }
}

impl Blocks {
    /// What the probe would say. The length leaves out a last block that is not complete.
    pub fn probe(&self) -> Probe {
        let lags = self.last_located_block.is_some() && self.is_last_block_complete == Some(false);
        match self.is_under_construction || lags {
            true => Probe::Open,
            false => Probe::Closed(self.file_length),
        }
    }

    pub fn replicas(&self) -> Option<u32> {
        Some(self.last_located_block.as_ref()?.locations.len() as u32)
    }

    /// Each subcluster has a block pool of its own. An empty file is in none.
    fn pool(self) -> Option<String> {
        Some(self.last_located_block?.block?.block_pool_id)
    }
}

impl Client {
    pub(super) async fn blocks(&self, path: &str) -> Result<Located, Error> {
        let call = Call::new(Method::GET, "GET_BLOCK_LOCATIONS", path)
            // The last block is reported whichever range is asked for.
            .with("offset", 0)
            .with("length", 1);
        let told = self.ask(&call, |reply, _| {
            let described = reply.json::<Described>();
            Ok(described.map_or(Located::Unknown, |it| Located::Known(it.located_blocks)))
        });
        let located = match told.await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(Located::Missing),
            Err(error) if !error.kind.is_cluster_wide() => Ok(Located::Unknown),
            result => result,
        };
        self.counted(call.op, located)
    }

    /// Whether a RENAME of `from` could leave `to` standing in another subcluster.
    pub(super) async fn may_be_apart(&self, from: &str, to: &str) -> Result<bool, Error> {
        let pool = async |path| Ok(self.blocks(path).await?.known().and_then(Blocks::pool));
        match (pool(from).await?, pool(to).await?) {
            (Some(from), Some(to)) => Ok(from != to),
            _ => self.is_a_router(to).await,
        }
    }

    /// A Router refuses this call in words of its own. Other servers serve it or do not know it.
    async fn is_a_router(&self, file: &str) -> Result<bool, Error> {
        let call = Call::new(Method::GET, "LISTSTATUS_BATCH", file);
        match self.ask(&call, |_, _| Ok(())).await {
            Err(error) if error.kind.is_cluster_wide() => Err(error),
            result => Ok(result.is_err_and(|it| it.reason.contains("BATCH is not supported"))),
        }
    }
}
