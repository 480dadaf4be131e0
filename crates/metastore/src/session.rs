//! What the rules need from a metastore, and how that can fail.

use std::pin::Pin;

use crate::thrift::Struct;

/// The result of a request that is under way.
pub type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send + 'a>>;

/// Why something was not done, in words that hold no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No answer came. The session is over, and a change may still be applied.
    #[error("{0}")]
    Unavailable(String),
    /// The metastore answered with an error, which may pass.
    #[error("{0}")]
    Refused(String),
    /// What the metastore has does not fit the conf, and a person must change one of them.
    #[error("{0}")]
    Conflict(String),
}

/// The servers of one metastore.
pub trait Metastore: Send + Sync {
    /// Opens a session with one of them. It ties up a thread there, so it is kept only for a while.
    fn connect(&self) -> Pending<'_, Box<dyn Session>>;
}

/// A connection, with one call at a time. It is of no use after a call was dropped.
pub trait Session: Send {
    /// Who has logged in, if it is known. A new table is theirs.
    fn user(&self) -> Option<&str> {
        None
    }

    /// Sends a call, and gives its result: the value in field 0, or else an exception.
    fn call(&mut self, method: &'static str, arguments: Struct) -> Pending<'_, Struct>;
}
