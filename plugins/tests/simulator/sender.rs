//! A sender that asks for acks, and the task that serves its connection.

use std::collections::VecDeque;
use std::sync::Arc;

use logchute_core::api::{BoxFuture, Connection, Durable, Emitter, Receipt, Refusal, Staging};
use logchute_delivery::stepped::SteppedOutput;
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
    /// The acks that the collector has written and the sender has not read.
    unread_acks: usize,
    /// Earlier connections, when the collector notices that they have ended, and whether by a reset.
    closing: Vec<(i64, Arc<Connection>, bool)>,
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

/// Begins a frame with these events.
pub fn stage(output: &SteppedOutput, events: &[Event]) -> Result<Box<dyn Staging>, Refusal> {
    let mut staging = output.stage();
    for event in events {
        let (line, mut bytes) = (event.line(), Vec::new());
        let field = (Value::Str(b"line"), Value::Str(line.as_bytes()));
        pack::entries(&mut bytes, [field]);
        let (time, record) = (Time::from_seconds(event.slice), Record::new(&bytes));
        let events = [logchute_event::Event { time, record }];
        staging.push(event.tag, &events, &mut NoRouting)?;
    }
    Ok(staging)
}

impl Sender {
    pub fn new() -> Self {
        Self {
            unacknowledged: VecDeque::new(),
            connection: Connection::open(),
            submitting: None,
            admitted: VecDeque::new(),
            unread_acks: 0,
            closing: Vec::new(),
        }
    }

    /// Whether a frame waits for admission.
    pub fn is_held_up(&self) -> bool {
        self.submitting.is_some()
    }

    pub fn is_pipelined(&self) -> bool {
        self.connection.is_pipelined()
    }

    /// How many frames the collector has queued whose acks are not read.
    pub fn open_frames(&self) -> usize {
        self.unread_acks + self.admitted.len()
    }

    /// Sends the next frame, or lets the one that waits try again.
    pub fn send(&mut self, process: &Process) -> Result<(), Refusal> {
        let next = self.unacknowledged.get(self.open_frames());
        if let (None, Some(frame)) = (&self.submitting, next) {
            if !self.admitted.is_empty() {
                self.connection.mark_pipelined();
            }
            let receipt = Receipt {
                fingerprint: frame[0].number as u128,
                frame: self.connection.next_frame(),
                connection: self.connection.clone(),
            };
            self.submitting = Some(stage(&process.output, frame)?.submit(Some(receipt)));
        }
        if let Some(result) = self.submitting.as_mut().and_then(|it| poll(it.as_mut())) {
            self.submitting = None;
            self.admitted.push_back(result?);
        }
        Ok(())
    }

    /// Writes the acks of the frames that are synced, and says whether the sender has one to read.
    pub fn write_acks(&mut self) -> Result<bool, Refusal> {
        while let Some(answer) = self.admitted.front_mut().and_then(|it| poll(it.as_mut())) {
            answer?;
            self.admitted.pop_front();
            self.unread_acks += 1;
        }
        Ok(self.unread_acks > 0)
    }

    /// Reads the oldest ack, and returns its frame.
    pub fn read_ack(&mut self) -> Vec<Event> {
        self.unread_acks -= 1;
        self.unacknowledged.pop_front().unwrap()
    }

    /// Closes the connection, which the collector notices at `noticed_at`, and opens another.
    pub fn reconnect(&mut self, noticed_at: i64) {
        // A close is orderly only if at most the last ack is on its way.
        let is_cut = self.unread_acks > 1 || !self.admitted.is_empty() || self.is_held_up();
        let old = std::mem::replace(&mut self.connection, Connection::open());
        self.closing.push((noticed_at, old, is_cut));
        (self.submitting, self.unread_acks) = (None, 0);
        self.admitted.clear();
    }

    /// The collector closes the connection after a refusal.
    pub fn cut(&self) {
        self.connection.mark_cut();
    }

    pub fn advance_to(&mut self, now: i64) {
        for (_, connection, is_cut) in self.closing.extract_if(.., |(time, ..)| *time <= now) {
            if is_cut {
                connection.mark_cut();
            }
            connection.end();
        }
    }
}
