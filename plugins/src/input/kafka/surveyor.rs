//! The thread that asks the brokers which topics a source has, and how far they are read.
//!
//! It has a client of its own, so the lag is known while the reader is stuck, and a partition
//! without a leader delays no other.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use logchute_core::Warning;
use logchute_core::api::Watermark;
use logchute_delivery::now_millis;
use logchute_kafka::client::{Asker, SourceClients};
use logchute_kafka::read::Progress;
use logchute_kafka::{Error, Partition, Topics};
use parking_lot::Mutex;

use super::settings::{Mode, Reading};
use super::topics::Found;

const INTERVAL: Duration = Duration::from_secs(2);

/// What the surveys have found.
#[derive(Default)]
pub struct Surveyed {
    pub topics: Arc<Topics>,
    pub progress: Progress,
    /// There has been one since the reader last looked.
    pub is_fresh: bool,
    pub error: Option<String>,
}

/// The thread ends soon after this is dropped.
pub struct Surveys {
    _running: mpsc::Sender<()>,
}

struct Surveyor {
    reading: Reading,
    surveyed: Arc<Mutex<Surveyed>>,
    asker: Option<Asker>,
    /// The topics, and when they were asked for, by both clocks.
    found: Option<(Found, Instant, i64)>,
}

impl Surveys {
    pub fn start(
        reading: Reading,
        surveyed: Arc<Mutex<Surveyed>>,
        failed: Warning,
    ) -> std::io::Result<Self> {
        let (running, stopped) = mpsc::channel();
        let mut surveyor = Surveyor {
            reading,
            surveyed,
            asker: None,
            found: None,
        };
        let run = move || loop {
            let error = surveyor.survey().err();
            // The brokers may have moved, and a new client would find them.
            (surveyor.asker).take_if(|_| matches!(error, Some(Error::Other(_))));
            let error = error.map(|it| it.to_string());
            error.iter().for_each(|it| failed.raise(1, it));
            surveyor.surveyed.lock().error = error;
            if stopped.recv_timeout(INTERVAL) == Err(mpsc::RecvTimeoutError::Disconnected) {
                return;
            }
        };
        std::thread::Builder::new()
            .name("kafka-survey".into())
            .spawn(run)?;
        Ok(Self { _running: running })
    }
}

impl Surveyor {
    fn survey(&mut self) -> Result<(), Error> {
        let reading = &self.reading;
        reading.connection.log_in()?;
        let group = reading.group().unwrap_or(SourceClients::NO_GROUP);
        let asker = match &mut self.asker {
            Some(asker) => asker,
            none => none.insert(Asker::for_surveys(&reading.connection, group)?),
        };
        let is_current = |(found, at, _): &(Found, Instant, i64)| {
            found.problems.is_empty()
                && !found.topics.is_empty()
                && at.elapsed() < reading.refresh_interval
        };
        let (found, at, found_millis) = match self.found.take().filter(is_current) {
            Some(current) => current,
            None => {
                let (known, millis) = (self.surveyed.lock().topics.clone(), now_millis());
                let found = reading.find(asker, &known)?;
                self.surveyed.lock().topics = Arc::new(found.topics.clone());
                (found, Instant::now(), millis)
            }
        };
        // A topic that is there and cannot be read may hold messages of any time.
        let is_whole = found
            .problems
            .iter()
            .all(|it| matches!(it, Error::UnknownTopic(_)));
        // A topic or a partition that is newer than the list may hold messages from then on.
        let millis = if is_whole {
            found_millis
        } else {
            Watermark::UNKNOWN
        };
        let survey = asker.survey(
            &reading.partitions(&found.topics),
            reading.group().is_some(),
            millis,
        )?;
        let mut surveyed = self.surveyed.lock();
        surveyed.progress.add(survey);
        surveyed.is_fresh = true;
        let problem = found.problems.first().cloned();
        self.found = Some((found, at, found_millis));
        problem.map_or(Ok(()), Err)
    }
}

impl Reading {
    /// Its topics, and what keeps any of its partitions from being read.
    pub fn find(&self, asker: &Asker, known: &Topics) -> Result<Found, Error> {
        let mut found = self.selection.find(asker, known)?;
        if let Mode::Partitions(wanted) = &self.mode {
            let is_beyond = |it: &&Partition| {
                found
                    .topics
                    .get(&it.topic)
                    .is_some_and(|&count| it.number >= count)
            };
            let problem = |it| {
                Error::UnknownTopic(format!(
                    "{it} does not exist; partitions are numbered from 0"
                ))
            };
            found
                .problems
                .extend(wanted.keys().filter(is_beyond).map(problem));
        }
        Ok(found)
    }

    /// Those that it or its group reads in these topics.
    fn partitions(&self, topics: &Topics) -> Vec<Partition> {
        let all = topics
            .iter()
            .flat_map(|(topic, &count)| (0..count).map(|it| Partition::new(topic.clone(), it)));
        match &self.mode {
            Mode::Group { .. } => all.collect(),
            Mode::Partitions(wanted) => all.filter(|it| wanted.contains_key(it)).collect(),
        }
    }
}
