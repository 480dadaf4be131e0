//! One connection's side of the protocol, with no socket or clock inside.

use std::net::IpAddr;
use std::sync::Arc;

use crate::forward::handshake::{self, Helo};
use crate::forward::position::{self, Ack, PositionOption};
use bytes::BufMut;
use logchute_core::api::{Connection, Receipt};
use logchute_event::{Cursor, Token, pack};
use xxhash_rust::xxh3::xxh3_128;

use super::fault::Fault;
use super::framer::{Body, Envelope, Found, Framer, LONGEST_NAME_BYTES, Limits, Measure};
use super::json::{self, Text};
use super::settings::Rules;
use super::submission::{Run, Scope, Submission};
use super::unpack::{Unpacking, take_stretch};
use crate::inbox::{Inbox, READ_BYTES};

/// The most that is read at once for a frame that has declared its size.
const LARGEST_READ_BYTES: usize = 1 << 20;

/// A frame reserves its declared size up to this many times what has arrived, so that a sender that
/// stalls early holds little.
const DECLARED_FACTOR: usize = 32;

/// Measuring, converting or hashing a frame of this size in one step takes long.
const LARGE_FRAME_BYTES: usize = 16 << 20;

/// The usual options after a payload fit in this, which saves them a read of their own.
const OPTIONS_BYTES: usize = 256;

/// What a sender may send before it has proved the key.
const PING_LIMITS: Limits = Limits {
    frame_bytes: 4096,
    nesting: 1,
};

/// What the caller of a session must do next.
pub enum Step {
    /// Read more bytes into [`Session::buffer`].
    Read,
    /// Let other connections run, and then call [`Session::step`] again.
    Busy,
    /// Send these bytes.
    Reply(Vec<u8>),
    /// Submit these events, and acknowledge them once they are durable.
    Submit(Submission),
    /// Close the connection, once the submissions so far have been acknowledged.
    Close,
}

enum Phase {
    Challenging(Box<Helo>),
    Challenged(Box<Helo>),
    Denied(&'static str),
    /// The first byte will tell JSON from MessagePack.
    Fresh,
    Frames,
    Over,
}

/// The protocol's state for one connection.
///
/// Call [`step`](Self::step) and do what it says, until it says to close, it fails, or it asks for
/// bytes and none will come; in the last case call [`finish`](Self::finish). Before each step and
/// each read, the session may be made to wait until it can have [`memory_bytes`](Self::memory_bytes).
pub struct Session {
    connection: Arc<Connection>,
    phase: Phase,
    /// MessagePack, from the start of a frame.
    inbox: Inbox,
    /// Set in JSON mode. Bytes are read into it, and moved to `inbox` as MessagePack.
    text: Option<Box<Text>>,
    framer: Framer,
    /// What was found at the front of `inbox` when a shared submission ended there.
    found: Option<Box<Result<Envelope, Fault>>>,
    unpacking: Option<Box<Unpacking>>,
    may_share: bool,
}

impl Session {
    /// The session of a new connection. `random` supplies the salts of a handshake.
    pub fn new<E>(
        connection: Arc<Connection>,
        rules: &Rules,
        mut random: impl FnMut() -> Result<[u8; 16], E>,
    ) -> Result<Self, E> {
        let phase = match &rules.security {
            Some(security) => Phase::Challenging(Box::new(Helo {
                nonce: random()?.into(),
                user_salt: if security.asks_for_user() {
                    random()?.into()
                } else {
                    Vec::new()
                },
                keepalive: !rules.settings.deny_keepalive,
            })),
            None => Phase::Fresh,
        };
        Ok(Self {
            connection,
            phase,
            inbox: Inbox::default(),
            text: None,
            framer: Framer::default(),
            found: None,
            unpacking: None,
            may_share: true,
        })
    }

    /// Where to read to. It takes no more than [`memory_bytes`](Self::memory_bytes) has allowed for.
    pub fn buffer(&mut self) -> impl BufMut + Send + '_ {
        let room = self.read_bytes();
        self.wire().tail(room).limit(room)
    }

    /// Frees what a connection does not need while it waits for bytes.
    pub fn rest(&mut self) {
        self.wire().shrink();
    }

    /// The memory that the present frame may occupy by the end of the next step or read.
    pub fn memory_bytes(&self) -> usize {
        let held = self.held_bytes();
        match &self.unpacking {
            Some(unpacking) => held + unpacking.inflated_bytes(),
            // A declared size counts only after a read's worth of the frame has arrived.
            None if held < READ_BYTES => held + READ_BYTES,
            None => {
                (self.framer.at_least().min(held * DECLARED_FACTOR)).max(held + self.read_bytes())
            }
        }
    }

    /// Whether the sender has yet to prove the key.
    pub fn is_challenged(&self) -> bool {
        matches!(self.phase, Phase::Challenged(_))
    }

    /// Whether anything has been read that is not dealt with.
    pub fn has_bytes(&self) -> bool {
        self.held_bytes() > 0
    }

