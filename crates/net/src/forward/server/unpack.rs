//! Going through the entries of a whole frame, a bounded stretch at a time.

use crate::inflate::{Inflater, Method, PIECE_BYTES};

use super::fault::Fault;
use super::framer::{Body, Envelope, Limits, Measure};
use super::submission::{Run, Scope, Submission};

/// After so many entries or bytes, other connections get their turn.
const STRETCH_ENTRIES: usize = 1024;
const STRETCH_BYTES: usize = 512 << 10;

/// A payload that inflates further is measured before any more of it is emitted, so that one
/// beyond the limit costs a decompression, and not the formatting and spooling of its events.
const UNMEASURED_BYTES: usize = 4 << 20;

const CUT_ENTRY: Fault = Fault::Malformed("its last entry is cut short");

/// Takes a stretch of an uncompressed frame into `run`, and says whether that was all of it.
pub fn take_stretch<'a>(
    run: &mut Run<'a>,
    frame: &'a [u8],
    envelope: &mut Envelope,
    limits: Limits,
) -> Result<bool, Fault> {
    run.set_tag(&frame[envelope.tag.clone()])?;
    let Body::Entries { rest, lengths, .. } = &mut envelope.body else {
        match envelope.body {
            Body::Message => run.push_pair(&frame[envelope.payload.clone()])?,
            _ => run.count_other_signal(),
        }
        return Ok(true);
    };
    let stretch_end = rest.end.min(rest.start + STRETCH_BYTES);
    for _ in 0..STRETCH_ENTRIES {
        if rest.start >= stretch_end {
            break;
        }
        let entries = &frame[rest.clone()];
        let len = match lengths.next() {
            Some(len) => len as usize,
            None => Measure::default()
                .len(entries, limits, 1)?
                .ok_or(CUT_ENTRY)?,
        };
        run.push_entry(&entries[..len])?;
        rest.start += len;
    }
    Ok(rest.start == rest.end)
}

/// A frame that is being turned into a submission of its own.
pub struct Unpacking {
    /// The frame.
    pub envelope: Envelope,
    /// Its events so far.
    pub submission: Submission,
    inflating: Option<Inflating>,
}

impl Unpacking {
    /// Stands at the first entry.
    pub fn new(envelope: Envelope, submission: Submission) -> Self {
        Self {
            envelope,
            submission,
            inflating: None,
        }
    }

    /// How much the payload has been found to inflate to.
    pub fn inflated_bytes(&self) -> usize {
        self.inflating
            .as_ref()
            .map_or(0, |inflating| inflating.known_bytes)
    }

    /// Emits a stretch, and says whether that was the last.
    pub fn advance(&mut self, frame: &[u8], scope: Scope<'_>) -> Result<bool, Fault> {
        let Body::Compressed(method, payload) = &self.envelope.body else {
            let mut run = Run::new(&mut self.submission, scope);
            let done = take_stretch(&mut run, frame, &mut self.envelope, scope.rules.limits())?;
            run.flush()?;
            return Ok(done);
        };
        let inflating = match &mut self.inflating {
            Some(inflating) => inflating,
            None => self
                .inflating
                .insert(Inflating::new(*method).map_err(Fault::Inflate)?),
        };
        let done = inflating.inflate(&frame[payload.clone()], scope)?;
        inflating.emit(
            &frame[self.envelope.tag.clone()],
            &mut self.submission,
            scope,
        )?;
        if done && !inflating.window.is_empty() {
            return Err(CUT_ENTRY);
        }
        Ok(done)
    }
}

struct Inflating {
    inflater: Inflater,
    /// Runs ahead to learn the size of a large payload.
    size_check: SizeCheck,
    known_bytes: usize,
    /// The unfinished entry, and the piece after it.
    window: Vec<u8>,
    measure: Measure,
}

enum SizeCheck {
    NotStarted(Method),
    Running(Box<Inflater>, Vec<u8>),
    Done,
}

impl Inflating {
    fn new(method: Method) -> std::io::Result<Self> {
        Ok(Self {
            inflater: Inflater::new(method)?,
            size_check: SizeCheck::NotStarted(method),
            known_bytes: 0,
            window: Vec::with_capacity(PIECE_BYTES),
            measure: Measure::default(),
        })
    }

    /// Inflates one more piece, and says whether the window now ends with the payload.
    fn inflate(&mut self, payload: &[u8], scope: Scope<'_>) -> Result<bool, Fault> {
        let done = self.next_piece(payload).map_err(Fault::Inflate)?;
        let limit = scope.rules.settings.decompression_size_limit.0;
        if self.known_bytes as u64 > limit {
            return Err(Fault::InflatesTooFar(limit));
        }
        Ok(done)
    }

    fn next_piece(&mut self, payload: &[u8]) -> std::io::Result<bool> {
        match &mut self.size_check {
            SizeCheck::NotStarted(method) if self.known_bytes > UNMEASURED_BYTES => {
                self.size_check = SizeCheck::Running(Box::new(Inflater::new(*method)?), Vec::new());
            }
            SizeCheck::Running(ahead, discarded) => {
                discarded.clear();
                let done = ahead.inflate(payload, discarded)?;
                self.known_bytes = self.known_bytes.max(ahead.produced());
                if done {
                    self.size_check = SizeCheck::Done;
                }
            }
            _ => {
                let done = self.inflater.inflate(payload, &mut self.window)?;
                self.known_bytes = self.known_bytes.max(self.inflater.produced());
                return Ok(done);
            }
        }
        Ok(false)
    }

    /// Emits the whole entries in the window.
    fn emit(
        &mut self,
        tag: &[u8],
        submission: &mut Submission,
        scope: Scope<'_>,
    ) -> Result<(), Fault> {
        let (mut run, limits) = (Run::new(submission, scope), scope.rules.limits());
        run.set_tag(tag)?;
        let mut taken = 0;
        while let Some(len) = self.measure.len(&self.window[taken..], limits, 1)? {
            run.push_entry(&self.window[taken..taken + len])?;
            taken += len;
        }
        run.flush()?;
        self.window.drain(..taken);
        Ok(())
    }
}
