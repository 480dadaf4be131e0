//! Runs the publisher for each topic that is due.

use logchute_buffer::{Change, Key};
use logchute_delivery::{Exit, Failure, FlushTiming, Job, Sink};
use logchute_kafka::Error;
use logchute_kafka::client::SinkConnector;
use logchute_kafka::write::Publisher;

/// The [`Sink`] of a Kafka output.
pub struct KafkaSink(pub Publisher<SinkConnector>);

impl Sink for KafkaSink {
    fn unfinished(&self) -> Vec<Key> {
        self.0.keys_in_doubt()
    }

    fn due(&self, key: &Key, timing: &FlushTiming) -> Option<i64> {
        match self.0.is_in_doubt(key) {
            true => Some(timing.now_millis),
            false => timing.flush_at,
        }
    }

    fn deliver(&self, job: &mut Job) -> Result<(), Failure> {
        job.block_on(self.0.deliver(&job.key))?
            .map_err(|error| match error {
                Error::Other(reason) => Failure::Everything(reason),
                about_one_topic => Failure::file(about_one_topic),
            })
    }

    fn withdraw(&self, key: &Key, _: Exit) -> Option<Vec<Change>> {
        self.0.withdraw(key)
    }
}