    /// Says whether the end of the stream, after a [`Step::Read`], has cut a frame.
    pub fn finish(&self) -> Result<(), Fault> {
        if self.has_bytes() {
            Err(Fault::CutShort)
        } else {
            Ok(())
        }
    }

    /// Frees what has been read and not submitted, when the connection is to end.
    pub fn discard(&mut self) {
        (self.inbox, self.text, self.unpacking) = (Inbox::default(), None, None);
        self.phase = Phase::Over;
    }

    /// Does a bounded amount of work. After an error the session is over.
    pub fn step(&mut self, scope: Scope<'_>) -> Result<Step, Fault> {
        match &self.phase {
            Phase::Challenging(helo) => {
                let reply = helo.encode();
                self.phase = Phase::Challenged(helo.clone());
                Ok(Step::Reply(reply))
            }
            Phase::Challenged(_) => Ok(self.check_ping(scope)),
            Phase::Denied(reason) => Err(Fault::Denied(reason)),
            Phase::Fresh => match self.inbox.pending().first() {
                None => Ok(Step::Read),
                Some(first) => {
                    if matches!(first, b'[' | b'{') {
                        self.text = Some(Box::new(Text::new(std::mem::take(&mut self.inbox))));
                    }
                    self.phase = Phase::Frames;
                    self.next_submission(scope)
                }
            },
            Phase::Frames => self.next_submission(scope),
            Phase::Over => Ok(Step::Close),
        }
    }

    /// Whether the next step may take long, however light the frame's events are.
    pub(super) fn has_large_frame(&self) -> bool {
        self.unpacking.is_none() && self.held_bytes() >= LARGE_FRAME_BYTES
    }

    /// The tag of the frame that is arriving or being unpacked, if it has one.
    pub(super) fn arriving_tag(&self) -> Option<&[u8]> {
        let tag = match (&self.text, self.inbox.pending()) {
            (Some(text), []) => text.inbox.pending().split(|&byte| byte == b'"').nth(1)?,
            (_, frame) => {
                let mut cursor = Cursor::new(frame);
                match (cursor.token()?, cursor.token()?) {
                    (Token::Array(_), Token::Str(tag) | Token::Bin(tag)) => tag,
                    _ => return None,
                }
            }
        };
        (tag.len() <= LONGEST_NAME_BYTES).then_some(tag)
    }

    /// The MessagePack from the start of the frame that is arriving or being unpacked.
    pub(super) fn arriving_bytes(&self) -> &[u8] {
        self.inbox.pending()
    }

    /// A copy of what has been read and not submitted.
    pub(super) fn unsubmitted_bytes(&self) -> Vec<u8> {
        let text = self.text.as_ref().map(|text| text.inbox.pending());
        [self.inbox.pending(), text.unwrap_or_default()].concat()
    }

    fn wire(&mut self) -> &mut Inbox {
        self.text
            .as_mut()
            .map_or(&mut self.inbox, |text| &mut text.inbox)
    }

    fn held_bytes(&self) -> usize {
        self.inbox.pending().len()
            + self
                .text
                .as_ref()
                .map_or(0, |text| text.inbox.pending().len())
    }

    fn read_bytes(&self) -> usize {
        match self.held_bytes() {
            ..READ_BYTES => READ_BYTES,
            held => (self.framer.at_least().saturating_sub(held) + OPTIONS_BYTES)
                .clamp(READ_BYTES, LARGEST_READ_BYTES),
        }
    }

    fn check_ping(&mut self, scope: Scope<'_>) -> Step {
        let (mut measure, pending) = (Measure::default(), self.inbox.pending());
        let len = match measure.len(pending, PING_LIMITS, 0) {
            Ok(None) if measure.at_least() <= PING_LIMITS.frame_bytes => return Step::Read,
            Ok(Some(len)) if len <= PING_LIMITS.frame_bytes => len,
            _ => 0,
        };
        let verdict = match (&self.phase, &scope.rules.security) {
            (Phase::Challenged(helo), Some(security)) => {
                security.check_ping(helo, &pending[..len], scope.address)
            }
            _ => Err("the conf has changed; connect again"),
        };
        self.inbox.consume(len);
        self.phase = verdict
            .as_ref()
            .map_or_else(|reason| Phase::Denied(reason), |_| Phase::Frames);
        Step::Reply(verdict.unwrap_or_else(handshake::deny))
    }

