//! A sender that asks for acks, and the task that serves its connection.

use std::collections::VecDeque;
use std::sync::Arc;

use logchute_core::api::{BoxFuture, Connection, Durable, Emitter, Receipt, Refusal};
use logchute_event::{Record, Time, Value, pack};

use crate::process::{Process, poll};
use crate::verdict::Event;

/// Sends a frame again, on a new connection, until it has the ack.
pub struct Sender {
    /// The frames that have no ack, oldest first.
    pub unacknowledged: VecDeque<Vec<Event>>,
    connection: Arc<Connection>,
    /// The frame that waits for admission. The connection is not read meanwhile.
    submitting: Option<BoxFuture<'static, Result<Durable, Refusal>>>,
    /// The frames that wait for their sync.
    admitted: VecDeque<Durable>,
    /// Earlier connections, and when the collector notices that they have ended.
    closing: Vec<(i64, Arc<Connection>)>,
}

/// No output of the simulation routes events again.
struct NoRouting;

impl Emitter for NoRouting {
    fn emit(
        &mut self,
        _: Option<&str>,
        _: &str,
        _: &[logchute_event::Event<'_>],
    ) -> Result<(), Refusal> {
        unreachable!()
    }

    fn emit_error(
        &mut self,
        _: &str,
        _: logchute_event::Event<'_>,
        _: &str,
    ) -> Result<(), Refusal> {
        unreachable!()
    }
}

impl Sender {
    pub fn new() -> Self {
        Self {
            unacknowledged: VecDeque::new(),
            connection: Connection::open(),
            submitting: None,
            admitted: VecDeque::new(),
            closing: Vec::new(),
        }
    }

    /// Whether a frame waits for admission.
    pub fn is_held_up(&self) -> bool {
        self.submitting.is_some()
    }

    /// Sends the next frame, or lets the one that waits try again.
    pub fn send(&mut self, process: &Process) -> Result<(), Refusal> {
        if let (None, Some(frame)) = (
            &self.submitting,
            self.unacknowledged.get(self.admitted.len()),
        ) {
            let receipt = Receipt {
                fingerprint: frame[0].number as u128,
                frame: self.connection.next_frame(),
                connection: self.connection.clone(),
            };
            let mut staging = process.output.stage();
            for event in frame {
                let (line, mut bytes) = (event.line(), Vec::new());
                let field = (Value::Str(b"line"), Value::Str(line.as_bytes()));
                pack::entries(&mut bytes, [field]);
                let (time, record) = (Time::from_seconds(event.slice), Record::new(&bytes));
                staging.push(
                    event.tag,
                    &[logchute_event::Event { time, record }],
                    &mut NoRouting,
                )?;
            }
            self.submitting = Some(staging.submit(Some(receipt)));
        }
        if let Some(result) = self.submitting.as_mut().and_then(|it| poll(it.as_mut())) {
            self.submitting = None;
            self.admitted.push_back(result?);
        }
        Ok(())
    }

    /// Whether the collector has sent the ack of the oldest frame.
    pub fn has_ack(&mut self) -> Result<bool, Refusal> {
        let answer = self.admitted.front_mut().and_then(|it| poll(it.as_mut()));
        Ok(answer.transpose()?.is_some())
    }

    /// Reads the ack that [`Sender::has_ack`] has found, and returns its frame.
    pub fn take_ack(&mut self) -> Vec<Event> {
        self.admitted.pop_front();
        self.unacknowledged.pop_front().unwrap()
    }

    /// Closes the connection, which the collector notices at `noticed_at`, and opens another.
    pub fn reconnect(&mut self, noticed_at: i64) {
        let old = std::mem::replace(&mut self.connection, Connection::open());
        self.closing.push((noticed_at, old));
        self.submitting = None;
        self.admitted.clear();
    }

    pub fn advance_to(&mut self, now: i64) {
        let ended = self.closing.extract_if(.., |(time, _)| *time <= now);
        ended.for_each(|(_, connection)| connection.end());
    }
}
