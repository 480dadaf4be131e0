//! Decides, for each mode, where a message begins and ends.

use std::io;
use std::time::Instant;

use logchute_core::regexp::{Regexp, scrub};
use logchute_core::{Context, Warning};
use logchute_event::{Event, Record, Time, Value, text};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::held::text_bytes;
use super::messages::Messages;
use super::settings::{Mode, Overflow};
use super::stored::{Outcome, StreamDigest};

pub(super) struct Warnings {
    passed_early: Warning,
    not_text: Warning,
    overflow: Warning,
    undecided: Warning,
}

impl Warnings {
    pub fn new(context: &Context) -> Self {
        Self {
            passed_early: context.warning("passed_early").quoting_no_event(),
            not_text: context.warning("not_text").quoting_no_event(),
            overflow: context.warning("overflow").quoting_no_event(),
            undecided: context.warning("undecided").quoting_no_event(),
        }
    }
}

/// Takes the events of one key, for one job.
pub(super) struct Joiner<'a> {
    pub messages: Messages<'a>,
    warnings: &'a Warnings,
    /// Senders do not know it, so they cannot make two streams share a digest.
    seed: u64,
    identity: Vec<u8>,
    /// The pieces that `buffer_overflow_method` has dropped.
    pub dropped: u64,
}

impl<'a> Joiner<'a> {
    pub fn new(messages: Messages<'a>, warnings: &'a Warnings, seed: u64) -> Self {
        Self {
            messages,
            warnings,
            seed,
            identity: Vec::new(),
            dropped: 0,
        }
    }

