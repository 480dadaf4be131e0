//! The clients of one input.

use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use super::asker::Asker;
use super::consumer::{self, consumer_config};
use super::explain::Subject;
use super::lists::{list_of, topics_of, without_metadata};
use super::observer::{Membership, Observer};
use super::transactor::{Clients, Transactor};
use super::{Connection, Shared, blocking};
use crate::read::{Batch, Consumer, Member, Rebalance};
use crate::{Error, Offsets, Partition, PrivateOffset, Ranges, Result, Topics, Transactions};

/// A batch costs a transaction and a sync, and this much takes longer to route than both.
const BATCH_BYTES: usize = 4 << 20;

/// How batches are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Polling {
    /// A batch ends at this many messages.
    pub max_messages: usize,
    /// It ends after this long.
    pub max_wait: Duration,
    /// Whether messages keep their headers.
    pub has_headers: bool,
}

/// The consumer that reads, in the group that the conf names if there is one.
struct Fetcher {
    consumer: BaseConsumer<Observer>,
    group: Option<String>,
    timeout: Duration,
}

/// What a source does beside reading: claims if it has a group, and else only questions.
enum Helper {
    Claims(Transactor),
    Asks(Shared<Asker>),
}

/// The clients of one input, until an error.
pub struct SourceClients {
    fetcher: Shared<Fetcher>,
    helper: Helper,
    polling: Polling,
    /// Those that it subscribes to or is assigned, for messages.
    topics: String,
}

impl Fetcher {
    fn new(connection: &Connection, name: &str, group: Option<String>) -> Result<Self> {
        let mut config = consumer_config(connection, name)?;
        config.set("enable.partition.eof", "false");
        Ok(Self {
            consumer: connection.create(&config)?,
            group,
            timeout: connection.timeout(),
        })
    }

    fn subject<'a>(&'a self, topics: &'a str) -> Subject<'a> {
        let (right, group) = ("Read", self.group.as_deref().unwrap_or_default());
        Subject {
            right,
            topics,
            group,
        }
    }

    fn explained<T>(&self, result: KafkaResult<T>, topics: &str) -> Result<T> {
        result.map_err(|error| {
            self.consumer
                .context()
                .explain(&error, self.subject(topics))
        })
    }

    /// Fails if no broker comes back in time. They may have moved, and new clients would find them.
    fn wait_for_brokers(&self) -> Result {
        self.explained(
            self.consumer.fetch_metadata(None, self.timeout).map(drop),
            "",
        )
    }

    /// Whether reading goes on after this error of a poll. The surveys report what it is about.
    fn outlasts(&self, error: &KafkaError) -> bool {
        match error {
            KafkaError::MessageConsumption(Code::GroupAuthorizationFailed) => self.group.is_none(),
            KafkaError::MessageConsumption(
                Code::UnknownTopicOrPartition
                | Code::UnknownTopic
                | Code::UnknownPartition
                | Code::TopicAuthorizationFailed,
            ) => true,
            other => consumer::is_passing(other),
        }
    }
}

impl SourceClients {
    /// The name of the group of a consumer that needs none, since the crate insists on one.
    pub const NO_GROUP: &str = "logchute";

    /// For a member of `group`, with this transactional id.
    pub async fn in_group(
        connection: &Connection,
        group: &str,
        id: String,
        polling: Polling,
    ) -> Result<Self> {
        let (connection, group) = (connection.clone(), group.to_owned());
        blocking(move || {
            // An open transaction holds up the next owner of its partitions.
            let config = connection.config(&[("transaction.timeout.ms", "10000")])?;
            let clients = Shared::new(Clients::transactional(&connection, config, &id)?);
            let fetcher = Fetcher::new(&connection, &group, Some(group.clone()))?;
            Ok(Self::of(
                fetcher,
                Helper::Claims(Transactor(clients)),
                polling,
            ))
        })
        .await
    }

    /// For a reader of fixed partitions.
    pub async fn without_group(connection: &Connection, polling: Polling) -> Result<Self> {
        let connection = connection.clone();
        blocking(move || {
            let asker = Shared::new(Asker::new(&connection, Self::NO_GROUP)?);
            let fetcher = Fetcher::new(&connection, Self::NO_GROUP, None)?;
            Ok(Self::of(fetcher, Helper::Asks(asker), polling))
        })
        .await
    }

    fn of(fetcher: Fetcher, helper: Helper, polling: Polling) -> Self {
        Self {
            fetcher: Shared::new(fetcher),
            helper,
            polling,
            topics: String::new(),
        }
    }

    /// Leaves the group, so that the others need not wait for its session to end.
    pub async fn close(self) {
        self.fetcher.close().await;
    }

    async fn ask<R: Send + 'static>(
        &self,
        ask: impl FnOnce(&Asker) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        match &self.helper {
            Helper::Claims(Transactor(clients)) => clients.call(|it| ask(&it.private)).await,
            Helper::Asks(asker) => asker.call(ask).await,
        }
    }

    fn transactor(&mut self) -> Result<&mut Transactor> {
        match &mut self.helper {
            Helper::Claims(transactor) => Ok(transactor),
            Helper::Asks(_) => Err(Error::Other("the source has no group".to_owned())),
        }
    }

    /// Keeps the helper's queues of errors and log lines from growing.
    fn serve_helper(&self) {
        let asker = match &self.helper {
            Helper::Claims(Transactor(clients)) => {
                clients.serve();
                &clients.private
            }
            Helper::Asks(asker) => asker,
        };
        asker.poll(Duration::ZERO);
    }
}

