//! Asks whether a login has the rights that a conf needs. Nothing is written, and no offset moves.

use rdkafka::Offset;
use rdkafka::bindings::rd_kafka_AclOperation_t as Operation;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::consumer::is_group_refusal;
use super::lists::list;
use super::transactor::Clients;
use super::{Asker, Connection, ffi};
use crate::{Error, Partition, Result};

/// A right on a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    /// To fetch from it, and to commit offsets in it.
    Read,
    /// To produce to it.
    Write,
}

impl Asker {
    /// Fails if the brokers say that the login lacks `right`. Those before 2.3 do not say.
    pub fn try_topic(&self, topic: &str, right: Right) -> Result {
        let wanted = match right {
            Right::Read => Operation::RD_KAFKA_ACL_OPERATION_READ,
            Right::Write => Operation::RD_KAFKA_ACL_OPERATION_WRITE,
        };
        let denied = Err(KafkaError::Global(Code::TopicAuthorizationFailed));
        match ffi::may(self.consumer.client(), topic, wanted as u32, self.timeout) {
            Some(false) => self.explained(denied, &format!("{right:?}"), topic),
            Some(true) | None => Ok(()),
        }
    }

    /// Fails if the login may not commit offsets of its group. It tries that in a partition that
    /// cannot exist, since a broker looks at the group's rights first.
    pub fn try_group(&self, topic: &str) -> Result {
        let offsets = list([(&Partition::new(topic, i32::MAX), Offset::Offset(0))]);
        let commit = |_| match self.consumer.commit(&offsets, CommitMode::Sync) {
            Err(error) if is_group_refusal(&error) => Err(error),
            _ => Ok(()),
        };
        let tried = self.committed(&[Partition::new(topic, 0)]).and_then(commit);
        self.explained(tried, "Read", topic)
    }
}

/// Fails with [`Error::NoTransactions`] if the ids and groups that begin with `prefix` are refused.
pub fn try_transactions(connection: &Connection, prefix: &str, topic: &str) -> Result {
    let id = format!("{prefix}.check");
    Clients::transactional(connection, connection.config(&[])?, &id)?.init()?;
    let tried = Asker::for_surveys(connection, &id)?.try_group(topic);
    tried.map_err(|it| Error::NoTransactions(it.to_string()))
}
