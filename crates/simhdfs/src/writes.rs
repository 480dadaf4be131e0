//! The second hop of CREATE and APPEND.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;

use crate::exception::{Result, throw};
use crate::namespace::Lease;
use crate::request::{Call, Reply};
use crate::{Cluster, Fault, Front};

/// The body of a request, from the socket or held back in memory.
pub(crate) trait RequestBody: Body<Data = Bytes, Error: Send> + Send + Unpin {}

impl<B: Body<Data = Bytes, Error: Send> + Send + Unpin> RequestBody for B {}

impl Cluster {
    pub(crate) async fn upload(
        &self,
        call: &Call,
        body: impl RequestBody,
        fault: Option<&Fault>,
    ) -> Result<Reply> {
        let is_httpfs = self.options.front == Front::HttpFs;
        if is_httpfs && call.header("content-type") != Some("application/octet-stream") {
            return Ok(Reply::new(
                400,
                "Data upload requests must have content-type set",
            ));
        }
        let overwrite = call
            .parameter("overwrite")
            .map_or(is_httpfs, |o| o == "true");
        let (lease, status) = match call.op {
            "CREATE" => (self.namespace.lock().create(&call.path, overwrite)?, 201),
            _ => (self.namespace.lock().append(&call.path)?, 200),
        };
        let stored = self.store(lease, body, fault).await;
        self.namespace.lock().close(lease);
        stored.map(|()| Reply::new(status, ""))
    }

    /// Whatever arrives is kept, even if the rest never does.
    async fn store(
        &self,
        lease: Lease,
        mut body: impl RequestBody,
        fault: Option<&Fault>,
    ) -> Result<()> {
        let keep = match fault {
            Some(
                &(Fault::CutBody { keep }
                | Fault::FalseSuccess { keep }
                | Fault::Stall { keep }
                | Fault::BrokenPipeline { keep }),
            ) => keep,
            _ => usize::MAX,
        };
        let unstored = self.copy(lease, &mut body, keep).await?;
        match fault {
            Some(Fault::Stall { .. }) => {
                let _held = self.hold().await;
                self.namespace.lock().write(lease, &unstored)?;
                self.copy(lease, &mut body, usize::MAX).await?;
            }
            Some(Fault::FalseSuccess { .. }) => while let Some(Ok(_)) = body.frame().await {},
            Some(Fault::BrokenPipeline { .. }) => {
                throw!(
                    IOException,
                    "Failed to replace a bad datanode on the existing pipeline"
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// Stores up to `limit` bytes, and returns what it read beyond them.
    async fn copy(
        &self,
        lease: Lease,
        body: &mut impl RequestBody,
        mut limit: usize,
    ) -> Result<Bytes> {
        while let Some(frame) = body.frame().await {
            let Ok(frame) = frame else {
                throw!(EofException, "Early EOF");
            };
            let mut bytes = frame.into_data().unwrap_or_default();
            let kept = bytes.split_to(limit.min(bytes.len()));
            self.namespace.lock().write(lease, &kept)?;
            limit -= kept.len();
            if limit == 0 {
                return Ok(bytes);
            }
        }
        Ok(Bytes::new())
    }
}