    pub fn take(&mut self, event: Event<'a>) -> io::Result<()> {
        let (rule, record) = (self.messages.rule, event.record);
        let mark = match &rule.mode {
            Mode::Count(_) | Mode::Patterns { .. } => &rule.settings.key,
            Mode::Partial { key, .. } => key,
            Mode::Metadata { marker, .. } => marker,
            Mode::Cri { logtag, .. } => logtag,
        };
        let Some(mark) = record
            .get(&rule.settings.key)
            .and_then(|_| record.get(mark))
        else {
            self.messages.outgoing.pass(Outcome::Passed, event);
            return Ok(());
        };
        let stream = self.stream_of(record);
        let is_text = |value: Option<Value<'_>>, wanted: &str| {
            value.and_then(Value::as_bytes) == Some(wanted.as_bytes())
        };
        match (&rule.mode, mark.as_bytes()) {
            (Mode::Count(count), _) => {
                let is_last = self.messages.get(stream).extent.pieces + 1 >= *count;
                self.add(stream, event, is_last)
            }
            (Mode::Metadata { last, .. }, _) => {
                self.add(stream, event, is_text(record.get(last), "true"))
            }
            (
                Mode::Partial {
                    value,
                    limit_bytes,
                    overflow,
                    ..
                },
                _,
            ) => self.take_partial(
                stream,
                event,
                !is_text(Some(mark), value),
                (*limit_bytes, *overflow),
            ),
            (Mode::Cri { .. }, Some(logtag)) => {
                self.add(stream, event, logtag == b"F" || logtag.starts_with(b"F:"))
            }
            (
                Mode::Patterns {
                    start,
                    end,
                    continuous,
                },
                line,
            ) if line.is_some() || mark == Value::Nil => {
                self.take_line(stream, event, line, [start, end, continuous])
            }
            (Mode::Cri { .. } | Mode::Patterns { .. }, _) => {
                let message =
                    "concat cannot join an event, since the field that it looks at is no text";
                self.warnings.not_text.raise(1, message);
                self.messages.outgoing.pass(Outcome::NotText, event);
                Ok(())
            }
        }
    }

    /// It covers the field and the separator, so pieces from before a change of those stay apart.
    fn stream_of(&mut self, record: Record<'_>) -> StreamDigest {
        let (rule, identity) = (self.messages.rule, &mut self.identity);
        let own_field = match &rule.mode {
            Mode::Metadata { id, .. } => Some(id),
            Mode::Cri { stream, .. } => Some(stream),
            _ => None,
        };
        identity.clear();
        let mut push = |value: Value<'_>| {
            text::to_s(value, identity);
            identity.extend((identity.len() as u64).to_le_bytes());
        };
        let fixed = [
            self.messages.key,
            rule.settings.key.as_bytes(),
            rule.separator().as_bytes(),
        ];
        fixed.into_iter().map(Value::Str).for_each(&mut push);
        for field in [rule.settings.stream_identity_key.as_ref(), own_field] {
            push(field.and_then(|it| record.get(it)).unwrap_or(Value::Nil));
        }
        xxh3_128_with_seed(identity, self.seed)
    }

    fn add(&mut self, stream: StreamDigest, piece: Event<'a>, is_last: bool) -> io::Result<()> {
        self.messages.add(stream, piece);
        if is_last {
            return self.messages.finish(stream, piece).map(drop);
        }
        let (settings, extent) = (
            &self.messages.rule.settings,
            self.messages.get(stream).extent,
        );
        if extent.pieces >= settings.max_message_pieces.get() {
            self.pass_early(stream, "max_message_pieces")
        } else if extent.bytes >= settings.max_message_size.0 {
            self.pass_early(stream, "max_message_size")
        } else {
            Ok(())
        }
    }

    fn pass_early(&mut self, stream: StreamDigest, limit: &str) -> io::Result<()> {
        if self.messages.get(stream).extent.pieces > 0 {
            let message = format_args!(
                "concat passes an unfinished message on, since `{limit}` is reached; \
                 raise it, or check that the end of a message is recognised"
            );
            self.warnings.passed_early.raise(1, message);
        }
        self.messages.release(stream, Outcome::Passed, None)
    }

    fn take_line(
        &mut self,
        stream: StreamDigest,
        event: Event<'a>,
        line: Option<&[u8]>,
        [start, end, continuous]: [&Option<Regexp>; 3],
    ) -> io::Result<()> {
        let (line, undecided) = (line.map(scrub), &self.warnings.undecided);
        let matches = |pattern: &Option<Regexp>| {
            let found = pattern
                .as_ref()
                .zip(line.as_ref())
                .map(|(it, line)| it.is_match(line));
            found.unwrap_or(Ok(false)).unwrap_or_else(|reason| {
                undecided.raise(
                    1,
                    format_args!("concat takes a line as not matching: {reason}"),
                );
                false
            })
        };
        let (is_first, is_last) = (matches(start), matches(end));
        let is_open = self.messages.get(stream).extent.pieces > 0;
        let belongs = || match is_open {
            true => continuous.is_none() || matches(continuous),
            false => start.is_none(),
        };
        if is_first {
            self.messages.finish(stream, event)?;
        } else if !is_last && !belongs() {
            // As in Fluentd, a line that ends a message without being part of it has that one's time.
            let time = self.messages.finish(stream, event)?;
            self.messages
                .outgoing
                .pass(Outcome::Passed, Event { time, ..event });
            return Ok(());
        }
        self.add(stream, event, is_last)
    }

    fn take_partial(
        &mut self,
        stream: StreamDigest,
        piece: Event<'a>,
        is_last: bool,
        (limit_bytes, overflow): (u64, Overflow),
    ) -> io::Result<()> {
        if overflow == Overflow::Ignore {
            return self.add(stream, piece, is_last);
        }
        let (bytes, extent) = (text_bytes(piece.record), self.messages.get(stream).extent);
        if extent.text_bytes + bytes > limit_bytes {
            let message = format_args!(
                "a message is larger than `buffer_limit_size`, so `buffer_overflow_method {overflow}` applies"
            );
            self.warnings.overflow.raise(1, message);
            let is_error = match overflow {
                Overflow::Drop => {
                    self.dropped += self.messages.clear(stream);
                    is_last
                }
                _ => {
                    self.messages.finish(stream, piece)?;
                    extent.pieces == 0
                }
            };
            if overflow != Overflow::New {
                match is_error {
                    true => self.messages.outgoing.pass(Outcome::Overflowed, piece),
                    false => self.dropped += 1,
                }
                return Ok(());
            }
        }
        self.messages.get(stream).extent.text_bytes += bytes;
        self.add(stream, piece, is_last)
    }

    /// Lets go of the messages whose last piece came by `silent_since`, up to about `max_bytes`.
    pub fn expire(
        &mut self,
        silent_since: Instant,
        outcome: Outcome,
        max_bytes: u64,
    ) -> io::Result<()> {
        let keeps_time =
            outcome == Outcome::Passed || self.messages.rule.settings.use_first_timestamp;
        let (time, mut after) = ((!keeps_time).then(Time::now), None);
        while (self.messages.outgoing.entries.len() as u64) < max_bytes
            && let Some((touched, stream)) = self.next_oldest(&mut after)
            && touched <= silent_since
        {
            self.messages.release(stream, outcome, time)?;
        }
        Ok(())
    }

    fn next_oldest(
        &self,
        after: &mut Option<(Instant, StreamDigest)>,
    ) -> Option<(Instant, StreamDigest)> {
        *after = Some(
            self.messages
                .index
                .lock()
                .oldest(self.messages.key, *after)?,
        );
        *after
    }

    /// Lets go of this key's messages, oldest first, while the buffer holds too much.
    pub fn enforce_limits(&mut self) -> io::Result<()> {
        let (mut after, mut newest) = (None, None);
        while let Some(limit) = self.exceeded_limit() {
            let stream = match self.next_oldest(&mut after) {
                Some((_, stream)) if self.messages.is_changed(stream) => continue,
                Some((_, stream)) => Some(stream),
                None => newest
                    .get_or_insert_with(|| self.messages.changed_streams())
                    .pop(),
            };
            let Some(stream) = stream else { break };
            self.pass_early(stream, limit)?;
        }
        Ok(())
    }

    fn exceeded_limit(&self) -> Option<&'static str> {
        let (settings, totals) = (&self.messages.rule.settings, self.messages.totals);
        if totals.messages > settings.max_held_messages.get() {
            return Some("max_held_messages");
        }
        (totals.bytes > settings.max_held_size.0).then_some("max_held_size")
    }
}
