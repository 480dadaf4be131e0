//! A router for the tests of inputs, whose room and syncs the test controls.

#![allow(missing_docs, clippy::new_without_default)]

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use logchute_conf::{Invalid, Section};
use logchute_core::api::{
    BoxFuture, Durable, Frame, Input, Position, Receipt, Refusal, Router, StreamId,
};
use logchute_core::{Context, testing};
use logchute_event::{Event, Time, json};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::listener::{Listener, Service};

/// Emitting this tag is refused.
pub const REFUSED_TAG: &str = "refused";
/// A frame with this tag is submitted, and then its sync fails.
pub const UNSYNCED_TAG: &str = "unsynced";

/// A tag, a time, and a record as JSON.
pub type Seen = (String, Time, String);

#[derive(Clone)]
pub struct Recorder {
    /// The frames that have been submitted.
    pub frames: Arc<Mutex<Vec<Vec<Seen>>>>,
    /// Their receipts, from the moment that they ask for room.
    pub receipts: Arc<Mutex<Vec<Receipt>>>,
    /// The positions that frames have been given.
    pub positions: Arc<Mutex<Vec<Position>>>,
    pub has_room: watch::Sender<bool>,
    pub syncs: watch::Sender<bool>,
}

impl Recorder {
    pub fn new() -> Self {
        Self {
            frames: Arc::default(),
            receipts: Arc::default(),
            positions: Arc::default(),
            has_room: watch::Sender::new(true),
            syncs: watch::Sender::new(true),
        }
    }

    pub fn events(&self) -> Vec<Seen> {
        self.frames.lock().concat()
    }

    /// Each event as its tag and record.
    pub fn lines(&self) -> Vec<String> {
        self.events()
            .iter()
            .map(|(tag, _, record)| format!("{tag} {record}"))
            .collect()
    }
}

impl Router for Recorder {
    fn frame(&self) -> Box<dyn Frame> {
        Box::new(Recording(self.clone(), Vec::new()))
    }

    fn last_position(&self, stream: StreamId) -> Option<Position> {
        let positions = self.positions.lock();
        positions.iter().rfind(|it| it.stream == stream).copied()
    }
}

struct Recording(Recorder, Vec<Seen>);

impl Frame for Recording {
    fn emit(&mut self, tag: &str, events: &[Event<'_>]) -> Result<(), Refusal> {
        if tag == REFUSED_TAG {
            return Err(Refusal("not this tag".into()));
        }
        for event in events {
            let mut text = Vec::new();
            json::write(event.record.bytes(), json::Style::Generate, &mut text);
            self.1.push((
                tag.into(),
                event.time,
                String::from_utf8_lossy(&text).into(),
            ));
        }
        Ok(())
    }

    fn set_position(&mut self, position: Position) {
        self.0.positions.lock().push(position);
    }

    fn submit(
        self: Box<Self>,
        receipt: Option<Receipt>,
    ) -> BoxFuture<'static, Result<Durable, Refusal>> {
        let Self(recorder, events) = *self;
        recorder.receipts.lock().extend(receipt);
        Box::pin(async move {
            opened(&recorder.has_room).await;
            let fails = events.iter().any(|event| event.0 == UNSYNCED_TAG);
            recorder.frames.lock().push(events);
            Ok(Box::pin(async move {
                opened(&recorder.syncs).await;
                if fails {
                    Err(Refusal("the disk failed".into()))
                } else {
                    Ok(())
                }
            }) as Durable)
        })
    }
}

async fn opened(gate: &watch::Sender<bool>) {
    if !*gate.borrow() {
        gate.subscribe().wait_for(|open| *open).await.unwrap();
    }
}

/// Waits for a condition, generously.
pub async fn until(what: &str, condition: impl Fn() -> bool) {
    let met = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), met)
        .await
        .unwrap_or_else(|_| panic!("never happened: {what}"));
}

/// Reads a service's `<source>`.
type Configure<S> = fn(&Section, &Context) -> Result<S, Invalid>;

/// A loopback source with these lines, or what is wrong with them.
pub fn configure<S: Service>(service: Configure<S>, lines: &str) -> Result<Listener<S>, String> {
    let (section, context) = testing::section(&format!(
        "<source>\nbind 127.0.0.1\nport 0\n{lines}\n</source>"
    ));
    let configured = service(&section, &context).map(Listener::new);
    configured.map_err(|_| testing::report(&section))
}

/// A source that is running.
pub struct Source {
    pub input: Arc<dyn Input>,
    pub address: SocketAddr,
    pub recorder: Recorder,
}

impl Source {
    pub async fn start<S: Service>(service: Configure<S>, lines: &str) -> Self {
        let input = configure(service, lines).unwrap_or_else(|report| panic!("{report}"));
        Self::serve(input).await
    }

    pub async fn serve<S: Service>(input: Listener<S>) -> Self {
        let recorder = Recorder::new();
        input.start(Arc::new(recorder.clone())).await.unwrap();
        Self {
            address: input.local_address(),
            input: Arc::new(input),
            recorder,
        }
    }
}
