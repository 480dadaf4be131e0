//! The checks that the events of every input must pass.

use logchute_core::api::Refusal;
use logchute_core::{Pipeline, Warning};
use logchute_event::{Event, text};

/// Each of these may take five bytes more as text, so formatting adds about 100 MB at most.
const MAX_VALUES_AND_CONTROLS: usize = 20_000_000;

pub(super) struct Checks {
    unlikely_time: Warning,
}

impl Checks {
    pub(super) fn new(pipeline: &Pipeline) -> Self {
        let unlikely_time = pipeline.warning("router", "unlikely_time");
        Self { unlikely_time }
    }

    pub(super) fn apply(&self, tag: &str, events: &[Event<'_>]) -> Result<(), Refusal> {
        for &Event { time, record } in events {
            if time.is_too_large_for_seconds() {
                let message = format_args!(
                    "the time {} is read as seconds, as in Fluentd, and so lies after the year \
                     5000; have the sender of the tag {tag:?} give seconds, not milliseconds",
                    time.seconds
                );
                self.unlikely_time.raise(1, message);
            }
            if record.bytes().len() > MAX_VALUES_AND_CONTROLS
                && text::values_and_controls(record) > MAX_VALUES_AND_CONTROLS
            {
                return Err(Refusal(format!(
                    "a record holds more than {} million control characters and values, as the \
                     NULs of a log file with a hole do; limit the length of a line in the sender",
                    MAX_VALUES_AND_CONTROLS / 1_000_000
                )));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use logchute_event::pack::MapWriter;
    use logchute_event::{Record, Time, Value};

    use super::*;

    fn apply(checks: &Checks, seconds: i64, text: &[u8]) -> Result<(), Refusal> {
        let mut bytes = Vec::new();
        MapWriter::new(&mut bytes).field("log", Value::Str(text));
        let (time, record) = (Time::from_seconds(seconds), Record::new(&bytes));
        checks.apply("app", &[Event { time, record }])
    }

    #[test]
    fn a_time_in_milliseconds_is_taken_and_counted() {
        let checks = Checks::new(&Pipeline::default());
        assert_eq!(apply(&checks, 1_715_938_867, b""), Ok(()));
        assert_eq!(apply(&checks, 1_715_938_867_000, b""), Ok(()));
        assert_eq!(checks.unlikely_time.count(), 1);
    }

    #[test]
    fn a_huge_record_is_refused_only_if_it_would_grow_sixfold() {
        let checks = Checks::new(&Pipeline::default());
        let huge = |byte| apply(&checks, 1, &vec![byte; MAX_VALUES_AND_CONTROLS]);
        assert_eq!(huge(b'\n'), Ok(()));
        assert!(
            huge(0)
                .unwrap_err()
                .0
                .contains("20 million control characters")
        );
    }
}
