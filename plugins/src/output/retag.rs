//! The common part of outputs that change each event and route it again under a new tag.

use std::collections::HashMap;
use std::ops::Range;

use logchute_core::api::{Emitter, Refusal};
use logchute_event::{Event, Record, Time, Value, text};

use super::unbuffered::Handler;

/// Events are passed on once they take so many bytes, since a conf may enlarge each of them.
const BATCH_BYTES: usize = 256 << 10;

/// What such an output does with one event.
pub(super) trait Change: Send + Sync + 'static {
    /// Whether the events of one new tag go on together, and not in the order in which they came.
    const GROUPS_BY_TAG: bool;

    /// Appends the new record, and the new tag as MessagePack. Gives the new time, or why there is none.
    fn change(
        &self,
        tag: &str,
        event: Event<'_>,
        record: &mut Vec<u8>,
        new_tag: &mut Vec<u8>,
    ) -> Result<Time, String>;
}

pub(super) struct Retagger<C> {
    pub(super) change: C,
    pub(super) label: Option<String>,
}

struct Changed {
    tag: String,
    time: Time,
    record: Range<usize>,
}

impl<C: Change> Handler for Retagger<C> {
    fn handle(
        &self,
        tag: &str,
        events: &[Event<'_>],
        emitter: &mut dyn Emitter,
    ) -> Result<(), Refusal> {
        let (mut batch, mut records, mut new_tag) = (Vec::new(), Vec::new(), Vec::new());
        let mut tag_bytes = 0;
        for &event in events {
            let start = records.len();
            new_tag.clear();
            let time = self.change.change(tag, event, &mut records, &mut new_tag);
            match time.and_then(|time| Ok((time, as_tag(&new_tag)?))) {
                Ok((time, tag)) => {
                    tag_bytes += tag.len();
                    batch.push(Changed {
                        tag,
                        time,
                        record: start..records.len(),
                    });
                }
                Err(reason) => {
                    records.truncate(start);
                    emitter.emit_error(tag, event, &reason)?;
                }
            }
            if records.len() + tag_bytes >= BATCH_BYTES {
                self.emit(&std::mem::take(&mut batch), &records, emitter)?;
                records.clear();
                tag_bytes = 0;
            }
        }
        self.emit(&batch, &records, emitter)
    }
}

impl<C: Change> Retagger<C> {
    fn emit(
        &self,
        batch: &[Changed],
        records: &[u8],
        emitter: &mut dyn Emitter,
    ) -> Result<(), Refusal> {
        let mut batch: Vec<_> = batch.iter().enumerate().collect();
        if C::GROUPS_BY_TAG {
            let mut first_places = HashMap::new();
            for (place, changed) in &mut batch {
                *place = *first_places.entry(&changed.tag).or_insert(*place);
            }
            batch.sort_by_key(|it| it.0);
        }
        batch
            .chunk_by(|a, b| a.1.tag == b.1.tag)
            .try_for_each(|run| {
                let event = |(_, it): &(_, &Changed)| Event {
                    time: it.time,
                    record: Record::new(&records[it.record.clone()]),
                };
                let events: Vec<_> = run.iter().map(event).collect();
                emitter.emit(self.label.as_deref(), &run[0].1.tag, &events)
            })
    }
}

fn as_tag(packed: &[u8]) -> Result<String, String> {
    let mut bytes = Vec::new();
    text::to_s(Value::read(packed).unwrap_or(Value::Nil), &mut bytes);
    match String::from_utf8(bytes) {
        Ok(tag) if !tag.is_empty() => Ok(tag),
        Ok(_) => Err("the new tag is empty; give it a fixed part, or a default with ||".into()),
        Err(_) => {
            Err("the new tag is not valid UTF-8; call `.scrub` on the field that is in it".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use logchute_core::api::Output;
    use logchute_core::testing::{self, TIME, packed};

    use super::*;

    /// Each event that went on, or the reason of its error.
    struct Seen(Vec<String>);

    impl Emitter for Seen {
        fn emit(&mut self, _: Option<&str>, tag: &str, run: &[Event<'_>]) -> Result<(), Refusal> {
            let shown = |it: &Event<'_>| testing::shown(Time::from_seconds(0), it.record.bytes());
            self.0
                .extend(run.iter().map(|it| format!("{tag} {}", shown(it))));
            Ok(())
        }

        fn emit_error(&mut self, _: &str, _: Event<'_>, reason: &str) -> Result<(), Refusal> {
            self.0.push(reason.split(':').next().unwrap().to_owned());
            Ok(())
        }
    }

    /// What becomes of these records, and last the warnings.
    fn outcome(body: &str, records: &[&str]) -> Vec<String> {
        let (section, context) = testing::section(&format!("<match>\n@type {body}\n</match>"));
        let output = context.configure(context.registry().table::<dyn Output>(), &section, None);
        let records: Vec<_> = records.iter().map(|it| packed(it)).collect();
        let event = |record| Event { time: TIME, record };
        let events: Vec<_> = records.iter().map(|it| event(Record::new(it))).collect();
        let mut seen = Seen(Vec::new());
        let output = output.unwrap();
        output.stage().push("in.a", &events, &mut seen).unwrap();
        [seen.0, vec![testing::warnings(&context)]].concat()
    }

    #[test]
    fn the_reformer_keeps_an_event_whose_tag_raises_and_counts_a_field_that_does() {
        let body = "record_reformer\ntag ${k.strip}\nn ${n + 1}\nremove_keys k";
        assert_eq!(
            outcome(body, &[r#"{"k":"a","n":1}"#, r#"{"n":1}"#, r#"{"k":"b"}"#]),
            [
                "cannot work out `tag`",
                r#"a 0 {"n":"2"}"#,
                r#"b 0 {"n":null}"#,
                "field_raised 1"
            ]
        );
    }

    #[test]
    fn the_modifiers_tag_sees_the_new_record() {
        let body = "record_modifier\ntag ${record.delete('t')}\n<record>\nt ${tag_parts[1]}.${record['k'] % 2}\n</record>";
        assert_eq!(
            outcome(body, &[r#"{"k":1}"#, r#"{"k":2}"#, "{}", r#"{"k":3}"#]),
            [
                "cannot work out `t`",
                r#"a.1 0 {"k":1}"#,
                r#"a.1 0 {"k":3}"#,
                r#"a.0 0 {"k":2}"#,
                ""
            ]
        );
    }
}