    fn next_submission(&mut self, scope: Scope<'_>) -> Result<Step, Fault> {
        if let Some(unpacking) = self.unpacking.take() {
            return self.unpack(unpacking, scope);
        }
        let limits = scope.rules.limits();
        if let Some(text) = &mut self.text {
            text.convert(&mut self.inbox, limits)?;
        }
        let envelope = loop {
            if let Some(found) = self.found.take() {
                break (*found)?;
            }
            match self.framer.advance(self.inbox.pending(), limits)? {
                Found::Incomplete => return Ok(Step::Read),
                Found::Heartbeat => self.inbox.consume(1),
                Found::Frame(envelope) => break envelope,
            }
        };
        if scope.rules.settings.deny_keepalive || !self.may_share || !can_share(&envelope) {
            let number = self.count_frame(&envelope, 0, scope);
            let mut submission = Submission::new(scope.router);
            if let Some(id) = &envelope.chunk {
                submission.receipt = Some(Receipt {
                    fingerprint: fingerprint(scope.address, self.inbox.pending(), &envelope, id),
                    connection: Arc::clone(&self.connection),
                    frame: number,
                });
                let mark = match envelope.position {
                    None => Ack::Plain,
                    Some(PositionOption::At(position)) => {
                        submission.frame.set_position(position);
                        Ack::Marked(None)
                    }
                    Some(PositionOption::Query(stream)) => {
                        Ack::Marked(scope.router.last_position(stream))
                    }
                };
                let ack = ack(id, mark);
                submission.ack = Some(match self.text {
                    Some(_) => json::reply(&ack),
                    None => ack,
                });
            } else {
                submission.frame.set_without_ack();
            }
            return self.unpack(Box::new(Unpacking::new(envelope, submission)), scope);
        }
        Ok(self.share(envelope, scope))
    }

    fn unpack(&mut self, mut unpacking: Box<Unpacking>, scope: Scope<'_>) -> Result<Step, Fault> {
        if !unpacking.advance(self.inbox.pending(), scope)? {
            self.unpacking = Some(unpacking);
            return Ok(Step::Busy);
        }
        if scope.rules.settings.deny_keepalive {
            self.phase = Phase::Over;
        }
        Ok(self.submit(unpacking.submission, unpacking.envelope.len))
    }

    /// Puts `first` and the frames like it that have been read into one submission.
    fn share(&mut self, first: Envelope, scope: Scope<'_>) -> Step {
        let mut submission = Submission::new(scope.router);
        submission.frame.set_without_ack();
        match self.gather(first, &mut submission, scope) {
            Ok(len) => self.submit(submission, len),
            // The refusal has spoilt the submission. One by one, the frames before the bad one are stored.
            Err(_) => {
                (self.may_share, self.framer, self.found) = (false, Framer::default(), None);
                Step::Busy
            }
        }
    }

    fn gather(
        &mut self,
        mut envelope: Envelope,
        submission: &mut Submission,
        scope: Scope<'_>,
    ) -> Result<usize, Fault> {
        let (pending, limits) = (self.inbox.pending(), scope.rules.limits());
        let mut run = Run::new(submission, scope);
        let mut len = 0;
        loop {
            self.count_frame(&envelope, len, scope);
            while !take_stretch(&mut run, &pending[len..], &mut envelope, limits)? {}
            len += envelope.len;
            let ends_submission = match self.framer.advance(&pending[len..], limits) {
                Ok(Found::Frame(next)) if can_share(&next) => {
                    envelope = next;
                    continue;
                }
                Ok(Found::Frame(next)) => Some(Ok(next)),
                Ok(Found::Incomplete | Found::Heartbeat) => None,
                Err(fault) => Some(Err(fault)),
            };
            self.found = ends_submission.map(Box::new);
            run.flush()?;
            return Ok(len);
        }
    }

    /// Counts the frame at `start` in the inbox, and returns its number on the connection.
    fn count_frame(&self, envelope: &Envelope, start: usize, scope: Scope<'_>) -> u64 {
        if let Some(limit) = scope.rules.settings.chunk_size_warn_limit
            && envelope.len as u64 > limit.0
        {
            let tag =
                logchute_event::Value::read(&self.inbox.pending()[start + envelope.tag.start..]);
            let tag = tag.and_then(|tag| tag.as_str());
            tracing::warn!(peer = %scope.address, tag, bytes = envelope.len, "a frame is larger than `chunk_size_warn_limit`");
        }
        self.connection.next_frame()
    }

    fn submit(&mut self, mut submission: Submission, len: usize) -> Step {
        submission.tally.bytes = len;
        self.inbox.consume(len);
        Step::Submit(submission)
    }
}

/// Whether a frame needs no ack, is light, and cannot turn out malformed half way through.
fn can_share(envelope: &Envelope) -> bool {
    let is_checked = matches!(
        envelope.body,
        Body::Message | Body::Entries { checked: true, .. }
    );
    is_checked && envelope.chunk.is_none() && envelope.len <= READ_BYTES
}

/// Stored in buffers to recognise re-sent frames, so it must come out the same in every release.
fn fingerprint(address: IpAddr, frame: &[u8], envelope: &Envelope, id: &[u8]) -> u128 {
    let address = match address {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    };
    let tag_and_payload = xxh3_128(&frame[envelope.tag.start..envelope.payload.end]);
    xxh3_128(&[&address.octets(), &tag_and_payload.to_be_bytes(), id].concat())
}

fn ack(id: &[u8], mark: Ack) -> Vec<u8> {
    let (mut ack, mark) = (Vec::with_capacity(id.len() + 5), mark.encode());
    pack::map(&mut ack, 1 + usize::from(mark.is_some()));
    pack::str(&mut ack, "ack");
    ack.extend_from_slice(id);
    if let Some(mark) = mark {
        pack::str(&mut ack, position::KEY);
        pack::str(&mut ack, mark);
    }
    ack
}
