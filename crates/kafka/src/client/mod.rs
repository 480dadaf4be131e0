//! The clients, from librdkafka.
//!
//! | File | Job |
//! |---|---|
//! | `settings.rs`, `connection.rs` | The parameters, logins, and the making of clients |
//! | `observer.rs`, `explain.rs` | librdkafka's callbacks, and its errors in words that name the fix |
//! | `consumer.rs`, `lists.rs` | What the consumers share, and lists of partitions |
//! | `asker.rs` | A consumer that joins no group: it asks for metadata, offsets and ranges |
//! | `source.rs`, `sink.rs` | The clients of one input, and a producer of an output |
//! | `transactor.rs` | Transactions, for both |
//! | `rights.rs`, `ffi.rs` | What `logchute check` asks, and the calls that the `rdkafka` crate lacks |
//!
//! librdkafka's calls block, so those that wait for a broker run on the runtime's blocking threads.

mod asker;
mod connection;
mod consumer;
mod explain;
mod ffi;
mod lists;
mod observer;
mod rights;
mod settings;
mod sink;
mod source;
mod transactor;

use std::ops::Deref;
use std::sync::Arc;

pub use self::asker::Asker;
pub use self::connection::Connection;
pub use self::rights::{Right, try_transactions};
pub use self::settings::{ConnectionSettings, Dialect, Property};
pub use self::sink::SinkConnector;
pub use self::source::{Polling, SourceClients};
use crate::{Error, Result};

/// A client that calls may outlive, and that is closed on a thread of its own, since closing waits
/// for brokers that may be away.
struct Shared<T: Send + Sync + 'static>(Option<Arc<T>>);

impl<T: Send + Sync + 'static> Shared<T> {
    fn new(client: T) -> Self {
        Self(Some(Arc::new(client)))
    }

    /// Runs a call that blocks. If the future is dropped, the call runs on until its timeout.
    async fn call<R: Send + 'static>(
        &self,
        call: impl FnOnce(&T) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        let client = Self(self.0.clone());
        blocking(move || call(&client)).await
    }

    /// Closes it now, unless a call still has it.
    async fn close(mut self) {
        let client = self.0.take();
        let _ = tokio::task::spawn_blocking(|| drop(client)).await;
    }
}

impl<T: Send + Sync + 'static> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
            .as_ref()
            .expect("it is taken only as this is dropped")
    }
}

impl<T: Send + Sync + 'static> Drop for Shared<T> {
    fn drop(&mut self) {
        if let Some(last) = self.0.take().and_then(Arc::into_inner) {
            // If no thread can be had, it is closed here.
            let _ = std::thread::Builder::new().spawn(|| drop(last));
        }
    }
}

async fn blocking<R: Send + 'static>(
    call: impl FnOnce() -> Result<R> + Send + 'static,
) -> Result<R> {
    let ended = tokio::task::spawn_blocking(call).await;
    ended.map_err(|error| Error::Other(error.to_string()))?
}
