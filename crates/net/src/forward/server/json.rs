//! JSON mode: frames that come as text are turned into MessagePack and then take the usual way.

use logchute_event::json::{self, JsonError, Splitter};

use super::fault::Fault;
use super::framer::Limits;
use crate::inbox::Inbox;

/// The frame, its array of entries and an entry lie around a record.
const LEVELS_AROUND_RECORD: usize = 3;

/// The text of a connection that speaks JSON.
#[derive(Debug)]
pub struct Text {
    /// What has been read.
    pub inbox: Inbox,
    splitter: Splitter,
}

impl Text {
    /// Takes the first bytes of a connection.
    pub fn new(inbox: Inbox) -> Self {
        Self {
            inbox,
            splitter: Splitter::default(),
        }
    }

    /// Moves the whole frames to `frames`. A bad one is reported once those before it are gone.
    pub fn convert(&mut self, frames: &mut Inbox, limits: Limits) -> Result<(), Fault> {
        loop {
            match self.convert_one(frames, limits) {
                Ok(true) => {}
                Err(fault) if frames.pending().is_empty() => return Err(fault),
                Ok(false) | Err(_) => return Ok(()),
            }
        }
    }

    fn convert_one(&mut self, frames: &mut Inbox, limits: Limits) -> Result<bool, Fault> {
        if self.splitter.scanned() == 0 {
            let text = self.inbox.pending();
            self.inbox
                .consume(text.len() - text.trim_ascii_start().len());
        }
        let text = self.inbox.pending();
        if text.first().is_some_and(|&first| first != b'[') {
            return Err(Fault::NotForward("a JSON frame must be an array"));
        }
        let whole = self.splitter.feed(&text[self.splitter.scanned()..]);
        if whole.unwrap_or(text.len()) > limits.frame_bytes {
            return Err(Fault::TooLarge(limits.frame_bytes));
        }
        let Some(len) = whole else {
            return Ok(false);
        };
        let depth = limits.nesting + LEVELS_AROUND_RECORD;
        json::to_msgpack(&text[..len], depth, frames.tail(len)).map_err(|error| match error {
            JsonError::TooDeep(_) => Fault::TooDeep(limits.nesting),
            other => Fault::Json(other),
        })?;
        self.inbox.consume(len);
        Ok(true)
    }
}

/// A reply as JSON.
pub fn reply(packed: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    json::write(packed, json::Style::Generate, &mut text);
    text
}
