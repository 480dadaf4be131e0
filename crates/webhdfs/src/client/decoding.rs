//! Gets `+` and `%` in a path past servers that decode it wrongly.
//!
//! Hadoop 3.1.1, 3.1.2 and 3.2.0 decode a path a second time, as if it were a form, in a NameNode's
//! GET calls and in every call to a DataNode (HDFS-14423). A `+` becomes a space.

use reqwest::Method;
use url::Url;

use super::Client;
use super::call::{Call, encode_path};
use super::fault::Fault;
use super::reply::Reply;

/// No such file exists, and the error quotes the name as the server has read it.
const TEST_PATH: &str = "/.logchute-plus+check";

/// How a cluster reads a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Decoding {
    Once,
    Twice,
}

impl Client {
    /// As [`Self::exchange`], with the path spelled so that this server reads it rightly.
    pub(super) async fn exchange_exactly(
        &self,
        index: usize,
        call: &Call,
    ) -> Result<(Reply, Decoding), Fault> {
        let decoding = self.decoding(index, call).await?;
        let reply = match decoding == Decoding::Twice && call.method == Method::GET {
            true => self.exchange(index, &call.clone().encoded_twice()).await,
            false => self.exchange(index, call).await,
        };
        Ok((reply?, decoding))
    }

    /// The answer is not kept, since an upgrade of the cluster changes it.
    async fn decoding(&self, index: usize, call: &Call) -> Result<Decoding, Fault> {
        let is_exposed = call.method == Method::GET || matches!(call.op, "CREATE" | "APPEND");
        if !is_exposed || !call.path.contains(['+', '%']) || self.settings().httpfs {
            return Ok(Decoding::Once);
        }
        let test = Call::new(Method::GET, "GETFILESTATUS", TEST_PATH);
        match self.exchange(index, &test).await {
            Err(fault) if fault.is_of_this_server() => Err(fault),
            Err(fault) if fault.reason.contains(&TEST_PATH.replace('+', " ")) => {
                Ok(Decoding::Twice)
            }
            _ => Ok(Decoding::Once),
        }
    }
}

impl Decoding {
    /// Respells the path of a redirect to a DataNode. NameNodes leave a `+` in it as it is.
    pub fn respell(self, redirect: &mut Url, path: &str) {
        let spelled = match self {
            Self::Once => redirect.path().replace('+', "%2B"),
            Self::Twice => format!("/webhdfs/v1{}", encode_path(&encode_path(path))),
        };
        redirect.set_path(&spelled);
    }
}
