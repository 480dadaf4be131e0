//! A model of the input plugin, which runs a reader, stores its frames and takes its reports.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use logchute_core::api::{BoxFuture, Frame, Position, Refusal, StreamId};
use logchute_kafka::read::{
    Batch, Gap, GroupReader, Host, PartitionReader, Progress, Report, StateFile, Survey,
};
use logchute_kafka::{Error, Offsets, Topics};

use crate::broker::Entry;
use crate::clients::{Clients, SharedBroker, number_in, pause};
use crate::outputs::{ModelFrame, Output};
use crate::reading::Scenario;

/// What the collectors have told of themselves.
#[derive(Default)]
pub struct Told {
    pub stored: BTreeSet<u32>,
    pub gaps: Vec<Gap>,
    /// When a frame was last stored.
    pub stored_at: i64,
}

/// What the simulation tells a running reader.
#[derive(Default)]
pub struct Commands {
    pub is_stopping: bool,
    pub survey: Option<Survey>,
}

pub struct ModelHost {
    pub broker: SharedBroker,
    pub scenario: Rc<Scenario>,
    pub told: Rc<RefCell<Told>>,
    pub commands: Rc<RefCell<Commands>>,
    pub outputs: Rc<[Output]>,
    pub topics: Arc<Topics>,
    pub progress: Progress,
    pub transactional_id: String,
    pub last_frame: Vec<u32>,
}

impl ModelHost {
    /// With other collectors, the group's offsets may also be those of their claims.
    fn check_watermark(&self, millis: i64) {
        let (mut broker, told) = (self.broker.lock(), self.told.borrow());
        broker.note("watermark");
        for (partition, log) in broker.logs.iter().filter(|_| self.scenario.collectors == 1) {
            let first = broker
                .first_starts
                .get(partition)
                .map_or(i64::MAX, |&it| it.max(log.start));
            for &(entry, time) in log.entries.iter().skip(first as usize) {
                if let Entry::Message(number) | Entry::Open(number) = entry {
                    assert!(
                        time >= millis || told.stored.contains(&number),
                        "the watermark has passed {number}"
                    );
                }
            }
        }
    }
}

impl Host for ModelHost {
    fn frame(&mut self, batch: &Batch) -> Result<Box<dyn Frame>, Refusal> {
        let messages = batch.runs().flat_map(|(_, messages)| messages);
        self.last_frame = messages.map(|it| number_in(it.value.unwrap())).collect();
        Ok(Box::new(ModelFrame::new(
            &self.broker,
            &self.transactional_id,
            &self.outputs,
            &self.last_frame,
        )?))
    }

    fn last_position(&self, stream: StreamId) -> Option<Position> {
        let positions = self
            .outputs
            .iter()
            .filter_map(|it| it.stepped.last_position(stream));
        positions.max_by_key(|it| it.end)
    }

    fn topics(&self) -> Arc<Topics> {
        self.topics.clone()
    }

    fn reached(&mut self, next: &Offsets) -> Option<Offsets> {
        let survey = self.commands.borrow_mut().survey.take();
        let ends = survey.as_ref().map(|it| it.ends.clone());
        survey.into_iter().for_each(|it| self.progress.add(it));
        self.progress
            .reach(next)
            .into_iter()
            .for_each(|it| self.check_watermark(it));
        ends
    }

    fn report(&mut self, report: Report) {
        let (mut broker, mut told) = (self.broker.lock(), self.told.borrow_mut());
        broker.say(format_args!(
            "{:.8} {report:?} {:?}",
            self.transactional_id, self.last_frame
        ));
        match report {
            Report::Stored => {
                told.stored.extend(&self.last_frame);
                told.stored_at = broker.now;
                broker.unstored.remove(&self.transactional_id);
            }
            Report::Gap(gap) | Report::GapInStoredBatch(gap) => {
                assert!(
                    gap.offsets.end <= broker.logs[&gap.partition].start,
                    "{gap:?} is still there"
                );
                told.gaps.push(gap);
                broker.note("gap");
            }
            Report::Refused(_) => broker.note("refusal"),
            Report::Paused(_) => broker.note("pause"),
            Report::AtLeastOnce(_) => broker.note("at least once"),
            Report::ClaimExpired => broker.note("claim expired"),
            Report::Rewound(..) => panic!("no partition goes back"),
        }
    }

    fn is_stopping(&self) -> bool {
        self.commands.borrow().is_stopping
    }

    fn uptime(&self) -> Duration {
        Duration::from_millis(self.broker.lock().now as u64)
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let broker = self.broker.clone();
        let until = broker.lock().now + duration.as_millis() as i64;
        Box::pin(std::future::poll_fn(move |_| {
            match broker.lock().now >= until {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        }))
    }
}

/// What the plugin's thread does for a member of a group.
pub async fn run_member(file: StateFile, index: usize, mut host: ModelHost) {
    let mut reader = GroupReader::new(file, host.scenario.starts_at_beginning);
    host.transactional_id = reader.transactional_id("");
    while !host.is_stopping() {
        let mut clients = Clients::new(&host.broker, index, &host.transactional_id);
        let session = async {
            reader.recover(&mut clients, &mut host).await?;
            reader.read(&mut clients, &mut host).await?;
            reader.leave(&mut clients, &mut host).await
        };
        let result = session.await;
        host.broker
            .lock()
            .say(format_args!("collector {index}: {result:?}"));
        assert!(
            !matches!(result, Err(Error::Copied(_))),
            "no folder is copied"
        );
        pause().await;
    }
    let _ = reader.close();
}

/// The same for a reader of fixed partitions.
pub async fn run_without_group(file: StateFile, mut host: ModelHost) {
    let offset = if host.scenario.starts_at_beginning {
        0
    } else {
        PartitionReader::END
    };
    let wanted = host
        .broker
        .lock()
        .logs
        .keys()
        .map(|it| (it.clone(), offset))
        .collect();
    let mut reader = PartitionReader::new(file, wanted);
    while !host.is_stopping() {
        let mut clients = Clients::new(&host.broker, 0, "");
        if reader.recover(&mut clients, &mut host).await.is_ok() {
            let _ = reader.read(&mut clients, &mut host).await;
        }
        pause().await;
    }
    let _ = reader.close();
}
