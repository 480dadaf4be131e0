//! Why a step did not get through.

/// Each holds the cause and the fix, in words that hold no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A right is missing that only transactions need.
    #[error("{0}")]
    NoTransactions(String),
    /// The topic does not exist.
    #[error("{0}")]
    UnknownTopic(String),
    /// A right on a topic is missing.
    #[error("{0}")]
    Denied(String),
    /// One topic fails; others may not.
    #[error("{0}")]
    Topic(String),
    /// The step will get further at once with new clients.
    #[error("{0}")]
    Again(String),
    /// Another collector has this one's id, so trying again would do harm.
    #[error("{0}")]
    Copied(String),
    /// The brokers or the disk fail. What was under way may have taken effect.
    #[error("{0}")]
    Other(String),
}

/// The result of a step.
pub type Result<T = ()> = std::result::Result<T, Error>;

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Other(error.to_string())
    }
}
