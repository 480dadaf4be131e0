mod connections;
mod frames;
mod handshakes;
mod positions;
mod tls;

use std::convert::Infallible;
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use bytes::BufMut;
use futures_util::FutureExt;
use logchute_core::api::Connection;
use logchute_event::{Time, Value, json, pack};

use super::{Rules, Scope, Server, Session, Step};
use crate::listener::Listener;
use crate::testing::{self, Recorder, Seen, Source};

const NOW: Time = Time {
    seconds: 1_800_000_000,
    nanos: 7,
};

fn configure(lines: &str) -> Result<Listener<Server>, String> {
    testing::configure(Server::configure, lines)
}

async fn start(lines: &str) -> Source {
    Source::start(Server::configure, lines).await
}

fn msgpack(text: &str) -> Vec<u8> {
    let mut out = Vec::new();
    json::to_msgpack(text.as_bytes(), usize::MAX, &mut out).unwrap();
    out
}

fn packed(entries: &[u8], options: &str) -> Vec<u8> {
    let mut frame = b"\x93\xa1t".to_vec();
    pack::value(&mut frame, Value::Bin(entries));
    [frame, msgpack(options)].concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The captures whose names start and end so.
fn captures(prefix: &str, suffix: &str) -> Vec<PathBuf> {
    let folder =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/wire")).unwrap();
    let wanted = |name: &str| name.starts_with(prefix) && name.ends_with(suffix);
    let mut paths: Vec<_> = folder
        .map(Result::unwrap)
        .filter(|file| wanted(file.file_name().to_str().unwrap()))
        .map(|file| file.path())
        .collect();
    assert!(!paths.is_empty());
    paths.sort();
    paths
}

/// All that a sender and the outputs could notice of a session.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    events: Vec<Seen>,
    replies: Vec<Vec<u8>>,
    fingerprints: Vec<u128>,
    invalid: u64,
    other_signals: u64,
    fault: String,
}

/// Runs sessions with no socket.
struct Bench {
    rules: Rules,
    address: IpAddr,
    salts: Vec<[u8; 16]>,
    recorder: Recorder,
    steps: usize,
}

impl Bench {
    fn new(lines: &str) -> Self {
        let (section, _) =
            logchute_core::testing::section(&format!("<source>\n{lines}\n</source>"));
        Self {
            rules: Rules::configure(&section).unwrap(),
            address: Ipv4Addr::new(192, 0, 2, 1).into(),
            salts: vec![[1; 16], [2; 16]],
            recorder: Recorder::new(),
            steps: 0,
        }
    }

    fn play(&mut self, bytes: &[u8]) -> Outcome {
        self.play_cut(bytes, &[usize::MAX])
    }

    /// Plays `bytes` in reads of at most these sizes, in turn.
    fn play_cut(&mut self, mut bytes: &[u8], sizes: &[usize]) -> Outcome {
        let mut salts = self.salts.iter();
        let random = || Ok::<_, Infallible>(*salts.next().unwrap());
        let mut session = Session::new(Connection::open(), &self.rules, random).unwrap();
        self.recorder = Recorder::new();
        let scope = Scope {
            rules: &self.rules,
            router: &self.recorder,
            address: self.address,
            hostname: "sender.example",
            now: NOW,
        };
        let (mut outcome, mut sizes) = (Outcome::default(), sizes.iter().cycle());
        let ended = loop {
            self.steps += 1;
            match session.step(scope) {
                Ok(Step::Read) if bytes.is_empty() => break session.finish(),
                Ok(Step::Read) => {
                    session.rest();
                    let mut buffer = session.buffer();
                    let len = bytes
                        .len()
                        .min(buffer.remaining_mut())
                        .min(*sizes.next().unwrap());
                    buffer.put_slice(bytes.split_off(..len).unwrap());
                }
                Ok(Step::Busy) => {}
                Ok(Step::Reply(reply)) => outcome.replies.push(reply),
                Ok(Step::Submit(submission)) => {
                    outcome.fingerprints.extend(
                        submission
                            .receipt
                            .as_ref()
                            .map(|receipt| receipt.fingerprint),
                    );
                    assert!(
                        submission
                            .frame
                            .submit(submission.receipt)
                            .now_or_never()
                            .is_some()
                    );
                    outcome.replies.extend(submission.ack);
                    outcome.invalid += submission.tally.invalid;
                    outcome.other_signals += submission.tally.other_signals;
                }
                Ok(Step::Close) => break Ok(()),
                Err(fault) => break Err(fault),
            }
        };
        outcome.fault = ended
            .err()
            .map(|fault| fault.to_string())
            .unwrap_or_default();
        outcome.events = self.recorder.events();
        outcome
    }
}