impl Consumer for SourceClients {
    type Membership = Membership;

    async fn log_starts(&mut self, partitions: &[Partition]) -> Result<Offsets> {
        let partitions = partitions.to_vec();
        self.ask(move |it| it.log_offsets(&partitions, Offset::Beginning))
            .await
    }

    async fn log_ends(&mut self, partitions: &[Partition]) -> Result<Offsets> {
        let partitions = partitions.to_vec();
        self.ask(move |it| it.log_offsets(&partitions, Offset::End))
            .await
    }

    async fn fetch(&mut self, ranges: &Ranges, most: usize) -> Result<Batch> {
        let (ranges, has_headers) = (ranges.clone(), self.polling.has_headers);
        self.ask(move |it| it.fetch(&ranges, most, has_headers))
            .await
    }

    fn assign(&mut self, starts: &Offsets) -> Result {
        if !starts.is_empty() {
            self.topics = topics_of(starts.keys());
        }
        let assigned = self.fetcher.consumer.assign(&list_of(starts));
        self.fetcher.explained(assigned, &self.topics)
    }

    /// It blocks the caller's thread, since a handover for each poll would gain nothing.
    async fn poll(&mut self, batch: &mut Batch) -> Result<Option<Rebalance<Membership>>> {
        tokio::task::yield_now().await;
        self.serve_helper();
        let (fetcher, polling) = (&*self.fetcher, self.polling);
        let deadline = Instant::now() + polling.max_wait;
        while batch.len() < polling.max_messages
            && batch.memory() < BATCH_BYTES
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            let push = |message| consumer::push(batch, &message, polling.has_headers);
            match fetcher.consumer.poll(left).map(|it| it.map(push)) {
                Some(Ok(())) => {}
                Some(Err(KafkaError::MessageConsumption(Code::AllBrokersDown))) => {
                    self.fetcher.call(Fetcher::wait_for_brokers).await?;
                }
                Some(Err(error)) if fetcher.outlasts(&error) => {}
                Some(Err(error)) => return fetcher.explained(Err(error), &self.topics),
                None => match fetcher.consumer.context().rebalance.lock().take() {
                    None => {}
                    rebalance => return Ok(rebalance),
                },
            }
        }
        Ok(None)
    }
}

impl Transactions for SourceClients {
    async fn init_transactions(&mut self) -> Result {
        self.transactor()?.init_transactions().await
    }

    async fn private_offsets(&mut self, topic: &str) -> Result<Vec<PrivateOffset>> {
        self.transactor()?.private_offsets(topic).await
    }

    async fn begin_with(&mut self, offsets: &[PrivateOffset]) -> Result {
        self.transactor()?.begin_with(offsets).await
    }

    async fn commit_transaction(&mut self) -> Result {
        self.transactor()?.commit_transaction().await
    }
}

impl Member for SourceClients {
    fn subscribe(&mut self, topics: &Topics) -> Result {
        let names = Vec::from_iter(topics.keys().map(|it| &**it));
        self.topics = names.join(" or ");
        if names.is_empty() {
            self.fetcher.consumer.unsubscribe();
            return Ok(());
        }
        self.fetcher
            .explained(self.fetcher.consumer.subscribe(&names), &self.topics)
    }

    async fn committed(&mut self, partitions: &[Partition]) -> Result<Offsets> {
        let partitions = partitions.to_vec();
        let ask = move |it: &Fetcher| {
            let answer = consumer::committed(&it.consumer, &partitions, it.timeout);
            let is_late =
                |it: &KafkaError| it.rdkafka_error_code() == Some(Code::OperationTimedOut);
            let is_late = answer.as_ref().is_err_and(is_late);
            match it.explained(answer.map(without_metadata), &topics_of(&partitions)) {
                Err(error) if is_late => Err(Error::Other(format!(
                    "{error}; a transaction that hangs in the group has this effect too, and \
                     `kafka-transactions.sh find-hanging` shows it"
                ))),
                result => result,
            }
        };
        self.fetcher.call(ask).await
    }

    async fn send_offsets(&mut self, offsets: &Offsets, membership: &Membership) -> Result {
        let (list, membership) = (list_of(offsets), membership.clone());
        let send = move |it: &Clients| Ok(it.send_offsets(&list, &membership));
        let Transactor(clients) = self.transactor()?;
        let sent = clients.call(send).await?;
        self.fetcher.explained(sent, &topics_of(offsets.keys()))
    }

    async fn commit(&mut self, offsets: &Offsets) -> Result {
        let (list, topics) = (list_of(offsets), topics_of(offsets.keys()));
        let commit =
            move |it: &Fetcher| it.explained(it.consumer.commit(&list, CommitMode::Sync), &topics);
        self.fetcher.call(commit).await
    }
}
